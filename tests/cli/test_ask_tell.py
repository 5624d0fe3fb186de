"""`ask`, `tell`, `scores` and `audit canaries`."""

import json
from pathlib import Path

import numpy as np

from leakprint.cli import run

ASK = "ask canaries --count 2000 --delta 1e-5 --checkpoint audit.json --seed 0 --out in.npy --epsilon"
TELL = "tell scores.csv --checkpoint audit.json"


def train():
    np.savetxt("scores.csv", np.load("in.npy") + np.random.default_rng(0).normal(0, 0.4, 2000))


def test_a_run_is_asked_for_and_told(enter, capsys):
    assert run(TELL.split()) == 2
    assert run(f"{ASK} 1".split()) == 0
    assert "once on in.npy, then: leakprint tell OUTPUT --checkpoint audit.json" in capsys.readouterr().err
    Path("scores.csv").write_text("1\n2\n")
    assert run(TELL.split()) == 2
    train()
    assert run([*TELL.split(), "--save", "scores.csv"]) == 2
    assert run(TELL.split()) == 1
    assert capsys.readouterr().out.startswith("REFUTED")
    assert run(TELL.split()) == 2


def test_a_bound_with_no_verdict_is_status_3(enter, capsys):
    run(f"{ASK} 8".split())
    train()
    for line in (TELL, "scores scores.csv in.npy --epsilon 8 --delta 1e-5"):
        assert run([*line.split(), "--json"]) == 3
        assert json.loads(capsys.readouterr().out)["lower_bound"] > 2


def test_any_task_is_asked_and_told_as_json(enter, capsys):
    line = "ask mean --rows 40 --dim 40 --ball 1 --neighbors replace --epsilon 1 --checkpoint audit.json"
    statuses = []
    while len(statuses) < 20 and 1 not in statuses:
        assert run(line.split()) == 0
        Path("mean.json").write_text(
            json.dumps(np.mean(json.loads(capsys.readouterr().out), axis=0).tolist())
        )
        statuses.append(run(["tell", "mean.json", "--checkpoint", "audit.json"]))
        capsys.readouterr()
    assert set(statuses) - {3} == {1}


def test_canaries_are_audited_as_a_function(enter):
    enter({"job.py": "def train(included):\n    return 1.0 * included\n"})
    assert (
        run(
            [
                "audit",
                "canaries",
                "job.py:train",
                "--count",
                "500",
                "--dpsgd",
                "0.05",
                "1.1",
                "200",
                "--no-explain",
            ]
        )
        == 1
    )


def test_a_table_is_asked_for_as_a_program_would_get_it(enter, capsys):
    line = "ask records --rows 3 --neighbors replace --epsilon 1 --checkpoint a.json --background public.csv"
    enter({"public.csv": "x,y\n,1\n"})
    words = [*line.split(), "--column", "x=nullable-box:0,1", "--column", "y=box:0,1"]
    assert run([*words, "--frame", "pandas"]) == 2
    assert run(words) == 0
    assert json.loads(capsys.readouterr().out)["x"][0] is None
