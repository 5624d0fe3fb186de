"""No reference mechanism is refuted on wild rows, NaN or low bits. Each false alarm has probability 1e-6."""

import pytest

import leakprint as lp
from leakprint import mechanisms

CLAIM, PURE, LOOSE = lp.DP(1, 1e-5), lp.DP(1), lp.DP(2, 0.05)
WILD = lp.Ball(4, enforced=True, nan=True)
# The arguments of each, its task, and a bound that shows that the audit saw something.
CASES = {
    "GaussianMean": ((30, 4, CLAIM), lp.Mean(30, WILD, "replace"), 0.1),
    "KNormMean": ((30, 4, PURE), lp.Mean(30, WILD, "replace"), 0.1),
    "FriendlyMean": ((300, 4, CLAIM, 2.0), lp.Mean(300, WILD, "replace"), None),
    "FriendlyBall": ((60, 4, LOOSE), lp.OneCluster(60, WILD, "replace"), None),
    "FriendlyTopVector": ((60, 4, LOOSE, 0.1), lp.TopVector(60, WILD, "replace"), None),
    "NetClustering": ((8, 4, CLAIM, 1), lp.Clustering(8, WILD, "replace", 1), None),
    "OneCluster": ((300, 4, CLAIM, 200), lp.OneCluster(300, WILD, "replace"), None),
    "KMeans": ((200, 4, CLAIM, 2), lp.Clustering(200, WILD, "replace", 2), None),
    "TopVector": ((100, 4, CLAIM), lp.TopVector(100, WILD, "replace"), None),
    "BinaryTree": ((256, PURE), lp.Counter(256), 0.1),
    "KaryTree": ((256, PURE), lp.Counter(256), 0.1),
    "LeastSquaresTree": ((256, PURE), lp.Counter(256), 0.1),
    "BLT": ((256, CLAIM), lp.Counter(256), 0.1),
    "SqrtToeplitz": ((256, CLAIM), lp.Counter(256), 0.1),
}
SLOW = {"FriendlyBall", "FriendlyTopVector", "NetClustering"}


@pytest.mark.parametrize("name", mechanisms.__all__)
def test_it_is_not_refuted(name):
    arguments, task, least = CASES[name]
    mechanism = getattr(mechanisms, name)(*arguments, rng=1)
    result = lp.testing.assert_not_refuted(
        mechanism,
        task,
        mechanism.claim,
        least,
        floats=True,
        max_calls=300 if name in SLOW else 2000,
        rng=0,
    )
    assert result.raised == 0


def test_an_unlucky_first_call_does_not_cost_the_bound():
    """The bound comes from a light bet, whose first call shows nothing on about a third of the seeds."""
    arguments, task, _ = CASES["GaussianMean"]
    options = {"confidence": 1 - 1e-6, "floats": True, "max_calls": 2000, "explain": False}
    results = [
        lp.audit(mechanisms.GaussianMean(*arguments, rng=seed + 1), task, CLAIM, rng=seed, **options)
        for seed in range(8)
    ]
    assert sum(result.lower_bound > 0.2 for result in results) >= 7
