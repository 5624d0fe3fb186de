"""What each kind of result says. The results are edits of a saved one, so nothing here is random."""

import sys
from dataclasses import replace
from pathlib import Path
from typing import get_args

import pytest

import leakprint as lp
from leakprint.cli import run
from leakprint.outcome import Detectable, Premise
from leakprint.zoo.entry import Leak

SAVED = Path(__file__).parent / "saved" / "mean-one-draw.json"
REFUTED = lp.load(SAVED)
PASSED = replace(REFUTED, refuted=False, lower_bound=0.5, witness=None, diagnosis=None, mechanism="f")


def facts(result):
    return {
        name: words for each in result.sections() if not each.detail for name, words in each.facts.items()
    }


def test_a_refutation_leads_with_the_leak_and_keeps_the_internals_for_verbose():
    assert list(facts(REFUTED)) == ["bound", "diagnosis", "witness", "event", "evidence", "next", "task"]
    for word in ("slots", "ceiling", "read by", "import numpy"):
        assert (word in repr(REFUTED), word in REFUTED.to_text(verbose=True)) == (False, True)


def test_each_kind_of_leak_has_its_own_advice():
    results = [replace(REFUTED, diagnosis=replace(REFUTED.diagnosis, kind=kind)) for kind in get_args(Leak)]
    assert len({facts(each)["next"] for each in results if "look for" in repr(each)}) == len(results)


@pytest.mark.parametrize(
    ("changes", "label", "words"),
    [
        (
            {"detectable": Detectable(1.5, 0.02)},
            "power",
            "1.5 times smaller, or a delta of 0.02",
        ),
        ({"detectable": Detectable(None, None)}, "power", "little but a total lack of noise"),
        ({"lower_bound": 0.0}, "warning", "no leak showed"),
        ({"raised": 1200}, "raised", "1,200 of the calls"),
        ({}, "not tried", "low bits"),
        ({"finished": False, "no_verdict": "too few calls"}, "reason", "too few calls"),
        ({"trusted": "fair coins"}, "assumes", "fair coins"),
        ({"claim": lp.GDP(1), "epsilon_bound": 1.239}, "curve", "mu >= 0.5 (claimed: 1)"),
        ({"claim": lp.GDP(1), "epsilon_bound": 1.239}, "epsilon", "epsilon >= 1.23 at delta 1e-05"),
        ({"claim": lp.RDP(2, 1)}, "curve", "factor on epsilon >= 0.5 (1 or more refutes)"),
        ({"claim": lp.RDP(2, 1), "lower_bound": 0.0}, "curve", "nothing is certified against the claim"),
        ({"premises": (Premise("noise", "not refuted", "fresh"),)}, "noise", "not refuted: fresh"),
    ],
)
def test_a_result_with_no_refutation_says_how_far_it_reached(changes, label, words):
    assert words in facts(replace(PASSED, **changes))[label]


def test_an_error_carries_its_reason():
    with pytest.raises(lp.AuditError) as caught:
        lp.audit(lambda answer: 1.0, lp.Queries(), lp.DP(1), max_calls=100, rng=0)
    assert facts(caught.value.result)["reason"] == str(caught.value)


@pytest.mark.parametrize("width", [50, 100])
def test_lines_wrap_and_lose_no_word(width):
    assert max(map(len, REFUTED.to_text(width=width).splitlines())) <= width
    assert REFUTED.to_text(width=width).split() == REFUTED.to_text(width=10_000).split()


@pytest.mark.parametrize(
    ("terminal", "no_color", "coloured"), [(1, "", True), (1, "1", False), (0, "", False)]
)
def test_colour_is_for_a_terminal(terminal, no_color, coloured, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: bool(terminal))
    for name, value in {"NO_COLOR": no_color, "TERM": "xterm", "COLUMNS": "60"}.items():
        monkeypatch.setenv(name, value)
    assert run(["report", str(SAVED), "--html", str(tmp_path / "page.html")]) == 0
    printed = capsys.readouterr().out
    assert ("\x1b[31m" in printed, "\x1b" in printed) == (coloured, coloured)
    assert (REFUTED.verdict in printed) == (not terminal)
