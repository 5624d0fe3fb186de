"""Whatever the task, every attack and variant is legal, and each decoder reads one call at a time."""

import itertools

import numpy as np
import pytest

import leakprint as lp
from leakprint.engine.portfolio import choose_attacks
from leakprint.referee.layout import Inputs
from leakprint.scoring.outputs import Outputs, plain
from leakprint.strategies.starts import STARTS

ANY = {"enforced": True, "nan": True}
TABLE = lp.Table(
    {"key": lp.Categories(5), "amount": lp.Box(-3, 8), "age": lp.Box(0, 99, integer=True)}, **ANY
)
DOMAINS = [
    lp.Box(0.1, 0.3),
    lp.Box(-1e100, 1e100, **ANY),
    lp.Box(-(2**52), 2**52, integer=True, **ANY),
    lp.Box(3, 4, integer=True),
    lp.Box([0, 5, -2], [1e-9, 5, 700], **ANY),
    lp.Ball(1),
    lp.Ball(11, 1e100, norm=1, **ANY),
    lp.Categories(2),
    lp.Categories(10**12, **ANY),
    lp.Categories([0, "a", None, 2.5], **ANY),
    TABLE,
]


def tasks():
    sizes = itertools.cycle([2, 41, 9, 3])
    for domain, neighbors in itertools.product(DOMAINS, ["replace", "add-remove"]):
        yield lp.Records(next(sizes), domain, neighbors)
    for domain in DOMAINS[::3]:
        yield lp.Records(next(sizes), domain, "zero-out")
    yield lp.Records(1, lp.Box(0, 1), "replace")
    yield lp.Records(30, lp.Categories(1), "add-remove", min_rows=0)
    yield lp.Records(30, lp.Categories(4), "add-remove", min_rows=28, background=[1, 2])
    for neighbors, most in [("replace", 3), ("add-remove", None), ("add-remove", 3), ("zero-out", None)]:
        yield lp.Records(40, TABLE, neighbors, "id", most)


@pytest.mark.parametrize("task", list(tasks()), ids=lambda task: f"{task}, {task.neighbors}")
def test_every_attack_is_legal_and_so_are_its_variants(task):
    rng = np.random.default_rng(0)
    attacks = task.portfolio(lp.DP(0.2))
    assert len({attack.label for attack in attacks}) == len(attacks)
    attacks = [each for each in attacks if not each.scene] + [each for each in attacks if each.scene][::6]
    for _ in range(3):
        plans = [plan for attack in attacks if (plan := attack.plant(task, rng))]
        for plan in plans:
            assert task.space.steps(plan.layout) >= 1
        variants = [variant for plan in plans for variant in plan.variants]
        attacks = [variants[index] for index in rng.permutation(len(variants))[:8]]


@pytest.mark.parametrize("name", ["histogram", "counts-exact-threshold", "randomised-response", "group-by"])
def test_a_calls_scores_do_not_depend_on_the_calls_beside_it(name):
    entry, rng = lp.zoo.get(name), np.random.default_rng(1)
    attacks = entry.task.portfolio(entry.claim)
    looks = [attack.plant(entry.task, rng) for attack in attacks if attack.name in ("cells", "rows")]
    mechanism, telling = entry.mechanism(2), 0
    variants = [variant for look in looks for variant in look.variants[:1]]
    for attack in [attacks[0], *(each for each in attacks if each.name == "rows"), *variants]:
        if (plan := attack.plant(entry.task, rng)) is None:
            continue
        bits = rng.random((80, plan.layout.count)) < 0.5
        outputs = [plain(mechanism(x)) for x in Inputs(entry.task.space, plan.layout, bits)]
        for decoder in plan.decoders:
            decoder.learn(Outputs(outputs[:70]), bits[:70])
            together = decoder.score(Outputs(outputs[70:]))
            alone = np.concatenate([decoder.score(Outputs([output])) for output in outputs[70:]], axis=1)
            np.testing.assert_allclose(together, alone, atol=1e-9)
            telling += together.any()
    assert telling >= 2


ROWS = {"extreme", "threshold", "size", "not-finite"}
CLUSTERS = {"cloud", "outlier", "tie", "threshold", "size", "not-finite"}
MEAN = ROWS | {"dense", "canaries", "fingerprint", "padded", "order-statistic", "probe", "zero-row"}
WIDE = (40, lp.Ball(16, **ANY), "add-remove")
NAMES = [
    (lp.Mean(*WIDE), MEAN),
    (lp.OneCluster(*WIDE), MEAN | CLUSTERS | {"minority", "ramp"}),
    (
        lp.Clustering(*WIDE, 3),
        CLUSTERS | {"k-copies", "anchored", "scattered", "lone-row", "crossing", "fewest"},
    ),
    (
        lp.TopVector(*WIDE),
        CLUSTERS - {"cloud"}
        | {"padded", "anchored", "scattered", "narrow-gap", "lone-row", "against-the-crowd"}
        | {"zero-row", "sign", "fewest"},
    ),
    (
        lp.Records(40, TABLE, "add-remove", user="id"),
        ROWS
        | {"heavy-user", "spread-user", "nearly-empty", "inside", "tie", "spread", "corner", "outside"}
        | {"influence", "cells", "rows"},
    ),
    (lp.Queries(5), {"canaries", "shift", "threshold"}),
]


@pytest.mark.parametrize(("task", "names"), NAMES, ids=lambda each: type(each).__name__)
def test_each_name_in_the_manual_selects_an_attack_that_fits(task, names):
    rng = np.random.default_rng(0)
    for name in names:
        assert any(
            attack.plant(task, rng) for attack in choose_attacks(name, task, lp.DP(1), floats=False)
        ), name


@pytest.mark.parametrize("radius", [1e-3, 1, 1e5])
@pytest.mark.parametrize("dim", [2, 3, 7])
def test_every_name_selects_in_a_ball_whose_corners_are_rounded(dim, radius):
    task = lp.Records(20, lp.Ball(dim, radius), "replace")
    for name in {attack.name for attack in task.portfolio(lp.DP(1))}:
        assert choose_attacks(name, task, lp.DP(1), floats=False)


def test_rows_that_differ_in_their_last_bit_are_described_apart():
    palette = lp.Records(20, lp.Box(0, 1), "replace").strategy.palette
    assert palette.describe((0.3,)) == "0.3" != palette.describe((0.1 + 0.2,))


def test_a_scene_that_two_names_share_is_one_attack():
    scenes = [attack.scene for attack in lp.Records(9, lp.Categories(2), "replace").portfolio(lp.DP(1))]
    assert len(set(scenes)) < len(STARTS) / 2


def test_forbidden_rows_are_tried_only_when_allowed():
    task = lp.Records(40, lp.Box(0, 1), "replace")
    assert {"not-finite", "outside"}.isdisjoint(attack.name for attack in task.portfolio(lp.DP(1)))


def test_a_row_that_is_unlike_both_its_neighbours_is_found(mostly_refuted):
    """A series' total variation moves by 2 with a row inside it, and a run of such rows adds nothing."""

    def variation(x, rng):
        return rng.laplace(np.abs(np.diff(x)).sum(), 1 / 0.2)

    assert mostly_refuted(variation, lp.Records(200, lp.Box(0, 1), "replace"), lp.DP(0.2), max_calls=3000)
