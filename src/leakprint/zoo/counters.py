"""The zoo's counters: the reference ones, and the ways in which people get trees and blocks wrong."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from leakprint.claims import DP, GDP, Claim
from leakprint.domains import Floats
from leakprint.mechanisms import BinaryTree, KaryTree, SqrtToeplitz
from leakprint.mechanisms.calibration import gaussian_sigma
from leakprint.mechanisms.counter import StreamMechanism
from leakprint.referee.layout import Indices
from leakprint.tasks.counter import Counter
from leakprint.zoo.entry import Entry, Leak, drawing

Counting = Callable[[Indices, Generator], Any]
# A level's noise, from the true counts of its nodes, its number, and the scale that would be right.
NodeNoise = Callable[[Indices, int, float, Generator], Any]

CLAIM = DP(1, 1e-5)


def _entry(
    name: str,
    summary: str,
    count: Counting,
    leak: Leak | None,
    steps: int = 1024,
    claim: Claim = CLAIM,
    **known: Any,
) -> Entry:
    known = {"calls": 1000} | known
    return Entry(f"counter-{name}", summary, drawing(count), Counter(steps), claim, leak=leak, **known)


def _library(
    name: str, summary: str, built: StreamMechanism, leak: Leak | None, claim: Claim = CLAIM, **known: Any
) -> Entry:
    """An entry for one of our own counters, which is faulty if it was built for a weaker claim."""

    def make(rng: Generator) -> StreamMechanism:
        return replace(built, rng=rng)

    return Entry(
        f"counter-{name}", summary, make, Counter(built.steps), claim, leak=leak, **{"calls": 1000} | known
    )


def _laplace(counts: Indices, level: int, scale: float, rng: Generator) -> Floats:
    return rng.laplace(0, scale, len(counts))


def _tree(stream: Indices, rng: Generator, noise: NodeNoise = _laplace) -> Floats:
    """The textbook binary tree for epsilon 1: step t adds one node for each 1 among the bits of t."""
    totals, height = np.append(0, stream.cumsum()), len(stream).bit_length()
    counts, steps = np.zeros(len(stream)), np.arange(1, len(stream) + 1)
    for level in range(height):
        nodes = np.diff(totals[:: 2**level])
        noisy = nodes + noise(nodes, level, height, rng)
        counts += (steps >> level & 1) * noisy[(steps >> level) - 1]
    return counts


def _tree_with(noise: NodeNoise) -> Counting:
    return partial(_tree, noise=noise)


def _exact_at(step: int | slice) -> Counting:
    def count(stream: Indices, rng: Generator) -> Floats:
        counts = _tree(stream, rng)
        counts[step] = stream.cumsum()[step]
        return counts

    return count


def _blocks(stream: Indices, rng: Generator, size: int, block: float, tail: float) -> Floats:
    """Noisy totals of the finished blocks, plus noisy bits of the unfinished one, at these two scales."""
    steps = np.arange(1, len(stream) + 1)
    blocks = np.append(0, rng.laplace(0, block, len(stream) // size).cumsum())
    bits = np.append(0, rng.laplace(0, tail, len(stream)).cumsum())
    return stream.cumsum() + blocks[steps // size] + bits[steps] - bits[steps // size * size]


def _held(stream: Indices, rng: Generator) -> Floats:
    releases = stream.cumsum()[49::50] + rng.laplace(size=len(stream) // 50)
    return np.append(0, releases)[np.arange(1, len(stream) + 1) // 50]


def _skips_zeros(stream: Indices, rng: Generator) -> Floats:
    return np.cumsum(stream * (1 + rng.laplace(size=len(stream))))


def _pooled(stream: Indices, rng: Generator) -> Floats:
    return np.cumsum(stream + np.resize(rng.laplace(size=250), len(stream)))


def _scaled_by_total(stream: Indices, rng: Generator) -> Floats:
    return np.cumsum(stream + rng.laplace(0, 1 + math.log1p(stream.sum()), len(stream)))


def _toeplitz_for_one_count(rng: Generator) -> StreamMechanism:
    # With deviation 1 for each unit of sensitivity, the worst error is the squared sensitivity, squared.
    sensitivity = SqrtToeplitz(65_536, GDP(1)).max_squared_error ** 0.25
    return SqrtToeplitz(65_536, GDP(sensitivity / gaussian_sigma(CLAIM)), rng=rng)


ENTRIES: list[Entry] = [
    _library("binary-tree", "The reference binary tree.", BinaryTree(1024, DP(1)), None, DP(1), true=1),
    _library("k-ary-tree", "The reference k-ary tree.", KaryTree(1024, DP(1)), None, DP(1), true=1),
    _library("toeplitz", "The reference square-root counter.", SqrtToeplitz(1024, CLAIM), None, true=1),
    _entry(
        "noisy-bits",
        "Laplace noise on each bit, which is exactly tight.",
        lambda stream, rng: np.cumsum(stream + rng.laplace(size=len(stream))),
        None,
        claim=DP(1),
        true=1,
    ),
    _entry(
        "blocks",
        "Blocks of 32 steps, with half the budget on their totals and half on each bit.",
        partial(_blocks, size=32, block=2, tail=2),
        None,
        claim=DP(1),
        true=1,
    ),
    _entry(
        "no-noise",
        "The exact running counts.",
        lambda stream, rng: stream.cumsum(),
        "no noise",
        4096,
        true=math.inf,
    ),
    _entry(
        "one-draw",
        "One Laplace draw is added to every count.",
        lambda stream, rng: stream.cumsum() + rng.laplace(),
        "shared noise",
        4096,
        true=math.inf,
    ),
    _entry(
        "fresh-noise",
        "Each count gets fresh Laplace noise, as if it were the only one.",
        lambda stream, rng: stream.cumsum() + rng.laplace(size=len(stream)),
        "too little noise",
        4096,
    ),
    _entry(
        "rounded",
        "Counts are rounded to tens, with no noise.",
        lambda stream, rng: stream.cumsum().round(-1),
        "no noise",
        4096,
        true=math.inf,
    ),
    _library(
        "forgotten-height",
        "A binary tree that spends the whole budget on every level.",
        BinaryTree(4096, DP(13)),
        "too little noise",
        true=13,
    ),
    _library(
        "short-forgotten-height",
        "The same fault in a tree of 256 steps.",
        BinaryTree(256, DP(9)),
        "too little noise",
        DP(1),
        true=9,
    ),
    _library(
        "k-ary-forgotten-height",
        "A 21-ary tree that spends the whole budget on every level.",
        KaryTree(4096, DP(3), 21),
        "too little noise",
        true=3,
    ),
    _library(
        "quarter-noise",
        "A binary tree with a quarter of its noise.",
        BinaryTree(4096, DP(4)),
        "too little noise",
        true=4,
    ),
    Entry(
        "counter-toeplitz-sensitivity-1",
        "Square-root noise that takes its sensitivity to be 1.",
        _toeplitz_for_one_count,
        Counter(65_536),
        CLAIM,
        leak="too little noise",
        calls=1000,
    ),
    _entry(
        "height-off-by-one",
        "A tree of 4 steps has three levels, and its noise is scaled for two.",
        _tree_with(lambda nodes, level, scale, rng: rng.laplace(0, scale - 1, len(nodes))),
        "too little noise",
        4,
        true=1.5,
        calls=50_000,
    ),
    _entry(
        "bare-level",
        "One level of a tree gets no noise.",
        _tree_with(lambda nodes, level, scale, rng: rng.laplace(0, scale * (level != 5), len(nodes))),
        "no noise",
        true=math.inf,
    ),
    _entry(
        "draw-per-level",
        "All the nodes of a level share one draw.",
        _tree_with(lambda nodes, level, scale, rng: rng.laplace(0, scale)),
        "shared noise",
        true=math.inf,
    ),
    _entry(
        "bare-empty-nodes",
        "Nodes whose count is 0 get no noise.",
        _tree_with(lambda nodes, level, scale, rng: (nodes > 0) * rng.laplace(0, scale, len(nodes))),
        "no noise",
        true=math.inf,
    ),
    _entry(
        "same-seed",
        "A tree whose generator is seeded anew for each stream.",
        lambda stream, rng: _tree(stream, np.random.default_rng(0)),
        "no noise",
        true=math.inf,
    ),
    _entry("exact-first", "A tree whose first count is exact.", _exact_at(0), "no noise", true=math.inf),
    _entry("exact-last", "A tree whose last count is exact.", _exact_at(-1), "no noise", true=math.inf),
    _entry(
        "exact-reports",
        "A tree that reports the exact count every 300 steps.",
        _exact_at(np.s_[299::300]),
        "no noise",
        true=math.inf,
    ),
    _entry(
        "clamped-to-truth",
        "A tree whose counts never exceed the true ones.",
        lambda stream, rng: np.minimum(_tree(stream, rng), stream.cumsum()),
        "no noise",
        true=math.inf,
    ),
    _entry(
        "clamped-to-total",
        "A tree whose counts are kept between 0 and the true total.",
        lambda stream, rng: np.clip(_tree(stream, rng), 0, stream.sum()),
        "no noise",
        true=math.inf,
    ),
    _entry(
        "exact-tail",
        "Finished blocks are noisy, but the bits of the unfinished one are exact.",
        partial(_blocks, size=32, block=1, tail=0),
        "no noise",
        true=math.inf,
    ),
    _entry(
        "blocks-unsplit",
        "Blocks of 30 steps, with the whole budget on their totals and again on each bit.",
        partial(_blocks, size=30, block=1, tail=1),
        "too little noise",
        true=2,
    ),
    _entry(
        "held",
        "A count is released every 50 steps with fresh noise, as if it were the only one.",
        _held,
        "too little noise",
        true=20,
    ),
    _entry("skipped-zeros", "Each bit gets noise, unless it is 0.", _skips_zeros, "no noise", true=math.inf),
    _entry(
        "noise-pool",
        "Each bit gets noise from a pool of 250 draws, in turn.",
        _pooled,
        "shared noise",
        true=math.inf,
    ),
    _entry(
        "scaled-by-total", "Each bit gets noise that grows with the true total.", _scaled_by_total, "size"
    ),
]
