"""Claims that bound Renyi divergences."""

import math
from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from leakprint.claims.base import Claim, Constraints, Floats, numbers, thinned
from leakprint.errors import real, store

# Under zCDP the orders on offer are 1 + x / mu for these x. The best x is near the z-score of the outputs
# that break the claim, and near 0 when the claim is so weak that most guesses may be right.
_TILTS = np.geomspace(0.01, 8, 32)
# The orders that `most_likely` tries, close enough that more would change it by under a thousandth.
_FINE_TILTS = np.geomspace(1e-3, 1e4, 96)
_NEWTON_STEPS = 2  # more would add under a hundredth to the growth on Gaussian noise
_LARGEST_EXPONENT = 600  # so that no product of its exponential overflows


def _payoff(r: Floats, u: Floats) -> tuple[Floats, Floats, Floats]:
    """At order r, what a guess of size u wins, what it loses, and the loss's derivative in u."""
    above = r - 1
    rise, gain = np.expm1(r * u), np.expm1(above * u)
    up, down = 1 + rise, 1 / (1 + gain)
    return r * gain + above * rise / up, above * rise + r * gain * down, r * above * (up + down)


class RenyiClaim(Claim):
    """A claim whose constraints bound the log moment (r - 1) * D_r at some orders r, in both directions."""

    @abstractmethod
    def log_moments(self, levels: Floats, steps: int, fine: bool = False) -> tuple[Floats, Floats]:
        """Orders, and the bounds at them, by level and by constraint. `fine` asks for more orders."""

    def constraints(self, levels: Floats, steps: int) -> Constraints:
        orders, moments = self.log_moments(levels, steps)
        with np.errstate(over="ignore"):
            return Constraints(orders, np.expm1(moments))

    def payoff(self, tilt: Floats, limit: Floats, odds: Floats) -> tuple[Floats, Floats]:
        """The y of "A log moment" in docs/theory/soundness.md, for the size u of guess that gains most.

        Any u >= 0 is sound. At a stake S the log wealth grows fastest where its derivative in u vanishes:
        exp(u - odds) * (1 + S * win) + S * loss = 1. Newton's method solves the log of that.
        """
        r, above = tilt, tilt - 1
        # The root lies below the odds, and below the size at which a wrong guess loses everything.
        most = np.minimum(odds, np.minimum(np.log1p(1 / (limit * above)), _LARGEST_EXPONENT) / r)
        u = np.minimum(odds / (1 + 4 * limit * r * above), most)  # the root, while the odds are small
        for _ in range(_NEWTON_STEPS):
            win, loss, slope = _payoff(r, u)
            first = np.exp(u - odds) * (1 + limit * win)
            total = first + limit * loss
            u = u - np.log(total) * total / (first + limit * slope * (1 + np.exp(-odds)))
            u = np.fmax(np.fmin(u, most), 0)
        return _payoff(r, u)[:2]

    def event_bound(self, levels: Floats, steps: int, chances: Floats) -> Floats:
        """By Holder's inequality: Proposition 10 of "Renyi Differential Privacy"."""
        orders, moments = (part[..., None] for part in self.log_moments(levels, steps))
        with np.errstate(divide="ignore"):
            logs = ((moments + (orders - 1) * np.log(chances)) / orders).min(axis=1)
        bounds: Floats = np.exp(np.minimum(logs, 0))
        return bounds

    def most_likely(self, chances: Floats, steps: int) -> Floats:
        """By bisection: the event and its complement are two coins, which must obey the claim."""
        orders, moments = (part.T for part in self.log_moments(np.array([self.level]), steps, fine=True))
        low, high = chances, np.ones_like(chances)
        for _ in range(40):
            middle = (low + high) / 2
            spent = np.fmax(_coin_moment(orders, middle, chances), _coin_moment(orders, chances, middle))
            allowed = (spent <= moments).all(axis=0)
            low, high = np.where(allowed, middle, low), np.where(allowed, high, middle)
        return high


def _coin_moment(orders: Floats, first: Floats, second: Floats) -> Floats:
    with np.errstate(divide="ignore", invalid="ignore"):
        heads = orders * np.log(first) + (1 - orders) * np.log(second)
        tails = orders * np.log1p(-first) + (1 - orders) * np.log1p(-second)
        return np.logaddexp(heads, tails)


@dataclass(frozen=True)
class ZCDP(RenyiClaim):
    """Zero-concentrated differential privacy: every Renyi divergence of order r is at most r * rho.

    >>> print(ZCDP(0.5))
    ZCDP(rho=0.5)
    """

    rho: float
    parameter: ClassVar[str] = "rho"

    def __post_init__(self) -> None:
        store(self, rho=real("rho", self.rho, above=0))

    @property
    def level(self) -> float:
        return self.rho

    @property
    def gaussian_sigma(self) -> float:
        return math.sqrt(0.5 / self.rho)

    def log_moments(self, levels: Floats, steps: int, fine: bool = False) -> tuple[Floats, Floats]:
        rho = float(steps) ** 2 * levels[:, None]
        orders = 1 + np.maximum((_FINE_TILTS if fine else _TILTS) / np.sqrt(2 * rho), 1e-9)
        return orders, orders * (orders - 1) * rho

    def event_bound(self, levels: Floats, steps: int, chances: Floats) -> Floats:
        """Holder's inequality at its best order."""
        return np.exp(-(np.maximum(np.sqrt(-np.log(chances)) - steps * np.sqrt(levels[:, None]), 0) ** 2))

    def __str__(self) -> str:
        return f"ZCDP(rho={self.rho:g})"


@dataclass(frozen=True)
class RDP(RenyiClaim):
    """Renyi differential privacy: the divergence of this `order` is at most `epsilon`.

    Give two numbers, or two lists. The bound is a factor on the epsilons.

    >>> print(RDP(2, 1.5), RDP([2, 4, 8], [1, 2, 4]))
    RDP(order=2, epsilon=1.5) RDP(3 orders from 2 to 8, epsilon from 1 to 4)
    """

    order: float | tuple[float, ...]
    epsilon: float | tuple[float, ...]
    parameter: ClassVar[str] = "factor on epsilon"

    def __post_init__(self) -> None:
        orders = numbers("order", self.order, above=1)
        epsilons = numbers("epsilon", self.epsilon, len(orders), above=0)
        orders, epsilons = zip(*sorted(zip(orders, epsilons, strict=True)), strict=True)
        if len(orders) == 1:
            store(self, order=orders[0], epsilon=epsilons[0])
        else:
            store(self, order=orders, epsilon=epsilons)

    @property
    def gaussian_sigma(self) -> float:
        return math.sqrt(np.max(np.divide(self.order, self.epsilon)) / 2)

    def log_moments(self, levels: Floats, steps: int, fine: bool = False) -> tuple[Floats, Floats]:
        given, first = np.unique(np.subtract(self.order, 1.0), return_index=True)
        # A divergence grows with its order, and a log moment is convex in it and 0 at order 1.
        epsilons = np.minimum.accumulate(np.atleast_1d(self.epsilon)[first][::-1])[::-1]
        between = np.geomspace(min(_TILTS[0], given[0]), given[-1], len(_TILTS))
        above = np.union1d(np.minimum(between, given[-1]), given[thinned(len(given))])
        moments = np.interp(above, np.append(0, given), np.append(0, given * epsilons))
        # A group has the same log moment at the order whose Holder conjugate is the power `steps` of this.
        with np.errstate(over="ignore"):
            orders = 1 + 1 / np.expm1(steps * np.log1p(1 / above))
        # Rounding an order down weakens the claim. At order 1 a bet wins and loses nothing.
        orders = np.maximum(np.nextafter(orders, 0), 1)
        return np.tile(orders, (len(levels), 1)), np.outer(levels, moments)

    def __str__(self) -> str:
        if isinstance(self.order, tuple) and isinstance(self.epsilon, tuple):
            orders = f"{len(self.order):,} orders from {self.order[0]:g} to {self.order[-1]:g}"
            return f"RDP({orders}, epsilon from {self.epsilon[0]:.4g} to {self.epsilon[-1]:.4g})"
        return f"RDP(order={self.order:g}, epsilon={self.epsilon:g})"
