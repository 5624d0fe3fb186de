"""FriendlyCore's weights: how far each row is from having only half of the rows for friends.

The privacy of FriendlyMean needs friendship to depend on the two rows alone. Distances from a float Gram
matrix would not do: they need centring, and a centre that one row can move changes how every distance is
rounded. So rows are rounded to a public lattice, on which all the arithmetic is exact.
"""

import math
from itertools import combinations_with_replacement

import numpy as np

from leakprint.domains import Floats
from leakprint.mechanisms.base import squared_norms
from leakprint.mechanisms.noise import power_of_two, snap

# The side of a block of the Gram matrix, which then fits in the processor's cache.
_BLOCK = 512
# In spans. It keeps every squared distance that matters below 2^53 steps of the lattice.
_LATTICE = 2.0**-23


def snap_anywhere(values: Floats, grid: float) -> Floats:
    """`snap` for values of any size. One whose quotient overflows is a multiple of the grid already."""
    with np.errstate(all="ignore"):
        snapped = snap(values, grid)
    np.copyto(snapped, values, where=np.isinf(snapped))
    return snapped


def _span(rows: int, dim: int) -> float:
    """In each coordinate the median lies within the range of any majority. So a row with a majority of
    friends is within sqrt(min(rows, dim)) reaches of the median, and its friends within this many.
    """
    return math.sqrt(min(rows, dim)) + 1.001


def most_reach(rows: int, dim: int) -> float:
    """A bound on a Friendship's reach, in diameters, that holds whatever the diameter."""
    return 1 + (2 * math.sqrt(dim) + 2) * _span(rows, dim) * _LATTICE


class Friendship:
    """A symmetric relation that holds for finite rows within `diameter`, and for none beyond `reach`."""

    def __init__(self, rows: int, dim: int, diameter: float) -> None:
        self._span = _span(rows, dim)
        self._lattice = power_of_two(diameter * self._span * _LATTICE)
        self._steps = math.ceil(diameter / self._lattice + math.sqrt(dim)) + 1
        self.reach = (self._steps + math.sqrt(dim)) * self._lattice

    def weights(self, rows: Floats) -> Floats:
        """Whole numbers from 0 to n - 1 for n rows: a row's other friends less its strangers, if positive."""
        weights = np.zeros(len(rows))
        kept = np.flatnonzero(np.isfinite(rows).all(axis=1))
        if len(kept):
            points = snap_anywhere(rows[kept], self._lattice)
            middle = len(kept) // 2
            with np.errstate(over="ignore"):
                points -= np.partition(points, middle, axis=0)[middle]
                points /= self._lattice
            near = squared_norms(points) <= (self._span * self._steps) ** 2
            weights[kept[near]] = np.maximum(2 * self._count(points[near]) - len(rows) - 1, 0)
        return weights

    def _count(self, points: Floats) -> Floats:
        """Each point's friends, itself included, from blocks on and above the Gram matrix's diagonal."""
        halves = squared_norms(points) / 2 - self._steps**2 / 4
        counts = np.zeros(len(points))
        blocks = [slice(start, start + _BLOCK) for start in range(0, len(points), _BLOCK)]
        for one, other in combinations_with_replacement(blocks, 2):
            products = points[one] @ points[other].T
            products -= halves[other]
            friends = products >= halves[one, None]
            counts[one] += friends.sum(axis=1)
            if one != other:
                counts[other] += friends.sum(axis=0)
        return counts
