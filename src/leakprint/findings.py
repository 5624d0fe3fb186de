"""What an inspection found. docs/guides/inspection.md says how to read it."""

import linecache
import math
import os
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, Literal, Self

import numpy as np

from leakprint.claims import Claim
from leakprint.errors import UsageError
from leakprint.referee.layout import Inputs, Layout
from leakprint.report.page import fragment, page
from leakprint.report.sections import WIDTH, Row, Section, TextTable, Tone, as_text
from leakprint.resultfile import OwnTask, read_layout, read_parts, write_layout, write_parts
from leakprint.storage.files import StrPath, file_name, write_document
from leakprint.storage.typed import read_fields, read_value, write_fields
from leakprint.tasks.base import Task
from leakprint.text import counted

KIND, VERSION = "inspection", 1

Status = Literal["suspect", "nothing found", "cannot follow"]
Kind = Literal[
    "overspend", "bypass", "scale", "count", "reuse", "sensitivity", "unfollowed", "unseen", "blind"
]

# By status: the verdict, its tone, and what to do next.
_VERDICTS: dict[Status, tuple[str, Tone, str]] = {
    "suspect": (
        "SUSPECT: the noise does not seem to cover {}. Measured, not certified.",
        "unsure",
        "mend it; or if a later step hides the leak, name its function in allow",
    ),
    "nothing found": (
        "Nothing found: the noise covered {} on the pairs tried. That is no proof of privacy.",
        "passed",
        "audit it too, which assumes nothing of how the noise is drawn",
    ),
    "cannot follow": (
        "Cannot follow all of the mechanism's randomness. That says nothing for or against {}.",
        "unsure",
        "audit it, which needs only its outputs",
    ),
}
_BUDGET_HEAD = ("line", "distribution", "scale", "draws", "sensitivity", "share")
_BUDGET_CAPTION = (
    "Sensitivity is the most that a neighbour moved the values under a line's noise. A share, and its bar, "
    "is that line's loss over the claim. Gaussian shares add up in squares."
)


@dataclass(frozen=True)
class Frame:
    """A line of the mechanism's code, with its `source` if that could be read."""

    file: str
    line: int
    function: str
    source: str

    @classmethod
    def of(cls, frame: FrameType) -> Self:
        """The line that `frame` is at."""
        return cls.at(frame.f_code.co_filename, frame.f_lineno or 0, frame.f_code.co_name)

    @classmethod
    def at(cls, file: str, line: int, function: str = "") -> Self:
        """That line of that file."""
        return cls(file, line, function, linecache.getline(file, line).strip()[:200])

    @property
    def place(self) -> str:
        """The file's name and the line."""
        return f"{os.path.basename(self.file)}:{self.line}"

    def __str__(self) -> str:
        return f"{self.file}:{self.line}" + (f", in {self.function}" if self.function else "")


@dataclass(frozen=True)
class _Located:
    """Something with a call `stack`, innermost line first. It is empty where there is no line to name."""

    stack: tuple[Frame, ...]

    @property
    def file(self) -> str | None:
        """The file of the innermost line."""
        return self.stack[0].file if self.stack else None

    @property
    def line(self) -> int | None:
        """The number of the innermost line."""
        return self.stack[0].line if self.stack else None


@dataclass(frozen=True)
class Site(_Located):
    """A line that draws, and `draws`, how many numbers a call drew there.

    `sensitivity` is the most that a neighbour moved the values under its noise: in L2 norm for Gaussian
    noise, else in L1, and in scales if `scale` is not known. `share` is that loss over the claim. Both are
    None for draws that were only replayed. `declared` is the sensitivity that a library was given.
    """

    distribution: str
    scale: float | None
    draws: int
    sensitivity: float | None
    share: float | None
    declared: float | None = None

    def cells(self) -> list[str]:
        """Its row of the budget table."""
        measured = "" if self.sensitivity is None else f"{self.sensitivity:.4g}"
        measured += " scales" if measured and self.scale is None else ""
        return [
            " < ".join(frame.place for frame in self.stack[:3]),
            self.distribution,
            "" if self.scale is None else f"{self.scale:.4g}",
            f"{self.draws:,}",
            measured + ("" if self.declared is None else f" (declared {self.declared:.4g})"),
            "only replayed" if self.share is None else percent(self.share),
        ]


@dataclass(frozen=True)
class Finding(_Located):
    """Something wrong, or as a note, something that was discounted for the `reason` given.

    `loss` is measured in the claim's own parameter, on the inputs `pair`, and is no certified bound. With
    `guess`, several lines share the loss and the one named merely has most of it. A note that is `unresolved`
    keeps the inspection from passing.
    """

    kind: Kind
    message: str
    loss: float | None = None
    difference: str | None = None
    guess: bool = False
    reason: str | None = None
    unresolved: bool = False
    layout: Layout | None = field(default=None, repr=False, compare=False)
    pair: tuple[Any, Any] | None = field(default=None, repr=False, compare=False)

    def facts(self) -> dict[str, str]:
        """Its lines in a report."""
        facts: dict[str, str] = {self.kind: self.message}
        if self.reason is not None:  # a note accuses nobody, so its reason comes first
            facts = {"undecided" if self.unresolved else "discounted": self.reason, "seen": self.message}
        elif self.unresolved:
            facts = {"undecided": self.message}
        if self.stack:
            facts["at"] = f"{self.stack[0]}{' (a guess)' if self.guess else ''}"
            facts |= {"source": self.stack[0].source} if self.stack[0].source else {}
        if self.stack[1:]:
            facts["called by"] = " < ".join(frame.place for frame in self.stack[1:])
        return facts | ({} if self.difference is None else {"pair": self.difference})


@dataclass(frozen=True, repr=False)
class Inspection:
    """The outcome of `inspect`.

    `loss` is the largest that counted on any of the `pairs` tried, in the claim's own parameter.
    """

    task: Task | OwnTask
    claim: Claim
    findings: tuple[Finding, ...]
    notes: tuple[Finding, ...]
    sites: tuple[Site, ...]
    loss: float
    pairs: int
    calls: int
    seconds: float = field(compare=False)
    mechanism: str | None = field(default=None, compare=False)
    date: str | None = field(default=None, compare=False)
    versions: dict[str, str] = field(default_factory=dict, compare=False)

    def __bool__(self) -> bool:
        raise TypeError("an Inspection is neither true nor false; test report.status")

    @property
    def status(self) -> Status:
        """Only "nothing found" is a pass."""
        if self.findings:
            return "suspect"
        return "cannot follow" if any(note.unresolved for note in self.notes) else "nothing found"

    @property
    def verdict(self) -> str:
        """The outcome in a line."""
        return _VERDICTS[self.status][0].format(self.claim)

    def sections(self, alone: bool = True) -> list[Section]:
        """What its text and its page are made from. Unless it stands `alone`, an audit says the rest."""
        _, tone, advice = _VERDICTS[self.status]
        parts = [Section(self.verdict, tone=tone)]
        for noun, findings in (("Finding", self.findings), ("Note", self.notes)):
            for number, finding in enumerate(findings, 1):
                only = len(self.findings + self.notes) == 1 and self.status != "nothing found"
                parts.append(Section(None if only else f"{noun} {number}:", finding.facts()))
        effort = {"tried": f"{counted(self.pairs, 'pair')} in {counted(self.calls, 'call')}"}
        if self.loss:
            effort["measured"] = in_words(self.loss, self.claim)
        facts = {} if self.findings else effort
        if alone:
            facts = facts | {"next": advice, "task": task_in_words(self.task)}
        if facts:
            parts.append(Section("In all:" if parts[-1].title and not parts[-1].tone else None, facts))
        if self.sites:
            rows = [
                Row(site.cells(), site.stack[0].source if site.stack else "", site.share or 0)
                for site in self.sites
            ]
            parts.append(Section("Budget:", table=TextTable(_BUDGET_HEAD, rows), caption=_BUDGET_CAPTION))
        details = {"claim": str(self.claim), **effort, "time": f"{self.seconds:.1f} s"}
        if self.mechanism is not None:
            details["inspected"] = made_with(self.mechanism, self.date, self.versions)
        return parts + [Section("Details:", details, detail=True)] * alone

    def to_text(self, verbose: bool = False, width: int = WIDTH) -> str:
        """What `print` shows. `verbose` adds the time and the versions."""
        return as_text(self.sections(), verbose, width)

    def __repr__(self) -> str:
        return self.to_text()

    def to_dict(self) -> dict[str, Any]:
        """The report as JSON values, under its attributes' names."""
        fields = write_fields(self, skip=("task", "claim", "findings", "notes"))
        for name in ("findings", "notes"):
            fields[name] = [
                {"file": each.file, "line": each.line, **write_fields(each, skip=("layout", "pair"))}
                for each in getattr(self, name)
            ]
        return {"status": self.status, "task": str(self.task), "claim": str(self.claim), **fields}

    def to_document(self) -> dict[str, Any]:
        """All of it as JSON values, for `from_document`."""
        document = self.to_dict() | write_parts(self.task, self.claim, None)
        for data, each in zip(
            document["findings"] + document["notes"], self.findings + self.notes, strict=True
        ):
            data["layout"] = each.layout and write_layout(each.layout)
        return document

    @classmethod
    def from_document(cls, document: Any) -> Self:
        """The inverse of `to_document`. Call it under `reading`."""
        parts = read_parts(document)
        lists = {
            name: tuple(_read_finding(data, parts["task"]) for data in read_value(list, document[name], name))
            for name in ("findings", "notes")
        }
        report = read_fields(cls, document, task=parts["task"], claim=parts["claim"], **lists)
        if report.status != document["status"]:
            raise UsageError("its status does not follow from its findings")
        return report

    def save(self, path: StrPath) -> None:
        """Write the whole report as JSON, for `load` and `leakprint report`."""
        write_document(file_name("path", path), KIND, VERSION, self.to_document())

    def to_html(self) -> str:
        """The report as one page that needs no other file."""
        return page(self.sections())

    def _repr_html_(self) -> str:
        return fragment(self.sections())


def task_in_words(task: Task | OwnTask) -> str:
    """A task, and how its neighbours differ."""
    return f"{task}; {task.relation}"


def made_with(mechanism: str, date: str | None, versions: dict[str, str]) -> str:
    """What was tested, when, and with which versions."""
    return f"{mechanism} on {date}, with " + ", ".join(" ".join(pair) for pair in versions.items())


def inputs_of(task: Task, layout: Layout) -> tuple[Any, Any]:
    """The two inputs of a layout with one slot."""
    first, second = Inputs(task.space, layout, np.array([[False], [True]]))
    return first, second


def _read_finding(data: Any, task: Task | OwnTask) -> Finding:
    layout = None if data["layout"] is None else read_layout(data["layout"])
    if layout is None or isinstance(task, OwnTask):
        return read_fields(Finding, data, layout=layout, pair=None)
    if layout.count != 1 or task.space.steps(layout) != 1:
        raise UsageError("the inputs of a finding are not neighbours")
    return read_fields(Finding, data, layout=layout, pair=inputs_of(task, layout))


def percent(factor: float) -> str:
    """A share of the claim."""
    return f"{100 * factor:,.1f}%" if math.isfinite(factor) else "unbounded"


def is_factor(claim: Claim) -> bool:
    """Whether the claim's parameter is a factor on its whole curve, so that 1 is the claim."""
    return "factor" in claim.parameter


def in_words(loss: float, claim: Claim) -> str:
    """A loss, beside the claim."""
    if not math.isfinite(loss):
        return "an unbounded loss"
    if is_factor(claim):
        return f"a loss of {percent(loss)} of the claim"
    share = f", which is {percent(loss / claim.level)} of the claim" if claim.level else ""
    return f"{claim.parameter} {loss:.4g}{share}"
