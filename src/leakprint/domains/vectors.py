"""Rows of numbers: balls and boxes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.domains.base import LARGEST_WHOLE, Domain, Floats, Interval
from leakprint.errors import UsageError, flag, one_of, real, refuse, store, whole

# Rows stay this far inside a ball, so that no rounding in the mechanism (float32 too) puts them outside.
BALL_MARGIN = 1 - 2**-16
# A user's row that is this little too long was meant to be on the sphere: float32 rounds by 1e-7.
NORM_ROUNDING = 1e-6
MAX_DIM = 2**26
# Bounds are kept where squares and sums of many rows neither overflow nor underflow.
SMALLEST, LARGEST = 1e-100, 1e100


@dataclass(frozen=True)
class Ball(Domain):
    """Rows of `dim` numbers whose `norm` (1, 2 or infinity) is at most `radius`.

    >>> print(Ball(dim=1000))
    the L2 ball of radius 1 in 1,000 dimensions
    """

    dim: int
    radius: float = 1.0
    norm: float = 2

    def __post_init__(self) -> None:
        super().__post_init__()
        store(
            self,
            dim=whole("dim", self.dim, 1, MAX_DIM),
            radius=real("radius", self.radius, at_least=SMALLEST, at_most=LARGEST),
            norm=one_of("norm", self.norm, (1, 2, np.inf)),
        )

    @property
    def width(self) -> int:
        return self.dim

    @property
    def shape_norm(self) -> float:
        return self.norm

    def place(self, unit: Floats) -> Floats:
        return unit * (self.radius * BALL_MARGIN * (1 - 1e-7))  # so that rounding leaves it in `contains`

    def contains(self, rows: Floats) -> NDArray[np.bool_]:
        return self._norms(rows) <= self.radius * BALL_MARGIN

    def _clipped(self, rows: Floats, enforced: bool) -> Floats:
        rows = rows.clip(-1e150, 1e150)  # so that a norm does not overflow
        excess = self._norms(rows)[..., None] / self.corners[1, 0]
        return rows if enforced else rows / np.where(excess <= 1 + 1e-9, 1, excess)

    def present(self, rows: Floats) -> Any:
        return _whole_vectors(self, rows)

    def accept(self, name: str, given: Any) -> Floats:
        rows = super().accept(name, given)
        # Normalising leaves about half of a user's rows a rounding error outside; those are pulled in.
        excess = self._norms(rows) / self.radius
        barely = (excess > 1) & (excess < 1 + NORM_ROUNDING)
        rows[barely] *= (1 - 1e-14) / excess[barely, None]
        return rows

    def admits(self, rows: Floats) -> NDArray[np.bool_]:
        return self.allows(rows) | (self._norms(rows) <= self.radius)

    def _norms(self, rows: Floats) -> Floats:
        with np.errstate(over="ignore"):
            return np.linalg.norm(rows, self.norm, axis=-1)

    def __str__(self) -> str:
        dimensions = "1 dimension" if self.dim == 1 else f"{self.dim:,} dimensions"
        return f"the L{self.norm:g} ball of radius {self.radius:g} in {dimensions}"


@dataclass(frozen=True)
class Box(Interval):
    """Rows whose values lie from `low` to `high`: one bound for all columns, or one for each.

    With plain bounds and no `dim`, a row is one number and an input has shape (rows,). With `integer`
    the input holds int64, unless `nan` or `nullable` is set, which needs floats.

    >>> print(Box(0, 1), "and", Box([0, -5], [1, 5]))
    [0, 1] and [0, 1] x [-5, 5]
    """

    low: float | Sequence[float]
    high: float | Sequence[float]
    dim: int | None = None
    integer: bool = False

    def __post_init__(self) -> None:
        super().__post_init__()
        store(self, integer=flag("integer", self.integer))
        store(self, low=self._bound("low", self.low), high=self._bound("high", self.high))
        sizes = {len(bound) for bound in (self.low, self.high) if isinstance(bound, tuple)}
        if self.dim is not None:
            sizes.add(whole("dim", self.dim, 1, MAX_DIM))
        if len(sizes) > 1:
            raise UsageError(f"low, high and dim must agree on the number of columns, got {sorted(sizes)}")
        store(self, dim=sizes.pop() if sizes else None)
        widths = np.subtract(self.high, self.low)
        if widths.min() < 0 or widths.max() < SMALLEST:
            raise refuse("low", "below high", (self.low, self.high))

    def _bound(self, name: str, given: Any) -> float | tuple[float, ...]:
        if isinstance(given, list | tuple) or np.ndim(given) > 0:
            if len(given) == 0:
                raise refuse(name, "a number, or one number for each column", given)
            return tuple(self._number(name, value) for value in given)
        return self._number(name, given)

    def _number(self, name: str, value: Any) -> float:
        if self.integer:
            return whole(name, value, -(2**52), 2**52)
        return real(name, value, at_least=-LARGEST, at_most=LARGEST)

    @property
    def _ends(self) -> tuple[Any, Any]:
        return self.low, self.high

    @property
    def width(self) -> int:
        return self.dim or 1

    @property
    def discrete(self) -> NDArray[np.bool_]:
        return np.full(self.width, self.integer)

    def place(self, unit: Floats) -> Floats:
        low, high = self.bounds
        rows = low * ((1 - unit) / 2) + high * ((1 + unit) / 2)
        rows = np.where(np.abs(unit) <= 1, np.clip(rows, low, high), rows)
        return np.clip(np.rint(rows), -LARGEST_WHOLE, LARGEST_WHOLE) if self.integer else rows

    def contains(self, rows: Floats) -> NDArray[np.bool_]:
        low, high = self.bounds
        return np.asarray(((low <= rows) & (rows <= high)).all(axis=-1) & self._well_typed(rows))

    def allows(self, rows: Floats) -> NDArray[np.bool_]:
        return super().allows(rows) & self._well_typed(rows)

    def _well_typed(self, rows: Floats) -> NDArray[np.bool_] | bool:
        if not self.integer:
            return True
        return (((rows == np.rint(rows)) & (np.abs(rows) < 2.0**63)) | ~np.isfinite(rows)).all(axis=-1)

    def present(self, rows: Floats) -> Any:
        whole = self.integer and not self.nan and not self.nullable
        typed = rows.astype(np.int64) if whole else _whole_vectors(self, rows)
        return typed[..., 0] if self.dim is None else typed

    def typed(self, rows: Floats) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        values, nulls = super().typed(rows)
        if self.integer and self.nullable and not self.nan:
            values = np.nan_to_num(values).astype(np.int64)
        return values, nulls

    def __str__(self) -> str:
        kind = "the integers of " if self.integer else ""
        spans = [
            f"[{low:g}, {high:g}]" for low, high in zip(*(bound[:4] for bound in self.bounds), strict=True)
        ]
        if isinstance(self.low, tuple) or isinstance(self.high, tuple):
            return kind + " x ".join(spans) + (f" x ... ({self.dim:,} columns)" if self.width > 4 else "")
        return kind + spans[0] + ("" if self.dim is None else f"^{self.dim}")


def _whole_vectors(domain: Domain, rows: Floats) -> Floats:
    """A vector is missing as a whole, unless the mechanism says that it handles a lone NaN."""
    if domain.nullable and not domain.nan and domain.width > 1:
        return np.where(np.isnan(rows).any(axis=-1, keepdims=True), np.nan, rows)
    return rows
