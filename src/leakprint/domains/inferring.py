"""The domain that a column of data seems to have. It keeps no row, and no string of one person's."""

import datetime as dt
import decimal
import math
import re
import zoneinfo
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.domains.base import Domain, Floats
from leakprint.domains.categories import Categories, Text
from leakprint.domains.csv_values import CsvColumn
from leakprint.domains.dates import Dates
from leakprint.domains.reading import choose, open_columns, to_array
from leakprint.domains.vectors import NORM_ROUNDING, Ball, Box
from leakprint.errors import UsageError, refuse

# Strings are labels only if they are few, and few for the rows: the square of their number is at most
# `_LABELS_SQUARED_PER_ROW` times the rows. So 30 countries in 200 rows are labels, and 50 buyers are not.
_MAX_LABELS, _LABELS_SQUARED_PER_ROW = 64, 6
# Bounds are rounded outward to a power of ten of which the range spans this many or more. The months 1 to 12
# stay as they are, and 0.3 to 49.7 becomes 0 to 50.
_STEPS = 5
# An end that this many rows share is a limit of the data, not one person's value, and is kept as it is.
_SHARED = 10
# People are never labels, however few they are. These are the headers of their columns, in lower case and
# without separators: "buyer", "customer_id", "Last Name", "work e-mail", but not "product_name".
_PEOPLE = (
    "person|user|customer|client|buyer|seller|member|patient|doctor|employee|manager|student|teacher|owner|"
    "author|sender|recipient|driver|passenger|guest|visitor|donor|contact"
)
_PERSONAL_HEADER = re.compile(
    rf"name|.*(({_PEOPLE})(name|id)?|(first|last|full|given|family|sur|nick)name"
    r"|email|phone(number)?|address|ssn|iban|passport|password)"
)
_EMAIL = re.compile(r"\S@\S+\.\w")


def infer_columns(given: Any, names: Sequence[str] | None) -> dict[str, Domain]:
    """A domain for each column of any table, or for those with these `names`."""
    columns = open_columns("the table", given)
    if names is not None:
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise refuse("columns", "a list of the names of columns", names)
        columns = choose("the table", columns, names)
    return {name: _infer(name, column) for name, column in columns.items()}


def _infer(name: str, column: Any) -> Domain:
    try:
        values = column.guessed() if isinstance(column, CsvColumn) else to_array(column)
    except UsageError as error:
        raise UsageError(f"{error}. Mend column {name!r}, or state its domain yourself") from None
    if values.ndim not in (1, 2) or not len(values):
        raise UsageError(f"column {name!r} must hold some rows, got the shape {values.shape}")
    nulls = values != values
    if values.dtype == object:
        nulls |= np.equal(values, np.array(None))
    nulls = nulls.reshape(len(values), -1).any(axis=1)
    if nulls.all():
        return Text(nullable=True)
    domain = _domain(name, values[~nulls], getattr(column, "dtype", None), column)
    return replace(domain, nullable=bool(nulls.any()))


def _domain(name: str, values: NDArray[Any], dtype: Any, column: Any) -> Domain:
    kinds = set(map(type, values.ravel())) if values.dtype == object else {type(values.ravel()[0].item())}
    if values.dtype.kind == "M" or all(issubclass(kind, dt.date) for kind in kinds):
        return _dates(values, getattr(dtype, "time_zone", None))
    if values.ndim == 1 and kinds == {bool}:
        return Categories([False, True])
    if values.ndim == 1 and type(dtype).__name__ in ("Categorical", "Enum") and kinds <= {str, int}:
        native = getattr(column.to_native(), "dtype", None)
        order = getattr(native, "categories", ()) if getattr(native, "ordered", True) else ()
        return _labels(name, values, list(order) if hasattr(order, "__len__") else [], categorical=True)
    if values.dtype.kind != "m" and kinds <= {int, float, decimal.Decimal}:
        return _numbers(values.astype(float), integer=kinds == {int})
    if values.ndim == 1 and kinds == {str}:
        return _labels(name, values, [], categorical=False)
    raise UsageError(
        f"column {name!r} must hold numbers, booleans, strings, dates or vectors of one length, got "
        f"{' and '.join(sorted(kind.__name__ for kind in kinds))}. Convert it, or leave it out of columns"
    )


def _labels(name: str, values: NDArray[Any], order: list[Any], categorical: bool) -> Domain:
    counts = Counter(values.tolist())
    # The order of the rows must not show in that of the labels.
    labels = [label for label in order or sorted(counts) if counts[label] > 1]
    most = min(_MAX_LABELS, len(values) / 2, math.sqrt(_LABELS_SQUARED_PER_ROW * len(values)))
    if len(counts) > most or 2 * len(labels) < len(counts) or _is_personal(name, labels):
        return Text() if isinstance(values[0], str) else _numbers(values.astype(float), integer=True)
    kind: Any = "ordered" if order else categorical
    return Categories(labels, categorical=kind, abridged=len(labels) < len(counts))


def _is_personal(name: str, labels: list[Any]) -> bool:
    header = re.sub(r"[\W_]", "", name).lower()
    return bool(_PERSONAL_HEADER.fullmatch(header)) or any(_EMAIL.search(str(label)) for label in labels)


def _numbers(values: Floats, integer: bool) -> Domain:
    dim = values.shape[1] if values.ndim == 2 else None
    if dim and dim > 1 and not integer and abs(np.linalg.norm(values, axis=1).max() - 1) < NORM_ROUNDING:
        return Ball(dim)  # the rows were normalised, and a box's corners would be longer
    finite = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
    if integer and np.abs(finite).max() > 2**51:  # an id, whose size means nothing
        finite = np.array([0.0, 2.0**51])
    step = _step(finite, integer)
    low, high = _rounded(finite, step, math.floor, math.ceil)
    if low == high:
        high += 1 if integer else float(step)
    return Box(low, high, dim, integer, nan=not np.isfinite(values).all(), sampled=_within(finite, integer))


def _within(values: Floats, integer: bool) -> tuple[float, float] | None:
    """A round range inside that of `values`. None if there is none, as when a few rows share one value."""
    low, high = _rounded(values, _step(values, integer), math.ceil, math.floor)
    if len(values) >= 2 * _SHARED:
        # Under a long tail most rows lie within one step of an end. So the range also covers all but the
        # outermost rows, each half of them rounded by its own step.
        for half in np.array_split(np.sort(values)[_SHARED - 1 : 1 - _SHARED], 2):
            first, last = _rounded(half, _step(half, integer), math.ceil, math.floor)
            if first <= last:
                low, high = min(low, first), max(high, last)
    return (low, high) if low < high or (values == low).sum() >= _SHARED else None


def _step(values: Floats, integer: bool) -> decimal.Decimal:
    """The power of ten to which the ends of `values` are rounded."""
    exponent = math.floor(math.log10(float(np.ptp(values)) / _STEPS or abs(float(values[0])) or 1))
    return decimal.Decimal(10) ** (max(exponent, 0) if integer else exponent)


def _rounded(values: Floats, step: decimal.Decimal, *ways: Callable[[Any], int]) -> list[float]:
    """The least and the greatest of `values`, each rounded its own way unless many rows share it."""
    return [
        end if (values == end).sum() >= _SHARED else float(way(decimal.Decimal(repr(end)) / step) * step)
        for end, way in zip((float(values.min()), float(values.max())), ways, strict=True)
    ]


def _dates(values: NDArray[Any], zone: str | None) -> Dates:
    """From the start of the first month to the end of the last."""
    if values.dtype == object:
        if any(getattr(each, "tzinfo", None) for each in values):
            zone, values = "UTC", np.array([_in_utc(each) for each in values])
        values = values.astype("datetime64[us]")
    if zone is not None and zone not in zoneinfo.available_timezones():
        zone = "UTC"
    ends = [end.astype("datetime64[us]").item() for end in (values.min(), values.max())]
    if zone is not None and zone != "UTC":
        ends = [end.replace(tzinfo=dt.UTC).astimezone(zoneinfo.ZoneInfo(zone)) for end in ends]
    first, last = (np.datetime64(end.date(), "M") for end in ends)
    days = str(first.astype("datetime64[D]")), str((last + 1).astype("datetime64[D]") - 1)
    timed = (values != values.astype("datetime64[D]")).any()
    dates = Dates(days[0] + " 00:00" * bool(timed), days[1], zone)
    return replace(dates, sampled=_within(dates.accept("the table", values).ravel(), integer=True))


def _in_utc(time: Any) -> Any:
    return time.astimezone(dt.UTC).replace(tzinfo=None) if getattr(time, "tzinfo", None) else time
