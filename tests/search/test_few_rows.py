"""The nearest of a few rows for many queries, which takes no lists."""

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded, whole
from routes import ROUTES
from scipy.spatial import distance
from search_reference import assert_exact, check_kneighbors

import gpukern
from gpukern import _hooks


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(("rows", "k"), [(1, 1), (8, 1), (8, 8), (37, 3), (600, 2)])
def test_ties_go_to_the_lower_index(route, rows, k, dtype):
    queries = whole(seeded(), (701, 5), 0, 3, dtype)
    assert_exact(route, queries[:rows], k, None, queries=queries, dtype=dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "cosine", "dice"])
def test_infinity_comes_before_nan(route, metric, dtype):
    queries = seeded().uniform(0, 1, (300, 7)).astype(dtype)
    X = queries[:40].copy()
    X[0, 1], X[2, 1], queries[50, 0] = np.nan, np.inf if metric != "dice" else 0, np.nan
    for k in (1, len(X)):
        _, indices = check_kneighbors(route, X, k, metric, queries=queries, dtype=dtype)
        assert indices[50].tolist() == list(range(k))


@pytest.mark.parametrize("limit", [200_000, 4_000_000])
def test_in_bands_under_a_memory_limit(device, limit):
    queries = whole(seeded(), (30_000, 9), 0, 500, np.int16)
    matrix = abs(queries[:, None] - queries[:20]).sum(axis=2)
    for given in (queries, Sliceable(queries)):
        with gpukern.config(memory_limit=limit):
            found = gpukern.kneighbors(queries[:20], 1, "cityblock", queries=given, device=device)
        np.testing.assert_array_equal(found[0].ravel(), matrix.min(axis=1))
        np.testing.assert_array_equal(found[1].ravel(), matrix.argmin(axis=1))


def test_a_query_takes_less_memory_than_a_list_would(device):
    queries = gpukern.to_device(seeded().random((400_000, 4), np.float32), device=device)
    before = _hooks.memory_use(device).current
    with _hooks.force() as trace:
        gpukern.kneighbors(queries[:8], 1, queries=queries)
    assert trace.engines == {"thin" if device == "cuda" else "direct"}
    # Its results, and its 8 distances.
    assert _hooks.memory_use(device).peak - before <= len(queries) * (12 + 8 * 4 + 4)


ASSIGNED = 2**14  # The fewest queries that a GPU's screen assigns to rows, and its first band.


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize(("rows", "features", "k"), [(60, 8, 1), (130, 3, 2), (300, 5, 4)])
def test_assigned_ties_go_to_the_lower_index(rows, features, k):
    queries, route = (
        whole(seeded(), (ASSIGNED, features), 0, 3, np.float32),
        ROUTES["cuda-resident"],
    )
    matrix = distance.cdist(queries, queries[:rows], "sqeuclidean")
    distances, indices = route.kneighbors(queries[:rows], k, "sqeuclidean", queries=queries)
    assert route.engines == {"screen"}
    np.testing.assert_array_equal(indices, matrix.argsort(kind="stable")[:, :k])
    np.testing.assert_array_equal(distances, np.sort(matrix)[:, :k])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("metric", "features", "dtype", "options"),
    [
        ("euclidean", 72, np.float32, {}),
        ("euclidean", 7, np.float64, {"w": np.arange(7.0)}),
        ("correlation", 16, np.float32, {}),
        ("negative_dot", 9, np.float64, {}),
    ],
)
def test_assigning_extreme_rows_in_bands(metric, features, dtype, options):
    queries = seeded().normal(size=(ASSIGNED + 37, features)).astype(dtype)
    X, route = seeded(1).normal(size=(200, features)).astype(dtype), ROUTES["cuda-host"]
    X[0, 1], X[2, 1], X[3, 1], X[4:8] = np.nan, np.inf, 1e9, X[30] + 1e-6 * X[4:8]
    queries[50, 1], queries[51, 2], queries[52, 1], queries[53] = np.nan, 1e9, np.inf, X[5]
    with gpukern.config(memory_limit=2**21):
        _, indices = check_kneighbors(route, X, 1, metric, queries=queries, dtype=dtype, **options)
    assert route.engines == {"screen"}
    assert indices[50] == 0


@pytest.mark.gpu
def test_assigning_gives_up_where_most_rows_are_candidates():
    queries, route = seeded().normal(1e4, 1, (2 * ASSIGNED, 4)), ROUTES["cuda-resident"]
    check_kneighbors(route, seeded(1).normal(size=(70, 4)), 1, queries=queries)
    assert route.engines > {"screen"}
