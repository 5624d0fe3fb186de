"""Tests the premises that concern one step: that its noise is fresh, and enough for one example."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from leakprint import auditing
from leakprint.claims import DP, GDP
from leakprint.errors import AuditError
from leakprint.outcome import Premise
from leakprint.result import Result
from leakprint.tasks.queries import Queries
from leakprint.training.batches import Batches
from leakprint.training.canaries import Candidates, Design
from leakprint.training.noise import STEPS, NoiseSample
from leakprint.training.step import Step, Vector

# Shares of the false-alarm rate, which sum to 1: the step's, then that of each of the other three premises.
_STEP_SHARE, OTHER_SHARE = 0.7, 0.1
# The examples that are read from the dataset.
_EXAMPLES = 256
# Noise that is cancelled is taken to shrink this many times. A few canaries then show in a few steps.
_CANCELLED, _REPEAT_CALLS = 100.0, 300
# The most steps in the test of the dataset's length.
_LENGTH_CALLS = 2000


class StepAudit:
    """The premises that concern a step. They share one sample of its noise and one set of candidates."""

    def __init__(
        self, step: Step, dataset: Any, claim: GDP, confidence: float, calls: int, rng: np.random.Generator
    ) -> None:
        self._step, self._size, self._claim, self._rng = step, len(dataset), claim, rng
        self._alpha, self._calls = 1 - confidence, calls
        self._real = [dataset[index] for index in rng.permutation(len(dataset))[:_EXAMPLES].tolist()]
        step.check(self._real[:8])
        self._noise = NoiseSample(step, self._real[:1], rng)
        self._candidates = Candidates(step, self._real, rng)

    def run(self) -> tuple[Result, list[Premise]]:
        """The result that bounds the step's mu, and the premises of fresh noise and of the step."""
        if (repeated := self._repeated()) is not None:
            result, words = repeated
            noise = Premise("noise", "refuted", f"{words}, and cancelling it shows what was in a batch")
            return result, [noise, Premise("step", "no verdict", "not tested apart, as its noise repeats")]
        many = self._candidates.together(self._whiten, self._calls)
        designs = [*filter(None, [self._candidates.alone(self._whiten, many, self._calls)]), many]
        outcomes = []
        for design in designs:
            outcomes.append(self._play(design, self._whiten, _STEP_SHARE / len(designs)))
            if outcomes[-1][0].refuted:
                break
        result, no_verdict = max(
            outcomes, key=lambda each: (each[0].refuted, bool(each[1]), each[0].lower_bound)
        )
        fresh = f"none was found to repeat, in {STEPS} steps or between weights"
        step = self._premise(result, no_verdict, lone=len(designs) > len(outcomes))
        return result, [Premise("noise", "not refuted", fresh), step]

    def _whiten(self, releases: Vector) -> Vector:
        return releases / self._noise.scale

    def _premise(self, result: Result, no_verdict: str, lone: bool) -> Premise:
        """The step's premise. `lone` says that the design with one canary among a crowd refuted it."""
        if no_verdict:
            return Premise("step", "no verdict", no_verdict)
        words = f"mu >= {result.shown_bound:.15g}, where the accountant takes {self._claim.mu:.3g}"
        if not result.refuted:
            return Premise("step", "not refuted", words)
        cause = (
            "examples do not count separately: look for a clip of the whole batch, or a layer that mixes them"
            if lone
            else "the noise is too small for how far one example moves the clipped gradient"
        )
        return Premise("step", "refuted", f"{words}; {cause}")

    def _repeated(self) -> tuple[Result, str] | None:
        """The refutation that a repeat of the noise gives, if there is one."""
        if (repeat := self._noise.repeat()) is None:
            return None

        def whiten(releases: Vector) -> Vector:
            return _CANCELLED * repeat.cancel(releases, *before)

        def public_steps() -> None:
            # One or two, so that noise which serves two steps in a row is met in either phase.
            count = int(self._rng.integers(1, 3))
            before[:] = [self._step(self._real[:1]) - self._noise.mean for _ in range(count)]

        before: list[Vector] = []
        design = self._candidates.together(whiten, min(self._calls, _REPEAT_CALLS))
        result, _ = self._play(design, whiten, OTHER_SHARE, public_steps if repeat.across_steps else None)
        return (result, repeat.words) if result.refuted else None

    def _play(
        self,
        design: Design,
        whiten: Callable[[Vector], Vector],
        share: float,
        prelude: Callable[[], None] | None = None,
    ) -> tuple[Result, str]:
        """Audit the step on a design. Also returns why there is no verdict, if there is none."""
        examples = [*design.crowd, *design.canaries]

        def scores(indices: np.ndarray) -> Vector:
            if prelude is not None:
                prelude()
            return design.weights @ whiten(self._step([examples[i] for i in indices]) - design.centre)

        task = Batches(len(design.crowd), len(design.canaries), design.words)
        try:
            return self._audit(scores, task, self._claim, share, design.calls), ""
        except AuditError as error:
            if error.result is None:
                raise
            return error.result, str(error)

    def _audit(self, mechanism: Any, task: Any, claim: Any, share: float, calls: int) -> Result:
        confidence = 1 - share * self._alpha
        return auditing.audit(
            mechanism, task, claim, max_calls=calls, confidence=confidence, explain=False, rng=self._rng
        )

    def length(self, rate: float) -> Premise:
        """A step must show nothing of an example that it did not sample, but Opacus divides by int(n * rate).

        The two datasets are the nearest in length to the user's between which that divisor changes.
        """
        optimizer, divisor = self._step.optimizer, int(self._size * rate)
        if optimizer.loss_reduction != "mean" or optimizer.expected_batch_size != divisor:
            return Premise("length", "not refuted", "the step does not divide by a size from the length")
        edge = math.ceil((divisor + 1) / rate)
        shorter = next(n for n in range(edge - 2, edge + 2) if int((n + 1) * rate) > divisor)

        def spread(length: int) -> float:
            optimizer.expected_batch_size = int(length * rate)
            return float(np.linalg.norm(self._whiten(self._step(self._real[:1]))))

        task = Queries(integer=True, low=shorter, high=shorter + 1)
        words = (
            f"the size of the noisy gradient on {shorter:,} examples and on one more, which is not sampled"
        )
        try:
            result = self._audit(spread, task, DP(0.0), OTHER_SHARE, min(self._calls, _LENGTH_CALLS))
        except AuditError as error:
            return Premise("length", "no verdict", str(error))
        if not result.refuted:
            return Premise("length", "not refuted", f"no difference showed in {words}")
        advice = "set optimizer.expected_batch_size to a public number"
        return Premise("length", "refuted", f"a difference shows in {words}; {advice}")
