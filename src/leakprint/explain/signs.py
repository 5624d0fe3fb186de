"""What the calls on a witness show of its leak, with no more calls.

Most signs are one question: does a statistic of some kind show the leak, in values of some pattern?
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.explain.events import Event, PairTrial
from leakprint.explain.statistics import twins
from leakprint.explain.thresholds import SIGNIFICANT, best_thresholds, separation
from leakprint.referee.layout import Bits
from leakprint.scoring.outputs import Raised
from leakprint.tasks.traits import Traits

# A part of the output shows the leak if it keeps this share of the event's z-score.
_SHOWS = 0.7
# Something belongs to one input if it is this many times as frequent there.
_LOPSIDED = 8
# Discrete noise can repeat by chance, so "never varies" needs this many calls: on both inputs, or on one.
_EXACT_ON_BOTH, _EXACT_ON_ONE = 16, 100
# The other numbers explain a number if this share of its variance is left, with this many calls for each.
_UNEXPLAINED, _CALLS_A_NUMBER = 0.3, 8
# Noise is uneven if its size differs by this share, beyond chance, overall or in this share of the numbers.
_UNEVEN = 0.2

# A sign is absent (False or None), or present, perhaps with the words for where it was seen.
Sign = str | bool | np.bool_ | None
# A test of a statistic's values in the calls on a, and in those on b.
Pattern = Callable[[Floats, Floats], bool]


def constant(values: Floats) -> Bits:
    """Which rows hold one value throughout, but for the rounding of a long sum."""
    return np.asarray(np.isclose(values, values[..., :1], rtol=1e-9, atol=1e-13, equal_nan=True).all(axis=-1))


def exact(a: Floats, b: Floats) -> bool:
    """The values vary on neither input."""
    return bool(constant(a).all() and constant(b).all())


def half_exact(a: Floats, b: Floats) -> bool:
    """The values are never missing, and do not vary on one input."""
    return bool(np.isfinite([a, b]).all() and (constant(a) or constant(b)))


def lopsided(a: Floats, b: Floats) -> bool:
    """Marks of 0 or 1 are 1 on one input, and hardly ever on the other."""
    rare, common = sorted((np.nansum(a), np.nansum(b)))
    return bool(common > 0 and _LOPSIDED * rare <= common)


def one_sided(a: Floats, b: Floats) -> bool:
    """One of the two marks is hardly ever seen on one of the inputs."""
    return lopsided(a, b) or lopsided(1 - a, 1 - b)


class Signs:
    """Reads a `trial` whose `event` shows the leak with the z-score `z`. `numbers` are by column and call."""

    def __init__(self, trial: PairTrial, event: Event, traits: Traits) -> None:
        self.trial, self.event, self.traits = trial, event, traits
        self.pair, self.outputs, self.bits = trial.pair, trial.outputs, trial.bits
        self.columns, self.numbers = trial.columns, trial.columns.numbers
        self.z = separation(event.statistic.read(self.outputs), self.bits)
        self.finite = self.numbers[np.isfinite(self.numbers).all(axis=1)]

    def sides(self, values: Any) -> tuple[Floats, Floats]:
        """The calls on a, and those on b."""
        return values[..., ~self.bits], values[..., self.bits]

    def shows(self, values: Any, share: float = _SHOWS) -> bool:
        """Whether any row of `values` shows the leak, beyond luck and with this `share` of the z-score."""
        z = best_thresholds(np.reshape(values, (-1, len(self.bits))) * 1.0, self.bits).z
        luck = SIGNIFICANT - 1 + math.sqrt(math.log(len(z) or 1))
        return bool((z >= max(min(SIGNIFICANT, 0.95 * self.z), share * self.z, luck)).any())

    def showing(self, kind: str, pattern: Pattern = lambda a, b: True) -> Sign:
        """The words for a statistic of this `kind` that shows the leak, in values of this `pattern`."""
        found = ((each.words, values) for each, values in self.trial.values.items() if each.kind == kind)
        return next((words for words, x in found if pattern(*self.sides(x)) and self.shows(x)), None)

    def raising(self) -> Raised | None:
        """The exception that tells the inputs apart, from the line where it does so most."""
        if not self.showing("raised"):
            return None
        sites = [isinstance(out, Raised) and (out.name, out.file, out.line) for out in self.outputs]
        errors = {site: out for site, out in zip(sites, self.outputs, strict=True) if site}
        marks = np.array([[each == site for each in sites] for site in errors], float)
        return list[Raised](errors.values())[int(best_thresholds(marks, self.bits).z.argmax())]

    def nan_in(self) -> Sign:
        """Shrinking could not do without a NaN in the input."""
        return not np.isfinite(self.pair.values[self.pair.present]).all()

    def repeats(self) -> Sign:
        """Each input has one output. A choice of keys can be certain on these two, and yet be noisy."""
        chosen = set(self.columns.kinds) <= {"key", "length", "members"}
        return not chosen and exact(*self.sides(self.columns.values)) and self.shows(self.columns.values)

    def withheld(self) -> Sign:
        """There is an output for one input, and hardly ever for the other."""
        return self.showing("none", lambda a, b: lopsided(a, b) and lopsided(1 - a, 1 - b))

    def counts_rows(self) -> Sign:
        """Some part of the output is the number of rows, give or take a constant."""
        columns, sizes = self.columns, self.pair.present.sum(axis=1)[self.bits * 1]
        found = constant(columns.values - sizes) & (columns.numeric | (columns.kinds == "length"))
        return bool(np.ptp(sizes) and found.any()) and columns.words(int(found.argmax()))

    def output_order(self) -> Sign:
        """The outputs differ in the order of their keys or rows, and hardly otherwise."""
        if (words := self.showing("place")) and not self.shows(self.numbers):
            return words
        table = self.outputs.stacked
        # A square matrix is seldom a list of rows, and a faint leak would be lost in any sorting.
        if table is None or table.ndim != 3 or table.shape[1] == table.shape[2] or self.z < 3 * SIGNIFICANT:
            return None
        moved = sum(map(self.shows, table.transpose(1, 2, 0)))  # rows change places in pairs at least
        # Sorting blurs any leak, so what is left of it must be faint, and so must that in the rows' sum.
        unordered = np.concatenate([np.sort(table, 1), table.sum(axis=1, keepdims=True)], axis=1).T
        return moved > 1 and not self.shows(unordered, _SHOWS / 2) and "the order of the output's rows"

    def holds_row(self) -> Sign:
        """Rows of the input turn up in the output bit for bit, and a row that differs for one input alone."""
        table, rows = self.outputs.stacked, self.pair.values[self.pair.present]
        if table is None or not self.traits.unordered:
            return None
        if table.ndim == 1 and self.pair.width == 1:
            return np.isin(table, rows).all() and any(lopsided(*self.sides(table == x)) for x in {*rows.flat})
        known = {row.tobytes() for row in rows if len(row) > 1}
        held = [any(row.tobytes() in known for row in np.atleast_2d(out)) for out in table]
        return bool(np.mean(held) > 1 / _LOPSIDED)

    def shared(self) -> Sign:
        """Two noisy numbers whose difference is exact. Of running totals, the increments matter."""
        rises = np.diff(self.finite, axis=0, prepend=0)
        one_draw = len(rises) > 2 and exact(*self.sides(rises[1:]))
        return twins(rises if self.traits.cumulative and not one_draw else self.finite, self.bits) is not None

    def cycles(self) -> Sign:
        """Outputs with more digits than a float32 holds, which chance would never repeat, recur."""
        numbers = self.sides(self.numbers[:16])[0]
        precise = len(numbers) > 0 and (numbers * 2**24 % 1 > 0).all()
        return precise and 8 < np.unique(numbers, axis=1).shape[1] < 0.8 * numbers.shape[1]

    def exact_on_both(self) -> Sign:
        """A number, or a decoder's score, that shows the leak and varies on neither input."""
        enough = len(self.bits) >= _EXACT_ON_BOTH
        return enough and (self.showing("number", exact) or self.showing("score", exact))

    def exact_on_one(self) -> Sign:
        """A number that shows the leak and never varies on one input. A score may merely level off."""
        return len(self.bits) >= _EXACT_ON_ONE and self.showing("number", half_exact)

    def inherited(self) -> Sign:
        """A number that shows the leak, and is a quadratic in the output's other parts, which do not."""
        if not self.shows(self.numbers, 0) or len(self.finite) < len(self.numbers):
            return None
        at, lone = np.flatnonzero(self.columns.numeric), best_thresholds(self.numbers, self.bits).z.argmax()
        others = self.numbers[self.columns.parts[at] != self.columns.parts[at[lone]]]
        if not 0 < _CALLS_A_NUMBER * len(others) <= len(self.bits) or self.shows(others):
            return None
        for own, other in zip(self.sides(self.numbers[lone]), self.sides(others), strict=True):
            centred = (other.T - other.mean(axis=1)) / (other.std(axis=1) + 1e-300)
            terms = np.hstack([np.ones((len(own), 1)), centred, centred**2])
            left = own - terms @ np.linalg.lstsq(terms, own, rcond=None)[0]
            if left @ left / (len(own) - terms.shape[1]) < _UNEXPLAINED * own.var():
                return self.columns.words(int(at[lone]))
        return None

    def uneven(self) -> bool:
        """Whether the noise is clearly larger on one input than on the other."""
        if not len(self.finite) or len(self.bits) < 2 * _EXACT_ON_BOTH:
            return False
        a, b = (np.abs(x.T - np.median(x, axis=1)).mean(axis=0) + 1e-12 for x in self.sides(self.finite))
        excess, error = np.abs(np.log(a / b)) - _UNEVEN, 2 / math.sqrt(len(self.bits))
        return bool((excess > 4 * error).mean() >= _UNEVEN or excess.mean() > 3 * error)
