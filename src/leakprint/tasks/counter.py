"""The task of continual counting."""

from dataclasses import dataclass
from functools import cached_property

from leakprint.claims import Claim
from leakprint.errors import store, whole
from leakprint.referee.layout import Space
from leakprint.referee.queries import QuerySpace
from leakprint.referee.streams import CounterSpace
from leakprint.strategies import counter
from leakprint.strategies.base import Attack
from leakprint.strategies.queries import QueryStrategy
from leakprint.tasks.base import Task
from leakprint.tasks.traits import Traits
from leakprint.text import counted

# Each attack that is tried keeps a layout of the whole stream.
MAX_STEPS = 2**22


@dataclass(frozen=True)
class Counter(Task):
    """The mechanism gets an integer array of `steps` zeros and ones, and returns the running counts.

    `Online` adapts a counter that takes a step at a time.

    >>> print(Counter(steps=4096))
    Counter of 4,096 steps
    """

    steps: int

    def __post_init__(self) -> None:
        store(self, steps=whole("steps", self.steps, 1, MAX_STEPS))

    @property
    def space(self) -> Space:
        return CounterSpace(self.steps)

    @property
    def relation(self) -> str:
        return "one step of the stream changes"

    @cached_property
    def strategy(self) -> QueryStrategy:
        """A stream's neighbours are those of answers that are 0 or 1."""
        return QueryStrategy(QuerySpace(self.steps, 1, 1, monotone=False, integer=True, low=0, high=1))

    def portfolio(self, claim: Claim) -> list[Attack]:
        return counter.portfolio(self.steps, claim)

    @property
    def traits(self) -> Traits:
        return Traits("step", cumulative=True)

    def __str__(self) -> str:
        return f"Counter of {counted(self.steps, 'step')}"
