"""Group testing: finds the few rows that get through a query's filters and joins.

A query such as `SUM(spent) WHERE country = 'C07' AND status = 'open'` ignores nearly every row. So batches of
varied rows are added at once, and one to which the output reacts is split until a single row is left. This is
adaptive group testing by bisection, as in Hwang, "A method for detecting all defective members in a
population by group testing", with noisy tests.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from leakprint.domains import Dates, Table
from leakprint.strategies.base import Attack
from leakprint.strategies.contrast import Observations, effect_size, jumps
from leakprint.strategies.palette import compact
from leakprint.strategies.planting import MOST_NUMBERS
from leakprint.strategies.rows import PARTS, RowStrategy
from leakprint.strategies.scene import Move, Point, Run, Scene
from leakprint.strategies.searches import Explorer, SceneAttack, Trial

# Its weight among the searches. While it follows a lead or nothing reacts it goes on faster, and is urgent.
_WEIGHT, _HASTE, _URGENT = 8.0, 4, 1024
# The calls on one batch or part. They grow by as many after each `_PATIENCE` rounds of fresh batches.
_CALLS, _PATIENCE, _MOST_CALLS = 12, 24, 96
# The most rows in a batch, and the most copies of one of them.
_MOST_ROWS, _MOST_COPIES = 1024, 16
# The z-score at which a batch or a part stands out, and how often parts are tried again if none does.
_STANDS_OUT, _RETRIES = 2.5, 1
# A shift of this many deviations in every batch means that most rows count.
_UNFILTERED = 8
# A row's numbers are tried at their far ends in this many copies of it, for at most this many numbers.
_COPIES, _MOST_NUMBERS = 8, 16
# The examples that get a bet of their own from the start, and the weight of that on a row that was found.
_EXAMPLE_BETS, _BET_WEIGHT = 3, 4


def filter_attacks(strategy: RowStrategy) -> list[Attack]:
    """The search for the rows that a query reacts to, and bets on the first of the user's examples."""
    palette, attacks = strategy.palette, list[Attack]()
    for row in palette.examples[:_EXAMPLE_BETS]:
        scenes = _bets(strategy, compact(row))[:2]
        attacks += [SceneAttack(["examples"], strategy, scene) for scene in scenes]
    several = isinstance(palette.domain, Table) and len(palette.domain.columns) > 1
    if (several or len(palette.examples)) and strategy.largest_group > 1:
        attacks.append(GroupTest(strategy))
    return list({attack.label: attack for attack in attacks}.values())


def _bets(strategy: RowStrategy, row: Point) -> list[Scene]:
    """A row that passes a filter: alone, among others that pass it, and as a user with many such rows.

    Company clears a threshold on the size of a group, and gives a join its matches.
    """
    palette = strategy.palette
    low, small = (
        palette.point("low"),
        compact(np.where(_amounts(strategy), palette.levels(palette.point("origin")), palette.levels(row))),
    )
    alone = strategy.scene([Move(low, row)], [Run(low, 1)], size=1)
    scenes = [alone, strategy.scene([Move(low, row)], [Run(row, 1)])]
    scenes.append(strategy.scene([Move(small if small != row else low, row)], [Run(small, 1)]))
    if (each := min(strategy.most_per_user, strategy.largest_group // 3)) > 1:
        scenes.append(strategy.scene([Move(low, row, each)], [Run(row, 1)]))
    return scenes


def _amounts(strategy: RowStrategy) -> Any:
    """Which of a row's values a query may add up."""
    return ~strategy.palette.keys & [not isinstance(part, Dates) for part in strategy.palette.parts]


class _Batch(NamedTuple):
    """`size` rows from `start` on, of those that `seed` draws in one of the search's ways."""

    way: int
    seed: int
    start: int
    size: int


class GroupTest(Explorer):
    """Tries fresh batches until one stands out, bisects it, and then makes the row's numbers extreme.

    As a batch shrinks, copies of its rows fill the room, so that only the first tests are hard to read.
    """

    def __init__(self, strategy: RowStrategy) -> None:
        palette, amounts = strategy.palette, _amounts(strategy)
        self.strategy, self._room = (
            strategy,
            min(strategy.largest_group, _MOST_ROWS, MOST_NUMBERS // len(amounts)),
        )
        self._far = np.where(np.abs(palette.low) > palette.high, palette.low, palette.high)
        # A row shows most if what is added up is held at its far end. But a filter may be on numbers too.
        held = [amounts & ~palette.whole, np.zeros_like(amounts), amounts & ~palette.whole, amounts]
        self._ways = [("varied", each) for each in held if not each.all()]
        if len(palette.examples) > 1:
            self._ways[:0] = [("examples", each) for each in (held[1], amounts)[: 2 - int(amounts.all())]]
        super().__init__(["filter"], strategy, self._scene(_Batch(0, 0, 0, self._room)), _WEIGHT)
        self.variant = "group testing"
        self._current: _Batch | None = None  # what is being split
        self._row: Point | None = None  # where that has ended
        self._rounds = self._finds = self._retries = 0

    def _copies_in(self, batch: _Batch) -> int:
        return min(self._room // batch.size, _MOST_COPIES)

    def _scene(self, batch: _Batch) -> Scene:
        (source, held), low, copies = (
            self._ways[batch.way],
            self.strategy.palette.point("low"),
            self._copies_in(batch),
        )
        point = compact(np.where(held, self._far.astype(object), f"{source} {batch.start} {copies}"))
        rows = batch.size * copies
        return self.strategy.scene([Move(low, point)], [Run(low, 1)], rows, rows, seed=batch.seed)

    def propose(self, rng: Generator) -> list[Trial]:
        calls = min(_CALLS * (1 + self._rounds // _PATIENCE + self._retries), _MOST_CALLS)
        if self._row is None and self._current is None and self._ways[self._way][0] == "examples":
            size = min(len(self.strategy.palette.examples), self._room)
            self._current, self._rounds = (
                _Batch(self._way, 0, self._rounds // len(self._ways) * size, size),
                self._rounds + 1,
            )
        if self._row is not None:
            scenes, calls = [self._copies(row) for row in self._extremes(self._row)], _CALLS * 2 // 3
        elif self._current is not None:
            scenes = self.strategy.split(self._scene(self._current))
        else:
            scenes = [
                self._scene(_Batch(self._way, seed, 0, self._room))
                for seed in rng.integers(2**32, size=PARTS).tolist()
            ]
        legal = [scene for scene in scenes if self.strategy.layout(scene) is not None]
        return [self._trial(scene, calls) for scene in legal or [self.scene]]

    @property
    def _way(self) -> int:
        return self._rounds % len(self._ways)

    def observe(self, trials: Sequence[Trial], seen: Sequence[Observations]) -> list[SceneAttack]:
        scores, effects = jumps(seen), np.array([effect_size(each) for each in seen])
        if self._row is not None:
            return self._strengthened(self._row, trials, scores)
        batch, way, fresh = self._current, self._way, self._current is None
        # What moves every batch far has no filter, and then only a batch unlike the others is of interest.
        unfiltered = fresh and bool(effects.min() >= _UNFILTERED)
        scores = scores if unfiltered else np.maximum(scores, 0) + effects
        best, self._rounds = trials[int(scores.argmax())], self._rounds + fresh
        if scores.max() < _STANDS_OUT:
            self._retries = 0 if fresh or self._retries == _RETRIES else self._retries + 1
            self._current, self._finds = batch if self._retries else None, self._finds + unfiltered
            self._set_pace(self._rounds < _PATIENCE and not self._finds)
            return []
        self._retries = 0
        self._set_pace(True)
        if batch is None:
            self._current = _Batch(way, best.scene.seed, 0, self._room)
            return []
        copies, start = self._copies_in(batch), best.scene.place
        first, last = start // copies, (start + best.scene.group - 1) // copies
        if batch.size > PARTS and first < last:
            self._current = batch._replace(start=batch.start + first, size=last - first + 1)
            return []
        middle = best.layout.one[start + best.scene.group // 2]
        row = compact(best.layout.values[middle, : len(self._far)])
        self._current, self._finds = None, self._finds + 1
        self._row = row if len(self._extremes(row)) > 1 else None
        self._set_pace(self._row is not None)
        return self._offered(row)

    def _set_pace(self, hurry: bool) -> None:
        """Other searches need their turn, once this one has found a row or has seen that any row will do."""
        self.pace = (_HASTE if hurry else 1) / (1 + self._finds) ** 2
        self.urgent = _URGENT * (hurry and self._finds <= (self._row is not None))

    def _offered(self, row: Point) -> list[SceneAttack]:
        alone, *others = _bets(self.strategy, row)
        return [self.on(alone, _BET_WEIGHT), *map(self.on, others)]

    def _extremes(self, row: Point) -> list[Point]:
        """The row itself, and the row with each of its numbers in turn at its far end."""
        palette = self.strategy.palette
        numbers = np.flatnonzero(_amounts(self.strategy) & (palette.levels(row) != self._far))[:_MOST_NUMBERS]
        return [row, *(palette.changed(row, at, compact(self._far)) for at in numbers.tolist())]

    def _copies(self, row: Point) -> Scene:
        return self.strategy.edited(
            _bets(self.strategy, row)[0], group=min(_COPIES, self.strategy.largest_group)
        )

    def _strengthened(self, row: Point, trials: Sequence[Trial], scores: Any) -> list[SceneAttack]:
        self._row = None
        self._set_pace(False)
        levels = self.strategy.palette.levels(row)
        for trial, score in zip(trials, scores, strict=True):
            changed = self.strategy.palette.levels(trial.scene.moves[0].one)
            levels = np.where((changed == self._far) & (score >= _STANDS_OUT), changed, levels)
        return self._offered(compact(levels)) if compact(levels) != row else []

    def state(self) -> Any:
        return self._current and tuple(self._current), self._row, self._rounds, self._finds

    def restore(self, state: Any) -> None:
        current, self._row, self._rounds, self._finds = state
        self._current = current and _Batch(*current)
        self._set_pace(False)
