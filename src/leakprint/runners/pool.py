"""Shares the rounds' calls among channels that run side by side, and puts their outputs back in order."""

import threading
from collections import deque
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Protocol

import numpy as np

from leakprint.referee.layout import Inputs
from leakprint.runners.base import HEARTBEAT_SECONDS, BudgetSpent, CutShort, Heartbeat, Mechanism, Runner
from leakprint.runners.copies import Reply
from leakprint.runners.hangs import hung, patience
from leakprint.runners.probe import BATCH, ProbeInput
from leakprint.scoring.outputs import Outputs

# A chunk of calls should take long enough to be worth sending, and not so long that others wait for it.
# One engine sends for all the workers, so the more there are, the longer it may take.
_LEAST_SECONDS, _MOST_SECONDS, _EXTRA_SECONDS_PER_WORKER = 0.005, 0.05, 0.007


class Channel(Protocol):
    """The way to a copy of the mechanism, used by one thread. Its methods are those of `Copy`."""

    def visit(self, inputs: Inputs, sample: ProbeInput | None, max_calls: int) -> Reply: ...

    def close(self) -> None: ...


@dataclass(eq=False)
class _Round:
    """`taken` calls have been handed out, `busy` channels hold some, and `started` may have been made."""

    inputs: Inputs
    taken: int = 0
    busy: int = 0
    started: int = 0
    parts: dict[int, Outputs] = field(default_factory=dict)
    ready: list[Outputs] = field(default_factory=list)
    ended: int = 0

    def add(self, start: int, outputs: Outputs) -> None:
        """Take in the outputs from call `start` on. `ready` holds those of the first `ended` calls."""
        self.parts[start] = outputs
        while self.ended in self.parts:
            self.ready.append(self.parts.pop(self.ended))
            self.ended += len(self.ready[-1])

    def outputs(self) -> Outputs:
        """The outputs up to the first call that has none."""
        values: list[Any] = [part.values for part in self.ready]
        if {type(v) for v in values} == {np.ndarray} and len({(v.shape[1:], v.dtype) for v in values}) == 1:
            return Outputs(np.concatenate(values))
        return Outputs([output for part in self.ready for output in part])


class Pool(Runner):
    """Runs a thread for each channel. `stop` makes busy channels give up. It takes over `resources`.

    `reopen` opens another pool on the same mechanism, with copies of its own.
    """

    def __init__(
        self,
        channels: Sequence[Channel],
        stop: Callable[[], None],
        resources: ExitStack,
        workers: int,
        batched: bool,
        reopen: Callable[[], "Pool"],
        original: Mechanism | None = None,
    ) -> None:
        super().__init__(workers, batched, original)
        self._stop, self._reopen, self._whole_rounds = stop, reopen, False
        self._began: dict[Channel, float] = {}  # the visits under way
        self._longest = 0.0
        self._resources.enter_context(resources.pop_all())
        lock = threading.Lock()
        self._has_work, self._has_reply = threading.Condition(lock), threading.Condition(lock)
        self._rounds: deque[_Round] = deque()
        self._failure: BaseException | None = None
        self._probes = self._visits = 0
        self._call_seconds = _MOST_SECONDS  # a running estimate of one call's time
        self._threads = [
            threading.Thread(target=self._serve, args=(channel,), daemon=True) for channel in channels
        ]
        for thread in self._threads:
            thread.start()

    def one_copy(self) -> AbstractContextManager[Runner]:
        pool = self._reopen()
        pool._whole_rounds = True
        return pool

    def submit(self, inputs: Inputs) -> None:
        with self._has_work:
            self._rounds.append(_Round(inputs))
            self._has_work.notify()  # each channel that takes a chunk wakes the next

    def collect(self, heartbeat: Heartbeat) -> Outputs:
        oldest, cause = self._rounds[0], None
        try:
            try:
                while not self._wait(oldest):
                    heartbeat(oldest.ended)
            except BudgetSpent:
                self._await_visits()
                raise
        except (Exception, KeyboardInterrupt) as error:
            cause = error
        with self._has_reply:
            outputs = oldest.outputs()
            oldest.started -= len(outputs)
            if cause is None and len(outputs) == len(oldest.inputs):
                self._rounds.popleft()
                return outputs
            raise CutShort(outputs, cause or self._failure or BudgetSpent())

    def _await_visits(self) -> None:
        """Time is up: start no more calls, and raise if one of those under way hangs."""
        with self._has_reply:
            self._failure = self._failure or BudgetSpent()
            while self._began:
                if (waited := perf_counter() - min(self._began.values())) > patience(self._longest):
                    raise hung(waited)
                self._has_reply.wait(HEARTBEAT_SECONDS)
            if not isinstance(self._failure, BudgetSpent):
                raise self._failure

    def _wait(self, oldest: _Round) -> bool:
        """Whether the round is over, after a short wait: all its calls have ended, or no more will."""
        with self._has_reply:
            return self._has_reply.wait_for(
                lambda: oldest.ended == len(oldest.inputs) or (self._halted and not oldest.busy),
                HEARTBEAT_SECONDS,
            )

    @property
    def _halted(self) -> bool:
        return self._failure is not None or (self.allowance < 1 and not self._visits)

    def discard(self) -> int:
        with self._has_work:
            started = sum(each.started for each in self._rounds)
            self._rounds.clear()
            return started

    def overhead(self) -> int:
        with self._has_work:
            probes, self._probes = self._probes, 0
            return probes

    def _serve(self, channel: Channel) -> None:
        try:
            while (chunk := self._take()) is not None:
                self._run(channel, *chunk)
        finally:
            channel.close()

    def _take(self) -> tuple[_Round, int, int] | None:
        """The next chunk: its round, its first call and its end. None once the pool has failed or closed."""
        with self._has_work:
            while self._failure is None:
                for each in self._rounds:
                    if each.taken < len(each.inputs):
                        start, each.taken = each.taken, min(each.taken + self._chunk, len(each.inputs))
                        each.busy += 1
                        if self._rounds[-1].taken < len(self._rounds[-1].inputs):
                            self._has_work.notify()
                        return each, start, each.taken
                self._has_work.wait()
            return None

    @property
    def _chunk(self) -> int:
        """The calls in a chunk: about three chunks are open for each worker."""
        if self._whole_rounds:
            return len(self._rounds[0].inputs)
        share = sum(len(each.inputs) for each in self._rounds) / (3 * self.workers)
        most = _MOST_SECONDS + _EXTRA_SECONDS_PER_WORKER * self.workers
        return max(1, int(min(max(share, _LEAST_SECONDS / self._call_seconds), most / self._call_seconds)))

    def _run(self, channel: Channel, each: _Round, start: int, end: int) -> None:
        """Visit the channel until the chunk is done. A crash or a probe leaves some of it over."""
        while start < end and (visit := self._begin(channel, each, end - start)) is not None:
            sample, max_calls = visit
            try:
                reply = channel.visit(each.inputs[start:end], sample, max_calls)
            except BaseException as error:
                reply = Reply(failure=error, lost=min(max_calls, end - start))
            with self._has_work:
                self._longest = max(self._longest, perf_counter() - self._began.pop(channel))
                self._finish(each, start, min(max_calls, end - start), max_calls, reply)
            start += len(reply.outputs)
        with self._has_reply:
            each.busy -= 1
            if each.ended == len(each.inputs) or self._halted:
                self._has_reply.notify_all()

    def _begin(self, channel: Channel, each: _Round, calls: int) -> tuple[ProbeInput | None, int] | None:
        """Set calls aside for a visit. Other visits may yet give some back."""
        with self._has_reply:
            self._has_reply.wait_for(lambda: self.allowance >= 1 or self._halted)
            if self._halted or each not in self._rounds:
                return None
            max_calls = int(min(max(calls, BATCH), self.allowance))
            self.allowance, self._visits = self.allowance - max_calls, self._visits + 1
            each.started += min(max_calls, calls)
            self._began[channel] = perf_counter()
            return self._sample, max_calls

    def _finish(self, each: _Round, start: int, sent: int, max_calls: int, reply: Reply) -> None:
        reply.check(self.probe)
        made = len(reply.outputs) + reply.lost
        if self.allowance < 1:
            self._has_reply.notify_all()
        self.allowance, self._visits = self.allowance + max_calls - made - reply.probes, self._visits - 1
        each.started += made - sent
        # If the round was discarded meanwhile, its calls were counted then as made.
        self._probes += reply.probes if each in self._rounds else max(0, reply.probes - sent)
        if len(reply.outputs):
            each.add(start, reply.outputs)
            self._call_seconds = (self._call_seconds * max(reply.seconds / len(reply.outputs), 1e-7)) ** 0.5
        self._failure = self._failure or reply.failure

    def close(self) -> None:
        with self._resources:
            with self._has_work:
                self._failure = self._failure or BudgetSpent()
                self._has_work.notify_all()
                self._has_reply.notify_all()
            self._stop()
            for thread in self._threads:
                thread.join()
