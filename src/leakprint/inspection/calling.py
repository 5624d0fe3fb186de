"""Calls the mechanism with its draws intercepted, and counts the calls."""

import sys
import warnings
from collections.abc import Callable
from dataclasses import replace
from typing import Any

from leakprint.inspection import sources
from leakprint.inspection.carrier import read
from leakprint.inspection.comparing import parts_of
from leakprint.inspection.pairs import Input
from leakprint.inspection.stacks import Stacks
from leakprint.inspection.trace import CURRENT, CallTrace, Operation, Policy, Script
from leakprint.runners.base import raised
from leakprint.runners.signals import stops
from leakprint.scoring.outputs import Unread, plain, unread


class OutOfCalls(Exception):
    """The budget is spent."""


class Caller:
    """What all the calls of one inspection share: the budget, and what has been learned of the code."""

    def __init__(
        self,
        mechanism: Any,
        max_calls: int,
        batched: bool = False,
        progress: Callable[[int], object] | None = None,
    ) -> None:
        self._progress = progress
        self._mechanism, self.max_calls, self._batched = mechanism, max_calls, batched
        self.calls = self.raised = 0
        self.stacks, self.policy = Stacks(), Policy()
        self.varying: set[Operation] = set()
        self.unread: Unread | None = None

    @property
    def left(self) -> int:
        """The calls that may still be made."""
        return self.max_calls - self.calls

    def call(
        self, given: Input, script: Script, tracer: Callable[[CallTrace], Any] | None = None
    ) -> CallTrace:
        """One call. `tracer` makes a function for `sys.settrace`, to be on while the mechanism runs."""
        if self.left <= 0:
            raise OutOfCalls
        self.calls += 1
        sources.install()
        data, trace = given.build(self._batched), CallTrace(script, self.stacks, self.varying)
        outer, debugger = CURRENT.trace, sys.gettrace()
        with warnings.catch_warnings(action="ignore"), sources.thread_hooks():
            try:
                CURRENT.trace, trace.root = trace, sys._getframe()
                if tracer is not None:
                    sys.settrace(tracer(trace))
                try:
                    output = self._mechanism(data)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    output = raised(error)
                    self.raised += 1
                finally:
                    if tracer is not None:
                        sys.settrace(debugger)
                if stops():  # a signal's handler raised, and the mechanism caught that
                    raise stops()[0]
                trace.finish()
                output = plain(read(output))
            finally:
                CURRENT.trace, trace.root = outer, None
                trace.scratch.clear()
        self.unread = self.unread or unread(output)
        trace.output = parts_of(output)
        if self._progress is not None:
            self._progress(self.calls)
        return trace

    def record(self, given: Input, stretch: float = 1.0) -> CallTrace:
        """A call with fresh noise."""
        return self.call(given, Script(self.policy, stretch=stretch))

    def replay(self, given: Input, base: CallTrace, **changes: Any) -> CallTrace:
        """A call with the draws of `base` and, unless `changes` say otherwise, its observations."""
        return self.call(given, replace(Script(base.policy, base, base.values), **changes))

    def learn(self, first: CallTrace, second: CallTrace) -> bool:
        """Note the operands that differ between a call and its replay. Returns whether any was new.

        Additions come first: until they are known, noisy values are not forced, and all after them differ.
        """
        new = {
            operation
            for operation, digests in first.operands.items()
            if any(a != b for a, b in zip(digests, second.operands.get(operation, ()), strict=False))
        }
        self.varying |= {operation for operation in new if operation.adding} or new
        return bool(new)
