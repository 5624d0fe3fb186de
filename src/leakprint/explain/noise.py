"""Estimates by what factor a mechanism's noise falls short of its claim."""

import math
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from leakprint.claims import Claim
from leakprint.claims.tradeoff import most_likely
from leakprint.domains import Floats
from leakprint.explain.sampling import Sample
from leakprint.explain.statistics import Columns
from leakprint.referee.layout import Bits, Layout
from leakprint.scoring.outputs import Outputs
from leakprint.witness import Linear

# The mean deviation over the standard one is 0.71 for Laplace noise and 0.80 for Gaussian noise. Noise
# outside these limits is neither. Its estimate from n values has a standard error near 0.22 / sqrt(n).
_GAUSSIAN, _BELL, _SHAPE_ERROR = 0.798, (0.5, 0.86), 0.22
# Columns count as independent up to this correlation, beyond chance. More columns than this cannot be fitted.
_CORRELATED, _MAX_COLUMNS = 0.1, 256
# The fewest calls for a fit, and in a tail.
_MIN_CALLS, _MIN_TAIL = 16, 10


class Scored(NamedTuple):
    """A `sample` on a layout whose slots span `steps`, and a `score` that may be `linear` in the output."""

    layout: Layout
    steps: int
    sample: Sample
    score: Callable[[Outputs], Floats]
    linear: bool


class Factor(NamedTuple):
    """How many times more noise the claim needs, with a standard error. `fitted` is by a noise model."""

    value: float
    error: float
    fitted: bool


class Effects(NamedTuple):
    """By column: how far the mean moves with the bit, in units of the `deviation`, and what noise is left."""

    size: Floats
    deviation: Floats
    residuals: Floats

    @classmethod
    def of(cls, values: Floats, bits: Bits, moving: bool = False) -> "Effects":
        """Those of `values`, by column and call; with `moving`, only of those that move beyond chance."""
        means = values[:, ~bits].mean(axis=1), values[:, bits].mean(axis=1)
        residuals = values - np.where(bits, means[1][:, None], means[0][:, None])
        deviation = np.sqrt((residuals**2).sum(axis=1) / max(len(bits) - 2, 1)).clip(1e-300)
        size = np.nan_to_num((means[1] - means[0]) / deviation)
        # The largest of k normal values is about sqrt(2 log k).
        bar = 1 + math.sqrt(2 * math.log(4 * len(values) + 4))
        kept = np.abs(size) * math.sqrt(len(bits)) / 2 >= bar * moving
        return cls(size[kept], deviation[kept], residuals[kept] / deviation[kept, None])


@lru_cache(maxsize=8)
def largest_shifts(claim: Claim) -> Floats:
    """How many scales a value may move under Laplace noise, and under Gaussian noise, and meet `claim`.

    Noise with the quantile function Q takes a tail's chance from p to q under a shift of Q(q) - Q(p).

    >>> from leakprint import DP
    >>> largest_shifts(DP(1.0, 1e-5)).round(3).tolist()
    [1.0, 0.268]
    """
    chances = np.geomspace(1e-9, 0.5, 400)
    both = np.stack([chances, most_likely(claim, chances)])
    quantiles = np.where(both < 0.5, np.log(2 * both), -np.log(np.maximum(2 - 2 * both, 1e-300)))
    return np.array([np.diff(quantiles, axis=0).min(), 1 / claim.gaussian_sigma])


def is_linear(rule: object) -> bool:
    """Whether a score is weights, or a formula that compares nothing."""
    return isinstance(rule, Linear) or (isinstance(rule, str) and set(rule).isdisjoint("<=>"))


def shortfall(claim: Claim, scored: Scored) -> Factor | None:
    """The largest factor that some calls can vouch for. Only a linear score has noise of a known shape."""
    bits, scores = scored.sample.bits.ravel(), scored.score(scored.sample.outputs).ravel()
    tables = [Columns(scored.sample.outputs).numbers] if scored.layout.count == 1 else []
    tables += [scores[None]] if scored.linear else []
    fitted = surest(_from_shifts(claim, table, bits, scored.steps) for table in tables)
    if fitted and scored.linear:
        return fitted
    return surest([fitted, _from_tails(claim, scores, bits, scored.steps)])


def surest(factors: Iterable[Factor | None]) -> Factor | None:
    """The factor with the highest lower limit."""
    return max(filter(None, factors), key=lambda factor: factor.value - 3 * factor.error, default=None)


def _from_shifts(claim: Claim, values: Floats, bits: Bits, steps: int) -> Factor | None:
    """The factor, if `values` are signals with independent Gaussian or Laplace noise of a steady size."""
    size, deviation, residuals = Effects.of(values, bits, moving=True)
    if not 0 < len(size) <= _MAX_COLUMNS or (calls := len(bits)) < _MIN_CALLS:
        return None
    shape, size = float(np.abs(residuals).mean()), np.abs(size) / steps
    overlap = np.abs(residuals @ residuals.T / calls - np.eye(len(size))).max()
    uneven = np.abs(np.log((residuals[:, bits] ** 2).mean() / (residuals[:, ~bits] ** 2).mean()))
    if not (_BELL[0] < shape < _BELL[1] and max(overlap, uneven / 3) < _CORRELATED + 4 / math.sqrt(calls)):
        return None
    # `gain` is the factor's standard error for each standard error of a column's shift.
    laplace, gaussian = largest_shifts(claim)
    value, gain = np.linalg.norm(size) / gaussian, 1 / gaussian
    if not gaussian or shape < _GAUSSIAN - max(0.025, 3 * _SHAPE_ERROR / math.sqrt(residuals.size)):
        # Two-sided geometric noise, the Laplace noise of integers, has this rate for its deviation.
        whole = not np.nansum(values % 1)
        rate = 2 * np.arcsinh(1 / (math.sqrt(2) * deviation)) if whole else math.sqrt(2) / deviation
        epsilon, error = size * deviation @ rate, math.sqrt(2 * len(size))
        value, gain = min((value, gain), (epsilon / laplace, error / laplace))
    return Factor(float(value), math.hypot(2 * gain / steps, value) / math.sqrt(calls), True)


def _from_tails(claim: Claim, scores: Floats, bits: Bits, steps: int) -> Factor | None:
    """The factor that the most lopsided tail of the scores implies, for noise of any other shape."""
    from scipy.special import ndtri

    order, totals = np.argsort(scores), np.array([[bits.sum()], [(~bits).sum()]])
    low = np.cumsum([bits[order], ~bits[order]], axis=1)[:, np.flatnonzero(np.diff(scores[order]) > 0)]
    counts = np.concatenate([low, totals - low], axis=1)
    if not (counts := counts[:, np.minimum(counts, totals - counts).min(axis=0) >= _MIN_TAIL]).size:
        return None
    chances = counts / (totals + 0.5)
    shifts = np.abs([np.subtract(*np.log(chances)), np.subtract(*ndtri(chances))])
    # The shape is unknown, so the factor is the lesser of what Laplace and Gaussian noise would need.
    value = (shifts.T / largest_shifts(claim)).min(axis=1) / steps
    error = value * np.sqrt((1 / counts).sum(axis=0)) / np.maximum(shifts[0], 1e-9)
    best = (value - 3 * error).argmax()
    # The best of many tails is about a standard error too lopsided.
    return Factor(float(value[best] - error[best]), float(error[best]), False)
