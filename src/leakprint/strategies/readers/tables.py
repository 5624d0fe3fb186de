"""The reader of outputs that may be a table like the input."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Layout
from leakprint.scoring.learner import Features
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.summary import MARK, NEARNESS, summary_in
from leakprint.scoring.views import MAX_SLOTS
from leakprint.strategies.readers.base import Reader


@dataclass(frozen=True)
class SummaryReader(Reader):
    """Reads each slot from how near a table's rows come to its own."""

    def features(self, layout: Layout) -> list[Features]:
        slots = layout.count
        near = Features("the nearness to the planted row", partial(nearness, slots), slots > 1, NEARNESS[0])
        return [near] * (slots <= MAX_SLOTS)


def nearness(slots: int, outputs: Outputs) -> Floats:
    """What `NEARNESS` lists, by call; and by slot, if there are several. NaN where there is no summary."""
    found = np.full((len(outputs), slots, len(NEARNESS)), np.nan)
    for row, output in zip(found, outputs if outputs.array is None else (), strict=False):
        if (summary := summary_in(output)) is not None:
            # An explanation reads one slot of many from a pair of inputs that has it alone.
            own = slots > 1 and getattr(summary, "notes", {}).get(MARK) == slots
            row[:] = summary[-row.size :].reshape(row.shape) if own else summary[: len(NEARNESS)]
    return found[:, 0] if slots == 1 else found
