"""A few small, ragged calls that between them reach every distance kernel, for the sanitizers."""

import numpy as np
import pytest
from distance_inputs import DTYPES, keywords, seeded, values, whole, with_gaps
from distance_reference import ALL_METRICS, WITH_MISSING, check_cdist, check_pdist
from routes import Route
from search_reference import check_kneighbors

import gpukern

pytestmark = pytest.mark.sanitize


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_each_metric(route, metric):
    rng = seeded(metric)
    X = values(rng, (67, 19), metric)
    check_pdist(route, X, metric, **keywords(rng, metric, 19))
    check_cdist(route, X[:5], X, metric, **keywords(rng, metric, 19, weighted=True))
    if metric in WITH_MISSING:
        check_pdist(route, with_gaps(rng, X, np.nan), metric, missing=np.nan)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("metric", "options"),
    [(metric, {}) for metric in ("cityblock", "hamming", "canberra", "braycurtis", "dice")]
    + [("minkowski", {"p": p}) for p in (3, 4, 7, 1.7)],
    ids=str,
)
def test_each_step_in_a_packed_tile(device, metric, options, dtype):
    """A GPU has a kernel for each step, with and without weights and gaps."""
    rng, route = seeded(metric), Route(device, engine="direct")
    X = values(rng, (9, 1301), metric, dtype)
    for weights in [{}, {"w": rng.uniform(0.1, 3, X.shape[1])}]:
        given = {"dtype": dtype, **options, **weights}
        check_pdist(route, X, metric, **given)
        if metric in WITH_MISSING:
            check_pdist(route, with_gaps(rng, X, np.nan), metric, missing=np.nan, **given)
        assert route.engines == {"direct"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean", "cosine"])
def test_each_engine(route, engine, metric, dtype):
    rng, route = seeded(metric), route.forcing(engine)
    for shape in [(131, 37), (5, 4099)]:  # Several tiles; one tile, with the features split.
        X = rng.normal(size=shape) if engine in ("direct", "gram") else whole(rng, shape, 0, 2)
        X[-1] = X[0]
        check_pdist(route, X.astype(dtype), metric, dtype=dtype, square=dtype is np.float32)
        check_cdist(route, X[:3], np.asfortranarray(X), metric, dtype=dtype)


@pytest.mark.parametrize("engine", ["bits", "bytes"])
@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean", "hamming"])
def test_missing_calls(route, engine, metric):
    X = with_gaps(seeded(), whole(seeded(1), (67, 259), 0, 2), -1)
    check_pdist(route.forcing(engine), X, metric, missing=-1)


@pytest.mark.parametrize("engine", ["direct", "bits", "bytes"])
def test_packing_each_dtype(route, engine):
    for number, dtype in enumerate(DTYPES):
        X = whole(seeded(), (9, 67), 0, 1, dtype).copy("CF"[number % 2])
        check_pdist(route.forcing(engine), X, "cityblock")
    check_pdist(route.forcing(engine), X, "jaccard")


@pytest.mark.parametrize(("engine", "metric"), [("bits", "cityblock"), ("bytes", "sqeuclidean")])
def test_packing_bytes_that_lie_by_feature(route, engine, metric):
    """Four samples are read as one word, wherever it falls. The other side lies by sample."""
    rng, route = seeded(metric), route.forcing(engine)
    for samples, low in [(4, 0), (12, -3), (13, 0), (38, 5), (39, 0), (132, 0)]:
        G = whole(rng, (67, samples), low, low + 3, np.int8)
        check_cdist(route, G.T[:5].copy(), G.T, metric)
        check_pdist(route, low + 1 < G, metric, columns=True)
        assert route.engines == {engine}
        check_pdist(route, with_gaps(rng, G, -128), metric, columns=True, missing=-128)


def test_blocks(route):
    with gpukern.config(memory_limit=2**20):
        check_pdist(route, seeded().normal(size=(400, 3)))
        check_pdist(route, seeded().normal(size=(5, 30_000)))


@pytest.mark.parametrize("k", [3, 70])
def test_neighbours(route, k):
    for dtype in (np.float32, np.float64):
        check_kneighbors(route, seeded().normal(size=(131, 5)).astype(dtype), k, dtype=dtype)


@pytest.mark.parametrize("limit", [None, 400_000])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "jensenshannon", "braycurtis"])
def test_long_rows_are_measured_alike_in_any_layout(route, metric, limit):
    X = seeded(metric).random((37, 12_301)) + 0.5
    with gpukern.config(memory_limit=limit):
        result = check_cdist(route, np.asfortranarray(X[-3:]), X, metric)
    assert not np.diagonal(result[:, -3:]).any()
