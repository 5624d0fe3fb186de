"""The log-odds of a bit as a short sum of events, chosen greedily for as long as chance cannot explain them.

An event is a tail, an interval or an exact value of one feature, or a ramp between two of its values (which
is what Laplace noise calls for), perhaps within another event. Rules are plain tuples, so they can be saved.
"""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.arrays import HUGE, expit
from leakprint.domains import Floats
from leakprint.referee.layout import Bits

# A feature, a shape, and two of the feature's values. "inside" is low < x <= high, and "outside" is not;
# "equals" and "differs" compare with high; "ramp" climbs from 0 at low to 1 at high.
Factor = tuple[int, str, float, float]
# A weight, and the factors that it multiplies. With no factors it is the intercept.
Rule = tuple[float, Sequence[Factor]]

# These bound a fit's time: the events in all, those that others are sought within, the repeated values of a
# feature that get a bin each, and the bins between its tails.
_MAX_RULES, _MAX_PARENTS, _MAX_ATOMS, _MAX_BODY = 24, 3, 8, 12
# A value is an atom if it comes so many times, and in this share of the calls.
_ATOM_TIMES, _ATOM_SHARE = 3, 1 / 2000
# A tail is cut at shares that fall by a factor of three, down to this many calls.
_FEWEST_IN_TAIL = 6
# The best of n cuts has a score statistic of about 2 ln n by luck. An event must pass that by this, and by
# as much again for each event that it lies within.
_MARGIN = 4
# Intervals are many and seldom right, so they must do better than tails and ramps: one bin, and several.
_BIN_HANDICAP, _INTERVAL_HANDICAP = 1, 3
# Newton's method takes at most so many steps, none longer than this in log-odds, and ends after a short one.
_NEWTON_STEPS, _LONGEST_STEP, _SHORT_STEP = 6, 3, 0.5
_OPPOSITE = {"inside": "outside", "outside": "inside", "equals": "differs", "differs": "equals"}
# Keeps the weight of an event that is never wrong finite.
_RIDGE = 0.05


def apply_rules(rules: Sequence[Rule], values: Mapping[int, Floats], calls: int) -> Floats:
    """The log-odds for each call, from the values of the rules' features."""
    odds = np.zeros(calls)
    for weight, factors in rules:
        odds += weight * _product(factors, values)
    return odds


def features_of(rules: Sequence[Rule]) -> list[int]:
    """The features that the rules read, in order of first use."""
    return list(dict.fromkeys(factor[0] for _, factors in rules for factor in factors))


def _product(factors: Sequence[Factor], values: Mapping[int, Floats]) -> Any:
    return math.prod(_factor(values[feature], *rest) for feature, *rest in factors)  # type: ignore[arg-type]


def _factor(x: Floats, shape: str, low: float, high: float) -> Any:
    if shape == "ramp":
        return (np.clip(x, low, high) - low) / (high - low)
    holds = x == high if shape in ("equals", "differs") else (low < x) & (x <= high)
    return holds if shape in ("equals", "inside") else ~holds


def spell_rules(rules: Sequence[Rule], code: Callable[[int], str | None]) -> str | None:
    """The rules as one expression, given that of each feature. None if a feature has none."""
    names = {feature: code(feature) for feature in features_of(rules)}
    if not names or None in names.values():
        return None
    return " + ".join(
        " * ".join([repr(weight), *(_spell(str(names[factor[0]]), *factor[1:]) for factor in factors)])
        for weight, factors in rules
    )


def _spell(x: str, shape: str, low: float, high: float) -> str:
    if shape == "ramp":
        return f"np.interp(np.fmax({x}, {low!r}), [{low!r}, {high!r}], [0, 1])"
    if high == HUGE:
        x = f"np.minimum({x}, {HUGE})"
    if shape in ("equals", "differs"):
        holds = f"{x} == {high!r}"
    else:
        holds = f"{x} > {low!r}" if high == math.inf else f"{low!r} < {x} <= {high!r}"
    return f"({holds})" if shape in ("equals", "inside") else f"(not {holds})"


@lru_cache(maxsize=1)
def _shares(calls: int) -> Floats:
    """The quantiles at which a sample of this many calls is cut."""
    body = min(max(2, math.isqrt(calls) // 2), _MAX_BODY)
    tails = 3.0 ** -np.arange(3, math.log(max(calls / _FEWEST_IN_TAIL, 1), 3))
    return np.concatenate([np.arange(1, body) / body, tails, 1 - tails])


class Binned:
    """A sample of one feature, cut at quantiles, far out in the tails, and around values that repeat."""

    def __init__(self, values: Floats) -> None:
        calls = len(values)
        self.distinct, counts = np.unique(values, return_counts=True)
        atoms = np.flatnonzero(counts >= max(_ATOM_TIMES, _ATOM_SHARE * calls))
        self.atoms = atoms[np.argsort(-counts[atoms], kind="stable")[:_MAX_ATOMS]]
        self._below = np.cumsum(counts) / calls
        self._ends = self.ends(_shares(calls))
        self.cuts = self.distinct[self._ends]
        self.codes = np.searchsorted(self.cuts, values).astype(np.uint8)

    def ends(self, shares: Floats) -> NDArray[np.intp]:
        """Where, among the distinct values, bins end if they are cut at these quantiles and around atoms."""
        atoms, last = self.atoms.tolist(), len(self.distinct) - 1
        ends = {*self._below.searchsorted(shares).tolist(), *atoms, *(atom - 1 for atom in atoms)}
        return np.array(sorted(end for end in ends if 0 <= end < last), np.intp)

    def factor(self, feature: int, ramp: bool, first: int, last: int) -> Factor:
        """The event from cut `first` to cut `last`, where a cut past the end is infinity."""
        low = float(self.cuts[first])
        if last >= len(self.cuts):
            return feature, "inside", low, math.inf
        high = float(self.cuts[last])
        if ramp:
            finite = low > -HUGE and high < HUGE
            return (feature, "ramp", low, high) if finite else (feature, "inside", low, math.inf)
        return feature, "equals" if self._ends[last] - self._ends[first] == 1 else "inside", low, high


@cache
def _shapes(bins: int) -> tuple[Floats, list[tuple[bool, int, int]], Floats]:
    """Every tail, interval and ramp over these many bins: its value in each, its cuts, and a handicap."""
    codes = np.arange(bins)
    names = [
        (ramp, first, last)
        for ramp in (False, True)
        for first in range(bins - 1)
        for last in range(bins - 1 - ramp, first, -1)
    ]
    table = [
        np.clip((codes - first - 0.5) / (last - first), 0, 1) if ramp else (first < codes) & (codes <= last)
        for ramp, first, last in names
    ]
    handicap = [
        0 if ramp or last == bins - 1 else _BIN_HANDICAP if last == first + 1 else _INTERVAL_HANDICAP
        for ramp, first, last in names
    ]
    return np.array(table, float).T, names, np.array(handicap, float)


def fit_rules(values: Mapping[int, Floats], binned: Mapping[int, Binned], bits: Bits) -> list[Rule]:
    """Rules for the bits on the features in `binned`. Empty if nothing stands out."""
    live = {feature: bins for feature, bins in binned.items() if len(bins.cuts)}
    if not live:
        return []
    bar = 2 * math.log(sum(len(bins.cuts) for bins in live.values())) + _MARGIN
    events: list[tuple[Factor, ...]] = [()]
    design, weights = np.ones((1, len(bits))), np.zeros(1)
    weights, chance = _refit(design, weights, bits)
    codes = np.array([bins.codes for bins in live.values()])
    while len(events) <= _MAX_RULES:
        # The first and second derivatives of each call's log likelihood in its log-odds.
        slope, curve = bits - chance, chance * (1 - chance)
        for parent in _parents(events):
            rows = np.flatnonzero(_product(parent, values)) if parent else slice(None)
            gain, factor = _best_factor(live, codes[:, rows], slope[rows], curve[rows])
            if gain > bar + _MARGIN * len(parent) and (*parent, factor) not in events:
                break
        else:
            break
        events.append((*parent, factor))
        design = np.vstack([design, _product(events[-1], values)])
        weights, chance = _refit(design, np.append(weights, 0), bits)
    return list(zip(weights.tolist(), events, strict=True)) if len(events) > 1 else []


def _parents(events: list[tuple[Factor, ...]]) -> Iterator[tuple[Factor, ...]]:
    """Where to look for the next event: everywhere, and failing that on each side of the first few."""
    yield ()
    for *outer, (feature, shape, low, high) in events[1 : 1 + _MAX_PARENTS]:
        if shape == "ramp":
            shape, low, high = "inside", (low + high) / 2, math.inf
        for side in (shape, _OPPOSITE[shape]):
            yield (*outer, (feature, side, low, high))


def _best_factor(
    binned: Mapping[int, Binned], codes: NDArray[np.uint8], slope: Floats, curve: Floats
) -> tuple[float, Factor]:
    """The factor with the largest score statistic, and that statistic. `codes` is by feature and call."""
    size = 1 + max(len(bins.cuts) for bins in binned.values())
    table, names, handicap = _shapes(size)
    cells = (codes + size * np.arange(len(codes))[:, None]).ravel()
    slopes, curves = (
        np.bincount(cells, np.tile(each, len(codes)), size * len(codes)).reshape(-1, size)
        for each in (slope, curve)
    )
    total, mass = curve.sum() + _RIDGE, curves @ table
    lean = slopes @ table - mass * (slope.sum() / total)
    gains = lean**2 / (np.maximum(curves @ table**2 - mass**2 / total, 0) + _RIDGE) - handicap
    row, shape = np.unravel_index((gains >= gains.max() - 1e-6).argmax(), gains.shape)  # the first, at a tie
    feature = list(binned)[row]
    ramp, first, last = names[shape]
    first = min(first, len(binned[feature].cuts) - 1)
    return float(gains[row, shape]), binned[feature].factor(feature, ramp, first, last)


def _refit(design: Floats, weights: Floats, bits: Bits) -> tuple[Floats, Floats]:
    """Damped Newton steps of a ridge logistic regression. Returns the weights and the fitted chances."""
    chance = expit(weights @ design)
    for _ in range(_NEWTON_STEPS):
        hessian = (design * (chance * (1 - chance))) @ design.T + _RIDGE * np.eye(len(design))
        step = np.linalg.solve(hessian, design @ (bits - chance) - _RIDGE * weights)
        size = np.abs(step).max()
        weights = weights + step / max(1, size / _LONGEST_STEP)
        chance = expit(weights @ design)
        if size < _SHORT_STEP:
            break
    return weights, chance
