"""Learns the odds of a slot's bit from the bin of its score.

No one model serves: a line in the score learns fastest and reaches into the tails, but is wrong for Laplace
noise, and blind to edges and exact values. So several are averaged by how well they explain the bits seen:
Gaussian and Laplace noise, each with one spread or two; a line in the score's rank, for heavy tails; and a
tree of steps. The shape of the scores says beforehand which noise is likely. Then a tail or a bin that the
average gets wrong is mended on its own, since it is in rare events that a claim breaks.
"""

from typing import NamedTuple

import numpy as np

from leakprint.arrays import HUGE, expit
from leakprint.domains import Floats
from leakprint.referee.layout import Bits

_LN2 = np.log(2)
# The prior of Gaussian and of Laplace noise with two spreads, the same with one, the ranks, and the tree.
_PRIOR = np.array([0.08, 0.08, 0.25, 0.18, 0.16, 0.25])[:, None]
_GAUSSIAN = [0, 2]  # the Gaussian models' places among those
_PARAMETERS = np.array([2, 2, 1, 1, 1])[:, None]
# A sample's shape is the log of its mean absolute deviation over its standard deviation (Geary's ratio). For
# Gaussian and Laplace noise: its limit, and its variance times the sample's size, by the delta method.
_SHAPES, _SHAPE_VARIANCES = np.log([[2 / np.pi], [1 / 2]]) / 2, np.array([[(np.pi - 3) / 2], [1 / 4]])
# Bins blur a shape by this much. Other noise has any shape in a range this wide, and this is the chance that
# a model suits noise of another shape than its own.
_SHAPE_BLUR, _SHAPE_RANGE, _OTHER_SHAPE = 0.01, 0.5, 0.1
# The prior odds that some head of an attack has a signal. The k-th head gets a share in proportion to 1/k.
_SIGNAL = 0.25
# While a mechanism has shown no noise: the prior odds that one value for each bit is all there will be.
_NOISELESS = 32
# After n slots a model's log-odds stay within ln(1 + n) and this, as the data cannot support much more.
_BEYOND_DATA = 1.5
# Slots of either kind that are added to a count before its rate is read. Jeffreys' prior adds 0.5; here it
# is less if one kind has not come up, since some events never happen under one bit, and more otherwise.
_PSEUDOCOUNT, _ONE_SIDED_PSEUDOCOUNT = 0.7, 0.3
# The prior odds against the averaged models being wrong in a given tail, and in a given bin.
_AGAINST_A_TAIL, _AGAINST_A_BIN = 20, 200
# The same for any of the atoms: values that have come more than so many times. Among continuous scores they
# are where noise was skipped or clamped, so no model of the noise speaks for them.
_AGAINST_AN_ATOM, _ATOM_SLOTS = 2, 2
# The privacy losses at which heads are compared, from 0.02 to 17, and the nats that refute one at 95%.
_LOSSES, _ENOUGH_NATS = 0.02 * 1.4 ** np.arange(21), 3
# The nats with which a head is taken to refute the claim, which is tested at more than that.
_NATS_FOR_CLAIM = 6
# Another head must beat the first by this factor.
_FIRST_HEAD = 1.15
# A hint's prior log-odds against, and the least share of the variance that it takes to be noise.
_AGAINST_HINT, _LEAST_UNEXPLAINED = 3.5, 1e-3


class Belief(NamedTuple):
    """For each head, the chance of a signal; by head and bin, the share of slots and the log-odds of a 1.

    `odds` is for betting, and `if_real` takes the signal as real. `error` is their relative standard error,
    and `gaussian` the chance that the bit shifts Gaussian noise. `hint` is the chance that it shifts any
    head's score, by a test that is too frail to bet on but says where to explore.
    """

    signal: Floats
    mass: Floats
    odds: Floats
    if_real: Floats
    error: Floats
    gaussian: Floats
    hint: float


def believe(
    zeros: Floats, ones: Floats, centres: Floats, narrow: Bits | bool = False, noiseless: bool = False
) -> Belief:
    """The belief that a `Tally` supports. `noiseless` says that the mechanism has shown no noise."""
    counts = zeros + ones
    chance, evidence = np.full(counts.shape, 0.5), np.full(len(counts), -np.inf)
    gaussian, hint = np.zeros(len(counts)), 0.0
    if (varied := np.count_nonzero(counts, axis=1) > 1).any():  # a constant score says nothing
        table, atoms = (zeros[varied], ones[varied], centres[varied]), narrow & (counts > _ATOM_SLOTS)
        ranks = _ranks(counts[varied])
        chance[varied], evidence[varied], gaussian[varied] = _average(*table, ranks, atoms[varied])
        shift = max(_shift_evidence(*table[:2], x).max() for x in (table[2], ranks))
        hint = float(expit(shift - _AGAINST_HINT))
    total = counts.sum(axis=1, keepdims=True)
    if noiseless:
        # n slots have each shown their bit: by chance, once in 2^n times.
        exact = varied & (np.count_nonzero(zeros, axis=1) == 1) & (np.count_nonzero(ones, axis=1) == 1)
        chance[exact] = np.where(counts > 0, expit(np.sign(ones - zeros) * total * _LN2), chance)[exact]
        evidence[exact] = total[exact, 0] * _LN2 + np.log(_NOISELESS)
    order = 1 / np.arange(1, len(zeros) + 1)
    signal = expit(evidence + np.log(_SIGNAL * order / order.sum()))
    error = 1 / np.sqrt(1 + 2 * np.maximum(evidence, 0))  # an effect of z standard errors gives z^2 / 2 nats
    odds = _logit(0.5 + signal[:, None] * (chance - 0.5))
    return Belief(signal, counts / total, odds, _logit(chance), error, gaussian, hint)


def _shift_evidence(zeros: Floats, ones: Floats, centres: Floats) -> Floats:
    """By head, the log likelihood ratio for a shift of the score by the bit, from the scores themselves.

    A bit can show ln 2 nats at most, so the bits need a dozen slots to show even a gross leak. A shift that
    dwarfs the noise shows in four.
    """
    counts = zeros + ones
    slots = counts.sum(axis=1)
    offsets = centres - (counts * centres).sum(axis=1, keepdims=True) / slots[:, None]
    balance = zeros.sum(axis=1) * ones.sum(axis=1) / slots
    explained = (ones * offsets).sum(axis=1) ** 2 / (balance * (counts * offsets**2).sum(axis=1) + 1e-300)
    explained *= balance > 0
    # Under fair bits the share of the variance that they explain has a beta distribution.
    return -np.maximum(slots - 2, 0) / 2 * np.log(np.maximum(1 - explained, _LEAST_UNEXPLAINED))


def _average(zeros: Floats, ones: Floats, centres: Floats, ranks: Floats, atoms: Bits) -> tuple[Floats, ...]:
    """Bayesian model averaging.

    Returns each bin's chance of a 1, the log Bayes factor against fair bits, and the Gaussian models' weight.
    """
    slots, (lines, shape) = (zeros + ones).sum(axis=1), _noise_models(zeros, ones, centres, ranks)
    most = np.log1p(slots)[:, None] + _BEYOND_DATA
    lines = np.clip(lines, -most, most)
    gains = np.maximum(_gain(zeros, ones, expit(lines)).sum(axis=-1), -1e6)
    tree_evidence, tree = _tree(zeros, ones)
    evidence = np.concatenate([_evidence(gains, _PARAMETERS), tree_evidence[None]]) + _log_prior(shape, slots)
    overall = np.logaddexp.reduce(evidence, axis=0)
    chances = np.concatenate([expit(lines * _shrinkage(gains)[..., None]), tree[None]])
    weights = np.exp(evidence - overall)
    chance, surprise = _mend(zeros, ones, (weights[..., None] * chances).sum(axis=0), atoms)
    return chance, overall + surprise, weights[_GAUSSIAN].sum(axis=0)


def _log_prior(shape: Floats, slots: Floats) -> Floats:
    """By model and head, given the shape of the scores.

    The bits of a weak leak take thousands of slots to tell Gaussian from Laplace noise, and the two disagree
    most in the tails, where the bets are. The scores themselves tell them apart in a hundred.
    """
    variance = _SHAPE_VARIANCES / slots + _SHAPE_BLUR**2
    density = np.exp(-((shape - _SHAPES) ** 2) / (2 * variance)) / np.sqrt(2 * np.pi * variance)
    fit = _OTHER_SHAPE + (1 - _OTHER_SHAPE) * _SHAPE_RANGE * density
    prior = _PRIOR * np.concatenate([fit, fit, np.ones_like(fit)])
    return np.log(prior / prior.sum(axis=0))


def _ranks(counts: Floats) -> Floats:
    """Each bin's mid-rank, as a share of the slots. Outliers hide no shift in these (Wilcoxon)."""
    return (counts.cumsum(axis=1) - counts / 2) / counts.sum(axis=1, keepdims=True)


def _logit(chance: Floats) -> Floats:
    chance = np.minimum(np.maximum(chance, 1e-12), 1 - 1e-12)
    return np.log(chance / (1 - chance))


def _gain(zeros: Floats, ones: Floats, chance: Floats) -> Floats:
    """How much likelier the counts are at this chance of a 1 than under a fair coin, in nats."""
    return ones * np.log(2 * chance + 1e-300) + zeros * np.log(2 - 2 * chance + 1e-300)


def _evidence(gain: Floats, parameters: Floats | int = 1) -> Floats:
    """A fitted model's log Bayes factor, roughly, under a prior that is even in the log of the effect.

    This is Laplace's approximation (Kass and Raftery, "Bayes Factors"): a parameter that is known to a
    relative error of 1 / z costs ln z, and about a nat for the prior's width.
    """
    return gain - parameters * (1 + 0.5 * np.log1p(2 * np.maximum(gain, 0)))


def _shrinkage(gain: Floats) -> Floats:
    """The share of a fitted effect that is likely to be real: z^2 / (z^2 + 1), with z^2 = 2 * gain."""
    gain = np.maximum(gain, 0)
    return gain / (gain + 0.5)


def _noise_models(zeros: Floats, ones: Floats, x: Floats, ranks: Floats) -> tuple[Floats, Floats]:
    """Log-odds by model, head and bin, from the two bits' locations and spreads; and each head's shape.

    They are differences of negative log densities: (x - mean)^2 / (2 variance) + ln(variance) / 2 for
    Gaussian noise, and |x - median| / scale + ln(scale) for Laplace noise. Ranks are treated as Gaussian.
    """
    both = zeros + ones
    # A tenth of a slot like the whole sample keeps a bit that has not yet come up from dividing by zero.
    counts = np.stack([zeros, ones]) + 0.1 * both / both.sum(axis=1, keepdims=True) * (both.sum() < 1e3)
    counts += 1e-9 * both
    sizes = counts.sum(axis=-1, keepdims=True)
    shares, portion = counts / sizes, sizes / sizes.sum(axis=0)
    square, rank_square = ((each - (shares * each).sum(axis=-1, keepdims=True)) ** 2 for each in (x, ranks))
    # The median, taken as the mean of the middle fifth so that it moves smoothly across bins.
    middle = np.diff(np.clip(shares.cumsum(axis=-1), 0.4, 0.6), prepend=0.4) / 0.2
    distance = np.abs(x - (middle * x).sum(axis=-1, keepdims=True))
    losses, powers = np.stack([square, distance, rank_square]), np.array([2, 1, 2])[:, None, None, None]
    spreads = (shares * losses).sum(axis=-1, keepdims=True) + 1e-8**powers
    pooled = (portion * spreads).sum(axis=1, keepdims=True)
    spreads = (sizes * spreads + pooled) / (sizes + 1)  # one slot's worth of the pooled spread
    costs = np.concatenate([((losses / spreads + np.log(spreads)) / powers)[:2], losses / pooled / powers])
    return costs[:, 0] - costs[:, 1], np.log(pooled[1] / np.sqrt(pooled[0])).ravel()


def _rate(zeros: Floats, ones: Floats) -> tuple[Floats, Floats]:
    """For counts with one chance of a 1: the gain at the best chance, and the chance to expect next."""
    total = zeros + ones + 1e-300
    gain = _gain(zeros, ones, ones / total)
    added = np.where(zeros * ones > 0, _PSEUDOCOUNT, _ONE_SIDED_PSEUDOCOUNT)
    return gain, (ones + added) / (total + 2 * added)


def _tree(zeros: Floats, ones: Floats) -> tuple[Floats, Floats]:
    """The evidence and chances of an average over all ways to halve the bins into runs of one chance each.

    The recursion is that of "The Context-Tree Weighting Method": a node is kept whole or split, with prior
    one half each. A run that is kept whole is fair or biased, again with prior one half each.
    """
    levels = [np.stack([zeros, ones])]
    while levels[-1].shape[-1] > 1:
        levels.append(levels[-1][..., ::2] + levels[-1][..., 1::2])
    counts = np.concatenate(levels, axis=-1)
    gain, chance = _rate(*counts)
    biased = np.where(counts.any(axis=0), _evidence(gain), 0)
    biased[:, -1] = -np.inf  # the bits are fair, taken all together
    whole = np.logaddexp(biased, 0) - _LN2
    chance = 0.5 + expit(biased) * (chance - 0.5)
    starts = np.cumsum([0] + [level.shape[-1] for level in levels])
    evidence, mixed = whole[:, : starts[1]], chance[:, : starts[1]]
    for depth in range(1, len(levels)):
        nodes = slice(starts[depth], starts[depth + 1])
        # The root always splits: with no split there is no signal.
        stay = whole[:, nodes] if depth < len(levels) - 1 else np.full((len(zeros), 1), -np.inf)
        both = np.logaddexp(stay, evidence[:, ::2] + evidence[:, 1::2])
        mixed = mixed.reshape(len(zeros), -1, 2**depth)
        mixed = mixed + np.exp(stay - both)[..., None] * (chance[:, nodes, None] - mixed)
        evidence = both - _LN2
    return evidence[:, 0] + _LN2, mixed.reshape(zeros.shape)


def _mend(zeros: Floats, ones: Floats, chance: Floats, atoms: Bits) -> tuple[Floats, Floats]:
    """Give the low tail and the high tail that `chance` fits worst, and each bin, a rate of their own.

    Each gets it as far as the counts call for it. Also returns the evidence that this adds.
    """
    parts = np.stack([zeros, ones, _gain(zeros, ones, chance)])
    runs = np.stack([parts.cumsum(axis=-1), parts[..., ::-1].cumsum(axis=-1)[..., ::-1], parts], axis=1)
    gain, own = _rate(runs[0], runs[1])
    against = np.where(atoms, _AGAINST_AN_ATOM * atoms.sum(axis=1, keepdims=True), _AGAINST_A_BIN)
    evidence = _evidence(gain - runs[2]) - np.log(np.broadcast_arrays(*[_AGAINST_A_TAIL] * 2, against))
    worst, bins = evidence[:2].argmax(axis=-1)[..., None], np.arange(zeros.shape[1])
    weights, rates = (np.take_along_axis(each[:2], worst, -1) for each in (expit(evidence), own))
    for inside, weight, rate in zip([bins <= worst[0], bins >= worst[1]], weights, rates, strict=True):
        chance = chance + inside * weight * (rate - chance)
    return chance + expit(evidence[2]) * (own[2] - chance), np.logaddexp(evidence.max(axis=(0, 2)), 0)


def best_head(belief: Belief, guesses: float, claimed: float = np.inf) -> int:
    """The head that would soonest refute the `claimed` privacy loss, if any would in this many guesses.

    Otherwise it is the one that would refute the largest loss. The best of many heads has been lucky, so the
    first, which needs no training, gets the benefit of a standard error.
    """
    if len(belief.signal) == 1 or not belief.signal.any():
        return 0
    odds, losses = np.abs(belief.odds), np.append(_LOSSES, min(claimed, HUGE))
    odds[0] *= 1 + belief.error[0]
    right = expit(odds)
    # The growth of a Kelly bet is the divergence of its chance from the most that the loss allows.
    growth = (right * odds - np.logaddexp(odds, 0))[..., None] - right[..., None] * losses
    growth = np.where(odds[..., None] > losses, growth + np.logaddexp(losses, 0), 0)
    expected = guesses * np.einsum("hb,hbl->hl", belief.mass, growth)
    if (worth := belief.signal * expected[:, -1]).max() < _NATS_FOR_CLAIM:
        # Each loss counts by how likely it is to be refuted. The small term breaks ties by signal.
        worth = belief.signal * ((expected / (expected + _ENOUGH_NATS))[:, :-1] @ _LOSSES + 1e-6)
    worth[0] *= _FIRST_HEAD
    return int(worth.argmax())
