"""Nearest neighbours: nearest first, ties to the lower index, NaN last."""

import numpy as np
import pytest
from distance_inputs import keywords, seeded, values, whole, with_gaps
from distance_reference import ALL_METRICS, WITH_MISSING
from search_reference import assert_exact, check_kneighbors, finishing, rows_for

import gpukern


def assert_same_order_as_a_stable_sort(route, X, k, queries=None):
    for engine in (None, "direct"):  # Either back end screens unless told otherwise.
        assert_exact(route.forcing(engine), X, k, None, queries=queries)


@pytest.mark.parametrize("metric", ALL_METRICS)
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


@pytest.mark.sanitize
@pytest.mark.parametrize("queries", [120, 250, 380])
def test_bands_that_start_within_a_panel(route, queries):
    """The limit leaves a band fewer queries than a panel, but has room to pack all of them."""
    X = seeded().normal(size=(456 + queries, 35))
    with gpukern.config(memory_limit=2**20):
        check_kneighbors(route.forcing("direct"), X[:456], 8, queries=X[456:])


def test_each_row_nearer_than_the_last(route):
    X = np.arange(20_000.0)[::-1, None]
    assert_same_order_as_a_stable_sort(route, X, 40, queries=np.array([[0.0], [1e4], [3e4]]))


@pytest.mark.parametrize("period", [1, 2, 3 * 7 * 17, 17 * 31])
def test_rows_that_a_sample_misrepresents(route, period):
    """Every few rows lie far off, or all are tied, so the first bound admits too many."""
    index = np.arange(30_000)
    far = (index % 3 == 0) | (index % 7 == 0) | (index % 17 == 0) | (index % 31 == 0)
    X = np.where(far, 10**5, -index // period if period > 1 else 0)[:, None]
    queries = np.array([[-(10**5)], [0], [10**5], [np.nan], [-50]])
    assert_same_order_as_a_stable_sort(route, X, 3, queries=queries)


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_many_rows_are_sampled_first(route, metric):
    rng = seeded(metric)
    X = values(rng, (6000, 9), metric)
    options = keywords(rng, metric, 9, weighted=metric in ("seuclidean", "mahalanobis"))
    for dtype in (np.float32, np.float64):
        check_kneighbors(
            route.forcing("direct"), X, 2, metric, queries=X[:40], dtype=dtype, **options
        )


def test_a_sample_keeps_its_mask_and_may_hold_the_query(route):
    X = with_gaps(seeded(), whole(seeded(1), (1500, 8), 0, 99), -1)
    expected = check_kneighbors(route, X, 1, "cityblock", missing=-1)
    masked = route.kneighbors(np.ma.masked_equal(X, -1), 1, "cityblock")
    np.testing.assert_array_equal(masked, expected)


@pytest.mark.sanitize
@pytest.mark.parametrize("k", [1500, 1600, 5000, 9000])
def test_long_lists(route, k):
    X = whole(seeded(), (9000, 2), 0, 50, np.float64)
    X[::9] = np.nan
    assert_same_order_as_a_stable_sort(route, X, k, queries=X[:5])


def test_a_list_larger_than_the_memory_limit(route):
    X = whole(seeded(), (140_000, 1), 0, 10**4, np.float64)
    with gpukern.config(memory_limit=2**21):
        assert_same_order_as_a_stable_sort(route, X, len(X), queries=X[:1])


def test_a_guard_that_gives_up_leaves_no_pair_listed_twice(route):
    X = seeded().normal(size=(1500, 300))
    X[:750] = 1e-9 * X[:750] + 1e3
    X[750:] -= 1e3
    queries = np.vstack([X, X, X[:1000]])[:: 1 if route.device == "cuda" else 100]
    check_kneighbors(route.forcing("gram"), X, 20, queries=queries)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_each_engine(route, engine, metric):
    X = rows_for(engine, metric)
    route = route.forcing(engine)
    for dtype in (np.float32, np.float64):
        check_kneighbors(route, X.astype(dtype), 12, metric, dtype=dtype)
        assert route.engines == finishing(route, metric, dtype)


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


@pytest.mark.parametrize("size", [1e19, 1e-24])
@pytest.mark.parametrize("count", [1, 9])
def test_squares_that_leave_float32(route, size, count):
    X = (size * np.array([[6, 8], [3, 4], [0, 0]])).astype(np.float32)
    options = {"queries": np.zeros((count, 2), np.float32), "dtype": np.float32}
    distances, indices = route.kneighbors(X, 3, **options)
    np.testing.assert_array_equal(indices, [[2, 1, 0]] * count)
    np.testing.assert_allclose(distances, [[0, 5 * size, 10 * size]] * count, rtol=1e-5)
    assert route.radius_neighbors(X, 6 * size, **options)[1].tolist() == [2, 1] * count


def test_a_long_sort_can_be_interrupted():
    """Reports come from the same polls that answer Ctrl-C."""

    def report(done, total):
        reports.append(done == total)
        if sum(reports) == 2:  # So all distances are there, and the call has not ended.
            raise KeyboardInterrupt

    X, reports = seeded().random((3_000_000, 1)), []
    with gpukern.config(memory_limit=2**32), pytest.raises(KeyboardInterrupt):
        gpukern.kneighbors(X, len(X), queries=X[:2], progress=report, device="cpu")


@pytest.mark.parametrize("k", [700, 1999])
def test_lists_longer_than_a_block(route, k):
    X = whole(seeded(), (2000, 3), 0, 30, np.float64)
    with gpukern.config(memory_limit=2**20):
        assert_exact(route.forcing("direct"), X, k, None, queries=X[:4])
