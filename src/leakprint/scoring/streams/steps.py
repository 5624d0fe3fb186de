"""Decoders for faults that sit at particular steps, or that depend on the count."""

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Indices
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.shrinkage import garrote
from leakprint.scoring.streams.counts import RESOLUTION, BitStream, NoiseDecoder, coarse

# The calls that teach each slot's noise, and the standard errors by which its mean must stand out.
_ENOUGH, _STANDS_OUT = 1024, 3
# Noise under this share of a slot's steps hides nothing, so a quieter step gets no more weight.
_LEAST_NOISE = 1 / 4
# How many of the quietest counts are read.
_QUIETEST = 64


class Rise(Decoder):
    """How far the output rises over a slot, and a step later. It needs no training.

    A rise that is often exactly 0 or 1 gives away noise that was skipped, clamped or never drawn.
    """

    heads = ("rise", "next rise")
    meanings = ("how far the count rises over the slot", "how far the count rises a step after the slot")

    def __init__(self, stream: BitStream) -> None:
        self.stream = stream

    def score(self, outputs: Outputs) -> Floats:
        return np.stack([outputs.shared(self.stream.rises), self.stream.rises(outputs, 1)])


class OwnNoise(Decoder):
    """Each slot's rise, against the mean and variance of the noise at that very slot.

    A few quiet steps stand out from thousands of noisy ones, and so does noise that never changes.
    """

    heads = ("rise for its step",)
    meanings = ("how far the count rises over the slot, against the noise at that step",)
    learned = ("calls", "sums")

    def __init__(self, stream: BitStream) -> None:
        self.stream, self.calls = stream, 0
        self.sums = np.zeros((2, len(stream.starts)))  # of the noise and of its square

    def score(self, outputs: Outputs) -> Floats:
        if self.calls < 2:
            return np.zeros((1, len(outputs), len(self.stream.starts)))
        mean, square = self.sums / self.calls
        variance = np.maximum(square - mean**2, 0)
        # A mean is believed as far as it stands out from its own error.
        mean = garrote(mean, _STANDS_OUT**2 * variance / self.calls)
        lean = outputs.shared(self.stream.rises) - mean - self.stream.group / 2
        return (lean / (variance + (_LEAST_NOISE * self.stream.group) ** 2))[None]

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        if self.calls < _ENOUGH:
            noise = outputs.shared(self.stream.rises) - self.stream.group * bits
            self.calls += len(noise)
            self.sums = self.sums + np.stack([noise.sum(axis=0), (noise**2).sum(axis=0)])


class WholeOutput(Decoder):
    """For a lone slot: figures of the whole output, which show noise or limits that follow the count."""

    heads, meanings = zip(
        ("count at the slot", "the error of the count at the slot"),
        ("last count", "the error of the last count"),
        ("mean error", "the mean error of the counts from the slot on"),
        ("clipped error", "the mean clipped error of the counts from the slot on"),
        ("highest error", "the highest error of a count from the slot on"),
        ("lowest error", "the lowest error of a count from the slot on"),
        ("roughness", "the mean change of the error from one step to the next"),
        ("moves", "the number of steps at which the count moves"),
        strict=True,
    )

    def __init__(self, stream: BitStream) -> None:
        self.stream = stream

    def score(self, outputs: Outputs) -> Floats:
        counts, end = self.stream.counts(outputs), int(self.stream.starts[0]) + self.stream.group
        errors = self.stream.errors(outputs)
        later, jumps = errors[:, end:], np.abs(np.diff(errors))
        moves = np.count_nonzero(np.abs(np.diff(counts)) > RESOLUTION, axis=1)
        clipped = np.clip(later, -self.stream.group / 2, self.stream.group / 2)
        figures = [later[:, 0], later[:, -1], later.mean(axis=1), clipped.mean(axis=1)]
        figures += [later.max(axis=1), later.min(axis=1), jumps.mean(axis=1), moves]
        return coarse(np.stack(figures))[:, :, None]


class Quietest(NoiseDecoder):
    """For a lone slot: the later counts that have the least noise, wherever they are."""

    heads = ("quietest counts", "clipped quietest counts")
    meanings = (
        "the mean error of the least noisy counts",
        "the mean clipped error of the least noisy counts",
    )

    def fit(self, noise: Floats, moved: Bits) -> tuple[Indices, Floats]:
        """Their positions, and the mean square of their noise."""
        end = int(self.stream.starts[0]) + self.stream.group
        squares = (noise[:, end:] ** 2).mean(axis=0)
        kept = min(_QUIETEST, len(squares))
        quietest = np.argpartition(squares, kept - 1)[:kept]
        return end + quietest, squares[quietest]

    def prepare(self, fitted: tuple[Indices, Floats]) -> tuple[Indices, Floats]:
        positions, squares = fitted
        weights = 1 / (squares + RESOLUTION**2)
        return positions, weights / (weights.sum() * self.stream.group)

    def read(self, prepared: tuple[Indices, Floats], outputs: Outputs) -> Floats:
        positions, weights = prepared
        quietest, half = self.stream.errors(outputs)[:, positions], self.stream.group / 2
        return (np.stack([quietest, np.clip(quietest, -half, half)]) @ weights)[:, :, None]
