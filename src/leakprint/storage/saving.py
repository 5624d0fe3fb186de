"""Values as strict JSON and back: claims, tasks, domains, outputs and what attacks have learned.

What JSON lacks is written as an object whose first key starts with "$". Decoding builds only the types that
are named in this module, so a file can neither import nor run anything.
"""

import base64
import math
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.errors import UsageError

# The frozen dataclasses that a file may hold, by module. Saved files use these names, so they never change.
_HOMES = {
    "claims.dpsgd": ["DPSGD"],
    "claims.profiles": ["DP", "GDP", "Profile"],
    "claims.renyi": ["RDP", "ZCDP"],
    "domains.categories": ["Categories", "Text"],
    "domains.dates": ["Dates"],
    "domains.table": ["Table"],
    "domains.vectors": ["Ball", "Box"],
    "scoring.outputs": ["Opaque", "Raised"],
    "tasks.canaries": ["Canaries"],
    "tasks.clusters": ["Clustering", "OneCluster", "TopVector"],
    "tasks.counter": ["Counter"],
    "tasks.mean": ["Mean"],
    "tasks.queries": ["Queries"],
    "tasks.records": ["Records"],
    "tasks.stream": ["Stream"],
    "tasks.synthetic": ["Synthetic"],
}
_HOME_OF = {name: f"leakprint.{home}" for home, names in _HOMES.items() for name in names}
_COLLECTIONS: dict[str, Callable[[Any], Any]] = {"$tuple": tuple, "$set": set, "$frozenset": frozenset}
_NUMERIC = {np.dtype(code).name: np.dtype(code).newbyteorder("<") for code in "?bhiqBHIQefdFD"}
_TIMES = ("datetime64[D]", "datetime64[us]")
# Arrays of up to this many numbers stay readable in the file.
_READABLE = 32


def encode(value: Any) -> Any:
    """`value` as JSON values. Raises `UsageError` if it holds a type that cannot be saved.

    >>> encode({"edges": (0.5, math.inf)})
    {'edges': {'$tuple': [0.5, {'$float': 'inf'}]}}
    """
    kind = type(value)
    if value is None or kind in (bool, str) or (kind is int and value.bit_length() < 1024):
        return value
    if kind is int:
        return {"$int": hex(value)}
    if kind is float:
        return value if math.isfinite(value) else {"$float": repr(value)}
    if kind is bytes:
        return {"$bytes": value.hex()}
    if kind is list:
        return [encode(item) for item in value]
    if isinstance(value, tuple):
        return {"$tuple": [encode(item) for item in value]}
    if kind in (set, frozenset):
        return {f"${kind.__name__}": [encode(item) for item in sorted(value, key=repr)]}
    if isinstance(value, dict):
        if all(type(key) is str and not key.startswith("$") for key in value):
            return {key: encode(item) for key, item in value.items()}
        return {"$dict": [[encode(key), encode(item)] for key, item in value.items()]}
    if isinstance(value, np.generic):
        return {"$scalar": _encode_array(np.asarray(value))}
    if isinstance(value, np.ndarray):
        return _encode_array(value)
    if _HOME_OF.get(kind.__name__) == kind.__module__:
        given = {field.name: encode(getattr(value, field.name)) for field in fields(value) if field.init}
        return {"$type": kind.__name__, **given}
    raise UsageError(f"cannot save a {kind.__name__}: only arrays, numbers, strings and containers of those")


def decode(data: Any) -> Any:
    """The value that `encode` turned into `data`. Call it under `reading`, which reports damage.

    >>> decode(encode({(1, "a"): np.arange(3)}))
    {(1, 'a'): array([0, 1, 2])}
    """
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    tag = next((key for key in data if key.startswith("$")), None)
    if tag is None:
        return {key: decode(item) for key, item in data.items()}
    if tag in _COLLECTIONS:
        return _COLLECTIONS[tag](map(decode, data[tag]))
    if tag == "$type":
        if data[tag] not in _HOME_OF:
            raise UsageError("it names a type that this leakprint does not know")
        kind = getattr(import_module(_HOME_OF[data[tag]]), data[tag])
        return kind(**{key: decode(item) for key, item in data.items() if key != tag})
    if tag == "$array":
        return _decode_array(data)
    readers: dict[str, Callable[[Any], Any]] = {
        "$int": lambda text: int(text, 16),
        "$float": float,
        "$bytes": bytes.fromhex,
        "$dict": lambda pairs: {decode(key): decode(item) for key, item in pairs},
        "$scalar": lambda array: _decode_array(array)[()],
    }
    return readers[tag](data[tag])


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn whatever goes wrong in taking up the contents of the file `name` into one clear error."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{name} is damaged: {error}") from None
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError, zlib.error):
        raise UsageError(f"{name} is damaged: a part is missing, or is not what leakprint wrote") from None
    except MemoryError:
        raise UsageError(f"{name} is damaged, or too large for this machine's memory") from None


def _encode_array(array: NDArray[Any]) -> dict[str, Any]:
    dtype = {"U": "str", "S": "bytes", "O": "object"}.get(array.dtype.kind, array.dtype.name)
    head = {"$array": dtype, "shape": list(array.shape)}
    if dtype in ("str", "bytes", "object"):
        return head | {"items": encode(array.ravel().tolist())}
    if dtype in _TIMES:
        return head | {"items": np.datetime_as_string(array).ravel().tolist()}
    if dtype not in _NUMERIC:
        raise UsageError(f"cannot save an array of {dtype}")
    if array.size <= _READABLE and array.dtype.kind != "c" and np.isfinite(array).all():
        return head | {"items": array.ravel().tolist()}
    packed = zlib.compress(array.astype(_NUMERIC[dtype], copy=False).tobytes(), 3)
    return head | {"zlib": base64.b64encode(packed).decode()}


def _decode_array(data: dict[str, Any]) -> NDArray[Any]:
    name, shape = data["$array"], data["shape"]
    if "zlib" in data:
        size = math.prod(shape) * _NUMERIC[name].itemsize
        # The limit keeps a small file from unpacking into more than the array that it declares.
        stream = zlib.decompressobj()
        raw = stream.decompress(base64.b64decode(data["zlib"], validate=True), size + 1)
        if not stream.eof:
            raise UsageError("an array does not have the size that it states")
        return np.frombuffer(raw, _NUMERIC[name]).astype(name).reshape(shape)
    items = decode(data["items"])
    if name == "object":
        return np.fromiter(items, object, len(items)).reshape(shape)
    dtype = name if name in ("str", "bytes", *_TIMES) else _NUMERIC[name].name
    return np.array(items, dtype).reshape(shape)
