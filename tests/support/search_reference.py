"""Holds searches to the contract, against all of SciPy's distances."""

import numpy as np
from distance_inputs import seeded, whole
from distance_reference import (
    ABSOLUTE_ERROR,
    TOLERANCE,
    assert_within_contract,
    describe,
    expectation,
    with_estimates,
)
from routes import has_gram


def excluded(X, queries, groups):
    """The pairs that are never neighbours."""
    if groups is None:
        return (
            np.eye(len(X), dtype=bool)
            if queries is None
            else np.zeros((len(queries), len(X)), bool)
        )
    first, second = (groups, groups) if queries is None else groups
    return np.asarray(first)[:, None] == np.asarray(second)


def all_distances(X, queries, metric, options):
    """With NaN for the excluded pairs; and by how much the contract is wider for each."""
    B = np.asarray(X, np.float64)
    A = B if queries is None else np.asarray(queries, np.float64)
    keywords = {name: value for name, value in options.items() if name not in ("dtype", "groups")}
    keywords = with_estimates(B if queries is None else np.vstack([A, B]), metric, keywords)
    matrix, slack = expectation(A, B, metric, keywords)
    matrix[excluded(X, queries, options.get("groups"))] = np.nan
    return matrix, np.broadcast_to(slack, matrix.shape)


def assert_in_order(queries, distances, indices, note):
    """Nearest first, NaN last, ties to the lower index, and no row twice."""
    order = np.lexsort((indices, distances, queries))
    np.testing.assert_array_equal(order, np.arange(len(order)), err_msg=f"{note}: out of order")
    pairs = queries * (indices.max(initial=0) + 1) + indices
    assert len(np.unique(pairs)) == len(pairs), f"{note}: an index repeats"


def check_kneighbors(route, X, k, metric="euclidean", *, queries=None, **options):
    """Holds `route.kneighbors` to the contract. Rounding may order near ties either way."""
    distances, indices = route.kneighbors(X, k, metric, queries=queries, **options)
    note = f"{metric} neighbours in {describe(X)} by {route.engines}, {k=}"
    matrix, slack = all_distances(X, queries, metric, options)
    owners = np.arange(len(matrix)).repeat(k)
    assert indices.dtype == np.int64
    barred = excluded(X, queries, options.get("groups"))
    assert not barred[owners, indices.ravel()].any(), f"{note}: a row found itself or its group"
    assert_in_order(owners, distances.ravel(), indices.ravel(), note)
    chosen = np.take_along_axis(matrix, indices, axis=1)
    # Any pair that is listed, or should be, can shift the others' places.
    involved = np.hstack([indices, np.argsort(matrix)[:, :k]])
    slack = np.take_along_axis(slack, involved, axis=1).max(axis=1, keepdims=True)
    for expected, what in [(chosen, "at the indices"), (np.sort(matrix)[:, :k], "smallest")]:
        assert_within_contract(distances, expected, metric, slack=slack, note=f"{note}, {what}")
    return distances, indices


def check_radius(route, X, radius, metric="euclidean", *, queries=None, **options):
    """Holds `route.radius_neighbors` to the contract. Rounding may decide a pair at the radius."""
    distances, indices, indptr = result = route.radius_neighbors(
        X, radius, metric, queries=queries, **options
    )
    note = f"{metric} within {radius} in {describe(X)} by {route.engines}"
    matrix, slack = all_distances(X, queries, metric, options)
    assert indices.dtype == indptr.dtype == np.int64
    assert (indptr.shape, indptr[0], indptr[-1]) == ((len(matrix) + 1,), 0, len(indices)), note
    owners = np.arange(len(matrix)).repeat(np.diff(indptr))
    assert_in_order(owners, distances, indices, note)
    radius = np.broadcast_to(radius, len(matrix))[:, None]
    assert (distances <= radius[owners, 0].astype(distances.dtype)).all(), (
        f"{note}: beyond the radius"
    )
    assert_within_contract(
        distances, matrix[owners, indices], metric, slack=slack[owners, indices], note=note
    )

    matrix[owners, indices] = np.nan
    error = 2 * slack * TOLERANCE[distances.dtype.type]
    if metric == "jensenshannon":
        matrix, radius = matrix**2, radius**2
    with np.errstate(invalid="ignore"):
        surely = radius * (1 - error) - error * (metric in ABSOLUTE_ERROR)
        surely = radius - error if metric == "negative_dot" else surely
    assert not (matrix <= surely).any(), f"{note}: {np.argwhere(matrix <= surely)[:5]} left out"
    return result


def radius_for(X, queries, metric, options, neighbours):
    """One that takes about so many rows for each query."""
    matrix, _ = all_distances(X, queries, metric, options)
    finite = np.sort(matrix[np.isfinite(matrix)])
    radius = finite[min(neighbours * len(matrix), len(finite) - 1)] if len(finite) else 1.0
    return radius if metric == "negative_dot" else max(radius, 0)


def assert_exact(route, X, k, radius, metric="cityblock", queries=None, **options):
    """Where distances are exact, both searches equal a stable sort to the bit."""
    matrix, _ = all_distances(X, queries, metric, options)
    order = np.lexsort((matrix, excluded(X, queries, options.get("groups"))))
    matrix = np.take_along_axis(matrix, order, 1)
    if k is not None:
        distances, indices = route.kneighbors(X, k, metric, queries=queries, **options)
        np.testing.assert_array_equal(indices, order[:, :k], strict=True)
        np.testing.assert_array_equal(distances, matrix[:, :k])
    if radius is not None:
        near = matrix <= np.reshape(radius, (-1, 1))
        expected = matrix[near], order[near], np.append(0, near.sum(axis=1).cumsum())
        found = route.radius_neighbors(X, radius, metric, queries=queries, **options)
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)


def rows_for(engine, metric):
    """Rows that suit an engine, some of them equal."""
    rng = seeded(metric)
    X = whole(rng, (200, 70), 0, 2) if engine != "gram" else rng.normal(50, 1, (200, 70))
    X[100:110] = X[0]
    return X


def finishing(route, metric, dtype):
    """The engines that finish a search of those rows, on a route that forces one."""
    lacking = metric == "cityblock" or not has_gram(route.device, dtype)
    return {"direct" if route.engine == "gram" and lacking else route.engine}
