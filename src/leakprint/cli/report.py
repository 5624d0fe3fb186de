"""`leakprint report`: shows a saved result."""

from pathlib import Path

import click

from leakprint.cli.output import destination, show, verbose_option
from leakprint.result import load
from leakprint.storage.files import write_text
from leakprint.text import one_line


@click.command()
@click.argument("saved", metavar="RESULT")
@click.option("--html", metavar="FILE", help="Write the page here.  [default: beside RESULT, as .html]")
@click.option("--json", "as_json", is_flag=True, help="Print the result as JSON, and nothing else.")
@verbose_option
def command(saved: str, html: str | None, as_json: bool, verbose: bool) -> None:
    """Print a result that --save wrote, and write its report: one page that needs no other file.

    The exit status is 0 whatever the verdict was.
    """
    result = load(saved)
    page = str(Path(saved).with_suffix(".html")) if html is None else html
    path = destination("--html", page)
    show(result, as_json, verbose)
    write_text(path, result.to_html())
    click.echo(f"Wrote {one_line(page)}", err=True)
