"""Chooses the wager that makes each point's wealth grow fastest, given the odds of the guesses.

The aim is the expected log e-value of a call (Kelly, "A New Interpretation of Information Rate"). A wager
has three free parts at each point: the constraint, the limit on stakes, and the cap. The first two are
searched for at a few points and interpolated between them, and the cap follows from them.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakprint.arrays import expit
from leakprint.claims import Claim
from leakprint.domains import Floats
from leakprint.referee.payoffs import (
    CERTAIN,
    Wager,
    constraints,
    delta_penalty,
    log_factors,
    soft_cap,
    stakes,
)

# Bins of like odds share a grade. With this many, merging them costs under a hundredth of the growth.
_GRADES = 28
# With many slots one bad fit could lose nearly all in a call. With this hedge it loses 2.3 nats at most.
_HEDGE = 0.1
# A call that may be the only one has less to keep for later.
_ONE_RUN_HEDGE = 0.03
# The search looks at this many points, and starts from this many constraints and these logs of a share of
# the largest useful limit. It then tries the neighbours of the best, at each of these fractions of a step.
_POINTS, _CONSTRAINTS, _LOG_SHARES, _ZOOMS = 10, 6, np.linspace(0, -8.4, 7), (0.45, 0.2)
# The slack of a call, m*d*S, is no use above this: its e-value is then a ratio that scale does not change.
_MOST_SLACK = 30
# Below this m*d the largest useful limit costs too little to look for a better one.
_NO_SLACK = 3e-5
# Far above the cap, the best one makes m*d*S*C about equal to the mean of ln W. A cap that is seldom
# reached should cost much less. These shares of that mean are tried, closely spaced where the growth of a
# few slots hangs on them.
_CAP_COSTS = np.array([0.02, 0.06, 0.13, 0.25, 0.45, 0.8])
_MOST_LOG_CAP = 700  # whose exponential is still a double
# Three-point Gauss-Hermite quadrature, for ln W taken as normal.
_NODES, _NODE_WEIGHTS = np.array([-(3**0.5), 0, 3**0.5]), np.array([1, 4, 1]) / 6
# The most m*d*S*C that a first call may cost. It is paid even if nothing is then staked, so it is tiny
# for one attack among hundreds, and large when that call may be the only one.
_FIRST_PENALTY, _ONE_RUN_PENALTY = 0.002, 1.5
# A lone call is prepared for the weakest of these Gaussian leaks (mu) that could reject each point.
_LEAKS = np.geomspace(16, 0.01, 34)


class Guesses(NamedTuple):
    """The guesses to expect in a call: each grade's log-odds of being right, and its share of the slots."""

    odds: Floats
    mass: Floats
    slots: int
    steps: int

    @classmethod
    def perfect(cls, slots: int, steps: int) -> "Guesses":
        """Guesses that are all right."""
        return cls(np.array([CERTAIN]), np.ones(1), slots, steps)

    @classmethod
    def gaussian(cls, mu: float, slots: int, steps: int) -> "Guesses":
        """The best guesses between N(0, 1) and N(mu, 1), whose log-odds are N(mu^2 / 2, mu^2)."""
        scores = np.linspace(-5, 5, 101)
        density = np.exp(-(scores**2) / 2)
        return cls(*grade(mu * (mu / 2 + scores), density / density.sum())[1:], slots, steps)

    def mean(self, if_wrong: Floats, if_right: Floats) -> Floats:
        """The mean over a slot's outcomes, of values by grade."""
        return if_wrong @ (self.mass * expit(-self.odds)) + if_right @ (self.mass * expit(self.odds))


def grade(odds: Floats, mass: Floats) -> tuple[NDArray[np.intp], Floats, Floats]:
    """Merge bins of like odds. Returns each bin's grade, and each grade's odds and mass."""
    odds, mass = np.minimum(np.abs(odds), CERTAIN), mass + 1e-12
    rungs = (np.sqrt(odds / (odds.max() + 1e-12)) * _GRADES).astype(np.intp)
    grades = (np.bincount(rungs) > 0).cumsum()[rungs] - 1
    total, wrong = np.bincount(grades, mass), np.bincount(grades, mass * expit(-odds))
    return grades, np.maximum(np.log(total / wrong - 1), 0), total.astype(float)


@np.errstate(all="ignore")  # a constraint that overflows gets no growth
def tune(
    claim: Claim,
    grid: Floats,
    start: int,
    guesses: Guesses,
    penalty: float = np.inf,
    log_cap: float = _MOST_LOG_CAP,
    zooms: tuple[float, ...] = _ZOOMS,
) -> tuple[Wager | None, Floats]:
    """The wager on the points from `start` up, if any can gain, and each point's growth in a call.

    `penalty` is the most that m*d*S*C may be, and `log_cap` the most that ln C may.
    """
    tuner, growth = _Tuner(claim, grid, guesses, penalty, log_cap), np.zeros(len(grid))
    points = tuner.within_reach(start)
    if not len(points):
        return None, growth
    constraint, log_share = tuner.search(points, zooms)
    net, limit, log_caps = tuner.evaluate(points, constraint, log_share)
    live = net > 0
    growth[points[live]] = net[live]
    wager = Wager(points[live], constraint[live], limit[live], log_caps[live], _HEDGE * (guesses.slots > 1))
    return (wager if live.any() else None), growth


def rough_growth(claim: Claim, grid: Floats, start: int, guesses: Guesses) -> Floats:
    """The growth that `tune` would find, at half the cost and perhaps a fifth too low."""
    return tune(claim, grid, start, guesses, zooms=())[1]


def perfect_growth(claim: Claim, grid: Floats, slots: int, steps: int) -> Floats:
    """Each point's growth in a call whose every guess is right. Do not write to it."""
    return _perfect_growth(claim, grid.tobytes(), slots, steps)


@lru_cache(maxsize=1024)
def _perfect_growth(claim: Claim, grid: bytes, slots: int, steps: int) -> Floats:
    return tune(claim, np.frombuffer(grid), 0, Guesses.perfect(slots, steps))[1]


def first_wager(claim: Claim, grid: Floats, slots: int, steps: int, goal: float | None) -> Wager | None:
    """The wager for a call of which nothing is known yet. If it may be the only one, it must earn `goal`."""
    perfect = Guesses.perfect(slots, steps)
    if goal is None:
        return tune(claim, grid, 0, perfect, _FIRST_PENALTY)[0]
    # The product that brings an e-value of T is least when C = T.
    if (wager := tune(claim, grid, 0, perfect, _ONE_RUN_PENALTY, goal)[0]) is None:
        return None
    for mu in _LEAKS:
        other, growth = tune(claim, grid, 0, Guesses.gaussian(mu, slots, steps), _ONE_RUN_PENALTY, goal)
        if other is None or not len(enough := np.flatnonzero(growth >= goal)):
            break
        _, here, there = np.intersect1d(wager.points, enough, return_indices=True)
        for ours, theirs in zip(wager[1:4], other[1:4], strict=True):
            ours[here] = theirs[other.points.searchsorted(enough[there])]
    return wager._replace(hedge=_ONE_RUN_HEDGE)


class _Tuner:
    """The growth of wagers on one kind of guesses, and the search for the best."""

    def __init__(self, claim: Claim, grid: Floats, guesses: Guesses, penalty: float, log_cap: float) -> None:
        self.claim, self.guesses, self.penalty, self.log_cap = claim, guesses, penalty, log_cap
        self.tilts, self.slacks = constraints(claim, grid, guesses.steps)
        self.claim_point = grid.searchsorted(claim.level)

    def broken(self, points: NDArray[np.intp]) -> NDArray[np.bool_]:
        """By point and constraint, whether a small stake would gain more than the slack."""
        win, loss = self.claim.payoff(self.tilts[points, :, None], np.array(1e-6), self.guesses.odds)
        gain = expit(self.guesses.odds) * win - expit(-self.guesses.odds) * loss
        return np.fmax(gain, 0) @ self.guesses.mass > self.slacks[points]

    def within_reach(self, start: int) -> NDArray[np.intp]:
        """The points from `start` to a little past the last that the guesses break."""
        points = np.arange(start, len(self.tilts))
        stride = max(len(points) // (2 * _POINTS), 1)
        return points[
            : stride * (np.flatnonzero(self.broken(points[::stride]).any(axis=1)).max(initial=-1) + 1)
        ]

    def search(self, points: NDArray[np.intp], zooms: tuple[float, ...]) -> tuple[NDArray[np.intp], Floats]:
        """A good constraint and log share for each of `points`."""
        choices = self.tilts.shape[1]
        if choices == 1 and self.guesses.slots * self.slacks[points[-1], 0] < min(_NO_SLACK, self.penalty):
            return np.zeros(len(points), np.intp), np.zeros(len(points))
        some = np.union1d(points[:: -(-len(points) // _POINTS)], points[points == self.claim_point])
        broken = self.broken(some)
        some, broken = some[broken.any(axis=1)], broken[broken.any(axis=1)]
        first, last = broken.argmax(axis=1), choices - 1 - broken[:, ::-1].argmax(axis=1)
        step, share_step = (last - first)[:, None] / _CONSTRAINTS, _LOG_SHARES[1]
        offsets = np.arange(_CONSTRAINTS if choices > 1 else 1) + 0.5
        best = self._best(some, first[:, None] + step * offsets, _LOG_SHARES[None])
        for zoom in zooms:
            around = np.array([0, -zoom, zoom])
            sideways = np.maximum(step, 1 / zoom) * around[:choices]
            best = self._best(some, best[0][:, None] + sideways, best[1][:, None] + share_step * around)
        constraint, log_share = (np.interp(points, some, part) for part in best)
        return np.rint(constraint).astype(np.intp), log_share

    def _best(self, points: NDArray[np.intp], options: Floats, log_shares: Floats) -> tuple[Floats, Floats]:
        """For each point, the best pair of a constraint and a log share from its row of each."""
        chosen = np.rint(options).astype(np.intp).clip(0, self.tilts.shape[1] - 1)[:, :, None]
        chosen, shares = np.broadcast_arrays(chosen, np.minimum(log_shares, 0)[:, None])
        net = self.evaluate(points[:, None, None], chosen, shares)[0]
        best = np.arange(len(points)), net.reshape(len(points), -1).argmax(axis=1)
        return chosen.reshape(len(points), -1)[best], shares.reshape(len(points), -1)[best]

    def evaluate(
        self, points: NDArray[np.intp], constraint: NDArray[np.intp], log_share: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """The mean log e-value of a call, and the limit and log cap that give it."""
        guesses, slots = self.guesses, self.guesses.slots
        tilt, slack = self.tilts[points, constraint], slots * self.slacks[points, constraint]
        most = min(_MOST_SLACK, 4 * slots, self.penalty) / slack
        limit = stakes(self.claim, tilt, most, guesses.odds.max())[0] * np.exp(log_share)
        down, up = log_factors(self.claim, tilt, limit, guesses.odds)
        mean, slack = slots * guesses.mean(down, up), slack * limit
        if slots == 1 or not slack.any():
            return np.fmax(mean - np.log1p(slack), -np.inf), limit, np.zeros_like(limit)
        deviation = np.sqrt(np.maximum(slots * guesses.mean(down**2, up**2) - mean**2 / slots, 0))
        costs = np.minimum(mean[..., None] * _CAP_COSTS, self.penalty)
        log_caps = np.fmin(np.fmax(np.log(costs / slack[..., None]), 0), self.log_cap)
        log_products = mean[..., None] + deviation[..., None] * _NODES
        gains = soft_cap(log_products[..., None, :], log_caps[..., None]) @ _NODE_WEIGHTS
        gains = np.where(slack[..., None] > 0, gains, mean[..., None])
        nets = np.fmax(gains - delta_penalty(slack[..., None], log_caps), -np.inf)
        return (
            nets.max(axis=-1),
            limit,
            np.take_along_axis(log_caps, nets.argmax(axis=-1)[..., None], -1)[..., 0],
        )
