"""What every domain provides."""

from abc import ABC, abstractmethod
from dataclasses import KW_ONLY, MISSING, dataclass, field, fields, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from leakprint.errors import UsageError, flag, refuse, store

Floats = NDArray[np.float64]

FLAGS = ("enforced", "nan", "nullable")
# Whole numbers are kept within this of 0, so that they fit in int64.
LARGEST_WHOLE = 2.0**62
# What an audit leaves out unless the flag in brackets is set.
OUTSIDE, NOT_FINITE, NULLS = (
    "rows outside the domain (enforced)",
    "NaN and infinity (nan)",
    "nulls (nullable)",
)


@dataclass(frozen=True)
class Domain(ABC):
    """A set of rows. Inside leakprint every row is `width` floats; `present` gives the mechanism's form.

    `enforced` says that the mechanism clips or rejects other values itself, so that they may be tried.
    `nan` says the same of NaN and the infinities. `nullable` says that a value may be missing, which inside
    leakprint is NaN too.
    """

    _: KW_ONLY
    enforced: bool = False
    nan: bool = False
    nullable: bool = False

    def __post_init__(self) -> None:
        store(self, **{name: flag(name, getattr(self, name)) for name in FLAGS})

    @property
    @abstractmethod
    def width(self) -> int:
        """The number of values in a row."""

    @property
    def shape_norm(self) -> float:
        """The norm whose unit ball `place` maps onto the domain."""
        return np.inf

    @property
    def has_zero(self) -> bool:
        """Whether a row of zeros can be presented, as zero-out neighbours need."""
        return True

    @property
    def labelled(self) -> NDArray[np.bool_]:
        """Which of a row's values stand for labels, whose order and distances mean nothing."""
        return np.zeros(self.width, bool)

    @property
    def discrete(self) -> NDArray[np.bool_]:
        """Which of a row's values are planted as whole numbers."""
        return self.labelled

    @abstractmethod
    def place(self, unit: Floats) -> Floats:
        """The rows at these positions of the unit ball. Positions beyond it give rows outside the domain."""

    @cached_property
    def corners(self) -> Floats:
        """The rows at the lowest and the highest corner of the cube around the unit ball."""
        return self.place(np.outer([-1.0, 1.0], np.ones(self.width)))

    @abstractmethod
    def contains(self, rows: Floats) -> NDArray[np.bool_]:
        """Which rows are inside, with no outward tolerance."""

    def allows(self, rows: Floats) -> NDArray[np.bool_]:
        """Which rows an audit may try: those inside, and others as far as the flags say."""
        finite = np.isfinite(rows)
        if finite.all():
            return self.contains(rows) | self.enforced
        rest = np.where(finite, rows, self.place(np.zeros(self.width)))
        return (self.contains(rest) | self.enforced) & (finite | self._allows_odd(rows)).all(axis=-1)

    def _allows_odd(self, rows: Floats) -> NDArray[np.bool_]:
        """Which values are not finite, and may be tried as they are."""
        return (~np.isfinite(rows) & self.nan) | (np.isnan(rows) & self.nullable)

    def nearest(self, rows: Floats, within: bool = False) -> Floats:
        """The rows nearest to these that may be tried, or that lie `within` the domain."""
        low, high = self.corners
        odd = self._allows_odd(rows) & (not within)
        usual = np.where(np.isfinite(rows), rows, np.where(rows < 0, low, high))
        usual = self._clipped(np.where(odd, 0, usual), self.enforced and not within)
        return np.where(odd, rows, usual) + 0.0

    def _clipped(self, rows: Floats, enforced: bool) -> Floats:
        """`nearest` for finite rows."""
        rows = np.where(self.discrete, np.rint(rows.clip(-LARGEST_WHOLE, LARGEST_WHOLE)), rows)
        beyond = np.where(self.labelled, 1, np.inf) if enforced else 0
        return rows.clip(self.corners[0] - beyond, self.corners[1] + beyond)

    def present(self, rows: Floats) -> Any:
        """Rows, or a stack of inputs, as the mechanism takes them."""
        return rows

    def typed(self, rows: Floats) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        """A column for a data frame: values of the type that they have without nulls, and which are null."""
        return self.present(rows), np.asarray(np.isnan(rows).any(axis=-1) & self.nullable)

    def accept(self, name: str, given: Any) -> Floats:
        """A user's rows in leakprint's form; the inverse of `present`."""
        try:
            rows = np.array(given, dtype=float)  # None becomes NaN
        except (TypeError, ValueError):
            raise refuse(name, "an array of numbers", given) from None
        if rows.ndim == 1 and self.width == 1:
            rows = rows[:, None]
        if rows.ndim != 2 or rows.shape[1] != self.width:
            raise UsageError(f"{name} must have shape (any, {self.width}), got {rows.shape}")
        return rows

    def including(self, name: str, given: Any) -> Self:
        """The same domain, made ready to `accept` these rows."""
        return self

    def admits(self, rows: Floats) -> NDArray[np.bool_]:
        """Which of a user's own rows may be part of every input."""
        return self.allows(rows)

    def untried(self) -> list[str]:
        """What an audit on this domain leaves out."""
        return [what for what, tried in self._coverage().items() if not tried]

    def _coverage(self) -> dict[str, bool]:
        """The unusual rows of this kind of domain, and whether each is tried."""
        return {OUTSIDE: self.enforced, NOT_FINITE: self.nan}

    def code(self) -> str:
        """Python that builds this domain, given `import leakprint as lp`."""
        flags = [f"{name}=True" for name in FLAGS if getattr(self, name)]
        return f"lp.{type(self).__name__}({', '.join([*self._arguments(), *flags])})"

    def _arguments(self) -> list[str]:
        given = [(each, getattr(self, each.name)) for each in fields(self) if each.init and each.repr]
        return [
            f"{each.name}=" * (each.default is not MISSING)
            + repr(list(value) if isinstance(value, tuple) else value)
            for each, value in given
            if each.name not in FLAGS and value != each.default
        ]


@dataclass(frozen=True)
class Interval(Domain):
    """Rows whose values lie between two ends.

    `Table.like` guesses the ends by rounding a sample's outward, which may pass those that the mechanism
    assumes, and so refute correct code. It therefore sets `sampled` to a range within the sample's, and an
    audit keeps to that unless the domain is `enforced`.
    """

    sampled: tuple[float, float] | None = field(default=None, kw_only=True, repr=False, compare=False)

    @property
    @abstractmethod
    def _ends(self) -> tuple[Any, Any]:
        """The two ends as they were stated, in leakprint's form."""

    @property
    def _narrowed(self) -> bool:
        return self.sampled is not None and not self.enforced

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """The least and the greatest value that is tried in each column."""
        ends = np.clip(self.sampled or (), *self._ends) if self._narrowed else self._ends
        low, high = (np.broadcast_to(np.array(end, float), self.width) for end in ends)
        return low, high

    def including(self, name: str, given: Any) -> Self:
        """The mechanism takes public rows, so they widen what is `sampled`."""
        if self.sampled is None:
            return self
        values = np.append(self.accept(name, given), self.sampled)
        values = values[np.isfinite(values)]
        return replace(self, sampled=(float(values.min()), float(values.max())))

    def untried(self) -> list[str]:
        return ["values beyond the sample's (state the bounds)"] * self._narrowed + super().untried()
