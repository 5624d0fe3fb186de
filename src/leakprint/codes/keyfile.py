"""Reads a key file back."""

import os
from typing import Any

from leakprint.codes.base import FILE_KIND, FILE_VERSION, Code
from leakprint.codes.composed import Copies, Padded
from leakprint.codes.schemes import LogOdds, Tardos
from leakprint.errors import UsageError
from leakprint.storage import files

_KINDS: dict[str, type[Code]] = {kind.__name__: kind for kind in (Tardos, LogOdds, Padded, Copies)}


def load(path: files.StrPath) -> Code:
    """The code that `save` wrote to `path`. A file that was changed since is refused.

    >>> import pathlib, tempfile
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     Tardos(users=100, colluders=2).save(pathlib.Path(folder, "code.key"))
    ...     load(pathlib.Path(folder, "code.key"))
    Tardos(users=100, colluders=2, false_accusation=1e-06, miss=0.01)
    """
    document = files.read_document(path, FILE_KIND, FILE_VERSION)
    try:
        code = _build(document["code"], bytes.fromhex(document["key"]))
    except (KeyError, TypeError, ValueError, RecursionError):
        code = None  # refused below, outside the handler: this error may quote the key
    if code is None:
        raise UsageError(f"{os.fspath(path)} is damaged: its key or a parameter is missing or not valid")
    if any(document.get(name) != value for name, value in code._body().items()):
        raise UsageError(f"{os.fspath(path)} is damaged: its key and parameters do not match its check")
    return code


def _build(description: Any, key: bytes) -> Code:
    parameters = {**description}
    kind = _KINDS[parameters.pop("kind")]
    if "code" in parameters:
        parameters["code"] = _build(parameters["code"], key)
    else:
        parameters["key"] = key
    return kind(**parameters)
