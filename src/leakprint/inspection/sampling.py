"""Accounts for Poisson sampling, which lets each step spend more than its share of the claim."""

import math
from collections import defaultdict

import numpy as np

from leakprint.inspection.coupling import Coupler, Coupling
from leakprint.inspection.laws import GAUSSIAN, LAPLACE, UNIFORM_ENDS
from leakprint.inspection.losses import Shifted
from leakprint.inspection.shifts import Charge
from leakprint.inspection.trace import CallTrace


def always_sampled(coupler: Coupler, coupling: Coupling) -> tuple[Coupling, dict[int, float]] | None:
    """The coupling in which every sample has the added row, and the rate of each, by its draw's number.

    None unless one row is added, as the last, and each row gets one coin at a time.
    """
    first, pair = coupling.first, coupling.pair
    coins = {
        number: draw
        for number, draw in enumerate(first.draws)
        if draw.is_uniform and (other := coupling.second.by_key.get(draw.key))
        if other.law is not None and len(other.values) == len(draw.values) - 1
    }
    cuts = {number: _threshold(first, draw.ids.stop - 1) for number, draw in coins.items()}
    if not coins or pair.first.size != pair.second.size + 1 or None in cuts.values():
        return None
    for end in UNIFORM_ENDS:
        values = {
            draw.key: np.append(draw.values[:-1], draw.values.dtype.type(end)) for draw in coins.values()
        }
        base = coupler.caller.replay(pair.first, first, forced=None, values=values)
        found = coupler.measure(pair, base, coupler.caller.replay(pair.second, base))
        if found.differs or len(base.draws) != len(first.draws):
            return None
        if found.shifts.charges or end == UNIFORM_ENDS[-1]:
            return found, {n: cut if end < 0.5 else 1 - cut for n, cut in cuts.items() if cut is not None}
    return None


def _threshold(trace: CallTrace, variable: int) -> float | None:
    rows = trace.observations[trace.observations["id"] == variable]
    cuts = (rows["noise"] - rows["value"]) / rows["weight"]
    # Rounding makes the same threshold differ in its last digits from one draw to the next.
    return float(f"{cuts[0]:.6g}") if len(cuts) == 1 and 0 < cuts[0] < 1 else None


def amplified(charges: list[Charge], rates: dict[int, float]) -> list[Charge] | None:
    """All the noise after a sample as one step, which happens at its rate. None for a mix of laws."""
    steps: dict[int | None, list[Charge]] = defaultdict(list)
    for charge in charges:
        steps[max((number for number in rates if number < charge.draw), default=None)].append(charge)
    result = steps.pop(None, [])
    for sample, step in steps.items():
        parts = [(part, count) for _, part, count in step if isinstance(part, Shifted) and part.ratio == 1]
        laws = {part.law for part, _ in parts}
        if sample is None or len(parts) < len(step) or laws not in ({GAUSSIAN}, {LAPLACE}):
            return None
        power = 2 if laws == {GAUSSIAN} else 1
        shift = math.fsum(count * part.shift**power for part, count in parts) ** (1 / power)
        result.append(Charge(step[0].draw, Shifted(laws.pop(), float(f"{shift:.5g}"), rate=rates[sample]), 1))
    return result
