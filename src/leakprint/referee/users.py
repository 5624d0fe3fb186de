"""Datasets in which all the rows of one user are one neighbour step."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.layout import ABSENT, FIXED, Indices, Layout
from leakprint.referee.rows import RowSpace

MAX_ID = 2**52


@dataclass(frozen=True, eq=False)
class UserSpace(RowSpace):
    """Rows of a table, presented with a column `user` of ids. Nobody has over `max_rows_per_user` rows.

    A layout may name each row's user by one more value at its end. If it does not, each slot is one user and
    so is each fixed row. Planted users get ids above all of `background_ids`.
    """

    user: str
    max_rows_per_user: int
    background_ids: Indices

    def steps(self, layout: Layout) -> int:
        super().steps(layout)
        users = self._users(layout, layout.zero, layout.one)
        layout.forbid(users != self._users(layout, layout.one, layout.zero), "gives one row two users")
        whole = (users >= 0) & (users < MAX_ID) & (users == np.rint(users))
        layout.forbid(~whole, "has a user id that is not a whole number from 0 to 2^52")
        _, first, user, sizes = np.unique(users, return_index=True, return_inverse=True, return_counts=True)
        layout.forbid(layout.slots != layout.slots[first][user], "holds only some of a user's rows")
        most = self.max_rows_per_user
        layout.forbid(sizes[user] > most, f"has a user with more than {most:,} rows")
        if self.neighbors != "replace":
            self._check_whole_users_go(layout)
        return max(1, int(np.bincount(layout.slots[first] + 1)[1:].max()))

    def _check_whole_users_go(self, layout: Layout) -> None:
        """One option of each slot has none of its rows, so its users can come one step at a time."""
        gone = np.append(self._zeroed(self._values(layout)), True)
        kept = np.minimum(*(layout.per_slot(~gone[option]) for option in (layout.zero, layout.one)))
        partial = (layout.slots != FIXED) & (kept[layout.slots] > 0)
        layout.forbid(partial, f"keeps rows in both options, which users under {self.neighbors} cannot")

    def _names_users(self, layout: Layout) -> bool:
        return layout.values.shape[1:] == (self.domain.width + 1,)

    def _values(self, layout: Layout) -> Floats:
        return layout.values[:, :-1] if self._names_users(layout) else super()._values(layout)

    def _users(self, layout: Layout, option: Indices, other: Indices) -> Floats:
        """The user at each position, read from `option`, or from `other` where that has no row."""
        if self._names_users(layout):
            return layout.values[np.where(option == ABSENT, other, option), -1]
        return np.where(layout.slots == FIXED, layout.count + np.arange(len(option)), layout.slots) * 1.0

    def _id_columns(self, layout: Layout, present: Any) -> dict[str, Indices]:
        planted = self._users(layout, layout.zero, layout.one)[present].astype(np.int64)
        first = self.background_ids.max(initial=-1) + 1
        return {self.user: np.concatenate([self.background_ids, planted + first])}
