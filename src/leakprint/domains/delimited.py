"""CSV files, split into columns of text."""

import csv
import io
import re
from collections.abc import Iterator
from typing import Any

import numpy as np

from leakprint.domains.base import Domain
from leakprint.domains.categories import Categories
from leakprint.domains.csv_values import CsvColumn
from leakprint.domains.dates import Dates
from leakprint.errors import UsageError
from leakprint.storage.files import read_text


def read_headed(name: str, path: Any) -> Iterator[tuple[str, CsvColumn]]:
    """The columns of a CSV file with a header. A first one with no name is an index, and is left out."""
    columns = _read(name, path, header=True)
    keys = [column.words.pop(0).strip() for column in columns]
    del columns[0].lines[0]
    if any(
        not key and any(map(str.strip, each.words)) for key, each in zip(keys[1:], columns[1:], strict=True)
    ):
        raise UsageError(
            f"{name} must start with a header that names every column, but {path} has {keys[:40]}"
        )
    named = [key for key in keys if key and not re.fullmatch(r"Unnamed: \d+", key)]
    if len(set(named)) < len(named):
        raise UsageError(
            f"{name} must have a header that names each column once, but {path} has {named[:40]}"
        )
    return ((key, column) for key, column in zip(keys, columns, strict=True) if key in named)


def read_bare(name: str, path: Any, domain: Domain) -> Any:
    """The rows of a CSV file that has no header, but for the one that pandas writes above an index."""
    columns = _read(name, path, header=False)
    first = [column.words[0].strip() for column in columns]
    numbered = [str(place) for place in range(domain.width)]
    if first == ["", *numbered]:
        columns = [column for _, column in read_headed(name, path)]
    elif first == numbered and (len(first) > 1 or any("." in word for word in columns[0].words)):
        raise UsageError(
            f"{name} must have no header, but {path} starts with {','.join(first[:4])}, as pandas writes "
            "one. Save it with header=False; or, if that line is a row, write its 0 as 0.0"
        )
    if isinstance(domain, Categories | Dates):
        if len(columns) > 1:
            raise UsageError(f"{name} must have one label on every line, but {path} has {len(columns)}")
        return columns[0].parsed(domain)
    return np.array([column.numbers(domain, header=False) for column in columns]).T


def _read(name: str, path: Any, header: bool) -> list[CsvColumn]:
    """The columns of a file. It has one line at least, and all that are not blank are as long."""
    text = read_text(path)
    first = re.sub(r'"[^"]*"', "", text.lstrip().partition("\n")[0].strip())
    delimiter = next((mark for mark in "\t;" if mark in first), ",")
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    try:
        lines = {line: words for words in reader for line in [reader.line_num]}
    except csv.Error as error:
        raise UsageError(
            f"{name} must be a CSV file, but line {reader.line_num} of {path} is not: {error}"
        ) from None
    filled = [line for line, words in lines.items() if "".join(words).strip()]
    # numpy.savetxt starts its header with "# ". A bare # would also drop a spreadsheet's #DIV/0!.
    while filled and not header and lines[filled[0]][0].startswith("# "):
        del filled[0]
    if not filled:
        raise UsageError(f"{name} must hold some rows, but {path} is empty")
    width, gap = len(lines[filled[0]]), 0
    if width == 1:  # pandas writes a lone missing value as "", and a spreadsheet as a blank line
        gap = next((line for line, words in lines.items() if not words and filled[0] < line < filled[-1]), 0)
        written = text.split("\n")
        filled = sorted({*filled, *(line for line in lines if written[line - 1] == '""')})
    while not header and width > 1 and not any("".join(lines[line][width - 1 :]).strip() for line in filled):
        width -= 1  # a separator at the end of each line
    for line in filled:
        if len(lines[line]) < width or "".join(lines[line][width:]).strip():
            raise UsageError(
                f"{name} must have {width} value(s) on every line, as on line {filled[0]}, "
                f"but line {line} of {path} has {len(lines[line])}"
            )
    words = ([lines[line][place] for line in filled] for place in range(width))
    return [CsvColumn(name, path, column, filled, delimiter != ",", gap) for column in words]
