"""Sums, windows and row switch on more than fits: memory limits, memory maps, failures, 2**31."""

import gc
import signal

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukern
from gpukern import _hooks


def windows(a, b, window, axis=0):
    totals = np.cumsum(np.insert((a - b) ** 2, 0, 0, axis), axis).swapaxes(0, axis)
    return (totals[window:] - totals[:-window]).swapaxes(0, axis)


# Each takes two matrices of whole numbers, and is paired with NumPy's way to the same result.
JOBS = {
    "sum": (lambda a, b, **k: gpukern.sum(a, **k), lambda a, b: a.sum()),
    "column-sums": (lambda a, b, **k: gpukern.sum(a, 0, **k), lambda a, b: a.sum(0)),
    "row-squares": (
        lambda a, b, **k: gpukern.sum_of_squares(a, 1, **k),
        lambda a, b: (a * a).sum(1),
    ),
    "narrow-window": (
        lambda a, b, **k: gpukern.window_sqdiff(a, b, 7, **k),
        lambda a, b: windows(a, b, 7, 1),
    ),
    "column-window": (
        lambda a, b, **k: gpukern.window_sqdiff(a, b, 400, axis=0, **k),
        lambda a, b: windows(a, b, 400),
    ),
    "window-wider-than-the-limit": (
        lambda a, b, **k: gpukern.window_sqdiff(a.ravel(), b.ravel(), 100_000, **k),
        lambda a, b: windows(a.ravel(), b.ravel(), 100_000),
    ),
    "row-switch": (
        lambda a, b, **k: gpukern.row_switch(a[:, 0], a, b, **k),
        lambda a, b: np.where(a[:, :1], a, b),
    ),
}
every_job = pytest.mark.parametrize(("job", "twin"), JOBS.values(), ids=JOBS)
LIMIT = 2**18


@pytest.fixture
def matrices():
    rng = np.random.default_rng(0)
    return rng.integers(-1, 2, (900, 301)).astype(float), rng.integers(-9, 9, (900, 301), np.int16)


@pytest.fixture
def streaming(device):
    gc.collect()  # Arrays that earlier tests dropped would blur the count of bytes.
    with gpukern.config(device=device, memory_limit=LIMIT), _hooks.force(staged=True):
        yield device


@pytest.mark.sanitize
@every_job
def test_memory_maps_stream_within_the_limit(streaming, job, twin, matrices, tmp_path):
    expected = twin(*matrices)
    for name, array in zip(["a", "b", "out"], [*matrices, np.full_like(expected, -1)], strict=True):
        np.save(tmp_path / name, array)
    a, b = (np.load(tmp_path / name, mmap_mode="r") for name in ("a.npy", "b.npy"))
    out = np.load(tmp_path / "out.npy", mmap_mode="r+")
    held = _hooks.memory_use(streaming).current
    assert job(a, b, out=out) is out
    use = _hooks.memory_use(streaming)
    assert_array_equal(out, expected)
    assert use.current == held
    assert 0 < use.peak - held <= LIMIT


@every_job
def test_a_failed_allocation_leaks_nothing(streaming, job, twin, matrices):
    held = _hooks.memory_use(streaming).current
    for nth in range(1, 60):
        with _hooks.fail_allocation(nth) as fault:
            try:
                result = job(*matrices)
            except MemoryError:
                result = None
        assert fault.fired == (result is None)
        assert _hooks.memory_use(streaming).current == held
        if not fault.fired:
            break
    assert nth > 1
    assert_array_equal(job(*matrices), twin(*matrices))


@every_job
def test_a_limit_too_small_for_one_step_says_so(streaming, job, twin, matrices):
    with gpukern.config(memory_limit=8), pytest.raises(MemoryError, match="raise memory_limit"):
        job(*matrices)


def test_ctrl_c_stops_a_sum_that_would_take_hours(device):
    endless = np.broadcast_to(np.ones(1000), (10**13, 1000))
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    try:
        signal.setitimer(signal.ITIMER_REAL, 0.2)
        with pytest.raises(KeyboardInterrupt):
            gpukern.sum(endless, device=device)
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)
    assert gpukern.sum(endless[:3], device=device) == 3000


HUGE = 2**31 + 4099
MARKS = np.array([0, 2**30 - 1, 2**30, 2**31 - 1, 2**31, HUGE - 1])


@pytest.fixture
def huge(device):
    """int8 zeros with a 3 at each mark."""
    x = np.zeros(HUGE, np.int8)
    x[MARKS] = 3
    return gpukern.to_device(x, device=device)


@pytest.mark.large
def test_sums_of_over_two_billion(huge):
    assert gpukern.sum(huge) == 3 * len(MARKS)
    assert gpukern.sum_of_squares(huge[::-1]) == 9 * len(MARKS)
    matrix = huge[3:].reshape(-1, 4096)
    for axis in (0, 1):
        assert_array_equal(gpukern.sum(matrix, axis), np.asarray(matrix).sum(axis, np.int32))
    each = gpukern.sum_of_squares(huge, (), dtype=np.int8)
    assert_array_equal(np.flatnonzero(np.asarray(each)), MARKS)


@pytest.mark.large
@pytest.mark.parametrize("window", [3, 3_000, 2**31 + 1])
def test_windows_over_two_billion(huge, window):
    result = gpukern.window_sqdiff(huge, 0, window, dtype=np.float32)
    count = HUGE - window + 1
    assert result.shape == (count,)
    total = 9 * (np.minimum(MARKS, count - 1) - np.maximum(MARKS - window + 1, 0) + 1).sum()
    assert gpukern.sum(result, dtype=np.float64) == total
    for mark in MARKS:
        starts = np.arange(max(min(mark, count) - 4_000, 0), min(mark + 4_000, count))
        inside = (starts[:, None] <= MARKS) & (starts[:, None] + window > MARKS)
        assert_array_equal(result[starts[0] : starts[-1] + 1], 9 * inside.sum(1))


@pytest.mark.large
def test_row_switch_of_over_two_billion(huge):
    result = gpukern.row_switch(huge, huge, -1)
    assert gpukern.sum(result) == 4 * len(MARKS) - HUGE
    assert [result[int(mark)] for mark in MARKS] == [3] * len(MARKS)
    long_rows = gpukern.row_switch([1], huge.reshape(1, HUGE), huge.reshape(1, HUGE))
    assert_array_equal(np.flatnonzero(np.asarray(long_rows)), MARKS)
