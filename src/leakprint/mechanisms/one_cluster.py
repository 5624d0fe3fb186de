"""A small ball that holds about a given number of rows.

The problem is that of "Locating a Small Cluster Privately", but the algorithm and its guarantee are not.
Our candidates for the centre are the leaves of a private tree, and the best is refined by private means of
the rows in its ball. So the number of rows held is proved, and the smallness of the radius is only measured.

Privacy. Besides the steps of cells.py, the rows are read once by the exponential mechanism. Its scores are
counts, of sensitivity 1, as is their maximum over the candidates, which the first search reads. The shares
of the claim sum to 1.
"""

import math
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leakprint.domains import Floats
from leakprint.errors import store, whole
from leakprint.mechanisms import cells
from leakprint.mechanisms.base import RowMechanism, check_length, ignore_underflow, squared_norms, unit_rows
from leakprint.mechanisms.calibration import portion, pure_epsilon

# The shares of the claim. Each round of refinement spends `_MOVE_SHARE` and one of `_RADIUS_SHARES`.
_SUMMARY_SHARE = 0.3
_FIRST_RADIUS_SHARE = 0.05
_CHOICE_SHARE = 0.03
_MOVE_SHARE = 0.08
_RADIUS_SHARES = (0.05, 0.05, 0.05, 0.15)
# Each leaf of the tree is a candidate centre, whose distance to every row is worked out.
_MOST_LEVELS = 11


class Cluster(NamedTuple):
    """A ball, as OneCluster returns it."""

    centre: Floats
    radius: float


@dataclass(frozen=True)
class OneCluster(RowMechanism):
    """A small ball that holds about `size` of the rows, once they are clipped to the ball of `radius`.

    Neighbours differ in one row. A row that holds a NaN or an infinity counts as the origin.

    >>> from leakprint import DP
    >>> rows = np.concatenate([np.linspace(-1, 1, 3000), np.full(2000, 0.25)])
    >>> centre, radius = OneCluster(rows=5000, dim=1, claim=DP(1.0, 1e-5), size=2000, rng=0)(rows)
    >>> centre.round(2), radius < 0.01
    (array([0.25]), True)
    """

    size: int
    radius: float = 1.0
    _most_rows: ClassVar[int] = cells.MOST_ROWS

    def __post_init__(self) -> None:
        super().__post_init__()
        store(self, size=whole("size", self.size, 1, self.rows), radius=check_length("radius", self.radius))
        portion(self.claim, 1)  # refuses a claim that no noise can meet

    @property
    def shortfall(self) -> float:
        """On any input, the ball holds at least size - shortfall clipped rows with probability 0.99.

        The last search returns the largest radius, which holds every row, or one whose noisy count came
        within a margin of `size`. Its noise is below another margin.
        """
        return 2 * cells.search_noise(portion(self.claim, _RADIUS_SHARES[-1])).margin(cells.SEARCH_CHANCE)

    @ignore_underflow
    def __call__(self, data: ArrayLike) -> Cluster:
        """The pair (centre, radius), with a centre of shape (dim,)."""
        rows, generator = unit_rows(self._read(data), self.radius), self._generator()
        centre, width = self._first_ball(rows, generator)
        labels, claim = np.zeros(self.rows, np.intp), portion(self.claim, _MOVE_SHARE)
        offsets = rows - centre
        squares = squared_norms(offsets)
        for share in _RADIUS_SHARES:
            # A little wider than the ball, to take in the far side of a cluster that it only cuts.
            width *= 1.1
            weights = (squares <= width**2) / width
            centre, _ = cells.move_centres(centre, offsets, weights, labels, width, claim, generator)
            squares = squared_norms(np.subtract(rows, centre, out=offsets))
            counts = cells.counts_within(squares)
            width = cells.RADII[cells.least_radius(counts, self.size, portion(self.claim, share), generator)]
        return Cluster(centre[0] * self.radius, float(width * self.radius))

    def _first_ball(self, rows: Floats, generator: np.random.Generator) -> tuple[Floats, float]:
        levels = min(math.ceil(math.log2(self.rows / self.size)) + 4, _MOST_LEVELS)
        candidates, _ = cells.partition(rows, levels, portion(self.claim, _SUMMARY_SHARE), generator)
        groups = np.array_split(candidates, math.ceil(len(candidates) / 16))
        counts = np.array(
            [
                cells.counts_within(column)
                for group in groups
                for column in cells.squared_distances(group, rows)
            ]
        )
        claim = portion(self.claim, _FIRST_RADIUS_SHARE)
        index = cells.least_radius(counts.max(axis=0), self.size, claim, generator)
        scale = 2 / pure_epsilon(portion(self.claim, _CHOICE_SHARE))
        best = np.argmax(counts[:, index] + generator.gumbel(0, scale, len(candidates)))
        return candidates[[best]], cells.RADII[index]
