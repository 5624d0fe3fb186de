import numpy as np

import leakprint as lp
from leakprint.engine import portfolio
from leakprint.engine.exploring import Exploration
from leakprint.engine.leading import Hopefuls
from leakprint.engine.options import Options
from leakprint.strategies.base import Recipe


def test_variants_that_keep_joining_do_not_starve_a_tasks_own_bet_in_a_long_audit(monkeypatch):
    """Each variant brings in two more, so there is always one that has had no call."""
    monkeypatch.setattr(portfolio, "MAX_ATTACKS", 10_000)
    layout = lp.Layout.between([0], [1])

    def plant(task, rng, number):
        offered = [Recipe("variant", plant, number=2 * number + side) for side in (0, 1)]
        return lp.Plan(layout, [lambda output: 0], choose=lambda: offered, variants=offered)

    light = Recipe("light", lambda task, rng: lp.Plan(layout, [lambda output: 0]), weight=0.01)
    outputs, attacks = iter([1]), [Recipe("parent", plant, number=1), light]
    result = lp.audit(
        lambda x: next(outputs, 0), lp.Counter(1), lp.DP(1), attacks=attacks, max_calls=8000, rng=0
    )
    [calls] = [share.calls for share in result.attacks if share.attack == "light"]
    assert calls >= 0.002 * result.calls


def test_a_winning_bet_on_many_slots_tries_its_other_groups_in_a_short_audit():
    """Two rows in a slot save a fifth of the calls. At 9 audits in 10, this fails 1 set of seeds in 600."""
    claim, task = lp.DP(1, 1e-5), lp.Mean(100, lp.Ball(100), "replace")

    def tries_pairs(seed):
        rng, sigma = np.random.default_rng([seed, 1]), claim.gaussian_sigma
        result = lp.audit(lambda x: rng.normal(x.sum(axis=0), sigma), task, claim, rng=seed, explain=False)
        return any(share.slots == 50 and share.calls >= 4 for share in result.attacks)

    assert sum(map(tries_pairs, range(10))) >= 6


def two_bets(calls):
    """The portfolio of an audit of a tight count, in which two like bets have had so many calls each."""
    layout = lp.Layout.between([0], [1])
    attacks = [Recipe(name, lambda task, rng: lp.Plan(layout, [np.sum])) for name in "ab"]
    bets = Options(lp.Counter(1), lp.DP(1), attacks, rng=0).session().portfolio
    for entry in bets.entries.values():
        bets.plant(entry)
        entry.issued = calls
    return bets


def test_a_hint_earns_less_once_a_leak_as_large_as_the_claim_would_have_shown():
    def hinted_goes_first(calls):
        bets = two_bets(calls)
        hinted = bets.entries["a"]
        hinted.arm.hint, hinted.issued = 1.0, 3 * calls
        return Exploration(bets, 10_000).neglected(0)[0] is hinted

    assert [hinted_goes_first(calls) for calls in (20, 1000)] == [True, False]


def test_a_bound_that_would_stay_far_below_the_claim_leaves_more_calls_to_exploring():
    def share(reach):
        bets = two_bets(100)
        ledger, arm = bets.referee.ledger, bets.entries["a"].arm
        ledger.rejected[0], arm.signal, arm.outlook = True, 1.0, 1.0 * (ledger.grid <= reach)
        return Hopefuls(bets, 200, 10_000, 200).for_bound(hurry=True).share

    assert share(0.3) < 0.5 * share(0.9)
