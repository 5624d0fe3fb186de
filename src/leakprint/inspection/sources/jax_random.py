"""`jax.random`. JAX takes no stand-ins for its arrays, so its noise is replayed and found by `probing`."""

import inspect
import sys
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from leakprint.inspection import laws
from leakprint.inspection.laws import Law
from leakprint.inspection.patching import Hook
from leakprint.inspection.sources import draws
from leakprint.inspection.trace import CallTrace

_LAWS = {
    "normal": laws.GAUSSIAN,
    "laplace": laws.LAPLACE,
    "gumbel": laws.GUMBEL,
    "logistic": laws.LOGISTIC,
    "exponential": laws.EXPONENTIAL,
    "cauchy": laws.CAUCHY,
}
_KEYS = {"split", "fold_in", "clone"}


def _draw(name: str, law: Law | None, trace: CallTrace, draw: Any, *args: Any, **options: Any) -> Any:
    jax = sys.modules["jax"]
    with jax.disable_jit(False):
        drawn = draw(*args, **options)
    if isinstance(drawn, jax.core.Tracer):
        trace.unseen.setdefault("a JAX draw under vmap or grad", trace.here())
        return drawn
    values = np.asarray(drawn)
    if law is None:
        given = args[1:], options | {"key": None}
        return jax.numpy.asarray(draws.other(trace, name, given, lambda: values))
    noise = draws.noise(trace, law, values.shape, lambda: values, follow=False)
    return jax.numpy.asarray(noise, drawn.dtype)


def hooks() -> Iterator[Hook]:
    """A hook for each function that draws from a key."""
    module = sys.modules["jax"].random
    for name, function in list(vars(module).items()):
        parameters = list(inspect.signature(function).parameters) if inspect.isfunction(function) else []
        if parameters[:1] == ["key"] and name not in _KEYS:
            yield Hook(module, name, partial(_draw, name, _LAWS.get(name)))
