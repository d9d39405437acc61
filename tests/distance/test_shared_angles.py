"""cosine and correlation with missing values: means and norms over each pair's shared features."""

import numpy as np
import pytest
from distance_inputs import seeded, whole, with_gaps
from distance_reference import ANGLES, check_cdist, check_matrix, check_pdist
from scipy.spatial import distance
from search_reference import check_kneighbors

import gpukern

nan = np.nan
both_angles = pytest.mark.parametrize("metric", ANGLES)
both_dtypes = pytest.mark.parametrize("dtype", [np.float32, np.float64])

KINDS = {
    "genotypes": lambda rng, shape: whole(rng, shape, 0, 2),
    "bytes": lambda rng, shape: whole(rng, shape, 0, 127),
    "years": lambda rng, shape: whole(rng, shape, 2000, 2003, np.int16),
    "fractions": lambda rng, shape: rng.normal(size=shape).astype(np.float32),
    "far from zero": lambda rng, shape: rng.normal(1e6, 1, shape),
}


def weightings(rng, features):
    selection = (rng.random(features) < 0.7).astype(float)
    return [{}, {"w": selection}, {"w": selection * rng.uniform(0.1, 3, features)}]


@both_angles
def test_each_pair_is_scipys_on_its_shared_features(route, metric):
    X = with_gaps(seeded(), seeded(1).normal(size=(6, 40)), nan, 0.3)
    w = np.linspace(0.5, 2, 40)
    actual = route.pdist(X, metric, missing=nan, w=w, square=True)
    for i, j in zip(*np.triu_indices(6, 1), strict=True):
        shared = ~np.isnan(X[i] + X[j])
        expected = getattr(distance, metric)(X[i, shared], X[j, shared], w[shared])
        assert actual[i, j] == pytest.approx(expected, abs=1e-12)


@both_angles
@both_dtypes
@pytest.mark.parametrize("kind", KINDS)
def test_whole_numbers_and_fractions(route, metric, dtype, kind):
    rng = seeded(metric, kind)
    for shape, share in [((35, 5), 0.4), ((19, 300), 0.1)]:
        X = with_gaps(rng, KINDS[kind](rng, shape), -1, share)
        X[-1], X[2] = X[0], -1
        for weights in weightings(rng, shape[1]):
            check_pdist(route, X, metric, missing=-1, dtype=dtype, **weights)
        check_cdist(route, X[:4], X, metric, missing=-1, dtype=dtype, rescale=False)
    check_kneighbors(route, X, 4, metric, missing=-1, dtype=dtype)


@pytest.mark.sanitize
@both_angles
@both_dtypes
def test_genotypes_on_each_engine(route, engine, metric, dtype):
    rng, route = seeded(metric), route.forcing(engine)
    for shape in [(70, 37), (5, 4099)]:  # Several rows; few, with the features split.
        X = with_gaps(rng, whole(rng, shape, 0, 2), -1)
        for weights in weightings(rng, shape[1])[:2]:
            check_pdist(route, X, metric, missing=-1, dtype=dtype, **weights)
        check_cdist(route, X[:3], np.asfortranarray(X), metric, missing=-1, dtype=dtype)


@both_angles
@both_dtypes
@pytest.mark.parametrize("kind", ["genotypes", "far from zero"])
def test_in_blocks(route, metric, dtype, kind):
    rng = seeded(metric, kind)
    tall, wide = (with_gaps(rng, KINDS[kind](rng, s), -1, 0.2) for s in [(330, 4), (4, 40_000)])
    wide[1, :20_000] = -1
    with gpukern.config(memory_limit=2**20):
        check_pdist(route, tall, metric, missing=-1, dtype=dtype)
        for weights in weightings(rng, 40_000)[::2]:
            check_cdist(route, wide[:2], wide[2:], metric, missing=-1, dtype=dtype, **weights)


@both_dtypes
@pytest.mark.parametrize("offset", [0, 100, 30_000, 10**9])
def test_a_row_that_is_constant_on_the_shared_features(route, engine, dtype, offset):
    X = np.array([[1, 1, 1, 0, 2, 2, 2], [0, 1, 2, nan, nan, nan, nan], [0, 2, 1, 1, 0, 0, 1]])
    X = np.tile(X, 43) + offset
    for weights in [{}, {"w": np.linspace(0.3, 2, 301)}]:
        options = {"missing": nan, "dtype": dtype, **weights}
        result = check_pdist(route.forcing(engine), X, "correlation", **options)
        np.testing.assert_array_equal(np.isnan(result), [True, False, False])


@both_dtypes
def test_a_row_that_is_zero_on_the_shared_features(route, dtype):
    X = np.array([[0, 0, 5], [1, 2, nan], [3, 0, 4]])
    result = check_pdist(route, X, "cosine", missing=nan, dtype=dtype)
    np.testing.assert_array_equal(np.isnan(result), [True, False, False])


@both_angles
@both_dtypes
@pytest.mark.parametrize("outlier", [1e3, 1e6, 1e30])
def test_an_outlier_opposite_a_gap(route, metric, dtype, outlier):
    """It moves the row's overall mean, which only correlation's bound allows for."""
    X = seeded().normal(size=(8, 50)).astype(dtype)
    X[:4, 0], X[4:, 0] = outlier, nan
    check_pdist(route, X, metric, missing=nan, dtype=dtype)


@both_angles
def test_masked_arrays(route, metric):
    data = whole(seeded(), (30, 70), 0, 255, np.uint8)
    masked = np.ma.array(data, mask=seeded(1).random(data.shape) < 0.2)
    gaps, options = masked.astype(float).filled(nan), {"missing": nan}
    check_matrix(route.pdist(masked, metric, square=True), gaps, None, metric, options)
    check_matrix(route.cdist(data.T, masked.T, metric, columns=True), data, gaps, metric, options)


@pytest.mark.parametrize("least", [0, 12])
@pytest.mark.parametrize("kind", ["genotypes", "fractions"])
def test_agrees_with_pandas(route, kind, least):
    rng = seeded(kind)
    X = KINDS[kind](rng, (60, 25)).astype(float)
    X[rng.random(X.shape) < np.linspace(0, 0.9, 25)] = nan
    X[:, 3] = 2
    frame = pytest.importorskip("pandas").DataFrame(X)
    expected = distance.squareform(1 - frame.corr(min_periods=least).to_numpy(), checks=False)
    for given in (X, frame):
        actual = route.pdist(given, "correlation", columns=True, missing=nan, min_shared=least)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-10)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["cosine", "correlation"])
@pytest.mark.parametrize("stray", [np.inf, 1e200])
def test_a_huge_value_opposite_a_gap_is_skipped(route, metric, stray, dtype):
    X = np.array([[1, 2, 4, stray], [3, 1, 2, np.nan]])
    result = route.forcing("direct").pdist(X, metric, missing=np.nan, dtype=dtype)
    np.testing.assert_allclose(result, distance.pdist(X[:, :3], metric), rtol=1e-6)
