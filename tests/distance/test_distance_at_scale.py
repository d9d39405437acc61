"""Over 2**31 input elements, and over 2**31 pairs, checked on samples that include the last."""

import numpy as np
import pytest
from distance_inputs import seeded
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import gpukern
from gpukern import _hooks

pytestmark = [pytest.mark.large, pytest.mark.gpu]

DEVICE = "cuda"
ROWS, FEATURES = 2**17 + 2**10 + 3, 2**14 + 1
MANY = 66_000  # Rows that have over 2**31 pairs.


def sample(n, count=6):
    """Some indices below n, in order, with the first and the last two."""
    return np.unique([0, n - 2, n - 1, *seeded(n).integers(0, n, count)])


@pytest.fixture(scope="module")
def codes():
    """A flat array of over 2**31 genotypes, on the host and on the device."""
    flat = np.frombuffer(seeded().bytes(2**26 + 15), np.int8) & 3
    flat = np.resize(flat, ROWS * FEATURES)
    return {"host": flat, "device": gpukern.to_device(flat, device=DEVICE)}


@pytest.mark.parametrize("where", ["host", "device"])
@pytest.mark.parametrize("columns", [False, True])
@pytest.mark.parametrize("engine", ["direct", "bytes", "bits"])
def test_pdist_of_over_two_billion_elements(codes, engine, columns, where):
    shape = (len(codes["host"]) // 200, 200) if columns else (200, len(codes["host"]) // 200)
    host, X = (codes[key][: shape[0] * shape[1]].reshape(shape) for key in ("host", where))
    with _hooks.force(engine=engine) as trace:
        result = gpukern.pdist(X, "cityblock", columns=columns, device=DEVICE)
    assert engine in trace.engines
    picked = sample(200, 1)
    rows = (host.T if columns else host)[picked]
    expected = [[abs(a - b).sum(dtype=np.int64) for b in rows] for a in rows]
    assert_array_equal(distance.squareform(np.asarray(result))[np.ix_(picked, picked)], expected)


@pytest.mark.parametrize("where", ["host", "device"])
@pytest.mark.parametrize("metric", ["sqeuclidean", "chebyshev", "correlation"])
def test_cdist_and_kneighbors_of_over_two_billion_elements(codes, metric, where):
    host, X = (codes[key].reshape(ROWS, FEATURES) for key in ("host", where))
    picked = sample(ROWS)
    queries = host[picked]
    expected = distance.cdist(queries, queries, metric)
    wide = np.asarray(gpukern.cdist(queries, X, metric, device=DEVICE))
    tall = np.asarray(gpukern.cdist(X, queries, metric, device=DEVICE))
    assert_allclose(wide[:, picked], expected, 1e-12, 1e-12)
    assert_allclose(tall.T, wide, 1e-12, 1e-12)
    nearest, indices = gpukern.kneighbors(X, 2, metric, queries=queries, device=DEVICE)
    assert_array_equal(np.asarray(indices)[:, 0], picked)
    assert_allclose(np.asarray(nearest), np.sort(wide)[:, :2], 1e-12, 1e-12)


@pytest.mark.parametrize(
    ("engine", "metric"),
    [
        ("direct", "cityblock"),
        ("direct", "chebyshev"),
        ("bytes", "sqeuclidean"),
        ("bits", "cityblock"),
        ("gram", "euclidean"),
    ],
)
def test_over_two_billion_pairs(engine, metric):
    rng = seeded(engine)
    host = rng.normal(size=(MANY, 64)) if engine == "gram" else rng.integers(0, 4, (MANY, 64))
    host = host.astype(np.float32)
    X, picked = gpukern.to_device(host, device=DEVICE), sample(MANY)
    expected = distance.cdist(host[picked], host, metric)
    with _hooks.force(engine=engine) as trace:
        result = gpukern.pdist(X, metric)
        for i, row in zip(picked.tolist(), expected, strict=True):
            start = i * MANY - i * (i + 1) // 2
            assert_allclose(np.asarray(result[start : start + MANY - i - 1]), row[i + 1 :], 1e-5)
        del result

        result = gpukern.cdist(X[MANY // 2 :], X, metric)
        for i, row in zip(picked.tolist(), expected, strict=True):
            assert_allclose(np.asarray(result[:, i]), row[MANY // 2 :], 1e-5)
        del result

        nearest, indices = (np.asarray(x)[picked] for x in gpukern.kneighbors(X, 4, metric))
    assert engine in trace.engines
    expected[np.arange(len(picked)), picked] = np.inf
    assert_allclose(nearest, np.sort(expected)[:, :4], 1e-5)
    assert_allclose(nearest, np.take_along_axis(expected, indices, 1), 1e-5)


def test_squares_of_over_two_billion_elements():
    n = 46_400
    X = gpukern.to_device(np.arange(n, dtype=np.float32)[:, None], device=DEVICE)
    for make in (
        lambda: gpukern.pdist(X, "cityblock", square=True),
        lambda: gpukern.squareform(gpukern.pdist(X, "cityblock")),
    ):
        square = make()
        for i in sample(n).tolist():
            assert_array_equal(np.asarray(square[i]), abs(np.arange(n) - i))
        assert_array_equal(np.asarray(gpukern.squareform(square)[-6:]), [1, 2, 3, 1, 2, 1])
        del square


def test_blocks_shrink_when_another_library_holds_most_of_the_gpu():
    cupy = pytest.importorskip("cupy")
    X = np.random.default_rng(0).normal(size=(12_000, 3000))  # 290 MB, and 580 MB of distances.
    gpukern.pdist(X[:10], device="cuda")
    gpukern._native.trim(0)
    held = cupy.cuda.runtime.malloc(cupy.cuda.runtime.memGetInfo()[0] - 400_000_000)
    try:
        result = gpukern.pdist(X, device="cuda")
    finally:
        cupy.cuda.runtime.free(held)
    result = gpukern.squareform(result)
    for i in (0, 5001, 11_999):
        np.testing.assert_allclose(result[i], np.linalg.norm(X - X[i], axis=1), rtol=1e-12)
