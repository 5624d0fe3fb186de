"""A table that a mechanism returned, as a vector that does not depend on the order of its rows.

It holds how near the rows come to those that were planted, the table's size, one- and two-way counts, and
each column's range. Each place means the same for all the outputs of a layout, and nearly so for all layouts.
"""

import zlib
from collections.abc import Iterable
from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np

from leakprint.domains import Dates, Floats
from leakprint.scoring.cells import Cell, Cells, Quantity
from leakprint.scoring.columns import UNLISTED, factorize
from leakprint.scoring.outputs import plain, with_notes

# How near a table comes to a planted row. A count enters the first two by its logarithm, which came within a
# fifth of the best linear score on a generator that is fitted to noisy marginals.
NEARNESS = (
    "the mean log count of the planted row's pairs of values",
    "the mean log count of the planted row's values",
    "the count of rows like the planted row in every column",
    "the distance from the planted row to the nearest",
    "the count of numbers copied from the planted row",
    "the count of the planted row's rarest value",
    "the distance of the planted row's numbers from the output's ranges",
)
_ALIKE, _NEAREST, _COPIED, RAREST, OUTSIDE = range(2, 7)
# The note in which a summary has its slots, and that in which a table that is kept whole has its summary.
MARK, BESIDE = "summarized_slots", "summary"
# These bound the time for one output: the cells that are counted whatever is planted, the two-way counts that
# are listed, and the entries in one block of indicators.
_MAX_CELLS, _MAX_PAIRS, _BLOCK = 128, 192, 2**20
# A table or a model is looked for among the parts of a container that has no more than these.
FEW_PARTS = 8
_RANGE = {"the least": "nanmin", "the greatest": "nanmax", "the mean": "nanmean"}


class Summary:
    """Summarizes tables, for a layout whose slots plant the rows `one` in place of those in `zero`, if any.

    Nearness is that to a slot's row, up to `RAREST` less that to the row it replaces. The first slot's comes
    first, and with several slots all of theirs come last. An `ordered` table's first and last row are read.
    """

    def __init__(self, cells: Cells, one: Floats, zero: Floats | None, ordered: bool) -> None:
        self.cells, self._slots, self._ends = cells, len(one), len(cells.counted) * ordered
        self._planted = (one if zero is None else np.vstack([one, zero])).T
        own = [list(enumerate(row)) for row in cells.of(self._planted).T.astype(int).tolist()]
        usual: list[Cell] = []
        for at, value in enumerate(cells.counted):
            usual += [(at, place) for place in range(value.cells * (len(usual) + value.cells <= _MAX_CELLS))]
        pairs = [pair for pair in combinations(usual, 2) if pair[0][0] != pair[1][0]]
        pairs *= len(pairs) <= _MAX_PAIRS
        # The first planted row's own counts stand in for those that are too many to list.
        listed = {at for at, _ in usual}
        self.singles = usual + [cell for cell in own[0] if cell[0] not in listed]
        pairs += [(a, b) for a, b in combinations(own[0], 2) if not (pairs and {a[0], b[0]} <= listed)]
        self._counted = [(cell,) for cell in self.singles] + pairs[:_MAX_PAIRS]
        place = {cell: at for at, cell in enumerate(dict.fromkeys(sum(own, usual)))}
        self._rows = own
        self._at, self._place = np.array(list(place)).T[0], np.array(list(place), float)[:, 1:]
        self._entries = np.array([place[each[0]] * len(place) + place[each[-1]] for each in self._counted])
        mine = np.array([[place[cell] for cell in row] for row in own])
        self._members = np.zeros((len(own), len(place)), np.float32)
        np.put_along_axis(self._members, mine, 1, axis=1)
        # Each planted row's entries among the counts: its single cells, and then its pairs of them.
        width = len(own[0])
        first, second = np.hstack([np.diag_indices(width), np.triu_indices(width, width > 1)])
        self._own_entries, paired = (
            mine[:, first] * len(place) + mine[:, second],
            np.arange(len(first)) >= width,
        )
        self._means = np.column_stack([paired / paired.sum(), ~paired / width])

    def __call__(self, columns: dict[Any, Any], notes: dict[str, Any]) -> Any:
        """The summary of an output's `columns`, as a plain array with these `notes`."""
        rows = len(next(iter(columns.values())))
        values = self.cells.read(columns, rows)
        with np.errstate(all="ignore"):
            counts, alike = self._counts(self.cells.of(values))
            ranges = _ranges(values.take(self.cells.amounts, axis=0))
            near = self._near(values, counts, alike, ranges)
        if len(near) > self._slots:
            near, replaced = near[: self._slots], near[self._slots :]
            near[:, :RAREST] -= replaced[:, :RAREST]
        ends = values[: self._ends, [0, -1]].T.ravel() if rows and self._ends else [np.nan] * 2 * self._ends
        unlisted = values.compress(self.cells.table.labelled, axis=0) == UNLISTED
        odd = [np.count_nonzero(np.isnan(values)), np.count_nonzero(unlisted)]
        distinct = [_distinct(values[at], self.cells.values[at].cells) for at in self.cells.labels]
        parts = [near[0], [rows], counts.take(self._entries), *ranges, distinct, ends, odd, _schema(columns)]
        notes |= {
            name: _outline(each) for name, each in columns.items() if name not in self.cells.table.columns
        }
        summary = np.concatenate([*parts, near.ravel()] if self._slots > 1 else parts, dtype=float)
        return with_notes(
            summary, {MARK: self._slots} | {str(name): plain(note) for name, note in notes.items()}
        )

    def _counts(self, cells: Floats) -> tuple[Floats, Floats]:
        """The rows in each pair of cells; and by planted row and row, the cells that the two share."""
        if cells.shape[1] > (size := _BLOCK // len(self._at)):
            blocks = [
                self._counts(cells[:, start : start + size]) for start in range(0, cells.shape[1], size)
            ]
            counts, alike = zip(*blocks, strict=True)
            return np.sum(counts, axis=0), np.hstack(alike)
        inside = (cells.take(self._at, axis=0) == self._place).astype(np.float32)
        return (inside @ inside.T).astype(float), self._members @ inside

    def _near(self, values: Floats, counts: Floats, alike: Floats, ranges: list[Floats]) -> Floats:
        """By planted row, what `NEARNESS` lists."""
        cells, width, own = self.cells, len(self._rows[0]), counts.take(self._own_entries)
        near = np.zeros((len(own), len(NEARNESS)))
        near[:, :_ALIKE] = np.log1p(own) @ self._means
        near[:, _ALIKE], near[:, RAREST] = (alike == width).sum(axis=1), own[:, :width].min(axis=1)
        # A distance counts 1 for each cell that differs, and up to 1 more for each number, in bins.
        distances = width - alike
        for at, least, greatest in zip(cells.binned.tolist(), *ranges[:2], strict=False):
            planted, step = self._planted[at], cells.counted[at].step
            gaps = np.abs(values[at] - planted[:, None]) / step
            distances = distances + np.fmin(gaps, 1)
            near[:, _COPIED] += (gaps == 0).sum(axis=1)
            near[:, OUTSIDE] += np.fmax(np.fmax(least - planted, planted - greatest), 0) / step
        near[:, _NEAREST] = distances.min(axis=1, initial=2 * width)
        return near

    @cached_property
    def quantities(self) -> list[Quantity]:
        """What is at each place, but for the nearness of several slots."""
        cells = self.cells
        ranges = [
            Quantity(
                f"{words} {value.words}",
                None if isinstance(value.domain, Dates) else f"np.{way}({value.code})",
            )
            for words, way in _RANGE.items()
            for value in map(cells.values.__getitem__, cells.amounts)
        ]
        ends = [
            f"the {end} row's {value.words}"
            for end in ("first", "last")
            for value in cells.values[: self._ends]
        ]
        others = [*ends, "the count of missing values", "the count of unlisted labels"]
        distinct = [
            Quantity(f"the number of distinct values of {value.words}", f"len(set(text({value.name!r})))")
            for value in (cells.values[at] for at in cells.labels)
        ]
        others += ["the number of labels that its dtypes list", "a checksum of its columns and dtypes"]
        rows = Quantity("the number of rows", f"len(text({cells.values[0].name!r}))")
        counts = map(cells.count, self._counted)
        return [*self._nearness(), rows, *counts, *ranges, *distinct, *map(Quantity, others)]

    @property
    def extents(self) -> list[int]:
        """The places of the one-way counts, which show what labels and ranges a table has."""
        return list(range(len(NEARNESS) + 1, len(NEARNESS) + 1 + len(self.singles)))

    def extent(self, summary: Floats) -> Floats:
        """By counted value, its distinct labels, its least number and its greatest. NaN where it has none."""
        cells, start = self.cells, len(NEARNESS) + 1 + len(self._counted)
        found, amounts = np.full((3, cells.table.width), np.nan), len(cells.amounts)
        found[1:, cells.amounts] = summary[start : start + 2 * amounts].reshape(2, -1)
        found[0, cells.labels] = summary[start + len(_RANGE) * amounts :][: len(cells.labels)]
        return found[:, : len(cells.counted)]

    def _nearness_codes(self, planted: int) -> list[str | None]:
        """Code for what `NEARNESS` lists of this planted row. Distances between dates have none."""
        cells, row = self.cells, self._rows[planted]
        singles, pairs = (
            ", ".join(str(cells.count(each).code) for each in combinations(row, size)) for size in (1, 2)
        )
        logs = [f"np.log1p([{each}]).mean()" for each in (pairs or singles, singles)]
        nearest = copied = outside = None
        numbers = [(cells.values[at], float(self._planted[at, planted])) for at in cells.binned]
        if not any(isinstance(each.domain, Dates) for each, _ in numbers):
            gaps = [f"np.fmin(np.abs({each.code} - {own!r}) / {each.step!r}, 1)" for each, own in numbers]
            unlike = [f"1.0 * ~({cells.condition(cell)[1]})" for cell in row]
            nearest = f"np.min({' + '.join(unlike + gaps)}, initial={2 * len(row)})"
            copied = f"sum([{', '.join(f'np.sum({each.code} == {own!r})' for each, own in numbers)}])"
            outside = " + ".join(
                f"max(np.nanmin({each.code}) - {own!r}, {own!r} - np.nanmax({each.code}), 0) / {each.step!r}"
                for each, own in numbers
            )
        return [*logs, cells.count(row).code, nearest, copied, f"min([{singles}])", outside]

    def _nearness(self) -> Iterable[Quantity]:
        own = list(map(Quantity, NEARNESS, self._nearness_codes(0)))
        if len(self._rows) > self._slots:
            own[:RAREST] = (
                Quantity(f"{words}, less that for the row it replaces,", one and f"{one} - {zero}")
                for (words, one), zero in zip(own[:RAREST], self._nearness_codes(self._slots), strict=False)
            )
        return own


def summary_in(output: Any, depth: int = 1) -> Floats | None:
    """The summary of the first table in a plain output, if it has one."""
    notes = getattr(output, "notes", {})
    if MARK in notes or BESIDE in notes:
        return notes.get(BESIDE, output)
    parts = output.values() if isinstance(output, dict) else output if isinstance(output, tuple) else ()
    inner = (summary_in(part, 0) for part in parts) if depth and len(parts) <= FEW_PARTS else ()
    return next((each for each in inner if each is not None), None)


def _distinct(codes: Floats, count: int) -> int:
    """How many different labels there are, with all unlisted ones as one and all missing ones as another."""
    if count > len(codes):
        return len(np.unique(codes))
    return int(np.count_nonzero(np.bincount(np.fmin(codes + 1, count + 1).astype(np.intp))))


def _ranges(amounts: Floats) -> list[Floats]:
    """What `_RANGE` lists of each row of `amounts`, or NaN where it has no number."""
    known = np.isfinite(amounts)
    means = np.add.reduce(amounts, 1, where=known) / np.add.reduce(known, 1)
    return [np.fmin.reduce(amounts, 1, initial=np.nan), np.fmax.reduce(amounts, 1, initial=np.nan), means]


def _schema(columns: dict[Any, Any]) -> list[float]:
    """How many labels the dtypes list, as no row need have them; and a checksum of the names and dtypes."""
    schema = []
    for name, column in columns.items():
        dtype = getattr(column, "dtype", None)
        labels = getattr(dtype, "categories", ())
        schema.append((name, type(dtype).__name__, list(labels) if hasattr(labels, "__len__") else []))
    return [sum(len(labels) for *_, labels in schema), zlib.crc32(repr(schema).encode()) % 2**10 / 2**10]


def _outline(column: Any) -> dict[str, Any]:
    """What is read of a column that the table does not describe."""
    places, distinct = factorize(column)
    held = [plain(distinct[place]) for place in np.unique(places[places >= 0]).tolist()]
    held = [each for each in held if each is not None and each == each]
    if not held or not all(isinstance(each, int | float) for each in held):
        return {"distinct": len(held)}
    return {"distinct": len(held), "least": min(held), "greatest": max(held)}
