"""The cells of a table, in which its rows are counted: each label of a column, or each of some equal bins."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from leakprint.domains import Ball, Categories, Dates, Domain, Floats, Table
from leakprint.scoring.columns import UNLISTED, ColumnReader

# The cell of a missing value.
MISSING = -2
# The bins of a column of numbers, unless it holds no more whole numbers than `_FEW_VALUES`.
_BINS, _FEW_VALUES = 8, 16
# Only this many of a row's first values have cells, which bounds the time for one output.
_MAX_COUNTED = 32
# What the code of a quantity may call.
PRELUDE = """\
    text = lambda name: np.array([str(item) for item in returned[name]])
    number = lambda name: np.array(list(returned[name]), float)
"""

# Which of a row's values, and which of its cells.
Cell = tuple[int, int]


class Quantity(NamedTuple):
    """Something about a table, in `words`, and as `code` that follows `PRELUDE` if there is any."""

    words: str
    code: str | None = None


class _Coordinate(NamedTuple):
    """One of a row's values: its column, what it is called, its `code`, and how it is cut into `cells`."""

    name: str
    domain: Domain
    words: str
    code: str
    low: float
    step: float
    cells: int


class Cells:
    """Reads the columns of `table` from any output that has some of them, and finds each value's cell."""

    def __init__(self, table: Table) -> None:
        self.table = table
        self.values = [value for name, column in table.columns.items() for value in _values(name, column)]
        self.counted = self.values[:_MAX_COUNTED]
        self.amounts = np.flatnonzero(~table.labelled)
        self._readers = {name: ColumnReader(column) for name, column in table.columns.items()}
        self._low, self.step, self._count = np.array([value[-3:] for value in self.counted]).T[..., None]
        self.labels = np.flatnonzero(table.labelled[:_MAX_COUNTED]).tolist()
        self.binned = self.amounts[self.amounts < _MAX_COUNTED]
        labelled = table.labelled[:_MAX_COUNTED, None]
        self._least, self._most = np.where(labelled, -np.inf, 0), np.where(labelled, np.inf, self._count - 1)

    def read(self, columns: dict[Any, Any], rows: int) -> Floats:
        """By value and row. A column that is not there is NaN."""
        values = np.full((self.table.width, rows), np.nan)
        for name, reader in self._readers.items():
            if name in columns:
                values[self.table.spans[name]] = reader(columns[name])
        return values

    def of(self, values: Floats) -> Floats:
        """The cell of each counted value, by value and row. The outermost bins have no end."""
        cells = np.floor((values[:_MAX_COUNTED] - self._low) / self.step)
        np.minimum(np.maximum(cells, self._least, out=cells), self._most, out=cells)
        cells[cells >= self._count] = UNLISTED
        cells[np.isnan(cells)] = MISSING
        return cells

    def count(self, cells: Sequence[Cell]) -> Quantity:
        """The number of rows that are in all these cells."""
        words, codes = zip(*map(self.condition, cells), strict=True)
        return Quantity(f"the count of rows with {' and '.join(words)}", f"np.sum({' & '.join(codes)})")

    def condition(self, cell: Cell) -> tuple[str, str]:
        """That a row is in this cell: in words, and as code that tests every row."""
        value, place = self.values[cell[0]], cell[1]
        text = f"text({value.name!r})"
        if place == MISSING:
            return f"no {value.words}", f"np.isin({text}, ['None', 'nan', '<NA>', 'NaT'])"
        if isinstance(domain := value.domain, Categories):
            labels = range(domain.values) if isinstance(domain.values, int) else domain.values
            if place == UNLISTED:
                return f"an unlisted {value.words}", f"~np.isin({text}, list(map(str, {labels!r})))"
            return f"{value.words}={labels[place]!r}", f"({text} == {str(labels[place])!r})"
        words, tests = value.words, [f"np.isfinite({value.code})"] * (value.cells == 1)
        if place > 0:
            edge, code = _edge(value, place)
            words, tests = f"{edge} <= {words}", [f"({value.code} >= {code})"]
        if place < value.cells - 1:
            edge, code = _edge(value, place + 1)
            words, tests = f"{words} < {edge}", [*tests, f"({value.code} < {code})"]
        return words, " & ".join(tests)


def _values(name: str, column: Domain) -> Iterator[_Coordinate]:
    for index, (low, high) in enumerate(column.corners.T.tolist()):
        if isinstance(column, Categories):
            low, step, cells = 0.0, 1.0, column.count
        elif column.discrete[0] and high - low < _FEW_VALUES:
            step, cells = 1.0, int(high - low) + 1
        else:
            low, high = (-column.radius, column.radius) if isinstance(column, Ball) else (low, high)
            step, cells = (high - low) / _BINS or 1.0, _BINS
        words, code = name, f"number({name!r})"
        if isinstance(column, Dates):
            code = f"text({name!r})"
        elif getattr(column, "dim", None):
            words, code = f"{name}[{index}]", f"{code}[:, {index}]"
        yield _Coordinate(name, column, words, code, low, step, cells)


def _edge(value: _Coordinate, place: int) -> tuple[str, str]:
    """Where a bin starts, in words and as code. Dates are compared as ISO text."""
    edge = value.low + place * value.step
    if not isinstance(value.domain, Dates):
        return f"{edge:g}", repr(edge)
    text = str(value.domain.present(np.array([[math.ceil(edge) * 1.0]]))[0]).replace("T", " ")[:19]
    return text, repr(text)
