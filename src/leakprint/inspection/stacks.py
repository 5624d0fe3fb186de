"""Where in the mechanism's code a draw or an operation happens."""

import itertools
import os
import sys
from functools import cache
from types import CodeType, FrameType

from leakprint.findings import Frame

# Lines of the mechanism's code, innermost first.
Stack = tuple[Frame, ...]

_OWN = os.path.dirname(__file__) + os.sep
# A draw is reported at the line that asked these packages for it.
_SAMPLERS = ("numpy", "scipy", "random", "secrets", "torch", "jax", "contextlib")
_SKIPPED = -1


class Stacks:
    """Numbers the call stacks seen in one inspection. Two calls on one line have different numbers."""

    def __init__(self) -> None:
        self._instructions: dict[tuple[int, int], int] = {}
        self._codes: list[CodeType] = []  # kept alive, so that no id is used twice
        self._positions: dict[tuple[object, ...], int] = {}
        self._lines: list[Frame | None] = []
        self._numbers: dict[tuple[int, ...], int] = {}
        self._stacks: list[tuple[int, ...]] = []
        self.frames = cache(self._frames)

    def here(self, root: FrameType | None) -> int:
        """The number of the current stack, down to the frame `root`."""
        frame: FrameType | None = sys._getframe(1)
        found = []
        while frame is not root and frame is not None:
            key = id(frame.f_code), frame.f_lasti
            position = self._instructions.get(key)
            if position is None:
                position = self._instructions[key] = self._position(frame)
            if position != _SKIPPED:
                found.append(position)
            frame = frame.f_back
        number = self._numbers.setdefault(stack := tuple(found), len(self._stacks))
        if number == len(self._stacks):
            self._stacks.append(stack)
        return number

    def _frames(self, number: int) -> Stack:
        """The lines of a stack, innermost first. One that recursion repeats is given once."""
        frames = filter(None, (self._lines[at] for at in self._stacks[number]))
        return tuple({(frame.file, frame.line): frame for frame in frames}.values())

    def _position(self, frame: FrameType) -> int:
        code = frame.f_code
        self._codes.append(code)
        if is_own(code):
            return _SKIPPED
        # The interpreter moves a call to another instruction once it is hot, but its columns stay.
        columns = next(itertools.islice(code.co_positions(), frame.f_lasti // 2, None))
        position = self._positions.setdefault((code.co_filename, code.co_name, columns), len(self._lines))
        if position == len(self._lines):
            self._lines.append(None if is_sampler(frame) else Frame.of(frame))
        return position


def is_own(code: CodeType) -> bool:
    """Whether this is code of the inspection itself."""
    return code.co_filename.startswith(_OWN)


def is_sampler(frame: FrameType) -> bool:
    """Whether the frame is inside a library of arrays or of random numbers."""
    return str(frame.f_globals.get("__name__")).partition(".")[0] in _SAMPLERS
