"""The bandit: which attack gets the next round, and how many calls that round has.

Calls go three ways. The leader, whose bets promise most, is exploited. The other bets are explored, each in
proportion to its weight and to how near it has come to the claim. The searches look for new bets.
"""

from typing import Any, Protocol

from leakprint.engine.arm import Arm
from leakprint.engine.exploring import FIRST_CALLS, Exploration
from leakprint.engine.guess_arm import GuessArm
from leakprint.engine.leading import Hopefuls, Lead
from leakprint.engine.portfolio import Candidate, Portfolio, blame
from leakprint.engine.trial_arm import TrialArm
from leakprint.scoring.decoder import Stateful
from leakprint.strategies.contrast import MOST_TRIAL_CALLS

# The most slots in a round, the most indices in its inputs, and the most numbers in its outputs.
_MAX_GUESSES, _MAX_INDICES, _MAX_NUMBERS = 2**18, 2**20, 2**19
# A batched mechanism gets all of a round's inputs at once: 64 MB of them at most.
_MAX_STACKED = 2**23
# A round is from one part in this many of the calls so far to one in that many. It doubles its attack's
# calls at most, or triples them in an audit of this length.
_SMALLEST_PART, _LARGEST_PART, _LONG_AUDIT = 256, 16, 1024
# The prior chance that a bet on the claim gains: for the arm that has had most calls, those that tie with it
# and those whose leak is gross; and for the others, among which some are always lucky. A tie needs a relative
# error below the last.
_FIRST_PRIOR, _OTHER_PRIOR, _PRECISE = 0.8, 0.35, 0.2
# The first's, while the mechanism has shown no noise. Below 1, since slots that share noise fail together.
_NOISELESS_PRIOR = 0.98
# Once exploring has had these many calls for each attack, and this share of all, the leader gets at least
# this share of the rest, if the bound is over this share of the claim.
_ENOUGH_EACH, _ENOUGH_SHARE, _SETTLED_SHARE, _TIGHT = 200, 0.3, 0.88, 0.7
# A leader that cannot refute brings in its variants once it has had this share of the calls. Many lead for a
# moment, and each variant costs the engine time.
_LASTING_LEAD = 1 / 12
# When an arm's estimate improves, those with this share of its slots take it up at once: they might lead.
_RIVAL_SLOTS = 1 / 8


class Search(Protocol):
    """Decides which inputs the mechanism gets next. It learns from settled calls alone."""

    def propose(self, issued: int) -> tuple[Arm, int]:
        """The arm and size of the round that follows `issued` calls."""

    def observe(self, arm: Arm) -> None:
        """Take note that the oldest open round of `arm` has been settled."""


class Bandit(Stateful, Search):
    """The search of an audit. With `hurry` it aims at the claim, and otherwise at the best bound.

    Its choices never depend on time. `owed` is the calls due to exploring, and `led` the leader's last round.
    """

    learned = ("owed", "led")

    def __init__(self, portfolio: Portfolio, max_calls: int, hurry: bool, batched: bool) -> None:
        self.portfolio, self.max_calls, self.hurry, self.batched = portfolio, max_calls, hurry, batched
        self.owed, self.led, self.exploration = 0.0, 0, Exploration(portfolio, max_calls)
        self.least, self.most = 1, max_calls  # calls in a round, as the runner and a checkpoint need them

    def state(self) -> dict[str, Any]:
        return super().state() | self.exploration.state()

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.exploration.restore(state)

    def propose(self, issued: int) -> tuple[Arm, int]:
        """The arm and size of the round that follows `issued` calls."""
        self._set_priors()
        lead = self._lead(issued)
        if lead and (lead.growth or lead.entry.issued > _LASTING_LEAD * issued):
            self.portfolio.expand(lead.entry, leads=True)
        if lead is not None:  # what was owed to exploring while the leader was in doubt lapses once it is not
            self.owed = min(self.owed, self.led * (1 - lead.share) / lead.share + 1)
        if lead is not None and lead.entry.arm is not None and self.owed < 1:
            entry, arm = lead.entry, lead.entry.arm
            calls = self.led = self._size(entry, arm, issued)
            self.owed += calls * (1 - lead.share) / lead.share
        else:
            entry, arm = self.exploration.neglected(lead.growth if lead else 0)
            calls = self._size(entry, arm, issued)
            self.owed = 0 if lead is None else self.owed - calls
            self.exploration.charge(arm, calls, issued // _SMALLEST_PART)
        entry.issued += calls
        return arm, calls

    def observe(self, arm: Arm) -> None:
        """Take note that the oldest open round of `arm` has been settled."""
        self.portfolio.expand(self.portfolio.entries[arm.attack.label], leads=False)
        if isinstance(arm, GuessArm) and arm.lend():
            for other in self.portfolio.arms:
                rival = other.error > arm.error and other.slots > _RIVAL_SLOTS * arm.slots
                if rival and isinstance(other, GuessArm):
                    other.borrow(self.portfolio.referee)

    def _set_priors(self) -> None:
        """Give each arm its prior for `trust`. A lone attack has no others' gains to lose, and keeps 1."""
        arms = self.portfolio.arms if len(self.portfolio.entries) > 1 else []
        first = max((arm for arm in arms if arm.signal > 0.5), key=lambda arm: arm.calls, default=None)
        for arm in arms:
            arm.prior = _OTHER_PRIOR + (_FIRST_PRIOR - _OTHER_PRIOR) * arm.gross
            if arm is first:
                arm.prior = _NOISELESS_PRIOR if arm.noiseless else _FIRST_PRIOR
            elif first is not None and arm.signal > 0.5 and arm.pooled_error < 2 * first.error < _PRECISE:
                arm.prior = _FIRST_PRIOR

    def _lead(self, issued: int) -> Lead | None:
        explored = self.exploration.explored
        hopefuls = Hopefuls(self.portfolio, issued, self.max_calls, explored)
        lead = (hopefuls.for_claim() if self.hurry else None) or hopefuls.for_bound(self.hurry)
        enough = max(_ENOUGH_EACH * len(self.portfolio.entries), _ENOUGH_SHARE * self.max_calls)
        ledger = self.portfolio.referee.ledger
        if lead and explored > enough and ledger.lower_bound > _TIGHT * ledger.grid[ledger.claim_point]:
            return lead._replace(share=max(lead.share, _SETTLED_SHARE))
        return lead

    def _size(self, entry: Candidate, arm: Arm, issued: int) -> int:
        """Rounds grow with the audit: the engine's share of the time falls, and little is overspent."""
        layout = arm.admitted.layout
        positions = len(layout.slots)
        least = max(self.least, FIRST_CALLS if arm.slots == 1 else 1, issued // _SMALLEST_PART)
        wanted = min(issued // _LARGEST_PART, entry.issued * (1 if issued < _LONG_AUDIT else 2))
        if isinstance(arm, TrialArm):
            with blame(arm.attack.label):
                wanted, positions = arm.wanted(self.portfolio.referee), arm.explorer.strategy.rows
            least = max(self.least, min(least, MOST_TRIAL_CALLS))
        ledger = self.portfolio.referee.ledger
        if self.hurry and arm.outlook is not None and (growth := arm.outlook[ledger.claim_point]) > 0:
            # Stakes are fixed for a round, so one that may be lucky gets short rounds.
            to_go = (ledger.threshold - ledger.log_wealth[ledger.claim_point]) / growth
            wanted = min(wanted, entry.issued // 2, int(to_go / 2))
            least = max(self.least, min(least, int(to_go) + 1))
        width = arm.width or max(1, *(each.width for each in self.portfolio.arms))
        room = min(_MAX_GUESSES // arm.slots, _MAX_INDICES // positions, _MAX_NUMBERS // width)
        if self.batched:
            room = min(room, _MAX_STACKED // (positions * max(1, layout.values[:1].size)))
        return max(1, min(max(least, wanted), room, self.most, self.max_calls - issued))
