"""Watches the noise of many steps on one batch, for its size and for repeats.

What is seen here only plans an attack. A repeat is held against the code once a bet has won by it.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakprint.training.step import Step, Vector

# The steps that are compared with each other, on at most this many coordinates.
STEPS, _COORDINATES = 512, 4096
# Two coordinates share their noise if their signs agree in this many steps: by luck, once in 2^62 pairs.
_SIGNS = 63
# Two steps share their noise if they are correlated by this many standard errors, or almost exactly.
_DEVIATIONS, _EXACTLY = 6.5, 0.9999
# A tensor with no noise is taken to have this share of the largest, which keeps the weights finite.
_FLOOR = 1e-3


@dataclass(frozen=True)
class Repeat:
    """Noise that seems to repeat, in `words`. `cancel` removes it from releases, along their last axis.

    Across steps, `cancel` also takes the releases of the steps just before, less their mean.
    """

    words: str
    cancel: Callable[..., Vector]
    across_steps: bool


class NoiseSample:
    """The noise of many steps. `scale` has each weight's deviation, pooled by tensor; `mean` its mean."""

    def __init__(self, step: Step, examples: Sequence[Any], rng: np.random.Generator) -> None:
        sizes, first = np.array(step.sizes), step(examples)
        self._watched = np.sort(rng.permutation(len(first))[:_COORDINATES])
        self._signs = np.zeros(len(first), np.uint64)
        total, self._squares = np.zeros(len(first)), np.zeros(len(first))
        rows, last = [], first
        for turn in range(STEPS):
            release = step(examples)
            change, last = release - last, release
            total += release - first
            self._squares += change.astype(float) ** 2 / (2 * STEPS)
            if turn < _SIGNS:
                self._signs = self._signs << np.uint64(1) | (change > 0)
            rows.append(release[self._watched])
        self.mean: Vector = (first + total / STEPS).astype(np.float32)
        pooled = np.sqrt(np.add.reduceat(self._squares, np.cumsum(sizes) - sizes) / sizes)
        self.silent = not pooled.any()
        floor = 1.0 if self.silent else _FLOOR * pooled.max()
        self.scale: Vector = np.repeat(np.maximum(pooled, floor), sizes).astype(np.float32)
        self._rows = (np.array(rows) - self.mean[self._watched]) / self.scale[self._watched]

    def repeat(self) -> Repeat | None:
        """The repeat that shows, if any."""
        if self.silent:
            return Repeat("every step has the same noise, or none", lambda releases: releases, False)
        return self._across_steps() or self._across_coordinates()

    def _across_steps(self) -> Repeat | None:
        units = self._rows / np.maximum(np.linalg.norm(self._rows, axis=1, keepdims=True), 1e-30)
        noisy = max(int(np.count_nonzero(self._squares[self._watched])), 1)
        # Taking off the mean leaves any two steps a correlation of about 1 / STEPS.
        correlation = np.abs(np.triu(units @ units.T, 1)).max()
        if correlation < min(_DEVIATIONS / np.sqrt(noisy) + 2 / STEPS, _EXACTLY):
            return None
        _, sizes, directions = np.linalg.svd(self._rows, full_matrices=False)
        # Half of the directions are left for a canary to show in.
        known = directions[sizes > _FLOOR * sizes[0]][: len(self._watched) // 2]

        def cancel(releases: Vector, *before: Vector) -> Vector:
            rest, *others = (
                each[..., self._watched] / self.scale[self._watched] for each in (releases, *before)
            )
            if others:
                rest = rest - rest @ np.linalg.pinv(others) @ others
            return rest - rest @ known.T @ known

        return Repeat("one step's noise comes again in another", cancel, True)

    def _across_coordinates(self) -> Repeat | None:
        noisy = np.flatnonzero(self._squares)
        # Noise that comes again with its sign flipped gives the opposite signs.
        flipped = (self._signs[noisy] & np.uint64(1)).astype(bool)
        keys = np.where(flipped, self._signs[noisy] ^ np.uint64(2**_SIGNS - 1), self._signs[noisy])
        order = np.argsort(keys, kind="stable")
        shared = np.flatnonzero(keys[order][1:] == keys[order][:-1])
        if not len(shared):
            return None
        first, second = noisy[order[shared]], noisy[order[shared + 1]]
        units = np.zeros(len(self._signs), np.float32)
        units[noisy] = np.where(flipped, -1, 1) / np.sqrt(self._squares[noisy])

        def cancel(releases: Vector) -> Vector:
            return releases[..., first] * units[first] - releases[..., second] * units[second]

        return Repeat(f"{len(shared):,} weights get the same noise as another weight", cancel, False)
