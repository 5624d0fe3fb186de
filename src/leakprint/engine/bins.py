"""Sorts each head's scores into bins, and counts the bits that came with them."""

import numpy as np
from numpy.typing import NDArray

from leakprint.domains import Floats
from leakprint.referee.layout import Bits
from leakprint.scoring.decoder import Stateful

BINS = 64
# The most scores of one head that are kept to place its edges, or read from a round to train it.
SAMPLE = 2**14
# From this many scores on, a search for them all at once is quicker than `searchsorted`.
_MANY = 2**10
# Scores are cut to the first size, whose square is still a double. Above the second they stand for infinity.
_HUGE, _WILD = 1e150, 1e140
# Of the edges, so many are quantiles evenly spaced in log-odds, for the tails; so many are evenly spaced in
# the score, for gaps; and the rest are evenly spaced among its distinct values.
_TAIL_EDGES, _EVEN_EDGES = 21, 8
_BULK_EDGES = BINS - 1 - _TAIL_EDGES - _EVEN_EDGES
# Among many values, so many of the commonest get a bin of their own.
_COMMONEST = 4
# Scores count as equal within this share of their interquartile range, or this share of their size.
_BLUR, _ROUNDING = 1e-6, 1e-12
# A bin is narrow below this share of the scores' range: the blur on either side of a value, and a margin.
_NARROW = 10 * _BLUR
# A division by a noisy count can make half of the scores huge. They must not blur the ordinary ones.
_MOST_BLUR = 1e-6
# Counting afresh loses the scores that are no longer kept. It is done while this share of them is kept, or
# if the old edges crowd this share more of them into one bin.
_MOSTLY_KEPT, _CROWDED = 0.75, 0.15


class Tally(Stateful):
    """For each head and bin: the weights of the slots with bit 0 and with bit 1, and their scores' sum.

    Call n weighs sqrt(n), since a decoder that learns gives better scores as it goes. If it does not, that
    costs a ninth of the effective sample.
    """

    learned = ("edges", "sums", "weights", "calls", "seen", "due")

    def __init__(self, heads: int) -> None:
        self.edges = np.zeros((heads, BINS - 1))
        self.sums = np.zeros((heads, 3, BINS))
        self.weights = np.zeros((heads, 2))  # the sum of the weights, and of their squares
        self.calls = self.seen = self.due = 0
        self._recent: list[tuple[Floats, Bits, Floats]] = []

    @property
    def nbytes(self) -> int:
        """The memory of the scores that are kept."""
        return sum(scores.nbytes for scores, _, _ in self._recent)

    def add(self, scores: Floats, bits: Bits, calls: int) -> bool:
        """Take in a round's sample: tame scores by head and slot, and the bits. Returns if edges moved."""
        self.calls, self.seen = self.calls + calls, self.seen + len(bits)
        weight = np.full(len(bits), np.sqrt(self.calls))
        self._recent.append((scores, bits, weight))
        kept = sum(len(part) for _, part, _ in self._recent)
        while kept - len(self._recent[0][1]) >= SAMPLE:
            kept -= len(self._recent.pop(0)[1])
        fresh = self._move_edges(kept) if self.calls >= self.due else ()
        for head in range(len(scores)):
            if head not in fresh:
                self.count(head, scores[head], bits, weight)
        return bool(fresh)

    def count(self, head: int, scores: Floats, bits: Bits, weight: Floats) -> None:
        """Take in more of one head's scores."""
        edges = self.edges[head]
        cells, span = bin_of(edges, scores), edges[-1] - edges[0]
        self.sums[head, :2] += np.bincount(cells + BINS * bits, weight, 2 * BINS).reshape(2, BINS)
        near = np.minimum(np.maximum(scores, edges[0] - span), edges[-1] + span)
        self.sums[head, 2] += np.bincount(cells, weight * near, BINS)
        self.weights[head] += weight.sum(), weight @ weight

    def _move_edges(self, kept: int) -> set[int]:
        """Count afresh under new edges: every head while few scores are lost by it, then only the stale."""
        self.due = 2 * self.calls
        scores, bits, weight = (np.concatenate(part, axis=-1) for part in zip(*self._recent, strict=True))
        afresh, moved = kept >= _MOSTLY_KEPT * self.seen, set()
        heads = list(range(len(scores)))
        if not afresh:
            heads = [head for head in heads if _crowding(self.edges[head], scores[head]) > _CROWDED]
        for head, edges in zip(heads, place_edges(scores[heads]) if heads else (), strict=True):
            if (
                afresh
                or _crowding(self.edges[head], scores[head]) > _crowding(edges, scores[head]) + _CROWDED
            ):
                self.edges[head], self.sums[head], self.weights[head] = edges, 0, 0
                self.count(head, scores[head], bits, weight)
                moved.add(head)
        return moved

    @property
    def narrow(self) -> Bits:
        """By head and bin, whether the bin has room for one value alone."""
        span = self.edges[:, [-1]] - self.edges[:, [0]]
        return np.diff(self.edges, prepend=-np.inf, append=np.inf) < _NARROW * span

    def summary(self) -> tuple[Floats, Floats, Floats]:
        """By head and bin: the effective numbers (Kish's) of zeros and ones, and the mean score, scaled."""
        total = self.sums[:, 0] + self.sums[:, 1]
        middle, span = self.edges[:, [BINS // 2]], self.edges[:, [-1]] - self.edges[:, [0]]
        # A bin that is still empty stands at its edge.
        at_edge = np.concatenate([self.edges[:, :1], self.edges], axis=1)
        centres = np.divide(self.sums[:, 2], total, out=at_edge, where=total > 0)
        scale = self.weights[:, :1] / self.weights[:, 1:]
        return self.sums[:, 0] * scale, self.sums[:, 1] * scale, (centres - middle) / np.maximum(span, 1e-300)


def tame(scores: Floats) -> Floats:
    """`scores` with no NaN and nothing near overflow."""
    if scores.min() >= -_HUGE and scores.max() <= _HUGE:
        return scores
    return np.clip(np.nan_to_num(scores), -_HUGE, _HUGE)


def bin_of(edges: Floats, scores: Floats) -> NDArray[np.intp]:
    """The bin of each tame score."""
    if scores.size < _MANY:
        return edges.searchsorted(scores)
    # Comparisons have no branches to mispredict: all of them with every fourth edge, then two of a bisection.
    coarse = np.less.outer(edges[3::4], scores).view(np.uint8)
    bins = 4 * np.add.reduce(coarse, axis=0, dtype=np.uint8).astype(np.intp)
    bins += (scores > edges[1:].take(bins)).view(np.uint8) * np.uint8(2)
    bins += (scores > edges.take(bins)).view(np.uint8)
    return bins


def place_edges(scores: Floats) -> Floats:
    """Edges for each head that resolve its tails, its bulk, its gaps and each value that repeats.

    They are set a little off the scores, so that values which differ by rounding alone share a bin.
    """
    ordered = _gather(np.sort(scores, axis=1))
    heads, size = ordered.shape
    low, high = ordered[:, :1], ordered[:, -1:]
    blur = _BLUR * (ordered[:, [3 * size // 4]] - ordered[:, [size // 4]]) + _ROUNDING * (high - low) + 1e-300
    blur = np.minimum(blur, _MOST_BLUR)
    tails = np.rint((size - 1) / (1 + float(size) ** np.linspace(1, -1, _TAIL_EDGES))).astype(int)
    rank = np.zeros((heads, size), np.intp)
    np.cumsum(np.diff(ordered) > blur + _ROUNDING * np.abs(ordered[:, 1:]), axis=1, out=rank[:, 1:])
    distinct = ordered[:, (2 * np.arange(_BULK_EDGES) + 1) * size // (2 * _BULK_EDGES)]
    for head in np.flatnonzero((rank[:, -1] < size - 1) & (high > low)[:, 0]):  # where values repeat
        distinct[head] = ordered[head, _landmarks(rank[head])]
    even = low + (high - low) * np.linspace(0, 1, _EVEN_EDGES)
    marks = np.sort(np.concatenate([ordered[:, tails], distinct, even], axis=1), axis=1)
    blur = blur + _ROUNDING * np.abs(marks)
    # A value that is marked twice gets an edge on either side.
    again = np.diff(marks, prepend=-np.inf) <= blur
    return np.sort(marks + np.where(again, 2, -2) * blur, axis=1)


def _gather(ordered: Floats) -> Floats:
    """Sorted scores, with those that stand for an infinity or a missing value moved next to the others."""
    wild = np.abs(ordered) > _WILD
    if not wild.any():
        return ordered
    usual = np.where(wild.all(axis=1, keepdims=True), 0, np.where(wild, np.nan, ordered))
    low, high = np.nanmin(usual, axis=1, keepdims=True), np.nanmax(usual, axis=1, keepdims=True)
    margin = np.where(high > low, high - low, 1 + np.abs(low))
    return np.clip(ordered, low - margin, high + margin)


def _landmarks(ranks: NDArray[np.intp]) -> NDArray[np.intp]:
    """Where the bulk's edges go among sorted scores, given each one's rank among the distinct values."""
    count, twice = ranks[-1] + 1, np.zeros(0, np.intp)
    if _BULK_EDGES // 2 < count < len(ranks):  # among fewer values, each is marked twice anyway
        twice = np.bincount(ranks).argpartition(-_COMMONEST)[-_COMMONEST:].repeat(2)
    even = _BULK_EDGES - len(twice)
    return ranks.searchsorted(np.append((2 * np.arange(even) + 1) * count // (2 * even), twice))


def _crowding(edges: Floats, scores: Floats) -> float:
    """The share of the scores that is in the fullest bin, judged from about a thousand of them."""
    bins = bin_of(edges, scores[:: len(scores) // _MANY | 1])
    return float(np.bincount(bins).max() / len(bins))
