"""Asks whether the noise would be enough under another neighbour relation, by legal inputs alone."""

import math
from contextlib import suppress
from functools import partial
from itertools import product

import numpy as np

from leakprint.domains import Floats
from leakprint.errors import UsageError
from leakprint.explain.events import PairTrial
from leakprint.explain.noise import Effects, Factor, Scored
from leakprint.explain.sampling import Sample, Sampler
from leakprint.referee.layout import FIXED, Layout

# A factor up to this, less two standard errors, may well be 1. The length of a few noisy shifts is less sure.
_ENOUGH, _LENGTH_ERROR = 1.08, 1.15
# The share of the explanation's calls for one other pair, and the standard errors in a shift that is allowed.
_SHARE, _PRECISION = 0.15, 10


def other_relation(sampler: Sampler, trial: PairTrial, factor: Factor, scored: Scored) -> str | None:
    """The relation under which the noise seems enough, if it is `factor` short in `scored`."""
    traits, pair, numbers = sampler.task.traits, trial.pair, trial.columns.numbers
    if traits.neighbors is None or pair.own.sum() != 1 or not len(numbers):
        return None
    # The largest part of the witness's shift that the noise would cover.
    covered = _ENOUGH / max(factor.value - 2 * factor.error, 0.9 * factor.value)
    own, replaced = pair.values[:, pair.own][pair.present[:, pair.own]], traits.neighbors == "replace"
    if replaced and len(numbers) > pair.width:
        # In a histogram what falls is the old row leaving its cells, and what rises is the new one arriving.
        shifts = Effects.of(numbers, trial.sample.bits[:, 0], moving=True).size
        legs = [shifts.clip(max=0), shifts.clip(min=0), _LENGTH_ERROR * covered * shifts]
        fall, rise, allowed = np.linalg.norm(legs, 1 if sampler.claim.is_pure else 2, axis=1)
        return "add-remove" if 0 < max(fall, rise) <= allowed else None
    if traits.ends is None or len(numbers) > pair.width:
        return None
    holds, (low, high) = partial(_holds, sampler, scored, covered), traits.ends
    # Two steps by way of zeros span the whole shift, so one of them spans at least half.
    # A pair with a row of zeros is one such step already, and shows the leak under that relation too.
    if replaced and covered >= 0.5 and own.any(axis=1).all():
        zeros = np.zeros(pair.width)
        return "zero-out (or add-remove)" if holds(zeros, None) and holds(None, zeros) else None
    # A replacement moves a row between the domain's ends, or between one of those and the witness's row.
    moves = [(low, high), *product((low, high), own[((low < own) & (own < high)).all(axis=1)])]
    return "replace" if not replaced and pair.width == 1 and all(holds(*move) for move in moves) else None


def _holds(sampler: Sampler, scored: Scored, covered: float, *rows: Floats | None) -> bool:
    """Whether the noise covers the shift if `rows` replace each slot's options, in calls enough to tell."""

    def shift(sample: Sample) -> float:
        scores = scored.score(sample.outputs).reshape(1, -1)
        return abs(float(Effects.of(scores, sample.bits.ravel()).size[0]))

    layout, allowed = scored.layout, covered * shift(scored.sample)
    needed = max((2 * _PRECISION / max(allowed, 1e-6)) ** 2, 64) / layout.count
    values, options = layout.values.reshape(len(layout.values), -1), [layout.zero, layout.one]
    for bit, row in enumerate(rows):
        if row is not None:
            options[bit] = np.where(layout.slots == FIXED, options[bit], len(values))
            values = np.vstack([values, row])
    with suppress(UsageError):  # such rows may not be legal
        if (calls := min(max(int(needed), 4), sampler.share(_SHARE))) >= max(needed / 2, 4):
            sample = sampler.draw(Layout(values, options[0], options[1], layout.slots), calls)
            return shift(sample) - 1.5 / math.sqrt(sample.bits.size) <= allowed
    return False
