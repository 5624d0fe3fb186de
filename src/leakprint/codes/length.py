"""The length at which the Tardos code catches any coalition. See docs/theory/codes-proofs.md.

All arithmetic is that of `portable`, and no constant or order of operations here may change.
"""

import functools
import math
from collections.abc import Callable

import numpy as np

from leakprint.codes import biases, portable
from leakprint.domains import Floats

# The least part of the false-accusation chance that the main test keeps, when a word has erasures and the
# code is one of several copies.
_KEPT = 0.98
# The exponents that are tried in the Chernoff bounds: h for an innocent's score, and s for a coalition's.
_H = portable.exp(np.arange(-12, 9, dtype=np.float64) * (portable.LN2 / 4))
_S = portable.exp(np.arange(-32, 9, dtype=np.float64) * (portable.LN2 / 4))

Score = Callable[[Floats, int], tuple[Floats, Floats]]


def log_likelihood(q: Floats, colluders: int) -> tuple[Floats, Floats]:
    """The scores of a match and of a mismatch, in columns where an innocent matches with chance `q`."""
    return portable.log(1 + (1 - q) / (colluders * q)), portable.log(np.full_like(q, 1 - 1 / colluders))


def symmetric(q: Floats, colluders: int) -> tuple[Floats, Floats]:
    """The scores of "Symmetric Tardos Fingerprinting Codes for Arbitrary Alphabet Sizes".

    A coalition's mean score then depends on its marked columns alone, so flips cost less than above.
    """
    return np.sqrt((1 - q) / q) / colluders, -np.sqrt(q / (1 - q)) / colluders


def plan(
    users: int, colluders: int, false_accusation: float, miss: float, flips: float
) -> tuple[float, Score]:
    """The proved length, and the score that goes with it: with flips, whichever needs the shorter code."""
    scores: list[Score] = [log_likelihood, symmetric] if flips else [log_likelihood]
    lengths = [proved_length(users, colluders, false_accusation, miss, flips, score) for score in scores]
    return min(lengths), scores[lengths.index(min(lengths))]


@functools.lru_cache(maxsize=64)
def proved_length(
    users: int,
    colluders: int,
    false_accusation: float,
    miss: float,
    flips: float = 0.0,
    score: Score = log_likelihood,
) -> float:
    """The least length, over the grids of h and s, that the proof gives for up to `colluders` (2 or more).

    It is a whole number, or infinite if the score cannot stand so many flips.

    >>> proved_length(1000, 2, 1e-6, 0.01), proved_length(1000, 2, 1e-6, 0.01, flips=0.1)
    (352, 681)
    """
    q = biases.cuts(biases.arcsine(colluders)) / biases.SCALE
    a, b = score(q, colluders)
    threshold, confidence = portable.log([users / (_KEPT * false_accusation), 1 / miss])

    def factors(h: float) -> tuple[Floats, Floats]:
        k = portable.log(q * portable.exp(h * a) + (1 - q) * portable.exp(h * b))
        s = _S[:, None]
        return q * portable.exp(s * (k - h * a)), (1 - q) * portable.exp(s * (k - h * b))

    def needed(u: int, match: Floats, mismatch: Floats, index: int) -> float:
        rho = _rho(u, match[index], mismatch[index], flips)
        return float((_S[index] * u * threshold + confidence) / -portable.log(rho)) if rho < 1 else math.inf

    def best(u: int, match: Floats, mismatch: Floats) -> tuple[float, int]:
        return min((needed(u, match, mismatch, index), index) for index in range(len(_S)))

    shortest = math.inf
    with np.errstate(over="ignore", under="ignore", invalid="ignore"):  # such an s only fails `rho < 1`
        tables = [factors(h) for h in _H]
        # The largest coalition nearly always needs the most, so its length rules out most h at once.
        for (length, index), row in sorted((best(colluders, *each), row) for row, each in enumerate(tables)):
            for u in range(colluders - 1, 0, -1):
                if length < shortest and needed(u, *tables[row], index) > length:
                    least, index = best(u, *tables[row])
                    length = max(length, least)
            shortest = min(shortest, length)
    return math.ceil(shortest) if shortest < math.inf else shortest


def _rho(u: int, match: Floats, mismatch: Floats, flips: float) -> float:
    """The most that one column can multiply E exp(-s total) by, for a coalition of size u."""
    ways = np.array([float(math.comb(u, k)) for k in range(u + 1)])
    r = ways * portable.mean(_powers(match, u) * _powers(mismatch, u)[::-1])
    marked = r[u] + flips * np.maximum(r[0] - r[u], 0) if flips else r[u]
    return float(np.cumsum([2 * marked, *np.maximum(r, r[::-1])[1:u]])[-1])


def _powers(base: Floats, highest: int) -> Floats:
    """Rows base^0 to base^highest, by doubling."""
    powers = np.ones((highest + 1, len(base)))
    done = 1
    while done <= highest:
        count = min(done, highest + 1 - done)
        np.multiply(powers[:count], powers[done - 1] * base, out=powers[done : done + count])
        done += count
    return powers
