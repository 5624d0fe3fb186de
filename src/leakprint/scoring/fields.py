"""Any output as named numbers: its values, lengths, labels, keys and their order, words and notes."""

import math
import re
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import zip_longest
from typing import Any

import numpy as np

from leakprint.scoring.form import form_of
from leakprint.scoring.outputs import (
    EXACT,
    NUMBERS,
    Noted,
    Opaque,
    Outputs,
    Raised,
    plain,
    spell,
    to_floats,
)
from leakprint.scoring.text import BLANK, MAX_LABEL, WORD, as_text, parse_json, read_text

# A kind, as `vocabulary.KINDS` lists them, and the subscripts that come before and after an index or a key.
Field = tuple[str, str, str]
# Marks a step of a path that no subscript takes, such as looking up rows by their labels.
NO_CODE = "\0"

# A container with more items than this is read a column at a time, if its items are alike.
_FEW = 16
# A list of whole numbers up to this long may be a selection, which says the same in any order.
_MAX_SELECTED = 64
# What a key that may never come again looks like: it has a fraction, or is a long id.
_UNIQUE = re.compile(r"\d\.\d|(?=[a-f]{0,7}\d)[0-9a-f]{8}|(?=[^\W\d]{0,19}\d)\w{20}")


class Fields:
    """The fields of a round's outputs.

    `arrays` has, for each field with numbered values, the calls that have it and a row of values for each.
    `named` has the same for each field with keys, and each tuple of keys that it came with. For words
    alone, `shapes` has the paths of matrices with the shapes of their rows, and `labels` the text of codes.
    """

    def __init__(self, calls: int) -> None:
        self.calls, self.call = calls, 0
        self.arrays: dict[Field, tuple[Any, Any]] = defaultdict(lambda: ([], []))
        self.named: dict[tuple[Field, tuple[Any, ...]], tuple[Any, Any]] = defaultdict(lambda: ([], []))
        self.shapes: set[tuple[str, tuple[int, ...]]] = set()
        self.labels: dict[int, str] = {}

    def _note(self, field: Field, values: Any, keys: Any = None) -> None:
        if len(values):
            calls, rows = self.arrays[field] if keys is None else self.named[field, tuple(keys)]
            calls.append(self.call)
            rows.append(values)

    def _one(self, kind: str, path: str, value: float, key: Any = None) -> None:
        self._note((kind, path, ""), [value], [key])

    def walk(self, part: Any, path: str) -> None:
        """Note the fields of a part of the output of `call`."""
        if type(part) in NUMBERS:
            self._note(("number", path, ""), to_floats([part]))
            if type(part) is int and abs(part) > EXACT:
                raw = abs(part).to_bytes(4 * (part.bit_length() // 32 + 1), "little")
                self._note(("digits", path, ""), np.frombuffer(raw, "<u4"))
        elif isinstance(part, np.ndarray):
            self._array(np.asarray(part), path)
        elif isinstance(part, tuple | dict | frozenset):
            self._container(part, path)
        elif isinstance(part, Raised | Opaque):
            self._one("object", path, 1, form_of(part))
        elif part is None:
            self._one("label", path, 1)
        else:
            self._text(part, path)
        if isinstance(part, Noted):
            for name, note in part.notes.items():
                self.walk(note, f"{path}{NO_CODE}.{name}")

    def _array(self, array: np.ndarray[Any, Any], path: str) -> None:
        self._note((_array_kind(array.ndim), path, ""), array.ravel())
        if array.ndim:
            self._note(("length", path, ""), [len(array)])
            self._note(("dtype", path, ""), [_dtype_code(array), *array.shape[1:]])
        if array.ndim > 1 and array.size:
            self.shapes.add((path, array.shape[1:]))
        if _inexact(array):
            self._note(("digits", path, ""), array.ravel() % 2**32)

    def _container(self, part: Any, path: str) -> None:
        self._note(("length", path, ""), [len(part)])
        if isinstance(part, frozenset):
            members = sorted(part, key=spell)
            self._note(("key", path, ""), np.ones(len(members)), members)
            if NUMBERS.issuperset(map(type, part)):
                self._note(("members", path, ""), np.sort(to_floats(members)))
            elif members:
                self._items(None, members, f"{path}{NO_CODE}.sorted")
        elif isinstance(part, dict):
            self._keys(list(part), path)
            self._items(list(part), tuple(part.values()), path)
            self._rows_by_key(part, path)
            self._by_position(part, path)
        else:
            self._items(None, part, path)
            self._rows_by_key(_transposed(part), path)
            whole = len(part) <= _MAX_SELECTED and all(type(x) in NUMBERS and x % 1 == 0 for x in part)
            labels = (
                read_text(item).template for item in part if type(item) is str and len(item) <= MAX_LABEL
            )
            if counts := Counter(part if whole else [label for label in labels if BLANK not in label]):
                self._note(("key", path, ""), np.ones(len(counts)), counts)
                if len(part) > _FEW:
                    self._note(("count", path, ""), list(counts.values()), counts)

    def _keys(self, keys: Sequence[Any], path: str) -> None:
        self._note(("key", path, ""), np.ones(len(keys)), keys)
        self._note(("place", path, ""), np.arange(len(keys)), keys)

    def _by_position(self, table: dict[Any, Any], path: str) -> None:
        """A key that never comes again, such as a noisy value or a random id, must not hide what it says."""
        for kind, items in (("keys", tuple(table)), ("values", tuple(table.values()))):
            if NUMBERS.issuperset(map(type, items)):
                self._note((kind, path, ""), to_floats(items))
            elif _UNIQUE.search(spell(next(iter(table)))):
                self._items(None, items, f"{path}{NO_CODE}.{kind}()")

    def _items(self, keys: Sequence[Any] | None, items: Sequence[Any], path: str, after: str = "") -> None:
        """Note the items of a sequence, or those under `keys`. `after` leads from each to what is read."""
        kinds = set(map(type, items))
        if kinds & NUMBERS:
            numbers = to_floats(
                items if kinds <= NUMBERS else [x if type(x) in NUMBERS else math.nan for x in items]
            )
            self._note(("numbers", path, after), numbers, keys)
            if kinds <= NUMBERS and not (int in kinds and np.nanmax(np.abs(numbers)) >= EXACT):
                return
        if len(items) > _FEW and (columns := _transposed(items)):
            for step, column in columns.items():
                self._items(keys, column, path, after + step)
        elif len(items) > _FEW and all(x is None or (type(x) is str and len(x) <= MAX_LABEL) for x in items):
            texts = [read_text("None" if item is None else item) for item in items]
            codes = [zlib.crc32(text.template.encode(errors="replace")) for text in texts]
            self._note(("codes", path, after), codes, keys)
            self.labels.update(zip(codes, (text.template for text in texts), strict=True))
            written = zip_longest(*(text.numbers for text in texts), fillvalue=math.nan)
            for index, column in enumerate(written):
                self._items(keys, column, path, f"{after}{NO_CODE}.numbers[{index}]")
        else:
            for key, item in zip(range(len(items)) if keys is None else keys, items, strict=True):
                if type(item) not in NUMBERS or (type(item) is int and abs(item) > EXACT):
                    self.walk(item, f"{path}[{spell(key)}]{after}")

    def _rows_by_key(self, table: dict[Any, Any], path: str) -> None:
        """Note the rows of a dict of columns under their labels, or else under a first column of integers."""
        if len(table) < 2 or not all(
            isinstance(c, tuple) or getattr(c, "ndim", 0) == 1 for c in table.values()
        ):
            return
        if len(set(map(len, table.values()))) > 1 or not len(first := next(iter(table.values()))):
            return
        names = [name for name, column in table.items() if type(column[0]) is str][: len(table) - 1]
        if not names and isinstance(first[0], int | np.integer | tuple):
            names = [next(iter(table))]
        columns = {
            name: column if isinstance(column, tuple) else column.tolist() for name, column in table.items()
        }
        labels = [columns.pop(name) for name in names]
        if labels and all(_is_key(item) for column in labels for item in column):
            keys = labels[0] if len(labels) == 1 else list(zip(*labels, strict=True))
            self._keys(keys, path := f"{path}{NO_CODE}.by_key")
            for index, column in enumerate(columns.values()):
                self._items(keys, column, path, f"[{index}]" if len(columns) > 1 else "")

    def _text(self, part: str | bytes, path: str) -> None:
        if (text := as_text(part)) is None:
            self._note(("letters", path, ""), np.frombuffer(part, np.uint8))  # type: ignore[arg-type]
            self._note(("length", path, ""), [len(part)])
            return
        if (parsed := parse_json(text)) is not None:
            self.walk(plain(parsed), f"{path}{NO_CODE}.json")
            return
        template, numbers, named = read_text(text)
        if BLANK not in template and len(text) <= MAX_LABEL:
            self._one("label", path, 1, template if isinstance(part, str) else template.encode())
        if len(numbers) == 1 and (template == BLANK or template.lstrip("-").isdigit()):
            self._one("numeral", path, to_floats(numbers)[0])
            if template == BLANK or abs(numbers[0]) <= EXACT:
                return
        self._items(None, numbers, f"{path}{NO_CODE}.numbers")
        self._note(("after", path, ""), list(named.values()), named)
        if len(words := Counter(WORD.findall(template))) > 1:
            self._note(("word", path, ""), list(words.values()), words)
        self._note(("length", path if template == text else path + NO_CODE, ""), [len(template)])
        self._note(("letters", path, ""), np.frombuffer(template.encode("utf-32-le", "replace"), "<u4"))


def find_fields(outputs: Outputs) -> Fields:
    """Every field of every output."""
    found, array = Fields(len(outputs)), outputs.array
    if array is None or _inexact(array):
        for call, output in enumerate(outputs):
            found.call = call
            found.walk(output, "")
        return found
    everyone = slice(None)
    found.arrays[_array_kind(array.ndim - 1), "", ""] = everyone, outputs.numbers(outputs.width)
    if array.ndim > 1:
        found.arrays["length", "", ""] = everyone, np.full((len(array), 1), array.shape[1])
        about = [_dtype_code(array), *array.shape[2:]]
        found.arrays["dtype", "", ""] = everyone, np.full((len(array), len(about)), about)
    if array.ndim > 2 and array.size:
        found.shapes.add(("", array.shape[2:]))
    return found


def _array_kind(dimensions: int) -> str:
    return ("number", "numbers", "cells")[min(dimensions, 2)]


def _dtype_code(array: np.ndarray[Any, Any]) -> int:
    return 100 * "biuf".index(array.dtype.kind) + array.itemsize


def _inexact(array: np.ndarray[Any, Any]) -> bool:
    """Whether it has integers that floats would round."""
    return array.dtype.kind in "iu" and bool(array.size) and max(int(array.max()), -int(array.min())) > EXACT


def _transposed(items: Sequence[Any]) -> dict[str, tuple[Any, ...]]:
    """Short records of one shape as a column for each of their parts, by its subscript. Otherwise empty."""
    kind = type(items[0]) if items else None
    if kind is None or not issubclass(kind, tuple | dict) or len(items[0]) > _FEW:
        return {}
    keys = list(items[0]) if issubclass(kind, dict) else range(len(items[0]))
    if not all(type(item) is kind and len(item) == len(keys) for item in items):
        return {}
    if issubclass(kind, dict) and not all(list(item) == keys for item in items):
        return {}
    columns = {f"[{spell(key)}]": tuple([item[key] for item in items]) for key in keys}
    return columns | (
        {f"{NO_CODE}.notes": tuple([item.notes for item in items])} if issubclass(kind, Noted) else {}
    )


def _is_key(item: Any) -> bool:
    return type(item) in (str, int, bool, type(None)) or (type(item) is tuple and all(map(_is_key, item)))
