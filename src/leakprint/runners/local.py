"""Calls the mechanism in this process."""

from collections import deque

from leakprint.referee.layout import Inputs
from leakprint.runners.base import BudgetSpent, CutShort, Heartbeat, Mechanism, Runner
from leakprint.runners.copies import Copy, InProcess, Reply
from leakprint.runners.hangs import Watchdog, hung
from leakprint.runners.probe import BATCH
from leakprint.scoring.outputs import Outputs


class LocalRunner(Runner):
    """Makes a round's calls when their outputs are asked for."""

    def __init__(self, mechanism: Mechanism, batched: bool, max_seconds: float | None = None) -> None:
        super().__init__(1, batched, mechanism)
        self._copy = Copy(lambda: InProcess(mechanism, batched), batched)
        self._rounds: deque[Inputs] = deque()
        self._probes = self._lost = 0
        self._watchdog = None if max_seconds is None else Watchdog(max_seconds)
        if self._watchdog is not None:
            self._resources.callback(self._watchdog.close)

    def submit(self, inputs: Inputs) -> None:
        self._rounds.append(inputs)

    def collect(self, heartbeat: Heartbeat) -> Outputs:
        inputs = self._rounds.popleft()
        while max_calls := int(min(max(len(inputs), BATCH), self.allowance)):
            reply = self._visit(inputs, max_calls, heartbeat)
            reply.check(self.probe)
            self.allowance -= reply.probes + reply.lost + len(reply.outputs)
            self._probes, self._lost = self._probes + reply.probes, self._lost + reply.lost
            if reply.failure is not None:
                raise CutShort(reply.outputs, reply.failure)
            if len(reply.outputs) == len(inputs):
                return reply.outputs
            if len(reply.outputs):
                raise CutShort(reply.outputs, BudgetSpent())
        raise CutShort(Outputs([]), BudgetSpent())

    def _visit(self, inputs: Inputs, max_calls: int, heartbeat: Heartbeat) -> Reply:
        if (watchdog := self._watchdog) is None:
            return self._copy.visit(inputs, self._sample, max_calls, heartbeat)

        def beating(ended: int) -> None:
            watchdog.beat()
            heartbeat(ended)

        with watchdog.watching():
            reply = self._copy.visit(inputs, self._sample, max_calls, beating)
        if watchdog.waited:
            reply.failure = hung(watchdog.waited)
        return reply

    def discard(self) -> int:
        self._rounds.clear()
        lost, self._lost = self._lost, 0
        return lost

    def overhead(self) -> int:
        probes, self._probes = self._probes, 0
        return probes
