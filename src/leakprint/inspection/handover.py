"""Hands an inspection's pairs to an audit, which bets on them with interception off and fresh calls."""

from leakprint.findings import Inspection
from leakprint.referee.layout import Layout
from leakprint.scoring.learner import Learner
from leakprint.strategies.base import Attack, Plan, fixed
from leakprint.strategies.searches import SceneAttack
from leakprint.tasks.base import Task

_NAME = "inspected"
# Shares of the exploring calls, where a usual attack has 1. A note is often a sound mechanism's.
_FINDING_WEIGHT, _NOTE_WEIGHT = 8.0, 2.0
_MOST_PAIRS = 4


def attacks_from(report: Inspection, task: Task) -> list[Attack]:
    """An attack on the pair of each finding, and of the first notes."""
    attacks: list[Attack] = []
    for number, each in enumerate((report.findings + report.notes)[:_MOST_PAIRS]):
        if each.layout is not None:
            attacks.append(_attack(task, each.layout, number))
            attacks[-1].weight = _FINDING_WEIGHT if number < len(report.findings) else _NOTE_WEIGHT
    return list({attack.label: attack for attack in attacks[::-1]}.values())[::-1]


def _attack(task: Task, layout: Layout, number: int) -> Attack:
    if (strategy := task.strategy) is None:
        return fixed(_NAME, lambda rng, pair: Plan(layout, [Learner(1)]), pair=number + 1)
    return SceneAttack([_NAME], strategy, strategy.scene_of(layout))
