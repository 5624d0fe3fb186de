"""`inspect` as a user meets it: the report, the options, and the ways in."""

import json
import math
import secrets

import numpy as np
import pytest

import leakprint as lp
from leakprint.tasks.base import Task

RNG = np.random.default_rng(0)
ROWS, PURE = lp.Records(20, lp.Box(0, 1), "add-remove"), lp.DP(1.0)


def count_and_sum(x, count_scale=4.0, sum_scale=4 / 3):
    count = len(x) + RNG.laplace(0, count_scale)
    total = x.sum() + RNG.laplace(0, sum_scale)
    return total / max(count, 1)


def short_sum(x):
    return count_and_sum(x, sum_scale=1.25)


@pytest.fixture(scope="module")
def suspect():
    return lp.inspect(short_sum, ROWS, PURE, rng=0)


def test_the_budget_has_each_lines_noise_and_share():
    report = lp.inspect(count_and_sum, ROWS, PURE, max_calls=40, rng=0)
    assert (report.status, report.findings, report.notes) == ("nothing found", (), ())
    assert [site.stack[0].source.split()[0] for site in report.sites] == ["count", "total"]
    assert [(s.distribution, s.scale, s.draws, s.sensitivity, s.share) for s in report.sites] == [
        ("Laplace", 4, 1, pytest.approx(1), pytest.approx(0.25)),
        ("Laplace", 4 / 3, 1, pytest.approx(1), pytest.approx(0.75)),
    ]


def test_blame_among_lines_is_called_a_guess(suspect):
    (finding,) = suspect.findings
    assert (finding.kind, finding.loss, finding.guess) == ("overspend", pytest.approx(1.05), True)
    assert [frame.function for frame in finding.stack] == ["count_and_sum", "short_sum"]
    assert abs(finding.pair[0].sum() - finding.pair[1].sum()) == 1
    assert "(a guess)" in suspect.to_text(width=1000)
    assert "refuted" not in repr(suspect).lower()
    alone = lp.inspect(lambda x: count_and_sum(x, count_scale=0.5), ROWS, PURE, rng=0).findings[0]
    assert (alone.guess, alone.stack[0].source.split()[0]) == (False, "count")


def test_a_report_is_saved_whole(suspect, tmp_path):
    suspect.save(tmp_path / "report.json")
    loaded = lp.load(tmp_path / "report.json")
    assert (loaded, repr(loaded), loaded.to_html()) == (suspect, repr(suspect), suspect.to_html())
    assert all(map(np.array_equal, loaded.findings[0].pair, suspect.findings[0].pair))
    with pytest.raises(TypeError, match="status"):
        bool(loaded)


@pytest.mark.parametrize("change", [{"findings": []}, {"sites": [{}]}, {"calls": "many"}, {"notes": None}])
def test_a_damaged_report_is_refused(suspect, tmp_path, change):
    suspect.save(path := tmp_path / "report.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(lp.UsageError, match="damaged"):
        lp.load(path)


@pytest.mark.parametrize("max_calls", [1, 2, 5, 30])
def test_the_budget_is_kept_and_too_small_a_one_is_no_pass(max_calls):
    calls = []
    report = lp.inspect(lambda x: calls.append(x) or short_sum(x), ROWS, PURE, max_calls=max_calls, rng=0)
    assert report.calls == len(calls) <= max_calls
    assert report.status == ("suspect" if max_calls == 30 else "cannot follow")


@pytest.mark.parametrize(
    ("mechanism", "words"),
    [
        (lambda x: 0, "nothing was measured"),
        (lambda x: x.nothing, "every call raised"),
        (lambda x: (count_and_sum(x), object()), "cannot be read"),
    ],
)
def test_a_pass_must_mean_something(mechanism, words):
    report = lp.inspect(mechanism, ROWS, PURE, max_calls=30, rng=0)
    assert report.status == "cannot follow"
    assert words in report.notes[0].message


@pytest.mark.parametrize(
    "mechanism",
    [
        lambda x: x.sum() + np.clip(np.random.default_rng().laplace(), -30, 30),
        lambda x: x.sum() + secrets.randbelow(2**20),
    ],
)
def test_what_cannot_be_followed_gets_one_note_that_accuses_nobody(mechanism):
    report = lp.inspect(mechanism, ROWS, PURE, max_calls=45, rng=0)
    assert [(note.file, next(iter(note.facts()))) for note in report.notes] == [(__file__, "undecided")]
    assert "no noise" not in repr(report)


@pytest.mark.parametrize(
    "options",
    [
        {"max_calls": 0},
        {"allow": [3]},
        {"allow": None},
        {"max_seconds": -1},
        {"batched": "no"},
        {"mechanism": 3},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(lp.UsageError, match=next(iter(options))):
        lp.inspect(**{"mechanism": short_sum, "task": ROWS, "claim": PURE} | options)


def test_a_task_with_no_strategy_gets_its_pairs_from_its_attacks():
    class Own(Task):
        space, relation, portfolio = ROWS.space, ROWS.relation, ROWS.portfolio

    assert lp.inspect(short_sum, Own(), PURE, rng=0).findings[0].loss == pytest.approx(1.05)


def test_assert_no_suspects():
    check = lp.testing.assert_no_suspects
    assert check(count_and_sum, ROWS, PURE, max_calls=30).status == "nothing found"
    with pytest.raises(AssertionError, match="SUSPECT"):
        check(short_sum, ROWS, PURE, allow=["inspector.py:short_sum", "test_inspector.py:other"], rng=0)
    allowed = check(short_sum, ROWS, PURE, allow=["test_inspector.py:short_sum"], max_calls=30, rng=0)
    assert allowed.notes[0].reason == "it is allowed"
    with pytest.raises(lp.AuditError, match="Cannot follow"):
        check(lambda x: x.sum() + RNG.poisson(), ROWS, PURE, max_calls=30)


def test_an_audit_certifies_the_pair_that_inspection_found(tmp_path):
    def mechanism(x):
        return len(x) + RNG.laplace(0, 0.2)

    class Nothing(lp.Attack):
        def plant(self, task, rng):
            return None

    result = lp.audit(mechanism, ROWS, PURE, inspect=True, attacks=Nothing(), explain=False, rng=0)
    assert result.refuted
    assert result.attack.startswith("inspected")
    assert result.lower_bound < result.inspection.loss == pytest.approx(5)
    result.save(tmp_path / "result.json")
    loaded = lp.load(tmp_path / "result.json")
    assert loaded.inspection == result.inspection
    assert all(word in text for word in ("REFUTED", "SUSPECT") for text in (repr(loaded), loaded.to_html()))


def test_an_audit_with_no_power_points_to_inspect_and_carries_its_report():
    with pytest.raises(lp.AuditError, match="inspect") as caught:
        lp.audit(lambda x: x, lp.Queries(), lp.DP(10.0), inspect=True, rng=0)
    assert caught.value.inspection.findings[0].loss == math.inf


def test_a_suspect_that_is_not_refuted_fails_a_test_that_asked_for_it():
    with pytest.raises(AssertionError, match=r"(?s)Not refuted.*SUSPECT"):
        lp.testing.assert_not_refuted(short_sum, ROWS, PURE, inspect=True, max_calls=400, rng=0)
