"""The default V and VI, from the rows of all inputs together."""

import numpy as np

from gpukern import _native
from gpukern._call import Call
from gpukern._distance.matrix import Matrix
from gpukern._distance.metrics import Metric, Vector
from gpukern._distance.result import RECTANGLE

_SCATTER = Metric("scatter")


def estimate(call: Call, matrices: tuple[Matrix, ...], keyword: str) -> Vector:
    """The variance of each feature for "V", and the inverse of their covariance for "VI"."""
    features = matrices[0].values.shape[1]
    rows = sum(matrix.values.shape[0] for matrix in matrices)
    if keyword == "VI" and rows <= features:
        raise ValueError(
            f"The number of observations ({rows}) is too small: the covariance of {features} "
            f"features is singular with fewer than {features + 1}. Pass VI, or more rows"
        )
    parts = [matrix.transposed() for matrix in matrices if matrix.values.shape[0]]
    spreads = [np.empty((features, 3)) for _ in parts]  # The mean in two parts, and the scatter.
    scatter = np.zeros((features,) if keyword == "V" else (features, features))
    with np.errstate(all="ignore"):
        for part, spread in zip(parts, spreads, strict=True):
            call.run(_native.spread, _SCATTER, part, None, spread, None)
            if keyword == "V":
                scatter += spread[:, 2]
            else:
                products = np.empty_like(scatter)
                call.run(_native.pairwise, _SCATTER, part, None, products, None, RECTANGLE)
                scatter += products
        if len(parts) == 2:  # Each part's scatter is about its own mean.
            gap = (spreads[0] - spreads[1])[:, :2].sum(axis=1)
            weight = parts[0].values.shape[1] * parts[1].values.shape[1] / rows
            scatter += weight * (gap * gap if keyword == "V" else np.outer(gap, gap))
        scatter /= rows - 1
    return scatter if keyword == "V" else np.asarray(np.linalg.inv(scatter).T, np.float64)
