"""Noise that hides from the first probe. A true claim is refuted 1 time in 1,000, and all is seeded."""

import sys

import numpy as np
import pytest

import leakprint as lp

TASK, CLAIM = lp.Records(20, lp.Box(0, 1), "replace"), lp.DP(1)
# Answers whether a sum is above 19.5, with noise from the seed that it is given. It is too little.
PROGRAM = """
import json, random, sys
rng = random.Random(int(sys.argv[1]) or None)
for line in sys.stdin:
    total = sum(json.loads(line))
    print(int(total > 15 and total + 0.4 * (rng.expovariate(1) - rng.expovariate(1)) > 19.5), flush=True)
"""


class AtTheThreshold(lp.Attack):
    def plant(self, task, rng):
        return lp.Plan(lp.Layout.between([1] * 19 + [0], [1] * 20), [lambda output: [float(output)]])


class FarBelow(lp.Attack):
    weight = 0.1

    def plant(self, task, rng):
        return lp.Plan(lp.Layout.between([0] * 20, [0] * 19 + [1]), [lambda output: [float(output)]])


def verdict(mechanism, **options):
    options = {"attacks": [FarBelow(), AtTheThreshold()], "explain": False, "rng": 0} | options
    try:
        result = lp.audit(mechanism, TASK, CLAIM, **options)
    except lp.AuditError as error:
        result, words = error.result, str(error)
    else:
        words = "refuted" if result.refuted else "passed"
    assert result.refuted == (words == "refuted")
    assert result.calls <= options.get("max_calls", 10_000)
    return words


def above(level, scale, shared, seed):
    rng = np.random.default_rng(seed)
    return lambda x: x.sum(1) + rng.laplace(0, scale, None if shared else len(x)) > level


@pytest.mark.parametrize("until", ["refuted", "exhausted"])
def test_one_draw_for_a_batch_behind_a_threshold_is_never_refuted(until):
    found = [verdict(above(19.5, 1, True, seed), batched=True, until=until, rng=seed) for seed in range(6)]
    assert "refuted" not in found
    assert sum("same noise" in words for words in found) >= 2  # in the others the bets never won


@pytest.mark.parametrize("scale", [0, 0.2])
def test_a_batched_leak_behind_a_threshold_is_still_refuted(scale):
    assert {verdict(above(19.5, scale, False, seed), batched=True, rng=seed) for seed in range(6)} == {
        "refuted"
    }


@pytest.mark.usefixtures("no_orphans")
@pytest.mark.parametrize(("seed", "words"), [("1", "noise repeats"), ("0", "refuted")])
def test_new_copies_are_compared_on_the_inputs_that_won(seed, words):
    # With the operating system's seeds, the copies agree by chance 1 time in 10,000 at most.
    assert words in verdict(lp.Command([sys.executable, "-S", "-c", PROGRAM, seed]), workers=2)


@pytest.fixture
def _seeded_resumes(monkeypatch):
    rng = np.random.default_rng(0)
    monkeypatch.setattr("leakprint.engine.session.master_key", lambda _: rng.bytes(32))


def listed(noise):
    """Each run starts on the same noise, from a source that cannot be reseeded."""
    draws = iter(noise)
    return lambda x: x.sum() > 15 and x.sum() + next(draws) > 19.5


@pytest.mark.usefixtures("_seeded_resumes")
def test_short_runs_that_repeat_their_noise_are_never_refuted(tmp_path, monkeypatch):
    monkeypatch.setattr("leakprint.runners.base.reseed", lambda mechanism: lambda: None)  # only for speed
    # Each run sees the same 8 draws, and they happen to be small.
    noise, path = [0.0] * 99, tmp_path / "audit.json"
    found = [verdict(listed(noise), max_calls=calls, checkpoint=path) for calls in range(44, 200, 8)]
    assert "refuted" not in found
    assert "the bets won" in found[-1]


@pytest.mark.parametrize("scale", [0, 0.2])
@pytest.mark.usefixtures("_seeded_resumes")
def test_a_leak_behind_a_threshold_is_refuted_after_resuming(tmp_path, scale):
    noise, path = np.random.default_rng(0).laplace(0, scale, 5000).tolist(), tmp_path / "audit.json"
    assert verdict(listed(noise), max_calls=50, checkpoint=path) != "refuted"
    assert verdict(listed(noise), max_calls=2000, checkpoint=path) == "refuted"
    assert verdict(listed(noise), max_calls=2000, checkpoint=path) == "refuted"
