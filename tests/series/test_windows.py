import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from places import REAL_DTYPES, disguise, everywhere, random_shape, sample, with_room

import gpukern
from gpukern import window_sqdiff


def reference(a, b, window, axis=-1):
    """Joins sums of 1, 2, 4... terms, in extended precision."""
    difference = np.asarray(a, np.float64).astype(np.longdouble) - np.asarray(b, np.float64)
    sums = np.moveaxis(difference, axis, 0) ** 2
    count, result = len(sums) - window + 1, 0
    for bit in range(window.bit_length()):
        if window >> bit & 1:
            result = result + sums[window % (1 << bit) :][:count]
        sums = sums[: -(1 << bit)] + sums[1 << bit :]
    return np.moveaxis(result, 0, axis)


def check(place, a, b, window, axis=-1, **options):
    result = place(window_sqdiff, a, b, window, axis=axis, **options)
    expected = reference(a, b, window, axis)
    assert result.shape == expected.shape
    tolerance = 1e-5 if result.dtype.itemsize == 4 else 1e-12
    assert_allclose(result, expected.astype(np.float64), rtol=tolerance, atol=0)
    return result


def test_the_reference_is_the_definition():
    a = np.arange(20.0)
    assert list(reference(a, 1, 11)) == [((a[i : i + 11] - 1) ** 2).sum() for i in range(10)]


@pytest.mark.sanitize
@everywhere
@pytest.mark.parametrize("dtype", [*REAL_DTYPES, "g"])
def test_every_dtype(place, dtype):
    rng = np.random.default_rng(0)
    a, b = sample(rng, 5_000, dtype), sample(rng, 5_000, dtype)
    assert check(place, a, b, 30).dtype == (np.float32 if dtype in ("f2", "f4") else np.float64)
    assert check(place, a, sample(rng, 5_000, "f8"), 2_500).dtype == np.float64


@everywhere
def test_every_width_around_a_tile(place):
    a, b = np.random.default_rng(1).integers(-99, 99, (2, 13_001))
    totals = np.concatenate([[0], np.cumsum((a - b) ** 2)])
    edges = [1, 9, 32, 288, 1152, 2048, 2304, 4096, 6144, 13_001]
    for window in {n + step for n in edges for step in (-1, 0, 1, 2)} - {0, 13_002, 13_003}:
        assert_array_equal(place(window_sqdiff, a, b, window), totals[window:] - totals[:-window])


@with_room
@pytest.mark.parametrize("order", "CF")
def test_every_length_around_a_tile(place, order):
    rng = np.random.default_rng(2)
    for length in (255, 256, 287, 288, 289, 2303, 2304, 2305, 4095, 4096, 4097):
        a = np.asarray(rng.normal(size=(17 if length < 300 else 2, length)), order=order)
        for window in (1, 3, length // 2, length // 2 + 1, length - 1, length):
            check(place, a, 0, window)


@everywhere
@pytest.mark.parametrize("seed", range(4))
def test_any_layout_and_axis(place, seed):
    rng = np.random.default_rng(seed)
    for _ in range(20):
        shape = random_shape(rng, 30_000)
        axis = int(np.argmax(shape) if rng.random() < 0.6 else rng.integers(len(shape)))
        window = int((shape[axis] + 1) ** rng.random())
        other = tuple(n if rng.random() < 0.8 else 1 for n in shape)
        a, b = (disguise(rng, sample(rng, s, rng.choice(REAL_DTYPES))) for s in (shape, other))
        out = None
        if rng.random() < 0.5:
            result_shape = (*shape[:axis], shape[axis] - window + 1, *shape[axis + 1 :])
            out = disguise(rng, np.full(result_shape, np.nan))
        check(place, *((a, b) if rng.random() < 0.5 else (b, a)), window, axis, out=out)


@pytest.mark.sanitize
@everywhere
@pytest.mark.parametrize(
    ("shape", "axis", "window"),
    [((700, 20), 1, 5), ((20, 700), 0, 5), ((900, 19), 0, 30), ((900, 19), 0, 500)],
)
def test_many_signals(place, shape, axis, window):
    a, b = np.random.default_rng(3).normal(size=(2, *shape))
    check(place, a, b, window, axis)
    check(place, a, b, window, axis, dtype=np.float32)


@with_room
def test_windows_of_windows_of_windows(place):
    a = np.random.default_rng(4).integers(-128, 128, 10_050_000, np.int8)
    totals = np.concatenate([[0], np.cumsum(np.square(a, dtype=np.int16), dtype=np.int64)])
    assert_array_equal(place(window_sqdiff, a, 0, 10**7), totals[10**7 :] - totals[: -(10**7)])


@with_room
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_small_terms_survive_a_large_one(place, dtype):
    small = np.sqrt(np.finfo(dtype).eps / 4)
    a = np.full(3_000_000, small, dtype)
    a[1_500_000] = 1
    window = 2_900_000
    expected = 1 + (window - 1) * float(small) ** 2
    tolerance = 1e-5 if dtype == np.float32 else 1e-12
    assert_allclose(place(window_sqdiff, a, 0, window), expected, rtol=tolerance)


@everywhere
def test_a_spike_and_an_infinity(place):
    assert list(place(window_sqdiff, np.array([1e17, 1, 2, 3]), 0, 2)) == [1e17**2, 5, 13]
    assert list(place(window_sqdiff, np.array([1, np.inf, 1, 2]), 0, 2)) == [np.inf, np.inf, 5]


@everywhere
@pytest.mark.parametrize("window", [2, 100, 5_000])
def test_faults_reach_only_their_windows(place, window):
    a = np.random.default_rng(5).normal(size=(2, 40_000))
    b = a.copy()
    b[:, :3_000] = 0
    a[0, 12_000], a[0, 20_000], a[0, 28_000], a[0, -1] = 1e17, np.inf, np.nan, np.nan
    result = check(place, a, b, window)
    assert not result[1, 3_000:].any()
    assert np.isnan(result).sum() == window + 1


@everywhere
def test_integers_widen_before_they_are_subtracted(place):
    for dtype, low, high in [("u1", 3, 4), ("i1", -128, 127), ("u2", 0, 300), ("u8", 0, 2**63)]:
        result = place(window_sqdiff, np.full(3, low, dtype), np.full(3, high, dtype), 2)
        assert list(result) == [2.0 * (high - low) ** 2] * 2


@with_room
def test_dtype_does_not_narrow_the_inputs(place):
    a = np.array([2.0, 2.0])
    assert place(window_sqdiff, a, a + 2.0**-39, 2, dtype=np.float32)[0] == 2.0**-77


@with_room
def test_bits_repeat_with_any_number_of_threads(place):
    a = np.random.default_rng(6).normal(size=300_000)
    for window in (100, 10_000):
        results = set()
        for threads in (1, 2, 7):
            with gpukern.config(threads=threads):
                results.add(place(window_sqdiff, a, 0, window).tobytes())
        assert len(results) == 1


def test_no_signals(device):
    assert window_sqdiff(np.ones((0, 5)), 0, 2, device=device).shape == (0, 4)


@everywhere
def test_electrocardiogram(place, real_data):
    leads = real_data("ecg")["leads"]
    result = place(window_sqdiff, leads[:, 0], leads[:, 1], 360)
    assert (len(result), result[0], result.sum()) == (649_641, 302_969, 355_878_428_099)


@everywhere
def test_disk_writes(place, real_data):
    x = real_data("disk_writes")["bytes_written"]
    result = check(place, x[1:], x[:-1], 12)
    assert (len(result), np.sum(result == 0), np.sum(result < 0)) == (4_718, 3_318, 0)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"window": 0}, ValueError, "window must be from 1 to the length, 5"),
        ({"window": 6}, ValueError, "window must be from 1 to the length, 5"),
        ({"window": 2.0}, TypeError, "window must be an integer"),
        ({"a": 1, "b": 2}, ValueError, "out of bounds"),
        ({"b": np.ones(4)}, ValueError, "cannot broadcast a of shape"),
        ({"b": ["x"]}, TypeError, "b must hold real numbers"),
        ({"dtype": int}, TypeError, "dtype must be floating"),
        ({"out": np.ones(5)}, ValueError, r"out must have shape \(4,\)"),
        ({"out": np.ones(4, int)}, ValueError, "out must be floating"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        window_sqdiff(**{"a": np.ones(5), "b": np.ones(5), "window": 2, **arguments})
    assert np.all(arguments.get("out", 1) == 1)


def test_out_may_not_overlap():
    a = np.ones(5)
    with pytest.raises(ValueError, match="out may overlap a"):
        window_sqdiff(a, 0, 2, out=a[:4])
