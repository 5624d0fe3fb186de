"""The tree counter whose sums are the least-squares fit to all of its noisy nodes.

The fit is that of "Boosting the Accuracy of Differentially Private Histograms Through Consistency", on a
wide tree with no root. Going up, a node's estimate weighs its own noisy sum against its children's
estimates. Going down, what a node's fitted value differs from its children's is shared equally among them.

Privacy. The nodes are private (nodes.py). The fit rounds only differences between two estimates of the same
sum, from which the stream cancels, and all else is exact. So fitting the noisy nodes gives just the true sums
plus the fit of the noise alone, and the counter can run online.

Error. Let u_l be the variance of an upward estimate at level l, in nodes: u_0 = 1 at the leaves, and
u_l = b u_(l-1) / (b u_(l-1) + 1) for arity b. Let step t have the base-b digits d_l, and lie a share f_l of
the way through a node of level l. The top level's errors add u (d + f^2) to its variance. A lower level's
errors less their siblings' mean are uncorrelated with all else, and add u_l (d_l + f_l^2 - b f_(l+1)^2).
So the variance is the sum over the levels of u_l d_l - (b u_(l-1) - u_l) f_l^2.
"""

import itertools
import math
from dataclasses import dataclass, field
from functools import lru_cache

import numpy as np

from leakprint.domains import Floats
from leakprint.errors import store, whole
from leakprint.mechanisms.nodes import NoisyNodes
from leakprint.mechanisms.noise import snap

_MOST_ARITY = 64
_MOST_STEPS = 2**62
# The levels above l lower the variance by at most this times a rise in f_l: 2 (1 + 1/b + 1/b^2 + ...).
_SLOPE = 4


def _levels(arity: int, height: int) -> list[tuple[int, float, float]]:
    """For each level from the leaves: the steps in a node, and the weights of d and of -f^2."""
    levels = [(1, 1.0, 0.0)]
    while len(levels) < height:
        place, below, _ = levels[-1]
        variance = arity * below / (arity * below + 1)
        levels.append((place * arity, variance, arity * below - variance))
    return levels


@lru_cache(maxsize=1024)
def mean_variance(steps: int, arity: int, height: int) -> float:
    """The mean over the steps of the error's variance, in nodes."""

    def quotients(end: int, place: int) -> int:
        """The sum of t // place over t < end."""
        cycles, rest = divmod(end, place)
        return place * cycles * (cycles - 1) // 2 + cycles * rest

    def squares(end: int) -> int:
        return (end - 1) * end * (2 * end - 1) // 6

    total, end = 0.0, steps + 1
    for level, (place, variance, reduction) in enumerate(_levels(arity, height)):
        digits = quotients(end, place) - (arity * quotients(end, place * arity) if level < height - 1 else 0)
        shares = (end // place * squares(place) + squares(end % place)) / place**2
        total += variance * digits - reduction * shares
    return total / steps


@lru_cache(maxsize=1024)
def max_variance(steps: int, arity: int, height: int) -> float:
    """The variance at the worst step, in nodes.

    Digits are chosen from the lowest up. A choice is dropped if another must end at least as high: one that
    is no later in the node and worth as much, or one that is later and worth enough more.
    """
    offsets, values = np.zeros(1, np.int64), np.zeros(1)
    levels, digits = _levels(arity, height), np.arange(arity)[:, None]
    for (place, variance, _), (span, _, reduction) in itertools.pairwise(levels):
        offsets = (offsets + place * digits).ravel()
        values = (values + variance * digits).ravel() - reduction * (offsets / span) ** 2
        kept = values >= np.maximum.accumulate(values)
        # A later offset may be past the stream's end, so it can only displace one on its own side of that.
        for side in (offsets <= steps % span, offsets > steps % span):
            worth = (values - _SLOPE * (offsets / span))[side]
            kept[side] &= worth >= np.maximum.accumulate(worth[::-1])[::-1]
        offsets, values = offsets[kept], values[kept]
    top, variance, _ = levels[-1]
    return float((values + variance * ((steps - offsets) // top)).max())


@lru_cache(maxsize=64)
def shapes(steps: int) -> list[tuple[int, int]]:
    """The arities and heights worth trying: the top level has from 1 to twice `arity` nodes."""
    return [
        (arity, height)
        for arity in range(2, _MOST_ARITY + 1)
        for top in [math.floor(math.log(steps, arity)) + 1]
        for height in range(max(top - 1, 1), top + 1)
        if arity ** (height - 1) <= steps <= 2 * arity**height
    ]


@dataclass(frozen=True)
class LeastSquaresTree(NoisyNodes):
    """A wide tree with least-squares estimates: our counter with the least squared error under pure DP.

    Neighbouring streams differ at one step. The shape is the one with the least mean squared error, for the
    given `arity` if there is one. Online it draws all its noise at the start, and so keeps `steps` numbers.

    >>> from leakprint import DP
    >>> counter = LeastSquaresTree(steps=1024, claim=DP(1.0))
    >>> counter.arity, counter.height, round(counter.mean_squared_error)
    (14, 3, 118)
    """

    arity: int | None = None
    height: int = field(init=False, repr=False, compare=False)
    """The number of levels, which is the most nodes that one step can change."""
    _arity: int = field(init=False, repr=False, compare=False)

    def __post_init__(self) -> None:
        super().__post_init__()
        options = shapes(whole("steps", self.steps, 1, _MOST_STEPS))
        if self.arity is not None:
            wanted = whole("arity", self.arity, 2, _MOST_ARITY)
            options = [shape for shape in options if shape[0] == wanted]
        noises = {height: self._node_noise(height) for height in {height for _, height in options}}
        arity, height = min(
            options, key=lambda shape: noises[shape[1]][0] * math.sqrt(mean_variance(self.steps, *shape))
        )
        store(self, arity=arity, _arity=arity, height=height, _node=noises[height])

    @property
    def mean_squared_error(self) -> float:
        """The expected squared error, averaged over the steps. It is the same for every stream."""
        return self.node_variance * mean_variance(self.steps, self._arity, self.height)

    @property
    def max_squared_error(self) -> float:
        """The expected squared error at the worst step."""
        return self.node_variance * max_variance(self.steps, self._arity, self.height)

    def _all_noise(self, generator: np.random.Generator) -> Floats:
        levels = _levels(self._arity, self.height)
        top = levels[-1][0]
        leaves = self._width * top * -(-self.steps // top)  # the stream is padded with zeros
        ends = np.cumsum([leaves // place for place, _, _ in levels])
        nodes = np.split(self._draw(generator, int(ends[-1])), ends[:-1])
        return self._fit(nodes).reshape(self._width, -1)[:, : self.steps].cumsum(axis=1)

    def _fit(self, nodes: list[Floats]) -> Floats:
        """The fitted leaves, from each level's noisy nodes."""
        arity, grid = self._arity, self.grid
        fitted, families = nodes[0], []
        for own, (_, weight, _) in zip(nodes[1:], _levels(arity, self.height)[1:], strict=True):
            families.append(fitted.reshape(-1, arity))
            sums = families[-1].sum(axis=1)
            fitted = sums + snap(weight * (own - sums), grid)
        for children in reversed(families):
            # Rounding the running shares, and not each share, keeps the roundings from adding up.
            shares = snap(np.outer(fitted - children.sum(axis=1), np.arange(arity + 1) / arity), grid)
            fitted = (children + np.diff(shares)).ravel()
        return fitted
