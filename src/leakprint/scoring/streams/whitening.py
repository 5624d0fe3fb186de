"""Learns how noise is correlated over time, and undoes that. Counters and streams of vectors share it."""

from itertools import pairwise

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Indices
from leakprint.scoring.decoder import Stateful

# The nearest lags get a coefficient each. Beyond them the filter is linear over bands that widen by this
# ratio, since a long memory decays smoothly.
_NEAR_LAGS, _BAND_RATIO = 10, 1.6
# At longer lags other slots blur a bit more than the noise does.
LONGEST_LAG = 2**12
# The values that train the filter. Its error is the number of bands over this, which is under 0.1%.
ENOUGH_VALUES = 2**15
# Up to this many steps, every pair of them gets a covariance of its own, from so many series for each step.
_MOST_DENSE, _SERIES_A_STEP = 512, 128
# No direction is taken to have less than this share of the variance, so that rounding is not amplified.
_RIDGE = 1e-10


class Whitener(Stateful):
    """Turns series of `steps` values into their innovations: what the earlier values do not predict.

    The predictor is an autoregression on up to `lags` earlier values, by least squares from a start at rest.
    That is exact for Toeplitz noise, and unlike a periodogram it stands sums of sums. In a short series,
    unless it is `stationary`, a Cholesky factor then takes out what is left, as of a tree's noise.

    If the output is F (x + C^-1 z) with F and C lower triangular, the innovations are C x + z, whatever F is.
    """

    learned = ("moments", "values", "products", "series")

    def __init__(self, steps: int, lags: int = LONGEST_LAG, stationary: bool = False) -> None:
        self.steps, self._edges = steps, _band_edges(min(lags, steps - 1))
        dense = 0 if stationary or steps > _MOST_DENSE else steps
        self.moments, self.products = np.zeros((len(self._edges) - 2,) * 2), np.zeros((dense, dense))
        self.values = self.series = 0

    @property
    def learning(self) -> bool:
        """Whether more series would be of use."""
        return self.values < ENOUGH_VALUES or self.series < _SERIES_A_STEP * len(self.products)

    def add(self, noise: Floats) -> None:
        """Take in series of mean 0, one in each row."""
        if self.series < _SERIES_A_STEP * len(self.products):
            self.products, self.series = self.products + noise.T @ noise, self.series + len(noise)
        if (room := ENOUGH_VALUES - self.values) > 0:
            noise = noise[: max(1, room // self.steps), :ENOUGH_VALUES]
            # A hat-shaped sum of earlier values is a second difference of their twice accumulated sums.
            longest, steps = self._edges[-1], noise.shape[1]
            sums = np.pad(noise, ((0, 0), (longest, 0))).cumsum(axis=1).cumsum(axis=1)
            table = np.empty((len(self._edges) - 1, *noise.shape))
            for band, (near, far) in zip(table, pairwise(longest - self._edges), strict=True):
                np.subtract(sums[:, near : near + steps], sums[:, far : far + steps], out=band)
                band /= near - far
            for band, following in pairwise(table):
                band -= following
            table = table[:-1].reshape(len(table) - 1, -1)
            self.moments, self.values = self.moments + table @ table.T, self.values + noise.size

    def taps(self) -> Floats:
        """The causal filter whose output has variance 1."""
        scale = 1 / np.sqrt(self.moments.diagonal() + 1e-150)
        ridged = self.moments * scale * scale[:, None] + _RIDGE * np.eye(len(scale))
        # The first column of the inverse is the regression of the first variable on the others.
        column = np.linalg.solve(ridged, np.eye(len(scale))[0])
        bands = column * scale * np.sqrt(max(self.values, 1) / abs(column[0]))
        widths = np.diff(self._edges)
        return np.repeat(np.diff(bands, prepend=0, append=0) / widths, widths).cumsum()[:-1]

    def correction(self, taps: Floats) -> Floats | None:
        """The lower triangular matrix that whitens what `taps` leaves, or None if the series is too long.

        Correlations shrink toward 0 by the share of them that is sampling error (Ledoit and Wolf, "A
        well-conditioned estimator for large-dimensional covariance matrices").
        """
        if not self.series:
            return None
        covariance, identity = convolve(convolve(self.products, taps).T, taps), np.eye(self.steps)
        deviation = np.sqrt(np.abs(covariance.diagonal()) + 1)  # as if one more series had variance 1
        correlation = covariance / deviation / deviation[:, None] * (1 - identity)
        error = self.steps * (self.steps - 1) / self.series
        kept = max(1 - error / max(float(np.sum(correlation**2)), _RIDGE), 0)
        factor = np.linalg.cholesky(identity + kept * correlation)
        return np.linalg.inv(factor) * np.sqrt(self.series + 1) / deviation


def convolve(series: Floats, taps: Floats) -> Floats:
    """The causal filter `taps`, along the last axis of `series`. Other axes broadcast."""
    steps = series.shape[-1]
    length = 1 << (steps + taps.shape[-1] - 2).bit_length()
    return np.fft.irfft(np.fft.rfft(series, length) * np.fft.rfft(taps, length), length)[..., :steps]


def _band_edges(lags: int) -> Indices:
    """Where each band of lags starts. The last band only brings the filter down to 0, after `lags`."""
    edges = list(range(min(lags, _NEAR_LAGS) + 2))
    while edges[-1] < lags + 2:
        edges.append(min(int(edges[-1] * _BAND_RATIO) + 1, lags + 2))
    return np.array(edges)
