"""Which bet promises most, and what share of the calls it gets. The rest go to exploring."""

import math
from typing import NamedTuple

import numpy as np

from leakprint.claims import Claim
from leakprint.domains import Floats
from leakprint.engine.portfolio import Candidate, Portfolio

# Before a leader that needs T more calls is done, exploring gets about (4 c^2)^(1/3) T of them, for this c:
# a seventh. That is as likely to save calls as to cost them.
_CURIOSITY = 0.025
# The least that a leader gets while it may refute the claim, if its signal is likely; and the most.
_LEAST_SHARE, _MOST_SHARE = 0.25, 0.97
# What it gets when only the bound is wanted: once its signal is sure, and before.
_SURE_SHARE, _UNSURE_SHARE = 0.88, 0.64
# A bound below the claim can wait, and a leak should not. So a leader that cannot refute gets the first
# share at the start of an audit, and more and more until it has the second at the end.
_EARLY_SHARE, _LATE_SHARE = 0.15, 0.85
# It gets less if its calls would close under this share of the gap from the bound to the claim.
_WORTHWHILE = 0.1
# It also gets less if the bound would stay under this share of the claim. The worst input is then likely to
# be another one, which only exploring can find.
_NEAR = 0.8
# The privacy loss of a slot at which a slight fault shows soonest: it maximises loss^2 / cosh(loss / 2)^2.
_BEST_LOSS = 2.4
# A rare event proves most in a slot of one step, and is found only where many calls go. So while a leak is
# wanted more than a bound, the bound is raised with groups that are this many times smaller than the best.
_SMALLER_GROUPS = 2
_MOST_DISCOUNT = 700  # nats, whose exponential is still a double
# How far ahead the bound is planned, as a multiple of the calls so far and then some.
_HORIZON, _SHORTEST_HORIZON = 8, 64


def plausibility(claim: Claim, steps: int, level: float) -> float:
    """A discount on a group of `steps` that is to test `level`.

    Under a pure claim a large group is seldom guessed wrong, so its odds are often overrated, and a smaller
    one would prove more.
    """
    excess = steps * level * claim.is_pure - max(_BEST_LOSS, level)
    return math.exp(-min(max(excess, 0), _MOST_DISCOUNT))


class Lead(NamedTuple):
    """The leading entry and its share of the calls.

    If it may refute the claim in time, `growth` is the log wealth that a call should add there, and else 0.
    """

    entry: Candidate
    share: float
    growth: float = 0.0


class Hopefuls:
    """The bets that have an outlook, after `issued` of `max_calls` calls. Exploring has had `explored`."""

    def __init__(self, portfolio: Portfolio, issued: int, max_calls: int, explored: int) -> None:
        self.claim, self.ledger = portfolio.referee.claim, portfolio.referee.ledger
        self.issued, self.left, self.explored = issued, max_calls - issued, explored
        found = [(e, e.arm) for e in portfolio.entries.values() if e.arm and e.arm.outlook is not None]
        self.entries, self.arms = [entry for entry, _ in found], [arm for _, arm in found]
        self.signal = np.array([arm.signal for arm in self.arms])
        self.growth: Floats = np.array([arm.outlook for arm in self.arms]).reshape(-1, len(self.ledger.grid))
        self.need = np.where(self.ledger.rejected, 0, self.ledger.threshold - self.ledger.log_wealth)

    def for_claim(self) -> Lead | None:
        """The bet that would refute the claim soonest, if any would in time.

        Exploring may find a quicker way. It is worth most early, and costs the same whenever it is done. So
        it goes on at a rate that falls with the square of the calls that it has had.
        """
        point = self.ledger.claim_point
        growth, need = self.growth[:, point], self.need[point]
        if not (in_time := growth * self.left > need).any():
            return None
        chance = self.signal * [arm.trust(self.ledger, point) for arm in self.arms]
        best = int((in_time * growth * chance * self._plausibility(self.claim.level)).argmax())
        to_go, likely = need / growth[best], float(growth[best] * chance[best])
        if need < self.ledger.threshold - 1 and to_go > self.left / 2:  # it is ahead, and has none to spare
            return Lead(self.entries[best], _MOST_SHARE, likely)
        exploring = (_CURIOSITY * to_go / chance[best] ** 2 / (self.explored + 1)) ** 2
        least = _LEAST_SHARE * min(2 * self.signal[best], 1)
        return Lead(self.entries[best], min(max(1 / (1 + exploring), least), _MOST_SHARE), likely)

    def _plausibility(self, level: float) -> Floats:
        return np.array([plausibility(self.claim, arm.admitted.steps, level) for arm in self.arms])

    def for_bound(self, hurry: bool) -> Lead | None:
        """The bet that would raise the bound most. With `hurry`, a refutation is wanted more than that."""
        ledger, horizon = self.ledger, min(self.left, _HORIZON * self.issued + _SHORTEST_HORIZON)
        falls = np.logical_and.accumulate(self.growth * horizon >= self.need, axis=1)
        rise = np.maximum((falls * ledger.grid).max(axis=1) - ledger.lower_bound, 0)
        # The growth at the first point that stands breaks ties.
        promise = self.signal * (rise + 1e-3 * self.growth[:, min(ledger.reach, len(ledger.grid) - 1)])
        if not promise.any():
            return None
        level = ledger.lower_bound * (_SMALLER_GROUPS if hurry else 1)
        best = int((promise * self._plausibility(level)).argmax())
        if not hurry:
            return Lead(self.entries[best], _SURE_SHARE if self.signal[best] > 0.95 else _UNSURE_SHARE)
        claimed, worth = max(ledger.grid[ledger.claim_point], 1e-9), 1.0  # epsilon may be 0
        if ledger.reach:
            closed = promise[best] / max(claimed - ledger.lower_bound, 1e-9)
            worth = min(max(closed / _WORTHWHILE, _WORTHWHILE), 1)
            worth *= min((ledger.lower_bound + promise[best]) / claimed / _NEAR, 1)
        late = (self.issued / (self.issued + self.left)) ** 2
        return Lead(self.entries[best], worth * (_EARLY_SHARE + (_LATE_SHARE - _EARLY_SHARE) * late))
