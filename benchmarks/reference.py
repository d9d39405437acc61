"""What a distance should be: SciPy's value, with better sums wherever its own would drift."""

from typing import Any

import numpy as np
from scipy.spatial.distance import cdist
from scipy.special import rel_entr

from benchmarks.inputs import Array

BOOLEAN = ("dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule")
ANGULAR = ("correlation", "cosine")
OF_DIFFERENCES = ("chebyshev", "cityblock", "euclidean", "hamming", "minkowski", "sqeuclidean")
SKIPPING = (*OF_DIFFERENCES, *ANGULAR)
WEIGHTED = (*OF_DIFFERENCES, *BOOLEAN, "braycurtis", "canberra", *ANGULAR)
METRICS = (*WEIGHTED, "jensenshannon", "mahalanobis", "seuclidean")
LONG = 4096  # Features. SciPy adds them one by one, and beyond this its rounding shows.


def with_estimates(metric: str, options: dict[str, Any], *inputs: Array) -> dict[str, Any]:
    """Adds the V or VI that is estimated from all the rows when none is given."""
    keyword = {"seuclidean": "V", "mahalanobis": "VI"}.get(metric)
    if keyword is None or keyword in options:
        return options
    by_feature = np.ascontiguousarray(np.vstack(inputs).T, np.float64)
    if keyword == "V":
        return {**options, "V": by_feature.var(axis=1, ddof=1)}
    return {**options, "VI": np.linalg.inv(np.atleast_2d(np.cov(by_feature)))}


@np.errstate(all="ignore")
def distances(A: Array, B: Array, metric: str, min_shared: int = 0, **options: Any) -> Array:
    """From each row of A, which has few, to each row of B."""
    A, B = np.ascontiguousarray(A, np.float64), np.ascontiguousarray(B, np.float64)
    if min_shared:
        in_a, in_b = (is_present(X, options.get("missing")) for X in (A, B))
        counts = np.array([np.count_nonzero(row & in_b, axis=1) for row in in_a])
        return np.where(counts < min_shared, np.nan, distances(A, B, metric, **options))
    long = A.shape[1] > LONG
    if metric == "seuclidean":
        metric, options = "euclidean", {"w": 1 / options["V"]}
    if metric in ANGULAR and "missing" in options:
        return np.array([shared_angles(a, B, metric == "correlation", options) for a in A])
    if metric in OF_DIFFERENCES and (long or "missing" in options):
        return np.array([over_shared_features(a, B, metric, **options) for a in A])
    if metric == "negative_dot":
        return -A @ B.T
    if metric == "king":
        return np.array([king(a, B, **options) for a in A])
    if metric == "mahalanobis":
        return np.sqrt([np.sum((B - a) @ options["VI"] * (B - a), axis=1) for a in A])
    if metric == "jensenshannon":
        P, Q = (X / X.sum(axis=1, keepdims=True) for X in (A, B))
        sums = [np.sum(rel_entr(p, (p + Q) / 2) + rel_entr(Q, (p + Q) / 2), axis=1) for p in P]
        return np.sqrt(np.where(np.isnan(sums), np.inf, np.maximum(sums, 0)) / 2)
    if metric in ANGULAR:
        A, B = (for_cosine(X, metric == "correlation", **options) for X in (A, B))
        metric, options = "cosine", {}
    elif long:
        A, B = A.astype(np.longdouble), B.astype(np.longdouble)
    return np.asarray(cdist(A, B, metric, **options), np.float64)


@np.errstate(all="ignore")
def conditions(A: Array, B: Array, metric: str, **options: Any) -> Array:
    """For the same pairs, the factor by which docs/accuracy.md widens the bound on the error."""
    if metric == "negative_dot":  # Its error is a share of the norms, not of itself.
        norms = np.outer(*(np.linalg.norm(np.asarray(X, np.float64), axis=1) for X in (A, B)))
        return np.asarray(norms / abs(distances(A, B, metric)))
    if metric != "correlation" or "missing" not in options:
        return np.ones((len(A), len(B)))
    A, B = np.asarray(A, np.float64), np.asarray(B, np.float64)
    result = np.ones((len(A), len(B)))
    for a, row in zip(A, result, strict=True):
        shared = weights_of(options, a, B)
        for X in (a[None], B):
            overall, own = deviations(X, weights_of(options, X)), deviations(X, shared)
            ratio = np.sum(shared * overall**2, axis=1) / np.sum(shared * own**2, axis=1)
            np.maximum(row, ratio, out=row, where=np.isfinite(ratio))  # Else the distance is NaN.
    return result


def is_present(X: Array, missing: float | None) -> Array:
    if missing is None:
        return np.ones(X.shape, np.bool_)
    return np.asarray(~np.isnan(X) if np.isnan(missing) else np.not_equal(X, missing))


def weights_of(options: dict[str, Any], *rows: Array) -> Array:
    """The features' weights, with 0 wherever any of the rows has a gap."""
    weights = np.asarray(options.get("w", 1.0))
    for X in rows:
        weights = weights * is_present(X, options["missing"])
    return weights


def deviations(X: Array, weights: Array) -> Array:
    """From each row's weighted mean: exactly 0 where the weight is, or if the row is constant."""
    X = np.where(weights > 0, X, 0)
    X -= np.take_along_axis(X, weights.argmax(axis=1)[:, None], axis=1)
    X -= np.sum(weights * X, axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    return np.where(weights > 0, X, 0)


def shared_angles(a: Array, B: Array, centre: bool, options: dict[str, Any]) -> Any:
    weights = weights_of(options, a, B)
    x, y = (deviations(X, weights) if centre else np.where(weights > 0, X, 0) for X in (a, B))
    xy, xx, yy = (np.sum(weights * p * q, axis=1) for p, q in [(x, y), (x, x), (y, y)])
    return 1 - xy / np.sqrt(xx) / np.sqrt(yy)


def king(a: Array, B: Array, missing: float) -> Any:
    shared = np.not_equal(B, missing) & (a != missing)
    fewer = np.minimum(np.sum(shared & (a == 1), axis=1), np.sum(shared & (B == 1), axis=1))
    return np.sum(shared * (B - a) ** 2, axis=1) / (4 * np.where(fewer > 0, fewer, np.nan))


def for_cosine(X: Array, centre: bool, w: Array | None = None) -> Array:
    """Rows whose plain cosine distances are the weighted or centred ones of X."""
    if centre:
        X = X - X[:, [0 if w is None else int(w.argmax())]]  # So a constant row is exactly zero.
        X -= np.average(X, axis=1, weights=w, keepdims=True)
    return X if w is None else X * np.sqrt(w)


def over_shared_features(
    a: Array,
    B: Array,
    metric: str,
    missing: float | None = None,
    rescale: bool = True,
    w: Array | None = None,
    p: float = 2,
) -> Any:
    """A metric of OF_DIFFERENCES, by NumPy's pairwise sums."""
    terms = abs(B - a)
    weights = np.ones(len(a)) if w is None else w
    counted, absent = weights[None], np.zeros((1, len(a)), np.bool_)
    if missing is not None:
        absent = np.isnan(terms) if np.isnan(missing) else np.equal(B, missing) | (a == missing)
        terms[absent], counted = 0, weights * ~absent
    total = counted.sum(axis=1)
    if metric == "chebyshev":
        return np.where(absent.all(axis=1), np.nan, np.max(terms * (weights > 0), axis=1))
    if metric == "hamming":
        return np.sum((terms > 0) * weights, axis=1) / (total if rescale else 1)
    power = {"cityblock": 1, "minkowski": p}.get(metric, 2)
    terms **= power
    terms *= weights
    sums = terms.sum(axis=1) * (weights.sum() / total if rescale else 1)
    return sums if metric == "sqeuclidean" else sums ** (1 / power)
