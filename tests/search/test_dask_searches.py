"""Lazy searches, which merge the neighbours that each chunk holds."""

from importlib import import_module

import numpy as np
import pytest
from distance_inputs import keywords, seeded, values, whole, with_gaps
from distance_reference import ALL_METRICS
from search_reference import assert_exact, check_kneighbors, check_radius, radius_for

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
lazy = import_module("gpukern.dask")


class Chunked:
    engines = "Dask"

    def __init__(self, chunks):
        self.chunks = chunks

    def kneighbors(self, X, k, metric, queries=None, **options):
        queries = None if queries is None else da.from_array(queries, (4, 3))
        found = lazy.kneighbors(
            da.from_array(X, self.chunks), k, metric, queries=queries, **options
        )
        results = dask.compute(*found, scheduler="sync")
        assert [(x.shape, x.dtype) for x in results] == [(x.shape, x.dtype) for x in found]
        return results

    def radius_neighbors(self, X, radius, metric, queries=None, **options):
        queries = None if queries is None else da.from_array(queries, (4, 3))
        X = da.from_array(X, self.chunks)
        found = lazy.radius_neighbors(X, radius, metric, queries=queries, **options)
        results = dask.compute(*found, scheduler="sync")
        assert [x.dtype for x in results] == [x.dtype for x in found]
        return results


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_every_metric(metric):
    rng = seeded(metric)
    X = values(rng, (40, 5), metric)
    check_kneighbors(Chunked((9, -1)), X, 12, metric, **keywords(rng, metric, 5))
    options = keywords(rng, metric, 5, weighted=True)
    check_kneighbors(Chunked((9, 2)), X, 3, metric, queries=X[:6], dtype=np.float32, **options)
    check_radius(Chunked((14, 2)), X, radius_for(X, None, metric, options, 5), metric, **options)


@pytest.mark.parametrize("k", [1, 7, 29])
@pytest.mark.parametrize("rows", [30, 3, (1, 0, 20, 1, 8)])
def test_ties_and_nan_across_chunks(k, rows):
    X = with_gaps(seeded(), whole(seeded(), (30, 3), 0, 2, np.float64), np.nan, 0.1)
    assert_exact(Chunked((rows, -1)), X, k, k // 7)
    assert_exact(Chunked((rows, -1)), X, k + 1, np.arange(9) % 4, queries=X[:9])
    assert_exact(Chunked((rows, -1)), X, k, None, missing=np.nan, rescale=False)


@pytest.mark.parametrize("rows", [30, 4, (1, 0, 20, 1, 8)])
@pytest.mark.parametrize("groups", [np.arange(30) // 11, np.array(list("aab" * 10))])
def test_groups_that_leave_a_chunk_too_few_rows(rows, groups):
    X = with_gaps(seeded(), whole(seeded(), (30, 3), 0, 2, np.float64), np.nan, 0.2)
    assert_exact(Chunked((rows, -1)), X, 10, 2, groups=groups)
    assert_exact(Chunked((rows, -1)), X, 3, np.arange(30) % 3, groups=groups)
    assert_exact(Chunked((rows, -1)), X, 10, 2, queries=X[:9], groups=(groups[-9:], groups))


@pytest.mark.parametrize(("rows", "queries"), [(0, None), (0, 3), (3, 0)])
def test_a_radius_without_rows_or_queries(rows, queries):
    given = None if queries is None else np.ones((queries, 3))
    distances, indices, indptr = Chunked(2).radius_neighbors(
        np.ones((rows, 3)), 1, "cityblock", given
    )
    assert distances.shape == indices.shape == (0,)
    assert indptr.tolist() == [0] * (1 + (queries or 0))


def test_columns_and_a_callable():
    X = whole(seeded(), (20, 4), 0, 3, np.float64)
    found = Chunked(6).kneighbors(X.T, 4, lambda u, v: abs(u - v).sum(), columns=True)
    np.testing.assert_array_equal(found, Chunked(-1).kneighbors(X, 4, "cityblock"))


@pytest.mark.parametrize(
    ("k", "options", "error", "cause"),
    [
        (4, {}, ValueError, "3 rows"),
        (1.5, {}, TypeError, "integer"),
        (1, {"queries": np.eye(3)}, ValueError, "queries and X must have the same number"),
        (2, {"groups": [0, 0, 0, 1]}, ValueError, "outside its group"),
        (1, {"progress": True}, TypeError, "lazy"),
    ],
)
def test_wrong_arguments_are_refused_while_the_graph_is_built(k, options, error, cause):
    with pytest.raises(error, match=cause):
        lazy.kneighbors(da.eye(4, chunks=2), k, **options)
