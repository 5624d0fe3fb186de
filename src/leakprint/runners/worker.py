"""A Python process that holds a copy of the mechanism: both ends of the pipe to it."""

import math
import os
import pickle
import struct
import sys
from collections import deque
from contextlib import ExitStack, suppress
from time import perf_counter
from typing import Any

from leakprint.errors import AuditError
from leakprint.referee.layout import Inputs
from leakprint.runners.base import CutShort, Heartbeat, timed_out
from leakprint.runners.child import Child, Supervisor, fault
from leakprint.runners.copies import Crash, Host, InProcess
from leakprint.runners.shipping import LayoutCache, PackedInputs, unpack
from leakprint.runners.signals import Stop, handlers_end_the_audit
from leakprint.scoring.outputs import Outputs, Raised
from leakprint.text import ending

_LENGTH = struct.Struct("<Q")
# The pipes are moved aside first: what the mechanism prints goes to standard error, and it reads nothing.
_START = """
import os, sys
orders, answers = os.dup(0), os.dup(1)
os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
os.dup2(2, 1)
sys.path += sys.argv[1:]
from leakprint.runners.worker import serve
serve(orders, answers)
"""


class Worker(Host):
    """The audit's end. Each output is sent as soon as it exists, so a crash takes no other call with it.

    An answer is an output, an exception that ends the audit, or `...` for "loaded" or "send it in full".
    """

    def __init__(self, packed: bytes, batched: bool, timeout: float | None, supervisor: Supervisor) -> None:
        self._timeout = timeout or math.inf
        self._child = Child(
            [sys.executable, "-P", "-c", _START, *map(str, sys.path)], supervisor, listen=False
        )
        self._unread = bytearray()
        self._answers: deque[Any] = deque()
        try:
            self._child.send(pickle.dumps((sys.path, sys.argv, packed, batched)))
            self._receive(math.inf)
        except BaseException as error:
            self._child.close(0)
            if isinstance(error, Crash):
                raise AuditError(f"a worker died while it loaded the mechanism ({error})") from None
            raise

    def call(self, inputs: Inputs, heartbeat: Heartbeat) -> Outputs:
        outputs: list[Any] = []
        try:
            self._child.send(pickle.dumps(PackedInputs.of(inputs, full=False)))
            while len(outputs) < len(inputs):
                if (answer := self._receive(self._timeout)) is ...:
                    self._child.send(pickle.dumps(PackedInputs.of(inputs, full=True)))
                else:
                    outputs.append(answer)
        except (Exception, KeyboardInterrupt) as cause:
            self._child.close(0)
            raise CutShort(Outputs(outputs), cause) from None
        return Outputs(outputs)

    def _receive(self, timeout: float) -> Any:
        deadline = perf_counter() + timeout
        while not self._answers:
            if (data := self._child.read(deadline)) is None:
                raise timed_out(timeout)
            if not data:
                raise self._death()
            self._unread += data
            self._split()
        if isinstance(answer := self._answers.popleft(), BaseException):
            raise answer
        return answer

    def _split(self) -> None:
        """Unpickle the whole messages that have come, each of which follows its length."""
        unread = self._unread
        while len(unread) >= _LENGTH.size:
            end = _LENGTH.size + _LENGTH.unpack_from(unread)[0]
            if len(unread) < end:
                return
            self._answers.append(pickle.loads(unread[_LENGTH.size : end]))
            del unread[:end]

    def _death(self) -> Exception:
        status = self._child.close(5)
        if name := fault(status) or (status is not None and status >= 0 and f"exit {status}"):
            return Crash(Raised(name, f"the worker {ending(status)}"))
        return AuditError(
            f"a worker {ending(status)}, perhaps for want of memory; a lost worker ends the audit"
        )

    def close(self) -> None:
        self._child.close()


def serve(orders_at: int, answers_at: int) -> None:
    """The worker's end: load the mechanism, and answer inputs until the pipe closes."""
    import resource  # late: only POSIX has it

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # a leak may take hundreds of crashes to prove
    hung_up = suppress(EOFError, BrokenPipeError, pickle.UnpicklingError)  # the audit ended in mid-message
    with hung_up, open(orders_at, "rb") as orders, open(answers_at, "wb") as answers, ExitStack() as stack:
        process = os.getpid()

        def answer(value: Any) -> None:
            if os.getpid() != process:  # a fork that returned from the mechanism
                os._exit(0)
            data = pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
            answers.write(_LENGTH.pack(len(data)) + data)
            answers.flush()

        sys.path[:], sys.argv[:], packed, batched = pickle.load(orders)
        try:
            host, layouts = InProcess(unpack(packed), batched), LayoutCache()
        except AuditError as error:
            return answer(error)
        answer(...)
        stack.enter_context(handlers_end_the_audit())
        while True:
            if (inputs := layouts.open(pickle.load(orders))) is None:
                answer(...)
            elif (failure := host.stream(inputs, answer)) is not None:
                answer(
                    AuditError(f"in a worker, {failure}, which ends the audit")
                    if isinstance(failure, Stop)
                    else failure
                )
