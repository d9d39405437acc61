"""An operand is prepared once: what a call uploads, how often it waits, and what it launches."""

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded, whole, with_gaps
from distance_reference import check_cdist, check_pdist
from routes import ROUTES, Route
from scipy.spatial import distance
from search_reference import check_kneighbors, check_radius, radius_for

import gpukern
from gpukern import _hooks, _native

# A search also sends a few numbers for each query, such as its bound.
BYTES_FOR_A_QUERY = 48


@pytest.fixture(params=["staged", pytest.param("cuda-host", marks=pytest.mark.gpu)])
def uploading(request):
    return ROUTES[request.param]


def normal(rows, features, dtype=np.float32):
    return seeded(rows, features).normal(size=(rows, features)).astype(dtype)


def tight_clusters(rows, features):
    centres = normal(4, features, np.float64)
    return 1e-6 * normal(rows, features, np.float64) + centres[np.arange(rows) % 4]


@pytest.mark.parametrize("limit", [None, 2**21], ids=["one block", "several"])
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "correlation", "braycurtis"])
def test_an_input_that_fits_is_uploaded_once(uploading, metric, limit):
    A, B, w = abs(normal(500, 40)), abs(normal(600, 40)), np.linspace(1, 2, 40)
    with gpukern.config(memory_limit=limit):
        with _hooks.force() as trace:
            check_pdist(uploading, A, metric)
        assert trace.uploaded == A.nbytes
        with _hooks.force() as trace:
            check_cdist(uploading, A, B, metric, w=w)
        assert trace.uploaded == A.nbytes + B.nbytes + w.nbytes


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_a_middling_input_arrives_in_spans_and_only_once(uploading, layout):
    X = layout(seeded().random((2000, 12_000) if uploading.device == "cuda" else (32, 160_000)))
    w = np.linspace(1, 2, X.shape[1])
    before = _hooks.memory_use().current
    with gpukern.config(threads=1), _hooks.force() as trace:
        actual = uploading.pdist(X, "cityblock", w=w)
    np.testing.assert_allclose(
        actual[:3], distance.cdist(X[:1], X[1:4], "cityblock", w=w)[0], 1e-12
    )
    assert trace.uploaded == X.nbytes + w.nbytes
    if uploading.device == "cuda":
        assert trace.launches > 6  # One span takes at most five.
    else:
        assert _hooks.memory_use().peak - before < X.nbytes


@pytest.mark.gpu
def test_a_large_input_is_uploaded_once_although_its_rows_are_measured():
    X = np.tile(normal(40, 20_000), 90)
    with _hooks.force() as trace:
        actual = gpukern.pdist(X, "correlation", device="cuda")
    np.testing.assert_allclose(actual, distance.pdist(X[:, :20_000], "correlation"), atol=1e-12)
    assert trace.uploaded == X.nbytes > 2**28


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize("rows", [normal, tight_clusters])
def test_the_next_span_arrives_during_a_guarded_pass(rows):
    X, route = rows(260, 9000).astype(np.float32), Route("cuda")
    X[7], X[:, 3000:6000] = X[8], X[:, 3000:6000] > 0  # Doubts, and spans that travel as codes.
    with gpukern.config(memory_limit=2**24), _hooks.force() as trace:
        check_pdist(route, X, "euclidean", dtype=np.float32)
        check_cdist(route, X[:100], X, "euclidean", dtype=np.float32)
    assert trace.uploaded <= 2 * X.nbytes + X[:100].nbytes


@pytest.mark.parametrize(
    ("X", "metric", "engine"),
    [
        pytest.param(normal(3000, 40), "cosine", "screen", id="screened"),
        pytest.param(normal(3000, 40), "chebyshev", "direct", id="from samples"),
        pytest.param(abs(normal(1500, 40, float)), "jensenshannon", "direct", id="with maps"),
        pytest.param(tight_clusters(3000, 40), "cityblock", "direct", id="the screen gives up"),
    ],
)
def test_a_search_uploads_its_rows_once(uploading, X, metric, engine):
    with _hooks.force() as trace:
        distances, _ = uploading.kneighbors(X, 2, metric)
    nearest = np.sort(distance.cdist(X[:50], X, metric))[:, 1:3]
    np.testing.assert_allclose(distances[:50], nearest, rtol=1e-9)
    assert engine in trace.engines
    assert X.nbytes <= trace.uploaded <= X.nbytes + BYTES_FOR_A_QUERY * len(X)


def test_genotypes_travel_once_as_two_bit_codes(uploading):
    G = with_gaps(seeded(), whole(seeded(1), (8, 40_960), 0, 2), -1)
    for metric in ("cityblock", "correlation"):
        with _hooks.force() as trace:
            check_pdist(uploading, G, metric, missing=-1)
        assert trace.uploaded == G.size // 4


@pytest.mark.parametrize("metric", ["cosine", "correlation", "jensenshannon"])
def test_maps_that_do_not_fit_wait_on_the_host(uploading, metric):
    X = abs(normal(9000, 4)) + 100 * (metric == "correlation")
    with gpukern.config(memory_limit=2**20):
        check_cdist(uploading, X[:5], X, metric)
        check_kneighbors(uploading, X, 2, metric, queries=X[:40] + 0.5)


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_a_sample_is_a_view_of_two_bit_codes(uploading, layout):
    G = layout(with_gaps(seeded(), whole(seeded(1), (2200, 120), 0, 2), -1))
    with _hooks.force() as trace:
        check_kneighbors(uploading, G, 1, "cityblock", queries=G[:70], missing=-1)
    assert trace.uploaded < G.size // 2


@pytest.mark.sanitize
@pytest.mark.parametrize("metric", ["euclidean", "cosine", "cityblock"])
def test_stores_are_screened(device, metric):
    X, queries, route = normal(700, 40), normal(150, 40), Route(device, engine="screen")
    radius = radius_for(X, queries, metric, {}, 5)
    for rows, asked in [(Sliceable(X), None), (Sliceable(X), queries), (X, Sliceable(queries))]:
        plain = None if asked is None else queries
        for search, size in [(route.kneighbors, 3), (route.radius_neighbors, radius)]:
            results = search(rows, size, metric, queries=asked)
            assert route.engines == {"screen"}
            for actual, wanted in zip(results, search(X, size, metric, queries=plain), strict=True):
                np.testing.assert_array_equal(actual, wanted)
    check_kneighbors(route, X, 3, metric)
    check_radius(route, X, radius, metric, queries=queries)


def test_a_screened_store_is_held_once():
    X, route = normal(4000, 64, np.float64), Route("cpu", engine="screen")
    before = _hooks.memory_use().current
    _, indices = route.kneighbors(Sliceable(X), 1, "euclidean", queries=X[:20])
    np.testing.assert_array_equal(indices.ravel(), np.arange(20))
    assert route.engines == {"screen"}
    assert X.nbytes < _hooks.memory_use().peak - before < 2 * X.nbytes


def genotypes(rows, features):
    return whole(seeded(), (rows, features), 0, 2)


WEIGHTS = {"w": np.linspace(1, 2, 200_000)}


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("draw", "shape", "metric", "options", "loop", "waits", "launches"),
    [
        (normal, (20, 8), "euclidean", {}, "double", 0, 2),
        (normal, (16, 1_000_000), "cosine", {}, "float", 1, 3),
        (normal, (2000, 1024), "cityblock", {}, "float", 1, 4),
        (normal, (2000, 1024), "euclidean", {}, "gram-float", 2, 4),
        (normal, (2000, 1024), "cosine", {}, "gram-float", 2, 6),
        (normal, (2000, 1024), "correlation", {}, "gram-float", 2, 6),
        (genotypes, (2000, 4096), "cityblock", {}, "bits", 1, 3),
        (genotypes, (2000, 4096), "correlation", {}, "bits", 1, 5),
        (normal, (1000, 70_000), "euclidean", {}, "gram-float", 2, 5),
        (genotypes, (200, 200_000), "sqeuclidean", WEIGHTS, "table", 3, 7),
    ],
)
def test_what_a_pdist_costs_on_hopper(draw, shape, metric, options, loop, waits, launches):
    card = gpukern.cuda.get_current_device().compute_capability
    if card != (9, 0) or "90a" not in _native.CUDA_ARCHS:
        pytest.skip("other cards, and their code, take other loops")
    X = gpukern.to_device(draw(*shape), device="cuda")
    with _hooks.force() as trace:
        gpukern.pdist(X, metric, dtype=np.float32, **options)
    assert trace.loops == {loop}
    assert (trace.waits, trace.launches) == (waits, launches)
    assert trace.uploaded == (options["w"].nbytes if options else 0)


@pytest.mark.gpu
def test_what_a_screened_search_costs():
    X = gpukern.to_device(normal(20_000, 64), device="cuda")
    with _hooks.force() as trace:
        gpukern.kneighbors(X, 10)
    assert trace.engines == {"screen"}
    assert (trace.waits, trace.launches, trace.uploaded) == (1, 12, 0)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("loop", "engine", "top", "options"),
    [
        ("gram-float", "gram", None, {}),
        ("short-square", "bytes", 65_535, {}),
        ("table", "bytes", 2, {"w": np.full(140_000, 127.0)}),
    ],
)
@pytest.mark.gpu
def test_long_rows_of_extreme_values_take_one_pass(loop, engine, top, options):
    signs = whole(seeded(), (6, 140_000), 0, 1, np.float32)
    signs[0], signs[1], signs[3] = 0, 1, signs[2]
    X = signs * top if top else signs - np.float32(0.49)
    route = Route("cuda", resident=True, engine=engine)
    with _hooks.force() as trace:
        check_pdist(route, X, "sqeuclidean", dtype=np.float32, **options)
    assert (route.loops, trace.packed) == ({loop}, X.size)
    assert trace.waits <= 4 + len(options)  # The weights' range takes one.
