"""Converting between condensed and square distances, as SciPy does."""

import numpy as np
import pytest
from scipy.spatial import distance

from gpukern import squareform


def assert_as_scipy(X, **options):
    expected = distance.squareform(X, **options)
    np.testing.assert_array_equal(squareform(X, **options), expected, strict=True)
    return expected


@pytest.mark.parametrize("dtype", [bool, np.int8, np.half, np.float32, float, complex, object])
@pytest.mark.parametrize("n", [1, 2, 3, 65, 300])
def test_both_ways_keep_the_dtype(n, dtype):
    condensed = np.random.default_rng(n).integers(0, 100, n * (n - 1) // 2).astype(dtype)
    assert_as_scipy(assert_as_scipy(condensed))


@pytest.mark.parametrize(
    "X",
    [[], [1, 2, 3], [[0, 4], [4, 0]], np.zeros((0, 0)), np.arange(12.0)[::-2], [np.nan]],
    ids=["empty", "list", "lists", "empty-square", "strided", "nan"],
)
def test_odd_inputs(X):
    assert_as_scipy(X)


@pytest.mark.parametrize("order", "CF")
def test_without_checks_takes_the_upper_triangle(order):
    assert_as_scipy(np.arange(25.0).reshape(5, 5).copy(order), checks=False)


@pytest.mark.parametrize("force", ["tomatrix", "ToMatrix", "no", "whatever"])
def test_force(force):
    assert_as_scipy([1.0, 2.0, 3.0], force=force)


@pytest.mark.parametrize(
    ("X", "force", "cause"),
    [
        ([1, 2], "no", "length|size|binomial"),
        (np.zeros((2, 3)), "no", "square"),
        (np.zeros((2, 2, 2)), "no", "dimension|-D"),
        ([[0, 1], [2, 0]], "no", "symmetric"),
        ([[0, np.nan], [np.nan, 0]], "no", "symmetric"),
        ([[1, 2], [2, 0]], "no", "diagonal"),
        ([1, 2, 3], "tovector", "tovector"),
        (np.zeros((2, 2)), "tomatrix", "tomatrix"),
    ],
)
def test_refuses_what_scipy_refuses(X, force, cause):
    with pytest.raises(ValueError, match=r"(?i)matrix|vector|array"):
        distance.squareform(X, force)
    with pytest.raises(ValueError, match=cause):
        squareform(X, force)
