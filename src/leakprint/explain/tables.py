"""What an explanation says of outputs that were read as a table's summary, or as a fitted model."""

from collections import Counter
from typing import Any

import numpy as np

from leakprint.claims import Claim
from leakprint.explain.signs import Sign, Signs
from leakprint.explain.statistics import Columns
from leakprint.explain.thresholds import NO_LEAK, SIGNIFICANT, best_thresholds
from leakprint.scoring.models import was_asked
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.summary import MARK, summary_in
from leakprint.scoring.views import View

# The most parts of a model that are named.
_NAMED = 4


def described(words: str, view: Any, outputs: Outputs) -> str:
    """`words` about some outputs, with each place of a summary by its meaning."""
    return view.describe(words, outputs) if isinstance(view, View) else words


def summarized(outputs: Outputs) -> bool:
    """Whether the outputs are summaries, with nothing left of their tables."""
    return any(MARK in getattr(output, "notes", ()) for output in outputs)


def from_data(signs: Signs, view: Any) -> Sign:
    """A label or a range of values that the output's rows have for one input, and never for the other."""
    summaries = [summary_in(output) for output in signs.outputs]
    if not isinstance(view, View) or any(each is None for each in summaries):
        return None
    places = np.array(view.summary.extents)
    held = np.array(summaries)[:, places].T > 0
    a, b = (side.any(axis=1) for side in signs.sides(held))
    if not signs.shows([held[a & ~b].any(axis=0), held[b & ~a].any(axis=0)]):
        return None
    return view.summary.quantities[places[(held.sum(axis=1) * (a != b)).argmax()]].words


def leaking_parts(signs: Signs, claim: Claim) -> str:
    """The attributes and predictions of a model that break the claim, or else that tell the inputs apart."""
    models = [output if was_asked(output) else {} for output in signs.outputs]
    names = dict.fromkeys(name for model in models for name in model)
    parts = {name: Columns(Outputs([model.get(name) for model in models])).values for name in names}
    for against, verb in ((claim, "breaks the claim in"), (NO_LEAK, "shows it in")):
        # The best of k numbers has a z-score of about sqrt(log k) more by luck.
        scores = {
            name: best_thresholds(values, signs.bits, against).z.max() - np.sqrt(np.log(len(values)))
            for name, values in parts.items()
            if len(values)
        }
        if named := [name for name, z in Counter(scores).most_common(_NAMED) if z > SIGNIFICANT]:
            return f"; the model {verb} {', '.join(named)}"
    return ""
