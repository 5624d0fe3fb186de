"""What all mechanisms share: their public parameters, and the reading and clipping of input."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, ClassVar, ParamSpec, TypeVar

import numpy as np
from numpy.typing import ArrayLike

from leakprint.claims import Claim, check_basic_claim
from leakprint.domains import Floats
from leakprint.errors import UsageError, real, store, whole
from leakprint.mechanisms.noise import Source

# Rows are summed in blocks of this many, which bounds the rounding that `sum_slack` must cover.
_BLOCK = 4096
_MOST_ROWS = 10**9

P = ParamSpec("P")
T = TypeVar("T")


def ignore_underflow(function: Callable[P, T]) -> Callable[P, T]:
    """If the caller has told numpy to raise on underflow, one tiny value would show as an exception.

    numpy's own decorator cannot be nested before numpy 2.
    """

    @functools.wraps(function)
    def quiet(*arguments: P.args, **options: P.kwargs) -> T:
        with np.errstate(under="ignore"):
            return function(*arguments, **options)

    return quiet


@dataclass(frozen=True)
class Mechanism:
    """A frozen, callable mechanism. Its noise is seeded by the operating system unless `rng` is given."""

    rng: int | np.random.Generator | Source | None = field(
        default=None, kw_only=True, repr=False, compare=False
    )

    def __post_init__(self) -> None:
        # Kept in place of the seed, so that dataclasses.replace does not replay the noise.
        if not isinstance(self.rng, Source):
            store(self, rng=Source(self.rng))

    def _generator(self) -> np.random.Generator:
        assert isinstance(self.rng, Source)
        return self.rng.generator()

    def _check_size(self, name: str, value: int, most: int) -> None:
        """Sizes are limited only when a mechanism runs, so that its error can be had for any size."""
        if value > most:
            raise UsageError(f"{name} must be at most {most:,} to run {type(self).__name__}, got {value:,}")


@dataclass(frozen=True)
class RowMechanism(Mechanism):
    """A mechanism on an array (rows, dim). Neighbours differ in one row, and the shape is public."""

    rows: int
    dim: int
    claim: Claim
    neighbors: ClassVar[str] = "replace"
    _most_rows: ClassVar[int] = _MOST_ROWS

    def __post_init__(self) -> None:
        super().__post_init__()
        store(
            self,
            rows=whole("rows", self.rows),
            dim=whole("dim", self.dim),
            claim=check_basic_claim(self.claim),
        )

    def _read(self, data: ArrayLike) -> Floats:
        self._check_size("rows", self.rows, self._most_rows)
        values = as_floats("data", data)
        if values.shape != (self.rows, self.dim) and (self.dim != 1 or values.shape != (self.rows,)):
            raise UsageError(f"data must have shape {(self.rows, self.dim)}, got {values.shape}")
        return values.reshape(self.rows, self.dim)


def check_length(name: str, value: Any) -> float:
    """`value` as a radius or a diameter, whose square is far from overflow and underflow."""
    return real(name, value, at_least=1e-100, at_most=1e100)


def check_chance(value: Any) -> float:
    """`value` as the probability with which a stated bound may fail."""
    return real("chance", value, above=0, below=1)


def as_floats(name: str, data: ArrayLike) -> Floats:
    """`data` as doubles, perhaps without a copy. A missing or masked value is NaN, a huge one infinite."""
    try:
        values = np.asarray(_unmasked(data))
        if values.dtype == np.float64:
            return values
        with np.errstate(all="ignore"):
            if values.dtype == object:
                return np.vectorize(_as_float, otypes=[float])(values)
            return values.astype(np.float64, casting="same_kind")
    except (TypeError, ValueError):
        # The usual message would quote the data, which are private.
        raise UsageError(
            f"{name} must be an array of real numbers, got another {type(data).__name__}"
        ) from None


def _unmasked(data: Any) -> Any:
    """`data` with NaN for its masked entries. numpy would read what lies under the mask, or warn."""
    if isinstance(data, np.ma.MaskedArray):
        kind = float if data.dtype.kind in "biuf" else object
        with np.errstate(all="ignore"):
            return np.where(np.ma.getmaskarray(data), math.nan, np.ma.getdata(data).astype(kind))
    if isinstance(data, list | tuple) and not set(map(type, data)) <= {float, int, bool}:
        return [_unmasked(item) for item in data]
    return data


def _as_float(value: Any) -> float:
    try:
        return float(_unmasked(value))
    except TypeError:  # None, or a data frame's mark for a missing value
        return math.nan
    except OverflowError:
        return math.inf if value > 0 else -math.inf


def squared_norms(rows: Floats) -> Floats:
    """Each row's squared length: infinite on overflow, and never a warning."""
    return np.einsum("ij,ij->i", rows, rows)


def clip_factors(rows: Floats, radius: float) -> tuple[Floats, Floats]:
    """Finite rows, and the factor for each that takes it into the ball and then scales the ball to radius 1.

    A row that holds a NaN or an infinity counts as the origin. `rows` is never changed.
    """
    squares = squared_norms(rows)
    if not squares.max() < math.inf:
        rows, odd = rows.copy(), ~np.isfinite(squares)
        huge = np.where(np.isfinite(rows[odd]).all(axis=1, keepdims=True), rows[odd], 0.0)
        rows[odd] = huge / np.abs(huge).max(axis=1, keepdims=True, initial=1.0) * radius
        squares[odd] = squared_norms(rows[odd])
    return rows, 1 / np.maximum(np.sqrt(squares), radius)


def unit_rows(rows: Floats, radius: float) -> Floats:
    """A copy of `rows` clipped to the ball, in units of `radius`."""
    rows, factors = clip_factors(rows, radius)
    return rows * factors[:, None]


def sum_blocks(rows: Floats, total: Callable[[Floats], Floats]) -> Floats:
    """The sum of `total` over blocks of rows, taken in pairs to keep within `sum_slack`."""
    if len(rows) <= _BLOCK:
        return total(rows)
    half = len(rows) // 2
    return sum_blocks(rows[:half], total) + sum_blocks(rows[half:], total)


def sum_slack(rows: int, dim: int) -> float:
    """What float rounding can add to the sensitivity of `sum_blocks`, for clipped terms of length 1.

    A term passes through at most `depth` roundings of relative size 2^-53, on each of two neighbours,
    and the norms that clip the two differing rows through `dim` more. The bound is twice that.
    """
    depth = min(rows, _BLOCK) + 32
    return (min(rows, _MOST_ROWS) * depth + 2 * dim) * 2.0**-51
