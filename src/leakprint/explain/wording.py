"""Two inputs in words."""

from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.domains.literals import by_column, run_starts
from leakprint.referee.layout import ABSENT, Indices, Layout
from leakprint.tasks.traits import Traits
from leakprint.text import counted

# What fits on a line: the numbers of a row or of a whole input, the items of a list, columns, and characters.
_SHOWN, _LISTED, _COLUMNS, _LETTERS = 10, 3, 8, 80


def difference(traits: Traits, layout: Layout, inputs: tuple[Any, Any]) -> str:
    """What differs between the inputs of a one-slot layout, and what the rest is."""
    first, second = data = list[Any](by_column(each) or each for each in inputs)
    present = np.stack([layout.zero, layout.one]) != ABSENT
    length = len(next(iter(first.values()))) if isinstance(first, dict) else np.shape(first)[:1]
    background = int(np.sum(length) - present[0].sum()) if isinstance(first, dict | np.ndarray) else -1
    if background < 0 or all(not isinstance(x, dict) and x.ndim < 2 and x.size <= _SHOWN for x in data):
        return f"a is {_value(first, _SHOWN)} and b is {_value(second, _SHOWN)}"
    places = background + np.cumsum(present, axis=1) - 1
    words = _change(traits.unit, data, [places[side, layout.differs & present[side]] for side in (0, 1)])
    if (rest := ~layout.differs & present[0]).any():
        rows = layout.values.reshape(len(layout.values), -1)[layout.zero[rest], : traits.width]
        others = f"{traits.unit} is" if len(rows) == 1 else f"{len(rows):,} {traits.unit}s are"
        words += f"; the other {others} {_tally(first, places[0, rest], rows, traits.user)}"
    return words + (f"; {background:,} background rows come first" if background else "")


def _change(unit: str, data: list[Any], places: list[Indices]) -> str:
    """How the two inputs differ, which is at these places of each."""
    (first, second), side = data, int(not len(places[0]))
    where, (a, b) = _where(unit, places[side]), map(_in_order, data, places)
    verb = "is" if len(places[side]) == 1 else "are"
    if not a or not b:
        return f"{where} {verb} {a or b} in {'ab'[side]}, and left out of {'ba'[side]}"
    if len(places[0]) == len(places[1]) == 1:
        (here,), (there,) = places
        if isinstance(first, dict):  # only the columns that change are said again
            changed = {name: x for name, x in second.items() if _text(x[there]) != _text(first[name][here])}
            b = f"the same but for {_row(changed, there)}" if 0 < len(changed) < len(first) else b
        elif np.size(first[here]) > _SHOWN and (differ := first[here] != second[there]).argmax() > 1:
            # The start of the rows would hide the difference, so the columns that hold it are named.
            columns = np.flatnonzero(differ)
            a, b = (_value(row[columns].squeeze()) for row in (first[here], second[there]))
            where, verb = f"{_where('column', columns)} of {where}", "is" if len(columns) == 1 else "are"
    return f"{where} {verb} {a} in a, and {b} in b"


def _text(value: Any) -> str:
    """Values are compared as text, since nulls differ from themselves."""
    return repr(np.asarray(value).tolist())


def _where(unit: str, places: Indices) -> str:
    if len(places) == 1:
        return f"{unit} {places[0]}"
    if len(places) == 2:
        return f"{unit}s {places[0]} and {places[1]}"
    if places[-1] - places[0] == len(places) - 1:
        return f"{unit}s {places[0]} to {places[-1]}"
    more = f" and {len(places) - _LISTED:,} more" if len(places) > _LISTED else ""
    return f"{unit}s {', '.join(map(str, places[:_LISTED]))}{more}"


def _row(data: Any, place: int, skipped: str | None = None) -> str:
    if not isinstance(data, dict):
        return _value(data[place])
    cells = [f"{name}={_value(column[place])}" for name, column in data.items() if name != skipped]
    return f"({', '.join(cells[:_COLUMNS])}{', ...' * (len(cells) > _COLUMNS)})"


def _in_order(data: Any, places: Indices) -> str:
    """The first few of these rows, or the one that they all are."""
    columns = data.values() if isinstance(data, dict) else [data]
    if len(places) > 1 and len(run_starts(*(column[places] for column in columns))) == 1:
        return f"all {_row(data, places[0])}"
    return ", ".join(_row(data, place) for place in places[:_LISTED]) + ", ..." * (len(places) > _LISTED)


def _tally(data: Any, places: Indices, rows: Floats, skipped: str | None) -> str:
    """The commonest rows at these places, and how often each comes. `rows` has them as numbers."""
    as_bytes = np.ascontiguousarray(rows + 0.0).view(f"V{8 * rows.shape[1]}")  # so that NaN equals NaN
    _, firsts, counts = np.unique(as_bytes, return_index=True, return_counts=True)
    if len(counts) == 1:
        return f"{'all ' * (len(rows) > 1)}{_row(data, places[0], skipped)}"
    commonest = np.lexsort([firsts, -counts])[: _LISTED if len(counts) <= _LISTED else _LISTED - 1]
    found = zip(places[firsts[commonest]], counts[commonest].tolist(), strict=True)
    parts = [f"{_row(data, place, skipped)} ({counted(count, 'time')})" for place, count in found]
    parts += [f"{len(counts) - len(parts):,} other values"] if len(counts) > len(parts) else []
    return f"{', '.join(parts[:-1])} and {parts[-1]}"


def _scalar(value: Any) -> Any:
    """A numpy number as Python's own, and a time as text with no more units than it needs."""
    if value.dtype.kind == "M":
        return str(np.datetime_as_string(value, "auto"))
    return str(value) if value.dtype.kind == "m" else value.item()


def _value(value: Any, listed: int = 6) -> str:
    if not isinstance(value, np.ndarray) or value.ndim == 0:
        if isinstance(value, np.generic | np.ndarray):
            value = _scalar(value)
        text = f"{value:.7g}" if isinstance(value, float) else repr(value)
        return text if len(text) <= _LETTERS else text[: _LETTERS - 3] + "..."
    last_run = run_starts(value).max(initial=0)
    if len(value) <= (_SHOWN if last_run > _LISTED else listed):
        return f"[{', '.join(map(_value, value))}]"
    if value.dtype.kind == "f" and last_run > _LISTED and len(used := np.flatnonzero(value)) <= _LISTED:
        return f"[{', '.join(f'{_value(value[at])} at {at}' for at in used)}, 0 elsewhere]"
    return f"[{', '.join(map(_value, value[: np.clip(last_run + 1, 2, 4)]))}, ..., {_value(value[-1])}]"
