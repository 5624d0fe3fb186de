"""`from_scores`: an audit of a training run that has already been made, from its canaries' scores."""

import hashlib
import math
from dataclasses import replace
from typing import Any

import numpy as np

from leakprint.auditing import explained
from leakprint.claims import Claim
from leakprint.domains import Floats
from leakprint.engine.options import Options
from leakprint.errors import UsageError, refuse
from leakprint.referee.layout import Bits
from leakprint.result import Result
from leakprint.runners.identity import origin
from leakprint.scorefiles import read_scores
from leakprint.scoring.outputs import Outputs, plain
from leakprint.strategies.canaries import Membership, Swaps
from leakprint.tasks.canaries import Canaries

# Fair coins stray this many deviations from half about once in 500 million runs.
_MOST_DEVIATIONS = 6.0
# So many canaries are compared between runs.
_COMPARED = 4096
_BY_COINS = "each canary was included by a fair coin of its own"
_BY_HALVES = "the canaries included were a uniformly random half, or came by fair coins"
_ALWAYS = (
    "the scores were worked out without sight of which were, and no run or score was picked for its result"
)


def from_scores(scores: Any, included: Any, claim: Claim, confidence: float = 0.999) -> Result:
    """Certify a bound from a score for each canary, and whether each was `included` in training.

    Each is an array, with a row for each run if there were several, or the path of a .npy or CSV file.
    `included` may be None if one CSV file has both columns. The result's `trusted` says what it cannot check.
    A run that holds exactly half of the canaries is tested by swapping pairs of them, which gives a lower
    bound than coins do. With too little power for a verdict, `finished` is False and the bound still holds.

    >>> import leakprint as lp
    >>> rng = np.random.default_rng(0)
    >>> included = rng.random(5000) < 0.5
    >>> from_scores(included + rng.normal(0, 0.3, 5000), included, lp.DP(1.0, 1e-5)).refuted
    True
    """
    scores, included = read_scores(scores, included)
    runs = _runs(included)
    task = Canaries(runs.shape[1])
    if len(runs) > 1 and np.shape(scores := plain(scores)) != runs.shape:
        raise UsageError(f"scores must have the shape of included, {runs.shape}, got {np.shape(scores)}")
    told = [task.told(each) for each in (scores if len(runs) > 1 else [scores])]
    attacks = [Membership(task.count), Swaps(task.count)]
    session = Options(task, claim, attacks, rng=0, max_calls=len(runs), confidence=confidence).session()
    coins, swaps = session.portfolio.planted()
    halves = [abs(2 * int(bits.sum()) - task.count) <= 1 for bits in runs]
    for bits, output, half in zip(runs, told, halves, strict=True):
        session.referee.log_wealth -= math.log1p(_chance_of_half(task.count))
        bits, output = _in_pairs(bits, output) if half else (bits, output)
        session.reopen(swaps if half else coins, bits[None])
        session.tell(Outputs([output]))
    trusted = f"{_BY_HALVES if any(halves) else _BY_COINS}; {_ALWAYS}"
    return explained(
        replace(session.so_far(), trusted=trusted, untried=(), **origin(None)), session, None, False
    )


def _runs(included: Any) -> Bits:
    """Which canaries each run held."""
    allowed = "True or False (1 or 0) for each canary"
    try:
        given = np.asarray(plain(included), float)
    except (TypeError, ValueError):
        raise refuse("included", allowed, included) from None
    if given.ndim not in (1, 2) or given.size < 2:
        raise refuse("included", allowed, included)
    if len(others := np.flatnonzero(~np.isin(given, (0, 1)))):
        value = given.flat[others[0]]
        came = "is missing" if np.isnan(value) else f"is {value:g}"
        raise UsageError(f"included must be {allowed}, but value {others[0] + 1:,} of {given.size:,} {came}")
    runs: Bits = np.atleast_2d(given.squeeze()) == 1
    count = runs.shape[1]
    for held in runs.sum(axis=1):
        if abs(held - count / 2) > _MOST_DEVIATIONS * math.sqrt(count) / 2:
            raise UsageError(
                f"included must come from fair coins, or hold a random half, but has {held:,} of {count:,}. "
                "Members and non-members that were not assigned at random certify nothing"
            )
    # Two runs of coins agree in about half of the places. Far more or fewer, and they were not tossed anew.
    signs = 2 * runs[:, :_COMPARED].astype(np.float32) - 1
    likeness = max((np.abs(signs[run + 1 :] @ signs[run]).max() for run in range(len(runs) - 1)), default=0)
    if likeness > (_MOST_DEVIATIONS + 1) * math.sqrt(signs.shape[1]):
        raise UsageError("included must be drawn afresh for each run, but two of its rows follow each other")
    return runs


def _chance_of_half(count: int) -> float:
    """The chance that fair coins include exactly half, rounded either way.

    Such a run is tested in pairs, which adds at most this to the mean of the coins' own e-value.
    """
    ways = math.lgamma(count + 1) - math.lgamma(count // 2 + 1) - math.lgamma(count - count // 2 + 1)
    return (1 + count % 2) * math.exp(ways - count * math.log(2))


def _in_pairs(included: Bits, scores: Floats) -> tuple[Bits, Floats]:
    """Match members with non-members at random. Returns which of each pair is the member, and the scores.

    A uniformly random half is a random matching and a fair coin for each pair, so these bits are fair.
    """
    # Seeded by the run itself, so that its result repeats and cannot be drawn again.
    rng = np.random.default_rng(list(hashlib.sha256(included.tobytes() + scores.tobytes()).digest()))
    pairs = len(included) // 2
    outs, ins = (rng.permutation(scores[side])[:pairs] for side in (~included, included))
    bits = rng.random(pairs) < 0.5
    return bits, np.column_stack([np.where(bits, outs, ins), np.where(bits, ins, outs)]).ravel()
