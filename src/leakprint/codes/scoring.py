"""Scoring every user against a word, and the evidence that a score gives. See docs/theory/codes-proofs.md."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from leakprint.codes.biases import LEVELS, SCALE
from leakprint.codes.stream import BATCH, STRIP, Key, strips
from leakprint.domains import Floats

_H = 2 ** (np.arange(-64, 17) / 4)  # holds the length's grid, and goes lower for long words scored +1 or -1
_ROUNDING = 1e-6  # nats taken off all evidence: far more than double precision can lose
_CHUNK_BITS = 2**28  # bits scored between reports of progress


@dataclass(frozen=True, eq=False)
class Codebook:
    """Words that are never stored: in column j a bit is 1 if its draw is below `cuts[levels[j]]`."""

    key: Key
    cuts: NDArray[np.uint16]
    levels: NDArray[np.uint16]

    def word(self, user: int) -> NDArray[np.int8]:
        """One user's bits."""
        word = np.empty(len(self.levels), np.int8)
        for strip, columns in enumerate(strips(len(word))):
            limits = self.cuts[self.levels[columns]]
            word[columns] = next(self.key.draws(strip, len(limits), range(user, user + 1)))[0] < limits
        return word

    def scores(self, users: range, tables: Sequence["ScoreTable"], dtype: type[np.floating]) -> Floats:
        """The scores (tables, users), each strip's part summed in `dtype`."""
        totals = np.zeros((len(tables), len(users)))
        parts = np.empty(totals.shape, dtype)
        for strip, columns in enumerate(strips(len(self.levels))):
            limits = self.cuts[self.levels[columns]]
            weights = [table.gains[table.cells[columns]].astype(dtype) for table in tables]
            flags = np.empty((min(BATCH, len(users)), len(limits)), bool)
            bits = np.empty(flags.shape, dtype)
            for batch, draws in enumerate(self.key.draws(strip, len(limits), users)):
                count = len(draws)
                # Two steps through bytes are quicker than comparing straight into floats.
                bits[:count] = np.less(draws, limits, out=flags[:count]).view(np.uint8)
                for weight, part in zip(weights, parts, strict=True):
                    np.dot(bits[:count], weight, out=part[batch * BATCH : batch * BATCH + count])
            totals += parts
        return totals + [[table.base] for table in tables]

    def chunks(self, users: int) -> Iterator[range]:
        """All users, in runs that take a fraction of a second and little memory."""
        size = min(max(_CHUNK_BITS // len(self.levels), 4 * BATCH), 2**16)
        return (range(first, min(first + size, users)) for first in range(0, users, size))


class ScoreTable:
    """How users are scored against one word: each kept column gives its `match` or its `mismatch`.

    Both are indexed by the level of an innocent's chance to match.
    A score is `base` plus `gains[cells[j]]` for each 1 in a user's word.
    """

    def __init__(
        self,
        book: Codebook,
        ones: NDArray[np.bool_],
        kept: NDArray[np.bool_],
        match: Floats,
        mismatch: Floats,
    ) -> None:
        # The cuts are symmetric, so where the word has a 0 the chance of a match is the mirror level's.
        self.cells = np.where(ones, book.levels, 2 * LEVELS - 1 - book.levels)
        self.cells[~kept] = 2 * LEVELS
        counts = np.bincount(self.cells, minlength=2 * LEVELS + 1)
        at_ones, at_zeros = counts[:LEVELS], counts[LEVELS:-1]
        self.kept = int(counts[:-1].sum())
        self.gains = np.concatenate([match - mismatch, mismatch - match, [0.0]])
        self.base = float(at_ones @ mismatch + at_zeros @ match)
        # The most that single precision can lose in sums of STRIP terms, whatever their order.
        self.slack = (STRIP + 2) * 2.0**-24 * float(counts @ np.abs(self.gains))
        q, h = book.cuts / SCALE, _H[:, None]
        self._log_mgf = np.log(q * np.exp(h * match) + (1 - q) * np.exp(h * mismatch)) @ (at_ones + at_zeros)

    def evidence(self, score: float) -> float:
        """E such that an innocent scores this much or more with chance at most e^-E."""
        return float(np.max(_H * score - self._log_mgf)) - _ROUNDING

    def threshold(self, evidence: float) -> float:
        """The least score that gives this much evidence."""
        return float(np.min((evidence + _ROUNDING + self._log_mgf) / _H))
