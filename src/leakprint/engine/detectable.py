"""What a pass would have caught: an estimate from the signals that its attacks saw, and their calls."""

import math
from bisect import bisect_left
from statistics import NormalDist

import numpy as np

from leakprint.arrays import expit
from leakprint.engine.guess_arm import GuessArm
from leakprint.engine.portfolio import Portfolio
from leakprint.engine.stakes import Guesses, grade, perfect_growth, rough_growth
from leakprint.outcome import Detectable
from leakprint.referee.game import Referee

# To refute 8 times in 10, an audit needs about this many times the calls of an oracle, and these many more
# to find the input. benchmarks/detectable.py checks that.
_ORACLES, _FINDING_CALLS = 7.0, 40
# A rare event must come this many times before it is staked on. It may show under one bit alone, and its
# attack may not be the one that has had most calls, which the factor allows for.
_EVENTS_TO_LEARN, _EVENT_FACTOR = 12, 6.0
# The attacks that are asked, the signal that they must have seen, and the factors that are tried.
_ASKED, _CLEAR, _FACTORS = 3, 0.99, 1.02 ** np.arange(1, 350)
# The largest log-odds of Laplace noise are at most this many times their mean. Gaussian ones go on rising.
_BOUNDED, _TAIL = 2.0, 0.02


def detectable(portfolio: Portfolio, calls: int) -> Detectable:
    """The least faults that an audit of these `calls` would have refuted about 8 times in 10."""
    referee = portfolio.referee
    arms = [arm for arm in portfolio.arms if isinstance(arm, GuessArm) and arm.calls]
    clear = [arm for arm in arms if arm.signal > _CLEAR]
    best = sorted(clear, key=lambda arm: -arm.slots * (_advantage(arm) / arm.admitted.steps) ** 2)[:_ASKED]
    lone = [arm for arm in clear if arm.slots == 1]
    best += [max(lone, key=lambda arm: _advantage(arm) / arm.admitted.steps)] if lone else []
    useful = max(calls - _FINDING_CALLS, 1) / _ORACLES
    if portfolio.task.traits.unit == "canary":  # the first run is bet on in full, as if it were the only one
        useful = max(useful, 1)
    factors = (_least_factor(referee, arm, useful) for arm in best)
    deltas = (_least_delta(referee, arm) for arm in arms)
    return Detectable(*(min(filter(None, sizes), default=None) for sizes in (factors, deltas)))


def _advantage(arm: GuessArm) -> float:
    """The total variation between the two options of a slot, less two standard errors."""
    return float(arm.mass @ (2 * expit(np.abs(arm.odds)) - 1)) * max(1 - 2 * arm.error, 0)


def _least_factor(referee: Referee, arm: GuessArm, calls: float) -> float | None:
    """By how much the noise that `arm` sees, Gaussian or Laplace, must shrink for `calls` ideal bets."""
    odds, order = np.abs(arm.odds), np.argsort(-np.abs(arm.odds))
    top = odds[order][min(int(arm.mass[order].cumsum().searchsorted(_TAIL)), len(odds) - 1)]
    bounded = referee.claim.is_pure or top < _BOUNDED * (arm.mass @ odds)
    advantage, steps = min(_advantage(arm), 1 - 1e-9), arm.admitted.steps
    # The shift, in scales of the noise, that gives this advantage.
    shift = -2 * math.log1p(-advantage) if bounded else 2 * NormalDist().inv_cdf((1 + advantage) / 2)
    # The claim stands, so a larger shift than it allows is more likely luck than a leak.
    shift = min(shift, steps * (referee.claim.typical_loss if bounded else 1 / referee.claim.gaussian_sigma))
    needed = referee.ledger.threshold / calls
    claimed = np.array([referee.claim.level or referee.ledger.grid[1]])

    def caught(factor: float) -> bool:
        model = _laplace if bounded else Guesses.gaussian
        tried = (model(factor * shift * size / steps, arm.slots, size) for size in {1, steps})
        return any(rough_growth(referee.claim, claimed, 0, guesses)[0] >= needed for guesses in tried)

    least = bisect_left(_FACTORS, True, key=caught)
    return float(_FACTORS[least]) if least < len(_FACTORS) else None


def _laplace(shift: float, slots: int, steps: int) -> Guesses:
    """The best guesses between Laplace noise of scale 1 around 0 and around `shift`."""
    edges = np.linspace(0, shift, 41)
    below = np.append(0, 1 - np.exp(-edges) / 2)  # the distribution function at minus infinity and each edge
    places = np.concatenate([[0], (edges[1:] + edges[:-1]) / 2, [shift]])
    return Guesses(*grade(shift - 2 * places, np.diff(below, append=1))[1:], slots, steps)


def _least_delta(referee: Referee, arm: GuessArm) -> float | None:
    """The chance with which an output that gives a slot away would have to come, in `arm`'s calls.

    It proves less, the more steps the slot spans.
    """
    ledger = referee.ledger
    if not (growth := perfect_growth(referee.claim, ledger.grid, 1, arm.admitted.steps)[ledger.claim_point]):
        return None
    events = _EVENT_FACTOR * (ledger.threshold / growth + _EVENTS_TO_LEARN)
    delta = referee.claim.reported_delta + events / arm.calls
    return float(delta) if delta < 1 else None
