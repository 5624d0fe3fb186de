"""The kinds of draw, whichever library makes them: noise, a choice, a permutation, and anything else."""

import copy
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.inspection import functions, terms, ufuncs  # noqa: F401 (two of them register their rules)
from leakprint.inspection.carrier import live, new, read
from leakprint.inspection.laws import Law
from leakprint.inspection.trace import NO_NOISE, CallTrace, digest
from leakprint.referee.layout import Indices

Shape = tuple[int, ...]
SCALARS = frozenset({float, int, np.float64, np.int64})


def shape_of(size: Any, *parameters: Any) -> Shape:
    """The shape of a draw with numpy's `size` and these parameters."""
    if size is None:
        return np.broadcast_shapes(*map(np.shape, parameters))
    return tuple(map(int, np.atleast_1d(read(size))))


def noise(
    trace: CallTrace,
    law: Law,
    shape: Shape | None,
    fresh: Callable[[], Any],
    loc: Any = 0,
    scale: Any = 1,
    name: str = "",
    follow: bool = True,
    **facts: Any,
) -> Any:
    """`loc + scale * z`, where `fresh()` draws z. It is a Python number if `shape` is None."""
    scale = read(scale)
    draw = trace.sample(name or law.name, law, math.prod(shape or ()), fresh, **facts)
    values = draw.values.item() if shape is None else draw.values.reshape(shape)
    weight = scale * draw.unit
    draw.scale = float(abs(weight) if type(weight) in SCALARS else np.abs(weight).max(initial=0))
    if draw.values.dtype.kind == "i":
        steps = np.broadcast_to(1 / draw.unit, shape or ()).ravel()
        trace.steps.append((np.arange(draw.first, draw.first + len(steps)), steps))
    values = values * scale
    if follow and trace.policy.carriers and draw.stack not in trace.policy.public:
        held, number = terms.fresh(draw.first, weight, values), len(trace.draws) - 1
        if type(loc) in SCALARS:  # the same as below, and far quicker in a loop over numbers
            draw.added = bool(loc)
            return new(trace, values + loc, held, number, trace.varies([loc], adding=True))
        values = new(trace, values, held, number, False)
    return values + (loc if live(loc) or np.isscalar(loc) else np.asarray(loc))


def release(
    trace: CallTrace, law: Law, value: Any, scale: float, result: Callable[[], Any], **facts: Any
) -> Any:
    """A library's own `result()` of adding noise to `value`. Whatever else it does is post-processing."""
    made = result()  # each time, so that it checks its arguments
    if not np.isfinite(value) or not np.isfinite(made):
        return made
    scale = float(scale) or NO_NOISE
    # A result with few digits, or with no noise in it, can come twice by chance.
    name, facts["repeats"] = facts.pop("name", law.name), float(made * 2**20).is_integer() or not made - value
    # Noise that the library clamped or rounded cannot be stretched.
    draw = trace.sample(name, law, 1, lambda: float(made - value) / trace.script.stretch, unit=scale, **facts)
    draw.scale = scale
    moved = float(draw.values[0])
    seen, earlier = made, None if trace.script.base is None else trace.script.base.by_key.get(draw.key)
    if earlier is not None and earlier.arguments:  # the sum would be off in its last digit
        seen = earlier.arguments[2] if earlier.arguments[:2] == (value, moved) else value + moved
    draw.arguments, draw.added = (value, moved, seen), True
    seen, _ = trace.observe("value", len(trace.draws) - 1, float(seen), terms.fresh(draw.first, scale, moved))
    return type(made)(np.rint(seen) if isinstance(made, int | np.integer) else seen)


def choice(trace: CallTrace, chances: Floats, fresh: Callable[[], Any], name: str = "weighted choice") -> Any:
    """Indices that `fresh()` draws independently with these chances. A replay repeats them."""
    drawn = fresh()
    draw, earlier = trace.begin(name, chances=chances, arguments=(len(chances), np.shape(drawn)))
    if earlier is not None and earlier.arguments != draw.arguments:
        trace.diverged.append(draw)
    elif earlier is not None:
        drawn = trace.script.values.get(draw.key, earlier.values)
    draw.values = drawn
    return copy.copy(drawn)


def permutation(trace: CallTrace, count: int, fresh: Callable[[], Any]) -> Indices:
    """A permutation of `count`. A replay with another count keeps the order of the indices that it shares."""
    draw, earlier = trace.begin("permutation")
    order = np.array(fresh(), np.intp)
    if earlier is not None and earlier.values is not None:
        order[order < len(earlier.values)] = earlier.values[earlier.values < count]
    draw.values = order
    return order.copy()


def other(
    trace: CallTrace, name: str, arguments: Any, fresh: Callable[[], Any], elementwise: bool = False
) -> Any:
    """A draw that is only replayed. If its numbers are independent, a replay may ask for more or fewer."""
    drawn = fresh()
    draw, earlier = trace.begin(name, arguments=digest(arguments))
    if earlier is not None and earlier.arguments != draw.arguments:
        trace.diverged.append(draw)
    elif earlier is not None and elementwise and np.shape(earlier.values) != np.shape(drawn):
        shared = min(np.size(drawn), np.size(earlier.values))
        if np.ndim(drawn):
            drawn.flat[:shared] = np.ravel(earlier.values)[:shared]
    elif earlier is not None:
        drawn = earlier.values
    draw.values = drawn
    return copy.deepcopy(drawn)


def unseen(name: str) -> Callable[..., Any]:
    """The handler for a source of randomness that cannot be replayed."""

    def handler(trace: CallTrace, original: Any, *args: Any, **options: Any) -> Any:
        trace.unseen.setdefault(name, trace.here())
        return original(*read(args), **read(options))

    return handler
