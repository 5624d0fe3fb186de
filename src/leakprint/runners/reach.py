"""Walks all that a mechanism can reach: its code, its globals, closures and defaults, and their attributes.

The walk follows the names that the code uses, so the rest of the script, where the audit's own options are,
does not count. It reads attributes where they are stored, and calls none of the user's code.
"""

import argparse
import enum
import inspect
import os
import random
import sys
from collections import deque
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import fields, is_dataclass
from functools import cached_property, partial, partialmethod
from pathlib import PurePath
from types import FunctionType, MappingProxyType, MemberDescriptorType, ModuleType
from typing import Any

import numpy as np

from leakprint.runners.bytecode import SCALARS, read_code, spell
from leakprint.runners.libraries import owner_of_file, owner_of_module
from leakprint.runners.sources import BUDGETS, digest, file_digest, imported, is_input

Children = dict[str, Any]

# A longer container of scalars is one part, and not one for each item.
_LISTED = 64
_GENERATORS = (random.Random, np.random.Generator, np.random.RandomState, np.random.BitGenerator)
# Standard objects that their repr describes in full, and those that hold no parameter of a mechanism.
_SPELLED = {"datetime", "decimal", "fractions", "operator", "re", "typing", "uuid", "zoneinfo"}
_INERT = {"_io", "_thread", "io", "itertools", "logging", "queue", "tempfile", "threading"}
# The attributes that matter in the standard library's wrappers of functions.
_WRAPPERS: dict[type, tuple[str, ...]] = {
    partial: ("func", "args", "keywords"),
    partialmethod: ("func", "args", "keywords"),
    property: ("fget",),
    cached_property: ("func",),
    staticmethod: ("__func__",),
    classmethod: ("__func__",),
}
# In a library's private attributes, integers above this are addresses, hashes and ids.
_MAX_PRIVATE = 2**20
# Globals that say where code is, and not what it does.
_PLACES = {"__file__", "__name__", "__package__"}


class Walk:
    """Iterating gives each part's path, such as `mechanism.SCALE`, and a text that changes if the part does.

    Long containers whose paths are among `changing` are logs or caches, and are not entered. Without
    `contents`, arrays and files are not read. On the way it gathers the `modules` that are used, the `files`
    of the user's functions, and whether some part was `opaque`, as a native object is.
    """

    def __init__(self, mechanism: object, changing: Collection[str] = (), contents: bool = True) -> None:
        self._mechanism, self._changing, self._contents = mechanism, changing, contents
        self.modules: set[str] = set()
        self.files: set[str] = set()
        self.opaque = False
        self._imports_by_name, self._names = False, set[str]()
        self._running = {frame.f_code for frame in _frames()}

    def __iter__(self) -> Iterator[tuple[str, str]]:
        waiting, seen = deque([("mechanism", self._mechanism)]), dict[int, tuple[Any, str]]()
        while waiting:
            path, item = waiting.popleft()
            if type(item) is argparse.Namespace and any(type(each) is not type(item) for _, each in waiting):
                waiting.append((path, item))  # until all the code has been read
                continue
            if id(item) not in seen:
                try:
                    text, children = self._open(item)
                except Exception:  # as when a thread changes it, or a library refuses to show it
                    text, children, self.opaque = "unreadable", {}, True
                seen[id(item)] = item, text
                if path not in self._changing or len(children) <= _LISTED:
                    waiting += ((path + step, child) for step, child in children.items())
            yield path, seen[id(item)][1]

    def _open(self, item: Any) -> tuple[str, Children]:
        kind = type(item)  # isinstance would wake lazy proxies
        if issubclass(kind, str | PurePath) and not issubclass(kind, enum.Enum):
            return self._text(str(item))
        if kind in SCALARS or issubclass(kind, set | frozenset | bytearray | np.generic | np.dtype):
            return spell(item), {}
        if kind is FunctionType:
            return self._function(item)
        if issubclass(kind, ModuleType):
            return self._module(item)
        if issubclass(kind, type):
            return self._class(item)
        if kind in _WRAPPERS:
            return kind.__name__, {f".{name}": getattr(item, name) for name in _WRAPPERS[kind]}
        if issubclass(kind, (*_GENERATORS, np.random.SeedSequence)) and not _is_users(kind):
            return "a random generator", {}
        if issubclass(kind, list | tuple | deque | dict | MappingProxyType):
            text, children = _container(item)
            return text, children | (self._attributes(item) if _is_users(kind) else {})
        if kind is argparse.Namespace:  # a script's options are those of the audit too
            used = {name: each for name, each in vars(item).items() if name in self._names or self.opaque}
            return "options", _dotted(used)
        if kind is np.ndarray:
            return self._array(item)
        return self._object(item)

    def _text(self, text: str) -> tuple[str, Children]:
        """A string may name a module that is imported by name, or a file of settings."""
        self._note_module(text)
        return repr(text), self._file(text, " (the file)")

    def _note_module(self, text: str) -> None:
        if self._imports_by_name:
            self.modules.add(text)

    def _file(self, name: str, step: str) -> Children:
        return {step: file_digest(name).encode()} if self._contents and is_input(name) else {}

    def _function(self, function: FunctionType) -> tuple[str, Children]:
        code, names = function.__code__, function.__globals__
        self.modules.add(names.get("__name__", ""))
        held = {}
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            with suppress(ValueError):  # an empty cell
                held[name] = cell.cell_contents
        if owner_of_file(code.co_filename) != "user":
            return function.__name__, _dotted(held)
        self.files.add(code.co_filename)
        read = read_code(code)
        defaults = zip(
            code.co_varnames[: code.co_argcount][::-1], (function.__defaults__ or ())[::-1], strict=False
        )
        held |= dict(defaults) | (function.__kwdefaults__ or {}) | vars(function)
        held |= {name: names[name] for name in sorted(read.globals - _PLACES) if name in names}
        for name, members, level in read.imports:
            late = imported(name, members, level, names.get("__package__") or "")
            self.modules.update(late)
            held |= {each: sys.modules[each] for each in late if each in sys.modules and each not in held}
        self._imports_by_name |= bool(read.names & {"import_module", "__import__"})
        self.opaque |= bool(read.globals & {"eval", "exec", "globals", "getattr", "vars"} - names.keys())
        children = _dotted(held | _members(held, read.names | read.strings))
        self._names |= read.names | read.strings
        for text in sorted(read.strings):
            self._note_module(text)
            for file in (text, os.path.join(os.path.dirname(code.co_filename), text)):
                children |= self._file(file, f" (the file {text})")
        if read.names & {"environ", "getenv"}:
            children |= {f".environ[{text!r}]": os.environ.get(text) for text in sorted(read.strings)}
        return read.digest, children

    def _module(self, module: ModuleType) -> tuple[str, Children]:
        name = vars(module).get("__name__", "")
        self.modules.add(name)
        if owner_of_module(name) != "user":
            return name, {}
        return "a module", _dotted({key: value for key, value in vars(module).items() if key.isupper()})

    def _class(self, kind: type) -> tuple[str, Children]:
        self.modules.add(kind.__module__)
        if not _is_users(kind):
            return kind.__name__, {}
        members = {
            name: member
            for name, member in vars(kind).items()
            if type(member) is FunctionType or not (name.startswith(("__", "_abc_")) or _is_slot(member))
        }
        # A method that is running now has started the audit, as a test does, and holds its budget.
        idle = {
            name: each
            for name, each in members.items()
            if type(each) is not FunctionType or each.__code__ not in self._running
        }
        return f"a class with {sorted(members)}", _dotted(idle | {"__bases__": kind.__bases__})

    def _array(self, array: Any) -> tuple[str, Children]:
        text = f"{array.dtype}{array.shape}"
        if not self._contents:
            return text, {}
        if array.dtype.hasobject:
            return text, {".flat": array.ravel().tolist()}
        return text + digest(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data), {}

    def _object(self, item: Any) -> tuple[str, Children]:
        kind = type(item)
        owner, home = owner_of_module(kind.__module__), str(kind.__module__).partition(".")[0]
        self.modules.add(kind.__module__)
        if issubclass(kind, enum.Enum):
            return item.name or "", {".value": item.value}
        if _is_users(kind):
            return "an object", self._attributes(item)
        if home in _SPELLED or home in _INERT or (home, kind.__name__) == ("torch", "Generator"):
            return spell(item) if home in _SPELLED else kind.__name__, {}
        if inspect.ismethod(item):
            return "a method", {".__func__": item.__func__, ".__self__": item.__self__}
        stored = _stored(item)
        if "__wrapped__" in stored:
            return kind.__name__, {".__wrapped__": stored["__wrapped__"]}
        if inspect.isbuiltin(item) or inspect.ismethoddescriptor(item) or kind is np.ufunc:
            self.modules.add(str(getattr(item, "__module__", "")))
            return getattr(item, "__name__", ""), {".__self__": getattr(item, "__self__", None)}
        if owner == "leakprint" and is_dataclass(item):
            given = {field.name: getattr(item, field.name) for field in fields(item) if field.init}
            return kind.__name__, _dotted(given)
        if hasattr(kind, "__array__"):
            return kind.__name__, _dotted(_arrays_of(item)) if self._contents else {}
        kept = {name: value for name, value in stored.items() if not _is_incidental(name, value)}
        if home == "ctypes":
            kept["_name"] = stored.get("_name")  # the file of a shared library
        self.opaque |= not stored or len(kept) < len(stored) or home == "ctypes"
        return kind.__name__, _dotted(kept)

    def _attributes(self, item: Any) -> Children:
        stored = _stored(item)
        return _dotted(stored | {"__class__": type(item), "__dict__": frozenset(stored)})


def _frames() -> Iterator[Any]:
    frame = inspect.currentframe()
    while frame is not None:
        yield frame
        frame = frame.f_back


def calling_files() -> list[str]:
    """The user's files whose code is running now, innermost first: those that started the audit."""
    files = dict.fromkeys(frame.f_code.co_filename for frame in _frames())
    return [file for file in files if owner_of_file(file) == "user" and os.path.isfile(file)]


def _is_users(kind: type) -> bool:
    if kind.__module__ == "builtins":  # as is a class made by `exec`, which native ones do not resemble
        return any("__weakref__" in vars(base) for base in kind.__mro__)
    return owner_of_module(kind.__module__) == "user"


def _is_slot(member: object) -> bool:
    return type(member) is MemberDescriptorType


def _dotted(named: Mapping[str, Any]) -> Children:
    return {f".{name}": value for name, value in named.items() if name not in BUDGETS}


def _members(held: Children, names: frozenset[str]) -> Children:
    """What code that uses these `names` may take from the modules that it holds: `config.noise.SCALE`."""
    found, waiting, seen = Children(), list(held.items()), set()
    while waiting:
        path, module = waiting.pop(0)
        if issubclass(type(module), ModuleType) and id(module) not in seen:
            seen.add(id(module))
            if owner_of_module(vars(module).get("__name__")) in ("user", "library"):
                members = {
                    f"{path}.{name}": vars(module)[name] for name in sorted(names & vars(module).keys())
                }
                found |= members
                waiting += members.items()
    return found


def _container(items: Any) -> tuple[str, Children]:
    keyed = isinstance(items, dict | MappingProxyType)
    values = list(items.values() if keyed else items)
    text = str(list(map(spell, items))) if keyed else f"{len(values)} items"
    if len(values) > _LISTED and SCALARS.issuperset(map(type, values)):
        return digest(f"{text}{values}"), {}
    pairs = zip(items if keyed else range(len(values)), values, strict=True)
    named = {key if type(key) is int else spell(key): value for key, value in pairs if key not in BUDGETS}
    return digest(text), {f"[{key}]": value for key, value in named.items()}


def _arrays_of(item: Any) -> Children:
    """The values of a tensor, a series or a frame, with its labels."""
    values = item.detach().cpu() if hasattr(type(item), "detach") else item
    labels = [
        name for name in ("columns", "index") if hasattr(type(item), "to_numpy") and hasattr(item, name)
    ]
    arrays = values.to_numpy() if hasattr(type(item), "to_numpy") else values.__array__()
    return {"values": np.asarray(arrays)} | {name: np.asarray(getattr(item, name)) for name in labels}


def _stored(item: Any) -> Children:
    """An object's attributes, in its dict and its slots."""
    stored: Children = {}
    with suppress(AttributeError):
        stored |= object.__getattribute__(item, "__dict__")
    for base in type(item).__mro__:
        for name, member in vars(base).items() if "__slots__" in vars(base) else ():
            with suppress(AttributeError):
                if _is_slot(member):
                    stored[name] = member.__get__(item)
    return stored


def _is_incidental(name: str, value: Any) -> bool:
    """Whether an attribute of a library's object may differ between processes that run the same code."""
    if type(value) is str:
        return name.startswith("_") and any(map(str.isdigit, value))
    return name.startswith("_") and type(value) is int and abs(value) > _MAX_PRIVATE
