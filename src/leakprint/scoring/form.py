"""A decoder for the form of an output: what was raised, its type and shape, and whether it is finite."""

import math
import zlib
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import Indices
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.outputs import Opaque, Outputs, Raised, flatten

_FLAWS = ("", " with NaN", " with an infinity", " with NaN and an infinity")


class Form(Decoder):
    """Gives each form of output a score of its own. It reads a lone slot, and needs no training."""

    heads = ("form",)
    meanings = ("the form of the output: its type, its length, and whether it is finite",)

    def score(self, outputs: Outputs) -> Floats:
        if outputs.stacked is None:
            return np.array([[[_code(form_of(output))] for output in outputs]])
        codes = np.array([_code(_shape(outputs.stacked.shape[1:]) + flaw) for flaw in _FLAWS])
        return codes[_flaws(outputs.numbers(outputs.width))][None, :, None]


def form_of(output: Any) -> str:
    """The form of a plain output, in words.

    >>> form_of(np.array([1.0, np.nan]))
    'an array of shape (2,) with NaN'
    """
    if type(output) is float:
        return _shape(()) + _FLAWS[math.isnan(output) + 2 * math.isinf(output)]
    if isinstance(output, Raised):
        return f"a raised {output.name}"
    if isinstance(output, Opaque):
        return f"a {output.name} object"
    if output is None:
        return "None"
    if isinstance(output, np.ndarray | float | int):
        form = _shape(getattr(output, "shape", ()))
    elif isinstance(output, str | bytes):  # its length may be that of a number's digits
        form = "text"
    else:
        form = f"a {type(output).__name__.removeprefix('Noted').lower()} of length {len(output)}"
    return form + _FLAWS[int(_flaws(flatten(output)[None])[0])]


def _shape(shape: tuple[int, ...]) -> str:
    return f"an array of shape {shape}" if shape else "a number"


def _flaws(numbers: Floats) -> Indices:
    if np.isfinite(numbers).all():
        return np.zeros(len(numbers), np.intp)
    return np.add(np.isnan(numbers).any(axis=1), 2 * np.isinf(numbers).any(axis=1))


def _code(form: str) -> float:
    return zlib.crc32(form.encode()) / 2**32
