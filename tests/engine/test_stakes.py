import math

import numpy as np
import pytest

import leakprint as lp
from leakprint.engine.stakes import Guesses, grade, perfect_growth, tune
from leakprint.referee.ledger import make_grid
from leakprint.referee.payoffs import Payoffs

CLAIMS = [lp.DP(1), lp.DP(1, 1e-5), lp.GDP(1), lp.ZCDP(0.5), lp.RDP(8, 1), lp.DPSGD(0.05, 1.094, 200)]


def test_a_lone_pure_bet_grows_by_the_divergence():
    grid, right, most = make_grid(1), 1 / (1 + math.exp(-2)), 1 / (1 + math.exp(-1))
    _, growth = tune(lp.DP(1), grid, 0, Guesses(np.array([2.0]), np.ones(1), 1, 1))
    divergence = right * math.log(right / most) + (1 - right) * math.log((1 - right) / (1 - most))
    assert growth[grid == 1] == pytest.approx(divergence)
    assert not growth[grid >= 2].any()


@pytest.mark.parametrize("claim", CLAIMS, ids=str)
@pytest.mark.parametrize("slots", [1, 100, 100_000])
def test_the_referee_pays_about_what_was_expected(claim, slots):
    """Within a third and a tenth of a nat, which is over six standard errors and the hedge."""
    rng, grid = np.random.default_rng(0), make_grid(claim.level)
    guesses = Guesses(np.array([0.5, 3.5]), np.array([0.5, 0.5]), slots, 1)
    point = int(np.searchsorted(grid, claim.level))
    wager, growth = tune(claim, grid, point, guesses)
    calls = max(5, 40_000 // slots)
    grades = rng.integers(0, 2, (calls, slots))
    right = rng.random(grades.shape) < 1 / (1 + np.exp(-guesses.odds[grades]))
    payoffs = Payoffs(claim, grid, slots, 1, wager)
    counts = np.array([np.bincount(call, minlength=4) for call in grades + 2 * right])
    paid = payoffs.log_evalues(counts @ payoffs.log_factors(guesses.odds)[:, :1])[:, 0].mean()
    assert paid > 0
    assert paid == pytest.approx(growth[point], rel=0.33)


@pytest.mark.parametrize("claim", CLAIMS, ids=str)
def test_nothing_is_staked_on_a_coin(claim):
    assert tune(claim, make_grid(1), 0, Guesses(np.zeros(1), np.ones(1), 10, 1))[0] is None


@pytest.mark.parametrize(
    "claim",
    [
        lp.DP(0),
        lp.DP(1e6),
        lp.DP(1, 0.99),
        lp.GDP(1e-9),
        lp.ZCDP(1e4),
        lp.RDP(1.001, 1e4),
        lp.RDP(1e6, 1e-9),
        lp.Profile([0, 1e4], [0.5, 0]),
    ],
    ids=str,
)
@pytest.mark.parametrize(("slots", "steps"), [(1, 1), (10**6, 1), (2, 10**6)])
def test_extreme_settings_overflow_nowhere(claim, slots, steps):
    assert np.isfinite(perfect_growth(claim, make_grid(claim.level), slots, steps)).all()


def test_grades_keep_the_chance_of_being_right():
    odds, mass = np.array([-3, -2.99, 0, 1, 3.0]), np.full(5, 0.2)
    grades, merged, shares = grade(odds, mass)
    assert grades[1] != grades[3] != grades[2]
    assert shares @ (1 / (1 + np.exp(-merged))) == pytest.approx(mass @ (1 / (1 + np.exp(-np.abs(odds)))))


@pytest.mark.parametrize("claim", [lp.GDP(1), lp.ZCDP(0.5)], ids=str)
@pytest.mark.parametrize(("slots", "odds"), [(4, 3.0), (10, 2.0), (10, 3.0)])
def test_the_few_caps_that_are_tried_gain_nine_tenths_of_what_many_would(claim, slots, odds, monkeypatch):
    grid, guesses = make_grid(claim.level), Guesses(np.array([odds]), np.ones(1), slots, 1)
    point = int(np.searchsorted(grid, claim.level))
    growth = tune(claim, grid, point, guesses)[1][point]
    monkeypatch.setattr("leakprint.engine.stakes._CAP_COSTS", np.geomspace(0.01, 1, 60))
    assert growth > 0.9 * tune(claim, grid, point, guesses)[1][point] > 0
