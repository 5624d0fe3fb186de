"""Layouts with many slots, against a mean, a sum, or any vector that follows the rows.

The codes are those of "Smooth Lower Bounds for Differentially Private Algorithms via Padding-and-Permuting
Fingerprinting Codes". We depart from the paper in one way: a slot's options are two independent codewords, so
its score is the output's correlation with the member less that with the non-member, and no reference row is
needed.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from leakprint.constructions.padding import Padding, pad_within
from leakprint.constructions.prior import gen
from leakprint.domains import Floats
from leakprint.referee.layout import Layout
from leakprint.referee.rows import RowSpace
from leakprint.scoring.decoder import Frozen
from leakprint.scoring.linear import Response
from leakprint.strategies.base import Attack, Plan, fixed, grouped
from leakprint.strategies.planting import (
    MOST_SLOT_NUMBERS,
    free_rows,
    orthogonal_signs,
    plant_rows,
    room,
    to_edge,
)
from leakprint.strategies.readers.base import Reader

# The ranks, as shares of the rows, at which one row is made to decide a column.
_RANKS = {"median": (0.5,), "ends": (0.0, 1.0), "quantiles": (0.25, 0.75, 0.1, 0.9)}
# The median's rows also leave every column's mean near 0, where one row decides a sign or a top few.
_RANK_WEIGHTS = {"median": 2}
# How long the rows are beside the domain: far outside it, and so short that only tight data is answered.
FAR, _SHORT = 1e3, (2.0**-4, 2.0**-12)
# The weight of a task's likeliest layouts, whose decoders may need dozens of calls before they show anything.
# Those with rows far outside have it too: where a mechanism must enforce the domain, it often fails to.
MAIN_WEIGHT = 3
# That of the paper's codes, which show an exact answer within a few calls.
CODE_WEIGHT = 2
_PROBE_SLOTS = 8


@dataclass(frozen=True)
class VectorLayouts:
    """Plants vectors in `space`, given as positions in the unit ball of its domain, for `reader` to read."""

    space: RowSpace
    reader: Reader

    def attacks(self, group: int) -> list[Attack]:
        """The attacks whose slots are `group` rows at first, likeliest first."""
        domain, most = self.space.domain, free_rows(self.space)
        if domain.width == 1 or most == 1:
            return []
        shapes = {"dense": self._dense, "canaries": self._canaries}
        names = sorted(shapes, reverse=domain.shape_norm != 1)
        # Small groups leave room for many slots, and the variants find the balance.
        attacks = [
            grouped(name, shapes[name], min(group, max(1, most // 8)), most, MAIN_WEIGHT) for name in names
        ]
        attacks += [
            grouped(name, shapes[name], 1, most, reach=FAR, weight=MAIN_WEIGHT)
            for name in names
            if domain.enforced
        ]
        attacks += [fixed("fingerprint", self._code, weight=CODE_WEIGHT), *self.padded()]
        attacks += [
            fixed("order-statistic", self._order_statistic, ranks=each, weight=_RANK_WEIGHTS.get(each, 1))
            for each in _RANKS
        ]
        attacks += [grouped("dense", self._dense, 1, most, reach=reach) for reach in _SHORT]
        return [*attacks, fixed("probe", self._probe, scout=True)]

    def plan(
        self, zero: Floats, one: Floats, others: ArrayLike, counts: ArrayLike | None = None, group: int = 1
    ) -> Plan:
        """The plan that reads `self.layout`."""
        layout = self.layout(zero, one, others, counts, group)
        return Plan(layout, self.reader.decoders(layout))

    def layout(
        self, zero: Floats, one: Floats, others: ArrayLike, counts: ArrayLike | None = None, group: int = 1
    ) -> Layout:
        """`plant_rows` for positions."""
        zero, one, others = (self.space.domain.place(np.atleast_2d(unit)) for unit in (zero, one, others))
        return plant_rows(self.space, zero, one, others, counts, group)

    def fractions(self) -> list[float]:
        """The ladder of padding fractions: the mechanism's accuracy, which sets the right one, is unknown."""
        return [4.0**-rung for rung in range(1, 7) if self.space.domain.width * 4.0**-rung >= 2]

    def padded(self) -> list[Attack]:
        """A padded code for each fraction."""
        return [fixed("padded", self._code, fraction=each, weight=CODE_WEIGHT) for each in self.fractions()]

    def _code(self, rng: Generator, fraction: float = 1.0) -> Plan:
        """Gen's codewords in `fraction` of the columns, padded and permuted, scaled to the domain's edge."""
        space, dim = self.space, self.space.domain.width
        padding = Padding(pad_within(dim, fraction), rng.permutation(dim))
        # Slots blur each other, so a short code gets fewer of them.
        slots = min(room(space), max(1, padding.length // 2))
        others = max(1, min(space.rows - slots, MOST_SLOT_NUMBERS // dim))
        words, _ = gen(space.rows, padding.length, 2 * slots + others, rng)
        if slots == 1:
            words[0, 0] = -words[1, 0]  # two short codewords are often the same
        rows = to_edge(space.domain, padding.apply(words))
        return self.plan(rows[:slots], rows[slots : 2 * slots], rows[2 * slots :])

    def opposites(self, directions: Floats, group: int, reach: float = 1.0) -> Plan:
        """Each slot is a row along one of `directions`, or its opposite. The rest lie in the middle."""
        unit = reach * to_edge(self.space.domain, directions[: room(self.space, group)])
        return self.plan(-unit, unit, np.zeros_like(unit[0]), group=group)

    def _dense(self, rng: Generator, group: int, reach: float = 1.0) -> Plan:
        dim = self.space.domain.width
        return self.opposites(orthogonal_signs(min(room(self.space, group), dim), dim, rng), group, reach)

    def _canaries(self, rng: Generator, group: int, reach: float = 1.0) -> Plan:
        dim = self.space.domain.width
        columns = np.linspace(0, dim - 1, min(room(self.space, group), dim)).round()
        return self.opposites(1.0 * (columns[:, None] == np.arange(dim)), group, reach)

    def _probe(self, rng: Generator) -> Plan:
        """A few slots of many rows each, which show where they land in any linear output within a few calls.

        So large a group proves little. Its variants take smaller ones, and borrow what it has learned.
        """
        dim = self.space.domain.width
        directions = orthogonal_signs(min(room(self.space, 2), dim, _PROBE_SLOTS), dim, rng)
        most = free_rows(self.space) // len(directions)
        teacher = self.opposites(directions, most)

        def pupil(rng: Generator, group: int) -> Plan:
            plan = self.opposites(directions, group)
            learner: Any = teacher.decoders[0]
            return replace(
                plan, decoders=[Frozen(learner, learner.heads.index(Response.name)), *plan.decoders]
            )

        return replace(
            teacher, variants=[grouped("probe", pupil, g, most) for g in sorted({1, most // 4} - {0})]
        )

    def _order_statistic(self, rng: Generator, ranks: str) -> Plan:
        """Each slot owns some columns, where other rows lie high and low so that its row holds the rank."""
        space, dim = self.space, self.space.domain.width
        # Rows that come and go would upset each other's balance.
        count = min(room(space), dim) if space.neighbors == "replace" else 1
        owner = np.arange(dim) % count
        shares = np.resize(_RANKS[ranks], count if count > 1 else dim)[owner if count > 1 else np.arange(dim)]
        high = np.floor((1 - shares) * (space.rows - 1))
        spare = space.rows - count
        among_slots = np.clip(np.round((1 - shares) * (count - 1)), high - spare, high)
        turn = (np.arange(count)[:, None] - owner) % count
        base = np.where(turn <= among_slots, 1.0, -1.0)
        edges = np.unique(np.concatenate([high - among_slots, [0, spare]]))
        others = np.where(edges[:, None] < high - among_slots, 1.0, -1.0)
        zero, one, others = (
            to_edge(space.domain, signs) for signs in (np.where(turn == 0, -1.0, base), base, others)
        )
        return self.plan(zero, one, others, np.diff(edges, append=spare).astype(int))
