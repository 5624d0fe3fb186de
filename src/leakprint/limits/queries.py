"""One function for each problem. `accuracy` is the papers' lambda, and `success` their beta."""

from leakprint.claims import Claim
from leakprint.limits import problems
from leakprint.limits.limit import Limit


def averaging(*, dim: int, accuracy: float, claim: Claim, success: float = 0.9) -> Limit:
    """The rows needed for a mean within `accuracy` times the rows' diameter, wherever they lie.

    Only (epsilon, delta)-DP with delta above 0 allows that at all.

    >>> from leakprint import DP
    >>> averaging(dim=10_000, accuracy=1, claim=DP(1.0, 1e-6)).floor
    154
    >>> averaging(dim=10_000, accuracy=1, claim=DP(1.0)).possible
    False
    """
    return problems.Averaging(dim=dim, accuracy=accuracy, success=success).limit(claim)


def mean_error(*, rows: int, dim: int, claim: Claim) -> Limit:
    """The root mean squared Euclidean error of the mean of rows in the unit ball, on the worst input.

    >>> from leakprint import DP
    >>> limit = mean_error(rows=1000, dim=100, claim=DP(1.0, 1e-6))
    >>> round(limit.floor, 4), round(limit.achieved, 4)
    (0.0102, 0.0842)
    """
    return problems.MeanError(rows=rows, dim=dim).limit(claim)


def one_cluster(*, dim: int, accuracy: float, claim: Claim, success: float = 0.9, outliers: int = 0) -> Limit:
    """The rows needed in a cluster, to find a ball within `accuracy` times its radius.

    `outliers` counts the other rows. They raise what is achieved, and leave the floor as it is.

    >>> from leakprint import DP
    >>> one_cluster(dim=10_000, accuracy=1, claim=DP(1.0, 1e-6)).floor
    110
    """
    return problems.OneCluster(dim=dim, accuracy=accuracy, success=success, outliers=outliers).limit(claim)


def clustering(
    *, rows: int, dim: int, k: int, accuracy: float, claim: Claim, z: float = 2, success: float = 0.9
) -> Limit:
    """The additive error of k centres for rows in the unit ball, with multiplicative error `accuracy`.

    Distances are raised to the power `z`: 2 is k-means, and 1 is k-medians.

    >>> from leakprint import DP
    >>> round(clustering(rows=10**6, dim=10**6, k=10, accuracy=2, claim=DP(1.0, 1e-6)).floor)
    793
    """
    return problems.Clustering(rows=rows, dim=dim, k=k, accuracy=accuracy, z=z, success=success).limit(claim)


def top_vector(*, dim: int, accuracy: float, claim: Claim, success: float = 0.9) -> Limit:
    """The unit rows needed for a top singular vector whose loss is `accuracy` times the spectral ratio.

    >>> from leakprint import DP
    >>> top_vector(dim=10_000, accuracy=1, claim=DP(1.0, 1e-6)).floor
    289
    """
    return problems.TopVector(dim=dim, accuracy=accuracy, success=success).limit(claim)


def weak_accuracy(*, dim: int, fraction: float, claim: Claim, k: int = 1, success: float = 0.9) -> Limit:
    """The rows needed to agree with 90% of the columns on which all rows agree: Theorems 1.1 and 1.2.

    The rows are words of +1 and -1 that differ in at most `fraction` of their columns, the paper's alpha.
    With `k` blocks of such rows, agreeing with any one block will do.

    >>> from leakprint import DP
    >>> limit = weak_accuracy(dim=10**6, fraction=0.01, claim=DP(1.0, 1e-6))
    >>> limit.paper, limit.floor, limit.achieved
    (2, 78, 4218)
    """
    return problems.WeakAccuracy(dim=dim, fraction=fraction, k=k, success=success).limit(claim)


def counting(*, steps: int, claim: Claim, error: str = "max") -> Limit:
    """The error of the running counts of `steps` bits, on the worst stream.

    `error` is "max" (the expected largest absolute error), "mean-squared" or "max-squared".

    >>> from leakprint import DP
    >>> limit = counting(steps=2**20, claim=DP(1.0, 1e-6), error="max-squared")
    >>> round(limit.floor, 1), round(limit.achieved, 1), limit.mechanism
    (14.9, 535.8, 'SqrtToeplitz')
    """
    return problems.Counting(steps=steps, error=error).limit(claim)
