"""An arm of the bandit: what the scheduler and the call loop know of a planted attack."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from leakprint.domains import Floats
from leakprint.referee.game import Referee
from leakprint.referee.layout import Indices, Inputs
from leakprint.referee.ledger import Ledger
from leakprint.scoring.decoder import Stateful
from leakprint.scoring.outputs import Outputs
from leakprint.scoring.rounding import Rounding
from leakprint.storage.evidence import AttackRecord
from leakprint.strategies.base import Attack, Plan

# An arm that has lost may learn a better score. At this share its losses are a hundredth of a full stake's.
_LEAST_TRUST = 0.1
# Other arms may lose this many nats at a point by chance. More says that the mechanism is tight there, and
# that arm after arm only seems to break it; so each new one is trusted less, and their losses level off.
_USUAL_LOSS = 0.8
_MOST_LOST = 30  # nats, so that the exponential cannot overflow


class Arm(Stateful, ABC):
    """A planted attack that bets. Its rounds are settled in the order opened, and may overlap.

    `calls` counts the calls settled, `width` is the most numbers in one of their outputs, and `earned` is the
    log wealth that they brought each point. `attainable` is what they would have brought had every guess
    been right; calls that only trained the arm add nothing to it.

    `signal` is the estimated chance that the outputs show the bits, and `error` is the relative standard
    error of its size; `pooled_error` is that with what other arms have measured. `hint` is an earlier and
    frailer sign of a signal, and `gross` the chance that a slot moves the output far more than the claim
    allows. `outlook` is a hopeful estimate of each point's growth in a call, or None while there is no hope.
    `distinct` is the chance that it ties with no other arm. The bandit sets `prior`.
    The session sets `noiseless` while the mechanism has never given two outputs for one input.
    Unless low bits may be read, outputs go through `rounding` before anything scores them.
    """

    record: ClassVar[tuple[str, ...]] = ("calls", "raised", "width", "earned", "attainable")
    estimates: ClassVar[tuple[str, ...]] = ("signal", "hint", "distinct", "error", "pooled_error", "outlook")
    learned: ClassVar[tuple[str, ...]] = (*record, *estimates, "forgiven")

    def __init__(self, attack: Attack, plan: Plan, referee: Referee) -> None:
        self.attack, self.variants, self._choose = attack, plan.variants, plan.choose
        self.admitted = referee.admit(plan.layout)
        self.calls = self.raised = self.width = 0
        self.earned = np.zeros(len(referee.ledger.grid))
        self.attainable, self.forgiven = np.zeros((2, len(referee.ledger.grid)))
        self.signal, self.error, self.pooled_error, self.prior = 0.0, 0.0, 1.0, 1.0
        self.noiseless, self.hint, self.gross, self.distinct = False, 0.0, 0.0, 0.0
        self.outlook: Floats | None = None
        self.rounding: Rounding | None = None

    def state(self) -> dict[str, Any]:
        return super().state() | {"rounding": self.rounding and self.rounding.state()}

    def restore(self, state: dict[str, Any]) -> None:
        if self.rounding is not None and state.get("rounding"):
            self.rounding.restore(state["rounding"])
        super().restore(state)

    @property
    def slots(self) -> int:
        """How many secret bits a call holds."""
        return self.admitted.layout.count

    @property
    def chooses(self) -> bool:
        """Whether it only looks at outputs, to `choose` the attacks that are to join."""
        return self._choose is not None

    def trust(self, ledger: Ledger, points: Indices | int, least_prior: Floats | float = 0) -> Floats:
        """The chance that its bets on these points gain, given the log wealth that they have `earned`.

        To stake that share of the wealth is to mix those bets with no bet, in the proportion of the prior. So
        it can lose about -ln(1 - prior) in all, and wins -ln(prior) less than it would alone. Without this
        limit, each of the many arms that see a tight mechanism would lose some nats of what another earns.
        Losses beyond the least trust are `forgiven`, as its small stakes would take long to make them up.
        """
        earned = self.earned[points]
        doubt = np.maximum((earned - ledger.log_wealth[points]) / _USUAL_LOSS, 1) ** 2
        prior = np.maximum(self.prior, least_prior) * (self.distinct + (1 - self.distinct) / doubt)
        lost = np.minimum(-earned - self.forgiven[points], _MOST_LOST)
        return np.maximum(1 - (1 - prior) * np.exp(lost), _LEAST_TRUST)

    def choose(self) -> Sequence[Attack] | None:
        """The attacks that are to join, once it knows."""
        return self._choose() if self._choose else None

    def report(self) -> AttackRecord:
        """What it has done."""
        own = {name: getattr(self, name) for name in ("decoder", "slots", *self.record)}
        return AttackRecord(label=self.attack.label, name=self.attack.name, steps=self.admitted.steps, **own)

    @property
    @abstractmethod
    def decoder(self) -> str:
        """The name of the score that it bets on."""

    @abstractmethod
    def open(self, referee: Referee, calls: int) -> Inputs:
        """Fix the terms of a round and open it. The inputs are for the runner: they show the bits."""

    @abstractmethod
    def play(self, referee: Referee, outputs: Outputs) -> tuple[Floats, float]:
        """Settle the oldest open round and learn from it. Returns the gains, and the share of it staked."""

    @abstractmethod
    def perfect(self, referee: Referee) -> Floats:
        """Each point's growth in a call, were every guess right."""

    def forfeit(self) -> None:
        """Forget the oldest open round, whose outputs will never come."""

    def settle(self, referee: Referee, outputs: Outputs) -> None:
        """Play the oldest open round, and keep count. At least one of its calls must have ended."""
        if self.rounding is not None:
            outputs = self.rounding(outputs)
        gains, staked = self.play(referee, outputs)
        self.earned = self.earned + gains
        if self.prior < 1:
            least = np.log((1 - self.prior) / (1 - _LEAST_TRUST))
            self.forgiven = np.maximum(self.forgiven, least - self.earned)
        if staked:
            self.attainable = self.attainable + staked * len(outputs) * self.perfect(referee)
        self.calls, self.raised = self.calls + len(outputs), self.raised + len(outputs.raised)
        self.width = max(self.width, outputs.width)
