"""How to open other libraries' objects, without importing the libraries.

A reader returns an object's contents, and a dict of notes: whatever else it shows, such as a frame's column
names or a column's categories. Both may hold more such objects. To read another kind of output, add
its reader to `READERS`.
"""

import sys
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from functools import lru_cache
from typing import Any

import numpy as np

from leakprint.scoring.models import fitted_attributes, is_model, open_tree

Opened = tuple[Any, dict[str, Any]]
Opener = Callable[[Any], Opened]

# A sparse matrix with more cells than this is read as a dict of its entries.
_MAX_DENSE = 2**16


def _array(output: Any) -> Opened:
    try:
        array = np.asarray(output)
    except (RuntimeError, TypeError):  # a tensor that tracks gradients, or is on another device
        array = np.array(output.tolist())
    if array.dtype.kind == "M":
        array = np.where(np.isnat(array), np.array(None), np.datetime_as_string(array, "auto"))
    elif array.dtype.kind == "m":
        array = np.asarray(array / np.timedelta64(1, "s"))
    elif array.dtype.name == "bfloat16":
        array = array.astype(np.float32)
    notes = _about(output) | ({"names": array.dtype.names} if array.dtype.names else {})
    if array.dtype.kind == "f" and array.itemsize > 8:  # no Python number holds a long double
        array = array.astype(float)
    return array if array.dtype.kind in "fiub" and not np.isscalar(output) else array.tolist(), notes


def _about(output: Any) -> dict[str, Any]:
    """What a frame, a series, an index or a labelled array shows besides its values."""
    if isinstance(output, np.ndarray | np.generic):
        return {}
    notes = {name: getattr(output, name, None) for name in ("name", "attrs")}
    if hasattr(type(output), "coords"):
        notes["coords"] = {name: axis.values for name, axis in output.coords.items()}
    if hasattr(type(output), "nlevels") and output.nlevels > 1:  # levels keep the labels of dropped rows
        notes |= {"names": list(output.names), "levels": list(output.levels)}
    if not isinstance(dtype := getattr(output, "dtype", None), np.dtype | None) and str(dtype) != "str":
        notes |= {"dtype": str(dtype), "categories": getattr(dtype, "categories", None)}
    return {name: note for name, note in notes.items() if note is not None and not _blank(note)}


def _blank(note: Any) -> bool:
    return isinstance(note, str | dict) and not note


def _masked(array: Any) -> Opened:
    """NaN stands for what is masked. The values under the mask are there for anyone to read."""
    if array.dtype.kind not in "fiub":
        return array.tolist(), {"data": array.data}
    return np.ma.filled(array.astype(float), np.nan), {"data": np.where(array.mask, array.data, 0)}


def _frame(frame: Any) -> Opened:
    """A data frame as a dict of columns, or a series as one column. An index makes each column a dict.

    A frame of floats whose rows are merely numbered is a matrix, and stays one.
    """
    index, keys = getattr(frame, "index", None), None
    notes: dict[str, Any] = {}
    if index is not None:
        numbered = type(index).__name__ == "RangeIndex" and index.name is None
        keys = None if numbered or not index.is_unique else list(index)
        if about := _about(index):
            notes["axes[0]"] = about
        if (keys is None or frame.empty) and not (numbered and index.start == 0 and index.step == 1):
            notes["index"] = list(index)

    def column(series: Any) -> Any:
        values = series.to_numpy()
        return values if keys is None else dict(zip(keys, values, strict=True))

    if not hasattr(type(frame), "columns"):
        return column(frame), notes | _about(frame)
    named = (
        frame.items() if hasattr(type(frame), "items") else ((name, frame[name]) for name in frame.columns)
    )
    columns: dict[Any, Any] = {}
    for place, (name, series) in enumerate(named):
        columns[(name, place) if name in columns else name] = column(series)
        if about := {key: note for key, note in _about(series).items() if key in ("dtype", "categories")}:
            notes[f"dtypes[{name!r}]"] = about
    for name, note in (("attrs", getattr(frame, "attrs", {})), ("axes[1]", _about(frame.columns))):
        notes |= {name: note} if note else {}
    if columns and all(type(each) is np.ndarray and each.dtype.kind == "f" for each in columns.values()):
        return np.column_stack(list(columns.values())), notes | {"columns": list(frame.columns)}
    return columns, notes


def _arrow_table(table: Any) -> Opened:
    names = [
        (name, i) if table.column_names.count(name) > 1 else name for i, name in enumerate(table.column_names)
    ]
    return dict(zip(names, table.columns, strict=True)), {"schema.metadata": table.schema.metadata}


def _arrow_array(array: Any) -> Opened:
    dictionaries = [getattr(chunk, "dictionary", None) for chunk in getattr(array, "chunks", [array])]
    return array.to_pylist(), {"type": str(array.type), "dictionary": dictionaries}


def _sparse(matrix: Any) -> Opened:
    """Its values, and where it stores zeros, which may be where rows were."""
    entries = matrix.tocoo()
    notes = {"shape": matrix.shape, "zeros": np.stack([entries.row, entries.col])[:, entries.data == 0]}
    dense = np.prod(matrix.shape, dtype=float) <= _MAX_DENSE
    return matrix.toarray() if dense else dict(matrix.todok().items()), notes


def _tensor(tensor: Any) -> Opened:
    tensor = (tensor.dequantize() if tensor.is_quantized else tensor.detach()).cpu().to_dense()
    narrow = tensor.is_floating_point() and tensor.element_size() < 4  # numpy lacks most such types
    return (tensor.float() if narrow else tensor).numpy(force=True), {}


def _record(output: Any) -> Opened:
    """An object that declares itself a bundle of values: all of them, even those that it does not print."""
    declared = fields(output) if is_dataclass(output) else getattr(output, "__attrs_attrs__", ())
    values = {each.name: getattr(output, each.name, None) for each in declared}
    for store in ("__dict__", "__pydantic_extra__", "__pydantic_private__"):
        values |= getattr(output, store, None) or {}
    return values, {"__class__.__name__": type(output).__name__}


def _text(output: Any) -> Opened:
    return output.isoformat() if hasattr(output, "isoformat") else str(output), {}


# By the top-level package and the name of a class. Its subclasses are read alike.
READERS: dict[str, Opener] = {
    **dict.fromkeys(["pandas.NAType", "pandas.NaTType"], lambda missing: (None, {})),
    **dict.fromkeys(["datetime.date", "datetime.time", "pandas.Period", "pandas.Interval"], _text),
    **dict.fromkeys(["uuid.UUID", "pathlib.PurePath", "ipaddress._IPAddressBase", "numpy.dtype"], _text),
    **dict.fromkeys(["types.SimpleNamespace", "argparse.Namespace", "pydantic.BaseModel"], _record),
    **dict.fromkeys(["_io.BytesIO", "_io.StringIO"], lambda stream: (stream.getvalue(), {})),
    **dict.fromkeys(["pyarrow.Table", "pyarrow.RecordBatch"], _arrow_table),
    **dict.fromkeys(["pyarrow.Array", "pyarrow.ChunkedArray"], _arrow_array),
    "pyarrow.Scalar": lambda scalar: (scalar.as_py(), {}),
    "datetime.timedelta": lambda span: (span / type(span)(seconds=1), {}),
    "numpy.MaskedArray": _masked,
    "scipy._spbase": _sparse,
    "sklearn.Tree": open_tree,
    "torch.Tensor": _tensor,
    "torch.Module": lambda module: (module.state_dict(), {}),
}


@lru_cache(maxsize=256)
def reader_of(kind: type) -> Opener | None:
    """The reader for objects of this class, if there is one."""
    for base in kind.__mro__:
        if reader := READERS.get(f"{base.__module__.partition('.')[0]}.{base.__name__}"):
            return reader
    if is_dataclass(kind) or hasattr(kind, "__attrs_attrs__"):
        return _record
    if hasattr(kind, "to_numpy") and (hasattr(kind, "columns") or hasattr(kind, "iloc")):
        return _frame
    return _array if hasattr(kind, "__array__") else fitted_attributes if is_model(kind) else None


def open_pytree(output: Any) -> Opened | None:
    """The children of an object whose class is registered with JAX, and its static data."""
    if (trees := sys.modules.get("jax.tree_util")) is None:
        return None
    children, structure = trees.tree_flatten(output, is_leaf=lambda part: part is not output)
    node = structure.node_data()
    return node and (children, {"aux_data": node[1]})
