"""The zoo's mechanisms on queries.

The batched ones are the twenty that Bichsel, Steffen, Bogunovic and Vechev test in "DP-Sniper: Black-Box
Discovery of Differential Privacy Violations using Classifiers", with that paper's parameters.
"""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from leakprint.claims import DP
from leakprint.domains import Floats
from leakprint.tasks.queries import Queries
from leakprint.zoo.entry import Entry, Leak, drawing

# Maps a stack of inputs to a stack of outputs.
Batched = Callable[[Any, Generator], Any]

_BLOOM_BITS, _BLOOM_HASHES = 20, 4


def _laplace(answers: Floats, rng: Generator, scale: float) -> Floats:
    return answers + rng.laplace(0, scale, answers.shape)


def _exponential(answers: Floats, rng: Generator, scale: float) -> Floats:
    return answers + rng.exponential(scale, answers.shape)


def _truncated_geometric(counts: Any, rng: Generator) -> Any:
    up, down = rng.geometric(1 / 9, (2, len(counts)))
    return np.clip(counts + up - down, 0, 5)


def _noisy_max(noise: Callable[..., Floats], pick: Callable[..., Any]) -> Batched:
    return lambda answers, rng: pick(noise(answers, rng, 20), axis=1)


def _sparse_vector(
    answers: Floats,
    rng: Generator,
    scales: tuple[float, float],
    *,
    threshold: float = 1,
    hits: float = 1,
    redraw: bool = False,
    release: Callable[[Floats, Floats, Generator], Floats] | None = None,
) -> Floats:
    """For each query 0 on a miss, and on a hit 1 or `release(answers, noisy answers)`. NaN after `hits` hits.

    `scales` are those of the threshold's noise and of each query's.
    """
    noisy = _laplace(answers, rng, scales[1]) if scales[1] else answers
    level, so_far = rng.laplace(threshold, scales[0], len(answers)), np.zeros(len(answers))
    shown = np.ones_like(answers) if release is None else release(answers, noisy, rng)
    out = np.empty_like(answers)
    for query in range(answers.shape[1]):
        hit = noisy[:, query] >= level
        out[:, query] = np.where(so_far < hits, np.where(hit, shown[:, query], 0), np.nan)
        so_far += hit
        if redraw:
            level[hit] = rng.laplace(threshold, scales[0], np.count_nonzero(hit))
    return out


def _svt(*scales: float, **options: Any) -> Batched:
    return partial(_sparse_vector, scales=(scales[0], scales[1]), **options)


def _noisy_answers(answers: Floats, noisy: Floats, rng: Generator) -> Floats:
    return noisy


def _svt_3_and_4(answers: Floats, rng: Generator) -> Floats:
    both = _svt(20, 40, hits=2, release=_noisy_answers), _svt(40, 40 / 3, hits=2)
    return np.hstack([mechanism(answers, rng) for mechanism in both])


def murmur3(data: bytes, seed: int) -> int:
    """The signed 32-bit MurmurHash3."""
    mask, state = 2**32 - 1, seed
    for start in range(0, len(data), 4):
        block = int.from_bytes(data[start : start + 4], "little") * 0xCC9E2D51 & mask
        state ^= (block << 15 | block >> 17) * 0x1B873593 & mask
        if start + 4 <= len(data):
            state = ((state << 13 | state >> 19) * 5 + 0xE6546B64) & mask
    state ^= len(data)
    for shift, multiplier in ((16, 0x85EBCA6B), (13, 0xC2B2AE35), (16, 1)):
        state = (state ^ state >> shift) * multiplier & mask
    return state - (state >> 31 << 32)


def _rappor(values: Any, rng: Generator, coin: float, report: tuple[float, float] = (0, 1)) -> Any:
    """A Bloom filter whose bits turn to fair coins with chance `coin`, and then give a 1 as `report` says."""
    distinct, which = np.unique(values, return_inverse=True)
    filters = np.zeros((len(distinct), _BLOOM_BITS))
    for row, value in zip(filters, distinct.tolist(), strict=True):
        row[[murmur3(str(value).encode(), seed) % _BLOOM_BITS for seed in range(_BLOOM_HASHES)]] = 1
    chances = report[0] + (report[1] - report[0]) * (coin / 2 + (1 - coin) * filters)
    return rng.random((len(values), _BLOOM_BITS)) < chances[which]


def _batched(
    name: str,
    summary: str,
    mechanism: Batched,
    task: Queries,
    true: float | None = None,
    leak: Leak | None = None,
    claim: float = 0.1,
) -> Entry:
    return Entry(
        name, summary, drawing(mechanism), task, DP(claim), true=true, leak=leak, calls=10**6, batched=True
    )


_FIVE, _TEN = Queries(5, norm=math.inf), Queries(10, norm=math.inf)
_WEAK: Leak = "too little noise"

DP_SNIPER = [
    _batched(
        "laplace-batched",
        "An answer plus Laplace noise of scale 10.",
        partial(_laplace, scale=10),
        Queries(),
        0.1,
    ),
    _batched(
        "truncated-geometric",
        "A count of 0 to 5 plus geometric noise of ratio 8/9, clamped.",
        _truncated_geometric,
        Queries(integer=True, low=0, high=5),
        math.log(9 / 8),
        _WEAK,
    ),
    _batched(
        "noisy-hist-1",
        "Five counts plus Laplace noise of scale 10.",
        partial(_laplace, scale=10),
        Queries(5),
        0.1,
    ),
    _batched(
        "noisy-hist-2",
        "Five counts plus Laplace noise whose scale is epsilon, not its inverse.",
        partial(_laplace, scale=0.1),
        Queries(5),
        10,
        _WEAK,
    ),
    _batched(
        "noisy-max-1",
        "The index of the largest answer after Laplace noise.",
        _noisy_max(_laplace, np.argmax),
        _FIVE,
    ),
    _batched(
        "noisy-max-2",
        "The index of the largest answer after exponential noise.",
        _noisy_max(_exponential, np.argmax),
        _FIVE,
    ),
    _batched(
        "noisy-max-3",
        "The largest answer itself, after Laplace noise.",
        _noisy_max(_laplace, np.max),
        _FIVE,
        0.25,
        _WEAK,
    ),
    _batched(
        "noisy-max-4",
        "The largest answer itself, after exponential noise.",
        _noisy_max(_exponential, np.max),
        _FIVE,
        math.inf,
        _WEAK,
    ),
    _batched(
        "svt-1", "The sparse vector technique, stopping at the first hit.", _svt(20, 40, threshold=0.5), _TEN
    ),
    _batched(
        "svt-2",
        "The sparse vector technique, with a new threshold after a hit.",
        _svt(20, 40, redraw=True),
        _TEN,
    ),
    _batched(
        "svt-3",
        "A sparse vector that releases the noisy answer of its hit.",
        _svt(20, 20, release=_noisy_answers),
        _TEN,
        leak=_WEAK,
    ),
    _batched(
        "svt-4", "A sparse vector with too little noise on its queries.", _svt(40, 40 / 3), _TEN, leak=_WEAK
    ),
    _batched(
        "svt-5",
        "A sparse vector with exact queries that never stops.",
        _svt(20, 0, hits=math.inf),
        _TEN,
        math.inf,
        "no noise",
    ),
    _batched("svt-6", "A sparse vector that never stops.", _svt(20, 20, hits=math.inf), _TEN, leak=_WEAK),
    _batched(
        "one-time-rappor",
        "A Bloom filter of an integer, with randomised bits.",
        partial(_rappor, coin=0.95),
        Queries(integer=True),
        claim=0.81,
    ),
    _batched(
        "rappor",
        "A Bloom filter of an integer, with bits randomised twice.",
        partial(_rappor, coin=0.75, report=(0.45, 0.55)),
        Queries(integer=True),
        claim=0.41,
    ),
    _batched(
        "laplace-parallel",
        "Twenty copies of an answer, each plus Laplace noise of scale 200.",
        lambda answers, rng: _laplace(np.repeat(answers[:, None], 20, axis=1), rng, 200),
        Queries(),
        0.1,
    ),
    _batched(
        "svt-3-and-4",
        "Two faulty sparse vectors side by side, each stopping at 2 hits.",
        _svt_3_and_4,
        _TEN,
        leak=_WEAK,
    ),
    _batched(
        "prefix-sum",
        "Running sums of noisy answers, with noise enough for one of them to move.",
        lambda answers, rng: _laplace(answers, rng, 10).cumsum(axis=1),
        _TEN,
        1.0,
        _WEAK,
    ),
    _batched(
        "numerical-svt",
        "A sparse vector that releases its 2 hits with fresh noise.",
        _svt(30, 120, hits=2, release=lambda answers, _, rng: _laplace(answers, rng, 60)),
        _TEN,
    ),
]

ENTRIES = [
    Entry(
        "laplace",
        "An answer plus Laplace noise. Its claim is exactly true over the reals.",
        lambda rng: lambda answer: answer + rng.laplace(),
        Queries(),
        DP(1),
        true=1,
    ),
    Entry(
        "laplace-half-noise",
        "An answer plus half the Laplace noise that it needs.",
        lambda rng: lambda answer: answer + rng.laplace(0, 0.5),
        Queries(),
        DP(1),
        true=2,
        leak=_WEAK,
    ),
    Entry(
        "svt-no-query-noise",
        "Compares exact answers with one noisy threshold.",
        lambda rng: lambda answers: answers >= rng.laplace(0, 2),
        Queries(5, norm=math.inf),
        DP(1),
        true=math.inf,
        leak="no noise",
        calls=5000,
    ),
    *DP_SNIPER,
]
