"""The recent calls, kept for whatever is refitted as the calls multiply."""

from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.scoring.decoder import Stateful


class RecentCalls(Stateful):
    """Counts `calls`, and keeps in `parts` those just before the next fit, which is `due` at that many."""

    learned = ("calls", "due", "parts")

    def __init__(self, due: float) -> None:
        self.calls, self.due = 0, due
        self.parts: list[tuple[Any, ...]] = []

    def add(self, room: int, *arrays: Any) -> None:
        """Take in a round, as arrays by call, to keep `room` calls at most."""
        self.calls += len(arrays[0])
        if self.calls + room > self.due:
            self.parts = [*self.parts, tuple(array[-room:].copy() for array in arrays)]
            while sum(len(part[0]) for part in self.parts[1:]) >= room:
                del self.parts[0]

    def take(self, room: int, due: float) -> list[tuple[Any, ...]]:
        """The parts of each array, for a fit. The next fit is at `due` calls."""
        parts, self.due = list(zip(*self.parts, strict=True)), due
        if due - self.calls >= room:
            self.parts = []
        return parts


def joined(parts: tuple[Floats, ...], filler: Floats) -> Floats:
    """Tables one below another. A narrow one is filled out from `filler`, a row of the full width."""
    table, row = np.empty((sum(map(len, parts)), len(filler))), 0
    for part in parts:
        block, row = table[row : row + len(part)], row + len(part)
        block[:, : part.shape[1]], block[:, part.shape[1] :] = part, filler[part.shape[1] :]
    return table
