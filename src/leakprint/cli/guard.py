"""Keeps a mechanism that runs in the command's process from forging its exit status or its output."""

import json
import mmap
import os
import signal
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from types import FrameType

from leakprint.errors import AuditError
from leakprint.text import ending

_PR_SET_PDEATHSIG = 1  # from linux/prctl.h
# A second Ctrl-C within this time is the same one.
_ECHO_SECONDS = 0.5
# The room for a result as JSON. Pages that are not written to cost nothing.
_FALLBACK_BYTES = 2**26
# In a guarded process, the memory that it shares with its guard.
_shared: list[mmap.mmap] = []


def is_guarded() -> bool:
    """Whether this process has a guard, which will report its death."""
    return bool(_shared)


def fall_back_on(status: int, output: str) -> None:
    """Have the guard print `output` and exit with `status`, should this process die from now on."""
    line = json.dumps([status, output]).encode() + b"\n"
    for memory in _shared:
        memory[: len(line)] = line


def guarded(command: Callable[[], int]) -> int:
    """Run `command` in a forked process, and return the status that it reports, whatever it exits with.

    Both processes return. Raises `AuditError` in the first if the second dies with no report and no fallback.
    """
    if not hasattr(os, "fork"):
        return _with_own_output(command)
    reports, report = os.pipe()
    fallback = mmap.mmap(-1, _FALLBACK_BYTES)
    guard, interruptible = os.getpid(), signal.getsignal(signal.SIGINT) is signal.default_int_handler
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)  # if it is ignored, there is no child to wait for
    if (child := os.fork()) == 0:
        _die_with(guard)
        _shared.append(fallback)
        if interruptible:
            _interrupt_once()
        status = _with_own_output(command)
        if os.getppid() == guard:  # and not a fork that the mechanism made
            os.write(report, bytes([status]))
        return status
    if interruptible:
        signal.signal(signal.SIGINT, lambda number, frame: os.kill(child, number))
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.set_blocking(reports, False)
    with suppress(BlockingIOError):
        return os.read(reports, 1)[0]
    if fallback[0]:
        status, output = json.loads(fallback.readline())
        print(output, end="", flush=True)
        print(f"The audit's process {ending(code)} after its verdict, which stands.", file=sys.stderr)
        return status
    if code == -signal.SIGINT:
        raise KeyboardInterrupt
    raise AuditError(
        f"the audit's process {ending(code)} before there was a verdict. If the mechanism did that, or "
        "hung in native code, give --timeout or --workers: it then runs in a process of its own, where a "
        "crash is an output like any other"
    )


def _with_own_output(command: Callable[[], int]) -> int:
    """Move standard output aside for good: native code writes to descriptor 1, some of it only at exit."""
    if sys.stdout is None or sys.stderr is None:
        return command()
    with open(os.dup(1), "w", encoding=sys.stdout.encoding, errors=sys.stdout.errors, closefd=False) as own:
        os.dup2(2, 1)
        sys.stdout = own
        try:
            return command()
        finally:
            sys.stdout = sys.stderr


def _die_with(guard: int) -> None:
    """Have this process killed if the guard is."""

    def watch() -> None:
        while os.getppid() == guard:
            time.sleep(0.1)
        os.kill(os.getpid(), signal.SIGKILL)

    if sys.platform == "linux":  # the kernel can do it while native code holds the interpreter
        import ctypes

        if ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL) == 0 and os.getppid() == guard:
            return
    threading.Thread(target=watch, daemon=True).start()


def _interrupt_once() -> None:
    """Ctrl-C comes twice, from the terminal and by way of the guard."""
    last = -1.0

    def interrupt(number: int, frame: FrameType | None) -> None:
        nonlocal last
        if time.monotonic() - last > _ECHO_SECONDS:
            last = time.monotonic()
            raise KeyboardInterrupt

    signal.signal(signal.SIGINT, interrupt)
