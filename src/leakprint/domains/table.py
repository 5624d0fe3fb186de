"""Rows with named columns."""

import sys
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from leakprint.domains.base import FLAGS, Domain, Floats
from leakprint.domains.categories import Categories
from leakprint.domains.inferring import infer_columns
from leakprint.domains.reading import is_path, read_columns, read_rows
from leakprint.domains.vectors import Ball
from leakprint.errors import UsageError, refuse, store

MAX_COLUMNS = 4096
_SHOWN_COLUMNS = 6


@dataclass(frozen=True)
class Table(Domain):
    """Rows with named `columns`, each a domain of its own. An input is a dict of arrays, or a data frame.

    A `Ball`, or a `Box` with a `dim`, is a column of vectors. `enforced`, `nan` and `nullable` apply to every
    column; to apply them to one, set them on its own domain.

    >>> from leakprint import Box
    >>> print(Table({"city": Categories(["Oslo", "Lima"]), "age": Box(0, 120, integer=True)}))
    the table (city: {'Oslo', 'Lima'}; age: the integers of [0, 120])
    """

    columns: Mapping[str, Domain]

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.columns, Mapping) or not 1 <= len(self.columns) <= MAX_COLUMNS:
            raise refuse("columns", f"a mapping of 1 to {MAX_COLUMNS:,} names to domains", self.columns)
        for name, column in self.columns.items():
            if not isinstance(name, str):
                raise refuse("a column's name", "a string", name)
            if not isinstance(column, Domain) or isinstance(column, Table):
                raise refuse(f"column {name!r}", "a Box, a Ball, Categories, Dates or Text", column)
        store(self, columns={name: self._flagged(column) for name, column in self.columns.items()})

    def _flagged(self, column: Domain) -> Domain:
        flags: dict[str, Any] = {name: True for name in FLAGS if getattr(self, name)}
        if isinstance(column, Categories) and column.boolean:  # there is no third boolean to try
            flags.pop("enforced", None)
        return replace(column, **flags) if flags else column

    @classmethod
    def like(cls, frame_or_path: Any, columns: Sequence[str] | None = None) -> Self:
        """The table of a data frame, a dict of columns or a CSV or Parquet file, or some `columns` of it.

        It is a guess, so it is printed to standard error as code to check. It keeps no rows: bounds are
        rounded outward, a label that one row alone has is left out, and a column of people or of many
        distinct strings becomes `Text`. Until you state a column's bounds, an audit stays within the
        sample's, since wider ones may not be those that the mechanism assumes.

        >>> table = Table.like({"name": ["Ada", "Bo", "Cy", "Di"], "paid": [3.2, 47.9, 12.5, None]})
        >>> print(table.columns["name"], "and", table.columns["paid"].code())
        any text and lp.Box(3.0, 48.0, nullable=True)
        """
        table = cls(infer_columns(frame_or_path, columns))
        print(table.code(), file=sys.stderr)
        return table

    def __hash__(self) -> int:
        return hash(frozenset(self.columns.items()))

    @cached_property
    def spans(self) -> dict[str, slice]:
        """Where each column's values are in a row."""
        ends = pairwise(accumulate((column.width for column in self.columns.values()), initial=0))
        return {name: slice(*pair) for name, pair in zip(self.columns, ends, strict=True)}

    @cached_property
    def width(self) -> int:
        return sum(column.width for column in self.columns.values())

    @property
    def has_zero(self) -> bool:
        return all(column.has_zero for column in self.columns.values())

    @cached_property
    def labelled(self) -> NDArray[np.bool_]:
        return np.concatenate([column.labelled for column in self.columns.values()])

    @cached_property
    def discrete(self) -> NDArray[np.bool_]:
        return np.concatenate([column.discrete for column in self.columns.values()])

    def split(self, rows: Floats) -> Iterator[tuple[Domain, Floats]]:
        """Each column, with its values in these rows."""
        return ((column, rows[..., self.spans[name]]) for name, column in self.columns.items())

    def place(self, unit: Floats) -> Floats:
        parts = [
            column.place(_onto_ball(part, column.norm) if isinstance(column, Ball) else part)
            for column, part in self.split(unit)
        ]
        return np.concatenate(parts, axis=-1)

    def contains(self, rows: Floats) -> NDArray[np.bool_]:
        return np.logical_and.reduce([column.contains(part) for column, part in self.split(rows)])

    def allows(self, rows: Floats) -> NDArray[np.bool_]:
        return np.logical_and.reduce([column.allows(part) for column, part in self.split(rows)])

    def admits(self, rows: Floats) -> NDArray[np.bool_]:
        return np.logical_and.reduce([column.admits(part) for column, part in self.split(rows)])

    def nearest(self, rows: Floats, within: bool = False) -> Floats:
        return np.concatenate([column.nearest(part, within) for column, part in self.split(rows)], axis=-1)

    def present(self, rows: Floats) -> dict[str, Any]:
        arrays = (np.ascontiguousarray(column.present(part)) for column, part in self.split(rows))
        return dict(zip(self.columns, arrays, strict=True))

    def including(self, name: str, given: Any) -> Self:
        columns = {key: each.including(f"{name}[{key!r}]", given[key]) for key, each in self.columns.items()}
        return replace(self, columns=columns)

    def accept(self, name: str, given: Any) -> Floats:
        given = read_columns(name, given, self.columns)
        parts = [column.accept(f"{name}[{key!r}]", given[key]) for key, column in self.columns.items()]
        if len(lengths := {len(part) for part in parts}) > 1:
            raise UsageError(f"{name} must have columns of one length, got {sorted(lengths)}")
        return np.concatenate(parts, axis=1)

    def untried(self) -> list[str]:
        where: dict[str, list[str]] = {}
        for name, column in self.columns.items():
            for what in column.untried():
                where.setdefault(what, []).append(name)
        return [
            what if len(names) == len(self.columns) else f"{what} in {', '.join(names)}"
            for what, names in where.items()
        ]

    def _arguments(self) -> list[str]:
        return [
            "{\n" + "".join(f"    {name!r}: {each.code()},\n" for name, each in self.columns.items()) + "}"
        ]

    def __str__(self) -> str:
        parts = [f"{name}: {each}" for name, each in self.columns.items()]
        if len(parts) > _SHOWN_COLUMNS:
            parts[_SHOWN_COLUMNS:] = [f"{len(parts) - _SHOWN_COLUMNS:,} more"]
        return f"the table ({'; '.join(parts)})"


def take_rows(name: str, given: Any, domain: Domain) -> tuple[Domain, Floats]:
    """A user's own rows, from a file too, and `domain` as it must be to hold them."""
    if isinstance(domain, Table):
        given = read_columns(name, given, domain.columns)
    elif is_path(given):
        given = read_rows(name, given, domain)
    domain = domain.including(name, given)
    rows = domain.accept(name, given)
    if not (admitted := domain.admits(rows)).all():
        row, where = int(admitted.argmin()), ""
        if isinstance(domain, Table):
            parts = zip(domain.columns, domain.split(rows[row : row + 1]), strict=True)
            where = next(
                f": its {key!r} is not in {each}" for key, (each, part) in parts if not each.admits(part)[0]
            )
        hint = " (a missing value needs nullable)" * bool(np.isnan(rows[row]).any())
        raise UsageError(f"{name} must lie in {domain}, but its row {row} does not{where}{hint}")
    return domain, rows


def _onto_ball(cube: Floats, norm: float) -> Floats:
    """Points of the cube, drawn in so that its surface lands on that of the unit ball."""
    lengths = np.linalg.norm(cube, norm, axis=-1, keepdims=True)
    return cube * (np.abs(cube).max(axis=-1, keepdims=True) / np.maximum(lengths, 1e-300))
