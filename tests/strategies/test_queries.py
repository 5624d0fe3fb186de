"""The portfolio on queries. Audits are seeded; a false alarm would have chance 0.001 in each."""

import math

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

import leakprint as lp
from leakprint.strategies.floats import float_attacks

BOUND = st.none() | st.sampled_from([0, 1, -3, 7, 10**9]) | st.floats(-100, 100)


@settings(derandomize=True, deadline=None, max_examples=10)
@given(
    st.sampled_from([None, 1, 2, 7]),
    st.sampled_from([1, 0.1, 1.5, 1e-9, 3e7]),
    st.sampled_from([1, 2, math.inf]),
    st.booleans(),
    st.booleans(),
    BOUND,
    BOUND,
    st.sampled_from([1, 0.1]),
)
def test_every_move_is_legal_and_spans_no_more_steps_than_meant(
    count, sensitivity, norm, monotone, integer, low, high, epsilon
):
    try:
        task = lp.Queries(count, sensitivity, norm, monotone, integer, low, high)
    except lp.UsageError:
        assume(False)
    attacks, planted = task.portfolio(lp.DP(epsilon)) + float_attacks(task), 0
    for _ in range(2):
        plans = [(attack, attack.plant(task, np.random.default_rng(0))) for attack in attacks]
        for attack, plan in plans:
            if plan is not None:
                planted, steps = planted + 1, task.space.steps(plan.layout)
                assert attack.name != "shift" or steps <= attack.scene.group
        attacks = [variant for _, plan in plans if plan for variant in plan.variants][::3]
    assert planted


def above(answers, rng, threshold, scale):
    """The index of the first noisy answer above a noisy threshold, or None."""
    hits = answers + rng.laplace(0, 2 * scale, len(answers)) >= threshold + rng.laplace(0, scale)
    return int(hits.argmax()) if hits.any() else None


EVERY = lp.Queries(8, norm=math.inf)
FAULTS = {
    "L1 noise where all move": (lambda x, rng: x + rng.laplace(size=8), EVERY),
    "L1 noise for an L2 bound": (lambda x, rng: x + rng.laplace(size=100), lp.Queries(100, norm=2)),
    "one bare answer in many": (
        lambda x, rng: x + rng.laplace(size=500) * (np.arange(500) != 77),
        lp.Queries(500),
    ),
    "a maximum that assumes monotone": (lambda x, rng: np.argmax(x + rng.gumbel(size=8)), EVERY),
    "noise that comes round again": (
        lambda x, rng: x + np.resize(rng.laplace(size=30), 150),
        lp.Queries(150),
    ),
    "a far threshold": (lambda x, rng: above(x, rng, 5000, 0.3), EVERY),
    "a threshold below zero": (lambda x, rng: x + rng.laplace(0, 0.1) > -321, lp.Queries()),
    "integer noise on a real": (lambda x, rng: x + rng.geometric(0.6) - rng.geometric(0.6), lp.Queries()),
    "rounding first": (lambda x, rng: np.floor(x).sum() + rng.laplace(), lp.Queries(8)),
    "noise that shrinks with the answer": (
        lambda x, rng: x + rng.laplace(0, 1 / (1 + (x > 500))),
        lp.Queries(),
    ),
    "a bound that is released bare": (
        lambda x, rng: x if x == 9 else x + rng.laplace(),
        lp.Queries(low=0, high=9),
    ),
}
CORRECT = {
    "a monotone maximum": (
        lambda x, rng: np.argmax(x + rng.gumbel(size=8)),
        lp.Queries(8, 1, math.inf, True),
    ),
    "a small sensitivity": (lambda x, rng: x + rng.laplace(0, 1e-3, 30), lp.Queries(30, 1e-3)),
}


def audit(mechanism, task, **options):
    rng = np.random.default_rng(1)
    return lp.audit(lambda x: mechanism(x, rng), task, lp.DP(1), explain=False, rng=0, **options)


@pytest.mark.parametrize("name", FAULTS)
def test_faults_are_refuted_with_no_pair_given(name, mostly_refuted):
    assert mostly_refuted(*FAULTS[name], max_calls=40_000)


@pytest.mark.parametrize("name", CORRECT)
def test_correct_mechanisms_stand_with_a_bound(name):
    assert 0 < audit(*CORRECT[name], max_calls=4000).lower_bound < 1


def test_a_correct_far_threshold_stands_and_is_located():
    def bound(seed):
        rng = np.random.default_rng(seed + 1)
        result = lp.audit(lambda x: above(x, rng, 5000, 2), EVERY, lp.DP(1), max_calls=8000, rng=seed)
        return result.lower_bound

    bounds = sorted(map(bound, range(4)))
    assert 0 < bounds[1] <= bounds[-1] < 1


def test_a_selection_is_read_by_the_answers_that_it_names(mostly_refuted):
    task = lp.Queries(20, norm=math.inf, monotone=True)
    assert mostly_refuted(
        lambda x, rng: np.argsort(x + rng.gumbel(0, 2, 20))[-6:], task, lp.DP(0.5), max_calls=3000
    )


def test_gaussian_noise_for_one_answer_falls_soon_when_all_may_move():
    """A large group shows it soonest. Over 60 seeds the median is 435 calls, and 3 in 4 take under 540."""
    claim, task = lp.DP(1, 1e-5), lp.Queries(16, norm=math.inf)

    def calls(seed):
        rng, sigma = np.random.default_rng([seed, 1]), claim.gaussian_sigma
        return lp.audit(lambda x: rng.normal(x, sigma), task, claim, rng=seed, explain=False).calls

    assert np.median([calls(seed) for seed in range(11)]) < 620
