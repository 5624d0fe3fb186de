"""Whole audits, all seeded. Each of a correct mechanism would raise a false alarm with probability 0.001."""

import numpy as np
import pytest
from sklearn.cluster import KMeans

import leakprint as lp
from leakprint.zoo import clusters

CLAIM = lp.DP(1, 1e-5)
# Its audit takes seconds, so the benchmark runs it.
SLOW = "lloyd-plus-plus-start"


def audit(mechanism, task, calls, **options):
    options = {"confidence": 0.95, "explain": False, "rng": 0} | options
    return lp.audit(mechanism, task, CLAIM, max_calls=calls, **options)


@pytest.mark.parametrize(
    "entry",
    [entry for entry in clusters.ENTRIES if entry.faulty and entry.name != SLOW],
    ids=lambda e: e.name,
)
def test_each_fault_of_the_zoo_is_refuted(entry):
    assert audit(entry.mechanism(1), entry.task, entry.calls).refuted


@pytest.mark.parametrize(
    "entry", [entry for entry in clusters.ENTRIES if not entry.faulty], ids=lambda e: e.name
)
def test_a_correct_mechanism_is_not_refuted(entry):
    assert not audit(entry.mechanism(1), entry.task, 400, confidence=0.999, floats=entry.floats).refuted


@pytest.mark.parametrize(
    ("name", "attack"), [("tight-ball", "padded"), ("tight-kmeans", "k-copies"), ("tight-svd", "padded")]
)
def test_each_of_the_papers_attacks_refutes_alone(name, attack):
    entry = lp.zoo.get(name)
    assert audit(entry.mechanism(1), entry.task, 200, attacks=attack).refuted


@pytest.mark.filterwarnings("ignore:Number of distinct clusters")
@pytest.mark.parametrize("neighbors", ["replace", "add-remove", "zero-out"])
def test_scikit_learns_kmeans_is_refuted_within_30_calls(neighbors):
    task = lp.Clustering(200, lp.Ball(200), neighbors, 4)
    assert audit(lambda x: KMeans(4, random_state=0).fit(x).cluster_centers_, task, 30).refuted


@pytest.mark.parametrize(
    "dress",
    [
        lambda centres, rng: rng.permutation(centres).tolist(),
        lambda centres, rng: {"status": "ok", "centres": centres.T},
        lambda centres, rng: [centre for centre in centres if rng.random() < 0.8],
        lambda centres, rng: centres if rng.random() < 0.8 else None,
    ],
    ids=["shuffled", "columns", "some missing", "sometimes None"],
)
def test_noisy_centres_are_read_in_any_form_and_far_from_the_origin(dress):
    step, rng = lp.zoo.get("lloyd-quarter-noise").mechanism(1), np.random.default_rng(2)
    task, radius = lp.Clustering(400, lp.Box(1e6, 1e6 + 2, 64), "replace", 4), 8

    def mechanism(rows):
        return dress(1e6 + 1 + radius * step((rows - 1e6 - 1) / radius), rng)

    assert audit(mechanism, task, 2000, attacks=["anchored", "scattered"]).refuted


@pytest.mark.parametrize("centred", [False, True])
@pytest.mark.parametrize(
    "publish",
    [
        lambda matrix, vectors, rng: vectors[:, -1] * rng.choice([-1, 1]),
        lambda matrix, vectors, rng: vectors[:, -3:],
        lambda matrix, vectors, rng: vectors,
        lambda matrix, vectors, rng: vectors[:, -2:] @ vectors[:, -2:].T,
        lambda matrix, vectors, rng: matrix / 500,
    ],
    ids=["either sign", "columns", "basis", "projection", "matrix"],
)
def test_noisy_vectors_are_read_in_any_form_on_integers_off_centre(publish, centred):
    rng = np.random.default_rng(1)

    def mechanism(rows):
        rows, noise = rows - centred * rows.mean(axis=0), rng.normal(0, 4, (24, 24))
        matrix = rows.T @ rows + noise + noise.T
        return publish(matrix, np.linalg.eigh(matrix)[1], rng)

    task = lp.TopVector(500, lp.Box(0, 1, 24, integer=True), "replace")
    assert audit(mechanism, task, 300, attacks="anchored").refuted


def test_the_top_vector_is_anchored_where_the_background_pulls_it():
    background = np.outer(np.tile([1, -1], 1000), np.eye(30)[7])
    task = lp.TopVector(20, lp.Ball(30), "replace", background=background)
    mechanism = lp.zoo.get("analyze-gauss-quarter-noise").mechanism(1)
    assert audit(mechanism, task, 200, attacks="anchored").refuted


def test_a_centre_is_found_behind_its_radius():
    task = lp.OneCluster(100, lp.Ball(100), "replace")
    mean = lp.zoo.get("gaussian-mean-quarter-noise").mechanism(1)
    assert audit(lambda rows: (1.0, mean(rows)), task, 40, attacks="dense").refuted


@pytest.mark.parametrize(
    "task",
    [
        lp.OneCluster(300, lp.Ball(2), "add-remove"),
        lp.Clustering(300, lp.Box(0, 1), "add-remove", 2),
        lp.TopVector(300, lp.Ball(2), "add-remove"),
    ],
    ids=lambda task: type(task).__name__,
)
def test_a_threshold_on_the_number_of_rows_is_found(task):
    rng = np.random.default_rng(1)
    result = audit(lambda rows: rng.normal(size=2) if len(rows) > 76 else None, task, 500, attacks="size")
    assert result.refuted


@pytest.mark.parametrize("neighbors", ["add-remove", "zero-out"])
def test_a_threshold_on_a_cluster_is_found_where_rows_cannot_be_replaced(neighbors):
    task = lp.Clustering(300, lp.Ball(6), neighbors, 4)
    assert audit(lp.zoo.get("lloyd-drops-small").mechanism(1), task, 1000, attacks="threshold").refuted


def test_a_result_is_explained_saved_and_replayed(tmp_path):
    entry = lp.zoo.get("lloyd-quarter-noise")
    audit(entry.mechanism(1), entry.task, 1000, explain=True).save(tmp_path / "audit.json")
    saved = lp.load(tmp_path / "audit.json")
    assert saved.task == entry.task
    assert lp.replay(saved, entry.mechanism(2), rng=3).refuted


@pytest.mark.parametrize(
    ("k", "message"),
    [
        (0, "k must be a whole number from 1 to 1,024, got 0"),
        (11, r"k must be at most the number of rows \(10\)"),
    ],
)
def test_a_bad_k_is_refused(k, message):
    with pytest.raises(lp.UsageError, match=message):
        lp.Clustering(10, lp.Ball(2), "replace", k)


def test_no_input_has_fewer_rows_than_centres_unless_asked():
    assert lp.Clustering(10, lp.Ball(2), "add-remove", 3).min_rows == 3
    assert lp.Clustering(10, lp.Ball(2), "add-remove", 3, min_rows=0).min_rows == 0


def test_moments_centred_on_the_exact_mean_are_refuted():
    rng, task = np.random.default_rng(1), lp.TopVector(60, lp.Ball(3), "add-remove")

    def moments(x):
        return np.cov(x.T, bias=True) * len(x) + rng.normal(0, 3.74, (3, 3))

    assert audit(moments, task, 10_000).refuted


def test_a_centre_of_few_rows_with_noise_for_all_is_refuted():
    rng, task = np.random.default_rng(1), lp.OneCluster(200, lp.Box(0, 1, 2), "replace")

    def fullest_cell(x):
        cells = np.minimum(4 * x, 3).astype(int) @ [4, 1]
        inside = x[cells == rng.laplace(np.bincount(cells, minlength=16), 4).argmax()]
        return rng.laplace(inside.mean(axis=0) if len(inside) else [0.5, 0.5], 0.004)

    assert audit(fullest_cell, task, 2000, attacks="minority").refuted


@pytest.mark.parametrize("shared", [True, False])
def test_centres_that_share_their_noise_and_not_their_size_are_refuted_soon(shared):
    """Empty clusters then have parallel centres. With noise of their own, the mechanism is private."""
    rng, task = np.random.default_rng(2), lp.Clustering(60, lp.Ball(5), "add-remove", k=5)

    def lloyd_step(x):
        members = x.argmax(axis=1) == np.arange(5)[:, None]
        sums = members @ x + rng.normal(0, 8, (1 if shared else 5, 5))
        return sums / np.maximum(rng.normal(members.sum(axis=1), 8), 0.5)[:, None]

    assert audit(lloyd_step, task, 200, confidence=0.999).refuted == shared
