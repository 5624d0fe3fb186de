"""What linear operations do to the noise in an array.

Each element holds one variable. Where an operation adds several, their sum becomes a new variable of the
trace, so the work is in proportion to the operation's own, and no Jacobian is ever written out.
"""

import math
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.inspection.trace import TERM, CallTrace, Terms
from leakprint.referee.layout import Indices

# A matrix product or a convolution with more coefficients than this is left to `probing`.
MOST_COEFFICIENTS = 2**17


def fresh(first: int, weight: Any, noise: Any) -> Terms:
    """New variables, numbered from `first`."""
    if type(weight) is type(noise) is float and weight and math.isfinite(weight):  # quick, for loops
        return np.array((first, weight, noise), TERM)
    terms = np.empty(np.shape(noise), TERM)
    terms["id"] = np.arange(first, first + terms.size).reshape(terms.shape)
    terms["weight"], terms["noise"] = weight, noise
    return _tidy(terms)


def spread(terms: Terms, shape: tuple[int, ...]) -> Terms:
    """A copy, broadcast to `shape`."""
    copy = np.empty(shape, TERM)
    copy[...] = terms
    return copy


def scaled(terms: Terms, factor: Any, shape: tuple[int, ...]) -> Terms:
    """`terms` times a plain factor."""
    terms = spread(terms, shape)
    with np.errstate(all="ignore"):
        terms["weight"] *= factor
        terms["noise"] *= factor
    return _tidy(terms)


def added(trace: CallTrace, left: Terms, right: Terms, shape: tuple[int, ...]) -> Terms:
    """The sum of two noisy arrays."""
    total, other = spread(left, shape).reshape(-1), spread(right, shape).reshape(-1)
    both = np.flatnonzero((total["id"] > 0) & (other["id"] > 0) & (total["id"] != other["id"]))
    parts = total[both], other[both]
    total["id"] = np.maximum(total["id"], other["id"])
    total["weight"] += other["weight"]
    total["noise"] += other["noise"]
    if len(both):
        size = np.hypot(parts[0]["weight"], parts[1]["weight"])
        ids = trace.allot(len(both)) + np.arange(len(both))
        trace.sums += [(ids, part["id"], part["weight"] / size) for part in parts]
        total["id"][both], total["weight"][both] = ids, size
    return _tidy(total).reshape(shape)


def summed(trace: CallTrace, terms: Terms, axis: Any, shape: tuple[int, ...]) -> Terms:
    """The sum along `axis`, which has `shape`."""
    kept = np.sum(np.empty(terms.shape, bool), axis, keepdims=True)
    targets = np.broadcast_to(np.arange(kept.size).reshape(kept.shape), terms.shape)
    return _mapped(trace, targets.ravel(), terms.ravel(), np.ones(terms.size), shape)


def accumulated(trace: CallTrace, terms: Terms, axis: int | None) -> Terms:
    """The running sums along `axis`. Each is the one before it plus one term."""
    terms, axis = (terms.ravel(), 0) if axis is None else (terms, axis)
    terms = np.moveaxis(terms, axis, 0)
    size = np.hypot.accumulate(np.abs(terms["weight"]))
    total = fresh(trace.allot(terms.size), size, terms["noise"].cumsum(axis=0))
    for sums, parts in ((total, terms), (total[1:], total[:-1])):
        live = parts["id"] > 0
        trace.sums.append((sums["id"][live], parts["id"][live], parts["weight"][live] / sums["weight"][live]))
    return np.moveaxis(total, 0, axis)


def multiplied(trace: CallTrace, matrix: Floats, terms: Terms) -> Terms | None:
    """`matrix @ terms` for two matrices, or None if that is too large."""
    rows, inner = np.nonzero(matrix)
    width = terms.shape[1]
    if len(rows) * width > MOST_COEFFICIENTS:
        return None
    targets = (rows[:, None] * width + np.arange(width)).ravel()
    coefficients = matrix[rows, inner].repeat(width)
    return _mapped(trace, targets, terms[inner].ravel(), coefficients, (len(matrix), width))


def _mapped(
    trace: CallTrace, targets: Indices, parts: Terms, factors: Floats, shape: tuple[int, ...]
) -> Terms:
    """The array of `shape` whose element `targets[i]` gets `factors[i] * parts[i]`."""
    live, count = parts["id"] > 0, int(np.prod(shape))
    targets, parts, factors = targets[live], parts[live], factors[live]
    weights, size = parts["weight"] * factors, np.zeros(count)
    np.hypot.at(size, targets, weights)
    total = fresh(trace.allot(count), size, np.bincount(targets, parts["noise"] * factors, count))
    live = total["id"][targets] > 0
    trace.sums.append((total["id"][targets[live]], parts["id"][live], weights[live] / size[targets[live]]))
    return total.reshape(shape)


def _tidy(terms: Terms) -> Terms:
    """Noise that was multiplied by 0, or by no finite number, is none."""
    usable = np.isfinite(terms["weight"]) & (terms["weight"] != 0)
    if not usable.all():
        terms[~usable] = 0
    return terms
