"""The task of releasing something at each step of a stream of numbers or vectors."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakprint.claims import Claim
from leakprint.domains import Ball, Box, Domain
from leakprint.errors import UsageError, one_of, refuse, store, whole
from leakprint.neighbors import RELATIONS, Neighbors
from leakprint.referee.streams import StreamSpace
from leakprint.strategies.base import Attack, natural_group
from leakprint.strategies.starts import scene_attacks
from leakprint.strategies.stream import StreamLayouts, StreamStrategy
from leakprint.tasks.base import Task
from leakprint.tasks.traits import Traits
from leakprint.text import counted

# To add or remove a step would move all later ones.
NEIGHBORS = ("replace", "zero-out")
# An output is as large as an input, and is read only up to this many numbers.
MAX_NUMBERS = 2**20
# The starting scenes that are bet on at once. The stream's own layouts do the work of the others.
_FAVOURED = ("zero-row", "outside", "not-finite")


@dataclass(frozen=True)
class Stream(Task):
    """The mechanism gets an array (steps, dim) and returns a release for each step, such as running sums.

    Neighbours differ in the rows of one person, who has up to `participations` steps. Any two of those are at
    least `separation` apart, and 1 lets them be adjacent. `Online` adapts what takes a step at a time.

    >>> print(Stream(128, Ball(16), "zero-out", participations=4, separation=32).relation)
    one person's rows are replaced by zeros, at up to 4 steps that are 32 or more apart (zero-out)
    """

    steps: int
    domain: Domain
    neighbors: Neighbors
    participations: int = 1
    separation: int = 1

    def __post_init__(self) -> None:
        if not isinstance(self.domain, Ball | Box):
            raise refuse("domain", "a Ball or a Box", self.domain)
        one_of("neighbors", self.neighbors, NEIGHBORS)
        for name in ("steps", "participations", "separation"):
            store(self, **{name: whole(name, getattr(self, name), 1, MAX_NUMBERS)})
        if self.steps * self.domain.width > MAX_NUMBERS:
            size = f"{self.steps:,} x {self.domain.width:,}"
            raise UsageError(
                f"steps x dim must be at most {MAX_NUMBERS:,} for an output to be read, got {size}"
            )

    @property
    def space(self) -> StreamSpace:
        rows = self.domain, self.neighbors, self.steps, self.steps, np.empty((0, self.domain.width))
        fitting = (self.steps - 1) // self.separation + 1
        return StreamSpace(*rows, min(self.participations, fitting), self.separation)

    @property
    def relation(self) -> str:
        if self.participations == 1:
            return f"{RELATIONS[self.neighbors].format(unit='step')} ({self.neighbors})"
        by = "others" if self.neighbors == "replace" else "zeros"
        apart = f" that are {self.separation:,} or more apart" * (self.separation > 1)
        where = f"at up to {self.participations:,} steps{apart}"
        return f"one person's rows are replaced by {by}, {where} ({self.neighbors})"

    @cached_property
    def strategy(self) -> StreamStrategy:
        return StreamStrategy(self.space)

    def portfolio(self, claim: Claim) -> list[Attack]:
        own = StreamLayouts(self.space, self.space.participations, self.separation)
        return scene_attacks(self.strategy, claim, _FAVOURED, own.attacks(natural_group(claim)))

    def untried(self) -> list[str]:
        return self.domain.untried()

    @property
    def traits(self) -> Traits:
        return Traits("step", width=self.domain.width)

    def __str__(self) -> str:
        return f"Stream of {counted(self.steps, 'step')} in {self.domain}"
