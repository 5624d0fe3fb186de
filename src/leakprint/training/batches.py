"""A design of canaries as a task, so that the usual engine and referee audit the step."""

from dataclasses import dataclass, field

import numpy as np

from leakprint.claims import Claim
from leakprint.domains import Box
from leakprint.referee.layout import Layout, Space
from leakprint.referee.rows import RowSpace
from leakprint.strategies.base import Attack, Plan, fixed
from leakprint.tasks.base import Task


@dataclass(frozen=True)
class Batches(Task):
    """The mechanism gets the indices of a batch: those of the `crowd`, and then any of the `canaries`.

    It returns a score for each canary.
    """

    crowd: int
    canaries: int
    words: str = field(compare=False)

    @property
    def space(self) -> Space:
        size = self.crowd + self.canaries
        return RowSpace(Box(0, size, integer=True), "add-remove", size, self.crowd, np.empty((0, 1)))

    @property
    def relation(self) -> str:
        return "one example is added to a step's batch, or removed"

    def portfolio(self, claim: Claim) -> list[Attack]:
        everyone = list(range(self.crowd + self.canaries))
        layout = Layout.between([*everyone[: self.crowd], *[None] * self.canaries], everyone)

        def gradient(scores: np.ndarray) -> np.ndarray:  # reports show a decoder's name
            return scores

        return [fixed("canaries", lambda rng: Plan(layout, [gradient]))]

    def __str__(self) -> str:
        return f"one step of training, with {self.words}"
