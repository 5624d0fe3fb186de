"""Turns a function of an input and a generator into an entry of the zoo."""

import math
from collections.abc import Callable
from typing import Any

from leakprint.claims import DP, Claim
from leakprint.tasks.records import Records
from leakprint.zoo.entry import Entry, Leak, drawing

_ONE = DP(1.0)


def entry(
    name: str,
    summary: str,
    mechanism: Callable[..., Any],
    task: Records,
    leak: Leak | None = None,
    true: float | None = math.inf,
    *,
    claim: Claim = _ONE,
    calls: int = 5000,
    floats: bool = False,
    **settings: Any,
) -> Entry:
    """The entry that calls `mechanism(input, rng, **settings)`, by default claiming an epsilon of 1."""
    make = drawing(mechanism, **settings)
    return Entry(name, summary, make, task, claim, true=true, leak=leak, calls=calls, floats=floats)
