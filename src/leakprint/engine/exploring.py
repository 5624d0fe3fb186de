"""Shares the calls that the leader does not get among the other bets, and the searches for new ones."""

import math

import numpy as np

from leakprint.engine.arm import Arm
from leakprint.engine.leading import plausibility
from leakprint.engine.memory import within_memory
from leakprint.engine.portfolio import Candidate, Portfolio
from leakprint.engine.stakes import perfect_growth
from leakprint.engine.trial_arm import TrialArm
from leakprint.errors import AuditError
from leakprint.scoring.decoder import Stateful
from leakprint.strategies.searches import Explorer

# The fewest calls that teach a lone slot anything.
FIRST_CALLS = 4
# So that a heavy attack gets a head start, an unplayed bet counts as having had these many calls, and a
# search as having had these many more.
_UNPLAYED, _SEARCH_HEAD_START = 2, 8
# After these many calls of exploring, each of a task's own bets is owed its first calls. Or variants, which
# keep joining, could keep a light one from ever showing what it can.
_LONGEST_WAIT = 400
# It is also owed this share of all exploring past these many calls. Any sooner, a round for each of dozens of
# idle bets would hold up the one that is about to refute. Any larger, they would leave no calls for hints.
_LEAST_SHARE, _LEAST_SHARE_FROM = 0.01, 4000
# From these many calls on, no bet weighs less than 1: a weak leak takes as many to see in any of them.
_LATE_CALLS = 16
# A variant weighs at most this much more than its parent, and one more for each so many calls of exploring,
# so that it does not keep the others from their first calls.
_VARIANT_WEIGHT, _CALLS_A_WEIGHT = 3, 48
# Once a bet on many slots has gained so many nats, its variants are owed these calls. Another size of group
# may need a third fewer calls, and while a bet is winning little else is explored.
_WINNING, _RIVAL_CALLS = 0.3, 8
# What a search has found should show within these many calls. After them it weighs this much at most.
_FOUND_CALLS, _FOUND_WEIGHT = 24, 2
# A signal whose relative error is below this could not be twice as large. But a decoder shows more as it
# learns, so a bet first gets `_LATE_CALLS`, and these many more for each unit of its weight.
_KNOWN, _CALLS_TO_LEARN = 0.2, 2
# A bet gets up to this much more if its signal is unsure, and as much again if it comes near the claim.
# A hint of a shift brings up to this much more, until the chance of a signal is this.
_BONUS, _HINT_GAIN, _MEASURED = 1.5, 8, 0.9
# A shift as large as the claim allows shows within about these many calls, divided by its square. A sign that
# takes longer is of a smaller leak, and its bonus fades.
_TELLING_CALLS = 128
# A bet gets its full share if perfect guesses would refute the claim this many times over, and never less
# than this much of it.
_MARGIN, _LEAST_PROSPECT = 2, 0.1
# They must also outgrow the leader by this many times its own growth, since few guesses are perfect.
_HEADROOM = 4
# For each call that explores the bets, searches get these many, once exploring has had those many. By the
# last they have found most of what a trial can show, and a rare event needs a bet's learner.
_SEARCH_RATIOS, _SEARCH_STAGES = (0.6, 1.0, 1.0, 0.3), (0, 2500, 4000, 5500)
# They start in debt, so that the likeliest bets show a gross fault first.
_FIRST_DEBT = 50
# A search that is urgent may run ahead by these many calls and this share of all exploring.
_LEAST_OVERDRAFT, _OVERDRAFT_SHARE = 48, 0.4


class Exploration(Stateful):
    """`explored` counts the calls that exploring has had, and `search_credit` those due to the searches."""

    learned = ("explored", "search_credit")

    def __init__(self, portfolio: Portfolio, max_calls: int) -> None:
        self.portfolio, self.explored, self.search_credit = portfolio, 0, -float(_FIRST_DEBT)
        self._bound, self._to_beat, self._max_calls = 0.0, 0.0, max_calls
        self._last: Candidate | None = None
        self._perfect: dict[int, float] = {}

    def neglected(self, to_beat: float) -> tuple[Candidate, Arm]:
        """The bet or search with the fewest calls for its weight. `to_beat` is the leader's growth, or 0."""
        last, self._to_beat = self._last, to_beat
        if last and isinstance(last.arm, TrialArm) and last.arm.begun and not last.arm.waiting:
            return last, last.arm  # trials that are judged together are finished together
        self._bound = self.portfolio.referee.ledger.lower_bound
        while self.portfolio.entries:
            entry = within_memory(self.portfolio, min(self.portfolio.entries.values(), key=self._rank))
            if (arm := self.portfolio.plant(entry)) is not None:
                self._last = entry
                return entry, arm
        raise AuditError("no attack fits the task")

    def charge(self, arm: Arm, calls: int, least: int) -> None:
        """Count a round of exploring. A trial counts as `least` calls or more."""
        ratio = float(np.interp(self.explored, _SEARCH_STAGES, _SEARCH_RATIOS))
        ratio *= self._prospect(1) / self._prospect(max(self._perfect))  # searches find scenes of one slot
        self.explored += calls
        self.search_credit += -max(calls, least) if isinstance(arm, TrialArm) else ratio * calls

    def _prospect(self, slots: int) -> float:
        """The share of its usual calls that a bet on so many slots deserves.

        At a large epsilon few slots could not refute the claim within the budget, even with no wrong guess.
        """
        claim, ledger = self.portfolio.referee.claim, self.portfolio.referee.ledger
        if slots not in self._perfect:
            self._perfect[slots] = float(perfect_growth(claim, ledger.grid, slots, 1)[ledger.claim_point])
        in_budget = self._perfect[slots] * self._max_calls / (_MARGIN * ledger.threshold)
        ahead = (self._perfect[slots] / self._to_beat - 1) / _HEADROOM if self._to_beat else 1
        return max(min(in_budget, ahead, 1), _LEAST_PROSPECT)

    def _rank(self, entry: Candidate) -> tuple[int, float, bool]:
        """Searches that are due come first, then bets, other searches, and what can do nothing now.

        At a tie a variant comes first, since its parent has shown something.
        """
        arm = entry.arm
        if not isinstance(search := entry.attack if arm is None else arm.attack, Explorer):
            done = arm is not None and arm.chooses and entry.expanded
            return (3, math.inf, True) if done else (1, self._calls_for_weight(entry), entry.parent is None)
        if isinstance(arm, TrialArm) and arm.waiting:
            return 3, 0, True
        urgent = entry.issued < search.urgent and self.explored >= search.urgent_from
        overdraft = (_LEAST_OVERDRAFT + _OVERDRAFT_SHARE * self.explored) * urgent
        calls = (entry.issued + _SEARCH_HEAD_START) / (search.weight * search.pace)
        return 0 if self.search_credit > -overdraft else 2, calls, True

    def _calls_owed(self) -> float:
        """The calls that each of a task's own bets should have had by now."""
        return max(FIRST_CALLS, _LEAST_SHARE * (self.explored - _LEAST_SHARE_FROM))

    def _winning(self, arm: Arm | None) -> bool:
        """Whether `arm` has many slots, and its bets on the claim have gained."""
        point = self.portfolio.referee.ledger.claim_point
        return arm is not None and arm.slots > 1 and arm.earned[point] > _WINNING

    def _calls_for_weight(self, entry: Candidate) -> float:
        """A bet's calls for its weight, counted for less while more of them might refute the claim."""
        arm, weight = entry.arm, max(entry.weight, entry.issued >= _LATE_CALLS)
        if entry.parent is not None:
            if entry.issued < _RIVAL_CALLS and self._winning(entry.parent.arm):
                return 0
            found = entry.attack.scene is not None and entry.issued > _FOUND_CALLS
            most = entry.parent.weight + _VARIANT_WEIGHT + self.explored / _CALLS_A_WEIGHT
            weight = min(weight, _FOUND_WEIGHT if found else most)
        elif self.explored > _LONGEST_WAIT and entry.issued < self._calls_owed():
            return 0
        if arm is None or not entry.issued:
            return max(entry.issued, _UNPLAYED) / weight / (self._prospect(1) if entry.attack.scene else 1)
        # One call with many slots that shows nothing tells more than a lone slot's first round.
        calls = (entry.issued + FIRST_CALLS * (arm.slots > 1) * (1 - arm.signal)) / weight
        calls /= plausibility(self.portfolio.referee.claim, arm.admitted.steps, self._bound)
        calls /= self._prospect(arm.slots)
        learning = entry.issued < _LATE_CALLS + _CALLS_TO_LEARN * entry.weight
        if arm.signal <= 0.5 or arm.error > _KNOWN or learning:
            bonus = max(_BONUS * min(2 * arm.signal, 1), _HINT_GAIN * arm.hint * (arm.signal < _MEASURED))
            allowed = self.portfolio.referee.claim.typical_loss * arm.admitted.steps
            calls /= 1 + bonus * min(_TELLING_CALLS / (entry.issued * allowed**2 + 1e-300), 1)
        else:  # what it shows says more than its weight, and larger slots show little that is new
            calls *= max(weight, 1) * (1 if arm.admitted.steps == 1 else 2 + bool(entry.parent))
        if arm.outlook is not None:
            # The nearer a signal comes to the claim, the likelier that a rare event breaks it. But bets that
            # tie are many, and would leave no calls for those that have yet to show anything.
            reach = np.flatnonzero(arm.outlook).max(initial=-1) + 1
            nearness = min(reach / (self.portfolio.referee.ledger.claim_point + 1), _BONUS)
            calls /= 1 + _BONUS * arm.signal * arm.distinct * nearness**2
        return calls
