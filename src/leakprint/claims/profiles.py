"""Claims that are made of (epsilon, delta) pairs: one pair, the Gaussian curve, or a list."""

import math
import warnings
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import lru_cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from leakprint.claims.base import USUAL_DELTA, Claim, Constraints, Floats, numbers, thinned
from leakprint.errors import UsageError, real, refuse, store

# A smooth curve is bet on where a normal tail beyond these scores has the mass delta: 0.9998 down to 2e-10.
Z_SCORES = np.arange(-3.5, 6.3, 0.25)
# Where `Profile.of` reads an accountant. Each reading may take it a second, so they are few.
_READ_AT = (0.5, 0.3, 0.2, 0.1, 0.05, 0.02, 1e-2, 3e-3, 1e-3, 1e-4, 1e-5, 1e-6, 1e-7, 1e-8)
_LARGEST_EXPONENT = 700  # whose exponential is still a double


class ProfileClaim(Claim):
    """A claim whose constraints are (epsilon, delta) pairs: points of a privacy profile."""

    def payoff(self, tilt: Floats, limit: Floats, odds: Floats) -> tuple[Floats, Floats]:
        return np.ones(1), np.exp(tilt)

    def event_bound(self, levels: Floats, steps: int, chances: Floats) -> Floats:
        epsilon, delta = (part[..., None] for part in self.constraints(levels, steps))
        forward = np.exp(np.minimum(epsilon, _LARGEST_EXPONENT)) * chances + delta
        forward = np.where((epsilon > _LARGEST_EXPONENT) & (chances > 0), 1, forward)
        backward = -np.expm1(-epsilon) + (chances + delta) * np.exp(-epsilon)  # from the event's complement
        bounds: Floats = np.minimum(np.minimum(forward, backward).min(axis=1), 1)
        return bounds

    @property
    def gaussian_sigma(self) -> float:
        """By the calibration of "Improving the Gaussian Mechanism for Differential Privacy", rounded up."""
        if self.is_pure:
            return math.inf
        epsilons, deltas = (part[0].tolist() for part in self.constraints(np.array([self.level]), 1))
        mus = (_largest_mu(*pair) for pair in zip(epsilons, deltas, strict=True) if pair[1] < 1)
        return (1 + 1e-12) / min(mus, default=math.inf)


def for_groups(epsilons: Floats, deltas: ArrayLike, steps: int) -> Constraints:
    """The constraints between inputs `steps` apart, given these pairs for one step."""
    return Constraints(steps * epsilons, np.minimum(group_delta(epsilons, deltas, steps), 1))


@dataclass(frozen=True)
class DP(ProfileClaim):
    """(epsilon, delta)-differential privacy; pure if `delta` is 0.

    >>> print(DP(epsilon=1, delta=1e-5))
    DP(epsilon=1, delta=1e-05)
    """

    epsilon: float
    delta: float = 0.0
    parameter: ClassVar[str] = "epsilon"
    is_curve: ClassVar[bool] = False

    def __post_init__(self) -> None:
        store(
            self,
            epsilon=real("epsilon", self.epsilon, at_least=0),
            delta=real("delta", self.delta, at_least=0, below=1),
        )

    @property
    def level(self) -> float:
        return self.epsilon

    @property
    def reported_delta(self) -> float:
        return self.delta

    @property
    def is_pure(self) -> bool:
        return self.delta == 0

    @property
    def typical_loss(self) -> float:
        return self.epsilon

    def constraints(self, levels: Floats, steps: int) -> Constraints:
        return for_groups(levels[:, None], self.delta, steps)

    def __str__(self) -> str:
        return f"DP(epsilon={self.epsilon:g}" + (f", delta={self.delta:g})" if self.delta else ")")


@dataclass(frozen=True)
class GDP(ProfileClaim):
    """Gaussian differential privacy: neighbours are no easier to tell apart than N(0, 1) from N(mu, 1).

    >>> print(GDP(1))
    GDP(mu=1)
    """

    mu: float
    parameter: ClassVar[str] = "mu"

    def __post_init__(self) -> None:
        store(self, mu=real("mu", self.mu, above=0))

    @property
    def level(self) -> float:
        return self.mu

    @property
    def gaussian_sigma(self) -> float:
        return 1 / self.mu

    def constraints(self, levels: Floats, steps: int) -> Constraints:
        mu = steps * levels[:, None]
        epsilons = np.maximum(mu * (mu / 2 + Z_SCORES), 0)  # the privacy loss is N(mu^2 / 2, mu^2)
        return Constraints(epsilons, gaussian_delta(mu, epsilons) + 1e-300)  # it may underflow

    def event_bound(self, levels: Floats, steps: int, chances: Floats) -> Floats:
        from scipy.special import ndtr, ndtri

        return ndtr(ndtri(chances) + steps * levels[:, None])

    def __str__(self) -> str:
        return f"GDP(mu={self.mu:g})"


@dataclass(frozen=True)
class Profile(ProfileClaim):
    """(epsilon, delta)-DP for every pair of `epsilons` and `deltas`. The bound is a factor on the epsilons.

    `neighbors` is the relation that the pairs were computed for, if it may differ from the task's.

    >>> print(Profile([1, 2], [1e-2, 1e-5]))
    Profile(2 points, epsilon=2 at delta=1e-05)
    """

    epsilons: tuple[float, ...]
    deltas: tuple[float, ...]
    neighbors: str | None = field(default=None, kw_only=True)
    parameter: ClassVar[str] = "factor on epsilon"

    def __post_init__(self) -> None:
        epsilons = numbers("epsilons", self.epsilons, at_least=0)
        deltas = numbers("deltas", self.deltas, len(epsilons), at_least=0, at_most=1)
        if min(deltas) == 1:
            raise refuse("deltas", "below 1 at some point", self.deltas)
        if self.neighbors not in (None, "add-remove", "replace"):
            raise refuse("neighbors", 'None, "add-remove" or "replace"', self.neighbors)
        epsilons, deltas = zip(*sorted(zip(epsilons, deltas, strict=True)), strict=True)
        store(self, epsilons=epsilons, deltas=deltas)

    @classmethod
    def of(cls, accountant: Any) -> Self:
        """The curve of an accountant, or a privacy loss distribution, of dp-accounting or Opacus."""
        read = getattr(accountant, "get_epsilon", None) or getattr(accountant, "get_epsilon_for_delta", None)
        if not callable(read):
            raise refuse("accountant", "an object with the method get_epsilon(delta)", accountant)
        pairs = {}
        for delta in _READ_AT:
            # Accountants warn or raise at a delta that they cannot resolve. That point is not claimed.
            with (
                suppress(ArithmeticError, LookupError, RuntimeError, ValueError),
                warnings.catch_warnings(action="ignore"),
            ):
                if math.isfinite(epsilon := float(read(delta))):
                    pairs[max(epsilon, 0.0)] = delta
        if not pairs:
            raise refuse("accountant", "one that has recorded steps, and gives a finite epsilon", accountant)
        # Only dp-accounting's accountants name their relation, and add-remove is what all others assume.
        relation = getattr(getattr(accountant, "neighboring_relation", None), "name", None)
        neighbors = "replace" if relation == "REPLACE_ONE" else "add-remove"
        return cls(tuple(pairs), tuple(pairs.values()), neighbors=neighbors)

    def under(self, neighbors: str | None) -> Self:
        if (self.neighbors, neighbors) == ("replace", "add-remove"):
            raise UsageError("the claim is for replace neighbours, and says nothing of the task's add-remove")
        if (self.neighbors, neighbors) != ("add-remove", "replace"):
            return self
        # To replace a row is to remove one and add another.
        epsilons, deltas = for_groups(np.array(self.epsilons), self.deltas, 2)
        if deltas.min() == 1:
            raise UsageError(f"{self} is for add-remove neighbours, and too weak to say anything of replace")
        return replace(self, epsilons=tuple(epsilons), deltas=tuple(deltas), neighbors="replace")

    @property
    def reported_delta(self) -> float:
        return min(max(USUAL_DELTA, min(self.deltas)), max(delta for delta in self.deltas if delta < 1))

    @property
    def is_pure(self) -> bool:
        return min(self.deltas) == 0

    @property
    def typical_loss(self) -> float:
        return max(1 / self.gaussian_sigma, self.epsilons[0])

    def constraints(self, levels: Floats, steps: int) -> Constraints:
        kept = thinned(len(self.deltas))
        return for_groups(np.outer(levels, np.take(self.epsilons, kept)), np.take(self.deltas, kept), steps)

    def __str__(self) -> str:
        pairs = zip(self.epsilons, self.deltas, strict=True)
        epsilon, delta = min(pair for pair in pairs if pair[1] <= self.reported_delta)
        points = f"{len(self.deltas):,} points, " if len(self.deltas) > 1 else ""
        return f"Profile({points}epsilon={epsilon:.4g} at delta={delta:.4g})"


@lru_cache(maxsize=1024)
def _largest_mu(epsilon: float, delta: float) -> float:
    """The largest mu for which mu-GDP implies (epsilon, delta)-DP, by bisection and rounded down."""
    from scipy.special import erfinv, ndtr

    # Two values that are safe outright: total variation at most delta, and the conversion from zCDP.
    tail = -math.log(delta)
    low = max(
        math.sqrt(8) * float(erfinv(delta)),
        epsilon / (math.sqrt(tail + epsilon) + math.sqrt(tail)) * math.sqrt(2),
    )
    if delta < 1e-305 or epsilon > 1e12:  # the curve cannot be evaluated in doubles there
        return low
    high = 20 + math.sqrt(2 * epsilon)
    for _ in range(60):
        mu = math.sqrt(low) * math.sqrt(high)
        point = mu / 2 - epsilon / mu
        # The curve is a difference of two close terms, so its rounding error counts against us.
        rounding = 2.0**-48 * (1 + point * point + epsilon) * ndtr(point)
        if gaussian_delta(mu, epsilon) + rounding <= delta:
            low = mu
        else:
            high = mu
    return low


def gaussian_delta(mu: ArrayLike, epsilon: ArrayLike) -> Floats:
    """The least delta for which mu-GDP implies (epsilon, delta)-DP (Balle and Wang 2018). Needs mu > 0.

    >>> round(float(gaussian_delta(1 / 3.730632, 1.0)), 9)
    1e-05
    """
    from scipy.special import log_ndtr  # late: it doubles the time that importing leakprint takes

    mu, epsilon = np.asarray(mu, float), np.asarray(epsilon, float)
    first = log_ndtr(mu / 2 - epsilon / mu)
    second = epsilon + log_ndtr(-mu / 2 - epsilon / mu)
    return np.exp(first) * -np.expm1(np.minimum(second - first, 0))


def group_delta(epsilon: ArrayLike, delta: ArrayLike, steps: ArrayLike) -> Floats:
    """The delta of (epsilon, delta)-DP between inputs `steps` neighbour steps apart; infinite on overflow.

    >>> float(group_delta(0.0, 0.125, 3))
    0.375
    """
    epsilon, steps = np.broadcast_arrays(np.asarray(epsilon, float), np.asarray(steps, float))
    with np.errstate(over="ignore", invalid="ignore"):
        growth = np.exp((steps - 1) * epsilon) * np.expm1(-steps * epsilon) / np.expm1(-epsilon)
        growth = np.where((epsilon > 0) & (steps != 1), growth, steps)
        return np.where(np.equal(delta, 0), 0.0, np.multiply(delta, growth))
