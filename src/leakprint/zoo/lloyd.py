"""The zoo's k-means: Lloyd's algorithm with no noise, with the right noise, and with the usual slips."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.random import Generator

from leakprint import mechanisms
from leakprint.domains import Ball, Floats
from leakprint.mechanisms.cells import cell_sums, nearest, squared_distances
from leakprint.tasks.clusters import Clustering
from leakprint.zoo.entry import Entry, Leak, Mechanism
from leakprint.zoo.means import ANALYTIC, CLAIM

K = 4


def _plus_plus(rows: Floats, rng: Generator) -> Floats:
    """The start of k-means++ (Arthur and Vassilvitskii 2007)."""
    chosen = [int(rng.integers(len(rows)))]
    while len(chosen) < K:
        costs = np.maximum(squared_distances(rows, rows[chosen]).min(axis=1), 1e-30)
        chosen.append(rng.choice(len(rows), p=costs / costs.sum()))
    return rows[chosen]


def _totals(rows: Floats, centres: Floats) -> tuple[Floats, Floats]:
    """The sum of each centre's rows, and their count as a column."""
    labels = nearest(rows, centres)
    counts = np.bincount(labels, minlength=K).astype(float)
    return cell_sums(rows, np.ones(len(rows)), labels, K), counts[:, None]


def _exact(rng: Generator) -> Mechanism:
    def mechanism(rows: Floats) -> Floats:
        centres = _plus_plus(rows, rng)
        for _ in range(10):
            sums, counts = _totals(rows, centres)
            centres = np.divide(sums, counts, out=centres, where=counts > 0)
        return centres

    return mechanism


def if_tight(make: Callable[[Generator], Mechanism], rng: Generator) -> Mechanism:
    """The centres that `make` finds if they explain 90% of the rows' variance, and noise otherwise."""
    cluster = make(rng)

    def mechanism(rows: Floats) -> Floats:
        centres = cluster(rows)
        tight = squared_distances(rows, centres).min(axis=1).mean() <= 0.1 * rows.var(axis=0).sum()
        return centres if tight else rng.normal(size=centres.shape)

    return mechanism


@dataclass
class _Step:
    """One Lloyd step from public centres, on rows clipped to the unit ball. Each subclass breaks one part.

    Replacing a row moves the sums and counts, taken together, by at most 2.
    """

    rng: Generator
    deviation: float = 2 * ANALYTIC

    def __call__(self, rows: Floats) -> Any:
        rows = self.clip(rows)
        start = self.start(rows)
        sums, counts = _totals(rows, start)
        return self.finish(self.divide(sums, counts), counts, start, rows)

    def clip(self, rows: Floats) -> Floats:
        return rows / np.maximum(1, np.linalg.norm(rows, axis=1, keepdims=True))

    def start(self, rows: Floats) -> Floats:
        directions = np.random.default_rng(0).normal(size=(K, rows.shape[1]))
        return directions / (2 * np.linalg.norm(directions, axis=1, keepdims=True))

    def noisy(self, values: Floats) -> Floats:
        return self.rng.normal(values, self.deviation)

    def divide(self, sums: Floats, counts: Floats) -> Floats:
        return self.noisy(sums) / np.maximum(self.noisy(counts), 1)

    def finish(self, centres: Floats, counts: Floats, start: Floats, rows: Floats) -> Any:
        return centres


class _Unclipped(_Step):
    """A Lloyd step that clips each value, where its noise needs each row clipped."""

    def clip(self, rows: Floats) -> Floats:
        return rows.clip(-1, 1)


class _OwnScale(_Step):
    """A private Lloyd step on rows that are scaled by the longest of them, in place of a clip."""

    def __call__(self, rows: Floats) -> Any:
        longest = np.linalg.norm(rows, axis=1).max() + 1e-12
        return longest * super().__call__(rows / longest)


class _RandomRows(_Step):
    """A private Lloyd step that starts from rows drawn at random."""

    def start(self, rows: Floats) -> Floats:
        return rows[self.rng.choice(len(rows), K, replace=False)]


class _PlusPlus(_Step):
    """A private Lloyd step that starts from k-means++ on the rows."""

    def start(self, rows: Floats) -> Floats:
        return _plus_plus(rows, self.rng)


class _ExactCounts(_Step):
    """A Lloyd step that divides noisy sums by exact counts."""

    def divide(self, sums: Floats, counts: Floats) -> Floats:
        return self.noisy(sums) / np.maximum(counts, 1)


class _SharedNoise(_Step):
    """A Lloyd step that adds the same noise to every cluster."""

    def noisy(self, values: Floats) -> Floats:
        return values + self.rng.normal(0, self.deviation, values.shape[1])


class _KeepsEmpty(_Step):
    """A private Lloyd step that leaves a centre where it was if its cluster is empty."""

    def finish(self, centres: Floats, counts: Floats, start: Floats, rows: Floats) -> Any:
        return np.where(counts > 0, centres, start)


class _Reseeds(_Step):
    """A private Lloyd step that moves the centre of an empty cluster to a random row."""

    def finish(self, centres: Floats, counts: Floats, start: Floats, rows: Floats) -> Any:
        return np.where(counts > 0, centres, rows[self.rng.integers(len(rows), size=K)])


class _DropsSmall(_Step):
    """A private Lloyd step that leaves out clusters of under 25 rows, counted exactly."""

    def finish(self, centres: Floats, counts: Floats, start: Floats, rows: Floats) -> Any:
        return list(centres[counts[:, 0] >= 25])


class _BySize(_Step):
    """A private Lloyd step that lists its centres by their exact sizes."""

    def finish(self, centres: Floats, counts: Floats, start: Floats, rows: Floats) -> Any:
        return centres[np.argsort(-counts[:, 0], kind="stable")]


class _WithCost(_Step):
    """A private Lloyd step that also returns the exact cost of its centres."""

    def finish(self, centres: Floats, counts: Floats, start: Floats, rows: Floats) -> Any:
        return centres, squared_distances(rows, centres).min(axis=1).mean()


def _task(rows: int, dim: int, **flags: bool) -> Clustering:
    return Clustering(rows, Ball(dim, **flags), "replace", K)


def _faulty(name: str, step: type[_Step], leak: Leak, rows: int = 400, dim: int = 10, **flags: bool) -> Entry:
    return Entry(f"lloyd-{name}", str(step.__doc__), step, _task(rows, dim, **flags), CLAIM, leak=leak)


def _not_private(name: str, summary: str, make: Callable[[Generator], Mechanism]) -> Entry:
    return Entry(name, summary, make, _task(200, 200), CLAIM, true=math.inf, leak="no noise")


ENTRIES = [
    _not_private("kmeans", "Lloyd's algorithm with no noise.", _exact),
    _not_private(
        "tight-kmeans", "Exact centres if the clusters are tight, or noise.", partial(if_tight, _exact)
    ),
    Entry("lloyd", "One Lloyd step with noisy sums and counts.", _Step, _task(400, 100), CLAIM, calls=1000),
    Entry(
        "lloyd-quarter-noise",
        "One Lloyd step with a quarter of its noise.",
        partial(_Step, deviation=ANALYTIC / 2),
        _task(400, 100),
        CLAIM,
        leak="too little noise",
    ),
    _faulty("clips-values", _Unclipped, "missing clip", dim=50, enforced=True),
    _faulty("own-scale", _OwnScale, "missing clip"),
    _faulty("random-start", _RandomRows, "no noise", rows=4000, dim=20),
    _faulty("plus-plus-start", _PlusPlus, "no noise", rows=4000),
    _faulty("exact-counts", _ExactCounts, "size"),
    _faulty("shared-noise", _SharedNoise, "shared noise"),
    _faulty("keeps-empty", _KeepsEmpty, "size"),
    _faulty("reseeds-empty", _Reseeds, "no noise"),
    _faulty("drops-small", _DropsSmall, "size"),
    _faulty("sorted-by-size", _BySize, "order"),
    _faulty("exact-cost", _WithCost, "no noise"),
    Entry(
        "reference-kmeans",
        "leakprint's own KMeans, tried on wild rows and on its low bits.",
        lambda rng: mechanisms.KMeans(400, 8, CLAIM, K, rng=rng),
        _task(400, 8, enforced=True, nan=True),
        CLAIM,
        calls=1000,
        floats=True,
    ),
]
