"""What the tree counters share: independent noise on the sum over each node's interval of steps.

Privacy. The nodes of a level are disjoint, so a step lies in at most `height` nodes. The nodes' sums thus
have sqrt(height) times a step's L2 sensitivity, and `height` times its L1 sensitivity, which is at most
sqrt(dim) times the L2. They lie on the grid, and so does their noise. Laplace noise is sampled exactly.
"""

import math
from dataclasses import dataclass, field

import numpy as np

from leakprint.claims import DP
from leakprint.domains import Floats
from leakprint.mechanisms.calibration import gaussian_sigma, pure_epsilon
from leakprint.mechanisms.counter import StreamMechanism
from leakprint.mechanisms.laplace import rounded_laplace, rounded_variance
from leakprint.mechanisms.noise import snap

# Covers the few roundings between a claim and the scale of its Laplace noise.
_UPWARD = 1 + 2.0**-49


@dataclass(frozen=True)
class NoisyNodes(StreamMechanism):
    """A counter that is made from the noisy nodes of a tree. A subclass stores `_node`."""

    _node: tuple[float, str] = field(init=False, repr=False, compare=False)

    @property
    def noise(self) -> str:
        """The law of a node's noise, "laplace" or "gaussian": whichever meets the claim with less."""
        return self._node[1]

    @property
    def node_variance(self) -> float:
        """The variance of one node's noise."""
        if self.noise == "laplace":
            return rounded_variance(self._laplace_scale) * self.grid**2
        return self._deviation * self._deviation

    @property
    def _deviation(self) -> float:
        return self._node[0]

    @property
    def _laplace_scale(self) -> float:
        """In steps of the grid."""
        return self._deviation / math.sqrt(2) / self.grid

    def _node_noise(self, height: int) -> tuple[float, str]:
        """The standard deviation and the law of the smaller of the two kinds of noise that meet the claim."""
        claim, options = self.claim, []
        if not claim.is_pure:
            options.append((gaussian_sigma(claim) * math.sqrt(height), "gaussian"))
        if claim.is_pure or (isinstance(claim, DP) and claim.epsilon > 0):
            options.append((math.sqrt(2 * self._width) * height / pure_epsilon(claim) * _UPWARD, "laplace"))
        deviation, law = min(options)
        return deviation * self._sensitivity, law

    def _draw(self, generator: np.random.Generator, count: int) -> Floats:
        if self.noise == "laplace":
            return rounded_laplace(generator, self._laplace_scale, count) * self.grid
        return snap(generator.normal(0, self._deviation, count), self.grid)
