"""torch's samplers, through its `TorchFunctionMode`, which sees every call in one thread.

A noisy tensor stays a real tensor. Beside it we keep a carrier that shares its memory, until it meets data.
"""

import operator
import sys
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np

from leakprint.inspection import laws
from leakprint.inspection.carrier import apply, carry, live, read, value_of
from leakprint.inspection.laws import Law
from leakprint.inspection.patching import Hook
from leakprint.inspection.sources import draws
from leakprint.inspection.trace import CURRENT, CallTrace

_STANDARD = {
    "randn": laws.GAUSSIAN,
    "randn_like": laws.GAUSSIAN,
    "rand": laws.UNIFORM,
    "rand_like": laws.UNIFORM,
}
_OTHERS = {
    *("randint", "randint_like", "random_", "bernoulli", "bernoulli_", "multinomial", "poisson", "uniform_"),
    *("exponential_", "geometric_", "cauchy_", "log_normal_", "kaiming_uniform_", "_standard_gamma"),
}
_OPERATIONS: dict[str, tuple[str, Any]] = {
    "add": ("add", operator.add),
    "sub": ("subtract", operator.sub),
    "rsub": ("subtract", operator.sub),
    "mul": ("multiply", operator.mul),
    "div": ("divide", operator.truediv),
    "neg": ("negative", operator.neg),
    "lt": ("less", operator.lt),
    "le": ("less_equal", operator.le),
    "gt": ("greater", operator.gt),
    "ge": ("greater_equal", operator.ge),
}
# These keep the elements and their order.
_RESHAPES = {
    *("view", "view_as", "reshape", "reshape_as", "flatten", "squeeze", "unsqueeze", "clone", "detach"),
    *("contiguous", "cpu", "to", "float", "double", "type_as"),
}
_DESCRIBE = {"get", "size", "dim", "numel", "len", "is_floating_point"}


class _Tensors:
    """The noisy tensors of one call."""

    def __init__(self, trace: CallTrace) -> None:
        self.trace, self.torch = trace, sys.modules["torch"]
        self._carriers: dict[int, tuple[Any, Any]] = {}

    def call(self, function: Any, args: Any, options: dict[str, Any]) -> Any:
        name = getattr(function, "__name__", "")
        run = partial(function, *args, **options)
        if name in _STANDARD:
            return self.noise(_STANDARD[name], run(), 0, 1)
        if name in ("normal", "normal_") and "out" not in options:
            return self._normal(name, run, args, options)
        if name == "randperm":
            order = run()
            return order.copy_(self.torch.from_numpy(draws.permutation(self.trace, len(order), order.tolist)))
        if name == "dropout" and options.get("training") and options.get("p") and not options.get("inplace"):
            ones = self.torch.ones_like(args[0])
            return args[0] * self._other(name, function(ones, *args[1:], **options), options["p"])
        if name in _OTHERS:
            given = [self._array(a) if self.torch.is_tensor(a) else a for a in args[name.endswith("_") :]]
            return self._other(name, run(), given)
        return self._compute(name.strip("_"), run, args, options) if self._carriers else run()

    def noise(self, law: Law, standard: Any, loc: Any, scale: Any) -> Any:
        """Turn the tensor `standard`, a draw from `law`, into `loc + scale * standard`."""
        values = self._array(standard)
        loc, scale = (read(self._operand(given)) for given in (loc, scale))
        return self._hold(standard, draws.noise(self.trace, law, values.shape, values.copy, loc, scale))

    def _normal(self, name: str, run: Any, args: Any, options: dict[str, Any]) -> Any:
        result, given = run(), args[name == "normal_" :]
        named = dict(zip(("mean", "std"), given, strict=False)) | options
        with self.torch.no_grad():
            result.normal_(generator=options.get("generator"))
        return self.noise(laws.GAUSSIAN, result, named.get("mean", 0.0), named.get("std", 1.0))

    def _other(self, name: str, result: Any, given: Any) -> Any:
        values = self._array(result)
        return self._hold(result, draws.other(self.trace, name, (given, values.shape), values.copy))

    def _compute(self, name: str, run: Any, args: Any, options: dict[str, Any]) -> Any:
        given = [*args, *options.values()]
        given += [item for part in given if isinstance(part, list | tuple) for item in part]
        noisy = [self._carriers[id(part)][1] for part in given if id(part) in self._carriers]
        if not noisy or name in _DESCRIBE:
            return run()
        if name in _OPERATIONS and len(args) <= 2 and not options.keys() - {"alpha"}:
            operands = [self._operand(operand) for operand in args]
            if "alpha" in options:
                operands[1] = operands[1] * options["alpha"]
            computed = apply(*_OPERATIONS[name], *operands[:: -1 if name == "rsub" else 1])
            return self._hold(run(), computed)
        if name in _RESHAPES and id(args[0]) in self._carriers and live(noisy[0]):
            result = run()
            if result.is_floating_point() and result.numel() == args[0].numel():
                return self._hold(result, noisy[0].reshape(tuple(result.shape)), write=False)
        read(noisy)
        return run()

    def _hold(self, tensor: Any, values: Any, write: bool = True) -> Any:
        """`tensor`, filled with `values`. Noise that has met data is read at once: views may share it."""
        self._carriers.pop(id(tensor), None)
        if live(values) and not values._mixed:
            self._carriers[id(tensor)] = tensor, carry(np.array(value_of(values)), values._terms, values)
        else:
            values = read(values)
        if write:
            tensor.data.copy_(self.torch.as_tensor(np.array(value_of(values))))
        return tensor

    def _operand(self, given: Any) -> Any:
        if id(given) in self._carriers:
            return self._carriers[id(given)][1]
        return self._array(given) if self.torch.is_tensor(given) else given

    def _array(self, tensor: Any) -> Any:
        tensor = tensor.detach().cpu()
        return (tensor.float() if tensor.dtype == self.torch.bfloat16 else tensor).numpy()


@cache
def _mode_class() -> Any:
    class Mode(sys.modules["torch"].overrides.TorchFunctionMode):  # type: ignore[misc]
        def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
            trace = CURRENT.trace
            if trace is None:
                return function(*args, **kwargs or {})
            return _tensors(trace).call(function, args, kwargs or {})

    return Mode


def _tensors(trace: CallTrace) -> _Tensors:
    if "torch" not in trace.scratch:
        trace.scratch["torch"] = _Tensors(trace)
    return trace.scratch["torch"]


def mode() -> Any:
    """A context in which this thread's torch calls are intercepted."""
    return _mode_class()()


def _laplace(trace: CallTrace, draw: Any, distribution: Any, *args: Any, **options: Any) -> Any:
    """It is made from uniform draws by a formula that is not linear, so it is taken as a whole."""
    loc, scale = distribution.loc, distribution.scale
    standard = draw(type(distribution)(loc.detach() * 0, scale.detach() * 0 + 1, False), *args, **options)
    return _tensors(trace).noise(laws.LAPLACE, standard, loc, scale)


def hooks() -> Iterator[Hook]:
    """The hook that the mode does not make needless."""
    yield Hook(sys.modules["torch"].distributions.Laplace, "rsample", _laplace)
