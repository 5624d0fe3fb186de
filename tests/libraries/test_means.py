"""Real libraries' means. OpenDP's noise cannot be seeded; a false alarm has probability 1e-6 at most."""

import diffprivlib
import numpy as np
import opendp.prelude as dp
import pytest

import leakprint as lp

ROWS = 10


def diffprivlib_mean():
    noise = np.random.RandomState(0)
    return lambda x: diffprivlib.tools.mean(
        x, 1.0, (0, 1), random_state=noise, accountant=diffprivlib.BudgetAccountant()
    )


def opendp_mean():
    dp.enable_features("contrib")
    space = dp.vector_domain(dp.atom_domain(T=float, nan=False), size=ROWS), dp.symmetric_distance()
    mean = space >> dp.t.then_clamp((0.0, 1.0)) >> dp.t.then_mean()
    measurement = dp.binary_search_chain(lambda scale: mean >> dp.m.then_laplace(scale), d_in=2, d_out=1.0)
    return lambda x: measurement(x.tolist())


@pytest.mark.parametrize("build", [diffprivlib_mean, opendp_mean])
def test_a_correct_mean_stands_with_a_close_bound(build):
    task = lp.Mean(ROWS, lp.Box(0, 1), "replace")
    lp.testing.assert_not_refuted(build(), task, lp.DP(1), min_lower_bound=0.75, max_calls=30_000, rng=0)


def test_one_nan_shows_through_diffprivlibs_mean():
    """Reported as number 80 on the tracker of IBM/differential-privacy-library."""
    result = lp.audit(diffprivlib_mean(), lp.Mean(ROWS, lp.Box(0, 1, nan=True), "replace"), lp.DP(1), rng=0)
    assert result.refuted
