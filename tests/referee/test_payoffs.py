import itertools
import math

import numpy as np
import pytest
from scipy.optimize import brentq

import leakprint as lp
from leakprint.claims import gaussian_delta
from leakprint.referee.payoffs import Payoffs, Wager, stakes

GRID, ODDS = np.array([0.5, 1.0]), np.array([2.5, 5.0])


def wager(limit, log_cap=0.0, constraint=0, hedge=0.0):
    return Wager(np.array([1]), np.array([constraint]), np.array([limit]), np.array([log_cap]), hedge)


def evalue(payoffs, outcomes, odds=ODDS):
    """Of one call. An outcome is the grade of a wrong guess, or 2 more for a right one."""
    return math.exp(payoffs.log_evalues(payoffs.log_factors(odds)[list(outcomes)].sum(axis=0))[0])


def renyi_payoff(r, u):
    return r * math.exp((r - 1) * u) - (r - 1) * math.exp(-r * u) - 1


def slow_evalue(claim, steps, bet, outcomes):
    """One call's e-value, from the formulas in docs/theory/soundness.md."""
    product, limit = 1.0, bet.limit[0]
    tilt = claim.constraints(GRID, steps).tilt[1, bet.constraint[0]]
    if isinstance(claim, lp.DP):
        epsilon, slack = steps, claim.delta * math.expm1(steps) / math.expm1(1)
    elif isinstance(claim, lp.GDP):
        epsilon, slack = tilt, float(gaussian_delta(steps, tilt))
    else:
        epsilon, slack = None, math.expm1(tilt * (tilt - 1) * steps**2)
    for outcome in outcomes:
        right, odds = outcome >= 2, ODDS[outcome % 2]
        if epsilon is None:
            gain = claim.payoff(tilt, limit, odds)[0]
            u = brentq(lambda u, gain=gain: renyi_payoff(tilt, u) - gain, 0, odds)  # any u is sound
            win, lost = renyi_payoff(tilt, u), renyi_payoff(tilt, -u)
        else:
            win, lost = 1, -math.exp(epsilon)
        wrong = 1 / (1 + math.exp(odds))
        stake = max(0, min((1 - wrong) / -lost - wrong / win, 0.99 / -lost, limit))
        product *= 1 + stake * (win if right else lost)
    cap = math.exp(bet.log_cap[0])
    if len(outcomes) == 1 or slack == 0:
        value = product / (1 + slack * limit)
    else:
        capped = product if product <= cap else cap * (1 + math.log(product / cap))
        value = capped / (1 + len(outcomes) * slack * limit * cap)
    return bet.hedge + (1 - bet.hedge) * value


@pytest.mark.parametrize("claim", [lp.DP(1), lp.DP(1, 0.01), lp.GDP(1), lp.ZCDP(1)], ids=str)
@pytest.mark.parametrize(("slots", "steps"), [(1, 1), (1, 2), (30, 1), (30, 2)])
def test_agrees_with_the_formulas(claim, slots, steps):
    bet = wager(0.1, log_cap=0.4, constraint=15 * claim.is_curve, hedge=0.1)
    payoffs = Payoffs(claim, GRID, slots, steps, bet)
    for call in np.random.default_rng(0).choice(4, (20, slots), p=[0.03, 0.03, 0.47, 0.47]):
        assert evalue(payoffs, call) == pytest.approx(slow_evalue(claim, steps, bet, call), rel=1e-6)


@pytest.mark.parametrize("delta", [0, 0.01, 0.3])
@pytest.mark.parametrize("log_cap", [0, 0.5, 3])
def test_the_mean_is_at_most_one_against_the_worst_mechanism(delta, log_cap):
    """Exact, over every outcome of randomised response that shows all the bits with probability delta."""
    slots, right, odds = 6, math.e / (1 + math.e), np.array([1.2, 30])
    payoffs = Payoffs(lp.DP(1, delta), GRID, slots, 1, wager(0.36, log_cap))
    hidden = sum(
        right ** call.count(2) * (1 - right) ** call.count(0) * evalue(payoffs, call, odds)
        for call in itertools.product([0, 2], repeat=slots)
    )
    mean = (1 - delta) * hidden + delta * evalue(payoffs, [3] * slots, odds)
    assert mean <= 1 + 1e-12
    assert delta > 0 or mean == pytest.approx(1)


def test_the_zcdp_slack_is_exactly_what_the_best_bet_gains_on_gaussian_noise():
    output = np.linspace(-15, 15, 30_001)  # N(0.5, 1) against N(-0.5, 1): the log-odds are the output
    order, slack = (part[0, 20] for part in lp.ZCDP(0.5).constraints(np.array([0.5]), 1))
    win, loss = lp.ZCDP(0.5).payoff(order, 1e-30, np.abs(output))
    density = np.exp(-((output - 0.5) ** 2) / 2) / math.sqrt(2 * math.pi)
    assert density @ np.where(output > 0, win, -loss) / 1000 == pytest.approx(slack)


@pytest.mark.parametrize(("order", "limit"), [(1.6, 0.004), (2.5, 0.001), (2.5, 0.01), (4, 0.002)])
def test_a_renyi_bet_gains_nearly_what_the_best_size_of_guess_would(order, limit):
    def growth(stake, win, loss, odds):
        right = 1 / (1 + math.exp(-odds))
        return right * math.log1p(stake * win) + (1 - right) * math.log1p(-stake * loss)

    for odds in (0.5, 2.0, 3.0, 4.0):
        sizes = [u for u in np.linspace(0, odds, 400) if limit * renyi_payoff(order, -u) > -0.99]
        best = max(growth(limit, renyi_payoff(order, u), -renyi_payoff(order, -u), odds) for u in sizes)
        assert growth(*stakes(lp.ZCDP(0.5), order, limit, odds), odds) > 0.95 * best


@pytest.mark.parametrize("claim", [lp.DP(1), lp.GDP(1), lp.ZCDP(1), lp.RDP(1000, 0.1)], ids=str)
def test_no_odds_let_a_guess_lose_all(claim):
    for constraint, limit in itertools.product(range(0, 1 + 30 * claim.is_curve, 10), [1e-200, 0.1, 1e9]):
        logs = Payoffs(claim, GRID, 5, 1, wager(limit, 0, constraint)).log_factors(
            np.array([0, 1, 9, np.inf])
        )
        assert np.isfinite(logs).all()
        assert logs.min() >= math.log(0.01) - 1e-9


@pytest.mark.parametrize(
    "changes",
    [
        {"limit": np.array([-0.01])},
        {"limit": np.array([np.nan])},
        {"limit": np.array([0.1, 0.1])},
        {"log_cap": np.array([-0.1])},
        {"log_cap": np.array([np.inf])},
        {"hedge": -0.1},
        {"hedge": np.array([1.5])},
        {"hedge": np.array([0.1, 0.1])},
        {"points": np.array([2])},
        {"points": np.array([1, 1])},
        {"constraint": np.array([-1])},
        {"constraint": np.array([1000])},
    ],
)
def test_an_unfair_wager_is_refused(changes):
    with pytest.raises(lp.UsageError, match="a wager must have"):
        Payoffs(lp.GDP(1), GRID, 5, 1, wager(0.1)._replace(**changes))


@pytest.mark.parametrize("odds", [-1.0, np.nan])
def test_odds_below_even_are_refused(odds):
    with pytest.raises(lp.UsageError, match="log-odds of at least 0"):
        Payoffs(lp.ZCDP(1), GRID, 5, 1, wager(0.1)).log_factors(np.array([odds]))
