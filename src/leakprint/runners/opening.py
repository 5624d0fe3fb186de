"""Checks the options that say how the mechanism is called, and opens the runner for them."""

import math
import os
import warnings
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import Any, cast

from leakprint.errors import UsageError, flag, real, refuse, whole
from leakprint.runners.base import Mechanism, Runner
from leakprint.runners.child import Supervisor
from leakprint.runners.command import Command, Program
from leakprint.runners.copies import Copy, Host
from leakprint.runners.local import LocalRunner
from leakprint.runners.pool import Channel, Pool
from leakprint.runners.target import load_target

# A function, a program, or the import path of a function.
Runnable = Mechanism | Command | str

# A pool's channels, and the function that makes the busy ones give up.
Channels = tuple[Sequence[Channel], Callable[[], None]]

MAX_WORKERS = 1024
# A second channel to each of an executor's threads keeps a task waiting there.
_CHANNELS_PER_THREAD = 2
_THREAD_LIMITS = [
    f"{name}_NUM_THREADS" for name in ("OMP", "OPENBLAS", "MKL", "BLIS", "NUMBA", "NUMEXPR", "RAYON")
] + ["VECLIB_MAXIMUM_THREADS"]


def open_runner(
    mechanism: Runnable,
    *,
    batched: bool = False,
    workers: int = 1,
    executor: Any = None,
    timeout: float | None = None,
    max_seconds: float | None = None,
) -> Runner:
    """The runner for these options of `audit`. Use it in a `with` statement."""
    batched, workers = flag("batched", batched), whole("workers", workers, 1, MAX_WORKERS)
    timeout = None if timeout is None else real("timeout", timeout, above=0, at_most=1e6)
    if isinstance(mechanism, str):
        mechanism = load_target(mechanism)
    if not isinstance(mechanism, Command) and not callable(mechanism):
        raise refuse("mechanism", 'a function of one input, a Command or "FILE.py:NAME"', mechanism)
    if executor is None and workers == 1 and timeout is None and not isinstance(mechanism, Command):
        return LocalRunner(mechanism, batched, max_seconds)
    return _pool(mechanism, batched, workers, timeout, executor)


def _pool(
    mechanism: Mechanism | Command, batched: bool, workers: int, timeout: float | None, executor: Any
) -> Pool:
    reopen = partial(_pool, mechanism, batched, 1, timeout, executor)
    with ExitStack() as resources:
        if executor is None:
            channels, stop = _processes(mechanism, batched, workers, timeout, resources)
        else:
            channels, stop = _executor(mechanism, batched, workers, timeout, executor, resources)
            workers = len(channels) // _CHANNELS_PER_THREAD
        shared = isinstance(executor, ThreadPoolExecutor) and not isinstance(mechanism, Command)
        return Pool(
            channels,
            stop,
            resources,
            workers,
            batched,
            reopen,
            cast(Mechanism, mechanism) if shared else None,
        )


def cores() -> int:
    """How many cores this process may use: those that it is bound to, or its container's quota."""
    count = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    with suppress(OSError, ValueError):  # there is no such file, or its quota is "max"
        quota, period = map(int, Path("/sys/fs/cgroup/cpu.max").read_text().split())
        count = min(count, math.ceil(quota / period))
    return count


def _processes(
    mechanism: Mechanism | Command, batched: bool, workers: int, timeout: float | None, resources: ExitStack
) -> Channels:
    # late: an audit in one process needs none of them
    from threadpoolctl import threadpool_limits

    from leakprint.runners.shipping import pack
    from leakprint.runners.worker import Worker

    if os.name != "posix":
        raise UsageError("workers, timeout and Command need Linux or macOS; on this system give an executor")
    start: Callable[[bool, float | None, Supervisor], Host]
    start = (
        partial(Program, mechanism) if isinstance(mechanism, Command) else partial(Worker, pack(mechanism))
    )
    limits = {}
    if workers > 1:
        share = max(1, cores() // workers)
        for name in _THREAD_LIMITS:
            given = os.environ.get(name, "")
            limits[name] = given if given.isdecimal() and 0 < int(given) < share else str(share)
        resources.enter_context(threadpool_limits(1))
    supervisor = Supervisor(limits)
    resources.callback(supervisor.close)
    channels = [Copy(partial(start, batched, timeout, supervisor), batched) for _ in range(workers)]
    return channels, supervisor.stopped.set


def _executor(
    mechanism: Mechanism | Command,
    batched: bool,
    workers: int,
    timeout: float | None,
    executor: Any,
    resources: ExitStack,
) -> Channels:
    from leakprint.runners.cluster import DaskChannel, dask_client, dask_threads
    from leakprint.runners.remote import Dispatch, ExecutorChannel

    # Threads that each set and restore the filters would leave them in disorder.
    resources.enter_context(warnings.catch_warnings(action="ignore"))
    dispatch = Dispatch(mechanism, batched, timeout)
    resources.callback(dispatch.close)
    channels: list[Channel]
    if (client := dask_client(executor, resources)) is not None:
        threads = dask_threads(client, dispatch, resources)[: workers if workers > 1 else MAX_WORKERS]
        channels = [DaskChannel(client, address, dispatch) for address in _CHANNELS_PER_THREAD * threads]
    elif not isinstance(executor, Executor):
        raise refuse("executor", "a concurrent.futures.Executor, a Dask client or its address", executor)
    elif isinstance(mechanism, Command):
        raise UsageError(
            "a Command runs on workers=N or on Dask: another executor could not end its programs"
        )
    else:
        workers = workers if workers > 1 else min(getattr(executor, "_max_workers", 1), MAX_WORKERS)
        channels = [ExecutorChannel(executor, dispatch) for _ in range(_CHANNELS_PER_THREAD * workers)]
    return channels, dispatch.stopped.set
