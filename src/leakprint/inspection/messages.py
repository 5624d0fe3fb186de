"""Puts what was found in words, and names its line."""

import math
from typing import Any

from leakprint.explain.wording import difference
from leakprint.findings import Finding, Kind, in_words, inputs_of, percent
from leakprint.inspection.comparing import describe
from leakprint.inspection.coupling import MARGIN, Coupler, Coupling
from leakprint.inspection.judging import Ruling
from leakprint.inspection.losses import Shifted, level_of
from leakprint.inspection.stacks import Stack
from leakprint.tasks.base import Task

# A message lists this many of the lines that share a loss.
_LISTED = 4
# What it means that the outputs differ, by the kind of finding. A note says only what was seen.
_MEANINGS = {
    "bypass": "data reach the output with no noise: with every noisy value made equal, ",
    "count": "how much noise is drawn depends on the data, and the output shows it: ",
    "scale": "whether a value gets noise depends on the data: ",
}
_SEEN = "with the same draws, "


def finding_on(
    task: Task, coupling: Coupling, stack: Stack, kind: Kind, message: str, **facts: Any
) -> Finding:
    """A finding on the coupling's pair."""
    layout = coupling.pair.layout
    pair = inputs_of(task, layout)
    words = difference(task.traits, layout, pair)
    return Finding(stack, kind, message, difference=words, layout=layout, pair=pair, **facts)


def finding_from(task: Task, coupler: Coupler, ruling: Ruling, stack: Stack = ()) -> Finding:
    """A ruling in words. `stack` is the line of a bypass, if it was looked for."""
    coupling, kind, first = ruling.coupling, ruling.kind, ruling.coupling.first
    assert kind is not None
    loss, guess, frames = coupling.factor * level_of(coupler.claim), False, first.stacks.frames
    if coupling.differs:
        opening = _SEEN if ruling.reason else _MEANINGS[kind]
        message, loss = opening + describe(coupling.differs, first.output, coupling.second.output), math.inf
        unfollowed = [*first.unseen.values(), *(draw.stack for draw in reversed(first.unfollowed))]
        stack = stack or (frames(unfollowed[0]) if unfollowed else ())
    elif kind == "bypass":
        draw = first.draws[first.observations["draw"][coupling.shifts.off_grid[0]]]
        stack, loss = frames(draw.stack), math.inf
        message = "the noise comes in whole steps and the data do not, so the fraction shows them"
    elif kind == "reuse":
        stack = frames(first.draws[coupling.shifts.conflict[0]].stack)
        message = "one draw covers several values, and a neighbour moves them by different amounts"
    elif kind == "sensitivity":
        draw, moved = coupling.excess[0]
        stack = frames(draw.stack)
        message = f"a value moves by {moved:.6g}, and its noise is for a sensitivity of {draw.declared:.6g}"
    else:
        stack, message, guess = _costliest_line(coupler, coupling, kind == "scale", loss)
    facts = {"loss": loss, "guess": guess, "reason": ruling.reason, "unresolved": ruling.unresolved}
    return finding_on(task, coupling, stack, kind, message, **facts)


def _costliest_line(
    coupler: Coupler, coupling: Coupling, rescaled: bool, loss: float
) -> tuple[Stack, str, bool]:
    """The line with most of the loss, the message, and whether another line may be the one at fault."""
    lines = coupling.by_line()
    shares = {key: coupler.weigh(coupling.first, charges) for key, charges in lines.items()}
    ratios = {
        key: max((max(p.ratio, 1 / p.ratio) for _, p, _ in charges if isinstance(p, Shifted)), default=1)
        for key, charges in lines.items()
    }
    ranked = sorted(shares, key=lambda key: (-ratios[key] if rescaled else 0, -shares[key]))
    message = f"the noise allows {in_words(loss, coupler.claim)}"
    if rescaled:
        message = f"the size of the noise changes with the data, {ratios[ranked[0]]:.6g}-fold; {message}"
    elif not math.isfinite(loss) and coupler.claim.is_pure:
        message += f"; {ranked[0][1]} noise cannot give pure DP here"
    if len(ranked) > 1:
        listed = [f"{' < '.join(f.place for f in key[0][:2])} {percent(shares[key])}" for key in ranked]
        message += f"; by line: {', '.join(listed[:_LISTED])}{', ...' * (len(ranked) > _LISTED)}"
    alone = [key for key in ranked if shares[key] > MARGIN]
    return ranked[0][0], message, not rescaled and len(ranked) > 1 and len(alone) != 1
