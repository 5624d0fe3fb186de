"""One copy of the mechanism: where it lives, its probe before it is bet on, and its restart after a crash."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from leakprint.errors import AuditError
from leakprint.referee.layout import Inputs
from leakprint.runners.base import (
    BudgetSpent,
    CutShort,
    Heartbeat,
    Mechanism,
    call_batch,
    call_each,
    failed_batch,
    no_heartbeat,
    timed_out,
)
from leakprint.runners.probe import CopyProbe, Probe, ProbeInput, ProbeResult
from leakprint.scoring.outputs import Outputs, Raised


class Crash(Exception):
    """The process died during a call that it was making alone. `output` stands for that call."""

    def __init__(self, output: Raised) -> None:
        super().__init__(output)
        self.output = output

    def __str__(self) -> str:
        return f"{self.output.name}: {self.output.message}"


class Host(ABC):
    """Holds one copy of the mechanism."""

    @abstractmethod
    def call(self, inputs: Inputs, heartbeat: Heartbeat) -> Outputs:
        """The outputs, in order. Raises `CutShort` if it fails after some of them."""

    def close(self) -> None:  # noqa: B027
        """End the copy."""


class InProcess(Host):
    """A function in this process. With a `timeout` it runs in a thread, which is left behind if it hangs."""

    def __init__(self, mechanism: Mechanism, batched: bool, timeout: float | None = None) -> None:
        self._mechanism, self._batched, self._timeout = mechanism, batched, timeout

    def call(self, inputs: Inputs, heartbeat: Heartbeat) -> Outputs:
        if self._timeout is not None:
            return self._watch(inputs, self._timeout)
        if self._batched:
            return call_batch(self._mechanism, inputs)
        return call_each(self._mechanism, inputs, heartbeat)

    def stream(self, inputs: Inputs, sink: Callable[[Any], object]) -> BaseException | None:
        """Hand each output to `sink` as soon as it exists. Returns what stopped the calls, if anything."""
        try:
            if self._batched:
                for output in call_batch(self._mechanism, inputs):
                    sink(output)
            else:
                call_each(self._mechanism, inputs, no_heartbeat, sink)
        except (Exception, KeyboardInterrupt) as error:
            return error.cause if isinstance(error, CutShort) else error
        return None

    def _watch(self, inputs: Inputs, timeout: float) -> Outputs:
        outputs: list[Any] = []
        causes: list[BaseException | None] = []
        deadline = perf_counter() + timeout

        def keep(output: Any) -> None:
            nonlocal deadline
            if causes or perf_counter() > deadline:
                raise timed_out(timeout)
            outputs.append(output)
            deadline = perf_counter() + timeout

        thread = threading.Thread(target=lambda: causes.append(self.stream(inputs, keep)), daemon=True)
        thread.start()
        while thread.is_alive() and (left := deadline - perf_counter()) > 0:
            thread.join(left)
        causes.append(timed_out(timeout))
        if causes[0] is not None:
            raise CutShort(Outputs(list(outputs)), causes[0])
        return Outputs(outputs)


@dataclass
class Reply:
    """What came of a visit to a copy: the outputs of the first inputs, or else some of its probe.

    `probes` counts the probe's calls, and `lost` those that were started on the inputs and gave nothing.
    Every reply after the probe has its `finding`, since replies may overtake each other. The outputs took
    `seconds`, not counting any wait in a queue.
    """

    outputs: Outputs = field(default_factory=lambda: Outputs([]))
    probes: int = 0
    finding: ProbeResult | None = None
    failure: BaseException | None = None
    lost: int = 0
    seconds: float = 0.0
    new_copy: bool = False

    def check(self, probe: Probe | None) -> None:
        """Show the finding to the probe. If that refuses the copy, this becomes a failure with no outputs."""
        if probe is not None:
            probe.copies += self.new_copy
        try:
            if probe is not None and self.finding is not None:
                probe.admit(self.finding)
        except AuditError as error:
            self.outputs, self.failure, self.lost = Outputs([]), error, self.lost + len(self.outputs)


class Copy:
    """Keeps a copy of the mechanism going. `start` makes its host, at first and after each crash."""

    def __init__(self, start: Callable[[], Host], batched: bool) -> None:
        self._start, self._batched = start, batched
        self._host: Host | None = None
        self._probing: CopyProbe | None = None
        self._lock = threading.Lock()  # an executor's threads share a copy

    def visit(
        self, inputs: Inputs, sample: ProbeInput | None, max_calls: int, heartbeat: Heartbeat = no_heartbeat
    ) -> Reply:
        """Call at most `max_calls` times: on `sample` until the copy passes its probe, then on `inputs`."""
        reply = Reply()
        try:
            with self._lock:
                reply.new_copy = self._host is None
                host = self._host = self._host or self._start()
                if sample is not None and (self._probing is None or self._probing.finding is None):
                    self._probing = self._probing or CopyProbe(sample, self._batched)
                    self._probe(host, self._probing, max_calls, heartbeat, reply)
                    return reply
                reply.finding = None if self._probing is None else self._probing.finding
            began = perf_counter()
            self._call(host, inputs[:max_calls], heartbeat, reply)
            reply.seconds = perf_counter() - began
        except (Exception, KeyboardInterrupt) as failure:
            reply.failure = failure
        return reply

    def _probe(
        self, host: Host, probing: CopyProbe, max_calls: int, heartbeat: Heartbeat, reply: Reply
    ) -> None:
        if max_calls < len(probing.inputs):
            raise BudgetSpent
        while probing.finding is None and reply.probes + len(probing.inputs) <= max_calls:
            heartbeat(0)
            reply.probes += len(probing.inputs)
            try:
                probing.read(host.call(probing.inputs, no_heartbeat))
            except CutShort as cut:
                probing.crash(str(self._survive(cut.cause)))
        reply.finding = probing.finding

    def _call(self, host: Host, inputs: Inputs, heartbeat: Heartbeat, reply: Reply) -> None:
        reply.lost = len(inputs) if self._batched else 1
        try:
            reply.outputs, reply.lost = host.call(inputs, heartbeat), 0
        except CutShort as cut:
            reply.outputs = cut.outputs
            if isinstance(cut.cause, BudgetSpent):  # a heartbeat raises it, between calls
                reply.lost = 0
            reply.outputs, reply.lost = Outputs([*cut.outputs, self._survive(cut.cause).output]), 0

    def _survive(self, cause: BaseException) -> Crash:
        """Make way for a new copy if `cause` is a crash that one input caused, or else raise it."""
        if not isinstance(cause, Crash):
            raise cause
        self.close()
        if self._batched:
            raise failed_batch(f"crashed on a batch ({cause})")
        return cause

    def close(self) -> None:
        """End the copy."""
        host, self._host, self._probing = self._host, None, None
        if host is not None:
            host.close()
