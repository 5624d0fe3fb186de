import os
import threading
import time
from concurrent.futures import Executor, Future, ThreadPoolExecutor

import loky
import numpy as np
import pytest

import leakprint as lp
from leakprint.runners.base import CutShort, no_heartbeat
from leakprint.runners.opening import open_runner


def number(rows):
    return int(rows @ 2 ** np.arange(8))


@pytest.fixture
def threads():
    with ThreadPoolExecutor(4) as executor:
        yield executor


def test_outputs_keep_the_order_of_their_inputs(threads, numbered):
    made = []

    def uneven(rows):
        time.sleep(0.002 * (number(rows) % 5))
        made.append(number(rows))
        return number(rows)

    with open_runner(uneven, executor=threads) as runner:
        rounds = [range(40), range(40, 41), range(41, 100)]
        for numbers in rounds:
            runner.submit(numbered(numbers))
        assert [list(runner.collect(no_heartbeat)) for _ in rounds] == list(map(list, rounds))
    assert sorted(made) == list(range(100)) != made


def test_a_hang_cuts_the_round_before_it_and_later_calls_are_not_used(threads, numbered):
    release = threading.Event()
    with open_runner(
        lambda x: release.wait() if number(x) == 7 else number(x), executor=threads, timeout=0.5
    ) as runner:
        runner.submit(numbered(range(20)))
        with pytest.raises(CutShort) as cut:
            runner.collect(no_heartbeat)
        assert list(cut.value.outputs) == list(range(7))
        assert "timeout of 0.5 s" in str(cut.value.cause)
        assert runner.discard() >= 1
    release.set()


@pytest.mark.parametrize("batched", [False, True])
@pytest.mark.parametrize("budget", [150, 401])
def test_every_call_is_counted_and_the_budget_is_kept(audit, threads, batched, budget):
    rng, made = np.random.default_rng(0), []

    def mechanism(rows):
        made.append(rows.size // 8)
        return rows.sum(axis=-1) + rng.laplace(size=rows.shape[:-1])

    result = audit(mechanism, executor=threads, batched=batched, max_calls=budget)
    assert not result.refuted
    assert result.attacks[0].calls + 9 * batched <= sum(made) <= result.calls <= budget
    assert result.calls > budget - 3


def test_cheap_calls_go_in_chunks(audit):
    class Counting(Executor):
        tasks = 0

        def submit(self, function, *arguments):
            self.tasks += 1
            future = Future()
            future.set_result(function(*arguments))
            return future

    rng, executor = np.random.default_rng(0), Counting()
    assert audit(lambda x: x.sum() + rng.laplace(), executor=executor, max_calls=20_000).calls == 20_000
    assert executor.tasks < 2000


def test_the_time_budget_ends_a_parallel_audit(audit, threads):
    def slow(rows):
        time.sleep(0.001)
        return np.random.default_rng().laplace()

    assert (
        audit(slow, lp.DP(0.5), executor=threads, max_seconds=1, max_calls=10**9, confidence=0.999).calls
        < 5000
    )


def test_a_process_executor_gives_each_copy_its_own_noise_and_a_lost_one_ends_the_audit(audit, numbered):
    rng = np.random.default_rng(0)

    def dies_late(rows, calls=[]):  # noqa: B006
        calls.append(1)
        if len(calls) > 200:
            os._exit(1)
        return rows.sum() + rng.laplace()

    with loky.ProcessPoolExecutor(2) as executor:
        with open_runner(lambda rows: rng.random(), executor=executor) as runner:
            runner.submit(numbered(range(200)))
            assert len(set(runner.collect(no_heartbeat)) | set(rng.random(200))) == 400
        with pytest.raises(lp.AuditError, match="a worker was lost") as error:
            audit(dies_late, executor=executor)
    assert error.value.result.attacks[0].calls >= 20
    assert not error.value.result.finished


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"workers": 0}, "workers must be a whole number from 1 to 1,024, got 0"),
        ({"timeout": -1}, "timeout must be a finite number above 0"),
        ({"executor": 3}, "executor must be a concurrent.futures.Executor"),
        ({"checkpoint": 3}, "checkpoint must be the path of a file"),
    ],
)
def test_bad_options_are_refused(audit, options, message):
    with pytest.raises(lp.UsageError, match=message):
        audit(np.sum, **options)
