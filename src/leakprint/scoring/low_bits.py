"""Reading the low bits of outputs.

A sum of floats is no more precise than its larger term. So noise added to an answer of 1 gives multiples of
2^-53 (2^-24 in float32), while noise added to 0 keeps finer bits whenever it is small: Haney, Desfontaines,
Hartman, Shrestha and Hay, "Precision-based attacks and interval refining". All that is read here is where
a number's lowest set bit lies, so one decoder serves every width of float, and integers too.
"""

import numpy as np

from leakprint.arrays import moderate
from leakprint.domains import Floats
from leakprint.referee.layout import Layout
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.fields import Fields
from leakprint.scoring.learner import Trained
from leakprint.scoring.outputs import Outputs, padded
from leakprint.scoring.vocabulary import AMOUNTS

# How many of an output's numbers are searched for the finest, without training.
_WIDTH = 16
# As code: the first number's fraction and exponent, and the zeros that end that fraction.
_PARTS = "np.frexp(float(np.ravel(out)[0]))"
_TRAILING = f"np.log2(np.gcd(int(np.ldexp({_PARTS}[0], 53)), 2**53))"


def float_decoders(layout: Layout) -> list[Decoder]:
    """The decoders that join any plan with this layout when low bits may be read."""
    return [Precision(len(layout.slots)), LowBits(1)] if layout.count == 1 else [LowBits(layout.count)]


def lowest_bit(numbers: Floats) -> Floats:
    """The exponent of each number's lowest set bit. It is 0 for 0, and NaN for what is not finite.

    >>> lowest_bit(np.array([12.0, -0.75, 0.1, np.float32(0.1)])).tolist()
    [2.0, -2.0, -55.0, -27.0]
    """
    known = np.isfinite(numbers)
    fraction, exponent = np.frexp(np.where(known, numbers, 0))
    whole = np.ldexp(fraction, 53).astype(np.int64) | 2**53
    return np.where(known, np.frexp(whole & -whole)[1] + (exponent - 54.0), np.nan)


class Precision(Decoder):
    """Reads a lone slot from the precision of the first numbers of the output, with no training.

    A mean that is divided by its `size` after the noise is added is multiplied back. That is exact only to a
    unit in the last place, so the roundest of three neighbouring floats is taken.
    """

    heads = ("lowest bit", "trailing zeros", "finest bit", "lowest bit of the total")

    def __init__(self, size: int) -> None:
        self.size = size
        self.meanings = (
            "the exponent of the lowest set bit of the output's first number",
            "the zeros that end the output's first number, written as a float64",
            f"the exponent of the lowest set bit in any of the output's first {_WIDTH} numbers",
            f"the exponent of the lowest set bit of {size:,} times the output's first number",
        )

    def score(self, outputs: Outputs) -> Floats:
        numbers = outputs.numbers(_WIDTH)
        lowest, total = lowest_bit(numbers), numbers[:, 0] * self.size
        near = np.stack([np.nextafter(total, -np.inf), total, np.nextafter(total, np.inf)])
        trailing = lowest[:, 0] - np.frexp(numbers[:, 0])[1] + 53
        scores = [lowest[:, 0], trailing, np.fmin.reduce(lowest, axis=1), lowest_bit(near).max(axis=0)]
        return moderate(np.array(scores))[..., None]

    def expression(self, head: int) -> str | None:
        return (f"{_TRAILING} + {_PARTS}[1] - 53", _TRAILING, None, None)[head]


class LowBits(Trained):
    """The trained heads, with each number replaced by the exponent of its lowest set bit."""

    def __init__(self, slots: int) -> None:
        super().__init__(slots)
        self.heads = tuple(f"low bits: {head}" for head in self.heads)

    def fields(self, outputs: Outputs) -> Fields:
        whole, found = super().fields(outputs), Fields(len(outputs))
        found.shapes = whole.shapes
        for field, (calls, rows) in whole.arrays.items():
            if field[0] in AMOUNTS:
                found.arrays[field] = calls, lowest_bit(padded(rows))
        for (field, keys), (calls, rows) in whole.named.items():
            if field[0] in AMOUNTS:
                found.named[field, keys] = calls, lowest_bit(padded(rows))
        return found

    def describe(self, head: int) -> str:
        return f"{super().describe(head)}, with each number read as the exponent of its lowest set bit"

    def expression(self, head: int) -> str | None:
        return None
