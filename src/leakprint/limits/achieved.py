"""What the reference mechanisms on rows achieve. The figures are their own, never recomputed here."""

import math
from collections.abc import Callable

from leakprint.claims import DP, Claim
from leakprint.limits.numerics import MAX_COUNT, first_count
from leakprint.mechanisms import (
    FriendlyBall,
    FriendlyMean,
    FriendlyTopVector,
    GaussianMean,
    KNormMean,
    NetClustering,
    TopVector,
)
from leakprint.mechanisms.friendly import LEAST_DELTA
from leakprint.text import round_up


def allows_any_location(claim: Claim, success: float) -> bool:
    """Whether our mechanisms for rows that may lie anywhere can promise anything."""
    return isinstance(claim, DP) and claim.delta >= LEAST_DELTA and success < 1


def fewest_rows(name: str, enough: Callable[[int], bool]) -> dict[str, float]:
    """The first count of rows that is enough, under this name, if there is one."""
    return {name: first_count(enough)} if enough(MAX_COUNT) else {}


def means(rows: int, dim: int, claim: Claim) -> dict[str, float]:
    """Each mean's worst RMS error in the unit ball, once its output is shrunk toward 0 by the best factor."""
    errors = {}
    for kind in (KNormMean,) if claim.is_pure else (GaussianMean, KNormMean):
        mean = kind(rows, dim, claim)
        factor = 1 / (1 + mean.mean_squared_error)
        rounding = factor * mean.grid * math.sqrt(dim) / 2
        errors[f"{kind.__name__}, scaled by {factor:.4g}"] = (
            math.sqrt(factor * mean.mean_squared_error) + rounding
        )
    return errors


def unlocated_means(dim: int, accuracy: float, claim: Claim, success: float) -> dict[str, float]:
    """The rows from which FriendlyMean's proved error is within `accuracy` diameters, if there are such."""

    def enough(rows: int) -> bool:
        return rows > 1 and FriendlyMean(rows, dim, claim, 1.0).error_bound(1 - success) <= accuracy

    return fewest_rows("FriendlyMean", enough) if allows_any_location(claim, success) else {}


def balls(dim: int, accuracy: float, claim: Claim, success: float, outliers: int) -> dict[str, float]:
    """The rows in the cluster from which FriendlyBall's proved radius is within `accuracy`."""

    def enough(size: int) -> bool:
        if size <= max(outliers, 1):
            return False
        return FriendlyBall(size + outliers, dim, claim, size, 2, 1 - success).radius_factor <= accuracy

    return fewest_rows("FriendlyBall(hold=2)", enough) if allows_any_location(claim, success) else {}


def top_vectors(dim: int, accuracy: float, claim: Claim, success: float) -> dict[str, float]:
    """The rows from which every bound on s2/s1 is served: large ones by TopVector, the rest by the other."""
    if not allows_any_location(claim, success):
        return {}

    def handover(rows: int) -> float:
        return round_up(TopVector(rows, dim, claim).least_ratio(accuracy, 1 - success))

    def enough(rows: int) -> bool:
        if rows < 2:
            return False
        friendly = FriendlyTopVector(rows, dim, claim, min(handover(rows), 1))
        return friendly.loss_bound(1 - success) <= accuracy * friendly.ratio

    return {
        f"FriendlyTopVector for g under {handover(int(rows)):.3g}, and else TopVector": rows
        for rows in fewest_rows("", enough).values()
    }


def clusterings(
    rows: int, dim: int, k: int, accuracy: float, claim: Claim, z: float, success: float
) -> dict[str, float]:
    """Each clustering's additive error."""
    errors = {"all centres at the origin": float(rows)}
    if success < 1:
        net = NetClustering(rows, dim, claim, k, z, accuracy)
        name = "NetClustering" if net.runs else "NetClustering, too slow to run at this size"
        errors[name] = net.additive_error(1 - success)
    return errors
