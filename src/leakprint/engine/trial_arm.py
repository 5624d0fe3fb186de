"""The arm of a search, which stakes nothing and plays another layout from one round to the next."""

from collections import deque
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.engine.arm import Arm
from leakprint.referee.game import Admitted, Referee
from leakprint.referee.layout import Inputs
from leakprint.scoring.outputs import Outputs
from leakprint.strategies.base import Attack, Plan
from leakprint.strategies.contrast import Observations
from leakprint.strategies.searches import Explorer, Trial


class TrialArm(Arm):
    """Plays the trials that `explorer` proposes. `admitted` is the layout of its oldest open round."""

    decoder = "none"

    def __init__(self, explorer: Explorer, plan: Plan, referee: Referee, rng: np.random.Generator) -> None:
        super().__init__(explorer, plan, referee)
        self.explorer, self._seed = explorer, int(rng.integers(2**63))
        self._trials: list[Trial] = []
        self._seen: list[tuple[Admitted, Observations]] = []
        self._due: list[int] = []  # the calls that each trial still needs
        self._open: deque[int] = deque()

    def wanted(self, referee: Referee) -> int:
        """The calls that its next trial needs, or 0 while it waits for the outputs of its last."""
        if not self._trials:
            self._trials = self.explorer.propose(np.random.default_rng([self._seed, self.calls]))
            admitted = [referee.admit(trial.layout) for trial in self._trials]
            pairs = zip(admitted, self._trials, strict=True)
            self._seen = [(each, Observations(each.steps, trial.features)) for each, trial in pairs]
            self._due = [trial.calls for trial in self._trials]
        return max(0, *self._due)

    @property
    def begun(self) -> bool:
        """Whether it has trials that are not yet judged."""
        return bool(self._trials)

    @property
    def waiting(self) -> bool:
        """Whether it can do nothing useful until its open rounds are settled."""
        return self.begun and max(self._due) <= 0

    def open(self, referee: Referee, calls: int) -> Inputs:
        self.wanted(referee)
        self._open.append(trial := int(np.argmax(self._due)))
        self._due[trial] -= calls
        self.admitted = self._seen[self._open[0]][0]
        return referee.open(self._seen[trial][0], None, calls)

    def forfeit(self) -> None:
        self._due[self._open.popleft()] += 1

    def play(self, referee: Referee, outputs: Outputs) -> tuple[Floats, float]:
        nothing = np.zeros((len(outputs), 1), np.intp)
        bits, gains = referee.settle(nothing > 0, nothing)
        self._seen[self._open.popleft()][1].add(outputs, bits)
        if self._open:
            self.admitted = self._seen[self._open[0]][0]
        return gains, 0.0

    @property
    def chooses(self) -> bool:
        return True

    def choose(self) -> list[Attack] | None:
        if self._open or not self.waiting:
            return None
        trials, seen = self._trials, [seen for _, seen in self._seen]
        self._trials, self._seen = [], []
        return list(self.explorer.observe(trials, seen))

    def perfect(self, referee: Referee) -> Floats:
        return np.zeros(len(referee.ledger.grid))

    def state(self) -> dict[str, Any]:
        return super().state() | {"explorer": self.explorer.state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.explorer.restore(state["explorer"])
