"""Seeded. Each correct generator would be refuted with probability 0.001 at most."""

import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

import leakprint as lp
from leakprint.cli import run

JOBS = np.array(["cook", "nurse", "pilot", "judge"])
STAFF = lp.Table({"job": lp.Categories(JOBS), "pay": lp.Box(0, 100)})


def generate(rng, staff, from_data=None, noise=4.0):
    """Samples each column from its noisy histogram. Epsilon is 4 / noise under replace."""

    def sample(counts):
        weights = np.maximum(counts + rng.laplace(0, noise, len(counts)), 1e-9)
        return rng.choice(len(counts), 100, p=weights / weights.sum())

    jobs = np.unique(staff["job"]) if from_data == "labels" else JOBS
    counts, edges = np.histogram(staff["pay"], 8, None if from_data == "range" else (0, 100))
    pay = edges[sample(counts)] + rng.random(100) * (edges[1] - edges[0])
    return {"job": jobs[sample((staff["job"] == jobs[:, None]).sum(axis=1))], "pay": pay}


def generator(seed, **fault):
    return partial(generate, np.random.default_rng([seed, 1]), **fault)


def audit(seed, task, calls, explain=False, **fault):
    return lp.audit(generator(seed, **fault), task, lp.DP(1.0), rng=seed, max_calls=calls, explain=explain)


@pytest.mark.parametrize("from_data", ["labels", "range"])
@pytest.mark.parametrize("neighbors", ["replace", "add-remove"])
def test_a_domain_taken_from_the_data_is_refuted_in_tens_of_calls(from_data, neighbors):
    task = lp.Synthetic(30, STAFF, neighbors)
    assert np.median([audit(seed, task, 400, from_data=from_data).calls for seed in range(7)]) < 100


@pytest.mark.parametrize(
    ("task", "from_data"),
    [(lp.Synthetic(30, STAFF, "replace"), "labels"), (lp.Records(100, STAFF, "replace"), "range")],
)
def test_the_witness_names_the_domain_and_replays_from_its_file(task, from_data, tmp_path):
    audit(0, task, 1000, True, from_data=from_data).save(tmp_path / "result.json")
    result, mechanism = lp.load(tmp_path / "result.json"), generator(1, from_data=from_data)
    assert (result.task, result.diagnosis.kind) == (task, "domain")
    assert {"labels": "job=", "range": "pay"}[from_data] in result.diagnosis.reason
    assert "output[" not in result.witness.event
    exec(result.witness.code.rpartition("print(")[0], names := {})
    rates = [np.mean([names["event"](mechanism, names[side]) for _ in range(30)]) for side in "ab"]
    assert np.ptp(rates) > 0.3
    assert lp.replay(result, mechanism, rng=0).refuted


def test_too_little_noise_is_refuted_and_enough_is_not():
    task = lp.Synthetic(30, STAFF, "replace")
    assert (audit(0, task, 1000, noise=0.5).refuted, audit(0, task, 400).refuted) == (True, False)


def test_the_order_of_rows_counts_only_under_records():
    def planted_first(staff, rng=np.random.default_rng(0)):  # noqa: B008
        pay = np.sort(rng.uniform(0, 100, 100))
        return {"job": JOBS[rng.integers(4, size=100)], "pay": pay if staff["pay"].max() < 90 else pay[::-1]}

    options = {"claim": lp.DP(1.0), "rng": 0, "explain": False}
    assert lp.audit(planted_first, lp.Records(30, STAFF, "replace"), **options).refuted
    assert not lp.audit(planted_first, lp.Synthetic(30, STAFF, "replace"), max_calls=200, **options).refuted


def test_a_users_own_decoder_gets_the_table_itself():
    class Judge(lp.Attack):
        def plant(self, task, rng):
            layout = lp.Layout.between([[0, 0], None], [[0, 0], [3, 0]])
            return lp.Plan(layout, [lambda out: ["judge" in out["job"]]])

    mechanism, task = generator(0, from_data="labels"), lp.Records(9, STAFF, "add-remove")
    result = lp.audit(mechanism, task, lp.DP(1.0), attacks=[Judge()], rng=0, explain=False)
    assert result.refuted
    assert result.task == task


def test_workers_programs_batches_and_the_users_own_loop_read_tables_too(tmp_path):
    task, options = (
        lp.Synthetic(8, STAFF, "replace", "polars"),
        {"rng": 0, "explain": False, "max_calls": 300},
    )
    echo = lp.Command(
        [sys.executable, "-c", "import sys\nfor line in sys.stdin: print(line, end='', flush=True)"]
    )
    results = [
        lp.audit(echo, task, lp.DP(1.0), **options),
        lp.audit(
            lambda frames: [frame.reverse() for frame in frames], task, lp.DP(1.0), batched=True, **options
        ),
        lp.audit(lambda rows: rows, replace(task, frame=None), lp.DP(1.0), workers=2, **options),
    ]
    auditor = lp.Auditor(task, lp.DP(1.0), rng=0)
    while not (result := auditor.tell(auditor.ask())).finished:
        pass
    assert [each.attacks[0].attack.split()[0] for each in (*results, result)] == ["domain"] * 4


def test_the_command_line_takes_the_table_from_a_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "staff.csv").write_text("name,job\nAda,cook\nBo,cook\nCy,nurse\nDi,nurse\n")
    (tmp_path / "resampler.py").write_text(
        "def sample(frame): return frame.sample(30, replace=True, random_state=0)"
    )
    options = "--like staff.csv --frame pandas --rows 9 --neighbors replace --epsilon 1 --no-explain --seed 0"
    assert run(["audit", "synthetic", "resampler.py:sample", *options.split()]) == 1
    printed = capsys.readouterr()
    assert ("'name': lp.Text()," in printed.err, "Ada" in printed.err + printed.out) == (True, False)


def test_the_table_must_be_one():
    with pytest.raises(lp.UsageError, match="table must be a Table"):
        lp.Synthetic(9, table=lp.Box(0, 1), neighbors="replace")
