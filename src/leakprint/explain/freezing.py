"""Freezes the attack that won: its inputs as they are, and its score as an explicit rule where one fits."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from leakprint.arrays import expit
from leakprint.claims import Claim
from leakprint.domains import Floats
from leakprint.errors import UsageError
from leakprint.explain.sampling import Sample, Sampler
from leakprint.explain.statistics import Statistic, shape_of, weighted, with_article
from leakprint.explain.thresholds import separation
from leakprint.outcome import Scores
from leakprint.scoring.formulas import Formula
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.summary import summary_in
from leakprint.storage.saving import encode
from leakprint.witness import FrozenAttack, Learned, Linear, Winner, apply_rule, finite_scores

# The scores that a frozen attack keeps, and the most weights and numbers of a linear rule: a file of 4 MB.
_SCORES, _MAX_WEIGHTS, _MAX_WIDTH = 8192, 2**21, 2**13
# The most characters in a formula that is of use to a reader, and in one that is quick to work out.
_MAX_FORMULA, _QUICK_FORMULA = 800, 60
# An explicit rule must keep this share of the decoder's z-score, which costs a replay 15% more calls at most.
_KEPT = 0.93
# A decoder is linear if its scores bend by less than this share of their spread.
_BEND = 0.2
# The scores are known well enough after this many calls, once they reach a z-score in this range.
_MIN_CALLS, _LEAST_Z, _AMPLE_Z = 16, 10, 25
# The share of the explanation's calls for the sample. Many slots give many scores in each call.
_SHARE_ONE_SLOT, _SHARE_MANY_SLOTS = 0.3, 0.1
# A score that has a formula gives the witness its code, which is worth this many standard errors.
_PLAIN = 1.5
# The bins of the report's charts.
_BINS = 64


def score(winner: Winner, outputs: Outputs) -> Floats:
    """The scores that the attack bet on, by call and slot; zeros if the referee computed them."""
    if not winner.decoders:
        return np.zeros((len(outputs), winner.layout.count))
    return finite_scores(winner.decoders[winner.decoder].score(outputs)[winner.head])


def observe(winner: Winner, sampler: Sampler) -> Sample:
    """Calls of the attack, until its scores are known well. If few may be made, the audit's own serve."""
    part = _SHARE_ONE_SLOT if winner.layout.count == 1 else _SHARE_MANY_SLOTS
    if winner.recent and sampler.shortage and len(winner.recent[1]) >= max(sampler.share(part), 2):
        return Sample(*winner.recent)
    for sample in sampler.doubling(winner.layout, sampler.draw(winner.layout, 4), part):
        z, size = separation(score(winner, sample.outputs), sample.bits), sample.bits.size
        # Scores that never err have a z-score of about 1.5 times the root of their number.
        clear = size >= _SCORES or z > np.clip(np.sqrt(size), _LEAST_Z, _AMPLE_Z)
        if not winner.decoders or (len(sample.bits) >= _MIN_CALLS and clear):
            break
    return sample


def reconsidered(winner: Winner, sample: Sample, claim: Claim) -> Winner:
    """The attack with its best head: another must be a standard error better than its own, or be plainer."""
    merits = {}
    for place, decoder in enumerate(winner.decoders):
        for head, scores in enumerate(finite_scores(decoder.score(sample.outputs))):
            z = max(separation(scores, sample.bits, claim, winner.steps), 0)
            own, plain = (place, head) == (winner.decoder, winner.head), z > 1 and decoder.expression(head)
            merits[place, head] = z + own + _PLAIN * bool(plain)
    place, head = max(merits, key=merits.__getitem__, default=(0, 0))
    return replace(winner, decoder=place, head=head)


def freeze(winner: Winner, sample: Sample | None, claim: Claim) -> FrozenAttack:
    """The attack as a witness keeps it."""
    words = winner.decoders[winner.decoder].describe(winner.head) if winner.decoders else winner.score
    scores, bits, rule = np.zeros(0), np.zeros(0, bool), None
    if sample is not None and winner.decoders:
        scores, bits = score(winner, sample.outputs), sample.bits
        apart, breach = separation(scores, bits), separation(scores, bits, claim, winner.steps)
        for explicit in _explicit_rules(winner, sample.outputs, scores):
            own = apply_rule(explicit, sample.outputs)
            as_clear = separation(own, bits) >= _KEPT * apart
            if as_clear and separation(own, bits, claim, winner.steps) + 3 >= _KEPT * (breach + 3):
                scores, rule = own, explicit
                break
    kept = np.linspace(0, bits.size - 1, min(bits.size, _SCORES)).astype(int)
    attack = winner.name, winner.layout, winner.steps, rule or _learned(winner, sample), words
    outputs = (sample or winner.recent or [()])[0]
    options = winner.floats, winner.batched, any(summary_in(output) is not None for output in outputs)
    return FrozenAttack(*attack, scores.ravel()[kept], bits.ravel()[kept], *options)


def _explicit_rules(winner: Winner, outputs: Outputs, scores: Floats) -> Iterator[str | Linear]:
    formula = winner.decoders[winner.decoder].expression(winner.head) if winner.layout.count == 1 else None
    with suppress(UsageError):  # a user's decoder may write what is no formula
        if formula is not None and len(formula) <= _MAX_FORMULA and Formula(formula):
            yield formula
    shape, width = shape_of(outputs), outputs.width
    if 0 < width == np.prod(shape) <= min(_MAX_WIDTH, _MAX_WEIGHTS // winner.layout.count):
        usable = np.isfinite(numbers := outputs.numbers(width)).all(axis=1)
        if usable.sum() > 1 and (rule := _linear(winner, shape, numbers[usable], scores[usable])):
            yield rule


def _linear(winner: Winner, shape: tuple[int, ...], numbers: Floats, scores: Floats) -> Linear | None:
    """The decoder's slope along each of the output's numbers, if it is close to linear in them."""
    from scipy.sparse.linalg import lsqr

    def at(rows: Floats) -> Floats:
        return score(winner, Outputs(rows.reshape(len(rows), *shape)))

    centre, width = numbers.mean(axis=0), numbers.shape[1]
    rest, step = at(centre[None]), max(float(np.std(numbers - centre)), 1e-300) / 4
    if not np.std(at((numbers[:64] + centre) / 2) - (scores[:64] + rest) / 2) <= _BEND * np.std(scores):
        return None
    blocks = (np.eye(min(256, width - start), width, start) for start in range(0, width, 256))
    weights = np.concatenate([at(centre + step * block) - rest for block in blocks]).T / step
    if not (largest := np.abs(weights).max()) > 0:
        return None
    # The centre moves to where every slot's score is as near the decoder's own as it can be.
    centre = centre - lsqr(weights / largest, rest[0] / largest, iter_lim=20)[0]
    return Linear((weights / largest).astype(np.float16), centre)


def _learned(winner: Winner, sample: Sample | None) -> Learned:
    decoder, state, check = winner.decoders[winner.decoder] if winner.decoders else None, None, None
    if decoder is not None:
        decoder.trim()
    with suppress(UsageError):  # the user's own decoder may have learned anything
        state = decoder and encode(decoder.state())
        if decoder is not None and sample is not None:
            first = sample.outputs.first(max(1, min(4, _SCORES // (sample.outputs.width + 1))))
            outputs = [_repetitive(output) for output in first]
            check = encode((outputs, score(winner, Outputs(outputs))))
    return Learned(winner.lineage, winner.key, winner.decoder, winner.head, state, check, decoder)


def _repetitive(output: Any) -> Any:
    """A large array as its start over and over, which tests a decoder as well and takes no room in a file."""
    large = isinstance(output, np.ndarray) and output.size > _SCORES
    return np.resize(output.ravel()[:251], output.shape) if large else output  # a prime fits no shape


def slot_statistics(winner: Winner, frozen: FrozenAttack, slot: int, outputs: Outputs) -> list[Statistic]:
    """One slot's score as statistics: in a plain form if it has one, and as the decoder gives it."""
    words = with_article(frozen.score)
    words = words if words.startswith(("the ", "output", "whether ")) else f"the attack's score ({words})"
    own = Statistic(words, lambda outputs: score(winner, outputs)[:, slot], kind="score")
    if isinstance(frozen.rule, str):
        # The decoder is far quicker than a long formula, where the two agree.
        agree = np.allclose((formula := Formula(frozen.rule))(outputs), own.read(outputs), 1e-12, 0)
        quick = own.read if agree and len(frozen.rule) > _QUICK_FORMULA else formula
        return [replace(own, read=quick, formula=frozen.rule)]
    if isinstance(frozen.rule, Linear):
        return [*filter(None, [weighted(frozen.rule.weights[slot].astype(float), shape_of(outputs))]), own]
    return [own] if winner.decoders else []


def histogram(label: str, attack: FrozenAttack) -> Scores:
    """A frozen attack's sample for the report, in bins that narrow toward the tails."""
    scores = attack.bounded(attack.scores)
    distinct, reach = np.unique(scores), np.log(len(scores))
    cuts = np.quantile(scores, expit(np.linspace(-reach, reach, _BINS - 1)), method="lower")
    # Each edge lies between two scores, so that a score which repeats has a bin of its own.
    above = np.unique(np.searchsorted(distinct, cuts, "right").clip(0, len(distinct) - 1))
    edges = distinct[above] / 2 + distinct[np.maximum(above - 1, 0)] / 2
    sides = (np.searchsorted(edges, scores[attack.bits == bit], "right") for bit in (False, True))
    zeros, ones = (tuple(map(float, np.bincount(side, minlength=len(edges) + 1))) for side in sides)
    return Scores(label, attack.steps, tuple(edges.tolist()), zeros, ones)
