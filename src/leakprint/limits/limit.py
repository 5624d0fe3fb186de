"""The answer to a question about limits, and how it is printed."""

import dataclasses
import math
import textwrap
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

from leakprint.claims import Claim
from leakprint.errors import real
from leakprint.text import round_down, round_up

Verdict = Literal["impossible", "open", "attained"]

DIGITS = 6
WORST_CASE = (
    "A floor holds for the worst input. It does not refute the accuracy that a mechanism has on one "
    "benchmark."
)
WAY_OUT = (
    "Rows that may lie anywhere need (epsilon, delta)-DP with delta above 0. If a known ball holds your "
    "rows, ask for the mean error instead."
)


@dataclass(frozen=True, kw_only=True, repr=False)
class Limit:
    """A proved floor on some quantity, such as rows or error, beside what a mechanism achieves.

    >>> from leakprint import DP, limits
    >>> limit = limits.counting(steps=2**20, claim=DP(1.0), error="mean-squared")
    >>> limit.floor, limit.source, limit.mechanism
    (13.5969, 'water-filling', 'LeastSquaresTree(arity=12)')
    >>> [limit.judge(error) for error in (10, 100, 2000)]
    ['impossible', 'open', 'attained']
    """

    problem: str
    parameters: Mapping[str, Any]
    claim: Claim | None
    """None if the claim's own parameter is the quantity."""
    quantity: str
    floors: Mapping[str, float]
    """What each argument proves, rounded down; infinite if it proves that no mechanism exists."""
    mechanisms: Mapping[str, float] = field(default_factory=dict)
    """What each reference mechanism achieves."""
    paper: float | None = None
    """The paper's own bound, or None if it has none here. `paper_status` says how far it can be trusted."""
    paper_status: str
    matrix_floor: float | None = None
    """For counting, the floor for matrix mechanisms with the best mechanism's law of noise, if it is one."""
    matrix_class: str = ""
    """Those mechanisms, in words."""
    comparisons: Mapping[str, float] = field(default_factory=dict)
    """Related figures, which `judge` ignores."""
    meaning: str
    relation: str
    conditions: str

    @property
    def source(self) -> str:
        """The argument that gives the floor, under its name in docs/theory/limits-proofs.md."""
        return max(self.floors, key=self.floors.__getitem__)

    @property
    def floor(self) -> float:
        """No mechanism that keeps the claim does with less. Infinite if none exists at all."""
        return self.floors[self.source]

    @property
    def possible(self) -> bool:
        """False if it is proved that no mechanism exists."""
        return self.floor < math.inf

    @property
    def mechanism(self) -> str | None:
        """The best reference mechanism, or None if none has a proved error here."""
        return min(self.mechanisms, key=self.mechanisms.__getitem__, default=None)

    @property
    def achieved(self) -> float | None:
        """What that mechanism achieves."""
        return min(self.mechanisms.values(), default=None)

    def judge(self, value: float) -> Verdict:
        """Call `value` "impossible" below the floor, "attained" from `achieved` upward, or else "open"."""
        value = real("value", value, at_least=0)
        if value < self.floor:
            return "impossible"
        return "attained" if self.achieved is not None and value >= self.achieved else "open"

    def to_dict(self) -> dict[str, Any]:
        """The attributes by name, fit for strict JSON: an infinite floor is None, with `possible` false."""
        names = ["floor", "source", "possible", "achieved", "mechanism"]
        body = {name: getattr(self, name) for name in names} | dataclasses.asdict(self)
        body["floor"] = self.floor if self.possible else None
        body["floors"] = {name: floor if floor < math.inf else None for name, floor in self.floors.items()}
        return body | {"caveat": WORST_CASE}

    @property
    def question(self) -> str:
        """The problem, its parameters and the claim, on one line."""
        given = [f"{name}={_exact(value)}" for name, value in self.parameters.items()]
        return f"{self.problem}: " + ", ".join(given + ([str(self.claim)] if self.claim else []))

    def __repr__(self) -> str:
        found = f"floor={self.floor}, source={self.source!r}, achieved={self.achieved}"
        return f"<Limit of {self.quantity} for {self.question}: {found}>"

    def __str__(self) -> str:
        proof = f"proved by the {self.source} argument"
        remarks = {0: "no argument rules anything out here", math.inf: f"no mechanism exists: {proof}"}
        rows = [("floor", _lower(self.floor), remarks.get(self.floor, proof))]
        if self.achieved is not None and self.matrix_floor:
            gap = self.achieved / self.matrix_floor
            apart = f"{gap - 1:.1%} above" if gap < 2 else f"{gap:,.1f} times"
            remark = f"for {self.matrix_class} only; what is achieved is {apart} it"
            rows.append(("matrix floor", _lower(self.matrix_floor), remark))
        if self.achieved is None:
            rows.append(("achieved", "-", "no reference mechanism has a proved error here"))
        else:
            rows.append(("achieved", _upper(self.achieved), f"by {self.mechanism}"))
        rows.append(("paper", "-" if self.paper is None else _lower(self.paper), self.paper_status))
        rows += [
            ("other floor", _lower(floor), f"the {name} argument")
            for name, floor in self.floors.items()
            if name != self.source
        ]
        rows += [
            ("also achieved", _upper(value), f"by {name}")
            for name, value in self.mechanisms.items()
            if name != self.mechanism
        ]
        rows += [
            ("compare", _lower(value), name)
            for name, value in self.comparisons.items()
            if name != f"floor for {self.matrix_class}"
        ]
        widths = [max(len(row[column]) for row in rows) for column in (0, 1)]
        table = [f"  {label:<{widths[0]}}  {value:>{widths[1]}}  {remark}" for label, value, remark in rows]
        notes = [
            f"Accuracy: {self.meaning}",
            f"Neighbours: {self.relation}",
            f"Conditions: {self.conditions}",
        ]
        if not self.possible:
            notes.insert(0, WAY_OUT)
        wrapped = [textwrap.fill(note, 100, subsequent_indent="  ") for note in [*notes, WORST_CASE]]
        return "\n".join([self.question, "", f"{self.quantity}:", *table, "", *wrapped])


def _exact(value: Any) -> str:
    if isinstance(value, int):
        return f"{value:,}"
    return f"{value:,.{DIGITS}g}" if isinstance(value, float) else str(value)


def _lower(value: float) -> str:
    if value == math.inf:
        return "infinite"
    return _exact(value if isinstance(value, int) else round_down(value, DIGITS))


def _upper(value: float) -> str:
    return _exact(value if isinstance(value, int) else round_up(value, DIGITS))
