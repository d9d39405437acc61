import numpy as np
import pytest
from numpy.testing import assert_array_equal
from places import REAL_DTYPES, disguise, everywhere, random_shape, sample, with_room

import gpukern

both_sums = pytest.mark.parametrize("square", [False, True], ids=["sum", "squares"])


def check(place, x, axis=None, square=False, **options):
    result = place(gpukern.sum_of_squares if square else gpukern.sum, x, axis, **options)
    keepdims, out = options.get("keepdims", False), options.get("out")
    dtype = out.dtype if out is not None else options.get("dtype") or x.ravel()[:0].sum().dtype
    assert result.dtype == dtype
    whole = result.dtype.kind != "f"
    terms = x.astype(np.uint64) if whole else x.astype(np.float64).astype(np.longdouble)
    terms = terms * terms if square else terms
    expected = terms.sum(axis, keepdims=keepdims)
    assert result.shape == expected.shape
    if whole:
        assert_array_equal(result, expected.astype(dtype))
        return
    n = max(x.size // max(result.size, 1), 1)
    limits = np.finfo(dtype if np.dtype(dtype).itemsize < 8 else np.float64)
    bound = (np.log2(n) + 16) * float(limits.eps) * abs(terms).sum(axis, keepdims=keepdims)
    assert np.all(abs(result - expected) <= bound + limits.smallest_subnormal)


@pytest.mark.sanitize
@everywhere
@pytest.mark.parametrize("dtype", [*REAL_DTYPES, "g"])
def test_every_dtype(place, dtype):
    x = sample(np.random.default_rng(0), (37, 301), dtype)
    for axis in (None, 0, 1):
        check(place, x, axis)
        check(place, x[:, 1:], axis, square=True)
    check(place, x, dtype=np.float64)
    check(place, x, 0, square=True, dtype=np.float64)


@everywhere
@pytest.mark.parametrize("seed", range(4))
def test_any_layout_and_axes(place, seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        x = disguise(rng, sample(rng, random_shape(rng, 40_000), rng.choice(REAL_DTYPES)))
        if rng.random() < 0.15:
            x = np.broadcast_to(x, (3, *x.shape))
        axis = tuple(int(i) for i in rng.permutation(x.ndim)[: rng.integers(x.ndim + 1)])
        options = {"keepdims": bool(rng.integers(2))}
        if rng.random() < 0.4:
            like = np.asarray(x.sum(axis, **options))
            dtype = rng.choice(["f4", "f8"] if like.dtype.kind == "f" else ["i2", "u4", "i8", "f8"])
            options["out"] = disguise(rng, np.ones(like.shape, dtype))
        check(place, x, axis, square=rng.random() < 0.5, **options)


@pytest.mark.sanitize
@with_room
@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((700_001,), None),
        ((3, 200_003), 1),
        ((200_003, 3), 0),
        ((200_003, 3), 1),
        ((9_001, 70), 0),
        ((9_001, 70), 1),
        ((3, 50_001, 5), (0, 2)),
        ((9_001, 2, 40), (0, 2)),
        ((2, 30_001, 9), 1),
    ],
)
def test_totals_split_into_parts(place, shape, axis):
    rng = np.random.default_rng(1)
    check(place, sample(rng, shape, "f8"), axis)
    check(place, sample(rng, shape, "i1"), axis, square=True)


@with_room
@pytest.mark.parametrize("dtype", ["?", "i1", "i2", "f4", "f8"])
def test_every_alignment_of_both_ends(place, dtype):
    x = sample(np.random.default_rng(2), 300, dtype)
    for start in range(17):
        for length in (1, 15, 128, 129, 143, 271):
            check(place, x[start : start + length])


@pytest.mark.sanitize
@everywhere
@pytest.mark.parametrize("dtype", REAL_DTYPES)
def test_down_a_narrow_matrix_that_starts_anywhere(place, dtype):
    x = sample(np.random.default_rng(4), 300_000, dtype)
    shapes = [(2_051, 2), (99_991, 3), (9_001, 7), (1_001, 100), (33, 128), (40, 129)]
    for start, (rows, columns) in enumerate(shapes):
        narrow = x[start:][: rows * columns].reshape(rows, columns)
        check(place, narrow, 0)
        check(place, narrow, 0, square=True, dtype=np.float64)


@with_room
def test_float32_keeps_counting(place):
    assert place(gpukern.sum, np.ones(2**25, np.float32)) == 33_554_432


@everywhere
def test_integers_widen_and_wrap_at_64_bits(place):
    assert place(gpukern.sum, np.full(6, 2**30, np.int32)) == 6_442_450_944
    assert place(gpukern.sum_of_squares, np.full(70_000, 255, np.uint8)) == 4_551_750_000
    assert place(gpukern.sum, np.array([2**63 - 1, 2**63 - 1, 5])) == 3
    assert place(gpukern.sum, np.full(500, 7, np.uint8).view(bool)) == 500


@everywhere
@pytest.mark.parametrize("shape", [(300_000,), (30_000, 20)])
def test_small_terms_survive_a_large_one(place, shape):
    x = np.full(shape, 2.0**-53)
    x[0] = 1
    check(place, x, 0)


@everywhere
def test_non_finite_values_reach_only_their_totals(place):
    x = np.ones((4, 5_000))
    x[0, 17], x[1, -1], x[2, :2] = np.inf, np.nan, (np.inf, -np.inf)
    expected = [np.inf, np.nan, np.nan, 5_000]
    assert_array_equal(place(gpukern.sum, x, 1), expected)
    assert_array_equal(place(gpukern.sum, x.T.copy(), 0), expected)


@everywhere
@both_sums
def test_empty_and_zero_dimensional(place, square):
    for shape, axis in [((0,), None), ((3, 0), 1), ((3, 0), 0), ((), None), ((1, 1), 0)]:
        check(place, np.full(shape, 3.0), axis, square)


def test_results_are_what_numpy_gives():
    assert type(gpukern.sum([1, 2])) is np.int64
    assert type(gpukern.sum(np.ones((2, 2), "f4"), (0, 1))) is np.float32
    assert gpukern.sum(np.ones((2, 2)), keepdims=True).shape == (1, 1)
    assert gpukern.sum(np.full(3, 100), dtype=np.int8) == 44


@with_room
def test_bits_repeat_with_any_number_of_threads(place):
    x = sample(np.random.default_rng(3), (1_500, 700), "f8")
    for axis in (None, 0, 1):
        results = set()
        for threads in (1, 2, 7):
            with gpukern.config(threads=threads):
                results.add(place(gpukern.sum, x, axis).tobytes())
        assert len(results) == 1


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"x": [1j]}, TypeError, "x must hold real numbers"),
        ({"x": np.ma.array([1], mask=[1])}, TypeError, "masked"),
        ({"axis": 2}, ValueError, "axis 2 is out of bounds"),
        ({"axis": 0.0}, TypeError, "axis must be an integer"),
        ({"axis": (0, -2)}, ValueError, "twice"),
        ({"dtype": int}, TypeError, "dtype must be floating"),
        ({"x": [1], "dtype": bool}, TypeError, "dtype must be integer or floating"),
        ({"out": np.ones(3)}, ValueError, r"out must have shape \(\)"),
        ({"out": np.ones((), int)}, TypeError, "out must be floating"),
        ({"x": [1], "out": np.ones(()), "dtype": "i1"}, ValueError, "out has dtype float64"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        gpukern.sum(**{"x": np.ones((2, 3)), **arguments})
    assert np.all(arguments.get("out", 1) == 1)


def test_out_may_not_overlap():
    x = np.ones((3, 3))
    with pytest.raises(ValueError, match="out may overlap x"):
        gpukern.sum(x, 0, out=x[1])
