"""The arm of a search, which stakes nothing and plays another layout from one round to the next."""

from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.engine.arm import Arm
from leakprint.referee.game import Admitted, Referee
from leakprint.referee.layout import Inputs
from leakprint.scoring.outputs import Outputs
from leakprint.strategies.base import Attack, Plan
from leakprint.strategies.contrast import in_turn
from leakprint.strategies.scene import Scene
from leakprint.strategies.searches import Explorer, Request, Steps, Trial


@dataclass
class _Playing:
    """A trial with its layout, the calls that it has been `issued`, and those that are still `due`."""

    trial: Trial
    admitted: Admitted
    issued: int = 0
    due: int = 0


class TrialArm(Arm):
    """Plays the trials that `explorer` asks for. `admitted` is the layout of its oldest open round.

    `begun` says that it has trials which are not yet judged.
    """

    decoder = "none"

    def __init__(self, explorer: Explorer, plan: Plan, referee: Referee, rng: np.random.Generator) -> None:
        super().__init__(explorer, plan, referee)
        self.explorer, self.begun, self._seed = explorer, False, int(rng.integers(2**63))
        self._search: Steps[None] | None = None
        self._request = Request((), 0)
        self._playing: dict[Scene, _Playing] = {}
        self._open: deque[_Playing] = deque()

    def wanted(self, referee: Referee) -> int:
        """The calls that its next trial needs, or 0 while it waits for the outputs of its last."""
        if self._search is None:  # not before it has been restored
            self._search = self.explorer.search(np.random.default_rng([self._seed, self.calls]))
            self._request = next(self._search)
        if not self.begun:
            self._playing = self._laid_out(self._request.scenes, referee)
            self._playing, self.begun = self._playing or self._laid_out([self.explorer.scene], referee), True
            for playing in self._playing.values():
                playing.due = self._request.calls
        return max(0, *(playing.due for playing in self._playing.values()))

    def _laid_out(self, scenes: Sequence[Scene], referee: Referee) -> dict[Scene, _Playing]:
        strategy, features, found = self.explorer.strategy, self._request.features, {}
        for scene in scenes:
            if scene in self._playing:
                found[scene] = self._playing[scene]
            elif (layout := strategy.layout(scene)) is not None:
                admitted = referee.admit(layout)
                own = strategy.reader.trial_features(layout) if features is None else features
                found[scene] = _Playing(Trial(scene, admitted.steps, own), admitted)
        return found

    @property
    def waiting(self) -> bool:
        """Whether it can do nothing useful until its open rounds are settled."""
        return self.begun and all(playing.due <= 0 for playing in self._playing.values())

    def open(self, referee: Referee, calls: int) -> Inputs:
        self.wanted(referee)
        self._open.append(playing := max(self._playing.values(), key=lambda each: each.due))
        bits = in_turn(playing.issued, calls)
        playing.issued, playing.due = playing.issued + calls, playing.due - calls
        self.admitted = self._open[0].admitted
        return referee.open_unstaked(playing.admitted, bits)

    def forfeit(self) -> None:
        self._open.popleft().due += 1

    def play(self, referee: Referee, outputs: Outputs) -> tuple[Floats, float]:
        nothing = np.zeros((len(outputs), 1), np.intp)
        bits, gains = referee.settle(nothing > 0, nothing)
        self._open.popleft().trial.add(outputs, bits)
        if self._open:
            self.admitted = self._open[0].admitted
        return gains, 0.0

    @property
    def chooses(self) -> bool:
        return True

    def choose(self) -> Sequence[Attack] | None:
        if self._open or not self.waiting or self._search is None:
            return None
        self._request = self._search.send([playing.trial for playing in self._playing.values()])
        self._playing = {
            scene: each for scene, each in self._playing.items() if scene in self._request.scenes
        }
        earned, self.explorer.earned, self.begun = self.explorer.earned, (), False
        return earned

    def perfect(self, referee: Referee) -> Floats:
        return np.zeros(len(referee.ledger.grid))

    def state(self) -> dict[str, Any]:
        return super().state() | {"explorer": self.explorer.state()}

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.explorer.restore(state["explorer"])
