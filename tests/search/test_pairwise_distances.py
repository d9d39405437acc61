"""gpukern.sklearn.pairwise_distances gives what scikit-learn's does."""

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded
from distance_reference import BOOLEAN, METRICS
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import gpukern

pytest.importorskip("sklearn")
from sklearn import metrics
from sklearn.exceptions import DataConversionWarning

from gpukern.sklearn import pairwise_distances

NAMES = sorted({*METRICS, "l1", "l2", "manhattan", "matching", "nan_euclidean"} - {"jensenshannon"})


def samples(dtype=np.float64):
    """With negative values, zeros, two rows of zeros and a constant one."""
    rng = seeded()
    X = rng.normal(0, 4, (30, 6)) * (rng.random((30, 6)) < 0.7)
    X[[2, 25]], X[3] = 0, 2
    return X.astype(dtype)


def assert_as_theirs(X, Y=None, metric="euclidean", device=None, **options):
    expected = metrics.pairwise_distances(X, Y, metric, **options)
    actual = pairwise_distances(X, Y, metric, device=device, **options)
    assert (type(actual), actual.dtype) == (np.ndarray, expected.dtype)
    error = 1e-5 if "float32" in str(getattr(X, "dtype", "")) else 1e-12
    assert_allclose(actual, expected, error, error)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.parametrize("dtype", [np.float64, np.float32, np.int16])
@pytest.mark.parametrize("metric", NAMES)
def test_values_and_dtypes(device, metric, dtype):
    X = samples(dtype)
    given = {"seuclidean": {"V": np.arange(1.0, 7)}, "mahalanobis": {"VI": np.eye(6) + 0.1}}
    assert_as_theirs(X, None, metric, device)
    assert_as_theirs(X, X, metric, device)
    assert_as_theirs(X[:20], X[20:], metric, device, **given.get(metric, {}))
    assert_as_theirs(X[:20], X[20:].astype(float), metric, device, **given.get(metric, {}))


@pytest.mark.parametrize("metric", ["euclidean", "cosine", "manhattan"])
@pytest.mark.parametrize("kind", [sparse.csr_matrix, sparse.csc_array, sparse.dok_array])
def test_sparse_samples(kind, metric):
    X = samples()
    assert_as_theirs(kind(X), None, metric)
    assert_as_theirs(kind(X[:20]), X[20:], metric)


@pytest.mark.parametrize("squared", [False, True])
@pytest.mark.parametrize("code", [np.nan, -1])
def test_nan_euclidean(code, squared):
    X = np.where(samples() == 0, code, samples())
    assert_as_theirs(X, None, "nan_euclidean", missing_values=code, squared=squared)
    assert_as_theirs([[1, 2]], [[3, 5]], "nan_euclidean", missing_values=code, squared=squared)


def test_the_keywords_of_other_metrics():
    X = samples()
    assert_as_theirs(X[:9], X[9:], squared=True, Y_norm_squared=(X[9:] ** 2).sum(1), n_jobs=1)
    assert_as_theirs(X, None, "minkowski", p=3, w=np.arange(6.0))


def test_what_is_left_to_scikit_learn():
    X = abs(samples()[:2, :2])
    assert pairwise_distances(X, metric="precomputed") is X
    for metric in ("haversine", lambda u, v: u @ v):
        expected = metrics.pairwise_distances(X, metric=metric)
        assert_array_equal(pairwise_distances(X, metric=metric, n_jobs=2), expected)


@pytest.mark.parametrize("place", [gpukern.to_device, Sliceable])
def test_gpukerns_own_inputs_and_metrics(place):
    X = samples()
    expected = metrics.pairwise_distances(X, metric="cosine")
    assert_allclose(pairwise_distances(place(X), metric="cosine"), expected, 0, 1e-12)
    assert_allclose(pairwise_distances(place(X), metric="negative_dot"), -X @ X.T, 0, 1e-10)


@pytest.mark.parametrize("metric", BOOLEAN)
def test_booleans(metric):
    X = samples()
    expected = metrics.pairwise_distances(X != 0, metric=metric)
    packed = gpukern.bits(np.packbits(X != 0, 1), 6)
    assert_allclose(pairwise_distances(packed, metric=metric), expected)
    with pytest.warns(DataConversionWarning, match=f"boolean for metric {metric}"):
        assert_allclose(pairwise_distances(sparse.csr_array(X), metric=metric), expected)


def test_values_that_are_not_finite():
    X = samples()
    X[0, 0] = np.nan
    for given in (X, sparse.csr_array(X)):
        with pytest.raises(ValueError, match="contains NaN"):
            pairwise_distances(given)
    assert_as_theirs(X, None, "sqeuclidean", ensure_all_finite="allow-nan")
    expected = metrics.pairwise_distances(X, metric="nan_euclidean")
    assert_allclose(pairwise_distances(X, missing=np.nan), expected, atol=1e-12)
    assert_allclose(pairwise_distances(np.ma.masked_invalid(X)), expected, atol=1e-12)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "message"),
    [
        ([np.eye(3), np.eye(3), "seuclidean"], {}, ValueError, "'V' parameter is required"),
        ([np.eye(3), np.eye(2)], {}, ValueError, "same number of columns"),
        ([[1, 2]], {}, ValueError, "Expected 2D array"),
        ([[["1", "2"]]], {}, ValueError, "X"),
        ([np.eye(3), None, "wminkowski"], {}, ValueError, "Unknown Distance Metric"),
        ([np.eye(3)], {"columns": True}, TypeError, "takes no columns"),
    ],
)
def test_refusals(arguments, options, error, message):
    with pytest.raises(error, match=message):
        pairwise_distances(*arguments, **options)
