"""The top singular vector of rows that lie near one line, with an error that falls with s2/s1.

Analyze Gauss has an error that no spectral gap can remove. So we use it only to give the rows a common sign,
and then average their core (friendly.py), whose noise follows the rows' spread.

Privacy. A row's sign depends on that row and on the first release. The two shares of the claim sum to 1.

Accuracy. Let n unit rows have the top vector v, s2/s1 <= g and a rank of at most m + 1. Their squared sines
to v then average at most m g^2, so nine in ten have a sine of at most t = g sqrt(10 m).

1. If the second moment's noise has norm e, its top vector has a sine to v of at most 2e / (1 - (m + 1) g^2)
   (see TopVector.least_ratio). If that and t have squares that sum to under 1, the nine in ten all get one
   sign. They are then within 2t of each other, and the weights total T, at least `total_weight`.
2. A row of positive weight is a friend of one of them. So along v the weighted mean is at least
   sqrt(1 - t^2) - reach. Across v it is at most s2 |weights| / T <= g sqrt(n / T).
3. The noise adds to the second and takes from the first. Their ratio bounds the tangent of the answer's
   angle to v, and the loss is at most its square.
"""

import math
from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from leakprint.domains import Floats
from leakprint.errors import real, store, whole
from leakprint.mechanisms.base import RowMechanism, check_chance, ignore_underflow, unit_rows
from leakprint.mechanisms.calibration import portion
from leakprint.mechanisms.friendly import MOST_ROWS, CoreMean, spare_delta, total_weight
from leakprint.mechanisms.friends import Friendship, most_reach
from leakprint.mechanisms.top_vector import MOST_DIM, SecondMoment

# Unit rows in doubles are off by 1e-16 in each column, so a smaller ratio is taken to be this.
LEAST_RATIO = 1e-13
# The share of the claim for the rough vector, which only has to get the rows' signs right.
_SIGN_SHARE = 0.15
# One row in so many may be left out of the core. It balances a wider diameter against a smaller total.
_STRAYS = 10


@dataclass(frozen=True)
class FriendlyTopVector(RowMechanism):
    """The top right singular vector of unit rows whose two largest singular values have s2/s1 <= `ratio`.

    It is private whether or not they do. Neighbours differ in one row. Longer rows are clipped, and one that
    holds a NaN or an infinity counts as the origin. The claim must be DP with delta above 0.

    >>> from leakprint import DP
    >>> top = FriendlyTopVector(rows=1000, dim=2, claim=DP(1.0, 1e-5), ratio=1e-9, rng=0)
    >>> abs(top(np.tile([[0.6, 0.8], [-0.6, -0.8]], (500, 1)))).round(8), top.loss_bound() < 1e-17
    (array([0.6, 0.8]), True)
    """

    ratio: float
    _moment: SecondMoment = field(init=False, repr=False, compare=False)
    _core: CoreMean = field(init=False, repr=False, compare=False)
    _most_rows: ClassVar[int] = MOST_ROWS

    def __post_init__(self) -> None:
        super().__post_init__()
        whole("rows", self.rows, 2)
        claim, failure = spare_delta(self.claim)
        store(
            self,
            ratio=max(real("ratio", self.ratio, at_least=0, at_most=1), LEAST_RATIO),
            _moment=SecondMoment(self.rows, self.dim, portion(claim, _SIGN_SHARE)),
            _core=CoreMean(self.rows, self.dim, portion(claim, 1 - _SIGN_SHARE), failure),
        )

    @property
    def _sine(self) -> float:
        return self.ratio * math.sqrt(_STRAYS * max(min(self.rows, self.dim) - 1, 1))

    def loss_bound(self, chance: float = 0.01) -> float:
        """But for `chance`, mean((row . vector)^2) is within this of the best. Infinite if none is proved.

        Divided by the ratio, it rises with the ratio.
        """
        chance, sine = check_chance(chance), self._sine
        gap = 1 - min(self.rows, self.dim) * self.ratio**2
        if sine >= 1 or 2 * self._moment.noise_norm(chance / 2) >= gap * math.sqrt(1 - sine**2):
            return math.inf
        total = total_weight(self.rows, self.rows - self.rows // _STRAYS)
        error = 2 * sine * self._core.error_in_diameters(total, chance / 2)
        along = math.sqrt(1 - sine**2) - 2 * sine * most_reach(self.rows, self.dim) - error
        across = self.ratio * math.sqrt(self.rows / total) + error
        return (across / along) ** 2 if along > 0 else math.inf

    @ignore_underflow
    def __call__(self, data: ArrayLike) -> Floats:
        """A unit vector of shape (dim,), whose sign means nothing. With no core, it is Analyze Gauss's."""
        self._check_size("dim", self.dim, MOST_DIM)
        rows, generator = unit_rows(self._read(data), 1.0), self._generator()
        rough = self._moment.top(rows, 1.0, 1, generator)[:, 0]
        rows[np.einsum("ij,j->i", rows, rough) < 0] *= -1
        mean = self._core(rows, Friendship(self.rows, self.dim, 2 * self._sine), generator)
        return rough if mean is None or not mean.any() else mean / np.linalg.norm(mean)
