"""The attacks made of scenes: a bet on one, and the shape of a search for those that are worth a bet.

A search stakes nothing. It plays trials, each some calls on one scene, and judges them by `contrast`.
"""

from abc import abstractmethod
from collections import deque
from collections.abc import Generator as Coroutine
from collections.abc import Iterable, Sequence
from copy import copy
from typing import Any, NamedTuple, Self, TypeVar

from numpy.random import Generator

from leakprint.scoring.decoder import Stateful
from leakprint.scoring.learner import Features
from leakprint.strategies.base import Attack, Plan
from leakprint.strategies.contrast import Observations
from leakprint.strategies.rows import RowStrategy
from leakprint.strategies.scene import Scene, total

T = TypeVar("T")
# The calls of exploring before a search with no lead is urgent: enough for the likeliest bets, and for the
# first bisections to end.
URGENT_FROM = 900


class SceneAttack(Attack):
    """Bets on one scene, and reads its slot from any kind of output. Any of its `names` selects it.

    One that is `screened` is left to the random search, if there is one, and so costs no learner.
    """

    scene: Scene

    def __init__(
        self,
        names: Sequence[str],
        strategy: RowStrategy,
        scene: Scene,
        weight: float = 1.0,
        screened: bool = False,
    ) -> None:
        self.name, self.aliases, self.strategy, self.scene = names[0], tuple(names[1:]), strategy, scene
        self.variant, self.weight, self.screened = strategy.describe(scene), weight, screened

    def plant(self, task: Any, rng: Generator) -> Plan | None:
        if (layout := self.strategy.layout(self.scene)) is None:
            return None
        rows = total(self.scene.moves)
        # A smaller group proves more of the same leak in a call, and a heavier user may show more.
        variants = [
            self.on(each, 1 + 2 * (each.group < self.scene.group) + (total(each.moves) > rows))
            for each in self.strategy.variants(self.scene)
        ]
        return Plan(layout, self.strategy.reader.decoders(layout), variants)

    def on(self, scene: Scene, weight: float = 1.0) -> "SceneAttack":
        """A bet on another scene, under the same name."""
        return SceneAttack((self.name,), self.strategy, scene, weight)


class Trial(Observations):
    """The calls that a search has had on a `scene`."""

    def __init__(self, scene: Scene, steps: int, features: Sequence[Features]) -> None:
        super().__init__(steps, features)
        self.scene = scene


class Request(NamedTuple):
    """So many `calls` on each of some scenes, half on either input.

    `features` are read beside the output's own numbers. With None, each scene has those of its reader.
    """

    scenes: Sequence[Scene]
    calls: int
    features: Sequence[Features] | None = None


# Part of a search. It yields a request, and is sent a trial for each of its scenes that fits the task. A
# scene that the last request had too keeps its calls, so to ask again is to learn more.
Steps = Coroutine[Request, list[Trial], T]


class Explorer(SceneAttack, Stateful):
    """A search that starts from its scene. The bets that it has `earned` wait there for the engine.

    For its next trials, `pace` multiplies its weight, and it may exceed its share until it has had
    `urgent` calls, once exploring has had `urgent_from`. A resumed audit starts `search` again, with what
    `learned` names.
    """

    pace, urgent, urgent_from = 1.0, 0, 0
    earned: Sequence[SceneAttack] = ()

    def start(self, starts: deque[Scene]) -> Self:
        """A copy for one audit, which may change as it learns. `starts` is the queue of scenes to screen."""
        return copy(self)

    @abstractmethod
    def search(self, rng: Generator) -> Steps[None]:
        """Ask for trials, for ever."""

    def bet_on(self, scenes: Iterable[Scene], weight: float = 1.0) -> None:
        """Have a bet on each of `scenes` join the audit."""
        self.earned = [*self.earned, *(self.on(scene, weight) for scene in scenes)]
