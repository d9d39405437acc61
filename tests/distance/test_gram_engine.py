"""The `gram` engine: a matrix product, guarded so that cancellation never reaches a result."""

import numpy as np
import pytest
from distance_inputs import keywords, seeded
from distance_reference import check_cdist, check_matrix, check_pdist
from routes import ISAS, Route, has_gram, resident_route
from scipy.spatial import distance

import gpukern
from gpukern import _native

METRICS = ["sqeuclidean", "euclidean", "cosine", "correlation", "seuclidean"]
each_dtype = pytest.mark.parametrize("dtype", [np.float32, np.float64])


def clusters(rng, X, spread):
    return X[rng.integers(0, 10, len(X))] + spread * X[::-1]


def near_duplicates(rng, X):
    """Pairs at every separation, so that some lie on either side of the guard's threshold."""
    half = len(X) // 2
    X[-half:] = X[:half] + np.geomspace(1e-9, 3, half)[:, None] * rng.normal(size=X[:half].shape)
    return X


def planted(X, *values):
    for place, value in enumerate(values):
        X[7 * place + 1, -1 - place] = value
    return X


# Each makes hard data from standard normal data.
HARD = {
    "offset": lambda rng, X: X + 1e4,
    "offset-per-column": lambda rng, X: X + rng.normal(0, 1e5, X.shape[1]),
    "offset-per-row": lambda rng, X: X + rng.normal(0, 1e3, (len(X), 1)),
    "tight-clusters": lambda rng, X: clusters(rng, X, 1e-3),
    "loose-clusters": lambda rng, X: clusters(rng, X, 0.3),
    "duplicates": lambda rng, X: X[rng.integers(0, len(X), len(X))],
    "all-equal": lambda rng, X: X[[0] * len(X)],
    "near-duplicates": near_duplicates,
    "row-scales": lambda rng, X: X * np.geomspace(1e-8, 1e8, len(X))[:, None],
    "column-scales": lambda rng, X: X * np.geomspace(1e-8, 1e8, X.shape[1]),
    "heavy-tails": lambda rng, X: rng.standard_cauchy(X.shape) ** 3,
    "one-outlier": lambda rng, X: planted(X, 1e12),
    "shared-spike": lambda rng, X: X + 1e4 * np.eye(X.shape[1])[rng.integers(0, 3, len(X))],
    "sparse": lambda rng, X: X * (rng.random(X.shape) < 0.02),
    "tiny": lambda rng, X: X * 1e-15,
    "huge": lambda rng, X: X * 1e15,
    "non-finite": lambda rng, X: planted(X, np.nan, np.inf, -np.inf),
    "constant-differences": lambda rng, X: X[0] + 0.1 * np.arange(len(X))[:, None],
    "two-values": lambda rng, X: np.where(X > 0, 1 / 3, -0.7),
    "collinear": lambda rng, X: np.outer(X[:, 0], X[0]),
}


class Guarded(Route):
    """Checks after each call that `gram` finished it, wherever there is such an engine."""

    def _call(self, *args, **options):
        result = super()._call(*args, **options)
        available = has_gram(self.device, options.get("dtype", np.float64))
        assert self.engines == {"gram" if available else "direct"}
        return result


@pytest.fixture(params=[*ISAS, pytest.param("cuda", marks=pytest.mark.gpu)])
def gram(request):
    return resident_route(request.param, Guarded).forcing("gram")


@each_dtype
@pytest.mark.parametrize("metric", METRICS)
def test_ordinary_data_takes_the_engine(gram, metric, dtype):
    rng = seeded(metric)
    for rows, features in [(17, 33), (127, 64), (129, 65), (257, 31), (40, 1025), (5, 32_769)]:
        X = rng.normal(size=(rows, features)).astype(dtype)
        check_pdist(gram, X, metric, dtype=dtype)
        check_cdist(gram, X[::3].T + 0.5, X.T.copy(), metric, dtype=dtype, columns=True)


@each_dtype
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", HARD)
def test_hard_data(gram, kind, metric, dtype):
    if metric == "seuclidean" and kind in ("all-equal", "sparse", "non-finite"):
        gram = Route(gram.device, gram.isa, resident=True, engine="gram")  # Infinite weights.
    rng = seeded(kind)
    X = HARD[kind](rng, rng.normal(size=(140, 130))).astype(dtype)
    check_pdist(gram, X, metric, dtype=dtype)
    check_cdist(gram, X[-30:], X, metric, dtype=dtype)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("given", "wanted"), [("d", "f"), ("f", "d"), ("e", "f"), ("i", "f")])
def test_result_and_input_of_different_types(gram, metric, given, wanted):
    if given in "ei" and metric in ("sqeuclidean", "euclidean"):
        gram = Route(gram.device, gram.isa, resident=True, engine="gram")  # Whole numbers.
    rng = seeded(metric)
    X = near_duplicates(rng, rng.normal(size=(70, 130))) * 300 + 2e4
    check_pdist(gram, X.astype(given), metric, dtype=np.dtype(wanted))


@pytest.mark.sanitize
@each_dtype
def test_mahalanobis_of_close_rows_far_from_zero(gram, dtype):
    rng = seeded()
    X = near_duplicates(rng, rng.normal(size=(140, 37))) + 1e4
    check_pdist(gram, X, "mahalanobis", dtype=dtype, **keywords(rng, "mahalanobis", 37, True))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_magnitudes_beyond_float32(gram, metric, scale):
    check_pdist(gram, seeded().normal(size=(70, 130)) * scale, metric)


@each_dtype
def test_whole_numbers_stay_exact(device, dtype):
    route = Route(device, resident=True, engine="gram")
    X = seeded().integers(0, 400, (140, 130)).astype(dtype)
    check_pdist(route, X, "sqeuclidean", dtype=dtype)
    assert route.engines == {"direct"}


@each_dtype
def test_whole_rows_among_fractions_stay_exact(gram, dtype):
    X = seeded().integers(0, 300, (40, 130)).astype(dtype)
    X[::4] += 0.3
    whole = np.arange(40) % 4 > 0
    result = gram.pdist(X, "sqeuclidean", dtype=dtype, square=True)[whole][:, whole]
    np.testing.assert_array_equal(result, ((X[whole, None] - X[whole]) ** 2).sum(axis=2))


@each_dtype
@pytest.mark.parametrize("metric", ["sqeuclidean", "cosine"])
def test_rounding_errors_that_lean_one_way(gram, metric, dtype):
    """Each pair adds the same two terms over and over, at every angle."""
    X = np.tile(seeded().normal(size=(120, 2)).astype(dtype), 300)
    check_pdist(gram, X, metric, dtype=dtype)


@each_dtype
@pytest.mark.parametrize("metric", ["sqeuclidean", "correlation"])
def test_a_million_features(gram, metric, dtype):
    X = seeded().random((4, 1_000_000))
    X[2], X[3] = X[0] + 0.1, X[1] * (1 + 1e-4)
    check_pdist(gram, X.astype(dtype), metric, dtype=dtype)


@each_dtype
@pytest.mark.parametrize("kind", ["offset", "tight-clusters", "near-duplicates", "all-equal"])
def test_the_cpu_gives_up_only_where_doubts_are_many(isa, kind, dtype):
    rng, route = seeded(kind), Route("cpu")
    X = HARD[kind](rng, rng.normal(size=(900, 300))).astype(dtype)
    results = []
    for threads in (1, 2, 7):
        with gpukern.config(threads=threads):
            results.append(route.cdist(X[:700], X, "sqeuclidean", dtype=dtype))
        np.testing.assert_array_equal(results[-1], results[0])
    check_matrix(results[0][::41], X[:700:41], X, "sqeuclidean", {})
    assert route.engines == {"gram" if kind in ("offset", "near-duplicates") else "direct"}


@pytest.mark.gpu
@each_dtype
@pytest.mark.parametrize("kind", ["offset", "tight-clusters", "near-duplicates", "non-finite"])
def test_large_inputs_with_the_choice_left_open(kind, dtype):
    rng, route = seeded(kind), Route("cuda", resident=True)
    X = HARD[kind](rng, rng.normal(size=(4100, 520))).astype(dtype)
    result = route.cdist(X, X.copy(), "sqeuclidean", dtype=dtype)
    check_matrix(result[1::41], X[1::41], X, "sqeuclidean", {}, f"by {route.engines}")
    np.testing.assert_array_equal(result, result.T)
    loop = "gram-float" if dtype is np.float32 and kind != "tight-clusters" else "gram-double"
    finishes = has_gram("cuda", dtype if loop == "gram-float" else np.float64)
    if (kind, dtype) == ("tight-clusters", np.float32) and _native.CUDA_ARCHS == "80-ptx":
        # On a later card, that code's float64 product may be rated below the float32 loop.
        assert route.loops in ({"gram-double"}, {"float"})
    elif finishes and (kind, dtype) != ("tight-clusters", np.float64):
        assert route.loops == {loop}
    else:
        assert route.engines == {"direct"}


@pytest.mark.gpu
def test_the_passes_before_one_that_is_given_up_stand():
    """Half of the features are ordinary, and in the other half every other row is the same."""
    rng, route = seeded(), Route("cuda", resident=True)
    X = rng.normal(size=(700, 65_536)).astype(np.float32)
    X[::2, 32_768:] = X[0, 32_768:]
    with gpukern.config(memory_limit=1_200_000_000):  # It has room to pack one half at a time.
        result = route.pdist(X, "sqeuclidean", dtype=np.float32, square=True)
    check_matrix(result[::101], X[::101], X, "sqeuclidean", {})
    assert route.engines == {"gram", "direct"}


@pytest.mark.gpu
def test_a_projection_in_several_launches():
    """Each launch is short, so that Ctrl-C is heard between them."""
    rng, route = seeded(), Route("cuda", resident=True)
    X, options = rng.normal(size=(9000, 512)), keywords(rng, "mahalanobis", 512, True)
    result = route.cdist(X[:2], X, "mahalanobis", **options)
    check_matrix(result[:, ::499], X[:2], X[::499], "mahalanobis", options)


@pytest.mark.gpu
@pytest.mark.sanitize
@pytest.mark.parametrize("order", ["C", "F"])
@each_dtype
def test_teams_of_readers_pack_long_splits(order, dtype):
    X = np.asarray(seeded().random((9, 700_001), np.float32), order=order)
    X[3] = X[4]
    route = Route("cuda", resident=True, engine="gram")
    tolerance = 1e-5 if dtype is np.float32 else 1e-12
    for metric in ("euclidean", "correlation"):
        expected = distance.pdist(X.astype(np.float64, "C"), metric)
        actual = route.pdist(X, metric, dtype=dtype)
        np.testing.assert_allclose(actual, expected, tolerance, atol=1e-12)
        assert route.engines == {"gram" if has_gram("cuda", dtype) else "direct"}
