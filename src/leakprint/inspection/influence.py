"""Asks, by more calls, what a draw or an observation does to the output."""

from collections.abc import Collection, Iterator
from functools import cache

import numpy as np

from leakprint.domains import Floats
from leakprint.inspection.calling import Caller
from leakprint.inspection.comparing import Differences, Parts, are_labels, differences, without
from leakprint.inspection.coupling import Coupling
from leakprint.inspection.laws import GAUSSIAN, UNIFORM, UNIFORM_ENDS
from leakprint.inspection.pairs import Input
from leakprint.inspection.probing import moved
from leakprint.inspection.shifts import moves_of
from leakprint.inspection.trace import CallTrace, Draw, Key
from leakprint.referee.layout import Bits, Indices

# In scales of the noise: a move that crosses no threshold but by chance, and one that crosses all.
_NUDGE, _FAR = 1e-4, 64.0
# How many observations of one channel are tried singly, once some have proved to be hidden.
_MOST_TRIED = 12


def changes_with(
    caller: Caller, given: Input, base: CallTrace, draws: list[Draw], nudged: Collection[Draw] = ()
) -> Iterator[Differences]:
    """How the output changes when `draws` take other values, extreme ones unless they are only `nudged`."""
    forced = np.where(base.uniform, np.nan, base.values)
    redrawn = frozenset(draw.key for draw in draws if draw.law is None and draw.chances is None)
    # A draw that is redrawn may come out as it was, so it gets two more tries.
    for side in (1, -1) * (2 if redrawn else 1 if draws else 0):
        values: dict[Key, object] = {}
        for draw in draws:
            if draw in nudged:
                values |= moved([draw], side * _NUDGE * np.linspace(1, 2, len(draw.values)))
            elif draw.chances is not None:
                possible = np.flatnonzero(draw.chances)
                pick = possible[np.argmax(side * draw.chances[possible])] if len(possible) else 0
                values[draw.key] = np.full_like(draw.values, pick)[()]
            elif draw.is_uniform:
                values[draw.key] = np.full_like(draw.values, UNIFORM_ENDS[side > 0])
            elif draw.is_noise:  # each by its own amount, or their differences would stay
                values |= moved([draw], side * _FAR * np.linspace(1, 2, len(draw.values)))
        trace = caller.replay(given, base, forced=forced, values=values, redrawn=redrawn)
        yield differences(base.output, trace.output)


def unprotected(caller: Caller, coupling: Coupling) -> Differences:
    """The differences between the outputs that no unfollowed draw could have hidden."""
    left, first = coupling.differs, coupling.first
    # A random start changes all that is computed from the data, but only in jumps, and so hides no fraction.
    fractions = not are_labels(left, first.output, coupling.second.output) and first.followed
    early = first.draws[: max(first.followed)] if fractions else []
    coins = [first.draws[number] for number in first.draws_in([first.observations["id"][first.uniform]])]
    starts = [
        draw
        for draw in early
        if draw.law in (GAUSSIAN, UNIFORM) and draw not in coins and len(draw.values) > 1
    ]
    for changed in changes_with(caller, coupling.pair.first, first, first.unfollowed, starts):
        if not (left := without(left, changed)):
            return left
    known = coupling.first.by_key
    # Draws that the neighbour alone makes were not tried.
    return {} if any(draw.key not in known for draw in coupling.second.unfollowed) else left


def _effects(trace: CallTrace) -> Parts:
    """The output, with the chances of its weighted choices: a replay repeats those whatever they are."""
    return trace.output | {str(draw.key): draw.chances for draw in trace.draws if draw.chances is not None}


class Visibility:
    """Which observations of a coupling the output shows. Only those are sure to cost what they seem to."""

    def __init__(self, caller: Caller, coupling: Coupling, pure: bool) -> None:
        self._caller, self._given, self._base = caller, coupling.pair.first, coupling.first
        self._moves, self._pure, self._usual = coupling.shifts.moves, pure, _effects(coupling.first)
        self._signed = moves_of(coupling.first, coupling.second).shifts * np.sign(
            self._base.observations["weight"]
        )
        self._weights = np.abs(self._base.observations["weight"])

    def shown(self) -> Bits:
        """For each observation, whether the output shows it."""
        counted, values = np.ones(len(self._moves), bool), self._base.shows("value")
        for channel, rows in self._base.channels.items():
            returned = rows >= (self._base.returned or 0)
            moving = rows[(self._moves[rows] > 0) & ~returned]
            if not len(moving):
                continue
            if values[moving].all():
                shown = self._shown_values(moving, rows)
            elif channel.shown == "rank":
                shown = self._shown_outcomes(self._winners(rows))
            else:  # a comparison that does not move still binds a threshold that it shares
                shown = self._shown_outcomes(moving if self._base.uniform[rows].all() else rows)
            if shown is not None and channel.shown == "rank" and not values[moving].all():
                counted[np.setdiff1d(self._winners(rows), shown)] = False
            elif shown is not None:
                counted[np.setdiff1d(rows[~returned], shown)] = False
        return counted

    def shows_exactly(self, row: int) -> bool:
        """Whether the output changes with the last digits of an observation."""
        nudged = {row: self._base.values[row] + _NUDGE * self._weights[row]}
        return row >= (self._base.returned or 0) or bool(differences(self._usual, self._output(nudged)))

    def _output(self, edits: dict[int, float]) -> Parts:
        forced = np.full(len(self._moves), np.nan)
        rows, values = np.array(list(edits)), self._base.values
        forced[rows] = list(edits.values())
        # A value that is read twice, as in a symmetric matrix, changes in both places: as it was edited last.
        moved = dict(zip(values[rows].tolist(), edits.values(), strict=True))
        twins = np.flatnonzero(np.isin(values, values[rows]) & (values % 1 != 0))
        forced[twins] = [moved[value] for value in values[twins].tolist()]
        return _effects(self._caller.replay(self._given, self._base, forced=forced))

    def _sample(self, rows: Indices) -> list[int]:
        """The row that moves most, the last and the first. If all three show, the rest are taken to."""
        return list(dict.fromkeys(map(int, (rows[self._moves[rows].argmax()], rows[-1], rows[0]))))

    def _heaviest(self, rows: Indices) -> list[int]:
        return rows[np.argsort(-self._moves[rows], kind="stable")[:_MOST_TRIED]].tolist()

    def _winners(self, rows: Indices) -> Indices:
        """The rows that are compared with many others, and so were picked."""
        counts = np.bincount(np.concatenate([np.concatenate(order) for order in self._base.orders]) + 1)[1:]
        counts = np.append(counts, np.zeros(len(self._moves) - len(counts), int))
        return rows[counts[rows] > 1] if (counts[rows] > 1).any() else rows[:1]

    def _shown_outcomes(self, rows: Indices) -> Indices | None:
        """The comparisons whose other outcome would change the output; None if all of them."""

        @cache
        def matters(row: int) -> bool:
            value, far = self._base.values[row], _FAR * self._weights[row]
            if self._base.shows("sign")[row]:
                edits = [-value or far]
            else:
                edits = [value - far - np.ptp(self._base.values[np.isfinite(self._base.values)]), value + far]
            return any(differences(self._usual, self._output({row: edit})) for edit in edits)

        # A sort makes many comparisons of which few matter, so three are too small a sample.
        spaced = rows[np.linspace(0, len(rows) - 1, _MOST_TRIED).astype(int)].tolist()
        if all(map(matters, dict.fromkeys(self._sample(rows) + spaced))):
            return None
        return np.array([row for row in self._heaviest(rows) if matters(row)], np.intp)

    def _shown_values(self, rows: Indices, channel: Indices) -> Indices | None:
        """The values that show as values; None if all of them.

        Of those that only a threshold or an argmax reads, the largest shift alone is sure to count, or
        for an argmax the range of the shifts, and only under pure DP.
        """
        sample, reached = self._sample(rows), False
        for context, nudge in self._contexts(rows):
            output = self._output(context) if context else self._usual
            reached |= bool(differences(self._usual, output))

            def shows(
                row: int, context: dict[int, float] = context, nudge: float = nudge, output: Parts = output
            ) -> bool:
                value = context.get(row, self._base.values[row]) + nudge * self._weights[row]
                others = {at: edit for at, edit in context.items() if at != row}
                return bool(differences(output, self._output(others | {row: value})))

            if shows(sample[0]):
                if all(map(shows, sample[1:])):
                    return None
                return np.array([row for row in self._heaviest(rows) if shows(row)], np.intp)
        if not reached or not self._pure:
            return rows[:0]
        moves = self._signed[rows]
        if moves.min() < 0 < moves.max() and self._only_gaps_show(channel):
            return rows[[moves.argmin(), moves.argmax()]]
        return np.array(sample[:1])

    def _only_gaps_show(self, rows: Indices) -> bool:
        """Whether the output stays as it is when all these values move together, as an argmax does."""
        far = 4 * (np.ptp(self._base.values[rows]) + _FAR * self._weights[rows].max())
        edits = (
            dict(zip(rows.tolist(), self._base.values[rows] + move, strict=True)) for move in (far, -far)
        )
        return not any(differences(self._usual, self._output(edit)) for edit in edits)

    def _contexts(self, rows: Indices) -> Iterator[tuple[dict[int, float], float]]:
        """Values at which to nudge one: as they were, far out where no rounding hides it, and noiseless."""
        values, weights = self._base.values[rows], self._weights[rows]

        def at(values: Floats) -> dict[int, float]:
            return dict(zip(rows.tolist(), values.tolist(), strict=True))

        yield {}, _NUDGE
        # They are so far apart that a nudge changes no order among them.
        spread = np.ptp(values) + _FAR * weights * (1 + np.arange(len(rows)))
        yield at(values + spread), _FAR / 4
        yield at(values - self._base.observations["noise"][rows] * (1 - _NUDGE)), _NUDGE
        yield at(values - spread), -_FAR / 4
