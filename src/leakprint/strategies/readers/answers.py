"""Reads outputs that follow the answers to queries: a noisy number for each, or the positions of the best."""

import numpy as np

from leakprint.arrays import moderate
from leakprint.domains import Floats
from leakprint.referee.layout import FIXED, Layout
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.learner import Features, Learner
from leakprint.scoring.outputs import Outputs
from leakprint.strategies.readers.base import Reader

# A selection is short, and to read all of a long output as one would cost more than the rest together.
_MOST_CHOSEN = 64
# The most answers whose noise is cancelled against each other's.
_MOST_WHITENED = 512


class AnswerReader(Reader):
    """Adds scores that need no training to the learner's."""

    def trial_features(self, layout: Layout) -> list[Features]:
        return [Features("the answers", lambda outputs: Answers(layout).score(outputs)[:2, :, 0].T)]

    def decoders(self, layout: Layout) -> list[Decoder]:
        whitened = 1 < layout.count <= len(layout.slots) <= _MOST_WHITENED
        directions = np.eye(len(layout.slots))[layout.slots != FIXED] if whitened else None
        return [Answers(layout)] * (len(layout.slots) > 1) + [Learner(layout.count, directions=directions)]


class Answers(Decoder):
    """Takes the output's numbers as the answers in their order, and then as positions of chosen answers.

    A lone slot's "noisy" and "clipped" heads are its likelihood ratios under Gaussian and Laplace noise.
    """

    def __init__(self, layout: Layout) -> None:
        self.owners, self.moving = layout.slots, np.flatnonzero(layout.slots != FIXED)
        options = layout.values[np.stack([layout.zero, layout.one])]
        self.signs, self.ends = np.sign(options[1] - options[0]), np.sort(options[:, self.moving], axis=0)
        self.slots = layout.count
        self.heads = ("noisy answers", "chosen answers", "clipped answers")[: 3 if self.slots == 1 else 2]
        if self.slots > 1:
            own = "each slot's own position"
            self.meanings = (f"the number of the output at {own}", f"whether the output names {own}")
        else:
            noisy = "the sum of the output's numbers, each with the sign of its answer's move"
            noisy = noisy if len(self.moving) > 1 else f"the output's number at position {self.moving[0]}"
            chosen = "how many of the positions that the output names rise, less how many fall"
            self.meanings = (noisy, chosen, f"{noisy}, clipped to the range between the two inputs")

    def score(self, outputs: Outputs) -> Floats:
        answers = moderate(outputs.numbers(self.moving[-1] + 1)[:, self.moving])
        numbers = outputs.numbers(min(len(self.signs), _MOST_CHOSEN))
        calls, places = np.nonzero(
            (numbers >= 0) & (numbers < len(self.signs)) & (numbers == np.rint(numbers))
        )
        named, chosen = numbers[calls, places].astype(int), np.zeros((len(outputs), self.slots))
        np.add.at(chosen, (calls, self.owners[named]), self.signs[named])
        if self.slots > 1:
            return np.stack([answers, chosen])
        signs = self.signs[self.moving, None]
        return np.stack([answers @ signs, chosen, np.clip(answers, *self.ends) @ signs])
