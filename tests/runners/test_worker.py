import ctypes
import os
import signal
import sys
import threading
import time
from importlib import import_module

import numpy as np
import pytest

import leakprint as lp
from leakprint.runners.base import CutShort, no_heartbeat
from leakprint.runners.opening import cores, open_runner
from leakprint.runners.target import load_target
from leakprint.scoring.outputs import Raised

pytestmark = pytest.mark.usefixtures("no_orphans")

MODULE = """
import os, random, threading, time
import numpy as np

np.random.seed(0)
random.seed(0)
rng = np.random.default_rng(0)

class Locked:
    def __init__(self):
        self.lock = threading.Lock()

    def release(self, rows):
        time.sleep(0.01)
        return os.getpid(), rng.random(), np.random.rand(), random.random(), os.environ["OMP_NUM_THREADS"]

locked = Locked()
seeds = np.random.SeedSequence(0)

def out_of_reach(rows):
    time.sleep(0.002)
    return rows.sum() + np.random.default_rng(seeds.spawn(1)[0]).laplace()
"""


@pytest.fixture
def module(tmp_path, monkeypatch):
    (tmp_path / "seeded.py").write_text(MODULE)
    monkeypatch.syspath_prepend(tmp_path)
    yield import_module("seeded")
    del sys.modules["seeded"]


def number(rows):
    return int(rows @ 2 ** np.arange(8))


def test_an_object_that_cannot_be_pickled_is_built_in_each_worker_with_its_own_noise(
    module, numbered, monkeypatch
):
    monkeypatch.setenv("OMP_NUM_THREADS", "4096")
    outputs = []
    with open_runner(module.locked.release, workers=2) as runner:
        while len({output[0] for output in outputs}) < 2:
            runner.submit(numbered(range(8)))
            outputs += runner.collect(no_heartbeat)
    for column in (1, 2, 3):
        assert len({output[column] for output in outputs}) == len(outputs)
    assert {int(output[4]) for output in outputs} == {max(1, cores() // 2)}


def test_a_seed_that_cannot_be_reached_stops_the_audit(audit, module):
    with pytest.raises(lp.AuditError, match="noise repeats"):
        audit(load_target("seeded:out_of_reach"), workers=2)


def test_a_closure_is_audited_and_what_it_prints_does_no_harm(audit):
    rng = np.random.default_rng(0)

    def mechanism(rows):
        os.write(1, b".")
        return rows.sum() + rng.laplace(0, 0.2)

    assert audit(mechanism, workers=2, explain=True).witness is not None


def test_a_mechanism_that_cannot_travel_is_refused():
    lock = threading.Lock()
    with pytest.raises(lp.UsageError, match=r"cannot be sent to a worker.*FILE.py:NAME"):
        open_runner(lambda rows: lock.locked(), workers=2)


def test_a_mechanism_that_cannot_arrive_is_an_error(audit):
    class Broken:
        def __call__(self, rows):
            return 0

        def __reduce__(self):
            return int, ("no number",)

    with pytest.raises(lp.AuditError, match="could not load the mechanism: ValueError"):
        audit(Broken(), timeout=5)


def test_a_crash_is_the_output_of_its_call_alone_and_a_kill_is_not(numbered):
    def fragile(rows):
        ends = {150: lambda: ctypes.string_at(0), 180: lambda: os._exit(1), 190: sys.exit}
        ends[210] = lambda: os.kill(os.getpid(), signal.SIGKILL)
        return ends.get(number(rows), lambda: number(rows))()

    crashes = {150: Raised("SIGSEGV"), 180: Raised("exit 1"), 190: Raised("SystemExit")}
    with open_runner(fragile, timeout=20) as runner:
        runner.submit(numbered(range(220)))
        with pytest.raises(CutShort, match="lost worker") as cut:
            runner.collect(no_heartbeat)
    assert list(cut.value.outputs) == [crashes.get(call, call) for call in range(210)]


def test_a_crash_on_a_batch_is_an_error(audit):
    with pytest.raises(lp.AuditError, match=r"crashed on a batch \(SIGABRT"):
        audit(lambda stack: os.abort(), timeout=20, batched=True)


def test_a_hang_ends_the_audit_with_its_evidence(audit, tmp_path, monkeypatch):
    def hangs_late(rows, calls=[]):  # noqa: B006
        calls.append(1)
        if len(calls) > 150:
            (tmp_path / "hanging").touch()
            time.sleep(600)
        return rows.sum()

    # The clock jumps once the call hangs, so no other call can be too slow.
    monkeypatch.setattr(
        "leakprint.runners.child.perf_counter",
        lambda: time.perf_counter() + 1000 * (tmp_path / "hanging").exists(),
    )
    with pytest.raises(lp.AuditError, match="more than the timeout of 500 s") as error:
        audit(hangs_late, lp.DP(3), timeout=500)
    result = error.value.result
    assert (result.finished, result.calls, result.attacks[0].calls) == (False, 151, 150 - 32)
    assert result.lower_bound > 1
