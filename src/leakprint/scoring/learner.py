"""The one decoder that reads any output and learns what in it follows the secret bits."""

import math
from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakprint.arrays import moderate
from leakprint.domains import Floats
from leakprint.referee.layout import Bits
from leakprint.scoring.correlation import Correlation
from leakprint.scoring.decoder import Decoder, Stateful
from leakprint.scoring.fields import Fields, find_fields
from leakprint.scoring.form import Form
from leakprint.scoring.heads import ClippedSum, Events, Head, Modes, Training, Value
from leakprint.scoring.linear import Aligned, Response, Spread
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.recent import RecentCalls, joined
from leakprint.scoring.screening import FEW_SLOTS, Batch, Moments
from leakprint.scoring.vocabulary import Vocabulary

# Beyond these many slots, learning the whole response, or cancelling one slot against another, costs more
# than it finds.
_MAX_REGRESSED, _MAX_WHITENED = 128, 1024
# So does a response with more weights than these: for up to `FEW_SLOTS` slots, and for more.
_MAX_WEIGHTS = (2**21, 2**19)
# The recent calls that are kept hold this many numbers, and more only as the calls in all multiply.
_MEMORY, _MEMORY_A_CALL, _MAX_MEMORY = 2**17, 16, 2**19
# Few columns need few calls, since the engine goes on refining the odds of each score.
_FEWEST_KEPT, _KEPT_A_COLUMN = 8, 2**12
# The calls at the first fit, for many slots and for one; they then double, up to the last.
_FIRST_FIT, _FIRST_LONE_FIT, _LAST_FIT = 4, 8, 2**17
# The engine's own bins learn most of what a single number says. So its fits start later and come seldom.
_FIRST_SCALAR_FIT, _SCALAR_GROWTH = 32, 4
# A fit on more columns than this is costly, so the calls grow by more before the next.
_WIDE, _WIDE_GROWTH = 512, 3
# The running sums start again at a fit while the recent calls are this share of them, so little is lost.
_MOSTLY_KEPT = 2 / 3
# The most cells in a table of calls by columns.
_MAX_CELLS = 2**22


@dataclass(frozen=True)
class Features:
    """Numbers that a task derives from each output, such as its sorted centres.

    `compute` gives an array by call and feature, with NaN for what is missing. With `per_slot` it gives one
    by call, slot and feature; the slots must then be alike, and share what they learn. A call's features
    must depend on that call's output alone. `words` say what they are, and `first` what the first one is.
    One that `bends`, as the log of a distance does, changes unevenly even where the output changes evenly.
    """

    words: str
    compute: Callable[[Outputs], Floats]
    per_slot: bool = False
    first: str = ""
    bends: bool = False

    @property
    def first_words(self) -> str:
        """What the first feature is."""
        return self.first or f"the first number of {self.words}"


class FirstNumber(Decoder):
    """The first number of the output or of some features, as it is. That is all of a scalar."""

    learned = ("scalar",)

    def __init__(self, features: Features | None = None) -> None:
        self.features, self.scalar = features, features is None
        self.heads = (features.first_words.removeprefix("the ") if features else "first number",)

    def score(self, outputs: Outputs) -> Floats:
        source = Outputs(outputs.shared(self.features.compute)) if self.features else outputs
        return moderate(source.numbers(1))[None]

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        if self.scalar and (outputs.stacked is None or outputs.stacked.ndim > 1):
            self.scalar = not any(isinstance(out, np.ndarray | tuple | dict | str | bytes) for out in outputs)

    def describe(self, head: int) -> str:
        if self.features:
            return self.features.first_words
        return "the output" if self.scalar else "the first number in the output"

    def expression(self, head: int) -> str | None:
        return "out" if self.scalar else None


class Joined(Decoder):
    """Several decoders as one, with all their heads."""

    def __init__(self, parts: Sequence[Decoder]) -> None:
        self.parts = parts
        self._sources = [(part, head) for part in parts for head in range(len(part.heads))]
        self.heads = tuple(part.heads[head] for part, head in self._sources)

    def score(self, outputs: Outputs) -> Floats:
        return np.concatenate([part.score(outputs) for part in self.parts])

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        for part in self.parts:
            part.learn(outputs, bits)

    def state(self) -> dict[str, Any]:
        return {"parts": [part.state() for part in self.parts]}

    def restore(self, state: dict[str, Any]) -> None:
        for part, learned in zip(self.parts, state["parts"], strict=True):
            part.restore(learned)

    def trim(self) -> None:
        for part in self.parts:
            part.trim()

    def describe(self, head: int) -> str:
        part, index = self._sources[head]
        return part.describe(index)

    def expression(self, head: int) -> str | None:
        part, index = self._sources[head]
        return part.expression(index)


class Trained(Decoder):
    """The heads that are fitted to settled calls, over one table of the outputs' fields and `features`.

    All are refitted together each time that the calls have doubled, from running sums and the
    recent calls. A head that has found nothing scores 0.
    """

    def __init__(
        self, slots: int, features: Sequence[Features] = (), directions: Floats | None = None
    ) -> None:
        self.slots, self.features, self.directions = slots, features, directions
        self.vocabulary, self.moments = Vocabulary(), Moments()
        self.recent = RecentCalls(_FIRST_FIT if slots > 1 else _FIRST_LONE_FIT)
        self._regresses = slots <= (_MAX_REGRESSED if directions is None else FEW_SLOTS)
        self._heads: list[Head] = []
        if directions is not None and directions.shape[1] > 1 and slots <= _MAX_WHITENED:
            self._heads += [Aligned(directions)]
        self._heads += [Value(slots)]
        self._heads += [Events()] if slots <= (FEW_SLOTS if directions is None else 1) else []
        self._heads += [Response()] if self._regresses else []
        self._heads += [Spread(), ClippedSum(), Modes()] if slots == 1 else []
        self.heads = tuple(head.name for head in self._heads)

    @property
    def _parts(self) -> list[Stateful]:
        return [self.vocabulary, self.moments, self.recent, *self._heads]

    def state(self) -> dict[str, Any]:
        return {"parts": [part.state() for part in self._parts]}

    def restore(self, state: dict[str, Any]) -> None:
        for part, learned in zip(self._parts, state["parts"], strict=True):
            part.restore(learned)

    def trim(self) -> None:
        self._catch_up()
        self.recent.take(0, max(self.recent.due, 2 * self.recent.calls))

    def fields(self, outputs: Outputs) -> Fields:
        """What is read of the outputs."""
        found = copy(outputs.shared(find_fields))
        found.arrays = dict(found.arrays)
        for each in self.features:
            found.arrays["feature", each.words, ""] = slice(None), outputs.shared(each.compute)
        return found

    def _batch(self, outputs: Outputs) -> Batch:
        return Batch(self.vocabulary, self.moments, self.vocabulary.table(outputs.shared(self.fields)))

    @property
    def _most_calls(self) -> int:
        return max(_MAX_CELLS // max(self.vocabulary.size, 1), _FEWEST_KEPT)

    def score(self, outputs: Outputs) -> Floats:
        self._catch_up()
        if len(outputs) > (most := self._most_calls):
            parts = (Outputs(outputs.values[start : start + most]) for start in range(0, len(outputs), most))
            return np.concatenate([self.score(part) for part in parts], axis=1)
        scores = np.empty((len(self.heads), len(outputs), self.slots))
        for target, head in zip(scores, self._heads, strict=True):
            target[:] = head.score(lambda: outputs.shared(self._batch, self.recent.calls))
        return scores

    @property
    def _room(self) -> int:
        """How many recent calls may be kept."""
        size = max(self.vocabulary.size, 1)
        memory = min(max(_MEMORY, _MEMORY_A_CALL * self.recent.calls), _MAX_MEMORY)
        return min(max(memory // max(size, self.slots), _FEWEST_KEPT), _KEPT_A_COLUMN * size)

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        self._catch_up()
        if self.recent.due == math.inf:
            return
        outputs = outputs.first(self._most_calls)
        grew = self.vocabulary.extend(outputs.shared(self.fields))
        outputs = outputs.first(self._most_calls)
        batch = self._batch(outputs) if grew else outputs.shared(self._batch, self.recent.calls)
        bits = bits[: len(outputs)]
        # While the next fit will find all the calls still kept, it can make the sums from them.
        if self.moments.calls and self.recent.due > self._room:
            self.moments.add(batch.z, bits)
        self.recent.add(self._room, batch.table, bits)

    def _catch_up(self) -> None:
        """Make the fit that is due. It waits until it is needed, since an attack's last fit never is."""
        calls, size = self.recent.calls, self.vocabulary.size
        scalar = size == self.slots == 1
        if size and calls >= max(self.recent.due, _FIRST_SCALAR_FIT * scalar):
            growth = _SCALAR_GROWTH if scalar else _WIDE_GROWTH if size > _WIDE else 2
            with np.errstate(all="ignore"):
                self._fit(math.inf if calls >= (self._room if scalar else _LAST_FIT) else calls * growth)

    def _fit(self, due: float) -> None:
        tables, parts = self.recent.take(self._room, due)
        table, bits = joined(tables, self.vocabulary.absent), np.concatenate(parts)
        del tables  # or a wide table would be held twice
        training = Training(self.vocabulary, self.moments, table, bits)
        # A column that had not varied, or had not come, gets into the sums only if they start again.
        if len(bits) >= _MOSTLY_KEPT * self.moments.calls and table.shape[1] > 1:
            self.moments.restart(table)
            if self._regresses and self.slots * table.shape[1] <= _MAX_WEIGHTS[self.slots > FEW_SLOTS]:
                self.moments.add(training.z, bits)
        # Where the output is just the vector that the directions describe, no slot has a value of its own.
        described = self.directions is not None and self.directions.shape[1] == len(self.vocabulary.amounts)
        for head in self._heads:
            if not (isinstance(head, Value) and described and self.slots > 1 and not self.features):
                head.fit(training)

    def describe(self, head: int) -> str:
        self._catch_up()
        return self._heads[head].describe(self.vocabulary)

    def expression(self, head: int) -> str | None:
        self._catch_up()
        return self._heads[head].expression(self.vocabulary) if self.slots == 1 else None


class Viewed(Joined):
    """Decoders that take some `features` for the whole output.

    If those are `per_slot`, each slot's are the output of a mechanism with one slot. So one call with m slots
    teaches as much as m calls with one.
    """

    def __init__(self, parts: Sequence[Decoder], slots: int, features: Features) -> None:
        super().__init__(parts)
        self.slots, self.features = slots, features
        self._pooled = slots if features.per_slot else 1
        first = [isinstance(part, FirstNumber) for part, _ in self._sources]
        self.heads = tuple(
            FirstNumber(features).heads[0] if is_first else f"{head} of {features.words}"
            for head, is_first in zip(self.heads, first, strict=True)
        )
        learned = f"a score learned from {features.words}"
        self.meanings = tuple(features.first_words if is_first else learned for is_first in first)

    def _view(self, outputs: Outputs) -> Outputs:
        values = outputs.shared(self.features.compute).reshape(len(outputs) * self._pooled, -1)
        return Outputs(values[:, 0] if values.shape[1] == 1 else values)

    def score(self, outputs: Outputs) -> Floats:
        return super().score(outputs.shared(self._view)).reshape(-1, len(outputs), self.slots)

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        super().learn(outputs.shared(self._view), bits.reshape(len(bits) * self._pooled, -1))

    def describe(self, head: int) -> str:
        return self.meanings[head]

    def expression(self, head: int) -> str | None:
        return None


class Learner(Joined):
    """Scores `slots` slots from every part of the output, and from the task's `features`.

    With `directions`, a slot's bit is expected to move the output's vector along its row of them, from
    `origin`. The heads that need no training come first, as the engine favours the first.
    """

    def __init__(
        self,
        slots: int,
        *,
        features: Sequence[Features] = (),
        directions: Floats | None = None,
        origin: Floats | float = 0.0,
    ) -> None:
        whole = [each for each in features if not each.per_slot]
        parts: list[Decoder] = [] if directions is None else [Correlation(directions, origin)]
        parts += [Viewed([FirstNumber(), Trained(1)], slots, each) for each in features if each.per_slot]
        if slots == 1:
            parts += [*map(FirstNumber, whole), *([FirstNumber()] if directions is None else [])]
        super().__init__([*parts, Trained(slots, whole, directions), *([Form()] if slots == 1 else [])])
