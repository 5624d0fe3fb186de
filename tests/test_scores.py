"""`from_scores`, seeded."""

import math

import numpy as np
import pytest
from scipy.stats import binom

import leakprint as lp
from leakprint import scores as module

CLAIM = lp.DP(1.0, 1e-5)


def run(deviation, count=2000, seed=0, half=False):
    rng = np.random.default_rng(seed)
    included = rng.permutation(count) < count // 2 if half else rng.random(count) < 0.5
    return included + rng.normal(0, deviation, count), included


def test_a_leak_is_refuted_at_any_scale_and_in_any_order():
    scores, included = run(0.4)
    order = np.lexsort([scores, included])
    for result in (
        lp.from_scores(-1e-9 * scores, included, CLAIM),
        lp.from_scores(scores[order], included[order], CLAIM),
    ):
        assert result.refuted
        assert "fair coin" in repr(result)


def test_scores_that_show_nothing_are_no_pass():
    result = lp.from_scores(*run(1e6), CLAIM)
    assert (result.refuted, result.finished, result.lower_bound) == (False, False, 0)
    assert "too little to bet on" in result.no_verdict


def test_one_run_passes_if_its_scores_show_a_leak_and_noise():
    # The false-alarm rate is 0.001. The estimate of power is then checked on other runs.
    claim = lp.DP(4.0, 1e-5)
    result = lp.from_scores(*run(1.1), claim)
    assert (result.refuted, result.finished) == (False, True)
    weaker = 1.1 / result.detectable.noise
    assert sum(lp.from_scores(*run(weaker, seed=seed), claim).refuted for seed in range(1, 41)) >= 30


@pytest.mark.parametrize(("count", "epsilon"), [(40, 1), (100, 3), (300, 4), (500, 4.5), (2000, 6)])
def test_scores_with_no_noise_never_pass(count, epsilon):
    result = lp.from_scores(*run(0, count), lp.DP(epsilon, 1e-5))
    assert result.refuted or not result.finished


def test_more_runs_certify_more():
    scores, included = map(np.array, zip(*(run(0.7, seed=seed) for seed in range(8)), strict=True))
    one, eight = (lp.from_scores(scores[:runs], included[:runs], lp.DP(8, 1e-5)) for runs in (1, 8))
    assert 0 < one.lower_bound < eight.lower_bound
    assert eight.calls == 8


def test_a_random_half_is_tested_in_pairs():
    result = lp.from_scores(*run(0.4, half=True), CLAIM)
    assert result.refuted
    assert "random half" in result.trusted
    assert (result.attacks[0].slots, result.attacks[0].steps) == (1000, 2)
    assert lp.from_scores(*run(0.4, 2001, half=True), CLAIM).refuted
    assert module._chance_of_half(10) == pytest.approx(binom.pmf(5, 10, 0.5))
    assert module._chance_of_half(11) == pytest.approx(2 * binom.pmf(5, 11, 0.5))


@pytest.mark.parametrize("half", [False, True])
def test_randomised_response_keeps_to_the_nominal_rate(half):
    """A false alarm of this test has probability below 1e-3."""

    def refuted(seed):
        rng, included = np.random.default_rng([seed, 1]), run(1, 400, seed, half)[1]
        return lp.from_scores(
            included ^ (rng.random(400) < 1 / (1 + math.e)), included, lp.DP(1.0), 0.7
        ).refuted

    assert sum(map(refuted, range(16))) <= binom.isf(1e-3, 16, 0.3)


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda scores, included: (scores[1:], included), r"2,000 numbers.*\(1999,\)"),
        (lambda scores, included: (0 * scores, included), "all are -?0"),
        (lambda scores, included: (np.nan * scores, included), "all are NaN"),
        (lambda scores, included: (included, scores), "included must be True or False"),
        (lambda scores, included: (scores, scores > -0.5), "fair coins"),
        (lambda scores, included: ([scores, -scores], [included, included]), "afresh"),
        (lambda scores, included: (scores, [*included[1:], None]), "value 2,000 of 2,000 is missing"),
        (lambda scores, included: (scores, None), "included must be given"),
    ],
)
def test_what_certifies_nothing_is_refused(change, words):
    with pytest.raises(lp.UsageError, match=words):
        lp.from_scores(*change(*run(0.4)), CLAIM)


@pytest.mark.parametrize(
    ("header", "line"),
    [
        ("score,included\n", "{score},{bit:d}"),
        (",Member,canary,Loss\n", "{row},{bit},c{row},{score}"),
        ("included;score\r\n", "{bit:d};{commas}\r"),
        ("", "{bit:d},{score}"),
    ],
)
def test_a_file_gives_what_its_arrays_do(header, line, tmp_path):
    scores, included = run(0.5, 300)
    rows = enumerate(zip(scores.tolist(), included.tolist(), strict=True))
    lines = [line.format(row=row, score=s, commas=str(s).replace(".", ","), bit=b) for row, (s, b) in rows]
    (tmp_path / "run.csv").write_text(header + "\n".join(lines), newline="")
    assert lp.from_scores(tmp_path / "run.csv", None, CLAIM) == lp.from_scores(scores, included, CLAIM)


def test_each_may_be_a_file_of_its_own(tmp_path):
    scores, included = run(0.5, 300)
    np.save(tmp_path / "scores.npy", scores)
    (tmp_path / "in.csv").write_text("\n".join(map(str, included)))
    from_files = lp.from_scores(tmp_path / "scores.npy", tmp_path / "in.csv", CLAIM)
    assert from_files == lp.from_scores(scores, included, CLAIM)
