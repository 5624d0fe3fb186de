"""Numbers that can be read from an output, each with its meaning: the raw material of a witness's event."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from leakprint.arrays import HUGE
from leakprint.domains import Floats
from leakprint.errors import UsageError
from leakprint.explain.thresholds import best_thresholds
from leakprint.referee.layout import Bits
from leakprint.scoring.fields import find_fields
from leakprint.scoring.formulas import Formula
from leakprint.scoring.outputs import NUMBERS, Outputs, Raised, flatten
from leakprint.scoring.summary import summary_in
from leakprint.scoring.text import BLANK
from leakprint.scoring.vocabulary import AMOUNTS, CHECKSUM, Vocabulary
from leakprint.strategies.pairs import Pair

# The most numbers that a formula spells out, and the most terms that it names one by one.
_MAX_SPELLED, _MAX_TERMS = 64, 4
# Weights below this share of the largest are a fit's noise.
_NEGLIGIBLE = 0.02
# The most values that are sorted in a search for the most telling column.
_MAX_SCREENED = 2**18
# The share of its z-score that a statistic loses for being hard to read: for a long formula, for having words
# alone, and for being a decoder's score. A formula's loss grows from `_SHORT` characters to `_LONG`.
_LONG_FORMULA, _IN_WORDS, _LEARNED, _SHORT, _LONG = 0.12, 0.15, 0.25, 30, 120
# Two numbers share a draw if at most this share of their noise is left in their difference. That is judged on
# this many calls, and only of numbers that took over this many values, since others agree by chance.
_CANCELLED, _TWIN_CALLS, _TWIN_VALUES = 1e-7, 32, 5
# Of the values that a statistic takes again and again, this many are tried as events of their own.
_MAX_ATOMS = 4
# So many of a place's commonest labels are tried.
_MAX_LABELS = 64
# The kinds of column that a diagnosis tells apart. Any other is a "number" to it.
_KINDS = ("key", "label", "object", "length", "place")
# Views of an array whose sign is arbitrary, or whose rows come in any order, and its dimensions for each.
_VIEWS: tuple[tuple[str, str, Callable[[Floats], Floats], tuple[int, ...]], ...] = (
    ("the size of output[{}]", "abs(out[{}])", np.abs, (1, 2)),
    ("output[{}], once each column is sorted", "np.sort(out, axis=0)[{}]", lambda x: np.sort(x, 1), (2,)),
)


@dataclass(frozen=True, eq=False)
class Statistic:
    """`read` gives a number for each output, or NaN. `words` that start with "whether" mean a 0 or a 1.

    `kind` is "number", one of `_KINDS`, one of those in `forms`, or "score" for a decoder's.
    If it was picked by the very calls that it is then judged on, `rivals` is from how many.
    """

    words: str
    read: Callable[[Outputs], Floats]
    formula: str | None = None
    kind: str = "number"
    rivals: int = 0

    @property
    def penalty(self) -> float:
        """The share of its z-score that it loses for being hard to read."""
        if self.formula is None:
            return _IN_WORDS if self.rivals else _LEARNED
        return float(np.interp(len(self.formula), [_SHORT, _LONG], [0, _LONG_FORMULA]))


def written(words: str, formula: str, kind: str = "number", rivals: int = 0) -> Statistic:
    """The statistic that a formula defines."""
    return Statistic(words, Formula(formula), formula, kind, rivals)


def with_article(words: str) -> str:
    """The reader's words, with "the output" for a bare "output"."""
    return re.sub(r"(?<!the )(?<!')\boutput\b(?![\[.])", "the output", words)


def weighted(weights: Floats, shape: tuple[int, ...]) -> Statistic | None:
    """The sum of the numbers of an array of this `shape` with these `weights`, if it can be put briefly."""
    weights = np.nan_to_num(weights / max(np.abs(weights).max(), 1e-300)).round(3)
    if not shape or not len(used := np.flatnonzero(np.abs(weights) > _NEGLIGIBLE)):
        return None
    weights = weights * np.sign(weights[used[-1]])
    if len(used) <= _MAX_TERMS:
        places = (_place(index, shape) for index in used.tolist())
        terms = (f"{weight:g} * out[{place}]" for weight, place in zip(weights[used], places, strict=True))
        cells = [term.replace("-1 * ", "-").removeprefix("1 * ") for term in terms]
        formula = " + ".join(cells[::-1]).replace("+ -", "- ")
        # Without `float`, pasted code would fail on booleans, and wrap around on small integers.
        code = re.sub(r"out\[.*?\]", r"float(\g<0>)", formula) if len(cells) > 1 else formula
        return written(formula.replace("out", "output"), code)
    if (weights == 1).all():
        return written("the sum of the output", "np.sum(out)")
    start, stop = used[0], used[-1] + 1
    formula = f"np.dot(np.ravel(out)[{start}:{stop}], {(weights[start:stop][:_MAX_SPELLED] + 0).tolist()})"
    return written("a weighted sum of the output", formula) if stop - start <= _MAX_SPELLED else None


def _place(index: int, shape: tuple[int, ...]) -> str:
    return ", ".join(map(str, np.unravel_index(index, shape)))


def shape_of(outputs: Outputs) -> tuple[int, ...]:
    """The shape of the first output that is an array or a list of numbers; () if none is.

    A table's summary does not count: its numbers are unlike each other, and a sum of them reads badly.
    """
    if any(summary_in(output) is not None for output in outputs.first(1)):
        return ()
    lists = (out for out in outputs if isinstance(out, tuple) and out and NUMBERS.issuperset(map(type, out)))
    return np.shape(next(chain[Any]((out for out in outputs if isinstance(out, np.ndarray)), lists), 0))


class Columns:
    """The reader's `values` of some outputs, by column and call, and each column's kind and part."""

    def __init__(self, outputs: Outputs) -> None:
        self._vocabulary, found = Vocabulary(), outputs.shared(find_fields)
        self._vocabulary.extend(found)
        self._labels = found.labels
        self.values, self.parts = self._vocabulary.table(found).T, self._vocabulary.parts
        self.kinds, fields = self._vocabulary.kinds, self._vocabulary.fields
        # The reader also takes a list's items for keys. Only those of a list of names alone are.
        for ((kind, path, _), key), column in self._vocabulary.named.items():
            names = isinstance(key, str) and ("numbers", path, "") not in fields
            if kind == "key" and not (names or {("place", path, ""), ("members", path, "")} & fields):
                self.kinds[column] = "label"
        # In an output such as (centre, radius), NaN holds the place of the item that is no number.
        self.numeric = np.isin(self.kinds, (*AMOUNTS, "members")) & ~np.isnan(self.values).all(axis=1)
        self.numbers = self.values[self.numeric]

    def words(self, feature: int) -> str:
        """What a column is, or a summary of several."""
        return with_article(self._vocabulary.words(feature))

    def telling(self, bits: Bits) -> Iterator[Statistic]:
        """Of each kind of column, and of the reader's summaries, the one that best tells the bits apart."""
        kinds = dict.fromkeys(["key", "label", *AMOUNTS, *self.kinds.tolist()])  # the plainest first
        groups = [(kind, np.flatnonzero(self.kinds == kind)) for kind in kinds]
        for kind, features in [*groups, ("number", np.array(self._vocabulary.derived, int))]:
            values, told = self._take(self.values.T, features), kind if kind in _KINDS else "number"
            if (values != values[:, :1]).any():
                with suppress(UsageError):  # a key such as NaN cannot be written in a formula
                    at = _most_telling(values, bits)
                    statistic = self._statistic(int(features[at]), told, len(features))
                    yield self._one_label(statistic, values[at], bits) if kind == "codes" else statistic

    def _one_label(self, checksum: Statistic, values: Floats, bits: Bits) -> Statistic:
        """Whether a label is the one that best tells the bits apart, as a checksum's size means nothing."""
        codes = [code for code, _ in Counter(values[~np.isnan(values)].tolist()).most_common(_MAX_LABELS)]
        code = int(codes[_most_telling(np.equal.outer(codes, values) * 1.0, bits)])
        place, label = checksum.words.removeprefix(CHECKSUM), self._labels[code].replace(BLANK, "...")
        words, formula = f"whether {place} is {label!r}", f"{checksum.formula} == {code}"
        return written(words, formula, checksum.kind, checksum.rivals * len(codes))

    def _take(self, table: Floats, features: Any) -> Floats:
        return np.where((values := self._vocabulary.take(table, features)) == -HUGE, np.nan, values)

    def _statistic(self, feature: int, kind: str, rivals: int) -> Statistic:
        vocabulary, words, formula = self._vocabulary, self.words(feature), self._vocabulary.code(feature)
        if feature >= 0:
            formula = formula or "field(out, {!r}, {!r})".format(*vocabulary.locate(feature))
            return written(words, formula, kind, rivals)

        def read(outputs: Outputs) -> Floats:
            return self._take(vocabulary.table(outputs.shared(find_fields)), [feature])[0]

        return Statistic(words, read, formula, kind, rivals)


def _most_telling(values: Floats, bits: Bits) -> int:
    """The row that best tells the bits apart; at a tie, that which moves most for its noise."""
    first, second = np.nan_to_num(values[:, bits]), np.nan_to_num(values[:, ~bits])
    moved = np.abs(first.mean(axis=1) - second.mean(axis=1))
    effect = np.nan_to_num(moved / (first.std(axis=1) + second.std(axis=1) + 1e-6 * moved))
    rows = np.argsort(-effect.round(6), kind="stable")[: max(8, _MAX_SCREENED // len(bits))]
    return int(rows[best_thresholds(values[rows], bits).z.argmax()])


def forms(outputs: Outputs) -> Iterator[Statistic]:
    """Whether a call raised, returned nothing, or returned a NaN or an infinity."""
    for name in sorted({error.name for error in outputs.raised}):
        yield written(f"whether {name} is raised", f"raised == {name!r}", "raised")
    if any(output is None for output in outputs):
        yield written("whether the output is None", "out is None", "none")
    if 0 in _finite(outputs):
        yield Statistic("whether the output is finite", _finite, "np.all(np.isfinite(out))", "finite")


def _finite(outputs: Outputs) -> Floats:
    return np.array([np.nan if type(x) is Raised else np.isfinite(flatten(x)).all() * 1.0 for x in outputs])


def sums(pair: Pair, outputs: Outputs, bits: Bits) -> Iterator[Statistic]:
    """Weighted sums of an array: along the inputs' difference, and of two numbers whose noise cancels.

    Each is tried on the numbers and on their increments, as for a running total.
    """
    shape, change, values = shape_of(outputs), pair.change, outputs.numbers(outputs.width).T
    directions = [change.sum(axis=0)] if shape == (pair.width,) else []
    if shape in (change.shape, (change.size,)):
        directions += [change.ravel(), -np.diff(change, axis=0, append=0).ravel()]
    if len(values) == np.prod(shape) and np.isfinite(values).all():
        if found := twins(values, bits):
            directions.append(np.bincount(found, [-1, 1], len(values)))
        elif found := twins(np.diff(values, axis=0, prepend=0), bits):
            directions.append(-np.diff(np.bincount(found, [-1, 1], len(values)), append=0))
    yield from filter(None, (weighted(direction, shape) for direction in directions))


def twins(values: Floats, bits: Bits) -> tuple[int, int] | None:
    """Two rows of `values` that share their noise on one input, and whose gap is another on the other."""
    sides = [values[:, np.flatnonzero(bits == bit)[:_TWIN_CALLS]] for bit in (True, False)]
    for own, other in (sides, sides[::-1]):
        steps = np.diff(np.sort(own)) > 1e-9 * np.abs(own).max(initial=0)
        noisy = np.flatnonzero(steps.sum(axis=1) >= _TWIN_VALUES)
        # Rows that share their noise project alike on any direction, and so sort side by side.
        projected = (own[noisy] - own[noisy, :1]) @ np.cos(np.arange(own.shape[1]))
        order = noisy[np.argsort(projected, kind="stable")]
        gap, tolerance = np.diff(own[order], axis=0), _CANCELLED * np.ptp(own[order[1:]], axis=1)
        for at in sorted(np.flatnonzero(np.ptp(gap, axis=1) <= tolerance), key=np.abs(np.diff(order)).item):
            first, second = order[at : at + 2].tolist()
            if np.median(np.abs(other[second] - other[first] - gap[at, 0])) > 100 * tolerance[at]:
                return min(first, second), max(first, second)
    return None


def views(outputs: Outputs, bits: Bits) -> Iterator[Statistic]:
    """The most telling number in each view of an array."""
    for words, formula, view, dimensions in _VIEWS:
        if (table := outputs.stacked) is not None and table.ndim - 1 in dimensions and table.size:
            place = _place(_most_telling(view(table).reshape(len(table), -1).T, bits), table.shape[1:])
            yield written(words.format(place), formula.format(place), rivals=2 * table[0].size)


def derived(statistic: Statistic, values: Floats) -> Iterator[tuple[Statistic, Floats]]:
    """What no threshold on `values` can show: their distance from the median, and values that recur."""

    def of(words: str, formula: str, change: Callable[..., Floats], kind: str) -> tuple[Statistic, Floats]:
        text = statistic.formula and formula.format(statistic.formula)
        rivals = _MAX_ATOMS * (statistic.rivals + 1)
        return Statistic(words, lambda out: change(statistic.read(out)), text, kind, rivals), change(values)

    distinct, counts = np.unique(known := values[np.isfinite(values)], return_counts=True)
    if len(distinct) < 3:
        return
    if (spread := np.subtract(*np.quantile(known, [0.75, 0.25]))) > 0:
        middle = round(float(np.median(known)), -int(np.floor(np.log10(spread / 2)))) + 0.0
        words = f"the distance of {statistic.words} from {middle:.15g}"
        formula = f"abs({{}} {'-+'[middle < 0]} {abs(middle)!r})"
        yield of(words, formula, lambda x: np.abs(x - middle), statistic.kind)
    for value in distinct[np.argsort(-counts, kind="stable")[: min(_MAX_ATOMS, (counts > 2).sum())]].tolist():
        # Which of two roundings of one value comes up is a matter of low bits.
        if np.isclose(distinct, value, rtol=1e-12, atol=1e-15 * spread).sum() == 1:
            words = f"whether {statistic.words} is exactly {value:.15g}"
            yield of(
                words, f"{{}} == {value!r}", lambda x, v=value: np.where(np.isnan(x), x, x == v), "label"
            )
