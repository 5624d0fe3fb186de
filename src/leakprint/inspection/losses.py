"""Composes the privacy loss of shifted noise and changed coins, and weighs it against any claim."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple, TypeGuard

import numpy as np
from scipy.special import logsumexp

from leakprint.claims import Claim, gaussian_delta
from leakprint.claims.losses import Losses
from leakprint.claims.renyi import RenyiClaim
from leakprint.domains import Floats
from leakprint.inspection.laws import GAUSSIAN, Law

# Noise is cut into cells at these many scales, as far out as 27. Cutting can only lower a loss.
_EDGES = np.sinh(np.linspace(-4, 4, 201))
# The points of the lattice on which losses are composed.
_LATTICE = 2**13
# Below this, a delta on the lattice is the rounding error of its FFTs.
_LEAST_DELTA = 1e-11
# Beyond this many different shifts, they are rounded down to two digits, so that few are left to compose.
_MOST_PARTS = 48
# A loss of over a million times the claim is reported as infinite.
_FACTORS = np.geomspace(1e-4, 1e6, 33)


class Shifted(NamedTuple):
    """Noise that the neighbour moves by `shift` and widens `ratio` times, in a share `rate` of the calls."""

    law: Law
    shift: float
    ratio: float = 1.0
    rate: float = 1.0

    def chances(self) -> tuple[Floats, Floats]:
        """Of each cell, on the one input and on the other."""
        inner = np.concatenate([_EDGES, self.shift + self.ratio * _EDGES, np.linspace(0, self.shift, 33)])
        edges = np.concatenate([[-np.inf], np.unique(inner), [np.inf]])
        with np.errstate(all="ignore"):
            first, second = (
                np.where(z[:-1] > 0, -np.diff(self.law.above(z)), np.diff(self.law.below(z))).clip(0)
                for z in (edges, (edges - self.shift) / self.ratio)
            )
        # A sliver of a cell holds only rounding error.
        wide = np.diff(edges) > 1e-9 * np.minimum(np.abs(edges[1:]), 1e9)
        return first[wide], ((1 - self.rate) * first + self.rate * second)[wide]

    @property
    def epsilon(self) -> float:
        """The largest loss."""
        if self.law.heavy_tails:
            return _largest(*self.chances())
        if not self.law.exponential_tails or self.ratio != 1:
            return math.inf
        left_out = math.log1p(-self.rate) if self.rate < 1 else -math.inf
        return float(np.logaddexp(left_out, math.log(self.rate) + abs(self.shift)))


class Ranked(NamedTuple):
    """A selection whose one-sided noise moves by `shift`. Its losses lie in a range of that length."""

    shift: float

    def chances(self) -> tuple[Floats, Floats]:
        """The coin with the range centred on 0, which gives the rho = shift^2 / 8 of a bounded range."""
        first = np.array([1, math.exp(-abs(self.shift) / 2)])
        return first / first.sum(), first[::-1] / first.sum()

    @property
    def epsilon(self) -> float:
        """The largest loss."""
        return abs(self.shift)


class Coin(NamedTuple):
    """A draw among a few outcomes, with their chances on the two inputs."""

    first: tuple[float, ...]
    second: tuple[float, ...]

    def chances(self) -> tuple[Floats, Floats]:
        """Of each outcome, on the one input and on the other."""
        return np.array(self.first), np.array(self.second)


Part = Shifted | Ranked | Coin


def _is_shift(part: Part) -> TypeGuard[Shifted]:
    """Whether the noise only moves, and does so in every call."""
    return isinstance(part, Shifted) and part.ratio == part.rate == 1


def _largest(first: Floats, second: Floats) -> float:
    with np.errstate(divide="ignore"):
        return float(np.log(first[first > 0] / second[first > 0]).max(initial=0))


@dataclass(frozen=True)
class PrivacyLoss:
    """The composition of a Gaussian shift `mu` and independent `parts`, each with its count."""

    mu: float
    parts: tuple[tuple[Part, int], ...]

    @classmethod
    def of(cls, parts: Counter[Part]) -> "PrivacyLoss":
        """The composition of `parts`."""
        plain = [part for part in parts if _is_shift(part) and part.law is GAUSSIAN]
        mu = math.hypot(*(part.shift * math.sqrt(parts[part]) for part in plain))
        return cls(mu, tuple((parts - Counter({part: parts[part] for part in plain})).items()))

    @cached_property
    def epsilon(self) -> float:
        """The least epsilon of pure DP."""
        fixed = sum(count * part.epsilon for part, count in self.parts if not isinstance(part, Coin))
        coins = [(part.chances(), count) for part, count in self.parts if isinstance(part, Coin)]
        either = max(sum(count * _largest(*pair[::way]) for pair, count in coins) for way in (1, -1))
        return math.inf if self.mu else float(fixed + either)

    def log_moments(self, orders: Floats) -> Floats:
        """(order - 1) times the Renyi divergence, in the worse direction."""
        total = np.zeros((2, len(orders))) + orders * (orders - 1) * self.mu * self.mu / 2
        for pair, count in self._chances:
            for way, (first, second) in enumerate((pair, pair[::-1])):
                first, second = np.log(first[first > 0]), np.log(second[first > 0])
                total[way] += count * logsumexp(first + np.outer(orders - 1, first - second), axis=1)
        return total.max(axis=0)

    def deltas(self, epsilons: Floats) -> Floats:
        """The privacy profile, in the worse direction."""
        if not self.parts:
            return gaussian_delta(self.mu, epsilons).clip(1e-300)
        flat = np.minimum(epsilons.ravel(), 700)
        deltas = np.max([lattice.deltas(flat) for lattice in self._lattices], axis=0) - _LEAST_DELTA
        return np.where(epsilons >= self.epsilon, 0, deltas.reshape(epsilons.shape).clip(1e-300))

    @cached_property
    def _chances(self) -> list[tuple[tuple[Floats, Floats], int]]:
        parts: Counter[Part] = Counter()
        for part, count in self.parts:
            if len(self.parts) > _MOST_PARTS and not isinstance(part, Coin) and part.shift:
                step = 10 ** (math.floor(math.log10(abs(part.shift))) - 1)
                part = part._replace(shift=math.trunc(part.shift / step) * step)
            parts[part] += count
        return [(part.chances(), count) for part, count in parts.items()]

    @cached_property
    def _lattices(self) -> list[Losses]:
        pairs = self._chances + ([(Shifted(GAUSSIAN, self.mu).chances(), 1)] if self.mu else [])
        symmetric = all(_is_shift(part) and part.law.exponential_tails for part, _ in self.parts)
        backward = [((second, first), count) for (first, second), count in pairs]
        return [_composed(pairs)] + ([] if symmetric else [_composed(backward)])


def _composed(pairs: list[tuple[tuple[Floats, Floats], int]]) -> Losses:
    """The privacy loss distribution of these pairs of chances, each taken so many times."""
    atoms = []
    for (first, second), count in pairs:
        finite = (first > _LEAST_DELTA**2) & (second > first * math.exp(-600))
        losses = np.log(first[finite] / second[finite]).clip(-600)
        atoms.append((first[finite], losses, float(first[~finite].sum()), count))
    spacing = max(max(np.ptp(np.append(losses, 0)) for _, losses, _, _ in atoms), 1e-9) / _LATTICE * 2
    lattices = []
    for masses, losses, infinite, count in atoms:
        below = np.floor(losses / spacing).astype(int)
        start = int(below.min(initial=0))
        # The split that keeps the mass under both inputs, as in `claims.losses`.
        up = masses * np.expm1(below * spacing - losses) / math.expm1(-spacing)
        lattice = np.bincount(np.append(below, below + 1) - start, np.append(masses - up, up), 1)
        lattices.append(Losses(lattice.astype(float), start, spacing, infinite).composed(count, _LATTICE))
    total = lattices[0]
    for other in lattices[1:]:
        finer, coarser = sorted((total, other), key=lambda each: each.spacing)
        total = finer.plus(coarser, _LATTICE)
    return total


def level_of(claim: Claim) -> float:
    """What a factor of 1 stands for. It is never 0, so that any loss breaks a claim of 0."""
    return claim.level or 1e-12


@lru_cache(maxsize=256)
def factor(loss: PrivacyLoss, claim: Claim) -> float:
    """By what factor the claim's parameter must grow to cover `loss`: at most 1 if the claim holds."""
    if not loss.parts and not loss.mu:
        return 0.0
    level = level_of(claim)
    with np.errstate(all="ignore"):
        if isinstance(claim, RenyiClaim):
            orders, allowed = (array[0] for array in claim.log_moments(np.array([level]), 1))
            return float(np.nan_to_num(loss.log_moments(orders) / allowed, nan=np.inf, posinf=np.inf).max())
        epsilons, deltas = claim.constraints(np.array([level]), 1)
        if not deltas.any() or (not claim.is_curve and loss.epsilon <= level and deltas.max() < 1e-3):
            pure = float(loss.epsilon / epsilons.min())  # a small delta would take little off
            return pure if pure < _FACTORS[-1] else math.inf
        factors = _FACTORS
        for _ in range(4):  # each round narrows the range 32-fold, which leaves 5 digits
            epsilons, deltas = claim.constraints(level * factors, 1)
            covered = np.asarray((loss.deltas(epsilons) <= deltas * (1 + 1e-9)).all(axis=1))
            if not covered.any() or covered[0]:
                return float(factors[0]) if covered[0] else math.inf
            first = int(covered.argmax())
            factors = np.geomspace(factors[first - 1], factors[first], len(_FACTORS))
        return float(factors[-1])
