"""The problems: their parameters, what accuracy means in each, and which arguments apply."""

import dataclasses
import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ClassVar

from leakprint.claims import DP, Claim, check_basic_claim
from leakprint.constructions.padding import pad_within
from leakprint.errors import one_of, real, store, whole
from leakprint.limits import achieved, agreement, count_floors, counters, row_floors, stated
from leakprint.limits.leakage import rows_to_locate
from leakprint.limits.limit import DIGITS, Limit
from leakprint.limits.numerics import MAX_COUNT, SAFE, chi2_below, group_sizes
from leakprint.mechanisms.calibration import gaussian_sigma
from leakprint.mechanisms.nodes import NoisyNodes
from leakprint.text import round_down

LEAST_LEVEL, MOST_LEVEL = 1e-9, 700.0
ERRORS = {
    "max": "the expected largest absolute error over the steps (an expectation, not a quantile)",
    "mean-squared": "the expected squared error, averaged over the steps",
    "max-squared": "the expected squared error at the worst step",
}
_CHECKS: dict[str, Callable[[Any], Any]] = {
    "rows": lambda value: whole("rows", value, 1, MAX_COUNT),
    "steps": lambda value: whole("steps", value, 1, MAX_COUNT),
    "dim": lambda value: whole("dim", value, 1, 10**13),
    "k": lambda value: whole("k", value, 1, 10**12),
    "outliers": lambda value: whole("outliers", value, 0, MAX_COUNT),
    "fraction": lambda value: real("fraction", value, above=0, at_most=1),
    "z": lambda value: real("z", value, at_least=1, at_most=100),
    "accuracy": lambda value: real("accuracy", value, at_least=1e-9, at_most=1e9),
    "success": lambda value: real("success", value, at_least=1e-6, at_most=1),
    "error": lambda value: one_of("error", value, ERRORS),
}
_REAL_ROWS = (
    "the mechanism keeps the claim on all inputs, even those that break the promise, and is accurate on all "
    "real-valued rows that keep it. Nothing is proved for rows on a finite grid."
)


def check_limit_claim(claim: Any) -> Claim:
    """`claim`, if it is one that limits can be computed for."""
    valid = check_basic_claim(claim)
    real(valid.parameter, valid.level, at_least=LEAST_LEVEL, at_most=MOST_LEVEL)
    return valid


def reported(floor: float) -> float:
    """A floor as it is reported: a count as it is, and any other number rounded down."""
    return floor if isinstance(floor, int) else round_down(float(floor) * SAFE, DIGITS)


@dataclass(frozen=True, kw_only=True)
class Problem(ABC):
    """A problem with all its parameters but the claim."""

    name: ClassVar[str]
    quantity: ClassVar[str]
    meaning: ClassVar[str]
    conditions: ClassVar[str] = _REAL_ROWS
    relation: ClassVar[str] = (
        "one row is replaced, and the number of rows is public. A claim for adding or removing a row must be "
        "converted first: to (2 epsilon, (1 + e^epsilon) delta), 4 rho or 2 mu."
    )

    def __post_init__(self) -> None:
        store(self, **{name: _CHECKS[name](value) for name, value in dataclasses.asdict(self).items()})

    @abstractmethod
    def floors(self, claim: Claim) -> dict[str, float]:
        """What each argument proves, before rounding."""

    @abstractmethod
    def mechanisms(self, claim: Claim) -> dict[str, float]:
        """What each reference mechanism achieves."""

    @abstractmethod
    def paper(self, claim: Claim) -> tuple[float | None, str]:
        """The paper's own bound, and its status."""

    def comparisons(self, claim: Claim) -> dict[str, float]:
        """Related figures that are neither general floors nor achieved."""
        return {}

    def wording(self) -> dict[str, Any]:
        """The fields of a `Limit` that say what the problem is."""
        parameters = dataclasses.asdict(self)
        return {
            "problem": self.name,
            "parameters": parameters,
            "meaning": self.meaning.format(error=ERRORS.get(parameters.get("error", ""))),
            "relation": self.relation,
            "conditions": self.conditions,
        }

    def limit(self, claim: Claim) -> Limit:
        """All that is known of this problem under `claim`."""
        paper, status = self.paper(check_limit_claim(claim))
        return Limit(
            claim=claim,
            quantity=self.quantity,
            floors={name: reported(floor) for name, floor in self.floors(claim).items()},
            mechanisms=self.mechanisms(claim),
            paper=None if paper is None else reported(paper),
            paper_status=status,
            comparisons=self.comparisons(claim),
            **self.wording(),
        )


def _as_stated(
    bound: float | None, theorem: str, also: str = ", and accuracy >= 1"
) -> tuple[float | None, str]:
    if bound is None:
        return None, f"{theorem} is stated only for DP with epsilon <= 1{also}"
    return bound, f"{theorem}, as stated; its proof has gaps"


@dataclass(frozen=True, kw_only=True)
class _Unlocated(Problem):
    """A problem whose rows may lie anywhere, and whose answer must be exact if they coincide."""

    dim: int
    accuracy: float
    success: float = 0.9
    quantity = "rows needed"


class Averaging(_Unlocated):
    name = "averaging"
    meaning = (
        "told a bound on the diameter of the rows but not where they lie, the mechanism is within accuracy "
        "times that bound of their mean, in Euclidean distance, with probability `success`."
    )

    def floors(self, claim: Claim) -> dict[str, float]:
        return {
            "location": rows_to_locate(claim, self.success),
            "tracing": row_floors.averaging_by_tracing(self.dim, self.accuracy, claim, self.success),
            "volume": row_floors.averaging_by_volume(self.dim, self.accuracy, claim, self.success),
        }

    def mechanisms(self, claim: Claim) -> dict[str, float]:
        return achieved.unlocated_means(self.dim, self.accuracy, claim, self.success)

    def paper(self, claim: Claim) -> tuple[float | None, str]:
        return _as_stated(stated.averaging(self.dim, self.accuracy, claim, self.success), "Theorem 1.3")

    def comparisons(self, claim: Claim) -> dict[str, float]:
        if claim.is_pure or self.success == 1:
            return {}
        rows = gaussian_sigma(claim) * math.sqrt(chi2_below(self.dim, self.success)) / self.accuracy
        return {"Gaussian noise, if told a set of that diameter that holds the rows": math.ceil(rows)}


@dataclass(frozen=True, kw_only=True)
class OneCluster(_Unlocated):
    outliers: int = 0
    name = "one_cluster"
    quantity = "rows needed in the cluster"
    meaning = (
        "asked for a ball around t rows, with probability `success` the mechanism gives one whose radius is "
        "at most accuracy times the least possible, and which holds 2 rows or more (1, if t is all the rows)."
    )
    conditions = _REAL_ROWS + (
        " The floor holds for any number of `outliers`, the rows outside the cluster. What is achieved "
        "needs an accuracy above 1, and a least radius from 1e-100 to 1e100."
    )

    def floors(self, claim: Claim) -> dict[str, float]:
        return {
            "location": rows_to_locate(claim, self.success),
            "tracing": row_floors.one_cluster_by_tracing(self.dim, self.accuracy, claim, self.success),
        }

    def mechanisms(self, claim: Claim) -> dict[str, float]:
        return achieved.balls(self.dim, self.accuracy, claim, self.success, self.outliers)

    def paper(self, claim: Claim) -> tuple[float | None, str]:
        bound = stated.averaging(self.dim, self.accuracy, claim, self.success)
        return _as_stated(bound, "the corollary of Theorem 1.3")


class TopVector(_Unlocated):
    name = "top_vector"
    meaning = (
        "for n unit rows X with singular values s1, s2, ..., and told a bound g on s2/s1, with probability "
        "`success` the mechanism gives a unit y with |Xy|^2 >= s1^2 - accuracy * g * n. The same n must do "
        "for every g, however small: one given g may need fewer rows."
    )

    def floors(self, claim: Claim) -> dict[str, float]:
        if self.dim == 1:
            return {"trivial": 1}
        return {
            "location": rows_to_locate(claim, self.success),
            "tracing": row_floors.top_vector_by_tracing(self.dim, self.accuracy, claim, self.success),
        }

    def mechanisms(self, claim: Claim) -> dict[str, float]:
        if self.dim == 1:
            return {"always answering 1": 1}
        return achieved.top_vectors(self.dim, self.accuracy, claim, self.success)

    def paper(self, claim: Claim) -> tuple[float | None, str]:
        return _as_stated(stated.top_vector(self.dim, self.accuracy, claim, self.success), "Theorem 1.5")


@dataclass(frozen=True, kw_only=True)
class MeanError(Problem):
    rows: int
    dim: int
    name = "mean_error"
    quantity = "RMS error"
    meaning = "the root of the expected squared Euclidean distance from the mean of the rows."
    conditions = "the rows are any real vectors in the unit ball. For another radius, scale the error by it."

    def sum_errors(self, claim: Claim) -> dict[str, Any]:
        """For each of the `group_sizes`, each argument's floor on the error in the sum of the rows."""
        sizes = group_sizes(self.rows)
        return {
            "tracing": row_floors.sum_error_by_tracing(self.dim, claim, sizes),
            "volume": row_floors.sum_error_by_volume(self.dim, claim, sizes),
        }

    def floors(self, claim: Claim) -> dict[str, float]:
        return {name: errors.max() / self.rows for name, errors in self.sum_errors(claim).items()}

    def mechanisms(self, claim: Claim) -> dict[str, float]:
        return achieved.means(self.rows, self.dim, claim)

    def paper(self, claim: Claim) -> tuple[float | None, str]:
        return None, "neither paper has a bound for a known ball"


@dataclass(frozen=True, kw_only=True)
class Clustering(Problem):
    rows: int
    dim: int
    k: int
    accuracy: float
    z: float = 2
    success: float = 0.9
    name = "clustering"
    quantity = "additive error"
    meaning = (
        "with probability `success`, the sum over the rows of (distance to the nearest of k centres)^z is at "
        "most accuracy times the least possible, plus the additive error."
    )
    conditions = (
        "the rows are any real vectors in the unit ball. For another radius, scale by its z-th power."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        real("accuracy", self.accuracy, at_least=1)
        whole("k", self.k, 2, 10**12)

    def floors(self, claim: Claim) -> dict[str, float]:
        size = self.rows, self.dim, self.k
        return {
            "tracing": row_floors.clustering_by_tracing(*size, self.accuracy, claim, self.z, self.success),
            "volume": row_floors.clustering_by_volume(*size, claim, self.z, self.success),
        }

    def mechanisms(self, claim: Claim) -> dict[str, float]:
        return achieved.clusterings(self.rows, self.dim, self.k, self.accuracy, claim, self.z, self.success)

    def paper(self, claim: Claim) -> tuple[float | None, str]:
        bound = stated.clustering(self.rows, self.dim, self.k, self.accuracy, claim, self.z, self.success)
        return _as_stated(bound, "Theorem 7.2")


@dataclass(frozen=True, kw_only=True)
class WeakAccuracy(Problem):
    dim: int
    fraction: float
    k: int = 1
    success: float = 0.9
    name = "weak_accuracy"
    quantity = "rows needed"
    meaning = (
        "the rows are words of +1 and -1, in k blocks of one size. In each block, for each sign, all rows "
        "hold that sign in (1 - fraction)/2 of the columns or more. With probability `success`, for some "
        "block and for each sign, the answer has that sign in 90% of those columns."
    )
    conditions = "the mechanism keeps the claim on all words, even those that break the promise."

    @property
    def _vacuous(self) -> bool:
        return 2 * pad_within(self.dim, self.fraction) > self.dim

    def floors(self, claim: Claim) -> dict[str, float]:
        if self._vacuous:
            return {"trivial": self.k}
        return {
            "tracing": self.k * agreement.by_tracing(self.dim, self.fraction, claim, self.success / self.k),
            "volume": self.k * agreement.by_volume(self.dim, claim, self.success / self.k),
        }

    def mechanisms(self, claim: Claim) -> dict[str, float]:
        if self._vacuous:
            return {"any answer, as no rows keep the promise": self.k}
        found = agreement.mechanisms(self.dim, self.fraction, claim, self.success)
        return {name + " on one block" * (self.k > 1): self.k * rows for name, rows in found.items()}

    def paper(self, claim: Claim) -> tuple[float | None, str]:
        theorem = "Theorem 1.1" if self.k == 1 else "Theorem 1.2"
        bound = stated.weak_accuracy(self.dim, self.fraction, claim, self.success, self.k)
        return _as_stated(bound, theorem, "")


@dataclass(frozen=True, kw_only=True)
class Counting(Problem):
    steps: int
    error: str = "max"
    name = "counting"
    quantity = "error"
    meaning = "for the running counts of a stream of bits, {error}."
    relation = "one bit of the stream changes."
    conditions = "none beyond the claim. The floor holds even if the mechanism sees the whole stream at once."

    def floors(self, claim: Claim) -> dict[str, float]:
        if self.error == "max":
            floors = {"packing": count_floors.packing(self.steps, claim)}
        else:
            floors = {
                "Fisher": count_floors.fisher(self.steps, claim),
                "water-filling": count_floors.water_filling(self.steps, claim, self.error == "max-squared"),
            }
        return floors | {"tree": count_floors.tree(self.steps, claim, squared=self.error != "max")}

    def mechanisms(self, claim: Claim) -> dict[str, float]:
        best = counters.best_of_each(self.steps, claim, self.error)
        errors = {name: counters.error_of(counter, self.error) for name, counter in best.items()}
        return errors | {"guessing t/2 at step t": counters.guessing(self.steps, self.error)}

    def paper(self, claim: Claim) -> tuple[float | None, str]:
        bound = count_floors.tree(self.steps, claim, squared=self.error != "max")
        extended = "" if isinstance(claim, DP) else " and extended to this claim"
        return bound, f"the tree argument, proved with explicit constants{extended}"

    def comparisons(self, claim: Claim) -> dict[str, float]:
        figures = {}
        if self.error != "max":
            figures["floor for unbiased mechanisms"] = reported(count_floors.unbiased(self.steps, claim))
            floor, mechanisms = self._matrix_floor(claim, "laplace" if claim.is_pure else "gaussian")
            figures[f"floor for {mechanisms}"] = floor
        if isinstance(claim, DP):
            delta = counters.crossover(self.steps, claim.epsilon, self.error)
            figures["the delta below which a pure tree beats SqrtToeplitz"] = delta
        return figures

    def limit(self, claim: Claim) -> Limit:
        limit = super().limit(claim)
        best = counters.best_of_each(self.steps, claim, self.error).get(str(limit.mechanism))
        if best is None:
            return limit
        floor, mechanisms = self._matrix_floor(
            claim, best.noise if isinstance(best, NoisyNodes) else "gaussian"
        )
        return dataclasses.replace(limit, matrix_floor=floor, matrix_class=mechanisms)

    def _matrix_floor(self, claim: Claim, law: str) -> tuple[float, str]:
        floor = count_floors.matrix(self.steps, claim, law, squared=self.error != "max")
        return reported(floor), f"{law.title()} matrix mechanisms"


PROBLEMS: dict[str, type[Problem]] = {
    kind.name: kind
    for kind in (Averaging, MeanError, OneCluster, Clustering, TopVector, WeakAccuracy, Counting)
}
