"""Which observations of a replay are which of the recorded call, when groups come in another order."""

from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from leakprint.domains import Floats
from leakprint.inspection.comparing import differences
from leakprint.inspection.trace import NONE, CallTrace, DrawSeries
from leakprint.referee.layout import Indices

# Matching takes time cubic in the observations of a channel. A long one of equal length is an array.
_MOST_MATCHED, _MOST_REORDERED = 1500, 256


def _data(trace: CallTrace, rows: Indices) -> Floats:
    observed = trace.observations[rows]
    return np.nan_to_num(observed["value"] - observed["noise"])


def by_data(first: CallTrace, second: CallTrace) -> dict[DrawSeries, Indices]:
    """Match observations by what lies under their noise, for groups that come in another order or number."""
    theirs = dict(second.channels)
    mine = {channel: rows for channel, rows in first.channels.items() if channel in theirs}
    # A branch that only one input takes may draw the same noise on another line.
    spare = [channel for channel in first.channels if channel not in theirs]
    for channel in [channel for channel in theirs if channel not in mine]:
        if twin := next((other for other in spare if other.shown == channel.shown), None):
            mine[channel] = first.channels[spare.pop(spare.index(twin))]
    # Channels of equal lengths are taken to go through the same groups, and are matched together.
    alike: dict[tuple[int, int], list[DrawSeries]] = {}
    for channel, rows in mine.items():
        alike.setdefault((len(theirs[channel]), len(rows)), []).append(channel)
    matching = {}
    for (count, known), channels in alike.items():
        most = _MOST_REORDERED if count == known else _MOST_MATCHED
        if not min(count, known) or max(count, known) > most:
            continue
        # At a tie, observations keep their order.
        costs = 1e-9 * np.abs(np.subtract.outer(np.arange(count), np.arange(known))) / known
        for channel in channels:
            gaps = np.subtract.outer(_data(second, theirs[channel]), _data(first, mine[channel]))
            weights = np.abs(first.observations["weight"][mine[channel]])
            costs += np.nan_to_num(np.abs(gaps) / np.where(weights > 0, weights, 1)).clip(0, 1e6)
        places, sources = linear_sum_assignment(costs)
        for channel in channels:
            matching[channel] = np.full(count, NONE)
            matching[channel][places] = mine[channel][sources]
    return _if_new(matching, second)


def by_output(first: CallTrace, second: CallTrace) -> dict[DrawSeries, Indices]:
    """If the outputs hold the same noisy values in other places, have them change places."""
    rows = {value: row for row, value in enumerate(first.values.tolist())}
    swaps: dict[int, int] = {}
    for path, mask in differences(first.output, second.output).items():
        if mask is not True:
            wanted, got = (np.ravel(side.output[path][mask]).tolist() for side in (first, second))
            swaps |= {rows[b]: rows[a] for a, b in zip(wanted, got, strict=True) if a in rows and b in rows}
    if set(swaps) != set(swaps.values()):
        return {}
    matched: Any = np.array([swaps.get(row, row) for row in second.matched.tolist()], np.intp)
    return _if_new({channel: matched[rows] for channel, rows in second.channels.items()}, second)


def _if_new(matching: dict[DrawSeries, Indices], second: CallTrace) -> dict[DrawSeries, Indices]:
    same = all(np.array_equal(rows, second.matched[second.channels[key]]) for key, rows in matching.items())
    return {} if same else matching


def tied_values(first: CallTrace, second: CallTrace) -> Floats | None:
    """Values to force with which it does not matter how near ties are matched; None if a loop has none.

    Of groups that a loop noises in turn, those as close as a neighbour can bring them all get one value.
    """
    forced, rows = first.values.copy(), first.observations
    data, known = _data(first, np.arange(len(rows))), np.flatnonzero(second.matched != NONE)
    moves = np.zeros(len(rows))
    moves[second.matched[known]] = np.abs(_data(second, known) - data[second.matched[known]])
    for channel in first.channels.values():
        if len(set(rows["draw"][channel].tolist())) > 1:
            # Two groups that change places seem not to have moved, so a count may always move by 1.
            gaps = data[channel] - data[channel[0]]
            whole = np.allclose(gaps, np.rint(gaps), atol=1e-6)
            reach = 2.001 * max(moves[channel].max(), whole, 1e-9 * np.abs(rows["weight"][channel]).max())
            ordered = channel[np.argsort(data[channel])]
            for tied in np.split(ordered, np.flatnonzero(np.diff(data[ordered]) > reach) + 1):
                forced[tied] = forced[tied].min()
    return None if np.array_equal(forced, first.values, equal_nan=True) else forced
