import numpy as np
import pytest
from numpy.testing import assert_array_equal
from places import REAL_DTYPES, disguise, everywhere, random_shape, sample, with_room

from gpukern import row_switch

RECORD = np.dtype([("x", "f4"), ("name", "S3")])


def check(place, mask, if_true, if_false, out=None):
    rank = max(np.ndim(if_true), np.ndim(if_false), mask.ndim)
    expected = np.where(mask.reshape(-1, *[1] * (rank - 1)) != 0, if_true, if_false)
    result = place(row_switch, mask, if_true, if_false, out=out)
    assert_array_equal(result, expected.astype(expected.dtype if out is None else out.dtype))
    assert out is not None or result.dtype == expected.dtype


@pytest.mark.sanitize
@everywhere
@pytest.mark.parametrize("dtype", [*REAL_DTYPES, "g", "c16", "M8[s]", "U5", RECORD], ids=str)
def test_every_dtype_and_row_length(place, dtype):
    rng = np.random.default_rng(0)
    for shape in [(100,), (70, 3), (50, 16), (5, 2_049), (9, 4, 5)]:
        a, b = rng.integers(0, 100, (2, *shape)).astype(dtype)
        check(place, rng.random(shape[0]) < 0.5, a, b)


@everywhere
@pytest.mark.parametrize("seed", range(4))
def test_any_layout_and_pair_of_dtypes(place, seed):
    rng = np.random.default_rng(seed)
    for _ in range(25):
        shape = random_shape(rng, 20_000)
        other = tuple(n if rng.random() < 0.8 else 1 for n in shape)
        dtypes = rng.choice(REAL_DTYPES, rng.integers(1, 3))[[0, -1]]
        a, b = (
            disguise(rng, sample(rng, *each)) for each in zip((shape, other), dtypes, strict=True)
        )
        mask = rng.integers(0, 2, (shape[0], *[1] * rng.integers(len(shape))))
        mask = disguise(rng, mask.astype(rng.choice(REAL_DTYPES)))
        out = disguise(rng, np.ones(shape, np.result_type(a, b))) if rng.random() < 0.5 else None
        check(place, mask, *((a, b) if rng.random() < 0.5 else (b, a)), out=out)


@everywhere
@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "g"])
def test_any_nonzero_mask_value_is_true(place, dtype):
    mask = np.array([0.5, -1, 256, np.nan, np.finfo(dtype).smallest_subnormal, 0, -0.0], dtype)
    assert list(place(row_switch, mask, 1, 0)) == [1, 1, 1, 1, 1, 0, 0]


@everywhere
def test_high_bits_of_an_integer_mask_are_true(place):
    assert list(place(row_switch, np.array([256, -(2**63), 2**32, 0]), 1, 0)) == [1, 1, 1, 0]


@pytest.mark.sanitize
@with_room
@pytest.mark.parametrize("length", [255, 256, 257, 2_047, 2_048, 2_049, 2_063, 4_099])
def test_rows_at_every_alignment(place, length):
    rng = np.random.default_rng(3)
    a, b, out = rng.integers(0, 256, (3, 32, length + 3), np.uint8)
    margins = out[:, [0, -2, -1]]
    check(place, rng.random(32) < 0.5, a[:, 1:-2], b[:, 1:-2], out=out[:, 1:-2])
    assert_array_equal(out[:, [0, -2, -1]], margins)


@with_room
def test_five_million_rows(place):
    a = np.arange(10_000_000, dtype=np.int32).reshape(-1, 2)
    check(place, np.random.default_rng(1).random(len(a)) < 0.5, a, -a)


@everywhere
@pytest.mark.parametrize("branch", [0, 1])
@pytest.mark.parametrize("order", "CF")
def test_out_may_be_either_branch(place, branch, order):
    rng = np.random.default_rng(2)
    branches = [np.asarray(rng.normal(size=(300, 41)), order=order) for _ in range(2)]
    check(place, rng.random(300) < 0.5, *branches, out=branches[branch])


@everywhere
def test_broadcast_branches(place):
    mask, a = np.array([1, 0, 1]), np.arange(12, dtype=np.float32).reshape(3, 4)
    check(place, mask, a, 0)
    check(place, mask, 0.5, a.astype(np.int8))
    check(place, mask, a[0], a)
    check(place, mask[:, None], a[0], a[1])
    check(place, mask, a[:, :1], a.astype(np.complex64))
    check(place, mask, np.array([["a"], ["b"], ["c"]]), np.array(["long"]))


@everywhere
def test_bits_are_moved_untouched(place):
    a = np.array([0x7FA00001, 0x80000000, 1], np.uint32)
    result = place(row_switch, np.ones(3), a.view(np.float32), np.zeros(3, np.float32))
    assert_array_equal(result.view(np.uint32), a)


@everywhere
def test_empty(place):
    check(place, np.ones(0), np.ones((0, 3)), np.ones((0, 3)))
    check(place, np.ones(3), np.ones((3, 0)), np.ones((3, 0)))


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"mask": 1}, ValueError, "mask must have shape"),
        ({"mask": np.ones((3, 2))}, ValueError, "mask must have shape"),
        ({"mask": [1]}, ValueError, "mask has 1 values for 3 rows"),
        ({"mask": ["a"] * 3}, TypeError, "mask must hold real numbers"),
        ({"if_false": np.ones(3)}, ValueError, "cannot broadcast"),
        ({"if_false": None}, TypeError, "object"),
        ({"out": np.ones((2, 3))}, ValueError, r"out must have shape \(3, 2\)"),
        ({"out": np.ones((3, 2), int)}, TypeError, "cannot take float64"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        row_switch(**{"mask": [1, 0, 1], "if_true": np.zeros((3, 2)), "if_false": 0, **arguments})
    assert np.all(arguments.get("out", 1) == 1)


def test_out_may_not_overlap_in_any_other_way():
    a = np.ones((4, 4))
    with pytest.raises(ValueError, match="out may overlap if_true"):
        row_switch(np.ones(4), a.T, 0, out=a)
    with pytest.raises(ValueError, match="out may overlap mask"):
        row_switch(a[0], a, 0, out=a)
