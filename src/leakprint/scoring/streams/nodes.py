"""The decoder for trees and blocks: noise that is drawn once for each of some nested intervals."""

from typing import NamedTuple

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Indices
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.streams.counts import RESOLUTION, BitStream, NoiseDecoder, NoiseModels

# Arities up to the first are always tried, and those up to the second if the noise hints at them.
_SMALL_ARITY, _MAX_ARITY = 5, 256
# The most intervals of one call, and of all calls, that are searched for a level's arity.
_SEARCHED, _SEARCHED_IN_ALL = 2**14, 2**15
# An interval that holds more slots than this says next to nothing of any one.
_CROWD = 8
# An interval has a node of its own if its noise is under this share of what its parts would add up to, and a
# child has none if its noise is this many times its siblings'.
_QUIETER, _NOISIER = 0.85, 1.25
# Head starts, in log noise: for a binary tree, for a node that starts at the first step, and for each halving
# of the arity. They keep chance from picking an unusual tree.
_BINARY_PRIOR, _ALIGNED_PRIOR, _ARITY_PRIOR = 0.1, 0.05, 0.02
# A lag is tried as an arity if it is the first to reach one of these shares of the largest autocovariance.
_PEAK_SHARES = (0.3, 0.5, 0.7, 1)

# A level: its noise's mean size (0 if it is no use), the child that has no node (-1 if all have), and how
# many of its intervals make one of the next level, from which on.
Level = tuple[float, int, int, int]
Model = tuple[Indices | None, list[Level]]


class _Terms(NamedTuple):
    """By term and slot: an interval (low, high] that holds some of the slot, and how its rise is weighed.

    A slot that has fewer intervals than another is filled out with terms of no weight.
    """

    low: Indices
    high: Indices
    linear: Floats
    slope: Floats
    limit: Floats


class Nodes(NoiseDecoder):
    """Finds the intervals whose counts are least noisy, level by level, and adds up what each says of a slot.

    A tree of any arity and alignment shows its nodes as differences of two running counts. The first head
    weighs them as Gaussian noise asks, and the second clips them as Laplace noise does. The third takes a
    count that has not moved as an upper limit only, which is all that a running maximum or a floor leaves.
    """

    heads = ("nodes", "clipped nodes", "censored nodes")
    meanings = tuple(
        f"the {how} sum of the tree's nodes over the slot" for how in ("weighted", "clipped", "censored")
    )

    def __init__(self, stream: BitStream, period: int, shared: NoiseModels | None = None) -> None:
        super().__init__(stream, shared)
        self._longest = _CROWD * period

    def fit(self, noise: Floats, moved: Bits) -> Model:
        # A counter that releases only now and then has its leaves between releases.
        moves = np.flatnonzero(moved)
        leaves = moves if 1 < len(moves) <= self.stream.span // 2 + 1 < self.stream.span else None
        ends, levels, below = self._ends(leaves), list[Level](), np.inf
        while len(ends) > 1:
            sample = noise.take(ends[: _SEARCHED + 1], axis=1)
            arity, phase = _next_level(sample[: max(1, _SEARCHED_IN_ALL // sample.shape[1])])
            sizes = np.abs(np.diff(sample)).mean(axis=0)
            child = (np.arange(len(sizes)) - phase) % arity
            absent = _absent_child(sizes, child)
            size = float(sizes[child != absent].mean()) + RESOLUTION
            # An interval with the noise of all its parts has no node of its own.
            levels.append((size if size < _QUIETER * below else 0.0, absent, arity, phase))
            below = float(np.sqrt(arity * np.mean(sizes**2))) + RESOLUTION
            ends = ends[phase::arity]
        return leaves, levels

    def _ends(self, leaves: Indices | None) -> Indices:
        return np.arange(self.stream.span + 1) if leaves is None else leaves

    def prepare(self, fitted: Model) -> _Terms:
        leaves, levels = fitted
        ends, slots = self._ends(leaves), len(self.stream.starts)
        steps, owners = self.stream.secret.ravel(), np.repeat(np.arange(slots), self.stream.group)
        parts = [np.zeros((6, 0))]
        for size, absent, arity, phase in levels:
            cells = np.searchsorted(ends, steps, "right") - 1
            used = (cells >= 0) & (cells < len(ends) - 1) & ((cells - phase) % arity != absent)
            if size and used.any():
                pairs, share = np.unique(cells[used] * slots + owners[used], return_counts=True)
                cell, slot = np.divmod(pairs, slots)
                others = (np.bincount(cell, share**2)[cell] - share**2) / 4  # the variance of other slots
                # A node's log likelihood ratio is linear under Gaussian noise, and a ramp under Laplace.
                linear, slope = share / (others + 2 * size**2), share / (others + size * share / 2)
                parts.append(np.stack([slot, ends[cell], ends[cell + 1], linear, slope, share / size]))
            ends = ends[phase::arity]
            if len(ends) < 2 or ends[1] - ends[0] > self._longest:
                break
        low, high, linear, slope, limit = _by_slot(np.hstack(parts), slots)
        linear /= max(linear.sum() * self.stream.group / slots, 1e-300)
        scale = max(2 * limit.sum() / slots, 1e-300)
        return _Terms(low.astype(np.intp), high.astype(np.intp), linear, slope / scale, limit / scale)

    def read(self, prepared: _Terms, outputs: Outputs) -> Floats:
        counts, errors = self.stream.counts(outputs), self.stream.errors(outputs)
        rises = errors.take(prepared.high, axis=1)
        rises -= errors.take(prepared.low, axis=1)
        linear = np.einsum("cts,ts->cs", rises, prepared.linear)
        rises *= prepared.slope
        np.minimum(np.maximum(rises, -prepared.limit, out=rises), prepared.limit, out=rises)
        clipped = censored = rises.sum(axis=1)
        if (held := counts[:, 1:] == counts[:, :-1]).any():
            held = np.pad(held, ((0, 0), (1, 0)))
            rises *= ~((rises > 0) & held.take(prepared.high, axis=1))
            rises *= ~((rises < 0) & held.take(prepared.low, axis=1))
            censored = rises.sum(axis=1)
        return np.stack([linear, clipped, censored])


def _by_slot(terms: Floats, slots: int) -> Floats:
    """Columns that each start with their slot, as an array by the rest of the column, term and slot."""
    terms = terms[:, np.argsort(terms[0], kind="stable")]
    slot = terms[0].astype(np.intp)
    place = np.arange(len(slot)) - slot.searchsorted(slot)
    table = np.zeros((len(terms) - 1, place.max(initial=0) + 1, slots))
    table[:, place, slot] = terms[1:]
    return table


def _next_level(noise: Floats) -> tuple[int, int]:
    """The stride and phase at which the noise changes least. It takes evidence to beat (2, 0)."""
    # In a binary tree only the left children have nodes.
    left = np.abs(noise[:, 2::4] - noise[:, :-2:4])
    best = (float(np.log(left.mean() + RESOLUTION)) - _BINARY_PRIOR if left.size else 0.0, 2, 0)
    for arity in _likely_arities(noise):
        steps = noise[:, arity:] - noise[:, :-arity]
        changes = np.abs(steps, out=steps).mean(axis=0)
        phases = np.arange(len(changes)) % arity
        seen = np.bincount(phases)
        # The best of several phases is low by luck, by about this.
        doubt = np.sqrt(4 * np.log(arity) / (len(noise) * seen))
        costs = np.log(np.bincount(phases, changes) / seen + RESOLUTION) + doubt
        costs += _ARITY_PRIOR * np.log2(arity)
        costs[0] -= _ALIGNED_PRIOR
        best = min(best, (float(costs.min()), arity, int(costs.argmin())))
    return best[1:]


def _likely_arities(noise: Floats) -> set[int]:
    """The small ones, and the first lags at which large jumps recur, as they do where a parent takes over."""
    jumps = np.abs(np.diff(noise)).mean(axis=0)
    most = min(_MAX_ARITY, len(jumps))
    if most <= _SMALL_ARITY:
        return set(range(2, most + 1))
    recurrence = np.fft.irfft(np.abs(np.fft.rfft(jumps - jumps.mean(), 2 * len(jumps))) ** 2)[2 : most + 1]
    lags = {2 + int((recurrence >= share * recurrence.max()).argmax()) for share in _PEAK_SHARES}
    return lags | set(range(2, _SMALL_ARITY + 1))


def _absent_child(sizes: Floats, child: Indices) -> int:
    """The child that is far noisier than its siblings, being read as their parent less them; or -1."""
    seen = np.bincount(child)
    means = np.bincount(child, sizes) / np.maximum(seen, 1)
    noisiest = int(means.argmax())
    rest = sizes[child != noisiest]
    return noisiest if len(rest) and means[noisiest] > _NOISIER * rest.mean() + RESOLUTION else -1
