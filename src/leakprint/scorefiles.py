"""Canaries' scores and inclusions, from .npy and CSV files."""

import re
from pathlib import Path
from typing import Any

import numpy as np

from leakprint.domains import Box, Categories, Domain
from leakprint.domains.csv_values import number
from leakprint.domains.reading import is_path, open_columns, read_rows
from leakprint.errors import UsageError, refuse
from leakprint.storage.files import read_text

# What each column holds, and the names that a header may give it.
_DOMAINS: dict[str, Domain] = {"scores": Box(0, 1, nan=True), "included": Categories([False, True])}
_NAMES = {"scores": r"scores?|loss(es)?", "included": r"included?|(is_?)?member(ship)?|in|in_train|held_in"}
# Words that are values, and so make no header.
_VALUES = {"", "true", "false", "nan", "na"}


def read_scores(scores: Any, included: Any) -> tuple[Any, Any]:
    """`scores` and `included`, with each path read. With no `included`, one file has both."""
    if included is not None:
        return read_column("scores", scores), read_column("included", included)
    if not is_path(scores):
        raise refuse("included", "given, unless scores is a file that has both columns", included)
    if _has_header(scores):
        return read_column("scores", scores), read_column("included", scores, alone=False)
    table = np.asarray(read_rows("scores", scores, Box(0, 1, dim=3, nan=True)))
    binary = np.isin(table, (0, 1)).all(axis=0) if table.shape[1:] == (2,) else np.zeros(1, bool)
    if binary.sum() != 1:
        raise UsageError(
            f"{scores} must have a column of scores and one of 0s and 1s, or a header that names them "
            f"score and included; got an array of shape {table.shape}"
        )
    return table[:, binary.argmin()], table[:, binary.argmax()]


def read_column(name: str, given: Any, alone: bool = True) -> Any:
    """The column "scores" or "included", if `given` is a path. One `alone` in its file has any name."""
    if not is_path(given):
        return given
    if not _has_header(given):
        return np.squeeze(read_rows(name, given, _DOMAINS[name]))
    columns = open_columns(name, given)
    named = [key for key in columns if re.fullmatch(_NAMES[name], key.strip(), re.IGNORECASE)]
    chosen = named or (list(columns) if alone else [])
    if len(chosen) != 1:
        wanted = name.removesuffix("s")
        raise UsageError(f"{given} must have one column named {wanted}, but has {list(columns)[:40]}")
    return columns[chosen[0]].parsed(_DOMAINS[name])


def _has_header(path: Any) -> bool:
    if Path(path).suffix.lower() == ".npy":
        return False
    first = read_text(path).lstrip().partition("\n")[0]
    words = [word.strip().strip('"') for word in re.split(r"[,;\t]", first)]
    return not first.startswith("# ") and any(number(w) is None and w.lower() not in _VALUES for w in words)
