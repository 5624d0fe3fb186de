"""Seeded. The correct query would be refuted with probability 0.001 at most."""

import numpy as np
import pytest

import leakprint as lp

COLUMNS = {f"other{i}": lp.Categories(8) if i % 2 else lp.Box(0, 100) for i in range(6)} | {
    "country": lp.Categories([f"C{i:02}" for i in range(30)]),
    "status": lp.Categories(["new", "open", "paid", "void", "late"], nullable=True),
    "note": lp.Text(),
    "spent": lp.Box(0, 50),
}


def audit(where, seed, noise=12.5, neighbors="add-remove", calls=2000, **options):
    rng = np.random.default_rng([seed, 1])
    task = lp.Records(200, lp.Table(COLUMNS), neighbors, **options)
    return lp.audit(
        lambda t: t["spent"][where(t)].sum() + rng.laplace(0, noise),
        *(task, lp.DP(1.0)),
        rng=seed,
        max_calls=calls,
        explain=False,
    )


def two_labels(t):
    return (t["country"] == "C07") & (t["status"] == "open")


@pytest.mark.parametrize(
    ("where", "neighbors"),
    [
        (two_labels, "add-remove"),
        (lambda t: (t["other0"] // 10 == 3) & np.equal(t["status"], None), "replace"),
        (lambda t: t["note"] == "", "add-remove"),
    ],
    ids=["labels", "a range and a null", "empty text"],
)
def test_the_rows_that_pass_a_filter_are_found(where, neighbors):
    assert sum(audit(where, seed, neighbors=neighbors).refuted for seed in range(2)) == 2


def test_a_filter_with_enough_noise_is_reached_and_not_refuted():
    result = audit(two_labels, 0, noise=50, calls=1500)
    assert not result.refuted


def test_a_row_with_several_matches_in_a_public_table_is_found():
    offices = np.array(["C03", "C21", "C21", "C21", "C21"])

    def joined(t):  # the noise covers one match, and a row of C21 has four
        return np.nonzero(t["country"][:, None] == offices)[0]

    assert sum(audit(joined, seed, noise=50, calls=4000).refuted for seed in range(2)) == 2


def test_a_join_of_the_table_with_itself_is_followed():
    def joined(t):  # each open order once for each open order of its country
        opened = np.flatnonzero(t["status"] == "open")
        return opened[np.nonzero(t["country"][opened, None] == t["country"][opened])[0]]

    assert sum(audit(joined, seed, noise=50, calls=10_000).refuted for seed in range(2)) == 2


def test_an_example_gets_through_a_filter_on_text_that_nobody_could_guess():
    row = {name: column.present(column.corners[:1]) for name, column in COLUMNS.items()}
    examples = {name: np.repeat(values, 9) for name, values in row.items()} | {"note": list("abcdefghi")}
    result = audit(lambda t: t["note"] == "g", 0, examples=examples)  # its own `spent` is 0
    assert result.refuted


def test_a_table_with_few_kinds_of_row_is_bisected_in_few_calls():
    def calls(seed):
        rng, table = np.random.default_rng([seed, 1]), {"site": lp.Categories(3), "dose": lp.Box(90, 100)}
        result = lp.audit(
            lambda t: t["dose"][t["site"] == 1].sum() + rng.laplace(0, 10),
            *(lp.Records(500, lp.Table(table), "replace"), lp.DP(1)),
            attacks="filter",
            rng=seed,
            explain=False,
        )
        assert result.refuted
        return next(share.calls for share in result.attacks if share.attack == "filter (group testing)")

    assert np.median([calls(seed) for seed in range(5)]) <= 120
