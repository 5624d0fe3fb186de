"""The budget table: what each line of the mechanism spends."""

import math
from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np

from leakprint.findings import Site
from leakprint.inspection.coupling import Coupler, Coupling
from leakprint.inspection.losses import Part, Shifted
from leakprint.inspection.shifts import Charge, sensitivity
from leakprint.inspection.stacks import Stack
from leakprint.inspection.trace import NO_NOISE, CallTrace, Draw


@dataclass
class _Line:
    """What is known of the draws of one distribution at one stack, with its costliest charges so far."""

    draw: Draw
    draws: int = 0
    followed: bool = False
    size: float = -1.0
    trace: CallTrace | None = None
    charges: list[Charge] = field(default_factory=list)


class BudgetTable:
    """Gathers what each line spends, from the couplings that count. `factor` is their largest loss."""

    def __init__(self, coupler: Coupler) -> None:
        self._coupler, self.factor = coupler, 0.0
        self._lines: dict[tuple[Stack, str], _Line] = {}

    def add_draws(self, trace: CallTrace) -> None:
        """Take in the draws of a call."""
        counts: dict[tuple[int, str], tuple[Draw, int, bool]] = {}
        for number, draw in enumerate(trace.draws):
            first, count, followed = counts.get(known := (draw.stack, draw.name), (draw, 0, False))
            counts[known] = first, count + np.size(draw.values), followed or number in trace.followed
        totals: dict[tuple[Stack, str], int] = defaultdict(int)
        for draw, count, followed in counts.values():
            line = self._lines.setdefault(key := (trace.stacks.frames(draw.stack), draw.name), _Line(draw))
            totals[key] += count
            line.draws, line.followed = max(line.draws, totals[key]), line.followed or followed

    def add(self, coupling: Coupling) -> None:
        """Take in what a pair costs."""
        self.add_draws(coupling.first)
        self.factor = max(self.factor, coupling.factor)
        for key, charges in coupling.by_line().items():
            size = sum(count * _rough_size(part) for _, part, count in charges)
            if size > (line := self._lines[key]).size:
                line.size, line.trace, line.charges, line.followed = size, coupling.first, charges, True
                line.draw = coupling.first.draws[charges[0].draw]

    def sites(self) -> tuple[Site, ...]:
        """The table, in the order of the first draws."""
        return tuple(self._site(stack, line) for (stack, _), line in self._lines.items())

    def _site(self, stack: Stack, line: _Line) -> Site:
        draw, moved, share = line.draw, None, None
        if line.followed or (draw.is_noise and draw.added):
            share = 0.0 if line.trace is None else self._coupler.weigh(line.trace, line.charges)
            if draw.is_noise:
                # What each release moves by, where a library declares a sensitivity for each.
                moves = [0.0] if line.trace is None else sensitivity(line.trace, line.charges).values()
                power = 1 if draw.law is None or draw.law.exponential_tails or draw.law.one_sided else 2
                moved = float(np.linalg.norm(list(moves), math.inf if draw.declared is not None else power))
        probed = draw.stack in self._coupler.prober.stacks
        scale = None if not draw.is_noise or (probed and draw.scale == 1) else draw.scale
        return Site(
            stack, draw.name, 0.0 if scale == NO_NOISE else scale, line.draws, moved, share, draw.declared
        )


def _rough_size(part: Part) -> float:
    """A stand-in for its loss that is quick to work out, by which a line's costliest pair is picked."""
    if isinstance(part, Shifted):
        return (abs(part.shift) + abs(math.log(part.ratio))) ** (1 if part.law.exponential_tails else 2)
    first, second = part.chances()
    return float(np.abs(np.log((first + 1e-300) / (second + 1e-300))).max())
