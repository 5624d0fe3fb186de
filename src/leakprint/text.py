"""Numbers and foreign text, as leakprint prints them."""

import decimal
import math
import signal


def printable(text: str) -> str:
    r"""`text` with control characters spelled out, so that it cannot steer a terminal.

    >>> print(printable("\x1b[2Jgone"))
    \x1b[2Jgone
    """
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str) -> str:
    """`text` as `printable` gives it, with line breaks spelled out too, so that it cannot forge a line."""
    return printable(text).replace("\n", "\\n")


def counted(count: int, noun: str) -> str:
    """So many of a noun whose plural ends in s.

    >>> counted(1, "call"), counted(2000, "call")
    ('1 call', '2,000 calls')
    """
    return f"{count:,} {noun}{'s' * (count != 1)}"


def round_down(value: float, digits: int = 3) -> float:
    """`value` cut to this many significant digits, never upward: the safe way to show a lower bound.

    >>> round_down(2.999), round_down(0.3)
    (2.99, 0.3)
    """
    if not math.isfinite(value):
        return value
    return float(decimal.Context(digits, decimal.ROUND_FLOOR).create_decimal(repr(float(value))))


def round_up(value: float, digits: int = 3) -> float:
    """The same for an upper bound."""
    return -round_down(-value, digits)


def ending(status: int | None) -> str:
    """How a process ended, from its exit status, or None if it has not."""
    if status is None:
        return "closed its output"
    if status >= 0:
        return f"exited with status {status}"
    return f"was ended by signal {-status} ({signal.strsignal(-status)})"
