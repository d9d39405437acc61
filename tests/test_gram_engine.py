"""The `gram` engine: a matrix product, guarded so that cancellation never reaches a result."""

import numpy as np
import pytest
from distance_inputs import seeded
from distance_reference import check_cdist, check_matrix, check_pdist
from routes import Route

from gpukern import _native, cuda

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


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def gram(request):
    """The CPU has no such engine, and must keep the same contract without it."""
    return Route(request.param, resident=True, engine="gram")


def has_engine(device, dtype):
    """In float64 it takes a data-centre card, running code for sm_80 or later."""
    if device == "cpu" or dtype == np.float32:
        return device == "cuda"
    card = cuda.get_current_device().compute_capability
    return card in [(8, 0), (9, 0), (10, 0)] and _native.CUDA_ARCHS != "75-ptx"


@each_dtype
@pytest.mark.parametrize("metric", METRICS)
def test_ordinary_data_takes_the_engine(gram, metric, dtype):
    rng = seeded(metric)
    for rows, features in [(17, 33), (127, 64), (129, 65), (257, 31), (40, 1025), (5, 32_769)]:
        X = rng.normal(size=(rows, features)).astype(dtype)
        check_pdist(gram, X, metric, dtype=dtype)
        check_cdist(gram, X[::3].T + 0.5, X.T.copy(), metric, dtype=dtype, columns=True)
        assert ("gram" in gram.engines) == has_engine(gram.device, dtype), (rows, features)


@each_dtype
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("kind", HARD)
def test_hard_data(gram, kind, metric, dtype):
    rng = seeded(kind)
    X = HARD[kind](rng, rng.normal(size=(140, 130))).astype(dtype)
    check_pdist(gram, X, metric, dtype=dtype)
    check_cdist(gram, X[-30:], X, metric, dtype=dtype)


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(("given", "wanted"), [("d", "f"), ("f", "d"), ("e", "f"), ("i", "f")])
def test_result_and_input_of_different_types(gram, metric, given, wanted):
    rng = seeded(metric)
    X = near_duplicates(rng, rng.normal(size=(70, 130))) * 300 + 2e4
    check_pdist(gram, X.astype(given), metric, dtype=np.dtype(wanted))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("scale", [1e-140, 1e140])
def test_magnitudes_beyond_float32(gram, metric, scale):
    check_pdist(gram, seeded().normal(size=(70, 130)) * scale, metric)


@each_dtype
def test_whole_numbers_stay_exact(gram, dtype):
    X = seeded().integers(0, 400, (140, 130)).astype(dtype)
    check_pdist(gram, X, "sqeuclidean", dtype=dtype)


@each_dtype
@pytest.mark.parametrize("metric", ["sqeuclidean", "correlation"])
def test_a_million_features(gram, metric, dtype):
    X = seeded().random((4, 1_000_000))
    X[2], X[3] = X[0] + 0.1, X[1] * (1 + 1e-4)
    check_pdist(gram, X.astype(dtype), metric, dtype=dtype)


@pytest.mark.gpu
@each_dtype
@pytest.mark.parametrize("kind", ["offset", "tight-clusters", "near-duplicates", "non-finite"])
def test_large_inputs_with_the_choice_left_open(kind, dtype):
    rng, route = seeded(kind), Route("cuda", resident=True)
    X = HARD[kind](rng, rng.normal(size=(4100, 520))).astype(dtype)
    result = route.cdist(X, X.copy(), "sqeuclidean", dtype=dtype)
    check_matrix(result[1::41], X[1::41], X, "sqeuclidean", {}, f"by {route.engines}")
    np.testing.assert_array_equal(result, result.T)
