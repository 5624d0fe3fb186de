"""One real step of training, as a function from some examples to what it releases."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakprint.errors import AuditError, UsageError
from leakprint.training.snapshot import same_randomness

Vector = NDArray[np.floating[Any]]


class Step:
    """Runs examples through the loader's collate function, the model, the loss, the clip and the noise.

    What it releases is the gradient that reaches the wrapped optimizer, and any buffer that a step changes.
    The weights stay as they are. It rewires the objects, so it must live within `untouched`.
    """

    def __init__(
        self,
        model: Any,
        optimizer: Any,
        collate: Callable[[list[Any]], Any],
        train: Callable[[Any], object],
        held: list[Any],
    ) -> None:
        import torch

        self.optimizer, self.calls = optimizer, 0
        self._collate, self._train = collate, train
        self._generators = [item for item in held if isinstance(item, torch.Generator | np.random.Generator)]
        self._parameters = list(optimizer.params)
        self._buffers = [(each, each.clone()) for each in model.buffers() if each.is_floating_point()]
        self._released: list[Any] | None = None
        model.train()
        for module in model.modules():
            # The clip must hold under every mask. With none, a canary's gradient is known beforehand.
            if "Dropout" in type(module).__name__ and not list(module.parameters()):
                module.eval()
        optimizer.step_hook = None  # the accountant
        optimizer.original_optimizer.step = self._intercept

    def _intercept(self, *args: Any, **kwargs: Any) -> None:
        self._released = [
            each.new_zeros(each.shape) if each.grad is None else each.grad.detach().clone()
            for each in self._parameters
        ]

    def check(self, examples: Sequence[Any]) -> None:
        """Take a first step, and raise unless it goes as an audit needs."""
        import torch

        weights = [each.detach().clone() for each in self._parameters]
        try:
            parts = self._parts(examples)
        except (AuditError, UsageError):
            raise
        except Exception as error:
            raise AuditError(
                f"a step on the loader's own examples raised {type(error).__name__}: {error}. It was "
                "loss(model(inputs), *targets).backward(); pass step= if yours is another"
            ) from error
        if not all(map(torch.equal, weights, self._parameters)):
            raise AuditError("the step changes the weights by itself, not through the wrapped optimizer")
        changes = parts[len(weights) :]
        self._buffers = [pair for pair, change in zip(self._buffers, changes, strict=True) if change.any()]

    @property
    def sizes(self) -> list[int]:
        """How many of the released numbers belong to each tensor."""
        return [each.numel() for each in (*self._parameters, *(buffer for buffer, _ in self._buffers))]

    def __call__(self, examples: Sequence[Any]) -> Vector:
        import torch

        return torch.cat([part.reshape(-1).float().cpu() for part in self._parts(examples)]).numpy()

    def without_noise(self, examples: Sequence[Any]) -> Vector:
        """The release with its noise off, or else the same each time. It is never bet on."""
        multiplier, self.optimizer.noise_multiplier = self.optimizer.noise_multiplier, 0.0
        try:
            with same_randomness(self._generators):
                return self(examples)
        finally:
            self.optimizer.noise_multiplier = multiplier

    def _parts(self, examples: Sequence[Any]) -> list[Any]:
        import torch

        device = self._parameters[0].device
        batch = map_tensors(self._collate(list(examples)), lambda tensor: tensor.to(device))
        self.calls, self._released = self.calls + 1, None
        with torch.enable_grad():
            self._train(batch)
        if self._released is None:
            raise AuditError("the step did not reach the wrapped optimizer; it must call optimizer.step()")
        changes = [buffer - start for buffer, start in self._buffers]
        for buffer, start in self._buffers:
            buffer.copy_(start)
        return [*self._released, *changes]


def usual_step(model: Any, optimizer: Any, loss: Callable[..., Any]) -> Callable[[Any], None]:
    """The loop's body as Opacus documents it, for batches of inputs and then any targets."""

    def train(batch: Any) -> None:
        if not isinstance(batch, tuple | list):  # a dict would unpack to its keys, and a tensor to its rows
            raise UsageError(
                f"the loader's batches must be (inputs, *targets), got a {type(batch).__name__}. In place of "
                "loss, pass step=, a function of a batch that calls zero_grad(), backward() and step()"
            )
        inputs, *targets = batch
        optimizer.zero_grad()
        loss(model(inputs), *targets).backward()
        optimizer.step()

    return train


def map_tensors(item: Any, change: Callable[[Any], Any]) -> Any:
    """`item` with `change` applied to each tensor in it, through tuples, lists and dicts."""
    import torch

    if isinstance(item, torch.Tensor):
        return change(item)
    if type(item) in (tuple, list):
        return type(item)(map_tensors(part, change) for part in item)
    if isinstance(item, Mapping):
        return {key: map_tensors(part, change) for key, part in item.items()}
    return item
