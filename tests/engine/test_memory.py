"""Arms are dropped to keep within the budget of memory, which is made tiny here. Every test is seeded."""

import numpy as np
import pytest

import leakprint as lp
from leakprint.engine import exploring, memory
from leakprint.engine.guess_arm import GuessArm

TASK, BUDGET = lp.Records(20, lp.Box(0, 1), "replace"), 2**18


@pytest.fixture
def held(monkeypatch):
    """The bytes that all arms held, each time that the bandit explored."""
    seen = []

    def watched(portfolio, wanted):
        seen.append(sum(arm.held for arm in portfolio.arms if isinstance(arm, GuessArm)))
        return memory.within_memory(portfolio, wanted)

    monkeypatch.setattr(memory, "MOST_BYTES", BUDGET)
    monkeypatch.setattr(exploring, "within_memory", watched)
    return seen


def test_memory_levels_off_and_every_call_stays_on_record(held):
    """A false alarm has chance under 0.001."""
    rng = np.random.default_rng(0)
    result = lp.audit(lambda x: rng.laplace(x.sum(), 2000, 500), TASK, lp.DP(1), max_calls=1200, rng=0)
    assert not result.refuted
    assert sum(share.calls for share in result.attacks) == result.calls
    assert len(result.attacks) > 12
    assert BUDGET < max(held) < 6 * BUDGET


def test_a_leak_that_only_a_late_attack_meets_is_still_found(held):
    rng = np.random.default_rng(0)

    def mechanism(x):
        return rng.normal(size=500) + 20 * (x.sum() == 20) * (np.arange(500) == 77)

    assert lp.audit(mechanism, TASK, lp.DP(1), explain=False, rng=0).refuted
    assert max(held) > BUDGET
