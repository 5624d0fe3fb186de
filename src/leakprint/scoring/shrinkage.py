"""Estimates that are pulled toward 0, or toward a common value, as far as chance could explain the rest."""

import math
from collections.abc import Iterator

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Indices

# A weak leak in one tensor of many shows when its neighbours are pooled: in blocks of this many columns,
# of its square, and so on.
_BLOCK = 8
# A z-score is cut to this before it is pooled, so that one column cannot speak for its block.
_POOLED = 3.0
# The best of n blocks has a squared z-score of about 2 ln n by luck, and seldom passes that by this.
_MARGIN = 6


def garrote(estimates: Floats, chance: Floats | float) -> Floats:
    """The non-negative garrote: 0 where an estimate's square is below `chance`, and most of a large one."""
    return estimates * np.maximum(1 - chance / np.maximum(estimates**2, 1e-300), 0)


def toward(common: Floats | float, own: Floats, spread: Floats | float, error: Floats | float) -> Floats:
    """Posterior means, if true values have variance `spread` about `common`, and `own` adds `error` to it."""
    return common + (own - common) * spread / np.maximum(spread + error, 1e-300)


def shrunk(t: Floats, freedom: float, least: float) -> Floats:
    """Estimates of the means of these t statistics, by slot and column.

    A response may be held by a few columns (a spike and slab prior), be spread thinly over all or over a
    block of them (James and Stein's estimate), or be common to a block. With no `least` share, nothing is
    kept unless it stands out.
    """
    common = np.zeros(t.shape[1])
    if len(t) == 1:
        rest = np.clip(t[0], -_POOLED, _POOLED)
        for means, sizes, bar in _blocks(rest):
            found = np.repeat(garrote(means, bar**2 / sizes), sizes)
            common += found
            rest -= found
    t = t - common
    # A t statistic has heavy tails. This is the square of the normal one that is as rare.
    surprise = freedom * np.log1p(t**2 / freedom) * (1 - 0.5 / freedom)
    energy = np.minimum(surprise, _POOLED**2).mean(axis=0)
    thin = np.full(len(energy), least and max(1 - 1 / max(energy.mean(), 1), least))
    for means, sizes, bar in _blocks(energy):
        # The cube root of a chi-squared is close to normal (Wilson and Hilferty).
        stands_out = np.cbrt(means) > 1 + bar * np.sqrt(2 / (9 * sizes * len(t)))
        thin = np.maximum(thin, np.repeat(stands_out * (1 - 1 / np.maximum(means, 1)), sizes))
    # The chance that an entry is in the slab, if about one of them is.
    held = 1 / (1 + t.size * math.sqrt(freedom) * np.exp(-surprise / 2))
    return common + t * np.maximum(thin, held if least else held * (held > 0.5))


def _blocks(values: Floats) -> Iterator[tuple[Floats, Indices, float]]:
    """For ever smaller blocks: their means, their sizes, and a z-score that chance seldom gives any."""
    width = len(values)
    for power in range(math.ceil(math.log(width, _BLOCK)), 0, -1):
        starts = np.arange(0, width, _BLOCK**power)
        sizes = np.minimum(width - starts, _BLOCK**power)
        yield np.add.reduceat(values, starts) / sizes, sizes, math.sqrt(2 * math.log(len(starts)) + _MARGIN)
