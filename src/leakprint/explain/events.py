"""Turns a sample of calls on two inputs into the event that best tells them apart."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from leakprint.claims import Claim
from leakprint.domains import Floats
from leakprint.explain.sampling import Sample
from leakprint.explain.statistics import Columns, Statistic, derived, forms, sums, views
from leakprint.explain.thresholds import HINT, NO_LEAK, SIGNIFICANT, best_thresholds, between
from leakprint.referee.layout import Bits
from leakprint.scoring.outputs import Outputs
from leakprint.strategies.pairs import Pair

# At a tie the earlier statistic wins, by this much of a standard error for each place.
_PRECEDENCE = 0.05
# A threshold may move past this share of the values to become a round number.
_SLACK = 0.005


@dataclass(frozen=True)
class Event:
    """That `statistic` is above `threshold`, or below it if `sign` is -1. `z` is as in `Thresholds`."""

    statistic: Statistic
    sign: float
    threshold: float
    z: float

    def happens(self, outputs: Outputs) -> Bits:
        """In which calls it happened."""
        return self.sign * self.statistic.read(outputs) > self.sign * self.threshold

    def counts(self, sample: Sample) -> tuple[int, int]:
        """How often it happened on each input."""
        happened, bits = self.happens(sample.outputs), sample.bits[:, 0]
        return int(happened[~bits].sum()), int(happened[bits].sum())

    def spelled(self) -> tuple[str, str | None]:
        """The event in words, and in numpy."""
        words, formula, above = self.statistic.words, self.statistic.formula, self.sign > 0
        if not (words.startswith("whether ") and 0 <= self.threshold < 1):
            words = f"{words} is {'above' if above else 'below'} {self.threshold:.15g}"
            return words, formula and f"{formula} {'>' if above else '<'} {self.threshold!r}"
        words = words.removeprefix("whether ")
        return (
            (words, formula)
            if above
            else (words.replace(" is ", " is not ", 1), formula and f"not {formula}")
        )


class PairTrial:
    """Calls on a pair, half on each input. The `known` statistics read them, beside any that they suggest."""

    def __init__(self, pair: Pair, sample: Sample, known: Sequence[Statistic]) -> None:
        self.pair, self.sample, self.known, self.calls = pair, sample, known, len(sample.bits)
        self.outputs, self.bits = sample.outputs, sample.bits[:, 0]
        self.columns, self.event = Columns(self.outputs), cache(self._event)

    @cached_property
    def values(self) -> dict[Statistic, Floats]:
        """Each statistic's value in each call. Those that these calls did not pick come first."""
        outputs, bits = self.outputs, self.bits
        found = [*forms(outputs), *sums(self.pair, outputs, bits), *self.columns.telling(bits)]
        distinct: dict[object, Statistic] = {}
        for each in sorted([*found, *views(outputs, bits), *self.known], key=lambda each: each.rivals > 0):
            distinct.setdefault((each.formula or each, each.kind), each)
        values = {each: each.read(outputs) for each in distinct.values()}
        return values | dict(more for each in values.items() for more in derived(*each))

    def z(self, claim: Claim = NO_LEAK) -> float:
        """The z-score of the best event, or 0."""
        return max(event.z, 0.0) if (event := self.event(claim)) else 0.0

    def _event(self, claim: Claim = NO_LEAK) -> Event | None:
        """The event that breaks `claim` most clearly, allowing for luck. A plain one wins a close contest."""
        if not (found := list(self.values)):
            return None
        table = np.array(list(self.values.values()))
        best, differences = best_thresholds(table, self.bits, claim), best_thresholds(table, self.bits).z
        # The best of k rivals has a z-score of sqrt(2 log k) by luck, which adds little to a large one.
        luck = np.sqrt(2 * np.log([each.rivals or 1 for each in found]))
        luck *= differences < luck + HINT
        # While no statistic clearly breaks the claim, how much it differs says more of which one will.
        z = best.z - luck
        merit = z if z.max() >= SIGNIFICANT else differences - luck
        merit = merit * (1 - np.sign(merit) * [each.penalty for each in found])
        if z[at := int((merit - _PRECEDENCE * np.arange(len(found))).argmax())] == -np.inf:
            return None
        sign, inside, outside = (float(part[at]) for part in best[1:])
        threshold = sign * _threshold(sign * table[at], inside, outside) + 0.0  # no negative zero
        return Event(found[at], sign, threshold, float(z[at]))


def _threshold(values: Floats, inside: float, outside: float) -> float:
    """A round number in the gap, which may take in a few of the values beside it if none of those repeats."""
    ordered = np.sort(values[np.isfinite(values)])
    at, slack = int(np.searchsorted(ordered, inside)), int(_SLACK * len(ordered))
    near = ordered[max(0, at - 1 - slack) : at + slack + 1]
    if len(near) == 2 * slack + 2 and np.diff(near).all() and near[-1] - near[0] > 3 * (inside - outside):
        return between(float(near[0]), float(near[-1]))
    return between(outside, inside)
