"""`leakprint inspect`: one subcommand for each task."""

import sys
from contextlib import redirect_stdout
from typing import Any

import click

from leakprint.claims import Claim
from leakprint.cli import COULD_NOT_AUDIT, NOT_REFUTED, SUSPECT, WRONG_USAGE
from leakprint.cli.audit import TASKS, Tasks
from leakprint.cli.options import COUNT, claim_options, seed_option, stack, take
from leakprint.cli.output import Printer, output_options
from leakprint.cli.progress import progress_bar
from leakprint.cli.running import batched_option, mechanism_from, mechanism_options
from leakprint.cli.tasks import TaskOptions
from leakprint.inspection.inspector import DEFAULT_CALLS, inspect

_STATUSES = {"suspect": SUSPECT, "cannot follow": COULD_NOT_AUDIT, "nothing found": NOT_REFUTED}

# Each is the option of `inspect` that has its name.
_inspect_options = stack(
    click.option("--max-calls", type=COUNT, default=DEFAULT_CALLS, help="The most calls to make."),
    click.option("--max-seconds", type=float, help="Try no new pair after this time."),
    click.option(
        "--allow", multiple=True, metavar="FILE:FUNCTION", help="Make findings there mere notes; repeatable."
    ),
    batched_option,
    seed_option("rng", help="Seed the search for pairs."),
)


@click.group(cls=Tasks, context_settings={"show_default": True})
def command() -> None:
    """Look inside a mechanism: replay its noise on neighbours, and add up the privacy loss.

    MECHANISM is FILE.py:NAME or package.module:NAME, and names a function of one input.
    Exit status: 0 nothing found, 3 cannot follow, 4 suspect.
    """


def _add(name: str, described: TaskOptions) -> None:
    @command.command(name, help=described.build.__doc__)
    @stack(mechanism_options, described.options, claim_options, _inspect_options, output_options)
    def subcommand(claim: Claim, **values: Any) -> int:
        options, printer = take(values, _inspect_options), Printer(**take(values, output_options))
        mechanism = mechanism_from(**take(values, mechanism_options))
        task = described.build(**values)
        with progress_bar("calls", options["max_calls"]) as update, redirect_stdout(sys.stderr):
            report = inspect(mechanism, task, claim, progress=lambda calls: update(calls, ""), **options)
        written = printer.emit(report)
        return _STATUSES[report.status] or (NOT_REFUTED if written else WRONG_USAGE)


for _name, _described in TASKS.items():
    _add(_name, _described)
