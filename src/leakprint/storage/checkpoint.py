"""The file from which an audit resumes. docs/theory/interruptions.md proves that no kill can bias it.

It holds `evidence`, which every later release reads, and a `cache` of what the attacks have learned, which is
dropped if anything about it is amiss.

The wealth must be on disk before every round, and the cache can be large. So the file is replaced as a whole
only now and then. In between, its two `entries` are overwritten in place, in turn. Each has a checksum: if a
write is torn the other entry holds, since the new round never started.
"""

import glob
import hashlib
import json
import os
from contextlib import ExitStack, suppress
from functools import cache
from pathlib import Path
from time import perf_counter
from types import TracebackType
from typing import Any, NamedTuple, Self

from leakprint.errors import UsageError
from leakprint.storage.evidence import Evidence, WealthEntry, from_format_1
from leakprint.storage.files import StrPath, file_name, read_document, writable, write_document
from leakprint.storage.saving import decode, encode, reading
from leakprint.storage.typed import read_fields, write_fields

_VERSION = 2
# Replacing the file may take this share of the time.
_SHARE = 0.05
_BEFORE_ENTRIES, _BETWEEN_ENTRIES = b'"entries": ["', b'", "'
# An error shows the terms that differ if they are shorter than this together.
_MAX_SHOWN = 400


class Saved(NamedTuple):
    """What earlier runs left. `cache` is still encoded, and None if it was dropped."""

    entry: WealthEntry
    evidence: Evidence
    cache: Any


class Checkpoint:
    """Holds the file for one run. `terms` are what all runs must agree on, named as errors name them.

    `saved` is None if the audit is new.
    """

    def __init__(self, path: StrPath, terms: dict[str, Any]) -> None:
        self.name = file_name("checkpoint", path)
        self.path = writable(path)  # in full, as the mechanism may change directory
        self.terms = {name: _savable(value) for name, value in terms.items()}
        self.saved: Saved | None = None
        self._serial, self._due, self._held = 0, 0.0, ExitStack()

    def __enter__(self) -> Self:
        with ExitStack() as held:
            self._lock(held)
            for draft in self.path.parent.glob(f".{glob.escape(self.path.name)}.{'[0-9a-f]' * 8}.tmp"):
                draft.unlink()  # left by a kill
            if self.path.exists() and self.path.stat().st_size:
                self.saved = self._read()
            self._held = held.pop_all()
        return self

    def __exit__(self, kind: type | None, error: BaseException | None, trace: TracebackType | None) -> None:
        self._held.close()

    def _lock(self, held: ExitStack) -> None:
        """Two runs on one file would overwrite each other's losses."""
        import filelock  # late: it is slow to import

        lock = filelock.FileLock(self.path.with_name(f".{self.path.name}.lock"), timeout=0)
        try:
            held.enter_context(lock)
        except filelock.Timeout:
            raise UsageError(f"{self.name} is in use by an audit that is still running") from None
        except OSError as error:
            raise UsageError(f"cannot lock {self.name}: {error.strerror}") from None
        held.callback(self._remove_lock, lock.lock_file)

    @staticmethod
    def _remove_lock(path: str) -> None:
        # While it is still held. filelock does not trust a lock that it won on a file that has been removed.
        with suppress(OSError):
            os.unlink(path)

    def _read(self) -> Saved:
        document = read_document(self.name, "checkpoint", _VERSION)
        first = document["version"] == 1
        with reading(self.name):
            if not first and document["checksum"] != _checksum(document["evidence"]):
                raise UsageError("its evidence does not match its checksum")
            evidence = from_format_1(document) if first else read_fields(Evidence, document["evidence"])
            entry = WealthEntry.latest(document["entries"])
            if len(entry.log_wealth) != sum(map(len, evidence.grids)):
                raise UsageError("its wealth does not fit its grid")
            # A term that a later release adds is not compared.
            earlier = {name: value for name, value in evidence.terms.items() if name in self.terms}
            differ = [name for name, value in earlier.items() if encode(value) != encode(self.terms[name])]
            if first and "attacks" in differ and _stand_for(earlier["attacks"], self.terms["attacks"]):
                differ.remove("attacks")
        for name in differ:
            was, now = str(earlier[name]), str(self.terms[name])
            detail = f": {was}, not {now}" if was != now and len(was + now) < _MAX_SHOWN else ""
            raise UsageError(
                f"{self.name} belongs to an audit that differs in its {name}{detail}. "
                "Resume with the same, or name another file"
            )
        cached = document.get("cache")
        whole = not first and document.get("cache_checksum") == _checksum(cached, _this_release())
        return Saved(entry, evidence, cached if whole else None)

    @property
    def written(self) -> bool:
        """Whether this run has written to the file."""
        return self._due > 0

    @property
    def due(self) -> bool:
        """Whether it is time to replace the file, as it is at first."""
        return perf_counter() > self._due

    def replace(self, entry: WealthEntry, evidence: Evidence, cached: Any, began: float) -> None:
        """Write the whole file, with a cache that is already encoded. Gathering it all `began` then."""
        self._serial += 1
        written = write_fields(evidence)
        body = {
            "entries": [entry.text(self._serial)] * 2,
            "evidence": written,
            "checksum": _checksum(written),
            "cache": cached,
            "cache_checksum": _checksum(cached, _this_release()),
        }
        write_document(self.path, "checkpoint", _VERSION, body, private=True)
        self._due = began + (perf_counter() - began) / _SHARE

    def enter(self, entry: WealthEntry) -> None:
        """Overwrite the older entry."""
        self._serial += 1
        text = entry.text(self._serial).encode()
        try:
            with open(self.path, "r+b") as file:
                first = file.read(256).index(_BEFORE_ENTRIES) + len(_BEFORE_ENTRIES)
                file.seek(first + self._serial % 2 * (len(text) + len(_BETWEEN_ENTRIES)))
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
        except (OSError, ValueError) as error:
            why = error.strerror if isinstance(error, OSError) else "it was changed while the audit ran"
            raise UsageError(f"cannot write {self.name}: {why}") from None


def _savable(value: object) -> Any:
    with suppress(UsageError):
        return decode(encode(value))
    return repr(value)  # a task of the user's own class


def _stand_for(labels: list[str] | None, given: list[str] | None) -> bool:
    """Whether the labels that format 1 saved, as "name (variant)", are those of the attacks now `given`."""
    if labels is None or given is None:
        return False
    choices = [{label, label.partition(" (")[0]} for label in labels]
    return all(each.intersection(given) for each in choices) and set(given) <= set().union(*choices)


def _checksum(data: Any, salt: bytes = b"") -> str:
    return hashlib.sha256(salt + json.dumps(data).encode()).hexdigest()


@cache
def _this_release() -> bytes:
    """A digest of leakprint's source. What other code has learned may mean something else to this."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    return hashlib.sha256(b"".join(file.read_bytes() for file in files)).digest()
