"""`leakprint limits`: proved floors beside what mechanisms achieve."""

import dataclasses
import functools
import json
import math
from collections.abc import Callable
from typing import Any

import click
import numpy as np

from leakprint import limits
from leakprint.cli.options import COUNT, Decorator, claim_options, stack
from leakprint.errors import UsageError, real
from leakprint.limits import Limit
from leakprint.limits.inverses import PARAMETERS
from leakprint.limits.problems import ERRORS, PROBLEMS
from leakprint.report.plot import Line, Reference, chart
from leakprint.storage.files import write_text

Query = Callable[..., Limit]

# The points of a plot: eight for each power of ten in the default range.
_POINTS = 33
_OPTIONS: dict[str, tuple[Any, str]] = {
    "rows": (COUNT, "The number of rows."),
    "dim": (COUNT, "The number of columns."),
    "steps": (COUNT, "The length of the stream."),
    "k": (COUNT, "The number of centres, or of blocks."),
    "outliers": (COUNT, "The rows outside the cluster."),
    "fraction": (float, "The paper's alpha, as defined above."),
    "accuracy": (float, "The papers' lambda, as defined above."),
    "z": (float, "The power of the distances: 2 is k-means, 1 is k-medians."),
    "success": (float, "The least chance of being that accurate."),
    "error": (click.Choice(list(ERRORS)), "The measure of error."),
}
_SUMMARIES = {
    "averaging": "Rows needed for a mean whose location is unknown.",
    "mean_error": "RMS error of a mean in the unit ball.",
    "one_cluster": "Rows needed to find one cluster.",
    "clustering": "Additive error of k-means and its relatives.",
    "top_vector": "Rows needed for the top singular vector.",
    "weak_accuracy": "Rows needed to agree with the columns that all rows share.",
    "counting": "Error of running counts.",
}
_output_options = stack(
    click.option("--judge", type=float, metavar="VALUE", help="Call VALUE impossible, open or attained."),
    click.option("--json", "as_json", is_flag=True, help="Print the answer as JSON."),
    click.option("--plot", metavar="FILE.svg", help="Also plot the answer against one parameter."),
    click.option("--sweep", metavar="NAME", help="The plot's parameter.  [default: the first option]"),
    click.option(
        "--range", "span", nargs=2, metavar="LOW HIGH", help="Its range.  [default: 1/100 to 100 times]"
    ),
)


@click.group()
def command() -> None:
    """Print proved error floors beside what mechanisms achieve.

    \b
    leakprint limits averaging --dim 1e4 --accuracy 1 --epsilon 1 --delta 1e-6
    leakprint limits counting --steps 2^20 --rho 0.5 --plot counting.svg
    leakprint limits epsilon-needed mean-error --rows 1e4 --dim 100 --wanted 0.01
    """


@command.group("epsilon-needed")
def _epsilon_needed() -> None:
    """Epsilon needed for a wanted error or count of rows."""


def _problem_options(problem: str) -> Decorator:
    options = []
    for field in dataclasses.fields(PROBLEMS[problem]):
        kind, text = _OPTIONS[field.name]
        missing = field.default is dataclasses.MISSING
        given: dict[str, Any] = {"required": True} if missing else {"default": field.default}
        options.append(click.option(f"--{field.name}", type=kind, help=text, show_default=True, **given))
    return stack(*options)


def _described(problem: str) -> str:
    meaning = PROBLEMS[problem].meaning.format(error="the measure that --error names")
    return f"{_SUMMARIES[problem]}\n\nAccuracy: {meaning}"


def _add(group: click.Group, name: str, summary: str, query: Query, *options: Decorator) -> None:
    @group.command(name.replace("_", "-"), help=summary)
    @stack(*options, _output_options)
    def answer(
        judge: float | None,
        as_json: bool,
        plot: str | None,
        sweep: str | None,
        span: tuple[str, str] | None,
        **given: Any,
    ) -> None:
        if plot is None and (sweep or span):
            raise click.UsageError("--sweep and --range go with --plot.")
        if plot is not None and not plot.lower().endswith(".svg"):
            raise click.UsageError(f"--plot takes a file name that ends in .svg, got {plot!r}.")
        limit = query(**given)
        verdict = None if judge is None else limit.judge(real("--judge", judge, at_least=0))
        if plot is not None:
            write_text(plot, _plot(query, given, limit, sweep, span))
        if as_json:
            click.echo(json.dumps(limit.to_dict() | {"verdict": verdict}, allow_nan=False, indent=2))
        else:
            click.echo(f"{limit}\n\n{judge:.15g} is {verdict}." if verdict else limit)


def _plot(
    query: Query, given: dict[str, Any], limit: Limit, name: str | None, span: tuple[str, str] | None
) -> str:
    of_claim = {} if limit.claim is None else dataclasses.asdict(limit.claim)
    numbers = {key: value for key, value in limit.parameters.items() if not isinstance(value, str)} | of_claim
    name = next(iter(numbers)) if name is None else name
    if name not in numbers:
        raise click.UsageError(f"--sweep must be one of {', '.join(numbers)}, got {name!r}.")

    def at(value: float) -> Limit:
        if name in of_claim:
            return query(**given | {"claim": dataclasses.replace(given["claim"], **{name: value})})
        return query(**given | {name: value})

    answers = {}
    for value in _values(numbers[name], span):
        try:
            answers[value] = at(value)
        except UsageError:
            if span:  # only the default range may reach past what the parameter allows
                raise
    xs = list(answers)
    stated = " (as stated)" if any("as stated" in each.paper_status for each in answers.values()) else ""
    papers = [each.paper for each in answers.values()]
    lines = [
        Line("achieved", xs, [each.achieved for each in answers.values()], colour=1),
        Line("proved floor", xs, [each.floor for each in answers.values()], colour=0),
        Line(f"the paper's bound{stated}", xs, papers, dashed=True, colour=2),
        Line("floor for matrix mechanisms", xs, [each.matrix_floor for each in answers.values()], colour=3),
    ]
    lines = [line for line in lines if any(y and y < math.inf for y in line.y)]
    if not any(each.possible for each in answers.values()):
        raise UsageError("there is nothing to plot, as no mechanism exists without a --delta above 0")
    if not lines:
        raise UsageError(f"there is nothing to plot, as the floor is 0 for each {name} in the range")
    return chart(
        lines,
        title=limit.question,
        x_label=name,
        y_label=limit.quantity,
        log_x=True,
        log_y=True,
        references=[Reference("asked", x=numbers[name])] if xs[0] <= numbers[name] <= xs[-1] else [],
    )


def _values(asked: float, span: tuple[str, str] | None) -> list[float]:
    """Geometrically spaced values, whole if the parameter is."""
    is_count = isinstance(asked, int)
    if span:
        kind: click.ParamType[Any] = COUNT if is_count else click.FLOAT
        low, high = (kind.convert(end, None, None) for end in span)
        if not 0 < low < high < 1e300:
            raise click.UsageError(f"--range takes 0 < LOW < HIGH < 1e300, got {span[0]!r} and {span[1]!r}.")
    elif asked == 0:
        low, high = (1, 1e4) if is_count else (1e-12, 1e-2)
    else:
        low, high = max(asked / 100, 1 if is_count else 5e-324), asked * 100
    values = np.geomspace(float(low), float(high), _POINTS).tolist()
    return sorted({round(value) if is_count else value for value in values})


_claim_options = functools.partial(claim_options, curves=False)
_add(
    command,
    "rows_needed",
    "Rows needed for a wanted mean-error.",
    limits.rows_needed,
    click.option("--dim", type=COUNT, required=True, help=_OPTIONS["dim"][1]),
    click.option("--error", type=float, required=True, help="The wanted RMS error."),
    _claim_options,
)
for _name in PROBLEMS:
    _add(command, _name, _described(_name), getattr(limits, _name), _problem_options(_name), _claim_options)
    _add(
        _epsilon_needed,
        _name,
        _described(_name),
        functools.partial(limits.epsilon_needed, _name),
        _problem_options(_name),
        click.option("--wanted", type=float, required=True, help="The error to reach, or the rows at hand."),
        click.option("--delta", type=float, default=0.0, show_default=True, help="The claim's delta."),
        click.option(
            "--parameter",
            type=click.Choice(PARAMETERS),
            default="epsilon",
            show_default=True,
            help="Answer for DP, zCDP or GDP.",
        ),
    )
