"""Long calls report progress and can be interrupted."""

import signal

import numpy as np
import pytest
from distance_inputs import seeded
from scipy.spatial import distance

import gpukern

SMALL = seeded().integers(0, 100, (300, 200))


@pytest.fixture
def long_job(device):
    """A call of several seconds. Its NaNs show that it was stopped, not merely outlasted."""
    rows, features = (4000, 60_000) if device == "cuda" else (600, 8000)
    X = seeded().integers(0, 100, (rows, features), np.int8)
    out = np.full(rows * (rows - 1) // 2, np.nan)
    gpukern.pdist(X[:2], "minkowski", p=1.7, device=device)
    with gpukern.config(threads=2):
        yield lambda **options: gpukern.pdist(X, "m", p=1.7, out=out, device=device, **options)
    assert np.isnan(out).any()
    result = gpukern.pdist(SMALL, "cityblock", device=device)
    np.testing.assert_array_equal(result, distance.pdist(SMALL, "cityblock"))


def test_ctrl_c(long_job):
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    try:
        with pytest.raises(KeyboardInterrupt):
            long_job()
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, previous)


def test_reports_advance_and_their_exception_ends_the_call(long_job):
    reports = []

    def report(done, total):
        reports.append((done, total))
        if len(reports) >= (3 if done else 30):
            raise TimeoutError

    with pytest.raises(TimeoutError):
        long_job(progress=report)
    assert reports == sorted(reports)
    assert 0 < reports[-1][0] < reports[-1][1] == reports[0][1]


@pytest.mark.parametrize("function", ["pdist", "cdist", "kneighbors", "radius_neighbors"])
def test_the_last_report_is_complete(route, function):
    reports = []
    arguments = {"pdist": (), "cdist": (SMALL[:50],), "kneighbors": (3,)}.get(function, (600,))
    with gpukern.config(memory_limit=2**20):
        getattr(route, function)(SMALL, *arguments, progress=lambda *both: reports.append(both))
    assert reports == sorted(reports)
    assert reports[-1][0] == reports[-1][1] > 0


@pytest.mark.parametrize("progress", [True, False, None])
def test_a_bar_appears_when_forced(capsys, progress):
    gpukern.pdist(SMALL, progress=progress)
    assert ("100%" in capsys.readouterr().err) == bool(progress)
