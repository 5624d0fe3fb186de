import fcntl
import json
import lzma
import math
import os
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import leakprint as lp
from leakprint.engine.search import Bandit
from leakprint.engine.session import Session
from leakprint.engine.state import Settings
from leakprint.referee import ledger
from leakprint.referee.secret import derive, master_key
from leakprint.scoring.decoder import FunctionDecoder
from leakprint.storage.checkpoint import Checkpoint
from leakprint.storage.evidence import WealthEntry

TASK = lp.Mean(rows=8, domain=lp.Box(0, 1), neighbors="replace")
# Kills a run after a random time, 20 times, and lets the last one finish. Each call's 64 bits are logged.
KILLER = """
import json, os, random, signal, time
import numpy as np
import leakprint as lp
from leakprint.storage.evidence import WealthEntry

class EachRow(lp.Attack):
    def plant(self, task, rng):
        return lp.Plan(lp.Layout.between([0] * 64, [1] * 64), [np.ravel])

log, rng = os.open("calls", os.O_WRONLY | os.O_CREAT), np.random.default_rng(0)

def responses(rows):
    os.write(log, np.packbits(rows > 0).tobytes())
    time.sleep(0.0005)
    return rows + rng.laplace(size=64)

def audit(calls, path):
    task = lp.Mean(64, lp.Box(0, 1), "replace")
    options = {"attacks": EachRow(), "confidence": 1 - 1e-6, "checkpoint": path, "rng": 0}
    return lp.audit(responses, task, lp.DP(1), max_calls=calls, **options)

audit(20, "warm.json")
os.ftruncate(log, 0), os.lseek(log, 0, 0)
rejected = [0]
for pause in np.random.default_rng(1).uniform(0, 0.1, 20):
    size = os.fstat(log).st_size
    if not (child := os.fork()):
        audit(10**5, "audit.json")
    while pause > 0.02 and os.fstat(log).st_size == size:
        time.sleep(0.001)
    time.sleep(pause)
    os.kill(child, signal.SIGKILL)
    assert os.waitpid(child, 0)[1] == signal.SIGKILL
    if os.path.exists("audit.json"):
        rejected.append(WealthEntry.latest(json.load(open("audit.json"))["entries"]).rejected.sum())
assert rejected == sorted(rejected)
result = audit(WealthEntry.latest(json.load(open("audit.json"))["entries"]).calls + 300, "audit.json")
print(json.dumps(result.to_dict()))
"""


class OneRow(lp.Attack):
    def plant(self, task, rng):
        return lp.Plan(lp.Layout.between([0] * 8, [1] + [0] * 7), [np.ravel])


@pytest.fixture
def path(tmp_path):
    return tmp_path / "audit.json"


def laplace(scale, seed=0):
    rng = np.random.default_rng(seed)
    return lambda rows: rows.sum() + rng.laplace(0, scale)


def audit(mechanism, path, task=TASK, claim=None, **options):
    options = {"attacks": OneRow(), "max_calls": 200, "explain": False, "rng": 0} | options
    return lp.audit(mechanism, task, claim or lp.DP(1), checkpoint=path, **options)


def test_twenty_kills_leave_a_valid_result_and_no_bit_is_used_twice(tmp_path):
    done = subprocess.run([sys.executable, "-c", KILLER], cwd=tmp_path, capture_output=True, timeout=120)
    assert done.returncode == 0, done.stderr.decode()
    result = json.loads(done.stdout)
    assert not result["refuted"]  # the claim is exactly true: a false alarm has a chance of 1e-6
    assert result["lower_bound"] > 0.5  # which the last run's 300 calls give, however the kills fell
    inputs, counts = np.unique(np.fromfile(tmp_path / "calls", np.uint64), return_counts=True)
    assert (counts > 1).sum() == 1  # the probe's public input
    assert result["attacks"][0]["calls"] < len(inputs) < result["calls"]
    assert sorted(file.name for file in tmp_path.iterdir()) == ["audit.json", "calls", "warm.json"]


def test_stopping_at_every_lost_bet_wins_nothing(path, monkeypatch):
    """The output ignores the input, but the run is stopped whenever it would be wrong about the bit."""
    rng, calls = np.random.default_rng(0), []
    monkeypatch.setattr("leakprint.engine.session.master_key", lambda _: rng.bytes(32))
    monkeypatch.setattr("leakprint.runners.base.reseed", lambda mechanism: lambda: None)

    def stops_when_wrong(rows):
        calls.append(1)
        if len(calls) <= 32:
            return 0  # so that later runs need no probe
        if (guess := rng.integers(2)) != rows[0]:
            raise KeyboardInterrupt
        return guess

    for _ in range(70):
        with pytest.raises(lp.Interrupted) as stop:
            audit(stops_when_wrong, path, claim=lp.DP(0.05), confidence=1 - 1e-4, max_calls=1000)
    assert stop.value.result.attacks[0].evidence > 15  # what it would have won, had stopping been free
    assert stop.value.result.lower_bound == 0  # a false alarm has a chance of 1e-4


def test_an_audit_resumes_with_its_evidence_and_what_it_had_learned(path):
    task = lp.Mean(50, lp.Ball(50), "replace")
    options = {"task": task, "attacks": None, "until": "exhausted", "claim": lp.DP(1, 1e-5)}
    rng = np.random.default_rng(0)

    def mean(rows):
        return rows.mean(axis=0) + rng.normal(0, 0.05, 50)

    first = audit(mean, path, max_calls=150, **options)
    assert audit(mean, path, max_calls=150, **options) == first
    second = audit(mean, path, max_calls=170, **options)
    assert second.lower_bound >= first.lower_bound > 1
    assert second.history[: len(first.history)] == first.history
    before, after = ({share.attack: share.calls for share in each.attacks} for each in (first, second))
    assert all(after[attack] >= calls for attack, calls in before.items())
    assert (second.calls, sum(after.values())) == (170, sum(before.values()) + 20 - 9)


def test_a_seeded_audit_repeats_and_its_file_holds_no_key_to_the_bits(path, tmp_path):
    assert audit(laplace(1), path) == audit(laplace(1), tmp_path / "other.json")
    for key in (master_key(0), derive(master_key(0), "bits")):
        assert key.hex() not in path.read_text()


def test_a_resumed_audit_gets_new_bits_and_new_noise_from_the_same_seeds(path):
    def run(max_calls):
        rng, bits, noise = np.random.default_rng(0), [], []
        audit(
            lambda x: bits.append(x[0]) or noise.append(rng.random()) or noise[-1], path, max_calls=max_calls
        )
        return bits[9:73], set(noise)

    (bits, noise), (more_bits, more_noise) = run(100), run(200)
    assert bits != more_bits
    assert not noise & more_noise


def test_noise_that_would_repeat_on_resuming_stops_the_audit(path):
    def listed():
        noise = iter(np.random.default_rng(0).laplace(size=999).tolist())
        return lambda rows: rows.sum() + next(noise)

    audit(listed(), path)
    with pytest.raises(lp.AuditError, match="noise repeats"):
        audit(listed(), path, max_calls=400)


def test_a_round_is_paid_for_on_file_before_its_calls(path, monkeypatch):
    monkeypatch.setattr(Checkpoint, "due", property(lambda self: not path.exists()))
    filed = []

    def reads_the_file(rows):
        filed.append(WealthEntry.latest(json.loads(path.read_text())["entries"]))
        return rows.sum()

    audit(reads_the_file, path, max_calls=100, until="exhausted")
    assert all(entry.calls > call for call, entry in enumerate(filed[36:], 36))  # after the first probe
    assert filed[0].log_wealth == pytest.approx(math.log(0.9))
    assert min(entry.log_wealth[0] for entry in filed) == pytest.approx(math.log(0.9 / 4))


def test_a_torn_entry_gives_way_to_the_one_before():
    old, new = (
        WealthEntry(calls, np.arange(5.0) * calls, np.arange(5) < calls).text(calls) for calls in (1, 2)
    )
    assert WealthEntry.latest([old, new]).log_wealth.tolist() == [0, 2, 4, 6, 8]
    torn = new[:50] + WealthEntry(0, np.ones(5), np.ones(5, bool)).text(0)[50:]
    assert WealthEntry.latest([torn, old]).rejected.tolist() == [True, False, False, False, False]


def test_a_time_out_ends_the_audit_for_good(path):
    with pytest.raises(lp.AuditError, match="was silent"):
        audit(lp.Command(["sh", "-c", "read x; echo 1; sleep 600"]), path, timeout=0.3)
    with pytest.raises(lp.AuditError, match="ended for good"):
        audit(laplace(1), path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"claim": lp.DP(2)}, r"claim: DP\(epsilon=1\), not DP\(epsilon=2\)"),
        ({"task": lp.Mean(8, lp.Box(0, 1), "zero-out")}, "task"),
        ({"confidence": 0.9}, "confidence: 0.999, not 0.9"),
        ({"attacks": None}, "attacks"),
    ],
)
def test_another_audit_is_refused_and_the_file_is_kept(path, change, message):
    audit(laplace(1), path, max_calls=150)
    saved = path.read_bytes()
    with pytest.raises(lp.UsageError, match=f"differs in its {message}"):
        audit(laplace(1), path, **change)
    assert path.read_bytes() == saved


def test_a_file_in_use_a_foreign_one_and_a_damaged_one_are_refused(path):
    def nested(calls, bound):
        audit(laplace(1), path)

    with pytest.raises(lp.UsageError, match="in use"):
        audit(laplace(1), path, progress=nested)
    document = json.loads(path.read_text())
    document["entries"] = [text[::-1] for text in document["entries"]]
    for text, message in [
        ("my notes", "not JSON"),
        ("{}", "not a leakprint"),
        (json.dumps(document), "damaged"),
    ]:
        path.write_text(text)
        with pytest.raises(lp.UsageError, match=message):
            audit(laplace(1), path)
        assert path.read_text() == text


def test_a_lock_that_its_holder_has_just_removed_is_not_trusted(path, monkeypatch):
    flock, removed = fcntl.flock, []

    def after_the_holder_left(lock, how):
        if not removed:
            removed.append(path.with_name(".audit.json.lock").unlink())
        flock(lock, how)

    monkeypatch.setattr(fcntl, "flock", after_the_holder_left)
    with pytest.raises(lp.UsageError, match="in use"):
        audit(laplace(1), path, progress=lambda calls, bound: audit(laplace(1), path))


class Learns(FunctionDecoder):
    learned, seen = ("seen",), 0


@pytest.mark.parametrize("decoders", [[np.ravel, np.abs], [Learns(np.ravel, 1)]], ids=["more", "other"])
def test_an_attack_whose_decoders_have_changed_keeps_its_evidence(path, monkeypatch, decoders):
    first = audit(laplace(0.1), path, until="exhausted")
    plan = replace(OneRow().plant(TASK, None), decoders=decoders)
    monkeypatch.setattr(OneRow, "plant", lambda self, task, rng: plan)
    assert audit(laplace(0.1), path, until="exhausted").lower_bound == first.lower_bound > 1
    second = audit(laplace(0.1), path, until="exhausted", max_calls=2000)
    assert second.attacks[0].calls == 2000 - 2 * 9
    assert second.lower_bound > first.lower_bound


@pytest.mark.parametrize("damage", ["another release", "a changed cache", "a cache that does not fit"])
def test_a_cache_that_is_amiss_is_dropped_and_the_evidence_stands(path, monkeypatch, damage):
    options = {"attacks": None, "max_calls": 300, "until": "exhausted"}
    first = audit(laplace(0.3), path, **options)
    if damage == "another release":
        monkeypatch.setattr("leakprint.storage.checkpoint._this_release", lambda: b"later")
    elif damage == "a changed cache":
        path.write_text(json.dumps(json.loads(path.read_text()) | {"cache": {"arms": 3}}))
    else:
        monkeypatch.setattr(Bandit, "restore", lambda self, state: 1 / 0)
    assert audit(laplace(0.3), path, **options) == first
    later = audit(laplace(0.3), path, **options | {"max_calls": 400})
    assert sum(share.calls for share in later.attacks) == 400 - 2 * 9
    assert later.lower_bound >= first.lower_bound > 1


def test_an_audit_keeps_the_grid_that_it_began_with(path, monkeypatch):
    first = audit(laplace(1), path, max_calls=600)
    monkeypatch.setattr(ledger, "make_grid", lambda level, make=ledger.make_grid: make(level) ** 0.5)
    assert audit(laplace(1), path, max_calls=600).lower_bound == first.lower_bound > 0


def test_both_bounds_of_a_curve_survive(path):
    options = {"claim": lp.RDP(2, 0.5), "until": "exhausted", "max_calls": 300}
    first, again = (audit(laplace(0.5), path, **options) for _ in range(2))
    assert (again.lower_bound, again.epsilon_bound) == (first.lower_bound, first.epsilon_bound)
    assert first.epsilon_bound > 0


def test_attacks_are_compared_by_the_names_that_were_given(path):
    audit(laplace(1), path, attacks="extreme")
    assert json.loads(path.read_text())["evidence"]["terms"]["attacks"] == ["extreme"]
    assert audit(laplace(1), path, attacks=iter(["extreme"]), max_calls=250).calls == 250


def test_an_input_that_awaits_its_output_is_kept_with_no_mechanism_at_hand(path):
    settings = Settings(99, None, 0.999, "refuted", False, False, None)
    for before in (None, {"bits": (True, False)}):
        with Checkpoint(path, {}) as checkpoint:
            session = Session(TASK, lp.DP(1), [OneRow()], settings, b"", checkpoint)
            assert session.recorder.pending == before
            session.start()
            session.recorder.pending = {"bits": (True, False)}
            session.ask()


@pytest.mark.filterwarnings("error")
def test_a_full_disk_costs_no_verdict_at_the_end_and_no_evidence_before(path, monkeypatch, caplog):
    def fsync(descriptor):
        if bounds[-1] >= 1:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fsync)
    bounds, watch = [0], {"progress": lambda calls, bound: bounds.append(bound)}
    assert audit(np.sum, path, **watch).refuted
    assert "No space left" in caplog.text
    bounds.append(0)
    with pytest.raises(lp.AuditError, match="No space left") as error:
        audit(np.sum, path.with_name("other.json"), until="exhausted", **watch)
    assert error.value.result.refuted


# The mechanisms of the first release's files, whose text those files know.
RELEASED_CODE = """
def total(x): return x.sum()+rng.laplace()
def leaky(x): return x.sum()+rng.laplace(0,0.2)
def mean(x): return x.mean(0)+rng.normal(0,0.9,3)
def counter(x): return np.cumsum(x+rng.normal(0,1,len(x)))
"""
RECORDS, MEAN = lp.Records(8, lp.Box(0, 1), "replace"), lp.Mean(8, lp.Ball(3), "replace")
RELEASED = {
    "records": ("total", {"task": RECORDS}, 0.57, 1200, 2),
    "refuted": ("leaky", {"task": RECORDS}, 1.071393, 69, 1),
    "mean-extreme": ("mean", {"task": MEAN, "claim": lp.DP(1, 1e-5), "attacks": "extreme"}, 0.22, 900, 3),
    "counter": ("counter", {"task": lp.Counter(8), "claim": lp.ZCDP(0.5)}, 0.165, 500, 1),
    "mean-floats": ("mean", {"task": MEAN, "claim": lp.GDP(1), "floats": True}, 0, 100, 1),
}


@pytest.fixture
def released(path, tmp_path):
    def unpack(name):
        path.write_bytes(lzma.decompress((Path(__file__).parent / "saved" / f"{name}.json.xz").read_bytes()))
        (tmp_path / "released.py").write_text(RELEASED_CODE)
        code = {"np": np, "rng": np.random.default_rng(0)}
        exec(compile(RELEASED_CODE, tmp_path / "released.py", "exec"), code)
        return code[RELEASED[name][0]], {"attacks": None} | RELEASED[name][1]

    return unpack


@pytest.mark.parametrize("name", RELEASED)
def test_a_file_of_the_first_release_keeps_its_bound_and_its_runs(path, released, name):
    (mechanism, options), (*_, bound, calls, runs) = released(name), RELEASED[name]
    result = audit(mechanism, path, max_calls=max(calls, 100), **options)
    assert (result.lower_bound, result.calls, result.refuted) == (bound, calls, name == "refuted")
    assert json.loads(path.read_text())["evidence"]["runs"] == runs + 1
    assert audit(mechanism, path, max_calls=calls + 50, **options).lower_bound >= bound


def test_a_file_of_the_first_release_refuses_other_code_and_other_attacks(path, released):
    mechanism, options = released("mean-extreme")
    with pytest.raises(lp.UsageError, match="source has changed"):
        audit(laplace(1), path, **options)
    with pytest.raises(lp.UsageError, match="differs in its attacks"):
        audit(mechanism, path, **options | {"attacks": ["extreme", "dense"]})


def damaged(document, depth=5):
    """Copies of a document, each with one part missing or replaced."""
    keys = list(document) if isinstance(document, dict) else [0] if isinstance(document, list) else []
    for key in keys[: 8 * bool(document) * bool(depth)]:
        for junk in (None, -1, "x", [[]], {"$float": "nan"}, *damaged(document[key], depth - 1)):
            copy = document.copy()
            copy[key] = junk
            yield copy
        copy = document.copy()
        del copy[key]
        yield copy


@pytest.mark.parametrize("version", [1, 2])
def test_damage_anywhere_is_a_clear_error_or_harmless(path, released, monkeypatch, version):
    monkeypatch.setattr("leakprint.runners.base.reseed", lambda mechanism: lambda: None)  # only for speed
    mechanism, options = released("refuted")
    if version == 2:
        audit(mechanism, path, **options)
    copies, refused = list(damaged(json.loads(path.read_text()))), 0
    for at in np.random.default_rng(0).permutation(len(copies))[:60]:
        path.write_text(text := json.dumps(copies[at]))
        try:
            result = audit(mechanism, path, **options)
        except lp.UsageError:
            refused += 1
            assert path.read_text() == text
        except lp.AuditError as error:
            assert "ended for good" in str(error)  # noqa: PT017
        else:
            assert result.lower_bound == RELEASED["refuted"][2]
            result.save(path.with_name("result.json"))
    assert refused > 10


def test_a_file_of_the_first_version_resumes(path):
    shutil.copy(Path(__file__).parent / "saved" / "checkpoint.json", path)
    result = audit(laplace(1), path, max_calls=400, confidence=1 - 1e-6)
    assert (result.calls, result.attacks[0].calls) == (400, 400 - 2 * 9)
    assert result.history[1][0] < 300
