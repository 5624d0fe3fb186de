"""Layouts with many slots, against centres and singular vectors."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from leakprint.constructions.copies import gen_copies
from leakprint.constructions.padding import pad_within
from leakprint.domains import Floats
from leakprint.referee.layout import Bits
from leakprint.strategies import planting
from leakprint.strategies.base import Attack, Plan, fixed, grouped
from leakprint.strategies.planting import free_rows, inside, nearest_zero, orthogonal_signs, spaced, to_edge
from leakprint.strategies.readers.axes import AxisReader
from leakprint.strategies.readers.centres import CentreReader
from leakprint.strategies.vectors import CODE_WEIGHT, FAR, MAIN_WEIGHT, VectorLayouts

# A cloud that spans more columns than this has too few rows near each other to shape a cell.
_CLOUD_COLUMNS, _CLOUD_ROWS = 32, 4096
# Each rival of the top vector takes nearly as many rows as it does, so there is room for few.
_RIVALS = 8
# A rival's share of the top eigenvalue. A slot's pull then adds up over about 1 / (1 - share) power steps.
_RIVAL_SHARE = 0.8


class _Layouts(VectorLayouts):
    def _room(self, group: int = 1) -> int:
        return planting.room(self.space, group, planting.MOST_NUMBERS)

    def _ways(self, count: int, columns: Bits, rng: Generator) -> Floats:
        """Directions in the marked columns, orthogonal or nearly, and as long as the domain allows."""
        domain, width = self.space.domain, int(columns.sum())
        ways = np.zeros((count, domain.width))
        ways[:, columns] = (
            np.eye(count, width) if domain.shape_norm == 1 else orthogonal_signs(count, width, rng)
        )
        return to_edge(domain, ways)


def _half(priorities: Floats) -> Bits:
    """Marks about half of the columns, those of least priority: a power of two, for orthogonal signs."""
    return priorities.argsort().argsort() < 2 ** int(np.log2(2 * len(priorities) / 3))


@dataclass(frozen=True)
class CentreLayouts(_Layouts):
    """Against one centre, the layouts for a mean; against several, canaries within each cluster."""

    reader: CentreReader

    def clouds(self) -> list[Attack]:
        """Distinct rows all over the domain, and so close that most of a mechanism's cells are empty."""
        clouds = ((1.0, MAIN_WEIGHT), (2.0**-6, 1))  # each call shows few of their slots
        return [fixed("cloud", self._cloud, weight=weight, spread=spread) for spread, weight in clouds]

    def clustered(self, group: int) -> list[Attack]:
        """The attacks on several centres, likeliest first."""
        if self.space.domain.width == 1:
            return []
        most = free_rows(self.space)
        large = min(4 * group, most)
        attacks = [
            grouped("anchored", self._anchored, group, most, MAIN_WEIGHT),
            grouped("scattered", self._scattered, large, most, MAIN_WEIGHT),
        ]
        attacks += [fixed("k-copies", self._copies, weight=CODE_WEIGHT, fraction=f) for f in self.fractions()]
        attacks += [
            grouped("anchored", self._anchored, large, most),
            grouped("scattered", self._scattered, group, most, MAIN_WEIGHT),
        ]
        attacks += [
            grouped("anchored", self._anchored, 1, most, reach=reach) for reach in (2.0**-4, 2.0**-10)
        ]
        return (
            attacks
            + [grouped("scattered", self._scattered, 1, most, reach=FAR, weight=MAIN_WEIGHT)]
            * self.space.domain.enforced
        )

    def _clusters(self, group: int = 1) -> int:
        """How many clusters to plant slots in. Rows that are zeroed out make a cluster of their own."""
        return max(1, min(self.reader.k - (self.space.neighbors == "zero-out"), self._room(group)))

    def _copies(self, rng: Generator, fraction: float) -> Plan:
        """The paper's reduction: a padded code for each cluster, whose centre is found by its padding."""
        domain, count = self.space.domain, self._clusters()
        pad, rows = pad_within(domain.width, fraction), self.space.rows // count
        length = domain.width - 2 * pad
        # Slots blur each other, so a short code gets fewer of them.
        slots = min(self._room() // count, max(1, length // 2))
        others = max(1, min(rows - slots, self._room() // count))
        blocks, codebooks, _ = gen_copies(count, rows, length, pad, 2 * slots + others, rng)
        if slots == 1:
            codebooks[:, 0, 0] = -codebooks[:, 1, 0]  # two short codewords are often the same
        words = to_edge(domain, blocks.apply(codebooks)).swapaxes(0, 1).reshape(-1, domain.width)
        zero, one, rest = np.split(words, [count * slots, 2 * count * slots])
        layout = self.layout(zero, one, rest)
        middle, anchors = domain.place(np.zeros(domain.width)), domain.place(to_edge(domain, blocks.marks))
        return Plan(layout, self.reader.decoders(layout, anchors, lambda found: blocks.match(found - middle)))

    def _anchored(self, rng: Generator, group: int, reach: float = 1.0) -> Plan:
        """Some columns hold a row to its cluster. In the others each slot has a direction, `reach` long."""
        domain, count = self.space.domain, self._clusters(group)
        free = _half(rng.random(domain.width))
        slots = min(int(free.sum()), max(1, min(self._room(group), self.space.rows // (2 * group)) // count))
        anchors = np.zeros((count, domain.width))
        anchors[:, ~free] = inside(domain, spaced(domain, count, int((~free).sum()), rng))
        ways = reach * np.vstack([self._ways(slots, free, rng) for _ in range(count)])
        homes = np.repeat(anchors, slots, axis=0)
        size = np.linalg.norm(homes + ways, domain.shape_norm, axis=1).max()
        layout = self.layout((homes - ways) / size, (homes + ways) / size, anchors / size, group=group)
        return Plan(layout, self.reader.decoders(layout, domain.place(anchors / size)))

    def _scattered(self, rng: Generator, group: int, reach: float = 1.0) -> Plan:
        """Each slot is a row at the edge or its opposite, in whatever cell."""
        dim = self.space.domain.width
        return self.opposites(self._ways(min(self._room(group), dim), np.ones(dim, bool), rng), group, reach)

    def _cloud(self, rng: Generator, spread: float) -> Plan:
        """No two rows are alike, so a centre that is a row, or starts at one, tells which."""
        domain = self.space.domain
        cube = rng.uniform(-1, 1, (3 * min(self._room(), _CLOUD_ROWS), _CLOUD_COLUMNS))
        rows = inside(domain, cube[:, np.arange(domain.width) % _CLOUD_COLUMNS])
        zero, one, others = np.split(spread * rows + (1 - spread) * to_edge(domain, rows[0]), 3)
        return self.plan(zero, one, others)


@dataclass(frozen=True)
class AxisLayouts(_Layouts):
    """Against a top singular vector, a few of them, or the matrix that they come from."""

    reader: AxisReader

    def attacks(self, group: int) -> list[Attack]:
        if self.space.domain.width == 1:
            return []
        most, anchored = free_rows(self.space), self._anchored
        large = min(4 * group, most)
        return [
            grouped("anchored", anchored, group, most, MAIN_WEIGHT),
            *self.padded(),
            grouped("anchored", anchored, large, most),
            grouped("scattered", self._scattered, group, most, MAIN_WEIGHT),
            grouped("anchored", anchored, 1, most, reach=2.0**-6),
            grouped("anchored", anchored, 1, most, reach=2.0**-10, mirrored=False),
            *[grouped("anchored", anchored, 1, most, length=FAR, weight=MAIN_WEIGHT)]
            * self.space.domain.enforced,
            grouped("narrow-gap", anchored, large, most, rivals=_RIVAL_SHARE),
        ]

    def _pull(self, rng: Generator) -> Floats:
        """Where an off-centre domain or a background pulls the top vector; if nowhere, toward any corner."""
        signs = rng.choice([-1.0, 1.0], self.space.domain.width)
        middle = self.space.domain.place(np.array([signs, -signs])).mean(axis=0)
        start = middle if middle.any() else signs
        axis = self.reader.top_axis(middle[None], np.array([self.space.rows]), start)
        return np.where(axis == 0, 1e-9 * signs, axis)

    def _anchored(
        self,
        rng: Generator,
        group: int,
        reach: float = 1,
        length: float = 1,
        rivals: float = 0,
        mirrored: bool = True,
    ) -> Plan:
        """Some columns hold the top vector. In the others each slot turns it its own way, by `reach`.

        A slot's rows are `length` long. With `rivals`, each such way has that share of the top eigenvalue, so
        that the steps of an iteration add up. If `mirrored`, fixed rows come with their opposites, and so
        survive centring.
        """
        domain, rows, pull = self.space.domain, self.space.rows, self._pull(rng)
        free = _half(np.abs(pull) * rng.uniform(1, 1.01, len(pull)))
        slots = min(self._room(group), max(1, rows // (2 * group)), int(free.sum()))
        # The anchor reaches as far along the pull as the domain's norm lets it.
        pull = pull * ~free
        if domain.shape_norm == 1:
            pull = pull * (np.arange(domain.width) == np.abs(pull).argmax())
        anchor = to_edge(domain, np.sign(pull) if domain.shape_norm == np.inf else pull)
        ways = self._ways(min(slots, _RIVALS) if rivals else slots, free, rng)
        zero, one = (length * to_edge(domain, anchor + sign * reach * ways) for sign in (-1, 1))
        axes = np.vstack([anchor, ways])
        weights = np.outer(np.append(1, np.full(len(ways), rivals)), [1, mirrored]).ravel()
        others = np.stack([axes, -axes], axis=1).reshape(-1, domain.width)[weights > 0]
        running = np.cumsum(weights[weights > 0])
        counts = np.diff(np.ceil((rows - group * len(ways)) * (running / running[-1]) - 1e-9), prepend=0)
        return self.plan(zero, one, others, counts.astype(int), group)

    def _scattered(self, rng: Generator, group: int) -> Plan:
        """Each slot is one of two orthogonal rows, among rows near 0: for a matrix, or many vectors."""
        dim = self.space.domain.width
        count = min(self._room(group), dim // 2)
        rows = self._ways(2 * count, np.ones(dim, bool), rng)
        return self.plan(rows[:count], rows[count:], nearest_zero(self.space.domain), group=group)
