"""Where results go and what type they have: out, dtype, columns, square and device arrays."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from distance_inputs import LAYOUTS, read_only, seeded, values
from distance_reference import ALL_METRICS, check_cdist, check_pdist
from scipy.spatial import distance

import gpukern
from gpukern import _hooks

X = seeded().integers(0, 100, (70, 33)).astype(np.float64)
CITYBLOCK = distance.pdist(X, "cityblock")


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_out_is_filled_and_nothing_around_it(route, dtype):
    for shape, check in [
        ((2415,), lambda out: check_pdist(route, X, out=out)),
        ((70, 70), lambda out: check_pdist(route, X, square=True, out=out)),
        ((70, 9), lambda out: check_cdist(route, X, X[:9], out=out)),
    ]:
        memory = np.full(np.prod(shape) + 66, -7, dtype)
        out = memory[33:-33].reshape(shape)
        np.testing.assert_array_equal(out, check(out), strict=True)
        assert (memory[:33] == -7).all()
        assert (memory[-33:] == -7).all()


@pytest.mark.parametrize("layout", ["byte-swapped", "unaligned"])
def test_awkward_out(device, layout):
    out = LAYOUTS[layout](np.full(2415, np.nan))
    assert gpukern.pdist(X, "cityblock", out=out, device=device) is out
    np.testing.assert_array_equal(out, CITYBLOCK)


@pytest.mark.parametrize("input_on_device", [False, True])
def test_out_may_live_elsewhere(device, input_on_device):
    data, out = X, np.full(2415, np.nan)
    if input_on_device:
        data = gpukern.to_device(data, device=device)
    else:
        out = gpukern.to_device(out, device=device)
    assert gpukern.pdist(data, "cityblock", out=out) is out
    np.testing.assert_array_equal(np.asarray(out), CITYBLOCK)
    distances, counts = gpukern.pdist(data, "cityblock", out=out, missing=-1, return_counts=True)
    assert distances is out
    assert type(counts) is type(data)
    np.testing.assert_array_equal(np.asarray(out), CITYBLOCK)
    np.testing.assert_array_equal(np.asarray(counts), np.full(2415, 33), strict=True)


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize("start", [0, 5])
def test_out_may_overlap_an_input(device, on_device, start):
    memory = gpukern.to_device(X, device=device) if on_device else X.copy()
    data, out = memory[:33], memory[start : start + 33]
    assert gpukern.cdist(data, data, "cityblock", out=out, device=device) is out
    expected = X.copy()
    expected[start : start + 33] = distance.cdist(X[:33], X[:33], "cityblock")
    np.testing.assert_array_equal(np.asarray(memory), expected)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"metric": "nearness"}, ValueError, "nearness"),
        ({"w": -np.ones(33)}, ValueError, "negative"),
        ({"dtype": np.int32}, ValueError, "dtype"),
        ({"device": "abacus"}, ValueError, "device"),
        ({"metric": "canberra", "missing": -1}, ValueError, "missing"),
        ({"min_shared": -1}, ValueError, "min_shared"),
        ({"min_shared": 0.5}, TypeError, "min_shared"),
        ({"min_shared": True}, TypeError, "min_shared"),
        ({"square": True}, ValueError, "out must have shape"),
    ],
)
def test_a_refused_call_leaves_out_untouched(options, error, cause):
    out = np.full(2415, -7.0)
    with pytest.raises(error, match=cause):
        gpukern.pdist(X, out=out, **options)
    assert (out == -7).all()


def test_refuses_a_read_only_out():
    with pytest.raises(ValueError, match="out is read-only"):
        gpukern.pdist(X, out=read_only(CITYBLOCK))


@pytest.mark.parametrize(
    ("first", "second", "on_device"),
    [
        (np.float32, np.float32, np.float32),
        (np.float16, np.float32, np.float32),
        (np.float16, np.float16, np.float32),
        (np.float32, np.float64, np.float64),
        (np.float32, np.int8, np.float64),
        (np.bool_, np.bool_, np.float64),
    ],
)
def test_default_result_type(device, first, second, on_device):
    A, B = X.astype(first), X[:9].astype(second)
    expected = distance.cdist(A.astype(float), B.astype(float), "cityblock")
    from_host = gpukern.cdist(A, B, "cityblock", device=device)
    assert type(from_host) is np.ndarray
    np.testing.assert_array_equal(from_host, expected, strict=True)

    uploaded = gpukern.to_device(A, device=device)
    for other in (gpukern.to_device(B, device=device), B):
        result = gpukern.cdist(uploaded, other, "cityblock")
        assert isinstance(result, gpukern.DeviceArray)
        assert result.device == uploaded.device
        np.testing.assert_array_equal(np.asarray(result), expected.astype(on_device), strict=True)


@pytest.mark.parametrize("dtype", [np.float64, np.int64, np.int32, np.uint32])
def test_a_float32_result_does_not_narrow_the_input(route, dtype):
    check_pdist(route, (X * 5 + 2**30).astype(dtype), "euclidean", dtype=np.float32)


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_every_form_of_result_agrees(route, metric):
    data = values(seeded(metric), (131, 11), metric)
    square = route.pdist(data, metric, square=True)
    np.testing.assert_array_equal(square, distance.squareform(check_pdist(route, data, metric)))
    rectangle = check_cdist(route, data, data.copy(), metric)
    np.testing.assert_array_equal(rectangle, rectangle.T)


def test_square_of_one_row(route):
    np.testing.assert_array_equal(route.pdist(X[:1], square=True), [[0]])


def test_repeated_rows_and_columns_that_share_memory(route):
    check_cdist(route, np.broadcast_to(X[0], (20, 33)), np.broadcast_to(X[:, :1], (70, 33)))


def test_calls_from_many_threads(device):
    inputs = [seeded(i).integers(0, 4, (200 + i, 300)).astype(np.float32) for i in range(16)]
    with ThreadPoolExecutor(8) as pool:
        results = pool.map(lambda data: gpukern.pdist(data, "cityblock", device=device), inputs)
    for data, result in zip(inputs, results, strict=True):
        np.testing.assert_array_equal(result, distance.pdist(data, "cityblock"))


@pytest.mark.sanitize
@pytest.mark.parametrize("limit", [None, 2**20], ids=["held", "travelling"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_every_part_of_many_weights_counts(route, dtype, limit):
    X, w = np.eye(2, 600_001, 599_999), np.ones(1_200_002, dtype)

    def given():
        return (gpukern.to_device(w, device=route.device) if route.resident else w)[::2]

    with gpukern.config(threads=3, memory_limit=limit):
        w[0], w[-2] = -0.0, 0.5
        assert route.pdist(X, "hamming", w=given()) == 1.5 / 599_999.5
        w[-2] = w[2 * 70_001] = np.inf
        with pytest.raises(ValueError, match="w is not finite for feature 70001,"):
            route.kneighbors(X, 1, w=given())
        w[-2] = -np.nan
        assert np.isnan(route.pdist(X, w=given()))
        w[-2] = -1
        with pytest.raises(ValueError, match="non-negative"):
            route.pdist(X, w=given())


@pytest.mark.gpu
@pytest.mark.parametrize("features", [0, 33, 40_000])
def test_weights_on_the_gpu_stay_there(features):
    G, w = seeded().integers(0, 3, (40, features), np.int8), seeded().integers(1, 999, features) / 8
    rows, weights = gpukern.to_device(G), gpukern.to_device(w)
    with _hooks.force() as trace:
        actual = gpukern.pdist(rows, "cityblock", w=weights, dtype=np.float64)
    expected = (abs(G[:, None] - G) @ w)[np.triu_indices(40, 1)]
    np.testing.assert_array_equal(np.asarray(actual), expected)
    assert trace.uploaded == 0
    if features == 33:  # They may lie in `out`.
        out = gpukern.to_device(np.resize(w, len(expected)))
        gpukern.pdist(rows, "cityblock", w=out[:features], out=out)
        np.testing.assert_array_equal(np.asarray(out), expected)
    for asked in ("cpu", "cuda"):  # With host rows, they come to the host first.
        actual = gpukern.pdist(G, "cityblock", w=weights, device=asked)
        np.testing.assert_array_equal(actual, expected)


def test_weights_may_lie_in_out(device):
    X, out = np.arange(300.0**2).reshape(300, 300) / 7, np.full((300, 300), 2.0)
    expected = gpukern.cdist(X, X + 1, "cityblock", w=out[0], device=device)
    gpukern.cdist(X, X + 1, "cityblock", w=out[0], out=out, device=device)
    np.testing.assert_array_equal(out, expected)
