"""The laws of a column's bias, as tables of whole numbers: a bit is 1 with chance `cut / SCALE`.

libm's last bits cannot move a cut: the tests show, for every table allowed, that no entry comes near a tie.
"""

import math

import numpy as np
from numpy.typing import NDArray

from leakprint.constructions import prior

SCALE = 2**16
LEVELS = 512  # the distinct biases
MAX_COLLUDERS = 300
WIDEST_PRIOR = 10_000  # users; a wider prior would have biases below 1 / SCALE

_LOWER_HALF = (np.arange(LEVELS // 2) + 0.5) / LEVELS


def arcsine(colluders: int) -> NDArray[np.float64]:
    """The biases below 1/2 of Tardos's arcsine law, cut off at 1 / (28.31 colluders)."""
    edge = math.asin(math.sqrt(1 / (28.31 * colluders)))
    return np.sin(edge + _LOWER_HALF * (math.pi / 2 - 2 * edge)) ** 2


def log_odds(users: int) -> NDArray[np.float64]:
    """The biases below 1/2 of the paper's prior."""
    return (1 + prior.biases(_LOWER_HALF, min(users, WIDEST_PRIOR))) / 2


def cuts(lower_half: NDArray[np.float64]) -> NDArray[np.uint16]:
    """The whole table. It is exactly symmetric, which the proof of the length and the scores rely on."""
    lower = np.rint(lower_half * SCALE)
    return np.concatenate([lower, SCALE - lower[::-1]]).astype(np.uint16)
