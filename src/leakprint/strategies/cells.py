"""Layouts with many slots, for outputs that have a place for each: a bin, a key or a row."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from leakprint.domains import Categories, Floats, Table
from leakprint.referee.layout import Bits, Indices, Layout
from leakprint.referee.rows import RowSpace
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.learner import Features, Learner
from leakprint.scoring.outputs import Outputs, flatten
from leakprint.strategies.base import Attack, Plan, fixed
from leakprint.strategies.planting import free_rows, plant_rows, room
from leakprint.strategies.readers.places import Places
from leakprint.strategies.rows import RowStrategy

# Each slot is one more output for the learner to read, so more would cost more than a fast mechanism does.
_MAX_SLOTS = 256
# The most bins that a column of numbers is cut into, the most labels looked for, and the most columns tried.
_MAX_BINS, _MAX_LABELS, _MAX_COLUMNS = 128, 4096, 3
# Values that differ by this share of half their range count as the same.
_SAME_VALUE = 1e-6
# A crowded cell has at least this many rows for each that moves.
_CROWDING = 4
# The weights of rows alone in their cells, whose events are rare: under the first key, and elsewhere.
_LONE_KEYS, _LONE_CELLS = 20, 6
# The weight of rows on the edges of bins. No other attack has them, and its learner must read two bins.
_EDGES = 6
# The weights of the call that sees whether the output has an entry for each row, as under local privacy, and
# of the bet on those entries. That tests every row in each call, so it should start before a lone slot leads.
_EACH_ROW, _OWN_PLACES = 3, 6


@dataclass(frozen=True)
class CellLayouts:
    """Plants slots in `space`, with the rows that `strategy` names."""

    space: RowSpace
    strategy: RowStrategy

    def attacks(self, group: int) -> list[Attack]:
        """Attacks that look at some outputs, and go on only if those have room for many slots."""
        if free_rows(self.space) == 1:
            return []
        tabular = isinstance(self.space.domain, Table) or self.space.domain.width == 1
        weight, each_row = (1.5, _EACH_ROW) if tabular else (0.5, 0.5)
        attacks = [fixed("rows", lambda rng, by: self._members(), weight=weight, by="value")]
        if self.space.neighbors != "add-remove":
            attacks.append(fixed("rows", self._each_row, weight=each_row))
        if tabular:
            return [*attacks, fixed("cells", self._look, group=group)]
        attacks[-1].aliases = ("cells",)  # a vector has no cells, and each row is the nearest thing
        return attacks

    def _named(self, name: str, count: int = 1) -> Floats:
        rows, index = self.strategy.palette.rows(self.strategy.palette.point(name), np.arange(count))
        return rows[index]

    def _members(self) -> Plan | None:
        """Each slot's rows have values of their own, which show if the output is made of rows."""
        space, palette = self.space, self.strategy.palette
        column = int(np.argmax(np.where(palette.whole, palette.high - palette.low, np.inf)))
        sides = 2 if space.neighbors == "replace" else 1
        rows = self._named("spread", min(sides * min(room(space), _MAX_SLOTS) + 1, space.rows))
        rows = rows[np.unique(rows[:, column], return_index=True)[1]]
        if not (slots := min((len(rows) - 1) // sides, room(space))):
            return None
        options = rows[1:][: sides * slots].reshape(slots, sides, -1)
        others = [space.min_rows] if space.neighbors == "add-remove" else None
        layout = plant_rows(space, options[:, 0], options[:, -1], rows[:1], others)
        return Plan(layout, [NearestValue(options[..., column])])

    def _each_row(self, rng: Generator) -> Plan:
        """Every row is a slot, and is read at its place if the output has an entry for each."""
        space, low = self.space, self._named("low")
        slots, total = min(room(space), _MAX_SLOTS), space.rows + len(space.background)
        layout = plant_rows(space, low.repeat(slots, 0), self._named("high", slots), low)
        lists = [part.values for part in self.strategy.palette.parts if isinstance(part, Categories)]
        codes = {label: code for v in lists if not isinstance(v, int) for code, label in enumerate(v)}
        places = Places((len(space.background) + np.arange(slots) + 0.5) / total, total, {}, codes)
        read, sizes = Features("the slot's place", places.read, per_slot=True), Sizes(slots)
        placed = fixed("rows", lambda rng, by: _plan(layout, read), weight=_OWN_PLACES, by="place")
        return Plan(layout, [sizes], [placed], choose=lambda: [placed] * (sizes.entries >= max(2, total)))

    def _look(self, rng: Generator, group: int) -> Plan:
        """Sees how much room the output has, and brings in the attacks with a slot in each bin or key."""
        palette, sizes = self.strategy.palette, Sizes(1)
        low, high, spread = (
            self._named("low"),
            self._named("high"),
            self._named("spread", min(room(self.space), _MAX_LABELS)),
        )
        columns = np.argsort(~palette.keys, kind="stable")[:_MAX_COLUMNS].tolist()
        keyed = [
            attack
            for column in columns
            if palette.keys[column] or self._values(column) <= _MAX_LABELS
            for attack in self._ways(column, int(self._values(column)), group)
        ]

        binned = {
            bins: [
                attack
                for column in columns
                if not palette.keys.any() and bins < self._values(column)
                for attack in (
                    *self._ways(column, bins, group),
                    self._attack(column, bins, weight=_EDGES, edges=True),
                )
            ]
            for bins in range(2, _MAX_BINS + 1)
        }

        def choose() -> Sequence[Attack]:
            return [*keyed, *binned.get(min(sizes.length, _MAX_BINS), [])] * sizes.containers

        variants = [*keyed, *(attack for attacks in binned.values() for attack in attacks)]
        return Plan(plant_rows(self.space, low, high, spread), [sizes], variants, choose=choose)

    def _values(self, column: int) -> float:
        palette = self.strategy.palette
        return palette.high[column] - palette.low[column] + 1 if palette.whole[column] else np.inf

    def _ways(self, column: int, cells: int, group: int) -> Iterator[Attack]:
        most, palette = free_rows(self.space), self.strategy.palette
        group = min(group, max(1, most // (_CROWDING * cells)))
        yield self._attack(column, cells, group=group)
        # A key that one row holds may show in few calls, and is then proof against any small delta.
        first_key = palette.keys[column] and not palette.keys[:column].any()
        lone = {"weight": _LONE_KEYS if first_key else _LONE_CELLS, "crowded": False}
        yield self._attack(column, cells, **lone)
        if (each := min(self.strategy.most_per_user, min(most, cells) // _CROWDING)) > 1:
            yield self._attack(column, cells, each=each, apart=True, **lone)
        if (each := min(self.strategy.most_per_user, most // _CROWDING**2)) > 1:
            yield self._attack(column, cells, each=each)
        if not palette.keys.all() and palette.domain.width > 1:
            other = {"stay": True} if self.space.neighbors == "replace" else {"level": "low"}
            yield self._attack(column, cells, group=group, **other)

    def _attack(self, column: int, cells: int, **settings: Any) -> Attack:
        return fixed("cells", self._cells, column=column, cells=cells, **settings)

    def _cells(
        self,
        rng: Generator,
        column: int,
        cells: int,
        group: int = 1,
        each: int = 1,
        level: str = "high",
        **how: bool,
    ) -> Plan | None:
        """Cuts a `column` into `cells` parts, and gives each slot its own. Other columns are at `level`.

        A slot's rows come and go. Under replace they move to a second cell, or if they `stay`, from low to
        high in the other columns. `crowded` cells hold other rows too, which clears thresholds and clamps at
        zero. With `edges` the rows lie on the boundaries between cells. If a user's rows are `apart`, each
        has cells of its own, and what the output shows of them is added up.
        """
        space, palette = self.space, self.strategy.palette
        crowded, stay, edges = how.get("crowded", True), how.get("stay", False), how.get("edges", False)

        def rows(at: ArrayLike, level: str = "middle", edges: bool = False) -> Floats:
            low, high, whole = palette.low[column], palette.high[column], palette.whole[column]
            values = low + np.add(at, 0.5) / cells * (high - low + whole)
            values = np.linspace(low, high, cells + 1).take(np.asarray(at)) if edges else values
            made = self._named(level, len(values))
            made[:, column] = np.floor(values) if whole else values
            return made

        span, size = 2 if space.neighbors == "replace" and not stay else 1, group * each
        distinct = each if how.get("apart") else 1
        usable = np.arange(min(cells, _MAX_LABELS))[slice(1, -1, 2) if edges else slice(None)]
        slots = min(len(usable) // span, _MAX_SLOTS) // distinct
        slots = min(slots, room(space, size * (_CROWDING if crowded else 1)))
        spare = (
            (space.rows - slots * size) % max(slots, 1)
            if crowded
            else max(space.min_rows - slots * (span > 1), 0)
        )
        slots -= slots * distinct * span == cells and spare > 0  # the rows left over need a cell
        if slots < 2:
            return None
        own, others = usable[: slots * distinct * span].reshape(-1, span), space.rows - slots * size
        shared = others - others % slots if crowded else 0
        spare = space.min_rows if space.neighbors == "add-remove" and not crowded else others - shared
        counts = np.append(np.bincount(np.arange(shared) % own.size, minlength=own.size), spare)
        zero, one = rows(own[:, 0], "low" if stay else level, edges), rows(own[:, -1], level, edges)
        layout = plant_rows(
            space, zero, one, rows([*own.T.ravel(), cells - 1]), counts, group, each, distinct
        )
        watched = (np.hstack([own - 1, own]) if edges else own).ravel()
        labels: Sequence[Any] = range(min(cells, _MAX_LABELS))
        if cells == self._values(column):
            labels = palette.parts[column].present(rows(labels)[:, [column]]).ravel().tolist()
        places = Places((watched + 0.5) / cells, cells, _keys(labels, watched), {})

        def at_places(outputs: Outputs) -> Floats:
            return places.read(outputs).reshape(len(outputs), slots, distinct, -1).sum(axis=2)

        read = Features("the slot's place", at_places, per_slot=True)
        smaller = self._attack(column, cells, group=group // 2, each=each, level=level, **how)
        return _plan(layout, read, [smaller] * (group > 1))


def _plan(layout: Layout, read: Features, variants: Sequence[Attack] = ()) -> Plan:
    return Plan(layout, [Learner(layout.count, features=[read])], variants)


class NearestValue(Decoder):
    """How near any number of the output comes to a slot's value, signed by which of its `options` that is."""

    heads = ("nearest value",)

    def __init__(self, options: Floats) -> None:
        self.options = options
        self._span = float(np.ptp(options / 2)) or 1.0  # half of the range, which cannot overflow

    def score(self, outputs: Outputs) -> Floats:
        gaps = np.empty((len(outputs), *self.options.shape))
        for gap, numbers in zip(gaps, np.sort(outputs.numbers(max(outputs.width, 1))), strict=True):
            above = numbers.searchsorted(self.options)
            gap[:] = np.fmin(*(np.abs(numbers.take(above - at, mode="clip") - self.options) for at in (0, 1)))
        near = np.log1p(1 / (np.fmin(gaps / self._span, 1) + _SAME_VALUE))
        zero, one = near[..., 0], near[..., -1]
        return (one if near.shape[-1] == 1 else np.where(one >= zero, one, -zero))[None]

    def describe(self, head: int) -> str:
        return "how near the output comes to each planted row's value"


def _keys(labels: Sequence[Any], own: Indices) -> dict[Any, int]:
    """The place of each label under which a cell may be released, as it is or as text."""
    places = dict.fromkeys(labels, -1) | {labels[cell]: place for place, cell in enumerate(own)}
    return {str(label): place for label, place in places.items()} | places


class Sizes(Decoder):
    """Notes whether outputs hold several things, the length of their first list, and their entries in all."""

    heads = ("size",)
    learned = ("containers", "length", "entries")

    def __init__(self, slots: int) -> None:
        self.slots, self.containers, self.length, self.entries = slots, False, 0, 0

    def score(self, outputs: Outputs) -> Floats:
        return np.zeros((1, len(outputs), self.slots))

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        for output in outputs.first(16):
            if isinstance(output, dict | tuple | frozenset) or np.size(output) > 1:
                self.containers = True
                self.length = max(self.length, _first_length(output))
                self.entries = max(self.entries, self.length, len(flatten(output)))


def _first_length(output: Any) -> int:
    first: Any = next(iter(output.values() if isinstance(output, dict) else output), None)
    nested = isinstance(first, dict | tuple) or np.ndim(first) > 0
    return _first_length(first) if nested and len(output) <= 3 and len(first) > len(output) else len(output)
