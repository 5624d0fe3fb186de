"""`leakprint ask`: hands out the next input of an audit whose calls you make."""

import json
import shlex
from typing import Any

import click
import numpy as np

from leakprint.auditor import Auditor
from leakprint.claims import Claim
from leakprint.cli.audit import TASKS, attack_option, confidence_option, floats_option, max_calls_option
from leakprint.cli.options import claim_options, seed_option, stack, take
from leakprint.cli.output import destination
from leakprint.cli.tasks import TaskOptions
from leakprint.domains import Table
from leakprint.errors import UsageError
from leakprint.runners.command import to_json
from leakprint.storage.files import write_text

_auditor_options = stack(
    click.option("--checkpoint", metavar="FILE", required=True, help="The file that holds the audit."),
    max_calls_option,
    confidence_option,
    attack_option,
    floats_option,
    seed_option("rng", help="Seed the first input."),
)
_out = click.option(
    "--out", metavar="FILE", help="Write the input here, as .npy or else JSON.  [default: print it]"
)


@click.group(context_settings={"show_default": True})
def command() -> None:
    """Get the next input of an audit. Run the mechanism on it once, and give its output to `tell`.

    Asking again before that takes the last input's bets as lost.
    """


def _add(name: str, described: TaskOptions) -> None:
    @command.command(name, help=(described.build.__doc__ or "").partition("\n")[0])
    @stack(described.options, claim_options, _auditor_options, _out)
    def subcommand(claim: Claim, out: str | None, **values: Any) -> None:
        options = take(values, _auditor_options)
        options["attacks"] = options["attacks"] or None
        if values.get("frame") is not None:
            raise click.UsageError("--frame does not go with ask, which writes a table as JSON.")
        task = described.build(**values)
        domain = getattr(task, "domain", None)
        path = None if out is None else destination("--out", out)
        as_array = path is not None and path.suffix.lower() == ".npy"
        if as_array and isinstance(domain, Table):
            raise click.UsageError("--out must be a JSON file for a table.")
        given = Auditor(task, claim, **options).ask()
        if path is None:
            click.echo(json.dumps(to_json(given, domain)))
        elif not as_array:
            write_text(path, json.dumps(to_json(given, domain)) + "\n")
        else:
            try:
                with path.open("wb") as file:
                    np.save(file, given, allow_pickle=False)
            except (OSError, ValueError) as error:
                raise UsageError(f"cannot write {out}: {error}") from None
        tell = shlex.join(["leakprint", "tell", "OUTPUT", "--checkpoint", options["checkpoint"]])
        click.echo(
            f"Run the mechanism once on {out or 'this input'}, then: {tell}\n"
            "Asking again before that takes this input's bets as lost.",
            err=True,
        )


for _name, _described in TASKS.items():
    _add(_name, _described)
