"""Reads centres that come in any order, and of which some may be missing."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from leakprint.arrays import finite
from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Indices, Layout
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.learner import Features
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.shrinkage import toward
from leakprint.strategies.readers.base import Geometry, Reader
from leakprint.strategies.readers.points import Centred, Direct, OfPoints, Release, first, unit_length

Match = Callable[[Floats], Indices]
# The most cells that are learned one by one, and the most landmarks and other numbers among the features.
_CELLS, _LANDMARKS, _EXTRAS = 32, 8, 8
# Squared distances below this share of the layout's own are rounding, which is not ours to read.
_FLOOR = 1e-12
# Centres that share their noise but not their divisor are parallel. This squared angle allows for rounding.
_PARALLEL = 1e-5
# A row is inside a released radius if it is within this share of it, in squares, which allows for rounding.
_ON_EDGE = 1e-6
# A variance and a covariance need this many calls.
_FEWEST_CALLS = 3

_NEAREST = {
    "nearest row": "how close a centre comes to the slot's row",
    "nearest direction": "how close a centre comes to the direction of the slot's row",
}
_GAPS = {
    "cluster left out": "the log squared distance from the centres to the furthest row",
    "closest centres": "the log squared distance between the two closest centres",
    "equal centres": "the number of ordered pairs of equal centres",
    "parallel centres": "the number of ordered pairs of centres that lie in one direction from zero",
    "first other number": "the output's first number beside its centres",
}
_OWN = "how far the centre of the slot's cluster leans toward its row"
_FIRST = "the log squared distance from the slot's row to the nearest centre"


def squared_distances(rows: Floats, points: Floats) -> Floats:
    """By row and point, for stacks too. Measuring from a point keeps the precision far from 0."""
    origin = points[..., :1, :].sum(axis=-2, keepdims=True)
    rows, points = rows - origin, points - origin
    squares = -2 * rows @ points.swapaxes(-1, -2)
    squares += (rows**2).sum(axis=-1)[..., None]
    squares += np.einsum("...i,...i->...", points, points)[..., None, :]
    return np.maximum(squares, 0, out=squares)


@dataclass(frozen=True)
class CentreReader(Reader):
    """Reads up to `k` centres. A lone centre may also follow the rows as their mean does."""

    dim: int
    k: int

    def features(self, layout: Layout) -> list[Features]:
        if layout.count > 1:
            return []
        compute = OfPoints(self.dim, _Landmarks(Geometry.of(layout, self.dim), self.k).features)
        return [Features("the centres' distances from the rows", compute, first=_FIRST, bends=True)]

    def _response(self, layout: Layout) -> tuple[Floats, Floats] | None:
        return super()._response(layout) if self.k == 1 else None

    def decoders(
        self, layout: Layout, anchors: Floats | None = None, match: Match | None = None
    ) -> list[Decoder]:
        """If the rows lie around `anchors`, each slot is read from the centre of its own cluster too.

        That is the nearest, unless `match` picks one of the output's centres for each anchor.
        """
        geometry = Geometry.of(layout, self.dim)
        slots, decoders = layout.count, list[Decoder]()
        if anchors is not None:
            own = OfPoints(self.dim, _own_centre(geometry, anchors, match))
            decoders.append(Centred("own centre", _OWN, own, slots))
        if self.k == 1 or slots == 1:
            decoders += super().decoders(layout)
        decoders.append(Direct(_NEAREST, OfPoints(self.dim, _nearest(geometry))))
        if slots == 1:
            decoders.append(Direct(_GAPS, OfPoints(self.dim, _Landmarks(geometry, self.k).gaps)))
        elif self.k > 1:
            decoders.append(CellSums(geometry, min(self.k, _CELLS)))
        return decoders


def _floor(geometry: Geometry) -> float:
    return float(_FLOOR * ((geometry.rows - geometry.mean) ** 2).sum(axis=1).max() + 1e-300)


def _nearest(geometry: Geometry) -> Callable[[Release], Floats]:
    """How close a centre comes to either of a slot's rows, signed by which: it may have started there."""
    slots, mean, floor = len(geometry.one), geometry.mean, _floor(geometry)
    rows = np.vstack(geometry.options) - mean
    lengths, directions = (rows**2).sum(axis=1), unit_length(rows)

    def read(release: Release) -> Floats:
        if not release.points.size:
            return np.zeros((len(release.points), 2, slots))
        points = release.points - mean
        along, sizes = points @ directions.T, (points**2).sum(axis=2, keepdims=True) + floor
        squares = (sizes - 2 * along * np.sqrt(lengths)).min(axis=1) + lengths
        near = np.log1p(floor / _FLOOR / np.maximum(squares, floor))
        close = np.stack([near, 1 + (along / np.sqrt(sizes)).max(axis=1)], axis=1)
        one, zero = close[..., :slots], close[..., slots:]
        return one if geometry.zero is None else np.where(one >= zero, one, -zero)

    return read


def _own_centre(geometry: Geometry, anchors: Floats, match: Match | None) -> Callable[[Release], Floats]:
    """How far the centre of each slot's cluster leans toward one of its rows."""
    homes = squared_distances(anchors, geometry.rows).argmin(axis=0)
    totals, sizes = np.zeros_like(anchors), np.bincount(homes, geometry.expected, len(anchors))[:, None]
    np.add.at(totals, homes, geometry.expected[:, None] * geometry.rows)
    means = np.divide(totals, sizes, out=anchors.copy(), where=sizes > 0)
    home = squared_distances(anchors, geometry.one).argmin(axis=0)
    directions = unit_length(geometry.change(means[home]))

    def read(release: Release) -> Floats:
        if not (points := release.points).size:
            return np.zeros((len(points), len(home)))
        chosen = list(map(match, points)) if match else squared_distances(points, means).argmin(axis=1)
        moved = points[np.arange(len(points))[:, None], chosen] - means
        return np.einsum("cij,ij->ci", moved[:, home], directions)

    return read


class CellSums(Decoder):
    """For a mechanism that draws its own cells, so that a slot's row may show in any centre.

    Each centre is taken at unit length, as a small cell's is mostly noise. The first head adds them up. The
    second learns how far each slot moves the centre at each place in the output.
    """

    heads = ("all centres", "learned cells")
    meanings = tuple(
        f"{how} sum of the centres' leans toward the slot's row" for how in ("the", "a weighted")
    )
    learned = ("calls", "sums")

    def __init__(self, geometry: Geometry, cells: int) -> None:
        mean, slots = geometry.mean, len(geometry.one)
        directions = unit_length(geometry.change(mean))

        def read(release: Release) -> Floats:
            leans = unit_length(release.points[:, :cells] - mean) @ directions.T
            return np.pad(leans, [(0, 0), (0, cells - leans.shape[1]), (0, 0)])

        self._leans = OfPoints(len(mean), read)
        self.calls = 0
        self.sums = np.zeros((4, cells, slots))  # of leans, their squares, signs, and leans times signs

    def score(self, outputs: Outputs) -> Floats:
        leans = finite(outputs.shared(self._leans))
        if self.calls < _FEWEST_CALLS:
            return np.stack([leans.sum(axis=1)] * 2)
        lean, square, sign, product = self.sums / self.calls
        noise = (square - lean**2).mean(axis=1, keepdims=True) + 1e-12
        gains = product - lean * sign
        common = gains.mean(axis=1, keepdims=True)
        spread = np.maximum(gains.var(axis=1, keepdims=True) - noise / self.calls, 0)
        gains = toward(common, gains, spread, noise / self.calls)
        learned = ((leans - lean + gains * sign) * gains / noise).sum(axis=1)
        # The first head's unit, so that the scale holds steady when this one takes over.
        size = np.sqrt((gains**2 / noise).sum(axis=0).mean() / noise.sum()) + 1e-300
        return np.stack([leans.sum(axis=1), learned / size])

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        leans = finite(outputs.shared(self._leans))
        signs = np.broadcast_to(2.0 * bits[:, None] - 1, leans.shape)
        self.calls += len(leans)
        self.sums = self.sums + [each.sum(axis=0) for each in (leans, leans**2, signs, leans * signs)]


class _Landmarks:
    """Describes the centres by how they lie to the rows of a layout with a lone slot."""

    def __init__(self, geometry: Geometry, k: int) -> None:
        self._rows, self._counts = geometry.rows[geometry.fixed > 0], geometry.fixed[geometry.fixed > 0]
        marks = np.vstack([*geometry.options, self._rows[:_LANDMARKS], np.zeros_like(geometry.one)])
        self._marks = marks[np.sort(np.unique(marks, axis=0, return_index=True)[1])]
        self._floor, self._k = _floor(geometry), min(k, _LANDMARKS)
        self._way = unit_length(geometry.one[0] - geometry.mean)

    def _to_rows(self, points: Floats) -> Floats:
        """By call, the squared distance from each fixed row to its nearest centre."""
        return squared_distances(points, self._rows).min(axis=1, initial=np.inf)

    def gaps(self, release: Release, to_rows: Floats | None = None) -> Floats:
        """The widest gap from a row to the centres, the least between two, ties, and one other number."""
        points = release.points[:, :_CELLS]
        if not points.size:
            return np.zeros((len(points), len(_GAPS)))
        apart, turned = (
            np.where(np.eye(points.shape[1], dtype=bool), np.inf, squared_distances(each, each))
            for each in (points, unit_length(points))
        )
        ties = (np.sum(each, axis=(1, 2)) for each in (apart <= self._floor, turned <= _PARALLEL))
        widest = (self._to_rows(release.points) if to_rows is None else to_rows).max(axis=1, initial=0)
        extremes = np.log(np.add([widest, apart.min(axis=(1, 2))], self._floor))
        return np.column_stack([*extremes, *ties, first(release.extras, 1)])

    def features(self, release: Release) -> Floats:
        """Which centre is nearest each landmark, how near and on what side; gaps, costs and the rest."""
        points, extras = release
        calls, count, dim = points.shape
        if not count:
            points = np.full((calls, 1, dim), np.nan)
        squares, gaps = squared_distances(points, self._marks) + self._floor, self._to_rows(points)
        nearest = squares.argmin(axis=1)
        held = (gaps <= first(extras, 1) ** 2 * (1 + _ON_EDGE)) @ self._counts  # by a released radius
        return np.column_stack(
            [
                np.log(squares.min(axis=1)),
                nearest,
                np.take_along_axis(points @ self._way, nearest, axis=1),
                points[np.arange(calls), nearest[:, 0], :_EXTRAS],
                self.gaps(release, gaps),
                *(np.full(calls, count), held, gaps @ self._counts, np.sqrt(gaps) @ self._counts),
                first(np.sort(np.log(squares[..., 0]))[:, ::-1], self._k),
                first(np.sort(extras), _EXTRAS),
            ]
        )
