"""What every runner does, and how one call is made."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from time import perf_counter
from traceback import walk_tb
from types import TracebackType
from typing import Any, Self

import numpy as np

from leakprint.errors import AuditError
from leakprint.referee.layout import Inputs
from leakprint.runners.libraries import owner_of_file
from leakprint.runners.probe import Probe, ProbeInput
from leakprint.runners.reseed import reseed
from leakprint.runners.signals import handlers_end_the_audit, is_handlers_exit, stop_for, stops
from leakprint.runners.tapping import tapped
from leakprint.scoring.outputs import Outputs, Raised, plain

Mechanism = Callable[[Any], Any]
# Told how many of the round's calls have ended, about this often. It raises to end the audit.
Heartbeat = Callable[[int], None]
HEARTBEAT_SECONDS = 0.1
# Frames of compiled libraries name these files, with no folder that would tell whose they are.
_CYTHON = (".pyx", ".pxd", ".pxi")


class CutShort(Exception):
    """A round ended early, and the audit with it. `outputs` are those of its first calls."""

    def __init__(self, outputs: Outputs, cause: BaseException) -> None:
        super().__init__(outputs, cause)
        self.outputs, self.cause = outputs, cause


class BudgetSpent(Exception):
    """The audit's calls or its time have run out."""


class TimedOut(AuditError):
    """A call went on for longer than it may."""


def timed_out(timeout: float) -> TimedOut:
    """The error for a call that took more than `timeout` seconds."""
    return TimedOut(
        f"a call took more than the timeout of {timeout:g} s, which ends the audit. Running time is not an "
        "output, so this is no refutation"
    )


class Runner(ABC):
    """Takes rounds of inputs, and gives back their outputs in the same order. No call is ever made twice.

    `workers` calls can run at once. It starts at most `allowance` more calls, its probes among them.
    `original` is the mechanism, if the runner calls that very object and makes no copy.
    """

    def __init__(self, workers: int, batched: bool, original: Mechanism | None) -> None:
        self.workers, self.allowance = workers, math.inf
        self.probe: Probe | None = None
        self._batched, self._original, self._resources = batched, original, ExitStack()

    def lag(self, issued: int) -> int:
        """After `issued` calls, rounds are opened until this many calls are open beyond the oldest round."""
        # The more workers, the more calls a second, and the larger the chunks that the engine keeps up with.
        return 0 if self.workers == 1 else max(2 * self.workers, min(issued // 3, self.workers**2 // 3))

    @property
    def _sample(self) -> ProbeInput | None:
        return None if self.probe is None else self.probe.sample

    def watch(self, probe: Probe) -> None:
        """Have `probe` examine every copy of the mechanism, wherever its noise could be made to repeat."""
        if self._original is not None and probe.resumed:
            self._resources.callback(reseed(self._original))
        # Asking for the candidates plants them, which no other thread may do.
        if (self._original is None or self._batched or probe.lasting) and probe.candidates:
            self.probe, probe.batched = probe, self._batched

    @property
    def makes_copies(self) -> bool:
        """Whether it calls copies of the mechanism, and can start more."""
        return self._original is None

    def one_copy(self) -> AbstractContextManager["Runner"]:
        """A runner that gives each round whole to one copy, which is new if it `makes_copies`."""
        return nullcontext(self)

    @abstractmethod
    def submit(self, inputs: Inputs) -> None:
        """Start on a round."""

    @abstractmethod
    def collect(self, heartbeat: Heartbeat) -> Outputs:
        """The outputs of the oldest round. Raises `CutShort` if they cannot all be had."""

    @abstractmethod
    def discard(self) -> int:
        """Forget the open rounds. Returns how many of their calls had been started and not handed back."""

    @abstractmethod
    def overhead(self) -> int:
        """How many calls the probe has made since this was last asked."""

    def close(self) -> None:
        """Release whatever the runner holds."""
        self._resources.close()

    def __enter__(self) -> Self:
        self._open = ExitStack()
        self._open.enter_context(handlers_end_the_audit())
        self._open.callback(self.close)
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._open.__exit__(kind, error, trace)


def no_heartbeat(ended: int) -> None:
    """The heartbeat of a caller that has nothing to watch."""


def call_each(
    mechanism: Mechanism, inputs: Inputs, heartbeat: Heartbeat, sink: Callable[[Any], object] | None = None
) -> Outputs:
    """Call the mechanism on one input after another. Given a `sink`, each output goes there instead."""
    outputs: list[Any] = []
    mechanism = tapped(mechanism, inputs)
    keep, due, stopped = sink or outputs.append, perf_counter() + HEARTBEAT_SECONDS, stops()
    try:
        with warnings.catch_warnings(action="ignore"):  # or a test's filters would change the mechanism
            for given in inputs:
                try:
                    output = mechanism(given)
                except KeyboardInterrupt:
                    raise
                except BaseException as error:
                    output = raised(error)
                if stopped:
                    raise stopped[0]
                keep(output if type(output) is float else plain(output))
                if perf_counter() > due:
                    heartbeat(len(outputs))
                    due = perf_counter() + HEARTBEAT_SECONDS
    except (Exception, KeyboardInterrupt) as cause:
        raise CutShort(Outputs(outputs), cause) from None
    return Outputs(outputs)


def failed_batch(how: str) -> AuditError:
    """The error for a batched mechanism that raised or crashed."""
    return AuditError(
        f"the mechanism {how}. No one input is to blame for that: mend it, or audit without batched"
    )


def call_batch(mechanism: Mechanism, inputs: Inputs) -> Outputs:
    """Call the mechanism once, on the stack of all the inputs."""
    stack = inputs.stack()
    try:
        with warnings.catch_warnings(action="ignore"):
            batch = tapped(mechanism, inputs, batched=True)(stack)
    except KeyboardInterrupt:
        raise
    except BaseException as error:
        failure = raised(error)
        if stops():
            raise stops()[0] from None
        raise failed_batch(f"raised {failure.name} on a batch ({failure.message})") from error
    if stops():
        raise stops()[0]
    return unstack(plain(batch), len(inputs))


def unstack(batch: Any, calls: int) -> Outputs:
    """The outputs in a batched mechanism's plain answer to `calls` inputs."""
    stacked = isinstance(batch, tuple) or (isinstance(batch, np.ndarray) and batch.ndim > 0)
    if not stacked or len(batch) != calls:
        got = len(batch) if stacked else f"one {type(batch).__name__}"
        raise AuditError(f"a batched mechanism must return an output for each of {calls} inputs, got {got}")
    return Outputs(batch)


def raised(error: BaseException) -> Raised:
    """An exception as an output. If a signal handler is exiting, it is among the `stops` too."""
    if is_handlers_exit(error):
        stop_for(error)
    try:
        message = str(error)[:300]
    except Exception:
        message = ""
    # The first frame is the runner's own.
    places = [(frame.f_code.co_filename, line) for frame, line in walk_tb(error.__traceback__)][1:]
    own = [place for place in places if owner_of_file(place[0]) == "user" and not place[0].endswith(_CYTHON)]
    file, line = (own or places or [("", 0)])[-1]
    return Raised(type(error).__name__, message, file, line or 0)
