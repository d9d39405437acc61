"""The worst error in a sample of a result, against float64 arithmetic on the host.

Results are read element by element, so one that lives on a GPU is never downloaded.
"""

import math
from typing import Any

import numpy as np

from benchmarks.inputs import Array

TOLERANCE = {"float32": 1e-5, "float64": 1e-12}
ABSOLUTE = ("cosine", "correlation", "dice", "jensenshannon")
SAMPLED_TERMS = 2e7


def sample(n: int, count: float) -> Array:
    """Ascending indices below n that include both ends."""
    drawn = np.random.default_rng(n).integers(0, n, int(min(max(count, 2), 40)))
    return np.unique([0, *drawn, n - 1])


def worst(actual: Any, expected: Any, absolute: bool = False) -> float:
    """Relative error; if `absolute`, only for values above 1."""
    gaps = abs(np.asarray(actual, np.float64) - expected)
    return float(np.max(gaps / np.maximum(np.abs(expected), 1 if absolute else 1e-300)))


def distances(row: Array, rows: Array, metric: str, **options: Any) -> Array:
    if metric not in ("cityblock", "sqeuclidean", "euclidean"):
        from scipy.spatial.distance import cdist

        return np.ravel(cdist(row[None], rows, metric, **options))
    gaps, scale = np.subtract(rows, row, dtype=np.float64, order="C"), 1.0
    if "missing" in options:
        shared = (rows != options["missing"]) & (row != options["missing"])
        gaps, scale = gaps * shared, len(row) / shared.sum(axis=1)
    sums: Array = (np.abs if metric == "cityblock" else np.square)(gaps, out=gaps).sum(axis=1)
    return np.sqrt(sums * scale) if metric == "euclidean" else sums * scale


def of_pdist(result: Any, X: Array, metric: str, **options: Any) -> float:
    n, features = X.shape
    if metric == "seuclidean":
        options["V"] = np.var(X, axis=0, ddof=1)
    if metric == "mahalanobis":
        options["VI"] = np.linalg.inv(np.cov(X.T))
    chosen = sample(n, math.sqrt(2 * SAMPLED_TERMS / features))
    rows = np.ascontiguousarray(X[chosen])
    actual, expected = [], []
    for place, i in enumerate(chosen[:-1].tolist()):
        start = i * (2 * n - i - 1) // 2 - i - 1
        actual += [result[start + j] for j in chosen[place + 1 :].tolist()]
        expected += [distances(rows[place], rows[place + 1 :], metric, **options)]
    return worst(actual, np.concatenate(expected), metric in ABSOLUTE)


def of_cdist(result: Any, XA: Array, XB: Array, metric: str) -> float:
    first, second = (sample(len(X), math.sqrt(SAMPLED_TERMS / X.shape[1])) for X in (XA, XB))
    actual = [[result[i, j] for j in second.tolist()] for i in first.tolist()]
    return worst(
        actual, np.array([distances(XA[i], XB[second], metric) for i in first]), metric in ABSOLUTE
    )


def of_kneighbors(result: tuple[Any, Any], X: Array) -> float:
    errors = []
    for i in sample(len(X), 2).tolist():
        found, indices = (np.asarray(part[i]) for part in result)
        exact = distances(X[i], X, "euclidean")
        exact[i] = np.inf
        errors += [worst(found, exact[indices]), worst(found, np.sort(exact)[: len(found)])]
    return float(np.max(errors))


def of_windows(result: Any, a: Array, b: Array, window: int) -> float:
    starts = sample(len(a) - window + 1, SAMPLED_TERMS / window).tolist()
    expected = [np.sum((a[i : i + window] - b[i : i + window]) ** 2) for i in starts]
    return worst([result[i] for i in starts], np.array(expected))


def of_sum(result: Any, x: Array, axis: int | None = None) -> float:
    """Relative to the sum of magnitudes."""
    return float(np.max(abs(result - x.sum(axis, np.float64)) / abs(x).sum(axis)))


def of_rows(result: Any, mask: Array, if_true: Array, if_false: Array) -> float:
    chosen = sample(len(mask), 40)
    expected = np.where(mask[chosen, None], if_true[chosen], if_false[chosen])
    return worst([np.asarray(result[i]) for i in chosen.tolist()], expected)
