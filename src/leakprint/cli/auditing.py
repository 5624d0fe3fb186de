"""Runs an audit for a command: its progress, its output and its exit status."""

import sys
from collections.abc import Callable
from contextlib import ExitStack, redirect_stdout
from typing import Any

import click

from leakprint.cli import COULD_NOT_AUDIT, NOT_REFUTED, REFUTED, SUSPECT, WRONG_USAGE, guard
from leakprint.cli.output import Printer
from leakprint.cli.progress import progress_bar
from leakprint.errors import AuditError, Interrupted
from leakprint.result import Result
from leakprint.runners.hangs import Watchdog
from leakprint.text import printable, round_down
from leakprint.watching import before_explaining


def run_and_show(job: Callable[..., Result], max_calls: int, **output: Any) -> int:
    """Run `job(progress=...)`, print its result or the evidence that it left, and return the status."""
    printer = Printer(**output)
    Watchdog.may_exit = guard.is_guarded()
    try:
        with ExitStack() as stack:
            bar = stack.enter_context(ExitStack())
            update = bar.enter_context(progress_bar("calls", max_calls))
            stack.enter_context(redirect_stdout(sys.stderr))  # what the mechanism prints is no result

            def emit_verdict(result: Result) -> None:
                bar.close()
                printer.emit_verdict(result)

            stack.enter_context(before_explaining(emit_verdict))
            result = job(progress=lambda calls, bound: update(calls, f"bound {round_down(bound):g}"))
    except BaseException as error:
        # The exception of a signal handler has the interruption as its cause.
        carrier = error if isinstance(error, AuditError | Interrupted) else error.__cause__
        if isinstance(evidence := getattr(carrier, "result", None), Result):
            printer.emit(evidence, error_follows=True)
        elif (inspection := getattr(error, "inspection", None)) is not None:
            printer.emit(inspection)
        if not _has_suspect(error):
            raise
        click.echo(f"Error: {printable(str(error))}", err=True)
        return SUSPECT
    written = printer.emit(result)
    if result.refuted or _has_suspect(result):
        return REFUTED if result.refuted else SUSPECT
    if not written:
        return WRONG_USAGE
    return NOT_REFUTED if result.finished else COULD_NOT_AUDIT


def _has_suspect(outcome: Result | BaseException) -> bool:
    inspection = getattr(outcome, "inspection", None)
    return inspection is not None and inspection.status == "suspect"
