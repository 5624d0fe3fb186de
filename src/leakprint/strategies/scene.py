"""The one description of two nearby inputs, as plain data, and what a strategy can do with it.

An input is a sequence of rows. A query's answer is a row of one column.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Any, NamedTuple, Protocol, Self, TypeVar

from numpy.random import Generator

from leakprint.referee.layout import Layout

# A level for each of a row's first columns; the last holds for all the columns after it. A level is the
# column's value, or the name of a pattern that differs from row to row (see `Palette`).
Point = tuple[float | str, ...]


class Run(NamedTuple):
    """`rows` rows at `point`, drawn in toward `centre` by `scale`. None is no row, or one that is zeroed."""

    point: Point | None
    rows: int
    centre: Point | None = None
    scale: float = 1.0


class Move(NamedTuple):
    """`rows` rows that are at `zero` in one input, and at `one` in the other."""

    zero: Point | None
    one: Point | None
    rows: int = 1


Runs = TypeVar("Runs", Run, Move)


@dataclass(frozen=True)
class Scene:
    """Two inputs that share a `crowd` and differ by `moves`, which come after `place` rows of the crowd.

    The moves are those of one unit of privacy, and `group` units make them. If `mixed`, the runs of the crowd
    take turns, and so do the rows of a unit that has several. `seed` varies the patterns. Moving rows that
    are `apart` lie evenly among the crowd, whatever their place. To code that compares each row with the
    next, moving rows side by side would show no more than one does.

    >>> scene = Scene(crowd=(Run((0.0,), 49),), moves=(Move((0.0,), (1.0,)),), place=25)
    >>> Scene.from_data(scene.to_data()) == scene
    True
    """

    crowd: tuple[Run, ...]
    moves: tuple[Move, ...]
    place: int = 0
    group: int = 1
    mixed: bool = False
    seed: int = 0
    apart: bool = False

    def tidy(self) -> Self:
        """The same inputs in their shortest description, so that equal inputs are tried once."""
        crowd, moves = _merged(self.crowd), _merged(self.moves)
        mixed = self.mixed and (len(crowd) > 1 or total(moves) > 1)
        return replace(self, crowd=crowd, moves=moves, place=min(self.place, total(crowd)), mixed=mixed)

    def to_data(self) -> tuple[Any, ...]:
        """The scene as tuples of numbers and strings, which can be saved."""
        crowd, moves = tuple(map(tuple, self.crowd)), tuple(map(tuple, self.moves))
        return crowd, moves, self.place, self.group, self.mixed, self.seed, self.apart

    @classmethod
    def from_data(cls, data: Sequence[Any]) -> Self:
        """The inverse of `to_data`."""
        crowd, moves, *rest = data
        return cls(tuple(Run(*run) for run in crowd), tuple(Move(*move) for move in moves), *rest)


def total(runs: Iterable[Run | Move]) -> int:
    """The rows in some runs."""
    return sum(run.rows for run in runs)


def between(runs: Sequence[Runs], start: int, stop: int | None = None) -> tuple[Runs, ...]:
    """The rows of some runs from `start` to before `stop`."""
    kept, end, stop = [], 0, total(runs) if stop is None else stop
    for run in runs:
        end += run.rows
        kept.append(run._replace(rows=min(end, stop) - max(end - run.rows, start)))
    return _merged(kept)


def _merged(runs: Iterable[Runs]) -> tuple[Runs, ...]:
    alike = groupby((run for run in runs if run.rows > 0), lambda run: run._replace(rows=0))
    return tuple(run._replace(rows=total(group)) for run, group in alike)


class Strategy(Protocol):
    """Makes and edits the scenes of one task, as a strategy of Hypothesis does its examples.

    An edit need not fit the task: `layout` says whether it does.
    """

    def layout(self, scene: Scene) -> Layout | None:
        """The legal layout whose one slot picks one of the scene's inputs. None if there is none."""

    def draw(self, rng: Generator) -> Scene:
        """A random scene of one neighbour step."""

    def mutate(self, scene: Scene, rng: Generator) -> Scene:
        """`scene` with one random change."""

    def split(self, scene: Scene) -> list[Scene]:
        """Shorter scenes that lead, end to end, from one input to the other. There are none for one row."""

    def simplify(self, scene: Scene) -> Sequence[Scene]:
        """Plainer scenes, the boldest first. Each place in the list stands for one kind of edit."""
