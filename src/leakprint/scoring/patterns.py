"""A table of log-odds for whole patterns of values, for what no single feature gives away: a parity, say."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.arrays import expit
from leakprint.domains import Floats
from leakprint.referee.layout import Bits
from leakprint.scoring.rules import Binned

# Features with the cuts of each, the patterns' sorted hashes, and their log-odds.
Patterns = tuple[list[tuple[int, Floats]], NDArray[np.int64], Floats]

# Any large odd number mixes the features' bins into one hash.
_MULTIPLIER = 0x1E3779B97F4A7C15
# How many deviations the patterns must be from chance.
_BAR = 5.0
# A feature is continuous if its distinct values are over this share of the calls. Those are cut into no more
# than so many parts, and so that a pattern has about so many calls.
_CONTINUOUS, _MAX_PARTS, _CALLS_A_PATTERN = 1 / 4, 4, 8


def apply_patterns(patterns: Patterns, values: Mapping[int, Floats]) -> Floats:
    """The log-odds of each call's pattern, or 0 for one that is new."""
    cuts, known, odds = patterns
    hashes = _hashes(cuts, values)
    place = np.minimum(np.searchsorted(known, hashes), len(known) - 1)
    return np.where(known[place] == hashes, odds[place], 0)


def fit_patterns(
    values: Mapping[int, Floats], binned: Mapping[int, Binned], bits: Bits, odds: Floats
) -> Patterns | None:
    """What patterns add to the log-odds `odds`, if anything. `binned` has the likeliest features first."""
    chance = expit(odds)
    best, found = _BAR, None
    for cuts in _grids(binned, len(bits)):
        known, cell = np.unique(_hashes(cuts, values), return_inverse=True)
        slope, curve = np.bincount(cell, bits - chance), np.bincount(cell, chance * (1 - chance))
        # Products of two calls' residuals have mean 0 unless their pattern tells something.
        squares = (bits - chance) ** 2
        agreement = slope**2 - np.bincount(cell, squares)
        pairs = np.maximum(curve**2 - np.bincount(cell, (chance * (1 - chance)) ** 2), 0)
        weight = 1 / (1 + curve)
        surprise = float(agreement @ weight) / math.sqrt(2 * pairs @ weight**2 + 1)
        if surprise > best:
            variance = agreement @ weight / (pairs @ weight + 1e-9)
            best, found = surprise, (cuts, known, slope / (curve + 1 / variance))
    return found


def _grids(binned: Mapping[int, Binned], calls: int) -> Iterator[list[tuple[int, Floats]]]:
    """Ways to cut the first few features, or all: exactly where values repeat, and coarsely elsewhere."""
    live = [(feature, bins) for feature, bins in binned.items() if len(bins.cuts)]
    for count in sorted({min(size, len(live)) for size in (2, 4, 8, len(live))} - {0}):
        continuous = {feature for feature, bins in live[:count] if len(bins.distinct) > _CONTINUOUS * calls}
        if len(continuous) == count == 1:
            continue
        parts = min(int((calls / _CALLS_A_PATTERN) ** (1 / max(len(continuous), 1))), _MAX_PARTS)
        shares = np.arange(1, parts) / max(parts, 1)
        yield [
            (feature, bins.distinct[bins.ends(shares)] if feature in continuous else bins.distinct[:-1])
            for feature, bins in live[:count]
        ]


def _hashes(cuts: list[tuple[int, Floats]], values: Mapping[int, Floats]) -> NDArray[np.int64]:
    hashes: Any = np.zeros(1, np.int64)
    for feature, edges in cuts:
        hashes = hashes * _MULTIPLIER + np.searchsorted(edges, values[feature])
    return hashes
