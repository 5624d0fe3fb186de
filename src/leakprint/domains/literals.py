"""An input as Python source, in any form that a domain presents: a number, an array, columns or a frame."""

import ast
import math
import re
import textwrap
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The most values that are spelled out: two screens of them.
_MAX_VALUES = 2000
_LINE_WIDTH = 100
# The modules that are imported for code that names them.
_MODULES = ("copy", "dataclasses", "datetime", "decimal", "enum", "json", "pandas", "polars", "zoneinfo")


def with_imports(code: str) -> str:
    """`code` after the imports that it needs."""
    names = {node.id for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Name)}
    used = [f"import {name}\n" for name in _MODULES if name in names]
    return f"{''.join(used)}import numpy as np\n\n{code}"


def run(code: str) -> dict[str, Any]:
    """The names that some code defines. It is code that was written just now, and never comes from a file."""
    exec(with_imports(code), names := dict[str, Any]())
    return names


def assignment(name: str, data: Any) -> str | None:
    """Statements that set `name` to `data`, if there are short ones that are seen to give it exactly."""
    with suppress(Exception):  # a value may have any repr
        columns = by_column(data) or {}
        if hasattr(data, "schema"):  # polars, whose nulls and types numpy cannot hold
            columns = {key: np.fromiter(data[key].to_list(), object, len(data)) for key in columns}
        lines = [f"{name} = {'{}' if columns else _source(data)}"]
        lines += [f"{name}[{key!r}] = {_source(column)}" for key, column in columns.items()]
        lines += [f"{name} = {_frame(name, data)}"] if hasattr(data, "columns") else []
        code = "\n".join(map(_wrapped, lines))
        again = run(code)[name]
        if hasattr(data, "equals"):
            return code if again.equals(data) else None
        np.testing.assert_equal(again, data)
        return code
    return None


def by_column(data: Any) -> dict[Any, NDArray[Any]] | None:
    """The columns of a data frame or of a dict; None for any other input."""
    names = data if isinstance(data, dict) else getattr(data, "columns", ())
    return {name: np.asarray(data[name]) for name in names} or None


def run_starts(*arrays: NDArray[Any]) -> NDArray[np.intp]:
    """Where each run of equal rows starts."""
    new = np.arange(len(arrays[0])) == 0
    for array in arrays:
        # Objects such as pandas's NA cannot be compared, and NaN differs from itself.
        array = np.vectorize(repr, otypes=[object])(array) if array.dtype.kind == "O" else array
        changed = (array[1:] != array[:-1]) & ~((array[1:] != array[1:]) & (array[:-1] != array[:-1]))
        new[1:] |= changed.any(axis=tuple(range(1, array.ndim)))
    return np.flatnonzero(new)


def _frame(name: str, data: Any) -> str:
    """The frame that is like `data`, from the dict of columns in `name`."""
    if hasattr(data, "schema"):
        schema = ", ".join(
            f"{key!r}: polars.{kind!r}".replace("Array(", "Array(polars.")
            for key, kind in data.schema.items()
        )
        return f"polars.DataFrame({{key: list(column) for key, column in {name}.items()}}, {{{schema}}})"
    kinds = (
        f"{key!r}: pandas.CategoricalDtype({kind.categories.tolist()}, {kind.ordered})"
        if hasattr(kind, "categories")
        else f"{key!r}: {str(kind)!r}"
        for key, kind in data.dtypes.items()
    )
    return f"pandas.DataFrame({name}).astype({{{', '.join(kinds)}}})"


def _source(data: Any) -> str:
    if not isinstance(data, np.ndarray):
        return _literal(data)
    if data.dtype == int and data.ndim == 1 and len(data) > 3 and (np.diff(data) == 1).all():
        return f"np.arange({data[0]}, {data[-1] + 1})"
    if not data.size:
        return f"np.zeros({data.shape}, {data.dtype.str!r})"
    if data.dtype in (float, int, bool) or data.dtype.kind == "U":
        return text if (text := _nested(data, "{}")).startswith("np.") else f"np.array({text})"
    typed = f"np.array({{}}, {'object' if data.dtype == object else repr(data.dtype.str)})"
    if data.dtype == object and any(isinstance(cell, list | np.ndarray) for cell in data.flat):
        typed = "np.fromiter({}, object)"
    text = _nested(data.astype(str) if data.dtype.kind == "M" else data, typed)
    return text if text.startswith("np.") else typed.format(text)


def _nested(array: NDArray[Any], typed: str) -> str:
    """The rows in full or as runs of equal ones, whichever is shorter, and so on within each row."""
    starts = run_starts(array)
    if len(starts) * len(run_starts(array[starts].T)) ** (array.ndim > 1) > _MAX_VALUES:
        raise ValueError("too long")
    if array.ndim > 1:
        rows, axis = [_nested(row, typed) for row in array[starts]], ", axis=0"
    else:
        rows, axis = list(map(_literal, array[starts].tolist())), ""
    sizes, listed = np.diff(starts, append=len(array)), typed.format(f"[{', '.join(rows)}]")
    runs = f"np.repeat({listed}, {sizes.tolist()}{axis})"
    shorter = len(runs) < sizes @ [len(row) + 2 for row in rows]
    return runs if shorter else f"[{', '.join(np.repeat(rows, sizes))}]"


def _literal(value: Any) -> str:
    if isinstance(value, np.ndarray):  # a cell of a column of vectors
        return _source(value)
    if type(value).__name__ == "Timestamp":
        return f"pandas.Timestamp({value.isoformat()!r})"
    if isinstance(value, float) and not math.isfinite(value):
        return "np.nan" if math.isnan(value) else "np.inf" if value > 0 else "-np.inf"
    return "None" if repr(value) in ("<NA>", "NaT") else repr(value)


def _wrapped(line: str) -> str:
    """A long list of numbers over several lines. Strings stay on one, as a break could fall in them."""
    if re.search("['\"]", line.partition(" = ")[2]):
        return line
    return textwrap.fill(line, _LINE_WIDTH, subsequent_indent="    ", break_on_hyphens=False)
