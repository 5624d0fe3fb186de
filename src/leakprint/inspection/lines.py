"""Finds the line at which data get past the noise, by tracing both calls."""

from collections.abc import Callable
from types import FrameType
from typing import Any

import numpy as np

from leakprint.findings import Frame
from leakprint.inspection.calling import Caller
from leakprint.inspection.carrier import live, value_of
from leakprint.inspection.coupling import Coupling
from leakprint.inspection.pairs import Input
from leakprint.inspection.stacks import is_own, is_sampler
from leakprint.inspection.trace import CallTrace, Script, digest
from leakprint.runners.libraries import owner_of_file

# Tracing is slow, so it stops after this many lines, and does not look into containers longer than this.
_MOST_LINES, _MOST_ITEMS = 20_000, 256

# The file, line and function; how many draws had been made; and digests of the names that the line bound.
Step = tuple[tuple[str, int, str], int, dict[str, int]]


def leaking_line(caller: Caller, coupling: Coupling) -> tuple[Frame, ...]:
    """The first line after the last draw that computes different values, or at which the paths part."""
    for trace in (coupling.first, coupling.second):
        if getattr(error := trace.output.get("output"), "file", None):
            return (Frame.at(error.file, error.line),)
    files = {frame.file for draw in coupling.first.draws for frame in caller.stacks.frames(draw.stack)}
    first = _steps(caller, coupling.pair.first, coupling.first.script, coupling.first, files)
    second = _steps(caller, coupling.pair.second, coupling.second.script, coupling.first, files)
    draws = [steps[-1][1] if steps else 0 for steps in (first, second)]
    if draws[0] == draws[1]:
        first, second = ([step for step in steps if step[1] == draws[0]] for steps in (first, second))
    elif min(draws):  # the paths part where one goes on drawing
        first, second = ([step for step in steps if step[1] >= min(draws)] for steps in (first, second))
    for index, (mine, theirs) in enumerate(zip(first, second, strict=False)):
        if mine[0] != theirs[0]:
            return (Frame.at(*first[max(index - 1, 0)][0]),)
        if any(theirs[2].get(name, value) != value for name, value in mine[2].items()):
            return (Frame.at(*mine[0]),)
    return (Frame.at(*first[-1][0]),) if first else ()


def _steps(caller: Caller, given: Input, script: Script, base: CallTrace, files: set[str]) -> list[Step]:
    steps: list[Step] = []

    def tracer(trace: CallTrace) -> Callable[..., Any]:
        def enter(frame: FrameType, event: str, argument: Any) -> Any:
            code = frame.f_code
            if frame.f_back is trace.root:
                files.add(code.co_filename)
            elif frame.f_back is not None and is_own(frame.f_back.f_code):
                return None  # such as the code that `dataclass` wrote for us
            ours = code.co_filename in files or owner_of_file(code.co_filename) == "user"
            if not ours or is_own(code) or is_sampler(frame):
                return None
            line, known = None, _digests(frame.f_locals)

            def step(frame: FrameType, event: str, argument: Any) -> Any:
                nonlocal line, known
                now = _digests(frame.f_locals | ({"return": argument} if event == "return" else {}))
                if line is not None:
                    changed = {name: value for name, value in now.items() if known.get(name) != value}
                    steps.append(((code.co_filename, line, code.co_name), len(trace.draws), changed))
                line, known = frame.f_lineno, now
                return step if len(steps) < _MOST_LINES else None

            return step if len(steps) < _MOST_LINES else None

        return enter

    caller.call(given, Script(base.policy, base, base.values, script.matching), tracer)
    return steps if len(steps) < _MOST_LINES else []


def _digests(names: Any) -> dict[str, int]:
    return {name: _digest(value) for name, value in names.items()}


def _digest(value: Any, depth: int = 3) -> int:
    """A noisy value that is not yet read will be made equal, and looking at other objects might run code."""
    kind = type(value := None if live(value) else value_of(value))
    if kind in (list, tuple, dict, set) and depth and len(value) <= _MOST_ITEMS:
        return hash(tuple(_digest(item, depth - 1) for item in (value.items() if kind is dict else value)))
    numeric = issubclass(kind, np.ndarray | np.generic) and value.dtype != object
    return digest(value) if numeric or kind in (bool, int, float, str) else 0
