"""Decides whether a coupling that breaks the claim is a suspect, or something that correct code does too."""

import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import bdtrc

from leakprint.findings import Kind
from leakprint.inspection import influence, sampling
from leakprint.inspection.comparing import are_labels, differences
from leakprint.inspection.coupling import MARGIN, Coupler, Coupling
from leakprint.inspection.losses import Coin, Shifted
from leakprint.inspection.pairs import Input
from leakprint.inspection.shifts import Charge
from leakprint.inspection.trace import CallTrace
from leakprint.scoring.outputs import Raised

# A finding must come back on fresh noise within this many tries; an overspend that sampling may explain, on
# every one of the least to the most, so that a sample rate that would explain it passes once in 100.
_TRIES, _SAMPLED_TRIES, _SAMPLED_CHANCE = 4, (6, 24), 0.01
# A difference in the outputs must come back so often that a chance of delta would do it once in 1,000.
_BYPASS_TRIES, _BYPASS_CHANCE = 8, 1e-3
# Hidden coins may give the same labels twice, so a difference in labels needs this many more replays.
_LABEL_REPLAYS = 6

_HIDDEN = "the output shows only a threshold or the best of some noisy values, which may cost less"
_SAMPLED = "the loss comes and goes with a random sample, whose gain in privacy is not known"
_REJECTED = "the loss comes and goes with the number of draws, as when noisy values are rejected"


@dataclass(frozen=True)
class Ruling:
    """What came of a `coupling`: a suspect, unless it has no `kind` or there is a `reason` to discount it.

    `remaining` is the coupling with only the charges that still count.
    """

    coupling: Coupling
    kind: Kind | None = None
    reason: str | None = None
    unresolved: bool = False
    remaining: Coupling | None = None


class UnseenRandomness(Exception):
    """A call gave another output on the same input and the same draws."""

    def __init__(self, trace: CallTrace) -> None:
        self.trace = trace


class CarrierMismatch(Exception):
    """Carriers changed what the mechanism does."""


class Judge:
    """`allowed(stack)` says that the user's `allow` names a stack.

    If the inputs are `unordered`, as rows are, the ones that change may as well come last.
    """

    def __init__(self, coupler: Coupler, allowed: Callable[[int], bool], unordered: bool) -> None:
        self._coupler, self._caller, self._claim = coupler, coupler.caller, coupler.claim
        self._allowed, self._unordered = allowed, unordered

    def verify(self, given: Input, trace: CallTrace, times: int = 1) -> None:
        """Raise unless plain numbers with the same values as the draws give the same output."""
        plain = replace(trace.policy, carriers=False)
        for _ in range(times):
            again = self._caller.replay(given, trace, policy=plain, forced=None)
            if differences(trace.output, again.output):
                third = self._caller.replay(given, again, forced=None)
                if trace.policy.carriers and not differences(again.output, third.output):
                    raise CarrierMismatch
                raise UnseenRandomness(trace)

    def rule(self, coupling: Coupling) -> Ruling:
        """Judge a coupling that is not within the claim."""
        last = coupling.pair.changed_last() if self._unordered and _may_subsample(coupling) else coupling.pair
        if last is not coupling.pair:
            coupling = self._coupler.couple(last, fresh=True, stretch=coupling.first.script.stretch)
            if coupling.within_claim:
                return Ruling(coupling, remaining=coupling)
        if coupling.differs:
            return self._bypass(coupling)
        if coupling.factor <= MARGIN and not coupling.excess:
            visibility = influence.Visibility(self._caller, coupling, self._claim.is_pure)
            shown = visibility.shows_exactly(int(coupling.shifts.off_grid[0]))
            return Ruling(coupling, "bypass" if shown else None, remaining=coupling)
        return self._overspend(coupling)

    def _again(self, coupling: Coupling) -> Coupling:
        return self._coupler.couple(coupling.pair, fresh=True, stretch=coupling.first.script.stretch)

    def _bypass(self, coupling: Coupling) -> Ruling:
        first, second = coupling.first, coupling.second
        self.verify(coupling.pair.first, first)
        if isinstance(second.output.get("output"), Raised):  # a carrier may be what it raised on
            self.verify(coupling.pair.second, self._caller.replay(coupling.pair.second, first, forced=None))
        kind = _kind_of_bypass(first, second)
        if first.unseen or second.unseen:
            return Ruling(coupling, kind, "randomness that cannot be replayed may hide the difference", True)
        left = influence.unprotected(self._caller, coupling)
        labels = are_labels(left, first.output, second.output)
        if not left or (labels and any(draw.law is None for draw in first.unfollowed)):
            return Ruling(coupling, kind, "draws that were not followed may hide the difference", True)
        if labels and not first.followed:
            self.verify(coupling.pair.first, first, _LABEL_REPLAYS)
        coupling, repeats = replace(coupling, differs=left), 0
        # With a delta, a rare output may be possible on one input alone.
        chance = 0 if self._claim.is_pure else self._claim.reported_delta
        for tries in range(1, _BYPASS_TRIES + 1):
            repeats += bool(self._again(coupling).differs)
            if repeats and bdtrc(repeats - 1, tries, chance) < _BYPASS_CHANCE:
                return Ruling(coupling, kind)
        reason = f"the difference came back in only {repeats} of {tries} calls with fresh noise"
        return Ruling(coupling, kind, reason, chance < _BYPASS_CHANCE)

    def _overspend(self, coupling: Coupling) -> Ruling:
        def discounted(reason: str, unresolved: bool = True, remaining: Coupling | None = None) -> Ruling:
            return Ruling(
                coupling, _kind_of_overspend(self._coupler, coupling), reason, unresolved, remaining
            )

        if coupling.second.diverged or _out_of_step(coupling):
            return discounted("the neighbour asks for other draws, which could not be replayed")
        if not (remaining := self._without(coupling, self._allowed_draws(coupling))).overspends:
            return discounted("it is allowed", False, remaining)
        if not (remaining := self._without(remaining, _doubtful(remaining))).overspends:
            return discounted("draws that were not followed reshape or hide the noise")
        self.verify(coupling.pair.first, coupling.first)
        if (cheaper := self._coupler.by_output_alone(remaining)) is not remaining:
            return self.rule(cheaper) if cheaper.overspends else Ruling(cheaper, remaining=cheaper)
        if poisson := sampling.always_sampled(self._coupler, coupling):
            included = self._shown(poisson[0])
            if (charges := sampling.amplified(included.shifts.charges, poisson[1])) is not None:
                remaining = self._coupler.charged(included, charges)
                kind = _kind_of_overspend(self._coupler, remaining) if remaining.overspends else None
                return Ruling(remaining, kind, remaining=remaining)
        if reason := self._fails_to_repeat(remaining):
            return discounted(*reason)
        shown = self._shown(remaining)
        shown = self._without(shown, self._allowed_draws(shown) | _doubtful(shown))
        if not shown.overspends:
            return discounted(_HIDDEN, False, shown)
        return Ruling(shown, _kind_of_overspend(self._coupler, shown), remaining=shown)

    def _allowed_draws(self, coupling: Coupling) -> set[int]:
        return {number for number in coupling.drawn if self._allowed(coupling.first.draws[number].stack)}

    def _without(self, coupling: Coupling, draws: set[int]) -> Coupling:
        charges = [charge for charge in coupling.shifts.charges if charge.draw not in draws]
        return self._coupler.charged(
            coupling, charges, [n for n in coupling.shifts.conflict if n not in draws]
        )

    def _shown(self, coupling: Coupling) -> Coupling:
        if coupling.probed or coupling.excess:  # read off the output, or wrong whatever it shows
            return coupling
        counted = influence.Visibility(self._caller, coupling, self._claim.is_pure).shown()
        return coupling if counted.all() else self._coupler.restricted(coupling, counted)

    def _fails_to_repeat(self, coupling: Coupling) -> tuple[str, bool] | None:
        """Why the overspend does not stand on fresh noise, and whether that leaves it open."""
        first, others = coupling.first, []
        for _ in range(_TRIES):
            others.append(self._again(coupling))
            if others[-1].overspends and not coupling.shifts.ordered:
                break
        if any(not draw.added for draw in first.unfollowed) and any(
            not np.allclose(_scales(coupling, first), _scales(coupling, other.first), atol=0)
            for other in others
        ):
            return "the scale of the noise is itself random, by draws that were not followed", True
        # A loop that ends at a comparison shows where it ended, unless it is one that rejects noisy values.
        read = {channel.stack for channel in first.channels if channel.shown == "value"}
        uneven = any(len(other.first.draws) != len(first.draws) for other in others) and (
            not coupling.shifts.ordered or bool(read & coupling.stacks)
        )
        if not uneven and not _may_subsample(coupling):
            # Pure DP must hold for every outcome of the comparisons, however rare.
            stands = (coupling.shifts.ordered and self._claim.is_pure) or any(o.overspends for o in others)
            return None if stands else ("fresh noise did not repeat the loss", False)
        # Only a draw that pays in every call is sure not to be protected by a sample.
        rate = 1 / max(coupling.factor, MARGIN)
        tries = int(np.clip(math.log(_SAMPLED_CHANCE) / math.log(max(rate, 1e-9)), *_SAMPLED_TRIES))
        paying = {first.draws[number].key for number in coupling.drawn}
        for index in range(max(tries, len(others))):
            other = others[index] if index < len(others) else self._again(coupling)
            paying &= {other.first.draws[number].key for number in other.drawn}
            for each in (coupling, other):
                spared = {number for number in each.drawn if each.first.draws[number].key not in paying}
                if not self._without(each, spared).overspends:
                    return _SAMPLED if _may_subsample(coupling) else _REJECTED, True
        return None


def _may_subsample(coupling: Coupling) -> bool:
    """Whether there are draws that may pick rows."""
    first = coupling.first
    paying = coupling.stacks
    # What is drawn after the last noise is post-processing, such as a sample of synthetic rows.
    late = {id(draw) for draw in first.draws[max(first.followed, default=len(first.draws)) :]}
    picks = (d for d in first.unfollowed if not d.is_noise and id(d) not in late)
    return bool(first.unseen) or any(draw.stack not in paying for draw in picks)


def _out_of_step(coupling: Coupling) -> bool:
    """Whether the calls made different numbers of choices at a line that draws again after noise."""
    mine, theirs = (Counter(draw.stack for draw in t.unfollowed) for t in (coupling.first, coupling.second))
    paid = min(coupling.drawn, default=0)
    uneven = {stack for stack in mine if mine[stack] != theirs[stack]} - coupling.stacks
    return any(draw.stack in uneven for draw in coupling.first.draws[paid:])


def _doubtful(coupling: Coupling) -> set[int]:
    """The charged draws whose cost may be lower than their law suggests."""
    first = coupling.first
    doubtful = set(first.reshaped)
    # What is chosen at random may be randomised again, as in permute-and-flip or a median between rows.
    coins = {charge.draw for charge in coupling.shifts.charges if isinstance(charge.part, Coin)}
    paying = coupling.stacks
    # Noise on a value that no pair has changed does not count as that.
    others = [d for d in first.unfollowed if d.stack not in paying and not (d.added and d.is_noise)]
    if others and (coins or coupling.shifts.ordered):
        later = first.draws.index(others[-1])
        shuffled = any(draw.law is None for draw in others)
        chosen = coins | first.draws_in([first.observations["id"][~first.shows("value")]])
        doubtful |= {number for number in chosen if number < later or (shuffled and number in coins)}
    return doubtful


def _scales(coupling: Coupling, trace: CallTrace) -> list[float]:
    """The size that the coupling's noise has in `trace`."""
    weights = np.abs(trace.observations["weight"])
    return [
        max(
            (weights[rows].max(initial=0) for key, rows in trace.channels.items() if key.stack == stack),
            default=0,
        )
        for stack in sorted(coupling.stacks)
    ]


def _kind_of_bypass(first: CallTrace, second: CallTrace) -> Kind:
    if len(first.observations) != len(second.observations):
        outputs = [part for trace in (first, second) for part in trace.output.values()]
        failed = any(
            isinstance(p, Raised) or (isinstance(p, np.ndarray) and np.isnan(p).any()) for p in outputs
        )
        return "bypass" if failed else "count"
    silent = [trace.observations["id"] == 0 for trace in (first, second)]
    return "scale" if (silent[0] != silent[1]).any() else "bypass"


def _kind_of_overspend(coupler: Coupler, coupling: Coupling) -> Kind:
    if coupling.shifts.conflict:
        return "reuse"
    if coupling.excess:
        return "sensitivity"
    fixed: list[Charge] = [
        charge._replace(part=charge.part._replace(ratio=1.0)) if isinstance(charge.part, Shifted) else charge
        for charge in coupling.shifts.charges
    ]
    fixed = [charge for charge in fixed if isinstance(charge.part, Coin) or charge.part.shift]
    rescaled = fixed != coupling.shifts.charges
    return (
        "scale"
        if rescaled and coupler.weigh(coupling.first, fixed) < coupling.factor / MARGIN
        else "overspend"
    )
