"""The `bits` and `bytes` engines: exact on whole numbers of small range, and only used there."""

import numpy as np
import pytest
from distance_inputs import DTYPES, LAYOUTS, pick, seeded, whole, with_gaps
from distance_reference import BOOLEAN, check_cdist, check_matrix, check_pdist

import gpukern
from gpukern import _hooks

# An engine, a metric, and the largest difference between values that it must take.
JOBS = [
    ("bits", "cityblock", 1),
    ("bits", "cityblock", 2),
    ("bits", "cityblock", 15),
    ("bits", "hamming", 2),
    ("bits", "hamming", 15),
    ("bits", "sqeuclidean", 2),
    ("bytes", "cityblock", 255),
    ("bytes", "sqeuclidean", 255),
]
each_job = pytest.mark.parametrize(("engine", "metric", "top"), JOBS)
SHAPES = [(2, 1), (15, 31), (17, 33), (63, 255), (65, 257), (129, 64), (257, 17), (16, 1025)]
SHAPES += [(3, 32_767), (4, 32_769), (3, 70_001)]


def engine_for(route, metric, *arrays):
    """The engine that is forced if it takes these values, else `direct`."""
    values = np.concatenate([np.ravel(X) for X in arrays], dtype=np.float64)
    if metric == "hamming":
        few = len(np.unique(values)) <= 16 and not np.isnan(values).any()
        return {route.engine if few else "direct"}
    if not np.isfinite(values).all() or (values % 1).any() or abs(values.min()) > 2**52:
        return {"direct"}
    if route.engine == "bits":
        widest = 7 if metric == "sqeuclidean" else 15
    else:
        widest = 65_535 if metric == "sqeuclidean" and route.device == "cuda" else 255
    return {route.engine if np.ptp(values) <= widest else "direct"}


@each_job
def test_shapes_and_layouts(route, engine, metric, top):
    rng, route = seeded(metric, top), route.forcing(engine)
    for rows, features in SHAPES:
        A, B = (whole(rng, (n, features), 0, top, np.uint8) for n in (rows, rows // 2 + 1))
        A, B = (pick(rng, LAYOUTS.values())(X) for X in (A, B))
        dtype = pick(rng, [np.float32, np.float64])
        check_pdist(route, A, metric, dtype=dtype, square=pick(rng, [False, True]))
        check_cdist(route, B.T, A.T, metric, dtype=dtype, columns=True)
        assert route.engines == {engine}, (rows, features)


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [np.int8, np.float32])
@pytest.mark.parametrize(
    ("engine", "metric", "options"),
    [("bits", "cityblock", {"missing": -1}), ("bits", "cosine", {}), ("bytes", "sqeuclidean", {})],
)
def test_views_of_long_rows_on_a_gpu(engine, metric, options, dtype):
    X = whole(seeded(), (39, 6301), 1, 3, dtype)
    X = with_gaps(seeded(1), X, -1) if options else X
    for order in "CF":
        whole_array = gpukern.to_device(np.asarray(X, order=order), device="cuda")
        for view in (
            np.s_[:, :],
            np.s_[1:-2, 3:-1],
            np.s_[:, ::2],
            np.s_[::-1, ::-3],
            np.s_[:, ::-1],
        ):
            with _hooks.force(engine=engine) as trace:
                actual = gpukern.pdist(whole_array[view], metric, square=True, **options)
            assert trace.engines == {engine}
            check_matrix(np.asarray(actual), X[view], None, metric, options, f"{order} {view}")


@each_job
def test_any_dtype_at_any_offset(route, engine, metric, top):
    rng, route = seeded(metric, top), route.forcing(engine)
    for dtype in DTYPES[1:]:
        if np.dtype(dtype).kind == "f":
            offsets = [-1, 1000, -2000]
        else:
            limits = np.iinfo(dtype)
            offsets = [max(limits.min, -(2**20)), min(limits.max, 2**20) - top]
        for low in offsets:
            X = np.asarray(whole(rng, (18, 70), low, low + top, dtype), order=pick(rng, "CF"))
            check_pdist(route, X, metric)
            assert route.engines == {engine}, (dtype, low)


@each_job
def test_huge_offsets(route, engine, metric, top):
    for dtype, low in [
        (np.int64, -(2**53)),
        (np.uint64, 2**53 - top),
        (np.float64, 2**40),
        ("f", 2**24),
    ]:
        X = whole(seeded(), (18, 70), low, low + top, dtype)
        check_pdist(route := route.forcing(engine), X, metric)
        assert route.engines == engine_for(route, metric, X), dtype


@each_job
def test_range_covers_both_inputs(route, engine, metric, top):
    A = whole(seeded(), (20, 70), 0, top, np.uint8)
    for shift in (1, 300, -top):
        B = whole(seeded(1), (9, 70), shift, shift + top, np.float32)
        check_cdist(route := route.forcing(engine), A, B, metric)
        assert route.engines == engine_for(route, metric, A, B), shift


@each_job
def test_a_stray_value_anywhere(route, engine, metric, top):
    clean = whole(seeded(), (35, 131), 0, top, np.float32)
    strays = [0.5, 1 + 2**-23, 1e-30, np.nan, np.inf, -np.inf, top + 1, -1, 256, 65_536, 2.0**32]
    places = [(0, 0), (-1, -1), (17, 128), (-1, 0)]
    for trial, stray in enumerate(strays * 2):
        X = clean.copy("CF"[trial % 2])
        X[places[trial % 4] if trial < len(strays) else (-1, -1)] = stray
        check_pdist(route := route.forcing(engine), X, metric)
        assert route.engines == engine_for(route, metric, X), stray


@each_job
@pytest.mark.parametrize(("dtype", "code"), [("i1", -1), ("i1", -127), ("i2", 999), ("f", np.nan)])
def test_missing_calls(route, engine, metric, top, dtype, code):
    rng, route = seeded(metric, top), route.forcing(engine)
    X = with_gaps(rng, whole(rng, (67, 270), 0, min(top, 100), dtype), code)
    X[3] = code
    expected = {"bits" if engine == "bits" else "direct"}  # Only bit planes can mark a gap.
    check_pdist(route, X, metric, missing=code, rescale=False)
    assert route.engines == expected
    check_cdist(route, X[:9], np.asfortranarray(X), metric, missing=code, dtype=np.float32)
    assert route.engines == expected


@each_job
def test_all_alike_or_all_missing(route, engine, metric, top):
    X, route = np.full((20, 70), top, np.int16), route.forcing(engine)
    check_pdist(route, X, metric)
    assert route.engines == {engine}
    check_pdist(route, X, metric, missing=top)
    assert route.engines == {"bits" if engine == "bits" else "direct"}


@each_job
def test_extremes_over_many_features(route, engine, metric, top):
    X = np.repeat(np.array([[0], [top], [top]], np.uint8), 300_001, axis=1)
    check_pdist(route := route.forcing(engine), X, metric)
    assert route.engines == {engine}


@pytest.mark.parametrize("metric", BOOLEAN)
def test_boolean_metrics(route, metric):
    rng, route = seeded(metric), route.forcing("bits")
    for shape, dtype in [((129, 70), bool), ((17, 1025), np.float32), ((3, 70_001), np.int8)]:
        X = (rng.random(shape) < 0.3).astype(dtype)
        X[1] = 0
        check_pdist(route, X, metric)
        assert route.engines == {"bits"}
        check_cdist(route, X[:2], X, metric, dtype=np.float32)
        assert route.engines == {"bits"}
    for low, high in [(0, 3), (1, 2)]:
        check_pdist(route, whole(rng, (20, 70), low, high), metric)
        assert route.engines == {"direct" if metric == "dice" else "bits"}  # dice multiplies them.
    check_pdist(route, whole(rng, (20, 70), 0, 1), metric, w=rng.random(70))
    assert route.engines == {"direct"}


def test_booleans_stored_as_other_bytes(route, engine):
    raw = whole(seeded(), (20, 70), 0, 3, np.uint8) * 85
    route = route.forcing(engine)
    result = route.pdist(raw.view(bool), "cityblock", square=True)
    assert route.engines == {"direct" if engine == "gram" else engine}
    check_matrix(result, raw != 0, None, "cityblock", {})


@pytest.mark.parametrize("engine", ["bits", "bytes"])
@pytest.mark.parametrize("metric", ["euclidean", "chebyshev", "minkowski", "cosine", "braycurtis"])
def test_other_metrics_and_weights(route, engine, metric):
    X, route = whole(seeded(), (35, 131), -1, 1), route.forcing(engine)
    squares = metric in ("euclidean", "minkowski")
    check_pdist(route, X, metric)
    assert route.engines == {engine if squares or metric == "cosine" else "direct"}
    check_pdist(route, X, metric, w=seeded(1).random(131) + 0.5)
    if route.device == "cpu" or engine == "bits":
        assert route.engines == {"direct"}
    elif squares:
        assert route.loops == {"table"}


@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean"])
def test_floats_of_small_range_find_the_engines_unaided(route, metric):
    X = whole(seeded(), (2000, 2000), 0, 3, np.float32)
    result = route.pdist(X, metric, columns=True, square=True, dtype=np.float32)
    assert route.engines in ({"bits"}, {"bytes"})
    check_matrix(result[::199], X.T[::199], X.T.copy(), metric, {})
