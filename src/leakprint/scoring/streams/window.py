"""The decoder that learns, from real windows of the output, how a slot shows in the counts around it."""

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Bits
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.streams.counts import RESOLUTION, BitStream

# The windows that train it. Its error is the number of features over this, which is about 0.1%.
_ENOUGH = 2**15
# The first fit waits for this many windows for each feature. They then double.
_WINDOWS_A_FEATURE = 4.0
# Every lag up to this is a feature, and beyond it the powers of two are.
_NEAR = 4


class WindowRegression(Decoder):
    """Least squares on the counts before and after a slot, and on their means, pooled over all slots.

    It assumes nothing of the noise, nor that the counts are unbiased or on time. The second head also has the
    later counts clipped to what the slot can explain, as the likelihood of a Laplace draw has them.
    """

    heads = ("window", "clipped window")
    meanings = ("a weighted sum of the counts around the slot", "a clipped sum of the counts around the slot")
    learned = ("moments", "due", "weights")

    def __init__(self, stream: BitStream, period: int) -> None:
        self.stream = stream
        self._far = 2 ** np.arange(max(period, _NEAR).bit_length())
        self._lags = np.unique([*range(1, _NEAR + 1), stream.group, *self._far])
        self._linear = 1 + 2 * len(self._lags) + 2 * len(self._far[2:])
        size = self._linear + len(self._lags)
        self.moments, self.due = np.zeros((size + 1, size + 1)), _WINDOWS_A_FEATURE * size
        self.weights = np.zeros((2, size))

    def _features(self, outputs: Outputs) -> Floats:
        """By feature, call and slot. The first is 1, and the clipped ones come last."""
        errors = self.stream.errors(outputs)
        starts, lags, far = self.stream.starts, self._lags[:, None], self._far[2:, None]

        def at(values: Floats, offsets: np.ndarray[tuple[int, ...], np.dtype[np.int64]]) -> Floats:
            return values.take(starts + offsets, axis=1, mode="clip").swapaxes(0, 1)

        origin, sums = errors.take(starts, axis=1), np.cumsum(errors, axis=1)
        after, before = at(errors, lags) - origin, at(errors, -lags) - origin
        summed = sums.take(starts, axis=1)
        inside = np.minimum(far, self.stream.span - starts)[:, None]
        means = [
            (at(sums, far) - summed) / inside - origin,
            (summed - at(sums, -far)) / far[:, None] - origin,
        ]
        half = np.minimum(lags, self.stream.group)[:, None] / 2
        return np.concatenate(
            [np.ones_like(origin)[None], after, before, *means, np.clip(after, -half, half)]
        )

    def score(self, outputs: Outputs) -> Floats:
        if not self.weights.any():
            return np.zeros((2, len(outputs), len(self.stream.starts)))
        return np.tensordot(self.weights, outputs.shared(self._features), 1)

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        if self.moments[0, 0] >= _ENOUGH:
            return
        outputs = outputs.first(-(-_ENOUGH // len(self.stream.starts)))
        table = np.concatenate([outputs.shared(self._features), bits[None, : len(outputs)] - 0.5])
        table = table.reshape(len(table), -1)
        self.moments = self.moments + table @ table.T
        if (windows := self.moments[0, 0]) >= self.due:
            self.due = min(2 * windows, _ENOUGH)
            self.weights = np.stack([self._solve(self._linear), self._solve(len(self.moments) - 1)])

    def _solve(self, used: int) -> Floats:
        """The weights of the first `used` features, scaled so that scores have deviation 1."""
        windows = self.moments[0, 0]
        scale = 1 / np.sqrt(self.moments.diagonal()[:used] + windows * RESOLUTION**2)
        products = self.moments[:used, :used] * scale * scale[:, None]
        solved = np.linalg.solve(products + np.eye(used) / windows, self.moments[:used, -1] * scale)
        weights = np.zeros(len(self.moments) - 1)
        weights[:used] = solved * scale / max(np.sqrt(abs(solved @ products @ solved) / windows), 1e-150)
        return weights
