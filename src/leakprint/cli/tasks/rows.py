"""The options that all tasks on rows share."""

from pathlib import Path
from typing import Any

import click

from leakprint.cli.options import COUNT, THOUSANDS, stack
from leakprint.domains import Ball, Box, Domain
from leakprint.neighbors import RELATIONS

NORM = click.Choice(["1", "2", "inf"])


def _bound(text: str) -> str:
    """An end of --box, checked as it is parsed: if one is left out, the next option takes its place."""
    try:
        _numbers(text)
    except ValueError:
        raise ValueError(f"LOW and HIGH are numbers, or lists such as 0,-5; got {text!r}.") from None
    return text


def _numbers(text: str) -> float | list[float]:
    return [float(part) for part in text.split(",")] if "," in text else float(text)


flag_options = stack(
    click.option("--enforced", is_flag=True, help="The mechanism clips or rejects other rows, so try them."),
    click.option("--nan", is_flag=True, help="The mechanism handles NaN and infinity, so try them."),
)
domain_options = stack(
    click.option("--dim", type=COUNT, help="Values in a row. Without it, a row of --box is one number."),
    click.option("--ball", type=float, metavar="RADIUS", help="Rows lie in this ball."),
    click.option("--norm", type=NORM, help="The ball's norm.  [default: 2]"),
    click.option(
        "--box", nargs=2, type=_bound, metavar="LOW HIGH", help="Rows lie in this box; per column: 0,-5 1,5."
    ),
    click.option("--integer", is_flag=True, help="The box holds integers."),
    flag_options,
)
size_options = stack(
    click.option("--rows", type=COUNT, required=True, help="Rows in an input; the most, under add-remove."),
    click.option("--neighbors", type=click.Choice(list(RELATIONS)), required=True, help="What is protected."),
    click.option("--min-rows", type=COUNT, help="The fewest rows, under add-remove."),
    click.option("--background", type=click.Path(path_type=Path), help="Public rows: .npy, CSV or Parquet."),
)
row_options = stack(size_options, domain_options)


def vector_domain(
    dim: int | None, ball: float | None, norm: str | None, box: tuple[str, str] | None, **flags: Any
) -> Domain:
    """The ball or box that the options describe. `flags` are `integer` and those of any domain."""
    if (ball is None) == (box is None):
        raise click.UsageError("State one domain: --ball RADIUS or --box LOW HIGH.")
    if box is not None:
        if norm is not None:
            raise click.UsageError("--norm goes with --ball.")
        lists = [end for end in box if "," in end]
        if dim is None and len(lists) == 1 and THOUSANDS.fullmatch(lists[0]):
            raise click.UsageError(
                f"--box takes {lists[0]!r} for a bound on each column. If it is, give --dim too; "
                "if it is one number, leave out the commas."
            )
        return Box(_numbers(box[0]), _numbers(box[1]), dim, **flags)
    if flags.pop("integer"):
        raise click.UsageError("--integer goes with --box.")
    if dim is None or ball is None:
        raise click.UsageError("--ball needs --dim.")
    return Ball(dim, ball, float(norm or 2), **flags)


def vector_arguments(
    rows: int, neighbors: str, min_rows: int | None, background: Path | None, **options: Any
) -> dict[str, Any]:
    """The values of `row_options` as the arguments of a task on a ball or a box."""
    domain = vector_domain(**options)
    shared = {"rows": rows, "neighbors": neighbors, "min_rows": min_rows, "domain": domain}
    return shared | {"background": background}
