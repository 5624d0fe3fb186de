"""Has each pair of the search coupled and judged, and checks that a pass would mean something."""

import contextlib
import math
import os
import re
import time
from dataclasses import replace

import numpy as np

from leakprint.claims import Claim
from leakprint.findings import Finding, Frame, Kind
from leakprint.inspection import influence, sources
from leakprint.inspection.budget import BudgetTable
from leakprint.inspection.calling import Caller, OutOfCalls
from leakprint.inspection.coupling import Coupler, Coupling
from leakprint.inspection.judging import CarrierMismatch, Judge, Ruling, UnseenRandomness
from leakprint.inspection.lines import leaking_line
from leakprint.inspection.messages import finding_from, finding_on
from leakprint.inspection.pairs import Input, InputPair
from leakprint.inspection.search import search
from leakprint.inspection.stacks import Stack
from leakprint.referee.layout import Layout
from leakprint.tasks.base import Task

# The search leaves this many calls, or this share of them, for judging its last pair.
_RESERVE, _RESERVE_SHARE = 30, 1 / 3
# Pure DP must hold on the rarest noise too, so every so many pairs get noise this many times as large.
_STRETCH, _STRETCH_EVERY = 8.0, 6
# Judging takes many calls, so it ends for differing outputs once they have been discounted this often.
_MOST_DIFFERENCES = 9
# An overspend that has been discounted this often is judged again only at this many times the loss.
_MOST_OVERSPENDS, _GROWTH = 3, 1.25
# Draws that may well be mere choices, such as a random start. Any other unfollowed draw may be hidden noise.
_CHOICES = {"uniform", "permutation", "choice", "choices", "weighted choice", "sample", "dropout"}
_CHOICES |= {"integers", "randint", "randrange", "getrandbits", "bytes", "kaiming_uniform_", "uniform_"}


class _Done(Exception):
    """The search is over."""


class Examiner:
    """Gathers `findings`, `notes` and the `budget`, until the first finding. `places` are those allowed."""

    def __init__(self, caller: Caller, task: Task, claim: Claim, places: list[str], deadline: float) -> None:
        self._deadline = deadline
        self.caller, self._task, self._claim, self._places = caller, task, claim, places
        self._coupler = Coupler(caller, claim, task.space.relation)
        self._judge = Judge(
            self._coupler, lambda stack: self._allows(caller.stacks.frames(stack)), task.traits.unordered
        )
        self.budget, self.pairs = BudgetTable(self._coupler), 0
        self.findings: list[Finding] = []
        self.notes: dict[object, Finding] = {}
        self._reserve = min(_RESERVE, int(_RESERVE_SHARE * caller.max_calls))
        self._discounts: dict[object, tuple[int, float]] = {}
        self._known_at: dict[object, int] = {}  # how much had been learned when a note was last made
        self._latest: Coupling | None = None
        self._fresh_noise = False  # whether two recordings are known to have different noise

    def run(self, rng: np.random.Generator) -> None:
        """Search for pairs, and examine each."""
        try:
            with contextlib.suppress(_Done):
                search(self._task, self._claim, rng, self._examine, self._distance)
            if not self.findings:
                self._check_meaning()
        except OutOfCalls:
            self.give_up(
                "blind", f"the {self.caller.max_calls:,} calls ran out before a pair was judged (max_calls)"
            )
        except UnseenRandomness as error:
            self.budget.add_draws(error.trace)
            name, stack = next(iter(error.trace.unseen.items()), ("", None))
            source = (
                f"it draws from {name}"
                if name
                else "it keeps state, or draws in native code, in another thread or by a stored method"
            )
            self.give_up("unseen", f"the same input and the same draws gave another output: {source}", stack)

    def give_up(self, kind: Kind, message: str, stack: int | None = None) -> None:
        """Note why the inspection cannot pass."""
        frames = () if stack is None else self.caller.stacks.frames(stack)
        self._note(Finding(frames, kind, message, unresolved=True), waivable=kind == "unfollowed")

    def _note(self, note: Finding, waivable: bool = True) -> None:
        if waivable and self._allows(note.stack):
            note = replace(note, reason="it is allowed", unresolved=False)
        key = note.kind, note.stack, re.sub(r"\d+", "", note.reason or "")  # whatever its counts
        self.notes.setdefault(key, note)
        self._known_at[key] = len(self.caller.varying)

    def _allows(self, stack: Stack) -> bool:
        def names(frame: Frame, place: str) -> bool:
            full = [f"{frame.file}{end}" for end in ("", f":{frame.function}", f":{frame.line}")]
            return any(name == place or name.endswith(os.sep + os.path.normpath(place)) for name in full)

        return any(names(frame, place) for frame in stack for place in self._places)

    def _check_first_call(self, given: Input) -> None:
        """The first call may import libraries and fill caches, so a mismatch is tried once more."""
        for last in (False, True):
            trace = self._coupler.recording(given)
            try:
                if not sources.install():
                    return self._judge.verify(given, trace)
            except (UnseenRandomness, CarrierMismatch):
                if last:
                    raise
            self._coupler.adopt(self.caller.policy)

    def _check_budget(self) -> None:
        if self.caller.left <= self._reserve or (self.pairs and time.perf_counter() > self._deadline):
            raise _Done

    def _examine(self, layout: Layout) -> float:
        self._check_budget()
        pair = InputPair.of(self._task.space, layout)
        try:
            if not self.pairs:
                self._check_first_call(pair.first)
            self.pairs += 1
            stretched = self._claim.is_pure and self.pairs % _STRETCH_EVERY == 0
            coupling = self._latest = self._coupler.couple(pair, stretched, _STRETCH if stretched else 1.0)
            return self._settle(coupling)
        except CarrierMismatch:
            self._coupler.adopt(replace(self.caller.policy, carriers=False))
            return self._examine(layout)

    def _distance(self, layout: Layout) -> float:
        self._check_budget()
        return self._coupler.distance(InputPair.of(self._task.space, layout))

    def _settle(self, coupling: Coupling) -> float:
        """Judge a coupling if it needs that. Returns the loss that counts, which steers the search."""
        if coupling.within_claim:
            self.budget.add(coupling)
            self._check_noise(coupling)
            if list(coupling.first.output) != list(coupling.second.output):
                words = "the output's keys come in an order that depends on the data"
                reason = "the order of keys is harmless unless it is released"
                self._note(finding_on(self._task, coupling, (), "bypass", words, reason=reason))
            return coupling.factor
        self.budget.add_draws(coupling.first)
        key = "differs" if coupling.differs else frozenset(coupling.stacks)
        count, largest = self._discounts.get(key, (0, 0.0))
        if coupling.differs and count >= _MOST_DIFFERENCES:
            return 0.0
        if not coupling.differs and count >= _MOST_OVERSPENDS and not coupling.factor > _GROWTH * largest:
            return 0.0
        ruling = self._judge.rule(coupling)
        if ruling.remaining is not None:
            self.budget.add(ruling.remaining)
        if ruling.kind is not None:
            self._discounts[key] = count + 1, max(largest, coupling.factor)
            self._report(ruling)
        return 0.0 if ruling.remaining is None else ruling.remaining.factor

    def _report(self, ruling: Ruling) -> None:
        stack: Stack = ()
        if ruling.reason is None and ruling.coupling.differs:
            with contextlib.suppress(OutOfCalls):
                stack = leaking_line(self.caller, ruling.coupling)
        self._accuse(finding_from(self._task, self._coupler, ruling, stack))

    def _accuse(self, finding: Finding) -> None:
        if finding.reason is not None or self._allows(finding.stack):
            return self._note(finding)
        self.findings.append(finding)
        raise _Done

    def _check_noise(self, coupling: Coupling) -> None:
        """Noise that pays for a pair must be fresh in each call, and keep the law that it was drawn from."""
        first = coupling.first
        for number in coupling.drawn & first.reshaped:
            words = "this noise is read before it is added, as by a cap, so its distribution is unknown"
            self.give_up("unfollowed", words, first.draws[number].stack)
        paying = [first.draws[number] for number in coupling.drawn if first.draws[number].distinctive]
        if self._fresh_noise or not paying or first.script.base is not None:
            return
        self._fresh_noise = True
        again = self.caller.record(coupling.pair.first, first.script.stretch)
        for draw in paying:
            if (other := again.by_key.get(draw.key)) and np.array_equal(other.values, draw.values):
                words = "every call draws the same noise, as with a fixed seed"
                stack = self.caller.stacks.frames(draw.stack)
                self._accuse(finding_on(self._task, coupling, stack, "reuse", words, loss=math.inf))

    def _retry_early_notes(self) -> None:
        """A pair that came before it was known where the data come in may be followed now."""
        for key, note in list(self.notes.items()):
            early = self._known_at[key] < len(self.caller.varying) and self.caller.left > self._reserve / 2
            if not early or not note.unresolved or note.layout is None or note.kind != "count":
                continue
            if self._coupler.couple(InputPair.of(self._task.space, note.layout)).within_claim:
                del self.notes[key]

    def _check_meaning(self) -> None:
        """A pass must rest on noise that was seen to move, and leave no draw that may be hidden noise."""
        self._retry_early_notes()
        if (unread := self.caller.unread) is not None:
            self.give_up(
                "blind", f"{unread.path} is a {unread.name}, which cannot be read: return plain values"
            )
        if self._latest is None:
            return self.give_up("blind", "no pair of inputs could be tried")
        given, trace = self._latest.pair.first, self._latest.first
        if self.caller.raised == self.caller.calls:
            error = trace.output["output"]
            return self.give_up("blind", f"every call raised, such as {error.name}: {error.message}")
        hidden = [
            draw
            for draw in trace.unfollowed
            if draw.name not in _CHOICES and draw.chances is None and not draw.added
            if draw.stack not in self._coupler.prober.stacks
        ]
        noted = {note.stack for note in self.notes.values() if note.unresolved}
        hidden = [draw for draw in hidden if self.caller.stacks.frames(draw.stack) not in noted]
        if any(influence.changes_with(self.caller, given, trace, hidden)):
            words = f"{hidden[0].name} draws reach the output by a way that was not followed"
            self.give_up("unfollowed", words, hidden[0].stack)
        # Forcing hides unseen randomness that comes before the noise, and so may the first input.
        with contextlib.suppress(CarrierMismatch):
            self._judge.verify(given, trace)
        if not self.budget.factor and not self.notes:
            self.give_up("blind", "no pair changed any noisy value or any output, so nothing was measured")
