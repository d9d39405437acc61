"""`min_shared`: a pair that shares too few features is NaN."""

import numpy as np
import pytest
from distance_inputs import keywords, pick, seeded, values, whole, with_gaps
from distance_reference import (
    ALL_METRICS,
    WITH_MISSING,
    check_cdist,
    check_pdist,
    shared_counts,
)
from search_reference import check_kneighbors

import gpukern


def test_a_failed_sample_is_nobodys_neighbour(route):
    X = np.array([[0, 1, 2, 0], [0, 1, 2, 1], [0, -1, -1, -1]], np.int8)
    assert list(route.kneighbors(X, 1, "cityblock", missing=-1)[1][:2, 0]) == [2, 2]
    distances, indices = route.kneighbors(X, 1, "cityblock", missing=-1, min_shared=2)
    np.testing.assert_array_equal(distances[:, 0], [1, 1, np.nan])
    np.testing.assert_array_equal(indices[:, 0], [1, 0, 0])


@pytest.mark.parametrize("metric", WITH_MISSING)
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_with_gaps(route, metric, dtype):
    rng = seeded(metric)
    calls = with_gaps(rng, whole(rng, (37, 70), 0, 2), -1, 0.3)
    fractions = with_gaps(rng, rng.normal(size=(37, 70)).astype(dtype), -1, 0.3)
    for X in (calls, fractions):
        options = {"missing": -1, "min_shared": 34, "dtype": dtype}
        options |= {"p": 3} if metric == "minkowski" else {}
        result = check_pdist(route, X, metric, **options)
        assert 0.2 < np.isnan(result).mean() < 0.8
        check_pdist(route, X, metric, square=True, rescale=False, **options)
        check_cdist(route, X[:9], X, metric, **options | keywords(rng, metric, 70, weighted=True))
        check_kneighbors(route, X, pick(rng, [3, 20]), metric, **options)


@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean", "hamming", "correlation"])
@pytest.mark.parametrize("weighted", [False, True])
def test_it_goes_by_the_counts_that_are_returned(route, engine, metric, weighted):
    """So a feature of weight zero is shared like any other."""
    X = with_gaps(seeded(), whole(seeded(1), (40, 300), 0, 2), -1, 0.3)
    options = {"missing": -1, "min_shared": 147}
    options |= {"w": np.arange(300) % 3 // 2 * 1.0} if weighted else {}
    route = route.forcing(engine)
    check_cdist(route, X[:11], X, metric, **options)
    result, counts = route.cdist(X[:11], X, metric, return_counts=True, **options)
    np.testing.assert_array_equal(counts, shared_counts(X[:11], X, -1))
    np.testing.assert_array_equal(np.isnan(result), counts < 147)


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "correlation"])
@pytest.mark.parametrize(("shape", "least"), [((400, 9), 6), ((7, 40_000), 25_600)])
def test_it_is_applied_once_to_a_job_in_blocks(route, metric, shape, least):
    X = with_gaps(seeded(), whole(seeded(1), shape, 0, 2, np.float64), -1, 0.2)
    with gpukern.config(memory_limit=2**20):
        result = check_pdist(route, X, metric, missing=-1, min_shared=least)
    assert 0 < np.isnan(result).mean() < 1


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_without_gaps_every_pair_shares_every_feature(route, metric):
    rng = seeded(metric)
    X = values(rng, (20, 6), metric)
    options = keywords(rng, metric, 6, weighted=True)
    for least in (0, np.int8(6), 7, 10**30):
        check_pdist(route, X, metric, min_shared=least, square=True, **options)
    check_kneighbors(route, X, 3, metric, min_shared=7, **options)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "cosine"])
def test_more_than_all_features_on_each_engine(route, engine, metric, dtype):
    X = seeded().normal(size=(150, 40)) if engine == "gram" else whole(seeded(), (150, 40), 0, 2)
    route, options = route.forcing(engine), {"min_shared": 41, "dtype": dtype}
    assert np.isnan(route.pdist(X, metric, **options)).all()
    assert np.isnan(route.kneighbors(X, 2, metric, **options)[0]).all()


def test_a_mask_counts_as_a_gap(route):
    X = np.ma.array([[1, 2, 3], [2, 4, 6], [0, 0, 9]], mask=[[0, 0, 0], [0, 0, 1], [1, 0, 0]])
    np.testing.assert_array_equal(route.pdist(X, "cityblock", min_shared=2), [4.5, 12, np.nan])


@pytest.mark.parametrize("value", [0, 99, "anything"])
def test_a_callable_receives_it(value):
    received = []

    def metric(u, v, **keywords):
        received.append(keywords)
        return 1

    X = np.eye(2)
    assert gpukern.pdist(X, metric, min_shared=value) == 1
    assert gpukern.cdist(X[:1], X[1:], metric, min_shared=value) == 1
    assert gpukern.kneighbors(X[:1], 1, metric, queries=X[1:], min_shared=value)[0] == 1
    gpukern.pdist(X, metric)
    assert received == [{"min_shared": value}] * 3 + [{}]
