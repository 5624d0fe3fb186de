"""Witnesses and diagnoses of small faulty mechanisms. All are seeded, and none can raise a false alarm."""

import itertools
import pickle
from dataclasses import replace

import numpy as np
import pytest

import leakprint as lp
from leakprint.explain import explainer, sampling, shrinking
from leakprint.mechanisms.calibration import gaussian_sigma
from leakprint.referee.streams import CounterSpace
from leakprint.scoring.learner import Learner
from leakprint.strategies.base import Recipe
from leakprint.tasks.base import Task

UNIT = lp.Box(0, 1)
SWAP, ADD = lp.Records(12, UNIT, "replace"), lp.Records(12, UNIT, "add-remove")
SIGNED = lp.Records(12, lp.Box(-1, 1), "replace")
WORDS = lp.Records(12, lp.Categories(["a", "b", "c"]), "add-remove")
BALL = lp.Mean(40, lp.Ball(40), "replace")
VISITS = lp.Records(60, lp.Table({"paid": UNIT}), "add-remove", user="id")


def audit(mechanism, task, claim=None, seed=0, **options):
    rng = np.random.default_rng(seed + 1)
    return lp.audit(lambda data: mechanism(data, rng), task, claim or lp.DP(1), rng=seed, **options)


def counts(x, rng, keys):
    return {key: np.count_nonzero(x == key) + rng.laplace() for key in keys}


def ratio(x, rng):
    return 1 / int(x.max() < 0.9) * rng.laplace()


KINDS = [
    ("no noise", lambda x, rng: x.mean(axis=0), BALL),
    ("no noise", lambda x, rng: x.sum() + np.random.default_rng(5).laplace(), SWAP),
    ("no noise", lambda x, rng: 50 * (x.sum() > 0.7) + rng.laplace(), SWAP),
    ("too little noise", lambda x, rng: x.sum() + rng.laplace(0, 0.2), SWAP),
    ("shared noise", lambda x, rng: x.mean(axis=0) + rng.normal(0, 5), BALL),
    ("shared noise", lambda x, rng: x.cumsum() + rng.laplace(0, 64), lp.Counter(64)),
    (
        "missing clip",
        lambda x, rng: x.sum() + rng.laplace(),
        lp.Records(12, lp.Box(0, 1, enforced=True), "replace"),
    ),
    ("missing clip", lambda t, rng: t["paid"].sum() + rng.laplace(), VISITS),
    ("exception", ratio, SWAP),
    (
        "NaN",
        lambda x, rng: x.clip(0, 1).sum() + rng.laplace(),
        lp.Records(12, lp.Box(0, 1, nan=True), "replace"),
    ),
    ("size", lambda x, rng: (len(x), x.sum() + rng.laplace()), ADD),
    ("key", lambda x, rng: counts(x, rng, sorted(set(x))), WORDS),
    ("order", lambda x, rng: counts(x, rng, [*x, "a", "b", "c"]), WORDS),
    ("low bits", lambda x, rng: x + rng.laplace(), lp.Queries()),
]


@pytest.mark.parametrize(("kind", "mechanism", "task"), KINDS)
def test_the_pair_is_legal_its_code_shows_the_leak_and_the_kind_is_right(kind, mechanism, task, capsys):
    result = audit(mechanism, task, floats=kind == "low bits")
    witness = result.witness
    assert (result.unexplained, result.diagnosis.kind) == (None, kind)
    assert (witness.layout.count, task.space.steps(witness.layout)) == (1, 1)
    assert witness.conclusive
    assert "leakprint" not in witness.code

    rng = np.random.default_rng(2)
    names = {"mechanism": lambda data: mechanism(data, rng)}
    exec(witness.code, names)
    np.testing.assert_equal((names["a"], names["b"]), witness.inputs)
    # Two estimates from 100 calls or more differ by 0.3 with a chance under 1e-4.
    assert eval(capsys.readouterr().out) == pytest.approx(witness.frequencies, abs=0.3)


def test_an_array_in_a_tuple_is_not_taken_for_the_number_of_rows():
    result = audit(lambda x, rng: (x.sum() + rng.laplace(0, 0.3, 2), rng.random()), ADD)
    assert result.diagnosis.kind == "too little noise"


def test_an_exact_cost_beside_a_noisy_centre_has_no_noise():
    def mechanism(x, rng):
        centre = rng.normal(size=3)
        return centre, x.sum() + 0.1 * centre @ centre

    assert "no noise but what the rest of the output gives it" in audit(mechanism, SWAP).diagnosis.reason


def test_a_leak_in_one_row_of_the_output_is_not_one_of_order():
    entry = lp.zoo.get("lloyd-exact-counts")
    assert lp.audit(entry.mechanism([0, 1]), entry.task, entry.claim, rng=0).diagnosis.kind != "order"


def test_the_pair_is_small_and_plain():
    a, b = audit(lambda x, rng: x.mean(axis=0), BALL).witness.inputs
    assert np.count_nonzero(a) <= 1
    assert np.count_nonzero(b) <= 1
    assert sorted(map(len, audit(lambda x, rng: x.sum(), ADD).witness.inputs)) == [1, 2]


@pytest.mark.parametrize(
    "task",
    [SWAP, ADD, lp.Records(12, lp.Box(-1, 1), "zero-out"), lp.Queries(3, integer=True), lp.Counter(16)],
    ids=str,
)
def test_a_slot_of_many_steps_still_gives_neighbours(task):
    result = audit(lambda x, rng: x.sum() + rng.laplace(0, 1.5), task, lp.DP(0.1))
    a, b = result.witness.inputs
    assert result.witness.attack.steps > 1
    if task is ADD:
        assert abs(len(a) - len(b)) == 1
    else:
        assert 0 < np.abs(a - b).sum() <= 1


def test_a_simpler_pair_that_passed_by_luck_is_given_up(monkeypatch):
    """Only full inputs leak, but for the calls that first judge a smaller one."""
    lucky = []

    def shrink(strategy, scene, keeps):
        lucky.append(True)
        assert keeps(strategy.layout(strategy.edited(scene, size=2)))
        lucky.clear()

    monkeypatch.setattr(shrinking, "shrink", shrink)
    result = audit(lambda x, rng: x.sum() * (len(x) > 10 or bool(lucky)) + rng.laplace(0, 0.7), ADD)
    assert min(map(len, result.witness.inputs)) >= 10


def test_a_rare_event_that_does_not_come_again_gives_way_to_the_clearest(monkeypatch):
    def plainest(*arguments):
        pilot = shrinking.plainest(*arguments)
        best = pilot.event
        pilot.event = lambda claim: replace(best(claim), threshold=1e9) if claim == lp.DP(1) else best(claim)
        return pilot

    monkeypatch.setattr(explainer, "plainest", plainest)
    witness = audit(lambda x, rng: x.sum() + rng.laplace(0, 0.3), SWAP).witness
    assert np.ptp(witness.frequencies) > 0.5  # of 0.81 at best, with a standard error under 0.06
    assert "1000000000" not in witness.event + witness.formula
    assert not witness.conclusive  # those calls have had their test


@pytest.mark.parametrize(("counts", "words"), [((38, 34), "too few to tell"), ((38, 4), "only illustrates")])
def test_counts_that_are_alike_are_not_said_to_show_the_leak(counts, words):
    witness = audit(lambda x, rng: x.sum(), ADD).witness
    assert words in replace(witness, counts=counts, calls=650, conclusive=False).facts()["evidence"]


def test_a_pair_that_proves_nothing_says_so():
    """The other relation is named about 9 times in 10, and must be on 2 seeds of 3.

    The factor is off by a tenth under 1 time in 10, and by a fifth 1 time in 100. Of 500 seeds, none was off
    by 30%.
    """
    sigma, relations, factors = gaussian_sigma(claim := lp.DP(1, 1e-5)) / 2, [], []
    for seed in range(3):
        result = audit(lambda x, rng: x.sum(axis=0) + rng.normal(0, 2 * sigma, 40), BALL, claim, seed)
        assert not result.witness.conclusive
        assert result.witness.code is None
        assert "only illustrates" in result.to_text(width=1000)
        factors.append(result.diagnosis.factor)
        relations.append(result.diagnosis.relation)
    assert factors == pytest.approx([2] * 3, rel=0.3)
    assert np.median(factors) == pytest.approx(2, rel=0.1)
    assert relations.count("zero-out (or add-remove)") >= 2


@pytest.mark.parametrize(
    ("mechanism", "task", "factor", "relation"),
    [
        (lambda x, rng: x + rng.laplace(0, 0.5), lp.Queries(), 2, None),
        (lambda x, rng: x.sum() + rng.laplace(0, 0.25), SWAP, 4, None),
        (lambda x, rng: x.sum() + rng.laplace(0, 0.5), SWAP, 2, None),
        (lambda x, rng: x.sum() + rng.laplace(0, 0.5), SIGNED, 4, None),
        (lambda x, rng: x.sum() + rng.laplace(), SIGNED, 2, "zero-out (or add-remove)"),
        (lambda x, rng: x.sum() + rng.laplace(), lp.Records(12, lp.Box(2, 3), "add-remove"), 3, "replace"),
        (
            lambda x, rng: x.sum(axis=0) + rng.laplace(0, 1, 4),
            lp.Mean(50, lp.Box(0, 1, 4), "replace"),
            4,
            None,
        ),
        (lambda x, rng: counts(x, rng, "abc"), lp.Records(12, WORDS.domain, "replace"), 2, "add-remove"),
    ],
)
def test_the_factor_and_the_other_relation(mechanism, task, factor, relation):
    diagnosis = audit(mechanism, task).diagnosis
    assert diagnosis.factor == pytest.approx(factor, rel=0.2)
    assert diagnosis.relation == relation


def test_its_calls_are_counted_apart_and_can_be_switched_off():
    made = []

    def mechanism(x, rng):
        made.append(x)
        return x.sum() + rng.laplace(0, 0.2)

    bare = audit(mechanism, SWAP, explain=False)
    assert (bare.witness, bare.explain_calls, len(made)) == (None, 0, bare.calls)
    full = audit(mechanism, SWAP)
    assert full == bare
    assert 0 < full.explain_calls == len(made) - 2 * bare.calls <= 5000
    assert all(len(x) == 12 and 0 <= x.min() <= x.max() <= 1 for x in made)
    assert audit(mechanism, SWAP).witness.to_dict() == pickle.loads(pickle.dumps(full)).witness.to_dict()


def timed(monkeypatch, seconds, **options):
    """An audit whose every call takes this long, by the explanation's clock."""
    now = [0.0]
    monkeypatch.setattr(sampling, "perf_counter", lambda: now[0])

    def mechanism(x, rng):
        now[0] += seconds
        return x.sum(axis=0) + rng.normal(0, 1, 40)

    return audit(mechanism, BALL, **options)


@pytest.mark.parametrize(("seconds", "most"), [(0.1, 110), (0.8, 32)])
def test_a_slow_mechanism_gets_few_calls(monkeypatch, seconds, most):
    result = timed(monkeypatch, seconds)
    assert result.explain_calls <= most
    assert result.witness.calls > 0
    assert result.diagnosis.kind == "too little noise"


@pytest.mark.parametrize(
    ("most", "why"), [(300, "max_seconds ran out"), (None, "its calls were taking too long")]
)
def test_running_out_of_time_leaves_a_witness(monkeypatch, most, why):
    result = timed(monkeypatch, 100, max_seconds=most)
    assert result.refuted
    assert result.unexplained == why
    assert lp.replay(result, lambda x: x.sum(axis=0), rng=0).refuted


def test_ctrl_c_keeps_the_verdict():
    calls = audit(lambda x, rng: x.sum(), SWAP, explain=False).calls
    made = itertools.count()

    def mechanism(x, rng):
        if next(made) == calls + 20:
            raise KeyboardInterrupt
        return x.sum()

    with pytest.raises(lp.Interrupted) as caught:
        audit(mechanism, SWAP)
    result = caught.value.result
    assert (result.refuted, result.finished, result.calls, result.explain_calls) == (True, True, calls, 21)
    assert result.witness is not None


def test_a_refutation_that_was_cut_short_has_a_witness_too():
    made = itertools.count()

    def mechanism(x, rng):
        if next(made) == 300:
            raise KeyboardInterrupt
        return x.sum()

    with pytest.raises(lp.Interrupted) as caught:
        audit(mechanism, SWAP, until="exhausted")
    result = caught.value.result
    assert (result.explain_calls, result.unexplained, next(made)) == (0, "the audit was cut short", 301)
    assert lp.replay(result, sum, rng=0).refuted


def test_a_failure_in_explaining_keeps_the_verdict(monkeypatch):
    monkeypatch.setattr(explainer, "Experiments", None)
    result = audit(lambda x, rng: x.sum(), SWAP)
    assert result.refuted
    assert result.witness.conclusive
    assert "the explanation is incomplete, as it met TypeError" in result.to_text(width=1000)


@pytest.mark.parametrize(
    "task",
    [
        lp.Records(4, UNIT, "add-remove", min_rows=0),
        lp.Mean(4, lp.Ball(12), "add-remove", min_rows=0),
        lp.Records(4, VISITS.domain, "add-remove", user="id", min_rows=0),
    ],
    ids=str,
)
def test_an_input_may_be_empty(task, capsys):
    def mechanism(x, rng=None):
        return np.size(x["id"] if isinstance(x, dict) else x) > 0

    result = audit(mechanism, task)
    assert result.unexplained is None
    assert sorted(map(mechanism, result.witness.inputs)) == [False, True]
    exec(result.witness.code, {"mechanism": mechanism})
    assert eval(capsys.readouterr().out) == list(result.witness.frequencies)


def test_an_exception_gives_the_line_at_which_raising_leaks():
    def mechanism(x, rng):
        if rng.random() < 0.1:
            raise ValueError("on any input")
        if x.max() > 0.9:
            raise ValueError("too large")
        return rng.laplace()

    result = audit(mechanism, SWAP)
    line = mechanism.__code__.co_firstlineno + 4
    assert (result.diagnosis.file, result.diagnosis.line) == (__file__, line)
    assert f"(too large), at {__file__}:{line}" in result.to_text(width=1000)


@pytest.mark.parametrize(
    "mechanism",
    [
        lambda x, rng: rng.choice(x),
        lambda x, rng: [int(x.max() * 9), int(rng.integers(20, 99))],
        lambda x, rng: ("high" if x.max() > 0.5 else "low", rng.laplace()),
    ],
)
def test_an_output_with_no_keys_has_no_leak_of_keys(mechanism):
    assert "key" not in str(audit(mechanism, SWAP).diagnosis)


@pytest.mark.parametrize(
    "claim", [lp.RDP([2, 8], [1, 4]), lp.Profile([1, 3], [0.13, 0.002]), lp.ZCDP(0.5)], ids=str
)
def test_any_claim_gets_a_factor(claim):
    result = audit(lambda x, rng: x.sum() + rng.normal(0, claim.gaussian_sigma / 3), SWAP, claim)
    assert result.diagnosis.factor == pytest.approx(3, rel=0.2)


class Flags(Task):
    """A task with no strategy and no traits."""

    space, relation = CounterSpace(30), "one flag changes"

    def portfolio(self, claim):
        return [
            Recipe(
                "thirds",
                lambda task, rng: lp.Plan(
                    lp.Layout.between([0] * 30, [1] * 30, np.arange(30) // 3), [Learner(10)]
                ),
            )
        ]


def test_a_task_that_says_nothing_of_itself_gets_a_witness():
    result = audit(lambda x, rng: x + rng.normal(0, 0.1, 30), Flags())
    assert np.count_nonzero(np.subtract(*result.witness.inputs)) == 1
    assert (result.witness.conclusive, result.diagnosis.kind) == (True, "too little noise")


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("most", [10, 23, 60, 300])
def test_max_calls_caps_the_explanation_too(most, batched):
    made = []

    def mechanism(x, rng):
        made.extend([None] * (len(x) if batched else 1))
        return x.mean(axis=-2) + rng.normal(0, 1e-4, (*x.shape[:-2], 100))

    result = audit(
        mechanism, lp.Mean(50, lp.Ball(100), "replace"), max_calls=most + 100 * batched, batched=batched
    )
    assert len(made) == result.calls + result.explain_calls <= most + 100 * batched
    assert (
        result.witness.conclusive
        or f"max_calls left {most + 100 * batched - result.calls}" in result.unexplained
    )


def test_with_no_calls_left_the_audits_own_give_a_diagnosis_and_a_replay_gives_the_rest():
    def mechanism(x, rng=np.random.default_rng(3)):  # noqa: B008
        return x.sum() + rng.laplace(0, 0.2)

    result = audit(mechanism, SWAP, until="exhausted", max_calls=600, attacks="extreme")
    assert (result.calls, result.explain_calls, result.witness.conclusive) == (600, 0, False)
    assert result.diagnosis.factor == pytest.approx(5, rel=0.3)
    assert "max_calls left 0 of the 5,000 calls" in result.to_text(width=1000)
    assert lp.replay(result, mechanism, explain=True, rng=0).witness.conclusive
