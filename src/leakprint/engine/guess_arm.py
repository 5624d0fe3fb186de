"""The arm that bets on each slot's bit, with the best of its decoders' heads."""

from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from leakprint.arrays import expit
from leakprint.domains import Floats
from leakprint.engine.arm import Arm
from leakprint.engine.bins import BINS, SAMPLE, Tally, bin_of, place_edges, tame
from leakprint.engine.odds import believe, best_head
from leakprint.engine.pooling import Effect, pooled, root_jeffreys
from leakprint.engine.stakes import Guesses, first_wager, grade, perfect_growth, rough_growth, tune
from leakprint.errors import UsageError
from leakprint.referee.game import Referee, Terms, block_order
from leakprint.referee.layout import Bits, Indices, Inputs
from leakprint.referee.payoffs import CERTAIN, Payoffs, Wager
from leakprint.scoring.decoder import Decoder
from leakprint.scoring.outputs import Outputs
from leakprint.strategies.base import Attack, Plan
from leakprint.strategies.contrast import Observations, effect_sizes, in_turn

# The bandit is told odds this many standard errors above the estimate.
_HOPE = 0.45
# The chances of a signal above which other arms borrow from it, the arm stakes, and the bandit hears of it.
_SURE, _LIKELY, _POSSIBLE = 0.99, 0.5, 0.1
# Above this chance, noise is taken to be Gaussian. It starts at a third.
_LIKELY_GAUSSIAN = 0.6
# Below this chance of being distinct, an arm is taken to measure the same effect as another.
_TIED = 0.5
# A point is far below another at one part in this many.
_FAR_BELOW = 2
# The odds are fitted again each time that the calls have grown by this factor, or this with no signal.
_REFIT_GROWTH, _IDLE_REFIT_GROWTH = 1.2, 1.6
# Other arms borrow anew each time that its calls have grown by this factor, if that moves their estimates by
# this many standard errors.
_LENDING_GROWTH, _WORTH_BORROWING = 1.5, 0.25
# The most slots of one call that train the odds.
_MOST_SLOTS = 4 * SAMPLE
# Once every head has scored so many slots, those not staked on score fewer in each round. The one that is
# staked on is trained on no more than so many either.
_PLENTY, _LATE_SAMPLE = 2 * SAMPLE, SAMPLE // 8
# A leak may show in a few slots of each call, however many there are. So in these first calls every head
# scores up to `_MOST_SLOTS` of a round.
_EARLY_CALLS = 32
# A head is chosen for what it would show in so many times the calls made, and so many more.
_HORIZON, _LEAST_HORIZON = 4, 200
# The first block of a first call: fewer bits could not show even a plain leak.
_FIRST_BLOCK = 16
# Each fit waits for so many times the slots of the last, and the wealth is looked at so many times in the
# call, since a point is rejected if it is ever high enough. A call that may be the only one is worth more.
_BLOCKS, _ONE_RUN_BLOCKS = (4.0, 1), (1.25, 128)
# A learner shows little in these first calls. A shift in them is gross if it exceeds what the claim allows by
# the second of these numbers of deviations, and may be from the first on.
_UNTRAINED, _GROSS = 16, (1.5, 7)
# In these first calls a shift anywhere in the output is a hint. It is sure if it exceeds what chance gives by
# the second of these numbers of standard errors, and counts from the first on.
_YOUNG, _TELLING = 48, (1.1, 2.4)
# Above this weight the hint counts for less: such an attack soon has its calls, and would crowd out the rest.
_HEAVY = 2
# While its odds count fewer wrong guesses than these, such an arm hopes for this share of a perfect growth.
_FEW_WRONG, _GROSS_HOPE = 3, 0.8
# For `_nbytes`: the length from which a list is not walked, and the bytes that each of its items counts for.
_LONG, _ITEM_BYTES = 256, 200


class Rule(NamedTuple):
    """How scores become guesses: the head, its edges, each bin's guess and grade, and each grade's odds."""

    head: int
    edges: Floats
    guesses: Bits
    grades: Indices
    odds: Floats

    def apply(self, scores: Floats) -> tuple[Bits, Indices, Floats]:
        """What the referee needs to settle the slots that have these scores."""
        bins = bin_of(self.edges, scores)
        return self.guesses[bins], self.grades[bins], self.odds


class Bet(NamedTuple):
    """A round's terms, and its rule: None if that is to be learned within the first call."""

    terms: Terms
    rule: Rule | None
    staked: bool


class GuessArm(Arm):
    """Trains every head on every round, and stakes on `head`, whose bins have the log-odds `odds` of a 1.

    `if_real` and `gaussian` are the head's, as in `Belief`. `effects` is shared by an audit's arms, with the
    estimate of each that has a signal; `borrowed` is the factor by which they have changed `odds`. `held` is
    about how many bytes the arm takes up.
    """

    _FITTED = ("head", "odds", "mass", "due", "if_real", "gaussian", "gross")
    learned = (*Arm.learned, *_FITTED, "borrowed", "lent_at")

    def __init__(
        self,
        attack: Attack,
        plan: Plan,
        referee: Referee,
        decoders: Sequence[Decoder],
        effects: dict[str, Effect] | None = None,
    ) -> None:
        super().__init__(attack, plan, referee)
        self.decoders, self.effects = list(decoders), {} if effects is None else effects
        self.heads = [(decoder, index) for decoder in decoders for index in range(len(decoder.heads))]
        if not self.heads:
            raise UsageError("a plan must have at least one decoder, got none")
        self.tally = Tally(len(self.heads))
        self.head, self.odds, self.mass, self.due = 0, np.zeros(BINS), np.zeros(BINS), 0.0
        self.if_real, self.gaussian, self.borrowed, self.lent_at = np.zeros(BINS), 0.0, 1.0, 0
        self._one_run, self._claimed = plan.one_run, referee.claim.typical_loss * self.admitted.steps
        self._tuned: tuple[Rule, list[Wager | None]] | None = None
        self._open: deque[Bet] = deque()
        self._first: Observations | None = Observations(self.admitted.steps, ())
        self._early_hint = 0.0
        if plan.examples is not None:
            self.tally.add(tame(plan.examples[0]), plan.examples[1], 1)
            self._refit(referee)
        self._count_bytes()

    @property
    def decoder(self) -> str:
        decoder, index = self.heads[self.head]
        return decoder.heads[index]

    def state(self) -> dict[str, Any]:
        parts = {"tally": self.tally.state(), "decoders": [decoder.state() for decoder in self.decoders]}
        return super().state() | parts

    def restore(self, state: dict[str, Any]) -> None:
        super().restore(state)
        self.tally.restore(state["tally"])
        for decoder, learned in zip(self.decoders, state["decoders"], strict=True):
            decoder.restore(learned)
        self._tuned = None
        self._publish()
        self._count_bytes()

    def perfect(self, referee: Referee) -> Floats:
        return perfect_growth(referee.claim, referee.ledger.grid, self.slots, self.admitted.steps)

    def open(self, referee: Referee, calls: int) -> Inputs:
        if not self.tally.calls and not self._open and self.slots >= 2 * _FIRST_BLOCK:
            bet = self._first_bet(referee)
        else:
            bet = self._choose_bet(referee)
        self._open.append(bet)
        if self.slots == 1 and calls > 1 and not bet.staked:
            return referee.open_unstaked(self.admitted, in_turn(0, calls))
        return referee.open(self.admitted, bet.terms, calls)

    @property
    def busy(self) -> bool:
        """Whether it has an open round."""
        return bool(self._open)

    def forfeit(self) -> None:
        self._open.popleft()

    def _first_bet(self, referee: Referee) -> Bet:
        ledger = referee.ledger
        goal = ledger.threshold - ledger.log_wealth[ledger.claim_point] if self._one_run else None
        shape = self.slots, self.admitted.steps
        wagers = (first_wager(each.claim, each.grid, *shape, goal) for each in referee.ledgers)
        return Bet(referee.price(self.admitted, *wagers), None, False)

    def _choose_bet(self, referee: Referee) -> Bet:
        if self._tuned is None:
            rule, guesses = self._rule(self.tally)
            ledgers = referee.ledgers if self.signal > _LIKELY else ()
            self._tuned = rule, [tune(each.claim, each.grid, each.reach, guesses)[0] for each in ledgers]
        rule, wagers = self._tuned
        if not wagers or (wager := wagers[0]) is None:
            return Bet(referee.price(self.admitted, *wagers), rule, bool(wagers))
        # A point that lies far below the last that the odds break is in little doubt.
        levels = referee.ledger.grid[wager.points]
        trust = self.trust(referee.ledger, wager.points, 1 - _FAR_BELOW * levels / (levels[-1] or 1))
        hedge = np.maximum(wager.hedge, 1 - trust)
        return Bet(referee.price(self.admitted, wager._replace(hedge=hedge), *wagers[1:]), rule, True)

    def _rule(self, tally: Tally) -> tuple[Rule, Guesses]:
        grades, guesses = self._graded(self.odds * (self.signal > _LIKELY))
        return Rule(self.head, tally.edges[self.head].copy(), self.odds > 0, grades, guesses.odds), guesses

    def _graded(self, odds: Floats) -> tuple[Indices, Guesses]:
        grades, *table = grade(odds, self.mass)
        return grades, Guesses(table[0], table[1], self.slots, self.admitted.steps)

    def play(self, referee: Referee, outputs: Outputs) -> tuple[Floats, float]:
        bet = self._open.popleft()
        rule = bet.rule or self._play_blocks(referee, outputs, bet.terms)
        chosen, index = self.heads[rule.head]
        wanted = SAMPLE if self.tally.seen < _PLENTY else _LATE_SAMPLE
        wanted = _MOST_SLOTS if self.tally.calls < _EARLY_CALLS else wanted
        sample = outputs.first(-(-wanted // self.slots))
        scores = [self._score(decoder, outputs if decoder is chosen else sample) for decoder in self.decoders]
        staked = scores[self.decoders.index(chosen)][index]
        bits, gains = referee.settle(*rule.apply(staked))
        moved = self._train(np.concatenate([part[:, : len(sample)] for part in scores]), bits)
        if len(sample) < len(outputs):
            rest = staked[len(sample) :].ravel()[:_PLENTY]
            weight = np.full(len(rest), np.sqrt(self.tally.calls))
            self.tally.count(rule.head, rest, bits[len(sample) :].ravel()[: len(rest)], weight)
        for decoder in self.decoders:
            decoder.learn(outputs, bits)
        self._contrast(referee, outputs, bits)
        if moved or self.tally.calls >= self.due:
            self._refit(referee)
        self._count_bytes()
        return gains, bet.staked

    def _contrast(self, referee: Referee, outputs: Outputs, bits: Bits) -> None:
        """Judge a lone slot's first calls as a search would, which sees a leak before any learner does.

        A learner must first find where in the output to look, and then prove that on later calls. A single
        number needs no finding, so there only a gross leak counts.
        """
        before, several = self.tally.calls - len(bits), outputs.width > 1
        if self.slots > 1 or before >= (_YOUNG if several else _UNTRAINED):
            self._first, self._early_hint = None, 0.0
        elif self._first is not None:
            self._first.add(outputs, bits)
            effect, error = effect_sizes([self._first])[0], 2 / np.sqrt(len(self._first.bits))
            most = several * min(_HEAVY / self.attack.weight, 1)
            self._early_hint = float(np.interp(effect / error, _TELLING, (0, most)))
            self.hint = max(self.hint, self._early_hint)
            if before < _UNTRAINED:
                allowed = referee.claim.typical_loss * self.admitted.steps
                self.gross = float(np.interp(effect - allowed, _GROSS, (0, 1)))

    def _count_bytes(self) -> None:
        # Decoders keep about half as much again as the layout, in its slots' directions.
        self.held = 1.5 * _nbytes(vars(self.admitted.layout)) + self.tally.nbytes + _nbytes(self.state())

    def _play_blocks(self, referee: Referee, outputs: Outputs, terms: Terms) -> Rule:
        """Settle the first call block by block, each by the odds that those before it show.

        Returns the rule for the round's other calls.
        """
        first, order = outputs.first(1), block_order(self.slots)
        scores = np.concatenate([self._score(decoder, first)[:, 0, order] for decoder in self.decoders])
        tally, done, staked = Tally(len(scores)), 0, 0
        tally.edges = place_edges(scores[:, :_MOST_SLOTS])
        growth, pieces = _ONE_RUN_BLOCKS if self._one_run else _BLOCKS
        while done < self.slots:
            block, rule = scores[:, done : max(_FIRST_BLOCK, int(done * growth))], self._rule(tally)[0]
            parts = np.array_split(block[rule.head], -(-pieces * block.shape[1] // self.slots))
            bits = np.concatenate([referee.settle_block(*rule.apply(part)) for part in parts if len(part)])
            done, staked = done + len(bits), staked + len(bits) * (self.signal > _LIKELY)
            if done < self.slots or len(outputs) > 1:
                bits = bits[:_MOST_SLOTS]
                for head, row in enumerate(block):
                    tally.count(head, row[: len(bits)], bits, np.ones(len(bits)))
                self._fit(tally)
        if staked and isinstance(payoffs := terms[0], Payoffs):
            right = payoffs.log_factors(np.array([CERTAIN]))[1]
            by_call = np.array([[staked], [self.slots * (self.signal > _LIKELY)]])
            self.attainable = self.attainable.copy()
            self.attainable[payoffs.points] += [1, len(outputs) - 1] @ payoffs.log_evalues(by_call * right)
        return self._rule(tally)[0]

    def _score(self, decoder: Decoder, outputs: Outputs) -> Floats:
        scores, wanted = (
            np.asarray(decoder.score(outputs), float),
            (len(decoder.heads), len(outputs), self.slots),
        )
        if scores.shape != wanted:
            raise UsageError(f"a decoder's scores must have shape {wanted}, got {scores.shape}")
        return tame(scores)

    def _train(self, scores: Floats, bits: Bits) -> bool:
        stride = -(-self.slots // _MOST_SLOTS)
        some = np.s_[..., self.tally.calls % stride :: stride]
        return self.tally.add(
            scores[some].reshape(len(scores), -1), bits[: scores.shape[1]][some].ravel(), len(bits)
        )

    def _fit(self, tally: Tally) -> None:
        """Choose a head and its odds."""
        belief = believe(*tally.summary(), tally.narrow, self.noiseless)
        self.hint = max(belief.hint, self.gross, self._early_hint)
        self.head = best_head(belief, self.slots * (_HORIZON * tally.calls + _LEAST_HORIZON), self._claimed)
        self.odds, self.mass = belief.odds[self.head], belief.mass[self.head]
        self.signal, self.error = float(belief.signal[self.head]), float(belief.error[self.head])
        self.if_real, self.gaussian = belief.if_real[self.head], float(belief.gaussian[self.head])

    def _refit(self, referee: Referee) -> None:
        if referee.ledger.refuted:  # from here on the bound alone counts
            self._claimed = np.inf
        self._fit(self.tally)
        self._publish()
        self.outlook, self._tuned, self.borrowed = None, None, 1.0
        self.due = (_REFIT_GROWTH if self.signal > _POSSIBLE else _IDLE_REFIT_GROWTH) * self.tally.calls
        self.borrow(referee)

    @property
    def _effect(self) -> Effect:
        return Effect(root_jeffreys(self.mass, self.if_real), self.error, self.admitted.steps, self.gaussian)

    def _publish(self) -> None:
        if self.signal > _SURE:
            self.effects[self.attack.label] = self._effect
        else:
            self.effects.pop(self.attack.label, None)

    def lend(self) -> bool:
        """Whether it has learned enough since it last said so for the other arms to borrow anew."""
        if due := self.signal > _SURE and self.calls >= _LENDING_GROWTH * self.lent_at:
            self.lent_at = self.calls
        return due

    def borrow(self, referee: Referee) -> None:
        """Scale the odds to the effect that all arms together suggest, and work out the outlook."""
        if self.signal <= _POSSIBLE:
            return
        others = [effect for label, effect in self.effects.items() if label != self.attack.label]
        factor, error, self.distinct = pooled(self._effect, others)
        change = abs(factor - self.borrowed) + abs(error - self.pooled_error)
        if self.outlook is None or change > _WORTH_BORROWING * error:
            self.odds, self.borrowed, self.pooled_error = self.odds * factor / self.borrowed, factor, error
            hoped, ledger = self._hoped(factor * (1 + _HOPE * error)), referee.ledger
            self.outlook, self._tuned = rough_growth(referee.claim, ledger.grid, ledger.reach, hoped), None
        if self.gross == 1 and self.wrong_share * self.tally.calls < _FEW_WRONG:
            # The odds can rise only as fast as right guesses come, which at a large epsilon takes long.
            self.outlook, self.distinct = np.maximum(self.outlook, _GROSS_HOPE * self.perfect(referee)), 1.0

    def _hoped(self, factor: float) -> Guesses:
        """Its guesses, were its effect larger by this factor.

        A young arm has yet to see the far tails, where Gaussian noise breaks a claim. If it has its effect
        from an older arm, the tails come from the formula, or it would always seem the worse of the two. A
        lone slot keeps its own, since its score may still be improving.
        """
        if self.slots > 1 and self.gaussian > _LIKELY_GAUSSIAN and self.distinct < _TIED:
            return Guesses.gaussian(self._effect.size * factor, self.slots, self.admitted.steps)
        return self._graded(self.if_real * factor)[1]

    @property
    def wrong_share(self) -> float:
        """How often it guesses wrong, as its own odds have it."""
        return float(self.mass @ expit(-np.abs(self.odds)))


def _nbytes(state: Any) -> int:
    """The bytes in the arrays of a state. A long list or dict is taken to be of small items."""
    if isinstance(state, np.ndarray):
        return state.nbytes
    if not isinstance(state, dict | list | tuple):
        return 0
    items = state.values() if isinstance(state, dict) else state
    return sum(map(_nbytes, items)) if len(items) <= _LONG else _ITEM_BYTES * len(items)
