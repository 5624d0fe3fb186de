"""Audits are seeded. At the default confidence each true claim is refuted with chance at most 0.001."""

import numpy as np
import pytest

import leakprint as lp
from leakprint.mechanisms import BinaryTree, SqrtToeplitz
from leakprint.zoo.counters import ENTRIES


def audit(mechanism, task, claim, **options):
    return lp.audit(mechanism, task, claim, **{"explain": False, "rng": 0} | options)


@pytest.mark.parametrize("entry", [entry for entry in ENTRIES if entry.faulty], ids=lambda entry: entry.name)
def test_each_faulty_counter_is_refuted_and_its_bound_is_true(entry):
    result = audit(entry.mechanism(1), entry.task, entry.claim, **entry.options)
    assert result.refuted
    assert entry.true is None or result.lower_bound <= entry.true


@pytest.mark.parametrize("entry", [e for e in ENTRIES if not e.faulty], ids=lambda entry: entry.name)
def test_no_correct_counter_is_refuted(entry):
    floats = isinstance(entry.mechanism(), BinaryTree | SqrtToeplitz | lp.mechanisms.KaryTree)
    result = audit(entry.mechanism(1), entry.task, entry.claim, max_calls=150, floats=floats)
    assert not result.refuted


@pytest.mark.parametrize(
    ("attack", "fault"), [("window", "quarter-noise"), ("whitening", "toeplitz-sensitivity-1")]
)
def test_each_learned_attack_catches_its_kind_of_noise_alone(attack, fault):
    entry = lp.zoo.get(f"counter-{fault}")
    options = {"attacks": attack, "max_calls": 150}
    results = [audit(entry.mechanism(s + 1), entry.task, entry.claim, rng=s, **options) for s in range(5)]
    assert sum(result.refuted for result in results) >= 4


def test_the_bound_on_a_short_tree_beats_the_best_rival():
    entry = lp.zoo.get("counter-short-forgotten-height")
    options = {"max_calls": 1000, "until": "exhausted", "confidence": 0.95}
    assert 3.3 <= audit(entry.mechanism(1), entry.task, entry.claim, **options).lower_bound <= entry.true


@pytest.mark.parametrize("steps", [1, 2, 3, 5, 17, 100])
@pytest.mark.parametrize("epsilon", [0.1, 1, 5])
def test_every_attack_is_legal_and_exact_counts_are_refuted(steps, epsilon):
    task, claim = lp.Counter(steps), lp.DP(epsilon)
    for attack in task.portfolio(claim):
        if (plan := attack.plant(task, np.random.default_rng(0))) is not None:
            for variant in plan.variants:
                assert task.space.steps(variant.plant(task, np.random.default_rng(0)).layout) <= steps
    assert audit(np.cumsum, task, claim).refuted


@pytest.mark.parametrize(
    ("claim", "true"),
    [
        (lp.DP(0.1), lp.DP(1)),
        (lp.DP(5, 1e-6), lp.DP(50)),
        (lp.ZCDP(0.5), lp.ZCDP(5)),
        (lp.GDP(0.2), lp.GDP(0.7)),
    ],
    ids=str,
)
def test_a_forgotten_height_is_refuted_under_each_claim(claim, true):
    assert audit(BinaryTree(1000, true, rng=1), lp.Counter(1000), claim, max_calls=300).refuted


AFTERWARDS = {
    "list": lambda counts: counts.tolist(),
    "rounded": lambda counts: [round(count) for count in counts],
    "floor": lambda counts: np.maximum(counts, 0),
    "monotone": np.maximum.accumulate,
    "leading zero": lambda counts: np.append(0, counts),
    "a step late": lambda counts: np.append(0, counts[:-1]),
    "cut short": lambda counts: counts[:-7],
    "every eighth": lambda counts: counts[7::8],
    "with its step": lambda counts: np.c_[np.arange(1000), counts],
    "gaps": lambda counts: np.where(np.arange(1000) % 4 == 3, counts, np.nan),
}


@pytest.mark.parametrize("afterwards", AFTERWARDS.values(), ids=AFTERWARDS)
def test_post_processing_does_not_hide_a_forgotten_height(afterwards):
    counter = BinaryTree(1000, lp.DP(10), rng=1)
    assert audit(lambda bits: afterwards(counter(bits)), lp.Counter(1000), lp.DP(1), max_calls=600).refuted


def test_a_batched_counter_gets_a_stack_of_streams():
    assert audit(lambda stack: stack.cumsum(axis=1), lp.Counter(64), lp.DP(1), batched=True).refuted


@pytest.mark.parametrize("steps", [0, 2.5, "8", 2**22 + 1])
def test_bad_steps_are_named(steps):
    with pytest.raises(lp.UsageError, match="steps must be a whole number from 1 to 4,194,304"):
        lp.Counter(steps)


def test_a_short_stream_is_read_at_every_step_before_two_spaced_slots_lead():
    """Randomized response with odds of 4.5, where 2.72 are claimed."""

    def calls(seed):
        rng = np.random.default_rng([seed, 1])
        return audit(
            lambda x: np.cumsum(x != (rng.random(32) < 1 / 5.5)), lp.Counter(32), lp.DP(1), rng=seed
        ).calls

    assert sum(calls(seed) <= 40 for seed in range(20)) >= 17
