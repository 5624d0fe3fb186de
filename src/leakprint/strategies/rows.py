"""The strategy for inputs that are rows of a domain."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.random import Generator

from leakprint.domains import Floats
from leakprint.errors import UsageError
from leakprint.referee.layout import ABSENT, FIXED, Indices, Layout, Space
from leakprint.referee.rows import RowSpace, blanks
from leakprint.referee.users import UserSpace
from leakprint.strategies.base import nearby_groups
from leakprint.strategies.palette import PATTERNS, SPECIAL, Palette, compact, is_constant
from leakprint.strategies.planting import free_rows, with_users
from leakprint.strategies.readers.base import Reader
from leakprint.strategies.scene import Move, Point, Run, Scene, between, total
from leakprint.strategies.simplifying import simpler

# Four parts cost as many calls as two halvings, and their median tells a jump from a steady slope.
PARTS = 4
# Code rounds sizes to batches, blocks and decimal numbers.
_ROUND_SIZES = (2, 8, 10, 16, 32, 50, 64, 100, 128, 256, 1000, 1024)
# The columns and labels that a row's edits try at a time, and the factors by which they scale it.
_EDITED, _SCALES = 8, (2, 1 / 2, 1 / 8, 1 / 64)


class RowStrategy:
    """Scenes among the datasets of `space`, whose outputs `reader` reads. They have up to `k` clusters."""

    # Whether a move may be as long as the domain, so that it and its reverse are the same two inputs.
    symmetric = True

    def __init__(self, space: RowSpace, reader: Reader, k: int = 1) -> None:
        self.space: Space = space
        self.reader, self.palette = reader, Palette(space.domain, space.rows, k)
        self.neighbors, self.rows, self.fewest_rows = space.neighbors, space.rows, space.min_rows
        self.largest_group = free_rows(space)
        self.most_per_user = min(
            space.max_rows_per_user if isinstance(space, UserSpace) else 1, free_rows(space)
        )

    def scene(
        self,
        moves: Sequence[Move],
        crowd: Sequence[Run],
        group: int = 1,
        size: int | None = None,
        **rest: Any,
    ) -> Scene:
        """The scene of `size` rows, or else of all, whose crowd has runs in the proportions of `crowd`.

        Equal shares get equal runs, so rows that are left over go to the middle of the domain, unless
        the moving row does: it would no longer be alone there.
        """
        if self.neighbors != "replace":
            moves = [move._replace(zero=None) for move in moves]
        moving = self.moving_rows(moves, group)
        others = min(max((size or self.rows) - moving, self.fewest_rows), self.rows - moving)
        runs = [run._replace(rows=run.rows * others // max(total(crowd), 1)) for run in crowd]
        middle = self.palette.point("middle")
        hidden = bool(runs) and any(move.one == middle for move in moves)
        spare = Run(runs[0].point if hidden else middle, others - total(runs))
        return Scene((*runs, spare), tuple(moves), group=group, **rest).tidy()

    def moving_rows(self, moves: Sequence[Move], group: int) -> int:
        """The rows that a group takes up."""
        return total(moves) * group

    def edited(self, scene: Scene, **changes: Any) -> Scene:
        """`scene` with other arguments to `self.scene`. A full input stays full; others keep their crowd."""
        *runs, last = scene.crowd or [Run(None, 0)]
        # Rows that were left over must not become a share, or it would grow with every edit.
        spare = last.rows < len(runs) and last.point == self.palette.point("middle")
        fields = vars(scene) | ({"crowd": runs} if spare else {}) | changes
        if total(scene.crowd) + self.moving_rows(scene.moves, scene.group) < self.rows:
            fields.setdefault("size", total(scene.crowd) + self.moving_rows(fields["moves"], fields["group"]))
        return self.scene(**fields)

    def layout(self, scene: Scene) -> Layout | None:
        """The legal layout whose one slot picks one of the scene's inputs. None if there is none."""
        if not 0 < total(scene.moves) * scene.group <= self.rows - total(scene.crowd):
            return None
        try:
            layout = self._laid_out(scene)
            self.space.steps(layout)
        except UsageError:
            return None
        return layout if layout.differs.any() else None

    def _laid_out(self, scene: Scene) -> Layout:
        tables: list[Floats] = []
        offsets = [0]

        def take(run: Run, positions: Indices) -> Indices:
            if run.point is None and self.neighbors == "add-remove":
                return np.full(len(positions), ABSENT)
            rows, index = self.palette.rows(run.point or (0.0,), positions, scene.seed)
            if run.centre is not None:
                centre = self.palette.levels(run.centre)
                rows = self.palette.fitted(centre + run.scale * (rows - centre))
            tables.append(rows)
            offsets.append(offsets[-1] + len(rows))
            return offsets[-2] + index

        moving, others = total(scene.moves) * scene.group, total(scene.crowd)
        zero, one, slots, users = np.zeros((4, moving + others), np.intp)
        slots[:], users[:], keys = FIXED, scene.group + np.arange(len(users)), np.zeros(len(users))
        shared, start = np.append(np.arange(scene.place), np.arange(scene.place, others) + moving), 0
        for run in scene.crowd:
            at, start = shared[start : start + run.rows], start + run.rows
            zero[at] = one[at] = take(run, at)
            keys[at] = (np.arange(run.rows) + 1) / run.rows  # so that a spare row breaks no rhythm
        start = scene.place
        for move in scene.moves:
            turns = np.arange(move.rows * scene.group)
            at, start = start + turns, start + len(turns)
            zero[at] = one[at] = take(Run(move.one, 0), at)
            keys[at] = (turns + scene.apart / 2) / len(turns)
            if move.zero != move.one:
                zero[at], slots[at], users[at] = take(Run(move.zero, 0), at), 0, turns // move.rows
        order = np.arange(len(slots))
        if scene.mixed or scene.apart:
            shuffled = order.copy() if total(scene.moves) > 1 or scene.apart else shared
            order[shuffled] = shuffled[keys[shuffled].argsort(kind="stable")]
        named = users[order] if scene.group > 1 else None
        return with_users(self.space, np.concatenate(tables), zero[order], one[order], slots[order], named)

    def scene_of(self, layout: Layout) -> Scene:
        """The scene of any legal layout with one slot. Each row of its crowd gets a user of its own."""
        values = layout.values.reshape(len(layout.values), -1)[:, : len(self.palette.low)]
        blank = blanks(np.ascontiguousarray(values)) & (self.neighbors == "zero-out")
        points = [*(None if gone else compact(row) for row, gone in zip(values, blank, strict=True)), None]
        starts = np.flatnonzero(np.diff(layout.zero, prepend=-2) | np.diff(layout.one, prepend=-2)).tolist()
        runs = [
            Move(points[layout.zero[start]], points[layout.one[start]], stop - start)
            for start, stop in pairwise([*starts, len(layout.slots)])
        ]
        first, last = np.flatnonzero(layout.differs)[[0, -1]].tolist()
        crowd = [Run(run.one, run.rows) for run in (*between(runs, 0, first), *between(runs, last + 1))]
        return Scene(tuple(crowd), between(runs, first, last + 1), first).tidy()

    def split(self, scene: Scene) -> list[Scene]:
        """Cuts the group, or else the moving rows. In each part those before it have moved, and none after.

        So one bisection narrows down a size, a count, a row's place, and the value of a row in a pattern.
        """
        moves = [move._replace(rows=move.rows * scene.group) for move in scene.moves]
        grouped = scene.group > 1 and len(moves) == 1
        unit = total(scene.moves) if grouped else 1
        cuts = unit * np.unique(np.linspace(0, total(moves) // unit, PARTS + 1).round().astype(int))
        before, after = between(scene.crowd, 0, scene.place), between(scene.crowd, scene.place)
        parts = []
        for start, stop in pairwise(cuts.tolist()):
            moved = [Run(move.one, move.rows) for move in between(moves, 0, start)]
            waiting = [Run(move.zero, move.rows) for move in between(moves, stop)]
            kept = [run for run in waiting if run.point is not None or self.neighbors != "add-remove"]
            own, group = (
                (scene.moves, (stop - start) // unit) if grouped else (between(moves, start, stop), 1)
            )
            crowd = (*before, *moved, *kept, *after)
            parts.append(
                replace(scene, crowd=crowd, moves=own, place=scene.place + start, group=group).tidy()
            )
        return parts if len(parts) > 1 else []

    def simplify(self, scene: Scene) -> Sequence[Scene]:
        """Plainer scenes, the boldest first. Each place in the list stands for one kind of edit."""
        return simpler(scene, self.palette, self.fewest_rows if self.neighbors == "add-remove" else None)

    def own_scenes(self) -> list[Scene]:
        """Scenes of one step that suit this kind of input alone, beside the table's."""
        return []

    def own_sweeps(self) -> list[Scene]:
        """Scenes of many steps that suit this kind of input alone."""
        return []

    def variants(self, scene: Scene) -> list[Scene]:
        """The scenes to bet on beside one that leads: with another size of group, or of user."""
        scenes = [self.edited(scene, group=group) for group in nearby_groups(scene.group, self.largest_group)]
        if self.most_per_user > 1 and (each := scene.moves[0].rows) > 1:
            scenes += [self._heavier(scene, rows) for rows in (each // 2, min(2 * each, self.most_per_user))]
        return scenes

    def edits(self, scene: Scene, rng: Generator) -> list[Scene]:
        """The same crowd, with one thing changed in the moving row: a column, its length, or its copies."""
        move, moves = scene.moves[0], []
        for side in ("one", "zero")[: 1 + (self.neighbors == "replace")]:
            if (point := getattr(move, side)) is not None:
                moves += [move._replace(**{side: each}) for each in self._near(point, rng)]  # type: ignore[arg-type]
        scenes = [replace(scene, moves=(each, *scene.moves[1:])) for each in moves]
        return [*scenes, self._heavier(scene, min(2 * move.rows, self.most_per_user))]

    def _near(self, point: Point, rng: Generator) -> Iterator[Point]:
        palette = self.palette
        for column in rng.permutation(len(palette.low))[:_EDITED].tolist():
            values = [palette.low[column], palette.high[column]]
            if palette.keys[column]:
                values = rng.choice(count := int(values[1]) + 1, min(count, _EDITED), replace=False).tolist()
            yield from (palette.changed(point, column, (float(value),)) for value in values)
        if is_constant(point):
            row, origin = palette.levels(point), palette.levels(palette.point("origin"))
            for scale in _SCALES:
                yield palette.valued(np.where(palette.keys, row, origin + scale * (row - origin)))

    def pinned(self, scene: Scene) -> Scene:
        """The same inputs, with a lone moving row given by its values, so that a group repeats that row."""
        if total(scene.moves) * scene.group > 1:
            return scene
        at = np.array([scene.place])
        zero, one = (
            end and compact(self.palette.rows(end, at, scene.seed)[0][0]) for end in scene.moves[0][:2]
        )
        return replace(scene, moves=(Move(zero, one),))

    def at_jump(self, scene: Scene) -> list[Scene]:
        """The scenes to bet on where a bisection has ended: that step, and a heavy user who crosses it."""
        if (each := min(self.most_per_user, scene.place + 1)) == 1:
            return [scene]
        start = scene.place - each // 2
        crowd = (*between(scene.crowd, 0, start), *between(scene.crowd, start + each - 1))
        if self.neighbors == "add-remove":
            crowd = (*between(scene.crowd, 0, start), *between(scene.crowd, scene.place))
        return [scene, replace(scene, crowd=crowd, moves=(scene.moves[0]._replace(rows=each),)).tidy()]

    def _heavier(self, scene: Scene, rows: int) -> Scene:
        return self.edited(scene, moves=[scene.moves[0]._replace(rows=rows)], mixed=True)

    def draw(self, rng: Generator) -> Scene:
        """A random scene of one neighbour step."""
        one = self._draw_point(rng)
        zero = self._opposite(one) if rng.random() < 0.5 else self._draw_point(rng)
        move = Move(zero, one, pick(rng, [1, self.most_per_user, log_uniform(rng, self.most_per_user)]))
        size = self._draw_size(rng)
        place = pick(rng, [0, size, int(rng.integers(size))])
        return self.scene([move], self._draw_crowd(rng, move), 1, size, place=place, mixed=rng.random() < 0.5)

    def mutate(self, scene: Scene, rng: Generator) -> Scene:
        """`scene` with one random change."""
        move, crowd, others = scene.moves[0], list(scene.crowd), total(scene.crowd)
        step = pick(rng, [-1, 1]) * log_uniform(rng, max(1, others // 4))
        at = int(rng.integers(len(crowd))) if crowd else 0
        kinds = ["one", "one", "crowd", "run", "count", "place", "order"] if crowd else ["one"]
        kinds += ["zero"] * (self.neighbors == "replace") + ["size"] * (self.neighbors == "add-remove")
        match pick(rng, kinds + ["user"] * (self.most_per_user > 1)):
            case "zero" | "one" as side:
                move = move._replace(**{side: self._mutated(getattr(move, side), rng)})  # type: ignore[arg-type]
                return self.edited(scene, moves=[move, *scene.moves[1:]])
            case "crowd":
                crowd = self._draw_crowd(rng, move)
            case "run":
                crowd[at] = crowd[at]._replace(point=self._mutated(crowd[at].point, rng))
            case "count":  # rows leave one run for another, or keep the moving row company
                crowd = [*crowd, Run(move.one, 0)]
                step, to = min(abs(step), crowd[at].rows), int(rng.integers(len(crowd)))
                for index, change in ((at, -step), (to, step)):
                    crowd[index] = crowd[index]._replace(rows=crowd[index].rows + change)
            case "place":
                return replace(scene, place=int(rng.integers(others + 1)))
            case "order":
                return replace(
                    scene, crowd=scene.crowd[::-1], mixed=not scene.mixed, seed=scene.seed + 1
                ).tidy()
            case "size":
                return self.edited(scene, size=pick(rng, [max(1, others + 1 + step), self._draw_size(rng)]))
            case _:
                return self._heavier(scene, log_uniform(rng, self.most_per_user))
        return self.edited(scene, crowd=crowd)

    def _mutated(self, point: Point | None, rng: Generator) -> Point:
        fresh, width = self._draw_point(rng), len(self.palette.low)
        if point is None or width == 1 or rng.random() < 0.25:
            return fresh
        return self.palette.changed(point, int(rng.integers(width)), fresh)

    def _draw_point(self, rng: Generator) -> Point:
        """An end or a corner more often than not, since most faults show most there."""
        palette, width = self.palette, len(self.palette.low)
        match pick(rng, ["end", "end", "corner", "corner", "anywhere", "special", "forbidden"]):
            case "corner":
                ends = rng.choice([-1.0, 1.0, *[math.nan] * pick(rng, [0, 2, 16])], width)
                return palette.at(
                    np.where(palette.keys, rng.uniform(-1, 1, width), ends)
                )  # labels have no ends
            case "anywhere":
                return palette.at(rng.uniform(-1, 1, pick(rng, [1, width])))
            case "special":
                return palette.valued(rng.choice(SPECIAL), within=rng.random() < 0.5)
            case "forbidden":
                return palette.point(
                    pick(rng, ["far", "-far", "above", "below", "huge", "nan", "inf", "-inf"])
                )
        return palette.point(pick(rng, ["low", "high", "origin", "middle"]))

    def _opposite(self, point: Point | None) -> Point:
        palette = self.palette
        if point is None or any(level in PATTERNS for level in point):
            return palette.point("low")
        return palette.valued(palette.low + palette.high - palette.levels(point), within=True)

    def _draw_crowd(self, rng: Generator, move: Move) -> list[Run]:
        """Up to three runs: anywhere, with the moving row or against it, or distinct, tight or not."""
        runs, even = [], rng.random() < 0.5
        for _ in range(pick(rng, [1, 1, 2, 2, 3])):
            anywhere, pattern = self._draw_point(rng), self.palette.point(pick(rng, PATTERNS))
            rows = 1 if even else log_uniform(rng, self.rows)
            points = [anywhere, anywhere, move.one, self._opposite(move.one), pattern]
            centre = self.palette.valued(self.palette.levels(anywhere), within=True)
            tight = Run(pattern, rows, centre, 2.0 ** -int(rng.integers(1, 8)))
            runs.append(pick(rng, [*(Run(point, rows) for point in points), tight]))
        return runs

    def _draw_size(self, rng: Generator) -> int:
        """All the rows, or any number, or one that the moving row takes to or past a round number."""
        fewest, rows = self.fewest_rows, self.rows
        units = [unit for unit in _ROUND_SIZES if rows // unit * unit >= max(fewest, 1)]
        unit = pick(rng, units or [1])
        multiple = unit * pick(rng, [max(1, -(-fewest // unit)), (rows - 1) // unit])
        sizes = [rows, fewest + log_uniform(rng, max(1, rows - fewest)), multiple, multiple + 1]
        return int(min(max(pick(rng, sizes), fewest, 1), rows))

    def describe(self, scene: Scene) -> str:
        """A scene in words, which differ for different scenes."""
        name = partial(self.palette.describe, named=self.symmetric)

        def moved(move: Move) -> str:
            start = "" if move.zero is None else f"{name(move.zero)} to "
            return f"{move.rows} x " * (move.rows > 1) + start + name(move.one)

        def shared(run: Run) -> str:
            near = "" if run.centre is None else f" within {run.scale:g} of {name(run.centre)}"
            return f"{run.rows} x {name(run.point)}{near}"

        among = " among " + " and ".join(map(shared, scene.crowd)) if scene.crowd else ""
        plain = Scene(scene.crowd, scene.moves)
        settings = [f"{key}={value}" for key, value in vars(scene).items() if value != getattr(plain, key)]
        return ", ".join([" and ".join(map(moved, scene.moves)) + among, *settings])


def pick(rng: Generator, options: Sequence[Any]) -> Any:
    """One of `options`, as it is."""
    return options[int(rng.integers(len(options)))]


def log_uniform(rng: Generator, most: int) -> int:
    """A whole number from 1 to `most`, of any order of magnitude alike."""
    return min(int((most + 1) ** rng.random()), most)
