"""The pairs of inputs to try. They come from the audit's own strategies, steered by the measured loss."""

import itertools
import statistics
from collections.abc import Callable, Iterator

import numpy as np
from numpy.random import Generator

from leakprint.claims import Claim
from leakprint.referee.layout import ABSENT, Layout
from leakprint.strategies.climbing import Climb, bisect, legal_parts
from leakprint.strategies.pairs import Pair, halves
from leakprint.strategies.rows import RowStrategy
from leakprint.strategies.scene import Scene
from leakprint.strategies.starts import starting_scenes, sweeps
from leakprint.tasks.base import Task

# Starting scenes that are tried before any search, and then between one sweep or mutation and the next.
_FIRST_STARTS, _STARTS_A_TURN, _CLIMBS_A_TURN = 16, 8, 3
# A part of a sweep hides a jump if its loss for each step is this many times the median part's.
_JUMP = 1.5
# The least share of itself by which a value may change. That leaves 18 bits for the mechanism's arithmetic.
_RESOLUTION = 2.0**-34
# The slots that are tried of each attack's layout, where a task has no strategy.
_SLOTS_TRIED = 3

# Of a layout of one step: its loss over the claim. Of one of many steps: how far it moves the noise.
Objective = Callable[[Layout], float]


def search(task: Task, claim: Claim, rng: Generator, examine: Objective, distance: Objective) -> None:
    """Have pairs examined until there are no more, or `examine` raises."""
    if task.strategy is None:
        for layout in _planted(task, claim, rng, distance):
            examine(layout)
        return
    strategy = task.strategy
    starts, climb = Climb(strategy, _starts(strategy)), Climb(strategy)
    paths = [scene for _, scene in sweeps(strategy)]

    def score(scene: Scene, layout: Layout) -> None:
        if task.space.steps(layout) == 1 and _is_resolved(layout):
            climb.observe(scene, examine(layout))

    for turn in itertools.count():
        tried = 0
        for source in [starts] * (_STARTS_A_TURN if turn else _FIRST_STARTS) + [climb] * _CLIMBS_A_TURN:
            if proposal := (source if source.starts else climb).propose(rng):
                score(*proposal)
                tried += 1
        if paths and (scene := _jump(strategy, paths.pop(0), distance)) and (found := strategy.layout(scene)):
            score(scene, found)
        if not tried and not paths:
            return


def _starts(strategy: RowStrategy) -> list[Scene]:
    """The starting scenes, with turns taken among the task's own, the usual ones, and those out of bounds."""
    own = strategy.own_scenes()
    kinds: tuple[list[Scene], ...] = [], [], []
    for scene in dict.fromkeys([*own, *starting_scenes(strategy)]):
        if (layout := strategy.layout(scene)) is not None and _is_resolved(layout):
            kinds[0 if scene in own else 1 if strategy.space.ordinary(layout) else 2].append(scene)
    return [scene for turn in itertools.zip_longest(*kinds) for scene in turn if scene is not None]


def _is_resolved(layout: Layout) -> bool:
    """Whether the change is so large beside the changed values that rounding cannot pass for a loss."""
    both = layout.differs & (layout.zero != ABSENT) & (layout.one != ABSENT)
    zero, one = layout.values[layout.zero[both]], layout.values[layout.one[both]]
    return not both.any() or not (np.abs(one - zero) < _RESOLUTION * np.abs(zero))[zero != one].all()


def _jump(strategy: RowStrategy, path: Scene, distance: Objective) -> Scene | None:
    """The step at which the noise must move most, if any part of the path stands out."""

    def slope(layout: Layout) -> float:
        return distance(layout) / strategy.space.steps(layout)

    slopes = [(slope(layout), part) for part, layout in legal_parts(strategy, path)]
    if not slopes:
        return None
    steepest, part = max(slopes, key=lambda each: each[0])
    if steepest == np.inf or steepest > _JUMP * statistics.median_low(each[0] for each in slopes):
        return bisect(strategy, part, slope)
    return None


def _planted(task: Task, claim: Claim, rng: Generator, distance: Objective) -> Iterator[Layout]:
    """Some slots of each attack's layout, each narrowed to one step."""
    for attack in task.portfolio(claim):
        if (plan := attack.plant(task, rng)) is None:
            continue
        count = plan.layout.count
        for slot in np.unique(np.linspace(0, count - 1, _SLOTS_TRIED).astype(int)).tolist():
            pair = Pair.of(plan.layout, slot, rng.random(count) < 0.5, task.traits.width)
            while (pair.steps(task.space) or 0) > 1 and (legs := halves(pair, task.space)):
                pair = max(legs, key=lambda leg: distance(leg.layout))
            if pair.steps(task.space) == 1:
                yield pair.layout
