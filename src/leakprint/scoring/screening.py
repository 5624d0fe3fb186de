"""Which features follow which slot's bit: running sums over all calls, and more tests on the recent ones."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, reduce
from itertools import islice

import numpy as np

from leakprint.arrays import HUGE, finite
from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Indices
from leakprint.scoring.decoder import Stateful
from leakprint.scoring.vocabulary import Vocabulary

# The most values, and the most pairs of a slot and a feature, that are screened; and the fewest features.
_MAX_SCREENED, _MAX_PAIRS = 2**15, 2**22
_FEWEST_SCREENED = 64
# Beyond these many slots only each feature's location is examined.
FEW_SLOTS = 32
# The calls from which a column's usual range is judged, which leaves out one in this many at either end.
_RANGE_CALLS, _TRIMMED = 128, 32
# The calls from which a feature's quantiles are judged, and the share of it that makes each tail.
_QUANTILE_CALLS, _TAIL = 1024, 0.025
# The best of n features has a squared z-score of about 2 ln n by luck, and seldom passes that by this.
_MARGIN = 3
# Slot j may show at an offset plus j times one of these, as when each row gives a few numbers.
_STRIDES = (1, 2, 3, 4)
# How many standard errors such a line must stand out by.
_LINE_BAR = 5.0
# The strength of a feature that varies at all, so that it ranks above a constant.
_VARIES = 1e-9


class Moments(Stateful):
    """Standardises each column, and keeps the sums that a regression on the bits needs, in flat memory.

    With `signs` for the bits as -1 and 1, and a last column of ones: `gram` is signs' signs, `cross` is
    signs' z, and `squares` sums z squared. A lone slot also has `spread`, which is signs' |z|.
    """

    learned = ("limits", "centre", "scale", "gram", "cross", "squares", "spread")

    def __init__(self) -> None:
        self.centre, self.scale, self.squares = np.zeros((3, 0))
        self.limits, self.cross, self.spread = np.zeros((3, 2, 0))
        self.gram = np.zeros((1, 1))

    @property
    def calls(self) -> int:
        """How many calls the sums cover."""
        return int(self.gram[-1, -1])

    def standard(self, table: Floats) -> Floats:
        """z by call and column, with outliers pulled in, and 0 for what is missing or never varied."""
        z = self._tamed(table[:, : len(self.centre)])
        z -= self.centre
        z *= self.scale
        z[np.isnan(z)] = 0
        return z

    def _tamed(self, table: Floats) -> Floats:
        # With a limit for each column, this is quicker than `np.clip`.
        tamed = np.maximum(table, self.limits[0])
        return np.minimum(tamed, self.limits[1], out=tamed)

    def restart(self, table: Floats) -> None:
        """Standardise anew, as these calls suggest, and clear the sums."""
        recent, known = table[-_RANGE_CALLS:], np.isfinite(table)
        ordered = np.sort(recent if known.all() else np.where(np.isinf(recent), np.nan, recent), axis=0)
        last, columns = np.maximum(known[-_RANGE_CALLS:].sum(axis=0) - 1, 0), np.arange(table.shape[1])
        low, high = finite(ordered[[last // _TRIMMED, last - last // _TRIMMED], columns])
        # A column that seldom moves has no outliers to tame: its rare values are all that it says.
        margin = np.where(high > low, high - low, 1e100)
        self.limits = np.clip([low - margin, high + margin], -HUGE, HUGE)
        tamed = self._tamed(table)
        np.copyto(tamed, low / 2 + high / 2, where=~known)
        first = tamed[0].copy()  # measured from one of its values, a constant column has exactly no spread
        tamed -= first
        mean = tamed.mean(axis=0)
        tamed -= mean
        deviation = np.sqrt(mean_square(tamed))
        self.centre, self.scale = first + mean, (deviation > 1 / HUGE) / np.maximum(deviation, 1 / HUGE)
        self.gram = np.zeros((1, 1))

    def add(self, z: Floats, bits: Bits) -> None:
        """Take in some calls."""
        signs = np.ones((len(bits), bits.shape[1] + 1))
        signs[:, :-1] = 2.0 * bits - 1
        sums = [signs.T @ signs, signs.T @ z, np.einsum("ij,ij->j", z, z)]
        sums.append(signs.T @ np.abs(z) if bits.shape[1] == 1 else self.spread)
        if self.calls:
            sums = [
                new + old
                for new, old in zip(sums, (self.gram, self.cross, self.squares, self.spread), strict=True)
            ]
        self.gram, self.cross, self.squares, self.spread = sums

    def centred(self, cross: Floats) -> tuple[Floats, Floats, Floats]:
        """`gram` and `cross` (or `spread`) about their means, and each column's sum of squares about its."""
        means = self.gram[:-1, -1:] / self.calls
        energy = np.maximum(self.squares - cross[-1] ** 2 / self.calls, 1e-12)
        return self.gram[:-1, :-1] - means * self.gram[-1, :-1], cross[:-1] - means * cross[-1], energy

    def z_scores(self, cross: Floats) -> Floats:
        """By slot and column, the z-score of the bit's correlation with what `cross` (or `spread`) sums."""
        gram, cross, energy = self.centred(cross)
        return cross / np.sqrt(np.maximum(np.diag(gram), 1e-9)[:, None] * energy / self.calls)


def mean_square(numbers: Floats) -> Floats:
    """The mean square of each column."""
    return np.einsum("ij,ij->j", numbers, numbers) / len(numbers)


@dataclass
class Batch:
    """Some calls' outputs as a `table` in a vocabulary's columns."""

    vocabulary: Vocabulary
    moments: Moments
    table: Floats

    @cached_property
    def z(self) -> Floats:
        """The standardised table."""
        return self.moments.standard(self.table)

    def take(self, features: list[int] | Indices) -> Floats:
        """Values by feature and call."""
        return self.vocabulary.take(self.table, features)


class Screen:
    """The `features` that are worth testing in a batch, with their `values`, and their `strength`.

    The strength, by slot and feature, is a squared z-score. Chance seldom takes one past the `bar`.
    """

    def __init__(self, batch: Batch, bits: Bits) -> None:
        (calls, size), slots, moments = batch.table.shape, bits.shape[1], batch.moments
        self.bar = 2 * math.log(size + len(batch.vocabulary.derived)) + _MARGIN
        columns, overall = np.arange(min(size, _MAX_PAIRS // slots)), None
        if slots == 1 and size > 1:
            overall = _overall_strength(batch, self.bar / 2)
            columns = _likeliest(batch, bits, overall)
        derived = np.array(batch.vocabulary.derived if slots <= FEW_SLOTS else [], np.intp)
        self.features: Indices = np.append(columns, derived)
        self.values = batch.take(self.features)
        self.strength = relevance(self.values, bits, None if slots <= FEW_SLOTS else 1)
        if overall is not None and moments.calls > calls:
            own = self.strength[0, : len(columns)]
            np.maximum(own, overall[columns], out=own)
        if slots > 1:
            self._favour_line(len(columns), len(batch.vocabulary.amounts) // slots)

    def _favour_line(self, columns: int, stride: int) -> None:
        """If the slots show at evenly spaced columns, believe that of all: they can tell in a few calls."""
        strength, slots = np.ascontiguousarray(self.strength[:, :columns]), len(self.strength)
        best, line = strength.mean() + _LINE_BAR * strength.std() / math.sqrt(slots), None
        for step in sorted({*_STRIDES, stride} - {0}):
            if (offsets := columns - step * (slots - 1)) > 0:
                size = strength.itemsize
                lines = np.lib.stride_tricks.as_strided(
                    strength, (slots, offsets), ((columns + step) * size, size)
                )
                if (means := lines.mean(axis=0)).max() > best:
                    best, line = means.max(), means.argmax() + step * np.arange(slots)
        if line is not None:
            self.strength[np.arange(slots), line] += self.bar


def _overall_strength(batch: Batch, unknown: float) -> Floats:
    """For a lone slot, each column's strength over all calls: `unknown` if it is new or newly varies."""
    moments, size = batch.moments, batch.table.shape[1]
    strength, live = np.full(size, unknown), np.flatnonzero(moments.scale)
    location, spread = (moments.z_scores(sums)[0, live] ** 2 for sums in (moments.cross, moments.spread))
    strength[live] = np.maximum(location, spread)
    others = np.delete(np.arange(size), live)
    values = np.nan_to_num(batch.table[:, others], nan=-HUGE)
    strength[others[(values == values[0]).all(axis=0)]] = 0
    return strength


def _likeliest(batch: Batch, bits: Bits, strength: Floats) -> Indices:
    """The columns that have any `strength`, or those with most if they are too many to screen."""
    most = max(_MAX_SCREENED // len(bits), _FEWEST_SCREENED)
    if np.count_nonzero(strength) <= most:
        return np.flatnonzero(strength)
    if (missing := np.isnan(batch.table)).any():  # which the running sums know nothing of
        strength = np.maximum(strength, relevance(missing.T * 1.0, bits, 1)[0])
    return np.sort(np.argpartition(-strength, most)[:most])


def quantiles(values: Floats, shares: list[float]) -> Floats:
    """Rough quantiles of each feature where it is not missing, by share, feature and a last axis of 1."""
    ordered = np.sort(values[:, -_QUANTILE_CALLS:], axis=1)
    last = ordered.shape[1] - 1
    first = np.minimum((ordered == -HUGE).sum(axis=1), last)
    ranks = np.rint(first + np.multiply.outer(shares, last - first)).astype(int)
    return ordered[np.arange(len(values)), ranks][..., None]


def transforms(values: Floats) -> Iterator[Floats]:
    """The features as tests of their location, spread, tails, commonest value and presence. Each is a copy.

    The first is the distance from the median, with outliers pulled in and 0 for a missing value.
    """
    low, middle, high = quantiles(values, [_TAIL, 0.5, 1 - _TAIL])
    margin = np.where(high > low, 0, HUGE)  # the rare values of a steady feature are all that it says
    located = (
        np.minimum(np.maximum(np.where(values == -HUGE, middle, values), low - margin), high + margin)
        - middle
    )
    yield located.copy()
    yield np.abs(located)
    for event in (values < low, values > high, values == middle, values == -HUGE):
        if event.any():
            yield event.astype(float)


def relevance(values: Floats, bits: Bits, most: int | None = None) -> Floats:
    """By slot and feature, the bit's largest squared z-score with any transform, of the first `most`."""
    signs = bits - bits.mean(axis=0)
    signs /= np.maximum(np.sqrt(mean_square(signs)), 1e-9)
    squares = []
    for tested in islice(transforms(values), most):
        tested -= tested.mean(axis=1, keepdims=True)
        energy = np.einsum("ij,ij->i", tested, tested)
        tested /= np.sqrt(np.where(energy > 0, energy, np.inf))[:, None]
        # Slots times features may be millions, and single precision is enough to rank them.
        square = signs.T.astype(np.float32) @ tested.T.astype(np.float32)
        square *= square
        square += np.float32(_VARIES) * (energy > 0)
        squares.append(square)
    return reduce(np.maximum, squares)
