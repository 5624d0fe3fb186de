"""What the reference counters achieve. Squared errors are their own figures, never recomputed here."""

import functools
import math

from leakprint.claims import DP, GDP, Claim, gaussian_delta
from leakprint.limits.peaks import toeplitz_peak, tree_peak
from leakprint.mechanisms import BLT, BinaryTree, KaryTree, LeastSquaresTree, SqrtToeplitz, least_squares
from leakprint.mechanisms.counter import StreamMechanism
from leakprint.mechanisms.digits import Digits
from leakprint.mechanisms.toeplitz import Toeplitz
from leakprint.mechanisms.trees import DigitTree

# The greatest arity that is tried.
_WIDEST = 63
# The least-squares shapes with the least mean error, among which the one for the worst step is sought.
_FINALISTS = 8


def best_of_each(steps: int, claim: Claim, error: str) -> dict[str, StreamMechanism]:
    """Each kind of counter that has a figure for this error, at its best arity, by name."""
    return _trees(steps, claim, error) | ({} if claim.is_pure else _gaussian(steps, claim))


def error_of(counter: StreamMechanism, error: str) -> float:
    """Exact if squared, and an upper bound for the expected maximum."""
    if error != "max":
        return _squared(counter, error)
    if isinstance(counter, DigitTree):
        return tree_peak(counter)
    assert isinstance(counter, Toeplitz)
    return toeplitz_peak(counter)


def guessing(steps: int, error: str) -> float:
    """The error of answering t/2 at step t."""
    errors = {
        "max": steps / 2,
        "max-squared": steps**2 / 4,
        "mean-squared": (steps + 1) * (2 * steps + 1) / 24,
    }
    return errors[error]


def crossover(steps: int, epsilon: float, error: str) -> float:
    """The delta at which the best Gaussian counter has the best pure tree's error, rounded to nearest."""
    pure, unit = (
        min(error_of(counter, error) for counter in kind.values())
        for kind in (_trees(steps, DP(epsilon), error), _gaussian(steps, GDP(1.0)))
    )
    return float(gaussian_delta(unit / pure if error == "max" else math.sqrt(unit / pure), epsilon))


def _gaussian(steps: int, claim: Claim) -> dict[str, StreamMechanism]:
    return {"SqrtToeplitz": SqrtToeplitz(steps, claim), "BLT": BLT(steps, claim)}


def _trees(steps: int, claim: Claim, error: str) -> dict[str, StreamMechanism]:
    options = [KaryTree(steps, claim, arity) for arity in _best_arities(steps, error)]
    best = min(options, key=lambda tree: _squared(tree, error))
    trees: dict[str, StreamMechanism] = {
        f"KaryTree(arity={best.arity})": best,
        "BinaryTree": BinaryTree(steps, claim),
    }
    if error != "max":  # we have no close bound on its expected maximum
        fitted = LeastSquaresTree(steps, claim, _fitted_arity(steps) if error == "max-squared" else None)
        trees[f"LeastSquaresTree(arity={fitted.arity})"] = fitted
    return trees


def _squared(counter: StreamMechanism, error: str) -> float:
    """A squared error. For the expected maximum it is only a quick guide to the arity."""
    if error == "max":
        return counter.mean_squared_error + counter.max_squared_error
    return counter.mean_squared_error if error == "mean-squared" else counter.max_squared_error


@functools.lru_cache(maxsize=64)
def _best_arities(steps: int, error: str) -> list[int]:
    """The best arity for Laplace noise and for Gaussian. A claim only scales the noise."""
    claims = DP(1.0), GDP(1.0)
    if error == "mean-squared":
        return sorted({KaryTree(steps, claim).arity or 3 for claim in claims})
    # Only the least arity of each height is tried: a wider tree adds up more nodes at its worst step.
    narrowest = sorted({Digits(steps, arity).height: arity for arity in range(_WIDEST, 1, -2)}.values())

    def best(claim: Claim) -> int:
        return min(narrowest, key=lambda arity: _squared(KaryTree(steps, claim, arity), error))

    return sorted(set(map(best, claims)))


@functools.lru_cache(maxsize=64)
def _fitted_arity(steps: int) -> int:
    """The arity of the least-squares tree for the worst step, with Laplace noise."""
    shapes = sorted(
        least_squares.shapes(steps),
        key=lambda shape: shape[1] ** 2 * least_squares.mean_variance(steps, *shape),
    )
    arities = [arity for arity, _ in shapes[:_FINALISTS]]
    return min(arities, key=lambda arity: LeastSquaresTree(steps, DP(1.0), arity).max_squared_error)
