"""Attacks on generators of synthetic tables: on the marginals that they fit, and on a domain that they infer.

The last fault is the commonest in Annamalai et al., "'What do you want from theory alone?' Experimenting with
tight auditing of differentially private synthetic data generation".
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Layout
from leakprint.referee.rows import RowSpace
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.learner import Features, Learner
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.summary import OUTSIDE, RAREST, Summary, summary_in
from leakprint.scoring.views import MAX_SLOTS, View
from leakprint.strategies.base import Attack, Plan, fixed
from leakprint.strategies.planting import plant_rows, room
from leakprint.strategies.readers.tables import nearness
from leakprint.strategies.rows import RowStrategy
from leakprint.strategies.scene import Move, Run
from leakprint.strategies.searches import SceneAttack

# The rows that share each of the planted row's values, for each row that is planted, and the most columns
# that have any. More rows make the counts steadier, but leave the planted row a smaller part of a sample.
_ANCHORS, _MAX_ANCHORED = 6, 16
# A range that stays within this many bins of the input's is taken to come from it.
_MARGIN = 0.5
# Shares of the calls that explore. The domain is tried only once outputs hint at it, and is then likeliest.
_DOMAIN_WEIGHT, _MARGINALS_WEIGHT, _CANARIES_WEIGHT = 24, 6, 2


@dataclass(frozen=True)
class GeneratorLayouts:
    """Plants slots in `space`, whose outputs may be summarized, with the rows that `strategy` names."""

    space: RowSpace
    strategy: RowStrategy

    def attacks(self, group: int, weight: float) -> list[Attack]:
        """An attack that looks at a few outputs, and brings in those that suit them if they are tables."""
        return [fixed("synthetic", partial(self._scout, group=group), weight=weight)]

    @property
    def _middle(self) -> Floats:
        palette = self.strategy.palette
        return palette.levels(palette.point("middle"))[None]

    def _among_middle(self, rows: Floats) -> Layout:
        """A slot for each of `rows`, among as few others as may be, which are all in the middle."""
        space, middle = self.space, self._middle
        others = [max(space.min_rows, len(rows) < space.rows)] if space.neighbors == "add-remove" else None
        return plant_rows(space, middle.repeat(len(rows), axis=0), rows, middle, others)

    def _scout(self, rng: Generator, group: int) -> Plan:
        layout = self._among_middle(self._middle)
        view = self.space.view(layout)
        assert isinstance(view, View)
        seen = _Extents(view, np.vstack([self.space.background, layout.values]))
        usual = [self._marginals(group), fixed("canaries", self._canaries, weight=_CANARIES_WEIGHT)]

        def choose() -> list[Attack]:
            if not seen.found:
                return []
            labelled = self.strategy.palette.keys[: len(seen.narrow)]
            narrow = [np.flatnonzero(seen.narrow & (labelled == labels)).tolist() for labels in (True, False)]
            return [
                fixed("domain", self._domain, weight=_DOMAIN_WEIGHT, values=tuple(at)) for at in narrow if at
            ] + usual

        return Plan(layout, [seen], usual, choose=choose)

    def _marginals(self, group: int) -> Attack:
        """One row whose pairs of values are its own.

        A generator shows a count only as a share of others. So beside the planted row are rows that each
        share one of its values, and no pair: they fix the scale of each conditional distribution it is in.
        """
        strategy, palette = self.strategy, self.strategy.palette
        low, high = palette.point("low"), palette.point("high")
        columns = range(min(len(palette.low), _MAX_ANCHORED) * (len(palette.low) > 1))
        crowd = [Run(palette.changed(low, column, high), 1) for column in columns] or [Run(low, 1)]
        scene = strategy.scene([Move(low, high)], crowd, group, group * (1 + _ANCHORS * len(crowd)))
        return SceneAttack(["marginals"], strategy, scene, weight=_MARGINALS_WEIGHT)

    def _canaries(self, rng: Generator) -> Plan | None:
        """Many varied rows at once, each read from the rows near it."""
        space, palette = self.space, self.strategy.palette
        if (slots := min(room(space), space.rows // 2, MAX_SLOTS)) < 2:
            return None
        rows, index = palette.rows(("varied 0 1",), np.arange(2 * slots), int(rng.integers(2**32)))
        others = [space.min_rows] if space.neighbors == "add-remove" else None
        layout = plant_rows(space, rows[index[slots:]], rows[index[:slots]], palette.low[None], others)
        return Plan(layout, self.strategy.reader.decoders(layout))

    def _domain(self, rng: Generator, values: tuple[int, ...]) -> Plan | None:
        """Each slot is the one row with some label, or with some number's end, among these `values`."""
        palette, middle = self.strategy.palette, self._middle[0]
        labelled = palette.keys[values[0]]
        changes = [
            (turn, at, value)
            for at in values
            for turn, value in enumerate(
                np.arange(min(palette.high[at] + 1, 2 * MAX_SLOTS))
                if labelled
                else (palette.high[at], palette.low[at])
            )
            if value != middle[at] and value not in self.space.background[:, at]
            if value or self.space.neighbors != "zero-out"
        ]
        if not (changes := sorted(changes)[: min(room(self.space), max(self.space.rows // 2, 1), MAX_SLOTS)]):
            return None
        rows = np.array([np.where(np.arange(len(middle)) == at, value, middle) for _, at, value in changes])
        layout = self._among_middle(rows)
        view, slots = self.space.view(layout), len(rows)
        assert isinstance(view, View)
        far = np.array([abs(value - middle[at]) / view.summary.cells.step[at, 0] for _, at, value in changes])

        def shown(outputs: Outputs) -> Floats:
            near = nearness(slots, outputs).reshape(len(outputs), slots, -1)
            held = near[..., RAREST] > 0 if labelled else near[..., OUTSIDE] < far - _MARGIN
            return held[..., None].astype(float)

        words = "whether the slot's label or number shows"
        return Plan(layout, [Learner(slots, features=[Features(words, shown, per_slot=True, first=words)])])


class _Extents(Decoder):
    """Notes whether outputs are summarized, and which of their values go no further than `rows`."""

    heads, learned = ("extent",), ("found", "narrow")

    def __init__(self, view: View, rows: Floats) -> None:
        self._view, self._rows = view, rows
        self.found, self.narrow = False, np.ones(1, bool)

    def score(self, outputs: Outputs) -> Floats:
        return np.zeros((1, len(outputs), 1))

    def learn(self, outputs: Outputs, bits: Bits) -> None:
        for summary in map(summary_in, outputs):
            if summary is not None:
                self.found, self.narrow = True, self.narrow & self._within(self._view.summary, summary)

    def _within(self, reader: Summary, summary: Floats) -> Bits:
        distinct, least, greatest = reader.extent(summary)
        rows, margin = self._rows.T[: len(distinct)], _MARGIN * reader.cells.step[:, 0]
        inside = (least >= np.fmin.reduce(rows, 1) - margin) & (greatest <= np.fmax.reduce(rows, 1) + margin)
        return inside | (distinct <= [len(np.unique(values)) for values in rows])
