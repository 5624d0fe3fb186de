"""The two inputs of a layout with one slot, as the mechanism is given them."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from leakprint.referee.layout import ABSENT, Indices, Layout, Space


@dataclass(frozen=True, eq=False)
class Input:
    """One side of a layout with one slot."""

    space: Space
    layout: Layout
    bit: bool

    @cached_property
    def _choice(self) -> Indices:
        return self.layout.one if self.bit else self.layout.zero

    @cached_property
    def size(self) -> int:
        """How many positions it fills."""
        return int(np.count_nonzero(self._choice != ABSENT))

    @cached_property
    def key(self) -> int:
        """A hash of its contents. Where users are named by their slots, so is which rows are the slot's."""
        present = self._choice != ABSENT
        owners = self.layout.slots[present].tobytes() if hasattr(self.space, "user") else b""
        return hash((self.layout.values[self._choice[present]].tobytes(), owners))

    def build(self, batched: bool) -> Any:
        """A fresh copy, as the mechanism takes it."""
        if batched:
            return self.space.stack(self.layout, self._choice[None])
        return self.space.build(self.layout, self._choice)


@dataclass(frozen=True)
class InputPair:
    """Two inputs. Noise is recorded on the first, which is not the smaller."""

    first: Input
    second: Input

    @classmethod
    def of(cls, space: Space, layout: Layout) -> Self:
        """The inputs of a layout with one slot."""
        zero, one = Input(space, layout, False), Input(space, layout, True)
        return cls(one, zero) if one.size > zero.size else cls(zero, one)

    @property
    def layout(self) -> Layout:
        """The layout whose slot chooses between them."""
        return self.first.layout

    @property
    def same_size(self) -> bool:
        """Whether neither has rows that the other lacks."""
        return self.first.size == self.second.size

    def swapped(self) -> Self:
        """The same, with noise recorded on the other."""
        return replace(self, first=self.second, second=self.first)

    def changed_last(self) -> "InputPair":
        """With the slot's rows last, so that draws for each row stay with their rows on both inputs."""
        layout = self.layout
        order = np.argsort(layout.slots, kind="stable")
        if (order == np.arange(len(order))).all():
            return self
        return InputPair.of(
            self.first.space,
            Layout(layout.values, layout.zero[order], layout.one[order], layout.slots[order]),
        )
