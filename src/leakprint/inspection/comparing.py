"""Where two outputs differ."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.scoring.outputs import Raised, spell

# By the path of each part of an output: an array of numbers, or a label.
Parts = dict[str, Any]
# By path: which numbers differ, or True if the parts cannot be compared.
Differences = dict[str, Any]

# Numbers that agree to these many units in the last place differ by rounding alone.
_ULPS = {"float64": 4096, "float32": 8}


def parts_of(output: Any) -> Parts:
    """A plain output, taken apart. The order of a dict's keys is left out."""
    return dict(_walk(output, "output"))


def _walk(part: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(part, dict):
        yield path, "a dict"
        for key, item in part.items():
            yield from _walk(item, f"{path}[{spell(key)}]")
    elif isinstance(part, tuple) and not all(type(item) in (float, int, bool) for item in part):
        yield path, f"{len(part):,} items"
        for index, item in enumerate(part):
            yield from _walk(item, f"{path}[{index}]")
    elif isinstance(part, np.ndarray | tuple | float | int) and np.asarray(part).dtype != object:
        yield path, np.asarray(part)
    else:
        yield path, part
    for name, note in getattr(part, "notes", {}).items():
        yield from _walk(note, f"{path}.{name}")


def differences(first: Parts, second: Parts) -> Differences:
    """The parts that are not the same in both."""
    found: Differences = {}
    for path in first | second:
        a, b = first.get(path), second.get(path)
        if not isinstance(a, np.ndarray) or not isinstance(b, np.ndarray):
            if path not in first or path not in second or type(a) is not type(b) or a != b:
                found[path] = True
        elif a.shape != b.shape:
            found[path] = True
        elif a.tobytes() != b.tobytes():
            rounding = _ULPS[a.dtype.name] * np.finfo(a.dtype).eps if a.dtype.name in _ULPS else 0
            a, b = a.astype(float), b.astype(float)
            typical = np.median(np.abs(a[np.isfinite(a)])) if np.isfinite(a).any() else 0
            if (mask := ~np.isclose(a, b, rounding, rounding * typical, equal_nan=True)).any():
                found[path] = np.asarray(mask)
    return found


def without(found: Differences, others: Differences) -> Differences:
    """The differences in `found` at places where `others` has none."""
    left = {}
    for path, mask in found.items():
        if any(path.startswith(other) and others[other] is True for other in others):
            continue
        if path in others and mask is not True:
            mask = mask & ~others[path]
        if np.any(mask) and not (mask is True and any(other.startswith(path) for other in others)):
            left[path] = mask
    return left


def are_labels(found: Differences, first: Parts, second: Parts) -> bool:
    """Whether the outputs differ only in their form, their labels or whole numbers."""
    return all(
        mask is True or all((side[path][mask].astype(float) % 1 == 0).all() for side in (first, second))
        for path, mask in found.items()
    )


def numbers(parts: Parts, like: Parts) -> Floats | None:
    """All the numbers of `parts`, in the order of `like`; None if the two differ in more than numbers."""
    if any(mask is True for mask in differences(parts, like).values()):
        return None
    arrays = [parts[path].ravel() for path, part in like.items() if isinstance(part, np.ndarray)]
    return np.concatenate([np.empty(0), *arrays])


def describe(found: Differences, first: Parts, second: Parts) -> str:
    """The first difference, in words."""
    path, mask = next(iter(found.items()))
    if mask is True:
        return f"{path} is {_brief(first, path)} on one input and {_brief(second, path)} on the other"
    index = tuple(np.argwhere(mask)[0].tolist())
    a, b = (float(side[path][index]) for side in (first, second))
    digits = next((digits for digits in range(6, 17) if f"{a:.{digits}g}" != f"{b:.{digits}g}"), 17)
    place = f"{path}{list(index) if index else ''}"
    return f"{place} is {a:.{digits}g} on one input and {b:.{digits}g} on the other"


def _brief(parts: Parts, path: str) -> str:
    if path not in parts:
        return "missing"
    part = parts[path]
    if isinstance(part, np.ndarray):
        return f"of shape {part.shape}" if part.ndim else f"{float(part):.6g}"
    if isinstance(part, Raised):
        return f"a raised {part.name}"
    return (part if isinstance(part, str) else spell(part))[:60]
