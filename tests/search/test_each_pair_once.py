"""Among a set's own rows, the engines compute each pair once, and it serves both of its rows."""

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded, whole, with_gaps
from routes import Route
from search_reference import assert_exact, check_kneighbors, check_radius, radius_for

import gpukern
from gpukern import _hooks

LIMIT = 2**25  # It cuts 1,500 rows into several bands, and leaves room for all their lists.


def share_computed(search, X):
    """Of all the ordered pairs, with samples and repeats."""
    with _hooks.force() as trace:
        search()
    return trace.terms / (len(X) * X.size)


def lattice(rows=1500):
    return whole(seeded(), (rows, 6), 0, 6, np.float64)


def crowded(where):
    X = lattice()
    X[where] = 3
    return X


@pytest.mark.parametrize("limit", [None, LIMIT])
def test_each_engine_does_half_the_work(device, engine, limit):
    X = seeded().normal(size=(1200, 70)) if engine == "gram" else whole(seeded(), (1200, 70), 0, 2)
    route, options = Route(device, engine=engine), {"dtype": np.float32}
    radius = radius_for(X, None, "sqeuclidean", {}, 1)
    with gpukern.config(memory_limit=limit):
        for check, size in [(check_kneighbors, 3), (check_radius, radius)]:
            with _hooks.force() as trace:
                check(route, X, size, "sqeuclidean", **options)
            assert route.engines == {engine}
            assert 0.49 < trace.terms / (len(X) * X.size) < 0.9 - 0.39 * (check is check_radius)


def test_a_sample_adds_little_to_many_rows(device):
    X, route = seeded().random((6000, 40), np.float32), Route(device, engine="direct")
    assert share_computed(lambda: route.kneighbors(X, 2, "chebyshev"), X) < 0.6


@pytest.mark.sanitize
@pytest.mark.parametrize("limit", [None, LIMIT])
@pytest.mark.parametrize(
    "X",
    [
        pytest.param(lattice(), id="many ties"),
        pytest.param(crowded(np.s_[:]), id="all equal"),
        pytest.param(crowded(np.s_[700:]), id="the last are equal"),
        pytest.param(crowded(np.s_[1::2]), id="half are equal"),
        pytest.param(np.arange(1500.0)[:, None] + np.zeros(20), id="sorted"),
    ],
)
def test_ties_and_overflows_change_no_result(device, X, limit):
    route = Route(device, engine="direct")
    with gpukern.config(memory_limit=limit):
        assert_exact(route, X, 2, 2)
    assert route.engines == {"direct"}


def test_rows_that_each_sample_misses_overflow_the_lists_of_columns(device):
    index = np.arange(2500)
    sampled = (index % 3 == 0) | (index % 7 == 0) | (index % 17 == 0)
    X = np.where(sampled, 10**6 * (index + 1), index)[:, None] + np.zeros(8)
    route = Route(device, engine="direct")
    assert share_computed(lambda: assert_exact(route, X, 1, None), X) > 1  # Blocks were repeated.


@pytest.mark.sanitize
@pytest.mark.parametrize(
    "metric", ["cityblock", "euclidean", "chebyshev", "hamming", "cosine", "correlation"]
)
@pytest.mark.parametrize("engine", ["direct", "bits"])
def test_gaps(device, engine, metric):
    G = with_gaps(seeded(), whole(seeded(1), (200, 40), 0, 2), -1, 0.2)
    route, w = Route(device, engine=engine), np.arange(40) % 5 > 0
    radius = radius_for(G, None, metric, {"missing": -1}, 5)
    check_kneighbors(route, G, 2, metric, missing=-1, dtype=np.float32)
    check_kneighbors(route, G, 2, metric, missing=-1, rescale=False, w=w)
    check_radius(route, G, radius, metric, missing=-1, min_shared=24)


@pytest.mark.parametrize("scale", [1e-24, 1e19])
def test_sums_with_gaps_that_leave_float32_are_not_ruled_out(device, scale):
    X = with_gaps(seeded(), (scale * seeded(1).normal(size=(700, 12))).astype(np.float32), np.nan)
    check_kneighbors(Route(device, engine="direct"), X, 2, missing=np.nan, dtype=np.float32)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_equal_rows_on_either_side_of_a_query_tie(device, metric, dtype):
    X = np.tile(seeded().normal(size=(200, 16)).astype(dtype), (3, 1))
    distances, indices = Route(device, engine="direct").kneighbors(X, 5, metric, dtype=dtype)
    np.testing.assert_array_equal(indices[:, 2:], indices[:, 2:3] + np.array([0, 200, 400]))
    assert (distances[:, 2:] == distances[:, 2:3]).all()


def test_a_store_is_read_for_one_triangle(device):
    class Counted(Sliceable):
        read = 0

        def __getitem__(self, index):
            Counted.read += self.data[index].size
            return super().__getitem__(index)

    X, reads = seeded().random((2000, 400)), []
    for queries in (None, Counted(X)):
        Counted.read = 0
        with gpukern.config(memory_limit=2**23):
            gpukern.radius_neighbors(Counted(X), 0.5, "chebyshev", queries=queries, device=device)
        reads.append(Counted.read)
    assert reads[0] < 0.7 * reads[1]


@pytest.mark.sanitize
@pytest.mark.parametrize("hub", [0, 1234, 2999])
def test_only_a_row_that_overflows_its_list_is_searched_again(device, hub):
    X = 10.0 * np.arange(1, 3001)[:, None] + np.zeros(100)
    X[1::30], X[hub] = np.eye(100), 0
    route, before = Route(device, engine="direct"), _hooks.memory_use(device).current
    with gpukern.config(memory_limit=2**23):
        assert 0.5 < share_computed(lambda: route.radius_neighbors(X, 1, "cityblock"), X) < 0.6
        assert _hooks.memory_use(device).peak - before <= 2**23
        assert_exact(route, X, None, 1)


@pytest.mark.parametrize(("limit", "most"), [(2**20, np.inf), (2**26, 0.9)])
def test_lists_for_all_rows_keep_to_the_limit(device, limit, most):
    X, route = seeded().random((3000, 20)), Route(device, engine="direct")
    for search, size in [(route.kneighbors, 2), (route.radius_neighbors, 0.3)]:
        expected = search(X, size, "chebyshev")
        before = _hooks.memory_use(device).current
        with gpukern.config(memory_limit=limit), _hooks.force() as trace:
            found = search(X, size, "chebyshev")
        assert _hooks.memory_use(device).peak - before <= limit
        assert (1 if most > 1 else 0.49) <= trace.terms / (len(X) * X.size) < most
        for actual, wanted in zip(found, expected, strict=True):
            np.testing.assert_array_equal(actual, wanted)
