"""The strategy for exact answers to queries: which of them move, which way, and from where."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from leakprint.claims import Claim
from leakprint.domains import Box
from leakprint.referee.layout import FIXED, Layout
from leakprint.referee.queries import QuerySpace
from leakprint.referee.rows import RowSpace
from leakprint.strategies.base import Attack, Plan, Recipe, natural_group, nearby_groups
from leakprint.strategies.palette import EDGES, is_constant
from leakprint.strategies.readers.answers import AnswerReader
from leakprint.strategies.rows import PARTS, RowStrategy, log_uniform, pick
from leakprint.strategies.scene import Move, Point, Run, Scene, total
from leakprint.strategies.searches import SceneAttack

_MAX_SLOTS, _MAX_GROUP = 4096, 1024
# How far answers go where the task sets no bound, in sensitivities. The referee joins 2^40 steps at most.
_FAR = 2**38
# A slot in each answer proves most in a call, but its learner needs some calls before it shows anything.
_CANARIES_WEIGHT = 8
# The weight of the patterns that show most faults: all answers rise, or they rise and fall in turn.
_LIKELY_WEIGHT = 2
# A selection may leak in its tail alone, and show too little for a bet to start until a group has this loss.
_SELECTION_LOSS = 2.6
# Most mechanisms treat all answers alike, so moves from other values than 0 weigh little.
_SIDE_WEIGHT = 0.25
# Answers, in sensitivities, that are screened besides 0. Code rounds or suppresses small counts.
_COUNTS = (*range(2, 11), 1000, -1000)
# How far, in sensitivities, answers lie below those that compete.
_FAR_BELOW = 128


class QueryStrategy(RowStrategy):
    """Answers are rows of one column, in a fixed number. A group moves the same answers that many steps."""

    symmetric = False

    def __init__(self, space: QuerySpace) -> None:
        self.queries, self.unit = space, space.sensitivity
        self.origin, count = min(max(0.0, space.low), space.high), space.count or 1
        far = min(_FAR * self.unit, 2**52 if space.integer else 1e100)
        low, high = (
            end if math.isfinite(end) else self.origin + math.copysign(far, end)
            for end in (space.low, space.high)
        )
        if space.integer:
            low, high = int(max(low, -(2**52))), int(min(high, 2**52))
        box = Box(low, high, integer=space.integer)
        super().__init__(RowSpace(box, "replace", count, count, np.empty((0, 1))), AnswerReader(None))
        self.space, self.low, self.high = space, low, high
        self.largest_group = max(1, int(min((high - low) / self.unit, _MAX_GROUP)))

    def scene(
        self,
        moves: Sequence[Move],
        crowd: Sequence[Run],
        group: int = 1,
        size: int | None = None,
        **rest: Any,
    ) -> Scene:
        """The scene in which answers go from `zero` toward `one`, as far as one neighbour step allows."""
        stride = self._stride(total(moves))
        steps = []
        for move in moves:
            start, end = map(self._value, (move.zero, move.one))
            size_ = min(abs(end - start), stride)
            steps.append(self._step(start - size_ * (end < start), size_, end > start, move.rows))
        return super().scene(steps, crowd, group, **rest)

    def moving_rows(self, moves: Sequence[Move], group: int) -> int:
        return total(moves)

    def _stride(self, movers: int) -> float:
        """How far each of so many answers may move in one step."""
        if movers <= 1 or self.queries.norm == math.inf:
            return self.unit
        stride = self.unit / movers ** (1 / self.queries.norm)
        return math.floor(stride) if self.queries.integer else float(stride * (1 - 2**-50))

    def _value(self, point: Point | None) -> float:
        return float(point[0]) if point and is_constant(point) else self.origin

    def _step(self, low: float, size: float, rises: bool, rows: int, group: int = 1) -> Move:
        """A move between `low` and `group` times `size` above it, pushed back inside the bounds."""
        low = min(max(low, self.low), self.high)
        # On this grid every sum below is exact, with room for the referee's chain.
        grid = 1 if self.queries.integer else math.ulp((abs(low) + group * size) * (4 if group > 1 else 1))
        first, last = float(np.ceil(self.low / grid) * grid), float(np.floor(self.high / grid) * grid)
        size = min(size // grid * grid * group, last - first)
        low = float(min(max(round(low / grid) * grid, first), last - size))
        ends = (low,), (low + size,)
        return Move(ends[not rises], ends[rises], rows)

    def _stretched(self, scene: Scene) -> Scene:
        """The same inputs, with the group's steps in the moves."""
        if scene.group == 1:
            return scene
        ends = [(self._value(move.zero), self._value(move.one), move.rows) for move in scene.moves]
        moves = [self._step(min(a, b), abs(b - a), b > a, rows, scene.group) for a, b, rows in ends]
        return replace(scene, moves=tuple(moves), group=1)

    def layout(self, scene: Scene) -> Layout | None:
        layout = super().layout(self._stretched(scene))
        return layout and Layout(layout.values.ravel(), layout.zero, layout.one, layout.slots)

    def split(self, scene: Scene) -> list[Scene]:
        """Cuts the range of values, by orders of magnitude while it spans several, and then the answers."""
        scene = self._stretched(scene)
        move = scene.moves[0]
        ends = [self._value(point) / self.unit for point in (move.zero, move.one)]
        if len(scene.moves) > 1 or abs(ends[1] - ends[0]) < 1.5:
            return super().split(scene)
        cuts = np.sinh(np.linspace(*np.arcsinh(ends), PARTS + 1))[1:-1]  # type: ignore[call-overload]
        inner = [
            self.palette.valued(cut) for cut in np.rint(cuts.clip(min(ends) + 1, max(ends) - 1)) * self.unit
        ]
        points = dict.fromkeys([move.zero, *inner, move.one])
        parts = [replace(scene, moves=(Move(*pair, move.rows),)) for pair in pairwise(points)]
        return parts if len(parts) > 1 else super().split(scene)

    def pattern(self, start: float, rising: int, falling: int = 0, behind: float = 0, **rest: Any) -> Scene:
        """Some answers rise from `start`, after some that fall. All others are `behind` steps higher."""
        stride, top = self._stride(rising + falling), start + behind * self.unit
        moves = [self._step(top, stride, False, falling), self._step(start, stride, True, rising)]
        return super().scene(moves, [Run(self.palette.valued(top), 1)], **rest)

    def patterns(self, start: float, group: int = 1) -> list[Scene]:
        """The ways in which answers may move together, the likeliest to show a fault first."""
        count, move = self.rows, partial(self.pattern, start, group=group)
        half = count // 2
        scenes = [move(count), move(1), move(1, place=count)]
        if self.queries.monotone:
            return [move(half), *scenes] if count > 3 else scenes
        splits = [move(count - falling, falling) for falling in (count - 1, half, 1)]
        return [*splits, *scenes, move(count - half, half, mixed=True)] if count > 1 else scenes[:1]

    def variants(self, scene: Scene) -> list[Scene]:
        """Another size of group, another share of answers that fall, and a head start for those."""
        scenes = [replace(scene, group=group) for group in nearby_groups(scene.group, self.largest_group)]
        start, rising, falling, behind = self._pattern_of(scene)
        if self.rows > 1 and (falling or rising == 1):
            shift = max(1, min(rising, falling) // 4) * (falling > 0)
            shapes = [(rising + by, falling - by, behind) for by in (-shift, shift) if -rising < by < falling]
            shapes.append((rising, falling, 2 * behind or 2 * scene.group))
            scenes += [self.pattern(start, *shape, **self._arrangement(scene)) for shape in shapes]
        return scenes

    def _pattern_of(self, scene: Scene) -> tuple[float, int, int, float]:
        lows = [min(self._value(move.zero), self._value(move.one)) for move in scene.moves]
        top = self._value(scene.crowd[0].point) if scene.crowd else lows[0]
        behind = max(0, round((top - lows[-1]) / self.unit))
        return lows[-1], scene.moves[-1].rows, total(scene.moves[:-1]), behind

    @staticmethod
    def _arrangement(scene: Scene) -> dict[str, Any]:
        return {"group": scene.group, "place": scene.place, "mixed": scene.mixed}

    def edits(self, scene: Scene, rng: Generator) -> list[Scene]:
        """Another pattern, with the same group."""
        return [each for each in self.variants(scene) if each.group == scene.group]

    def duel(self, start: float, group: int = 1) -> Scene:
        """One answer rises past another, and the rest are too far below for a selection to pick them."""
        stride = self._stride(1 if self.queries.monotone else 2)
        start = min(start + _FAR_BELOW * self.unit, self.high - group * stride)
        falling = self._step(start, stride, False, int(not self.queries.monotone))
        rival = Run(self.palette.valued(start + stride), 1 - falling.rows)
        rest = Run(self.palette.valued(start - _FAR_BELOW * self.unit, within=True), self.rows - 2)
        return Scene((rival, rest), (falling, self._step(start, stride, True, 1)), group=group).tidy()

    def at_jump(self, scene: Scene) -> list[Scene]:
        """That step, and the first patterns from the same value."""
        return [scene, *self.patterns(self._pattern_of(scene)[0])[:2]]

    def draw(self, rng: Generator) -> Scene:
        """A lone answer moves among any others, or several move together from any value."""
        scene = super().draw(rng)
        return scene if rng.random() < 0.5 else self._draw_pattern(self._pattern_of(scene)[0], scene, rng)

    def mutate(self, scene: Scene, rng: Generator) -> Scene:
        """`scene` with one random change, which may be of its pattern or of the value that it starts from."""
        start, *shape = self._pattern_of(scene)
        match pick(rng, ["rows", "pattern", "start"]):
            case "pattern":
                return self._draw_pattern(start, scene, rng)
            case "start":
                shift = pick(rng, [-1, 1]) * self.unit * pick(rng, [rng.random(), log_uniform(rng, 1024)])
                return self.pattern(start + shift, *shape, **self._arrangement(scene))  # type: ignore[arg-type]
        return super().mutate(scene, rng)

    def _draw_pattern(self, start: float, scene: Scene, rng: Generator) -> Scene:
        movers = pick(rng, [self.rows, log_uniform(rng, self.rows)])
        falling = 0 if self.queries.monotone else int(rng.integers(movers))
        behind = pick(rng, [0, log_uniform(rng, 16)])
        return self.pattern(start, movers - falling, falling, behind, **self._arrangement(scene))

    def attacks(self, claim: Claim) -> Iterator[Attack]:
        """The attacks that answers have and rows do not, likeliest first."""
        count, origin, unit, space = self.rows, self.origin, self.unit, self.queries
        group = min(natural_group(claim), self.largest_group)
        together = count > 1 and (space.norm == math.inf or (space.norm == 2 and not space.integer))
        movers, shift = count if together else 1, partial(SceneAttack, ("shift",), self)
        first: list[Attack] = [shift(self.pattern(origin, movers, group=group), _LIKELY_WEIGHT)]
        if count > 1:
            first.insert(space.norm == math.inf, self._canaries(group, _CANARIES_WEIGHT))
        yield from first
        opposed = together and not space.monotone
        if opposed:
            in_turn = self.pattern(origin, count - count // 2, count // 2, group=group, mixed=True)
            yield shift(in_turn, _LIKELY_WEIGHT)
        yield from (shift(scene, 1 if together else 0.5) for scene in self.patterns(origin, group))
        # A group hides what the first step alone does.
        yield shift(self.pattern(origin, movers))
        if opposed:
            yield shift(self.pattern(origin, 1, count - 1))
        if together:
            large = min(natural_group(claim, _SELECTION_LOSS), self.largest_group)
            yield shift(self.pattern(origin, count, group=large), _LIKELY_WEIGHT)
        if count > 2:
            yield shift(self.duel(origin, group))
        sides = [self.pattern(start, movers) for start in (origin - unit, origin + unit)]
        sides += [self.pattern(end, movers) for end in (space.low, space.high) if math.isfinite(end)]
        if not space.integer:
            # Noise on a grid leaves a fraction in view, and rounding turns a small move into a whole one.
            sides.append(self._fraction())
            edges = (math.floor(origin) + edge - self._stride(count) / 2 for edge in (0.5, 1))
            sides += [self.pattern(edge, count) for edge in edges]
        yield from (shift(scene, _SIDE_WEIGHT) for scene in sides)
        yield from (shift(scene, screened=True) for scene in self.own_scenes())

    def own_scenes(self) -> list[Scene]:
        """Each pattern from 0, and the first from further off and at the edges of machine numbers."""
        starts = [*(count * self.unit for count in _COUNTS), *EDGES, *(-edge - 2 for edge in EDGES)]
        starts += [way * 2**52 * self.unit for way in (-1, 1)]  # the last floats that can take a step
        movers = self.rows if self.queries.norm == math.inf else 1
        scenes = self.patterns(self.origin) + [self.pattern(start, movers) for start in starts]
        return scenes if self.queries.integer else [*scenes[:6], self._fraction(), *scenes[6:]]

    def _fraction(self) -> Scene:
        """One answer moves by a part of a step, which noise on a grid leaves in view."""
        start = (self.origin,)
        return self.scene([Move(start, (self.origin + 0.618 * self.unit,))], [Run(start, 1)])

    def own_sweeps(self) -> list[Scene]:
        """All answers go up from 0, or down; or each in turn goes one step."""
        far, start = _FAR * self.unit / self.rows, (self.origin,)
        ends = [self.palette.valued(self.origin + way) for way in (far, -far, self.unit)]
        return [
            Scene((), (Move(start, end, self.rows),)) for end in ends[: 2 + (self.rows > 1)] if end != start
        ]

    def _canaries(self, group: int, weight: float = 1) -> Attack:
        def plant(task: Any, rng: Generator, group: int) -> Plan | None:
            move = self._step(self.origin, self.unit, True, 1, group)
            moves = np.zeros(self.rows, int)
            moves[np.linspace(0, self.rows - 1, min(self.rows, _MAX_SLOTS)).round().astype(int)] = 1
            slots = np.where(moves, np.cumsum(moves) - 1, FIXED)
            layout = Layout([self._value(move.zero), self._value(move.one)], 0 * moves, moves, slots)
            variants = [self._canaries(size) for size in nearby_groups(group, self.largest_group)]
            return Plan(layout, self.reader.decoders(layout), variants) if layout.differs.any() else None

        return Recipe("canaries", plant, weight=weight, group=group)
