"""A strategy's edits keep their promises on every kind of input."""

import math

import numpy as np
import pytest

import leakprint as lp
from leakprint.referee.layout import Inputs
from leakprint.storage.saving import decode, encode
from leakprint.strategies.climbing import legal_parts
from leakprint.strategies.scene import Move, Run, Scene
from leakprint.strategies.starts import starting_scenes, sweeps

ANY = {"enforced": True, "nan": True}
TABLE = lp.Table({"key": lp.Categories(5), "x": lp.Box(-3, 8), "age": lp.Box(0, 99, integer=True)}, **ANY)
TASKS = [
    lp.Records(23, lp.Box(0.1, 0.3), "replace"),
    lp.Records(23, lp.Box(-1e100, 1e100, **ANY), "zero-out"),
    lp.Records(23, lp.Categories([0, "a", None, 2.5], **ANY), "add-remove", min_rows=0),
    lp.Records(23, TABLE, "replace", "id", 3),
    lp.Records(23, TABLE, "add-remove", "id"),
    lp.Mean(23, lp.Ball(11, 1e-3, norm=1), "replace"),
    lp.Clustering(23, lp.Ball(3, **ANY), "add-remove", 4),
    lp.Queries(low=-1e30, high=1e30),
    lp.Queries(7, 0.1, norm=2, low=0),
    lp.Queries(7, 3, math.inf, monotone=True, integer=True),
    lp.Counter(23),
]
each_task = pytest.mark.parametrize("task", TASKS, ids=str)


def inputs(task, layout):
    """The two inputs as text, without the ids of users."""
    pair = Inputs(task.space, layout, np.array([[False], [True]]))
    columns = ([x[name] for name in TABLE.columns] if isinstance(x, dict) else [x] for x in pair)
    return [repr([np.asarray(column).tolist() for column in each]) for each in columns]


@each_task
def test_most_draws_and_mutations_fit_and_are_one_step(task):
    strategy, rng = task.strategy, np.random.default_rng(0)
    drawn = [scene for scene in (strategy.draw(rng) for _ in range(60)) if strategy.layout(scene)]
    mutated = [strategy.mutate(scene, rng) for scene in drawn]
    mutated = [scene for scene in mutated if strategy.layout(scene)]
    assert len(drawn) >= 20
    assert len(mutated) >= len(drawn) / 2
    assert {task.space.steps(strategy.layout(scene)) for scene in drawn + mutated} == {1}
    assert len({strategy.describe(scene) for scene in drawn + mutated}) == len({*drawn, *mutated})


@each_task
def test_a_scene_survives_saving_and_the_way_back_from_its_layout(task):
    strategy, rng = task.strategy, np.random.default_rng(1)
    for scene in [*starting_scenes(strategy)[::5], *(strategy.draw(rng) for _ in range(10))]:
        if (layout := strategy.layout(scene)) is not None:
            for again in (Scene.from_data(decode(encode(scene.to_data()))), strategy.scene_of(layout)):
                assert inputs(task, strategy.layout(again)) == inputs(task, layout)


@each_task
def test_the_parts_of_a_scene_lead_from_one_input_to_the_other(task):
    strategy, rng, ends = task.strategy, np.random.default_rng(2), []
    for _, scene in sweeps(strategy):
        while strategy.split(scene) and (parts := legal_parts(strategy, scene)):
            chain = [inputs(task, layout) for _, layout in parts]
            first, last = inputs(task, strategy.layout(scene))
            assert [first, *(one for _, one in chain)] == [*(zero for zero, _ in chain), last]
            scene, layout = parts[rng.integers(len(parts))]
            ends.append(task.space.steps(layout))
    assert min(ends) == 1


def test_runs_come_in_order_or_take_turns_around_the_moving_row():
    task = lp.Records(6, lp.Box(0, 9, integer=True), "replace")
    crowd, moves = (Run((1.0,), 3), Run((2.0,), 2)), (Move((0.0,), (9.0,)),)
    for mixed, expected in [(False, [1, 1, 9, 1, 2, 2]), (True, [1, 2, 9, 1, 1, 2])]:
        layout = task.strategy.layout(Scene(crowd, moves, place=2, mixed=mixed))
        assert layout.values[layout.one, 0].tolist() == expected


@pytest.mark.parametrize(
    "scene",
    [
        Scene((Run((0.0,), 4),), (Move((0.0,), (1.0,)),)),
        Scene((Run((0.0,), 5),), (Move((0.0,), (1.0,)),), group=10**12),
        Scene((Run((0.0,), 5),), (Move((0.0,), (2.0,)),)),
        Scene((Run((0.0,), 5),), (Move((1.0,), (1.0,)),)),
    ],
    ids=["too few rows", "too many", "outside the domain", "no move"],
)
def test_a_scene_that_does_not_fit_has_no_layout(scene):
    assert lp.Records(6, lp.Box(0, 1), "replace").strategy.layout(scene) is None


def test_a_tie_is_the_same_after_its_group_has_changed_back_and_forth():
    strategy = lp.Records(30, lp.Box(0, 1), "replace").strategy
    low, high = map(strategy.palette.point, ("low", "high"))
    scene = tie = strategy.scene([Move(low, high)], [Run(low, 1), Run(high, 1)])
    for group in (2, 3, 2, 1):
        scene = strategy.edited(scene, group=group)
    assert scene == tie
