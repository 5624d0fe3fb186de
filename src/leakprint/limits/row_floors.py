"""Floors for the problems on rows. Each is proved under its heading in docs/theory/limits-proofs.md, whose
letters the formulas share. None uses a lemma of the fingerprinting paper.
"""

import math

import numpy as np
from numpy.typing import ArrayLike
from scipy import special

from leakprint.claims import DP, Claim
from leakprint.domains import Floats
from leakprint.limits.leakage import correlation, log_rare, slack, spread
from leakprint.limits.numerics import MAX_COUNT, SAFE, SPARE, chi2_above, chi2_below, first_count, group_sizes


def _root_of_excess(root: ArrayLike, less: ArrayLike) -> Floats:
    """sqrt(root^2 - less), or 0 where that is not real."""
    return np.sqrt(np.maximum(np.square(np.multiply(root, SAFE)) - less, 0))


def _rows_beyond(sizes: Floats, accuracies: Floats, accuracy: float) -> int:
    """The first count not ruled out, if a group of each size forces its accuracy times size / count."""
    ruled_out = np.where(accuracies * SAFE > accuracy, sizes * accuracies * SAFE / accuracy, 1)
    return min(math.ceil(ruled_out.max()), MAX_COUNT)


def averaging_by_tracing(dim: int, accuracy: float, claim: Claim, success: float) -> int:
    """Rows needed to average: all rows lie in one Gaussian cluster, or a few do and the rest at 0."""
    d, m, eta = dim, correlation(claim, dim), success * SPARE

    def allowed(n: int) -> bool:
        radius = _root_of_excess((success - eta) * (d - 1) / (n * m), d / n)
        diameter = np.sqrt(2 * chi2_above(d, eta / max(1, n * (n - 1) / 2)))
        return bool((radius <= accuracy * diameter).all())

    j = group_sizes(min(int(d / m**2) + 1, MAX_COUNT))[:, None]
    radius = _root_of_excess((success - eta) * (d - 1) / (j * m + math.sqrt(d)), d / j)
    diameter = np.sqrt(2 * chi2_above(d, eta / (j * (j + 1) / 2)))
    return max(first_count(allowed), _rows_beyond(j, radius / diameter, accuracy))


def averaging_by_volume(dim: int, accuracy: float, claim: Claim, success: float) -> int:
    """Rows needed to average when a few rows share one unknown point of the unit ball."""
    j = group_sizes(MAX_COUNT)
    return _rows_beyond(j, np.exp(log_rare(claim, j, success - slack(claim, j)) / dim), accuracy)


def sum_error_by_tracing(dim: int, claim: Claim, sizes: Floats) -> Floats:
    """For each size, the RMS error that a Gaussian cluster of that many rows forces on the sum of rows."""
    d, m, j, eta = dim, correlation(claim, dim), sizes[:, None, None], SPARE[:, None]
    within, variance = np.arange(1, 20) / 20, 1 / chi2_above(d, eta / j)
    sigma2, tau2 = within * variance, (1 - within) * variance
    v = 1 / (j / sigma2 + 1 / tau2)
    distance = (1 - eta) * (d - 1) / (j * m / np.sqrt(sigma2) + np.sqrt(d / tau2))
    return (_root_of_excess(distance, d * v) * sigma2 / v).max(axis=(1, 2))


def sum_error_by_volume(dim: int, claim: Claim, sizes: Floats) -> Floats:
    """For each size, the RMS error that this many rows at one unknown point force on the sum of rows."""
    if isinstance(claim, DP):
        left = 1 - slack(claim, sizes)
        return sizes * np.exp(log_rare(claim, sizes, left) / dim) * np.sqrt(left * dim / (dim + 2))
    # The integral of the tail has no closed form here, so it is summed from below.
    chance = special.expit(np.linspace(-30, 12, 169))
    squared = np.exp(2 * log_rare(claim, sizes[:, None], chance) / dim)
    return sizes * np.sqrt(np.diff(squared, prepend=0) @ (1 - chance))


def one_cluster_by_tracing(dim: int, accuracy: float, claim: Claim, success: float) -> int:
    """Rows needed in a Gaussian cluster for a small ball to find it."""
    m, eta = correlation(claim, dim), success * SPARE

    def allowed(t: int) -> bool:
        reach = t * m * (accuracy + 1) * np.sqrt(chi2_above(dim, eta / t))
        return bool((reach >= (success - eta) * (dim - 1) * SAFE).all())

    return first_count(allowed)


def _cluster_sizes(rows: int, k: int) -> tuple[Floats, Floats]:
    """Rows in one cluster, and in all. One centre is kept for the rows at 0."""
    clusters = min(k - 1, rows)
    sizes = group_sizes(rows // clusters)
    return sizes, clusters * sizes


def clustering_by_tracing(
    rows: int, dim: int, k: int, accuracy: float, claim: Claim, z: float, success: float
) -> float:
    """The additive error forced by k - 1 Gaussian clusters."""
    d, m = dim, correlation(claim, dim)
    j, planted = (each[:, None, None] for each in _cluster_sizes(rows, k))
    eta = success * SPARE[:, None]
    p = eta / (4 * planted)
    high, low = chi2_above(d, p), chi2_below(d, p)
    w = -special.ndtri_exp(log_rare(claim, 1, p) - math.log(k))
    within = 2 ** (-np.arange(1, 41) / 2)
    sigma, tau = np.sqrt(within / high), np.sqrt((1 - within) / high)
    good = success - eta - planted * slack(claim, 1)
    distance = SAFE * good * spread(d, k) / (j * m / sigma + math.sqrt(d) / tau)
    cost = np.maximum(distance - sigma * w, 0) ** 2 + sigma**2 * np.maximum(low - w**2, 0)
    excess = planted * (SAFE * cost ** (z / 2) - accuracy * within ** (z / 2))
    return float(np.max(excess, where=(good > 0) & (low >= w**2), initial=0))


def clustering_by_volume(rows: int, dim: int, k: int, claim: Claim, z: float, success: float) -> float:
    """The additive error forced by k - 1 clusters of equal rows, whatever the multiplicative one."""
    j, planted = _cluster_sizes(rows, k)
    u = np.maximum(1 - slack(claim, j) / success, 0)
    log_volume = log_rare(claim, j, u * success * z / (dim + z)) - math.log(k)
    return float((planted * u * dim / (dim + z) * np.exp(log_volume * z / dim)).max())


def top_vector_by_tracing(dim: int, accuracy: float, claim: Claim, success: float) -> int:
    """Rows needed to find the direction of a normalised Gaussian cluster. Needs dim >= 2."""
    d, m, eta = dim, correlation(claim, dim), success * SPARE[:, None]
    p, sigma = eta / 6, 2 ** (-np.arange(-4, 201) / 4)
    shortest, longest = np.sqrt(chi2_below(d, p)), np.sqrt(chi2_above(d, p))
    across = math.sqrt(d - 1) + np.sqrt(-2 * np.log(p))
    traced = SAFE * (success - eta) * spread(d, 2)

    def allowed(n: int) -> bool:
        along = shortest + sigma * special.ndtri(p / n)
        # Where a step of the proof fails the result is NaN, which rules nothing out.
        with np.errstate(all="ignore"):
            a2 = np.where(along > 0, along**2, np.nan)
            c = a2 / (a2 + sigma**2 * chi2_above(d - 1, p / n))
            gamma = sigma * (math.sqrt(n) + across)
            gamma /= np.sqrt(n * c * (a2 + sigma**2 * chi2_below(d - 1, p / n)))
            psi = np.arctan(gamma) + np.arcsin(np.sqrt((gamma**2 + accuracy * gamma / c) / (1 + gamma**2)))
            cos, sin = np.cos(psi), np.sin(psi)
            radius = np.maximum(*(np.hypot((t - math.sqrt(d)) * cos, t * sin) for t in (shortest, longest)))
            beaten = traced / radius > n * m / sigma + math.sqrt(d)
            return not (beaten & (gamma <= 1) & (psi < math.pi / 2)).any()

    return first_count(allowed)
