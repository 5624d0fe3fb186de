import numpy as np
import pytest

from leakprint.engine.bins import Tally, bin_of, tame
from leakprint.engine.odds import believe, best_head


def trained(draw, calls, seed=0):
    """A tally of `draw(bits, rng)`, fed in rounds as the engine would."""
    rng, tally = np.random.default_rng(seed), None
    for _ in range(20):
        bits = rng.random(calls // 20) < 0.5
        scores = tame(np.atleast_2d(draw(bits, rng)).astype(float))
        tally = tally or Tally(len(scores))
        tally.add(scores, bits, len(bits))
    return tally, believe(*tally.summary())


def odds_at(draw, calls, scores):
    tally, belief = trained(draw, calls)
    return belief.odds[0, bin_of(tally.edges[0], np.array(scores, float))]


@pytest.mark.parametrize("scale", [1e-9, 1, 1e12])
def test_gaussian_odds_are_a_line_at_any_scale(scale):
    scores = scale * np.array([3, 5.5, 8])
    odds = odds_at(lambda bits, rng: scale * (5 + bits + rng.normal(size=len(bits))), 8000, scores)
    assert odds == pytest.approx([-2.5, 0, 2.5], abs=0.4)


def test_laplace_odds_level_off():
    odds = odds_at(lambda bits, rng: 2 * bits + rng.laplace(size=len(bits)), 8000, [-5, -1, 3, 7])
    assert odds == pytest.approx([-2, -2, 2, 2], abs=0.15)


def test_outliers_do_not_hide_a_shift():
    """A fifth of the scores are far off, as where a mechanism picks another cluster."""

    def draw(bits, rng):
        return 2 * bits + rng.normal(size=len(bits)) * np.where(rng.random(len(bits)) < 0.2, 300, 1)

    assert sum(trained(draw, 80, seed)[1].hint > 0.5 for seed in range(20)) >= 15


def test_a_change_of_spread_is_learned():
    odds = odds_at(lambda bits, rng: (1 + bits) * rng.normal(size=len(bits)), 4000, [-4, 0, 4])
    assert min(odds[0], odds[2]) > 3
    assert odds[1] == pytest.approx(-np.log(2), abs=0.2)


def test_a_rare_exact_value_is_found_inside_the_noise():
    def draw(bits, rng):
        return np.where(bits & (rng.random(len(bits)) < 0.1), 0.3, rng.normal(size=len(bits)))

    assert odds_at(draw, 4000, [0.3, 1.0]) == pytest.approx([6, -0.1], abs=2)


def test_values_that_differ_by_rounding_alone_are_not_told_apart():
    _, belief = trained(lambda bits, rng: (rng.integers(0, 5, len(bits)) + 1) * (1 + 2e-16 * bits), 4000)
    assert belief.signal[0] < 0.5


def test_a_missing_value_does_not_blind_the_head():
    def draw(bits, rng):
        return np.where(rng.random(len(bits)) < 0.5, -np.inf, 2 * bits + rng.laplace(size=len(bits)))

    assert odds_at(draw, 8000, [-1e150, -1, 3]) == pytest.approx([0, -2, 2], abs=0.4)


def test_noise_seldom_passes_for_a_signal():
    """The rate is about 1%; over 8 of 60 has probability below 1e-5 even at 2%."""
    found = [
        trained(lambda bits, rng: rng.normal(size=len(bits)), 200, seed)[1].signal[0] for seed in range(60)
    ]
    assert np.count_nonzero(np.array(found) > 0.5) <= 8


def test_the_head_with_the_larger_loss_wins_over_the_one_that_is_more_often_right():
    def draw(bits, rng):
        often = bits ^ (rng.random(len(bits)) < 0.2)
        return [often, bits & (rng.random(len(bits)) < 0.1), np.full(len(bits), np.nan)]

    assert best_head(trained(draw, 4000)[1], 10_000) == 1


def test_the_head_that_is_more_often_right_wins_against_a_claim_that_both_break():
    def draw(bits, rng):
        return [bits & (rng.random(len(bits)) < 0.1), bits ^ (rng.random(len(bits)) < 0.1)]

    belief = trained(draw, 4000)[1]
    assert [best_head(belief, 10_000, claimed) for claimed in (0.5, np.inf)] == [1, 0]


def test_a_value_that_repeats_under_one_bit_is_believed_sooner_than_another_bin():
    def draw(bits, rng):
        return np.where(bits & (rng.random(len(bits)) < 0.06), 0.3, rng.normal(size=len(bits)))

    def signals(seed):
        tally, plain = trained(draw, 400, seed)
        return believe(*tally.summary(), tally.narrow).signal[0], plain.signal[0]

    as_atom, as_bin = np.mean([signals(seed) for seed in range(10)], axis=0)
    assert as_atom > max(0.5, as_bin + 0.2)


def hint_of(scores, bits):
    tally = Tally(1)
    tally.add(np.array([scores], float), np.array(bits, bool), len(bits))
    belief = believe(*tally.summary())
    return belief.hint, belief.signal[0]


def test_a_gross_shift_gives_a_hint_before_it_gives_a_signal():
    hinted, signal = hint_of([0.3, 50.1, -0.8, 49.2], [0, 1, 0, 1])
    assert hinted > 0.9
    assert signal < 0.5


@pytest.mark.parametrize(
    ("scores", "bits"),
    [([0.1] * 7, [0, 1, 1, 0, 1, 1, 1]), ([1, 2, 3, 4], [1] * 4), ([1, 2, 3, 4], [0, 1, 1, 0])],
    ids=["a constant score", "one bit alone", "no shift"],
)
def test_what_shows_nothing_gives_no_hint(scores, bits):
    assert hint_of(scores, bits)[0] < 0.05


@pytest.mark.parametrize(("noise", "low", "high"), [("normal", 0.7, 1), ("laplace", 0, 0.1)])
def test_the_shape_of_the_scores_names_the_noise_long_before_a_weak_leak_could(noise, low, high):
    def draw(bits, rng):
        return 0.4 * bits + getattr(rng, noise)(size=len(bits))

    assert low < np.median([trained(draw, 600, seed)[1].gaussian[0] for seed in range(15)]) < high
