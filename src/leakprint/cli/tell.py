"""`leakprint tell`: takes the output for the input that `ask` handed out."""

import json
from pathlib import Path
from typing import Any

import click

from leakprint.auditor import Auditor
from leakprint.cli.auditing import run_and_show
from leakprint.cli.output import output_options
from leakprint.errors import UsageError
from leakprint.runners.command import from_json
from leakprint.scorefiles import read_column
from leakprint.storage.files import read_text


@click.command()
@click.argument("output")
@click.option("--checkpoint", metavar="FILE", required=True, help="The file that `ask` wrote.")
@output_options
def command(output: str, checkpoint: str, **shown: Any) -> int:
    """Give an audit the mechanism's output for its last input, and print the result so far.

    OUTPUT is a .json file, or numbers in a .npy or CSV file. While the calls have too little power for a
    verdict, the bound is printed and the exit status is 3.
    """
    return run_and_show(lambda **_: Auditor.resume(checkpoint).tell(_read(output)), 1, **shown)


def _read(path: str) -> Any:
    if Path(path).suffix.lower() != ".json":
        return read_column("scores", path)
    try:
        return from_json(json.loads(read_text(path)))
    except json.JSONDecodeError as error:
        raise UsageError(f"OUTPUT must be JSON, but {path} is not: {error}") from None
