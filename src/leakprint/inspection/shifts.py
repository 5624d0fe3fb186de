"""How far each draw must move for a neighbour to make the observations of a recorded call."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from leakprint.domains import Floats
from leakprint.inspection.laws import GAUSSIAN, LAPLACE
from leakprint.inspection.losses import Coin, Part, Ranked, Shifted
from leakprint.inspection.solving import LARGEST, Solver, System
from leakprint.inspection.trace import NONE, CallTrace, Key
from leakprint.referee.layout import Bits, Indices

# A few units in the last place, of the value or of its noise, are rounding and no shift.
_ULPS = 4
# Two scales that differ by less than this share are one scale, rounded in float32.
_SAME_SCALE = 1e-6
# Shifts are kept to this many digits, so that equal ones are composed as one part.
_DIGITS = 8


class Charge(NamedTuple):
    """`count` variables of the draw numbered `draw` each have the loss `part`."""

    draw: int
    part: Part
    count: int  # type: ignore[assignment]


@dataclass
class Shifts:
    """What a pair costs. `moves` says, for each observation, by how much the neighbour changes it.

    `conflict` has the draws that would have to move two ways at once. `off_grid` has the observations whose
    noise is whole steps, and whose data move by a part of one.
    """

    moves: Floats
    charges: list[Charge] = field(default_factory=list)
    conflict: list[int] = field(default_factory=list)
    off_grid: Indices = field(default_factory=lambda: np.empty(0, np.intp))
    ordered: bool = False  # whether comparisons took part, so that the cost depends on their outcomes


def charges_of(trace: CallTrace, ids: Indices, shifts: Floats, ranked: bool | None = None) -> list[Charge]:
    """The charges for moving these drawn variables.

    One-sided noise only had to rise if `ranked` is given: in a selection, or else beside more of its kind.
    """
    kept = np.abs(shifts) > min(1e-9, 1e-6 * np.abs(shifts).max(initial=0))
    draws, shifts = trace.owners[ids[kept]], shifts[kept].clip(-LARGEST, LARGEST)
    order, charges = np.argsort(draws, kind="stable"), []
    numbers, starts = np.unique(draws[order], return_index=True)
    for draw, own in zip(numbers.tolist(), np.split(shifts[order], starts[1:]), strict=False):
        law = trace.law_of(draw)
        if law is GAUSSIAN:  # they compose to one shift, of their length
            own = np.array([np.linalg.norm(own)])
        elif not law.one_sided or ranked is not None:
            own = np.abs(own)
        # Shifts that nearly agree count as so many of their mean, which keeps their sum.
        mantissas, exponents = np.frexp(own)
        _, which, counts = np.unique(np.ldexp(mantissas.round(2), exponents), False, True, True)
        for mean, count in zip(np.bincount(which, own) / counts, counts.tolist(), strict=True):
            shift = float(f"{mean:.{_DIGITS}g}")
            paired = Shifted(LAPLACE if law.one_sided and ranked is not None else law, shift)
            charges.append(Charge(draw, Ranked(shift) if law.one_sided and ranked else paired, count))
    return charges


def sensitivity(trace: CallTrace, charges: Iterable[Charge]) -> dict[Key, float]:
    """How far the values under each draw or group of draws move: in L2 norm if Gaussian, else in L1."""
    sizes: dict[tuple[Key, int], list[float]] = defaultdict(list)
    for number, part, count in charges:
        if not isinstance(part, Coin):
            draw, power = trace.draws[number], 2 if trace.draws[number].law is GAUSSIAN else 1
            moved = abs(part.shift) * (draw.scale or 0)
            sizes[draw.group or draw.key, power].append(moved * count ** (1 / power))
    return {key: float(np.linalg.norm(moves, power)) for (key, power), moves in sizes.items()}


class Moves(NamedTuple):
    """For each observation of a call: its twin in a replay, and how the data under it and its noise changed.

    `shifts` are in scales of the noise, and may be off by `tolerance` in rounding.
    """

    theirs: Any
    used: Bits
    shifts: Floats
    ratios: Floats
    tolerance: float

    @property
    def sizes(self) -> Floats:
        """How much each changed in all."""
        return np.abs(self.shifts) + np.abs(np.log(self.ratios))


def moves_of(first: CallTrace, second: CallTrace, counted: Bits | None = None) -> Moves:
    """How the observations of `first` changed in its replay. Given `counted`, the others did not."""
    mine, theirs = first.observations, np.zeros_like(first.observations)
    theirs[second.matched[second.matched != NONE]] = second.observations[second.matched != NONE]
    with np.errstate(all="ignore"):
        gaps = (theirs["value"] - theirs["noise"]) - (mine["value"] - mine["noise"])
        sizes = np.max([np.abs(rows[name]) for rows in (mine, theirs) for name in ("value", "noise")], axis=0)
        errors = _ULPS * mine["rounding"] * sizes
        used = (
            (mine["id"] > 0) & (theirs["id"] > 0) & np.isfinite(gaps) & (True if counted is None else counted)
        )
        gaps = np.where(used, np.sign(gaps) * (np.abs(gaps) - errors).clip(0), 0)
        ratios = np.where(used, np.abs(theirs["weight"] / mine["weight"]), 1)
        ratios[np.abs(ratios - 1) < _SAME_SCALE] = 1
        moves = np.where(used, (gaps / mine["weight"]).clip(-LARGEST, LARGEST), 0)
        tolerance = float(np.where(used, errors / np.abs(mine["weight"]), 0).clip(0, 1e-2).max(initial=0))
    return Moves(theirs, used, moves, ratios, tolerance)


def least_shifts(first: CallTrace, second: CallTrace, solver: Solver, counted: Bits | None = None) -> Shifts:
    """The cost of making `second`, a replay, see those observations of `first` that are `counted`."""
    theirs, used, moves, ratios, tolerance = found = moves_of(first, second, counted)
    shifts = Shifts(found.sizes, _choices(first, second))
    if not shifts.moves.any():
        return shifts
    coins = used & first.shows("sign") & first.uniform
    shifts.charges += _coins(first, theirs, np.flatnonzero(coins))
    used &= ~coins
    values = used & first.shows("value")
    _solve(first, shifts, moves, values, _orders(first, used), tolerance, solver)
    _rescale(first, shifts, np.where(used, ratios, 1))
    steps = moves / first.grids[first.observations["id"]]
    shifts.off_grid = np.flatnonzero(values & (np.abs(steps - np.rint(steps)) > 0.01))
    return shifts


def _orders(trace: CallTrace, used: Bits) -> tuple[Indices, Indices]:
    greater, lesser = (
        np.concatenate([np.empty(0, np.intp), *(order[side] for order in trace.orders)]) for side in (0, 1)
    )
    known = np.append(used, True)
    kept = known[greater] & known[lesser] & (greater != lesser)
    return greater[kept], lesser[kept]


def _solve(
    trace: CallTrace,
    shifts: Shifts,
    moves: Floats,
    values: Bits,
    orders: tuple[Indices, Indices],
    tolerance: float,
    solver: Solver,
) -> None:
    """Most noise is added once and read as it is. Only the rest goes to the solver."""
    ids, owners = trace.observations["id"], trace.owners
    compared = np.concatenate(orders)
    # The variables that are part of a sum or of a comparison, and so cannot be moved alone.
    tangled = trace.below(
        np.concatenate([ids[compared[compared != NONE]], ids[values & (owners[ids] == NONE)]])
    )
    alone = np.flatnonzero(values & ~tangled[ids])
    variables, first, which = np.unique(ids[alone], return_index=True, return_inverse=True)
    clash = np.abs(moves[alone] - moves[alone[first]][which]) > 2 * tolerance + 1e-6 * np.abs(moves[alone])
    shifts.conflict += np.unique(owners[ids[alone[clash]]]).tolist()
    shifts.charges += charges_of(trace, variables, moves[alone[first]])
    rows = np.flatnonzero(values & tangled[ids])
    if not moves[rows].any() and not np.append(moves, 0)[compared].any():
        return
    variables = np.flatnonzero(tangled)
    matrix, target, equal = _constraints(trace, variables, moves, rows, orders)
    # A constraint joins its variables in one group, and groups can be solved apart.
    count, groups = connected_components(sparse.bmat([[None, matrix], [matrix.T, None]]), directed=False)
    of_row, of_variable = groups[: len(target)], groups[len(target) :]
    # Where a gap between noisy values is shown, which of them it is may not be: see "Free Gap Information
    # from the Differentially Private Sparse Vector and Noisy Max Mechanisms". Then only the gap is charged.
    gapped = np.isin(of_row, of_variable[variables.searchsorted(ids[rows[owners[ids[rows]] == NONE]])])
    ordered = np.bincount(of_row[~equal & ~gapped], minlength=count) > 0
    moved = np.bincount(of_row[(equal | ~gapped) & (target != 0)], minlength=count) > 0
    drawn = owners[variables] != NONE
    laws = [draw.law for draw in trace.draws] + [None]
    one_sided, gaussian = (
        np.array([bool(law and test(law)) for law in laws])[owners[variables]]
        for test in (lambda law: law.one_sided, lambda law: law is GAUSSIAN)
    )
    other = np.bincount(of_variable[drawn & ~gaussian], minlength=count) > 0
    for is_ordered, is_other in {
        (bool(a), bool(b)) for a, b in zip(ordered[moved], other[moved], strict=True)
    }:
        chosen = (ordered == is_ordered) & (other == is_other) & (moved | ~ordered)
        at, among = chosen[of_row] & (equal | ~gapped), chosen[of_variable]
        system = System(
            matrix[at][:, among], target[at], equal[at], drawn[among], one_sided[among], tolerance
        )
        solution, legal = _worse_direction(solver, system, not is_other)
        shifts.ordered |= is_ordered
        if solution is None:
            shifts.conflict += np.unique(owners[variables[among & drawn & moved[of_variable]]]).tolist()
        else:
            ranked = is_ordered if legal else None
            shifts.charges += charges_of(trace, variables[among & drawn], solution[system.drawn], ranked)


def _constraints(
    trace: CallTrace, variables: Indices, moves: Floats, rows: Indices, orders: tuple[Indices, Indices]
) -> tuple[Any, Floats, Bits]:
    """Each sum is what it is made of, each value stays as it was, and each comparison loses no ground."""
    ids, weights = (np.append(trace.observations[name], 0) for name in ("id", "weight"))
    greater, lesser = orders

    def picks(at: Indices, factors: Any) -> Any:
        return sparse.csr_array((factors, (np.arange(len(at)), at)), (len(at), trace.size))

    sums = variables[trace.owners[variables] == NONE]
    unit = np.maximum(np.abs(weights[greater]), np.abs(weights[lesser]))
    high, low, moves = weights[greater] / unit, weights[lesser] / unit, np.append(moves, 0)
    blocks = [
        picks(sums, np.ones(len(sums))) - trace.graph[sums],
        picks(ids[rows], np.ones(len(rows))),
        picks(ids[greater], high) - picks(ids[lesser], low),
    ]
    target = np.concatenate([np.zeros(len(sums)), -moves[rows], low * moves[lesser] - high * moves[greater]])
    equal = np.arange(len(target)) < len(sums) + len(rows)
    return sparse.vstack(blocks, "csr")[:, variables], target, equal


def _worse_direction(solver: Solver, system: System, gaussian: bool) -> tuple[Floats | None, bool]:
    """The dearer of the moves from either input to the other, and whether one-sided noise only rose."""
    signs = (1,) if system.equal.all() and not system.one_sided.any() else (1, -1)
    found = [solver.least(system._replace(target=sign * system.target), gaussian) for sign in signs]
    solutions = [solution for solution in found if solution is not None]
    if len(solutions) == len(signs):
        return max(solutions, key=lambda x: float(np.abs(x[system.drawn]).sum())), True
    if not system.one_sided.any():
        return None, False
    return _worse_direction(solver, system._replace(one_sided=np.zeros_like(system.drawn)), gaussian)[
        0
    ], False


def _rescale(trace: CallTrace, shifts: Shifts, ratios: Floats) -> None:
    """Charge for noise whose size changed. Sums share their draws, so only one of those is charged."""
    rows = np.flatnonzero(ratios != 1)
    ids = trace.observations["id"][rows]
    summed = rows[trace.owners[ids] == NONE]
    single = rows[np.unique(ids, return_index=True)[1]]
    rows = np.append(np.setdiff1d(single, summed), summed[np.argsort(np.abs(np.log(ratios[summed])))[-1:]])
    found = Counter(zip(trace.observations["draw"][rows].tolist(), ratios[rows].tolist(), strict=True))
    for (draw, ratio), count in found.items():
        part = Shifted(trace.law_of(draw), 0.0, min(max(ratio, 1 / LARGEST), LARGEST))
        own = [charge for charge in shifts.charges if charge.draw == draw]
        if len(trace.draws[draw].values) == 1 and own and isinstance(own[0].part, Shifted):
            shifts.charges.remove(own[0])  # one number both moves and widens
            part = part._replace(shift=own[0].part.shift)
        shifts.charges.append(Charge(draw, part, count))


def _coins(trace: CallTrace, theirs: Any, rows: Indices) -> Iterable[Charge]:
    """A uniform draw that is compared with thresholds picks one of the intervals between them."""
    ids = trace.observations["id"][rows]
    cuts = [
        ((side["noise"] - side["value"]) / side["weight"])[rows].clip(0, 1)
        for side in (trace.observations, theirs)
    ]
    order, found = np.argsort(ids, kind="stable"), Counter[tuple[int, Part]]()
    for variable in np.unique(ids[np.abs(cuts[0] - cuts[1]) > 1e-14]).tolist():
        own = order[slice(*ids[order].searchsorted([variable, variable + 1]))]
        first, second = (np.diff(np.sort(cut[own]), prepend=0, append=1).round(14) for cut in cuts)
        # A chance that is lost in the rounding of 1 - u says nothing.
        known = np.maximum(first, second) > 1e-9
        found[int(trace.owners[variable]), Coin(tuple(first[known]), tuple(second[known]))] += 1
    return [Charge(draw, part, count) for (draw, part), count in found.items()]


def _choices(first: CallTrace, second: CallTrace) -> list[Charge]:
    """Weighted choices whose chances depend on the data."""
    charges = []
    for number, draw in enumerate(first.draws):
        other = second.by_key.get(draw.key)
        if draw.chances is None or other is None or other.chances is None:
            continue
        if other.arguments == draw.arguments and not np.allclose(
            draw.chances, other.chances, rtol=1e-12, atol=0
        ):
            known = np.maximum(draw.chances, other.chances) > 1e-200  # others may have underflowed
            coin = Coin(tuple(draw.chances[known]), tuple(other.chances[known]))
            charges.append(Charge(number, coin, int(np.size(draw.values))))
    return charges
