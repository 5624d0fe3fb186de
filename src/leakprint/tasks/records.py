"""The task of any function of rows."""

from copy import copy
from dataclasses import KW_ONLY, dataclass, field, replace
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np

from leakprint.claims import Claim
from leakprint.domains import Box, Floats, Table
from leakprint.domains.csv_values import CsvColumn, fold
from leakprint.domains.frames import Frame, frames_for
from leakprint.domains.reading import choose, open_columns, to_array
from leakprint.errors import UsageError, refuse, store, whole
from leakprint.neighbors import RELATIONS
from leakprint.referee.layout import Indices
from leakprint.referee.rows import RowSpace
from leakprint.referee.users import MAX_ID, UserSpace
from leakprint.scoring.views import Summarized, Views
from leakprint.strategies.base import Attack, natural_group
from leakprint.strategies.filters import filter_attacks
from leakprint.strategies.readers.base import Reader
from leakprint.strategies.readers.tables import SummaryReader
from leakprint.strategies.rows import RowStrategy
from leakprint.strategies.starts import COMMON
from leakprint.strategies.synthetic import GeneratorLayouts
from leakprint.tasks.base import RowTask
from leakprint.tasks.traits import Traits

# With users, each attack keeps a whole table of its own.
MAX_USER_NUMBERS = 2**22
# How much the attacks on generators are explored. Where any output is allowed, few are synthetic tables.
_GENERATOR_WEIGHTS = {"always": 8, "samples": 3}
_IDS = Box(0, MAX_ID, integer=True)


@dataclass(frozen=True)
class Records(RowTask):
    """The mechanism gets rows of any domain and returns anything: numbers, labels, containers or data frames.

    With `user`, leakprint fills a `Table`'s column of that name, or a new one, with int64 ids, and all the
    rows of one user are the unit of privacy. `max_rows_per_user` is a limit that the caller of the mechanism
    guarantees; leave it out if the mechanism says that it bounds contributions itself. `background` may have
    the id column; if not, each of its rows has a user of its own.

    With `frame`, "pandas" or "polars", the mechanism gets a table as that library's data frame. `examples`
    are rows that are public, such as some that pass the mechanism's filters. Attacks may plant them.

    >>> visits = Table({"seconds": Box(0, 60)})
    >>> print(Records(500, visits, "add-remove", user="visitor").relation)
    one user is added or removed (add-remove)
    """

    user: str | None = None
    max_rows_per_user: int | None = None
    _: KW_ONLY
    frame: Frame | None = None
    examples: Any = field(default=None, repr=False, compare=False)
    summarizes: ClassVar[Summarized] = "samples"
    favoured = (*COMMON, "inside", "tie", "spread", "corner", "influence", "heavy-user", "spread-user")

    def __post_init__(self) -> None:
        if self.user is not None:
            self._check_user()
        elif self.max_rows_per_user is not None:
            raise refuse("max_rows_per_user", "left out unless user is given", self.max_rows_per_user)
        super().__post_init__()
        if self.examples is not None:
            store(self, examples=self._public("examples", self.examples))
        frames_for(self.domain, self.frame)  # refuses a frame that cannot hold the table
        if self.user is not None and self.rows > (most := MAX_USER_NUMBERS // (self.domain.width + 1)):
            raise refuse("rows", f"at most {most:,} for this table with users to fit in memory", self.rows)
        if self.neighbors != "add-remove" and (self.strategy.palette.low == self.strategy.palette.high).all():
            raise refuse("domain", f"more than one row under {self.neighbors}", self.domain)

    def _check_user(self) -> None:
        if not isinstance(self.domain, Table):
            raise refuse("domain", "a Table when user is given, such as Table({'x': Box(0, 1)})", self.domain)
        if not isinstance(self.user, str) or set(self.domain.columns) == {self.user}:
            raise refuse("user", "a name for the id column, which is not the table's only one", self.user)
        others = {name: column for name, column in self.domain.columns.items() if name != self.user}
        store(self, domain=replace(self.domain, columns=others))
        if self.max_rows_per_user is not None:
            store(self, max_rows_per_user=whole("max_rows_per_user", self.max_rows_per_user))

    def _checked_background(self) -> Any:
        if self.user is None:
            return super()._checked_background()
        columns = open_columns("background", self.background)
        rows = self._public("background", columns)
        return rows | {self.user: self._checked_ids(self.user, columns, len(next(iter(rows.values()))))}

    def _checked_ids(self, user: str, columns: dict[str, Any], count: int) -> Indices:
        if fold(user) not in map(fold, columns):
            return np.arange(count)
        given, name = choose("background", columns, [user])[user], f"background[{user!r}]"
        given = given.guessed() if isinstance(given, CsvColumn) else to_array(given)
        if all(isinstance(each, str) for each in given):  # users' names are not kept
            numbers: dict[str, int] = {}
            given = [numbers.setdefault(each, len(numbers)) for each in given]
        ids = _IDS.accept(name, given)
        if len(ids) != count or not _IDS.contains(ids).all():
            raise refuse(name, "a whole number from 0 to 2^52, or a string, for each row", given)
        most = int(np.unique(ids, return_counts=True)[1].max(initial=0))
        if most > (self.max_rows_per_user or most):
            raise UsageError(f"background must keep to max_rows_per_user, but one of its users has {most:,}")
        return _IDS.present(ids)

    @property
    def _example_rows(self) -> Floats:
        return self._as_rows("examples", self.examples)

    @cached_property
    def space(self) -> RowSpace:
        rows = (self.domain, self.neighbors, self.rows, self.fewest_rows, self._background_rows)
        frames = frames_for(self.domain, self.frame)
        middle = self.domain.place(np.zeros((1, self.domain.width)))
        public = np.vstack([middle, self.domain.corners, self._example_rows, self._background_rows])
        views = Views(self.domain, self.total_rows, public, frames, self.summarizes)
        if self.user is None:
            return RowSpace(*rows, frames=frames, views=views)
        ids = np.arange(0) if self.background is None else self.background[self.user]
        return UserSpace(
            *rows, self.user, self.max_rows_per_user or self.rows, ids, frames=frames, views=views
        )

    @property
    def reader(self) -> Reader:
        return SummaryReader(None) if isinstance(self.domain, Table) else super().reader

    @cached_property
    def strategy(self) -> RowStrategy:
        strategy = RowStrategy(self.space, self.reader)
        strategy.palette.examples = self._example_rows
        return strategy

    def portfolio(self, claim: Claim) -> list[Attack]:
        attacks = super().portfolio(claim) + filter_attacks(self.strategy)
        if self.summarizes == "never" or not isinstance(self.domain, Table):
            return attacks
        group, weight = min(natural_group(claim), self.free_rows), _GENERATOR_WEIGHTS[self.summarizes]
        return GeneratorLayouts(self.space, self.strategy).attacks(group, weight) + attacks

    def cell_by_cell(self) -> Self:
        if self.summarizes == "always":
            return self
        task = copy(self)
        for cached in ("space", "strategy"):
            vars(task).pop(cached, None)
        store(task, summarizes="never")
        return task

    @property
    def relation(self) -> str:
        if self.user is None:
            return super().relation
        return f"{RELATIONS[self.neighbors].format(unit='user')} ({self.neighbors})"

    def untried(self) -> list[str]:
        left_out = super().untried()
        if self.max_rows_per_user is not None:
            left_out.append(f"users with over {self.max_rows_per_user:,} rows (max_rows_per_user)")
        return left_out

    @property
    def traits(self) -> Traits:
        if self.user is None:
            return super().traits
        users = Traits("row", user=self.user, unbounded_users=self.max_rows_per_user is None)
        return replace(users, width=self.domain.width, most_rows=self.rows)

    def __str__(self) -> str:
        limit = f" of at most {self.max_rows_per_user:,} rows" if self.max_rows_per_user else ""
        return super().__str__() + ("" if self.user is None else f", with users{limit} in {self.user!r}")
