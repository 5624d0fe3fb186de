"""A user's own rows, from a data frame, a dict of columns or a file, as arrays."""

import os
from collections.abc import Collection, Mapping
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.domains.base import Domain
from leakprint.domains.csv_values import CsvColumn, fold
from leakprint.domains.delimited import read_bare, read_headed
from leakprint.errors import UsageError, refuse

# Any of these reads Parquet.
_PARQUET_READERS = ("pyarrow", "polars")


def is_path(given: Any) -> bool:
    """Whether `given` names a file."""
    return isinstance(given, str | os.PathLike)


def read_rows(name: str, path: Any, domain: Domain) -> Any:
    """The rows of a domain that is no table, from a .npy file or a CSV file with no header."""
    if Path(path).suffix.lower() != ".npy":
        return read_bare(name, path, domain)
    try:
        return np.load(path, allow_pickle=False)
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, EOFError) as error:
        raise UsageError(f"{name} must be an array of numbers, but {path} is not: {error}") from None


def open_columns(name: str, given: Any) -> dict[str, Any]:
    """The columns of any table by name, unconverted: a frame's series, a dict's values or `CsvColumn`."""
    if is_path(given):
        if Path(given).suffix.lower() not in (".parquet", ".pq"):
            return dict(read_headed(name, given))
        given = _read_parquet(name, given)
    if isinstance(given, Mapping):
        return {str(key): column for key, column in given.items()}
    if (frame := as_frame(given)) is None:
        raise refuse(name, "a data frame, a dict of columns, or the path of a CSV or Parquet file", given)
    return {str(key): frame.get_column(key) for key in frame.columns}


def as_frame(given: Any) -> Any:
    """Any library's data frame as one of narwhals, or None if it is something else."""
    if isinstance(given, Mapping | np.ndarray | list | tuple | float | int | str):
        return None
    import narwhals.stable.v2 as nw

    try:
        frame = nw.from_native(given, pass_through=True)
    except nw.exceptions.DuplicateError as error:
        raise UsageError(f"a data frame must name each column once: {error}") from None
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return frame if isinstance(frame, nw.DataFrame) else None


def _read_parquet(name: str, path: Any) -> Any:
    import narwhals.stable.v2 as nw

    backend: Any = next(filter(find_spec, _PARQUET_READERS), None)
    if backend is None:
        raise UsageError(f"reading {path} needs {' or '.join(_PARQUET_READERS)}, and neither is installed")
    try:
        with open(path, "rb") as file:  # or the reader would take some names for addresses or patterns
            frame = nw.read_parquet(file, backend=backend)
    except Exception as error:
        cause = getattr(error, "strerror", None) or error
        raise UsageError(f"{name} must be a Parquet file, but {path} cannot be read: {cause}") from None
    return frame.drop([key for key in frame.columns if key.startswith("__index_level_")])  # pandas' index


def choose(name: str, columns: Mapping[str, Any], wanted: Collection[str]) -> dict[str, Any]:
    """The `wanted` columns. One may be spelled in another case, and the rest are left out."""
    chosen = {}
    for key in wanted:
        alike = [key] if key in columns else [each for each in columns if fold(each) == fold(key)]
        if len(alike) != 1:
            cause = f"has no {key!r}" if not alike else f"has several like {key!r}"
            raise UsageError(
                f"{name} must have the columns {list(wanted)}, but {cause} among {list(columns)[:40]}"
            )
        chosen[key] = columns[alike[0]]
    return chosen


def read_columns(name: str, given: Any, wanted: Mapping[str, Domain]) -> dict[str, Any]:
    """The `wanted` columns of any table, each as its domain accepts it."""
    chosen = choose(name, open_columns(name, given), wanted)
    return {
        key: column.parsed(wanted[key]) if isinstance(column, CsvColumn) else to_array(column)
        for key, column in chosen.items()
    }


def to_array(column: Any) -> NDArray[Any]:
    """Any library's column as an array, with NaN, NaT or None for a null. Times with a zone are in UTC."""
    if isinstance(column, np.ndarray) and column.dtype != object:
        return column
    if isinstance(column, list | tuple | range | np.ndarray):
        return _from_items(list(column))
    import narwhals.stable.v2 as nw

    series = nw.from_native(column, series_only=True, pass_through=True)
    if not isinstance(series, nw.Series):
        return np.asarray(column)
    if series.dtype in (nw.Date, nw.Datetime):
        if getattr(series.dtype, "time_zone", None):
            series = series.dt.convert_time_zone("UTC").dt.replace_time_zone(None)
        return np.asarray(series.to_numpy(), "datetime64[D]" if series.dtype == nw.Date else "datetime64[us]")
    nulls = series.is_null().to_numpy()
    if series.dtype.is_float() or series.dtype.is_decimal():
        return np.asarray(series.cast(nw.Float64).to_numpy(), float)
    if series.dtype.is_integer() and not nulls.any():
        return np.asarray(series.to_numpy())
    return _from_items([None if null else item for item, null in zip(series.to_list(), nulls, strict=True)])


def _from_items(items: list[Any]) -> NDArray[Any]:
    """Python's values as objects, or as a matrix if they are vectors of one length."""
    lengths = {
        len(item) if isinstance(item, list | tuple | np.ndarray) else None
        for item in items
        if item is not None
    }
    if len(lengths) == 1 and (length := lengths.pop()) is not None:
        return np.array([[np.nan] * length if item is None else item for item in items])
    plain = (item.item() if isinstance(item, np.number | np.bool_ | np.str_) else item for item in items)
    return np.fromiter(plain, object, len(items))
