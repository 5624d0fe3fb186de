"""The rows that a weakly accurate mechanism needs: Theorems 1.1 and 1.2 of "Smooth Lower Bounds for
Differentially Private Algorithms via Padding-and-Permuting Fingerprinting Codes", with constants.

The floors are proved under "Weak accuracy" in docs/theory/limits-proofs.md, whose letters the formulas share.
"""

import math

import numpy as np
from numpy.typing import NDArray
from scipy import special

from leakprint.claims import Claim
from leakprint.constructions.padding import pad_within
from leakprint.domains import Floats
from leakprint.limits.achieved import allows_any_location, fewest_rows
from leakprint.limits.leakage import log_rare, slack
from leakprint.limits.numerics import MAX_COUNT, SAFE, SPARE, bracket, chi2_above, first_count, group_sizes
from leakprint.mechanisms import FriendlyMean, GaussianMean, KNormMean

# The share of each sign's marked columns that strong agreement lets an answer get wrong.
WRONG = 0.1
# The prior's log-odds reach ln(width times the users). Any width is valid; the paper's is 5.
_WIDTHS = np.array([5.0, 8, 12, 20])[:, None, None]
# What the mechanisms' grids may take from the distance between a marked column's mean and 0.
_ROUNDING = 0.999


def _divergence(chance: float) -> float:
    """The relative entropy of a coin with bias WRONG from one with this bias."""
    return float(special.rel_entr(WRONG, chance) + special.rel_entr(1 - WRONG, 1 - chance))


def by_tracing(dim: int, fraction: float, claim: Claim, success: float) -> int:
    """Rows needed to agree with a padded code in which each of n users fills j rows."""
    length = dim - 2 * pad_within(dim, fraction)
    j, eta = group_sizes(MAX_COUNT), success * SPARE[:, None]
    j = j[(j == 1) | (log_rare(claim, j, success - slack(claim, j)) > -length)]  # no larger j traces one user

    def traced(n: Floats) -> NDArray[np.bool_]:
        width = np.log(_WIDTHS * n)
        all_agree = np.exp(-n * np.log1p(np.exp(-width)))
        mean = 2 * length * ((2 - 2 * WRONG) * all_agree - 1) / width
        variance = 2 * length * np.tanh(width / 2) / width

        def bernstein(variance: Floats, bound: Floats | float, surprise: Floats) -> Floats:
            return np.sqrt(2 * variance * surprise) + bound * surprise / 3

        outsider = bernstein(variance, 2, -log_rare(claim, j, (success - eta) / n - slack(claim, j)))
        members = SAFE * mean - bernstein(n * variance, 2 * n, -np.log(eta))
        return np.asarray((members > n * outsider).any(axis=(0, 1)))

    if length < 1:
        return 1
    users = np.zeros(len(j))
    for bit in reversed(range(length.bit_length() // 2 + 1)):
        users += 2**bit * traced(users + 2**bit)
    return min(int((j * users).max()) + 1, MAX_COUNT)


def by_volume(dim: int, claim: Claim, success: float) -> int:
    """Rows needed when all of them are one random word with as many +1s as -1s, to within one."""
    blind = math.log(dim + 1) - dim * _divergence(0.5) * SAFE
    return first_count(lambda n: bool(log_rare(claim, n, success - slack(claim, n)) <= blind))


def mechanisms(dim: int, fraction: float, claim: Claim, success: float) -> dict[str, float]:
    """The rows from which the signs of each noisy mean agree strongly.

    A marked column's mean is 1 or -1, so it is wrong with the chance p that its noise passes 1. Of m such
    columns too many are wrong with chance at most p / WRONG (Markov), and exp(-m KL(WRONG, p)) (Chernoff).
    Each sign gets a quarter of the chance to fail, and half is kept for the noise's deviation.
    """
    if success == 1:
        return {}
    pad, chance = pad_within(dim, fraction), (1 - success) / 4
    flip = bracket(lambda p: max(pad, 1) * _divergence(p) < -math.log(chance), chance * WRONG, WRONG, 1.0001)[
        0
    ]
    allowed = _ROUNDING / -float(special.ndtri(flip))

    def gaussian(rows: int) -> float:
        return math.sqrt(GaussianMean(rows, dim, claim, math.sqrt(dim)).mean_squared_error / dim)

    def k_norm(rows: int) -> float:
        square = KNormMean(rows, dim, claim, math.sqrt(dim)).mean_squared_error / (dim * (dim + 1))
        return math.sqrt(square * chi2_above(dim + 1, 2 * chance))

    def friendly(rows: int) -> float:
        diameter = 2 * math.sqrt(max(dim - 2 * pad, 1e-6))
        return FriendlyMean(rows, dim, claim, diameter).deviation_bound(2 * chance) if rows > 1 else math.inf

    found = fewest_rows("the signs of KNormMean", lambda rows: k_norm(rows) <= allowed)
    if not claim.is_pure:
        found |= fewest_rows("the signs of GaussianMean", lambda rows: gaussian(rows) <= allowed)
    if allows_any_location(claim, success):
        found |= fewest_rows("the signs of FriendlyMean", lambda rows: friendly(rows) <= allowed)
    return found
