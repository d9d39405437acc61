"""A GPU's exact products make all the sums and limbs of a pair together."""

import numpy as np
import pytest
from distance_inputs import LAYOUTS, pick, seeded, whole, with_gaps
from distance_reference import check_cdist, check_matrix, check_pdist
from routes import ROUTES
from scipy.spatial import distance
from search_reference import check_kneighbors, check_radius

import gpukern
from gpukern import _hooks

pytestmark = pytest.mark.gpu

GAPS = {"missing": -1}
# A metric, its greatest value and its options.
JOBS = [
    ("cityblock", 15, GAPS),
    ("sqeuclidean", 5, GAPS),
    ("hamming", 3, GAPS),
    ("cosine", 2, GAPS),
    ("correlation", 2, GAPS),
    ("yule", 1, {}),
    ("dice", 1, {}),
]
each_job = pytest.mark.parametrize(("metric", "top", "options"), JOBS, ids=[job[0] for job in JOBS])


@pytest.fixture
def bits():
    return ROUTES["cuda-resident"].forcing("bits")


def draw(rng, shape, top, options):
    X = whole(rng, shape, 0, top)
    return with_gaps(rng, X, -1) if "missing" in options else X


def selection(rng, features):
    return np.append(1.0, rng.random(features - 1) < 0.8)


@each_job
def test_either_side_of_each_edge_of_a_fragment(bits, metric, top, options):
    rng = seeded(metric)
    shapes = [(2, 9), (17, 33), (33, 256), (65, 257), (130, 37)]
    for rows, features in [*shapes, (9, 512), (9, 513), (9, 2048), (9, 2049)]:
        A, B = (draw(rng, (n, features), top, options) for n in (rows, rows // 2 + 1))
        A, B = (pick(rng, LAYOUTS.values())(X) for X in (A, B))
        check_pdist(bits, A, metric, square=pick(rng, [False, True]), **options)
        assert bits.loops == {"bits"}
        check_cdist(bits, B, A, metric, dtype=np.float32, w=selection(rng, features), **options)
        assert bits.loops <= {"bits", "table"}


@pytest.mark.sanitize
@pytest.mark.parametrize("features", [137, 2100])
@pytest.mark.parametrize("order", "CF")
def test_matrices_and_searches(bits, order, features):
    rng = seeded(features)
    X = np.asarray(draw(rng, (141, features), 2, GAPS), order=order)
    check_pdist(bits, X, "cityblock", **GAPS)
    assert bits.loops == {"bits"}
    check_kneighbors(bits, X, 2, "cosine", queries=X[:3], w=selection(rng, features), **GAPS)
    assert bits.loops <= {"bits", "table"}
    check_radius(bits, X[:19], 1, "correlation", **GAPS)
    assert bits.loops == {"bits"}


@each_job
def test_a_search_keeps_the_pairs_at_its_bound(bits, metric, top, options):
    X = draw(seeded(metric), (150, 23), top, options)
    for dtype in (np.float32, np.float64):
        matrix = bits.cdist(X[:40], X, metric, dtype=dtype, **options)
        for radius in np.nanquantile(matrix, [0, 0.1, 0.5], method="lower"):
            found = bits.radius_neighbors(X, radius, metric, queries=X[:40], dtype=dtype, **options)
            assert bits.loops == {"bits"}
            np.testing.assert_array_equal(np.sort(found[0]), np.sort(matrix[matrix <= radius]))


# Either side of the most that fragments hold, and that a tile keeps of a sum and of a count.
@pytest.mark.parametrize(
    ("top", "features"),
    [(5, 512), (5, 1024), (5, 1025), (5, 83_886), (5, 83_887), (2, 2**19 - 1), (1, 2**19)],
)
def test_the_greatest_sums(bits, top, features):
    X = np.repeat(np.int8([[0], [top], [top], [0]]), features, axis=1)
    X[3, ::7] = -1
    check_pdist(bits, X, "sqeuclidean", **GAPS)
    assert bits.loops == {"bits"}
    # Asking for the counts keeps these rows, up to 1,024 features, in fragments.
    sums, _ = bits.pdist(X[:3], "sqeuclidean", return_counts=True, **GAPS)
    np.testing.assert_array_equal(sums, distance.pdist(X[:3], "sqeuclidean"))


@pytest.mark.parametrize("weights", ["none", "some", "all 0"])
@pytest.mark.parametrize("rescale", [True, False])
@pytest.mark.parametrize(("metric", "top"), [("cityblock", 2), ("euclidean", 3), ("hamming", 3)])
def test_a_tile_finishes_a_sum_with_gaps_as_the_cpu_does(bits, metric, top, rescale, weights):
    rng = seeded(metric)
    X = draw(rng, (261, 700), top, GAPS)
    X[3], X[4, 40:], X[5, :30] = -1, -1, -1  # Some pairs then share no feature, and some few.
    given = GAPS | {"rescale": rescale}
    if weights != "none":
        given["w"] = selection(rng, X.shape[1]) * (weights == "some")
        given["w"][30:40] = 0
    for options in (given, given | {"min_shared": 20}):
        on_the_cpu = gpukern.pdist(X, metric, device="cpu", **options)
        np.testing.assert_array_equal(bits.pdist(X, metric, **options), on_the_cpu)
        assert bits.loops <= {"bits", "table"}
    if weights != "all 0":  # The reference would rescale by 0 / 0.
        check_cdist(bits, X[:9], X, metric, dtype=np.float32, **given)


def test_a_sum_with_gaps_in_few_long_rows_is_split_and_folded():
    X, route = draw(seeded(), (60, 200_000), 2, GAPS), ROUTES["cuda-resident"]
    found = route.pdist(X, "cityblock", **GAPS)
    assert route.loops == {"bits"}
    check_matrix(distance.squareform(found)[:4, 4:], X[:4], X[4:], "cityblock", GAPS)
    np.testing.assert_array_equal(found, gpukern.pdist(X, "cityblock", device="cpu", **GAPS))


@pytest.mark.sanitize
@pytest.mark.parametrize("rows", [100, 200], ids=["narrow tiles", "wide tiles"])
def test_tiles_that_keep_a_count(bits, rows):
    X = draw(seeded(rows), (rows, 4200), 2, GAPS)
    check_pdist(bits, X, "sqeuclidean", **GAPS)
    assert bits.loops == {"bits"}
    check_kneighbors(bits, X, 3, "sqeuclidean", **GAPS)
    assert bits.loops == {"bits"}


@pytest.mark.parametrize("width", range(130, 134))
def test_bytes_beside_a_row_are_not_read_as_its_own(width):
    X = whole(seeded(), (40, width), 0, 2)
    inner = gpukern.to_device(X, device="cuda")[:, 3:100]
    with _hooks.force(engine="bits") as trace:
        result = gpukern.pdist(inner, "cityblock", **GAPS)
    assert trace.loops == {"bits"}
    np.testing.assert_array_equal(np.asarray(result), distance.pdist(X[:, 3:100], "cityblock"))


@pytest.mark.sanitize
@pytest.mark.parametrize("options", [{}, GAPS], ids=["whole", "gaps"])
@pytest.mark.parametrize("limit", [None, 2**24], ids=["limbs at once", "limbs in turn"])
def test_limbs(limit, options):
    rng, route = seeded(), ROUTES["cuda-resident"].forcing("bytes")
    X = draw(rng, (400, 140) if limit else (131, 2101), 2, options)
    with gpukern.config(memory_limit=limit):
        check_pdist(route, X, "sqeuclidean", w=rng.uniform(2, 100, X.shape[1]), **options)
    assert route.loops == {"table"}


@pytest.mark.parametrize(
    ("shape", "metric", "top", "options", "loop", "launches"),
    [
        # Inspecting, packing and multiplying.
        ((3000, 137), "correlation", 2, GAPS, "bits", 3),
        ((3000, 2048), "king", 2, GAPS, "bits", 3),
        ((3000, 256), "dice", 1, {}, "bits", 3),
        ((300, 20_000), "cityblock", 2, GAPS, "bits", 3),
        ((300, 20_000), "correlation", 2, GAPS, "bits", 4),  # Its seven sums meet in a fold.
        # Weights are first tallied, and cut into limbs, which meet in a fold.
        ((200, 20_000), "sqeuclidean", 2, GAPS | {"w": np.linspace(1, 2, 20_000)}, "table", 6),
    ],
)
def test_one_launch_makes_all_the_sums(shape, metric, top, options, loop, launches):
    X = gpukern.to_device(draw(seeded(), shape, top, options), device="cuda")
    with _hooks.force(engine="bytes" if loop == "table" else "bits") as trace:
        gpukern.pdist(X, metric, **options)
    assert (trace.loops, trace.launches) == ({loop}, launches)
