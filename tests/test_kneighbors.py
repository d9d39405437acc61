"""Nearest neighbours: nearest first, ties to the lower index, NaN last."""

import numpy as np
import pytest
from distance_inputs import keywords, seeded, values, whole, with_gaps
from distance_reference import METRICS, WITH_MISSING, check_kneighbors
from scipy.spatial import distance

import gpukern


def assert_same_order_as_a_stable_sort(route, X, k, queries=None):
    matrix = distance.cdist(X if queries is None else queries, X, "cityblock")
    order = np.argsort(matrix, axis=1, kind="stable")
    if queries is None:
        order = order[order != np.arange(len(X))[:, None]].reshape(len(X), -1)
    distances, indices = route.kneighbors(X, k, "cityblock", queries=queries)
    np.testing.assert_array_equal(indices, order[:, :k], strict=True)
    np.testing.assert_array_equal(distances, np.take_along_axis(matrix, indices, 1), strict=True)


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(route, metric):
    rng = seeded(metric)
    X = values(rng, (131, 17), metric)
    check_kneighbors(route, X, 7, metric, **keywords(rng, metric, 17))
    options = keywords(rng, metric, 17, weighted=True)
    check_kneighbors(route, X, 3, metric, queries=X[:20], dtype=np.float32, **options)


@pytest.mark.parametrize("k", [1, 2, 31, 32, 33, 129, 299])
def test_ties_go_to_the_lower_index(route, k):
    X = whole(seeded(), (300, 4), 0, 2)
    assert_same_order_as_a_stable_sort(route, X, k)
    assert_same_order_as_a_stable_sort(route, X, k + 1, queries=X[:17])


@pytest.mark.parametrize("k", [5, 39])
def test_nan_comes_last_after_infinity(route, k):
    X = whole(seeded(), (40, 3), 0, 9, np.float64)
    X[[0, 7, 21], 1] = np.nan
    X[[3, 30], 2] = np.inf
    assert_same_order_as_a_stable_sort(route, X, k)


@pytest.mark.parametrize("shape", [(1100, 6), (30, 20_000)])
def test_in_blocks(route, shape):
    X = whole(seeded(), shape, 0, 3, np.float64)
    with gpukern.config(memory_limit=2**20):
        assert_same_order_as_a_stable_sort(route, X, 10)
        assert_same_order_as_a_stable_sort(route, X, 10, queries=X[5:25])


def test_each_row_nearer_than_the_last(route):
    X = np.arange(20_000.0)[::-1, None]
    assert_same_order_as_a_stable_sort(route, X, 40, queries=np.array([[0.0], [1e4], [3e4]]))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_each_engine(route, engine, metric):
    rng = seeded(metric)
    X = whole(rng, (200, 70), 0, 2) if engine != "gram" else rng.normal(50, 1, (200, 70))
    X[100:110] = X[0]
    for dtype in (np.float32, np.float64):
        check_kneighbors(route.forcing(engine), X.astype(dtype), 12, metric, dtype=dtype)


@pytest.mark.parametrize("metric", WITH_MISSING)
def test_missing_data(route, metric):
    X = with_gaps(seeded(), whole(seeded(1), (70, 6), 0, 9), -1, 0.5)
    check_kneighbors(route, X, 60, metric, missing=-1)


def test_columns_apply_to_the_queries_too():
    X = seeded().normal(size=(30, 8))
    by_columns = gpukern.kneighbors(X.T, 4, queries=X[:5].T, columns=True)
    np.testing.assert_array_equal(by_columns, gpukern.kneighbors(X, 4, queries=X[:5]))


def test_callable():
    X = whole(seeded(), (30, 4), 0, 3, np.float64)
    by_callable = gpukern.kneighbors(X, 4, lambda u, v: abs(u - v).sum())
    np.testing.assert_array_equal(by_callable, gpukern.kneighbors(X, 4, "cityblock"))


def test_no_queries(route):
    distances, indices = route.kneighbors(np.eye(4), 2, queries=np.empty((0, 4)))
    assert distances.shape == indices.shape == (0, 2)


@pytest.mark.parametrize(
    ("k", "queries", "error", "cause"),
    [
        (-1, None, ValueError, r"\bk\b"),
        (4, None, ValueError, r"\bk\b"),
        (5, np.eye(4), ValueError, r"\bk\b"),
        (1.5, None, TypeError, "integer"),
        (1, np.eye(3), ValueError, "queries"),
    ],
)
def test_refusals(k, queries, error, cause):
    with pytest.raises(error, match=cause):
        gpukern.kneighbors(np.eye(4), k, queries=queries)
