"""A mean of the rows that have many friends, after "FriendlyCore: Practical Differentially Private
Aggregation".

That paper picks a core of rows and averages it. We weight the rows instead: from 0, when half of the others
are a row's friends, to 1, when all are. The weights need no randomness and no share of the claim, and the
proof below uses none of the paper's.

Privacy. Take neighbours of n rows, with weights in [0, 1] that total T in one and S <= T in the other.
Friends are at most r apart. A row of weight u > 0 has (n - 1)(1 - u)/2 strangers.

1. The weight of each shared row changes by at most 2/(n - 1), so T - S <= 3. Add to those changes the
   weights u and v of the two differing rows: the sum is still at most 3, for if both are positive then
   only their strangers' weights change, by at most 2 - u - v in all.
2. A row of positive weight, in either input, is a friend of more than half of the shared rows. Any two
   therefore share a friend, and lie within 2r of each other. So if S > 0, a row of weight u lies within
   r (1 + min(1, ((n - 1)(1 - u)/2 + 1)/S)) of the weighted mean m of the input whose total is S: its
   friends are within r, and its strangers there, one more at most, weigh at most 1 each.
3. T times the move of the mean is the sum of (change of weight)(row - m). By 1 and 2 its length is at
   most 6r, and at most r (3 + (3 + X)/S), where X sums each change times that row's strangers. A shared
   row adds to X at most 1 less its weight in the input whose total is T, so n - T in all. The other two
   add at most n/4, as u (1 - u) <= 1/4. With S >= T - 3, that gives `mean_sensitivity`.
4. We release the total with Gaussian noise and subtract a margin. Except with probability `failure`,
   the result L is at most the true total. If L > 3 as well, then S > 0 and T >= L, so noise for the
   sensitivity at L is enough for the mean.

Change the mechanism on the first input to act as on the second whenever L is too high. That moves any
probability by at most `failure`, and leaves a composition of two Gaussian mechanisms, calibrated to
(epsilon, delta - failure). Other Gaussian releases, before or after, may share that calibration.
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from leakprint.claims import DP, Claim
from leakprint.domains import Floats
from leakprint.errors import refuse, store, whole
from leakprint.mechanisms.base import RowMechanism, check_chance, check_length, ignore_underflow
from leakprint.mechanisms.calibration import portion
from leakprint.mechanisms.friends import Friendship, most_reach, snap_anywhere
from leakprint.mechanisms.noise import Noise

MOST_ROWS = 200_000
LEAST_DELTA = 1e-300
# Below this total weight there is no answer: step 4 needs one above 3.
_LEAST_TOTAL = 4.0


def mean_sensitivity(rows: int, total: float) -> float:
    """How far the weighted mean can move, in reaches, if either neighbour's weights reach `total` > 3."""
    return min(6, 2 + 1.25 * rows / (total - 3)) / total


def spare_delta(claim: Claim) -> tuple[DP, float]:
    """The part of `claim` for Gaussian releases to share, and the chance kept for a CoreMean's failure."""
    if not isinstance(claim, DP) or claim.delta < LEAST_DELTA:
        raise refuse("claim", "DP with delta of at least 1e-300, as the rows may lie anywhere", claim)
    return DP(claim.epsilon, claim.delta - claim.delta / 4), claim.delta / 4


def total_noise(rows: int, claim: Claim) -> Noise:
    """The noise for one release of the total weight."""
    return Noise(claim, 3 + rows * 2.0**-51, 1)


def total_weight(rows: int, friends: int) -> float:
    """The least total weight, if `friends` of the rows are all friends of each other."""
    return friends * (2 * friends - rows - 1) / (rows - 1)


class CoreMean:
    """The two releases of step 4, as one step of a mechanism. They meet `claim`, but for `failure`."""

    def __init__(self, rows: int, dim: int, claim: Claim, failure: float) -> None:
        self.rows, self.dim = rows, dim
        # The margin is `cost` of the rows over the root of the total's share. So the error goes about as
        # 1 / ((1 - cost / sqrt(share)) sqrt(1 - share)), which this share minimises.
        cost = Noise(claim, 3, 1).margin(failure) / rows
        share = min(max(cost, 1e-9) ** (2 / 3), 0.5)
        self._total_noise = total_noise(rows, portion(claim, share))
        self.margin = self._total_noise.margin(failure)
        self._mean_claim = portion(claim, 1 - share)

    def widest_noise(self, total: float, reach: float, chance: float) -> Noise | None:
        """If the weights reach `total`, then but for `chance` there is an answer, with this noise at most.

        None if the total is too small to promise an answer.
        """
        least = total - self.margin - self._total_noise.margin(chance)
        return self._mean_noise(least, reach) if least >= _LEAST_TOTAL else None

    def error_bound(self, total: float, reach: float, chance: float) -> float:
        """If the weights reach `total`, then but for `chance` the answer is this near the weighted mean."""
        from scipy.special import chdtri

        if (noise := self.widest_noise(total, reach, chance / 2)) is None:
            return math.inf
        return noise.deviation * math.sqrt(chdtri(self.dim, chance / 2)) + noise.grid * math.sqrt(self.dim)

    def error_in_diameters(self, total: float, chance: float) -> float:
        """The same for every diameter at once. The grids, being powers of two, add under 0.1% at any."""
        return 1.001 * self.error_bound(total, most_reach(self.rows, self.dim), chance)

    def __call__(self, rows: Floats, friendship: Friendship, generator: np.random.Generator) -> Floats | None:
        weights = friendship.weights(rows)
        noisy_total = float(self._total_noise.add(weights.sum() / (self.rows - 1), generator))
        total = min(noisy_total - self.margin, self.rows)
        if total < _LEAST_TOTAL or not weights.any():
            return None
        noise = self._mean_noise(total, friendship.reach)
        core = rows[weights > 0]
        # Offsets from a core row keep their precision far from the origin. The anchor lies on the grid,
        # so the last sum is a rounding of the private value and shows nothing more of that row.
        anchor = snap_anywhere(core[0], noise.grid)
        core -= anchor
        return anchor + noise.add(weights[weights > 0] @ core / weights.sum(), generator)

    def _mean_noise(self, total: float, reach: float) -> Noise:
        # Float error in the weighted mean. Past the rows that can run, its share of the whole stops growing.
        summed = min(self.rows, MOST_ROWS)
        rounding = (summed + 2) * 2.0**-50 * summed / self.rows
        return Noise(self._mean_claim, (mean_sensitivity(self.rows, total) + rounding) * reach, self.dim)


@dataclass(frozen=True)
class FriendlyMean(RowMechanism):
    """The mean of rows within `diameter` of each other, wherever they lie; None if it finds no core.

    Neighbours differ in one row. Outliers and rows with a NaN or an infinity get no weight, and the noise
    grows as they approach half of the rows. The claim must be DP with delta above 0: no other kind allows
    an unbounded domain. Time grows as rows^2 dim, and memory as rows dim.

    >>> mean = FriendlyMean(rows=1000, dim=2, claim=DP(1.0, 1e-5), diameter=1.0, rng=0)
    >>> mean(np.full((1000, 2), 1e9)).round().tolist()
    [1000000000.0, 1000000000.0]
    >>> print(mean(np.arange(2000).reshape(1000, 2)))
    None
    """

    diameter: float
    _friendship: Friendship = field(init=False, repr=False, compare=False)
    _core: CoreMean = field(init=False, repr=False, compare=False)
    _most_rows: ClassVar[int] = MOST_ROWS

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("rows", self.rows, 2)
        store(self, diameter=check_length("diameter", self.diameter))
        store(
            self,
            _core=CoreMean(self.rows, self.dim, *spare_delta(self.claim)),
            _friendship=Friendship(self.rows, self.dim, self.diameter),
        )

    def error_bound(self, chance: float = 0.01) -> float:
        """A bound on the distance from the true mean, for rows that are all within `diameter` of each other.

        With probability at least 1 - `chance` there is an answer and it is this close, besides its
        rounding to floats. The bound is infinite if the rows are too few to promise an answer.
        """
        return self._core.error_bound(self.rows, self._friendship.reach, check_chance(chance))

    def deviation_bound(self, chance: float = 0.01) -> float:
        """The same for the standard deviation of the noise, which is independent in each column."""
        noise = self._core.widest_noise(self.rows, self._friendship.reach, check_chance(chance))
        return math.inf if noise is None else noise.deviation

    @ignore_underflow
    def __call__(self, data: ArrayLike) -> Floats | None:
        """The private mean, of shape (dim,), or None."""
        return self._core(self._read(data), self._friendship, self._generator())
