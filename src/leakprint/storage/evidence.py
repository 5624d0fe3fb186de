"""What a checkpoint must keep for an audit to go on soundly. Every later release must read it."""

import base64
import hashlib
import math
import struct
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from leakprint.errors import UsageError
from leakprint.storage.saving import decode
from leakprint.storage.typed import read_fields

_COUNTS, _CHECKSUM_BYTES = struct.Struct("<QQ"), 16


class WealthEntry(NamedTuple):
    """What a kill would leave: the calls issued, the log wealth that is assured, and the rejected points.

    The arrays run through the points of one grid after another.
    """

    calls: int
    log_wealth: NDArray[np.float64]
    rejected: NDArray[np.bool_]

    def text(self, serial: int) -> str:
        """The entry, in a length that depends on the grids alone."""
        raw = _COUNTS.pack(serial, self.calls) + self.log_wealth.astype("<f8").tobytes()
        raw += self.rejected.tobytes()
        return base64.b64encode(hashlib.shake_256(raw).digest(_CHECKSUM_BYTES) + raw).decode()

    @classmethod
    def latest(cls, texts: list[str]) -> "WealthEntry":
        """The newest of these entries that is whole."""
        whole = []
        for text in texts:
            with suppress(ValueError):
                raw = base64.b64decode(text)
                if hashlib.shake_256(raw[_CHECKSUM_BYTES:]).digest(_CHECKSUM_BYTES) == raw[:_CHECKSUM_BYTES]:
                    whole.append(raw[_CHECKSUM_BYTES:])
        raw = max(whole, key=_COUNTS.unpack_from)
        points = (len(raw) - _COUNTS.size) // 9  # a float and a flag for each
        log_wealth = np.frombuffer(raw, "<f8", points, _COUNTS.size).astype(float)
        return cls(_COUNTS.unpack_from(raw)[1], log_wealth, np.frombuffer(raw[-points:], bool))


@dataclass(frozen=True, eq=False)
class AttackRecord:
    """What one attack has done, whatever it learned. The fields are those of its arm.

    `attainable` is None in a record from format 1, which did not keep it.
    """

    label: str
    name: str
    decoder: str
    slots: int
    steps: int
    width: int
    calls: int
    raised: int
    earned: Any
    attainable: Any

    def plus(self, other: "AttackRecord", times: int = 1) -> "AttackRecord":
        """This record, with the other's calls and gains added so many `times`."""
        counted = ("calls", "raised", "earned", "attainable")
        return replace(self, **{name: getattr(self, name) + times * getattr(other, name) for name in counted})


@dataclass(frozen=True)
class Identity:
    """The code that the evidence is about.

    `parts` has a digest of each thing that the mechanism reaches, and `changing` names those that are its
    state. `modules` has the file and digest of each of the user's modules, and `libraries` their versions.
    Format 1 has only `source`, a digest of the function's text.
    """

    parts: dict[str, str] = field(default_factory=dict)
    changing: tuple[str, ...] = ()
    modules: dict[str, tuple[str, str]] = field(default_factory=dict)
    libraries: dict[str, str] = field(default_factory=dict)
    source: str = ""


@dataclass(frozen=True, eq=False)
class Evidence:
    """All but the `WealthEntry`. A field that is added needs a default.

    `terms` are what all runs must agree on, and `grids` has the points of each ledger. `runs` counts the runs
    so far, each of which was granted some wealth. `ended` says why the audit may not go on. `health` and
    `probe` are those objects' states, and `pending` describes an input that awaits its output.
    """

    terms: dict[str, Any]
    grids: tuple[Any, ...]
    runs: int
    seconds: float
    ended: str
    history: tuple[tuple[int, float], ...]
    attacks: tuple[AttackRecord, ...]
    health: dict[str, Any]
    probe: dict[str, Any]
    identity: Identity
    pending: Any = None


def from_format_1(document: dict[str, Any]) -> Evidence:
    """The evidence in a file of the first format. That has no checksum, so each part is checked."""
    terms, progress = document["terms"], document["progress"]
    loop, grid = progress["loop"], _first_grid(decode(terms["claim"]).level)
    attacks = [
        {
            "label": label,
            "name": label.partition(" (")[0],
            "decoder": "an earlier release",
            "attainable": None,
        }
        | {"slots": 1, "steps": 1}  # it did not keep these
        | {name: state[name] for name in ("width", "calls", "raised", "earned")}
        for label, (_, state) in document["players"].items()
    ]
    parts = {
        "terms": terms,
        "history": [list(step) for step in decode(loop["history"])],
        "attacks": attacks,
        "health": progress["health"],
        "probe": progress["probe"],
        "identity": {"source": document["mechanism"]},
    }
    evidence = read_fields(Evidence, loop | parts, grids=(grid,))
    kinds = {"calls": int, "raised": int, "error": str, "place": int, "marks": frozenset, "quiet": bool}
    fits = all(type((evidence.health | evidence.probe)[name]) is kind for name, kind in kinds.items())
    earned = [record.earned for record in evidence.attacks]
    fits &= all(each.shape == grid.shape and np.isfinite(each).all() for each in earned)
    if not (fits and evidence.runs and evidence.history and math.isfinite(evidence.seconds)):
        raise UsageError("its counts are not what leakprint wrote")
    return evidence


def _first_grid(level: float) -> NDArray[np.float64]:
    """The grid that format 1 assumed and did not store. It stays as it is, whatever new audits use."""
    knee = min(max(level, 0.01), 1.0)
    steps = np.arange(1, math.log(40 / knee) / math.log(1.0099))
    points = np.concatenate([knee * np.arange(1, 101) / 100, knee * 1.0099**steps])
    return np.unique(np.append(points.round(6), level))
