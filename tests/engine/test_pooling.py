import numpy as np
import pytest

import leakprint as lp
from leakprint.engine.options import Options
from leakprint.engine.pooling import Effect, pooled, root_jeffreys
from leakprint.scoring.outputs import Outputs

KNOWN = Effect(size=1.0, error=0.01, steps=1, gaussian=1.0)


@pytest.mark.parametrize("mu", [0.2, 1, 3])
def test_the_effect_of_a_gaussian_shift_is_mu(mu):
    scores = np.linspace(-10, 10, 2001)
    density = np.exp(-((scores - mu / 2) ** 2) / 2) + np.exp(-((scores + mu / 2) ** 2) / 2)
    assert root_jeffreys(density / density.sum(), mu * scores) == pytest.approx(mu, rel=1e-3)


@pytest.mark.parametrize("size", [0.9, 1.1])
def test_an_estimate_that_may_tie_moves_to_the_known_one_and_gains_its_precision(size):
    factor, error, distinct = pooled(Effect(size, 0.1, 1, 1.0), [KNOWN])
    assert factor * size == pytest.approx(1, abs=0.01)
    assert error < 0.035
    assert distinct < 0.05


def test_an_estimate_that_cannot_tie_is_left_alone():
    assert pooled(Effect(2.0, 0.1, 1, 1.0), [KNOWN]) == pytest.approx((1, 0.1, 1), abs=0.005)


def test_nothing_is_borrowed_from_a_less_precise_estimate():
    assert pooled(KNOWN, [Effect(1.05, 0.1, 1, 1.0)]) == (1, KNOWN.error, 1)


def test_many_rough_estimates_that_agree_count_as_a_precise_one():
    rough = [Effect(size, 0.1, 1, 1.0) for size in np.linspace(0.9, 1.1, 16)]
    factor, error, _ = pooled(Effect(1.15, 0.11, 1, 1.0), rough)
    assert factor * 1.15 == pytest.approx(1, abs=0.02)
    assert error < 0.05


def test_a_group_borrows_in_proportion_under_gaussian_noise():
    assert pooled(Effect(2.2, 0.1, 2, 1.0), [KNOWN])[0] * 2.2 == pytest.approx(2, abs=0.02)


def test_a_group_borrows_the_effect_of_a_longer_shift_under_laplace_noise():
    scores = np.linspace(-30, 30, 6001)

    def effect(shift):
        zero, one = -np.abs(scores), -np.abs(scores - shift)
        density = np.exp(zero) + np.exp(one)
        return root_jeffreys(density / density.sum(), one - zero)

    own = Effect(1.1 * effect(3), 0.1, 3, 0.0)
    assert pooled(own, [Effect(effect(1), 0.01, 1, 0.0)])[0] * own.size == pytest.approx(effect(3), rel=0.01)


def errors_of_borrowers(seed, mu=0.8):
    """For each attack on one mean that has borrowed: how far its own estimate is off, and the pooled one."""
    rng, task = np.random.default_rng([seed, 1]), lp.Mean(100, lp.Ball(128), "replace")
    session = Options(task, lp.GDP(1), ["dense", "canaries"], rng=seed, until="exhausted").session()
    while session.issued < 400:
        session.tell(Outputs([x.sum(axis=0) + rng.normal(0, 2 / mu, 128) for x in session.ask()]))
    return [
        [abs(root_jeffreys(arm.mass, odds) / arm.admitted.steps - mu) for odds in (arm.if_real, arm.odds)]
        for arm in session.portfolio.arms
        if arm.signal > 0.99 and arm.borrowed != 1
    ]


def test_attacks_on_one_mean_come_closer_to_its_effect_together_than_alone():
    """Seeded. Alone, an estimate from a few hundred slots is off by about a tenth."""
    errors = [each for seed in range(5) for each in errors_of_borrowers(seed)]
    alone, together = np.median(errors, axis=0)
    assert len(errors) >= 10
    assert together < 0.7 * alone
