"""Names for the special rows of any domain, and patterns of rows that differ from each other."""

import math
import zlib
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leakprint.arrays import finite
from leakprint.domains import Ball, Domain, Floats, Table
from leakprint.referee.layout import Indices
from leakprint.strategies.planting import MOST_NUMBERS, inside, nearest_zero, spaced
from leakprint.strategies.scene import Point

# Positions in the cube from -1 to 1 around the domain, by column. The last holds for all later columns, and
# NaN stands for the value nearest to 0.
_NEAR, _NEXT, _FAR, _O = 2.0**-10, 2.0**-19, 1e6, math.nan
_POSITIONS: dict[str, tuple[float, ...]] = {
    "low": (-1,), "high": (1,), "middle": (0,), "origin": (_O,), "eighth": (-0.75,),
    "under-half": (-0.02,), "under-quarter": (-0.52,),  # so that a row stays in the first cell of a grid
    "next": (_NEXT - 1,), "near": (_NEAR,), "-near": (-_NEAR,),
    "above": (4,), "below": (-4,), "far": (_FAR,), "-far": (-_FAR,),
    "axis": (1, _O), "-axis": (-1, _O), "axis2": (_O, 1, _O), "-axis2": (_O, -1, _O),
    "slant": (1, 1, _O), "-slant": (1, -1, _O), "corner": (1, -1), "-corner": (-1, 1),
}  # fmt: skip
# "huge" overflows in a sum of two.
_VALUES = {"huge": 1e308, "nan": math.nan, "inf": math.inf, "-inf": -math.inf}
PATTERNS = ("spread", "rising", "falling", "special", "clusters", "others")
# The share of a varied row's values that are null, where they may be, and of those that come from an example.
_NULLS, _BORROWED = 0.1, 0.5

# After each of these a machine integer wraps, or a float32 rounds up by 2, 128 or 2^17.
EDGES = (*(2.0**bits - 1 for bits in (7, 8, 15, 16, 31, 32)), 2.0**24 + 2, 2.0**30 + 64, 2.0**40 + 2**16)
# Values that code treats apart: units, codes for "missing", and the limits of floats and of their squares.
_ODD = (0.5, 1, 2, 10, 99, 100, 999, 9999, 65504, 2.0**53, 2.0**62, 2e19, 4e38, 2e154, 1e-8, 1e-46, 5e-324)
SPECIAL = np.unique([0, *np.outer([-1, 1], [*EDGES, *np.add(EDGES, 1), *_ODD]).ravel()])
# A bisection lays out the same patterns again and again, so the rows of this many are kept.
_TABLES = 4


class Palette:
    """The rows of a domain by name. A value that a column does not allow stands for the column's nearer end.

    "a/b" has the numbers of a and the categories of b. A pattern gives each of `rows` positions its own row:
    "spread" covers the domain evenly, "rising" and "falling" run from end to end, and "special" goes through
    the values of `SPECIAL`. "clusters" takes `k` far-apart points in turn, of which "low" is the first and
    "high" is none; "others" leaves out the first.

    "varied 40 3" has 3 copies of each row of a batch, from its row 40 on. Each value of that batch is drawn
    by itself. "examples 40 3" does the same with the public rows that a task has put in `examples`.

    >>> from leakprint import Box, Categories
    >>> palette = Palette(Table({"key": Categories(3), "value": Box(-1, 5)}), rows=4)
    >>> palette.rows(palette.point("far/spread"), np.arange(4))[0].tolist()
    [[0.0, 5.0], [1.0, 5.0], [2.0, 5.0], [0.0, 5.0]]
    """

    def __init__(self, domain: Domain, rows: int, k: int = 1) -> None:
        self.domain, self.k, self._rows = domain, k, rows
        columns = domain.columns.values() if isinstance(domain, Table) else []
        # For a table, the domain of the column that each of a row's values is in.
        self.parts = [column for column in columns for _ in range(column.width)] or [domain]
        self.low, self.high = domain.corners
        self.keys, self.whole = domain.labelled, domain.discrete
        self.examples = np.empty((0, domain.width))
        self._points: dict[str, Point] = {}
        self._tables: dict[tuple[Point, int], Floats] = {}

    def point(self, name: str) -> Point:
        """The point of this name."""
        if name not in self._points:
            self._points[name] = self._resolved(name)
        return self._points[name]

    def _resolved(self, name: str) -> Point:
        if "/" in name:
            numbers, keys = (self.levels(self.point(part)) for part in name.split("/"))
            return compact(np.where(self.keys, keys, numbers))
        if name == "off-axis":  # distinct rows that leave the first column empty
            return self.changed(("spread",), 0, self.point("origin"))
        if name.endswith("signs"):
            signs = np.random.default_rng(0).choice([-1.0, 1.0], self.domain.width)
            signs[:2] = (1, -1)[: len(signs)]  # so that it is off the diagonal, however few the columns
            return self.at(signs * (-1 if name.startswith("-") else 1))
        if name in PATTERNS:
            return self.point("low") if name in ("clusters", "others") and self.k == 1 else (name,)
        if name == "next" and self.whole.any():
            return self.valued(np.minimum(self.low + np.where(self.whole, 1, _NEXT), self.high))
        return self.valued(_VALUES[name]) if name in _VALUES else self.at(_POSITIONS[name])

    def at(self, position: ArrayLike) -> Point:
        """The point at a position of the cube around the domain."""
        cube = self.levels(position).astype(float)
        unit = inside(self.domain, np.where(np.isnan(cube), nearest_zero(self.domain), cube))
        row = self.domain.place(unit if np.abs(finite(cube)).max() > 1 else unit.clip(-1, 1))
        return self.valued(np.where(np.isnan(cube), np.clip(0, self.low, self.high), row))

    def valued(self, values: ArrayLike, within: bool = False) -> Point:
        """The point nearest to these values that may be tried, or that lies `within` the domain."""
        return compact(self.fitted(self.levels(values).astype(float), within))

    def changed(self, point: Point, column: int, source: Point) -> Point:
        """`point` with one column as in `source`."""
        levels = self.levels(point).astype(object)
        levels[column] = self.levels(source)[column]
        if (edit := compact(levels)) == point or not (isinstance(self.domain, Ball) and is_constant(edit)):
            return edit
        row = levels.astype(float)  # a row that was long stays so
        return (
            self.at(row / (np.abs(row).max() or 1)) if np.abs(row).max() <= self.high[0] else self.valued(row)
        )

    def levels(self, point: Any) -> NDArray[Any]:
        """A level for every column."""
        patterned = isinstance(point, tuple) and not is_constant(point)
        given = np.atleast_1d(np.array(point, object if patterned else float))
        return given[np.minimum(np.arange(self.domain.width), len(given) - 1)]

    def fitted(self, rows: Floats, within: bool = False) -> Floats:
        """The rows nearest to these that may be tried, or that lie `within` the domain."""
        return self.domain.nearest(rows, within)

    def rows(self, point: Point, positions: Indices, seed: int = 0) -> tuple[Floats, Indices]:
        """The different rows that `point` has at these positions, and which of them each position takes."""
        if is_constant(point):
            return self.levels(point)[None], np.zeros_like(positions)
        count = min(self._rows, max(self.k, MOST_NUMBERS // self.domain.width))
        ordered = not {"rising", "falling", "special"}.isdisjoint(point)
        turns = positions * count // self._rows if ordered else positions % count
        turns, index = np.unique(turns, return_inverse=True)
        if (point, seed) not in self._tables:
            latest = list(self._tables.items())[-_TABLES:]
            self._tables = dict(latest) | {(point, seed): self._table(point, count, seed)}
        return self._tables[point, seed][turns], index

    def _table(self, point: Point, count: int, seed: int) -> Floats:
        """All the `count` rows of a patterned point."""
        rows = np.empty((count, self.domain.width))
        rows[:] = self.levels(tuple(0 if isinstance(level, str) else level for level in point))
        for name in {level for level in point if isinstance(level, str)}:
            own = self.levels(tuple(level == name for level in point)) > 0
            np.copyto(rows, self._pattern(name, np.arange(count), count, seed), where=own)
        return self.fitted(rows)

    def _pattern(self, name: str, turns: Indices, count: int, seed: int) -> Floats:
        width = self.domain.width
        if name in ("clusters", "others"):
            skipped = int(name == "others")
            return self._clusters[1 + skipped + turns % (self.k - skipped)]
        if name not in PATTERNS:
            source, start, copies = name.split()
            return self._batch(source, int(start) + turns // int(copies), seed)
        if name == "special":
            return self._special[turns * len(self._special) // count]
        if name == "spread":
            # A Kronecker sequence: each column steps by an irrational share of its own.
            strides = np.sqrt(1.25 + 2 * np.pi * np.arange(width)) + 0.5
            shares = (turns[:, None] + 1 + seed * count) * strides
            shares -= np.floor(shares)
            # While there are rows enough, the digits of the turn run through all combinations of categories.
            key, rest, combinations = np.zeros_like(turns), turns + seed * count, 1
            for column in np.flatnonzero(self.keys):
                size = int(self.high[column]) + 1
                if combinations > 1 and combinations * size > count:
                    break
                (rest, digit), combinations = np.divmod(rest, size), combinations * size
                key = (key + digit) % size
                shares[:, column] = (key + 0.5) / size
        else:
            shares = np.abs((name == "falling") - (turns[:, None] + 0.5) / count) * np.ones(width)
        return self._at_shares(shares)

    def _at_shares(self, shares: Floats) -> Floats:
        if isinstance(self.domain, Ball):
            return self.domain.place(inside(self.domain, 2 * shares - 1))
        values = self.low + shares * (self.high - self.low + self.whole)
        return np.where(self.whole, np.floor(values), values).clip(self.low, self.high)

    def _batch(self, source: str, numbers: Indices, seed: int) -> Floats:
        if source == "examples":
            return self.examples[numbers % len(self.examples)]
        # A row is the same however many are drawn.
        draws = np.random.default_rng(seed).random((numbers.max(initial=0) + 1, 3, self.domain.width))
        shares, kinds, picks = draws[numbers].transpose(1, 0, 2)
        rows = self._at_shares(shares)
        if len(self.examples):
            borrowed = np.take_along_axis(self.examples, (picks * len(self.examples)).astype(np.intp), axis=0)
            rows = np.where(kinds > 1 - _BORROWED, borrowed, rows)
        return np.where(kinds < np.multiply(_NULLS, [part.nullable for part in self.parts]), np.nan, rows)

    @cached_property
    def _special(self) -> Floats:
        rows = self.fitted(SPECIAL[:, None] * np.ones(self.domain.width))
        return np.array(list({row.tobytes(): row for row in rows}.values()))

    @cached_property
    def _clusters(self) -> Floats:
        places = spaced(self.domain, self.k + 1, self.domain.width, np.random.default_rng(0), from_ends=True)
        return self.domain.place(inside(self.domain, places))

    @cached_property
    def _names(self) -> dict[Point, str]:
        return {self.point(name): name for name in reversed([*_POSITIONS, *_VALUES, "signs", "-signs"])}

    def describe(self, point: Point | None, named: bool = True) -> str:
        """A point's name, or else its first levels, with a checksum if those are not all."""
        if point is None or (named and point in self._names):
            return "none" if point is None else self._names[point]
        words = "/".join(str(level).removesuffix(".0") for level in point[:3])
        return words + (f"/...{zlib.crc32(repr(point).encode()):08x}" if len(point) > 3 else "")


def is_constant(point: Any) -> bool:
    """Whether a point gives every position the same row."""
    return not any(isinstance(level, str) for level in point)


def compact(levels: NDArray[Any]) -> Point:
    """The point with a level for every column. All its NaN are one object, so that it equals itself."""
    differs = (levels != levels[-1]) & ((levels == levels) | (levels[-1] == levels[-1]))
    kept = levels[: np.flatnonzero(differs).max(initial=-1) + 2].tolist()
    return tuple(level if level == level else math.nan for level in kept)
