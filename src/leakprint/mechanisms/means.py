"""The mean of rows in a ball, with Gaussian or K-norm noise."""

from dataclasses import dataclass, field

from numpy.typing import ArrayLike

from leakprint.claims import DP, Claim
from leakprint.domains import Floats
from leakprint.errors import refuse, store
from leakprint.mechanisms.base import (
    RowMechanism,
    check_length,
    clip_factors,
    ignore_underflow,
    sum_blocks,
    sum_slack,
)
from leakprint.mechanisms.calibration import pure_epsilon
from leakprint.mechanisms.noise import Noise


@dataclass(frozen=True)
class _ClippedMean(RowMechanism):
    """Privacy: two rows of the ball are at most 2 radius apart, so the mean moves by 2 radius / rows."""

    radius: float = 1.0
    _noise: Noise = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        store(self, radius=check_length("radius", self.radius))
        sensitivity = (2 + sum_slack(self.rows, self.dim)) * self.radius / self.rows
        store(self, _noise=Noise(self._noise_claim(), sensitivity, self.dim))

    def _noise_claim(self) -> Claim:
        raise NotImplementedError

    @property
    def mean_squared_error(self) -> float:
        """The expected squared Euclidean distance from the true mean, for any rows in the ball."""
        return self._noise.squared_error

    @property
    def grid(self) -> float:
        """The power of two of which every output is a multiple."""
        return self._noise.grid

    @ignore_underflow
    def __call__(self, data: ArrayLike) -> Floats:
        """The private mean, of shape (dim,)."""
        total = sum_blocks(self._read(data), self._clipped_sum)
        total *= self.radius / self.rows
        return self._noise.add(total, self._generator())

    def _clipped_sum(self, rows: Floats) -> Floats:
        rows, factors = clip_factors(rows, self.radius)
        return factors.dot(rows)


@dataclass(frozen=True)
class GaussianMean(_ClippedMean):
    """The mean of rows clipped to the ball of `radius`, plus the least Gaussian noise that meets `claim`.

    Neighbours differ in one row. A row that holds a NaN or an infinity counts as the origin.

    >>> import numpy as np
    >>> mean = GaussianMean(rows=10_000, dim=2, claim=DP(1.0, 1e-5), rng=0)
    >>> mean(np.full((10_000, 2), 0.5)).round(2)
    array([0.5, 0.5])
    >>> f"{mean.mean_squared_error:.2e}"
    '1.11e-06'
    """

    def _noise_claim(self) -> Claim:
        if self.claim.is_pure:
            raise refuse(
                "claim", "ZCDP, GDP or DP with delta above 0 (for pure DP use KNormMean)", self.claim
            )
        return self.claim


@dataclass(frozen=True)
class KNormMean(_ClippedMean):
    """The mean of rows clipped to the ball of `radius`, with pure DP by K-norm noise.

    Neighbours differ in one row. A row that holds a NaN or an infinity counts as the origin. Any other
    claim is met by a pure epsilon that implies it.

    >>> import numpy as np
    >>> mean = KNormMean(rows=10_000, dim=2, claim=DP(1.0), rng=0)
    >>> mean(np.full((10_000, 2), 0.5)).round(2)
    array([0.5, 0.5])
    >>> f"{mean.mean_squared_error:.2e}"
    '2.40e-07'
    """

    def _noise_claim(self) -> Claim:
        return DP(pure_epsilon(self.claim))
