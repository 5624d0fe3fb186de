"""The learner's heads that work on a few features: the most telling one, events, and a joint tail."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakprint.arrays import HUGE, moderate
from leakprint.domains import Floats
from leakprint.referee.layout import Bits
from leakprint.scoring.decoder import Stateful
from leakprint.scoring.patterns import Patterns, apply_patterns, fit_patterns
from leakprint.scoring.rules import Binned, Rule, apply_rules, features_of, fit_rules, spell_rules
from leakprint.scoring.screening import Batch, Screen, quantiles, transforms
from leakprint.scoring.vocabulary import AMOUNTS, KINDS, Vocabulary

# How many features the rules may choose from: those of a lone slot, and those of each of several.
_SHORTLIST, _SHORTLIST_EACH = 48, 4
# With fewer calls, an event that the screen missed cannot stand out, so none is searched for.
_CALLS_FOR_RARE_EVENTS = 128
# At a tie the plainer feature wins: a key or a label, then a length, any other field, and last an aggregate.
_PLAINNESS = {"key": 1.002, "label": 1.002, "object": 1.002, "length": 1.001, "keys": 0.99, "values": 0.99}
_AGGREGATE = 0.9
# A change of feature spoils the odds that the engine has learned, so it must be this much better.
_LOYALTY = 1.25
# The score of a missing value, among standardised ones.
_MISSING = -10.0
# The most numbers in a clipped sum, and the fewest calls with each bit from which it is learned.
_MAX_SHIFTED, _FEWEST_EACH = 256, 3
# The variance of `_middle` under Laplace noise of scale 1, times the calls; the median's tends to 1.
_MIDDLE_VARIANCE = 1.3
# A shift of more scales than this is certain already, and gets no more weight.
_CERTAIN_SHIFT = 10
# The steps of expectation maximisation for the share of numbers that move.
_EM_STEPS = 8
# A value must come this many times to be taken for the mode.
_MODE_TIMES = 3
# The most features that a description names.
_NAMED = 3


@dataclass
class Training(Batch):
    """The recent calls, with their bits by call and slot."""

    bits: Bits

    @cached_property
    def screen(self) -> Screen:
        """The features that may follow the bits."""
        screen = Screen(self, self.bits)
        plainness = np.array([_PLAINNESS.get(kind, 1) for kind in KINDS])[self.vocabulary.kind_numbers]
        plainness = np.where(screen.features < 0, _AGGREGATE, plainness[np.maximum(screen.features, 0)])
        screen.strength *= plainness.astype(screen.strength.dtype)
        return screen


class Head(Stateful, ABC):
    """One way to score the slots that is learned from settled calls."""

    name: str
    words: str

    @abstractmethod
    def fit(self, training: Training) -> None:
        """Learn anew."""

    @abstractmethod
    def score(self, batch: Callable[[], Batch]) -> Floats | float:
        """Scores by call and slot, or 0 if nothing has been found. Only then is `batch` not called."""

    def describe(self, vocabulary: Vocabulary) -> str:
        """What the score is, in words."""
        return self.words

    def expression(self, vocabulary: Vocabulary) -> str | None:
        """A lone slot's score as plain numpy in the name `out`, if it can be written so."""
        return None


def _listed(lead: str, features: list[int], vocabulary: Vocabulary) -> str:
    more = f" and {len(features) - _NAMED:,} more" if len(features) > _NAMED else ""
    return lead + ", ".join(map(vocabulary.words, features[:_NAMED])) + more if features else ""


class Value(Head):
    """Each slot's most telling feature, with a centre and a scale that put all slots on one footing.

    The scale is 0 if chance could explain the match. A lone slot's feature is left as it is.
    """

    name, words = "most telling value", "the most telling value"
    learned = ("features", "centre", "scale")

    def __init__(self, slots: int) -> None:
        self.features = np.zeros(slots, np.intp)
        self.centre, self.scale = np.zeros((2, slots))

    def fit(self, training: Training) -> None:
        screen, ones = training.screen, training.bits.T
        if not len(screen.features):
            return
        slots, leaders = np.arange(len(ones)), screen.strength.argmax(axis=1)
        places = {feature: place for place, feature in enumerate(screen.features.tolist())}
        held = np.array([places.get(feature, -1) for feature in self.features.tolist()])
        kept = _LOYALTY * screen.strength[slots, held] * (held >= 0) * (self.scale != 0)
        best = np.where(kept > screen.strength[slots, leaders], held, leaders)
        # A squared z-score is at most the calls, so a lone slot's first few are judged by Student's t.
        calls = ones.shape[1]
        bar = screen.bar if len(ones) > 1 else -calls * np.expm1(-screen.bar / max(calls - 2, 1))
        believed = np.maximum(kept, screen.strength[slots, leaders]) > bar
        self.features, self.scale = screen.features[best], believed * 1.0
        if len(ones) > 1:
            located = next(transforms(screen.values[best]))
            low, high = (
                (located * side).sum(axis=1) / np.maximum(side.sum(axis=1), 1) for side in (~ones, ones)
            )
            self.centre = quantiles(screen.values[best], [0.5])[0, :, 0] + (low + high) / 2
            deviation = np.where(located.any(axis=1), np.maximum(located.std(axis=1), 1 / HUGE), 1)
            self.scale *= np.where(high < low, -1, 1) / deviation

    def score(self, batch: Callable[[], Batch]) -> Floats | float:
        if not self.scale.any():
            return 0
        values = batch().take(self.features).T
        if len(self.scale) == 1:
            return moderate(values)
        return np.where(
            values == -HUGE, _MISSING * (self.scale != 0), (moderate(values) - self.centre) * self.scale
        )

    def describe(self, vocabulary: Vocabulary) -> str:
        chosen = self.features[self.scale != 0].tolist()
        if len(self.scale) > 1:
            return "one value for each slot" + _listed(", such as ", chosen, vocabulary)
        return vocabulary.words(chosen[0]) if chosen else self.words

    def expression(self, vocabulary: Vocabulary) -> str | None:
        return vocabulary.code(int(self.features[0])) if self.scale[0] else None


class Modes(Head):
    """Whether a lone slot's most telling feature is at its mode under bit 1, or at that under bit 0.

    Discrete noise often gives 0 too much mass, as when it is cut toward zero or both signs yield it. The
    modes are then the exact answers, and their odds are learned sooner here than among many other values.
    """

    name, words = "commonest values", "whether the most telling value is the commonest under either input"
    learned = ("feature", "modes")

    def __init__(self) -> None:
        self.feature, self.modes = 0, list[float]()

    def fit(self, training: Training) -> None:
        screen, bits = training.screen, training.bits[:, 0]
        if len(screen.features) and 0 < bits.sum() < len(bits):
            best = screen.strength[0].argmax()
            counted = [np.unique(screen.values[best, side], return_counts=True) for side in (~bits, bits)]
            self.feature = int(screen.features[best])
            self.modes = [float(values[n.argmax()]) for values, n in counted if n.max() >= _MODE_TIMES]

    def score(self, batch: Callable[[], Batch]) -> Floats | float:
        if len(self.modes) < 2:
            return 0
        return np.diff(1.0 * np.equal(batch().take([self.feature]).T, self.modes))


class Events(Head):
    """Each slot's log-odds as a short sum of events, and for a lone slot from whole patterns of values."""

    name = words = "learned events"
    learned = ("rules", "patterns")

    def __init__(self) -> None:
        self.rules: list[list[Rule]] = []
        self.patterns: Patterns | None = None

    @property
    def features(self) -> list[int]:
        """Those that it reads."""
        patterned = [] if self.patterns is None else [feature for feature, _ in self.patterns[0]]
        return list(dict.fromkeys(features_of([rule for rules in self.rules for rule in rules]) + patterned))

    def fit(self, training: Training) -> None:
        screen, (calls, slots) = training.screen, training.bits.shape
        hopeful = screen.strength.max(axis=1, initial=0) > screen.bar
        hopeful |= slots == 1 and calls >= _CALLS_FOR_RARE_EVENTS
        length = _SHORTLIST if slots == 1 else _SHORTLIST_EACH
        order = np.argsort(-screen.strength, kind="stable")[:, :length]
        lists = [
            screen.features[best[row[best] > 0]].tolist() if hope else []
            for best, row, hope in zip(order, screen.strength, hopeful, strict=True)
        ]
        named = dict(zip(screen.features.tolist(), screen.values, strict=True))
        binned = {feature: Binned(named[feature]) for feature in set().union(*lists)}
        self.rules = [
            fit_rules(named, {feature: binned[feature] for feature in shortlist}, np.array(own))
            for shortlist, own in zip(lists, training.bits.T, strict=True)
        ]
        if slots == 1:
            fields = {feature: binned[feature] for feature in lists[0] if feature >= 0}
            self.patterns = fit_patterns(
                named, fields, training.bits[:, 0], apply_rules(self.rules[0], named, calls)
            )

    def score(self, batch: Callable[[], Batch]) -> Floats | float:
        if not (features := self.features):
            return 0
        values = batch().take(features)
        named = dict(zip(features, values, strict=True))
        scores = np.column_stack([apply_rules(rules, named, values.shape[1]) for rules in self.rules])
        return scores if self.patterns is None else scores + apply_patterns(self.patterns, named)[:, None]

    def describe(self, vocabulary: Vocabulary) -> str:
        kind = self.words if self.patterns is None else "the pattern of values"
        return kind + _listed(", from ", self.features, vocabulary)

    def expression(self, vocabulary: Vocabulary) -> str | None:
        return spell_rules(self.rules[0], vocabulary.code) if self.rules and self.patterns is None else None


class ClippedSum(Head):
    """A lone slot's likelihood ratio, if its bit shifts some of the numbers and their noise is Laplace.

    Each number counts by where it lies between its two medians, so the score runs from -1 to 1, and piles up
    at the ends, where the privacy loss is greatest. Knowing that shape saves most of the calls that learning
    a joint tail takes.
    """

    name = "shifted numbers"
    words = "a sum of the output's numbers, each clipped to the range between its two medians"
    learned = ("columns", "centre", "reach", "weights")

    def __init__(self) -> None:
        self.columns = np.zeros(0, np.intp)
        self.centre, self.reach, self.weights = np.zeros((3, 0))

    def fit(self, training: Training) -> None:
        bits, columns = training.bits[:, 0], training.vocabulary.of_kinds((*AMOUNTS, "feature"))
        if len(columns) > _MAX_SHIFTED:
            best = training.screen.features[np.argsort(-training.screen.strength[0])[:_MAX_SHIFTED]]
            columns = np.sort(best[np.isin(best, columns)])
        columns = columns[(np.abs(training.table[:, columns]) < HUGE).all(axis=0)]
        sizes, numbers = np.bincount(bits, minlength=2), training.table[:, columns]
        if sizes.min() < _FEWEST_EACH or len(columns) < 2:
            return
        low, high = (_middle(numbers[side]) for side in (~bits, bits))
        scale = np.abs(numbers - np.where(bits[:, None], high, low)).mean(axis=0)
        shift = (high - low) / (scale + 1e-9 * np.abs(high - low) + 1 / HUGE)
        chances = _chances_of_moving(shift**2 / (_MIDDLE_VARIANCE * (1 / sizes).sum()))
        weights = chances * np.minimum(np.abs(shift), _CERTAIN_SHIFT)
        self.columns, self.weights = columns, weights / max(weights.sum(), 1e-300)
        self.centre, self.reach = (high + low) / 2, np.where(high == low, 1, high - low) / 2

    def score(self, batch: Callable[[], Batch]) -> Floats | float:
        if not len(self.columns):
            return 0
        along = np.minimum(np.maximum((batch().table[:, self.columns] - self.centre) / self.reach, -1), 1)
        return (np.where(np.isnan(along), 0, along) @ self.weights)[:, None]


def _chances_of_moving(squares: Floats) -> Floats:
    """Whether each number moves, from its squared z-score, by a spike and slab whose share is learned too."""
    squares = np.minimum(squares, 200)  # so that the exponential stays finite
    # The Bayes factor of a slab that is about twice as wide as what is seen.
    evidence, share = np.exp(squares / 2) / np.sqrt(4 + 4 * squares), 0.5
    for _ in range(_EM_STEPS):
        chances = evidence * share / (evidence * share + 1 - share)
        share = (chances.sum() + 0.5) / (len(chances) + 1.5)  # a prior that keeps it off 0 and 1
    return chances


def _middle(numbers: Floats) -> Floats:
    """The mean of each column's middle fifth, which is steadier than its median."""
    edge = 2 * len(numbers) // 5
    return np.sort(numbers, axis=0)[edge : len(numbers) - edge].mean(axis=0)
