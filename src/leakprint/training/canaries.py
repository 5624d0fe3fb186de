"""Chooses canary examples by their gradients, as measured through the real step with its noise off.

A step's guarantee covers any example, so most candidates are made up: large, to reach the clip, and random
or sparse, so that their gradients are nearly orthogonal and one step can hold many.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakprint.errors import AuditError
from leakprint.text import counted
from leakprint.training.step import Step, Vector, map_tensors

# The most candidates, and the most numbers in all their gradients (512 MB). A few are tried at any size.
_CANDIDATES, _NUMBERS, _FEWEST = 1024, 2**27, 8
# The most canaries in a batch.
_MOST_SLOTS = 256
# Inputs this many times their usual size reach any usual clip. At the second they swamp a whole batch.
_LARGE, _HUGE = 30.0, 1000.0
# The most examples beside a lone canary, and the canaries tried among each crowd.
_CROWD, _TRIES = 64, 8
# After n guesses a certified mu is about this over sqrt(n) short of the truth, as measured on Gaussian noise.
_SHORTFALL = 12.0
# The cheapest design that should certify this share of mu is played, but for no more guesses than this.
_GOAL, _MOST_GUESSES, _FEWEST_CALLS = 0.94, 800_000, 1000
# A step costs about as much as this many more canaries do.
_STEP_COST = 100
# Gradients that add up to within this share of their sum's length are those of separate examples.
_TOLERANCE = 0.1


@dataclass(frozen=True)
class Design:
    """Batches of the `crowd` and any of the `canaries`, to be played for `calls` steps.

    `weights` turn a release, less `centre` and whitened, into a score for each canary.
    """

    words: str
    crowd: list[Any]
    canaries: list[Any]
    centre: Vector
    weights: Vector
    calls: int


class Candidates:
    """`examples`, and the `gradients` by which each moves the release of a batch of the first real one."""

    def __init__(self, step: Step, real: list[Any], rng: np.random.Generator) -> None:
        self._step, self._real, self._rng = step, real, rng
        self._start = step.without_noise(real[:1])
        count = max(_FEWEST, min(_CANDIDATES, _NUMBERS // len(self._start)))
        self.examples: list[Any] = []
        gradients = np.empty((count, len(self._start)), np.float32)
        for turn in range(count):
            example = self._candidate(turn)
            if (release := self._try([real[0], example])) is not None:
                gradients[len(self.examples)] = release - self._start
                self.examples.append(example)
        self.gradients = gradients[: len(self.examples)]
        if not self.gradients.any():
            raise AuditError("no example moves the gradient, so there is nothing to audit; check the loss")

    def _candidate(self, turn: int) -> Any:
        example, rng = self._real[self._rng.integers(len(self._real))], self._rng
        # Of each 8, one is real, one is real and large, two are random, and four are ever sparser.
        kind = turn % 8
        if kind < 2:
            return _scaled(example, _LARGE if kind else 1.0)

        def made_up(tensor: Any) -> Any:
            values = rng.standard_normal(tensor.numel())
            if kind >= 4:
                values[rng.permutation(len(values))[1 + len(values) // 8 ** (kind - 3) :]] = 0
            size = _LARGE * max(float(tensor.norm()), 1.0) / np.linalg.norm(values)
            return tensor.new_tensor(size * values).reshape(tensor.shape)

        return _with_inputs(example, made_up)

    def _try(self, examples: list[Any]) -> Vector | None:
        """The release with no noise, unless the model cannot take these examples."""
        try:
            release = self._step.without_noise(examples)
        except Exception:
            return None
        return release if np.isfinite(release).all() else None

    def together(self, whiten: Callable[[Vector], Vector], max_calls: int) -> Design:
        """Many canaries in a batch: each adds a guess to every step, and blurs the others' scores.

        `whiten` puts releases in units of their noise.
        """
        shifts = whiten(self.gradients)
        gram = (shifts @ shifts.T).astype(float)
        order = _most_orthogonal(gram, min(_MOST_SLOTS, len(gram)))
        best = math.sqrt(gram.diagonal().max())  # the mu of the strongest canary alone

        def outlook(count: int) -> tuple[float, float, int, int]:
            """The bound to expect, up to the goal; minus the cost; the canaries; and the steps."""
            seen = float(np.median(_decoder(gram[np.ix_(order[:count], order[:count])])[1]))
            needed = (_SHORTFALL / max(seen - _GOAL * best, 1e-9)) ** 2
            calls = min(max(math.ceil(min(needed, _MOST_GUESSES) / count), _FEWEST_CALLS), max_calls)
            bound = min(seen - _SHORTFALL / math.sqrt(calls * count), _GOAL * best)
            return bound, -calls * (_STEP_COST + count), count, calls

        counts = {round(each) for each in np.geomspace(1, len(order), 24).tolist()}
        *_, count, calls = max(map(outlook, counts))
        chosen = order[:count]
        weights = _decoder(gram[np.ix_(chosen, chosen)])[0].astype(np.float32) @ shifts[chosen]
        centre = self._start + self.gradients[chosen].sum(axis=0) / 2
        words = "one canary beside one example" if count == 1 else f"{count} canaries in a batch"
        return Design(words, self._real[:1], [self.examples[i] for i in chosen], centre, weights, calls)

    def alone(self, whiten: Callable[[Vector], Vector], many: Design, max_calls: int) -> Design | None:
        """One canary among the crowd that it moves most, if examples do not count separately.

        A clip of the batch's mean, or a layer that mixes examples, shows only so.
        """
        lengths = np.linalg.norm(whiten(self.gradients), axis=1)
        strongest = [self.examples[index] for index in np.argsort(-lengths)[:_TRIES]]
        pairs = max(self._pairs(strongest), key=lambda pair: np.linalg.norm(whiten(pair[3] - pair[2])))
        crowd, canary, without, with_it = pairs
        shift, expected = whiten(with_it - without), whiten(2 * (many.centre - self._start))
        everyone = self._try([*many.crowd, *many.canaries])
        error = math.inf if everyone is None else np.linalg.norm(whiten(everyone - self._start) - expected)
        adds_up = error <= _TOLERANCE * np.linalg.norm(expected)
        if adds_up and np.linalg.norm(shift) <= (1 + _TOLERANCE) * lengths.max():
            return None
        words = f"one canary among {counted(len(crowd), 'example')}"
        weights = shift[None] / max(float(np.linalg.norm(shift)), 1e-30)
        return Design(words, crowd, [canary], (without + with_it) / 2, weights, max_calls)

    def _pairs(self, strongest: list[Any]) -> Iterator[tuple[list[Any], Any, Vector, Vector]]:
        """Crowds and canaries, with the noiseless releases without the canary and with it."""
        first, large = self._real[0], strongest[0]
        for crowd in ([first], self._real[:_CROWD], [first] * _CROWD, [large], [large] * _CROWD):
            if (without := self._try(crowd)) is None:
                continue
            # The crowd's own input under another target pulls against it.
            opposed = [_relabelled(crowd[0], other) for other in self._real[1 : 1 + _TRIES]]
            for example in (*strongest, *opposed):
                for canary in (example, _scaled(example, _LARGE), _scaled(example, _HUGE)):
                    if (with_it := self._try([*crowd, canary])) is not None:
                        yield crowd, canary, without, with_it


def _most_orthogonal(gram: np.ndarray[Any, Any], count: int) -> list[int]:
    """Candidates in turn, each the one whose score the earlier ones blur least."""
    lengths = np.maximum(gram.diagonal(), 1e-30)
    order: list[int] = []
    overlap = np.zeros(len(gram))
    for _ in range(min(count, int(np.count_nonzero(gram.diagonal())))):
        merit = lengths / (1 + overlap / lengths / 4)  # a fair bit has a variance of 1/4
        merit[order] = -1
        order.append(int(merit.argmax()))
        overlap += gram[order[-1]] ** 2
    return order or [0]


def _decoder(gram: np.ndarray[Any, Any]) -> tuple[np.ndarray[Any, Any], np.ndarray[Any, Any]]:
    """The least-squares decoder that takes the other canaries' bits as noise, and each canary's mu under it.

    With shifts G and unit noise a release has covariance I + G'G/4. Scores are scaled to unit variance.
    """
    inverse = np.linalg.inv(np.eye(len(gram)) + gram / 4)
    unexplained = np.maximum(inverse.diagonal(), 1e-12)
    gain = np.maximum((inverse @ gram).diagonal(), 1e-30)
    return inverse / np.sqrt(gain * unexplained)[:, None], np.sqrt(gain / unexplained)


def _with_inputs(example: Any, change: Callable[[Any], Any]) -> Any:
    """`example` with `change` applied to its real-valued inputs. Tokens and targets stay as they are."""
    import torch

    def real_valued(tensor: Any) -> Any:
        return change(tensor) if tensor.is_floating_point() else tensor

    if type(example) not in (tuple, list):
        return map_tensors(example, real_valued)
    inputs = example[0]
    if isinstance(inputs, np.ndarray):
        return type(example)([real_valued(torch.tensor(inputs)).numpy(), *example[1:]])
    return type(example)([map_tensors(inputs, real_valued), *example[1:]])


def _scaled(example: Any, factor: float) -> Any:
    return _with_inputs(example, lambda tensor: factor * tensor)


def _relabelled(example: Any, other: Any) -> Any:
    return type(example)([example[0], *other[1:]]) if type(example) in (tuple, list) else other
