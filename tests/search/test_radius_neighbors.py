"""All rows within a radius, as a CSR matrix."""

import numpy as np
import pytest
from distance_inputs import Sliceable, keywords, seeded, values, whole, with_gaps
from distance_reference import ALL_METRICS, WITH_MISSING
from scipy import sparse
from scipy.spatial import distance
from search_reference import assert_exact, check_radius, finishing, radius_for, rows_for

import gpukern
from gpukern import _hooks
from gpukern._distance import radius as radius_module


def check_about(route, X, neighbours, metric, queries=None, **options):
    radius = radius_for(X, queries, metric, options, neighbours)
    return check_radius(route, X, radius, metric, queries=queries, **options)


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        np.testing.assert_array_equal(ours, theirs, strict=True)


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_every_metric(route, metric):
    rng = seeded(metric)
    X = values(rng, (131, 17), metric)
    check_about(route, X, 7, metric, **keywords(rng, metric, 17))
    check_about(route, X, 30, metric, X[:20], dtype=np.float32, **keywords(rng, metric, 17, True))


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_each_engine(route, engine, metric):
    X = rows_for(engine, metric)
    route = route.forcing(engine)
    for dtype in (np.float32, np.float64):
        check_about(route, X.astype(dtype), 12, metric, dtype=dtype)
        assert route.engines == finishing(route, metric, dtype)


@pytest.mark.parametrize("metric", WITH_MISSING)
def test_missing_data(route, metric):
    X = with_gaps(seeded(), whole(seeded(1), (70, 6), 0, 9), -1, 0.5)
    check_about(route, X, 20, metric, missing=-1)
    check_about(route, X, 20, metric, missing=-1, min_shared=3)
    assert len(route.radius_neighbors(X, np.inf, metric, min_shared=7)[0]) == 0


@pytest.mark.parametrize("radius", [0, 1, 3, np.inf])
@pytest.mark.parametrize("engine", [None, "direct"])
def test_the_radius_is_inclusive_and_nan_is_never_within_it(route, engine, radius):
    X = whole(seeded(), (700, 4), 0, 2, np.float64)
    X[[0, 7], 1], X[3, 2] = np.nan, np.inf
    assert_exact(route.forcing(engine), X, None, radius)
    assert_exact(route.forcing(engine), X, None, radius, queries=X[:17])


@pytest.mark.sanitize
def test_long_lists_beside_short_ones(route):
    X = np.append(np.arange(9000) % 7, 100 + np.arange(50))[:, None]
    assert_exact(route.forcing("direct"), X, None, 3, queries=np.array([[120], [3], [50], [0]]))


@pytest.mark.parametrize("radius", [1, np.inf])
def test_within_a_memory_limit(route, radius):
    X = whole(seeded(), (1100, 6), 0, 3, np.float64)
    with gpukern.config(memory_limit=2**20):
        assert_exact(route, X, None, radius)


def test_a_last_row_with_more_neighbours_than_its_list_holds(route):
    X = np.vstack([np.eye(100), 10 + 10 * np.arange(900)[:, None] + np.zeros(100), np.zeros(100)])
    with gpukern.config(memory_limit=2**22):
        assert_exact(route.forcing("direct"), X, None, 1)


def test_working_memory_keeps_to_the_limit(device):
    X = whole(seeded(), (1500, 6), 0, 3, np.float64)
    before = _hooks.memory_use(device).current
    with gpukern.config(memory_limit=2**21):
        assert len(gpukern.radius_neighbors(X, np.inf, device=device)[0]) == 1500 * 1499
    assert _hooks.memory_use(device).peak - before <= 2**21


def test_stored_masked_and_transposed_inputs(device):
    X = whole(seeded(), (300, 40), 0, 3)
    expected = gpukern.radius_neighbors(X, 38, "cityblock", missing=3, device=device)
    assert len(expected[0]) > 300
    for given, options in [
        (Sliceable(X), {"missing": 3}),
        (np.ma.masked_equal(X, 3), {}),
        (X.T, {"missing": 3, "columns": True}),
    ]:
        assert_same(
            gpukern.radius_neighbors(given, 38, "cityblock", device=device, **options), expected
        )


def test_scipy_takes_the_result_with_its_zeros():
    X = np.array([[0.0], [0.0], [1.0], [9.0]])
    graph = sparse.csr_array(gpukern.radius_neighbors(X, 1), shape=(4, 4))
    assert graph.nnz == 6
    np.testing.assert_array_equal(graph.toarray()[:3, :3], distance.cdist(X[:3], X[:3]))


@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize("radius", [0.1, 0.3, 65504])
def test_distances_and_radius_are_compared_in_the_results_dtype(route, dtype, radius):
    X = radius * (1 + np.linspace(-9, 9, 301)[:, None] * np.finfo(dtype).eps.item())
    distances, _, _ = route.radius_neighbors(X, radius, queries=np.zeros((1, 1)), dtype=dtype)
    with np.errstate(over="ignore"):
        rounded = X.astype(np.float32).astype(dtype)
    np.testing.assert_array_equal(distances, rounded[rounded <= dtype(radius)], strict=True)


def test_callable():
    X = whole(seeded(), (30, 4), 0, 3, np.float64)
    by_callable = gpukern.radius_neighbors(X, 3, lambda u, v: abs(u - v).sum())
    assert_same(by_callable, gpukern.radius_neighbors(X, 3, "cityblock"))


@pytest.mark.parametrize(("rows", "queries"), [(4, 0), (0, 3), (1, None), (0, None), (4, None)])
def test_nothing_found(route, rows, queries):
    asking = None if queries is None else np.ones((queries, 4))
    distances, indices, indptr = route.radius_neighbors(np.eye(rows, 4), 1, queries=asking)
    assert distances.shape == indices.shape == (0,)
    np.testing.assert_array_equal(indptr, np.zeros(1 + (rows if queries is None else queries)))


def test_a_result_that_cannot_fit_says_how_far_it_got(monkeypatch):
    monkeypatch.setattr(radius_module, "SURELY_FITS", 0)
    monkeypatch.setattr(radius_module, "host_memory", lambda: 2**22)
    message = r"[\d,]{7} pairs .* first \d+ of 1,000 queries: lower the radius"
    with gpukern.config(memory_limit=2**20), pytest.raises(MemoryError, match=message):
        gpukern.radius_neighbors(np.zeros((1000, 2)), 1, device="cpu")


@pytest.mark.parametrize(
    ("radius", "error"),
    [
        (-1, ValueError),
        (np.nan, ValueError),
        ("1", TypeError),
        (None, TypeError),
        ([1], ValueError),
    ],
)
def test_refusals(radius, error):
    with pytest.raises(error, match="radius"):
        gpukern.radius_neighbors(np.eye(4), radius)
