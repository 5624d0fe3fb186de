import itertools

import numpy as np
import pytest

from leakprint.codes import LogOdds, Tardos
from leakprint.codes.scoring import ScoreTable

KEY = bytes(32)


def random_reading(code, seed):
    """A reading of a random word with dropped columns, and its scores and match chances written out."""
    rng = np.random.default_rng(seed)
    ones, kept = rng.random(code.length) < 0.5, rng.random(code.length) < 0.8
    p = code._book.cuts[code._book.levels] / 65536
    return ScoreTable(code._book, ones, kept, *code._score_table()), ones, kept, np.where(ones, p, 1 - p)


def test_scores_agree_with_a_sum_over_columns():
    code = Tardos(1000, 10, key=KEY)
    reading, ones, kept, q = random_reading(code, 0)
    users = range(3, 60)
    match, mismatch = np.log(1 + (1 - q) / (10 * q)), np.log(0.9)
    expected = [np.where(code.word(user) == ones, match, mismatch)[kept].sum() for user in users]
    np.testing.assert_allclose(code._book.scores(users, [reading], np.float64)[0], expected, atol=1e-9)
    assert np.abs(code._book.scores(users, [reading], np.float32)[0] - expected).max() <= reading.slack


@pytest.mark.parametrize("seed", range(3))
def test_evidence_bounds_the_exact_tail_of_an_innocents_score(seed):
    code = LogOdds(50, length=12, key=KEY)
    reading, _, kept, q = random_reading(code, seed)
    matches = np.array(list(itertools.product([True, False], repeat=code.length)))
    chances = np.where(matches, q, 1 - q).prod(axis=1)
    scores = np.where(matches, 1, -1)[:, kept].sum(axis=1)
    for score in np.unique(scores):
        assert chances[scores >= score].sum() <= np.exp(-reading.evidence(score))
    assert np.exp(-reading.evidence(scores.max())) == pytest.approx(q[kept].prod(), rel=1e-4)


def test_the_threshold_inverts_the_evidence():
    reading, *_ = random_reading(Tardos(100, 2, key=KEY), 0)
    assert reading.evidence(reading.threshold(20.0)) == pytest.approx(20.0)
