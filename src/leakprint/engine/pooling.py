"""Lets attacks that measure the same effect share their estimates of it.

On a sum or a mean, many attacks tie: a row moves the output as far in one layout as in another, and a group
of rows moves it in proportion. An attack that estimated this alone would pay again for what the others have
learned, and the luckiest of many would seem the best. So the more precise estimates serve as the prior for
the less precise, as in empirical Bayes (Robbins, "An Empirical Bayes Approach to Statistics").
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from leakprint.domains import Floats

# The prior odds that an attack ties with one of the others.
_TIE_ODDS = 5.0
# If it does not, its effect is even in the log, over this many nats.
_LOG_RANGE = 3.0


class Effect(NamedTuple):
    """How far a slot of `steps` neighbour steps moves the output, and the relative standard `error` of that.

    `gaussian` is the chance that the noise is Gaussian. Only then is `size` in proportion to the steps.
    """

    size: float
    error: float
    steps: int
    gaussian: float


def root_jeffreys(mass: Floats, odds: Floats) -> float:
    """The root of Jeffreys' divergence between the two bits' scores. Under Gaussian noise it is mu."""
    return float(np.sqrt(2 * mass @ (odds * np.tanh(odds / 2))))


def pooled(own: Effect, others: Iterable[Effect]) -> tuple[float, float]:
    """The factor that takes `own.size` to its posterior mean, and the relative standard error of that."""
    donors = [each for each in others if each.error < own.error]
    if not donors or not own.size:
        return 1.0, own.error
    size, error, steps, gaussian = np.array(donors).T
    means = size * own.steps / steps / own.size  # in units of its own estimate, like all that follows
    variances, noise = (means * error) ** 2, own.error**2
    prior = np.where(steps == own.steps, 1, gaussian) / error**2 / (1 / error**2).sum()
    spread = variances + noise
    ties = _TIE_ODDS * prior * np.exp(-((means - 1) ** 2) / (2 * spread)) / np.sqrt(2 * np.pi * spread)
    weights = np.append(ties, 1 / _LOG_RANGE) / (ties.sum() + 1 / _LOG_RANGE)
    centres = np.append((means * noise + variances) / spread, 1)
    factor = weights @ centres
    variance = weights @ (np.append(variances * noise / spread, noise) + (centres - factor) ** 2)
    return float(factor), float(np.sqrt(variance) / factor)
