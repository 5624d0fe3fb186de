"""Finds the threshold on a number at which two inputs' outputs differ most, or break a claim most clearly."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from leakprint.claims import DP, Claim
from leakprint.claims.tradeoff import most_likely
from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Indices

# Any difference between two inputs breaks this claim.
NO_LEAK = DP(0)
# By chance the best of a few hundred thresholds has a z-score of about `HINT`, and seldom `SIGNIFICANT`.
HINT, SIGNIFICANT = 2, 3.5
# An event and its complement are equally clear, and the rarer is easier to read, so the other loses this.
_COMMON_EVENT_PENALTY = 0.3
# Values that differ by this share are one value, rounded in two ways.
_ROUNDING = 1e-12
# The claim's curve is slow to work out, and smooth enough to interpolate between this many points.
_KNOTS = 200


class Thresholds(NamedTuple):
    """For each row of values, the best event: `sign * value` is at least `inside`, and so above `outside`.

    Its counts break the claim by about `z` standard errors.
    """

    z: Floats
    sign: Floats
    inside: Floats
    outside: Floats


def balanced(bits: Bits) -> Indices:
    """The latest places among `bits` that hold as many ones as zeros, in order."""
    later = np.where(bits, np.cumsum(bits[::-1])[::-1], np.cumsum(~bits[::-1])[::-1])
    return np.flatnonzero(later <= min(bits.sum(), (~bits).sum()))


def best_thresholds(values: Floats, bits: Bits, claim: Claim = NO_LEAK, steps: int = 1) -> Thresholds:
    """The best event for each row of `values`, by call. Half of `bits` are 1. NaN is in no event."""
    angle, allowed, scale = _table(claim, len(bits) // 2, steps)
    sizes, found = np.arange(1, len(bits) + 1), []
    for sign in (1.0, -1.0):
        order = np.argsort(-sign * values, axis=1)
        ordered = sign * np.take_along_axis(values, order, axis=1)
        after = np.concatenate([ordered[:, 1:], np.full((len(values), 1), np.nan)], axis=1)
        ones = np.cumsum(bits[order], axis=1)
        rare, common = np.minimum(ones, sizes - ones), np.maximum(ones, sizes - ones)
        z = (angle[common] - allowed[rare]) * scale[rare] - _COMMON_EVENT_PENALTY * (2 * sizes > len(bits))
        tied = (ordered == after) | (np.isfinite(after) & (ordered - after <= _ROUNDING * np.abs(after)))
        z[np.isnan(ordered) | tied] = -np.inf
        best = np.arange(len(z)), z.argmax(axis=1)
        found.append([z[best], np.full(len(z), sign), ordered[best], after[best]])
    return Thresholds(*np.where(found[0][0] >= found[1][0], found[0], found[1]))


@lru_cache(maxsize=32)
def _table(claim: Claim, calls: int, steps: int) -> tuple[Floats, Floats, Floats]:
    """By count: its arcsine; the most that the claim allows beside it; one over the error of their gap.

    Anscombe's transform, arcsin sqrt((k + 3/8) / (n + 3/4)), has a variance near 1 / 4n at any chance.
    """
    angle = np.arcsin(np.sqrt((np.arange(calls + 1) + 3 / 8) / (calls + 3 / 4)))
    knots = np.linspace(angle[0], angle[-1], _KNOTS)
    curve = np.arcsin(np.sqrt(most_likely(claim, np.sin(knots) ** 2, steps)))
    slope = np.interp(angle, knots, np.gradient(curve, knots))
    return angle, np.interp(angle, knots, curve), 2 * np.sqrt(calls / (1 + slope**2))


def separation(scores: Floats, bits: Bits, claim: Claim = NO_LEAK, steps: int = 1) -> float:
    """How clearly the scores tell the bits apart, or break `claim`, in standard errors."""
    if not len(kept := balanced(bits.ravel())):
        return 0.0
    return float(best_thresholds(scores.reshape(1, -1)[:, kept], bits.ravel()[kept], claim, steps).z[0])


def between(low: float, high: float) -> float:
    """A number with few digits that is at least `low` and below `high`, and near neither if it can be.

    >>> between(0.2371, 0.2419), between(3, 4), between(-np.inf, 7)
    (0.24, 3.5, 0.0)
    """
    low = low if np.isfinite(low) else min(high, 0) - abs(min(high, 1e300)) - 1
    high = high if np.isfinite(high) else max(low, 0) + abs(low) + 1
    middle, margin = low / 2 + high / 2, high / 10 - low / 10
    shortest = (0.0, *(float(f"{middle:.{digits}g}") for digits in range(1, 18)))
    return next((number for number in shortest if low + margin < number < high - margin), float(low))
