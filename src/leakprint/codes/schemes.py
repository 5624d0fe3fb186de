"""The two codes. Each gives every column a secret bias, and draws the users' bits independently with it."""

import math
from abc import abstractmethod
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.codes import biases
from leakprint.codes.base import (
    LEAST_CHANCE,
    MAX_LENGTH,
    MAX_USERS,
    SPARE,
    Accusation,
    Code,
    Progress,
    check_length,
)
from leakprint.codes.length import plan
from leakprint.codes.scoring import Codebook, ScoreTable
from leakprint.codes.stream import Key
from leakprint.codes.words import ERASED
from leakprint.constructions.prior import stated_length
from leakprint.domains import Floats
from leakprint.errors import UsageError, real, whole

FALSE_ACCUSATION, MISS = 1e-6, 0.01
MOST_FLIPS = 0.3


class Scheme(Code):
    """A code that is not built from another. `_label` sets apart the streams of codes that share a key."""

    _label: str
    _cuts: NDArray[np.uint16]

    def __init__(self, key: bytes | None, **parameters: Any) -> None:
        for name, value in parameters.items():
            if isinstance(value, bytes | bytearray | memoryview):  # the usual error would quote them
                raise UsageError(f"{name} must be a number, got bytes; pass a key as key=...")
        self.users = whole("users", parameters["users"], 1, MAX_USERS)
        self.false_accusation = _chance("false_accusation", parameters["false_accusation"])
        self._key = Key(key)

    @cached_property
    def _book(self) -> Codebook:
        levels = self._key.derive(f"{self._label} biases").numbers(self.length, "<u2") % biases.LEVELS
        return Codebook(self._key.derive(f"{self._label} words"), self._cuts, levels.astype(np.uint16))

    def _word(self, user: int) -> NDArray[np.int8]:
        return self._book.word(user)

    def _accuse(self, word: NDArray[np.int8], progress: Progress) -> list[Accusation]:
        book, known = self._book, word != ERASED
        # Reading an erasure as 0 leaves a coalition nothing to gain by it. Dropping it instead is the
        # stronger test when positions were lost blindly, as in an excerpt.
        kept, shares = [np.ones_like(known)], [1.0]
        if not known.all():
            kept, shares = [*kept, known], [1 - SPARE, SPARE]
        tables = [ScoreTable(book, word == 1, columns, *self._score_table()) for columns in kept]
        origins, floors = zip(*map(self._origin_and_floor, tables), strict=True)
        screens = [
            [table.threshold(math.log(self.users / (self.false_accusation * share))) - table.slack]
            for table, share in zip(tables, shares, strict=True)
        ]

        def judge(user: int) -> list[Accusation]:
            scores = book.scores(range(user, user + 1), tables, np.float64)[:, 0].tolist()
            passed = []
            for score, table, share, origin, floor in zip(
                scores, tables, shares, origins, floors, strict=True
            ):
                bound = self.users / share * math.exp(-max(table.evidence(score), 0))
                if bound <= self.false_accusation and score - origin > floor:
                    passed.append(Accusation(bound, score - origin, user))
            return sorted(passed, key=lambda each: each.bound)[:1]

        found = []
        for users in book.chunks(self.users):
            # Single precision only picks the suspects, so its rounding can accuse nobody.
            for suspect in np.flatnonzero((book.scores(users, tables, np.float32) >= screens).any(axis=0)):
                found += judge(users[suspect])
            progress(users.stop)
        return found

    @abstractmethod
    def _score_table(self) -> tuple[Floats, Floats]:
        """The scores of a match and of a mismatch, at each level of an innocent's chance to match."""

    def _origin_and_floor(self, table: ScoreTable) -> tuple[float, float]:
        """What scores are measured from, and what an accused user's must then exceed."""
        return 0.0, -math.inf


class Tardos(Scheme):
    """Tardos's code, at a length proved for every strategy. The default.

    A trace accuses some innocent with chance at most `false_accusation`, whatever the word. Up to
    `colluders` users all escape with chance at most `miss`, if at most a share `flips` of the bits that they
    all hold is flipped or erased, by their choice or by independent noise at that rate.
    `key` is 16 to 64 random bytes; by default the operating system gives 32.

    >>> code = Tardos(users=1000, colluders=2)
    >>> code.length, code.word(0).shape
    (352, (352,))
    """

    def __init__(
        self,
        users: int,
        colluders: int,
        false_accusation: float = FALSE_ACCUSATION,
        miss: float = MISS,
        key: bytes | None = None,
        *,
        flips: float = 0.0,
    ) -> None:
        chances = {"false_accusation": false_accusation, "miss": miss, "flips": flips}
        super().__init__(key, users=users, colluders=colluders, **chances)
        self.flips = real("flips", flips, at_least=0, at_most=MOST_FLIPS)
        self.colluders = whole("colluders", colluders, 1, min(self.users, biases.MAX_COLLUDERS))
        self.miss = _chance("miss", miss)
        self._planned = max(self.colluders, 2)  # at 1 a single mismatch would score minus infinity
        length, self._score = plan(self.users, self._planned, self.false_accusation, self.miss, self.flips)
        check_length(
            length, "the proved length", "plan for fewer colluders or flips, or allow larger chances"
        )
        self.length = int(length)
        self._label = f"Tardos {self.users} {self.colluders} {self.length}"
        self._cuts = biases.cuts(biases.arcsine(self._planned))

    def _parameters(self) -> dict[str, Any]:
        # A key file's check covers these, and files from before there were flips do not name them.
        names = ["users", "colluders", "false_accusation", "miss"] + ["flips"] * (self.flips > 0)
        return {name: getattr(self, name) for name in names}

    def _score_table(self) -> tuple[Floats, Floats]:
        return self._score(self._cuts / biases.SCALE, self._planned)


class LogOdds(Scheme):
    """Gen and Trace of "Smooth Lower Bounds for Differentially Private Algorithms via Padding-and-Permuting
    Fingerprinting Codes", which plan for all users colluding.

    `length` is by default the one that the paper states. We depart from it twice: the prior is on a grid,
    and all users are accused who pass both its threshold and our bound. So accusations are sound at any
    length, but no chance of a catch is proved.

    >>> code = LogOdds(users=5, length=20_000, key=bytes(32))
    >>> code.trace(code.word(3)).accused
    [3]
    """

    def __init__(
        self,
        users: int,
        false_accusation: float = FALSE_ACCUSATION,
        length: int | None = None,
        key: bytes | None = None,
    ) -> None:
        super().__init__(key, users=users, false_accusation=false_accusation, length=length)
        if length is None:
            length = stated_length(self.users, self.false_accusation)
            what = f"the paper's length for {self.users:,} users"
            check_length(length, what, "give a shorter length, or use the Tardos code")
        self.length = whole("length", length, 1, MAX_LENGTH)
        self._label = f"LogOdds {self.users} {self.length}"
        self._cuts = biases.cuts(biases.log_odds(self.users))

    def _parameters(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in ("users", "false_accusation", "length")}

    def _score_table(self) -> tuple[Floats, Floats]:
        return np.ones(biases.LEVELS), -np.ones(biases.LEVELS)

    def _origin_and_floor(self, table: ScoreTable) -> tuple[float, float]:
        reference = self._book.scores(range(self.users, self.users + 1), [table], np.float64)
        return reference.item(), 0.2 * table.kept / (self.users * math.log(5 * self.users))


def _chance(name: str, value: float) -> float:
    return real(name, value, at_least=LEAST_CHANCE, below=1)
