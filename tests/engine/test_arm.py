import numpy as np

import leakprint as lp
from leakprint.engine.arm import trust


def test_staking_the_trust_is_one_mixture_with_no_bet():
    prior, wealth, alone = np.array([0.4]), 1.0, 1.0
    for evalue in [0.7, 1.6, 0.8, 3.0, 5.0]:
        share = trust(prior, np.log([wealth]))[0]
        wealth, alone = wealth * (1 - share + share * evalue), alone * evalue
    assert np.isclose(wealth, 0.6 + 0.4 * alone)


def test_an_arm_that_has_lost_still_stakes_a_little():
    assert 0 < trust(np.array([0.8]), np.array([-1e4]))[0] < 0.2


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
