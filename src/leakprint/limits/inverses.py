"""The questions turned round: the rows or the epsilon that a wanted error needs."""

import dataclasses
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from leakprint.claims import DP, GDP, ZCDP, Claim
from leakprint.errors import UsageError, one_of, real, refuse
from leakprint.limits import achieved, counters
from leakprint.limits.limit import Limit
from leakprint.limits.numerics import MAX_COUNT, SAFE, bracket, first_count, group_sizes
from leakprint.limits.problems import (
    LEAST_LEVEL,
    MOST_LEVEL,
    PROBLEMS,
    Counting,
    MeanError,
    Problem,
    check_limit_claim,
    reported,
)

PARAMETERS = ("epsilon", "rho", "mu")
_NO_PAPER = "shown only for a given size and claim"


def rows_needed(*, dim: int, error: float, claim: Claim) -> Limit:
    """The rows needed for `mean_error` to be at most `error`.

    >>> limit = rows_needed(dim=100, error=0.01, claim=DP(1.0, 1e-6))
    >>> limit.floor, limit.achieved
    (1025, 8450)
    """
    error, claim = real("error", error, at_least=1e-12), check_limit_claim(claim)
    problem = MeanError(rows=MAX_COUNT, dim=dim)
    rows = first_count(lambda n: min(achieved.means(n, problem.dim, claim).values()) <= error)
    reached = {
        name: rows for name, found in achieved.means(rows, problem.dim, claim).items() if found <= error
    }
    return Limit(
        claim=claim,
        quantity="rows needed",
        floors={name: _first_gap(errors / error) for name, errors in problem.sum_errors(claim).items()},
        mechanisms=reached,
        paper_status=problem.paper(claim)[1],
        **problem.wording() | {"parameters": {"dim": problem.dim, "error": error}},
    )


def _first_gap(ends: Any) -> int:
    """The first count not ruled out, if each group size rules out those from itself to below its end."""
    rows = 1
    for size, end in zip(group_sizes(MAX_COUNT), np.ceil(ends * SAFE), strict=True):
        if size <= rows:
            rows = max(rows, int(end))
    return min(rows, MAX_COUNT)


def epsilon_needed(
    problem: str | Callable[..., Limit],
    *,
    wanted: float,
    delta: float = 0.0,
    parameter: str = "epsilon",
    **given: Any,
) -> Limit:
    """The epsilon, at this `delta`, needed to bring a problem's quantity (error or rows) down to `wanted`.

    `problem` is a problem's function or its name, and `given` are its parameters but the claim. With
    `parameter="rho"` or `"mu"` the answer is for zCDP or GDP. Both ends are found to within 0.1%.

    >>> limit = epsilon_needed("mean_error", wanted=0.01, rows=10_000, dim=100, delta=1e-6)
    >>> round(limit.floor, 2), round(limit.achieved, 2)
    (0.14, 0.83)
    """
    posed, wanted = _pose(problem, given), real("wanted", wanted, above=0)
    if one_of("parameter", parameter, PARAMETERS) != "epsilon" and delta != 0:
        raise refuse("delta", f"0 when parameter is {parameter!r}", delta)

    def claim(level: float) -> Claim:
        if parameter == "epsilon":
            return DP(level, delta)
        return ZCDP(level) if parameter == "rho" else GDP(level)

    def best_floor(level: float) -> tuple[float, str]:
        return max((floor * SAFE, name) for name, floor in posed.floors(claim(level)).items())

    def best_mechanism(level: float) -> tuple[float, str]:
        found = posed.mechanisms(claim(level))
        return min(((value, name) for name, value in found.items()), default=(math.inf, ""))

    # A level that is ruled out rules out all lower ones, since a stricter claim implies a laxer.
    too_low = _crossing(lambda level: best_floor(level)[0] <= wanted)[0]
    floor, source = best_floor(max(too_low, LEAST_LEVEL))
    enough = _crossing(lambda level: best_mechanism(level)[0] <= wanted)[1]
    wording = posed.wording()
    wording["parameters"] |= {"wanted": wanted} | ({"delta": float(delta)} if parameter == "epsilon" else {})
    return Limit(
        claim=None,
        quantity=f"{parameter} needed",
        floors={source: math.inf if floor == math.inf else reported(too_low)},
        mechanisms={} if enough == math.inf else {best_mechanism(enough)[1]: enough},
        paper_status=_NO_PAPER,
        **wording,
    )


def _crossing(holds: Callable[[float], bool]) -> tuple[float, float]:
    """Close levels at which `holds` is false and true; 0 or infinity where there is no such level."""
    if not holds(MOST_LEVEL):
        return MOST_LEVEL, math.inf
    if holds(LEAST_LEVEL):
        return 0.0, LEAST_LEVEL
    return bracket(holds, LEAST_LEVEL, MOST_LEVEL, 1.001)


def _pose(problem: str | Callable[..., Limit], given: dict[str, Any]) -> Problem:
    kind = PROBLEMS[one_of("problem", str(getattr(problem, "__name__", problem)), PROBLEMS)]
    fields = dataclasses.fields(kind)
    names = [field.name for field in fields]
    required = {field.name for field in fields if field.default is dataclasses.MISSING}
    if not required <= set(given) <= set(names):
        raise UsageError(f"{kind.name} takes {', '.join(names)}, got {', '.join(given) or 'nothing'}")
    return kind(**given)


def crossover_delta(*, steps: int, epsilon: float, error: str = "max") -> float:
    """The delta below which the best pure-DP tree counter has less error than the Gaussian ones.

    For `error="max"` it compares their upper bounds.

    >>> f"{crossover_delta(steps=2**20, epsilon=1.0, error='mean-squared'):.1e}"
    '7.0e-09'
    """
    problem = Counting(steps=steps, error=error)
    return counters.crossover(problem.steps, check_limit_claim(DP(epsilon)).level, problem.error)
