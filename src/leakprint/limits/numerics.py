"""Quantiles, grids and searches for the floors, each erring toward a lower floor."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from leakprint.domains import Floats

# Some floors are attained, so each is scaled by this before it is compared or subtracted from.
SAFE = 1 - 1e-9
MAX_COUNT = 2**62

# The shares of the success probability that a proof may give up to tail events. Any share is valid.
SPARE = np.array([0.001, 0.003, 0.01, 0.03, 0.1, 0.3])

_GROUP_SIZES = np.unique(np.floor(2 ** (np.arange(4 * 62 + 1) / 4)))


def group_sizes(most: int) -> Floats:
    """Whole numbers from 1 to at most `most`, four to a doubling: the group sizes that a proof tries."""
    return _GROUP_SIZES[_GROUP_SIZES.astype(np.int64) <= most]


def chi2_above(dim: int, chance: ArrayLike) -> Floats:
    """A value that a squared standard normal vector exceeds with at most this chance."""
    return special.chdtri(dim, chance)


def chi2_below(dim: int, chance: ArrayLike) -> Floats:
    """A value that a squared standard normal vector falls under with at most this chance."""
    if dim <= 10**6:
        return 2 * special.gammaincinv(dim / 2, chance)
    # Here scipy's lower tail drifts high. Wilson and Hilferty's errs by about 0.03 |z|^3 / sqrt(dim).
    z = special.ndtri(chance)
    return dim * (1 - 2 / (9 * dim) + z * math.sqrt(2 / (9 * dim))) ** 3 - (1 + abs(z) ** 3) / math.sqrt(dim)


def first_count(holds: Callable[[int], bool]) -> int:
    """One more than a count at which `holds` is false, or 1; `holds` is true there, or it is 2^62."""
    low, high = 0, 1
    while high < MAX_COUNT and not holds(high):
        low, high = high, min(8 * high, MAX_COUNT)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if holds(middle) else (middle, high)
    return high


def bracket(holds: Callable[[float], bool], low: float, high: float, ratio: float) -> tuple[float, float]:
    """Narrow positive limits, with `holds` false at `low` and true at `high`, until within this ratio."""
    while high > low * ratio:
        middle = math.sqrt(low * high)
        low, high = (low, middle) if holds(middle) else (middle, high)
    return low, high
