"""Jobs that reach the exact engines by another formula, a mask, limbs of weights or of values."""

import re

import numpy as np
import pytest
from distance_inputs import LAYOUTS, pick, seeded, whole, with_gaps
from distance_reference import BOOLEAN, check_cdist, check_matrix, check_pdist
from routes import Route, has_gram
from search_reference import check_kneighbors, check_radius

import gpukern
from gpukern import _hooks

each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])
SHAPES = [(131, 70), (20, 4099)]  # Several tiles; one tile, with the features split.


def mask(features):
    return (seeded(features).random(features) < 0.7).astype(float)


def on_gpu(route, loop):
    """The loop that should finish, where only a GPU has it."""
    return {loop} if route.device == "cuda" else route.loops & {"double", "float"}


@pytest.mark.sanitize
@each_dtype
@pytest.mark.parametrize("metric", ["cosine", "correlation", "braycurtis"])
@pytest.mark.parametrize(
    ("engine", "low", "high"), [("bits", 0, 2), ("bytes", 0, 255), ("bits", 1000, 1003)]
)
def test_metrics_with_row_totals(route, metric, engine, low, high, dtype):
    rng, route = seeded(metric, high), route.forcing(engine)
    for shape in SHAPES:
        X = whole(rng, shape, low, high, np.uint8 if high < 256 else np.float32)
        X[1], X[2], X[3] = low, X[4], high
        X[3, 0] = low  # Nearly constant.
        check_pdist(route, pick(rng, LAYOUTS.values())(X), metric, dtype=dtype)
        assert route.engines == {engine}
        check_cdist(route, np.asfortranarray(X), X[:9], metric, dtype=dtype, w=mask(shape[1]))
        assert route.engines == {engine}


@pytest.mark.sanitize
@each_dtype
@pytest.mark.parametrize("metric", ["jaccard", "sokalsneath", "dice", "yule"])
def test_boolean_metrics_with_row_totals(route, metric, dtype):
    route, X = route.forcing("bits"), whole(seeded(), (131, 70), -1, 1)
    X[1:3] = 0
    for rows in (X != 0, X, X[:, :9] * 0.5):
        check_pdist(route, rows if metric != "dice" else rows != 0, metric, dtype=dtype)
        assert route.engines == {"bits"}
    check_cdist(route, X[:9] != 0, X != 0, metric, dtype=dtype, w=seeded(1).random(70))
    check_cdist(route, X[:9] != 0, X != 0, metric, dtype=dtype, w=mask(70))
    assert route.engines == {"bits"}


@each_dtype
@pytest.mark.parametrize("metric", ["jaccard", "sokalsneath", "dice"])
def test_weighted_booleans_take_the_guarded_product(device, metric, dtype):
    route, X = Route(device, engine="gram"), whole(seeded(), (600, 300), 0, 1) != 0
    X[1:3], X[4] = False, X[5]
    check_pdist(route, X, metric, dtype=dtype, w=seeded(1).uniform(0, 9, 300))
    assert route.engines == {"gram" if has_gram(device, dtype) else "direct"}


@pytest.mark.parametrize("options", [{}, {"missing": 7}], ids=["whole", "gaps"])
def test_chebyshev_of_small_whole_numbers_is_exact_in_float32(route, options):
    route, X = route.forcing("direct"), whole(seeded(), (140, 300), -30_000, 30_000, np.int16)
    X[::3, ::5] = 7
    check_pdist(route, X, "chebyshev", dtype=np.float64, **options)
    assert route.loops == {"float"}


@pytest.mark.parametrize("metric", ["cosine", "correlation", "braycurtis"])
def test_a_value_that_rules_the_formula_out(route, metric):
    for stray in (0.5, -1, np.nan, np.inf, 1e30):
        X = whole(seeded(), (35, 131), 0, 2, np.float32)
        X[-1, -1] = stray
        for A, B in [(X, X[:9]), (X[:9], X)]:
            forced = route.forcing("bits")
            check_cdist(forced, A, B, metric)
            assert forced.engines == {
                "bits" if stray == -1 and metric != "braycurtis" else "direct"
            }


@pytest.mark.parametrize("metric", ["cosine", "correlation", "braycurtis"])
def test_row_totals_in_blocks_and_searches(route, metric):
    route = route.forcing("bits")
    for shape in [(600, 40), (9, 150_000)]:
        X = whole(seeded(), shape, -(metric != "braycurtis"), 2)
        with gpukern.config(memory_limit=2**20):
            check_pdist(route, X, metric)
            assert "bits" in route.engines  # Under so small a limit, not for every span.
            check_kneighbors(route, X, 3, metric)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("engine", "metric", "top"),
    [
        *[("bits", metric, 2) for metric in ("cityblock", "sqeuclidean", "hamming")],
        *[("bits", metric, 1) for metric in BOOLEAN],
        *[("bytes", metric, 255) for metric in ("cityblock", "euclidean")],
    ],
)
def test_weights_that_select_features(route, engine, metric, top):
    rng, route = seeded(metric), route.forcing(engine)
    for shape, order in zip(SHAPES * 2, "CFFC", strict=True):
        X = np.asarray(whole(rng, shape, 0, top, np.uint8), order=order)
        check_pdist(route, X, metric, w=mask(shape[1]))
        assert route.engines == {engine}
        if top == 2:
            X = with_gaps(rng, X, 9)
            options = {"w": mask(shape[1]), "missing": 9}
            result, counts = route.cdist(X[:5], X, metric, return_counts=True, **options)
            check_matrix(result, X[:5], X, metric, options)
            np.testing.assert_array_equal(counts, (X[:5] != 9).astype(int) @ (X != 9).T)
            assert route.engines == {engine}


@pytest.mark.sanitize
@each_dtype
@pytest.mark.parametrize(
    ("metric", "top", "options"),
    [
        *[
            (metric, top, {})
            for metric in ("cityblock", "sqeuclidean", "hamming")
            for top in (2, 4)
        ],
        ("minkowski", 3, {"p": 3}),
        *[(metric, 1, {}) for metric in ("jaccard", "yule")],
    ],
)
def test_weights_in_limbs(device, metric, top, options, dtype):
    rng, route = seeded(metric, top), Route(device, resident=True, engine="bytes")
    for shape, order in zip(SHAPES, "FC", strict=True):
        X = np.asarray(whole(rng, shape, 0, top), order=order)
        X[1] = X[0]
        X[2] = X[0] * (np.arange(shape[1]) != 7)  # At most one weight apart.
        w = np.exp(rng.uniform(-5, 5, shape[1])) * mask(shape[1])
        check_pdist(route, X, metric, w=w, dtype=dtype, **options)
        assert route.loops == on_gpu(route, "table")
        if metric not in BOOLEAN:
            X = with_gaps(rng, X, -1)
            check_cdist(route, X[:9], X, metric, w=w, missing=-1, dtype=dtype, **options)
            assert route.loops == on_gpu(route, "table")


@pytest.mark.parametrize("weights", [[1, 2, 100], [0.5, 0.5], [1e-30, 1], [1e-300, 3e-300], [0]])
def test_weights_of_any_range(device, weights):
    route, X = Route(device, engine="bytes"), whole(seeded(), (35, 300), -1, 1)
    check_pdist(route, X, "cityblock", w=np.resize(np.array(weights, float), 300))
    in_limbs = device == "cuda" and weights[0] >= 0.5
    assert route.loops == {"table" if in_limbs else "double"} or weights == [0]
    with gpukern.config(memory_limit=2**20):
        check_pdist(
            route, np.tile(X[:5], 100), "euclidean", w=np.resize(np.array(weights, float), 30_000)
        )


@pytest.mark.sanitize
@each_dtype
@pytest.mark.parametrize(("low", "high"), [(0, 256), (0, 4000), (0, 65_535), (-32_768, 32_767)])
def test_sixteen_bit_counts_are_exact(device, low, high, dtype):
    rng, route = seeded(high), Route(device, resident=True, engine="bytes")
    for shape in [*SHAPES, (5, 70_001)]:
        X = whole(rng, shape, low, high, pick(rng, [np.int32, np.float32]))
        X[1], X[2], X[3] = low, high, X[4]
        X[3, -1] = low
        check_pdist(route, X, "sqeuclidean", dtype=dtype)
        assert route.loops == on_gpu(route, "short-square")
        check_cdist(route, X[:3], np.asfortranarray(X), "euclidean", dtype=dtype, w=mask(shape[1]))


@pytest.mark.sanitize
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("stray", [None, 3, -2, 127, -128])
def test_a_stray_beyond_the_sampled_features(device, order, stray):
    """A GPU packs on the guess that the first features show the range, and checks as it goes."""
    X = np.asarray(with_gaps(seeded(), whole(seeded(1), (140, 5000), 0, 2), -1), order=order)
    X[77, 4321] = stray or 0
    with _hooks.force() as trace:
        check_pdist(Route(device, resident=True, engine="bits"), X, "cityblock", missing=-1)
    assert (trace.inspected < X.size) == (device == "cuda" and stray is None)


@pytest.mark.sanitize
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize("stray", [None, 0.5, 1e-30, 256, -257, 2.0**32, np.inf, np.nan])
def test_a_stray_in_a_wide_type(device, order, stray):
    X = np.asarray(whole(seeded(1), (40, 5001), -1, 1, np.float32), order=order)
    X[6], X[7] = 0, 0
    X[7, 4321] = stray or 0
    with _hooks.force() as trace:
        check_pdist(Route(device, resident=True, engine="bits"), X, "cityblock")
    assert (trace.inspected < X.size) == (device == "cuda" and stray is None)


def large_jobs():
    """Each product at a size that takes wide tiles on Hopper, with an odd number of panels."""
    rng = seeded()
    G, w = whole(rng, (1100, 13_001), 0, 2), rng.uniform(2, 100, 13_001)
    return {
        "bits": (G, "sqeuclidean", {}),
        "bits-gaps": (with_gaps(rng, G, -1), "cityblock", {"missing": -1}),
        "bits-totals": (G, "correlation", {}),
        "table": (G, "sqeuclidean", {"w": w}),
        "byte-square": (whole(rng, (1100, 3301), 0, 255, np.uint8), "sqeuclidean", {}),
        "short-square": (whole(rng, (1100, 801), 0, 9000, np.int16), "sqeuclidean", {}),
        "gram-float": (rng.normal(size=(1100, 521)).astype("f"), "euclidean", {"dtype": "float32"}),
    }


@pytest.mark.gpu
@pytest.mark.sanitize
def test_wide_tiles():
    for name, (X, metric, options) in large_jobs().items():
        loop = "bits" if name.startswith("bits") else name
        engine = {"bits": "bits", "gram-float": "gram"}.get(loop, "bytes")
        route = Route("cuda", resident=True, engine=engine)
        square = route.pdist(X, metric, square=True, **options)
        assert route.loops == {loop}, name
        check_matrix(square[5::131], X[5::131], X, metric, options, name)
        rectangle = route.cdist(np.asfortranarray(X[:1000]), X, metric, **options)
        np.testing.assert_allclose(rectangle, square[:1000], 1e-12 if engine != "gram" else 1e-5)


@pytest.mark.parametrize("metric", ["cosine", "correlation"])
def test_parallel_rows_are_at_zero(route, metric):
    X, route = whole(seeded(), (50, 400), 0, 40, np.int16), route.forcing("bytes")
    assert not np.diagonal(route.cdist(X, 3 * X, metric)).any()
    assert route.engines == {"bytes"}


def test_a_root_magnifies_the_rounding_of_weights(device):
    route, X = Route(device, engine="bytes"), whole(seeded(), (35, 300), 0, 1)
    check_pdist(route, X, "minkowski", p=0.25, w=np.full(300, 125173.5 * 2**-17), dtype=np.float32)
    assert route.loops == on_gpu(route, "table")


def least_limit(function, *args, **options):
    """The bytes that the call says it needs, when it is refused."""
    with gpukern.config(memory_limit=1), pytest.raises(MemoryError, match="needs") as refusal:
        function(*args, **options)
    return int(re.search(r"needs (\d+) bytes", str(refusal.value))[1])


@pytest.mark.parametrize("metric", ["cityblock", "cosine"])
def test_a_few_long_rows_keep_wholly_within_the_least_limit(metric):
    X, route = whole(seeded(), (40, 3000), 0, 2), Route("cpu")
    least = least_limit(route.pdist, X, metric)
    assert least <= 40_960  # What release 0.1.0 needed with the widest vectors.
    _hooks.memory_use()
    with gpukern.config(memory_limit=least):
        check_pdist(route, X, metric)
        assert len(route.radius_neighbors(X, np.inf, metric)[0]) == 40 * 39
    current, peak = _hooks.memory_use()
    assert peak - current <= least


@pytest.mark.parametrize("dtype", [np.int8, np.float32, np.float64])
@pytest.mark.parametrize("metric", ["cityblock", "cosine", "braycurtis", "jensenshannon"])
def test_the_least_limit_that_an_error_names_suffices(route, metric, dtype):
    X = whole(seeded(), (140, 40), 0, 2).astype(dtype)
    least = least_limit(route.pdist, X, metric)
    # No more than release 0.1.0 needed for cityblock: five shares of two panels of 16 features.
    copied = route.staged or (route.device == "cuda" and not route.resident)
    row_bytes = 256 if copied and dtype is np.float64 else 128
    assert least <= 5 * 2 * (128 if route.device == "cuda" else 32) * row_bytes
    with gpukern.config(memory_limit=least):
        before = _hooks.memory_use(route.device).current
        check_pdist(route, X, metric)
        assert len(route.radius_neighbors(X, np.inf, metric)[0]) == 140 * 139
    outside = 48 * len(X) * (route.device == "cpu" and metric in ("cosine", "jensenshannon"))
    if not route.resident:  # Otherwise the peak includes the inputs and the results.
        assert _hooks.memory_use(route.device).peak - before <= least + outside


def test_a_search_within_a_radius_runs_at_the_limit_that_its_error_names():
    rng, route = seeded(), Route("cpu", staged=True)
    X, VI = rng.normal(size=(45, 300)), np.eye(300)
    least = least_limit(route.radius_neighbors, X, 24, "mahalanobis", VI=VI)
    with gpukern.config(memory_limit=least):
        check_radius(route, X, 24, "mahalanobis", VI=VI)


def test_row_totals_keep_to_the_memory_limit():
    X = whole(seeded(), (200_000, 8), 0, 2)
    _hooks.memory_use()
    with gpukern.config(memory_limit=2**20):
        check_cdist(Route("cpu", engine="bits"), X[:3], X, "braycurtis")
    current, peak = _hooks.memory_use()
    assert peak - current <= 2**20
