"""Every attack must be legal on every task, and every decoder must read any output, one call at a time."""

import numpy as np
import pytest

import leakprint as lp
from leakprint.scoring.outputs import Outputs, Raised, plain
from leakprint.storage.saving import decode, encode

CLAIM = lp.DP(0.5, 1e-5)
SHARED = np.random.default_rng(0).normal(size=(24, 4))
RELATIONS = ["replace", "add-remove", "zero-out"]
DOMAINS = [
    lp.Ball(1),
    lp.Ball(2, norm=1),
    lp.Ball(3, 1e100, enforced=True, nan=True),
    lp.Ball(40, 1e-100),
    lp.Box(0, 1),
    lp.Box(0, 1, 33, integer=True, enforced=True, nan=True),
    lp.Box([1e6, -5, 3], [1e6 + 1, 500, 3]),
]


def tasks(rows, domain, neighbors, k=3, **options):
    shared = rows, domain, neighbors
    yield from (lp.OneCluster(*shared, **options), lp.TopVector(*shared, **options))
    yield lp.Clustering(*shared, min(k, rows), **options)


def plans(task, seed=0):
    """A plan of each attack, and of one line of its variants."""
    rng = np.random.default_rng(seed)
    attacks = task.portfolio(CLAIM)
    for attack in [each for each in attacks if not each.scene] + [each for each in attacks if each.scene][:4]:
        for _ in range(2):
            if (plan := attack.plant(task, rng)) is None:
                break
            yield plan
            if not plan.variants:
                break
            attack = plan.variants[rng.integers(len(plan.variants))]


@pytest.mark.parametrize(("domain", "neighbors"), list(zip(DOMAINS, RELATIONS * 3, strict=False)), ids=str)
def test_every_layout_is_legal(domain, neighbors):
    background = domain.present(domain.place(np.zeros((2, domain.width))))
    for rows, least, options in [(1, 0, {}), (3, 2, {"background": background}), (41, 4, {})]:
        sizes = {"min_rows": least} if neighbors == "add-remove" else {}
        for task in tasks(rows, domain, neighbors, **options, **sizes):
            labels = [attack.label for attack in task.portfolio(CLAIM)]
            assert len(set(labels)) == len(labels)
            assert min(task.space.steps(plan.layout) for plan in plans(task)) == 1


@pytest.mark.parametrize(
    "task",
    [*tasks(12, lp.Ball(9), "replace"), *tasks(6, lp.Box(2, 3), "add-remove")],
    ids=lambda task: f"{type(task).__name__}-{task.neighbors}",
)
def test_scores_depend_on_no_other_call_and_survive_saving(task):
    rng, dim = np.random.default_rng(0), task.domain.width
    odd = [
        None,
        Raised("E"),
        (),
        np.full(dim, np.nan),
        np.full((2, dim), 1e300),
        np.eye(dim),
        np.empty((0, 0)),
    ]
    shaped = [rng.normal(size=shape) for shape in [dim, (3, dim), (dim, dim), dim + 1]]
    later = [plain(output) for output in [*shaped, (shaped[0], 0.5), *odd]]
    earlier = Outputs([*rng.normal(size=(12, 3, dim)), None])
    once = {tuple(decoder.heads): (index, place) for index, plan in enumerate(plans(task))
            for place, decoder in enumerate(plan.decoders)}  # fmt: skip
    planted, again = list(plans(task)), list(plans(task))
    for index, place in once.values():
        decoder, twin = planted[index].decoders[place], again[index].decoders[place]
        with np.errstate(all="ignore"):
            decoder.learn(earlier, rng.random((len(earlier), planted[index].layout.count)) < 0.5)
            twin.restore(decode(encode(decoder.state())))
            together = decoder.score(Outputs(later))
            apart = np.concatenate([twin.score(Outputs([output])) for output in later], axis=1)
        assert together.shape == (len(decoder.heads), len(later), planted[index].layout.count)
        np.testing.assert_allclose(together, apart, rtol=1e-7, atol=1e-9, err_msg=str(decoder.heads))


@pytest.mark.parametrize(
    ("task", "name", "head"),
    [
        (lp.Clustering(24, lp.Ball(4000), "replace", 3), "k-copies", "own centre"),
        (lp.TopVector(8, lp.Ball(4000), "replace"), "padded", "turn of the vector"),
    ],
)
def test_the_padding_undoes_any_order_and_sign(task, name, head):
    rng = np.random.default_rng(0)
    plan = next(attack for attack in task.portfolio(CLAIM) if attack.name == name).plant(task, rng)
    decoder = next(decoder for decoder in plan.decoders if decoder.heads[0] == head)
    bits = rng.random((1, plan.layout.count)) < 0.5
    rows = task.space.build(plan.layout, plan.layout.choose(bits)[0])
    if name == "padded":
        output = np.linalg.svd(rows, full_matrices=False)[2][0]
        changed = -output
    else:
        members = (rows @ rows.T > 0.5) * 1.0
        output = np.unique(members, axis=0) @ rows / 8
        changed = output[::-1]
    first, second = decoder.score(Outputs([output, changed]))[0]
    assert first.tolist() == second.tolist()
    assert ((first > 0) == bits[0]).mean() > 0.85


def test_many_slots_are_read_through_noise_that_a_top_vectors_columns_share(mostly_refuted):
    def mechanism(x, rng):
        top = np.linalg.svd(x, full_matrices=False)[2][0]
        return rng.choice([-1, 1]) * (top + 0.003 * SHARED @ rng.normal(size=4))

    task = lp.TopVector(400, lp.Ball(24), "replace")
    assert mostly_refuted(mechanism, task, lp.DP(5, 1e-6), attacks="anchored", max_calls=2500)


@pytest.mark.parametrize(("name", "calls"), [("pca-unsplit-budget", 1200), ("pca-noisy-vector", 30)])
def test_a_top_vectors_fault_falls_within(name, calls, mostly_refuted):
    entry = lp.zoo.get(name)
    assert mostly_refuted(lambda x, rng: entry.make(rng)(x), entry.task, entry.claim, wins=3, max_calls=calls)
