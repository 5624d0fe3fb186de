"""Layouts and scenes for a stream of vectors, in which one person may have several steps."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from leakprint.referee.layout import FIXED, Indices, Layout
from leakprint.referee.rows import RowSpace
from leakprint.referee.streams import StreamSpace
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.streams.vectors import MAX_WEIGHTS, MatchedFilter
from leakprint.strategies.base import Attack, Plan, fixed, nearby_groups
from leakprint.strategies.planting import nearest_zero, orthogonal_signs, room, to_edge
from leakprint.strategies.readers.base import Reader
from leakprint.strategies.rows import RowStrategy
from leakprint.strategies.scene import Scene
from leakprint.strategies.vectors import FAR

# More slots cost the engine time on every call, and under delta > 0 they cost evidence too.
_MAX_SLOTS = 256
# Slots along one direction blur each other, so at first they are this many people apart.
_APART = 16
# With this many directions the first steps hold slots enough. With fewer, slots all along show more.
_WIDE = 4
# The weights of the two main attacks. Each learns the noise anew, so calls that are shared out prove less.
_LIKELIEST, _RUNNER_UP = 24, 5
# That of the one call which sees whether a mean's output is a series: next after the mean's main attacks.
_SCOUT = 1.5


class SeriesReader(Reader):
    """Reads an output that has a release for each step by whitening it, and any other as a mean is read."""

    def decoders(self, layout: Layout) -> list[Decoder]:
        fits = layout.count == 1 or layout.count * len(layout.slots) <= MAX_WEIGHTS
        return [*([MatchedFilter(layout)] if fits else []), *super().decoders(layout)]


class StreamStrategy(RowStrategy):
    """Scenes of a stream. The rows that one person moves are set `separation` steps apart."""

    def __init__(self, space: StreamSpace) -> None:
        super().__init__(space, SeriesReader(space.domain.width))
        self.separation = space.separation
        self.most_per_user = space.participations

    def _laid_out(self, scene: Scene) -> Layout:
        layout, each = super()._laid_out(scene), scene.moves[0].rows
        gap, moving = max(self.separation, scene.group), layout.slots != FIXED
        length = (each - 1) * gap + scene.group
        if len(scene.moves) > 1 or each == 1 or length > len(moving) or not moving.any():
            return layout
        times = (
            min(scene.place, len(moving) - length) + np.arange(scene.group)[:, None] + gap * np.arange(each)
        )
        order = np.empty(len(moving), np.intp)
        order[times.ravel()] = np.flatnonzero(moving)
        order[np.delete(np.arange(len(moving)), times.ravel())] = np.flatnonzero(~moving)
        return Layout(layout.values, layout.zero[order], layout.one[order], layout.slots[order])


@dataclass(frozen=True)
class StreamLayouts:
    """Hides a bit in each of many people, who have `participations` steps that are `separation` apart."""

    space: RowSpace
    participations: int = 1
    separation: int = 1

    def attacks(self, group: int) -> list[Attack]:
        """The attacks whose slots are `group` people at first, likeliest first."""
        domain, people = self.space.domain, len(self._people())
        group = min(group, people)
        # Axes are orthogonal in any dimension, but the longest rows of a box are its corners.
        shape, other = ("dense", "axes") if domain.shape_norm == np.inf else ("axes", "dense")
        # Early steps reach the most releases. Orthogonal slots do not blur each other, however close.
        early: dict[str, Any] = {"group": group, "period": group, "shape": shape}
        early["slots"] = min(domain.width, max(1, people // group // 2))
        spread = max(-(-_APART // domain.width) * group, people // self._most_slots)
        wide = domain.width >= _WIDE
        attacks = [
            self._attack(_LIKELIEST if wide else _RUNNER_UP, **early),
            self._attack(_RUNNER_UP if wide else _LIKELIEST, **early | {"slots": people, "period": spread}),
            self._attack(1, **early | {"slots": people, "period": _APART * group, "shape": "diagonal"}),
            self._attack(1, **early | {"slots": people, "period": 1, "group": 1, "place": "last"}),
            self._attack(1, **early | {"shape": other}),
        ]
        if domain.enforced:
            attacks.append(self._attack(_LIKELIEST / 2, **early | {"shape": "dense"}, reach=FAR))
        if self.participations > 1:
            attacks.append(self._attack(1, **early, signs="alternating"))
        return list({attack.label: attack for attack in reversed(attacks)}.values())[::-1]

    def scout(self, group: int) -> Attack:
        """The attack that looks at one output, and brings in the others if it has a release for each row."""

        def plant(rng: Generator) -> Plan:
            layout = self._plant(rng, 2, 1, 1).layout
            reader, attacks = MatchedFilter(layout), self.attacks(group)
            return Plan(layout, [reader], attacks, choose=lambda: attacks if reader.calls else [])

        return fixed("running-sums", plant, weight=_SCOUT)

    @property
    def _most_slots(self) -> int:
        return max(1, min(_MAX_SLOTS, MAX_WEIGHTS // self.space.rows, room(self.space)))

    def _people(self) -> Indices:
        """The steps of each person, in a row. They take turns, as the batches of an epoch do."""
        each, gap, steps = self.participations, self.separation, self.space.rows
        firsts = np.arange(steps - (each - 1) * gap)
        return firsts[firsts % (each * gap) < gap][:, None] + gap * np.arange(each)

    def _attack(self, weight: float, slots: int, period: int, group: int, shape: str, **rest: Any) -> Attack:
        slots = min(slots, (len(self._people()) - group) // period + 1, self._most_slots)
        settings = {"slots": slots, "period": period if slots > 1 else group, "group": group, **rest}
        settings |= {"shape": shape} if self.space.domain.width > 1 else {}
        return fixed("whitening", self._plant, weight=weight, **settings)

    def _plant(
        self, rng: Generator, slots: int, period: int, group: int, shape: str = "axes", **rest: Any
    ) -> Plan:
        """Slot j is `group` people from the (j * `period`)th on, with rows along a direction of its own."""
        space, domain, people = self.space, self.space.domain, self._people()
        count = 1 if shape == "diagonal" else min(slots, domain.width)
        if shape == "dense":
            directions = orthogonal_signs(count, domain.width, rng)
        else:
            directions = np.ones((1, domain.width)) if shape == "diagonal" else np.eye(count, domain.width)
        unit = rest.get("reach", 1.0) * to_edge(domain, directions)
        ends = domain.place(np.vstack([unit, -unit]))
        if domain.width == 1 and abs(ends[1, 0]) > abs(ends[0, 0]):
            ends = ends[::-1]  # the end that is further from zero
        filler = domain.place(nearest_zero(domain)[None])
        # The rows are each direction's two ends, then the filler, then zeros.
        values = np.vstack([ends, filler, np.zeros_like(filler)])
        own = people[period * np.arange(slots)[:, None] + np.arange(group)]
        own = space.rows - 1 - own if rest.get("place") == "last" else own
        turned = np.arange(own.shape[2]) % 2 * (rest.get("signs") == "alternating")
        zero, one, owners = np.full((3, space.rows), [[2 * count], [2 * count], [FIXED]])
        owners[own] = np.arange(slots)[:, None, None]
        one[own] = owners[own] % count + count * turned
        zero[own] = (one[own] + count) % (2 * count) if space.neighbors == "replace" else 2 * count + 1
        layout = Layout(values, zero, one, owners)
        shapes = [(max(1, slots // 2), period, group), (2 * slots, period, group)]
        if slots > domain.width or shape == "diagonal":
            shapes += [(slots, 2 * period, group), (2 * slots, max(period // 2, group), group)]
        shapes += [(slots, max(period, size), size) for size in nearby_groups(group, len(people))]
        variants = [self._attack(1, *each, shape, **rest) for each in shapes]
        return Plan(layout, SeriesReader(domain.width).decoders(layout), variants)
