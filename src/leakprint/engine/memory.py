"""Keeps all the attacks within one budget of memory, however wide the outputs are."""

import numpy as np

from leakprint.engine.guess_arm import GuessArm
from leakprint.engine.portfolio import Candidate, Portfolio

# With Python itself, a round's outputs and a fit's own arrays, this keeps an audit under 300 MB.
MOST_BYTES = 96 * 2**20
# An arm is dropped only once it has had as many calls as its attack had before, and these: two fits' worth.
_LEAST_TURN = 28


def within_memory(portfolio: Portfolio, wanted: Candidate) -> Candidate:
    """`wanted`, once enough of the arms that show least are dropped; or one that must first end its turn.

    A dropped arm is planted afresh when it is next wanted. So on very wide outputs the bets learn one after
    another, and not side by side. The arm that shows most stays, as do those with evidence or with variants.
    """
    bets = [(arm, entry) for entry in portfolio.entries.values() if isinstance(arm := entry.arm, GuessArm)]
    if (excess := sum(arm.held for arm, _ in bets) - MOST_BYTES) <= 0:
        return wanted
    bound = max(portfolio.referee.ledger.reach - 1, 0)
    parents = {entry.parent for entry in portfolio.entries.values()}
    for arm, entry in sorted(bets, key=lambda each: _promise(each[0]))[:-1]:
        if excess <= 0 or entry is wanted or entry in parents or arm.busy or arm.earned[bound:].max() >= 1:
            continue
        if arm.chooses:  # it has no learner, and would make its choice again
            continue
        if 0 < arm.calls < sum(record.calls for record in entry.past) + _LEAST_TURN:
            return entry
        excess -= arm.held
        entry.arm, entry.past = None, entry.past + (arm.report(),) * bool(arm.calls)
    return wanted


def _promise(arm: GuessArm) -> tuple[float, int]:
    """How far up the grid its signal may reach. Among equals, the one that has had most calls goes first."""
    reach = 0 if arm.outlook is None else np.count_nonzero(arm.outlook)
    return (arm.signal > 0.5) * arm.signal * reach, -arm.calls
