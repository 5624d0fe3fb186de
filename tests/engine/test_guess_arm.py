"""One call that both trains and stakes. Each bound on false alarms fails by chance with probability 1e-4."""

import functools

import numpy as np
import pytest
from scipy.special import expit
from scipy.stats import binom

import leakprint as lp
from leakprint.engine import guess_arm, stakes
from leakprint.engine.pooling import Effect
from leakprint.referee.game import Referee
from leakprint.referee.secret import master_key
from leakprint.scoring.decoder import FunctionDecoder
from leakprint.scoring.outputs import Outputs


class Canaries(lp.Attack):
    def plant(self, task, rng):
        return None


@pytest.fixture(autouse=True)
def tune_each_first_wager_once(monkeypatch):
    wagers = {}

    def remembered(claim, grid, *others):
        if (claim, others) not in wagers:
            wagers[claim, others] = stakes.first_wager(claim, grid, *others)
        return wagers[claim, others]

    monkeypatch.setattr(guess_arm, "first_wager", remembered)


@functools.cache
def layout(slots):
    return lp.Layout.between([0] * slots, [1] * slots)


def one_call(claim, scores, slots, seed, confidence=0.95, one_run=True):
    referee = Referee(lp.Mean(slots, lp.Box(0, 1), "zero-out").space, claim, confidence, master_key(seed))
    plan = lp.Plan(layout(slots), [], one_run=one_run)
    arm = guess_arm.GuessArm(Canaries(), plan, referee, [FunctionDecoder(np.asarray, slots)])
    bits = arm.open(referee, 1).bits[0]
    arm.settle(referee, Outputs([scores(bits, np.random.default_rng([seed, 1]))]))
    return referee, arm


def gaussian(mu, scale=1.0):
    return lambda bits, rng: scale * (7 + mu * bits + rng.normal(size=len(bits)))


@pytest.mark.parametrize("scale", [1e-9, -1, 1e9])
def test_one_call_certifies_a_bound_on_scores_of_any_scale_and_sign(scale):
    bounds = [one_call(lp.DP(4, 1e-5), gaussian(1, scale), 5000, seed)[0].epsilon_bound for seed in range(3)]
    assert 1.5 < np.median(bounds) < 4.38


@pytest.mark.parametrize("claim", [lp.GDP(1), lp.RDP(4, 2), lp.DPSGD(1, 2, 4)], ids=str)
def test_one_call_refutes_a_curve(claim):
    assert all(one_call(claim, gaussian(3), 2000, seed)[0].ledger.refuted for seed in range(2))


def test_a_loss_whose_size_all_slots_share_raises_no_more_alarms_than_nominal():
    """This mechanism is exactly GDP(1), though in one call in six it looks over twice as leaky."""

    def shared(bits, rng):
        return (bits == (rng.random(len(bits)) < expit(abs(rng.normal(0.5, 1))))) * 1.0

    alarms = sum(one_call(lp.GDP(1), shared, 40, seed, 0.8)[0].ledger.refuted for seed in range(40))
    assert alarms <= binom.isf(1e-4, 40, 0.2)


def test_a_first_call_that_shows_nothing_costs_next_to_nothing_and_claims_no_power():
    referee, arm = one_call(lp.DP(1, 1e-5), lambda bits, rng: 0.0 * bits, 1000, 0, one_run=False)
    assert referee.ledger.log_wealth.min() > -0.0021
    assert not arm.attainable.any()


def test_a_first_call_without_noise_earns_about_what_is_attainable():
    referee, arm = one_call(lp.DP(1), lambda bits, rng: 1.0 * bits, 200, 0, one_run=False)
    point = referee.ledger.claim_point
    assert (
        0.8 * arm.attainable[point] < arm.earned[point] <= arm.attainable[point] < arm.perfect(referee)[point]
    )


def test_every_head_is_trained_on_each_early_call_however_many_slots_it_has():
    """A leak in a few slots of each call shows no sooner for the thousands of others."""
    slots, seen = 4096, []

    def weak(output):
        return output

    def other(output):
        seen.append(output)
        return np.zeros(slots)

    referee = Referee(lp.Counter(slots).space, lp.DP(1), 0.95, master_key(0))
    decoders = [FunctionDecoder(each, slots) for each in (weak, other)]
    arm = guess_arm.GuessArm(Canaries(), lp.Plan(layout(slots), decoders), referee, decoders)
    rng = np.random.default_rng(0)
    for calls in (1, 1, 2, 4, 8, 16):
        seen.clear()
        arm.settle(referee, Outputs(rng.normal(arm.open(referee, calls).bits, 20)))
    assert len(seen) == 16


def played(scores, rounds, slots=1, seed=0, claim=None, effects=None):
    """An arm that reads the output's first numbers, after rounds of so many calls."""
    referee = Referee(lp.Counter(slots).space, claim or lp.DP(1), 0.95, master_key(seed))
    decoders = [FunctionDecoder(lambda output: output[:slots], slots)]
    arm = guess_arm.GuessArm(Canaries(), lp.Plan(layout(slots), decoders), referee, decoders, effects)
    rng = np.random.default_rng([seed, 1])
    for calls in rounds:
        arm.settle(referee, Outputs(scores(arm.open(referee, calls).bits, rng)))
    return referee, arm


@pytest.mark.parametrize(("shift", "least", "most"), [(1.8, 14, 20), (0, 0, 3)])
def test_a_shift_that_no_score_reads_yet_gives_a_hint(shift, least, most):
    """The rates are 0.87 and 0.01, so about 1 set of seeds in 100 fails."""

    def scores(bits, rng):
        return rng.normal(shift * bits * (np.arange(8) == 5))

    assert least <= sum(played(scores, [8] * 4, seed=seed)[1].hint > 0.5 for seed in range(20)) <= most


def test_a_young_arm_that_ties_with_an_old_one_expects_the_growth_of_tails_that_it_has_not_seen():
    claim, mu, slots = lp.DP(1, 1e-5), 0.45, 100

    def share_of_true_growth(seed):
        known = {"old": Effect(mu, 0.02, 1, 1.0)}
        referee, arm = played(lambda bits, rng: rng.normal(mu * bits), [2, 2, 4], slots, seed, claim, known)
        ledger = referee.ledger
        true = stakes.rough_growth(claim, ledger.grid, 0, stakes.Guesses.gaussian(mu, slots, 1))
        return arm.outlook[ledger.claim_point] / true[ledger.claim_point]

    shares = np.array([share_of_true_growth(seed) for seed in range(15)])
    assert np.count_nonzero(abs(shares - 1) < 0.3) >= 10
