"""The standard library's `random`, and the operating system's randomness, which is only noticed."""

import os
import random
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from leakprint.inspection import laws
from leakprint.inspection.carrier import read
from leakprint.inspection.patching import Handler, Hook
from leakprint.inspection.sources import draws
from leakprint.inspection.trace import CallTrace

_SYSTEM = "the operating system's randomness (secrets, os.urandom)"
# What numpy asks for to seed a generator, whose draws are then seen.
_SEED_BYTES = 16
# `uniform` and `betavariate` draw only through other methods.
_OTHERS = (
    "getrandbits randrange triangular lognormvariate vonmisesvariate gammavariate paretovariate "
    "weibullvariate binomialvariate"
)


def _random(trace: CallTrace, draw: Any, rng: Any) -> Any:
    return draws.noise(trace, laws.UNIFORM, None, partial(draw, rng))


def _gauss(trace: CallTrace, draw: Any, rng: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    return draws.noise(trace, laws.GAUSSIAN, None, partial(draw, rng, 0.0, 1.0), mu, sigma)


def _expovariate(trace: CallTrace, draw: Any, rng: Any, lambd: Any = 1.0) -> Any:
    return draws.noise(trace, laws.EXPONENTIAL, None, partial(draw, rng, 1.0), scale=1 / lambd)


def _choice(trace: CallTrace, draw: Any, rng: Any, seq: Any) -> Any:
    return seq[draws.other(trace, "choice", len(seq), partial(draw, rng, range(len(seq))))]


def _choices(
    trace: CallTrace,
    draw: Any,
    rng: Any,
    population: Any,
    weights: Any = None,
    *,
    cum_weights: Any = None,
    k: int = 1,
) -> Any:
    weights, cum_weights = None if weights is None else read(list(weights)), read(cum_weights)
    fresh = partial(draw, rng, range(len(population)), weights, cum_weights=cum_weights, k=k)
    if weights is None and cum_weights is None:
        picked = draws.other(trace, "choices", (len(population), k), fresh)
    else:
        chances = np.diff(cum_weights, prepend=0) if weights is None else np.array(weights, float)
        picked = draws.choice(trace, chances / (chances.sum() or 1), fresh)
    return [population[index] for index in picked]


def _sample(trace: CallTrace, draw: Any, rng: Any, population: Any, k: int, *, counts: Any = None) -> Any:
    count = len(population)
    fresh = partial(draw, rng, range(count), k, counts=counts)
    if counts is not None or not 0 <= k <= count <= 2**20:  # a huge range is not written out
        return [population[index] for index in draws.other(trace, "sample", (count, k, counts), fresh)]
    order = draws.permutation(trace, count, partial(draw, rng, range(count), count))
    return [population[index] for index in order[:k]]


def _shuffle(trace: CallTrace, draw: Any, rng: Any, x: Any) -> None:
    order = list(range(len(x)))
    draw(rng, order)
    for place, item in enumerate([x[index] for index in draws.permutation(trace, len(x), lambda: order)]):
        x[place] = item


def _other(name: str, trace: CallTrace, draw: Any, rng: Any, *args: Any, **options: Any) -> Any:
    args, options = read(args), read(options)
    return draws.other(trace, name, (args, options), partial(draw, rng, *args, **options))


def _unless_system(
    handler: Handler, trace: CallTrace, draw: Any, rng: Any, *args: Any, **options: Any
) -> Any:
    chosen = draws.unseen(_SYSTEM) if isinstance(rng, random.SystemRandom) else handler
    return chosen(trace, draw, rng, *args, **options)


def _urandom(trace: CallTrace, draw: Any, size: int) -> Any:
    return draw(size) if size == _SEED_BYTES else draws.unseen(_SYSTEM)(trace, draw, size)


def hooks() -> Iterator[Hook]:
    """A hook for each method that draws."""
    handlers: dict[str, Handler] = {
        "random": _random,
        "gauss": _gauss,
        "normalvariate": _gauss,
        "expovariate": _expovariate,
        "choice": _choice,
        "choices": _choices,
        "sample": _sample,
        "shuffle": _shuffle,
        **{name: partial(_other, name) for name in _OTHERS.split() if hasattr(random.Random, name)},
    }
    for name, handler in handlers.items():
        yield Hook(random.Random, name, partial(_unless_system, handler))
    yield Hook(os, "urandom", _urandom)
