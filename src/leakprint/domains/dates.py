"""Rows that are days, or moments in time."""

import datetime as dt
import zoneinfo
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.domains.base import NULLS, OUTSIDE, Floats, Interval
from leakprint.errors import refuse, store

_EPOCH = dt.datetime(1970, 1, 1)
_DAY = 86_400
# What `enforced` tries stays within the years 1678 to 2261, which every library's timestamps can hold.
_EARLIEST, _LATEST = -292 * 365 * _DAY, 291 * 365 * _DAY
_ALLOWED = "a date or a time, such as '2024-01-31' or '2024-01-31 23:59:59'"


@dataclass(frozen=True)
class Dates(Interval):
    """Days from `first` to `last`, or moments if either has a time of day. Both are ISO text or date objects.

    An input is an array of datetime64[D], or of datetime64[us] for moments. With a time `zone` such as
    "Europe/Oslo", the ends are local times, a data frame's column has that zone, and an array is in UTC.
    Inside leakprint a row is the days, or the seconds, since 1970.

    >>> print(Dates("2024-01-01", "2024-12-31"))
    the days from 2024-01-01 to 2024-12-31
    """

    first: Any
    last: Any
    zone: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        first, last = moment("first", self.first), moment("last", self.last)
        if self.zone is None and any(getattr(end, "tzinfo", None) for end in (first, last)):
            store(self, zone="UTC")
        if self.zone is not None or type(first) is not type(last):
            first, last = _with_time(first, dt.time.min), _with_time(last, dt.time(23, 59, 59))
        store(self, first=first.isoformat(), last=last.isoformat())
        low, high = self._ends
        if low >= high:
            raise refuse("first", "before last", (self.first, self.last))

    @property
    def timed(self) -> bool:
        """Whether rows are moments, not days."""
        return "T" in self.first

    @property
    def _unit(self) -> int:
        return 1 if self.timed else _DAY

    @cached_property
    def _ends(self) -> tuple[float, float]:
        return self._number("first", self.first), self._number("last", self.last)

    def _number(self, name: str, given: Any) -> float:
        time = _with_time(moment(name, given), dt.time.min)
        if self.zone is None:
            return (time.replace(tzinfo=None) - _EPOCH).total_seconds() / self._unit
        try:
            zone = dt.UTC if self.zone == "UTC" else zoneinfo.ZoneInfo(self.zone)
        except (KeyError, OSError, TypeError, ValueError):
            raise refuse("zone", "the name of a time zone, such as 'Europe/Oslo'", self.zone) from None
        # numpy's times have no zone, and are in UTC.
        return time.replace(
            tzinfo=time.tzinfo or (dt.UTC if isinstance(given, np.datetime64) else zone)
        ).timestamp()

    @property
    def width(self) -> int:
        return 1

    @property
    def has_zero(self) -> bool:
        return False

    @property
    def discrete(self) -> NDArray[np.bool_]:
        return np.ones(1, bool)

    @property
    def _limits(self) -> tuple[float, float]:
        return min(self._ends[0], _EARLIEST // self._unit), max(self._ends[1], _LATEST // self._unit)

    def place(self, unit: Floats) -> Floats:
        low, high = self.bounds
        rows = np.rint(low + (high - low) * (unit + 1) / 2)
        return np.where(np.abs(unit) <= 1, rows.clip(low, high), rows.clip(*self._limits))

    def contains(self, rows: Floats) -> NDArray[np.bool_]:
        return self._between(rows, *self.bounds)

    def allows(self, rows: Floats) -> NDArray[np.bool_]:
        ends = self._limits if self.enforced else self.bounds
        return self._between(rows, *ends) | self._allows_odd(rows).all(axis=-1)

    def _between(self, rows: Floats, low: Any, high: Any) -> NDArray[np.bool_]:
        return ((low <= rows) & (rows <= high) & (self.timed | (rows == np.rint(rows)))).all(axis=-1)

    def _allows_odd(self, rows: Floats) -> NDArray[np.bool_]:
        return np.isnan(rows) & (self.nan or self.nullable)

    def _clipped(self, rows: Floats, enforced: bool) -> Floats:
        return np.rint(rows).clip(*(self._limits if enforced else self.bounds))

    def present(self, rows: Floats) -> Any:
        nulls = np.isnan(rows[..., 0])
        numbers = np.where(nulls, 0, rows[..., 0])
        whole = np.floor(numbers).astype(np.int64)
        if self.timed:
            whole = whole * 10**6 + np.rint((numbers - whole) * 1e6).astype(np.int64)
        times = whole.astype("datetime64[us]" if self.timed else "datetime64[D]")
        times[nulls] = np.datetime64("NaT")
        return times

    def typed(self, rows: Floats) -> tuple[NDArray[Any], NDArray[np.bool_]]:
        return self.present(rows), np.isnan(rows[..., 0])

    def accept(self, name: str, given: Any) -> Floats:
        times = np.asarray(given) if hasattr(given, "dtype") else np.array(given, object)
        if times.ndim != 1:
            raise refuse(name, "a list of dates", given)
        if times.dtype.kind == "M":
            seconds = (times.astype("datetime64[us]") - np.datetime64(_EPOCH)) / np.timedelta64(1, "s")
            return seconds[:, None] / self._unit
        numbers = [np.nan if each is None or each != each else self._number(name, each) for each in times]
        return np.array(numbers, float)[:, None]

    def _coverage(self) -> dict[str, bool]:
        return {OUTSIDE: self.enforced, NULLS: self.nullable or self.nan}

    def __str__(self) -> str:
        first, last, zone = self.first, self.last, self.zone
        if self._narrowed:
            first, last = np.datetime_as_string(self.present(self.corners), "s" if self.timed else "D")
            zone = zone and "UTC"
        return f"the {'times' if self.timed else 'days'} from {first} to {last}" + f" in {zone}" * bool(zone)


def moment(name: str, given: Any) -> dt.date:
    """ISO text, or any library's date or time, as Python's own."""
    try:
        text = str(given).strip() if isinstance(given, str | np.datetime64) else given.isoformat()
        return (dt.date if len(text) <= len("2024-01-31") else dt.datetime).fromisoformat(text)
    except (AttributeError, ValueError):
        raise refuse(name, _ALLOWED, given) from None


def _with_time(day: dt.date, time: dt.time) -> dt.datetime:
    return day if isinstance(day, dt.datetime) else dt.datetime.combine(day, time)
