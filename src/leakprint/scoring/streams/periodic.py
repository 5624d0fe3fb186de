"""The decoder for a counter with stationary noise, such as that of a Toeplitz factorisation."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Indices
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.streams.counts import RESOLUTION, BitStream, NoiseDecoder, NoiseModels
from leakprint.scoring.streams.whitening import ENOUGH_VALUES, LONGEST_LAG, Whitener

# Zeros that keep the end of the stream from wrapping round to its start, as a share of it.
_PADDING = 1 / 8
# A filter that spanned the stream could end abruptly, and its spectrum would ring. This share of it tapers.
_FILTER_SHARE = 1 / 4
# How many lags are kept, of those at which the noise is most like itself. Some may lie within a slot.
_ECHOES = 16
# That of a fair bit, which is the prior of the Wiener filter.
_BIT_VARIANCE = 1 / 4


class _Filters(NamedTuple):
    phases: NDArray[np.complex64]
    twins: Indices
    echo: float


class PeriodicFilter(NoiseDecoder):
    """The best linear estimate of each bit, for slots that are `period` steps apart (a Wiener filter).

    It divides the error's increments by the noise's spectrum, matches them with a slot's shape, and takes out
    what the other slots add. So a bit is read from the whole stream, not only up to the next slot. The second
    head subtracts the one earlier or later increment that best predicts the noise, as a reused draw does.
    """

    heads = ("whitened", "echo")
    meanings = (
        "the count's rise over the slot, with the noise whitened",
        "the count's rise over the slot, less that where its noise comes again",
    )
    enough_steps = 2 * ENOUGH_VALUES  # an echo's lag takes a little more to find than the filter does

    def __init__(self, stream: BitStream, period: int, shared: NoiseModels | None = None) -> None:
        from scipy.fft import next_fast_len

        super().__init__(stream, shared)
        self._period = period
        self._windows = next_fast_len(int((1 + _PADDING) * stream.span / period) + 2, real=True)
        self._length = self._period * self._windows

    def fit(self, noise: Floats, moved: Bits) -> tuple[Floats, Indices, Floats]:
        """The whitening filter, the lags with the largest covariances, and the signs of those."""
        increments, span = np.diff(noise), self.stream.span
        whitener = Whitener(span, min(int(_FILTER_SHARE * span) + 1, LONGEST_LAG), stationary=True)
        whitener.add(increments)
        power = (np.abs(np.fft.rfft(increments, self._length)) ** 2).sum(axis=0)
        covariance = np.fft.irfft(power, self._length)[: self._length // 2 + 1]
        lags = np.argsort(-np.abs(covariance))[:_ECHOES].copy()
        return whitener.taps(), lags, np.sign(covariance[lags])

    def prepare(self, fitted: tuple[Floats, Indices, Floats]) -> _Filters:
        (taps, lags, signs), starts, group = fitted, self.stream.starts, self.stream.group
        shape = np.fft.rfft(np.ones(group), self._length)
        precision = np.abs(np.fft.rfft(taps, self._length)) ** 2
        matched = shape.conj() * precision / (1 + RESOLUTION**2 * precision)
        overlaps = np.fft.irfft(matched * shape, self._length)[:: self._period]
        mixing = np.maximum(np.fft.rfft(overlaps).real, 0)
        unmixing = 1 / (mixing + 1 / _BIT_VARIANCE)
        gain = np.fft.irfft(mixing * unmixing, self._windows)[0]
        # Only every `period`th value of the filter's output is needed, so it is split into as many phases.
        kernel = np.fft.irfft(matched.conj(), self._length).reshape(-1, self._period)
        phases = (np.fft.rfft(kernel, axis=0).conj() * (unmixing / gain)[:, None]).astype(np.complex64)
        # Lag 1 says only that neighbouring increments share a count, and shorter lags reach into the slot.
        lag, echo = next((each for each in zip(lags, signs, strict=True) if each[0] > group), (0, 0.0))
        return _Filters(phases, np.where(starts >= lag, starts - lag, starts + lag), echo)

    def read(self, prepared: _Filters, outputs: Outputs) -> Floats:
        from scipy.fft import rfft  # which keeps single precision, and is twice as quick in it

        starts, group, errors = self.stream.starts, self.stream.group, self.stream.errors(outputs)
        increments = np.zeros((len(errors), self._length), np.float32)
        np.subtract(errors[:, 1:], errors[:, :-1], out=increments[:, : self.stream.span])
        spectra = rfft(increments.reshape(len(errors), -1, self._period), axis=1)
        filtered = np.einsum("cwp,wp->cw", spectra, prepared.phases)
        whitened = np.fft.irfft(filtered, self._windows)[:, : len(starts)]
        own, twin = (
            errors.take(at + group, 1, mode="clip") - errors.take(at, 1, mode="clip")
            for at in (starts, prepared.twins)
        )
        return np.stack([whitened, (own - prepared.echo * twin) / group])
