"""The loop around a session: it asks, has a runner make the calls, and tells, until the audit ends."""

import math
from itertools import islice

from leakprint.domains import Floats
from leakprint.engine.session import Session
from leakprint.errors import AuditError, Interrupted
from leakprint.result import Result
from leakprint.runners.base import BudgetSpent, CutShort, Runner, TimedOut
from leakprint.runners.confirming import Confirmation
from leakprint.runners.hangs import Hung

# How many inputs of the usual size must all raise before a mechanism is taken to be broken.
_WORKING_TRIES = 64


class Loop:
    """Keeps as many rounds open as the runner can use, and keeps to the budgets."""

    def __init__(self, session: Session) -> None:
        self.session, self.state, self.settings = session, session.state, session.settings
        self._dropped = 0

    def run(self, runner: Runner) -> Result:
        """Go on until the audit ends, and leave the runner with no round open.

        An `AuditError` or `Interrupted` carries the evidence so far.
        """
        try:
            self.session.start()
            self._run(runner)
            return self.session.verdict()
        except KeyboardInterrupt:
            raise Interrupted(self.session.evidence()) from None
        except MemoryError:
            message = "the audit ran out of memory; try fewer rows or columns"
            raise AuditError(message, self.session.evidence()) from None
        except AuditError as error:
            error.result = self.session.evidence() if self.state.calls else None
            raise

    def _run(self, runner: Runner) -> None:
        session = self.session
        runner.watch(session.probe)
        runner.allowance = self.settings.max_calls - self.state.calls
        try:
            assured, cause = self._play(runner)
            if cause is None and session.referee.ledger.refuted and session.health.may_be_broken:
                cause = self._try_usual_inputs(runner)
        finally:
            session.open.clear()
            self._dropped += runner.discard()
            self.state.calls += self._dropped + runner.overhead()
            runner.allowance = math.inf
        if session.recorder is not None and (isinstance(cause, TimedOut) or session.probe.voided):
            session.recorder.ended = str(cause)
        # Calls that were never started cannot have had a say in where the run stopped.
        session.save(assured if self._dropped else session.referee.log_wealth, last=True)
        # A call that hangs takes nothing from a refutation.
        out_of_time = isinstance(cause, Hung) and session.referee.ledger.refuted
        if cause is not None and not isinstance(cause, BudgetSpent) and not out_of_time:
            raise cause from cause.__cause__

    def _play(self, runner: Runner) -> tuple[Floats, BaseException | None]:
        """Returns the wealth that was assured before any call was dropped, and what cut the run short."""
        session, referee = self.session, self.session.referee
        while not (self.state.won and session.probe.confirmed) and self._fill(runner):
            assured, cause = referee.assured(), None
            try:
                outputs = runner.collect(self._heartbeat)
            except CutShort as cut:
                outputs, cause = cut.outputs, cut.cause
            self.state.calls += runner.overhead()
            session.tell(outputs)
            if cause is not None:
                return assured, cause
            if not referee.ledger.refuted:
                session.health.require_hope()
            try:
                if self._recheck_due and not session.open:
                    self._recheck(runner)
                self._heartbeat(0)
            except (BudgetSpent, AuditError, KeyboardInterrupt) as stop:
                return referee.assured(), stop
        return referee.assured(), None

    @property
    def _recheck_due(self) -> bool:
        return self.session.referee.ledger.refuted and self.session.probe.wants_recheck

    def _recheck(self, runner: Runner) -> None:
        """Probe the inputs that won for noise that repeats."""
        confirmation = Confirmation(self.session.probe, runner, self._heartbeat)
        try:
            confirmation.run()
        finally:
            self.state.calls += confirmation.calls

    def _fill(self, runner: Runner) -> bool:
        """Open rounds as far as the runner's lag. Returns whether any is open."""
        session = self.session
        if session.open and self._recheck_due:  # which waits for the open rounds
            return True
        while (issued := session.issued) < self.settings.max_calls and (
            not session.open or issued - self.state.calls - len(session.open[0].inputs) < runner.lag(issued)
        ):
            runner.submit(session.ask(least=max(1, runner.lag(issued) // 4)))
        return bool(session.open)

    def _try_usual_inputs(self, runner: Runner) -> BaseException | None:
        """Call the mechanism, with nothing staked, until it answers one. Returns what cut that short."""
        health = self.session.health
        self._dropped += runner.discard()
        for inputs in islice(self.session.usual_inputs(), _WORKING_TRIES):
            if health.works or self.state.calls + self._dropped >= self.settings.max_calls:
                break
            runner.submit(inputs)
            try:
                outputs = runner.collect(self._heartbeat)
            except CutShort as cut:
                self.state.calls += len(cut.outputs)
                return cut.cause
            self.state.calls += len(outputs) + runner.overhead()
            health.observe(inputs, outputs, ordinary=True)
        return None

    def _heartbeat(self, unsettled: int) -> None:
        if self.settings.progress is not None:
            self.settings.progress(self.state.calls + unsettled, self.state.history[-1][1])
        if self.state.late:
            raise BudgetSpent
