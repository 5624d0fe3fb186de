"""How noise passes through numpy's functions and an array's methods.

A rule takes the function and its arguments. It returns the result, or None to have the carriers read.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from leakprint.inspection import terms as linear
from leakprint.inspection.carrier import (
    RULES,
    Function,
    apply,
    carry,
    is_uniform,
    live,
    prepare,
    read,
    terms_of,
    value_of,
)
from leakprint.inspection.trace import CallTrace
from leakprint.referee.layout import Indices


def _rule(names: str) -> Callable[[Function], Function]:
    def register(rule: Function) -> Function:
        RULES.update(dict.fromkeys(names.split(), rule))
        return rule

    return register


@_rule("shape ndim size zeros_like ones_like empty_like result_type iscomplexobj")
def _describe(function: Function, *args: Any, **options: Any) -> Any:
    return function(*map(value_of, args), **options)


@_rule(
    "T take reshape ravel flatten transpose swapaxes moveaxis squeeze expand_dims atleast_1d atleast_2d copy "
    "broadcast_to repeat tile resize roll flip delete diag diagonal triu tril take_along_axis"
)
def _rearrange(function: Function, array: Any = None, *args: Any, **options: Any) -> Any:
    """These only move elements or put zeros among them, so they can do the same to the terms."""
    if not live(array):
        return None
    args, options = read(args), read(options)
    prepare([array], args, options)
    value = function(array._value, *args, **options) if live(array) else None
    if not isinstance(value, np.ndarray | np.generic):
        return None
    return carry(value, function(array._terms, *args, **options), array)


def _joined(join: Function, parts: list[Any], *others: Any) -> Any:
    """`join(parts)`, which picks among the elements of the parts."""
    parts = [part if live(part) and not is_uniform(part) else read(part) for part in parts]
    varies = prepare(parts, *others)
    value = join(list(map(value_of, parts)))
    if not any(map(live, parts)):
        return value
    if value.dtype.kind not in "fi":
        return None
    holds_data = varies and any(np.any(value_of(part)) for part in parts if not live(part))
    return carry(value, join(list(map(terms_of, parts))), *parts, mixed=holds_data)


@_rule("concatenate stack hstack vstack column_stack")
def _concatenate(function: Function, parts: Any, *args: Any, **options: Any) -> Any:
    if options.keys() - {"axis"}:
        return None
    return _joined(lambda parts: function(parts, *args, **options), list(parts))


@_rule("split array_split")
def _split(function: Function, array: Any, *args: Any, **options: Any) -> Any:
    args, options = read(args), read(options)
    prepare([array], args, options)
    if not live(array):
        return None
    parts = zip(
        function(array._value, *args, **options), function(array._terms, *args, **options), strict=True
    )
    return [carry(value, terms, array) for value, terms in parts]


@_rule("outer")
def _outer(function: Function, left: Any, right: Any) -> Any:
    return np.ravel(left)[:, None] * np.ravel(right)


@_rule("append")
def _append(function: Function, arr: Any, values: Any, axis: Any = None) -> Any:
    return _joined(lambda parts: function(*parts, axis), [arr, values])


@_rule("where")
def _where(function: Function, condition: Any, *options: Any) -> Any:
    condition = read(condition)
    return _joined(lambda parts: function(condition, *parts), list(options), condition) if options else None


@_rule("tolist item")
def _unpack(function: Function, array: Any, *args: Any) -> Any:
    def pair(value: Any, terms: Any) -> Any:
        return list(map(pair, value, terms)) if isinstance(value, list) else carry(value, terms, array)

    if args or not live(array):
        return None
    value = function(array._value)
    return pair(value, array._terms.reshape(np.shape(value)))


@_rule("astype")
def _convert(function: Function, array: Any, *args: Any, **options: Any) -> Any:
    if not live(array) or array._mixed:
        return None
    value = function(array._value, *args, **options)
    if value.dtype.kind not in "fi" or not np.allclose(value, array._value, rtol=1e-3, atol=0):
        return None  # rounding toward zero changes the distribution
    return carry(value, array._terms.copy(), array)


@_rule("round around")
def _round(function: Function, array: Any, *args: Any, **options: Any) -> Any:
    return apply("rint", lambda value: function(value, *args, **options), array)


@_rule("dot")
def _dot(function: Function, left: Any, right: Any) -> Any:
    return apply("matmul", function, left, right)


@_rule("sum mean")
def _sum(function: Function, array: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    if args or options.keys() - {"keepdims"} or not live(array) or is_uniform(array):
        return None
    value = function(array._value, axis, **options)
    total = linear.summed(array._trace, array._terms, axis, np.shape(value))
    # What the function makes of ones tells a sum from a mean.
    factor = function(np.ones(array.shape), axis, **options) / np.ones(array.shape).sum(axis, **options)
    return carry(value, linear.scaled(total, factor, total.shape), array)


@_rule("cumsum")
def _cumsum(function: Function, array: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    # Running sums hide nothing, so finished releases may as well be read.
    if args or options or not live(array) or array._mixed or is_uniform(array):
        return None
    return carry(function(array._value, axis), linear.accumulated(array._trace, array._terms, axis), array)


@_rule("diff")
def _diff(function: Function, array: Any, *args: Any, **options: Any) -> Any:
    return None if args or options or not live(array) else array[..., 1:] - array[..., :-1]


def _rankable(array: Any, args: Any, options: Any) -> bool:
    plain_call = not args and not options.keys() - {"kind", "stable"}
    return plain_call and live(array) and array._mixed and not is_uniform(array) and np.size(array) > 0


def _best(sign: int, function: Function, array: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    """Report noisy max: all that is shown is that one value is above the others."""
    if not _rankable(array, args, options) or isinstance(axis, tuple):
        return None
    seen, rows = array._trace.observe("rank", array._draw, array._value, array._terms)
    best = (np.argmax if sign > 0 else np.argmin)(seen, axis)
    rows = rows if axis is None else np.moveaxis(rows.reshape(seen.shape), axis, -1)
    winners = np.broadcast_to(np.take_along_axis(rows, np.expand_dims(best, -1), -1), rows.shape)
    array._trace.orders.append((winners.ravel(), rows.ravel())[::sign])
    return best


def _extreme(sign: int, function: Function, array: Any, axis: Any = None, *args: Any, **options: Any) -> Any:
    best = _best(sign, function, array, axis, *args, **options)
    if best is None:
        return None
    if axis is None:
        return array.ravel()[best]
    return np.take_along_axis(array, np.expand_dims(best, axis), axis).squeeze(axis)[()]


RULES.update(argmax=partial(_best, 1), argmin=partial(_best, -1))
RULES.update(dict.fromkeys(["max", "amax"], partial(_extreme, 1)))
RULES.update(dict.fromkeys(["min", "amin"], partial(_extreme, -1)))


class Ranking(np.ndarray[Any, Any]):
    """The result of `argsort`. Only the places that are picked out of it count as shown."""

    # The trace, the observations from least to greatest, and the places among those that this array holds.
    source: tuple[CallTrace, Indices, Indices] | None = None

    def __getitem__(self, index: Any) -> Any:
        picked = np.asarray(self)[index]
        if self.source is None:
            return picked
        trace, ascending, places = self.source
        places = np.ravel(places[index])
        if len(places) == len(ascending) and picked.ndim == 1:
            picked = picked.view(Ranking)
            picked.source = trace, ascending, places
        elif len(places) and trace.root is not None:
            low, high = places.min(), places.max()
            shown, under, over = ascending[low : high + 1], ascending[:low], ascending[high + 1 :]
            greater = [shown[1:], np.full(len(under), shown[0]), over]
            lesser = [shown[:-1], under, np.full(len(over), shown[-1])]
            trace.orders.append((np.concatenate(greater), np.concatenate(lesser)))
            trace.unranked.pop(int(ascending.min()), None)
        return picked


@_rule("argsort")
def _argsort(function: Function, array: Any, *args: Any, **options: Any) -> Any:
    if not _rankable(array, args, options) or array.ndim != 1:
        return None
    seen, rows = array._trace.observe("rank", array._draw, array._value, array._terms)
    order = function(seen, **options)
    ranking = order.view(Ranking)
    ranking.source = array._trace, rows[order], np.arange(len(order))
    array._trace.unranked[int(rows[0])] = rows
    return ranking
