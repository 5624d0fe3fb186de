"""The task of releasing the exact answers to some queries."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leakprint.claims import Claim
from leakprint.domains import LARGEST, SMALLEST
from leakprint.errors import flag, one_of, real, refuse, store, whole
from leakprint.referee.queries import QuerySpace
from leakprint.strategies.base import Attack
from leakprint.strategies.queries import QueryStrategy
from leakprint.strategies.starts import scene_attacks
from leakprint.tasks.base import Task
from leakprint.text import counted

MAX_COUNT = 2**20
# Further from 0 than this many sensitivities, floats are too coarse to hold a neighbour.
_MAX_DISTANCE = 2**40


@dataclass(frozen=True)
class Queries(Task):
    """The mechanism gets exact answers, an array (count,) or else one number, and returns anything.

    Neighbouring inputs differ by at most `sensitivity` in `norm`: 1, 2, or infinity if every answer may move
    that far at once. With `monotone` all answers move the same way, as counts do when a row is added.
    With `integer` they are ints. No answer is below `low` or above `high`.

    >>> print(Queries(count=10, norm=math.inf, integer=True, low=0))
    Queries with 10 integer answers of at least 0
    """

    count: int | None = None
    sensitivity: float = 1
    norm: float = 1
    monotone: bool = False
    integer: bool = False
    low: float | None = None
    high: float | None = None

    def __post_init__(self) -> None:
        store(self, monotone=flag("monotone", self.monotone), integer=flag("integer", self.integer))
        least, most = (1, 2**40) if self.integer else (SMALLEST, LARGEST)
        store(
            self,
            count=None if self.count is None else whole("count", self.count, 1, MAX_COUNT),
            sensitivity=real("sensitivity", self.sensitivity, at_least=least, at_most=most),
            norm=one_of("norm", self.norm, (1, 2, math.inf)),
            low=self._bound("low", self.low),
            high=self._bound("high", self.high),
        )
        low, high = self.bounds
        if low >= high:
            raise refuse("low", f"below high ({high:g})", self.low)
        if max(low, -high) > _MAX_DISTANCE * self.sensitivity:
            name, bound = ("low", low) if low > 0 else ("high", high)
            raise refuse(name, f"within {_MAX_DISTANCE:,} sensitivities of 0", bound)

    def _bound(self, name: str, value: float | None) -> float | None:
        unbounded = -math.inf if name == "low" else math.inf
        if value is None or (isinstance(value, float) and value == unbounded):
            return None
        if self.integer:
            return whole(name, value, -(2**52), 2**52)
        return real(name, value, at_least=-LARGEST, at_most=LARGEST)

    @property
    def bounds(self) -> tuple[float, float]:
        """`low` and `high`, infinite where there is none."""
        return -math.inf if self.low is None else self.low, math.inf if self.high is None else self.high

    @property
    def space(self) -> QuerySpace:
        return QuerySpace(self.count, self.sensitivity, self.norm, self.monotone, self.integer, *self.bounds)

    @property
    def relation(self) -> str:
        if (self.count or 1) == 1:
            return f"the answer moves by at most {self.sensitivity:g}"
        way = ", all the same way" if self.monotone else ""
        if self.norm == math.inf:
            return f"each answer moves by at most {self.sensitivity:g}{way}"
        return f"the answers move by at most {self.sensitivity:g} in L{self.norm:g} norm{way}"

    @cached_property
    def strategy(self) -> QueryStrategy:
        return QueryStrategy(self.space)

    def portfolio(self, claim: Claim) -> list[Attack]:
        return scene_attacks(self.strategy, claim, favoured=["threshold"], first=self.strategy.attacks(claim))

    def caution(self, witness: Iterable[Any]) -> str | None:
        answers = np.array(list(witness), float)
        if (answers % 1).any():
            return "the witness has a fraction: if answers are always whole, as counts are, set integer"
        if self.low is None and (answers < 0).any():
            return "the witness has a negative answer: if there can be none, as with counts, set low to 0"
        return None

    def __str__(self) -> str:
        answers = counted(self.count or 1, "integer answer" if self.integer else "real answer")
        limits = {"at least": self.low, "at most": self.high}
        span = " and ".join(f"{words} {limit:g}" for words, limit in limits.items() if limit is not None)
        return f"Queries with {answers}" + (f" of {span}" if span else "")
