"""The attack of "Privacy Auditing with One (1) Training Run" (Steinke, Nasr and Jagielski 2023), as bets."""

from typing import Any

import numpy as np

from leakprint.arrays import HUGE, moderate
from leakprint.domains import Floats
from leakprint.referee.layout import FIXED, Bits, Layout
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.outputs import Outputs
from leakprint.strategies.base import Attack, Plan


class Membership(Attack):
    """Each of `count` canaries is a slot, and is read from its own score."""

    name = "canaries"

    def __init__(self, count: int) -> None:
        self._count = count

    def plant(self, task: Any, rng: np.random.Generator) -> Plan:
        slots = np.arange(self._count)
        layout = Layout([0, 1], np.zeros_like(slots), np.ones_like(slots), slots)
        return Plan(layout, [_OwnScore(self._count)], one_run=True)


class Swaps(Attack):
    """Each slot is two canaries in a row, of which the first or else the second is included."""

    name = "swapped canaries"

    def __init__(self, count: int) -> None:
        self._count = count

    def plant(self, task: Any, rng: np.random.Generator) -> Plan:
        place, end = np.arange(self._count), self._count // 2 * 2

        def difference(scores: Floats) -> Floats:
            return np.diff(moderate(scores[:end]).reshape(-1, 2)).ravel()

        paired, second = place < end, place % 2 == 1
        layout = Layout([0, 1], paired & ~second, second, np.where(paired, place // 2, FIXED))
        return Plan(layout, [difference], one_run=True)


class _OwnScore(Decoder):
    """Each canary's score, as it is and less its mean in earlier runs: some examples are easy, in or out."""

    heads = meanings = ("its score", "its score less its own mean")
    learned = ("totals", "runs")

    def __init__(self, count: int) -> None:
        self.totals, self.runs = np.zeros(count), np.zeros(count)

    def score(self, outputs: Outputs) -> Floats:
        scores = moderate(outputs.numbers(len(self.totals)))
        return np.stack([scores, (scores - self.totals / np.maximum(self.runs, 1)) * (self.runs > 0)])

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        scores = moderate(outputs.numbers(len(self.totals)))
        usual = np.abs(scores) < HUGE
        self.totals, self.runs = self.totals + (scores * usual).sum(axis=0), self.runs + usual.sum(axis=0)
