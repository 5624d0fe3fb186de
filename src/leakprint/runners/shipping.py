"""Sends a mechanism and its inputs to another process."""

import io
import os
import pickle
import sys
import threading
import uuid
from itertools import accumulate
from types import FunctionType, ModuleType
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import cloudpickle

from leakprint.errors import AuditError, UsageError
from leakprint.referee.layout import Bits, Inputs, Layout, Space
from leakprint.runners.reseed import reseed
from leakprint.runners.target import load_target, path_of

_CACHE_BYTES = 2**28
_packing = threading.Lock()  # cloudpickle's list of modules to send by value is global
_keys: WeakKeyDictionary[Layout, str] = WeakKeyDictionary()


class _Pickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Sends what was loaded from a path as that path, and code that cannot be imported by value."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self.by_value: list[ModuleType] = []
        self._checked = {"__main__", *cloudpickle.list_registry_pickle_by_value()}

    def reducer_override(self, item: Any) -> Any:
        if (path := path_of(item)) is not None:
            return load_target, (path,)
        if isinstance(item, FunctionType | type) and item.__module__ not in self._checked:
            self._checked.add(item.__module__)
            if (module := sys.modules.get(item.__module__)) is not None and not _importable(module):
                cloudpickle.register_pickle_by_value(module)
                self.by_value.append(module)
        return super().reducer_override(item)


def _importable(module: ModuleType) -> bool:
    """Whether a new process would find the module. pytest, for one, imports files that are on no path."""
    if not str(file := vars(module).get("__file__")).endswith(".py"):
        return True
    finders = [f for f in sys.meta_path if hasattr(f, "find_spec") and "pytest" not in type(f).__module__]
    spec = None
    for name in accumulate(module.__name__.split("."), "{}.{}".format):
        folders = None if spec is None else list(spec.submodule_search_locations or ())
        spec = next(filter(None, (finder.find_spec(name, folders) for finder in finders)), None)
        if spec is None:
            return False
    return spec is not None and os.path.realpath(str(spec.origin)) == os.path.realpath(str(file))


def _dumps(value: object) -> bytes:
    file = io.BytesIO()
    with _packing:
        pickler = _Pickler(file)
        try:
            pickler.dump(value)
        finally:
            for module in pickler.by_value:
                cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def pack(mechanism: object) -> bytes:
    """The mechanism, pickled, or else the import path from which each worker can build its own."""
    try:
        return _dumps(mechanism)
    except Exception as error:
        if (path := _search(mechanism)) is None:
            raise UsageError(
                f"the mechanism cannot be sent to a worker ({type(error).__name__}: {error}). Give its "
                'import path instead, as "FILE.py:NAME" or "package.module:NAME", for each worker to load'
            ) from error
        return pickle.dumps(path)


def _search(mechanism: object) -> str | None:
    """A path to the mechanism, or to the object of which it is a method, among the modules' globals."""
    owner = getattr(mechanism, "__self__", mechanism)
    method = "" if owner is mechanism else f".{getattr(mechanism, '__name__', '')}"
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and module is not sys.modules.get("__main__"):
            for name in [name for name, value in vars(module).items() if value is owner]:
                if source := module.__name__ if _importable(module) else vars(module).get("__file__"):
                    return f"{source}:{name}{method}"
    return None


def unpack(packed: bytes) -> Any:
    """A copy of the mechanism that `pack` packed, with noise of its own."""
    try:
        mechanism = pickle.loads(packed)
        mechanism = load_target(mechanism) if isinstance(mechanism, str) else mechanism
    except Exception as error:
        cause = (
            str(error) if isinstance(error, AuditError | UsageError) else f"{type(error).__name__}: {error}"
        )
        raise AuditError(
            f"a worker could not load the mechanism: {cause}. Workers need its code and its libraries; if it "
            'does not survive pickling, give its import path, as "FILE.py:NAME"'
        ) from None
    reseed(mechanism)
    return mechanism


class PackedInputs(NamedTuple):
    """Inputs on their way. A layout can be large, so `contents` is sent only to a worker that lacks it."""

    key: str
    bits: Bits
    contents: bytes | None

    @classmethod
    def of(cls, inputs: Inputs, full: bool) -> "PackedInputs":
        """The inputs, with their layout if `full`."""
        key = _keys.get(inputs.layout) or _keys.setdefault(inputs.layout, uuid.uuid4().hex)
        return cls(key, inputs.bits, _dumps((inputs.space, inputs.layout)) if full else None)


class LayoutCache:
    """The layouts that a worker has been sent. It is emptied when it grows large."""

    def __init__(self) -> None:
        self._held: dict[str, tuple[Space, Layout]] = {}
        self._size = 0

    def open(self, packed: PackedInputs) -> Inputs | None:
        """The inputs, or None if they must be sent again in full."""
        held = self._held.get(packed.key)
        if held is None and packed.contents is not None:
            if self._size > _CACHE_BYTES:
                self._held, self._size = {}, 0
            self._held[packed.key] = held = pickle.loads(packed.contents)
            self._size += len(packed.contents)
        return None if held is None else Inputs(*held, packed.bits)
