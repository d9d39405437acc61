"""Unusual but legal arguments of the distance functions, and a few that only look legal."""

import numpy as np
import pytest
from distance_inputs import Sliceable, keywords, seeded, values
from distance_reference import METRICS, check_cdist
from numpy.testing import assert_allclose, assert_array_equal
from routes import Route
from scipy.spatial import distance

import gpukern


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
def test_one_array_on_both_sides_is_stacked_for_the_estimate(route, metric):
    X = seeded().normal(size=(9, 3))
    placed = route._put(X)
    expected = distance.cdist(X, X, metric)
    assert_allclose(route.cdist(placed, placed, metric), expected, rtol=1e-11)
    nearest, _ = route.kneighbors(placed, 2, metric, queries=None)
    assert_allclose(nearest, np.sort(distance.squareform(distance.pdist(X, metric)))[:, 1:3])


@pytest.mark.parametrize("metric", METRICS)
def test_one_row_against_many(route, metric):
    rng = seeded(metric)
    for features in (3, 9, 40):
        X = values(rng, (700, features), metric)
        options = keywords(rng, metric, features, weighted=features == 9)
        check_cdist(route, X[:1], X, metric, **options)
        check_cdist(route, X, X[:1], metric, **options)


def test_rows_too_long_to_normalise_at_once(device):
    X = seeded().integers(0, 100, (2, 1024), np.int8)
    result = gpukern.pdist(np.tile(X, 5000), "correlation", device=device)
    assert_allclose(result, distance.pdist(X, "correlation"), 0, 1e-12)


def test_queries_that_are_the_rows_find_themselves(device):
    X = seeded().normal(size=(9, 3))
    assert_array_equal(gpukern.kneighbors(X, 1, queries=X, device=device)[1].ravel(), range(9))


@pytest.mark.parametrize("metric", ["euclidean", "correlation", "seuclidean"])
def test_the_square_of_no_rows(route, metric):
    out = np.full((1, 1), np.nan)
    _, counts = route.pdist(np.empty((0, 3)), metric, square=True, out=out, return_counts=True)
    assert out.tolist() == counts.tolist() == [[0]]


@pytest.mark.parametrize("rows", [0, 1, 4])
def test_a_function_fills_squares_and_counts(rows):
    X = seeded().normal(size=(rows, 3))
    out = np.full((max(rows, 1),) * 2, np.nan)
    _, counts = gpukern.pdist(X, distance.cityblock, square=True, out=out, return_counts=True)
    assert_allclose(out, distance.squareform(distance.pdist(X, "cityblock")))
    assert_array_equal(counts, 3 - 3 * np.eye(len(out)))


@pytest.mark.filterwarnings("ignore:invalid value")
@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float32])
@pytest.mark.parametrize("metric", METRICS)
def test_scipys_own_functions_get_converted_rows(metric, dtype):
    X = (seeded().integers(0, 3, (12, 5)) * 100 + np.tile(np.eye(4, 5), (3, 1))).astype(dtype)
    function = getattr(distance, metric)
    assert_allclose(gpukern.pdist(X, function), distance.pdist(X, function), 1e-11, 1e-14)
    assert_allclose(gpukern.cdist(X, X, function), distance.cdist(X, X, function), 1e-11, 1e-14)


def test_a_function_compares_objects_and_stored_rows():
    words = np.array([["a", "b"], ["a", "c"], ["d", "e"]], object)
    for X in (words, Sliceable(words)):
        assert gpukern.pdist(X, lambda u, v: sum(u != v), out=np.empty(3)).tolist() == [1, 2, 2]


def test_the_bar_of_a_function_that_raises_is_closed_unfilled(capsys):
    def function(u, v):
        return 1 / (3 - int(u[0]))

    with pytest.raises(ZeroDivisionError):
        gpukern.cdist(np.arange(4)[:, None], [[0]], function, progress=True)
    shown = capsys.readouterr().err
    assert "75%" in shown
    assert "100%" not in shown
    assert shown.endswith("\n")


def test_out_may_overlap_the_mask_or_the_weights(device):
    rng = seeded()
    X, hidden = rng.normal(size=(400, 30)), rng.random((400, 30)) < 0.2
    w = rng.uniform(1, 2, 30)
    expected = gpukern.pdist(np.ma.array(X, mask=hidden), w=w, device=device)
    out = np.zeros_like(expected)
    mask = out.view(bool)[: X.size].reshape(X.shape)
    mask[...], out[-30:] = hidden, w
    masked = np.ma.array(X, mask=mask, copy=False)
    assert np.shares_memory(masked.mask, out)
    with gpukern.config(memory_limit=2**20):
        gpukern.pdist(masked, w=out[-30:], out=out, device=device)
    assert_allclose(out, expected, rtol=1e-12)


@pytest.mark.gpu
@pytest.mark.parametrize(("source", "target"), [("cpu", "cuda"), ("cuda", "cpu")])
def test_counts_and_out_on_different_devices(source, target):
    X = seeded().integers(-1, 3, (700, 9))
    expected = gpukern.pdist(X, missing=-1, square=True, return_counts=True, device="cpu")
    options = {"out": gpukern.DeviceArray((700, 700), device=target), "return_counts": True}
    with gpukern.config(memory_limit=2**20):
        results = gpukern.pdist(
            gpukern.to_device(X, device=source), missing=-1, square=True, **options
        )
    for result, wanted in zip(results, expected, strict=True):
        assert_allclose(np.asarray(result), wanted, rtol=1e-12)


def test_a_masked_out_is_refused():
    with pytest.raises(TypeError, match="out is a masked array"):
        gpukern.pdist(np.eye(3), out=np.ma.masked_all(3))


@pytest.mark.parametrize(
    "library", ["gpukern", *(pytest.param(x, marks=pytest.mark.gpu) for x in ("torch", "cupy"))]
)
def test_keywords_may_be_device_arrays(library):
    module = pytest.importorskip(library)
    rng = seeded()
    X, w = rng.normal(size=(20, 4)), rng.uniform(1, 2, 4)
    for metric, name, value in [
        ("cosine", "w", w),
        ("seuclidean", "V", w),
        ("mahalanobis", "VI", np.diag(w)),
    ]:
        if library == "torch":
            placed = module.as_tensor(value, device="cuda")
        else:
            placed = module.asarray(value) if library == "cupy" else module.to_device(value)
        expected = distance.pdist(X, metric, **{name: value})
        assert_allclose(gpukern.pdist(X, metric, **{name: placed}), expected, 1e-11)


def test_column_names_are_not_taken_for_attributes():
    X = seeded().normal(size=(5, 4))
    frame = pytest.importorskip("pandas").DataFrame(X, columns=["nnz", "mask", "chunks", "dtype"])
    assert_allclose(gpukern.pdist(frame), distance.pdist(X))
    assert_allclose(gpukern.pdist(frame, columns=True), distance.pdist(X.T))


@pytest.mark.parametrize("shape", [(np.nan, 3), (2**62, 2**62), (-1, 3), None])
def test_a_store_of_no_usable_shape_is_refused(shape):
    store = Sliceable(np.eye(3))
    store.shape = shape
    with pytest.raises(ValueError, match="X has an unknown or impossible shape"):
        gpukern.pdist(store)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [bool, np.int8, np.uint64, np.half, float, complex])
def test_squareform_of_device_arrays(device, dtype):
    condensed = seeded().integers(0, 100, 70 * 69 // 2).astype(dtype)
    square = gpukern.squareform(gpukern.to_device(condensed, device=device))
    assert square.device.startswith(device)
    assert_array_equal(np.asarray(square), distance.squareform(condensed), strict=True)
    assert_array_equal(np.asarray(gpukern.squareform(square.T)), condensed, strict=True)
    square[69, 68] = not condensed[-1]
    with pytest.raises(ValueError, match="symmetric"):
        gpukern.squareform(square)


@pytest.mark.sanitize
@pytest.mark.parametrize("features", [1, 3, 70, 40_000])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_cosines_of_a_query_or_two(route, dtype, features):
    """The CPU takes these in one pass, without scaling the rows."""
    X = seeded().normal(size=(37, features)).astype(dtype)
    X[2], X[3], X[4], X[5] = X[0], -X[0], 0, X[1] * 1e30
    X[6, 0], X[7, -1] = np.inf, np.nan
    with gpukern.config(memory_limit=2**21):
        for queries in (X[:1], X[:2], X[4:5], X[6:7]):
            check_cdist(route, queries, X, "cosine", dtype=dtype)
            check_cdist(route, np.asfortranarray(X), queries, "cosine", dtype=dtype)
        assert route.cdist(X[:1], X, "cosine", dtype=dtype)[0, 2] == 0


@pytest.mark.parametrize("features", [7, 300, 9000, 300_000])
def test_weighted_constant_rows_have_no_correlation(route, features):
    rng = seeded(features)
    X, w = np.repeat(rng.normal(size=(12, 1)), features, axis=1), rng.uniform(2, 100, features)
    assert np.isnan(route.cdist(rng.normal(size=(1, features)), X, "correlation", w=w)).all()


@pytest.mark.parametrize("kind", ["fractions", "one far row", "whole"])
@pytest.mark.parametrize("metric", ["cosine", "correlation", "jensenshannon", "braycurtis"])
def test_the_totals_of_many_rows_are_shared_among_threads(route, metric, kind):
    X = seeded(metric).random((40_000, 9)) + 0.1
    X = np.ceil(9 * X) if kind == "whole" else X
    X[-1] += 1e9 * (kind == "one far row")
    with gpukern.config(threads=3):
        check_cdist(route.forcing("bytes" if kind == "whole" else None), X[:3], X, metric)


@pytest.mark.gpu
def test_long_rows_are_measured_in_batches_under_a_limit():
    """Each row has a mean of its own, far from zero, so it is measured again about that."""
    X = seeded().random((60, 2**18)) + 100 * np.arange(1, 61)[:, None]
    route = Route("cuda", resident=True)
    with gpukern.config(memory_limit=400_000):
        result = route.cdist(X[:2], X, "correlation")
    assert_allclose(result, distance.cdist(X[:2], X, "correlation"), 0, 1e-12)
