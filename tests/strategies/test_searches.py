"""Faults that show only on inputs that must be searched for. Every audit is seeded, with default settings."""

import math

import numpy as np
import pytest

import leakprint as lp

UNIT = lp.Box(0, 1)


def clip(rows):
    rows = rows.clip(-1e100, 1e100)
    return rows / np.maximum(np.linalg.norm(rows, axis=-1, keepdims=True), 1)


def bounded_by_a_histogram(table, rng):
    """The threshold's noise is for one row, and a user may have five."""
    return table["x"].sum() + rng.laplace(0, 10) if len(table["x"]) + rng.laplace(0, 1.5) > 40 else None


def keys_over_a_low_threshold(keys, rng):
    present, counts = np.unique(keys, return_counts=True)
    return set(present[counts + rng.laplace(size=len(present)) > 1 + math.log(0.5 / 0.02)].tolist())


def noise_by_size(rows, rng):
    """Each centre's noise is right for its cluster's size, and so gives that size away."""
    members = rows[:, :3].argmax(axis=1) == np.arange(3)[:, None]
    return rng.normal(members @ rows, 15) / np.maximum(members.sum(axis=1, keepdims=True), 1)


FAULTS = {
    "a crowd against the row": (
        lambda x, rng: clip(x.sum(axis=0)) + rng.normal(size=3),
        lp.Mean(20, lp.Ball(3, enforced=True), "add-remove"),
        lp.GDP(1),
    ),
    "a crowd inside the domain": (
        lambda x, rng: x.sum() + rng.laplace(0, 0.1 if 0.6 < np.median(x) < 0.7 else 1),
        lp.Records(80, UNIT, "replace"),
    ),
    "rows in order": (
        lambda x, rng: x.sum() + 9 * (np.diff(x) > 0).all() + rng.laplace(),
        lp.Records(64, UNIT, "replace"),
    ),
    "a row's place": (lambda x, rng: x.sum() + 4 * x[31] + rng.laplace(), lp.Mean(50, UNIT, "replace")),
    "a size": (lambda x, rng: rng.laplace() + 9 * (len(x) > 2977), lp.Records(5000, UNIT, "add-remove")),
    "a rank": (lambda x, rng: np.sort(x)[-124] + rng.laplace(0, 0.01), lp.Records(1000, UNIT, "replace")),
    "noise that shrinks at a size": (
        lambda x, rng: x.sum(axis=0) + rng.normal(0, 1 + 0.2 * (len(x) <= 224), 100),
        lp.Mean(256, lp.Ball(100), "add-remove", min_rows=200),
        lp.GDP(1),
    ),
    "a special value": (
        lambda x, rng: x.sum() + 1e13 * (x == 999).sum() + rng.laplace(0, 1e12),
        lp.Records(100, lp.Box(0, 1e12), "replace"),
    ),
    "one pair of keys": (
        lambda t, rng: np.sum((t["a"] == 2) & (t["b"] == 7)) + rng.laplace(0, 0.2),
        lp.Records(200, lp.Table({"a": lp.Categories(9), "b": lp.Categories(9)}), "add-remove"),
    ),
    "a sum that wraps": (
        lambda x, rng: float(x.sum()) + rng.laplace(0, 2**52),
        lp.Records(3000, lp.Box(0, 2**52, integer=True), "replace"),
    ),
    "a total of answers that wraps": (
        lambda q, rng: float(q.sum().astype(np.int32)) + rng.laplace(),
        lp.Queries(2, integer=True, low=0, high=2**31 - 1),
    ),
    "an answer in float32": (lambda q, rng: float(np.float32(q)) + rng.laplace(), lp.Queries(integer=True)),
    "a far bound": (
        lambda q, rng: q + rng.laplace() * (q < 1e13),
        lp.Queries(integer=True, low=0, high=2**50),
    ),
    "a heavy user at a threshold": (
        bounded_by_a_histogram,
        lp.Records(100, lp.Table({"x": UNIT}), "add-remove", user="id", max_rows_per_user=5),
    ),
    "lone keys": (
        keys_over_a_low_threshold,
        lp.Records(100, lp.Categories(30), "add-remove"),
        lp.DP(1, 1e-6),
    ),
    "a row of zeros among clusters": (
        lambda x, rng: (
            (x / np.linalg.norm(x, axis=1, keepdims=True)).sum(axis=0) + rng.laplace(0, 10, (3, 5))
        ),
        lp.Clustering(60, lp.Ball(5), "replace", 3),
    ),
    "a short row": (
        lambda x, rng: (x / np.maximum((x**2).sum(axis=1, keepdims=True), 0.01)).sum() + rng.laplace(0, 10),
        lp.Records(30, lp.Box(-1, 1, 100), "add-remove"),
    ),
    "a round size": (
        lambda x, rng: x.sum() + rng.laplace(0, 0.1 if len(x) % 256 == 0 else 1),
        lp.Records(1000, UNIT, "add-remove"),
    ),
    "a row that is returned": (
        lambda x, rng: np.sort(x)[np.argmax(rng.gumbel(size=30) - np.abs(np.arange(30) - 15) / 2)],
        lp.Records(30, UNIT, "replace"),
    ),
    "a join of two kinds of row": (
        lambda t, rng: np.sum(t["a"][t["b"] == 1, None] == t["a"][t["b"] == 2]) + rng.laplace(0, 4),
        lp.Records(150, lp.Table({"a": lp.Categories(60), "b": lp.Categories(4)}), "add-remove"),
    ),
    "a second row in a small cluster": (
        noise_by_size,
        lp.Clustering(80, lp.Ball(8), "replace", 3),
        lp.DP(1, 1e-6),
    ),
    "an awkward string": (
        lambda t, rng: sum(1 + 3 * text.count("'") for text in t["name"]) + rng.laplace(),
        lp.Records(100, lp.Table({"name": lp.Text()}), "add-remove"),
    ),
    "an exact release at a large epsilon": (
        lambda x, rng: x,
        lp.Records(200, lp.Categories(16), "replace"),
        lp.DP(10),
    ),
}


@pytest.mark.parametrize("name", FAULTS)
def test_the_search_finds(name, mostly_refuted):
    assert mostly_refuted(*FAULTS[name])


def test_an_exact_total_of_one_part_of_the_output_shows_at_once(mostly_refuted):
    def mechanism(rows, rng):
        noise = rng.laplace(0, 10, 6)
        return {"scores": rng.normal(size=5), "counts": np.bincount(rows, minlength=6) + noise - noise.mean()}

    assert mostly_refuted(mechanism, lp.Records(100, lp.Categories(6), "add-remove"), max_calls=200)


def test_a_gross_leak_is_preferred_at_an_epsilon_where_tight_noise_is_seldom_guessed_wrong(mostly_refuted):
    task = lp.Records(50, lp.Box(0, 1, enforced=True), "replace")
    assert mostly_refuted(
        lambda x, rng: rng.laplace(x.clip(max=1).sum(), 0.25), task, lp.DP(4), max_calls=2000
    )


def test_a_bisection_that_is_named_alone_ends_at_the_step(mostly_refuted):
    assert mostly_refuted(*FAULTS["a size"], attacks="threshold", max_calls=1200)


def test_searching_a_correct_mechanism_keeps_few_bets_and_counts_every_call():
    """A false alarm has chance 0.001."""
    rng, made = np.random.default_rng(1), []

    def mechanism(rows):
        made.append(None)
        return np.sort(rows)[len(rows) // 2] + rng.laplace()

    task = lp.Records(30, UNIT, "replace")
    result = lp.audit(mechanism, task, lp.DP(1), attacks=["search", "threshold", "influence"], rng=0)
    assert not result.refuted
    assert sum(share.calls for share in result.attacks) == result.calls == len(made)
    assert len(result.attacks) <= 24


def test_a_bisection_is_not_misled_by_the_log_of_a_distance(mostly_refuted):
    """From afar, a centre that comes evenly nearer to a row seems to jump."""
    entry = lp.zoo.get("ball-exact-test")
    assert mostly_refuted(lambda x, rng: entry.make(rng)(x), entry.task, entry.claim, wins=3, max_calls=500)


@pytest.mark.parametrize("seed", range(4))
def test_a_report_for_each_row_is_tested_at_every_row_at_once(seed):
    """The odds are those for two labels, and there are eight. A lone slot would need about 100 calls.

    Of 200 other seeds none took over 12 calls, so a seed fails under 1 time in 60.
    """
    rng = np.random.default_rng([seed, 1])

    def mechanism(labels):
        kept = rng.random(len(labels)) < math.e / (1 + math.e)
        return np.where(kept, labels, (labels + rng.integers(1, 8, len(labels))) % 8)

    result = lp.audit(
        mechanism, lp.Records(40, lp.Categories(8), "replace"), lp.DP(1), rng=seed, explain=False
    )
    assert result.refuted
    assert result.calls <= 12
