"""Probes the inputs that won, before a refutation is believed.

The first probe is made on an ordinary input. Noise that hides there, as behind a threshold, may still repeat
from copy to copy or within a batch, and it must show on the inputs that refuted the claim.
"""

import math
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Inputs
from leakprint.runners.base import BudgetSpent, CutShort, Heartbeat, Runner
from leakprint.runners.probe import BATCH, CONSTANT_BATCHES, REPEATED, SHARED, Probe
from leakprint.runners.repeats import (
    REPEAT_SURPRISAL,
    run_digests,
    shared_noise,
    summarize,
    surprisal,
    table_of,
)
from leakprint.scoring.outputs import Raised

# A refutation is withheld on this surprisal: a chance of 1e-4, whose cost is a run and not a false alarm.
_DOUBT_SURPRISAL = 9.0
# So many of the winning inputs are probed, and so many from any one round: a slot has two options.
_MOST_INPUTS, _INPUTS_PER_ROUND = 4, 2
# The batches of one input that are searched for shared noise.
_FEWEST_BATCHES, _MOST_BATCHES = 4, 64
# An input that gets this many more equal answers is taken to have no noise.
_CONSTANT_CALLS = 16
# So few copies cannot multiply a run of luck by much, so whatever calls are left will do for that.
_FEW_COPIES = 4
# The calls on which two new copies are compared.
_FEWEST_COMPARED, _MOST_COMPARED = 32, 512


class _Winner(NamedTuple):
    """One input, and the summaries of its outputs in each round. It `raises` if its first call did."""

    inputs: Inputs
    rounds: list[list[Floats]]
    raises: bool


class Confirmation:
    """Makes its `calls` through `runner`, which has no round open, and within its allowance."""

    def __init__(self, probe: Probe, runner: Runner, heartbeat: Heartbeat) -> None:
        self._probe, self._runner, self._heartbeat = probe, runner, heartbeat
        self.calls = 0

    def run(self) -> None:
        """Tell the probe what came of it. Raises if noise repeats; if calls run out, the doubt stays."""
        probe, winners = self._probe, self._winners()
        probe.rechecked = True
        with suppress(BudgetSpent):
            if probe.batched and (probe.blind or not self._runner.makes_copies):
                with self._runner.one_copy() as runner:
                    for winner in winners:
                        self._check_batches(runner, winner)
            probe.unshared = True
            if probe.may_repeat and (noisy := self._noisiest(winners)) is not None:
                if not self._runner.makes_copies:
                    return  # the earlier runs are gone, so this one must refute the claim by itself
                self._check_copies(*noisy)
            probe.confirmed = True

    def _winners(self) -> list[_Winner]:
        found: dict[tuple[int, bytes], _Winner] = {}
        for _, inputs, outputs in self._probe.best_rounds:
            values, groups = list(outputs), dict[bytes, list[int]]()
            for call, bits in enumerate(inputs.bits):
                groups.setdefault(bits.tobytes(), []).append(call)
            for bits, calls in list(groups.items())[:_INPUTS_PER_ROUND]:
                winner = _Winner(inputs[calls[0] : calls[0] + 1], [], isinstance(values[calls[0]], Raised))
                winner = found.setdefault((id(inputs.layout), bits), winner)
                winner.rounds.append([summarize(values[call]) for call in calls])
        return list(found.values())[:_MOST_INPUTS]

    def _check_batches(self, runner: Runner, winner: _Winner) -> None:
        """Raise if some value changes between batches of this input, and never within one."""
        # A pool may have split a round into several batches, so one whose outputs differ shows nothing.
        batches = [rows for rows in winner.rounds if all(row[0] == rows[0][0] for row in rows)]
        seen, evidence = len(winner.rounds), 0.0
        try:
            for _ in range(_MOST_BATCHES):
                batches.append(self._answers(runner, winner.inputs, BATCH))
                seen, (evidence, constant) = seen + 1, shared_noise(batches)
                if evidence >= REPEAT_SURPRISAL or (
                    evidence == -math.inf and (not constant or seen >= CONSTANT_BATCHES)
                ):
                    break
        except BudgetSpent:
            evidence = shared_noise(batches)[0] if batches else -math.inf
            if evidence < _DOUBT_SURPRISAL and seen < _FEWEST_BATCHES:
                raise
        if evidence >= _DOUBT_SURPRISAL:
            raise self._probe.void(SHARED)

    def _noisiest(self, winners: list[_Winner]) -> tuple[Inputs, float] | None:
        """The input whose outputs vary most, and their surprisal for each call. None if none varies."""
        rates = []
        for winner in winners:
            digests = [row[0] for rows in winner.rounds for row in rows]
            # A crash costs a new copy, so those that won count toward the number.
            wanted = _CONSTANT_CALLS - winner.raises * len(digests) if len(set(digests)) == 1 else 0
            few = not self._probe.resumed and self._probe.copies <= _FEW_COPIES
            if (calls := int(min(wanted, self._runner.allowance)) if few else wanted) > 0:
                digests += [row[0] for row in self._answers(self._runner, winner.inputs, calls)]
            rates.append(surprisal(np.array(digests)) / len(digests))
        return (winners[int(np.argmax(rates))].inputs, max(rates)) if any(rates) else None

    def _check_copies(self, inputs: Inputs, rate: float) -> None:
        """Raise if two new copies give the same surprising run of answers to this input."""
        # The rate comes from the calls that won, which overstate it.
        wanted = min(max(math.ceil(3 * REPEAT_SURPRISAL / rate), _FEWEST_COMPARED), _MOST_COMPARED)
        calls, tables = int(min(wanted, self._runner.allowance // 2)), []
        for _ in range(2):
            with self._runner.one_copy() as runner:
                tables.append(table_of(self._answers(runner, inputs, calls)))
        first, second = tables
        if run_digests(first, _DOUBT_SURPRISAL) & run_digests(second, _DOUBT_SURPRISAL):
            raise self._probe.void(REPEATED)
        if calls < wanted and np.array_equal(first, second):
            raise BudgetSpent

    def _answers(self, runner: Runner, inputs: Inputs, calls: int) -> list[Floats]:
        """The summaries of the outputs of one round, in which every call gets this input."""
        self._heartbeat(0)
        if not 0 < calls <= self._runner.allowance:
            raise BudgetSpent
        runner.submit(Inputs(inputs.space, inputs.layout, inputs.bits.repeat(calls, axis=0)))
        try:
            outputs = runner.collect(lambda ended: self._heartbeat(0))
        except CutShort as cut:
            calls = len(cut.outputs) + runner.discard()
            raise cut.cause from None
        finally:
            self.calls += calls + runner.overhead()
            if runner is not self._runner:
                self._runner.allowance -= calls
        return list(map(summarize, outputs))
