"""Tests for noise that repeats between copies of a mechanism, or between the places of a batch.

Noise that is drawn afresh repeats a given run of answers with a chance of at most exp(-surprisal), so a
surprising run that comes twice was not drawn afresh.
"""

import hashlib
import math
from collections import Counter
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.scoring.outputs import Outputs, flatten

# In nats. Nine answers that all differ are this surprising: a chance of 4e-9.
REPEAT_SURPRISAL = 19.5
# About so many of an output's values are kept, and so many of those are compared between copies.
_COLUMNS, _COMPARED_COLUMNS = 1024, 16


def table_of(summaries: list[Floats]) -> Floats:
    """Summaries as rows of one length. A missing value is a number too, so that it equals itself."""
    return np.nan_to_num(Outputs(summaries).numbers(max(map(len, summaries))), nan=-math.pi)


def has_constant(table: Floats) -> bool:
    """Whether some value is the same in every call."""
    return bool((table == table[0]).all(axis=0).any())


def summarize(output: Any) -> Floats:
    """A digest of an output, and then some of its values."""
    numbers = flatten(output)
    # Sums are rounded differently at different places in a batch, and on different processors.
    fractions, exponents = np.frexp(numbers)
    numbers = np.ldexp(np.round(fractions * 2.0**40), exponents - 40) + 0.0
    digest = hashlib.shake_256(numbers.tobytes() + _outline(output).encode(errors="replace")).digest(6)
    return np.append(float(int.from_bytes(digest)), numbers[:: len(numbers) // _COLUMNS + 1])


def _outline(output: Any) -> str:
    """All of an output but its floats, spelled the same in every process."""
    if isinstance(output, dict):
        return f"{list(output)}{_outline(tuple(output.values()))}"
    if isinstance(output, tuple):
        return f"({','.join(map(_outline, output))})"
    if isinstance(output, frozenset):
        return repr(sorted(map(repr, output)))
    if isinstance(output, int):
        return hex(output)
    return "" if isinstance(output, float | np.ndarray) else repr(getattr(output, "name", output))


def surprisal(run: Floats) -> float:
    """Minus the log of the greatest chance that independent draws from any one law give this run."""
    return sum(count * math.log(len(run) / count) for count in Counter(run.tolist()).values())


def run_digests(table: Floats, least: float = REPEAT_SURPRISAL) -> frozenset[str]:
    """Digests of the surprising runs. Single values count too, since a time stamp can hide a repeat."""
    marks = set()
    for column in {0, *np.linspace(1, table.shape[1], _COMPARED_COLUMNS, endpoint=False, dtype=int).tolist()}:
        for run in table.T[column : column + 1]:
            counts_calls = column > 0 and ((run[1:] >= run[:-1]).all() or (run[1:] <= run[:-1]).all())
            if surprisal(run) >= least and not counts_calls:
                marks.add(hashlib.shake_256(b"%d:" % column + run.tobytes()).hexdigest(12))
    return frozenset(marks)


def shared_noise(batches: list[list[Floats]]) -> tuple[float, bool]:
    """The surprisal of a value that changes only between these batches of one input; and if one never does.

    That is the surprisal of all its calls, less that of one call from each batch and of the choice of value.
    It is -inf if no value behaves so.
    """
    table, sizes = table_of([row for batch in batches for row in batch]), [len(batch) for batch in batches]
    firsts = table[np.cumsum(sizes) - sizes]
    agree = (table == firsts.repeat(sizes, axis=0)).all(axis=0)
    suspects = np.flatnonzero(agree & (firsts != firsts[0]).any(axis=0))
    evidence = max((surprisal(table[:, at]) - surprisal(firsts[:, at]) for at in suspects), default=-math.inf)
    return evidence - math.log(table.shape[1]), has_constant(table)
