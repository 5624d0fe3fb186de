"""Counters that factor the matrix of running sums into two lower triangular Toeplitz matrices, B C.

Privacy. The output is B (C stream + z), snapped to the grid: a function of the Gaussian mechanism on
C stream, whose L2 sensitivity is that of a step times the length of C's first and longest column.
"""

import math
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from leakprint.domains import Floats
from leakprint.errors import store
from leakprint.mechanisms.calibration import gaussian_sigma
from leakprint.mechanisms.counter import StreamMechanism
from leakprint.mechanisms.noise import snap

# So many terms of the square root's series are summed one by one, and the rest in closed form.
_SUMMED = 4096


@dataclass(frozen=True)
class Toeplitz(StreamMechanism):
    """A counter whose noise is a moving sum of independent Gaussian draws."""

    _sigma: float = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        sensitivity = self._sensitivity * math.sqrt(self._strategy_square())
        store(self, _sigma=gaussian_sigma(self.claim) * sensitivity)

    @property
    def mean_squared_error(self) -> float:
        """The expected squared error, averaged over the steps. It is the same for every stream."""
        return self._sigma * self._sigma * self._row_squares(self.steps)[1]

    @property
    def max_squared_error(self) -> float:
        """The expected squared error at the worst step, which is the last."""
        return self.variance(self.steps)

    def variance(self, step: int) -> float:
        """The expected squared error at this step, counted from 1. It rises with the step."""
        return self._sigma * self._sigma * self._row_squares(step)[0]

    @property
    def increment_variance(self) -> float:
        """A bound on the variance of the change in the error from any step to the next."""
        return self._sigma * self._sigma * self._increment_square()

    @property
    def _deviation(self) -> float:
        return self._sigma

    @cached_property
    def _spectrum(self) -> tuple[int, NDArray[np.complex128]]:
        from scipy.fft import next_fast_len

        length = next_fast_len(2 * self.steps, real=True)
        return length, np.fft.rfft(self._sigma * self._column(), length)

    def _all_noise(self, generator: np.random.Generator) -> Floats:
        length, spectrum = self._spectrum
        draws = generator.standard_normal(self._width * self.steps).reshape(self._width, self.steps)
        product = np.fft.rfft(draws, length)
        product *= spectrum
        return snap(np.fft.irfft(product, length)[:, : self.steps], self.grid)

    def _strategy_square(self) -> float:
        """The squared length of C's first column."""
        raise NotImplementedError

    def _row_squares(self, steps: int) -> tuple[float, float]:
        """The squared length of B's row number `steps`, and the mean of those of the rows up to it."""
        raise NotImplementedError

    def _increment_square(self) -> float:
        """A bound on the squared distance between successive rows of B."""
        raise NotImplementedError

    def _column(self) -> Floats:
        """B's first column."""
        raise NotImplementedError


def _root_series(terms: int) -> Floats:
    """The coefficients of (1 - x)^(-1/2)."""
    return np.concatenate([[1.0], np.cumprod(1 - 0.5 / np.arange(1, terms))])


@dataclass(frozen=True)
class SqrtToeplitz(Toeplitz):
    """The square-root counter with Gaussian noise, from "Constant Matters": B = C = (1 - x)^(-1/2).

    Neighbouring streams differ at one step. The claim cannot be pure DP. Online it draws all its noise
    at the start, and so keeps `steps` numbers for each coordinate.

    >>> from leakprint import DP
    >>> counter = SqrtToeplitz(steps=1024, claim=DP(1.0, 1e-6))
    >>> round(counter.mean_squared_error, 2), round(counter.max_squared_error, 2)
    (172.6, 191.14)
    >>> counter([1] * 1024).shape
    (1024,)
    """

    def _strategy_square(self) -> float:
        return self._row_squares(self.steps)[0]

    def _row_squares(self, steps: int) -> tuple[float, float]:
        from scipy.special import digamma

        squares = _root_series(min(steps, _SUMMED)) ** 2
        last, moment = float(squares.sum()), float(squares @ np.arange(len(squares)))
        # Entry i is the square root of 1/(pi (i + 1/4)), less a share of about 1/(64 i^2). So past the
        # first few thousand the sums have a closed form, which is too high by under one part in a billion.
        if steps > _SUMMED:
            tail = float(digamma(steps + 0.25) - digamma(_SUMMED + 0.25)) / math.pi
            last, moment = last + tail, moment + (steps - _SUMMED) / math.pi - tail / 4
        return last, last - moment / steps

    def _increment_square(self) -> float:
        # The differences are the series of (1 - x)^(1/2), and by Parseval their squares sum to this.
        return 4 / math.pi

    def _column(self) -> Floats:
        return _root_series(self.steps)
