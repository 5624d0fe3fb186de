"""The files that leakprint saves: strict JSON with a format name and a version, written atomically."""

import json
import os
import secrets
import stat
from contextlib import suppress
from pathlib import Path
from typing import Any, NoReturn

from leakprint.errors import UsageError, refuse

StrPath = str | os.PathLike[str]


def file_name(parameter: str, path: object) -> str:
    """`path` as a string, if a file could have that name."""
    name = os.fspath(path) if isinstance(path, str | os.PathLike) else None
    if not isinstance(name, str) or not Path(name).name or "\0" in name:
        raise refuse(parameter, "the path of a file", path)
    return name


def write_text(path: StrPath, text: str, *, private: bool = False, overwrite: bool = True) -> None:
    """Write a file so that a crash leaves either the old contents or the new.

    A symlink is followed, and a file keeps its mode; but with `private`, only the owner can ever read it.
    """
    _require_ordinary(path)
    target = Path(os.path.realpath(path) if overwrite else path)
    draft = _draft(target)
    try:
        old = target.stat() if target.exists() else None
        mode = 0o600 if private or old else 0o666
        descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
        try:
            with open(descriptor, "w", encoding="utf-8") as file:
                if old is not None and not private:
                    _inherit(draft, old)
                file.write(text)
                file.flush()
                os.fsync(descriptor)
            # A link fails if the target exists, with no gap between the check and the write.
            (os.replace if overwrite else os.link)(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except FileExistsError:
        raise UsageError(f"{os.fspath(path)} exists already, and was left as it is") from None
    except OSError as error:
        raise UsageError(f"cannot write {os.fspath(path)}: {error.strerror}") from None


def _inherit(draft: Path, old: os.stat_result) -> None:
    """Give a draft the group, owner and mode of the file that it replaces, as far as that is allowed."""
    with suppress(OSError, AttributeError):  # Windows has no chown
        os.chown(draft, -1, old.st_gid)
        os.chown(draft, old.st_uid, -1)
    with suppress(OSError):  # some file systems have no modes
        draft.chmod(stat.S_IMODE(old.st_mode))


def writable(path: StrPath) -> Path:
    """The full path of a file that `write_text` can write now. Permissions do not tell, so it tries."""
    target = Path(os.path.realpath(path))
    _require_ordinary(path)
    try:
        draft = _draft(target)
        draft.touch(exist_ok=False)
        draft.unlink()
    except OSError as error:
        raise UsageError(f"cannot write {os.fspath(path)}: {error.strerror}") from None
    return target


def _require_ordinary(path: StrPath) -> None:
    """Refuse a folder or a device, since a draft would take its place."""
    name = os.fspath(path)
    if not os.path.basename(name) or (os.path.exists(name) and not os.path.isfile(name)):
        raise UsageError(f"cannot write {name!r}: it is not an ordinary file")


def _draft(path: Path) -> Path:
    """A new name beside `path`."""
    _require_ordinary(path)
    return path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")


def read_text(path: StrPath) -> str:
    """The contents of a UTF-8 file, less its byte-order mark."""
    try:
        return Path(path).read_text(encoding="utf-8-sig")
    except OSError as error:
        raise UsageError(f"cannot read {os.fspath(path)}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise UsageError(f"{os.fspath(path)} is not UTF-8 text; save it as UTF-8") from None


def write_document(path: StrPath, kind: str, version: int, body: dict[str, Any], **options: bool) -> None:
    """Save `body` as a leakprint file of this kind. `options` are those of `write_text`."""
    document = {"format": f"leakprint {kind}", "version": version, **body}
    write_text(path, json.dumps(document, allow_nan=False) + "\n", **options)


def read_document(path: StrPath, kind: str, version: int, **others: int) -> dict[str, Any]:
    """Load a leakprint file of this kind whose version is at most `version`. No error quotes the file.

    `others` are more kinds that will do, with their versions.
    """
    name = os.fspath(path)

    def not_strict(constant: str) -> NoReturn:
        raise UsageError(f"{name} is damaged: {constant} is not JSON")

    try:
        document = json.loads(read_text(path), parse_constant=not_strict)
    except json.JSONDecodeError as error:
        where = f"line {error.lineno}, column {error.colno}"
        raise UsageError(f"{name} is damaged, or is not JSON: {error.msg} at {where}") from None
    except UsageError:
        raise
    except ValueError:
        raise UsageError(f"{name} is damaged: it holds a number that is too long") from None
    except RecursionError:
        raise UsageError(f"{name} is damaged: it is nested too deeply") from None
    versions = {f"leakprint {each}": most for each, most in ({kind: version} | others).items()}
    if not isinstance(document, dict) or not (version := versions.get(str(document.get("format")), 0)):
        raise UsageError(f"{name} is not a leakprint {kind} file")
    found = document.get("version")
    if type(found) is not int or found < 1:
        raise UsageError(f"{name} is damaged: it has no format version")
    if found > version:
        raise UsageError(
            f"{name} has format version {found}, and this leakprint reads up to {version}; upgrade it"
        )
    return document
