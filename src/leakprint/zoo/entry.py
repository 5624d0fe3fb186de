"""One mechanism of the zoo, with what is known of it."""

from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import partial
from typing import Any, Literal

import numpy as np

from leakprint.claims import Claim
from leakprint.tasks.base import Task

Mechanism = Callable[[Any], Any]
Leak = Literal[
    "no noise",
    "too little noise",
    "shared noise",
    "missing clip",
    "exception",
    "NaN",
    "size",
    "key",
    "order",
    "low bits",
]


def drawing(mechanism: Callable[..., Any], **settings: Any) -> Callable[[np.random.Generator], Mechanism]:
    """An entry's `make`, for a function that is called as `mechanism(input, rng, **settings)`."""
    return lambda rng: partial(mechanism, rng=rng, **settings)


@dataclass(frozen=True)
class Entry:
    """A mechanism with its task and claim. `make` builds it from the generator that it draws its noise from.

    `true` is the real value of the claim's parameter, or None where only its side of the claim is known.
    `leak` is the kind of fault, and None for a correct mechanism. `calls` is a budget that shows the fault.
    `floats` says that the verdict is with low bits read, and `batched` that it takes stacks of inputs.
    """

    name: str
    summary: str
    make: Callable[[np.random.Generator], Mechanism]
    task: Task
    claim: Claim
    _: KW_ONLY
    true: float | None = None
    leak: Leak | None = None
    calls: int = 10_000
    floats: bool = False
    batched: bool = False

    @property
    def faulty(self) -> bool:
        """Whether the claim is false."""
        return self.leak is not None

    @property
    def options(self) -> dict[str, Any]:
        """The options of `audit` that the mechanism needs."""
        return {"max_calls": self.calls, "floats": self.floats, "batched": self.batched}

    def mechanism(self, rng: Any = None) -> Mechanism:
        """The mechanism, with its noise seeded by `rng` or else by the operating system."""
        return self.make(np.random.default_rng(rng))
