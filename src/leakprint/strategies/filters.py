"""Group testing: finds the few rows that get through a query's filters and joins.

A query such as `SUM(spent) WHERE country = 'C07' AND status = 'open'` ignores nearly every row. So batches of
varied rows are added at once, and one to which the output reacts is split until a single row is left. This is
adaptive group testing by bisection, as in Hwang, "A method for detecting all defective members in a
population by group testing", with noisy tests.
"""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from leakprint.domains import Dates, Table
from leakprint.strategies.base import Attack
from leakprint.strategies.contrast import effect_size, effect_sizes, jumps
from leakprint.strategies.palette import compact
from leakprint.strategies.planting import MOST_NUMBERS
from leakprint.strategies.rows import PARTS, RowStrategy
from leakprint.strategies.scene import Move, Point, Run, Scene
from leakprint.strategies.searches import URGENT_FROM, Explorer, Request, SceneAttack, Steps

# Its weight among the searches. While it follows a lead or nothing reacts it goes on faster, and is urgent.
_WEIGHT, _HASTE, _URGENT = 8.0, 4.0, 1024
# The calls on one batch or part. They grow by as many after each `_PATIENCE` rounds of fresh batches.
_CALLS, _PATIENCE, _MOST_CALLS = 10, 24, 96
# A part gets so many calls fewer than a fresh batch: one of the parts must react, and they are tried again.
_SPARED_CALLS = 4
# The most rows in a batch, and the most copies of one of them.
_MOST_ROWS, _MOST_COPIES = 1024, 16
# Where few rows are possible, a batch with this many draws for each lacks a given one once in 50 times.
_DRAWS_A_KIND = 4
# The z-score at which a batch or a part stands out, and how often in all parts are tried if none does.
_STANDS_OUT, _MOST_TRIES = 2.5, 3
# A shift of this many deviations in every batch means that most rows count.
_UNFILTERED = 8
# A row's numbers are tried at their ends in this many copies of it, for at most this many numbers. An end is
# kept if it multiplies the effect by this and adds a deviation.
_COPIES, _MOST_NUMBERS, _STRONGER = 8, 16, 1.1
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
    `rounds` counts the fresh starts, and `finds` those that ended at a row or showed that any row will do.
    """

    learned = ("rounds", "finds")
    pace, urgent, urgent_from = _HASTE, _URGENT, URGENT_FROM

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
        self.variant, self.rounds, self.finds = "group testing", 0, 0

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

    def search(self, rng: Generator) -> Steps[None]:
        while True:
            way, turn = self.rounds % len(self._ways), self.rounds // len(self._ways)
            calls = min(_CALLS * (1 + self.rounds // _PATIENCE), _MOST_CALLS)
            self.rounds += 1
            size = min(len(self.strategy.palette.examples), self._room)
            if self._ways[way][0] == "examples":
                batch: _Batch | None = _Batch(way, 0, turn * size, size)
            else:
                batch = yield from self._reacting(way, calls, rng)
            if batch is not None and (row := (yield from self._narrowed(batch, calls))) is not None:
                self.finds += 1
                self._offer(row)
                yield from self._strengthen(row)
            self._set_pace(self.rounds < _PATIENCE and not self.finds)

    def _reacting(self, way: int, calls: int, rng: Generator) -> Steps[_Batch | None]:
        """The one of a few fresh batches that stands out, if any does."""
        palette, varied = self.strategy.palette, ~self._ways[way][1]
        kinds = math.prod(np.where(palette.whole, palette.high - palette.low + 1, np.inf)[varied].tolist())
        size = int(min(_DRAWS_A_KIND * kinds, self._room))
        batches = [_Batch(way, seed, 0, size) for seed in rng.integers(2**32, size=PARTS).tolist()]
        trials = yield Request(list(map(self._scene, batches)), calls)
        scores, effects = jumps(trials), np.array(list(map(effect_size, trials)))
        # What moves every batch far has no filter, and then only a batch unlike the others is of interest.
        unfiltered = bool(effects.min() >= _UNFILTERED)
        scores = scores if unfiltered else np.maximum(scores, 0) + effects
        if scores.max() < _STANDS_OUT:
            self.finds += unfiltered
            return None
        self._set_pace(True)
        return _Batch(way, trials[int(scores.argmax())].scene.seed, 0, size)

    def _narrowed(self, batch: _Batch, calls: int) -> Steps[Point | None]:
        """The row of `batch` that the output reacts to. None if its trace is lost."""
        while True:
            whole = self._scene(batch)
            for _ in range(_MOST_TRIES):
                trials = yield Request(self.strategy.split(whole), calls - _SPARED_CALLS)
                scores = np.maximum(jumps(trials), 0) + list(map(effect_size, trials))
                if scores.max() >= _STANDS_OUT:
                    break
            else:
                return None
            self._set_pace(True)
            part, copies = trials[int(scores.argmax())].scene, self._copies_in(batch)
            first, last = part.place // copies, (part.place + part.group - 1) // copies
            if batch.size <= PARTS or first == last:
                middle = np.array([part.place + part.group // 2])
                return compact(self.strategy.palette.rows(whole.moves[0].one or (), middle, batch.seed)[0][0])
            batch = batch._replace(start=batch.start + first, size=last - first + 1)

    def _strengthen(self, row: Point) -> Steps[None]:
        """Try each of the row's numbers at either end, and offer the row with those that show more there."""
        strategy, palette = self.strategy, self.strategy.palette
        numbers, ends = np.flatnonzero(_amounts(strategy)).tolist(), map(palette.point, ("low", "high"))
        rows = [row, *(palette.changed(row, at, end) for end in ends for at in numbers[:_MOST_NUMBERS])]
        copies = min(_COPIES, strategy.largest_group)
        trials = yield Request([strategy.edited(_bets(strategy, r)[0], group=copies) for r in rows], _CALLS)
        effects, levels = effect_sizes(trials), palette.levels(row)
        for better in np.argsort(effects)[np.sort(effects) > _STRONGER * effects[0] + 1]:
            changed = palette.levels(trials[better].scene.moves[0].one)
            levels = np.where(changed == palette.levels(row), levels, changed)
        if compact(levels) != row:
            self._offer(compact(levels))

    def _set_pace(self, hurry: bool) -> None:
        """Other searches need their turn, once this one has found a row or has seen that any row will do."""
        self.pace = (_HASTE if hurry else 1) / (1 + self.finds) ** 2
        self.urgent, self.urgent_from = _URGENT * (hurry and not self.finds), 0

    def _offer(self, row: Point) -> None:
        alone, *others = _bets(self.strategy, row)
        self.bet_on([alone], _BET_WEIGHT)
        self.bet_on(others)
