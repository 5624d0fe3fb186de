"""What a result says: its verdict, what leaked and what to do next, and then the details."""

from leakprint.findings import is_factor, made_with, task_in_words
from leakprint.outcome import Outcome
from leakprint.report.sections import Figure, Row, Section, TextTable, Tone
from leakprint.tasks.base import Task
from leakprint.text import counted, round_down

# Where the bug usually is, by the diagnosis's kind.
_LOOK_FOR = {
    "no noise": "a fixed seed, or a value, bound or comparison that reads the exact data",
    "too little noise": "a wrong sensitivity or a budget spent twice (inspect may name the line)",
    "shared noise": "one draw that is added to many numbers, or is used again",
    "missing clip": "a bound that is assumed and not enforced",
    "exception": "a check of the data, or a division by an exact count",
    "NaN": "a clip or a filter that lets NaN through",
    "size": "an exact count or threshold, such as len(rows) under add-remove",
    "key": "groups or candidates that are taken from the data",
    "domain": "labels, bounds or bins that are fitted to the data, and state them in advance",
    "order": "an order that comes from the rows or from exact values",
    "low bits": "textbook floating-point noise, and use a discrete or snapped sampler",
}


def verdict(outcome: Outcome) -> str:
    """The outcome in one sentence."""
    confidence = f"{100 * outcome.confidence:.10g}% confidence"
    if failed := ", ".join(each.name for each in outcome.premises if each.verdict == "refuted"):
        return f"REFUTED: training breaks what its accountant assumes ({failed}), at {confidence}."
    if outcome.refuted:
        return f"REFUTED: the mechanism is not {outcome.claim}, at {confidence}."
    if not outcome.finished:
        return f"No verdict, and so no pass. The evidence so far, at {confidence}:"
    return f"Not refuted at {confidence}. That is no proof of privacy."


def lead(outcome: Outcome) -> Section:
    """The verdict and what is certified, which are known before a refutation is explained."""
    premises = {each.name: f"{each.verdict}: {each.words}" for each in outcome.premises}
    clear = outcome.finished and not _has_suspect(outcome)
    tone: Tone = "refuted" if outcome.refuted else "passed" if clear else "unsure"
    return Section(verdict(outcome), premises or _bounds(outcome), tone)


def sections(outcome: Outcome, figures: tuple[Figure, ...] = ()) -> list[Section]:
    """The whole report, with these charts."""
    facts = _leak(outcome) if outcome.refuted else _reach(outcome)
    facts |= {"reason": outcome.no_verdict, "assumes": outcome.trusted, "next": _next(outcome)}
    facts["task"] = task_in_words(outcome.task)
    parts = [lead(outcome), Section(facts={name: words for name, words in facts.items() if words})]
    if outcome.inspection is not None:
        parts += outcome.inspection.sections(alone=False)
    if figures:
        parts.append(Section("The audit's evidence", figures=figures))
    if outcome.witness is not None and outcome.witness.code is not None:
        how = "Give your function the name mechanism, and run this."
        parts.append(Section("To see the leak without leakprint:", code=outcome.witness.code, caption=how))
    parts.append(Section("Details:", _details(outcome), detail=True))
    return parts + [_attacks(outcome)] * bool(outcome.attacks)


def bound_in_words(outcome: Outcome) -> str:
    """The certified bound on the claim's own parameter."""
    return f"{outcome.claim.parameter} >= {outcome.shown_bound:.15g}"


def _has_suspect(outcome: Outcome) -> bool:
    return outcome.inspection is not None and bool(outcome.inspection.findings)


def _bounds(outcome: Outcome) -> dict[str, str]:
    claim = outcome.claim
    at_delta = f" at delta {claim.reported_delta:g}" if claim.reported_delta else ""
    words = f"{bound_in_words(outcome)}{'' if claim.is_curve else at_delta}"
    beside = "1 or more refutes" if is_factor(claim) else f"claimed: {claim.level:.15g}"
    words += f" ({beside}), certified in {counted(outcome.calls, 'call')}"
    if is_factor(claim) and not outcome.shown_bound:
        words = f"nothing is certified against the claim in {counted(outcome.calls, 'call')}"
    if not claim.is_curve or outcome.epsilon_bound is None:
        return {"bound": words}
    epsilon = f"epsilon >= {round_down(outcome.epsilon_bound):.15g}{at_delta}, with no curve assumed"
    return {"curve": words, "epsilon": f"{epsilon} (a bound of its own)"}


def _leak(outcome: Outcome) -> dict[str, str | None]:
    """What a refutation's explanation found."""
    return {
        "diagnosis": None if outcome.diagnosis is None else f"(an estimate) {outcome.diagnosis}",
        **({} if outcome.witness is None else outcome.witness.facts()),
        "note": outcome.unexplained and f"the explanation is incomplete, as {outcome.unexplained}",
    }


def _reach(outcome: Outcome) -> dict[str, str | None]:
    """What an audit that refuted nothing could have seen."""
    facts: dict[str, str | None] = {}
    if (detectable := outcome.detectable) is not None:
        noise = f"noise {detectable.noise:.3g} times smaller" if detectable.noise else ""
        delta = f"a delta of {detectable.delta:.2g}" if detectable.delta else ""
        caught = ", or ".join(filter(None, (noise, delta))) or "little but a total lack of noise"
        facts["power"] = f"(an estimate) on the inputs tried, it would have caught {caught}"
    if outcome.finished and outcome.lower_bound == 0:
        facts["warning"] = "no leak showed at all; check that the mechanism returns its answer"
    if outcome.raised:
        facts["raised"] = f"{outcome.raised:,} of the calls raised an exception"
    return facts | {"not tried": "; ".join(outcome.untried) if outcome.finished else None}


def _next(outcome: Outcome) -> str | None:
    """What to do. The reason for no verdict says that itself."""
    if _has_suspect(outcome):
        return "see the inspection below, which found a suspect"
    if outcome.premises:
        mend = "mend what is refuted; until then the accountant's epsilon has no proof"
        return mend if outcome.refuted else None
    if outcome.witness is not None:
        cause = outcome.diagnosis and _LOOK_FOR.get(outcome.diagnosis.kind)
        advice = f"look for {cause}" if cause else "mend the code, and replay this result"
        caution = isinstance(outcome.task, Task) and outcome.task.caution(outcome.witness.source)
        return f"{caution}. Otherwise {advice}" if caution else advice
    if outcome.refuted:
        return "check that the task and the claim are what the code promises; then check its clip and noise"
    if outcome.finished and outcome.mechanism is not None:
        return "for smaller faults, run inspect or raise max_calls"
    return None


def _details(outcome: Outcome) -> dict[str, str]:
    ceiling = max(round_down(outcome.ceiling), outcome.shown_bound)
    calls = f"{outcome.calls:,} in {outcome.seconds:.1f} s, of which {outcome.raised:,} raised"
    if outcome.explain_calls:
        calls += f"; {outcome.explain_calls:,} more to explain"
    untried = [*outcome.untried, "running time, memory and whatever else shows beside the output"]
    details = {
        "claim": str(outcome.claim),
        "ceiling": f"{ceiling:.15g}: the bound that these calls would have given, had every guess been right",
        "calls": calls,
        "left out": "; ".join(untried),
    }
    if outcome.mechanism is not None:
        details["audited"] = made_with(outcome.mechanism, outcome.date, outcome.versions)
    return details


def _attacks(outcome: Outcome) -> Section:
    rows = [
        Row(
            [
                f"{share.attack}, read by {share.decoder}",
                f"{share.calls:,}",
                f"{share.evidence:.1f}",
                *(f"{count:,}" for count in (share.slots, share.steps, share.raised)),
            ],
            "",
            share.calls / (outcome.calls or 1),
        )
        for share in outcome.attacks
    ]
    return Section(
        "Attacks:",
        table=TextTable(("attack", "calls", "evidence", "slots", "steps", "raised"), rows),
        caption="A bar is an attack's share of the calls. Evidence is in nats. A call holds one secret bit "
        "in each slot, and a slot spans this many neighbour steps.",
        detail=True,
    )
