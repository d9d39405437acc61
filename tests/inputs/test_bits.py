"""Packed booleans give the result of the unpacked matrix, wherever they lie."""

import pickle
import tracemalloc

import numpy as np
import pytest
from distance_inputs import Sliceable, keywords, pick, seeded
from distance_reference import ALL_METRICS, BOOLEAN, check_matrix
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from search_reference import assert_exact

import gpukern

LAYOUTS = [
    np.ascontiguousarray,
    np.asfortranarray,
    lambda P: np.pad(P, ((1, 1), (1, 2)), constant_values=255)[1:-1, 1:-2],
    lambda P: P[::-1].copy()[::-1],
]


def booleans(rng, rows, features):
    return rng.random((rows, features)) < rng.uniform(0.1, 0.9, (rows, 1))


def packed(rng, route, X):
    """In either order and any layout, with stray bits after each row."""
    order = pick(rng, ["big", "little"])
    P = np.packbits(np.pad(X, ((0, 0), (0, 15)), constant_values=True), 1, order)
    P = pick(rng, LAYOUTS)(P[:, : -(-X.shape[1] // 8) + rng.integers(2)])
    if route.resident and P.strides[1] == 1:  # A view that starts at an odd byte.
        P = gpukern.to_device(np.pad(P, ((0, 0), (1, 2))), device=route.device)[:, 1:-2]
        return gpukern.bits(P, X.shape[1], order)
    return gpukern.bits(route._put(P), X.shape[1], order)


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_every_metric(route, metric):
    rng = seeded(metric)
    for columns in (False, True):
        features = 11 if metric == "mahalanobis" else pick(rng, [5, 64, 77, 300])
        X, Y = booleans(rng, 45, features), booleans(rng, pick(rng, [1, 3, 20]), features)
        X[0], X[1] = True, False
        options = keywords(rng, metric, features, weighted=rng.random() < 0.5)
        options["dtype"] = pick(rng, [np.float32, np.float64])
        B = packed(rng, route, X.T if columns else X)
        among = route.pdist(B, metric, columns=columns, square=True, **options)
        check_matrix(among, X, None, metric, options)
        for dtype in (None, bool, np.float32):
            other = Y.T if columns else Y
            other = other.astype(dtype) if dtype else packed(rng, route, other)
            between = route.cdist(other, B, metric, columns=columns, **options)
            check_matrix(between, Y, X, metric, options)


@pytest.mark.sanitize
@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize(
    ("engine", "metric"),
    [
        ("bits", "jaccard"),
        ("bits", "yule"),
        ("bits", "cosine"),
        ("bytes", "cityblock"),
        ("bytes", "sqeuclidean"),
        ("direct", "hamming"),
    ],
)
def test_each_engine(route, engine, metric, columns):
    rng, route = seeded(engine, metric), route.forcing(engine)
    for features in (200, 1100):
        X = booleans(rng, 141, features)
        Y = X[:50].astype(np.int8) * np.int8(-3 if engine == "bytes" else 1)
        B = packed(rng, route, X.T if columns else X)
        options = pick(rng, [{}, {"w": rng.integers(0, 2, features)}])
        result = route.pdist(B, metric, columns=columns, square=True, **options)
        check_matrix(result, X, None, metric, options)
        assert route.engines == {engine}
        result = route.cdist(B, Y.T if columns else Y, metric, columns=columns, **options)
        check_matrix(result, X, Y, metric, options)


class Packing:
    """A route that packs the rows of each search, and leaves its queries as they are."""

    def __init__(self, rng, route, columns):
        self.rng, self.route, self.columns = rng, route, columns

    def __getattr__(self, name):
        def search(X, *args, queries):
            turn = np.transpose if self.columns else np.asarray
            B = packed(self.rng, self.route, turn(X))
            queries = None if queries is None else turn(queries)
            return getattr(self.route, name)(B, *args, queries=queries, columns=self.columns)

        return search


@pytest.mark.sanitize
@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("engine", ["screen", "bits"])
def test_searches(route, engine, columns):
    rng, route = seeded(engine), route.forcing(engine)
    X = booleans(rng, 1500, 101)
    for metric, radius in [("jaccard", 0.3), ("cityblock", 25), ("negative_dot", -70)]:
        for queries in (X[:40], X[:2], X[:9].astype(np.int16)):
            assert_exact(Packing(rng, route, columns), X, 1, radius, metric, queries)
            assert route.engines == {engine}
        assert_exact(Packing(rng, route, columns), X[:200], 5, radius, metric)


@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("metric", ["jaccard", "correlation", "seuclidean"])
def test_blocks_that_start_inside_a_byte(route, metric, columns):
    rng = seeded(metric)
    X = booleans(rng, 150, 3001)
    B = packed(rng, route, X.T if columns else X)
    with gpukern.config(memory_limit=250_000):
        result = route.pdist(B, metric, columns=columns, square=True)
    check_matrix(result, X, None, metric, {})


def test_a_value_that_is_missing(route):
    X = booleans(rng := seeded(), 20, 70)
    result = route.cdist(packed(rng, route, X), X * 2.0, "cityblock", missing=0)
    check_matrix(result, X, X * 2.0, "cityblock", {"missing": 0})


def test_they_are_never_unpacked():
    B = gpukern.bits(seeded().integers(0, 256, (40, 50_000), np.uint8))
    tracemalloc.start()
    try:
        gpukern.kneighbors(B, 1, "jaccard", device="cpu")
        gpukern.pdist(B[:20], "hamming", device="cpu")
        assert tracemalloc.get_traced_memory()[1] < B.packed.nbytes / 4
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("order", ["big", "little"])
@pytest.mark.parametrize("count", [None, 0, 13, 24, -3, -24])
@pytest.mark.parametrize("place", [np.asarray, gpukern.to_device, Sliceable])
def test_it_is_the_array_that_numpy_unpacks(count, order, place):
    P = seeded().integers(0, 256, (6, 3), np.uint8)
    X = np.unpackbits(P, 1, bitorder=order)[:, :count].astype(bool)
    B = pickle.loads(pickle.dumps(gpukern.bits(place(P), count, order)))
    assert (B.shape, B.dtype, len(B)) == (X.shape, bool, 6)
    assert_array_equal(np.asarray(B), X, strict=True)
    for key in [2, -1, np.s_[1:4], np.s_[::-2], np.s_[1:, 3:11], np.s_[:, ::2], np.s_[2, 9:1]]:
        assert_array_equal(np.asarray(B[key]), X[key], strict=True)
    assert type(B[1:4]) is type(B)
    assert_array_equal(gpukern.pdist(B[1:], "cityblock"), gpukern.pdist(X[1:], "cityblock"))


def test_rows_are_chosen_by_a_list_or_a_mask():
    X = booleans(seeded(), 5, 16)
    B = gpukern.bits(np.packbits(X, 1))
    for key in ([3, 0], X[:, 0]):
        assert_array_equal(B[key].packed, np.packbits(X[key], 1))
    for key in [(3, 9), ([0, 4], [9, 1]), (2, [1, 15]), None, np.s_[None, 1:3]]:
        assert_array_equal(B[key], X[key], strict=True)


def test_results_live_where_the_bytes_do(device):
    B = gpukern.bits(gpukern.to_device(np.uint8([[1], [3]]), device=device))
    result = gpukern.pdist(B, "jaccard")
    assert (result.device.partition(":")[0], result[0]) == (device, 0.5)


@pytest.mark.gpu
def test_a_tensor_gives_a_tensor():
    torch = pytest.importorskip("torch")
    B = gpukern.bits(torch.tensor([[0], [1], [3]], dtype=torch.uint8, device="cuda"))
    assert gpukern.pdist(B[1:], "jaccard").cpu().tolist() == [0.5]


def test_out_may_be_the_memory_of_the_bytes():
    out = np.zeros((16, 16))
    P = out.view(np.uint8)
    P[...] = seeded().integers(0, 256, P.shape)
    X = np.unpackbits(P, 1)
    gpukern.pdist(gpukern.bits(P), "hamming", square=True, out=out)
    check_matrix(out, X, None, "hamming", {})


@pytest.mark.parametrize("metric", [BOOLEAN[0], "hamming"])
def test_linkage_and_dask(metric):
    X = booleans(seeded(), 30, 999)
    B = gpukern.bits(np.packbits(X, 1), 999)
    assert_allclose(gpukern.linkage(B, "average", metric), hierarchy.linkage(X, "average", metric))
    dask = pytest.importorskip("dask")
    from gpukern.dask import pdist

    with dask.config.set({"array.chunk-size": "10kB"}):
        lazy = pdist(B, metric, square=True)
    check_matrix(lazy.compute(), X, None, metric, {})


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ([np.ones((2, 8), bool)], TypeError, "dtype uint8, not bool: pack booleans"),
        ([np.ones((2, 8), np.uint64)], TypeError, "not uint64.*view wider words"),
        ([np.ones(8, np.uint8)], ValueError, r"2-dimensional, but its shape is \(8,\)"),
        ([np.ones((2, 2), np.uint8), 17], ValueError, "count is 17.*only 16 bits"),
        ([np.ones((2, 2), np.uint8), -17], ValueError, "count is -17"),
        ([np.ones((2, 2), np.uint8), 1.5], TypeError, "count"),
        ([np.ones((2, 2), np.uint8), None, "lsb"], ValueError, "bitorder must be"),
        ([np.ma.masked_all((2, 2), np.uint8)], TypeError, "masked"),
    ],
)
def test_refusals(arguments, error, message):
    with pytest.raises(error, match=message):
        gpukern.bits(*arguments)
