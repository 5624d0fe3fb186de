"""Calls the mechanism through an executor: the task that runs there, and the channel that submits it."""

import os
import threading
import uuid
from collections.abc import Callable
from concurrent.futures import Executor
from dataclasses import dataclass
from functools import partial
from time import perf_counter
from typing import Any

from leakprint.errors import AuditError, UsageError
from leakprint.referee.layout import Inputs
from leakprint.runners.base import BudgetSpent, Mechanism, timed_out
from leakprint.runners.child import Supervisor
from leakprint.runners.command import Command, Program
from leakprint.runners.copies import Copy, InProcess, Reply
from leakprint.runners.probe import ProbeInput
from leakprint.runners.shipping import LayoutCache, PackedInputs, pack, unpack

# An executor's process cannot be told that an audit is over, so it keeps the states of the last few.
_KEPT = 8
# How long beyond two timeouts a task may take, for a hang that stops its own watchdog too.
_GRACE_SECONDS = 30.0
_states: dict[tuple[str, int], "WorkerState"] = {}
_lock = threading.Lock()


@dataclass(frozen=True)
class Setup:
    """What a process needs to set up its state."""

    mechanism: Command | bytes
    batched: bool
    timeout: float | None


class WorkerState:
    """What an audit keeps in one process. Its threads share a function, but each needs its own program."""

    def __init__(self, mechanism: Command | Mechanism, batched: bool, timeout: float | None) -> None:
        self.layouts = LayoutCache()
        self._supervisor: Supervisor | None = None
        self._copies: dict[int, Copy] = {}
        if isinstance(mechanism, Command):
            self._supervisor = Supervisor({})
            self._new = partial(
                Copy, partial(Program, mechanism, batched, timeout, self._supervisor), batched
            )
        else:
            self._new = partial(Copy, partial(InProcess, mechanism, batched, timeout), batched)

    @property
    def copy(self) -> Copy:
        """The copy that this thread is to use."""
        owner = 0 if self._supervisor is None else threading.get_ident()
        return self._copies.get(owner) or self._copies.setdefault(owner, self._new())

    def close(self) -> None:
        """End its programs."""
        if self._supervisor is not None:
            self._supervisor.close()
            for copy in list(self._copies.values()):
                copy.close()


@dataclass(frozen=True)
class Request:
    """The arguments of a visit. With no `inputs` it only sets up the state."""

    audit: str
    setup: Setup | None = None
    inputs: PackedInputs | None = None
    sample: tuple[int, PackedInputs] | None = None
    max_calls: int = 0


def run_request(request: Request) -> Reply | str:
    """The task. If the process lacks the "mechanism" or a "layout", it says so and has called nothing."""
    key = request.audit, os.getpid()  # a forked process inherits its parent's states
    with _lock:
        if key not in _states:
            if (setup := request.setup) is None:
                return "mechanism"
            given = setup.mechanism
            _states[key] = WorkerState(
                unpack(given) if isinstance(given, bytes) else given, setup.batched, setup.timeout
            )
            for stale in list(_states)[:-_KEPT]:
                if stale[1] == key[1]:
                    _states.pop(stale).close()
        state = _states[key] = _states.pop(key)
    if request.inputs is None:
        return Reply()
    inputs, sample = state.layouts.open(request.inputs), None
    if request.sample is not None:
        if (probed := state.layouts.open(request.sample[1])) is None:
            return "layout"
        sample = ProbeInput(request.sample[0], probed)
    return "layout" if inputs is None else state.copy.visit(inputs, sample, request.max_calls)


def close_state(audit: str) -> None:
    """Close an audit's state in this process."""
    if (state := _states.pop((audit, os.getpid()), None)) is not None:
        state.close()


class Dispatch:
    """What the channels of one audit share. Threads of this process get the mechanism itself, not a copy."""

    def __init__(self, mechanism: Command | Mechanism, batched: bool, timeout: float | None) -> None:
        self.audit, self.timeout = uuid.uuid4().hex, timeout
        self.stopped = threading.Event()
        self._mechanism, self._batched = mechanism, batched
        self._setup: Setup | None = None
        if not isinstance(mechanism, Command):
            _states[self.audit, os.getpid()] = WorkerState(mechanism, batched, timeout)

    @property
    def setup(self) -> Setup:
        """The setup, packed when another process first needs it."""
        if self._setup is None:
            given = self._mechanism
            self._setup = Setup(
                given if isinstance(given, Command) else pack(given), self._batched, self.timeout
            )
        return self._setup

    def close(self) -> None:
        """Release what this process holds."""
        close_state(self.audit)


class ExecutorChannel:
    """Keeps one task at a time with an executor, which must not run a task twice."""

    def __init__(self, executor: Executor, dispatch: Dispatch) -> None:
        self._submit: Callable[..., Any] = executor.submit
        self._dispatch = dispatch

    def visit(self, inputs: Inputs, sample: ProbeInput | None, max_calls: int) -> Reply:
        """`Copy.visit`, on whichever copy the executor picks."""
        setup, full = None, False
        while True:
            probed = None if sample is None else (sample.place, PackedInputs.of(sample.inputs, full))
            answer = self._ask(
                Request(self._dispatch.audit, setup, PackedInputs.of(inputs, full), probed, max_calls)
            )
            if isinstance(answer, Reply):
                return answer
            setup, full = self._resupply() if answer == "mechanism" else setup, True

    def _resupply(self) -> Setup:
        return self._dispatch.setup

    def _ask(self, request: Request) -> Reply | str:
        try:
            return self._await(self._submit(run_request, request), request.setup is None)
        except (AuditError, UsageError, BudgetSpent):
            raise
        except BaseException as error:
            raise lost(f"{type(error).__name__}: {error}") from error

    def _await(self, future: Any, timed: bool) -> Reply | str:
        timeout, began, done = self._dispatch.timeout, perf_counter(), threading.Event()
        future.add_done_callback(lambda _: done.set())
        try:
            while not self._dispatch.stopped.is_set():
                if done.wait(0.25):
                    return future.result()
                if not self._running(future):
                    began = perf_counter()
                if timed and timeout is not None and perf_counter() - began > 2 * timeout + _GRACE_SECONDS:
                    raise timed_out(timeout)
            raise BudgetSpent
        finally:
            if not future.done():
                future.cancel()

    def _running(self, future: Any) -> bool:
        return future.running()

    def close(self) -> None:
        """The executor is its owner's to shut down."""


def lost(why: str) -> AuditError:
    """The error for a worker that has gone."""
    return AuditError(f"a worker was lost, which ends the audit, since no call may be made twice: {why}")
