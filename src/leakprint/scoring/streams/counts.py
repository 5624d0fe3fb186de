"""A stream of bits with slots in it, and its running counts as the decoders read them."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import FIXED, Bits, Indices, Layout
from leakprint.scoring.decoder import Decoder, Stateful
from leakprint.scoring.outputs import Outputs

# Counts are cut to this size, at which a double still resolves one step.
_LARGEST = 1e12
# Differences below this are rounding. Amplifying them would read low bits unasked.
RESOLUTION = 2.0**-16
# A model of the noise is fitted again each time that its calls have grown by this factor, up to so many.
_REFIT_GROWTH, _ENOUGH_CALLS = 3, 2048
# The widest table that is searched for a column of counts.
_MAX_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class BitStream:
    """Slot j is the `group` steps from `starts[j]`, all 0 or all 1. The other steps hold `filler`.

    Decoders read the first `span` steps, and expect each count to come `delay` steps late.
    """

    filler: Bits
    starts: Indices
    group: int
    span: int
    delay: int = 0

    @property
    def secret(self) -> Indices:
        """The steps of each slot, in a row."""
        return self.starts[:, None] + np.arange(self.group)

    def layout(self) -> Layout:
        """The layout for the referee."""
        zero, one = self.filler.copy(), self.filler.copy()
        slots = np.full(len(zero), FIXED, np.int32)
        secret = self.secret
        zero[secret], one[secret], slots[secret] = False, True, np.arange(len(secret))[:, None]
        return Layout([0, 1], zero, one, slots)

    def counts(self, outputs: Outputs) -> Floats:
        """Each call's counts after 0, 1, ..., `span` steps. Where a count is missing, the last one stands."""
        return outputs.shared(self._counts)

    def errors(self, outputs: Outputs) -> Floats:
        """The counts less what they would be if each secret bit were 1/2."""
        return outputs.shared(self._errors)

    def rises(self, outputs: Outputs, shift: int = 0) -> Floats:
        """By call and slot, how far the counts rise over the slot, or `shift` steps later."""
        counts, starts = self.counts(outputs), self.starts + shift
        rises = counts.take(starts + self.group, axis=1, mode="clip")
        rises -= counts.take(starts, axis=1, mode="clip")
        return coarse(rises)

    def noise(self, outputs: Outputs, bits: Bits) -> Floats:
        """The counts less the true ones."""
        leans = np.zeros((len(bits), self.span + 1))
        leans[:, self.secret + 1] = bits[:, :, None] - 0.5
        return self.errors(outputs) - leans.cumsum(axis=1)

    @cached_property
    def _expected(self) -> Floats:
        expected = np.append(0, self.filler).astype(np.float32)  # exact for halves, up to 2^23 steps
        expected[self.secret + 1] = 0.5
        return expected.cumsum()

    def _errors(self, outputs: Outputs) -> Floats:
        return self.counts(outputs) - self._expected[: self.span + 1]

    def _counts(self, outputs: Outputs) -> Floats:
        numbers = outputs.numbers(outputs.width)
        if outputs.width != len(self.filler) or np.isnan(numbers[:, -1]).any():
            numbers = np.stack([align(row, self._expected[1:]) for row in numbers])
        numbers = numbers[:, self.delay : self.delay + self.span]
        counts = np.empty((len(outputs), self.span + 1))
        np.clip(numbers, -_LARGEST, _LARGEST, out=counts[:, 1 : numbers.shape[1] + 1])
        counts[:, 0], counts[:, numbers.shape[1] + 1 :] = 0, np.nan
        if np.isnan(counts.sum()):
            latest = np.maximum.accumulate(np.where(np.isnan(counts), 0, np.arange(self.span + 1)), axis=1)
            counts = np.take_along_axis(counts, latest, axis=1)
        return counts


def coarse(values: Floats) -> Floats:
    """`values` without their low bits, so that those which differ by rounding alone repeat exactly."""
    steps = values * (1 / RESOLUTION)
    return np.multiply(np.rint(steps, out=steps), RESOLUTION, out=steps)


class NoiseModel(Stateful):
    """What a decoder has `fitted` to the noise of so many `calls`, and the noise that it may fit again."""

    learned = ("fitted", "calls")

    def __init__(self) -> None:
        self.fitted: Any = None
        self.calls = 0
        self.noise: list[Floats] = []
        self.moved = np.zeros((), bool)


# By decoder and span. The noise does not depend on where the slots are, so an attack's variants share these.
NoiseModels = defaultdict[tuple[type, int], NoiseModel]


class NoiseDecoder(Decoder):
    """A decoder that fits a model of the noise, which is on show in full once a call's bits are.

    Until then, the first call's errors stand in for it. Scores estimate the bit less 1/2, so that their
    meaning outlasts a refit. It learns from no more than `enough_steps`, over all calls.
    """

    enough_steps = 2**18

    def __init__(self, stream: BitStream, shared: NoiseModels | None = None) -> None:
        self.stream, self.model = stream, NoiseModel() if shared is None else shared[type(self), stream.span]
        self._ready: tuple[Any, Any] = (None, None)

    @abstractmethod
    def fit(self, noise: Floats, moved: Bits) -> Any:
        """Plain data, from some calls' noise and from the steps at which any of their counts moved."""

    @abstractmethod
    def prepare(self, fitted: Any) -> Any:
        """What `read` needs of it."""

    @abstractmethod
    def read(self, prepared: Any, outputs: Outputs) -> Floats:
        """Scores by head, call and slot."""

    def state(self) -> dict[str, Any]:
        return self.model.state()

    def restore(self, state: dict[str, Any]) -> None:
        self.model.restore(state)

    def score(self, outputs: Outputs) -> Floats:
        model = self.model
        if model.fitted is None:
            model.fitted = self.fit(self.stream.errors(outputs)[:1], _moved(self.stream.counts(outputs)[:1]))
        if self._ready[0] is not model.fitted:
            self._ready = model.fitted, self.prepare(model.fitted)
        return self.read(self._ready[1], outputs)

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        model, enough = self.model, max(1, min(self.enough_steps // self.stream.span, _ENOUGH_CALLS))
        if model.calls >= enough:
            return
        counts = self.stream.counts(outputs := outputs.first(enough))
        if not (answered := counts.any(axis=1)).any():
            return
        model.noise.append(self.stream.noise(outputs, bits[:enough])[answered].astype(np.float32))
        model.moved = model.moved | _moved(counts[answered])
        if (calls := sum(map(len, model.noise))) >= np.clip(_REFIT_GROWTH * model.calls, 1, enough):
            model.fitted, model.calls = self.fit(np.concatenate(model.noise, dtype=float), model.moved), calls
        if model.calls >= enough:
            model.noise = []


def _moved(counts: Floats) -> Bits:
    return np.append(True, (counts[:, 1:] != counts[:, :-1]).any(axis=0))


def align(numbers: Floats, expected: Floats) -> Floats:
    """A count for each step, or NaN: the first numbers, unless another reading is far nearer to `expected`.

    >>> align(np.array([1, 10, 2, 21, 3, 29.0]), np.array([10, 20, 30.0])).tolist()
    [10.0, 21.0, 29.0]
    >>> align(np.array([21, 39.0]), np.array([10, 20, 30, 40.0])).tolist()
    [nan, 21.0, nan, 39.0]
    """
    present = np.flatnonzero(~np.isnan(numbers))
    numbers = numbers[: present[-1] + 1 if len(present) else 0]
    if len(numbers) == len(expected) + 1 and numbers[0] == 0:  # the count before the first step
        return numbers[1:]
    readings = list(_readings(numbers, len(expected)))
    misses = [np.nanmean(np.append(np.abs(reading - expected), 0)) for reading in readings]
    best = int(np.argmin(misses))
    return readings[best if 2 * misses[best] < misses[0] else 0]


def _readings(numbers: Floats, steps: int) -> Iterator[Floats]:
    """The first steps; the last; one for each block of steps; each column or row of a table."""

    def placed(where: slice, counts: Floats) -> Floats:
        reading = np.full(steps, np.nan)
        reading[where][: len(counts)] = counts[: len(reading[where])]
        return reading

    size = len(numbers)
    yield placed(np.s_[:], numbers)
    if size in (0, steps):
        return
    yield placed(np.s_[-size:], numbers[-steps:])
    if (block := steps // size) > 1:
        yield placed(np.s_[block - 1 :: block], numbers)
    if size % steps == 0 and size <= _MAX_COLUMNS * steps:
        yield from numbers.reshape(steps, -1).T
        yield from numbers.reshape(-1, steps)[1:]
