"""The options that describe a table."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from leakprint.cli.options import COUNT, stack
from leakprint.domains import Ball, Box, Categories, Dates, Domain, Table, Text
from leakprint.domains.csv_values import fold, number
from leakprint.domains.inferring import infer_columns
from leakprint.domains.reading import open_columns
from leakprint.errors import UsageError

_FORMS = (
    "NAME=box:LOW,HIGH[,DIM], NAME=integer:LOW,HIGH[,DIM], NAME=ball:RADIUS,DIM, NAME=categories:COUNT, "
    "NAME=categories:A,B,C, NAME=dates:FIRST,LAST[,ZONE], NAME=boolean or NAME=text"
)

table_options = stack(
    click.option(
        "--column",
        "columns",
        multiple=True,
        metavar="NAME=KIND:VALUES",
        help=f"A column of a table; repeat it for each. One of {_FORMS}. "
        "A kind such as nullable-integer may be missing. A table's files have a header.",
    ),
    click.option(
        "--like",
        type=click.Path(path_type=Path),
        help="Take the table from this CSV or Parquet file, and print it. A --column overrides its guess.",
    ),
    click.option("--nullable", is_flag=True, help="Any value may be missing."),
    click.option("--frame", type=click.Choice(["pandas", "polars"]), help="Pass a table as a data frame."),
    click.option("--examples", type=click.Path(path_type=Path), help="Public rows that attacks may plant."),
    click.option("--user", metavar="NAME", help="Add this id column, and protect all of a user's rows."),
    click.option("--max-rows-per-user", type=COUNT, help="A limit that the mechanism's caller guarantees."),
)


def table_domain(specs: tuple[str, ...], like: Path | None, user: str | None, **flags: bool) -> Table:
    """The table that --column and --like describe. The column of `user` is the task's to add."""
    stated: dict[str, Domain] = {}
    for spec in specs:
        name, _, rest = spec.partition("=")
        if name in stated:
            raise click.BadParameter(f"{name!r} is given twice.", param_hint="--column")
        try:
            column = _column(*rest.partition(":")[::2])
        except UsageError as error:
            raise click.BadParameter(f"in {spec!r}, {error}.", param_hint="--column") from None
        if not name or column is None:
            raise click.BadParameter(f"{spec!r} is not {_FORMS}.", param_hint="--column")
        stated[name] = column
    if like is None:
        return Table(stated, **flags)
    found, spelled = open_columns("--like", like), {fold(name): name for name in stated}
    names = [spelled.get(fold(name), name) for name in found if user is None or fold(name) != fold(user)]
    guessed = infer_columns(found, [name for name in names if name not in stated])
    table = Table({name: (guessed | stated)[name] for name in [*names, *stated]}, **flags)
    click.echo(table.code(), err=True)
    return table


def _column(kind: str, values: str) -> Domain | None:
    if kind.startswith("nullable-"):
        column = _column(kind.removeprefix("nullable-"), values)
        return column and replace(column, nullable=True)
    words = values.split(",") if values else []
    numbers = [number(word) for word in words]
    match kind, len(words), None not in numbers:
        case "box" | "integer", 2 | 3, True:
            return Box(*numbers, integer=kind == "integer")  # type: ignore[misc]
        case "ball", 2, True:
            return Ball(numbers[1], numbers[0])
        case "dates", 2 | 3, _:
            return Dates(*words)
        case "boolean", 0, _:
            return Categories([False, True])
        case "text", 0, _:
            return Text()
    return Categories(labels(values)) if kind == "categories" and values else None


def labels(text: str) -> Any:
    """A count, or labels with commas between them, quoted as in CSV.

    They are numbers if all of them are, and none is quoted or spelled as a code is: 02139, +44, 1_2.
    """
    if re.fullmatch(r"[1-9]\d{0,2}(,0\d\d)+", text):  # nobody spells the label 0 as 000
        return int(text.replace(",", ""))
    words = [word for line in csv.reader(text.splitlines(), skipinitialspace=True) for word in line]
    numbers = [number(word) for word in words]
    coded = any(re.match(r"\s*(-?0\d|\+|.*_)", word) for word in words) or len(set(numbers)) < len(set(words))
    if None in numbers or coded or '"' in text:
        return words
    return numbers[0] if len(numbers) == 1 else numbers
