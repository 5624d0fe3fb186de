import math

import numpy as np
import pytest

import leakprint as lp


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"count": 0}, "count must be a whole number from 1"),
        ({"count": 10**9}, "count must be"),
        ({"sensitivity": 0}, "sensitivity must be"),
        ({"sensitivity": 0.5, "integer": True}, "sensitivity must be a finite number at least 1"),
        ({"norm": 3}, "norm must be one of"),
        ({"monotone": "no"}, "monotone must be True or False"),
        ({"low": 1, "high": 1}, "low must be below high"),
        ({"low": math.nan}, "low must be a finite number"),
        ({"low": 0.5, "integer": True}, "low must be a whole number"),
        ({"high": -1e30}, "high must be within"),
    ],
)
def test_bad_parameters_are_refused(arguments, message):
    with pytest.raises(lp.UsageError, match=message):
        lp.Queries(**arguments)


def test_an_infinite_bound_is_no_bound():
    assert lp.Queries(low=-math.inf, high=math.inf) == lp.Queries()


def test_the_relation_is_spelled_out():
    assert lp.Queries(sensitivity=2).relation == "the answer moves by at most 2"
    assert lp.Queries(3, norm=math.inf).relation == "each answer moves by at most 1"
    assert (
        lp.Queries(3, monotone=True).relation == "the answers move by at most 1 in L1 norm, all the same way"
    )


def test_a_refutation_that_needs_a_fraction_says_how_to_state_counts():
    noise = np.random.default_rng(0)

    def counts(exact):
        return exact + np.subtract(*noise.geometric(1 - np.exp(-1), (2, 5)))

    advice = lp.audit(counts, lp.Queries(5), lp.DP(1), rng=0).to_text(width=300)
    assert "as counts are, set integer" in advice
    assert lp.Queries(2).caution([[0, 1], [0, 2]]) is None
    assert "set low to 0" in lp.Queries().caution([-1, 0])
    assert lp.Queries(low=-5).caution([-1, 0]) is None
