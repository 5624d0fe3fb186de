"""The pytest plugin: one table of all audits, and options to scale their budgets and to save their reports.

pytest loads it in every run, so it imports nothing heavy.
"""

import argparse
import math
import sys
from collections.abc import Generator, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from typing import Any

import pytest

from leakprint.text import one_line
from leakprint.watching import WATCHERS, Watcher

_COLUMNS = ("audit", "claim", "verdict", "bound", "would catch", "calls", "seconds")
# The first so many are words, and are aligned left.
_TEXT_COLUMNS = 5
_COLOURS = {"REFUTED": "red", "not refuted": "green", "nothing found": "green"}


def _scale(text: str) -> float:
    try:
        if 0 < float(text) < math.inf:
            return float(text)
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"must be a number above 0, got {text!r}")


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("leakprint", "differential privacy audits")
    group.addoption(
        "--leakprint-scale",
        type=_scale,
        default=1.0,
        metavar="FACTOR",
        help="Multiply each audit's max_calls and max_seconds.",
    )
    group.addoption("--leakprint-reports", metavar="DIR", help="Save each audit here, as JSON and as HTML.")


class _PlainImports:
    """Finds leakprint's modules before pytest does.

    pytest rewrites the assertions of every package that has a plugin. That compiles all of leakprint anew in
    each fresh environment, which takes longer than many an audit.
    """

    def find_spec(self, name: str, path: Sequence[str] | None, target: Any = None) -> ModuleSpec | None:
        return PathFinder.find_spec(name, path) if name.startswith("leakprint.") else None


@pytest.hookimpl(tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    sys.meta_path.insert(0, finder := _PlainImports())
    early_config.add_cleanup(lambda: sys.meta_path.remove(finder))


def pytest_configure(config: pytest.Config) -> None:
    reports = config.getoption("leakprint_reports")
    if reports is not None:
        reports = config.invocation_params.dir / Path(reports).expanduser()
        try:
            reports.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise pytest.UsageError(f"--leakprint-reports cannot use {reports}: {error.strerror}") from None
    watcher = Watcher(config.getoption("leakprint_scale"), reports)
    if hasattr(config, "cache"):
        watcher.cache = lambda: config.cache.mkdir("leakprint")
    WATCHERS.append(watcher)
    config.add_cleanup(WATCHERS.pop)  # type: ignore[arg-type]
    config.pluginmanager.register(_Table(watcher), "leakprint-table")


class _Table:
    """Rows travel on the tests' reports, and so get from pytest-xdist's workers to the terminal."""

    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._rows: list[dict[str, Any]] = []

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._watcher.test, self._watcher.audits = nodeid, 0

    @pytest.hookimpl(hookwrapper=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, None]:
        outcome = yield
        if self._watcher.rows:
            outcome.get_result().leakprint_rows, self._watcher.rows = self._watcher.rows, []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self._rows += getattr(report, "leakprint_rows", [])

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if not self._rows:
            return
        rows = sorted(self._rows, key=lambda row: row["audit"])
        table = [_COLUMNS, *([one_line(row[name]) for name in _COLUMNS] for row in rows)]
        widths = [max(map(len, column)) for column in zip(*table, strict=True)]
        terminalreporter.section("leakprint audits")
        for line in table:
            cells = (
                f"{cell:{'<' if at < _TEXT_COLUMNS else '>'}{widths[at]}}" for at, cell in enumerate(line)
            )
            colour = (
                {} if line is _COLUMNS else {_COLOURS.get(line[_COLUMNS.index("verdict")], "yellow"): True}
            )
            terminalreporter.write_line("  ".join(cells), **colour)
        if self._watcher.reports is not None:
            terminalreporter.write_line(f"Reports are in {one_line(str(self._watcher.reports))}")
