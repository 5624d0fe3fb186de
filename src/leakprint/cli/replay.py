"""`leakprint replay`: runs a saved refutation's frozen attack again."""

from functools import partial
from typing import Any

import click

from leakprint.cli.auditing import run_and_show
from leakprint.cli.options import COUNT, seed_option, take
from leakprint.cli.output import output_options
from leakprint.cli.running import mechanism_from, mechanism_options, runner_options
from leakprint.errors import UsageError
from leakprint.replaying import replay, replay_calls
from leakprint.result import load
from leakprint.resultfile import OwnTask


@click.command()
@click.argument("saved", metavar="RESULT")
@mechanism_options
@click.option("--max-calls", type=COUNT, help="The most calls to make.  [default: 8 times the refutation's]")
@click.option("--max-seconds", type=float, help="The most time to take.")
@click.option("--confidence", type=float, help="A true claim survives with this chance.  [default: RESULT's]")
@runner_options
@seed_option("rng", help="Seed the replay.")
@output_options
def command(saved: str, **values: Any) -> int:
    """Run a refutation's frozen attack on MECHANISM, with fresh secret bits.

    RESULT is a file from --save, and MECHANISM is FILE.py:NAME or package.module:NAME. The exit status is 1
    if the fault is still there, and 0 if it does not show. A replay looks for no other fault.
    """
    result = load(saved)
    if isinstance(result.task, OwnTask):
        raise UsageError(f"{saved} has a task of your own; replay it in Python, with replay(..., task=...)")
    mechanism, output = mechanism_from(**take(values, mechanism_options)), take(values, output_options)
    given = {name: value for name, value in values.items() if value is not None and value is not False}
    options = {"max_calls": replay_calls(result)} | given
    return run_and_show(partial(replay, result, mechanism, **options), options["max_calls"], **output)
