"""What a function's bytecode says, in a form that is the same in every process."""

import dis
import re
from functools import lru_cache
from types import CodeType
from typing import Any, NamedTuple

from leakprint.runners.sources import digest

SCALARS = frozenset({type(None), bool, int, float, complex, str, bytes, range, slice, type(...)})
_ADDRESS = re.compile(r" at 0x\w+")


class CodeFacts(NamedTuple):
    """A digest of a function's code, and what it mentions. Each import is its name, members and level."""

    digest: str
    globals: frozenset[str]
    names: frozenset[str]
    strings: frozenset[str]
    imports: tuple[tuple[str, tuple[str, ...], int], ...]


@lru_cache(maxsize=1024)
def read_code(code: CodeType) -> CodeFacts:
    """The facts of this code, with those of the functions inside it."""
    inner = [read_code(each) for each in code.co_consts if isinstance(each, CodeType)]
    values = [each for each in code.co_consts if not isinstance(each, CodeType)]
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    imports = [
        (step.argval, steps[at - 1].argval or (), steps[at - 2].argval)
        for at, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
    ]
    loaded = {step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
    parts = code.co_code, code.co_names, code.co_varnames, code.co_freevars, code.co_exceptiontable
    return CodeFacts(
        digest(f"{parts}{list(map(spell, values))}{[each.digest for each in inner]}"),
        frozenset(loaded).union(*(each.globals for each in inner)),
        frozenset(code.co_names).union(*(each.names for each in inner)),
        frozenset(each for each in values if isinstance(each, str)).union(*(each.strings for each in inner)),
        (*imports, *(each for nested in inner for each in nested.imports)),
    )


def spell(value: Any) -> str:
    """A simple value, spelled the same in every process."""
    if isinstance(value, set | frozenset):
        return str(sorted(map(spell, value)))
    if type(value) is int:
        return hex(value)
    return repr(value) if type(value) in SCALARS else _ADDRESS.sub("", repr(value))
