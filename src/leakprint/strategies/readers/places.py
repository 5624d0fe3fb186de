"""Reads many slots from an output in which each has a place of its own: a bin, a key or a row."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.scoring.outputs import Outputs, flatten

# The numbers kept for each place.
_DEPTH = 6
_LABELS = (str, int, float, bool, type(None))


@dataclass(frozen=True, eq=False)
class Places:
    """Where to look in an output, whatever its container.

    In an array, place i lies `shares[i]` of the way along the axis that is `length` long, or else the first.
    Under keys, `keys` gives each label's place, or -1 for a label with none. Where labels are not keys but
    values, `codes` gives a number for each.
    """

    shares: Floats
    length: int
    keys: Mapping[Any, int]
    codes: Mapping[Any, int]

    def read(self, outputs: Outputs) -> Floats:
        """Numbers by call and place, padded with zeros."""
        found = np.zeros((len(outputs), len(self.shares), _DEPTH))
        if outputs.stacked is not None:
            _fill(found, self._along(outputs.stacked))
        else:
            for target, output in zip(found, outputs, strict=True):
                _fill(target, self._within(output))
        return found

    def _along(self, arrays: Floats) -> Floats:
        shape = arrays.shape[1:]
        if not shape or 0 in shape:
            return np.empty((len(arrays), len(self.shares), 0))
        axis = shape.index(self.length) if self.length in shape else 0
        picked = arrays.take((self.shares * shape[axis]).astype(np.intp), axis + 1)
        return np.moveaxis(picked, axis + 1, 1).reshape(len(arrays), len(self.shares), -1)

    def _within(self, output: Any) -> Floats:
        if isinstance(output, np.ndarray):
            return self._along(output[None])[0]
        if isinstance(output, frozenset):
            return self._keyed((key, ()) for key in output)
        if isinstance(output, dict):
            if any(key in self.keys for key in output):
                return self._keyed(output.items())
            output = tuple(output.values())
        if not isinstance(output, tuple) or not output:
            return np.empty((len(self.shares), 0))
        return self._in_sequence(output)

    def _in_sequence(self, parts: tuple[Any, ...]) -> Floats:
        if all(isinstance(part, _LABELS) for part in parts):
            if self.keys and isinstance(parts[0], str):
                return self._keyed((key, ()) for key in parts)
            numbers = [part if isinstance(part, float) else self.codes.get(part, part) for part in parts]
            return self._within(flatten(tuple(x if isinstance(x, int | float) else -1 for x in numbers)))
        lists = [_listed(part) for part in parts]
        if len({len(items) for items in lists}) == 1 and len(lists[0]) > 0:
            if len(parts) <= _DEPTH and self._are_keys(lists[0]):  # a column of keys, and others of figures
                return self._keyed((key, tuple(rest)) for key, *rest in zip(*lists, strict=True))
            if self._are_keys([items[0] for items in lists]):  # a record for each key
                return self._keyed((key, tuple(rest)) for key, *rest in lists)
            if len(parts) == self.length:  # a record for each place
                records = [self._within(tuple(items)) for items in zip(*lists, strict=True)]
                return np.hstack(records)
        return np.hstack([self._within(part) for part in parts[:_DEPTH]])

    def _are_keys(self, labels: list[Any]) -> bool:
        known = all(isinstance(label, _LABELS) and label in self.keys for label in labels)
        return known and len(set(labels)) == len(labels)

    def _keyed(self, items: Iterable[tuple[Any, Any]]) -> Floats:
        """For each place, whether its key is there, and the numbers under it."""
        found = np.zeros((len(self.shares) + 1, _DEPTH))
        widest = 1
        for key, value in items:
            numbers = flatten(value)[: _DEPTH - 1]
            found[self.keys.get(key, -1), : 1 + len(numbers)] = 1, *numbers
            widest = max(widest, 1 + len(numbers))
        return found[:-1, :widest]


def _listed(part: Any) -> list[Any]:
    if isinstance(part, np.ndarray):
        return part.tolist() if part.ndim == 1 else []
    return list(part.values()) if isinstance(part, dict) else list(part) if isinstance(part, tuple) else []


def _fill(target: Floats, numbers: Floats) -> None:
    """Copy in the numbers, or the first and last of too many."""
    if numbers.shape[-1] > _DEPTH:
        numbers = np.concatenate([numbers[..., : _DEPTH // 2], numbers[..., -_DEPTH // 2 :]], axis=-1)
    target[..., : numbers.shape[-1]] = numbers
