"""A ball around a majority of the rows, wherever they lie and at any scale, with a proved radius.

As in "FriendlyCore: Practical Differentially Private Aggregation", we search for the rows' diameter and then
average their core. A second search finds the radius. The constants and their proof are ours.

Privacy. The first search releases total weights, of sensitivity 3 (friendly.py), and the second releases
counts, of sensitivity 1. With the core's mean between them, their shares of the claim sum to 1.

Accuracy. Let a ball of centre c and radius r hold `size` rows, and let the other o rows be outliers. Except
with the chances given to them, all releases are within their margins.

1. At any diameter of 2r or more the cluster's rows are friends, and the weights total `total_weight` at
   least. So the search returns a diameter D at most one rung above 2r, where they total T, two margins less.
2. A row of positive weight has a friend in the cluster, so it is within r + reach of c. The weighted mean
   of the squared distances from c is thus at most S = r^2 + min(1, o/T) ((r + reach)^2 - r^2).
3. The weighted mean m of the rows is within sqrt(S) of c, and has a mean squared distance of at most S too.
   The centre returned is within e of m, so its own is at most S + e^2.
4. By Markov's inequality a radius R around it holds a weight of T (1 - (S + e^2)/R^2), and so as many rows.
   A radius of r + sqrt(S) + e holds the whole cluster. The search stops at most one rung above either, once
   that is `hold` rows and two margins. Its last rung holds all the rows of positive weight.
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from leakprint.errors import store, whole
from leakprint.mechanisms.base import RowMechanism, check_chance, ignore_underflow, squared_norms
from leakprint.mechanisms.calibration import portion
from leakprint.mechanisms.friendly import MOST_ROWS, CoreMean, spare_delta, total_noise, total_weight
from leakprint.mechanisms.friends import Friendship, most_reach
from leakprint.mechanisms.noise import Noise
from leakprint.mechanisms.one_cluster import Cluster

# The shares of the claim, and the bisection steps of the two searches.
_DIAMETER_SHARE, _MEAN_SHARE, _RADIUS_SHARE = 0.3, 0.6, 0.1
_DIAMETER_STEPS, _RADIUS_STEPS = 10, 12
_DIAMETERS = np.geomspace(1e-100, 2e100, 2**_DIAMETER_STEPS)  # 1.57 times apart
# In diameters, 0.3% apart. The first is below r, which is at least a diameter over 2 * 1.57.
_RADII = np.geomspace(0.25, 2**14, 2**_RADIUS_STEPS)


class _Search(NamedTuple):
    """A noisy bisection. A value a margin above the target passes, and one a margin below it fails."""

    noise: Noise
    target: float
    margin: float


@dataclass(frozen=True)
class FriendlyBall(RowMechanism):
    """A ball that holds `hold` rows, with at most `radius_factor` times the radius that `size` rows need.

    That is so with probability 1 - `chance`, on any input whose least such radius is at most 1e100; one
    below 1e-100 counts as that. `size` is more than half of the rows, by default all, and `hold` is by
    default half of it. Neighbours differ in one row. The claim must be DP with delta above 0.

    >>> from leakprint import DP
    >>> ball = FriendlyBall(rows=1000, dim=1, claim=DP(4.0, 1e-6), rng=0)
    >>> centre, radius = ball(np.linspace(7e8 - 1, 7e8 + 1, 1000))
    >>> round(ball.radius_factor, 1), centre.round(), round(radius, 1)
    (1.8, array([7.e+08]), 0.5)
    """

    size: int | None = None
    hold: int | None = None
    chance: float = 0.01
    _core: CoreMean = field(init=False, repr=False, compare=False)
    _diameter_search: _Search = field(init=False, repr=False, compare=False)
    _radius_search: _Search = field(init=False, repr=False, compare=False)
    _most_rows: ClassVar[int] = MOST_ROWS

    def __post_init__(self) -> None:
        super().__post_init__()
        rows, chance = whole("rows", self.rows, 2), check_chance(self.chance)
        size = whole("size", rows if self.size is None else self.size, rows // 2 + 1, rows)
        hold = whole("hold", size // 2 if self.hold is None else self.hold, 1, size)
        claim, failure = spare_delta(self.claim)
        weights = total_noise(rows, portion(claim, _DIAMETER_SHARE / _DIAMETER_STEPS))
        counts = Noise(portion(claim, _RADIUS_SHARE / _RADIUS_STEPS), 1, 1)
        low, high = weights.margin(chance / 4 / _DIAMETER_STEPS), counts.margin(chance / 4 / _RADIUS_STEPS)
        store(
            self,
            size=size,
            hold=hold,
            chance=chance,
            _core=CoreMean(rows, self.dim, portion(claim, _MEAN_SHARE), failure),
            _diameter_search=_Search(weights, total_weight(rows, size) - low, low),
            _radius_search=_Search(counts, hold + high, high),
        )

    @property
    def radius_factor(self) -> float:
        """The proved bound on the radius, over the least one. Infinite if the rows are too few for one."""
        assert self.size is not None
        total = self._diameter_search.target - self._diameter_search.margin
        wanted = self._radius_search.target + self._radius_search.margin
        stretch = most_reach(self.rows, self.dim)
        error = self._core.error_in_diameters(total, self.chance / 2)
        if wanted >= total or 2 * stretch + error > _RADII[-1]:
            return math.inf
        diameter = 2 * _DIAMETERS[1] / _DIAMETERS[0]  # from here on, lengths are in least radii
        spread = 1 + min((self.rows - self.size) / total, 1) * ((1 + stretch * diameter) ** 2 - 1)
        by_markov = math.sqrt((spread + (error * diameter) ** 2) / (1 - wanted / total))
        return float(min(by_markov, 1 + math.sqrt(spread) + error * diameter) * _RADII[1] / _RADII[0])

    @ignore_underflow
    def __call__(self, data: ArrayLike) -> Cluster | None:
        """The pair (centre, radius), or None if no core is found."""
        rows, generator = self._read(data), self._generator()

        def friendship(index: int) -> Friendship:
            return Friendship(self.rows, self.dim, _DIAMETERS.item(index))

        noise, target, _ = self._diameter_search
        found = noise.bisect(
            lambda at: friendship(at).weights(rows).sum() / (self.rows - 1),
            target,
            _DIAMETER_STEPS,
            generator,
        )
        if (centre := self._core(rows, friendship(found), generator)) is None:
            return None
        with np.errstate(over="ignore"):
            squares = squared_norms(rows - centre)
        radii, (noise, target, _) = _DIAMETERS[found] * _RADII, self._radius_search
        found = noise.bisect(lambda at: np.sum(squares <= radii[at] ** 2), target, _RADIUS_STEPS, generator)
        return Cluster(centre, radii.item(found))
