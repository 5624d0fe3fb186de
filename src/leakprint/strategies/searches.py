"""The attacks made of scenes: a bet on one, and the searches that find which are worth a bet.

A search stakes nothing. It plays trials, each some calls on one scene, and judges them by `contrast`.
"""

from abc import abstractmethod
from collections import deque
from collections.abc import Sequence
from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator

from leakprint.referee.layout import Layout
from leakprint.scoring.learner import Features
from leakprint.strategies.base import Attack, Plan
from leakprint.strategies.climbing import Climb, legal_parts
from leakprint.strategies.contrast import Observations, effect_size, effect_sizes, jumps
from leakprint.strategies.rows import PARTS, RowStrategy
from leakprint.strategies.scene import Scene, total

# The calls on one part of a bisection, on a new scene, and on a scene that may be the best so far.
_PART_CALLS, _TRIAL_CALLS, _RETRIAL_CALLS = 10, 12, 24
# Each new pass of a bisection takes more calls on a part, up to this many times the first.
_MOST_REPEATS = 16
# The z-score at which a jump is clear, the weight with which any bisection goes on from a clear one, and
# for how many calls it is then urgent.
_CLEAR, _HASTE, _URGENT = 2.5, 16, 256
# Parts whose best z-score is over this but not clear are tried again, up to this many times in all.
_FAINT, _MOST_TRIES = 0.6, 3
# How much slower it goes on from each that is not.
_SLOWING = 0.7
# A scene earns a bet if it beats the best so far by this factor. The best fades by `_FADE` a trial, so that
# a lucky score does not shut out all later ones.
_BETTER, _FADE = 1.25, 0.98
# How much faster the random search goes while scenes of the table are still untried.
_STARTS_HASTE = 5
# About how far `effect_size` understates that of a retrial.
_UNDERSTATED = 0.4
# The trials before the first ascent, and from one to the next.
_FIRST_ASCENT, _BETWEEN_ASCENTS = 8, 32
# The most edits in a step of an ascent, and the calls on each.
_EDITS, _EDIT_CALLS = 20, 7
# An ascent takes a group whose effect is about this large. An edit must add this share to it, and this much.
_ASCENT_EFFECT, _GAIN, _MARGIN = 6, 0.1, 1.5
# A bet gains most on a group whose effect is about this large. Until it shows its size, it has this weight.
_BET_EFFECT, _FOUND_WEIGHT = 2, 5
# An ascent's group is at most this many times the amplified one.
_MOST_AMPLIFIED = 8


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
        variants = [
            self.on(scene, 1 + (total(scene.moves) > total(self.scene.moves)))  # a heavier user may show more
            for scene in self.strategy.variants(self.scene)
        ]
        return Plan(layout, self.strategy.reader.decoders(layout), variants)

    def on(self, scene: Scene, weight: float = 1.0) -> "SceneAttack":
        """A bet on another scene, under the same name."""
        return SceneAttack((self.name,), self.strategy, scene, weight)


class Trial(NamedTuple):
    """Some calls on a scene, with the features that are read beside the output's own numbers."""

    scene: Scene
    layout: Layout
    calls: int
    features: Sequence[Features]


class Explorer(SceneAttack):
    """A search that starts from its scene.

    For its next trials, `pace` multiplies its weight, and it may exceed its share until it has had
    `urgent` calls.
    """

    pace, urgent = 1.0, 0

    def start(self, starts: deque[Scene]) -> "Explorer":
        """A copy for one audit, which may change as it learns. `starts` is the queue of scenes to screen."""
        return copy(self)

    @abstractmethod
    def propose(self, rng: Generator) -> list[Trial]:
        """The trials that are to be judged together next. There is at least one."""

    @abstractmethod
    def observe(self, trials: Sequence[Trial], seen: Sequence[Observations]) -> list[SceneAttack]:
        """Take in what the last trials showed. Returns the bets that they have earned."""

    @abstractmethod
    def state(self) -> Any:
        """What it has learned, as plain data."""

    @abstractmethod
    def restore(self, state: Any) -> None:
        """Take up what `state` returned."""

    def _trial(self, scene: Scene, calls: int) -> Trial:
        layout = self.strategy.layout(scene)
        assert layout is not None
        return Trial(scene, layout, calls, self.strategy.reader.trial_features(layout))


class Sweep(Explorer):
    """Bisects a scene of many steps, down to the one step at which the output changes most.

    It goes on where no jump is clear, since from afar a staircase looks like a line. Then it starts again.
    """

    def __init__(
        self, names: Sequence[str], strategy: RowStrategy, scene: Scene, weight: float = 2.0
    ) -> None:
        super().__init__(names, strategy, scene, weight)
        self._led = False
        self._earlier: Sequence[Observations] = ()
        self.variant, self._current, self._passes = f"bisection of {self.variant}", scene, 0

    def propose(self, rng: Generator) -> list[Trial]:
        whole = self._trial(self.scene, _PART_CALLS * min(1 + self._passes, _MOST_REPEATS))
        if self._passes % 2:  # a feature that bends where the output does not would mislead every pass
            whole = whole._replace(features=())
        parts = legal_parts(self.strategy, self._current)
        return [whole._replace(scene=part, layout=layout) for part, layout in parts] or [whole]

    def observe(self, trials: Sequence[Trial], seen: Sequence[Observations]) -> list[SceneAttack]:
        for later, earlier in zip(seen, self._earlier, strict=False):
            later.extend(earlier)
        scores = jumps(seen)
        best = int(scores.argmax())
        if _FAINT < scores[best] <= _CLEAR and len(seen[best].bits) < _MOST_TRIES * trials[0].calls:
            self._earlier = seen
            return []
        self._earlier = ()
        self._current, clear = trials[best].scene, scores[best] > _CLEAR
        # Under noise a threshold is clear from afar, and fades as the parts get shorter.
        self._led |= bool(clear)
        self.pace = max(_HASTE / self.weight, 2 * self.pace) if clear else self.pace * _SLOWING
        self.urgent = _URGENT * bool(clear)
        shows = self._led or any(effect_size(each) for each in seen)
        if (
            shows
            and seen[best].steps > 1
            and any(map(self.strategy.layout, self.strategy.split(self._current)))
        ):
            return []
        found = self.strategy.at_jump(self._current) if shows else []
        if self._led:  # one step across a noisy threshold may show too little to lead
            found.append(self.strategy.edited(self._current, group=min(PARTS, self.strategy.largest_group)))
        weight = 4 if clear else 2 if self._led else 0.5
        self._current, self._passes, self._led = self.scene, self._passes + 1, False
        self.pace, self.urgent = 1 / (1 + self._passes) ** 2, 0
        return [self.on(scene, weight) for scene in found]

    def state(self) -> Any:
        return self._current.to_data(), self._passes

    def restore(self, state: Any) -> None:
        self._current, self._passes = Scene.from_data(state[0]), state[1]


class RandomSearch(Explorer):
    """Climbs on the effect size for each neighbour step, and bets on each scene that sets a record.

    A group shows a small effect in fewer calls, so half of the scenes are tried as one of `amplified` units.
    Bets are on `group` units, too. Chance seldom makes the one edit that a row needs. So at times the best
    scene gets a coordinate ascent: all its edits are tried side by side, for as long as one of them gains.
    """

    def __init__(
        self, strategy: RowStrategy, scene: Scene, weight: float, group: int, amplified: int
    ) -> None:
        super().__init__(("search",), strategy, scene, weight)
        self.variant, self._group, self._amplified = "", group, amplified
        self._climb, self._record, self._until_ascent = Climb(strategy), 0.0, _FIRST_ASCENT
        self._retrial: Scene | None = None
        self._ascent: list[Scene] = []  # the steps of one that is under way
        self._ascended: list[Scene] = []

    def start(self, starts: deque[Scene]) -> Explorer:
        fresh = copy(self)
        fresh._climb, fresh._ascended = Climb(self.strategy), []
        fresh._climb.starts = starts
        starts.appendleft(self.scene)
        return fresh

    def propose(self, rng: Generator) -> list[Trial]:
        if self._retrial is not None:
            return [self._trial(self._retrial, _RETRIAL_CALLS)]
        if self._until_ascent <= 0:
            self._until_ascent = _BETWEEN_ASCENTS
            self._begin_ascent()
        if self._ascent:
            return self._ascent_trials(self._ascent[-1], rng)
        scene = self.strategy.pinned((self._climb.propose(rng) or (self.scene,))[0])
        if scene.group == 1 and (not self._record or rng.random() < 0.5):
            scene = self._grown(scene, self._amplified)
        return [self._trial(scene, _TRIAL_CALLS)]

    def _grown(self, scene: Scene, group: int) -> Scene:
        """`scene` with this group, or a smaller one that fits."""
        while group > scene.group:
            if self.strategy.layout(grown := self.strategy.edited(scene, group=group)) is not None:
                return grown
            group //= 2
        return scene

    def _begin_ascent(self) -> None:
        for score, scene in [(0.0, self.scene), *self._climb.best][bool(self._ascended) :]:
            if (single := self.strategy.edited(scene, group=1)) not in self._ascended:
                most = min(_MOST_AMPLIFIED * self._amplified, self.strategy.largest_group // 2)
                group = min(_ASCENT_EFFECT / (min(score, self._record) or 1e-9), most)
                self._ascended.append(single)
                self._ascent = [self._grown(scene, int(group))]
                return

    def _ascent_trials(self, scene: Scene, rng: Generator) -> list[Trial]:
        edits = [each for each in dict.fromkeys(self.strategy.edits(scene, rng)) if each not in self._ascent]
        trials = [self._trial(scene, 2 * _EDIT_CALLS)]
        for edit in (edits[index] for index in rng.permutation(len(edits))[:_EDITS]):
            if (layout := self.strategy.layout(edit)) is not None:
                trials.append(Trial(edit, layout, _EDIT_CALLS, self.strategy.reader.trial_features(layout)))
        return trials

    def observe(self, trials: Sequence[Trial], seen: Sequence[Observations]) -> list[SceneAttack]:
        if self._ascent:
            return self._ascend(trials, seen)
        scene, score = trials[0].scene, effect_size(seen[0]) / seen[0].steps
        again, self._retrial, self._record = self._retrial is not None, None, self._record * _FADE
        self._climb.observe(scene, score)
        self.pace, self._until_ascent = _STARTS_HASTE if self._climb.starts else 1, self._until_ascent - 1
        if not again or score <= _BETTER * self._record:
            self._retrial = scene if not again and score > self._record else None
            return []
        self._record = score + _UNDERSTATED / seen[0].steps
        return self._bets(scene, score)

    def _ascend(self, trials: Sequence[Trial], seen: Sequence[Observations]) -> list[SceneAttack]:
        steps = np.array([each.steps for each in seen])
        effects = effect_sizes(seen) / steps
        best = int((effects - _MARGIN / steps).argmax())
        if effects[best] - _MARGIN / steps[best] > (1 + _GAIN) * effects[0]:
            self._ascent = [*self._ascent, trials[best].scene]
            return []
        path, self._ascent = self._ascent, []
        if len(path) == 1:
            return []
        self._ascended.append(self.strategy.edited(path[-1], group=1))
        self._climb.observe(path[-1], float(effects[0]))
        return self._bets(path[-1], float(effects[0]))

    def _bets(self, scene: Scene, score: float) -> list[SceneAttack]:
        scenes = self.strategy.at_jump(self.strategy.edited(scene, group=self._group))
        if (group := min(int(_BET_EFFECT / max(score, 1e-9)), self._amplified)) > self._group:
            scenes.append(self.strategy.edited(scene, group=group))
        return [self.on(each, _FOUND_WEIGHT) for each in scenes]

    def state(self) -> Any:
        best = [(score, scene.to_data()) for score, scene in self._climb.best]
        return self._record, self._until_ascent, len(self._climb.starts), best

    def restore(self, state: Any) -> None:
        self._record, self._until_ascent, left, best = state
        while len(self._climb.starts) > left:
            self._climb.starts.popleft()
        self._climb.best = [(score, Scene.from_data(data)) for score, data in best]
