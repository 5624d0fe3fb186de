"""DP libraries whose primitives say what their noise is, and what sensitivity it is meant for."""

import math
from collections.abc import Iterator
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.special import softmax

from leakprint.inspection import laws
from leakprint.inspection.carrier import read
from leakprint.inspection.patching import Hook
from leakprint.inspection.sources import draws
from leakprint.inspection.trace import CURRENT, CallTrace


def _randomise(trace: CallTrace, draw: Any, mechanism: Any, *args: Any, **options: Any) -> Any:
    """Any of diffprivlib's mechanisms. Those with no branch here are replayed, and not followed."""
    kinds, name = {kind.__name__ for kind in type(mechanism).__mro__}, type(mechanism).__name__
    args, options = read(args), read(options)
    value, fresh = (*args, *options.values(), None)[0], partial(draw, mechanism, *args, **options)
    if callable(value):  # an objective, which it perturbs
        return draws.unseen(f"diffprivlib's {name}")(trace, fresh)
    if "Exponential" in kinds:
        return _select(trace, mechanism, fresh)
    if "Binary" in kinds:
        labels, odds = [mechanism.value0, mechanism.value1], math.exp(min(mechanism.epsilon, 700))
        chances = np.where([label == value for label in labels], odds, 1) / (1 + odds)
        return labels[draws.choice(trace, chances, lambda: labels.index(fresh()), name)]
    if kinds & {"Gaussian", "GaussianDiscrete"}:
        law, scale = laws.GAUSSIAN, mechanism._scale
    elif kinds & {"Laplace", "Geometric"}:
        # All that these promise is this epsilon at their sensitivity. Some widen their noise to keep it.
        spent = mechanism.epsilon - (0 if "LaplaceBoundedNoise" in kinds else math.log1p(-mechanism.delta))
        law, scale = laws.LAPLACE, mechanism.sensitivity / (mechanism.epsilon or spent)
    else:
        return draws.other(trace, name, (value, mechanism.epsilon), fresh)
    return draws.release(trace, law, value, scale, fresh, name=name, declared=float(mechanism.sensitivity))


def _select(trace: CallTrace, mechanism: Any, fresh: Any) -> Any:
    """The exponential mechanism. Permute-and-flip has the same bound on its loss."""
    name, utility, candidates = type(mechanism).__name__, read(mechanism.utility), mechanism.candidates
    if not mechanism.sensitivity or not math.isfinite(mechanism.epsilon):
        return draws.other(trace, name, utility, fresh)
    logits = np.array(utility, float) * mechanism.epsilon / mechanism.sensitivity / (2 - mechanism.monotonic)
    with np.errstate(divide="ignore"):
        chances = softmax(logits + np.log(mechanism.measure or 1))
    if not candidates:
        return draws.choice(trace, chances, fresh, name)
    picked = fresh()
    index = next(index for index, candidate in enumerate(candidates) if candidate is picked)
    return candidates[draws.choice(trace, chances, lambda: index, name)]


def diffprivlib() -> Iterator[Hook]:
    """Each mechanism's `randomise`, and the draws of the generator that it makes when it has no seed."""
    for kind in vars(import_module("diffprivlib.mechanisms")).values():
        if isinstance(kind, type) and "randomise" in vars(kind) and not kind.__name__.startswith("DP"):
            yield Hook(kind, "randomise", _randomise)


def _add_noise(trace: CallTrace, draw: Any, mechanism: Any, value: Any, *args: Any) -> Any:
    value = read(value)
    if hasattr(mechanism, "diversity"):
        law, scale, declared = laws.LAPLACE, mechanism.diversity, mechanism.sensitivity
    else:  # one that was made from its deviation declares no sensitivity
        law, scale, declared = laws.GAUSSIAN, mechanism.std, mechanism.l2_sensitivity or None
    return draws.release(trace, law, value, scale, partial(draw, mechanism, value, *args), declared=declared)


def _should_keep(trace: CallTrace, draw: Any, strategy: Any, users: int) -> bool:
    """Partition selection, which is a coin whose chance the strategy states."""
    chance = strategy.probability_of_keep(users)
    return bool(draws.noise(trace, laws.UNIFORM, None, np.random.default_rng().random) < chance)


def pydp() -> Iterator[Hook]:
    """The primitives on which PipelineDP is built. PyDP's whole algorithms draw in native code."""
    mechanism = import_module("pydp.algorithms.numerical_mechanisms").NumericalMechanism
    yield Hook(mechanism, "add_noise", _add_noise)
    native = draws.unseen("PyDP's native code")
    yield Hook(mechanism, "noised_value_above_threshold", native)
    for kind in vars(import_module("pydp._pydp")._partition_selection).values():
        if isinstance(kind, type) and "should_keep" in vars(kind):
            yield Hook(kind, "should_keep", _should_keep)
    for name in ("result", "quick_result"):
        yield Hook(import_module("pydp.algorithms._algorithm").MetaAlgorithm, name, native)


def _opacus_noise(trace: CallTrace, add_noise: Any, optimizer: Any) -> Any:
    """Its draws are torch's. All those of one step share the clipping norm as their sensitivity."""
    start, CURRENT.trace = len(trace.draws), trace
    result = add_noise(optimizer)
    for draw in trace.draws[start:]:
        draw.declared, draw.group = float(optimizer.max_grad_norm), trace.draws[start].key
    return result


def opacus() -> Iterator[Hook]:
    """The step of `DPOptimizer` that adds the noise."""
    yield Hook(import_module("opacus.optimizers").DPOptimizer, "add_noise", _opacus_noise)


def _rounded_laplace(trace: CallTrace, draw: Any, generator: Any, scale: float, count: int) -> Any:
    def fresh() -> Any:
        return draw(generator, scale, count) / scale

    return np.rint(draws.noise(trace, laws.LAPLACE, (count,), fresh, scale=scale, repeats=True))


def reference() -> Iterator[Hook]:
    """The exact Laplace sampler of leakprint's own mechanisms."""
    yield Hook(import_module("leakprint.mechanisms.laplace"), "rounded_laplace", _rounded_laplace)


def opendp() -> Iterator[Hook]:
    """OpenDP draws in native code, so a measurement is only noticed."""
    for name in ("__call__", "invoke"):
        yield Hook(import_module("opendp.mod").Measurement, name, draws.unseen("OpenDP's native code"))
