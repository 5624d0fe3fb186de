"""Private k-means: k-means++ on a private summary, then private Lloyd steps.

The summary is a tree of private cells (cells.py), and the noisy Lloyd steps are from "Practical Privacy:
The SuLQ Framework". Each step clips the rows to a private radius around their centres, so that its noise
follows the clusters' width, much as "CoinPress" clips to a shrinking ball.

Privacy. The rows are read only by the steps of cells.py, whose shares of the claim sum to 1.
"""

import math
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from leakprint.domains import Floats
from leakprint.errors import store, whole
from leakprint.mechanisms import cells
from leakprint.mechanisms.base import RowMechanism, check_length, ignore_underflow, squared_norms, unit_rows
from leakprint.mechanisms.calibration import portion

# The shares of the claim. Each Lloyd step also spends `_RADIUS_SHARE` on its clipping radius.
_SUMMARY_SHARE = 0.5
_RADIUS_SHARE = 0.02
_LLOYD_SHARES = (0.14, 0.08, 0.22)
# The clipping radius is sought that holds this share of the rows.
_UNCLIPPED = 0.98
# The summary's tree has this many levels more than k leaves need, as random cuts often miss a gap.
_EXTRA_LEVELS = 6
# The first step has this many times k centres.
_SPARE = 3
# For k-means on the summary, which costs no privacy: its runs, the candidates for each seed, and its steps.
_RESTARTS, _CANDIDATES, _MOST_STEPS = 5, 8, 20
_MOST_CENTRES = 1000


@dataclass(frozen=True)
class KMeans(RowMechanism):
    """`k` centres for rows clipped to the ball of `radius`.

    Neighbours differ in one row. A row that holds a NaN or an infinity counts as the origin.

    >>> from leakprint import DP
    >>> rows = np.repeat([[-0.5], [0.5]], 2000, axis=0)
    >>> centres = KMeans(rows=4000, dim=1, claim=DP(1.0, 1e-5), k=2, rng=0)(rows)
    >>> np.sort(centres.ravel()).round(2)
    array([-0.5,  0.5])
    """

    k: int
    radius: float = 1.0
    _most_rows: ClassVar[int] = cells.MOST_ROWS

    def __post_init__(self) -> None:
        super().__post_init__()
        store(self, k=whole("k", self.k, 1, self.rows), radius=check_length("radius", self.radius))
        portion(self.claim, 1)  # refuses a claim that no noise can meet

    @ignore_underflow
    def __call__(self, data: ArrayLike) -> Floats:
        """The centres, of shape (k, dim), in no order."""
        self._check_size("k", self.k, _MOST_CENTRES)
        rows, generator = unit_rows(self._read(data), self.radius), self._generator()
        levels = math.ceil(math.log2(self.k)) + _EXTRA_LEVELS
        means, sizes = cells.partition(rows, levels, portion(self.claim, _SUMMARY_SHARE), generator)
        # Small leaves have noisy means, which would draw centres away from the clusters. So the first
        # step runs with centres to spare, and those that win no rows are dropped.
        centres = _cluster_summary(means, sizes**2, _SPARE * self.k, generator, restarts=1)
        centres, sizes = self._step(rows, centres, _LLOYD_SHARES[0], generator)
        centres = _cluster_summary(centres, sizes, self.k, generator, restarts=_RESTARTS)
        # Centres that are missing go just beside the others, whose cells the next steps then divide.
        extra = np.resize(centres, (self.k - len(centres), self.dim))
        centres = np.vstack([centres, extra + 1e-3 * generator.standard_normal(extra.shape)])
        for share in _LLOYD_SHARES[1:]:
            centres, _ = self._step(rows, centres, share, generator)
        return centres * self.radius

    def _step(
        self, rows: Floats, centres: Floats, share: float, generator: np.random.Generator
    ) -> tuple[Floats, Floats]:
        labels = cells.nearest(rows, centres)
        offsets = rows - centres[labels]
        squares = squared_norms(offsets)
        counts, claim = cells.counts_within(squares), portion(self.claim, _RADIUS_SHARE)
        width = cells.RADII[cells.least_radius(counts, _UNCLIPPED * self.rows, claim, generator)]
        weights = 1 / np.maximum(np.sqrt(squares), width)
        return cells.move_centres(
            centres, offsets, weights, labels, width, portion(self.claim, share), generator
        )


def _cluster_summary(
    points: Floats, weights: Floats, k: int, generator: np.random.Generator, *, restarts: int
) -> Floats:
    """At most k centres for weighted points that are private already: the best of a few runs of k-means."""
    if len(points) <= k:
        return points[np.argsort(-weights)]
    weights = weights + 1e-9
    runs = [_lloyd(points, weights, _seed(points, weights, k, generator)) for _ in range(restarts)]
    return min(runs, key=lambda centres: weights @ cells.squared_distances(points, centres).min(axis=1))


def _seed(points: Floats, weights: Floats, k: int, generator: np.random.Generator) -> Floats:
    """Greedy k-means++: each centre is the best of a few drawn by cost."""
    chosen, squares = [], np.full(len(points), 4.0)
    for _ in range(k):
        costs = np.cumsum(weights * squares)
        drawn = np.searchsorted(costs, generator.random(_CANDIDATES) * costs[-1])
        options = np.minimum(cells.squared_distances(points, points[drawn]), squares[:, None])
        best = (weights @ options).argmin()
        chosen.append(drawn[best])
        squares = options[:, best]
    return points[chosen]


def _lloyd(points: Floats, weights: Floats, centres: Floats) -> Floats:
    for _ in range(_MOST_STEPS):
        labels = cells.nearest(points, centres)
        totals = np.bincount(labels, weights, len(centres))[:, None]
        sums = cells.cell_sums(points, weights, labels, len(centres))
        moved = np.divide(sums, totals, out=centres.copy(), where=totals > 0)
        if np.array_equal(moved, centres):
            break
        centres = moved
    return centres
