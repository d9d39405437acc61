"""The default V and VI."""

import numpy as np

from gpukern import _config, _native
from gpukern._distance.matrix import Matrix
from gpukern._distance.metrics import Metric, Vector, check_variances
from gpukern._distance.result import RECTANGLE
from gpukern._runtime.call import Call

_SCATTER = Metric("scatter")

# Variances are found a batch of features at a time, whose arrays take some 100 bytes a feature.
_MAX_BATCH, _LIMIT_BYTES_PER_FEATURE = 2**18, 1024

# Rounding leaves exactly dependent features with a ratio of 1e-16 to 1e-14 between the least and
# the greatest eigenvalue of their correlations. At this one, an inverse has three digits left.
_SINGULAR_RATIO = 1e-13


def estimate(call: Call, matrices: tuple[Matrix, ...], keyword: str, searching: bool) -> Vector:
    """The variance of each feature for "V", and the inverse of their covariance for "VI".

    They come from the rows of all inputs, as in SciPy. A search leaves out its queries, or one
    query's neighbours would depend on the others.
    """
    matrices = matrices[-1:] if searching else matrices
    features = matrices[0].values.shape[1]
    rows = sum(matrix.values.shape[0] for matrix in matrices)
    parts = [matrix.transposed() for matrix in matrices if matrix.values.shape[0]]
    with np.errstate(all="ignore"):
        if keyword == "VI":
            check_enough_rows(rows, features)
            return invert(_scatter(call, parts, (features, features)) / (rows - 1), searching)
        limit, variances = _config.options.memory_limit, np.empty(features)
        batch = min(limit // _LIMIT_BYTES_PER_FEATURE + 1, _MAX_BATCH) if limit else _MAX_BATCH
        for start in range(0, features, batch):
            some = slice(start, start + batch)
            scatter = _scatter(
                call, [part.some_rows(some) for part in parts], variances[some].shape
            )
            variances[some] = scatter / (rows - 1)
    if searching and rows:
        check_variances(variances)
        if variances.max(initial=0) == np.inf:
            raise ValueError(f"the variance of feature {variances.argmax()} overflows: scale it")
    return variances


def _scatter(call: Call, parts: list[Matrix], shape: tuple[int, ...]) -> Vector:
    """Sums over deviations from the mean: of squares for a vector, of products for a matrix.

    Each part is features x observations.
    """
    # For each feature: two doubles that add up to its mean, and its sum of squared deviations.
    spreads = [np.empty((shape[0], 3)) for _ in parts]
    scatter = np.zeros(shape)
    for part, spread in zip(parts, spreads, strict=True):
        call.run_quietly(_native.spread, _SCATTER, part, None, spread)
        if scatter.ndim == 1:
            scatter += spread[:, 2]
        else:
            products = np.empty_like(scatter)
            call.run_quietly(_native.pairwise, _SCATTER, part, None, products, None, RECTANGLE)
            scatter -= products
    if len(parts) == 2:  # Each part's scatter is about its own mean.
        shift = (spreads[0] - spreads[1])[:, :2].sum(axis=1)
        m, n = (part.values.shape[1] for part in parts)
        scatter += (
            m * n / (m + n) * (shift * shift if scatter.ndim == 1 else np.outer(shift, shift))
        )
    return scatter


def check_enough_rows(rows: int, features: int) -> None:
    if rows <= features:
        raise ValueError(
            f"The number of observations ({rows}) is too small: the covariance of {features} "
            f"features is singular with fewer than {features + 1}. Pass VI, or more rows"
        )


def invert(covariance: Vector, searching: bool) -> Vector:
    """VI. NumPy's inverse notices a singular matrix only if rounding leaves a pivot of 0."""
    if searching:
        check_variances(covariance.diagonal(), np.linalg.LinAlgError)
    if covariance.size and np.isfinite(covariance).all():
        deviations = np.sqrt(covariance.diagonal())
        deviations[deviations == 0] = 1
        eigenvalues = np.linalg.eigvalsh(covariance / deviations / deviations[:, None])
        if eigenvalues[0] <= _SINGULAR_RATIO * eigenvalues[-1]:
            raise np.linalg.LinAlgError(
                "Singular matrix: the covariance has no inverse, since a feature is constant or a "
                "combination of others, as when every row has the same sum. Drop that feature, or "
                "pass a pseudo-inverse: VI=numpy.linalg.pinv(numpy.cov(X, rowvar=False), 1e-12)"
            )
    return np.asarray(np.linalg.inv(covariance).T, np.float64)
