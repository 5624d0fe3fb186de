"""Text as the numbers written in it and the words around them."""

import json
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple

# A number that is no part of a word or a hexadecimal id, though a unit may follow. Python will not convert
# an integer of over 4,300 digits, so the rest of a longer one is read as letters.
NUMBER = re.compile(
    r"(?<![\w.])[-+]?(?:\d{1,4000}+(?:\.\d++)?+|\.\d++)(?:[eE][-+]?\d{1,3}+)?+(?![A-Za-z]++\d)"
)
WORD = re.compile(r"[^\W\d]\w*")
_NAMED = re.compile(rf"(?<!\w)([^\W\d]\w*)\W{{1,8}}?({NUMBER.pattern})")
_DATE = re.compile(r"\d{4}-\d\d-\d\d")
# Stands for a number with a fraction, whose digits and length must not be read as letters.
BLANK = "\0"
# Shorter text is likely to be a label that comes again, so its reading is kept.
MAX_LABEL = 64


class ParsedText(NamedTuple):
    """The `numbers` in some text, those that follow a word by that word, and the `template` that is left."""

    template: str
    numbers: tuple[float, ...]
    named: dict[str, float]


def read_text(text: str) -> ParsedText:
    """The parts of `text`. A date's first number is its time in seconds.

    >>> read_text("n=3.0, mean: -0.25")
    ParsedText(template='n=3, mean: \\x00', numbers=(3.0, -0.25), named={'n': 3.0, 'mean': -0.25})
    """
    return (_read_label if len(text) <= MAX_LABEL else _read)(text)


def _read(text: str) -> ParsedText:
    numbers = [to_number(token) for token in NUMBER.findall(text)]
    if _DATE.match(text):
        with suppress(ValueError):
            time = datetime.fromisoformat(text)
            numbers.insert(0, time.replace(tzinfo=time.tzinfo or UTC).timestamp())
    named = {word: float(token) for word, token in _NAMED.findall(text)}
    return ParsedText(NUMBER.sub(_blanked, text), tuple(numbers), named)


_read_label = lru_cache(maxsize=2**12)(_read)


def to_number(token: str) -> float:
    """The value of a match of NUMBER. An integer is exact."""
    return int(token) if token.lstrip("+-").isdigit() else float(token)


def _blanked(match: re.Match[str]) -> str:
    if match[0].isdigit():
        return match[0]
    value = float(match[0])
    return str(int(value)) if value.is_integer() else BLANK


def as_text(output: str | bytes) -> str | None:
    """Bytes as the text that they hold, or None if they hold something else."""
    if isinstance(output, str):
        return output
    with suppress(UnicodeDecodeError):
        if (text := output.decode()).replace("\n", "").replace("\r", "").replace("\t", "").isprintable():
            return text
    return None


def parse_json(text: str) -> Any:
    """The object or array that `text` holds as JSON, or None."""
    if text.lstrip()[:1] in ("{", "["):
        with suppress(ValueError, RecursionError):
            return json.loads(text)
    return None
