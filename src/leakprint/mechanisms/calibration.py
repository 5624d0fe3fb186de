"""How much noise a claim needs, and how a claim is shared among several releases."""

import functools
import math

from leakprint.claims import DP, GDP, ZCDP, Claim, check_basic_claim, check_claim
from leakprint.errors import refuse


def gaussian_sigma(claim: Claim) -> float:
    """The least standard deviation of Gaussian noise that meets `claim`, per unit of L2 sensitivity.

    Such noise is (1/sigma)-GDP, and so 1/(2 sigma^2)-zCDP. For (epsilon, delta) this is the analytic
    calibration of "Improving the Gaussian Mechanism for Differential Privacy", rounded up.

    >>> round(gaussian_sigma(DP(1.0, 1e-5)), 6), gaussian_sigma(ZCDP(0.125)), gaussian_sigma(GDP(4))
    (3.730632, 2.0, 0.25)
    """
    if check_claim(claim).is_pure:
        raise refuse("claim", "ZCDP, GDP or DP with delta above 0, as the noise is Gaussian", claim)
    return _remembered_sigma(claim)


@functools.lru_cache(maxsize=1024)
def _remembered_sigma(claim: Claim) -> float:
    """A mechanism with many releases asks for each of them, at every call."""
    return claim.gaussian_sigma


def pure_epsilon(claim: Claim) -> float:
    """An epsilon for which pure DP implies `claim`.

    Pure DP is epsilon^2/2-zCDP ("Concentrated Differential Privacy"). It is mu-GDP when the corner of its
    trade-off curve, at 1/(1 + e^epsilon), is no lower than Phi(-mu/2).

    >>> pure_epsilon(DP(2.0, 1e-5)), pure_epsilon(ZCDP(0.5)), round(pure_epsilon(GDP(1)), 4)
    (2.0, 1.0, 0.807)
    """
    claim = check_basic_claim(claim)
    if isinstance(claim, ZCDP):
        return math.sqrt(2 * claim.rho)
    if isinstance(claim, GDP):
        from scipy.special import log_ndtr

        if claim.mu < 1:
            return 2 * math.atanh(math.erf(claim.mu / math.sqrt(8)))
        return float(log_ndtr(claim.mu / 2) - log_ndtr(-claim.mu / 2))
    if claim.epsilon == 0:
        raise refuse("claim", "one with epsilon above 0", claim)
    return claim.epsilon


def portion(claim: Claim, share: float) -> Claim:
    """The claim for one of several adaptive releases. If their shares sum to 1, together they meet `claim`.

    Pure epsilons add. Every other claim is met through GDP, in which the squares of mu add exactly
    ("Gaussian Differential Privacy").

    >>> print(portion(DP(2.0), 0.25), portion(ZCDP(2.0), 0.25))
    DP(epsilon=0.5) GDP(mu=1)
    """
    if claim.is_pure:
        return DP(pure_epsilon(claim) * share)
    return GDP(math.sqrt(share) / gaussian_sigma(claim))
