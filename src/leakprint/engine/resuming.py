"""What an audit puts in its checkpoint, and how a later run takes that up."""

import logging
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.engine.portfolio import Portfolio
from leakprint.engine.stakes import perfect_growth
from leakprint.engine.state import AuditState
from leakprint.errors import AuditError, UsageError
from leakprint.runners.identity import Tracker
from leakprint.runners.probe import Probe
from leakprint.scoring.decoder import Stateful
from leakprint.storage.checkpoint import Checkpoint, Saved
from leakprint.storage.evidence import AttackRecord, Evidence, Identity, WealthEntry
from leakprint.storage.saving import decode, encode, reading

# An error names this many of the changes to the code.
_NAMED_CHANGES = 3


def restore_learning(saved: Saved, portfolio: Portfolio, search: Stateful) -> bool:
    """Give the attacks what they had learned. If this returns False, both objects must be made anew."""
    if saved.cache is None:
        return False
    try:
        cached = decode(saved.cache)
        portfolio.restore(cached["portfolio"])
        search.restore(cached["search"])
        for arm in portfolio.arms:
            if arm.attack.label in cached["arms"]:
                arm.restore(cached["arms"][arm.attack.label])
    except Exception:  # an attack of the user's own may have changed in any way
        return False
    return True


class Recorder:
    """Takes up the evidence in `checkpoint`, insures the ledgers against a kill, and keeps the file current.

    It refuses evidence about other code than `mechanism`, unless that is None as the user makes the calls.
    `ended` says why the audit may not resume. `pending` describes an input that awaits its output.
    """

    def __init__(
        self,
        checkpoint: Checkpoint,
        mechanism: object,
        state: AuditState,
        search: Stateful,
        health: Stateful,
        probe: Probe,
    ) -> None:
        self._checkpoint, self._state, self._search = checkpoint, state, search
        self._health, self._probe, self._ledgers = health, probe, state.referee.ledgers
        self.ended, self._earlier_runs = "", 0
        self.pending: Any = None
        self._arms: dict[str, tuple[int, Any]] = {}
        saved = checkpoint.saved
        self._identity = Identity() if saved is None else saved.evidence.identity
        self._tracker = None if mechanism is None else Tracker(mechanism, self._identity)
        if saved is None:
            self._insure(0, None)
        else:
            self._require_same_code()
            with reading(checkpoint.name):
                self._take_up(saved.entry, saved.evidence)
        self._first_call = state.calls
        self._filed: tuple[Any, ...] = ()
        self._entry: WealthEntry | None = None

    def _require_same_code(self) -> None:
        if changes := [] if self._tracker is None else self._tracker.differences():
            more = len(changes) - _NAMED_CHANGES
            why = "; ".join(changes[:_NAMED_CHANGES]) + (f"; and {more:,} more" if more > 0 else "")
            raise UsageError(
                f"{self._checkpoint.name} holds evidence about other code: {why}. It was left as it is. "
                "Undo the change to resume, or name another file to audit the new code"
            )

    def _insure(self, run: int, entry: WealthEntry | None) -> None:
        """Start each ledger from what is on file for it. Format 1 has nothing for the second."""
        end = 0
        for ledger in self._ledgers:
            start, end = end, end + len(ledger.grid)
            if entry is None or start == len(entry.log_wealth):
                ledger.insure(run, np.full(len(ledger.grid), -np.inf), ledger.rejected)
            else:
                ledger.insure(run, entry.log_wealth[start:end], entry.rejected[start:end])

    def _take_up(self, entry: WealthEntry, evidence: Evidence) -> None:
        state = self._state
        self._insure(evidence.runs, entry)
        self._health.restore(evidence.health)
        # Format 1 does not say whether a refutation was probed, but it had been reported.
        self._probe.restore(
            self._probe.state() | {"confirmed": state.referee.ledger.refuted} | evidence.probe
        )
        self.ended, self.pending, self._earlier_runs = evidence.ended, evidence.pending, evidence.runs
        state.calls, state.history = entry.calls, list(evidence.history)
        state.earlier_seconds = evidence.seconds
        state.recall([self._completed(record) for record in evidence.attacks])
        state.note_bound()

    def _completed(self, record: AttackRecord) -> AttackRecord:
        """A record from format 1, with what one slot could have earned, if the attack ever staked."""
        if record.attainable is not None:
            return record
        growth = perfect_growth(self._state.claim, self._state.referee.ledger.grid, 1, 1)
        attainable = np.maximum(record.earned.any() * record.calls * growth, record.earned)
        return replace(record, attainable=attainable)

    def save(self, issued: int, assured: Floats, last: bool) -> None:
        """File the calls `issued` and the wealth that is `assured`; now and then, all the rest too."""
        self._entry = WealthEntry(
            issued, assured, np.concatenate([ledger.rejected for ledger in self._ledgers])
        )
        imported = self._tracker is not None and self._tracker.note_imports()
        # These must be on file before any wealth that depends on them. So must, after the first calls, which
        # parts of the mechanism are its state.
        urgent = (self._probe.state(), encode(self.pending), self._state.calls > self._first_call)
        try:
            if last or imported or urgent != self._filed or self._checkpoint.due:
                self._replace(self._entry)
                self._filed = urgent
            else:
                self._checkpoint.enter(self._entry)
        except UsageError as error:
            if not self._checkpoint.written:
                raise
            if not last:
                raise AuditError(f"{error}; the audit cannot go on without its checkpoint") from None
            self._warn(error)

    def close(self) -> None:
        """File the state that the mechanism has changed since the last save, as in an explanation."""
        if self._entry is not None and self._tracker is not None and self._tracker.note_changes():
            try:
                self._replace(self._entry)
            except UsageError as error:
                self._warn(error)

    def _warn(self, error: UsageError) -> None:
        # Not by `warnings`, which a test's filters would turn into an error that costs the verdict.
        logging.getLogger("leakprint").warning("%s. The checkpoint is as a kill would have left it.", error)

    def _replace(self, entry: WealthEntry) -> None:
        began, state = perf_counter(), self._state
        if self._tracker is not None and self._checkpoint.written:
            self._tracker.note_changes()
        evidence = Evidence(
            terms=self._checkpoint.terms,
            grids=tuple(ledger.grid for ledger in self._ledgers),
            runs=self._earlier_runs + 1,
            seconds=state.seconds,
            ended=self.ended,
            history=tuple(state.history),
            attacks=tuple(state.records),
            health=self._health.state(),
            probe=self._probe.state(),
            identity=self._identity if self._tracker is None else self._tracker.identity,
            pending=self.pending,
        )
        self._checkpoint.replace(entry, evidence, self._learning(), began)

    def _learning(self) -> Any:
        """The cache, encoded; or None if an attack of the user's own has learned what cannot be saved."""
        portfolio = self._state.portfolio
        try:
            live = {arm.attack.label for arm in portfolio.arms}
            self._arms = {label: learned for label, learned in self._arms.items() if label in live}
            for arm in portfolio.arms:
                if arm.calls != self._arms.get(arm.attack.label, (0, None))[0]:
                    self._arms[arm.attack.label] = arm.calls, encode(arm.state())
            shared = encode({"portfolio": portfolio.state(), "search": self._search.state()})
        except UsageError:
            return None
        return shared | {"arms": {label: learned for label, (_, learned) in self._arms.items()}}
