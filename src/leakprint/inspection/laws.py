"""The distributions of noise whose privacy loss we can work out, each at location 0 and scale 1."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cache, partial

import numpy as np
from scipy import special

from leakprint.domains import Floats


@dataclass(frozen=True)
class Law:
    """A distribution, with its lower and its upper tail: each is exact where it is small.

    Under pure DP, with `exponential_tails` a shift of s costs exactly s, and with `heavy_tails` a change of
    scale has a finite cost too. If it is `one_sided`, a shift up costs s, and a shift down has no bound.
    """

    name: str
    below: Callable[[Floats], Floats] = field(repr=False, compare=False)
    above: Callable[[Floats], Floats] = field(repr=False, compare=False)
    exponential_tails: bool = False
    heavy_tails: bool = False
    one_sided: bool = False


def _symmetric(name: str, below: Callable[[Floats], Floats], **traits: bool) -> Law:
    return Law(name, below, lambda z: below(-z), **traits)


def _laplace_below(z: Floats) -> Floats:
    tail = np.exp(-np.abs(z)) / 2
    return np.where(z < 0, tail, 1 - tail)


LAPLACE = _symmetric("Laplace", _laplace_below, exponential_tails=True)
LOGISTIC = _symmetric("logistic", special.expit, exponential_tails=True)
GAUSSIAN = _symmetric("Gaussian", special.ndtr)
CAUCHY = _symmetric("Cauchy", lambda z: np.arctan2(1, -z) / np.pi, heavy_tails=True)
GUMBEL = Law("Gumbel", lambda z: np.exp(-np.exp(-z)), lambda z: -np.expm1(-np.exp(-z)), one_sided=True)
EXPONENTIAL = Law(
    "exponential", lambda z: -np.expm1(-z.clip(0)), lambda z: np.exp(-z.clip(0)), one_sided=True
)
UNIFORM = Law("uniform", lambda z: z.clip(0, 1), lambda z: 1 - z.clip(0, 1))
# Uniform draws that fall below, and above, any threshold in use.
UNIFORM_ENDS = (1e-7, 1 - 1e-7)


@cache
def student(freedom: float) -> Law:
    """Student's t with this many degrees of freedom."""
    return _symmetric(f"Student's t ({freedom:g})", partial(special.stdtr, freedom), heavy_tails=True)
