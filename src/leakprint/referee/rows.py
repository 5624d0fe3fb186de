"""Which layouts of rows are legal, and how many neighbour steps their slots span."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from leakprint.domains import Domain, Floats
from leakprint.domains.frames import Frames
from leakprint.errors import UsageError
from leakprint.neighbors import Neighbors
from leakprint.referee.layout import ABSENT, FIXED, Bits, Indices, Layout, Space

# Rows of this many values are gathered from a layout's few faster than a whole input is copied.
_WIDE = 64


@dataclass(frozen=True, eq=False)
class RowSpace(Space):
    """Datasets of `min_rows` to `rows` rows of `domain`, after the `background` rows.

    With `frames`, an input is a data frame.
    """

    domain: Domain
    neighbors: Neighbors
    rows: int
    min_rows: int
    background: Floats
    frames: Frames | None = field(default=None, kw_only=True)
    views: Callable[[Layout], Callable[[Any], Any]] | None = field(default=None, kw_only=True)

    @property
    def relation(self) -> str:
        return self.neighbors

    def steps(self, layout: Layout) -> int:
        values = self._values(layout)
        blank = self._zeroed(values)
        legal = self.domain.allows(values) | blank
        layout.forbid(~_both(layout, legal), f"holds a row outside {self.domain}")
        absent = (layout.zero == ABSENT) | (layout.one == ABSENT)
        if self.neighbors == "add-remove":
            direct = absent
        else:
            layout.forbid(absent, f"leaves a row out, which {self.neighbors} neighbours cannot")
            direct = blank[layout.zero] | blank[layout.one] | (self.neighbors == "replace")
        self._check_sizes(layout)
        # Any other change of a row goes by way of no row, or of a row of zeros.
        return max(1, int(layout.per_slot(layout.differs * np.where(direct, 1, 2)).max()))

    def _values(self, layout: Layout) -> Floats:
        values = layout.values.reshape(len(layout.values), -1)
        if values.shape[1] != self.domain.width:
            raise UsageError(f"a layout's rows must have {self.domain.width} values, got {values.shape[1]}")
        return values

    def _zeroed(self, values: Floats) -> Bits:
        """Which rows stand for no row: those of zeros, under zero-out alone."""
        return blanks(values) if self.neighbors == "zero-out" else np.zeros(len(values), bool)

    def _check_sizes(self, layout: Layout) -> None:
        fixed = np.count_nonzero((layout.slots == FIXED) & (layout.zero != ABSENT))
        sizes = np.array([layout.per_slot(option != ABSENT) for option in (layout.zero, layout.one)])
        least, most = fixed + int(sizes.min(axis=0).sum()), fixed + int(sizes.max(axis=0).sum())
        if least < self.min_rows or most > self.rows:
            raise UsageError(
                f"a layout's inputs must have {self.min_rows} to {self.rows} rows, got {least} to {most}"
            )

    @property
    def most_positions(self) -> int | None:
        return self.rows if self.neighbors == "add-remove" else None

    def view(self, layout: Layout) -> Callable[[Any], Any] | None:
        return None if self.views is None else self.views(layout)

    def ordinary(self, layout: Layout) -> bool:
        values = self._values(layout)
        usual = self.domain.contains(values) | self._zeroed(values)
        return bool(_both(layout, usual).all())

    def build(self, layout: Layout, choice: Indices) -> Any:
        kept = choice[choice != ABSENT] if self.neighbors == "add-remove" else choice
        rows, ids = self._gather(layout, kept), self._id_columns(layout, choice != ABSENT)
        if self.frames is not None:
            return self.frames.build(rows, ids)
        return self.domain.present(rows) | ids if ids else self.domain.present(rows)

    def each(self, layout: Layout, choices: Indices) -> Iterator[Any]:
        if layout.count > 1 or (self.domain.width >= _WIDE and self.frames is None):
            yield from super().each(layout, choices)
            return
        # One slot has two inputs, and one of short rows is copied several times as fast as it is built.
        built: dict[int, Any] = {}
        copy = _copy if self.frames is None else self.frames.copy
        for choice, key in zip(choices, choices[:, layout.differs.argmax()].tolist(), strict=True):
            if key not in built:
                built[key] = self.build(layout, choice)
            yield copy(built[key])

    def stack(self, layout: Layout, choices: Indices) -> Any:
        if self.neighbors == "add-remove" or self.frames is not None:
            return list(self.each(layout, choices))  # their lengths differ, or they do not stack
        inputs = self.domain.present(self._gather(layout, choices))
        for name, ids in self._id_columns(layout, slice(None)).items():
            inputs[name] = np.tile(ids, (len(choices), 1))
        return inputs

    def _id_columns(self, layout: Layout, present: Any) -> dict[str, Indices]:
        """The columns that are added to the domain's, for the rows at the positions `present`."""
        return {}

    def _gather(self, layout: Layout, choices: Indices) -> Floats:
        rows = self._values(layout).take(choices, axis=0)
        if len(self.background):
            background = np.broadcast_to(self.background, (*choices.shape[:-1], *self.background.shape))
            rows = np.concatenate([background, rows], axis=-2)
        return rows


def _copy(rows: Any) -> Any:
    return {name: column.copy() for name, column in rows.items()} if isinstance(rows, dict) else rows.copy()


def blanks(values: Floats) -> Bits:
    """Which rows are all zeros, bit for bit."""
    return np.logical_not(values.view(np.int64).any(axis=1))


def _both(layout: Layout, good: Bits) -> Bits:
    """At which positions each option is a good value, or absent."""
    good = np.append(good, True)
    return good[layout.zero] & good[layout.one]
