"""`leakprint code`: make a fingerprinting code, hand out its words, and trace a forged one."""

import dataclasses
import json
from typing import TextIO

import click

from leakprint import codes
from leakprint.cli.options import COUNT
from leakprint.cli.progress import progress_bar
from leakprint.codes.schemes import FALSE_ACCUSATION, MISS
from leakprint.codes.words import as_text
from leakprint.errors import UsageError, whole
from leakprint.text import printable, round_up

_key_file = click.argument("key_file", type=click.Path(dir_okay=False, readable=False))


@click.group("code")
def command() -> None:
    """Make fingerprinting codes and trace forged words.

    \b
    leakprint code new film.key --users 1000 --colluders 10
    leakprint code word film.key 42 > word.txt
    leakprint code trace film.key word.txt
    """


@command.command()
@_key_file
@click.option("--users", type=COUNT, required=True, help="How many recipients get a word.")
@click.option("--colluders", type=COUNT, help="The largest coalition to plan for (tardos).")
@click.option(
    "--false-accusation",
    type=float,
    default=FALSE_ACCUSATION,
    show_default=True,
    help="The chance that a trace accuses any innocent.",
)
@click.option("--miss", type=float, help=f"The chance that a coalition escapes (tardos).  [default: {MISS}]")
@click.option(
    "--flips", type=float, help="The share of shared bits that may be wrong (tardos).  [default: 0]"
)
@click.option("--kind", type=click.Choice(["tardos", "log-odds"]), default="tardos", show_default=True)
@click.option("--length", type=COUNT, help="Bits in a word (log-odds).  [default: the paper's]")
@click.option("--fraction", type=float, help="Pad and permute, so that the code takes this part of a word.")
@click.option("--copies", type=COUNT, help="Make this many independent copies, each for --users users.")
@click.option("--overwrite", is_flag=True, help="Replace KEY_FILE. Its words can then never be traced.")
def new(
    key_file: str,
    users: int,
    colluders: int | None,
    false_accusation: float,
    miss: float | None,
    flips: float | None,
    kind: str,
    length: int | None,
    fraction: float | None,
    copies: int | None,
    overwrite: bool,
) -> None:
    """Make a code and save its secret key in KEY_FILE."""
    code: codes.Code
    if kind == "log-odds":
        if (colluders, miss, flips) != (None, None, None):
            raise click.UsageError("--flips, --colluders and --miss go with --kind tardos.")
        code = codes.LogOdds(users, false_accusation, length)
    elif length is not None:
        raise click.UsageError("--length goes with --kind log-odds; a tardos code has its proved length.")
    elif colluders is None:
        raise click.UsageError("Give --colluders, the largest coalition to plan for.")
    else:
        code = codes.Tardos(
            users, colluders, false_accusation, MISS if miss is None else miss, flips=flips or 0.0
        )
    if fraction is not None:
        code = codes.Padded(code, fraction)
    if copies is not None:
        code = codes.Copies(code, whole("copies", copies))
    code.save(key_file, overwrite=overwrite)
    click.echo(f"Made a code of length {code.length:,} for users 0 to {code.users - 1:,}.")
    click.echo(f"Keep {printable(key_file)} secret and backed up: it makes every word, and traces need it.")


@command.command()
@_key_file
@click.argument("users", metavar="USER...", type=COUNT, nargs=-1, required=True)
def word(key_file: str, users: tuple[int, ...]) -> None:
    """Print each USER's word on a line. Users count from 0."""
    code = codes.load(key_file)
    for user in users:  # all are checked first, so that an error leaves no partial output
        whole("user", user, 0, code.users - 1)
    for user in users:
        click.echo(as_text(code.word(user)))


@command.command()
@_key_file
@click.argument("word_file", type=click.File(encoding="utf-8-sig"))
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
def trace(key_file: str, word_file: TextIO, as_json: bool) -> None:
    """Accuse those who made the word in WORD_FILE.

    The word is 0s and 1s, with ? for an erased position; spaces, commas and line breaks are skipped. With -
    it is read from standard input. The exit status is 0 whether or not anyone is accused.
    """
    code = codes.load(key_file)
    text = _read(word_file, limit=32 * code.length + 2**20)  # numpy.savetxt takes 25 a bit
    with progress_bar("Scoring users", code.users) as show:
        found = code.trace(text, progress=lambda done: show(done, ""))
    click.echo(json.dumps(dataclasses.asdict(found)) if as_json else _summary(found, code))


def _read(file: TextIO, limit: int) -> str:
    try:
        text = file.read(limit + 1)
    except UnicodeDecodeError:
        raise UsageError("the word file is not UTF-8 text; save it as UTF-8") from None
    if len(text) > limit:
        raise UsageError(f"the word file has over {limit:,} characters, too many for a word of this code")
    return text


def _summary(found: codes.Trace, code: codes.Code) -> str:
    erased = [f"Erased: {found.erased:,} of {code.length:,} positions."] if found.erased else []
    if not found.accused:
        return "\n".join(["Nobody is accused. That clears nobody: the evidence is too weak.", *erased])
    rows = [
        f"{user:>10}  {score:>12.1f}  at most {round_up(bound, 2):.2g}"
        for user, score, bound in zip(found.accused, found.scores, found.bounds, strict=True)
    ]
    head = f"{'user':>10}  {'score':>12}  chance of a false accusation"
    return "\n".join([f"Accused: {len(rows):,} of {code.users:,} users.", head, *rows, *erased])
