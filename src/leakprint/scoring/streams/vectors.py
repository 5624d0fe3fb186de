"""The decoder for an output that is some linear filter, over time, of a stream of vectors with noise."""

from functools import cached_property
from typing import Any

import numpy as np

from leakprint.arrays import finite, moderate
from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Layout
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.outputs import Outputs, flatten, padded, parts
from leakprint.scoring.shrinkage import garrote
from leakprint.scoring.streams.whitening import Whitener, convolve

# The most slots times steps that the decoder keeps weights for, and the most coordinates times steps from
# which it learns the noise in one call.
MAX_WEIGHTS, _MAX_NOISE_VALUES = 2**17, 2**14
# It is fitted again each time that the calls have grown by this factor, up to so many calls.
_REFIT_GROWTH, _ENOUGH_CALLS = 1.5, 2**12
# A fit of more weights than this is costly, so the calls grow by more before the next.
_MANY_WEIGHTS, _SLOW_GROWTH = 2**13, 2.5
# Each decay in the basis of responses lasts this many times as long as the one before.
_DECAY_RATIO = 2.5
# Combinations of decays with less than this share of the largest one's length are left out.
_CUTOFF = 1e-6


class MatchedFilter(Decoder):
    """Whitens each coordinate over time, and matches it with the response that a slot should leave there.

    The response is a sum of exponential decays from the slot's steps, whose coefficients all slots share. The
    first head takes it to be so in the output, as for sums or momentum under any noise. The second takes it
    to be so in the innovations, as for Toeplitz noise under any schedule of learning rates. The third
    assumes the response of square-root noise, and learns in which coordinates each slot lands, as a pytree's
    leaves may come in another order.

    What is whitened is the noise together with the other slots, so those are suppressed as well.
    """

    heads = ("whitened", "innovations", "whitened, anywhere")
    meanings = (
        "the whitened releases' match with the slot's row",
        "the match of the releases' innovations with the slot's row",
        "the whitened releases' match with the slot's row, in the coordinates where it shows",
    )
    learned = ("calls", "due", "mean", "responses", "landings", "matched", "weights")

    def __init__(self, layout: Layout) -> None:
        self.layout, self.steps, self.dim = layout, len(layout.slots), layout.values[0].size
        # `responses` sums each slot's series times its sign, and `landings` its `matched` calls' matches.
        # The first call only shows where the output rests, so the first fit is due at the second.
        self.calls, self.matched, self.due = 0, 0, 2.0
        self.mean = self.responses = self.landings = np.zeros(())
        self.weights: Floats | None = None

    @cached_property
    def whitener(self) -> Whitener:
        """Made when first needed, since an output need not be a series."""
        return Whitener(self.steps)

    def state(self) -> dict[str, Any]:
        return super().state() | {"whitener": self.whitener.state() if self.calls else None}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        if self.calls:
            self.whitener.restore(state["whitener"])

    @cached_property
    def _slots(self) -> tuple[Floats, list[Any], Floats]:
        """The directions in which slots move the input, the slots of each, and how far by slot and step."""
        layout, moving = self.layout, np.flatnonzero(self.layout.differs)
        rows, owners = moderate(layout.values.reshape(-1, self.dim)), layout.slots[moving]
        changes = rows[layout.one[moving]] - rows[layout.zero[moving]]
        changes /= max(np.abs(changes).max(initial=0), 1e-300)
        firsts, patterns = np.zeros((layout.count, self.dim)), np.zeros((layout.count, self.steps))
        firsts[owners[::-1]] = changes[::-1]
        firsts /= np.maximum(np.linalg.norm(firsts, axis=1, keepdims=True), 1e-300)
        patterns[owners, moving] = (changes * firsts[owners]).sum(axis=1)
        directions, which = np.unique(firsts, axis=0, return_inverse=True)
        return directions, [np.flatnonzero(which.ravel() == i) for i in range(len(directions))], patterns

    def _series(self, outputs: Outputs) -> tuple[Bits, Floats]:
        """Which calls have a series. For those, by direction and then coordinate, the value at each step."""
        answered, tables = by_step(outputs, self.steps, self.dim)
        if not answered.any():
            return answered, tables
        tables = moderate(tables).swapaxes(1, 2)
        coordinates = tables[:, : max(1, _MAX_NOISE_VALUES // self.steps)]
        return answered, np.concatenate([self._slots[0] @ tables, coordinates], axis=1)

    def score(self, outputs: Outputs) -> Floats:
        scores = np.zeros((len(self.heads), len(outputs), self.layout.count))
        if self.weights is None:
            return scores
        answered, series = outputs.shared(self._series)
        if not answered.any():
            return scores
        (directions, owned, _), calls = self._slots, np.flatnonzero(answered)[:, None]
        along = series[:, : len(directions)] - self.mean[: len(directions)]
        for direction, slots in enumerate(owned):
            scores[:2, calls, slots] = along[:, direction] @ self.weights[:2, slots].swapaxes(1, 2)
        if self.matched:
            # A garrote at the universal threshold keeps the coordinates that stand out from all the others.
            chance = 2 * np.log(len(self.landings)) * self.matched
            kept = garrote(self.landings, chance) / self.matched
            scores[2, answered] = np.einsum("cds,ds->cs", outputs.shared(self._matches, self.calls), kept)
        return scores

    def _matches(self, outputs: Outputs) -> Floats:
        """By call, coordinate and slot: the third head's score if the slot landed in that coordinate."""
        assert self.weights is not None
        first, weights = len(self._slots[0]), self.weights[2].T
        matches = outputs.shared(self._series)[1][:, first:] @ weights
        matches -= self.mean[first:] @ weights
        return matches

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        if self.calls >= _ENOUGH_CALLS:
            return
        answered, series = outputs.shared(self._series)
        if not answered.any():
            return
        signs = 2.0 * bits[answered] - 1
        if self.weights is not None:
            # The error of the mean so far adds to each match's variance, which must be 1.
            scaled = signs * np.sqrt(self.calls / (self.calls + 1))
            matches = outputs.shared(self._matches, self.calls)
            self.landings = self.landings + np.einsum("cds,cs->ds", matches, scaled)
            self.matched += len(signs)
        self.calls += len(series)
        self.mean = self.mean + (series.sum(axis=0) - len(series) * self.mean) / self.calls
        if self.calls == 1:
            return
        (directions, owned, patterns), bessel = self._slots, np.sqrt(self.calls / (self.calls - 1))
        first = len(directions)
        if self.whitener.learning:
            self.whitener.add(((series[:, first:] - self.mean[first:]) * bessel).reshape(-1, self.steps))
        along = series[:, :first] - self.mean[:first]
        self.responses = self.responses + np.zeros_like(patterns)  # a copy, as a restored one is read-only
        for direction, slots in enumerate(owned):
            self.responses[slots] += signs[:, slots].T @ along[:, direction]
        if self.calls >= min(self.due, _ENOUGH_CALLS):
            self.due = self.calls * (_SLOW_GROWTH if patterns.size > _MANY_WEIGHTS else _REFIT_GROWTH)
            try:
                self.weights = self._fit()
            except np.linalg.LinAlgError:  # outputs so wild that their squares overflow
                self.weights = None

    def _fit(self) -> Floats:
        """By head and slot, the weight of each step. Scores have a deviation of about 1."""
        taps = self.whitener.taps()
        correction = self.whitener.correction(taps)

        def whitened(series: Floats) -> Floats:
            series = convolve(series, taps)
            return series if correction is None else series @ correction.T

        seen, released, fitted = whitened(self.responses).ravel(), self.responses.any(axis=0), []
        shapes = [convolve(self._slots[2], decay) * released for decay in _decays(self.steps)]
        for basis in (map(whitened, shapes), shapes):
            table = np.array([shape.ravel() / (np.linalg.norm(shape) + 1e-300) for shape in basis])
            response = np.linalg.lstsq(table @ table.T, table @ seen, rcond=_CUTOFF)[0] @ table
            fitted.append(response.reshape(-1, self.steps))
        fitted.append(
            convolve(self._slots[2], 1 / np.sqrt(np.arange(1, self.steps + 1, dtype=float))) * released
        )
        weights = np.array([each * np.sqrt(len(each)) / (np.linalg.norm(each) + 1e-300) for each in fitted])
        # The transpose of whitening carries them back to the output.
        weights = weights if correction is None else weights @ correction
        return finite(convolve(weights[..., ::-1], taps)[..., ::-1])


def _decays(steps: int) -> Floats:
    """Responses to one step: an impulse, decays that last ever longer, and a constant."""
    lengths = _DECAY_RATIO ** np.arange(np.ceil(np.log(steps) / np.log(_DECAY_RATIO)))
    return np.append(1 - 1 / lengths, 1.0)[:, None] ** np.arange(steps)


def by_step(outputs: Outputs, steps: int, dim: int) -> tuple[Bits, Floats]:
    """Which outputs hold releases of `dim` numbers or more, and those by call, step and number.

    A release before the first step, such as the initial weights, is subtracted from the others. Fewer
    releases than steps come at the ends of equal blocks, and the other steps have NaN.
    """
    if outputs.stacked is not None and outputs.stacked.shape[1:] in ((steps, dim), (steps * dim,)):
        return np.ones(len(outputs), bool), outputs.stacked.reshape(-1, steps, dim)
    tables = [_table(output, steps, dim) for output in outputs]
    answered = np.array([table.shape[1] >= dim for table in tables])
    return answered, np.array([table[:, :dim] for table in tables if table.shape[1] >= dim])


def _table(part: Any, steps: int, dim: int) -> Floats:
    """A plain output's numbers with a row for each step. It has no columns if there are none."""
    nothing = np.zeros((steps, 0))
    if isinstance(part, np.ndarray) and part.ndim and part.size:
        rows = np.asarray(part, float).reshape(len(part), -1)
        rows = rows.T if rows.shape == (dim, steps) and dim != steps else rows
    elif inner := parts(part):
        # The leaves of a pytree stand side by side, unless one of them is the whole vector.
        leaves = [_table(item, steps, dim) for item in inner] if len(inner) < steps else []
        tree = next((each for each in leaves if each.shape[1] == dim), np.hstack([nothing, *leaves]))
        rows = padded([*map(flatten, inner)])
        # A list of a few whole vectors is no pytree, even if each has as many numbers as there are steps.
        if tree.size and (rows.shape[1] != dim or tree.shape[1] == dim):
            return tree
    else:
        return nothing
    if len(rows) in (steps, steps + 1):
        return rows if len(rows) == steps else rows[1:] - rows[0]
    if rows.shape[1] == 1 and len(rows) >= steps * dim:  # flat, and perhaps with other numbers after it
        return rows[: steps * dim].reshape(steps, dim)
    if rows.shape[1] != dim or steps % len(rows):
        return nothing
    table, block = np.full((steps, dim), np.nan), steps // len(rows)
    table[block - 1 :: block] = rows
    return table
