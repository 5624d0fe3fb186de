"""What a report is made of, and its form as text."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

import click

from leakprint.errors import whole
from leakprint.text import one_line, printable

Tone = Literal["refuted", "passed", "unsure"]

# Text is wrapped to this width unless it goes to a terminal, and never to less than the least.
WIDTH, LEAST_WIDTH = 100, 40
_COLOURS = {"refuted": "red", "passed": "green", "unsure": "yellow"}
# The width of the column of labels.
_LABEL = 10


class Row(NamedTuple):
    """A table's row. On a page, its first cell also has an `aside` and a `bar` of this share of its width."""

    cells: Sequence[str]
    aside: str
    bar: float


class TextTable(NamedTuple):
    """Rows under a head."""

    head: Sequence[str]
    rows: Sequence[Row]


class Figure(NamedTuple):
    """A chart as SVG, and how to read it."""

    svg: str
    caption: str


@dataclass(frozen=True)
class Section:
    """Labelled `facts`, a `table`, `code` or `figures` under a `title`. With a `tone`, that is a verdict.

    A page shows everything. Text leaves out figures and the `caption`, and a `detail` unless it is verbose.
    """

    title: str | None = None
    facts: dict[str, str] = field(default_factory=dict)
    tone: Tone | None = None
    table: TextTable | None = None
    code: str | None = None
    figures: Sequence[Figure] = ()
    caption: str | None = None
    detail: bool = False


def as_text(
    sections: Iterable[Section],
    verbose: bool = False,
    width: int = WIDTH,
    code: bool = False,
    colour: bool = False,
) -> str:
    """The sections, wrapped to `width`. Code is left out unless `code` or `verbose` is set.

    Text that comes from a mechanism can neither steer a terminal nor start a line of its own.

    >>> print(as_text([Section("Done.", {"label": "words " * 6}, tone="passed")], width=40))
    Done.
      label      words words words words
                 words words
    """
    width = whole("width", width, LEAST_WIDTH)
    lines: list[str] = []
    for section in sections:
        if not (verbose or (not section.detail and (code or section.code is None))):
            continue
        if lines and (section.tone or section.code or section.detail):
            lines.append("")
        title = _wrapped(section.title or "", width)
        fg = section.tone and _COLOURS[section.tone]
        lines += [click.style(line, fg=fg, bold=True) if colour else line for line in title]
        for name, words in section.facts.items():
            label = one_line(f"  {name:<{_LABEL}} ")
            for at, line in enumerate(_wrapped(words, width - len(label))):
                lead = " " * len(label) if at else click.style(label, fg="cyan") if colour else label
                lines.append(lead + line)
        if section.table is not None:
            lines += _table(section.table, width)
        if section.code is not None:
            lines += ["", printable(section.code).rstrip()]
    return "\n".join(lines)


def _wrapped(text: str, width: int) -> list[str]:
    """A path or a name stays whole, so that it can be copied."""
    return textwrap.wrap(one_line(text), width, break_long_words=False, break_on_hyphens=False)


def _table(table: TextTable, width: int) -> Iterator[str]:
    """The first column wraps to the room that the others leave."""
    rows = [list(map(one_line, cells)) for cells in (table.head, *(row.cells for row in table.rows))]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    widths[0] = min(widths[0], max(width - sum(widths[1:]) - 2 * len(widths), LEAST_WIDTH // 2))
    for first, *rest in rows:
        top, *below = _wrapped(first, widths[0] - 2 * (len(first) > widths[0])) or [""]
        yield "  " + "  ".join(map(str.ljust, [top, *rest], widths)).rstrip()
        yield from (f"    {line}" for line in below)
