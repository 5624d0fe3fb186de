"""Child processes that are talked to through pipes, and that never outlive the audit."""

import math
import os
import select
import signal
import subprocess
import sys
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from time import perf_counter

from leakprint.runners.base import BudgetSpent

_FAULTS = {"SIGABRT", "SIGBUS", "SIGFPE", "SIGILL", "SIGSEGV", "SIGSYS", "SIGTRAP"}
# An error shows this much of a program's standard error.
_TAIL_BYTES = 2000
# Keeps a list of process groups, and kills them when its input ends: as it does if the audit is killed.
_REAPER = """
import os, sys
groups = set()
while line := sys.stdin.readline().strip():
    groups ^= {int(line)}
for group in groups:
    try:
        os.killpg(group, 9)
    except OSError:
        pass
"""


class Supervisor:
    """Ends the child processes of one audit, each with its process group. They also get `env`."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.env = {**os.environ, **env}
        self.stopped = threading.Event()
        self._reaper = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _REAPER],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def toggle(self, group: int) -> None:
        """Put a process group on the reaper's list, or take it off again."""
        assert self._reaper.stdin is not None
        with suppress(OSError, ValueError):
            self._reaper.stdin.write(b"%d\n" % group)

    def close(self) -> None:
        """Kill whatever is left."""
        self.stopped.set()
        self._reaper.communicate(b"\n")


class Child:
    """A supervised process, used by one thread. With `listen`, the end of its standard error is kept."""

    def __init__(self, argv: Sequence[str], supervisor: Supervisor, listen: bool) -> None:
        pipe = subprocess.PIPE
        self._process = process = subprocess.Popen(
            argv,
            bufsize=0,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe if listen else None,
            env=supervisor.env,
            start_new_session=True,
        )
        supervisor.toggle(process.pid)
        assert process.stdin is not None
        assert process.stdout is not None
        self._supervisor, self._stdin, self._out = supervisor, process.stdin, process.stdout.fileno()
        self._pipes = [pipe for pipe in (process.stdin, process.stdout, process.stderr) if pipe is not None]
        self._poll = select.poll()
        for each in self._pipes:
            os.set_blocking(each.fileno(), False)
            if each is not process.stdin:
                self._poll.register(each, select.POLLIN)
        self._unsent, self._tail = memoryview(b""), b""

    def send(self, data: bytes) -> None:
        """Start to write `data`. The rest goes during `read`, so that two full pipes cannot deadlock."""
        self._unsent = memoryview(data)
        self._poll.register(self._stdin, select.POLLOUT)
        self._write()

    def _write(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin.fileno(), self._unsent) :]
        except BlockingIOError:
            return
        except BrokenPipeError:  # reading will tell why
            self._unsent = memoryview(b"")
        if not self._unsent:
            self._poll.unregister(self._stdin)

    @property
    def sending(self) -> bool:
        """Whether the child has yet to take some of what was sent."""
        return bool(self._unsent)

    def read(self, deadline: float = math.inf) -> bytes | None:
        """More of the child's output: empty if that has ended, and None if `deadline` came first."""
        while not self._supervisor.stopped.is_set():
            left = deadline - perf_counter()
            events = self._poll.poll(1000 * min(max(left, 0), 0.1))
            for descriptor, _ in events:
                if descriptor == self._out:
                    return os.read(descriptor, 2**16)
                if descriptor == self._stdin.fileno():
                    self._write()
                else:
                    self._listen(descriptor)
            # A process that it started may hold the pipe open.
            if self._process.poll() is not None and self._out not in dict(self._poll.poll(0)):
                return b""
            if left <= 0:
                return None
        self.close(0)
        raise BudgetSpent

    def _listen(self, descriptor: int) -> None:
        with suppress(BlockingIOError):
            if not (data := os.read(descriptor, 2**20)):
                with suppress(KeyError):
                    self._poll.unregister(descriptor)
            self._tail = (self._tail + data)[-_TAIL_BYTES:]

    @property
    def tail(self) -> str:
        """The end of its standard error."""
        return self._tail.decode(errors="replace").strip()

    def close(self, patience: float = 1.0) -> int | None:
        """End its input, wait `patience` seconds at most, and kill its group. Returns its own status."""
        process = self._process
        if self._stdin.closed:
            return process.returncode
        self._stdin.close()
        with suppress(subprocess.TimeoutExpired):
            process.wait(patience)
        status = process.returncode
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
        self._supervisor.toggle(process.pid)
        process.wait()
        if process.stderr is not None:
            self._listen(process.stderr.fileno())
        for pipe in self._pipes:
            pipe.close()
        return status


def fault(status: int | None) -> str | None:
    """The signal's name, if a process with this status crashed by itself rather than being killed."""
    return next((name for name in _FAULTS if status == -getattr(signal, name)), None)
