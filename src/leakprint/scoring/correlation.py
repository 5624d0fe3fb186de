"""The fingerprinting score: how far the output leans toward one option of a slot rather than the other."""

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Bits
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.outputs import Outputs


class Correlation(Decoder):
    """The output's inner product with each slot's row of `directions`.

    The first head measures from `origin` and needs no training. The second learns each slot's resting value,
    so it copes with an output that is shifted, or is not linear in the rows.
    """

    meanings = (
        "the output's correlation with the slot's row",
        "the output's correlation with the slot's row, less its resting value",
    )
    learned = ("calls", "sums")

    def __init__(self, directions: Floats, origin: Floats | float = 0.0) -> None:
        self.directions, self.origin = directions, origin
        # A lone slot's resting value is no use: the engine's bins find it.
        self.heads = ("correlation", "centred correlation")[: len(directions)]
        self.calls = 0
        self.sums = np.zeros((3, len(directions)))  # of scores, of signs, and of their products

    def project(self, outputs: Outputs) -> Floats:
        """The first head's scores."""
        lean = outputs.vector(self.directions.shape[1]) - self.origin
        lean[~np.isfinite(lean)] = 0
        return lean @ self.directions.T

    def score(self, outputs: Outputs) -> Floats:
        scores = outputs.shared(self.project)
        if len(self.heads) == 1:
            return scores[None]
        return np.stack([scores, scores - self._rest() if self.calls else np.zeros_like(scores)])

    def _rest(self) -> Floats:
        """Each slot's score midway between its bits: the intercept of a regression with one slope for all."""
        score, sign, product = self.sums / self.calls
        variety = (1 - sign**2).sum()
        gain = (product - score * sign).sum() / variety if variety else product.mean()
        return score - gain * sign

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        if len(self.heads) == 1:
            return
        scores, signs = outputs.shared(self.project), 2.0 * bits - 1
        answered = scores.any(axis=1) & np.isfinite(scores).all(axis=1)
        scores, signs = scores[answered], signs[answered]
        self.calls += len(scores)
        self.sums = self.sums + np.stack([scores, signs, scores * signs]).sum(axis=1)
