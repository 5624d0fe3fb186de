"""Tree counters: each running sum is a signed sum of a few noisy nodes, whose privacy nodes.py argues.

The true values in such a sum add up to the true running sum (what lies ahead of the step cancels), so only
the noise needs a tree. It is symmetric, so signs are dropped.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leakprint.domains import Floats
from leakprint.errors import refuse, store, whole
from leakprint.mechanisms.digits import Digits
from leakprint.mechanisms.nodes import NoisyNodes

_MOST_ARITY = 255
# A draw has a fixed cost, so an online run makes about this many at once.
_BATCH = 256


@dataclass(frozen=True)
class DigitTree(NoisyNodes):
    """A counter whose step t adds the nodes that the digits of t name."""

    digits: Digits = field(init=False, repr=False, compare=False)

    def _set_arity(self, arity: int) -> None:
        digits = Digits(self.steps, arity)
        store(self, digits=digits, _node=self._node_noise(digits.height))

    @property
    def height(self) -> int:
        """The number of levels, which is the most nodes that one step can change."""
        return self.digits.height

    @property
    def mean_squared_error(self) -> float:
        """The expected squared error, averaged over the steps. It is the same for every stream."""
        return self.node_variance * self.digits.mean_nodes()

    @property
    def max_squared_error(self) -> float:
        """The expected squared error at the worst step."""
        return self.node_variance * self.digits.most_nodes()

    @cached_property
    def _uses(self) -> Floats:
        """Which of a parent's arity - 1 nodes each digit uses: those between it and the centre."""
        arity, centre = self.digits.arity, self.digits.centre
        node, digit = np.ogrid[: arity - 1, :arity]
        return ((np.minimum(digit, centre) <= node) & (node < np.maximum(digit, centre))).astype(float)

    def _digit_noise(self, generator: np.random.Generator, parents: int) -> Floats:
        """What each digit adds under each of some parents: shape (parents, width, arity)."""
        arity = self.digits.arity
        nodes = self._draw(generator, parents * self._width * (arity - 1)).reshape(-1, arity - 1)
        return nodes.dot(self._uses).reshape(parents, self._width, arity)

    def _all_noise(self, generator: np.random.Generator) -> Floats:
        arity, first = self.digits.arity, self.digits.offset + 1
        places = [arity**level for level in range(self.height, -1, -1)]
        counts = [(first + self.steps - 1) // place - first // place + 1 for place in places]
        added, noise = self._digit_noise(generator, sum(counts[:-1])), np.zeros((1, self._width))
        for place, count in zip(places[1:], counts[1:], strict=True):
            children, added = added[: len(noise)] + noise[:, :, None], added[len(noise) :]
            noise = children.swapaxes(1, 2).reshape(-1, self._width)[first // place % arity :][:count]
        return noise.T

    def _each_noise(self, generator: np.random.Generator) -> Iterator[Floats]:
        arity = self.digits.arity

        def parents() -> Iterator[Floats]:
            while True:
                yield from self._digit_noise(generator, math.ceil(_BATCH / (arity * self._width)))

        def below(above: Floats, level: int, start: int) -> Iterator[Floats]:
            for digit, noise in enumerate(above + next(added).T):
                low = start + digit * arity**level
                if low <= self.steps and low + arity**level > 1:
                    yield from below(noise, level - 1, low) if level else (noise,)

        added = parents()
        return below(np.zeros(self._width), self.height - 1, -self.digits.offset)


@dataclass(frozen=True)
class BinaryTree(DigitTree):
    """The binary tree counter of "Private and Continual Release of Statistics".

    Neighbouring streams differ at one step. Online it keeps O(log steps) numbers.

    >>> from leakprint import DP
    >>> counter = BinaryTree(steps=1024, claim=DP(1.0))
    >>> round(counter.mean_squared_error, 2), round(counter.max_squared_error)
    (1210.24, 2420)
    >>> counter([1] * 1024).shape
    (1024,)
    """

    def __post_init__(self) -> None:
        super().__post_init__()
        self._set_arity(2)


@dataclass(frozen=True)
class KaryTree(DigitTree):
    """The k-ary tree counter with subtraction, from "Count on Your Elders".

    Neighbouring streams differ at one step. `arity` is odd, and by default the one with the least mean
    squared error for these steps and this claim. Online it keeps O(arity log steps) numbers.

    >>> from leakprint import DP
    >>> counter = KaryTree(steps=1024, claim=DP(1.0))
    >>> counter.arity, round(counter.mean_squared_error, 2)
    (13, 170.51)
    >>> running = KaryTree(steps=1024, claim=DP(100.0), rng=0).start()
    >>> [round(running.step(bit)) for bit in (1, 0, 1, 1)]
    [1, 1, 2, 3]
    """

    arity: int | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.arity is None:
            arity = min(range(3, _MOST_ARITY + 1, 2), key=self._error_with)
        elif (arity := whole("arity", self.arity, 3, _MOST_ARITY)) % 2 == 0:
            raise refuse("arity", "odd", self.arity)
        store(self, arity=arity)
        self._set_arity(arity)

    def _error_with(self, arity: int) -> float:
        digits = Digits(self.steps, arity)
        return self._node_noise(digits.height)[0] * math.sqrt(digits.mean_nodes())
