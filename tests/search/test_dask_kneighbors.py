"""Lazy searches, which merge the neighbours that each chunk holds."""

from importlib import import_module

import numpy as np
import pytest
from distance_inputs import keywords, seeded, values, whole, with_gaps
from distance_reference import METRICS
from search_reference import assert_exact, check_kneighbors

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


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(metric):
    rng = seeded(metric)
    X = values(rng, (40, 5), metric)
    check_kneighbors(Chunked((9, -1)), X, 12, metric, **keywords(rng, metric, 5))
    options = keywords(rng, metric, 5, weighted=True)
    check_kneighbors(Chunked((9, 2)), X, 3, metric, queries=X[:6], dtype=np.float32, **options)


@pytest.mark.parametrize("k", [1, 7, 29])
@pytest.mark.parametrize("rows", [30, 3, (1, 0, 20, 1, 8)])
def test_ties_and_nan_across_chunks(k, rows):
    X = with_gaps(seeded(), whole(seeded(), (30, 3), 0, 2, np.float64), np.nan, 0.1)
    assert_exact(Chunked((rows, -1)), X, k, None)
    assert_exact(Chunked((rows, -1)), X, k + 1, None, queries=X[:9])
    assert_exact(Chunked((rows, -1)), X, k, None, missing=np.nan, rescale=False)


def test_columns_and_a_callable():
    X = whole(seeded(), (20, 4), 0, 3, np.float64)
    found = Chunked(6).kneighbors(X.T, 4, lambda u, v: abs(u - v).sum(), columns=True)
    np.testing.assert_array_equal(found, Chunked(-1).kneighbors(X, 4, "cityblock"))


@pytest.mark.parametrize(
    ("k", "options", "error", "cause"),
    [
        (4, {}, ValueError, "3 rows"),
        (1.5, {}, TypeError, "integer"),
        (1, {"queries": np.eye(3)}, ValueError, "features"),
        (1, {"progress": True}, TypeError, "lazy"),
    ],
)
def test_wrong_arguments_are_refused_while_the_graph_is_built(k, options, error, cause):
    with pytest.raises(error, match=cause):
        lazy.kneighbors(da.eye(4, chunks=2), k, **options)
