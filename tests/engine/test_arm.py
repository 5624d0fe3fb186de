import numpy as np
import pytest

import leakprint as lp
from leakprint.engine.options import Options
from leakprint.scoring.outputs import Outputs


@pytest.fixture
def trust():
    """An arm's trust at one point, given the log wealth that it and the other arms have earned there."""
    session = Options(lp.Queries(), lp.DP(1), rng=0).session()
    arm, ledger = next(session.portfolio.planted()), session.referee.ledger

    def trust(earned, others=0, distinct=0):
        arm.prior, arm.distinct, arm.earned[3], ledger.log_wealth[3] = 0.4, distinct, earned, earned + others
        return arm.trust(ledger, 3)

    return trust


def test_staking_the_trust_is_one_mixture_with_no_bet(trust):
    wealth, alone = 1.0, 1.0
    for evalue in [0.7, 1.6, 0.8, 3.0, 5.0]:
        share = trust(np.log(wealth))
        wealth, alone = wealth * (1 - share + share * evalue), alone * evalue
    assert np.isclose(wealth, 0.6 + 0.4 * alone)


def test_an_arm_that_has_lost_still_stakes_a_little(trust):
    assert 0 < trust(-1e4) < 0.2


def test_two_nats_win_back_the_trust_of_an_arm_however_much_it_has_lost():
    session = Options(lp.Queries(), lp.DP(1), rng=0).session()
    inputs = session.ask()
    arm, ledger = session.open[0].arm, session.referee.ledger
    arm.prior, arm.distinct, arm.earned[3] = 0.4, 1, -20
    session.tell(Outputs([0.0] * len(inputs)))
    assert arm.trust(ledger, 3) < 0.2
    arm.earned[3] += 2
    assert arm.trust(ledger, 3) > 0.8


def test_the_losses_of_others_count_only_against_an_arm_that_ties_with_them(trust):
    assert trust(0, others=-3) < trust(0) / 2
    assert trust(0, others=-3, distinct=1) == pytest.approx(trust(0))


def test_slots_that_fail_together_cost_their_attack_a_few_nats_at_most():
    """Seeded. Equal answers share one draw of noise, so guesses that look independent are not."""
    lost = []
    for seed in range(4):
        rng = np.random.default_rng([seed, 1])

        def cached(answers, rng=rng):
            distinct, which = np.unique(answers, return_inverse=True)
            return rng.laplace(distinct, 1.25)[which]

        result = lp.audit(cached, lp.Queries(12, integer=True, low=0), lp.DP(0.8), rng=seed, explain=False)
        lost.append(-min(share.evidence for share in result.attacks))
    assert max(lost) < 8
