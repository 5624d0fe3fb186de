"""Stand-ins for noisy numbers and arrays, which follow the noise through linear operations.

A carrier is no subclass of `float` or `ndarray`, so that nothing can read its value unnoticed. Whatever is
not followed here reads it, and so makes an observation.
"""

import math
import operator
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from leakprint.inspection import terms as linear
from leakprint.inspection.trace import TERM, CallTrace, Terms

Function = Callable[..., Any]
_PLAIN = (float, int, np.ndarray, np.generic, list, tuple)
# By name, the rules that `ufuncs` has for arithmetic, and those that `functions` has for the rest of numpy.
UFUNC_RULES: dict[str, Callable[[str, Function, list[Any], bool], Any]] = {}
RULES: dict[str, Function] = {}


class Carrier:
    """`value`, whose noise is `terms`. `draw` numbers the latest draw in it; `mixed` says that it met data.

    Once it has been read, or its call is over, it is a plain value in all but type.
    """

    __slots__ = ("_draw", "_mixed", "_terms", "_trace", "_value")
    __pandas_priority__ = __array_priority__ = 10_000

    def __init__(self, trace: CallTrace, value: Any, terms: Terms, draw: int, mixed: bool) -> None:
        self._trace, self._value, self._draw, self._mixed = trace, value, draw, mixed
        self._terms: Terms | None = terms

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return (np.array if copy else np.asarray)(read(self), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        out = options.pop("out", None)
        if method == "__call__" and not options and ufunc.nout == 1:
            result = apply(ufunc.__name__, ufunc, *inputs)
            return result if out is None else _store(out[0], result, "same_kind")
        if out is not None:
            options["out"] = read(out)
        return getattr(ufunc, method)(*read(inputs), **read(options))

    def __array_function__(self, function: Function, types: Any, args: Any, options: Any) -> Any:
        return call(function.__name__, function, args, options)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        attribute = getattr(self._value, name)
        if name in ("shape", "ndim", "size", "dtype", "itemsize", "nbytes"):
            return attribute
        if not callable(attribute):
            return call(name, operator.attrgetter(name), (self,), {})

        def method(value: Any, *args: Any, **options: Any) -> Any:
            return getattr(value, name)(*args, **options)

        return lambda *args, **options: call(name, method, (self, *args), options)

    def __getitem__(self, index: Any) -> Any:
        return call("take", operator.getitem, (self, index), {})

    def __reduce_ex__(self, protocol: Any) -> Any:
        return operator.getitem, ((read(self),), 0)


class Number(Carrier):
    """A noisy number. It passes `isinstance` as the number would."""

    __slots__ = ()

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._value)

    def __hash__(self) -> int:
        return hash(read(self))

    def __round__(self, digits: int | None = None) -> Any:
        return apply("rint", partial(round, ndigits=digits), self)


class Array(Carrier):
    """A noisy array."""

    __slots__ = ()
    __hash__ = None  # type: ignore[assignment]

    def __len__(self) -> int:
        return len(self._value)

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __setitem__(self, index: Any, given: Any) -> None:
        index = read(index)
        prepare([self, given], index)
        if not live(self) or self._value.dtype.kind != "f":
            given = read(given)
        self._value[index] = value_of(given)
        if self._terms is not None:
            self._terms[index] = terms_of(given)
            if live(given):
                self._draw, self._mixed = max(self._draw, given._draw), self._mixed or given._mixed


def carry(value: Any, terms: Terms, *sources: Any, mixed: bool = False) -> Any:
    """`value` as a carrier of `terms`, which were made from those of the carriers among `sources`."""
    carriers = [source for source in sources if live(source)]
    draw, mixed = max(c._draw for c in carriers), mixed or any(c._mixed for c in carriers)
    return new(carriers[0]._trace, value, terms, draw, mixed)


def new(trace: CallTrace, value: Any, terms: Terms, draw: int, mixed: bool) -> Any:
    """A carrier of the kind that suits `value`."""
    if isinstance(value, np.ndarray):
        return Array(trace, value, np.asarray(terms), draw, mixed)
    return Number(trace, value, np.array(terms), draw, mixed)


def live(value: Any) -> bool:
    """Whether this is a carrier whose noise is still followed."""
    return type(value) in (Number, Array) and value._terms is not None and value._trace.root is not None


def value_of(value: Any) -> Any:
    """The value inside a carrier, without reading it."""
    return value._value if type(value) in (Number, Array) else value


def terms_of(value: Any) -> Terms:
    """The noise of any operand."""
    return value._terms if live(value) else np.zeros(np.shape(value_of(value)), TERM)


def read(value: Any) -> Any:
    """`value` with each carrier in it observed, and replaced by a plain value."""
    kind = type(value)
    if kind in (list, tuple):
        return kind(map(read, value))
    if kind is dict:
        return {key: read(item) for key, item in value.items()}
    if live(value):
        trace, terms = value._trace, value._terms
        if is_uniform(value) or not (value._mixed or trace.returned is not None):
            trace.lost.append(terms["id"].flatten())
            return value._value
        seen, _ = trace.observe("value", value._draw, value._value, terms)
        value._terms = None
        if kind is Number:
            value._value = type(value._value)(seen)
        elif value._value.flags.writeable and terms.flags.writeable:
            value._value[...], terms[...] = seen, 0  # in place, for the views that share them
        else:
            value._value = seen
    return value_of(value)


def is_uniform(carrier: Carrier) -> bool:
    """Whether it holds uniform draws. Those are followed only to a comparison, where they are coins."""
    return carrier._trace.draws[carrier._draw].is_uniform


def prepare(operands: list[Any], *others: Any, adding: bool = False) -> bool:
    """Whether the plain operands depend on the data. If so, the carriers that already met data are read.

    Such a value is a finished release, which a later step uses on the data again.
    """
    carriers = [operand for operand in operands if live(operand)]
    plain = [value_of(operand) for operand in operands if not live(operand)] + list(others)
    if not carriers or not plain or not (trace := carriers[0]._trace).varies(plain, adding):
        return False
    for carrier in carriers:
        if carrier._mixed and not (adding and trace.policy.lazy):
            trace.read_early |= adding
            read(carrier)
    return True


def apply(name: str, function: Function, *operands: Any) -> Any:
    """`function(*operands)`, where it computes what numpy's ufunc `name` does."""
    rule = UFUNC_RULES.get(name)
    carriers = [operand for operand in operands if live(operand)]
    if rule is None or not carriers or (len(carriers) > 1 and any(map(is_uniform, carriers))):
        return function(*read(operands))
    given = [operand if live(operand) else read(operand) for operand in operands]
    plain = [operand for operand in given if not live(operand)]
    if plain and hasattr(plain[0], "iloc") and name != "matmul":
        return _with_pandas(name, function, given, plain[0])
    if plain and not (isinstance(plain[0], _PLAIN) and np.asarray(plain[0]).dtype.kind in "fiub"):
        return function(*read(given))
    varies = prepare(given, adding=name in ("add", "subtract"))
    result = rule(name, function, given, varies) if any(map(live, given)) else None
    return function(*read(given)) if result is None else result


def _with_pandas(name: str, function: Function, operands: list[Any], frame: Any) -> Any:
    """A series or a frame cannot hold a carrier, so the result is read at once."""
    if name in ("multiply", "divide"):
        return function(*read(operands))
    result = function(*map(value_of, operands))
    values = np.asarray(frame.to_numpy(float, na_value=np.nan))
    seen = read(apply(name, function, *(values if operand is frame else operand for operand in operands)))
    if not np.array_equal(seen, result.to_numpy(float, na_value=np.nan), equal_nan=True):
        result.iloc[:] = seen.astype(result.to_numpy().dtype)
    return result


def _store(target: Any, result: Any, casting: Any) -> Any:
    """What an operation in place returns. A plain target comes back as a carrier, if it now holds noise."""
    array = value_of(target)
    if live(result) and not isinstance(array, np.ndarray):
        result = read(result)
    np.copyto(array, value_of(result), casting)
    if live(target) and target._terms.flags.writeable:
        target._terms[...] = terms_of(result)
        if live(result):
            target._draw, target._mixed = result._draw, result._mixed
        return target
    if not live(result):
        return array
    stored = carry(array, linear.spread(result._terms, array.shape), result)
    if array.base is not None and stored._mixed:  # the array that it is a view of shows it to all
        return read(stored)
    return stored


def call(name: str, function: Function, args: Any, options: dict[str, Any]) -> Any:
    """`function(*args, **options)`, where that is numpy's function or method `name`."""
    result = RULES[name](function, *args, **options) if name in RULES and "out" not in options else None
    return function(*read(tuple(args)), **read(options)) if result is None else result


def _install_operators() -> None:
    """Python's operators, each with the name of its ufunc. One with no name reads its operands."""
    binary = {
        "add": "add", "sub": "subtract", "mul": "multiply", "truediv": "divide", "matmul": "matmul",
        "floordiv": "", "mod": "", "pow": "", "and": "", "or": "", "xor": "", "lshift": "", "rshift": "",
    }  # fmt: skip
    others = {
        "lt": "less", "le": "less_equal", "gt": "greater", "ge": "greater_equal", "eq": "", "ne": "",
        "neg": "negative", "pos": "positive", "abs": "", "invert": "", "index": "", "contains": "",
    }  # fmt: skip
    conversions: dict[str, tuple[str, Function]] = {
        **{kind.__name__: ("", kind) for kind in (float, int, bool, complex, str, repr, format, divmod)},
        "floor": ("floor", math.floor),
        "ceil": ("ceil", math.ceil),
        "trunc": ("", math.trunc),
    }

    def define(owner: type, method: str, name: str, function: Function, order: int = 1) -> None:
        def operate(*operands: Any) -> Any:
            result = apply(name, function, *operands[::order])
            return _store(operands[0], result, "same_kind") if owner is Array else result

        setattr(owner, f"__{method}__", operate)

    for method, name in (binary | others).items():
        define(Carrier, method, name, getattr(operator, f"__{method}__"))
    for method, name in binary.items():
        define(Carrier, f"r{method}", name, getattr(operator, f"__{method}__"), -1)
        define(Array, f"i{method}", name, getattr(operator, f"__{method}__"))
    for method, (name, function) in conversions.items():
        define(Carrier, method, name, function)


_install_operators()
