"""Searches that skip rows, which must change no result and no tie."""

import numpy as np
import pytest
from distance_inputs import DTYPES, LAYOUTS, Sliceable, pick, seeded, values, whole
from routes import ROUTES
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist
from search_inputs import KINDS, some_groups
from search_reference import assert_exact, check_kneighbors, check_radius, radius_for

import gpukern
from gpukern import _hooks

SCREENED = ["euclidean", "sqeuclidean", "cosine", "correlation", "cityblock"]
METRICS = {"k-d tree": [*SCREENED, "chebyshev", "minkowski"], "skipping screen": SCREENED}
SHAPES = KINDS | {
    "clusters": lambda rng, X: X + 30 * X[rng.integers(5, size=len(X))],
    "lattice": lambda rng, X: np.round(X),
    "line": lambda rng, X: X[:, :1] * X[0] + X[1],
}


@pytest.fixture(
    params=[
        "portable",
        "staged",
        pytest.param("cuda-host", marks=pytest.mark.gpu),
        pytest.param("cuda-resident", marks=pytest.mark.gpu),
    ]
)
def route(request):
    return ROUTES[request.param]


@pytest.fixture(params=METRICS)
def skipping(request, route):
    return route.forcing(request.param)


def check_both(route, X, k, metric, queries=None, scatter=1, **options):
    check_kneighbors(route, X, k, metric, queries=queries, **options)
    assert route.engines == {route.engine}
    radius = radius_for(X, queries, metric, options, k)
    check_radius(route, X, radius * scatter, metric, queries=queries, **options)
    assert route.engines == {route.engine}


@pytest.mark.parametrize("shape", SHAPES)
def test_against_sorting_all_distances(skipping, shape):
    rng = seeded(shape, skipping.engine, skipping.staged, skipping.resident)
    for metric in rng.permutation(METRICS[skipping.engine])[:3].tolist():
        most = 120 if metric == "minkowski" else 700  # Its reference is slow.
        rows, features = rng.integers(80, most), pick(rng, [3, 4, 9, 70])
        X = SHAPES[shape](rng, rng.normal(size=(rows, features)))
        X = LAYOUTS[pick(rng, LAYOUTS)](X.astype(pick(rng, [np.float32, np.float64])))
        queries = pick(rng, [None, X[:300] * X.dtype.type(1.01), X[:40] + 100, X[-1:]])
        count, k = len(X if queries is None else queries), pick(rng, [1, 2, 5, 33])
        options = {"dtype": np.float64 if "huge" in shape else pick(rng, [np.float32, np.float64])}
        if metric == "minkowski":
            options["p"] = pick(rng, [0.5, 2.5, 3, 5])
        if rng.random() < 0.3:
            options["w"] = rng.uniform(0.1, 9, features) * (np.arange(features) != 3)
        if rng.random() < 0.3:
            groups = some_groups(rng, X, k)
            options["groups"] = groups if queries is None else (groups[::-1][:count], groups)
        scatter = pick(rng, [1, rng.uniform(0.5, 1.5, count)])
        check_both(skipping, X, k, metric, queries, scatter, **options)


@pytest.mark.sanitize
@pytest.mark.parametrize(("limit", "dtype"), [(None, np.float32), (2**20, np.float64)])
def test_ties_go_to_the_lower_index(skipping, limit, dtype):
    rng = seeded()
    X = whole(rng, (1100, 2), 0, 20, dtype)
    X[rng.random(len(X)) < 0.3] = 7
    X[::50], X[3, 0], X[800, 0] = np.nan, np.inf, 1e6
    if limit and (skipping.device, skipping.engine) == ("cuda", "skipping screen"):
        limit *= 8  # For the lists of one panel of queries.
    with gpukern.config(memory_limit=limit):
        assert_exact(skipping, X, 9, 2)
        assert skipping.engines == {skipping.engine}
        assert_exact(skipping, X, 3, 4, "sqeuclidean", groups=X[:, 1] > 9)
        assert skipping.engines == {skipping.engine}


def test_every_dtype_and_a_store(skipping):
    rng = seeded()
    for dtype in [each for each in DTYPES if each is not np.bool_]:
        check_both(skipping, values(rng, (150, 5), "seuclidean", dtype), 3, "seuclidean")
    X = rng.normal(size=(300, 4))
    np.testing.assert_array_equal(
        skipping.kneighbors(Sliceable(X), 4)[1], skipping.kneighbors(X, 4)[1]
    )


@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_rows_whose_squares_leave_the_range(skipping, scale):
    X = seeded().normal(size=(600, 3))
    distances, indices = skipping.kneighbors(X * scale, 4)
    expected = check_kneighbors(skipping, X, 4)
    np.testing.assert_array_equal(indices, expected[1])
    np.testing.assert_allclose(distances, expected[0] * scale, rtol=1e-12)


def test_a_tree_takes_rows_that_are_too_close_for_the_screen():
    X = np.geomspace(1e-6, 1e6, 6000)[:, None] * seeded().normal(size=40)
    with _hooks.force() as trace:
        distances, _ = gpukern.kneighbors(X, 8, device="cpu")
    assert trace.engines == {"k-d tree"}
    np.testing.assert_allclose(distances[:500], KDTree(X).query(X[:500], 9)[0][:, 1:], rtol=1e-12)


@pytest.mark.gpu
def test_a_line_that_overflows_the_screens_lists_is_searched_by_skipping():
    places = 1.0001 ** np.arange(100_000)[:, None]
    X = places * np.full(64, 1 / 8)
    with _hooks.force() as trace:
        distances, indices = gpukern.kneighbors(X, 8, device="cuda")
    assert trace.engines in ({"k-d tree"}, {"skipping screen"})
    expected = KDTree(places).query(places, 9)
    np.testing.assert_array_equal(indices, expected[1][:, 1:])
    np.testing.assert_allclose(distances, expected[0][:, 1:], rtol=1e-12)


def test_the_plan_skips_only_where_that_pays(route):
    rng, rows = seeded(), 300_000 if route.device == "cuda" else 30_000
    X = rng.random((rows, 2))
    distances, indices = route.kneighbors(X, 3)
    assert route.engines == {"k-d tree"}
    expected = KDTree(X).query(X, 4)
    np.testing.assert_array_equal(indices, expected[1][:, 1:])
    np.testing.assert_allclose(distances, expected[0][:, 1:], rtol=1e-12)
    route.kneighbors(rng.normal(size=(rows // 4, 20)), 3)
    assert route.engines == {"screen"}


def test_a_descent_that_skips_nothing_is_given_up(route):
    """From the centre of a circle, every box is nearer than any row."""
    rng, rows = seeded(), 200_000 if route.device == "cuda" else 8000
    angles = rng.uniform(0, 2 * np.pi, rows)
    X, queries = np.c_[np.cos(angles), np.sin(angles)], rng.normal(0, 1e-9, (rows, 2))
    route.kneighbors(X, 1, queries=X)
    assert route.engines == {"k-d tree"}
    distances, _ = route.kneighbors(X, 1, queries=queries)
    assert "k-d tree" not in route.engines
    np.testing.assert_allclose(distances[:20, 0], cdist(queries[:20], X).min(axis=1), rtol=1e-12)


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "chebyshev"])
def test_an_index_builds_its_tree_once(device, metric):
    rng = seeded(metric)
    X, queries = rng.normal(size=(20_000, 3)), rng.normal(size=(9, 3))
    w = [1, 2, 0.5] if metric == "euclidean" else None
    index = gpukern.Index(X, metric, w=w, device=device)
    matrix = cdist(queries, X, metric, w=w)
    before = _hooks.memory_use(device).current
    with _hooks.force(engine="k-d tree") as trace:
        np.testing.assert_array_equal(
            index.kneighbors(4, queries=queries)[1], matrix.argsort()[:, :4]
        )
        assert _hooks.memory_use(device).peak - before < X.nbytes / 2
        grouped = index.kneighbors(1, queries=queries, groups=([True] * 9, X[:, 0] > 0))[1]
    assert trace.engines == {"k-d tree"}
    np.testing.assert_array_equal(grouped[:, 0], np.where(X[:, 0] > 0, np.inf, matrix).argmin(1))
    with _hooks.force(engine="screen"):
        np.testing.assert_array_equal(
            index.kneighbors(1, queries=queries)[1][:, 0], matrix.argmin(1)
        )


def test_the_plan_screens_only_the_near_tiles_of_clusters(route):
    rng, rows = seeded(), 600_000 if route.device == "cuda" else 20_000
    labels = rng.integers(30, size=rows)
    X = (3 * rng.normal(size=(30, 40))[labels] + rng.normal(size=(rows, 40))).astype(np.float32)
    found = route.kneighbors(X, 5)
    assert route.engines == {"skipping screen"}
    expected = check_kneighbors(route, X, 6, queries=X[:20])
    for actual, wanted in zip(found, expected, strict=True):
        np.testing.assert_allclose(actual[:20], wanted[:, 1:], rtol=1e-12)


@pytest.mark.parametrize("shape", ["clusters", "line", "lattice"])
def test_many_panels_give_what_the_whole_screen_gives(route, shape):
    rng = seeded(shape)
    X = SHAPES[shape](rng, rng.normal(size=(30_000 if route.device == "cuda" else 3000, 6)))
    X[5], X[9] = 1e7, np.nan
    for options in [{}, {"groups": X[:, 0] > np.nanmedian(X[:, 0])}, {"queries": X[::3] + 0.5}]:
        found = route.forcing("skipping screen").kneighbors(X, 7, **options)
        expected = route.forcing("screen").kneighbors(X, 7, **options)
        np.testing.assert_array_equal(found[1], expected[1])
