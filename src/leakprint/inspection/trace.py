"""The record of one call: what it drew, how the draws were mixed, and which noisy values it read.

Each number drawn is a *variable* of unit scale, and so is each sum of variables. An *observation* is a noisy
value that the mechanism read, such as by rounding it, comparing it or returning it. A replay gets the draws
of a recorded call, and may be forced to see its observations too.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from itertools import pairwise
from types import FrameType
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order

from leakprint.domains import Floats
from leakprint.inspection.laws import UNIFORM, Law
from leakprint.inspection.stacks import Stacks
from leakprint.referee.layout import Bits, Indices

# A noisy number is some data plus `noise`, which is `weight` times the variable `id`. Id 0 is no noise.
TERM = np.dtype([("id", np.intp), ("weight", float), ("noise", float)])
OBSERVATION = np.dtype([*TERM.descr, ("value", float), ("rounding", float), ("draw", np.intp)])
Terms = NDArray[np.void]
NONE = -1
# The scale at which a library's release with no noise is followed, so that its shift can still be measured.
NO_NOISE = 2.0**-30

# What an observation shows: the value itself, its sign, or its rank among others.
Shown = Literal["value", "sign", "rank"]
# A stack's number, and how often it had drawn before.
Key = tuple[int, int]


class DrawSeries(NamedTuple):
    """The observations of one kind whose latest noise was drawn at one stack. Replays match them in order.

    Each array of coins has a channel of its own, numbered by its `turn`: its length follows the input's.
    """

    stack: int
    shown: Shown
    turn: int


class Operation(NamedTuple):
    """A place where noise meets a plain operand.

    One stack can hold several: a sampler scales its noise and adds its location at the stack that calls it.
    """

    stack: int
    adding: bool
    in_sampler: bool


@dataclass(eq=False)
class Draw:
    """One call of a sampler. With a `law`, `values` are flat, and `unit` of them make one scale of noise."""

    key: Key
    name: str
    values: Any
    law: Law | None = None
    scale: float | None = None
    unit: Any = 1.0
    first: int = 0  # the id of its first variable
    arguments: Any = None  # what must be equal for a draw without a law to be replayed
    chances: Floats | None = None  # of each outcome, for a choice
    declared: float | None = None  # the sensitivity that a library was told of
    group: Key | None = None  # draws whose shifts share that sensitivity, in L2 norm
    repeats: bool = False  # whether it can give the same floats twice by chance
    added: bool = False  # whether it was added to anything but 0
    copy_of: "Draw | None" = None  # an earlier draw that gave the very same numbers

    @property
    def stack(self) -> int:
        """The number of the call stack that made it."""
        return self.key[0]

    @property
    def is_uniform(self) -> bool:
        """Whether it is uniform on an interval, as the draw behind a coin is."""
        return self.law is UNIFORM

    @property
    def is_noise(self) -> bool:
        """Whether it has any other law, and so can protect a value that it is added to."""
        return self.law not in (None, UNIFORM)

    @property
    def distinctive(self) -> bool:
        """Whether only the same seed would give its numbers again."""
        if self.law is None or self.repeats or self.values.dtype.kind != "f":
            return False
        return bool(self.values.nbytes >= 8 and self.values[0])

    @property
    def ids(self) -> slice:
        """Its variables."""
        return slice(self.first, self.first + (len(self.values) if self.law else 0))


@dataclass(frozen=True)
class Policy:
    """How noise is followed. Every policy gives a valid alignment, so the one that costs least counts.

    A noisy value that meets more data is read first, unless `lazy`. The draws at the `public` stacks are not
    noise, but such things as a random start. Without `carriers` draws are replayed and not followed.
    """

    lazy: bool = False
    public: frozenset[int] = frozenset()
    carriers: bool = True


@dataclass(frozen=True)
class Script:
    """How a call is made. With no `base` it draws afresh, and its noise is multiplied by `stretch`.

    Otherwise it has the draws of `base`, except for those in `values` and `redrawn`. It is made to see
    `forced[i]`, unless that is NaN, where `base` made observation i. `matching` says which observations
    correspond, where that is not their order.
    """

    policy: Policy
    base: "CallTrace | None" = None
    forced: Floats | None = None
    matching: Mapping[DrawSeries, Indices] = field(default_factory=dict)
    values: Mapping[Key, Any] = field(default_factory=dict)
    redrawn: frozenset[Key] = frozenset()
    stretch: float = 1.0


class _Current(threading.local):
    trace: "CallTrace | None" = None


CURRENT = _Current()


class CallTrace:
    """One call. `varying` holds the operations of which an operand is known to depend on the data."""

    def __init__(self, script: Script, stacks: Stacks, varying: set[Operation]) -> None:
        self.script, self.policy, self.stacks, self._varying = script, script.policy, stacks, varying
        self.root: FrameType | None = None  # the frame that calls the mechanism, while it does
        self.returned: int | None = None  # how many observations were made before it returned
        self.output: Any = None
        self.draws: list[Draw] = []
        self.by_key: dict[Key, Draw] = {}
        self.size = 1  # the next variable's id
        self.sums: list[tuple[Indices, Indices, Floats]] = []  # the sum, a part of it, and its coefficient
        self.orders: list[tuple[Indices, Indices]] = []  # the greater and the lesser observation; NONE is 0
        self.lost: list[Indices] = []  # variables that were read before they met any data
        self.tested: list[Indices] = []  # variables that were compared before they met any data
        self.unranked: dict[int, Indices] = {}  # observations that were sorted, to an end that is not known
        self.steps: list[tuple[Indices, Floats]] = []  # variables that take only whole steps, and their size
        self.scratch: dict[str, Any] = {}  # what a source keeps during the call
        self.operands: dict[Operation, list[int]] = defaultdict(list)
        self.unseen: dict[str, int] = {}  # sources of randomness that cannot be replayed, and their stacks
        self.diverged: list[Draw] = []  # draws that the base could not supply
        self.read_early = False  # whether a lazy policy would have gone otherwise
        self._counts: dict[int, int] = defaultdict(int)
        self._by_first_value: dict[bytes, Draw] = {}
        self._observed: list[tuple[DrawSeries, NDArray[np.void], Indices]] = []
        self._positions: dict[DrawSeries, int] = defaultdict(int)
        self._total = 0

    def here(self) -> int:
        """The number of the mechanism's current stack."""
        return self.stacks.here(self.root)

    def begin(self, name: str, **facts: Any) -> tuple[Draw, Draw | None]:
        """Start a draw. Returns it, with the draw that it is to repeat."""
        stack = self.here()
        draw = Draw((stack, self._counts[stack]), name, None, **facts)
        self._counts[stack] += 1
        self.draws.append(draw)
        self.by_key[draw.key] = draw
        if self.script.base is None or draw.key in self.script.redrawn:
            return draw, None
        earlier = self.script.base.by_key.get(draw.key)
        return draw, earlier if earlier is not None and earlier.name == name else None

    def sample(self, name: str, law: Law, count: int, fresh: Callable[[], Any], **facts: Any) -> Draw:
        """Draw `count` numbers that follow `law`, or take them from the base."""
        draw, earlier = self.begin(name, law=law, **facts)
        if earlier is None or earlier.values is None:
            values = np.ravel(fresh())
            if draw.is_noise and self.script.stretch != 1:
                values = (values * self.script.stretch).astype(values.dtype)
        else:
            values = self.script.values.get((earlier.copy_of or earlier).key, earlier.values)
            values = np.append(values, np.ravel(fresh())[len(values) :]) if count > len(values) else values
        draw.values = values[:count]
        if draw.distinctive and draw.is_noise:
            twin = self._by_first_value.setdefault(values[:2].tobytes()[:8], draw)
            if twin is not draw and np.array_equal(twin.values[:count], draw.values):
                draw.copy_of = twin
        draw.first = draw.copy_of.first if draw.copy_of else self.allot(count)
        return draw

    def allot(self, count: int) -> int:
        """The first of `count` new ids."""
        self.size += count
        return self.size - count

    def varies(self, operands: list[Any], adding: bool) -> bool:
        """Whether the plain operands of the operation at hand are known to depend on the data."""
        operation = Operation(self.here(), adding, CURRENT.trace is None)
        if operation in self._varying:
            return True
        self.operands[operation].append(digest(operands))
        return False

    def observe(self, shown: Shown, draw: int, value: Any, terms: Terms) -> tuple[Any, Indices]:
        """Note that `value` is read. Returns the value to use in its place, and the observations' numbers."""
        source, count = self.draws[draw], terms.size
        coins = source.is_uniform and isinstance(value, np.ndarray)
        channel = DrawSeries(source.stack, shown, source.key[1] if coins else NONE)
        rows, array = np.empty(count, OBSERVATION), np.asarray(value)
        flat = terms.reshape(-1)
        rows["id"], rows["weight"], rows["noise"] = flat["id"], flat["weight"], flat["noise"]
        rows["value"], rows["draw"] = array.reshape(-1), draw
        rows["rounding"] = _rounding(array.dtype)
        start, base, matched = self._positions[channel], self.script.base, np.full(count, NONE)
        if base is not None:
            sources = self.script.matching.get(channel, base.channels.get(channel, matched[:0]))
            sources = sources[start : start + count]
            matched[: len(sources)] = sources
            if self.script.forced is not None and len(sources):
                forced = np.where(matched == NONE, np.nan, self.script.forced[matched])
                taken = (rows["id"] > 0) & np.isfinite(forced) & np.isfinite(rows["value"])
                array = np.where(taken, forced, rows["value"]).astype(array.dtype).reshape(array.shape)
        self._observed.append((channel, rows, matched))
        self._positions[channel] += count
        self._total += count
        return array, np.arange(self._total - count, self._total)

    def finish(self) -> None:
        """Note that the mechanism has returned: all later observations are parts of its output."""
        self.returned = self._total

    @cached_property
    def observations(self) -> NDArray[np.void]:
        """All that the call read, in order, before any forcing."""
        return np.concatenate([np.empty(0, OBSERVATION), *(rows for _, rows, _ in self._observed)])

    @cached_property
    def matched(self) -> Indices:
        """For each observation, the base's that corresponds to it, or NONE."""
        return np.concatenate([np.empty(0, np.intp), *(matched for _, _, matched in self._observed)])

    @cached_property
    def channels(self) -> dict[DrawSeries, Indices]:
        """The numbers of each channel's observations."""
        numbers = {channel: number for number, channel in enumerate(self._positions)}
        owners = np.repeat(
            [numbers[channel] for channel, _, _ in self._observed], [len(r) for _, r, _ in self._observed]
        )
        parts = np.split(np.argsort(owners, kind="stable"), np.cumsum([*self._positions.values()], dtype=int))
        return dict(zip(numbers, parts, strict=False))

    @cached_property
    def values(self) -> Floats:
        """What a replay must see to repeat this call: NaN where an observation had no noise."""
        return np.where(self.observations["id"] > 0, self.observations["value"], np.nan)

    @cached_property
    def owners(self) -> Indices:
        """For each variable, the number of its draw, or NONE for a sum."""
        owners = np.full(self.size, NONE)
        for number, draw in enumerate(self.draws):
            if draw.copy_of is None:
                owners[draw.ids] = number
        return owners

    def law_of(self, draw: int) -> Law:
        """The law of a draw that has variables."""
        law = self.draws[draw].law
        assert law is not None
        return law

    def shows(self, shown: Shown) -> Bits:
        """Which observations are of this kind. A ranking that is used in an unknown way may show anything."""
        found = np.zeros(len(self.observations), bool)
        for channel, rows in self.channels.items():
            found[rows] = channel.shown == shown
        for rows in self.unranked.values():
            found[rows] = shown == "value"
        return found

    @cached_property
    def uniform(self) -> Bits:
        """Which observations are of uniform draws."""
        uniform = np.array([draw.is_uniform for draw in self.draws], bool)
        return uniform[self.observations["draw"]]

    @cached_property
    def grids(self) -> Floats:
        """For each variable, the size of its steps, or infinity if it has none."""
        grids = np.full(self.size, np.inf)
        for ids, steps in self.steps:
            grids[ids] = steps
        # The two parts of an addition follow each other. Equal steps in both are steps of their sum.
        for (ids, left, a), (same, right, b) in pairwise(self.sums if self.steps else ()):
            if ids is same:
                first, second = grids[left] * np.abs(a), grids[right] * np.abs(b)
                grids[ids] = np.minimum(
                    grids[ids], np.where(np.isclose(first, second, atol=0), first, np.inf)
                )
        return grids

    @cached_property
    def graph(self) -> Any:
        """A sparse matrix, with a row of coefficients for each variable that is a sum."""
        empty = np.empty(0, np.intp)
        sums, parts, coefficients = map(np.concatenate, zip((empty, empty, empty), *self.sums, strict=True))
        return sparse.csr_array((coefficients.astype(float), (sums, parts)), (self.size, self.size))

    def below(self, ids: Indices) -> Bits:
        """These variables, and all that they are sums of."""
        found = np.zeros(self.size, bool)
        found[ids] = True
        if self.sums and len(ids):
            start = sparse.csr_array((np.ones(len(ids)), (np.zeros_like(ids), ids)), self.graph.shape)
            found[breadth_first_order(self.graph + start, 0, return_predecessors=False)] = True
        found[0] = False
        return found

    def draws_in(self, ids: list[Indices]) -> set[int]:
        """The numbers of the draws that these variables are made of."""
        owners = self.owners[self.below(np.concatenate([np.empty(0, np.intp), *ids]))]
        return set(np.unique(owners[owners != NONE]).tolist())

    @cached_property
    def followed(self) -> set[int]:
        """The draws of noise that were followed to where they were read."""
        return self.draws_in([self.observations["id"][~self.uniform]])

    @cached_property
    def reshaped(self) -> set[int]:
        """The draws of noise that were read before they met data, as by a cap, which may change their law."""
        return self.draws_in(self.tested) | (self.draws_in(self.lost) & self.followed)

    @cached_property
    def unfollowed(self) -> list[Draw]:
        """The other draws. They are replayed, but other values of theirs might hide a difference."""
        escaped = self.draws_in(self.lost)
        return [
            draw
            for number, draw in enumerate(self.draws)
            if (number in escaped or number not in self.followed) and not draw.copy_of
        ]


@cache
def _rounding(dtype: np.dtype[Any]) -> float:
    return float(np.finfo(dtype if dtype.kind == "f" else float).eps)


def digest(value: Any) -> int:
    """A hash that tells apart operands or arguments that differ."""
    if isinstance(value, np.ndarray):
        return hash((value.shape, value.tobytes() if value.dtype != object else digest(value.tolist())))
    if isinstance(value, tuple | list):
        return hash(tuple(map(digest, value)))
    if isinstance(value, dict):
        return digest(list(value.items()))
    return hash(repr(value))
