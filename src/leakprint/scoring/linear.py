"""The learner's heads that weigh every column: by a learned response, by known directions, and by spread."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Indices
from leakprint.scoring.heads import Head, Training
from leakprint.scoring.noise import FLOOR, Differences, best_weights, correlated, solve_noise
from leakprint.scoring.screening import Batch, mean_square
from leakprint.scoring.shrinkage import shrunk, toward
from leakprint.scoring.vocabulary import Vocabulary

# The least share of its estimated response that a column keeps.
_LEAST_KEPT = 0.01
# How many standard errors another place for the directions must stand out by.
_OFFSET_BAR = 5.0
# A z-score is at most the root of the calls, so it has no heavy tails: a t with so many degrees of freedom.
_NORMAL = 1e6
# The slots' gains are taken to differ once their variance is this many standard errors above their noise.
_UNEVEN = 3
# An expression has at most these many terms, and they carry this share of the squared weights.
_MAX_TERMS, _EXPRESSED = 6, 0.995


class _Weighted(Head):
    """A weighted sum of the standardised columns from `start` on."""

    learned: ClassVar[tuple[str, ...]] = ("start", "weights", "bias")

    def __init__(self) -> None:
        self.start, self.weights, self.bias = 0, np.zeros((0, 0)), np.zeros(0)

    def score(self, batch: Callable[[], Batch]) -> Floats | float:
        if not self.weights.size:
            return 0
        return batch().z[:, self.start : self.start + self.weights.shape[1]] @ self.weights.T - self.bias

    def _keep(self, live: Indices, weights: Floats, rest: Floats) -> None:
        """Keep `weights` on the columns `live`, where `rest` is the value between the two options."""
        self.start, self.bias = int(live[0]), weights @ rest
        self.weights = np.zeros((len(weights), live[-1] + 1 - self.start))
        self.weights[:, live - self.start] = weights


class Response(_Weighted):
    """The best linear estimate of each bit, with the whole response learned by least squares.

    So the output may be rotated, permuted or of any length, and its noise uneven or shared.
    """

    name, words = "weighted sum", "a weighted sum of the output"
    learned = (*_Weighted.learned, "terms")

    def __init__(self) -> None:
        super().__init__()
        self.terms: list[tuple[int, float]] = []

    def fit(self, training: Training) -> None:
        moments, (recent, slots) = training.moments, training.bits.shape
        live, self.weights = np.flatnonzero(moments.scale), np.zeros((0, 0))
        if len(live) < 2 or not moments.calls:
            return
        gram, cross, energy = moments.centred(moments.cross)
        # With few calls for its slots, least squares would mostly fit noise, and a strong ridge stands in.
        plenty = moments.calls > 2 * slots
        inverse = np.linalg.inv(gram + (1e-6 if plenty else moments.calls) * np.eye(slots))
        response = inverse @ cross[:, live]
        mean, balance = moments.cross[-1, live] / moments.calls, moments.gram[-1, :-1] / moments.calls
        z, signs = training.z.take(live, axis=1), 2.0 * training.bits - 1 - balance
        z -= mean
        residual = z - signs @ response
        freedom = max(moments.calls - slots - 1, moments.calls / 2)
        noise = (energy[live] - np.einsum("ij,ij->j", response, cross[:, live])) / freedom
        differences = Differences(residual, recent - 1 - slots * plenty)
        # The response is shrunk as differences, in which a leak under shared noise stands out.
        kept = mean_square(differences.apply(residual)) / np.maximum(mean_square(residual), 1e-300)
        error = np.sqrt(np.diag(inverse)[:, None] * np.maximum(noise * kept, FLOOR))
        kept_response = error * shrunk(differences.apply(response) / error, freedom, _LEAST_KEPT)
        residual = differences.apply(z)
        residual -= signs @ kept_response
        del z  # which may be as large as all that the attack keeps
        weights = differences.undo(best_weights(kept_response, residual, moments.scale[live]))
        self._keep(live, weights, mean - balance @ response)
        self.terms = _brief_terms(live, weights[0], moments.scale[live])

    def expression(self, vocabulary: Vocabulary) -> str | None:
        """The score up to its scale and offset, if a few terms make nearly all of it."""
        codes = [vocabulary.code(column) for column, _ in self.terms]
        terms = [f"{weight:.6g} * {code}" for (_, weight), code in zip(self.terms, codes, strict=True)]
        return " + ".join(terms).replace("+ -", "- ") if codes and None not in codes else None


def _brief_terms(columns: Indices, weights: Floats, scale: Floats) -> list[tuple[int, float]]:
    """A few columns with weights in the output's own units, if they make nearly all of a weighted sum."""
    power = weights**2
    used = np.flatnonzero(power > (1 - _EXPRESSED) * power.sum() / _MAX_TERMS)
    if len(used) > _MAX_TERMS or not power[used].sum() > _EXPRESSED * power.sum():
        return []
    raw = weights[used] * scale[used]
    return list(zip(columns[used].tolist(), (raw / np.abs(raw).max()).tolist(), strict=True))


class Aligned(_Weighted):
    """The same estimate where each slot moves some run of the output's numbers along its row of `directions`.

    Only where the run starts, a gain for each slot and the noise are learned, so a few calls are enough.
    """

    name = "whitened correlation"
    words = "the output's correlation with the slot's row, with the noise whitened"

    def __init__(self, directions: Floats) -> None:
        super().__init__()
        self.directions = directions

    def fit(self, training: Training) -> None:
        scale, self.weights = training.moments.scale, np.zeros((0, 0))
        signs, amounts = np.where(training.bits, 1.0, -1.0), training.vocabulary.amounts
        balance, amounts = signs.mean(axis=0), amounts[amounts < len(scale)]
        signs -= balance
        run = amounts[self._offset(training, amounts, signs) :][: self.directions.shape[1]]
        moves = np.flatnonzero(scale[run])
        if not len(live := run[moves]):
            return
        z = training.z.take(live, axis=1)
        mean = z.mean(axis=0)
        z -= mean
        response = _gained(z, signs, self.directions[:, moves] * scale[live])
        residual = z - signs @ response
        differences = Differences(residual, len(z) - 1)
        weights = best_weights(differences.apply(response), differences.apply(residual), scale[live])
        self._keep(live, differences.undo(weights), mean - balance @ response)

    def _offset(self, training: Training, amounts: Indices, signs: Floats) -> int:
        """Where among the output's numbers the run starts, by cross-correlation with what is expected."""
        width = self.directions.shape[1]
        if len(amounts) <= width:
            return 0
        size = 1 << len(amounts).bit_length()
        seen, expected = (
            np.fft.rfft(each, size) for each in (training.z[:, amounts], signs @ self.directions)
        )
        match = np.abs(np.fft.irfft((seen * expected.conj()).sum(axis=0))[: len(amounts) - width + 1])
        # The standardised numbers have variance 1, so this is the standard error of each match.
        if match.max() > _OFFSET_BAR * np.linalg.norm(signs @ self.directions):
            return int(match.argmax())
        whole = (first for _, start, stop, first in training.vocabulary.runs if (start, stop) == (0, width))
        return int(amounts.searchsorted(next(whole, 0)))


def _gained(z: Floats, signs: Floats, directions: Floats) -> Floats:
    """`directions` times a gain for each slot, shrunk toward the common gain as far as the gains agree."""
    # Noise that the columns share would swamp the gain, so it is measured along what that noise spares.
    probes = solve_noise(z, directions) if correlated(z) else directions
    lengths = np.maximum((directions * probes).sum(axis=1), 1e-300)
    along = z @ probes.T
    variety = (signs**2).sum(axis=0) * lengths
    common = (along * signs).sum() / max(variety.sum(), 1e-300)
    rest = along - np.linalg.multi_dot([signs, directions, probes.T]) * common
    own = (rest * signs).sum(axis=0) / np.maximum(variety, 1e-300)
    error = mean_square(rest) / np.maximum(variety * lengths, 1e-300)
    spread = max(np.mean(own**2) - np.mean(error) * (1 + _UNEVEN / np.sqrt(len(own))), 0)
    gains = toward(common, common + own, spread, error)
    return np.nan_to_num(gains)[:, None] * directions


class Spread(Head):
    """A lone slot's mean of |z|: over the columns whose spread follows the bit, or over all if none does."""

    name, words = "spread", "the spread of the output"
    learned = ("weights", "bias")

    def __init__(self) -> None:
        self.weights, self.bias = np.zeros(0), 0.0

    def fit(self, training: Training) -> None:
        moments = training.moments
        live, self.weights = np.flatnonzero(moments.scale), np.zeros(0)
        if len(live) < 2:
            return
        weights = shrunk(moments.z_scores(moments.spread)[:, live], _NORMAL, 0)[0]
        weights = weights * np.sign(weights.sum()) if weights.sum() else np.ones(len(live))
        self.weights = np.zeros(len(moments.scale))
        self.weights[live] = weights / np.abs(weights).sum()
        self.bias = float(self.weights @ moments.spread[-1]) / moments.calls

    def score(self, batch: Callable[[], Batch]) -> Floats | float:
        return (np.abs(batch().z) @ self.weights - self.bias)[:, None] if len(self.weights) else 0
