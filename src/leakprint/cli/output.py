"""Prints a result, and writes its files."""

import json
import os
import shutil
import sys
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TextIO

import click

from leakprint.cli import REFUTED, guard
from leakprint.cli.options import stack
from leakprint.errors import UsageError
from leakprint.findings import Inspection
from leakprint.report.sections import LEAST_WIDTH, WIDTH, Section, as_text
from leakprint.result import Result
from leakprint.storage.files import writable, write_text
from leakprint.summary import lead
from leakprint.text import one_line

# The parameters that name files, with their names on the command line.
_FILES = {
    "save": "--save",
    "html": "--html",
    "checkpoint": "--checkpoint",
    "background": "--background",
    "examples": "--examples",
    "like": "--like",
    "saved": "RESULT",
    "scores": "SCORES",
    "included": "INCLUDED",
    "output": "OUTPUT",
}

# Prose in longer lines is hard to read.
_MOST_WIDTH = 120

verbose_option = click.option("-v", "--verbose", is_flag=True, help="Also print the details and the attacks.")
output_options = stack(
    verbose_option,
    click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else."),
    click.option("--save", metavar="FILE", help="Save the result, for `replay` and `report`."),
    click.option("--html", metavar="FILE", help="Write the report: one page that needs no other file."),
)


def destination(option: str, name: str) -> Path:
    """The full path that `option` names, if it can be written and is no other file of the command line."""
    path, given = writable(name), click.get_current_context().params
    others = {label: given.get(parameter) for parameter, label in _FILES.items() if label != option}
    others["MECHANISM"] = (given.get("mechanism") or "").rpartition(":")[0]
    for label, other in others.items():
        if other and os.path.realpath(other) == str(path):
            raise click.UsageError(f"{option} and {label} must name different files, but both name {name}.")
    return path


class Printer:
    """Prints a result and writes its files, so that no one of these failing costs another."""

    def __init__(self, as_json: bool, save: str | None, html: str | None, verbose: bool) -> None:
        # The mechanism may change the working directory, and a long audit should not end in a bad path.
        named = ("--save", save), ("--html", html)
        self._save, self._html = (
            None if name is None else destination(option, name) for option, name in named
        )
        self._as_json, self._verbose = as_json, verbose
        self._stdout, self._verdict_shown = sys.stdout, False

    def emit_verdict(self, result: Result) -> None:
        """Print and save a refutation whose explanation is still to come, and may never."""
        result = replace(result, unexplained="the audit's process ended during it")
        # Standard output holds one JSON value, so the guard prints this one only if no other comes.
        guard.fall_back_on(REFUTED, _as_json(result) + "\n" if self._as_json else "")
        self._write(result)
        with suppress(OSError):
            echo([lead(result)], file=sys.stderr if self._as_json else self._stdout)
            self._verdict_shown = not self._as_json

    def emit(self, result: Result | Inspection, error_follows: bool = False) -> bool:
        """Print and save the final result. Returns whether its files were written."""
        written = self._write(result)
        if error_follows and isinstance(result, Result) and not self._as_json:
            result = replace(result, no_verdict=None)  # the error says it
        show(result, self._as_json, self._verbose, self._verdict_shown)
        if isinstance(result, Result) and result.refuted:
            guard.fall_back_on(REFUTED, "")
        return written

    def _write(self, result: Result | Inspection) -> bool:
        writers = [(self._save, result.save), (self._html, lambda path: write_text(path, result.to_html()))]
        written = True
        for path, write in writers:
            try:
                if path is not None:
                    write(path)
            except Exception as error:
                known = isinstance(error, UsageError)
                click.echo(
                    one_line(f"Error: {error if known else f'cannot write {path}: {error!r}'}"), err=True
                )
                written = False
        return written


def _as_json(result: Result | Inspection) -> str:
    return json.dumps(result.to_dict(), allow_nan=False)


def show(result: Result | Inspection, as_json: bool, verbose: bool, verdict_shown: bool = False) -> None:
    """Print a result, or all that follows its verdict."""
    if as_json:
        click.echo(_as_json(result))
    else:
        echo(result.sections()[verdict_shown:], verbose)


def echo(
    sections: list[Section], verbose: bool = False, code: bool = True, file: TextIO | None = None
) -> None:
    """Print sections. A terminal gets its own width, and colour unless NO_COLOR is set."""
    terminal = (file or sys.stdout).isatty()
    width = min(max(shutil.get_terminal_size().columns, LEAST_WIDTH), _MOST_WIDTH) if terminal else WIDTH
    colour = terminal and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    click.echo(as_text(sections, verbose, width, code, colour), file)
