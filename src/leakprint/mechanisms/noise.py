"""Randomness that never repeats by accident, and noise that lies on a grid.

Why the grid is private. Let v be a multiple of the grid and z continuous noise. Then v + snap(z) equals
snap(v + z), a function of the output of the textbook mechanism. Post-processing keeps every kind of
claim, so the continuous calibration holds unchanged. Both terms are exact floats and their sum is
correctly rounded, so no bit of it depends on anything but that function's value.

The proofs take numpy's samplers for ideal ones. See docs/reference/mechanisms.md for what that leaves out.
"""

import math
import os
from collections.abc import Callable
from typing import Any

import numpy as np

from leakprint.claims import Claim
from leakprint.domains import Floats
from leakprint.errors import UsageError, refuse
from leakprint.mechanisms.calibration import gaussian_sigma, pure_epsilon

# The grid, relative to the sensitivity and to the noise. It adds about 0.01% to a squared error.
FINENESS = 2.0**-14
# With more grid points than this in a standard deviation, a 53-bit sampler would skip some.
_MOST_POINTS = 2.0**46


class Source:
    """Where a mechanism gets its generator for each call.

    A seed holds only for the original object in the process that made it. A pickled, deep-copied or
    forked source would replay the original's noise, so it turns to the operating system instead.
    """

    def __init__(self, rng: Any = None) -> None:
        try:
            self._seeded = None if rng is None else np.random.default_rng(rng)
        except (TypeError, ValueError):
            raise refuse("rng", "None, a whole number of at least 0 or a numpy Generator", rng) from None
        self._process = os.getpid()

    def generator(self) -> np.random.Generator:
        """A generator whose next draws have not been used before."""
        if self._seeded is None or self._process != os.getpid():
            return np.random.default_rng()
        return self._seeded

    def __reduce__(self) -> tuple[type["Source"], tuple[()]]:
        return Source, ()


def power_of_two(value: float) -> float:
    """The largest power of two that is at most `value`. Scaling by one is exact."""
    return math.ldexp(0.5, math.frexp(value)[1])


def snap(values: Floats, grid: float) -> Floats:
    """`values` rounded to the nearest multiples of `grid`, a power of two."""
    snapped = np.rint(values / grid)
    snapped *= grid
    snapped += 0.0  # the sign of a zero would tell from which side it was rounded
    return snapped


def check_resolution(deviation: float, grid: float) -> None:
    """Refuse noise that is too wide to be drawn on its grid."""
    if not deviation <= grid * _MOST_POINTS:
        raise UsageError(
            "claim is too strict to run at this size: its noise would span more than 2^46 points of the "
            "grid, which floats cannot sample evenly"
        )


class Noise:
    """Noise that meets `claim` for `size` numbers of the given L2 sensitivity.

    It is Gaussian, or for pure DP has density proportional to exp(-|z| / scale): the K-norm mechanism
    of "On the Geometry of Differential Privacy" for the Euclidean ball, which for one number is Laplace
    noise. Moving the centre by the sensitivity changes that density by a factor of at most e^epsilon.
    """

    def __init__(self, claim: Claim, sensitivity: float, size: int) -> None:
        self.pure = claim.is_pure
        self.size = size
        unit = 1 / pure_epsilon(claim) if self.pure else gaussian_sigma(claim)
        spread = math.sqrt(size + 1) if self.pure else 1.0
        finest = min(1 / math.sqrt(size), max(unit * spread, 2.0**-60))
        self.grid = power_of_two(sensitivity * finest * FINENESS)
        # Snapping can move each coordinate of two neighbours' values one more grid step apart.
        self.sensitivity = sensitivity + self.grid * math.sqrt(size)
        self.scale = self.sensitivity * unit
        self.deviation = self.scale * spread

    @property
    def squared_error(self) -> float:
        """The expected squared length of the noise."""
        return self.size * self.deviation * self.deviation

    def margin(self, chance: float) -> float:
        """What the error on a single number (`size` is 1) exceeds with probability at most `chance`."""
        from scipy.special import ndtri

        return self.grid + self.scale * (-math.log(2 * chance) if self.pure else -float(ndtri(chance)))

    def gaussian_scale(self, chance: float) -> float:
        """The noise is Gaussian given its deviation, which but for `chance` is at most this."""
        from scipy.special import chdtri

        return self.scale * (math.sqrt(chdtri(self.size + 1, chance)) if self.pure else 1.0)

    def bisect(
        self, value: Callable[[int], float], target: float, steps: int, generator: np.random.Generator
    ) -> int:
        """Search 2^steps indices, releasing `value` with this noise at `steps` of them.

        The result is the last index or one whose release reached `target`, and it is the first index or
        follows one whose release did not.
        """
        low, high = 0, 2**steps - 1
        for _ in range(steps):
            middle = (low + high) // 2
            if self.add(value(middle), generator) >= target:
                high = middle
            else:
                low = middle + 1
        return high

    def add(self, values: Any, generator: np.random.Generator) -> Floats:
        """`values`, which are finite and `size` in number, snapped to the grid and with noise on it."""
        check_resolution(self.deviation, self.grid)
        points = generator.standard_normal(self.size)
        # K-norm noise is a Gaussian whose variance is chi-squared with size + 1 degrees of freedom.
        mixture = math.sqrt(generator.chisquare(self.size + 1)) if self.pure else 1.0
        points *= self.scale * mixture / self.grid
        np.rint(points, out=points)
        points *= self.grid
        points += snap(np.ravel(values), self.grid)
        return points.reshape(np.shape(values))
