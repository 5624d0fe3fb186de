"""Audits as tests. Under pytest they are listed in one table, and docs/guides/pytest.md has the options."""

import hashlib
import inspect
import math
import os
import re
import shlex
import sys
import tempfile
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from leakprint.auditing import audit
from leakprint.claims import Claim
from leakprint.engine.options import MAX_CALLS
from leakprint.errors import AuditError, UsageError, real, whole
from leakprint.findings import Inspection
from leakprint.replaying import replay, replay_calls
from leakprint.report.sections import as_text
from leakprint.result import Result, load
from leakprint.runners.opening import Runnable
from leakprint.storage.files import StrPath, write_text
from leakprint.summary import bound_in_words
from leakprint.tasks.base import Task
from leakprint.text import one_line
from leakprint.watching import WATCHERS, Watcher, before_explaining

# A suite of a thousand audits of correct code, run a thousand times, fails about once.
CONFIDENCE = 1 - 1e-6


def assert_not_refuted(
    mechanism: Runnable, task: Task, claim: Claim, min_lower_bound: float | None = None, **options: Any
) -> Result:
    """Audit, and fail the test if the claim is refuted. `options` are those of `audit`.

    With `min_lower_bound`, also fail if the bound stays below it: the test has then gone blind, as when the
    mechanism has come to return a constant. A failure shows the witness and the line that replays it.
    """
    __tracebackhide__ = True
    least = 0.0 if min_lower_bound is None else real("min_lower_bound", min_lower_bound, at_least=0)
    calls = inspect.signature(audit).parameters["max_calls"].default
    return _check(partial(audit, mechanism, task, claim), mechanism, least, {"max_calls": calls} | options)


def assert_mended(refutation: Result | StrPath, mechanism: Runnable, **options: Any) -> Result:
    """Replay a refutation, or its saved file, and fail the test if the fault is back.

    This is a quick regression test, which looks for that one fault. `options` are those of `replay`.
    """
    __tracebackhide__ = True
    result = refutation if isinstance(refutation, Result) else load(refutation)
    return _check(
        partial(replay, result, mechanism), mechanism, 0, {"max_calls": replay_calls(result)} | options
    )


def assert_no_suspects(
    mechanism: Runnable, task: Task, claim: Claim, allow: Iterable[str] | str = (), **options: Any
) -> Inspection:
    """Inspect, and fail the test on a suspect. `allow` and `options` are those of `inspect`.

    Raises `AuditError` if the mechanism's randomness cannot be followed, since that is no pass.
    """
    __tracebackhide__ = True
    from leakprint.inspection import inspector  # late: it imports much of scipy

    watcher = _watcher()
    calls = whole("max_calls", options.pop("max_calls", inspector.DEFAULT_CALLS), 1, inspector.MOST_CALLS)
    # Fewer calls than usual would save little, and might not suffice to judge a pair.
    calls = min(max(math.ceil(watcher.scale * calls), min(calls, inspector.FEW_CALLS)), inspector.MOST_CALLS)
    report = inspector.inspect(mechanism, task, claim, allow=allow, max_calls=calls, **options)
    name = _add_row(watcher, report, report.status.replace("suspect", "SUSPECT"), "-", "-")
    if watcher.reports is not None:
        with suppress(*(OSError, UsageError) if report.findings else ()):  # the suspect matters more
            _save(watcher, name, report)
    if report.status == "suspect":
        raise AssertionError(repr(report))
    if report.status == "cannot follow":
        error = AuditError(repr(report))
        error.inspection = report
        raise error
    return report


def _watcher() -> Watcher:
    """That of the pytest session, or one that nobody reads."""
    return WATCHERS[-1] if WATCHERS else Watcher()


def _check(job: Callable[..., Result], mechanism: Runnable, least: float, options: dict[str, Any]) -> Result:
    __tracebackhide__ = True
    watcher = _watcher()
    options["max_calls"] = min(
        math.ceil(watcher.scale * whole("max_calls", options["max_calls"], 1, MAX_CALLS)), MAX_CALLS
    )
    if options.get("max_seconds") is not None:
        options["max_seconds"] = watcher.scale * real("max_seconds", options["max_seconds"], above=0)
    try:
        with before_explaining(partial(_keep_verdict, watcher)):
            result = job(**{"confidence": CONFIDENCE} | options)
    except AuditError as error:
        if error.result is not None:
            _record(watcher, error.result, "no verdict", mechanism)
        raise
    # The bound that a test asks for is one that its full budget gives.
    blind = result.lower_bound < least and watcher.scale >= 1
    suspect = result.inspection is not None and bool(result.inspection.findings)
    verdict = "REFUTED" if result.refuted else "SUSPECT" if suspect else "BLIND" if blind else "not refuted"
    advice = _record(watcher, result, verdict, mechanism)
    if result.refuted:
        raise AssertionError("\n".join([as_text(result.sections(), code=True), "", *advice]).rstrip())
    if suspect:
        raise AssertionError(repr(result))
    if blind:
        raise AssertionError(f"The audit has gone blind: its bound is below {least:g}.\n{result!r}")
    return result


def _keep_verdict(watcher: Watcher, result: Result) -> None:
    """Print and save a refutation now, in case its explanation ends the process or the test's time."""
    print(result.verdict, file=sys.stderr)
    if watcher.reports is not None:
        with suppress(OSError, UsageError):  # it is tried again, and reported, after the explanation
            _save(watcher, watcher.next_name, result)


def _add_row(watcher: Watcher, result: Result | Inspection, verdict: str, bound: str, power: str) -> str:
    """Add a line to the table. Returns its name."""
    name = watcher.next_name
    watcher.audits += 1
    watcher.rows.append(
        {
            "audit": name,
            "claim": str(result.claim),
            "verdict": verdict,
            "bound": bound,
            "would catch": power,
            "calls": f"{result.calls:,}",
            "seconds": f"{result.seconds:.1f}",
        }
    )
    return name


def _record(watcher: Watcher, result: Result, verdict: str, mechanism: Runnable) -> list[str]:
    """Add the audit to the table, and save it if that is wanted. Returns the lines that replay it."""
    noise = result.detectable and result.detectable.noise
    name = _add_row(
        watcher, result, verdict, bound_in_words(result), f"noise / {noise:.3g}" if noise else "-"
    )
    if watcher.reports is None and result.witness is None:
        return []
    try:
        path = _save(watcher, name, result)
    except (OSError, UsageError) as error:
        if not result.refuted:
            raise
        return [one_line(f"The result could not be saved for a replay: {error}")]
    return [] if result.witness is None else _replay_lines(path, mechanism)


def _save(watcher: Watcher, name: str, result: Result | Inspection) -> Path:
    folder = watcher.reports or (
        watcher.cache() if watcher.cache else Path(tempfile.mkdtemp(prefix="leakprint-"))
    )
    # The digest keeps apart the names that differ only in what a file's name cannot hold.
    digest = hashlib.sha256(ascii(name).encode()).hexdigest()[:8]
    path = folder / f"{re.sub(r'[^A-Za-z0-9_]+', '-', name)[-100:].strip('-')}-{digest}.json"
    result.save(path)
    if watcher.reports is not None:
        write_text(path.with_suffix(".html"), result.to_html())
    return path


def _replay_lines(path: Path, mechanism: Runnable) -> list[str]:
    name = str(getattr(mechanism, "__name__", ""))
    module = sys.modules.get(getattr(mechanism, "__module__", ""))
    file = getattr(module, "__file__", None) if getattr(module, name, None) is mechanism else None
    spelled = repr(mechanism) if isinstance(mechanism, str) else name if file else "mechanism"
    lines = [f"To replay it: lp.replay(lp.load({str(path)!r}), {spelled})"]
    if target := mechanism if isinstance(mechanism, str) else file and f"{file}:{name}":
        lines.append(f"or, in a shell: {shlex.join(['leakprint', 'replay', os.fspath(path), target])}")
    return list(map(one_line, lines))
