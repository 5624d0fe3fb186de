"""What each kind of claim lets an output reveal. Floors use a claim through these functions alone.

The proofs are under "What a claim allows" in docs/theory/limits-proofs.md.
"""

import functools
import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from leakprint.claims import DP, ZCDP, Claim, group_delta
from leakprint.domains import Floats
from leakprint.limits.numerics import MAX_COUNT, SAFE, bracket


def slack(claim: Claim, steps: ArrayLike) -> Floats:
    """The chance that `steps` changed rows can give to an event that had none; at most 1."""
    if isinstance(claim, DP):
        return np.minimum(group_delta(claim.epsilon, claim.delta, steps) / SAFE, 1)
    return np.zeros(np.shape(steps))


def log_rare(claim: Claim, steps: ArrayLike, chance: ArrayLike) -> Floats:
    """Group privacy: an event with this log-probability, or less, has probability at most `chance` plus
    the slack once `steps` rows change. Minus infinity where `chance` is not positive.
    """
    steps, chance = np.asarray(steps, float), np.clip(np.asarray(chance, float), 0, SAFE)
    with np.errstate(divide="ignore"):
        match claim:
            case DP():
                return np.log(chance) - steps * claim.epsilon
            case ZCDP():
                return -((np.sqrt(-np.log(chance)) + steps * math.sqrt(claim.rho)) ** 2)
            case _:
                return special.log_ndtr(special.ndtri(chance) - steps * claim.level)


def rows_to_locate(claim: Claim, success: float) -> float:
    """The rows needed to output an unknown real point exactly; infinite if no number will do."""
    if not isinstance(claim, DP) or claim.delta == 0:
        return math.inf
    log_growth = claim.epsilon + math.log(-math.expm1(-claim.epsilon))
    rows = np.logaddexp(0, math.log(success) + log_growth - math.log(claim.delta)) / claim.epsilon
    return min(math.ceil(rows * SAFE), MAX_COUNT)


def overlap(claim: Claim) -> tuple[float, float]:
    """How alike neighbours' outputs are: the overlap constant of the proofs, and 1 less that.

    Each is computed directly, since either can be too small to get by subtraction.
    """
    if isinstance(claim, DP):
        half, kept = claim.epsilon / 2, 1 - claim.delta
        return kept / math.cosh(half) ** 2, claim.delta + kept * math.tanh(half) ** 2
    exponent = claim.rho if isinstance(claim, ZCDP) else claim.level**2 / 4
    return math.exp(-exponent), -math.expm1(-exponent)


def relative_entropy(claim: Claim) -> float:
    """Under zCDP or GDP, a bound on neighbours' KL divergence. A group of j has j^2 times it."""
    return claim.rho if isinstance(claim, ZCDP) else claim.level**2 / 2


def correlation(claim: Claim, dim: int) -> float:
    """The most that a private vector of length at most 1 can average against a standard normal row."""
    if not isinstance(claim, DP):
        return math.sqrt(2 * relative_entropy(claim))
    threshold, length = _threshold(claim.epsilon), math.sqrt(dim + 1)
    below = threshold + math.exp(_log_excess(threshold))
    return threshold + min(
        math.exp(claim.epsilon + _log_excess(threshold + cap))
        + claim.delta * (length + cap * (threshold + length) / below)
        for cap in range(1, 9)
    )


def spread(dim: int, points: int) -> float:
    """The constant of the tracing inequality, for a mechanism that outputs this many points."""
    if points == 1 or dim == 1:
        return dim - 1
    log_points = math.log(points)
    power = (math.sqrt(log_points**2 + 2 * (dim - 1) * log_points) - log_points) / 2
    return max(dim - 1 - 2 * power, 0) * math.exp(-log_points / power)


def _log_excess(threshold: float) -> float:
    """ln E max(X - threshold, 0), for a standard normal X."""
    mills = math.sqrt(math.pi / 2) * float(special.erfcx(threshold / math.sqrt(2)))
    return math.log1p(-threshold * mills) - (threshold**2 + math.log(2 * math.pi)) / 2


@functools.lru_cache(maxsize=64)
def _threshold(epsilon: float) -> float:
    """The root of t = (e^epsilon - 1) E max(X - t, 0), rounded up."""
    log_growth = epsilon + math.log(-math.expm1(-epsilon))
    return bracket(lambda t: math.log(t) >= log_growth + _log_excess(t), 1e-30, 100.0, 1 + 1e-12)[1]
