"""A small line chart as SVG, to embed in a page or save as a file. It has no script, ids or style sheet."""

import itertools
import math
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from html import escape

from leakprint.errors import refuse
from leakprint.text import printable

# Okabe and Ito's colours, which colour-blind readers can tell apart.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9")
_INK, _GREY, _GRID = "#222222", "#666666", "#e4e4e4"
# In the drawing's units: the room on the left and on the right, a line of text, and a character's width.
_LEFT, _MARGIN, _LINE, _CHARACTER = 72, 24, 18, 7.2
# A longer series is drawn with no markers.
_MOST_MARKERS = 40
# Larger values are not shown, since their differences would overflow.
_LARGEST = 1e300


@dataclass(frozen=True)
class Line:
    """A series, with `steps` if each y holds until the next x. Points that an axis cannot show (None, NaN,
    infinite, or not positive on a log axis) leave gaps. Lines with one `colour`, an index, look alike.
    """

    label: str
    x: Sequence[float]
    y: Sequence[float | None]
    steps: bool = False
    dashed: bool = False
    colour: int | None = None

    def __post_init__(self) -> None:
        if len(self.x) != len(self.y):
            raise refuse("y", f"as long as x, {len(self.x)}", self.y)


@dataclass(frozen=True)
class Reference:
    """A labelled rule across the chart: vertical at `x`, or horizontal at `y` labelled near or `far`."""

    label: str
    x: float | None = None
    y: float | None = None
    far: bool = False


class _Axis:
    """Maps the values that it can show onto the pixels from `start` to `end`."""

    def __init__(self, values: Sequence[float | None], log: bool, start: float, end: float) -> None:
        self.log, self.start, self.end = log, start, end
        shown = [place for value in values if (place := self._place(value)) is not None] or [0.0, 1.0]
        low, high = min(shown), max(shown)
        flat = high - low <= max(1e-9 * abs(high), 1 / _LARGEST)
        margin = max(0.5, abs(high) / 20) if flat else (high - low) / 25
        self.low, self.high = low - margin, high + margin

    def _place(self, value: float | None) -> float | None:
        if value is None or not abs(value) <= _LARGEST or (self.log and value < 1 / _LARGEST):
            return None
        return math.log10(value) if self.log else float(value)

    def pixel(self, value: float | None) -> float | None:
        place = self._place(value)
        if place is None:
            return None
        return round(self.start + (place - self.low) / (self.high - self.low) * (self.end - self.start), 1)

    def ticks(self) -> Iterator[tuple[float, str]]:
        """The pixel and the label of each round value."""
        span = self.high - self.low
        if not self.log:
            values = _round_values(self.low, self.high)
        elif span < 0.8:
            values = _round_values(10**self.low, 10**self.high)
        else:
            powers = range(max(math.floor(self.low), -300), min(math.ceil(self.high), 300) + 1)
            leading = (1, 2, 5) if span < 2.5 else (1,)
            values = [float(f"{a}e{b}") for b in powers if b % math.ceil(span / 8) == 0 for a in leading]
        for value in values:
            place, pixel = self._place(value), self.pixel(value)
            if place is not None and pixel is not None and self.low <= place <= self.high:
                yield pixel, _number(value)


def _round_values(low: float, high: float) -> list[float]:
    power = 10.0 ** math.floor(math.log10(high - low) - math.log10(7))
    step = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor * 7 >= high - low)
    return [i * step for i in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _number(value: float) -> str:
    if value == 0 or 1e-3 <= abs(value) < 1e6:
        return f"{value:,.12g}"
    mantissa, exponent = f"{value:.11e}".split("e")
    return f"{float(mantissa):.12g}e{int(exponent)}"


def _safe(text: str) -> str:
    return escape(printable(text))


def _text(x: float, y: float, text: str, anchor: str = "start", extra: str = "") -> str:
    return f'<text x="{x:g}" y="{y:g}" text-anchor="{anchor}"{extra}>{_safe(text)}</text>'


def _path(moves: str, colour: str, width: float = 1, dashed: bool = False) -> str:
    dashes = ' stroke-dasharray="6 4"' if dashed else ""
    return f'<path d="{moves}" fill="none" stroke="{colour}" stroke-width="{width}"{dashes}/>'


def _series(line: Line, colour: str, across: _Axis, up: _Axis) -> Iterator[str]:
    points = ((across.pixel(x), up.pixel(y)) for x, y in zip(line.x, line.y, strict=True))
    for shown, group in itertools.groupby(points, lambda point: None not in point):
        if not shown:
            continue
        run = _thinned(list(group))
        onward = "H{} V{}" if line.steps else "L{} {}"
        moves = " ".join(["M{} {}".format(*run[0]), *itertools.starmap(onward.format, run[1:])])
        yield _path(moves, colour, 2, line.dashed)
        if len(run) == 1 or (len(line.x) <= _MOST_MARKERS and not line.steps and not line.dashed):
            yield from (f'<circle cx="{x}" cy="{y}" r="2.6" fill="{colour}"/>' for x, y in run)


def _thinned(run: list[tuple[float | None, float | None]]) -> list[tuple[float | None, float | None]]:
    """Of the points in one column of pixels, the first, extremes and last: a long series stays small."""
    kept = []
    for _, group in itertools.groupby(run, lambda point: int(point[0] or 0)):
        column = list(group)
        heights = [point[1] or 0 for point in column]
        chosen = {0, heights.index(min(heights)), heights.index(max(heights)), len(column) - 1}
        kept += [column[index] for index in sorted(chosen)]
    return kept


def _rules(references: Sequence[Reference], across: _Axis, up: _Axis) -> Iterator[str]:
    style = f' fill="{_GREY}" font-size="12"'
    for reference in references:
        if (x := across.pixel(reference.x)) is not None:
            yield _path(f"M{x} {up.end} V{up.start}", _GREY, dashed=True)
            shift, anchor = (5, "start") if x < (_LEFT + across.end) / 2 else (-5, "end")
            yield _text(x + shift, up.start - 6, reference.label, anchor, style)
        if (y := up.pixel(reference.y)) is not None:
            yield _path(f"M{_LEFT} {y} H{across.end}", _GREY, dashed=True)
            x, anchor = (across.end - 6, "end") if reference.far else (_LEFT + 6, "start")
            yield _text(x, y + (15 if y < up.end + _LINE else -5), reference.label, anchor, style)


def chart(
    lines: Sequence[Line],
    *,
    title: str,
    x_label: str,
    y_label: str,
    log_x: bool = False,
    log_y: bool = False,
    references: Sequence[Reference] = (),
    width: int = 680,
    height: int = 290,
) -> str:
    """One `<svg>` element with a legend, as wide as its container. All text is escaped.

    `width` is that of the whole drawing and `height` that of its plot, in units of which text is 13 high.

    >>> svg = chart([Line("a < b", [1, 2], [3, 4])], title="Example", x_label="calls", y_label="bound")
    >>> svg.startswith("<svg") and "a &lt; b" in svg
    True
    """
    heading = textwrap.wrap(title, int(width / 9.4))
    top = 16 + _LINE * len(heading)
    bottom, right = top + height, width - _MARGIN
    xs = [*(x for line in lines for x in line.x), *(reference.x for reference in references)]
    ys = [*(y for line in lines for y in line.y), *(reference.y for reference in references)]
    across, up = _Axis(xs, log_x, _LEFT, right), _Axis(ys, log_y, bottom, top)

    bold = ' font-size="14" font-weight="bold"'
    parts = [_text(width / 2, 22 + _LINE * row, text, "middle", bold) for row, text in enumerate(heading)]
    for x, label in across.ticks():
        parts += [_path(f"M{x} {top} V{bottom}", _GRID), _text(x, bottom + 17, label, "middle")]
    for y, label in up.ticks():
        parts += [_path(f"M{_LEFT} {y} H{right}", _GRID), _text(_LEFT - 6, y + 4, label, "end")]
    parts.append(_path(f"M{_LEFT} {top} V{bottom} H{right}", _GREY))
    parts.append(_text((_LEFT + right) / 2, bottom + 37, x_label, "middle"))
    parts.append(_text(-(top + bottom) / 2, 15, y_label, "middle", ' transform="rotate(-90)"'))
    parts += _rules(references, across, up)

    x, y = _LEFT, bottom + 62
    for index, line in enumerate(lines):
        colour = _COLOURS[(index if line.colour is None else line.colour) % len(_COLOURS)]
        parts += _series(line, colour, across, up)
        room = 52 + _CHARACTER * len(line.label)
        if x > _LEFT and x + room > width:
            x, y = _LEFT, y + _LINE
        parts += [_path(f"M{x:g} {y - 4} h24", colour, 2, line.dashed), _text(x + 30, y, line.label)]
        x += room

    size = f'viewBox="0 0 {width} {y + 14}" width="100%"'
    return (
        f'<svg xmlns="http://www.w3.org/2000/svg" {size} role="img" font-family="sans-serif" font-size="13" '
        f'fill="{_INK}">\n<title>{_safe(title)}</title>\n'
        f'<rect width="{width}" height="{y + 14}" fill="#ffffff"/>\n' + "\n".join(parts) + "\n</svg>\n"
    )
