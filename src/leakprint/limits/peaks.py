"""Upper bounds on a counter's expected largest error, proved under "The expected maximum" in
docs/theory/limits-proofs.md. Both integrate a bound on the chance that the largest error passes x.
"""

import functools
import math

import numpy as np
from scipy import special

from leakprint.claims import GDP
from leakprint.domains import Floats
from leakprint.mechanisms.digits import Digits
from leakprint.mechanisms.toeplitz import Toeplitz
from leakprint.mechanisms.trees import DigitTree

# What each cut-off tail may add to a bound, in standard deviations. It is added in full.
_TAIL = 1e-4
# A node's noise is spread onto points this many deviations apart, which adds 1% to its own deviation.
_SPACING = 1 / 3
# The points at which the integral for Gaussian noise is bounded from above.
_THRESHOLDS = 400
# Into how many blocks the steps of one doubling may be cut, besides single steps. Any number is valid.
_BLOCKS = (1, 2, 4, 16, 64)


def tree_peak(tree: DigitTree) -> float:
    """For a tree counter, whose noise is a branching random walk."""
    digits = tree.digits
    peak = _unit_tree_peak(tree.steps, digits.arity, tree.noise)
    return peak * math.sqrt(tree.node_variance) + digits.most_nodes() * tree.grid / 2


@functools.lru_cache(maxsize=256)
def _unit_tree_peak(steps: int, arity: int, law: str) -> float:
    """The same for nodes of variance 1, by a recursion over the tree for the law of the maximum."""
    digits = Digits(steps, arity)
    node = _spread_node(law, 2 * (steps + arity * digits.height))
    reach, end = len(node) // 2, _far_end(node, steps, digits.most_nodes())
    # A maximum is kept as its chance to pass each point from -end to end. Below those we take the chance to
    # be 1, and above them the last one, and both err upward.
    at_zero = (np.arange(-end, end + 1) < 0).astype(float)

    def plus_node(passes: Floats) -> Floats:
        padded = np.concatenate([np.ones(reach), passes, np.full(reach, passes[-1])])
        return np.convolve(padded, node, "valid")

    def larger(one: Floats, other: Floats) -> Floats:
        return one + other * (1 - one)

    @functools.cache
    def maximum(low: int, high: int, place: int) -> Floats:
        """Of the noise from this level down, over the positions from `low` to `high` in a parent."""
        if place == 0:
            return at_zero

        def child(digit: int) -> Floats:
            first, last = max(low - digit * place, 0), min(high - digit * place, place - 1)
            return maximum(first, last, place // arity) if first <= last else np.zeros_like(at_zero)

        # Each side is a walk outward from the centre digit, taken here from its far end.
        passes = child(digits.centre)
        for side in (range(high // place, digits.centre, -1), range(low // place, digits.centre)):
            walk = np.zeros_like(at_zero)
            for digit in side:
                walk = plus_node(larger(walk, child(digit)))
            passes = larger(passes, walk)
        return passes

    passes = maximum(digits.offset + 1, digits.offset + steps, arity ** (digits.height - 1))
    return _SPACING * float(np.minimum(2 * passes[end:], 1).sum()) + 2 * _TAIL


def _spread_node(law: str, nodes: int) -> Floats:
    """The chances of a node's noise, once clipped and rounded at random to the nearest points.

    Clipping all the nodes moves the maximum by `_TAIL` at most on average, and the rounding is unbiased.
    """
    x = _SPACING * np.arange(300)
    if law == "laplace":
        excess = np.exp(-math.sqrt(2) * x) / math.sqrt(8)
    else:
        excess = np.exp(-x * x / 2) / math.sqrt(2 * math.pi) - x * special.ndtr(-x)
    # That is E max(noise - x, 0), and its second differences are the chances.
    excess = excess[: np.argmax(2 * nodes * excess <= _TAIL) + 1]
    right = np.diff(np.append(excess, excess[-1]), 2) / _SPACING
    return np.concatenate([right[::-1], [1 - 2 * right.sum()], right])


def _far_end(node: Floats, steps: int, most_nodes: int) -> int:
    """A point that the largest error exceeds by `_TAIL` at most on average, by Chernoff's bound."""
    slopes = np.geomspace(0.02, 4, 40)
    points = _SPACING * (np.arange(len(node)) - len(node) // 2)
    log_moments = np.log(np.exp(np.outer(slopes, points)) @ node)
    ends = (np.log(2 * float(steps) / (slopes * _TAIL)) + most_nodes * log_moments) / slopes
    return math.ceil(ends.min() / _SPACING)


def toeplitz_peak(counter: Toeplitz) -> float:
    """For Gaussian noise whose variance rises with the step, by counting upcrossings in blocks."""
    kind: type = type(counter)
    peak = _unit_toeplitz_peak(kind, counter.steps)
    return peak * math.sqrt(counter.max_squared_error) + counter.grid / 2


@functools.lru_cache(maxsize=256)
def _unit_toeplitz_peak(kind: type[Toeplitz], steps: int) -> float:
    """The same in deviations of the last step, which no claim changes."""
    counter = kind(steps, GDP(1.0))
    unit = math.sqrt(counter.max_squared_error)
    lasts = sorted({-(-steps // 2**halvings) for halvings in range(steps.bit_length() + 1)})
    # Each doubling's steps have variances between that at the end of the one before and that at its own.
    variances = np.array([counter.variance(last) for last in lasts])[:, None] / unit**2
    sizes = np.diff([0, *lasts]).astype(float)[:, None]
    apart = counter.increment_variance / unit**2 / (2 * np.concatenate([variances[:1], variances[:-1]]))
    end = math.sqrt(2 * math.log(2 * steps / _TAIL))
    levels = np.arange(_THRESHOLDS) * end / _THRESHOLDS / np.sqrt(variances)
    first = 2 * special.ndtr(-levels)
    crossing = 4 * special.owens_t(levels, np.sqrt(apart / (2 - apart)))
    with np.errstate(divide="ignore"):
        log_stays = sizes * np.log1p(-first)
        for blocks in _BLOCKS:
            leaves = np.minimum(first + (np.ceil(sizes / blocks) - 1) * crossing, 1)
            log_stays = np.maximum(log_stays, blocks * np.log1p(-leaves))
    passes = -np.expm1(log_stays.sum(axis=0))
    return float(passes.mean()) * end + _TAIL
