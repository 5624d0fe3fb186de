"""Finds how the output depends on noise that no carrier followed, by moving that noise and calling again.

It works where the output is linear in the noise, and takes few calls where the map has a known structure:
one draw for each number, a Toeplitz matrix, or the zeros and ones of a tree.
"""

import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse

from leakprint.domains import Floats
from leakprint.inspection.calling import Caller
from leakprint.inspection.comparing import numbers
from leakprint.inspection.laws import GAUSSIAN
from leakprint.inspection.pairs import Input, InputPair
from leakprint.inspection.shifts import Shifts, charges_of
from leakprint.inspection.solving import Solver, System
from leakprint.inspection.trace import CallTrace, Draw, Key
from leakprint.referee.layout import Indices

# Probes move the noise by this many scales: far beyond any rounding, and any sampler's cap or rejection.
_STEP = 4096.0
# The share by which a linear map may miss a probe or a replay, since outputs may be rounded or float32.
_TOLERANCE = 0.01
# One probe moves this many draws, each by another power of 2. A double has 9 more bits for the rounding.
_BITS = 44
_MOST_PROBES, _MOST_PATTERNS = 64, 4

# From a change of the output to the least change of the draws that makes it, or None if none does.
Inverse = Callable[[Floats], Floats | None]
Probe = Callable[[Floats], Floats]


class _NotLinear(Exception):
    pass


def lost_noise(trace: CallTrace) -> list[Draw]:
    """The unfollowed draws that may be added to data. Uniform ones are so only where there is no other."""
    draws = [draw for draw in trace.unfollowed if draw.law is not None and len(draw.values)]
    others = [draw for draw in draws if draw.is_noise]
    return others or (draws if len(draws) == len(trace.draws) and not trace.orders else [])


def moved(draws: list[Draw], moves: Floats) -> dict[Key, Any]:
    """The values of `draws`, each moved by so many of its scales."""
    ends = np.cumsum([len(draw.values) for draw in draws])
    values = {}
    for draw, move in zip(draws, np.split(moves, ends[:-1]), strict=True):
        value = draw.values + move * np.ravel(draw.unit)
        values[draw.key] = (np.rint(value) if draw.values.dtype.kind == "i" else value).astype(
            draw.values.dtype
        )
    return values


class Prober:
    """Keeps the map that it found for each pattern of draws. Every use of a map is checked by a call."""

    def __init__(self, caller: Caller) -> None:
        self._caller, self._solver = caller, Solver()
        self._inverses: dict[Any, Inverse | None] = {}
        self.stacks: set[int] = set()  # whose noise it has accounted for

    def explain(self, pair: InputPair, first: CallTrace, second: CallTrace, shifts: Shifts) -> bool:
        """Whether lost noise accounts for the outputs' difference. If so, its cost is added to `shifts`."""
        draws = lost_noise(first)
        wanted, got = numbers(first.output, first.output), numbers(second.output, first.output)
        if not draws or wanted is None or got is None or not np.isfinite(wanted - got).all():
            return False
        pattern = len(wanted), *((draw.key, len(draw.values), draw.scale) for draw in draws)
        if pattern not in self._inverses and len(self._inverses) < _MOST_PATTERNS:
            self._inverses[pattern] = None
            with contextlib.suppress(_NotLinear):
                self._inverses[pattern] = self._find(pair.first, first, draws)
        if (inverse := self._inverses.get(pattern)) is None:
            return False
        numbered = [first.draws.index(draw) for draw in draws]
        try:
            move = inverse(wanted - got)
        except _NotLinear:
            return False
        if move is None:
            shifts.conflict += numbered
            return True
        check = self._caller.replay(pair.second, first, values=moved(draws, move))
        reached = numbers(check.output, first.output)
        if reached is None or not np.abs(reached - wanted).max() <= _TOLERANCE * np.abs(got - wanted).max():
            return False
        ids = np.concatenate([np.arange(draw.ids.start, draw.ids.stop) for draw in draws])
        # A map is only as exact as the outputs, and its errors would add up over many draws.
        move = np.where(np.abs(move) > 1e-4 * np.abs(move).max(), move, 0)
        paired = False if len(ids) >= 2 * len(wanted) else None
        shifts.charges += charges_of(first, ids, move, paired)
        self.stacks |= {draw.stack for draw in draws}
        return True

    def _find(self, given: Input, base: CallTrace, draws: list[Draw]) -> Inverse:
        count = sum(len(draw.values) for draw in draws)

        def far(moves: Floats) -> Floats:
            trace = self._caller.replay(given, base, values=moved(draws, _STEP + moves))
            found = numbers(trace.output, base.output)
            if found is None or len(trace.draws) != len(base.draws) or not np.isfinite(found).all():
                raise _NotLinear
            return found

        def probe(moves: Floats) -> Floats:
            return (far(_STEP * moves) - origin) / _STEP

        # All ones give each number's `whole` response, distinct `tags` say which draw it came from, and a
        # random `trial` checks each guess at the map.
        origin, tags = far(np.zeros(count)), 1 + np.arange(count) / count
        trial = np.random.default_rng(0).uniform(0, 1, count)
        response, whole = probe(trial), probe(np.ones(count))
        if not whole.any() and not response.any():
            raise _NotLinear

        def fits(predicted: Floats) -> bool:
            return bool(np.abs(predicted - response).max() <= _TOLERANCE / 10 * np.abs(response).max())

        tagged = probe(tags)
        matrix = _one_each(whole, tagged, count)
        if fits(matrix @ trial):
            return self._inverse(matrix, draws)
        if len(whole) == 1:  # perhaps a total or a mean of all the draws
            scales = np.concatenate([np.full(len(draw.values), draw.scale or 1.0) for draw in draws])
            if fits((total := sparse.csr_array(np.outer(whole, scales / scales.sum()))) @ trial):
                return self._inverse(total, draws)
        if count == len(whole):  # the response to all ones is then the running sum of the first column
            steps = max(len(part) for part in [*base.output.values(), whole[:1]] if getattr(part, "ndim", 0))
            width = count // steps if count % steps == 0 and steps > 1 else 1
            column = np.diff(whole[::width], prepend=0)[:, None]
            # For a stream of vectors, the draws come step by step or coordinate by coordinate.
            for places in (np.arange(count).reshape(-1, width), np.arange(count).reshape(width, -1).T):
                if column[0] and fits(_convolve(column, trial[places])[: len(column)].ravel()):
                    return _deconvolution(probe(np.eye(1, count)[0])[::width], places)
        if not np.allclose(probe(trial + tags), response + tagged, atol=_TOLERANCE * np.abs(tagged).max()):
            raise _NotLinear
        budget = min(_MOST_PROBES, self._caller.left // 2)
        if count <= min(budget, _BITS // 2):
            matrix = sparse.csr_array(np.column_stack([probe(unit) for unit in np.eye(count)]))
        elif count <= budget * _BITS:
            matrix = _zeros_and_ones(lambda moves: far(moves) - origin, draws)
        if not fits(matrix @ trial):
            raise _NotLinear
        return self._inverse(matrix, draws)

    def _inverse(self, matrix: Any, draws: list[Draw]) -> Inverse:
        sizes = np.sqrt(matrix.multiply(matrix).sum(axis=1))
        noisy, used = sizes > 0, np.abs(matrix).sum(axis=0) > 0
        matrix = sparse.csr_array(sparse.diags(1 / sizes[noisy]) @ matrix[noisy][:, used])
        every, gaussian = np.ones(used.sum(), bool), all(draw.law is GAUSSIAN for draw in draws)

        def inverse(change: Floats) -> Floats | None:
            if change[~noisy].any():
                raise _NotLinear  # no lost noise reaches that part of the output
            target, equal = change[noisy] / sizes[noisy], np.ones(noisy.sum(), bool)
            system = System(matrix, target, equal, every, ~every, _TOLERANCE * np.abs(target).max())
            if (solution := self._solver.least(system, gaussian)) is None:
                return None
            move = np.zeros(len(used))
            move[used] = solution
            return move

        return inverse


def _one_each(whole: Floats, tagged: Floats, count: int) -> Any:
    """The map, if each number of the output has one draw: the ratio of the two responses says which."""
    rows = np.flatnonzero(whole)
    columns = np.rint((tagged[rows] / whole[rows] - 1) * count).clip(0, count - 1).astype(int)
    return sparse.csr_array((whole[rows], (rows, columns)), (len(whole), count))


def _zeros_and_ones(probe: Probe, draws: list[Draw]) -> Any:
    """The map, if each number of the output is a plain sum of draws: its change spells them in binary."""
    scales = np.concatenate([np.full(len(draw.values), draw.scale or 1.0) for draw in draws])
    blocks = []
    for start in range(0, len(scales), _BITS):
        moves, block = np.zeros(len(scales)), slice(start, start + _BITS)
        powers = np.arange(len(scales[block]))
        moves[block] = 2.0**powers * scales.max() / scales[block]
        change = probe(moves) / scales.max()
        if np.abs(change - np.rint(change)).max() > 0.25 or change.min() < -0.25:
            raise _NotLinear
        blocks.append(
            sparse.csr_array((np.rint(change).astype(np.int64)[:, None] >> powers & 1) * scales[block])
        )
    return sparse.hstack(blocks, "csr")


def _deconvolution(column: Floats, places: Indices) -> Inverse:
    """Undoes a lower triangular Toeplitz matrix, by Newton's iteration for the reciprocal of its series.

    `places` has the number of the draw for each step and coordinate.
    """
    series = 1 / column[:1]
    while len(series) < len(column):
        size = min(2 * len(series), len(column))
        correction = -_convolve(column[:size], series)[:size]
        correction[0] += 2
        series = _convolve(series, correction)[:size]

    def inverse(change: Floats) -> Floats:
        move = np.zeros(places.size)
        move[places] = _convolve(series[:, None], change.reshape(places.shape))[: len(column)]
        return move

    return inverse


def _convolve(first: Floats, second: Floats) -> Floats:
    """The full convolution along the first axis. scipy.signal has it, but takes a second to import."""
    size = len(first) + len(second) - 1
    padded = 1 << (size - 1).bit_length()
    product = np.fft.rfft(first, padded, axis=0) * np.fft.rfft(second, padded, axis=0)
    return np.fft.irfft(product, padded, axis=0)[:size]
