"""The search that bisects: for the count, size, place or value at which the output jumps."""

from collections.abc import Sequence

from numpy.random import Generator

from leakprint.strategies.contrast import effect_size, jumps
from leakprint.strategies.rows import PARTS, RowStrategy
from leakprint.strategies.scene import Scene
from leakprint.strategies.searches import Explorer, Request, Steps

# The calls on one part. Each new pass takes as many more, up to this many times the first.
_PART_CALLS, _MOST_REPEATS = 6, 24
# The z-score at which a jump is clear, the weight with which any bisection goes on from a clear one, and
# for how many calls it is then urgent.
_CLEAR, _HASTE, _URGENT = 2.5, 16, 256
# Parts whose best z-score is over this but not clear are tried again, up to this many times in all.
_FAINT, _MOST_TRIES = 0.6, 3
# Once a jump has been clear, one of the parts must hold it. So they get up to this many tries in any case.
_LED_TRIES = 6
# Its pace until the first trials, which show any gross jump; and how much slower it goes on from each jump
# that is not clear.
_FIRST_PACE, _SLOWING = 5.0, 0.7
# The weight of a bet where a pass has ended: if its last jump was clear, if an earlier was, and otherwise.
_CLEAR_WEIGHT, _LED_WEIGHT, _FAINT_WEIGHT = 4, 2, 0.5


class Sweep(Explorer):
    """Bisects a scene of many steps, down to the one step at which the output changes most.

    It goes on where no jump is clear, since from afar a staircase looks like a line. Then it starts again.
    A slope that is steeper than the claim has `allowed`, in deviations for each step, counts as a jump.
    """

    learned = ("passes",)
    pace = _FIRST_PACE

    def __init__(
        self, names: Sequence[str], strategy: RowStrategy, scene: Scene, weight: float, allowed: float
    ) -> None:
        super().__init__(names, strategy, scene, weight)
        self.variant, self.passes, self._allowed = f"bisection of {self.variant}", 0, allowed

    def search(self, rng: Generator) -> Steps[None]:
        while True:
            yield from self._bisect()
            self.passes += 1
            self.pace, self.urgent = 1 / (1 + self.passes) ** 2, 0

    def _bisect(self) -> Steps[None]:
        strategy, scene, led = self.strategy, self.scene, False
        calls, whole = _PART_CALLS * min(1 + self.passes, _MOST_REPEATS), strategy.layout(scene)
        # From afar a bend looks like a jump, so the features that bend wait for every second pass. The others
        # sit that pass out: any feature may mislead.
        features = strategy.reader.trial_features(whole) if whole else ()
        features = [each for each in features if each.bends == (self.passes % 2 == 1)]
        del whole  # or every sweep would hold a layout
        while True:
            for _ in range(_LED_TRIES if led else _MOST_TRIES):
                trials = yield Request(strategy.split(scene) or [scene], calls, features)
                scores = jumps(trials, chained=True, allowed=self._allowed)
                if scores.max() > _CLEAR or not (led or scores.max() > _FAINT):
                    break
            best, clear = trials[int(scores.argmax())], bool(scores.max() > _CLEAR)
            # Under noise a threshold is clear from afar, and fades as the parts get shorter.
            scene, led = best.scene, led or clear
            if not (led or any(map(effect_size, trials))):
                return
            if best.steps == 1 or not any(map(strategy.layout, strategy.split(scene))):
                break
            slower = _SLOWING * (self.pace if led else min(self.pace, 1))
            # A later pass mostly finds the same jump again, at several times the cost.
            haste = max(_HASTE / self.weight / (1 + self.passes) ** 2, (1 if self.passes else 2) * self.pace)
            self.pace, self.urgent = haste if clear else slower, _URGENT * clear
        # One step across a noisy threshold may show too little to lead.
        wider = [strategy.edited(scene, group=min(PARTS, strategy.largest_group))] * led
        weight = _CLEAR_WEIGHT if clear else _LED_WEIGHT if led else _FAINT_WEIGHT
        self.bet_on([*strategy.at_jump(scene), *wider], weight)
