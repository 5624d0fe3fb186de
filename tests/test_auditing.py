"""Audits that must not refute run at the default confidence: a false alarm has probability 0.001."""

import sys
import threading
import time
import tracemalloc
import warnings

import numpy as np
import pytest
from scipy.stats import binom

import leakprint as lp
from leakprint.zoo.means import TIGHT

SCALARS = lp.Mean(10, lp.Box(0, 1), "replace")
VECTORS = lp.Mean(20, lp.Ball(40), "replace")


def noisy_sum(scale, seed=0):
    rng = np.random.default_rng(seed)
    return lambda x: x.sum(axis=-1) + rng.laplace(0, scale, x.shape[:-1])


def audit(mechanism, task=SCALARS, claim=lp.DP(1), **options):  # noqa: B008
    return lp.audit(mechanism, task, claim, **{"rng": 0, "explain": False} | options)


def test_a_seed_repeats_the_result():
    first, second, other = (audit(noisy_sum(0.5), rng=seed) for seed in (1, 1, 2))
    assert first == second != other


def test_every_call_is_counted_and_the_budget_is_kept():
    calls, inner = [], noisy_sum(1)
    result = audit(lambda x: calls.append(1) or inner(x), max_calls=1234)
    assert result.calls == len(calls) == sum(share.calls for share in result.attacks) == 1234
    assert not result.refuted
    assert 0 < result.lower_bound < 1 < result.ceiling


def test_exhausted_goes_on_to_a_better_bound():
    quick, full = (audit(noisy_sum(0.5), until=until, max_calls=10_000) for until in ("refuted", "exhausted"))
    assert quick.refuted
    assert quick.calls < 1000
    assert 1 <= quick.lower_bound < 1.6 < full.lower_bound < 2
    assert full.history[-1][1] == full.lower_bound


def test_an_exact_mechanism_comes_near_the_ceiling():
    result = audit(lambda x: x.mean(axis=0), VECTORS, until="exhausted", max_calls=300)
    assert result.ceiling - 1 < result.lower_bound <= result.ceiling


def test_batches_are_stacks():
    shapes, inner = set(), noisy_sum(0.5)
    assert audit(lambda x: shapes.add(x.shape[1:]) or inner(x), batched=True).refuted
    assert shapes == {(10,)}


@pytest.mark.parametrize(
    ("mechanism", "message"),
    [(lambda x: x.sum(), "for each of"), (lambda x: x[1:].sum(axis=1), "for each of"), (None, "on a batch")],
)
def test_a_batched_mechanism_must_answer_each_input(mechanism, message):
    with pytest.raises(lp.AuditError, match=message):
        audit(mechanism or (lambda x: 1 / 0), batched=True)


def test_max_seconds_ends_the_audit_with_a_result(monkeypatch):
    calls, inner = [], noisy_sum(1)
    monkeypatch.setattr("leakprint.engine.state.perf_counter", lambda: len(calls) / 1000)
    result = audit(lambda x: calls.append(1) or inner(x), max_calls=10**12, max_seconds=1)
    assert result.finished
    assert 1000 < result.calls == len(calls) < 1100


def test_too_little_time_is_no_pass():
    with pytest.raises(lp.AuditError, match=r"could not have refuted.*max_seconds") as caught:
        audit(lambda x: time.sleep(0.02) or time.time(), max_seconds=0.01)
    assert not caught.value.result.finished


@pytest.mark.parametrize(("claim", "calls"), [(lp.DP(1), 2), (lp.DP(12), 10_000), (lp.DP(1e6), 10_000)])
def test_a_hopeless_budget_is_refused_before_any_call(claim, calls):
    with pytest.raises(lp.AuditError, match="even a perfect guesser") as caught:
        audit(noisy_sum(1), claim=claim, max_calls=calls)
    assert caught.value.result is None


def test_ctrl_c_keeps_the_evidence():
    left, inner = iter(range(1500)), noisy_sum(0.5)

    def mechanism(x):
        if next(left, None) is None:
            raise KeyboardInterrupt
        return inner(x)

    with pytest.raises(KeyboardInterrupt) as caught:
        audit(mechanism, until="exhausted")
    assert caught.value.result.calls == 1501  # the interrupted call was made too
    assert caught.value.result.lower_bound > 1


@pytest.mark.parametrize("mechanism", [lambda x: 1 / 0, lambda x, y: 0, lambda x: sys.exit(1)])
def test_a_mechanism_that_always_fails_is_no_pass(mechanism):
    with pytest.raises(lp.AuditError, match=r"raised on .* The last error: (ZeroDiv|TypeErr|SystemExit)"):
        audit(mechanism)


def test_a_spent_accountant_is_no_pass():
    budget, inner = iter(range(400)), noisy_sum(1)
    with pytest.raises(lp.AuditError, match="StopIteration"):
        audit(lambda x: next(budget) * 0 + inner(x), max_calls=1000)


def test_an_unreadable_output_is_no_pass():
    with pytest.raises(lp.AuditError, match=r"output \(object\) could not be read"):
        audit(lambda x: object())


def test_rejecting_wild_rows_by_raising_is_a_leak():
    inner = noisy_sum(1)
    result = audit(
        lambda x: inner(x.clip(0)) if x.max() <= 1 else 1 / 0,
        lp.Mean(10, lp.Box(0, 1, enforced=True), "replace"),
    )
    assert result.refuted
    assert result.raised > 0


@pytest.mark.parametrize("odd", [None, float("nan"), "none", (1.0, 2.0), np.zeros((0, 3))], ids=repr)
def test_an_odd_output_is_an_output(odd):
    inner = noisy_sum(1)
    assert audit(lambda x: odd if x.sum() == 0 else inner(x)).refuted


def test_a_mechanism_may_spoil_its_input_reuse_its_output_and_warn():
    rng, buffer = np.random.default_rng(0), np.zeros(1)

    def mechanism(x):
        buffer[0] = x.sum() + rng.laplace()
        x[:] = 1e9
        warnings.warn("noisy", RuntimeWarning, stacklevel=1)
        return buffer

    result = audit(mechanism, max_calls=3000)
    assert (result.refuted, result.raised) == (False, 0)
    assert result.lower_bound > 0.5


def test_attacks_are_chosen_by_name():
    result = audit(lambda x: x.mean(axis=0), VECTORS, attacks="fingerprint")
    assert (result.refuted, result.attack, len(result.attacks)) == (True, "fingerprint", 1)


def test_a_failing_attack_is_named():
    class Broken(lp.Attack):
        def plant(self, task, rng):
            return lp.Plan(lp.Layout.between([0] * 10, [1] * 10), [lambda output: {}[0]])

    with pytest.raises(lp.AuditError, match="the attack Broken failed: KeyError"):
        audit(noisy_sum(1), attacks=[Broken()])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("max_calls", 0),
        ("max_calls", 2.5),
        ("max_seconds", -1),
        ("confidence", 95),
        ("confidence", 0.05),
        ("until", "done"),
        ("attacks", ["canary"]),
        ("attacks", []),
        ("floats", "yes"),
        ("progress", True),
        ("task", "mean"),
        ("claim", 1.0),
        ("mechanism", 3),
    ],
)
def test_a_bad_option_is_named(name, value):
    with pytest.raises(lp.UsageError, match=f"{name} must be"):
        audit(**{"mechanism": noisy_sum(1), name: value})


@pytest.mark.slow
def test_memory_does_not_grow_with_the_calls():
    def peak(calls):
        tracemalloc.start()
        audit(noisy_sum(1), batched=True, max_calls=calls, attacks="zero-row")
        return tracemalloc.get_traced_memory()[1], tracemalloc.stop()

    peak(10_000)  # the first audit in a process also pays for imports and caches
    # The variants' samples, which are bounded, take tens of millions of calls to fill.
    assert peak(60_000_000)[0] < 1.15 * peak(30_000_000)[0]


@pytest.mark.parametrize("entry", TIGHT, ids=lambda entry: entry.name)
def test_whole_audits_of_tight_mechanisms_keep_to_the_nominal_rate(entry):
    """The mechanism shares the audit's seed. A false alarm of this test has probability below 1e-3."""
    options = {"confidence": 0.8, "max_calls": 60, "attacks": ["canaries (group=1)"]}
    results = [
        audit(entry.mechanism(seed), entry.task, entry.claim, rng=seed, **options) for seed in range(12)
    ]
    assert sum(result.refuted for result in results) <= binom.isf(1e-3, 12, 0.2)
    assert np.median([result.lower_bound for result in results]) > 0.4 * entry.claim.level


@pytest.mark.parametrize(
    ("wrap", "words"),
    [
        (lambda value: {"sum": value, "lock": threading.Lock()}, "could not be read"),
        (lambda value: ((part for part in [value]), 1), "generator.*return a list"),
    ],
)
def test_an_answer_that_is_unreadable_in_part_is_no_pass(wrap, words):
    inner = noisy_sum(1)
    with pytest.raises(lp.AuditError, match=words):
        audit(lambda x: wrap(inner(x)))
