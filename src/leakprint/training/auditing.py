"""`training.audit`: tests the premises of DP-SGD's accountant one by one, at one false-alarm rate."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from leakprint.claims import GDP
from leakprint.errors import AuditError, flag, real, refuse, whole
from leakprint.referee.secret import derive, master_key
from leakprint.result import Result
from leakprint.training.premises import OTHER_SHARE, StepAudit
from leakprint.training.sampling import audit_sampling, stated_rate
from leakprint.training.snapshot import reachable, untouched
from leakprint.training.step import Step, usual_step


def audit(
    model: Any,
    optimizer: Any,
    loader: Any,
    loss: Callable[..., Any] | None = None,
    *,
    step: Callable[[Any], object] | None = None,
    noise_multiplier: float | None = None,
    sample_rate: float | None = None,
    public_length: bool = True,
    max_calls: int = 10_000,
    confidence: float = 0.999,
    rng: Any = None,
) -> Result:
    """Audit the objects that Opacus's `make_private` returns, and leave them as they were.

    It tests that the loader samples each example independently at the accountant's rate, that noise is fresh
    across steps and tensors, and that one real step is GDP(1 / noise_multiplier). `result.premises` says how
    each fared, and `result.lower_bound` is a certified bound on the step's mu. If all hold, none is refuted
    with probability `confidence`.

    - `loss`: a step is `loss(model(inputs), *targets).backward()`, between `zero_grad` and `optimizer.step`.
    - `step`: in place of `loss`, the body of your own loop as a function of one batch.
    - `noise_multiplier`, `sample_rate`: what you account with, if not what Opacus's accountant is told.
    - `public_length`: if False, also test Opacus's division by a batch size from the dataset's length.
    - `max_calls`: the most steps in one attack. Planning the attacks takes up to 1,700 more.
    - `rng`: seeds the audit. The noise comes from your own generators.
    """
    model = _checked(model, optimizer, loader, loss, step)
    stated = optimizer.noise_multiplier if noise_multiplier is None else noise_multiplier
    claim = GDP(1 / real("noise_multiplier", stated, above=0))
    told = stated_rate(optimizer, loader) if sample_rate is None else sample_rate
    rate = real("sample_rate", told, above=0, at_most=1)
    confidence = real("confidence", confidence, at_least=0.5, below=1)
    max_calls, public_length = whole("max_calls", max_calls), flag("public_length", public_length)
    generator = np.random.default_rng(int.from_bytes(derive(master_key(rng), "training")))
    began, held = perf_counter(), reachable(model, optimizer, loader, loss, step)
    with untouched(held), warnings.catch_warnings(action="ignore"):
        sampling = audit_sampling(loader, rate, 1 - OTHER_SHARE * (1 - confidence))
        train = step or usual_step(model, optimizer, loss)  # type: ignore[arg-type]
        real_step = Step(model, optimizer, loader.collate_fn, train, held)
        step_audit = StepAudit(real_step, loader.dataset, claim, confidence, max_calls, generator)
        result, premises = step_audit.run()
        if not public_length:
            premises.append(step_audit.length(rate))
    premises.insert(0, sampling)
    refuted = any(each.verdict == "refuted" for each in premises)
    result = replace(
        result,
        confidence=confidence,
        premises=tuple(premises),
        detectable=None if refuted else result.detectable,
        refuted=refuted,
        calls=real_step.calls,
        seconds=perf_counter() - began,
        mechanism=f"{type(getattr(model, '_module', model)).__name__} under {type(optimizer).__name__}",
        untried=("the count of steps", *["the dataset's length (public_length)"] * public_length),
    )
    if not result.refuted and (doubts := [each.words for each in premises if each.verdict == "no verdict"]):
        raise AuditError(doubts[0], replace(result, finished=False))
    return replace(result, finished=True)


def _checked(model: Any, optimizer: Any, loader: Any, loss: Any, step: Any) -> Any:
    """The module that `model` is or holds, once all the objects are of the right kinds."""
    if not all(hasattr(optimizer, name) for name in ("original_optimizer", "noise_multiplier", "params")):
        raise refuse("optimizer", "the optimizer that Opacus's make_private returned", optimizer)
    import torch

    module = model if isinstance(model, torch.nn.Module) else getattr(model, "_module", None)
    if module is None or not set(optimizer.params) <= set(module.parameters()):
        raise refuse("model", "the model that make_private returned with this optimizer", model)
    if not isinstance(loader, torch.utils.data.DataLoader) or loader.batch_sampler is None:
        raise refuse("loader", "the DataLoader that make_private returned", loader)
    if isinstance(loader.dataset, torch.utils.data.IterableDataset) or len(loader.dataset) < 2:
        raise refuse("the loader's dataset", "a map-style dataset of at least 2 examples", loader.dataset)
    if not callable(loss if step is None else step) or (loss is not None and step is not None):
        raise refuse("loss", "a function of the model's output and the targets, unless step is given", loss)
    if isinstance(loss, type):
        raise refuse("loss", f"a function or an instance, such as {loss.__name__}()", loss)
    return module
