"""Few rows on a side: a GPU's thin tile, and on the CPU the elementwise loop as it chooses."""

import numpy as np
import pytest
from distance_inputs import DTYPES, LAYOUTS, seeded, values, whole, with_gaps
from distance_reference import (
    ALL_METRICS,
    WEIGHTED,
    WITH_MISSING,
    check_cdist,
    check_matrix,
    check_pdist,
    reference,
)
from routes import Route
from search_reference import assert_exact

from gpukern import _hooks

each_result = pytest.mark.parametrize("dtype", [np.float32, np.float64])


@pytest.fixture
def thin(device):
    return Route(device, resident=True, engine="thin")


def assert_thin(route, dtype=None):
    """With a `dtype`, also that a GPU's sums had that type."""
    assert route.engines == {"thin" if route.device == "cuda" else "direct"}
    if dtype and route.device == "cuda":
        assert route.loops == {"float" if dtype == np.float32 else "double"}


def normal(*shape, dtype=np.float32):
    return seeded(shape).normal(size=shape).astype(dtype)


@pytest.mark.sanitize
@each_result
@pytest.mark.parametrize(
    ("a", "b", "features"),
    [(1, 1, 1), (2, 3, 9001), (700, 7, 61), (3, 2100, 3), (9, 300, 170), (150, 131, 40)],
)
def test_each_shape_of_tile(thin, a, b, features, dtype):
    X = normal(a + b, features, dtype=dtype)
    for layout in (np.ascontiguousarray, np.asfortranarray):
        check_cdist(thin, layout(X[:a]), layout(X[a:]), dtype=dtype)
        assert_thin(thin, dtype)


@pytest.mark.sanitize
@each_result
@pytest.mark.parametrize(("rows", "features"), [(2, 5), (15, 6001), (101, 900), (190, 33)])
def test_each_shape_of_triangle(thin, rows, features, dtype):
    X = normal(rows, features, dtype=dtype)
    for square in (False, True):
        check_pdist(thin, X, "cityblock", square=square, dtype=dtype)
        assert_thin(thin, dtype)
    check_cdist(thin, X, X.copy(), "correlation", dtype=dtype)
    assert_thin(thin, dtype)


@each_result
@pytest.mark.parametrize(
    ("metric", "p"),
    [(metric, None) for metric in ALL_METRICS if metric not in ("mahalanobis", "minkowski")]
    + [("minkowski", p) for p in (1.7, 3, 4, 7)],
)
def test_every_step_with_weights_and_gaps(thin, metric, p, dtype):
    rng = seeded(metric)
    for rows, features in [(7, 3001), (70, 300)]:
        X = values(rng, (rows, features), metric, dtype)
        w = rng.uniform(0.1, 3, features) * (rng.random(features) < 0.9)
        for options in [{}, {"w": w}][: 1 + (metric in WEIGHTED)]:
            options |= {"dtype": dtype} | ({"p": p} if p else {})
            check_pdist(thin, X, metric, **options)
            assert_thin(thin)
            if metric in WITH_MISSING:
                gappy = with_gaps(rng, X, np.nan)
                check_cdist(thin, gappy[1:], gappy[:3], metric, missing=np.nan, **options)
                assert_thin(thin)


@pytest.mark.parametrize("kind", DTYPES)
def test_every_type_and_layout(thin, kind):
    X = values(seeded(), (43, 70), "cityblock", kind)
    for layout in LAYOUTS.values():
        for dtype in (np.float32, np.float64):
            check_cdist(thin, layout(X), layout(X[:5]), "cityblock", dtype=dtype)
            assert_thin(thin)


@pytest.mark.sanitize
def test_a_mask_and_counts(thin):
    X = whole(seeded(), (11, 2500), 0, 2)
    masked = np.ma.masked_array(X, seeded().random(X.shape) < 0.1)
    distances, counts = thin.pdist(masked, "cityblock", return_counts=True)
    assert_thin(thin)
    present = (~masked.mask).astype(np.int64)
    np.testing.assert_array_equal(counts, (present @ present.T)[np.triu_indices(len(X), 1)])
    coded = thin.pdist(masked.filled(-1), "cityblock", missing=-1)
    np.testing.assert_array_equal(distances, coded)


@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean", "chebyshev"])
def test_whole_numbers_are_exact(thin, metric):
    X = whole(seeded(), (9, 200_003), 0, 12, np.float32)
    X[4] = X[0]
    check_pdist(thin, X, metric, dtype=np.float32)
    assert_thin(thin, np.float32)


@pytest.mark.parametrize("metric", ["sqeuclidean", "braycurtis", "canberra"])
def test_many_equal_terms(thin, metric):
    """Rounding errors all lean one way when the terms are alike."""
    for rows, repeats in [(4, 500_000), (100, 20_000)]:
        X = np.tile(seeded().uniform(0.5, 2, (rows, 2)).astype(np.float32), repeats)
        result = thin.pdist(X, metric, dtype=np.float32, square=True)
        check_matrix(result[:2, :4], X[:2], X[:4], metric, {})
        assert_thin(thin, np.float32)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("dtype", "scale"),
    [(np.float32, 1e-30), (np.float32, 1e30), (np.float64, 1e-200), (np.float64, 1e200)],
)
def test_squares_that_leave_the_range(thin, dtype, scale):
    """In one pair or in all, and with or without splits."""
    for rows, features in [(40, 9), (5, 9000), (3, 300_000)]:
        X = normal(rows, features, dtype=dtype)
        for scaled in (2, rows):
            Y = np.vstack([X[:scaled] * dtype(scale), X[scaled:]])
            found = thin.pdist(Y, dtype=dtype, square=True)[0, 1:scaled]
            expected = np.linalg.norm(X[1:scaled].astype(float) - X[0], axis=1) * scale
            np.testing.assert_allclose(found, expected, rtol=1e-5 if dtype == np.float32 else 1e-12)
            assert_thin(thin)


@pytest.mark.sanitize
def test_searches(thin):
    X = whole(seeded(), (900, 20), 0, 3, np.float32)
    assert_exact(thin, X, 4, 14, queries=X[:6])
    assert_thin(thin)
    assert_exact(thin, X[:30], 4, 22)
    assert_thin(thin)


@pytest.mark.sanitize
@each_result
@pytest.mark.parametrize("scale", [1, 1e-25, 1e25])
def test_cosines_of_rows_that_are_not_scaled_first(device, dtype, scale):
    route, X = Route(device, resident=True), normal(600, 700, dtype=dtype) * dtype(scale)
    X[1], X[2], X[3, 0], X[4, 0] = X[0], 0, np.inf, np.nan
    for XA, XB in [(X[:2], X), (X, X[:7]), (X.reshape(6, -1)[1:], X.reshape(6, -1)[2:])]:
        check_cdist(route, XA, XB, "cosine", dtype=dtype)
        assert device == "cpu" or route.engines == {"thin"}


def test_a_small_cosine_distance_keeps_its_digits(device):
    X = normal(12, 400_000)
    X[1] = X[0] + np.float32(1e-4) * X[1]
    found = Route(device, resident=True).pdist(X, "cosine", dtype=np.float32)[0]
    assert found == pytest.approx(
        reference(*X[:2, None].astype(float), "cosine").item(), rel=1e-3, abs=0
    )


@pytest.mark.gpu
@pytest.mark.parametrize("metric", ["euclidean", "cityblock", "cosine"])
def test_few_rows_are_not_packed_and_give_the_same_bits_again(metric):
    route, X = Route("cuda", resident=True), normal(16, 300_000)
    for XA, XB in [(X, X[1:]), (X.reshape(-1, 64), X[:8, :64])]:
        with _hooks.force() as trace:
            first, second = (route.cdist(XA, XB, metric, dtype=np.float32) for _ in range(2))
        assert (trace.engines, trace.packed) == ({"thin"}, 0)
        check_matrix(first[:9], XA[:9], XB, metric, {})
        np.testing.assert_array_equal(first, second)
