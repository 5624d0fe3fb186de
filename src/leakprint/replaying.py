"""`replay`: runs a refutation's frozen attack alone."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np

from leakprint.auditing import audit
from leakprint.domains import Floats
from leakprint.engine.portfolio import choose_attacks, decoders_of, public_generator
from leakprint.errors import UsageError, refuse
from leakprint.explain.sampling import USUAL_CALLS
from leakprint.referee.layout import Layout
from leakprint.referee.secret import derive, master_key
from leakprint.result import Result
from leakprint.runners.opening import Runnable
from leakprint.scoring.decoder import Decoder, Frozen
from leakprint.scoring.formulas import Formula
from leakprint.scoring.learner import Learner
from leakprint.scoring.outputs import Outputs
from leakprint.storage.saving import decode
from leakprint.strategies.base import Attack, Plan
from leakprint.tasks.base import Task
from leakprint.witness import FrozenAttack, Learned, Linear, Witness, apply_rule, finite_scores

# A replay may take this many times the calls that the refutation did, which may have been lucky; and at least
# those that a pass needs.
_TIMES, _CALLS = 8, 200
# A rebuilt decoder must give the saved scores to this share, which allows for another machine's arithmetic.
_SAME = 1e-6


def replay(
    result: Result, mechanism: Runnable, *, task: Task | None = None, attacks: Any = None, **options: Any
) -> Result:
    """Run the frozen attack of a refutation on `mechanism`, with fresh secret bits.

    It refutes the same fault with no search for it, and passes code that is mended. It is an audit with one
    attack, so its bound is certified, but it looks for no other fault. `options` are those of `audit`; the
    confidence is the result's, and `max_calls` is 8 times what the refutation took, with 5,000 more for
    `explain=True`. A file cannot hold your own classes, so a result that was loaded needs your own `task`,
    and does best with your own `attacks`.

    >>> import leakprint as lp
    >>> task = lp.Mean(rows=20, domain=lp.Ball(dim=50), neighbors="replace")
    >>> result = lp.audit(lambda rows: rows.mean(axis=0), task, lp.DP(1.0), rng=0)
    >>> replay(result, lambda rows: rows.mean(axis=0)).refuted
    True
    """
    witness = _witness_of(result)
    audited = result.task if task is None else task
    if not isinstance(audited, Task):
        raise UsageError(
            "task must be given, as in the audit: a saved result cannot hold a class of your own"
        )
    if "floats" in options:
        raise refuse("floats", "left out of a replay, which reads what the audit read", options["floats"])
    # Under the audit's own seed the bits would be those that the attack was trained on.
    rng = int.from_bytes(derive(master_key(options.pop("rng", None)), "replay"))
    frozen = witness.attack
    if not frozen.summarized and not isinstance(frozen.rule, Learned):
        audited = audited.cell_by_cell()  # the rule reads the output itself
    calls = replay_calls(result) + (USUAL_CALLS if options.get("explain") is True else 0)
    defaults = {
        "max_calls": calls,
        "confidence": result.confidence,
        "batched": frozen.batched,
        "floats": frozen.floats,
    }
    chosen = _attacks(result, witness, audited, attacks)
    again = audit(
        mechanism, audited, result.claim, attacks=chosen, rng=rng, **(defaults | {"explain": False} | options)
    )
    again = replace(again, untried=(*result.untried, "every other attack, as this is a replay"))
    return replace(again, witness=witness) if again.refuted and again.witness is None else again


def replay_calls(result: Result) -> int:
    """The calls that a replay makes at most, unless it is told otherwise."""
    _witness_of(result)
    refuted_at = next(
        (calls for calls, bound in result.history if bound > 0 and bound >= result.claim.level), result.calls
    )
    return max(_CALLS, _TIMES * refuted_at)


def _witness_of(result: Result) -> Witness:
    if not isinstance(result, Result):
        raise refuse("result", "what audit or load returned", result)
    if result.witness is None:
        why = "it was not explained; audit again with explain on" if result.refuted else "it refutes nothing"
        raise UsageError(f"the result has no witness to replay: {why}")
    return result.witness


class _Fixed(Decoder):
    """Scores by an explicit rule, or by one head of a decoder that learns no more. `limit` clips them."""

    def __init__(self, words: str, rule: str | Linear | Frozen, limit: Callable[[Floats], Floats]) -> None:
        self.heads, self._rule, self._limit = (words,), rule, limit
        if isinstance(rule, str):
            Formula(rule)  # a damaged one is refused before any call

    def score(self, outputs: Outputs) -> Floats:
        if isinstance(self._rule, Frozen):
            return self._limit(self._rule.score(outputs))
        return self._limit(apply_rule(self._rule, outputs)[None])

    def describe(self, head: int) -> str:
        return self.heads[0]

    def expression(self, head: int) -> str | None:
        return self._rule if isinstance(self._rule, str) else None


class _Planted(Attack):
    """An attack whose plan is already made."""

    def __init__(self, name: str, variant: str, plan: Plan) -> None:
        self.name, self.variant, self._plan = name, variant, plan

    def plant(self, task: Any, rng: np.random.Generator) -> Plan:
        return self._plan


def _attacks(result: Result, witness: Witness, task: Task, own: Any) -> list[Attack]:
    frozen, rule = witness.attack, witness.attack.rule
    if not isinstance(rule, Learned):
        return [_primed(frozen, rule)]
    portfolio = choose_attacks(own, task, result.claim, frozen.floats) if rule.live is None else []
    if decoder := rule.live or _rebuilt(task, portfolio, frozen, rule):
        return [_primed(frozen, Frozen(decoder, rule.head))]
    # The decoder is gone or has changed. The inputs have not, so they are read with what there is now.
    attacks: list[Attack] = [_Planted(frozen.name, "relearned", _learning(task, frozen.layout))]
    if witness.conclusive:
        event = [_Fixed("the event", witness.formula, np.asarray)] if witness.formula else []
        attacks.insert(0, _Planted("witness", "", _learning(task, witness.layout, *event)))
    return attacks + [attack for attack in portfolio if frozen.name in (attack.name, *attack.aliases)]


def _primed(frozen: FrozenAttack, rule: str | Linear | Frozen) -> Attack:
    """The attack with its sample of scores, from which it can bet at once."""
    decoder = _Fixed(frozen.score, rule, frozen.bounded)
    examples = (frozen.bounded(frozen.scores)[None], frozen.bits) if len(frozen.bits) else None
    return _Planted(frozen.name, "frozen", Plan(frozen.layout, [decoder], examples=examples))


def _learning(task: Task, layout: Layout, *more: Decoder) -> Plan:
    """A layout with the task's usual decoders, which have yet to learn."""
    usual = task.strategy.reader.decoders(layout) if task.strategy else [Learner(layout.count)]
    return Plan(layout, [*more, *usual])


def _rebuilt(task: Task, attacks: list[Attack], frozen: FrozenAttack, rule: Learned) -> Decoder | None:
    """The audit's decoder with what it had learned, if there is one today that scores as it did."""
    for plan in _plans(task, attacks, frozen, rule):
        with suppress(Exception), np.errstate(all="ignore"):  # state from another release can fail in any way
            decoder = decoders_of(plan, frozen.floats)[rule.decoder]
            decoder.restore(decode(rule.state))
            outputs, scores = decode(rule.check)
            now = finite_scores(decoder.score(Outputs(outputs))[rule.head])
            if now.shape == scores.shape and np.allclose(now, scores, _SAME, _SAME * scores.std()):
                return decoder
    return None


def _plans(task: Task, attacks: list[Attack], frozen: FrozenAttack, rule: Learned) -> Iterator[Plan]:
    """Where the decoder may be from: the attack with its label, or any layout that a search found."""
    plan = None
    for label in rule.lineage:
        attack = next((each for each in attacks if each.label == label), None)
        plan = attack and attack.plant(task, public_generator(rule.key, label))
        attacks = list(plan.variants) if plan else []
    yield from [plan] if plan else []
    yield _learning(task, frozen.layout)
