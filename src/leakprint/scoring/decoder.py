"""The shape of a decoder, which turns outputs into a score for each slot."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import ArrayLike

from leakprint.domains import Floats
from leakprint.errors import UsageError, refuse
from leakprint.referee.layout import Bits
from leakprint.scoring.outputs import Outputs, Raised


class Stateful:
    """Something whose learning can be saved. `learned` names the attributes that hold it.

    They hold arrays, numbers, strings, None, and lists, tuples and dicts of those. All else must follow from
    the task and the attack's generator.
    """

    learned: ClassVar[tuple[str, ...]] = ()

    def state(self) -> dict[str, Any]:
        """What has been learned."""
        return {name: getattr(self, name) for name in self.learned}

    def restore(self, state: dict[str, Any]) -> None:
        """Take up what `state` returned."""
        for name in self.learned:
            setattr(self, name, state[name])


class Decoder(Stateful, ABC):
    """Reads outputs. Each of its `heads` gives every slot a score, which the engine learns to turn into odds.

    A score needs no particular scale, sign or shape, but its meaning should hold steady from call to call.
    `meanings` may say what each head's score is, in words that an explanation can use.
    """

    heads: tuple[str, ...]
    meanings: tuple[str, ...] = ()

    @abstractmethod
    def score(self, outputs: Outputs) -> Floats:
        """Scores by head, call and slot. A call's scores must not depend on any later call's output."""

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        """Take in settled calls: their outputs, and their bits by call and slot."""

    def describe(self, head: int) -> str:
        """What a head's score is, in words."""
        return self.meanings[head] if self.meanings else f"the {self.heads[head]} score"

    def expression(self, head: int) -> str | None:
        """A lone slot's score as plain numpy in the name `out`, if it can be written so."""
        return None

    def trim(self) -> None:
        """Drop the calls that are kept for later fits, so that `state` holds only what scoring needs."""


class Frozen(Decoder):
    """One head of a decoder. It learns nothing itself."""

    def __init__(self, source: Decoder, head: int) -> None:
        self.source, self.head, self.heads = source, head, (source.heads[head],)

    def score(self, outputs: Outputs) -> Floats:
        return np.asarray(self.source.score(outputs), float)[[self.head]]

    def describe(self, head: int) -> str:
        return self.source.describe(self.head)

    def expression(self, head: int) -> str | None:
        return self.source.expression(self.head)


class FunctionDecoder(Decoder):
    """A decoder made of a function from one output to a score for each slot."""

    def __init__(self, function: Callable[[Any], ArrayLike], slots: int) -> None:
        if not callable(function):
            raise refuse("a plan's decoder", "a function or a Decoder", function)
        self.function, self.slots = function, slots
        self.heads = (getattr(function, "__name__", type(function).__name__),)

    def score(self, outputs: Outputs) -> Floats:
        scores = np.zeros((1, len(outputs), self.slots))
        for call, output in enumerate(outputs):
            if not isinstance(output, Raised):
                given = np.ravel(np.asarray(self.function(output), float))
                if len(given) != self.slots:
                    raise UsageError(
                        f"a decoder must return {self.slots} scores, one a slot, got {len(given)}"
                    )
                scores[0, call] = given
        return scores
