import math
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import leakprint as lp
from leakprint.referee.layout import Inputs
from leakprint.runners import command
from leakprint.runners.base import no_heartbeat
from leakprint.runners.command import from_json, to_json
from leakprint.runners.opening import open_runner
from leakprint.scoring.outputs import Raised

pytestmark = pytest.mark.usefixtures("no_orphans")

EXAMPLES = Path(__file__).parents[2] / "examples"
SEGFAULT = r"""
#include <stdio.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    char line[999];
    while (fgets(line, sizeof line, stdin)) {
        if (line[1] == '1' || argc > 2) *(volatile int *)0 = 0;
        printf("%d\n", argc > 1 ? rand() : 1);
        fflush(stdout);
    }
}
"""


def script(code):
    start = "import sys, time, json; print('warming up', file=sys.stderr)\n"
    return lp.Command([sys.executable, "-I", "-S", "-u", "-c", start + code])


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("c")
    (folder / "segfault.c").write_text(SEGFAULT)
    for source in (EXAMPLES / "sum.c", folder / "segfault.c"):
        subprocess.run(["cc", "-Wall", "-Werror", "-o", folder / source.stem, source, "-lm"], check=True)
    return folder


def test_the_javascript_example():
    task = lp.Mean(20, lp.Ball(5, norm=1, enforced=True, nan=True), "replace")
    options = {"max_calls": 1000, "confidence": 1 - 1e-6, "explain": False}
    right = lp.audit(lp.Command(["node", EXAMPLES / "mean.js"]), task, lp.DP(1), **options)
    assert (right.refuted, right.raised) == (False, 0)
    assert lp.audit(lp.Command(["node", EXAMPLES / "mean.js", "8"]), task, lp.DP(1), **options).refuted


def test_the_c_example(built, audit):
    task = lp.Records(20, lp.Box(0, 1, enforced=True, nan=True), "replace")
    right = lp.audit(
        lp.Command([built / "sum"]), task, lp.DP(1), max_calls=1000, confidence=1 - 1e-6, workers=2
    )
    assert (right.refuted, right.raised) == (False, 0)
    assert audit(lp.Command([built / "sum", "8"]), workers=2).refuted


def test_a_segmentation_fault_on_one_input_is_refuted(built, audit):
    result = audit(lp.Command([built / "segfault"]))
    assert result.refuted
    assert result.raised > 5


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["rand"], "noise repeats"), (["crash", "always"], "crashed 12 times in a row.*SIGSEGV")],
)
def test_restarts_that_cannot_be_audited_are_errors(built, audit, arguments, message):
    with pytest.raises(lp.AuditError, match=message):
        audit(lp.Command([built / "segfault", *arguments]))


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("input(); print('\\x1b[2Jhello')", r"not JSON: '\\x1b\[2Jhello'"),
        ("input(); sys.stdout.buffer.write(b'\\xff\\n')", "not JSON"),
        ("time.sleep(600)", "was silent for 1 s"),
        ("input(); print(1, end=''); time.sleep(600)", "did not finish its answer"),
        ("input(); print(1); input(); sys.exit(7)", "exited with status 7 after 1 answers"),
        ("while True: print(1)", "flooded its output"),
        ("for _ in sys.stdin: sys.stdout.write('1\\n2\\n')", "flooded its output with lines"),
        ("input()\nwhile True: print('1' * 9999, end='')", "flooded its output: 1 MiB with no end of line"),
    ],
)
def test_a_broken_program_is_named_with_its_last_words(audit, monkeypatch, code, cause):
    monkeypatch.setattr(command, "SILENT_SECONDS", 1 if "sleep" in code else 30)
    monkeypatch.setattr(command, "MAX_LINE_BYTES", 2**20)
    with pytest.raises(lp.AuditError, match=f"(?s){cause}.*standard error ends:\nwarming up$"):
        audit(script(code))


def test_large_lines_and_a_talkative_standard_error_do_not_block():
    task = lp.Mean(100, lp.Ball(200), "replace")
    echo = script(
        "while print('x' * 99999, file=sys.stderr) or (line := sys.stdin.readline()): print(line, end='')"
    )
    layout = lp.Layout.between(np.zeros((100, 200)), np.full((100, 200), 1 / 99))
    inputs = Inputs(task.space, layout, np.arange(200).reshape(2, 100) % 3 > 0)
    with open_runner(echo) as runner:
        runner.submit(inputs)
        assert np.array_equal(runner.collect(no_heartbeat).stacked, inputs.stack())


def test_a_batched_program_gets_a_list_of_inputs(audit):
    assert audit(
        script("for line in sys.stdin: print(list(map(sum, json.loads(line))))"), batched=True
    ).refuted


def test_the_spelling_of_values():
    given = {"x": np.array([[np.nan, np.inf]]), "n": np.arange(2), "s": np.array(["a", "b"]), "f": -math.inf}
    assert to_json(given) == {"x": [["NaN", "Infinity"]], "n": [0, 1], "s": ["a", "b"], "f": "-Infinity"}
    assert from_json({"error": "too few rows"}) == Raised("error")
    assert from_json([{"error": "a"}, None, True, "-Infinity"]) == ({"error": "a"}, None, True, -math.inf)
    assert from_json([2**60 + 1, 1]) == (2**60 + 1, 1)
    assert [len(row) for row in from_json([[1], [2, 3], []])] == [1, 2, 0]


def test_bad_commands_are_refused(audit):
    for argv in ("node mean.js", [], ["node", 1]):
        with pytest.raises(lp.UsageError, match="argv must be a list of a program and its arguments"):
            lp.Command(argv)
    with pytest.raises(lp.UsageError, match=r"cannot start the program \./absent; true: No such file"):
        audit(lp.Command(["./absent; true"]))
    with ThreadPoolExecutor(1) as executor, pytest.raises(lp.UsageError, match="workers=N or on Dask"):
        audit(lp.Command(["cat"]), executor=executor)
