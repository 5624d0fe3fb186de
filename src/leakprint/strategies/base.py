"""The shape of an attack: the pair (G, F) of a layout and its decoders."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from leakprint.claims import Claim
from leakprint.constructions.tree import Tree
from leakprint.domains import Floats
from leakprint.referee.layout import Bits, Layout
from leakprint.scoring.decoder import Decoder
from leakprint.strategies.scene import Scene


@dataclass(frozen=True)
class Plan:
    """A planted attack.

    A decoder is a function from one output to a score for each slot; it is not called on a call that raised.
    `variants` join the portfolio if this attack finds a signal. A `statistic` is a score that the referee
    computes itself, in place of bets on the slots. A plan that only looks has `choose`, which is asked after
    each round, and returns None or, once it knows, those of the `variants` that are to join.
    `examples` are scores by head, and their bits, from before the audit: they stand in for the first call.
    `one_run` says that calls are so dear that the first may be the only one, and is worth larger stakes.
    """

    layout: Layout
    decoders: Sequence[Callable[[Any], ArrayLike] | Decoder]
    variants: Sequence["Attack"] = ()
    statistic: Tree | None = None
    choose: Callable[[], Sequence["Attack"] | None] | None = None
    examples: tuple[Floats, Bits] | None = None
    one_run: bool = False


class Attack(ABC):
    """A way to plant slots in a task's input and read them from the output; see docs/guides/attacks.md.

    `name` selects it in `attacks=`, and `variant` tells apart attacks of one name. `weight` is its share of
    the calls spent on exploring. A `scout` brings in its variants as soon as it finds any signal; other
    attacks do so once they lead.

    The built-in attacks that bet on one `scene` also answer to `aliases`, and may be `screened` first.
    """

    variant: str = ""
    aliases: tuple[str, ...] = ()
    scene: Scene | None = None
    screened: bool = False
    weight: float = 1.0
    scout: bool = False
    name: str

    def __init_subclass__(cls) -> None:
        cls.name = getattr(cls, "name", cls.__name__)

    @abstractmethod
    def plant(self, task: Any, rng: np.random.Generator) -> Plan | None:
        """Lay out the slots, once for the whole audit. None means that the attack does not fit the task."""

    @property
    def label(self) -> str:
        """The name with its variant."""
        return f"{self.name} ({self.variant})" if self.variant else self.name


class Recipe(Attack):
    """The attack that `build(task, rng, **settings)` plants. The settings are its variant."""

    def __init__(
        self,
        name: str,
        build: Callable[..., Plan | None],
        *,
        weight: float = 1,
        scout: bool = False,
        **settings: Any,
    ) -> None:
        self.name, self.weight, self.scout = name, weight, scout
        self.variant = ", ".join(f"{key}={_brief(value)}" for key, value in sorted(settings.items()))
        self._build, self._settings = build, settings

    def plant(self, task: Any, rng: np.random.Generator) -> Plan | None:
        return self._build(task, rng, **self._settings)


def _brief(value: object) -> str:
    return f"{value:g}" if isinstance(value, float) else str(value)


def natural_group(claim: Claim, loss_wanted: float = 1) -> int:
    """The steps a slot should span at first: under a strict claim, one step shows too little to bet on."""
    loss = claim.typical_loss
    return max(1, round(loss_wanted / loss)) if loss > 0 else 1


def nearby_groups(group: int, most: int) -> list[int]:
    """The group sizes to try next to one that leads."""
    sizes = {max(1, group // 2), math.ceil(group * 1.4), 2 * group}
    return sorted({min(size, most) for size in sizes} - {group})


def grouped(
    name: str, build: Callable[..., Plan | None], group: int, most: int, weight: float = 1, **settings: Any
) -> Attack:
    """The attack that `build(rng, group=group, **settings)` plants. Its variants take nearby groups."""

    def plant(task: Any, rng: np.random.Generator, **_: Any) -> Plan | None:
        plan = build(rng, group=group, **settings)
        near = [grouped(name, build, size, most, **settings) for size in nearby_groups(group, most)]
        return plan and replace(plan, variants=near)

    return Recipe(name, plant, weight=weight, group=group, **settings)


def fixed(name: str, build: Callable[..., Plan | None], **settings: Any) -> Attack:
    """The attack that `build(rng, **settings)` plants, for a task that it already knows."""
    return Recipe(name, lambda task, rng, **own: build(rng, **own), **settings)
