"""What every task provides, and what the tasks on rows share."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from leakprint.claims import Claim
from leakprint.domains import Ball, Box, Domain, Floats
from leakprint.domains.table import take_rows
from leakprint.errors import UsageError, one_of, refuse, store, whole
from leakprint.neighbors import RELATIONS, Neighbors
from leakprint.referee.layout import Space
from leakprint.referee.rows import RowSpace
from leakprint.strategies.base import Attack, natural_group
from leakprint.strategies.cells import CellLayouts
from leakprint.strategies.readers.base import Reader
from leakprint.strategies.rows import RowStrategy
from leakprint.strategies.starts import COMMON, scene_attacks
from leakprint.strategies.vectors import VectorLayouts
from leakprint.tasks.traits import Traits
from leakprint.text import counted

# These keep an audit within 16 GB. An explanation holds about ten copies of an input, and each attack keeps
# some bytes for every row and some dozens of numbers for every column.
MAX_INPUT_NUMBERS = 2**26
MAX_ROWS, MAX_WIDTH = 2**22, 2**17


class Task(ABC):
    """A kind of input, with its neighbour relation and the attacks on it. Tasks are frozen dataclasses."""

    @property
    @abstractmethod
    def space(self) -> Space:
        """The legal inputs, for the referee."""

    @property
    @abstractmethod
    def relation(self) -> str:
        """How neighbouring inputs differ, in words."""

    @abstractmethod
    def portfolio(self, claim: Claim) -> list[Attack]:
        """The default attacks, likeliest first."""

    @property
    def strategy(self) -> RowStrategy | None:
        """What makes and edits the task's scenes, if it has any."""
        return None

    def cell_by_cell(self) -> Self:
        """The task with no output summarized, as a user's own decoder or an early witness expects it."""
        return self

    def told(self, output: Any) -> Any:
        """An output that the user hands in. One that can only be a mistake is refused."""
        return output

    def untried(self) -> list[str]:
        """What an audit of this task leaves out, each with the option that would bring it in."""
        return []

    def caution(self, witness: Iterable[Any]) -> str | None:
        """What to check first, if a `witness` is legal only by a default that users often overlook."""
        return None

    @property
    def traits(self) -> Traits:
        """What the explanation of a refutation may assume."""
        return Traits()


@dataclass(frozen=True)
class RowTask(Task):
    """A task whose input is rows of a domain.

    `neighbors` has no default: one mechanism's epsilon can differ twofold from one relation to another.
    Under add-remove the mechanism gets from `min_rows` to `rows` rows. The `background` rows are public, come
    first in every input, and do not count toward `rows`. They may be the path of a file.
    """

    rows: int
    domain: Domain
    neighbors: Neighbors
    _: KW_ONLY
    min_rows: int | None = None
    background: Any = field(default=None, repr=False, compare=False)
    # The names of the starting scenes that are likeliest to show this task's faults.
    favoured: ClassVar[tuple[str, ...]] = COMMON

    def __post_init__(self) -> None:
        self._check_domain()
        store(self, rows=whole("rows", self.rows, 1, MAX_ROWS))
        one_of("neighbors", self.neighbors, RELATIONS)
        if self.neighbors == "zero-out" and not self.domain.has_zero:
            raise refuse("neighbors", "replace or add-remove where a list of labels has no zero", "zero-out")
        if self.neighbors == "add-remove":
            least = whole("min_rows", self._least_rows() if self.min_rows is None else self.min_rows, 0)
            if least >= self.rows:
                raise refuse("rows", f"above min_rows ({least}) under add-remove", self.rows)
            store(self, min_rows=least)
        elif self.min_rows is not None:
            raise refuse(
                "min_rows", f"left out under {self.neighbors}, where the size is fixed", self.min_rows
            )
        if self.background is not None:
            store(self, background=self._checked_background())
        total, width = self.total_rows, self.domain.width
        if total * width > MAX_INPUT_NUMBERS:
            size = f"{total:,} x {width:,} ({total * width * 8 / 2**30:,.1f} GiB an input)"
            raise UsageError(f"rows x dim must be at most {MAX_INPUT_NUMBERS:,} to fit in memory, got {size}")
        if width > MAX_WIDTH:
            raise refuse("dim", f"at most {MAX_WIDTH:,} for an audit to fit in memory", width)

    def _check_domain(self) -> None:
        if not isinstance(self.domain, Domain):
            raise refuse(
                "domain", "a domain, such as Ball(dim=10), Box(0, 1) or Table.like(frame)", self.domain
            )

    def _least_rows(self) -> int:
        return 1

    def _public(self, name: str, given: Any) -> Any:
        """Rows that the user declares public, checked and as arrays. The domain learns their strings."""
        domain, rows = take_rows(name, given, self.domain)
        store(self, domain=domain)
        return domain.present(rows)

    def _checked_background(self) -> Any:
        return self._public("background", self.background)

    @cached_property
    def _background_rows(self) -> Floats:
        return self._as_rows("background", self.background)

    def _as_rows(self, name: str, public: Any) -> Floats:
        return np.empty((0, self.domain.width)) if public is None else self.domain.accept(name, public)

    @property
    def total_rows(self) -> int:
        """The most rows in an input, with the background."""
        return self.rows + len(self._background_rows)

    @property
    def free_rows(self) -> int:
        """How many rows may differ between two inputs of one layout."""
        return self.rows - (self.min_rows or 0)

    @property
    def space(self) -> RowSpace:
        return RowSpace(self.domain, self.neighbors, self.rows, self.fewest_rows, self._background_rows)

    @property
    def reader(self) -> Reader:
        """What the task adds to the reading of an output."""
        return Reader(self.domain.width if isinstance(self.domain, Ball | Box) else None)

    @cached_property
    def strategy(self) -> RowStrategy:
        return RowStrategy(self.space, self.reader)

    def many_slots(self, group: int) -> list[Attack]:
        """The task's own attacks, which hide a bit in many groups of `group` rows at once."""
        return VectorLayouts(self.space, self.reader).attacks(group) if self.reader.dim else []

    def portfolio(self, claim: Claim) -> list[Attack]:
        group = min(natural_group(claim), self.free_rows)
        attacks = scene_attacks(self.strategy, claim, self.favoured, self.many_slots(group))
        return attacks + CellLayouts(self.space, self.strategy).attacks(group)

    @property
    def fewest_rows(self) -> int:
        """The fewest rows in an input, the background aside."""
        return self.rows if self.min_rows is None else self.min_rows

    @property
    def relation(self) -> str:
        return f"{RELATIONS[self.neighbors].format(unit='row')} ({self.neighbors})"

    def untried(self) -> list[str]:
        return self.domain.untried()

    @property
    def traits(self) -> Traits:
        ends = self.domain.corners if isinstance(self.domain, Ball | Box) else None
        return Traits(
            "row",
            unordered=True,
            neighbors=self.neighbors,
            width=self.domain.width,
            most_rows=self.rows,
            ends=ends,
        )

    def __str__(self) -> str:
        size = ("" if self.min_rows is None else f"{self.min_rows:,} to ") + counted(self.rows, "row")
        background = (
            "" if self.background is None else f", after {len(self._background_rows):,} background rows"
        )
        return f"{type(self).__name__} of {size} in {self.domain}{background}"
