"""The values that the cells of a CSV file spell. What could be read in two ways is refused."""

import math
import re
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.domains.base import Domain, Floats
from leakprint.domains.categories import Categories, Text
from leakprint.domains.dates import Dates, moment
from leakprint.errors import UsageError

# How pandas, R, spreadsheets and databases write a missing value, in lower case.
_NULLS = {"", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"}
_BOOLEANS = {"true": True, "false": False}
_NUMBER = re.compile(r"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)", re.ASCII | re.IGNORECASE)
_COMMA_NUMBER = re.compile(r"[-+]?\d+,\d+(e[-+]?\d+)?", re.ASCII | re.IGNORECASE)
# Either a decimal mark, or one between thousands.
_AMBIGUOUS = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d.*)?")
# Numbers and dates in forms that are not read, such as $1,200, 5%, 01/02/2024 and 3 Jan 2024.
_FORMATTED = re.compile(
    r"[-+\u2212(]?[$€£¥]? ?-?\d{1,3}(([,.' \u00a0\u202f]\d{3})*|\d*)([.,]\d+)? ?[$€£¥%)-]?"
    r"|\d{1,4}([-/.])\d\d?\4\d{1,4}( .*)?|\d\d?[- ][A-Z][a-z]{2,8}[- ]\d{2,4}|[A-Z][a-z]{2,8} \d\d?, \d{4}"
)
_NUMBERS, _DATES = "numbers such as 1200.5", "dates such as 2024-01-31"


def number(text: str) -> Any:
    """The int or float that `text` spells, or None."""
    if not _NUMBER.fullmatch(text := text.strip()):
        return None
    return int(text) if text.lstrip("+-").isdigit() and len(text) < 300 else float(text)


def fold(text: str) -> str:
    """A name or a label without what does not tell it from another: case, spaces around it, Unicode form."""
    return unicodedata.normalize("NFC", text).strip().casefold()


def _is_code(text: str) -> bool:
    """Whether `text` has a leading zero, as a postal code may, and so is no number."""
    return re.match(r"0\d", text.strip()) is not None and text.strip().isdigit()


@dataclass(frozen=True)
class CsvColumn:
    """One column of the file `path`, which the parameter `name` gave: its `words`, and the line of each.

    `commas` says that something else separates the file's values, so a comma may be a decimal mark.
    `gap` is the first blank line among the values of a lone column, or 0.
    """

    name: str
    path: Any
    words: list[str]
    lines: list[int]
    commas: bool
    gap: int = 0

    def parsed(self, domain: Domain) -> NDArray[Any]:
        """The values, as `domain` accepts them."""
        self._check_gap(domain.nullable or domain.nan)
        if isinstance(domain, Text):
            return self._labels(lambda word: None if not word and domain.nullable else word)
        if isinstance(domain, Categories) and not isinstance(domain.values, int):
            texts = [label for label in domain.values if isinstance(label, str)]
            listed = {fold(label): label for label in texts} | {label: label for label in texts}
            return self._labels(lambda word: self._label(word, listed))
        if isinstance(domain, Dates):
            return self._each(_date, _DATES)
        if getattr(domain, "dim", None):
            raise UsageError(
                f"{self.name} must be a data frame or a Parquet file, since it has a column of vectors"
            )
        return self.numbers(domain)

    def numbers(self, domain: Domain, header: bool = True) -> Floats:
        """The values as floats. In a file with no `header`, one may be what an error is about."""
        self._check_gap(domain.nullable or domain.nan)
        return np.array(
            self._each(self._number, _NUMBERS if header else f"{_NUMBERS}, with no header"), float
        )

    def guessed(self) -> NDArray[Any]:
        """The values, of the type that they all seem to have."""
        self._check_gap(True)
        words = {word.strip() for word in self.words if not _is_null(word)}
        if words and all(word.lower() in _BOOLEANS for word in words):
            return self._each(lambda word: _BOOLEANS[word.lower()], "")
        dates, numbers = (
            sum(1 for word in words if form.fullmatch(word.replace(",", ".") if self.commas else word))
            for form in (_ISO_DATE, _NUMBER)
        )
        # A column that is mostly numbers or dates must be all so, or a stray word would turn it into labels.
        if any(map(_is_code, words)) or 2 * sum(map(_is_quantity, words)) <= len(words):
            return self._labels(lambda word: word.strip() or None)
        if dates > numbers:
            return self._each(_date, _DATES)
        return self._each(self._number, _NUMBERS if numbers else f"{_NUMBERS} or {_DATES}")

    def _check_gap(self, nullable: bool) -> None:
        if self.gap and nullable:
            raise UsageError(
                f"{self.name} must not have a blank line in a lone column, where it may be a missing value, "
                f"but line {self.gap} of {self.path} is one. Write NA there, or remove it"
            )

    def _labels(self, read: Any) -> NDArray[np.object_]:
        """`read` of each word, worked out once for each distinct one."""
        labels = {word: read(word) for word in set(self.words)}
        return np.fromiter((labels[word] for word in self.words), object, len(self.words))

    def _label(self, word: str, listed: dict[str, str]) -> Any:
        for spelling in (word, word.strip(), fold(word)):
            if spelling in listed:
                return listed[spelling]
        if _is_null(word):
            return None
        value = _BOOLEANS.get(word.strip().lower(), self._number(word))
        return word if value is None else value

    def _each(self, read: Any, allowed: str) -> NDArray[np.object_]:
        """The same, with None for a null. A word for which `read` gives None is refused."""
        values = self._labels(lambda word: math.nan if _is_null(word) else read(word.strip()))
        for value, word, line in zip(values, self.words, self.lines, strict=True):
            if value is None:
                raise UsageError(
                    f"{self.name} must hold {allowed}, but line {line} of {self.path} has {word[:40]!r}"
                )
        values[values != values] = None
        return values

    @cached_property
    def _marks(self) -> set[str]:
        """The decimal marks of the numbers in which a mark can be nothing else."""
        plain = (word for word in map(str.strip, set(self.words)) if not _AMBIGUOUS.fullmatch(word))
        return {
            mark
            for word in plain
            for mark in ".,"
            if mark in word and number(word.replace(",", ".")) is not None
        }

    def _number(self, word: str) -> Any:
        if not self.commas:
            return number(word)
        if _COMMA_NUMBER.fullmatch(word):
            return number(word.replace(",", ".")) if self._marks == {","} else None
        return None if "." in word and self._marks == {","} else number(word)


def _is_quantity(word: str) -> bool:
    return any(form.fullmatch(word) for form in (_NUMBER, _ISO_DATE, _FORMATTED))


def _is_null(word: str) -> bool:
    return word.strip().lower() in _NULLS


def _date(word: str) -> Any:
    try:
        return moment("", word) if _ISO_DATE.fullmatch(word) else None
    except UsageError:
        return None
