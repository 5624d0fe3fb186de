"""`inspect`: checks its options, has the mechanism examined, and writes the report."""

import math
import time
from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from leakprint.claims import Claim, check_claim
from leakprint.errors import flag, real, refuse, whole
from leakprint.findings import Inspection
from leakprint.inspection.calling import Caller
from leakprint.inspection.examining import Examiner
from leakprint.inspection.patching import PATCHES
from leakprint.referee.secret import derive, master_key
from leakprint.runners.command import Command
from leakprint.runners.identity import origin
from leakprint.runners.opening import Runnable
from leakprint.runners.signals import handlers_end_the_audit
from leakprint.runners.target import load_target
from leakprint.tasks.base import Task

# The calls below which a test run does not scale an inspection, the usual budget, and the largest.
FEW_CALLS, DEFAULT_CALLS, MOST_CALLS = 100, 300, 10**7


def inspect(
    mechanism: Runnable,
    task: Task,
    claim: Claim,
    *,
    max_calls: int = DEFAULT_CALLS,
    max_seconds: float | None = None,
    allow: Iterable[str] | str = (),
    batched: bool = False,
    progress: Callable[[int], object] | None = None,
    rng: Any = None,
) -> Inspection:
    """Record the noise that `mechanism` draws, replay it on neighbours, and add up the privacy loss.

    It stops at the first suspect, which is a measurement and no certificate. The mechanism is called here.

    - `max_calls`: the budget. Every call counts. After `max_seconds` no new pair is tried.
    - `allow`: places whose findings are only notes, each "FILE", "FILE:FUNCTION" or "FILE:LINE".
    - `batched`: the mechanism maps a stack of inputs to a stack of outputs.
    - `progress`: called after each call, with how many there have been.
    - `rng`: seeds the search for pairs, as in scipy.stats.

    >>> import numpy as np, leakprint as lp
    >>> def total(x):
    ...     return x.sum() + np.random.default_rng().laplace(0, 0.099)
    >>> report = lp.inspect(total, lp.Records(50, lp.Box(0, 1), "replace"), lp.DP(10.0), rng=0)
    >>> report.status, round(report.findings[0].loss, 2)
    ('suspect', 10.1)
    """
    if not isinstance(task, Task):
        raise refuse("task", "a task, such as Mean(rows, domain, neighbors)", task)
    claim = check_claim(claim).under(task.space.relation)
    max_calls, places = whole("max_calls", max_calls, 1, MOST_CALLS), _places(allow)
    generator = np.random.default_rng(int.from_bytes(derive(master_key(rng), "pairs")))
    batched = flag("batched", batched)
    if progress is not None and not callable(progress):
        raise refuse("progress", "None or a function of the calls", progress)
    function = load_target(mechanism) if isinstance(mechanism, str) else mechanism
    if not isinstance(function, Command) and not callable(function):
        raise refuse("mechanism", 'a function of one input, a Command or "FILE.py:NAME"', function)
    started = time.perf_counter()
    deadline = started + (math.inf if max_seconds is None else real("max_seconds", max_seconds, above=0))
    examiner = Examiner(Caller(function, max_calls, batched, progress), task, claim, places, deadline)
    if isinstance(function, Command):
        examiner.give_up("unseen", "a Command draws its noise in another process")
    else:
        namespace = getattr(getattr(function, "func", function), "__globals__", {})
        with handlers_end_the_audit(), PATCHES.held(namespace), np.errstate(all="ignore"):
            examiner.run(generator)
    budget = examiner.budget
    return Inspection(
        task=task,
        claim=claim,
        findings=tuple(examiner.findings),
        notes=tuple(examiner.notes.values()),
        sites=budget.sites(),
        loss=max([budget.factor * claim.level, *(each.loss or 0 for each in examiner.findings)]),
        pairs=examiner.pairs,
        calls=examiner.caller.calls,
        seconds=time.perf_counter() - started,
        **origin(function),
    )


def _places(allow: Any) -> list[str]:
    places = [allow] if isinstance(allow, str) else list(allow) if isinstance(allow, Iterable) else [None]
    if not all(isinstance(place, str) and place for place in places):
        raise refuse("allow", 'a list of places, such as ["model.py:select", "model.py:42"]', allow)
    return places  # type: ignore[return-value]
