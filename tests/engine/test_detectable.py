"""What a pass says it would have caught, seeded. A correct audit has a false-alarm rate of 0.001."""

from types import SimpleNamespace

import numpy as np
import pytest
from detectable import CASES, row
from scipy.stats import laplace

import leakprint as lp
from leakprint.engine.detectable import _laplace, _least_delta
from leakprint.engine.options import Options


def test_faults_of_the_stated_sizes_are_refuted():
    _, noise, noise_caught, delta, delta_caught = row("a Laplace sum", range(5))
    assert all(1.2 < float(size) < 5 for size in noise.split(" to "))
    assert all(float(size) < 1 for size in delta.split(" to "))
    assert {noise_caught, delta_caught} <= {"4 of 5", "5 of 5"}


def test_a_rare_event_must_come_more_often_in_a_slot_of_more_steps():
    referee = Options(lp.Queries(), lp.DP(1), rng=0).session().referee
    arms = [SimpleNamespace(calls=20_000, admitted=SimpleNamespace(steps=steps)) for steps in (1, 4)]
    lone, group = (_least_delta(referee, arm) for arm in arms)
    assert 0 < 5 * lone < group < 1


def test_a_pass_prints_and_saves_the_estimate_and_a_refutation_has_none(tmp_path):
    mechanism, task, claim, _ = CASES["a Laplace sum"]
    rng = np.random.default_rng(0)
    passed, refuted = (
        lp.audit(
            lambda x, noise=noise: mechanism(rng, noise, 0, x),
            task,
            claim,
            max_calls=600,
            explain=False,
            rng=0,
        )
        for noise in (1, 10)
    )
    assert f"noise {passed.detectable.noise:.3g} times smaller" in repr(passed)
    passed.save(tmp_path / "result.json")
    assert lp.load(tmp_path / "result.json").detectable == passed.detectable
    assert (refuted.refuted, refuted.detectable) == (True, None)


@pytest.mark.parametrize("shift", [0.1, 1, 5])
def test_the_laplace_model_is_right_as_often_as_the_best_guess(shift):
    guesses = _laplace(shift, 1, 1)
    right = guesses.mean(np.zeros_like(guesses.odds), np.ones_like(guesses.odds))
    assert right == pytest.approx(laplace.cdf(shift / 2), rel=1e-3)
