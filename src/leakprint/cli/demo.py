"""`leakprint demo`: an audit and an inspection of the zoo's mechanisms."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from leakprint import zoo
from leakprint.auditing import audit
from leakprint.cli import COULD_NOT_AUDIT, NOT_REFUTED
from leakprint.cli.auditing import run_and_show
from leakprint.cli.options import seed_option
from leakprint.cli.output import echo, output_options
from leakprint.report.sections import Section

_AUDITED, _INSPECTED = "gaussian-mean-quarter-noise", "sum-and-count"


@click.command()
@click.argument("name", required=False)
@click.option("--list", "listing", is_flag=True, help="List the mechanisms that NAME can be.")
@seed_option("seed", default=0, show_default=True, help="Seed the audit and the mechanism.")
@output_options
def command(name: str | None, listing: bool, seed: int, **output: Any) -> int:
    """Audit one faulty mechanism and inspect another, or else audit the built-in mechanism NAME.

    With NAME the exit status is the audit's. Without, it is 0 if both faults are found.
    """
    if listing:
        if name is not None or any(output.values()):
            raise click.UsageError("--list goes with no NAME, --verbose, --json, --save or --html.")
        width = max(map(len, zoo.ENTRIES))
        for entry in zoo.ENTRIES.values():
            click.echo(f"{entry.name:<{width}}  {'faulty ' if entry.faulty else 'correct'}  {entry.summary}")
        return NOT_REFUTED
    if name is not None:
        entry = zoo.get(name)
        if not output["as_json"]:
            echo([Section(f"{entry.name}: {entry.summary}")])
        job = partial(audit, entry.mechanism(seed), entry.task, entry.claim, rng=seed, **entry.options)
        return run_and_show(job, entry.calls, **output)
    verbose = output.pop("verbose")
    if any(output.values()):
        raise click.UsageError("Name one mechanism to get its result in another form; see --list.")
    return NOT_REFUTED if _tour(seed, verbose) else COULD_NOT_AUDIT


def _tour(seed: int, verbose: bool) -> bool:
    """Show both instruments on one screen. Returns whether each found its fault."""
    from leakprint.inspection.inspector import inspect  # late: it imports much of scipy

    click.echo("1. An audit sees only outputs. This mean has a quarter of the noise that it needs:")
    entry = zoo.get(_AUDITED)
    result = audit(entry.mechanism(seed), entry.task, entry.claim, rng=seed, **entry.options)
    _show(result.sections(), verbose)
    click.echo("\n2. An inspection follows the noise. This sum and count each spend the whole budget:")
    entry = zoo.get(_INSPECTED)
    report = inspect(entry.mechanism(seed), entry.task, entry.claim, rng=seed)
    _show(report.sections(), verbose)
    return result.refuted and report.status == "suspect"


def _show(sections: list[Section], verbose: bool) -> None:
    """To fit the screen, leave out the task, the code, and the folder in which leakprint is installed."""
    home = str(Path(zoo.__file__).parents[2])

    def brief(facts: dict[str, str]) -> dict[str, str]:
        return {name: words.replace(home, "...") for name, words in facts.items() if name != "task"}

    echo(
        sections if verbose else [replace(each, facts=brief(each.facts)) for each in sections], verbose, False
    )
