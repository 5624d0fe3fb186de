"""The plugin, in sessions of its own. The correct mechanism is seeded; its false-alarm rate is 1e-6."""

import re
import shlex
import subprocess
import sys
from importlib.machinery import SourceFileLoader

import numpy as np
import pytest

import leakprint as lp
from leakprint.cli import run

SUITE = """
import numpy as np
import leakprint as lp

rng, task = np.random.default_rng(0), lp.Records(5, lp.Box(0, 1), "replace")

def exact(x):
    return x.sum()

def test_right():
    for _ in range(2):
        lp.testing.assert_not_refuted(lambda x: x.sum() + rng.laplace(), task, lp.DP(1), max_calls=200, rng=0)

def test_wrong():
    lp.testing.assert_not_refuted(exact, task, lp.DP(1), rng=0)

def test_blind():
    lp.testing.assert_not_refuted(lambda x: rng.laplace(), task, lp.DP(1), 0.1, max_calls=200, rng=0)
"""


def session(folder, suite, *options):
    (folder / "test_suite.py").write_text(suite)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:hypothesispytest", *options]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


def table(output):
    rows = re.findall(
        r"^test_suite.py::(.*?) +DP\(epsilon=1\) +(\D+?) +epsilon >= .* (\S+) +\S+$", output, re.M
    )
    return {name: (verdict, calls) for name, verdict, calls in rows}


def test_a_failure_shows_the_witness_and_a_line_that_replays_it(tmp_path, monkeypatch):
    output = session(tmp_path, SUITE).stdout
    verdicts = {name: verdict for name, (verdict, _) in table(output).items()}
    assert verdicts == {
        "test_blind": "BLIND",
        "test_right": "not refuted",
        "test_right #2": "not refuted",
        "test_wrong": "REFUTED",
    }
    assert re.search(r"witness +a is \[", output)
    assert eval(re.search("To replay it: (.*)", output)[1], {"lp": lp, "exact": sum}).refuted
    monkeypatch.syspath_prepend(tmp_path)
    assert run(shlex.split(re.search("in a shell: leakprint (.*)", output)[1])) == 1


def test_budgets_scale_and_reports_are_saved_under_xdist(tmp_path):
    output = session(tmp_path, SUITE, "-n2", "--leakprint-scale=1.5", "--leakprint-reports=out").stdout
    assert "2 failed, 1 passed" in output
    assert table(output)["test_right #2"] == ("not refuted", "300")
    assert sorted(path.suffix for path in (tmp_path / "out").iterdir()) == [".html"] * 4 + [".json"] * 4


def test_it_imports_nothing_heavy_and_prints_nothing_until_it_is_used(tmp_path):
    suite = "import sys\ndef test(): assert {'leakprint', 'numpy'} & set(sys.modules) == {'leakprint'}"
    done = session(tmp_path, suite)
    assert (done.returncode, "leakprint" in done.stdout) == (0, False)
    assert "must be a number above 0" in session(tmp_path, suite, "--leakprint-scale=0").stderr


def test_assert_mended_fails_while_the_fault_is_there(tmp_path, monkeypatch):
    monkeypatch.setattr(lp.testing, "WATCHERS", [])
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    lp.audit(sum, lp.Queries(2), lp.DP(1), rng=0).save(tmp_path / "fault.json")
    with pytest.raises(
        AssertionError, match=r"(?s)REFUTED.*To replay it: lp.replay\(lp.load\(.*\), mechanism\)"
    ):
        lp.testing.assert_mended(tmp_path / "fault.json", sum)
    rng = np.random.default_rng(0)
    assert not lp.testing.assert_mended(tmp_path / "fault.json", lambda answers: rng.laplace(), rng=0).refuted


def test_pytest_does_not_compile_leakprint_again():
    assert type(sys.modules[lp.audit.__module__].__loader__) is SourceFileLoader
