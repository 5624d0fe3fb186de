"""How noise passes through arithmetic and comparisons.

A rule takes the ufunc's name, the function, its operands, and whether the plain ones depend on the data. It
returns the result, or None to have the carriers read.
"""

import math
from functools import partial
from typing import Any

import numpy as np

from leakprint.inspection import terms as linear
from leakprint.inspection.carrier import UFUNC_RULES, Function, carry, is_uniform, live, value_of
from leakprint.inspection.trace import NONE

_SMALLER = ("less", "less_equal")


def _add(name: str, function: Function, operands: list[Any], varies: bool) -> Any:
    left, right = operands
    value = function(value_of(left), value_of(right))
    shape = np.shape(value)
    carrier, other = operands if live(left) else operands[::-1]
    draw = carrier._trace.draws[carrier._draw]
    draw.added = draw.added or live(other) or bool(np.count_nonzero(value_of(other)))
    if not live(right):
        terms = linear.spread(left._terms, shape)
    else:
        negated = name == "subtract"
        terms = linear.scaled(right._terms, -1, shape) if negated else linear.spread(right._terms, shape)
        terms = linear.added(right._trace, left._terms, terms, shape) if live(left) else terms
    return carry(value, terms, left, right, mixed=varies)


def _scale(name: str, function: Function, operands: list[Any], varies: bool) -> Any:
    carrier, *rest = operands if live(operands[0]) or name == "divide" else operands[::-1]
    if not live(carrier) or any(map(live, rest)):
        return None
    value = function(*map(value_of, operands))
    factor = np.asarray(value_of(rest[0]) if rest else -1 if name == "negative" else 1, float)
    with np.errstate(all="ignore"):
        terms = linear.scaled(carrier._terms, 1 / factor if name == "divide" else factor, np.shape(value))
    draw = carrier._trace.draws[carrier._draw]
    if draw.scale == 1 and not carrier._mixed and not draw.added and rest:  # a standard draw gets its scale
        draw.scale = float(np.abs(terms["weight"]).max(initial=0))
    # The data also multiply whatever was added to the noise.
    return carry(value, terms, carrier, mixed=varies and not np.allclose(value, terms["noise"], atol=0))


def _round(name: str, function: Function, operands: list[Any], varies: bool) -> Any:
    """Noise that is rounded before it is added has the loss of the unrounded, for data on the same grid."""
    (carrier,) = operands
    if carrier._mixed or is_uniform(carrier):
        return None
    value, terms = function(carrier._value), carrier._terms.copy()
    terms["noise"] += np.where(terms["id"] > 0, value - carrier._value, 0)
    # The step is the least power of ten that the function leaves as it is.
    step = next((10.0**k for k in range(-15, 16) if math.isclose(function(np.float64(10.0**k)), 10.0**k)), 1)
    carrier._trace.steps.append(
        (terms["id"][terms["id"] > 0], step / np.abs(terms["weight"][terms["id"] > 0]))
    )
    return carry(value, terms, carrier)


def _compare(name: str, function: Function, operands: list[Any], varies: bool) -> Any:
    outcome = function(*map(value_of, operands))
    with np.errstate(all="ignore"):
        gap = _add("subtract", partial(np.subtract, dtype=float), operands, varies)
    trace, terms = gap._trace, gap._terms
    if not gap._mixed and not is_uniform(gap):  # such as a cap on the noise, or a sampler's rejection
        trace.tested.append(terms["id"].flatten())
        return outcome
    seen, rows = trace.observe("sign", gap._draw, gap._value, terms)
    forced: Any = np.where(np.isfinite(seen), function(seen, 0), outcome)
    greater = forced.ravel() != (name in _SMALLER)
    trace.orders.append((np.where(greater, rows, NONE), np.where(greater, NONE, rows)))
    return forced if isinstance(outcome, np.ndarray) else type(outcome)(forced)


def _matmul(name: str, function: Function, operands: list[Any], varies: bool) -> Any:
    left, right = operands
    carrier, matrix = (left, right) if live(left) else (right, left)
    if varies or live(matrix) or carrier._mixed or is_uniform(carrier):
        return None
    matrix, terms = np.asarray(value_of(matrix), float), carrier._terms
    if not (1 <= matrix.ndim <= 2 and 1 <= terms.ndim <= 2 and terms.size):
        return None
    value = function(value_of(left), value_of(right))
    matrix, terms = (matrix.T, terms.T) if carrier is left else (matrix, terms)
    product = linear.multiplied(carrier._trace, np.atleast_2d(matrix), terms.reshape(len(terms), -1))
    if product is None:
        return None
    return carry(value, (product.T if carrier is left else product).reshape(np.shape(value)), carrier)


UFUNC_RULES.update(
    **dict.fromkeys(["add", "subtract"], _add),
    **dict.fromkeys(["multiply", "divide", "negative", "positive"], _scale),
    **dict.fromkeys(["rint", "floor", "ceil"], _round),
    **dict.fromkeys([*_SMALLER, "greater", "greater_equal"], _compare),
    matmul=_matmul,
)
