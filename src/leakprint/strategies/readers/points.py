"""Finds the points in an output, whatever holds them, so that features can be made of them."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from leakprint.arrays import finite
from leakprint.domains import Floats
from leakprint.scoring.correlation import Correlation
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.outputs import Outputs, flatten

# So many calls are read at once: enough to be quick, and few enough for a table of their points by rows.
_CHUNK = 64


class Release(NamedTuple):
    """An output as its finite `points` (any number, dim), in the order given, and its other numbers.

    Several of one shape are read at once, with the call along the first axis of each part.
    """

    points: Floats
    extras: Floats


def release_of(output: Any, dim: int) -> Release:
    """The points of a plain output: the rows or columns of its matrices, or failing those, its vectors.

    >>> release_of({"radius": 0.5, "centre": (1.0, 2.0)}, dim=2)
    Release(points=array([[1., 2.]]), extras=array([0.5]))
    """
    arrays = list(_arrays(output))
    for read in (_matrix, _vector, _run):
        parts = [read(array, dim) for array in arrays]
        if found := [part.points for part in parts if part is not None]:
            points = np.concatenate(found)
            arrays = [
                array if part is None else part.extras for array, part in zip(arrays, parts, strict=True)
            ]
            break
    else:
        points = np.empty((0, dim))
    return Release(points[np.isfinite(points).all(axis=1)], np.concatenate([(), *arrays], axis=None))


def _arrays(output: Any) -> Iterator[Floats]:
    """The vectors and matrices in an output. A lone number is a vector."""
    if isinstance(output, dict):
        output = tuple(output.values())
    elif isinstance(output, frozenset):
        output = tuple(sorted(output, key=repr))
    if isinstance(output, tuple):
        try:
            output = np.array(output, float)
        except (TypeError, ValueError, OverflowError):
            for part in output:
                yield from _arrays(part)
            return
    if isinstance(output, np.ndarray) and output.ndim > 2:
        for part in output:
            yield from _arrays(part)
    elif isinstance(output, np.ndarray) and output.ndim == 2:
        yield output.astype(float, copy=False)
    else:
        yield flatten(output)


def _matrix(array: Floats, dim: int) -> Release | None:
    if array.ndim < 2 or dim not in array.shape:
        return None
    return Release(array if array.shape[1] == dim else array.T, np.empty(0))


def _vector(array: Floats, dim: int) -> Release | None:
    return Release(array[None], np.empty(0)) if array.shape == (dim,) else None


def _run(array: Floats, dim: int) -> Release | None:
    """Points laid end to end, perhaps with a radius or a count after them."""
    used = array.shape[-1] // dim * dim
    return Release(array[..., :used].reshape(-1, dim), array[..., used:]) if used else None


@dataclass(frozen=True)
class _Stacks:
    """Gives a round's releases in stacks of one shape, each with its calls."""

    dim: int

    def __call__(self, outputs: Outputs) -> list[tuple[list[int], Release]]:
        array = outputs.stacked
        if array is not None and array.shape[1:][-1:] == (self.dim,) and np.isfinite(array).all():  # as usual
            points, calls = array.reshape(len(array), -1, self.dim), list(range(len(array)))
            chunks = (calls[start : start + _CHUNK] for start in calls[::_CHUNK])
            return [(chunk, Release(points[chunk], np.empty((len(chunk), 0)))) for chunk in chunks]
        releases, alike = [release_of(output, self.dim) for output in outputs], defaultdict(list)
        for call, (points, extras) in enumerate(releases):
            alike[call // _CHUNK, len(points), len(extras)].append(call)
        return [
            (calls, Release(*map(np.array, zip(*(releases[call] for call in calls), strict=True))))
            for calls in alike.values()
        ]


@dataclass(frozen=True, eq=False)
class OfPoints:
    """An array by call of what `read` makes of each stack of releases."""

    dim: int
    read: Callable[[Release], Floats]

    @np.errstate(all="ignore")
    def __call__(self, outputs: Outputs) -> Floats:
        calls, stacks = zip(*outputs.shared(_Stacks(self.dim)), strict=True)
        return np.concatenate([self.read(stack) for stack in stacks])[np.concatenate(calls).argsort()]


class Direct(Decoder):
    """Heads that need no training, each with its meaning. `scores` gives them by call, head and slot."""

    def __init__(self, heads: dict[str, str], scores: OfPoints) -> None:
        self.heads, self.meanings, self._scores = tuple(heads), tuple(heads.values()), scores

    def score(self, outputs: Outputs) -> Floats:
        return finite(self._scores(outputs)).reshape(len(outputs), len(self.heads), -1).swapaxes(0, 1)


class Centred(Correlation):
    """Some `scores` for each slot: as they are, and measured from the slot's resting value."""

    def __init__(self, head: str, meaning: str, scores: OfPoints, slots: int) -> None:
        super().__init__(np.empty((slots, 0)))
        self.heads, self._scores = (head, f"centred {head}")[:slots], scores
        self.meanings = (meaning, f"{meaning}, less its resting value")

    def project(self, outputs: Outputs) -> Floats:
        return finite(self._scores(outputs))


def first(numbers: Floats, count: int) -> Floats:
    """The first `count` numbers of each row, with NaN for any that are lacking."""
    return np.hstack([numbers[:, :count], np.full((len(numbers), max(0, count - numbers.shape[1])), np.nan)])


def unit_length(vectors: Floats) -> Floats:
    """Each vector at Euclidean length 1. A zero vector stays as it is."""
    vectors = vectors / np.maximum(np.abs(vectors).max(axis=-1, keepdims=True), 1e-300)
    return vectors / np.maximum(np.sqrt((vectors**2).sum(axis=-1, keepdims=True)), 1)
