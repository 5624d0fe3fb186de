"""Takes the last digits off outputs, so that no verdict rests on them unless `floats` is on.

`k / n + noise / n` and `(k + noise) / n` differ in their last digits, and those give `k` away. Here both
become one value before any decoder sees them, so whatever is computed next is a function of the result over
the reals. How many digits go is learned for each number of the output from earlier calls, because a sum that
cancels keeps the error of its terms, however small it is itself.
"""

import math
import re
from collections import defaultdict
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any

import numpy as np

from leakprint.arrays import finite
from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Indices
from leakprint.scoring.decoder import Stateful
from leakprint.scoring.outputs import NUMBERS, Noted, Outputs, padded, with_notes
from leakprint.scoring.recent import RecentCalls, joined
from leakprint.scoring.text import NUMBER, as_text

# The share of a number that may be rounding error: 16 units in the last place for what looks like float32,
# 64 for float64, and 1 for a column of whole numbers.
_SINGLE, _DOUBLE, _WHOLE = 2.0**-19, 2.0**-46, 2.0**-52
# A step is also this share of the range, for terms that were far larger than their sum. The cap keeps
# ordinary values apart when they come mixed with huge ones.
_SHARE_OF_RANGE, _MAX_STEP = 1e-5, 1e-3
# The step of a column of which nothing is known yet, which changes no ordinary value.
_TINY = 1e-290
# The significant bits of bfloat16 and float16, and the blur in units of the largest value's last bit.
_HALVES, _BLUR = (8, 11), 16
# Errors cross an edge often enough to matter where they may be this share of a step.
_RISKY = 1e-4
# What is left when terms near 1 cancel, in float64 and in float32: at most this, and a multiple of that.
_RESIDUES = ((2.0**-42, 2.0**-62), (2.0**-20, 2.0**-29))
# A fit uses this many numbers, from no fewer and no more calls than these.
_SAMPLE, _FEWEST_CALLS, _MOST_CALLS = 2**14, 8, 512
# The most values that are kept to snap others to.
_MAX_ATOMS = 2**12
# Fits start at this many calls, and come as those double, or grow by this much where few values were close.
_FIRST_FIT, _GROWTH = 4, 8
# From these sizes on, a float32 and a float64 can be whole for want of digits, so being whole says little.
_WHOLE_SINGLE, _WHOLE_DOUBLE = 2**22, 2**51
# A new step changes values that decoders have learned, so a finer one must be this many times finer.
_FINER = 50
# A column is discrete if more than one of this many values ties with another.
_TIED = 8
# A value that is further than this share of a step from the grid would be changed by rounding.
_OFF_GRID = 1e-3
# Among many columns, up to this share may have close values by chance.
_CHANCE_TIES = 0.01
# A container with more items than this has items that are alike, and they share one grid.
_FEW = 16
# Outputs whose keys never recur would add grids without end.
_MAX_GRIDS = 2**8
# The same keys come in call after call.
_has_fraction = lru_cache(maxsize=16)(re.compile(r"\.\d|\d[eE][-+]?\d").search)

Change = Callable[[Any, Any], Any]


class Grid(Stateful):
    """Rounds each column to a power of ten: its `step`, or more for a value too large for its `precision`.

    Two roundings of one value could fall on either side of a step's edge. So a value that is near its `twin`,
    which is another column, is made equal to it. And in the `discrete` columns a value near one of the
    `atoms`, which are values seen before, becomes that atom. So exact outputs such as 1/3 come through.

    Half precision leaves no room for a step that errors seldom cross. There Laplace noise of scale `blur` is
    added first, after which an error of e adds at most 2 e / blur to any privacy loss.
    """

    learned = ("step", "precision", "discrete", "atoms", "twins", "blur")

    def __init__(self, bounded: bool) -> None:
        self.bounded = bounded
        self.step, self.precision, self.atoms, self.blur = np.zeros((4, 0))
        self.discrete, self.twins = np.zeros(0, bool), np.zeros((2, 0), np.intp)
        self.recent, self._continuous = RecentCalls(_FIRST_FIT), False

    def __call__(self, values: Floats) -> Floats:
        """`values`, by call and column, rounded as earlier rounds suggest. Then it learns from them."""
        if (new := values.shape[1] - len(self.step)) > 0:
            self.step = np.append(self.step, np.full(new, _TINY))
            self.precision = np.append(self.precision, np.full(new, _DOUBLE))
            self.discrete = np.append(self.discrete, np.zeros(new, bool))
        rounded = self._round(self._blurred(values) if len(self.blur) else values)
        room = min(max(_SAMPLE // len(self.step), _FEWEST_CALLS), _MOST_CALLS)
        self.recent.add(room, values)
        if self.recent.calls >= self.recent.due:
            (parts,) = self.recent.take(room, (_GROWTH if self._continuous else 2) * self.recent.calls)
            self._fit(joined(parts, np.full(len(self.step), np.nan)))
        return rounded

    def _blurred(self, values: Floats) -> Floats:
        # The width of a later call must not change the noise of an earlier one.
        noise = np.random.default_rng(self.recent.calls).laplace(size=(len(values), len(self.blur)))
        noise = (noise * self.blur)[:, : values.shape[1]]
        return values + np.pad(noise, [(0, 0), (0, values.shape[1] - noise.shape[1])])

    def _round(self, values: Floats) -> Floats:
        width = values.shape[1]
        step = self._steps(values, slice(width))
        column, twin = self.twins[:, self.twins.max(axis=0) < width]
        if len(column):
            values, own, other = values.copy(), values[:, column], values[:, twin]
            values[:, column] = np.where(np.abs(own - other) < step[..., column] / 2, other, own)
        # Dividing by a whole power of ten gives the float that the decimal is written as.
        inverse = np.where(step < 1, np.rint(1 / step), 1 / step)
        rounded = values * inverse
        np.rint(rounded, out=rounded)
        rounded /= inverse
        rounded += 0.0  # no negative zero
        if len(self.atoms):
            some = np.flatnonzero(self.discrete[:width])
            nearest = self._nearest(values[:, some])
            near = np.abs(values[:, some] - nearest) < step[..., some] / 2
            rounded[:, some] = np.where(near, nearest, rounded[:, some])
        return rounded

    def _steps(self, values: Floats, columns: Any) -> Floats:
        """The step of each of these columns, or of each value if some are too large for that."""
        step, precision = self.step[columns], self.precision[columns]
        if not (np.fmax(np.fmax.reduce(values), -np.fmin.reduce(values)) * precision > step).any():
            return step
        least = np.minimum(np.abs(values), 1e308) * precision
        return np.where(least > step, _power_of_ten(least), step)

    def _nearest(self, values: Floats) -> Floats:
        return self.atoms[np.searchsorted((self.atoms[1:] + self.atoms[:-1]) / 2, values)]

    def _fit(self, table: Floats) -> None:
        ordered = np.sort(table, axis=0)
        ordered[np.isinf(ordered)] = np.nan
        known = finite(ordered)
        size = np.abs(known).max(axis=0)
        whole = (known == np.rint(known)).all(axis=0)
        single = (known == known.astype(np.float32)).all(axis=0) & (~whole | (size >= _WHOLE_SINGLE))
        exact = whole & (size < _WHOLE_DOUBLE) & (self.bounded | ~single)
        self.precision = np.where(exact, _WHOLE, np.where(single, _SINGLE, _DOUBLE))
        self._find_blur(known, whole, size)
        for most, unit in _RESIDUES:
            if len(tiny := np.flatnonzero((size > 0) & (size <= most))):
                size[tiny[(known[:, tiny] % unit == 0).all(axis=0)]] = 1
        gaps = np.diff(ordered, axis=0)
        step = _wanted_step(ordered, gaps, size, single)
        moved = (step > self.step) | (step < self.step / _FINER)
        self.step = np.where(moved, step, self.step)
        if (moved & self.discrete).any():
            self.atoms = np.zeros(0)
        tied = _TIED * np.count_nonzero(~(gaps > self.step), axis=0) >= len(ordered)
        self._continuous = bool(tied.mean() < _CHANCE_TIES)
        self._find_twins(finite(table), np.maximum(self.step, self.precision * size), size)
        if len(columns := np.flatnonzero(tied)):
            self._find_atoms(ordered[:, columns], columns)

    def _find_blur(self, known: Floats, whole: Bits, size: Floats) -> None:
        """Half precision is known by the values, as their type is often lost: the longest fill its bits."""
        blur = np.zeros(len(size))
        if (known[0] == known[0].astype(np.float32)).any():
            fractions, axis = np.frexp(known)[0], 0 if len(size) <= _FEW else None
            for bits in _HALVES:
                fills = (fractions * 2**bits % 1 == 0).all(axis) & (fractions * 2**bits % 2 == 1).any(axis)
                exact = whole & (self.bounded | (size < 2**bits))
                blur += (fills & ~exact) * size * _BLUR / 2**bits
        self.blur = blur if blur.any() else np.zeros(0)

    def _find_twins(self, known: Floats, step: Floats, size: Floats) -> None:
        """Pairs columns that have kept within half a step of each other, and else neighbours among few."""
        columns = np.flatnonzero(self.precision * size > _RISKY * step)
        order = columns[known[:, columns].sum(axis=0).argsort()]
        apart = np.ones(len(order), bool)
        apart[1:] = (np.abs(np.diff(known[:, order])) >= step[order[1:]] / 2).any(axis=0)
        twins = order[np.maximum.accumulate(np.arange(len(order)) * apart)]
        if len(step) <= _FEW:  # neighbours are compared for ties
            alone = apart & np.append(apart[1:], True)[: len(order)] & (order > 0)
            twins[alone] = order[alone] - 1
        self.twins = np.stack([order, twins])[:, order != twins]

    def _find_atoms(self, ordered: Floats, columns: Indices) -> None:
        step = np.broadcast_to(self._steps(ordered, columns), ordered.shape)
        off_grid = np.abs(ordered / step - np.rint(ordered / step)) > _OFF_GRID
        ties = (np.diff(ordered, axis=0) < step[1:] / 2) & off_grid[1:]
        self.discrete = self.discrete.copy()  # it may have been restored from a file, as read-only
        self.discrete[columns] |= _TIED * ties.sum(axis=0) > np.isfinite(ordered).sum(axis=0)
        new = self.discrete[columns] & off_grid
        if len(self.atoms):
            new &= np.abs(ordered - self._nearest(ordered)) >= step / 2
        if new.any() and len(self.atoms) < _MAX_ATOMS:
            values, first = np.unique(ordered[new], return_index=True)
            apart = np.diff(values, prepend=-np.inf) > step[new][first]
            self.atoms = np.union1d(self.atoms, values[apart][:_MAX_ATOMS])


def _wanted_step(ordered: Floats, gaps: Floats, size: Floats, single: Bits) -> Floats:
    """Each column's step, from its sorted values, their `gaps` and `size`, and whether they are float32."""
    precision = np.where(single, _SINGLE, _DOUBLE)
    floor = precision * np.minimum(size, 1)
    # The range is judged from the gaps between distinct values, which a few huge ones do not sway: their
    # number times their lower quartile, and times their upper one.
    distinct = gaps > np.maximum(floor, precision * np.abs(ordered[1:]))
    count, ranked = distinct.sum(axis=0), np.sort(np.where(distinct, gaps, np.inf), axis=0)
    quartiles = np.take_along_axis(ranked, np.outer([1, 3], count - 1) // 4, axis=0)
    narrow, span = np.where(count > 0, quartiles, 0) * count
    # What is left of huge terms that cancel comes again and again. Doubles that never do are no such
    # residue, and the small ones among them keep their digits.
    terms = np.where(~single & (count == len(gaps)), narrow, span)
    least = np.maximum(np.minimum(_SHARE_OF_RANGE * span, _MAX_STEP), precision * terms)
    return _power_of_ten(np.clip(np.maximum(least, floor), _TINY, 1 / _TINY))


def _power_of_ten(least: Floats) -> Floats:
    return 10.0 ** np.ceil(np.log10(least))


class Rounding(Stateful):
    """Rounds the outputs of one attack, round after round, with a grid for each container in them.

    A float32 can be so large that its noise is rounded away. That is a leak if the inputs are `bounded`, as
    the user then vouched for that size. Otherwise every float32 would fail, on its last digit.
    """

    def __init__(self, bounded: bool = True) -> None:
        self._new_grid = partial(Grid, bounded)
        self._grids: dict[Any, Grid] = defaultdict(self._new_grid)

    def state(self) -> dict[str, Any]:
        return {"grids": [(path, grid.state(), grid.recent.state()) for path, grid in self._grids.items()]}

    def restore(self, state: dict[str, Any]) -> None:
        for path, learned, recent in state["grids"]:
            self._grids[path].restore(learned)
            self._grids[path].recent.restore(recent)

    def __call__(self, outputs: Outputs) -> Outputs:
        """The same outputs, of the same types, without their last digits. Integers are left as they are."""
        with np.errstate(all="ignore"):
            if (array := outputs.array) is None:
                return self._each(outputs)
            if array.dtype.kind != "f" or not array.size:
                return outputs
            rounded = self._grids[()](outputs.numbers(outputs.width))
            rounded = rounded.reshape(array.shape).astype(array.dtype, copy=False)
            return Outputs(rounded)

    def _each(self, outputs: Outputs) -> Outputs:
        """Walk the outputs once to gather each container's floats, and again to put them back rounded."""
        rows: dict[Any, list[Any]] = defaultdict(list)
        for output in outputs:
            _changed(output, (), lambda path, row: rows[path].append(row))
        rounded = {}
        for path, own in rows.items():
            kept = path in self._grids or len(self._grids) < _MAX_GRIDS
            rounded[path] = iter((self._grids[path] if kept else self._new_grid())(padded(own)))
        if not rows:
            return outputs
        return Outputs(
            [_changed(out, (), lambda path, row: next(rounded[path])[: len(row)]) for out in outputs]
        )


def _changed(part: Any, path: tuple[Any, ...], change: Change) -> Any:
    """`part`, with each container's floats replaced by `change(path, floats)` unless that is None."""
    new = part
    if type(part) is float:
        return part if (row := change(path, [part])) is None else float(row[0])
    if isinstance(part, str | bytes):
        return _changed_text(part, path, change)
    if isinstance(part, np.ndarray):
        if (
            part.dtype.kind == "f"
            and part.size
            and (row := change(path, np.asarray(part).ravel())) is not None
        ):
            new = row.reshape(part.shape).astype(part.dtype)
    elif isinstance(part, tuple):
        new = tuple(_changed_items(part, range(len(part)), path, change))
    elif isinstance(part, frozenset):
        new = frozenset(_changed_keys(part, path, change))
    elif isinstance(part, dict):
        keys = _changed_keys(part, path, change)
        new = dict(zip(keys, _changed_items(tuple(part.values()), keys, path, change), strict=True))
    if isinstance(part, Noted):
        return with_notes(
            np.asarray(new) if new is part else new, _changed(part.notes, (*path, "notes"), change)
        )
    return new


def _exact(items: Any) -> bool:
    """Whether these are integers alone, or labels alone that have no fraction."""
    kinds = set(map(type, items))
    return kinds <= {int, bool} or (kinds == {str} and not _has_fraction(" ".join(items)))


def _changed_keys(keys: Any, path: tuple[Any, ...], change: Change) -> Any:
    return keys if _exact(keys) else [_changed(key, (*path, "key"), change) for key in keys]


def _changed_items(items: tuple[Any, ...], keys: Any, path: tuple[Any, ...], change: Change) -> Any:
    kinds = set(map(type, items))
    if kinds == {float}:
        return items if (row := change(path, items)) is None else row.tolist()
    if (
        float in kinds
        and (row := change(path, [x if type(x) is float else math.nan for x in items])) is not None
    ):
        items = tuple([new if type(x) is float else x for x, new in zip(items, row.tolist(), strict=True)])
    if kinds <= NUMBERS or _exact(items):
        return items
    few = len(items) <= _FEW
    return [
        item
        if type(item) in NUMBERS
        else _changed(item, (*path, key if few and type(key) in (str, int) else None), change)
        for key, item in zip(keys, items, strict=True)
    ]


def _changed_text(part: str | bytes, path: tuple[Any, ...], change: Change) -> str | bytes:
    if (text := as_text(part)) is None or not _has_fraction(text):
        return part
    numbers = [math.nan if token.lstrip("+-").isdigit() else float(token) for token in NUMBER.findall(text)]
    if not numbers or (row := change((*path, "text"), numbers)) is None:
        return part
    pairs = zip(numbers, row.tolist(), strict=True)

    def rewritten(match: re.Match[str]) -> str:
        old, new = next(pairs)
        if old != new and math.isfinite(new):
            return repr(new)
        return match[0].removeprefix("-") if old == 0 else match[0]

    text = NUMBER.sub(rewritten, text)
    return text if isinstance(part, str) else text.encode()
