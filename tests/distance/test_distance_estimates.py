"""The default V and VI, and the memory that weights take."""

import tracemalloc

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded
from numpy.testing import assert_allclose
from scipy.spatial import distance

import gpukern
from gpukern import _hooks


def dependent_tables(rng):
    counts = rng.multinomial(12, [0.25] * 4, 40)
    yield counts
    yield counts + 10**9
    yield (counts / 12).astype(np.float32)
    yield np.eye(3)[rng.integers(0, 3, 40)]
    free = rng.normal(size=(200, 30)) * 10.0 ** rng.integers(-6, 6, 30)
    yield np.column_stack([free, free[:, 3] * 1.8 + free[:, 7]])
    yield np.column_stack([free, np.full(200, 0.1)])


def test_a_singular_covariance_is_refused_every_time(route):
    for seed in range(50 if route.isa == "portable" else 5):
        for X in dependent_tables(seeded(seed)):
            with pytest.raises(np.linalg.LinAlgError, match=r"pseudo-inverse: VI="):
                route.pdist(X, "mahalanobis")
            with pytest.raises(np.linalg.LinAlgError):
                route.cdist(X[:9], X[9:], "mahalanobis")


def test_the_suggested_pseudo_inverse_is_as_dropping_a_feature(route):
    X = next(dependent_tables(seeded()))
    result = route.pdist(X, "mahalanobis", VI=np.linalg.pinv(np.cov(X, rowvar=False), 1e-12))
    assert_allclose(result, distance.pdist(X[:, :3], "mahalanobis"), 1e-11)


def test_unlike_units_and_near_dependence_are_not_singular(route):
    X = seeded().normal(size=(50, 3))
    expected = distance.pdist(X, "mahalanobis")
    assert_allclose(route.pdist(X * [1e-9, 1, 1e9], "mahalanobis"), expected, 1e-9)
    X[:, 2] = X[:, 0] + 1e-5 * X[:, 2]
    assert_allclose(route.pdist(X, "mahalanobis"), expected, 1e-4)


@pytest.mark.filterwarnings("error::UserWarning")
def test_a_search_warns_that_queries_change_the_estimate(route):
    X = np.array([[0, 2], [3, 0], [9, 1]])
    for queries, nearest in [([[0, 0]], 1), ([[0, 0], [0, 100]], 0)]:
        with pytest.warns(UserWarning, match="pass V,"):
            assert route.kneighbors(X, 1, "seuclidean", queries=queries)[1][0] == nearest
        fixed = route.kneighbors(X, 1, "seuclidean", queries=queries, V=X.var(0, ddof=1))
        assert fixed[1][0] == 1
    with pytest.warns(UserWarning, match="pass VI,"):
        route.kneighbors(X, 1, "mahal", queries=[[0, 0]])
    route.kneighbors(X, 1, "seuclidean")


@pytest.mark.parametrize("hold", [np.asarray, Sliceable])
def test_variances_found_in_bands(route, hold):
    X = seeded().normal(size=(9, 3000)) * np.arange(1, 3001)
    with gpukern.config(memory_limit=2**20):
        result = route.cdist(hold(X[:4]), hold(X[4:]), "seuclidean")
    assert_allclose(result, distance.cdist(X[:4], X[4:], "seuclidean"), 1e-12)


@pytest.mark.parametrize("keyword", [None, "V", "w"])
def test_weights_take_one_vector_beyond_the_limit(device, keyword):
    features, limit = 2_000_000, 1_000_000
    X = seeded().integers(0, 100, (4, features), np.int8)
    X[0] = 100  # So that no feature is constant.
    metric = "euclidean" if keyword == "w" else "seuclidean"
    options = {keyword: np.linspace(1, 2, features)} if keyword else {}
    held = _hooks.memory_use().current
    tracemalloc.start()
    try:
        with gpukern.config(memory_limit=limit):
            result = gpukern.cdist(X[:1], X[1:], metric, device=device, **options)
        peak = tracemalloc.get_traced_memory()[1] + _hooks.memory_use().peak - held
    finally:
        tracemalloc.stop()
    assert peak <= limit + 8 * features
    assert_allclose(result, distance.cdist(X[:1], X[1:], metric, **options), 1e-10)
