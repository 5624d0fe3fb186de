"""Learns the noise in a sample of outputs, and the linear weights that see through it."""

import math

import numpy as np

from leakprint.domains import Floats
from leakprint.scoring.screening import mean_square
from leakprint.scoring.shrinkage import toward

# The least variance believed of a standardised column. Rounded outputs resolve no finer.
FLOOR = 1e-8
# The calls from which shared noise is judged, and the most from which its directions are.
_RECENT, _MOST_CALLS = 32, 192
# Two numbers with this squared correlation share their noise, whatever else the others share.
_TWINS = 0.99
# How many standard errors a lag must stand out by, and the deviance that then pairs two numbers at it.
_LAG_BAR, _PAIR_BAR = 5.0, 6.0
# Columns that are paired by their projections are the best of many, so their deviance must pass 4 ln(width),
# which luck gives the best of all pairs, by this.
_PAIR_MARGIN = 8
# Rows share their noise if they overlap this many times as much as independent ones do.
_OVERLAP = 3
# A slot's estimate is divided by its posterior variance, as a log-odds is, which scales it by at most this.
_MAX_BOOST = 10
# The variance of the log of a mean square is 2 / calls under Gaussian noise; heavier tails add a little. A
# column keeps its own variance if that is so many standard errors from the others'.
_LOG_VARIANCE, _OWN_BAR = 2.5, 5
# An eigenvalue is believed if it is this share beyond a Marchenko-Pastur edge, which holds only in the limit.
_EDGE_MARGIN = 0.2
# Centring and regression take a few directions from the residuals; more than these were never there.
_LOST_RANKS = 4
# The most numbers in one Fourier transform, which takes several times their memory.
_PIECE = 2**17


class Differences:
    """Takes from a column the share of its noise that one earlier column has too.

    That is one step of a sparse Cholesky factorisation. It finds a draw used twice, at any distance, and
    the noise of a running sum, long before there are calls enough for a covariance matrix. Partners are
    sought at the lag of highest autocorrelation, and among columns whose noise has much the same projection.
    """

    def __init__(self, residual: Floats, freedom: int) -> None:
        width, freedom = residual.shape[1], min(freedom, _RECENT)
        recent = residual[-_RECENT:]
        variance = mean_square(recent)
        unit = recent * ((variance > FLOOR) / np.sqrt(len(recent) * np.maximum(variance, FLOOR)))
        size, pieces = 1 << (2 * width - 1).bit_length(), np.array_split(unit, 1 + unit.size // _PIECE)
        power = sum((np.abs(np.fft.rfft(piece, size)) ** 2).sum(axis=0) for piece in pieces if len(piece))
        lags = np.abs(np.fft.irfft(power)[:width])
        lags[0] = 0
        # Columns with the same noise have the same projection on any fixed, irregular vector.
        order = np.argsort(np.abs(np.cos(np.arange(len(unit)) ** 2) @ unit))
        by_projection = unit.take(order, axis=1)
        candidates = [(order, by_projection, gap, 4 * math.log(width) + _PAIR_MARGIN) for gap in (1, 2)]
        if lags[lag := lags.argmax()] > _LAG_BAR * math.sqrt(width / max(freedom, 1)):
            candidates.append((np.arange(width), unit, int(lag), _PAIR_BAR))
        # Noise that many columns share is better removed whole, by its directions.
        best, partner = np.full(width, _TWINS * correlated(residual)), np.arange(width)
        for columns, values, gap, bar in candidates:
            shared = np.einsum("ij,ij->j", values[:, gap:], values[:, :-gap]) ** 2
            at = np.flatnonzero((freedom - 1) * np.log(np.maximum(1 - shared, FLOOR)) < -bar)
            (earlier, later), shared = np.sort([columns[at], columns[at + gap]], axis=0), shared[at]
            better = shared > best[later] - 1e-6
            best[later[better]], partner[later[better]] = shared[better], earlier[better]
        self.columns = np.flatnonzero(partner != np.arange(width))
        self.partners = partner[self.columns]
        own, theirs = residual[:, self.columns], residual[:, self.partners]
        self.shares = (own * theirs).mean(axis=0) / mean_square(theirs)

    def apply(self, rows: Floats) -> Floats:
        """Rows of values, as differences."""
        if len(self.columns):
            rows = rows.copy()
            rows[:, self.columns] -= self.shares * rows[:, self.partners]
        return rows

    def undo(self, weights: Floats) -> Floats:
        """Rows of weights on the differences, as weights on the values."""
        np.subtract.at(weights.T, self.partners, (self.shares * weights[:, self.columns]).T)
        return weights


def correlated(rows: Floats) -> bool:
    """Whether the last rows lie in far fewer directions than independent columns would."""
    recent = rows[-_RECENT:]
    overlap = (recent @ recent.T) ** 2
    chance = 1 / rows.shape[1] + 1 / len(rows) ** 2  # centring alone makes rows overlap
    return bool((overlap.sum() / max(overlap.trace(), 1e-300) - 1) / len(recent) > _OVERLAP * chance)


def best_weights(response: Floats, residual: Floats, scale: Floats) -> Floats:
    """Weights that whiten the noise and cancel the other slots, scaled so that scores have deviation 1.

    With response R and noise covariance S, they are (I + R S^-1 R')^-1 R S^-1: the linear estimate of the
    signs with least mean squared error.
    """
    deviation = np.sqrt(_variances(residual, scale))
    response = response / deviation
    whitened = solve_noise(residual / deviation, response)
    overlap = whitened @ response.T
    if not np.isfinite(overlap).all():
        return np.zeros_like(response)
    # Beside a large overlap, rounding can swallow the identity.
    invert = np.linalg.inv if np.abs(overlap).max() < 1e6 else np.linalg.pinv
    shrink = invert(np.eye(len(response)) + overlap)
    doubt = np.clip(np.diag(shrink), 0, 1)
    boost = 1 / np.maximum(doubt, 1 / _MAX_BOOST)
    size = np.sqrt(np.mean((1 - doubt) * boost**2))
    return (boost / max(size, 1e-150))[:, None] * (shrink @ whitened) / deviation


def _variances(residual: Floats, scale: Floats) -> Floats:
    """Each column's noise, shrunk toward one common level (in the output's units) as far as they agree."""
    logs = np.log(np.maximum(mean_square(residual), FLOOR)) - 2 * np.log(scale)
    common, error = np.median(logs), _LOG_VARIANCE / (len(residual) - 1)
    spread = max(np.var(logs) - error, 0)
    stands_out = (logs - common) ** 2 > _OWN_BAR**2 * error
    shrunk = np.where(stands_out, logs, toward(common, logs, spread, error))
    return np.maximum(np.exp(shrunk + 2 * np.log(scale)), FLOOR)


def solve_noise(residual: Floats, response: Floats) -> Floats:
    """`response` times the inverse correlation of the noise.

    Only eigenvalues beyond the Marchenko-Pastur edges are believed; chance alone explains the others.
    In a wide output they are sought only if the noise is plainly shared.
    """
    calls, width = residual.shape
    if width > 2 * _MOST_CALLS and not correlated(residual):
        return response / max(mean_square(residual).mean(), FLOOR)
    # With few calls the small Gram matrix has the same eigenvalues as the covariance.
    if calls >= 2 * width:
        values, vectors = np.linalg.eigh(residual.T @ residual / calls)
    else:
        residual = residual[-_MOST_CALLS:]
        calls = len(residual)
        values, vectors = np.linalg.eigh(residual @ residual.T / calls)
    level, ratio = max(values.sum() / width, FLOOR), np.sqrt(width / calls)
    believed = values > (1 + _EDGE_MARGIN) * level * (1 + ratio) ** 2
    if calls < 2 * width and np.count_nonzero(values < FLOOR) > max(calls - width, 0) + _LOST_RANKS:
        believed = values > FLOOR  # the outputs have stopped finding new directions: the rest have no noise
    if calls >= 2 * width:
        believed |= values < (1 - _EDGE_MARGIN) * level * (1 - ratio) ** 2
        vectors = vectors[:, believed]
    else:
        vectors = residual.T @ vectors[:, believed] / np.sqrt(calls * values[believed])
    rest = max(values[~believed].sum() / max(width - believed.sum(), 1), FLOOR)
    correction = 1 / np.maximum(values[believed], FLOOR) - 1 / rest
    return response / rest + (response @ vectors * correction) @ vectors.T
