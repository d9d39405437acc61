"""negative_dot is the one metric whose distances, bounds and radii can be below zero."""

import numpy as np
import pytest
from distance_inputs import pick, seeded, whole
from distance_reference import check_cdist, check_pdist, reference
from numpy.testing import assert_allclose, assert_array_equal
from routes import has_gram
from scipy.cluster import hierarchy
from scipy.spatial.distance import squareform
from search_reference import assert_exact, check_kneighbors, check_radius, radius_for

import gpukern

DOT = "negative_dot"

KINDS = {
    "normal": lambda rng, X: X,
    "offset": lambda rng, X: X + 1e4,
    "rows of every size": lambda rng, X: X * 10 ** rng.uniform(-17, 17, (len(X), 1)) / 30,
    "sparse": lambda rng, X: X * (rng.random(X.shape) < 0.01),
    "spikes": lambda rng, X: X * 1e5 ** (rng.random(X.shape) < 0.01),
    "not finite": lambda rng, X: np.where(rng.random(X.shape) < 1e-3, [[np.nan], [np.inf]] * 70, X),
    "whole": lambda rng, X: np.rint(X * 900) + (np.arange(len(X)) == 5)[:, None] / 2,
}


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("kind", KINDS)
def test_the_guarded_product(route, kind, dtype):
    rng, route = seeded(kind), route.forcing("gram")
    X = KINDS[kind](rng, rng.normal(size=(140, 300)))
    for options in [{}, {"w": rng.uniform(0, 3, 300)}]:
        check_pdist(route, X, DOT, dtype=dtype, **options)
        check_cdist(route, X[:33], X[20:], DOT, dtype=dtype, **options)
        assert route.engines == {"gram" if has_gram(route.device, dtype) else "direct"}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_rows_are_split(route, dtype):
    X = seeded().normal(1, 1, (9, 70_000)).astype(np.float32)
    check_pdist(route.forcing("gram"), X, DOT, dtype=dtype)


def test_rows_of_zeros_do_not_make_the_product_give_up(route):
    X = seeded().normal(size=(1200, 500)).astype(np.float32)
    X[::3] = 0
    result = route.cdist(X, X[::-1], DOT, dtype=np.float32)
    assert route.engines == {"gram"}
    assert_array_equal(result[::3], 0)
    assert not np.signbit(result[::3]).any()
    assert_allclose(result, -X @ X[::-1].T, atol=5e-3)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("engine", "low", "high"),
    [("bits", 0, 1), ("bits", -1, 1), ("bytes", -128, 127), ("bytes", 0, 255)],
)
def test_whole_numbers_are_exact(route, engine, low, high):
    rng, route = seeded(low, high), route.forcing(engine)
    for dtype in (np.float32, np.float64):
        X = whole(rng, (140, 500), low, high, pick(rng, [np.int16, np.float32]))
        check_pdist(route, X, DOT, dtype=dtype)
        assert route.engines == {engine}
        check_cdist(route, X[:40], X, DOT, dtype=dtype, w=rng.integers(0, 2, 500))
        assert route.engines == {engine}
    assert_exact(route, X, 7, np.quantile(reference(X, X, DOT), 0.05), DOT)
    assert route.engines == {engine}


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("engine", ["screen", "gram", "direct"])
@pytest.mark.parametrize("offsets", [(0, 0), (3, 3), (3, -3)])
def test_searches_among_rows_of_unequal_norms(route, engine, dtype, offsets):
    """The nearest are negative, all are, or none is. There are enough rows for seeds."""
    rng, route = seeded(engine), route.forcing(engine)
    X = rng.normal(offsets[0], 1, (4000, 40)) * rng.lognormal(0, 0.5, (4000, 1))
    X, queries = X.astype(np.float32), rng.normal(offsets[1], 1, (8, 40)).astype(np.float32)
    for some in (queries, queries[:2]):
        check_kneighbors(route, X, 5, DOT, queries=some, dtype=dtype)
        assert route.engines == {engine} or not has_gram(route.device, dtype)
        radius = radius_for(X, some, DOT, {}, 20)
        check_radius(route, X, radius, DOT, queries=some, dtype=dtype)


@pytest.mark.parametrize("scale", [1e-4, 1e5])
def test_the_screen_takes_queries_of_any_scale(route, scale):
    """Unless it scaled them, it would leave most pairs as candidates, and give up."""
    rng = seeded()
    X, queries = rng.normal(size=(6000, 64)), rng.normal(size=(60, 64)) * scale
    queries[0], queries[1, 0] = 0, np.nan
    check_kneighbors(route, X, 3, DOT, queries=queries)
    assert route.engines == {"screen"}
    check_radius(route, X, -25 * scale, DOT, queries=queries)
    assert route.engines == {"screen"}


@pytest.mark.parametrize("engine", ["screen", "direct"])
@pytest.mark.parametrize(("size", "dtype"), [(1e25, np.float32), (1e160, np.float64)])
def test_products_that_overflow_tie(route, engine, size, dtype):
    X = seeded().uniform(1, 2, (300, 8)) * size
    route = route.forcing(engine)
    distances, indices = route.kneighbors(X, 3, DOT, queries=X[:9], dtype=dtype)
    assert_array_equal(distances, -np.inf)
    assert_array_equal(indices, [[0, 1, 2]] * 9)
    assert route.radius_neighbors(X, -np.inf, DOT, queries=X[:9], dtype=dtype)[2][-1] == 9 * 300


def test_outliers_too_large_for_the_screen_are_all_measured(route):
    X = seeded().uniform(1, 2, (600, 40))
    X[::20] *= 1e40
    check_kneighbors(route.forcing("overflowing screen"), X, 2, DOT, queries=X[1:9])


@pytest.mark.parametrize("count", [1, 20, 300])
def test_an_index(device, count):
    rng = seeded(count)
    X = (rng.normal(size=(9000, 128)) * rng.lognormal(0, 0.5, (9000, 1))).astype(np.float32)
    index = gpukern.Index(X, DOT, device=device)
    for queries in (whole(rng, (count, 128), -9, 9), rng.normal(0, 1e-3, (count, 128))):
        expected = reference(queries.astype(float), X.astype(float), DOT)
        distances, indices = index.kneighbors(4, queries=queries)
        assert_array_equal(indices, np.argsort(expected)[:, :4])
        assert_allclose(distances, np.sort(expected)[:, :4], 1e-11)
        radius = distances.mean()
        indptr = index.radius_neighbors(radius, queries=queries)[2]
        assert_array_equal(np.diff(indptr), (expected <= radius).sum(axis=1))


def test_a_negative_radius_is_rounded_as_the_distances_are():
    X = [[1000.1], [1000.4], [65519], [65521]]
    for radius, expected in [(-1000.3, [3, 2, 1]), (-1000.2, [3, 2, 1, 0]), (-np.inf, [3])]:
        found = gpukern.radius_neighbors(X, radius, DOT, queries=[[1]], dtype=np.float16)
        assert found[1].tolist() == expected
    with pytest.raises(ValueError, match="radius must not be NaN"):
        gpukern.radius_neighbors(X, np.nan, DOT)


@pytest.mark.parametrize("method", ["single", "complete", "average", "weighted"])
def test_linkage(device, method):
    X = seeded().normal(size=(70, 6))
    expected = hierarchy.linkage(squareform(-X @ X.T, checks=False), method)
    assert_allclose(gpukern.linkage(X, method, DOT, device=device), expected, atol=1e-11)


@pytest.mark.parametrize("name", ["dot", "IP", "inner_product"])
def test_its_other_names_are_refused_for_their_sign(name):
    with pytest.raises(ValueError, match="Use 'negative_dot', which is minus the inner product"):
        gpukern.pdist([[1], [2]], name)
