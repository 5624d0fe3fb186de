"""Names the kind of a leak from how the mechanism behaves on its witness, and on a few inputs near it."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property

import numpy as np

from leakprint.claims.tradeoff import breaks, most_likely
from leakprint.explain import tables
from leakprint.explain.events import Event, PairTrial
from leakprint.explain.noise import Factor
from leakprint.explain.sampling import Sampler
from leakprint.explain.signs import Sign, Signs, exact, one_sided
from leakprint.explain.thresholds import HINT, NO_LEAK, SIGNIFICANT, separation
from leakprint.scoring.rounding import Rounding
from leakprint.strategies.pairs import Pair
from leakprint.witness import Diagnosis

# A leak is abrupt if it still shows between inputs that are this many halvings closer. Each cut is a little
# off the middle, where opposite rows would cancel.
_HALVINGS, _CUT = 14, (0.47, 0.53)
# An experiment takes this share of the explanation's calls at most, and this many at least. It is sized for
# this z-score.
_SHARE, _FEWEST, _AIM = 0.15, 32, 5
# The leak has faded on other inputs if it keeps less than this share of its z-score.
_FADED = 0.5
# A smaller factor is within its own error of 1.
_LEAST_FACTOR = 1.05


class Experiments(Signs):
    """The signs that take more calls, on other legal inputs. `factor` is the noise's shortfall, if known."""

    def __init__(
        self, trial: PairTrial, event: Event, sampler: Sampler, factor: Factor | None, floats: bool
    ) -> None:
        super().__init__(trial, event, sampler.task.traits)
        self.sampler, self.claim, self.factor, self.floats = sampler, sampler.claim, factor, floats
        self.view = sampler.space.view(trial.pair.layout)
        # The event's frequencies on the two inputs.
        self.rare, self.common = sorted(2 * count / trial.calls for count in event.counts(trial.sample))

    def _on(self, pair: Pair) -> PairTrial | None:
        """A trial on other inputs that is large enough to show the leak, if they are legal and it fits."""
        needed = max(
            _FEWEST, self.sampler.planned // _FEWEST, self.trial.calls * (_AIM / max(self.z, 1)) ** 2
        )
        calls = min(int(needed), self.sampler.share(_SHARE))
        if calls < needed / 2 or pair.steps(self.sampler.space) is None:
            return None
        return PairTrial(pair, self.sampler.draw(pair.layout, calls), self.trial.known)

    def _faded(self, calls: int) -> float:
        """The z-score in this many calls of a leak that has faded."""
        return _FADED * self.z * math.sqrt(calls / self.trial.calls)

    def unclipped(self) -> Sign:
        """Shrinking could not bring the rows into the domain."""
        return not self.sampler.space.ordinary(self.pair.layout)

    def low_bits(self) -> Sign:
        """Rounded outputs no longer break the claim, or if these did not either, differ less."""
        if not self.floats:
            return None
        (rounding := Rounding())(self.outputs)  # it learns how many digits to take off
        rest = PairTrial(
            self.pair, self.trial.sample._replace(outputs=rounding(self.outputs)), self.trial.known
        )
        breach = self.trial.z(self.claim)
        less_clear = breach >= HINT or rest.z() <= 0.9 * self.trial.z()
        return less_clear and rest.z(self.claim) <= max(HINT / 2, _FADED * breach)

    def row_order(self) -> Sign:
        """An input is told apart from itself with its rows moved on by one."""
        rows = self.pair.rows[self.pair.present.sum(axis=1).argmax()]
        # An output with an entry for each row is meant to follow their order.
        by_row = (self.columns.values[self.columns.kinds == "length"] >= len(rows) - 1).any()
        if not self.traits.unordered or by_row or len(rows) < 3:
            return None
        everywhere, turned = np.ones((2, len(rows)), bool), np.stack([rows, np.roll(rows, 1, axis=0)])
        trial = self._on(replace(self.pair, rows=turned, present=everywhere, own=everywhere[0]))
        if not trial or not (event := trial.event()) or event.z < SIGNIFICANT or not self.sampler.share(1):
            return None
        # The event was the best of many, so it has to show again.
        again = self.sampler.draw(trial.pair.layout, trial.calls)
        return breaks(NO_LEAK, event.counts(again), len(again.bits) // 2, 0.05)

    @cached_property
    def abrupt(self) -> bool:
        """The leak is as clear between inputs that all but coincide, which are found by bisection."""
        pair, sampler, gap = self.pair, self.sampler, self.common - self.rare
        calls = 2 * math.ceil(3 / max(gap, 0.01) ** 3)  # to pick the right half: 6 at a gap of 1, 48 at 0.5
        if not pair.present.all() or gap < 0.5 or sampler.share(_SHARE) < (_HALVINGS + 4) * 2 * calls:
            return False
        for _ in range(_HALVINGS):
            legs = pair.split(np.average(pair.values[:, pair.own], axis=0, weights=_CUT))
            if any(leg.steps(sampler.space) is None for leg in legs):
                return False
            pair = max(legs, key=lambda leg: np.ptp(self.event.counts(sampler.draw(leg.layout, calls))))
        outputs, bits = sampler.draw(pair.layout, max(_FEWEST, 4 * calls))
        return separation(self.event.statistic.read(outputs), bits) > max(SIGNIFICANT, self._faded(len(bits)))

    def noise_by_count(self) -> Sign:
        """The noise's size changes with how many rows are somewhere, and not with their values."""
        if not self.uneven():
            return None
        if self.traits.cumulative:
            return not self.exact_on_one()
        if self.pair.present.all() or self.pair.own.all():
            return self.abrupt
        alike = self._on(self.pair.filled(self.pair.own, self.pair.values[0, ~self.pair.own][0]))
        return alike is not None and Signs(alike, self.event, self.traits).uneven()

    def heavy_user(self) -> Sign:
        """The claim holds if the user has one row."""
        differs = self.pair.differs
        if not self.traits.unbounded_users or differs.sum() < 2:
            return None
        one_row = self._on(self.pair.quieted(differs & (np.cumsum(differs) > 1)))
        return one_row is not None and one_row.z(self.claim) <= SIGNIFICANT and f"{differs.sum():,}"

    def few_rows(self) -> Sign:
        """The leak fades with as many copies of the other rows as the task allows, and 4 at least."""
        pair, most = self.pair, self.traits.most_rows
        if pair.present.all() or pair.own.all() or 4 * len(pair.own) > most:
            return None
        copies = np.where(pair.own, 1, (most - pair.own.sum()) // (~pair.own).sum())
        many = self._on(pair.keep(np.repeat(np.arange(len(copies)), copies)))
        return many is not None and many.z() <= HINT / 2 + self._faded(many.calls)

    def unfitted(self) -> Sign:
        """The noise is uneven, and no model of it fits."""
        return self.uneven() and (self.factor is None or not self.factor.fitted)

    def impossible(self) -> Sign:
        """The event never happens on one input, and is too common on the other for the factor to explain."""
        if self.factor is None or self.rare or not _LEAST_FACTOR < self.factor.value < math.inf:
            return None
        # An event that was never seen on an input has a chance under 4 / (its calls), 98 times in 100.
        most = most_likely(self.claim, 8 / self.trial.calls, math.ceil(self.factor.value))[0]
        return bool(2 * most < self.common)

    def domain(self) -> Sign:
        """A table has a label or a range of values for one input alone."""
        return tables.from_data(self, self.view)


_E = Experiments
# The kind of leak, its sign, and the reason that is given. The first that is seen wins, so the most specific
# come first. An exception comes before them all, and too little noise is what is left.
_TABLE: tuple[tuple[str, Callable[[Experiments], Sign], str], ...] = (
    ("NaN", _E.nan_in, "it takes a NaN or an infinity in the input to show the leak"),
    ("missing clip", _E.unclipped, "it takes a row outside the domain to show the leak"),
    ("NaN", lambda e: e.showing("finite"), "{} depends on the data"),
    ("low bits", _E.low_bits, "the leak is gone once the last digits of the output are rounded off"),
    ("no noise", _E.repeats, "an input always gives the same output: no noise, or a fixed seed"),
    ("size", _E.withheld, "{} is decided by an exact count or test"),
    ("domain", _E.domain, "{} is always 0 on one input, so labels or ranges are taken from the data"),
    ("key", lambda e: e.showing("key", one_sided), "{} follows the data too closely"),
    ("size", _E.counts_rows, "{} follows the number of rows exactly"),
    ("size", lambda e: e.showing("length", exact), "{} is decided by an exact count or test"),
    ("order", _E.output_order, "{} depends on the data"),
    ("no noise", _E.holds_row, "the output holds rows of the input as they are"),
    ("shared noise", _E.shared, "numbers in the output carry the same draw of noise, which cancels out"),
    ("shared noise", _E.cycles, "the same noise comes round again in later calls"),
    ("no noise", _E.exact_on_both, "{} differs between the inputs, and never varies on either"),
    ("order", _E.row_order, "the same rows in another order give other outputs"),
    ("size", _E.noise_by_count, "the size of the noise depends on an exact count"),
    ("no noise", _E.exact_on_one, "{} never varies on one of the inputs, so noise does not reach it"),
    ("no noise", _E.inherited, "{} has no noise but what the rest of the output gives it"),
    ("no noise", lambda e: e.abrupt, "nearly equal inputs are told apart, so a step reads the exact data"),
    ("missing clip", _E.heavy_user, "it takes a user with many rows ({} here), so bound what one user adds"),
    ("size", _E.few_rows, "the leak fades as rows are added, so the output depends on their exact number"),
    ("too little noise", _E.unfitted, "the size or the shape of the noise depends on the data"),
    ("too little noise", _E.impossible, "the event seems impossible on one input: the noise has gaps"),
)
# The signs that mean the same in a table's summary, whose numbers are sampled and tied to each other.
_IN_SUMMARIES = {_E.nan_in, _E.unclipped, _E.repeats, _E.withheld, _E.domain, _E.counts_rows}
_IN_SUMMARIES |= {_E.exact_on_both, _E.heavy_user}


def diagnose(experiments: Experiments) -> Diagnosis:
    """The first kind of leak whose sign is seen. Of a model, it also says which parts show the leak."""
    found = _first_sign(experiments)
    reason = tables.described(found.reason, experiments.view, experiments.outputs)
    return replace(found, reason=reason + tables.leaking_parts(experiments, experiments.claim))


def _first_sign(experiments: Experiments) -> Diagnosis:
    if (error := experiments.raising()) is not None:
        message = f" ({error.message})" if error.message else ""
        reason = f"whether {error.name} is raised depends on the data{message}"
        return Diagnosis("exception", reason, file=error.file or None, line=error.line or None)
    summarized = tables.summarized(experiments.outputs)
    for kind, sign, reason in _TABLE:
        if (not summarized or sign in _IN_SUMMARIES) and (seen := sign(experiments)):
            return Diagnosis(kind, reason.format(seen))
    factor = experiments.factor
    known = round(factor.value, 3) if factor and _LEAST_FACTOR < factor.value < math.inf else None
    return Diagnosis("too little noise", "the outputs are noisy, but move too far for their noise", known)
