"""Floors for continual counting. Each is proved under its heading in docs/theory/limits-proofs.md."""

import math

import numpy as np
from scipy import special

from leakprint.claims import DP, Claim
from leakprint.constructions.tree import Integers, score_bound
from leakprint.domains import Floats
from leakprint.limits.leakage import log_rare, overlap, relative_entropy, slack

# Blocks up to this length, and this many singular values, are summed exactly. The rest are bounded.
_EXACT_BLOCKS, _EXACT_TERMS = 256, 64
# The most steps of Newton's method for the water level.
_FILLING_STEPS = 40
_LEAST_OVERLAP = 1e-290  # whose inverse is still far from overflow


def _blocks(most: float, every_up_to: int, per_doubling: int) -> Integers:
    """Block lengths to try, up to `most`: each small one, then a geometric sequence. Any is valid."""
    most = max(1, int(most))
    rungs = np.arange(max(0, math.ceil(per_doubling * math.log2(most / every_up_to))))
    larger = (every_up_to * 2 ** (rungs / per_doubling)).astype(np.int64)
    return np.unique(np.r_[np.arange(1, min(most, every_up_to) + 1), larger, most])


def tree(steps: int, claim: Claim, squared: bool) -> float:
    """The counting paper's floor on the mean squared error or the expected maximum, with its constants."""
    tallest = (steps.bit_length() - 1) // 2
    if tallest == 0:
        return 0.0
    # A longer block lets the claim give away more than the leaf's address holds.
    address = tallest * math.log(2)
    reach = address / claim.level if isinstance(claim, DP) else math.sqrt(address / relative_entropy(claim))
    longest = min(steps // 4, reach)
    # For a block length the tallest tree that fits is best, unless a lower one covers more of the stream.
    pairs = [
        (block, height)
        for block in {*_blocks(longest, 8, 4).tolist(), *(steps >> 2 * h for h in range(1, tallest + 1))}
        if block <= longest
        for top in [((steps // block).bit_length() - 1) // 2]
        for height in range(max(1, top - squared), top + 1)
    ]
    if not pairs:
        return 0.0
    block, height = np.array(pairs).T
    penalty = 2 ** (np.arange(-96, 81)[:, None] / 16)  # any is valid, so the best of these is taken
    if isinstance(claim, DP):
        log_bound = np.log(
            score_bound(claim.epsilon, claim.delta, height=height, block=block, penalty=penalty)
        )
    else:
        log_bound = np.log(score_bound(0, 0, height=height, block=block, penalty=penalty))
        log_bound += block.astype(float) ** 2 * relative_entropy(claim)
    mistakes = np.maximum(-log_bound / penalty, 0).max(axis=0)
    if not squared:
        return float((block * mistakes).max() / 4)
    covered = 1 - steps % (block << 2 * height) / steps
    return float((covered * block.astype(float) ** 2 * mistakes).max() / 16)


def packing(steps: int, claim: Claim) -> float:
    """A floor on the expected maximum error, from the streams that hold one block of ones."""
    scale = math.sqrt(claim.level) if claim.parameter == "rho" else claim.level
    block = _blocks(min(steps, (math.log(steps) + 5) / scale + 1), 128, 32)
    others, extra = steps // block, slack(claim, block)
    # Bisect for a chance of a hit that is too high for every stream to have.
    too_high, width = np.ones(len(block)), 1.0
    for _ in range(40):
        width /= 2
        hit = too_high - width
        crowded = hit + others * np.exp(log_rare(claim, block, hit - extra)) > 1 + 1e-12
        too_high = np.where(crowded, hit, too_high)
    return float((block / 2 * (1 - too_high)).max())


def _fisher_blocks(steps: int, claim: Claim) -> Integers:
    return _blocks(min(steps, 50 / math.sqrt(overlap(claim)[1])), _EXACT_BLOCKS, 32)


def fisher(steps: int, claim: Claim) -> float:
    """A floor on the mean squared error, from a discrete van Trees inequality."""
    block = _fisher_blocks(steps, claim)
    count = steps // block
    return float((count * block / steps * mean_gain(count) ** 2 * _block_variance(block, claim)).max())


def water_filling(steps: int, claim: Claim, at_worst_step: bool) -> float:
    """A floor on the mean or the largest squared error, from the spectrum of the posterior's covariance."""
    shared, apart = overlap(claim)
    if shared < _LEAST_OVERLAP:
        return 0.0
    block = _fisher_blocks(steps, claim) if at_worst_step else np.array([1])
    prior = _prior_variance(block)
    added = 1 / _block_variance(block, claim) - 1 / prior  # the precision that the output can add
    prior[0], added[0] = 0.25, 4 * apart / shared  # single bits have a sharper bound
    size = cut = steps // block
    angle = math.pi / (4 * size.astype(float) + 2)
    # Newton's method for the best level. Any level is valid, with a cut that leaves only lower values.
    for _ in range(_FILLING_STEPS):
        level = _singular_sum(size, cut) / size / (added + cut / size / prior)
        above = np.arcsin(prior / np.maximum(2 * level, prior)) / (2 * angle) + 0.5
        before, cut = cut, np.clip(above.astype(np.int64), 1, size)
        if (cut > 0.99 * before).all():
            break
    # The squares of the values past the cut are convex too.
    first = (2 * np.minimum(cut + 1, size).astype(float) - 1) * angle
    last = (2 * size.astype(float) - 1) * angle
    squares = (1 / np.tan(first) - 1 / np.tan(last)) / angle + 1 / np.sin(first) ** 2 + 1 / np.sin(last) ** 2
    filled = level * (2 * _singular_sum(size, cut) / size - level * (added + cut / size / prior))
    return float((filled + np.where(cut < size, prior * squares / (8.0 * size), 0)).max())


def matrix(steps: int, claim: Claim, law: str, squared: bool) -> float:
    """A floor for matrix mechanisms with this law of noise, on a squared error or the expected maximum."""
    unit = math.sqrt(2) / claim.level if law == "laplace" else claim.gaussian_sigma
    deviation = unit * float(mean_singular_value(np.array([steps]))[0])
    return deviation**2 if squared else deviation * math.sqrt(0.5 if law == "laplace" else 2 / math.pi)


def unbiased(steps: int, claim: Claim) -> float:
    """A floor on the mean squared error of mechanisms whose expected output is the true count."""
    shared, apart = overlap(claim)
    return float(mean_singular_value(np.array([steps]))[0] ** 2 * shared / (4 * apart))


def mean_singular_value(size: Integers) -> Floats:
    """The mean singular value of the prefix-sum matrix of each size; past 64, a close lower bound."""
    return _singular_sum(size, size) / size


def _singular_sum(size: Integers, terms: Integers) -> Floats:
    """The same for the sum of its largest `terms` singular values."""
    angle, index = math.pi / (4 * size.astype(float) + 2), np.arange(1, _EXACT_TERMS + 1)[:, None]
    head = np.sum(0.5 / np.sin((2 * np.minimum(index, size) - 1) * angle), axis=0, where=index <= terms)
    # The values are convex in their index, so the trapezoid rule overestimates their integral.
    last = (2 * terms.astype(float) - 1) * angle
    first = np.minimum((2 * _EXACT_TERMS + 1) * angle, last)
    tail = np.log(np.tan(last / 2) / np.tan(first / 2)) / (4 * angle)
    tail += (1 / np.sin(first) + 1 / np.sin(last)) / 4
    return head + np.where(terms > _EXACT_TERMS, tail, 0)


def mean_gain(size: Integers) -> Floats:
    """The mean over the columns of the Hilbert matrix in the proof of their sums below the diagonal."""

    def odd_harmonic(terms: Integers) -> Floats:
        return (special.digamma(terms + 0.5) - special.digamma(0.5)) / 2

    gain = (1 + 0.5 / size) * odd_harmonic(size) - 0.5 - odd_harmonic((size + 1) // 2) / size
    return np.where(size > 1, 2 / math.pi * gain, 0)


def _prior_variance(block: Integers) -> Floats:
    """The variance of the ones in a block of each length, under the sine prior."""
    return ((block + 2.0) ** 2 + 2) / 12 - 0.5 / np.sin(math.pi / (block + 2.0)) ** 2


def _block_variance(block: Integers, claim: Claim) -> Floats:
    """The least mean squared error for the ones in a block of each length, under the sine prior."""
    shared, apart = overlap(claim)
    angle = math.pi / (block + 2.0)
    variance = shared * np.cos(angle) ** 2 / (4 * (apart + shared * np.sin(angle) ** 2))
    # That closed form gives up a little, which matters only in short blocks. They are summed exactly.
    short = block[block <= _EXACT_BLOCKS][:, None]
    ones = np.arange(short.max() + 1)
    prior = np.sin(math.pi * (np.minimum(ones, short) + 1) / (short + 2)) ** 2 * 2 / (short + 2)
    a, b = prior[:, :-1], prior[:, 1:]
    tilt = math.tanh(claim.epsilon / 2) if isinstance(claim, DP) else 0.0
    terms = 2 * a * b * (a + b) / ((a + b) ** 2 - (tilt * (a - b)) ** 2)
    rho = shared * np.sum(terms, axis=1, where=ones[:-1] < short)
    variance[: len(short)] = rho / (4 * (1 - rho))
    return variance
