"""How an attack plants its slots, and how secret bits turn that into inputs."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from leakprint.errors import UsageError, refuse

Indices = NDArray[np.intp]
Bits = NDArray[np.bool_]

ABSENT = -1
FIXED = -1


class Layout:
    """An input with slots in it.

    An input is a sequence of positions: rows, query answers or steps. Position i belongs to the slot
    `slots[i]`, or is the same in every input if that is -1. It holds `values[zero[i]]` if its slot's bit is 0
    and `values[one[i]]` if it is 1; an index of -1 leaves the position out. One owner for each position is
    what makes the slots' supports disjoint. A layout copies its arrays and cannot be changed.
    """

    def __init__(self, values: ArrayLike, zero: ArrayLike, one: ArrayLike, slots: ArrayLike) -> None:
        try:
            self.values: NDArray[np.float64] = _sealed(np.asarray(values, float))
        except (TypeError, ValueError):
            raise refuse("a layout's values", "numbers, in rows of one length", values) from None
        if self.values.ndim not in (1, 2):
            raise UsageError(f"a layout's values must be numbers or rows, got shape {self.values.shape}")
        self.zero = _indices("zero", zero, len(self.values))
        self.one = _indices("one", one, len(self.values))
        self.slots = _indices("slots", slots, len(self.zero))
        if not len(self.zero) == len(self.one) == len(self.slots):
            sizes = f"{len(self.zero)}, {len(self.one)} and {len(self.slots)}"
            raise UsageError(f"a layout's zero, one and slots must have one length, got {sizes}")
        self.count = int(self.slots.max(initial=FIXED)) + 1
        if self.count == 0:
            raise UsageError("a layout must have at least one slot, got none")
        if (stray := np.flatnonzero((self.slots == FIXED) & (self.zero != self.one))).size:
            raise UsageError(f"position {stray[0]} has two options but belongs to no slot")

    @classmethod
    def between(cls, zero: Sequence[Any], one: Sequence[Any], slots: ArrayLike | None = None) -> Self:
        """The layout whose input is `zero` if all bits are 0, and `one` if all are 1. None is an absent row.

        Unless `slots` says otherwise, each position at which the two differ is a slot, in order.

        >>> Layout.between([0, 5, 0], [1, 5, 1]).slots.tolist()
        [0, -1, 1]
        """
        if len(zero) != len(one):
            raise UsageError(f"zero and one must have one length, got {len(zero)} and {len(one)}")
        options = [*zero, *one]
        present = np.array([option is not None for option in options])
        first, second = np.where(present, np.cumsum(present) - 1, ABSENT).reshape(2, -1)
        values = [option for option in options if option is not None]
        differ = cls(values, first, second, np.arange(len(zero))).differs
        owners = np.where(differ, np.cumsum(differ) - 1, FIXED) if slots is None else slots
        return cls(values, first, np.where(differ, second, first), owners)

    @cached_property
    def differs(self) -> Bits:
        """At which positions the two options are not the same, bit for bit."""
        differs = self.zero != self.one
        both = np.flatnonzero(differs & (self.zero != ABSENT) & (self.one != ABSENT))
        raw = self.values.view(np.int64).reshape(len(self.values), -1)
        differs[both] = (raw[self.zero[both]] != raw[self.one[both]]).any(axis=1)
        return _sealed(differs)

    def per_slot(self, amounts: ArrayLike) -> NDArray[np.float64]:
        """An amount for each position, added up over each slot."""
        owned = self.slots != FIXED
        return np.bincount(self.slots[owned], np.asarray(amounts)[owned], self.count).astype(float)

    def forbid(self, illegal: Bits, reason: str) -> None:
        """Refuse the layout if any position is marked, naming the slot of the first."""
        if illegal.any():
            position = int(illegal.argmax())
            slot = self.slots[position]
            raise UsageError(f"{f'fixed position {position}' if slot == FIXED else f'slot {slot}'} {reason}")

    def choose(self, bits: Bits) -> Indices:
        """For each call's bits, the index into `values` at each position."""
        zero, change = self._narrow
        return zero + change * (bits if self.count == 1 else bits.take(self.slots, axis=1))

    @cached_property
    def _narrow(self) -> tuple[Indices, Indices]:
        """`zero`, and what a bit of 1 adds to it, in the smallest type that holds both: a round has many."""
        kind = np.min_scalar_type(-len(self.values) - 1)
        return _sealed(self.zero.astype(kind)), _sealed((self.one - self.zero).astype(kind))


def _sealed(array: NDArray[Any]) -> NDArray[Any]:
    # An array over `bytes` can never be made writable again.
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def _indices(name: str, given: ArrayLike, limit: int) -> Indices:
    array = np.asarray(given)
    if array.ndim != 1 or array.dtype.kind not in "iub" or not ((array >= -1) & (array < limit)).all():
        raise refuse(f"a layout's {name}", f"a list of whole numbers from -1 to {limit - 1}", given)
    # An audit keeps a layout for each attack, so a long one is kept narrow.
    narrow = np.int8 if limit <= 2 else np.int32
    return _sealed(array.astype(narrow if len(array) > 2**16 else np.intp, copy=False))


class Space(ABC):
    """The inputs that a task allows, and which of them are neighbours."""

    @property
    def relation(self) -> str | None:
        """What makes datasets neighbours, if the inputs are datasets."""
        return None

    @abstractmethod
    def steps(self, layout: Layout) -> int:
        """The most neighbour steps between the options of any slot. Refuses an illegal layout."""

    @abstractmethod
    def build(self, layout: Layout, choice: Indices) -> Any:
        """A fresh input, as the mechanism takes it, from one row of `layout.choose`."""

    def each(self, layout: Layout, choices: Indices) -> Iterator[Any]:
        """One fresh input after another."""
        return (self.build(layout, choice) for choice in choices)

    def stack(self, layout: Layout, choices: Indices) -> Any:
        """The inputs of a batched call."""
        return np.stack(list(self.each(layout, choices)))

    def view(self, layout: Layout) -> Callable[[Any], Any] | None:
        """What each output goes through before it is read, if anything. It is given no bits."""
        return None

    @property
    def most_positions(self) -> int | None:
        """The most positions in an input, or None if all inputs have the same number."""
        return None

    def ordinary(self, layout: Layout) -> bool:
        """Whether the mechanism has no cause to reject any of the layout's inputs."""
        return True


@dataclass(frozen=True)
class Inputs:
    """The inputs of some calls, built when asked for. Only a runner may hold one: it shows the bits."""

    space: Space
    layout: Layout
    bits: Bits

    def __len__(self) -> int:
        return len(self.bits)

    def __getitem__(self, calls: slice) -> "Inputs":
        return Inputs(self.space, self.layout, self.bits[calls])

    def __iter__(self) -> Iterator[Any]:
        return self.space.each(self.layout, self.layout.choose(self.bits))

    def stack(self) -> Any:
        """All the inputs, as a batched mechanism takes them."""
        return self.space.stack(self.layout, self.layout.choose(self.bits))
