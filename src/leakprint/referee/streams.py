"""Which layouts of a stream are legal, and how many neighbour steps their slots span."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from leakprint.errors import UsageError
from leakprint.referee.layout import Bits, Indices, Layout, Space
from leakprint.referee.rows import RowSpace


@dataclass(frozen=True)
class CounterSpace(Space):
    """Streams of `length` zeros and ones. Neighbours differ at one step."""

    length: int
    dtype: ClassVar[type] = np.int64

    def steps(self, layout: Layout) -> int:
        if layout.values.size != len(layout.values):
            raise UsageError(f"a stream's values must be single numbers, got shape {layout.values.shape}")
        if len(layout.slots) != self.length:
            raise UsageError(f"a layout must have {self.length:,} steps, got {len(layout.slots):,}")
        # The last entry is read by the index of an absent step.
        legal = np.append(np.isin(layout.values.ravel(), (0, 1)), False)
        layout.forbid(~(legal[layout.zero] & legal[layout.one]), "holds something other than 0 or 1")
        return int(np.bincount(layout.slots[layout.differs]).max(initial=1))

    def build(self, layout: Layout, choice: Indices) -> Any:
        ones = layout.values.ravel() == 1
        # Where the values are just 0 and 1, in that order, an index is its own value.
        return (choice if len(ones) == 2 and ones.tolist() == [False, True] else ones.take(choice)).astype(
            self.dtype
        )

    def stack(self, layout: Layout, choices: Indices) -> Any:
        return self.build(layout, choices)


@dataclass(frozen=True, eq=False)
class StreamSpace(RowSpace):
    """Streams with a row at each step. Neighbours differ in the rows of one person, by replace or zero-out.

    A person has up to `participations` steps, at least `separation` apart. See docs/theory/soundness.md.
    """

    participations: int
    separation: int

    def steps(self, layout: Layout) -> int:
        super().steps(layout)
        if self.neighbors == "replace":
            people = self._people(layout, layout.differs)
        else:
            # A person is zeroed at all their steps at once. So one option's people go, and the other's come.
            blank = self._zeroed(self._values(layout))
            leaving, coming = (layout.differs & ~blank[option] for option in (layout.zero, layout.one))
            people = self._people(layout, leaving) + self._people(layout, coming)
        return max(1, int(people.max()))

    def _people(self, layout: Layout, marked: Bits) -> Indices:
        """For each slot, the fewest people who could own its marked steps."""
        times = np.flatnonzero(marked)
        # One sorted line, on which no window reaches from one slot's steps to the next one's.
        stride, window = 2 * len(marked), min(self.separation, len(marked))
        line = np.sort(layout.slots[times].astype(np.int64) * stride + times)
        people = -(-np.bincount(line // stride, minlength=layout.count) // self.participations)
        np.maximum.at(people, line // stride, line.searchsorted(line + window) - np.arange(len(line)))
        return people
