"""The screen rules pairs out by rounded rows, and must never change a result."""

import numpy as np
import pytest
from distance_inputs import DTYPES, LAYOUTS, pick, seeded, values, whole
from routes import INDEXED, ROUTES, Route
from search_inputs import KINDS, with_rows
from search_reference import assert_exact, check_kneighbors, check_radius, radius_for

import gpukern
from gpukern import _config, _hooks

SCREENED = ["euclidean", "sqeuclidean", "cosine", "correlation", "cityblock", "negative_dot"]
OF_BITS = ["jaccard", "dice", "sokalsneath", "rogerstanimoto", "hamming", "euclidean", "cityblock"]


@pytest.fixture(
    params=[
        "staged",
        "indexed",
        *_config.isas(),
        pytest.param("cuda-host", marks=pytest.mark.gpu),
        pytest.param("cuda-resident", marks=pytest.mark.gpu),
        pytest.param("cuda-indexed", marks=pytest.mark.gpu),
    ]
)
def route(request):
    return (ROUTES | INDEXED).get(request.param, Route("cpu", isa=request.param))


@pytest.fixture(params=["screen", "overflowing screen"])
def screen(request, route):
    return route.forcing(request.param)


def check_both(route, X, k, metric, queries=None, **options):
    check_kneighbors(route, X, k, metric, queries=queries, **options)
    assert route.engines == {"screen"}
    radius = radius_for(X, queries, metric, options, k)
    check_radius(route, X, radius, metric, queries=queries, **options)
    assert route.engines == {"screen"}


@pytest.mark.parametrize("kind", KINDS)
def test_against_sorting_all_distances(screen, kind):
    rng = seeded(kind, screen.engine)
    most = 1000 if screen.device == "cuda" else 200
    for metric in SCREENED:
        rows, features = rng.integers(40, most), pick(rng, [2, 3, 17, 64, 65, 130])
        X = KINDS[kind](rng, rng.normal(size=(rows, features)))
        X = LAYOUTS[pick(rng, LAYOUTS)](X.astype(pick(rng, [np.float32, np.float64])))
        queries = pick(rng, [None, None, X[:30] * X.dtype.type(1.01), X[:3], X[-1:]])
        options = {"dtype": pick(rng, [np.float32, np.float64])}
        if rng.random() < 0.3:
            options["w"] = np.append(
                1,
                rng.uniform(0.1, 9, features - 1)
                * (features < 4 or rng.random(features - 1) < 0.8),
            )
        if kind == "huge" and metric in ("sqeuclidean", "negative_dot"):
            options["dtype"] = np.float64
        check_both(screen, X, pick(rng, [1, 2, 5, 33]), metric, queries, **options)


@pytest.mark.sanitize
@pytest.mark.parametrize("metric", OF_BITS)
def test_bits(screen, metric):
    rng = seeded(metric, screen.engine)
    for rows, features in [(300 if screen.device == "cpu" else 900, 13), (90, 1100)]:
        X = rng.random((rows, features)) < rng.random((rows, 1)) ** 2  # Some rows are empty.
        X[3], X[4], X[5] = False, False, True
        if metric in ("jaccard", "sokalsneath", "rogerstanimoto"):
            X = X * pick(rng, [True, np.float32(0.5), np.int16(-256)])
        X = LAYOUTS[pick(rng, LAYOUTS)](X)
        check_both(screen, X, 4, metric, dtype=pick(rng, [np.float32, np.float64]))
        check_both(screen, X, 40, metric, X[:2])
        everything = check_radius(screen, X, np.inf, metric, queries=X[:9])
        check_radius(screen, X, everything[0].max(), metric, queries=X[:9])


@pytest.mark.gpu
@pytest.mark.parametrize(("metric", "radius"), [("jaccard", 0.8), ("hamming", 0.25)])
@pytest.mark.parametrize("features", [200, 2048, 2100])
def test_a_gpu_screens_bits_unasked(features, metric, radius):
    X = seeded().integers(0, 5, (17_000, features), np.uint8) == 0
    route = ROUTES["cuda-resident"]
    nearest = route.kneighbors(X, 10, metric, queries=X[:300])
    within = route.radius_neighbors(X, radius, metric, queries=X[:300])
    assert route.engines == {"screen"}
    exact = ROUTES["staged"].cdist(X[:300], X, metric)
    np.testing.assert_array_equal(nearest[1], np.argsort(exact, kind="stable")[:, :10])
    np.testing.assert_array_equal(np.diff(within[2]), (exact <= radius).sum(axis=1))


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype(route, dtype):
    rng = seeded(dtype.__name__)
    metric = pick(rng, SCREENED)
    X = values(rng, (150, 21), metric, dtype)
    check_both(route.forcing("screen"), X, 3, metric)
    check_both(route.forcing("screen"), X, 3, metric, X[:2])


@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean"])
def test_ties_and_a_radius_that_equals_many_distances(screen, metric):
    X = whole(seeded(), (300, 4), 0, 2, np.float32)
    for k, radius in [(1, 0), (40, 2), (299, np.inf)]:
        assert_exact(screen, X, k, radius, metric)
        assert_exact(screen, X, k + 1, radius, metric, X[:2])
        assert screen.engines == {"screen"}


def test_every_pair_tied(screen):
    assert_exact(screen, np.eye(140), 7, 2)
    assert_exact(screen, np.ones((140, 3)), 7, 0, "euclidean")


def test_nan_rows_fill_up_by_index(screen):
    X = whole(seeded(), (200, 3), 0, 9, np.float64)
    X[seeded(1).random(200) < 0.8, 1] = np.nan
    X[[3, 30], 2] = np.inf
    assert_exact(screen, X, 90, np.inf)
    assert_exact(screen, X, 90, np.inf, queries=X[:3])


@pytest.mark.parametrize("size", [1e-200, 1e200])
def test_squares_that_leave_float64_tie_as_scipys_do(screen, size):
    assert_exact(screen, size * seeded().normal(size=(140, 5)), 3, 0, "sqeuclidean")


def test_rounding_errors_that_all_point_one_way(screen):
    """Each row's values round alike, so that its error is as large as the bound allows for."""
    rng = seeded()
    X = np.repeat(1 + rng.random((200, 1)) * 2.0**-7, 64, axis=1) * rng.choice([-1, 1], (200, 1))
    for metric in ("euclidean", "cityblock"):
        check_both(screen, X, 2, metric)


@pytest.mark.parametrize("metric", ["euclidean", "cityblock"])
def test_a_sample_bounds_many_rows(route, metric):
    X = seeded().normal(size=(20_000, 4)).astype(np.float32)
    X[:, 0] += np.linspace(0, 100, len(X))
    check_both(route.forcing("screen"), X, 2, metric, X[::2000] + np.float32(0.1))
    check_both(route.forcing("screen"), X, 2, metric, X[:2])


def test_lists_that_outgrow_memory_are_collected_in_parts(route):
    X = whole(seeded(), (600, 2), 0, 1, np.float32)
    screen = route.forcing("overflowing screen")
    with gpukern.config(memory_limit=2**20):
        assert_exact(screen, X, 3, 0)
    assert screen.engines == {"screen"}


def test_the_engines_take_over_where_the_screen_rules_out_too_little(route):
    X = whole(seeded(), (20_000, 1), 0, 1, np.float32)
    screen = route.forcing("screen")
    queries = np.vstack([np.full((256, 1), np.nan), X[:256]]).astype(np.float32)
    assert_exact(screen, X, 3, None, queries=queries)
    assert screen.engines - {"screen"}


def screening_loop(isa, metric):
    if metric in ("cityblock", "jaccard"):
        return {"cityblock": "byte-abs", "jaccard": "bits"}[metric]
    return "byte-square" if "vnni" in isa else "short-square"


@pytest.mark.parametrize("isa", _config.isas())
@pytest.mark.parametrize("metric", ["euclidean", "correlation", "cityblock", "jaccard"])
def test_the_cpu_screens_unasked(isa, metric):
    X = seeded(metric).normal(size=(2100, 45))
    X = X > 0.5 if metric == "jaccard" else X.astype(np.float32)
    route = Route("cpu", isa=isa)
    for queries in (None, X[:70]):
        check_both(route, X, 3, metric, queries)
        assert route.loops == {screening_loop(isa, metric)}


@pytest.mark.parametrize("isa", [isa for isa in _config.isas() if "vnni" in isa])
def test_int16_takes_over_from_int8_in_clusters(isa):
    rng = seeded()
    X = 0.03 * rng.normal(size=(2000, 40)) + rng.normal(size=(3, 40))[rng.integers(3, size=2000)]
    route = Route("cpu", isa=isa)
    check_kneighbors(route, X, 3)
    assert (route.engines, route.loops) == ({"screen"}, {"short-square"})


@pytest.mark.sanitize
@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "hamming"])
@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("staged", [False, True])
def test_the_cpu_screens_rows_that_outgrow_memory_in_chunks(staged, order, metric):
    X = whole(seeded(), (1500, 40), 0, 3, np.float32)
    X = np.asarray(X > 1 if metric == "hamming" else X, order=order)
    route = Route("cpu", staged=staged, engine="screen")
    radius = np.median(gpukern.kneighbors(X, 5, metric, queries=X[:9])[0][:, -1])
    with gpukern.config(memory_limit=2**19):
        before = _hooks.memory_use().current
        for k, within in [(5, None), (None, radius)]:
            assert_exact(route, X[: 1500 if k else 900], k, within, metric)
            assert route.engines == {"screen"}
        assert _hooks.memory_use().peak - before <= 2**19


@pytest.mark.parametrize("isa", _config.isas())
def test_the_widest_rows_keep_their_products_within_int32(isa):
    rng = seeded()
    X = rng.choice([-1.0, 1.0], (2, 8192)).repeat(20, axis=0) * rng.uniform(0.99, 1, (40, 8192))
    for metric in ("euclidean", "cityblock"):
        check_both(Route("cpu", isa=isa, engine="screen"), np.vstack([X, -X]), 2, metric)


@pytest.mark.gpu
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
@pytest.mark.parametrize(
    ("rows", "features", "queries", "k"),
    [
        (1301, 128, None, 10),
        (17_000, 128, 400, 10),
        (9000, 50, 700, 100),
        (5000, 170, 300, 3),
        (4500, 250, 257, 1),
        (4200, 777, 64, 10),
        (70_000, 16, 40, 1000),
        (170_000, 6, 9, 3000),
        (30_000, 300, 1, 10),
        (30_000, 7, 3, 2000),
    ],
)
def test_a_gpu_screens_unasked(rows, features, queries, k, metric):
    X = seeded().normal(size=(rows + (queries or 0), features)).astype(np.float32)
    route = ROUTES["cuda-resident"]
    check_both(route, X[:rows], k, metric, X[rows:] if queries else None, dtype=np.float32)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["float32", "float16", "bfloat16"])
@pytest.mark.parametrize("features", [8, 40, 1048])
def test_rows_of_whole_vectors(route, dtype, features):
    if dtype == "bfloat16":
        dtype = pytest.importorskip("ml_dtypes").bfloat16
    X = with_rows(seeded().normal(size=(70, features)).astype(dtype), 5, np.nan)
    for metric in ("cosine", "correlation", "euclidean", "cityblock"):
        for queries in (X[:2], X[:9], X[:9].astype(np.float64)):
            check_kneighbors(route.forcing("screen"), X, 3, metric, queries=queries)


@pytest.mark.sanitize
@pytest.mark.parametrize("metric", ["correlation", "cityblock"])
def test_each_kernel(screen, metric):
    X = with_rows(seeded().normal(size=(270, 70)).astype(np.float32), 5, np.nan)
    check_both(screen, X, 3, metric, X[:40])
    check_both(screen, X, 3, metric, X[:2])


@pytest.mark.parametrize("scale", [1e-25, 1e20])
def test_distances_that_leave_float32_tie(route, scale):
    route = route.forcing("screen")
    X, queries = np.arange(6.0, 0, -1)[:, None] * scale, np.zeros((4, 1))
    indices = route.kneighbors(X, 2, "sqeuclidean", queries=queries, dtype=np.float32)[1]
    assert indices.tolist() == [[0, 1]] * 4
    assert route.engines == {"screen"}


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize("engine", ["screen", "overflowing screen"])
@pytest.mark.parametrize("metric", ["sqeuclidean", "cityblock", "jaccard"])
def test_a_gpu_takes_each_pair_once_though_bounds_differ_widely(engine, metric):
    rng = seeded(metric)
    X = whole(rng, (1100, 40), 0, 9) * (rng.random((1100, 40)) < rng.random((1100, 1)) ** 3)
    X = X > 0 if metric == "jaccard" else X.astype(np.float32)
    route = ROUTES["cuda-resident"].forcing(engine)
    radii = rng.permutation(route.kneighbors(X, 5, metric)[0][:, -1])
    assert_exact(route, X, 5, radii, metric)
    assert route.engines == {"screen"}
