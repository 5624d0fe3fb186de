"""numpy's `Generator` and `RandomState`, and with them its global functions and scipy.stats."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from leakprint.inspection import laws
from leakprint.inspection.carrier import read, value_of
from leakprint.inspection.laws import Law
from leakprint.inspection.patching import Handler, Hook
from leakprint.inspection.sources import draws
from leakprint.inspection.trace import CallTrace

# These draw nothing, or draw only through other methods.
_LEFT = {"bit_generator", "spawn", "seed", "get_state", "set_state", "rand", "randn", "multivariate_normal"}


def _shape(size: Any, *parameters: Any) -> draws.Shape | None:
    return draws.shape_of(size, *parameters) or (None if size is None else ())


def _located(
    law: Law, trace: CallTrace, draw: Any, rng: Any, loc: Any = 0.0, scale: Any = 1.0, size: Any = None
) -> Any:
    if size is None and {type(loc), type(scale)} <= draws.SCALARS and scale >= 0:  # quick, for loops
        return draws.noise(trace, law, None, partial(draw, rng), float(loc), float(scale))
    scale = np.asarray(read(scale), float)
    if (scale < 0).any() or (size is not None and np.ndim(value_of(loc)) + scale.ndim):
        draw(rng, value_of(loc), scale, size)  # it raises as numpy would
    shape = _shape(size, loc, scale)
    scale = scale.item() if shape is None else scale
    noisy = draws.noise(trace, law, shape, partial(draw, rng, size=shape), loc, scale)
    return noisy.item() if shape is None and isinstance(noisy, np.generic) else noisy


def _exponential(trace: CallTrace, draw: Any, rng: Any, scale: Any = 1.0, size: Any = None) -> Any:
    def located(rng: Any, loc: Any = 0, scale: Any = 1.0, size: Any = None) -> Any:
        return draw(rng, scale, size)

    return _located(laws.EXPONENTIAL, trace, located, rng, 0.0, scale, size)


def _uniform(trace: CallTrace, draw: Any, rng: Any, low: Any = 0.0, high: Any = 1.0, size: Any = None) -> Any:
    low, high = read(low), read(high)
    draw(rng, low, high, np.broadcast_shapes(np.shape(low), np.shape(high)))  # it raises as numpy would
    shape, width = _shape(size, low, high), np.subtract(high, low, dtype=float)
    low, width = (float(low), float(width)) if shape is None else (low, width)
    return draws.noise(trace, laws.UNIFORM, shape, partial(draw, rng, size=shape), low, width)


def _standard(
    law: Law, trace: CallTrace, draw: Any, rng: Any, size: Any = None, *args: Any, **options: Any
) -> Any:
    out = options.pop("out", None)
    shape = _shape(size) if out is None else out.shape
    drawn = draws.noise(trace, law, shape, partial(draw, rng, shape, *args, **options))
    if out is None:
        return drawn
    out[...] = drawn
    return out


def _student(trace: CallTrace, draw: Any, rng: Any, df: Any, size: Any = None) -> Any:
    if np.ndim(df) or not df > 0:
        return _other("standard_t", trace, draw, rng, df, size=size)
    return draws.noise(trace, laws.student(float(df)), _shape(size), partial(draw, rng, df, size))


def _geometric(trace: CallTrace, draw: Any, rng: Any, p: Any, size: Any = None) -> Any:
    """It is exponential noise that is rounded up, so a whole shift costs the same."""
    p = read(p)
    drawn = draw(rng, p, size)
    with np.errstate(divide="ignore"):
        unit = -1 / np.log1p(-np.asarray(p, float))
    return draws.noise(trace, laws.EXPONENTIAL, _shape(size, p), lambda: drawn, name="geometric", unit=unit)


def _binomial(trace: CallTrace, draw: Any, rng: Any, n: Any, p: Any, size: Any = None) -> Any:
    n, p = read(n), read(p)
    if not np.all(np.equal(n, 1)):
        return _other("binomial", trace, draw, rng, n, p, size=size)
    draw(rng, n, p, size)  # it raises as numpy would
    shape = _shape(size, n, p)
    heads = draws.noise(trace, laws.UNIFORM, shape, partial(rng.random, shape)) < p
    return int(heads) if shape is None else np.asarray(heads).astype(np.int64)


def _choice(
    trace: CallTrace,
    draw: Any,
    rng: Any,
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    **rest: Any,
) -> Any:
    a, size, p = read(a), read(size), read(p)
    count = int(a) if np.ndim(a) == 0 else np.shape(a)[rest.get("axis", 0)]
    fresh = partial(draw, rng, count, size, replace, p)
    if p is not None and replace:
        picked = draws.choice(trace, np.array(p, float), fresh)
    elif p is None and not replace:
        shape = np.shape(fresh())
        order = draws.permutation(trace, count, partial(rng.permutation, count))
        picked = order[: int(np.prod(shape))].reshape(shape)[()]
    else:
        picked = draws.other(trace, "choice", (count, p, None if replace else size), fresh, replace)
    return picked if np.ndim(a) == 0 else np.take(np.asarray(a), picked, rest.get("axis", 0))


def _permutation(trace: CallTrace, draw: Any, rng: Any, x: Any, axis: int = 0) -> Any:
    x = read(x)
    count = int(x) if np.ndim(x) == 0 else np.shape(x)[axis]
    order = draws.permutation(trace, count, partial(draw, rng, count))
    return order if np.ndim(x) == 0 else np.take(np.asarray(x), order, axis)


def _shuffle(trace: CallTrace, draw: Any, rng: Any, x: Any, axis: int = 0) -> None:
    if isinstance(value_of(x), np.ndarray):
        x = read(x)
        x[...] = np.take(
            x, draws.permutation(trace, x.shape[axis], lambda: rng.permutation(x.shape[axis])), axis
        )
    else:
        x[:] = [x[index] for index in draws.permutation(trace, len(x), lambda: rng.permutation(len(x)))]


def _other(name: str, trace: CallTrace, draw: Any, rng: Any, *args: Any, **options: Any) -> Any:
    args, options = read(args), read(options)
    fresh = partial(draw, rng, *args, **options)
    if name in ("integers", "randint") and len(args) == 3:
        return draws.other(trace, name, (args[:2], options), fresh, elementwise=True)
    return draws.other(trace, name, (args, options | {"size": None}), fresh, elementwise=True)


_HANDLERS: dict[str, Handler] = {
    "laplace": partial(_located, laws.LAPLACE),
    "normal": partial(_located, laws.GAUSSIAN),
    "gumbel": partial(_located, laws.GUMBEL),
    "logistic": partial(_located, laws.LOGISTIC),
    "standard_normal": partial(_standard, laws.GAUSSIAN),
    "standard_exponential": partial(_standard, laws.EXPONENTIAL),
    "standard_cauchy": partial(_standard, laws.CAUCHY),
    "random": partial(_standard, laws.UNIFORM),
    "random_sample": partial(_standard, laws.UNIFORM),
    "standard_t": _student,
    "exponential": _exponential,
    "uniform": _uniform,
    "geometric": _geometric,
    "binomial": _binomial,
    "choice": _choice,
    "permutation": _permutation,
    "shuffle": _shuffle,
}


def hooks() -> Iterator[Hook]:
    """A hook for each method that draws."""
    for owner in (np.random.Generator, np.random.RandomState):
        for name in vars(owner).keys() - _LEFT:
            if not name.startswith("_"):
                yield Hook(owner, name, _HANDLERS.get(name, partial(_other, name)))
