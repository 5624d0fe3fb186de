import os
import time

import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster

import leakprint as lp
from leakprint.cli import run
from leakprint.runners.base import CutShort, no_heartbeat
from leakprint.runners.opening import open_runner


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    addresses = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "worker_dashboard_address": "127.0.0.1:0",
    }
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            local_directory=str(tmp_path_factory.mktemp("dask")),
            scheduler_kwargs={"dashboard": False},
            **addresses,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_both_workers_are_used_and_no_noise_repeats(client, numbered):
    rng, outputs = np.random.default_rng(0), []
    with open_runner(lambda rows: (os.getpid(), rng.random()), executor=client.get_executor()) as runner:
        for _ in range(3):
            runner.submit(numbered([1] * 20))
            outputs += runner.collect(no_heartbeat)
    assert {pid for pid, _ in outputs} == set(client.run(os.getpid).values())
    assert len({noise for _, noise in outputs}) == 60


def test_a_right_mechanism_stands(client, audit):
    rng = np.random.default_rng(0)
    result = audit(lambda rows: rows.sum() + rng.laplace(), executor=client, max_calls=150)
    assert (result.refuted, result.calls, result.attacks[0].calls) == (False, 150, 150 - 18)


def test_the_command_line_finds_the_cluster_by_its_address(client, capsys):
    task = "--rows 20 --dim 20 --ball 1 --neighbors replace --epsilon 1"
    assert run(f"audit mean numpy:ravel {task} --dask {client.scheduler.address}".split()) == 1
    assert "REFUTED" in capsys.readouterr().out


def test_programs_run_on_the_workers_and_end_with_the_audit(client, audit):
    assert audit(lp.Command(["cat"]), executor=client).refuted
    assert not any(psutil.Process(pid).children() for pid in client.run(os.getpid).values())


def test_a_lost_worker_ends_the_audit_and_its_call_is_not_made_again(client, numbered, tmp_path):
    def fatal(rows):
        if rows.all():
            with open(tmp_path / "calls", "a") as log:
                log.write("x")
            time.sleep(1)
            os._exit(1)
        return 0

    with open_runner(fatal, executor=client) as runner:
        runner.submit(numbered([0, 255, 0]))
        with pytest.raises(CutShort, match="a worker was lost") as cut:
            runner.collect(no_heartbeat)
    assert list(cut.value.outputs) == [0]
    assert (tmp_path / "calls").read_text() == "x"
