"""Probes each copy of a mechanism for noise that repeats, before its outputs are bet on.

A copy first answers one public input again and again, and repeats.py has the tests of those answers.
"""

import math
import uuid
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from leakprint.domains import Floats
from leakprint.errors import AuditError
from leakprint.referee.layout import Inputs
from leakprint.referee.ledger import Ledger
from leakprint.runners.repeats import (
    REPEAT_SURPRISAL,
    has_constant,
    run_digests,
    shared_noise,
    summarize,
    surprisal,
    table_of,
)
from leakprint.scoring.decoder import Stateful
from leakprint.scoring.outputs import Outputs

# The copies of one input in each batch of a probe: enough to show whether they share their noise.
BATCH = 3
# A part of the output that is constant for this many calls, or this many batches, is taken to have no noise.
_CONSTANT_CALLS, CONSTANT_BATCHES = 32, 16
# A probe ends after this many calls, and an audit after this many probes in a row that crash.
_MOST_CALLS, _MOST_CRASHES = 192, 12
# So many of the rounds that won most are kept for a second probe, and so many calls of each.
_KEPT_ROUNDS, _KEPT_CALLS = 4, 64

SHARED = (
    "the batched mechanism gives all the inputs of a batch the same noise, so their outputs are not separate "
    "calls. Draw noise for each input, with the batch as its first axis, or audit without batched"
)
REPEATED = (
    "the mechanism's noise repeats: two copies of it (two workers, or one started again after a crash or a "
    "resume) gave the same run of outputs. It has a fixed seed that leakprint cannot reach. Seed it from the "
    "operating system when it starts, not from a constant or the clock"
)

_UNCONFIRMED = (
    "the bets won, but the budget ran out before the probe could show that the mechanism's noise does not "
    "repeat, between the inputs of a batch or between copies or runs. Raise max_calls or max_seconds"
)


class ProbeInput(NamedTuple):
    """The input of a probe, with its place among the candidates."""

    place: int
    inputs: Inputs


class ProbeResult(NamedTuple):
    """What the probe of one `copy` came to: digests of its surprising runs, or None if it crashed.

    `constant` says that some value of the output never changed, so that any noise of its own stayed hidden.
    """

    copy: str
    place: int
    marks: frozenset[str] | None
    crash: str = ""
    constant: bool = False


class CopyProbe:
    """One copy's answers to a sample, each reduced to numbers: its digest, and some of its values."""

    def __init__(self, sample: ProbeInput, batched: bool) -> None:
        self._copy, self._place = uuid.uuid4().hex, sample.place
        self.finding: ProbeResult | None = None
        self._step = BATCH if batched else 1
        given = sample.inputs
        self.inputs = Inputs(given.space, given.layout, given.bits.repeat(self._step, axis=0))
        self._rows: list[Floats] = []

    def read(self, outputs: Outputs) -> None:
        """Take in the outputs of `inputs`, and set `finding` once they suffice."""
        self._rows += map(summarize, outputs)
        table = table_of(self._rows)
        whole, calls = table[:, 0], len(table)
        # An answer of many values that comes back four times has no noise. One of a few values may have.
        fixed = calls >= 4 and (whole == whole[0]).all() and len(np.unique(table[0, 1:])) >= 4
        constant = calls >= _CONSTANT_CALLS and (whole == whole[0]).all()
        enough = (self._step == 1 or self._unshared()) and (constant or surprisal(whole) >= REPEAT_SURPRISAL)
        if fixed or enough or calls >= _MOST_CALLS:
            self.finding = ProbeResult(
                self._copy, self._place, run_digests(table), constant=has_constant(table)
            )

    def _unshared(self) -> bool:
        """Whether the batches so far clear every value of sharing its noise. Raises if one does share it."""
        batches = [self._rows[start : start + BATCH] for start in range(0, len(self._rows), BATCH)]
        evidence, constant = shared_noise(batches)
        if evidence >= REPEAT_SURPRISAL:
            raise AuditError(SHARED)
        return evidence == -math.inf and (not constant or len(batches) >= CONSTANT_BATCHES)

    def crash(self, how: str) -> None:
        """End the probe of a copy that died in it."""
        self.finding = ProbeResult(self._copy, self._place, None, how)


class Probe(Stateful):
    """The findings of one audit. `candidates` are inputs of one call each, whose bits are no secret.

    `lasting` says that later runs may continue this audit, and `resumed` that this run continues one.
    `confirmed` says that a refutation does not rest on noise that repeats, and `voided` that the evidence
    may. `best_rounds` are those that won most against the claim, with their gains. `rechecked` says that
    their inputs have been probed, and `unshared` that each got noise of its own in a batch.

    `place` is the candidate in use, `marks` are the digests of all copies' surprising runs, and `quiet` says
    that there were none. Checkpoints hold them under these names.
    """

    learned = ("place", "marks", "quiet", "confirmed", "voided")

    def __init__(self, candidates: Iterable[Inputs], lasting: bool = False, resumed: bool = False) -> None:
        self._candidates, self.lasting, self.resumed = candidates, lasting, resumed
        self.place, self.quiet, self._crashes = 0, False, 0
        self.marks: frozenset[str] = frozenset()
        self._admitted: set[str] = set()
        self.batched = self.unshared = self.confirmed = self.voided = self.rechecked = self._constant = False
        self.copies, self._gained = 0, 0.0
        self.best_rounds: list[tuple[float, Inputs, Outputs]] = []

    @cached_property
    def candidates(self) -> list[Inputs]:
        """The inputs to choose from. They are planted only if a runner asks for them."""
        return list(self._candidates)

    @property
    def sample(self) -> ProbeInput | None:
        """What a new copy must answer. None once a copy has shown that its answers could not tell."""
        return (
            None if self.quiet else ProbeInput(self.place, self.candidates[self.place % len(self.candidates)])
        )

    def admit(self, finding: ProbeResult) -> None:
        """Take in a copy's finding, before any of its outputs is bet on. Raises if it must not be used."""
        if finding.copy in self._admitted:
            return
        if finding.marks is None:
            self._crashes += 1
            if self._crashes >= _MOST_CRASHES:
                raise AuditError(
                    f"the mechanism crashed {self._crashes} times in a row on ordinary inputs, so the audit "
                    f"had no power. The last crash: {finding.crash}"
                )
            if not self.marks and finding.place == self.place:
                self.place += 1
        elif finding.marks & self.marks:
            raise self.void(REPEATED) if self.blind else AuditError(REPEATED)
        else:
            self.marks |= finding.marks
            self.quiet, self._crashes = not self.marks, 0
            self._admitted.add(finding.copy)
            self._constant |= finding.constant

    @property
    def blind(self) -> bool:
        """Whether the mechanism may have noise that the first probes did not see."""
        return self.quiet or self._constant

    @property
    def may_repeat(self) -> bool:
        """Whether noise that the first probes did not see may have repeated between copies or runs."""
        return (self.copies > 1 and self.blind) or (self.resumed and self.quiet)

    @property
    def in_doubt(self) -> bool:
        """Whether a refutation must not be reported, as things stand."""
        return self.voided or (not self.confirmed and (self.may_repeat or (self.batched and self.blind)))

    @property
    def wants_recheck(self) -> bool:
        """Whether a refutation should have the inputs that won probed now."""
        return bool(self.best_rounds) and not (self.confirmed or self.rechecked)

    def observe(self, inputs: Inputs, outputs: Outputs, gain: float, ledger: Ledger) -> None:
        """Take in a settled round, which added `gain` to the log wealth against the claim."""
        self._gained += gain
        if self.confirmed:
            return
        if gain > 0 and (self.batched or self.blind):
            kept = gain, inputs[: min(len(outputs), _KEPT_CALLS)], outputs.first(_KEPT_CALLS)
            self.best_rounds = sorted([*self.best_rounds, kept], key=lambda each: -each[0])[:_KEPT_ROUNDS]
        # Noise cannot repeat in one run of one copy, so evidence from there alone needs no probe.
        alone = self.copies <= 1 and self._gained >= ledger.threshold
        if ledger.refuted and (self.rechecked or not self.batched):
            self.confirmed = not self.in_doubt or (alone and (self.unshared or not self.batched))

    def require_trust(self) -> None:
        """Raise if a refutation is `in_doubt`."""
        if self.in_doubt:
            raise AuditError(_UNCONFIRMED)

    def void(self, why: str) -> AuditError:
        """Mark the evidence as worthless. Returns the error to raise."""
        self.voided = True
        return AuditError(why)
