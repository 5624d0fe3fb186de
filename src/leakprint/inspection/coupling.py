"""Replays a call on a neighbouring input, and looks for the alignment of the noise that costs least."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

from leakprint.claims import Claim
from leakprint.inspection.calling import Caller
from leakprint.inspection.comparing import Differences, differences, numbers
from leakprint.inspection.laws import EXPONENTIAL, LAPLACE
from leakprint.inspection.losses import Part, PrivacyLoss, Shifted, factor
from leakprint.inspection.matching import by_data, by_output, tied_values
from leakprint.inspection.pairs import Input, InputPair
from leakprint.inspection.probing import Prober, lost_noise
from leakprint.inspection.shifts import Charge, Shifts, least_shifts, moves_of, sensitivity
from leakprint.inspection.solving import Solver
from leakprint.inspection.stacks import Stack
from leakprint.inspection.trace import CallTrace, Draw, Policy
from leakprint.referee.layout import Bits

# A loss is an overspend if it is above the claim by this factor. Rounding and discretising explain less.
MARGIN = 1.002
# The recordings that are kept: a search goes back to the few inputs that it tried last.
_RECORDINGS = 4


@dataclass
class Coupling:
    """A call and its replay. `factor` is the loss over the claim, and counts only if nothing `differs`.

    It is `probed` if some of its noise was found by `probing`.
    """

    pair: InputPair
    first: CallTrace
    second: CallTrace
    differs: Differences
    shifts: Shifts
    probed: bool = False
    factor: float = 0.0
    excess: tuple[tuple[Draw, float], ...] = ()  # draws that move by more than was declared, and by how much

    @property
    def drawn(self) -> set[int]:
        """The numbers of the draws that pay for the pair."""
        return {charge.draw for charge in self.shifts.charges} | set(self.shifts.conflict)

    @property
    def stacks(self) -> set[int]:
        """The call stacks of those draws."""
        return {self.first.draws[number].stack for number in self.drawn}

    def by_line(self) -> dict[tuple[Stack, str], list[Charge]]:
        """The charges, by the lines that drew their noise and by its distribution."""
        found = defaultdict(list)
        for charge in self.shifts.charges:
            draw = self.first.draws[charge.draw]
            found[self.first.stacks.frames(draw.stack), draw.name].append(charge)
        return found

    @property
    def overspends(self) -> bool:
        """Whether the neighbour gave the same output, at a cost that is too high."""
        return not self.differs and (self.factor > MARGIN or bool(self.excess))

    @property
    def within_claim(self) -> bool:
        """Whether the neighbour gave the same output at a cost that the claim covers."""
        return not self.differs and not self.overspends and not len(self.shifts.off_grid)

    @property
    def cost(self) -> tuple[bool, bool, bool, float]:
        """Less is better."""
        return bool(self.differs), bool(self.shifts.conflict), bool(self.excess), self.factor


class Coupler:
    """Makes couplings. It keeps its latest recordings, so that a new neighbour of one takes a single call."""

    def __init__(self, caller: Caller, claim: Claim, relation: str | None) -> None:
        # A clipping norm bounds what one row adds, and to replace a row is to remove one and add another.
        self._rows_changed = 2 if relation == "replace" else 1
        self.caller, self.claim, self.prober = caller, claim, Prober(caller)
        self._solver = Solver()
        self._recordings: dict[int, CallTrace] = {}

    def recording(self, given: Input) -> CallTrace:
        """A recent call on this input, or else a new one."""
        trace = self._recordings.pop(given.key, None) or self.caller.record(given)
        self._recordings = dict(list(self._recordings.items())[1 - _RECORDINGS :]) | {given.key: trace}
        return trace

    def adopt(self, policy: Policy) -> None:
        """Follow noise by this policy from now on."""
        self.caller.policy = policy
        self._recordings.clear()

    def couple(self, pair: InputPair, fresh: bool = False, stretch: float = 1.0) -> Coupling:
        """The best coupling found for `pair`, on noise that is `fresh` if need be."""
        best = self.measure(*self._calls(pair, fresh, stretch))
        for improved in self._alternatives(best):
            # Another matching may keep an argmax by luck, so there it counts only if it settles the matter.
            lucky = not best.differs and improved.overspends and _only_labels(best.first)
            if improved.cost < best.cost and not improved.differs and not lucky:
                best = improved
            if best.within_claim:
                break
        if best.first.policy != self.caller.policy:
            self.adopt(best.first.policy)
        return best

    def _calls(
        self, pair: InputPair, fresh: bool = False, stretch: float = 1.0
    ) -> tuple[InputPair, CallTrace, CallTrace]:
        """A call and its replay, made again for as long as they show new operands to depend on the data."""
        if not fresh and pair.same_size and pair.second.key in self._recordings:
            pair = pair.swapped()
        while True:
            first = self.caller.record(pair.first, stretch) if fresh else self.recording(pair.first)
            second = self.caller.replay(pair.second, first)
            if not self.caller.learn(first, second):
                return pair, first, second
            self._recordings.clear()

    def weigh(self, trace: CallTrace, charges: Iterable[Charge]) -> float:
        """The loss of `charges`, as a factor on the claim."""
        parts: Counter[Part] = Counter()
        for _, part, count in charges:
            if isinstance(part, Shifted) and part.law is EXPONENTIAL and _may_be_signed(trace):
                part = part._replace(law=LAPLACE, shift=abs(part.shift))
            parts[part] += count
        return factor(PrivacyLoss.of(parts), self.claim)

    def by_output_alone(self, coupling: Coupling) -> Coupling:
        """The same or a cheaper coupling, which makes only the output equal, and not all that was read.

        That helps where the output is linear in more draws than it has numbers, such as their total.
        """
        pair, first = coupling.pair, coupling.first
        variables = sum(len(first.draws[number].values) for number in first.followed)
        outputs = numbers(first.output, first.output)
        if any(draw.declared is not None for draw in first.draws) or not first.returned or first.orders:
            return coupling
        if outputs is None or variables <= len(outputs):
            return coupling
        plain = replace(first.policy, carriers=False)
        again = self.caller.replay(pair.first, first, policy=plain, forced=None)
        other = self.measure(pair, again, self.caller.replay(pair.second, again))
        if not other.probed or other.factor * MARGIN >= coupling.factor:
            return coupling
        self.adopt(plain)
        return other

    def restricted(self, coupling: Coupling, counted: Bits) -> Coupling:
        """The same, if only some of the observations count."""
        return self._priced(coupling, least_shifts(coupling.first, coupling.second, self._solver, counted))

    def charged(
        self, coupling: Coupling, charges: list[Charge], conflict: list[int] | None = None
    ) -> Coupling:
        """The same, with other charges."""
        conflict = coupling.shifts.conflict if conflict is None else conflict
        return self._priced(coupling, replace(coupling.shifts, charges=charges, conflict=conflict))

    def distance(self, pair: InputPair) -> float:
        """How far the noisy values move between any two inputs, in all; infinite if data get past them."""
        first, second = self._calls(pair)[1:]
        if differences(first.output, second.output) and not lost_noise(first):
            return math.inf
        return float(moves_of(first, second).sizes.sum())

    def _priced(self, coupling: Coupling, shifts: Shifts) -> Coupling:
        first = coupling.first
        declared = [charge for charge in shifts.charges if first.draws[charge.draw].declared is not None]
        excess = []
        for key, moved in sensitivity(first, declared).items():
            draw = first.by_key[key]
            if moved > MARGIN * (draw.declared or 0) * (self._rows_changed if draw.group else 1):
                excess.append((draw, moved))
        cost = math.inf if shifts.conflict else self.weigh(first, shifts.charges)
        return replace(coupling, shifts=shifts, factor=cost, excess=tuple(excess))

    def measure(self, pair: InputPair, first: CallTrace, second: CallTrace, probe: bool = True) -> Coupling:
        """The coupling of a call and its replay. With `probe`, more calls may account for lost noise."""
        differs, shifts = differences(first.output, second.output), least_shifts(first, second, self._solver)
        probed = bool(differs) and probe and self.prober.explain(pair, first, second, shifts)
        return self._priced(Coupling(pair, first, second, {} if probed else differs, shifts, probed), shifts)

    def _alternatives(self, coupling: Coupling) -> Iterator[Coupling]:
        """Other alignments, where there is a sign that this one is not the best."""
        pair, first = coupling.pair, coupling.first
        if coupling.within_claim or coupling.probed:
            return
        matched = coupling
        for match in (by_data, by_output):
            if matching := match(first, matched.second):
                second = self.caller.replay(pair.second, first, matching=matching)
                yield (matched := self.measure(pair, first, second, probe=False))
        forced = tied_values(first, matched.second) if coupling.differs and matched.differs else None
        if forced is not None:
            mine = self.caller.replay(pair.first, first, forced=forced)
            theirs = self.caller.replay(
                pair.second, first, forced=forced, matching=matched.second.script.matching
            )
            if not differences(mine.output, theirs.output):
                yield replace(matched, differs={})
        for policy in _other_policies(coupling):
            again = self.caller.replay(pair.first, first, policy=policy, forced=None)
            other = self.measure(pair, again, self.caller.replay(pair.second, again), probe=False)
            if not other.shifts.conflict:
                yield other


def _only_labels(trace: CallTrace) -> bool:
    found = numbers(trace.output, trace.output)
    return found is not None and bool((found % 1 == 0).all())


def _may_be_signed(trace: CallTrace) -> bool:
    """Whether another draw may give exponential noise a sign, which makes it Laplace noise."""
    return any(draw.law is not EXPONENTIAL for draw in trace.unfollowed)


def _other_policies(coupling: Coupling) -> Iterator[Policy]:
    first, policy = coupling.first, coupling.first.policy
    if coupling.differs:
        if first.read_early:
            yield replace(policy, lazy=True)
        if policy.public:
            yield replace(policy, public=frozenset())
        return
    if policy.lazy and coupling.shifts.conflict:
        yield replace(policy, lazy=False)
    # Noise that seems to be shared or rescaled may be no noise, if the real noise is drawn later.
    odd = coupling.shifts.conflict + [
        draw for draw, part, _ in coupling.shifts.charges if isinstance(part, Shifted) and part.ratio != 1
    ]
    last = first.draws[max(first.followed)].stack if first.followed else None
    if stacks := {first.draws[draw].stack for draw in odd} - {last}:
        yield replace(policy, public=policy.public | stacks)
