"""A mechanism in any language: a program that answers each line of JSON with another."""

import json
import math
import os
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from time import perf_counter
from typing import Any

import numpy as np

from leakprint.domains import Domain, Table
from leakprint.errors import AuditError, UsageError, refuse, store
from leakprint.referee.layout import Inputs
from leakprint.referee.rows import RowSpace
from leakprint.runners.base import CutShort, Heartbeat, TimedOut, timed_out, unstack
from leakprint.runners.child import Child, Supervisor, fault
from leakprint.runners.copies import Crash, Host
from leakprint.runners.tapping import Tapped, tapped
from leakprint.scoring.outputs import Outputs, Raised, plain
from leakprint.text import ending, printable

MAX_LINE_BYTES = 2**27
# The first answer may take this much longer than the timeout, or this long if there is none.
START_SECONDS, SILENT_SECONDS = 2.0, 30.0
_SPECIAL = {"NaN": math.nan, "Infinity": math.inf, "-Infinity": -math.inf}


@dataclass(frozen=True)
class Command:
    """A program as a mechanism. It is started once, with no shell; docs/guides/runners.md has its protocol.

    For each call it reads the input as one line of JSON, and writes and flushes the output as one line.
    NaN and the infinities are the strings "NaN", "Infinity" and "-Infinity".

    >>> print(Command(["node", "my mean.js"]))
    node 'my mean.js'
    """

    argv: Sequence[str | os.PathLike[str]]

    def __post_init__(self) -> None:
        listed = isinstance(self.argv, list | tuple) and len(self.argv) > 0
        if not listed or not all(isinstance(w, str | os.PathLike) and "\0" not in str(w) for w in self.argv):
            raise refuse(
                "argv", 'a list of a program and its arguments, such as ["node", "mean.js"]', self.argv
            )
        store(self, argv=tuple(os.fspath(word) for word in self.argv))

    def __str__(self) -> str:
        return shlex.join(map(str, self.argv))


class Program(Host):
    """One running copy of a command."""

    def __init__(
        self, command: Command, batched: bool, timeout: float | None, supervisor: Supervisor
    ) -> None:
        self._command, self._batched, self._timeout = command, batched, timeout
        self._answers = 0
        try:
            self._child = Child(list(map(str, command.argv)), supervisor, listen=True)
        except OSError as error:
            raise UsageError(f"cannot start the program {command.argv[0]}: {error.strerror}") from None

    def call(self, inputs: Inputs, heartbeat: Heartbeat) -> Outputs:
        outputs: list[Any] = []
        space = inputs.space.space if isinstance(inputs.space, Tapped) else inputs.space
        domain = None
        if isinstance(space, RowSpace):  # JSON has one form for a table, whatever frame the task names
            inputs, domain = replace(inputs, space=replace(space, frames=None)), space.domain
        ask = tapped(
            lambda given: self._ask(to_json(given, domain)), replace(inputs, space=space), self._batched
        )
        try:
            if self._batched:
                return unstack(plain(ask(inputs.stack())), len(inputs))
            for given in inputs:
                outputs.append(plain(ask(given)))
        except Exception as cause:
            self._child.close(0)
            raise CutShort(Outputs(outputs), cause) from None
        return Outputs(outputs)

    def _ask(self, given: Any) -> Any:
        request = json.dumps(given, separators=(",", ":"), allow_nan=False).encode() + b"\n"
        if unasked := self._child.read(0):
            raise self._flood(unasked)
        self._child.send(request)
        line = self._read_line()
        try:
            answer = from_json(json.loads(line))
        except (ValueError, RecursionError):
            raise self._error(f"wrote a line that is not JSON: {_quote(line)}") from None
        self._answers += 1
        return answer

    def _read_line(self) -> bytearray:
        limit = self._timeout or math.inf
        if not self._answers:
            limit = limit + START_SECONDS if self._timeout else SILENT_SECONDS
        line, deadline, data = bytearray(), perf_counter() + limit, b""
        while b"\n" not in data:
            if (more := self._child.read(deadline)) is None or (more and perf_counter() > deadline + 1):
                raise self._silence(bool(line))
            if not more:
                raise self._death()
            line += (data := more)
            if len(line) > MAX_LINE_BYTES:
                raise self._error(f"flooded its output: {MAX_LINE_BYTES >> 20} MiB with no end of line")
        if line.index(b"\n") < len(line) - 1 or self._child.sending:
            raise self._flood(line)
        return line

    def _flood(self, text: bytes | bytearray) -> AuditError:
        return self._error(
            f"flooded its output with lines that no input had asked for: {_quote(text)}. It must write one "
            "line of JSON for each line that it has read, and all else to standard error"
        )

    def _silence(self, begun: bool) -> AuditError:
        advice = "Each answer must end with a newline, and be flushed"
        cause = "did not finish its answer" if begun else "was silent"
        if self._timeout is None:
            return self._error(
                f"{cause} for {SILENT_SECONDS:g} s. {advice}; if it is just slow, give a timeout"
            )
        return TimedOut(str(self._error(f"{cause}: {timed_out(self._timeout)}. {advice}")))

    def _death(self) -> Exception:
        status = self._child.close()
        if name := fault(status):
            return Crash(Raised(name, f"the program {ending(status)}{self._last_words}"))
        return self._error(
            f"{ending(status)} after {self._answers:,} answers. It must go on until its input ends, and can "
            'reject an input with the answer {"error": "why"}'
        )

    def _error(self, what: str) -> AuditError:
        self._child.close(0.2)  # time for its last words
        return AuditError(printable(f"the program `{self._command}` {what}{self._last_words}"))

    @property
    def _last_words(self) -> str:
        return f". Its standard error ends:\n{self._child.tail}" if self._child.tail else ""

    def close(self) -> None:
        self._child.close()


def _quote(text: bytes | bytearray) -> str:
    return repr(text[:60].decode(errors="replace").rstrip("\n")) + ("..." if len(text) > 60 else "")


def to_json(given: Any, domain: Domain | None = None) -> Any:
    """An input as JSON values. Dates are ISO text, and what is missing in a nullable `domain` is null.

    >>> to_json({"age": np.array([1.5, -np.inf, np.nan])})
    {'age': [1.5, '-Infinity', 'NaN']}
    """
    if isinstance(given, np.ndarray | np.generic):
        if given.dtype.kind == "M":
            zone: Any = "UTC" if getattr(domain, "zone", None) else "naive"
            text = np.datetime_as_string(np.asarray(given), timezone=zone)
            return np.where(np.isnat(given), np.array(None), text).tolist()
        numeric = given.dtype.kind in "iub" or (given.dtype.kind == "f" and np.isfinite(given).all())
        return given.tolist() if numeric else to_json(given.tolist(), domain)
    if isinstance(given, dict):
        columns = domain.columns if isinstance(domain, Table) else {}
        return {str(name): to_json(value, columns.get(name)) for name, value in given.items()}
    if isinstance(given, list | tuple):
        return [to_json(item, domain) for item in given]
    if isinstance(given, float) and not math.isfinite(given):
        return None if math.isnan(given) and domain is not None and domain.nullable else json.dumps(given)
    return given if given is None or isinstance(given, str | int | float) else str(given)


def from_json(answer: Any, outermost: bool = True) -> Any:
    """JSON values as a plain output. Lists of numbers become arrays, and {"error": text} an exception.

    >>> from_json([[1, "Infinity"], [2, 3]]).tolist()
    [[1.0, inf], [2.0, 3.0]]
    """
    if isinstance(answer, str):
        return _SPECIAL.get(answer, answer)
    if isinstance(answer, dict):
        if outermost and list(answer) == ["error"] and isinstance(answer["error"], str):
            return Raised("error", answer["error"][:300])
        return {name: from_json(value, False) for name, value in answer.items()}
    if not isinstance(answer, list):
        return answer
    items = answer if set(map(type, answer)) == {float} else [from_json(item, False) for item in answer]
    kinds = set(map(type, items))
    exact = int not in kinds or all(abs(item) <= 2**53 for item in items if type(item) is int)
    if (kinds <= {int, float} and exact) or (kinds == {np.ndarray} and len({i.shape for i in items}) == 1):
        return np.array(items, float)
    return tuple(items)
