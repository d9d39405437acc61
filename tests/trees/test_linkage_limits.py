"""What linkage refuses, and how it keeps to memory, shows progress and stops."""

import gc
import itertools
import os
import signal
import sys
from contextlib import suppress

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial import distance

import gpukern
from gpukern import _hooks

X = seeded().normal(size=(50, 4))
Y = distance.pdist(X)


def held(device):
    gc.collect()
    return _hooks.memory_use("cpu").current, _hooks.memory_use(device).current


@pytest.mark.parametrize(
    ("y", "options", "error", "message"),
    [
        (X, {"method": "upgma"}, ValueError, "Invalid method: upgma. The methods are single, "),
        (X, {"method": "ward", "metric": "cosine"}, ValueError, "to be Euclidean, not 'cosine'"),
        (X, {"method": "median", "metric": distance.cosine}, ValueError, "to be Euclidean"),
        (X, {"square": True}, TypeError, "square"),
        (X, {"dtype": int}, ValueError, "dtype must be a floating type"),
        (X[:1], {}, ValueError, "at least two observations, not 1"),
        (X[None], {}, ValueError, r"y must be a 2-dimensional array.*\(1, 50, 4\)"),
        ("cohort.bed", {}, ValueError, "gpukern.genotypes opens"),
        ([], {}, ValueError, "y has 0 distances"),
        (Y[1:], {}, ValueError, "y has 1224 distances"),
        (Y + 1j, {}, ValueError, "y must hold real numbers"),
        (np.ma.masked_less(Y, 1), {}, TypeError, "y has masked values"),
        (Y, {"p": 3}, TypeError, "distances already, so it takes no p"),
        (Y, {"missing": -1}, TypeError, "distances already"),
        (Y, {"progress": "yes"}, TypeError, "progress must be"),
    ],
)
def test_wrong_arguments(y, options, error, message):
    with pytest.raises(error, match=message):
        gpukern.linkage(y, **options)


@pytest.mark.sanitize
@pytest.mark.parametrize("method", ["single", "centroid"])
@pytest.mark.parametrize(("value", "dtype"), [(np.nan, "f8"), (np.inf, "f4"), (-np.inf, "f8")])
def test_the_first_distance_that_is_not_finite_is_named(device, method, value, dtype):
    for i, j in [(0, 1), (3, 799), (700, 701), (798, 799)]:
        square = np.ones((800, 800), dtype)
        square[i, j] = square[798, 799] = value
        with pytest.raises(ValueError, match=f"between rows {i} and {j} is NaN or infinite"):
            gpukern.linkage(square[np.triu_indices(800, 1)], method, dtype=dtype, device=device)


def test_rows_that_share_no_feature_are_named(device):
    rows = [[1, 1], [2, -1], [0, 0], [-1, 2]]
    with pytest.raises(ValueError, match="between rows 1 and 3"):
        gpukern.linkage(rows, "average", "cityblock", missing=-1, device=device)


@pytest.mark.sanitize
@pytest.mark.parametrize(("method", "scale"), [("ward", 1e200), ("average", 1e307)])
def test_overflow_in_a_merge_is_an_error(device, method, scale):
    with pytest.raises(ValueError, match="too large for float64"):
        gpukern.linkage(Y * scale, method, device=device)


def test_a_square_matrix_of_distances_brings_scipys_warning(device, recwarn):
    gpukern.linkage(gpukern.to_device(abs(X[:4]), device=device))
    assert not recwarn
    with pytest.warns(hierarchy.ClusterWarning, match="pass gpukern.squareform"):
        gpukern.linkage(gpukern.to_device(distance.squareform(Y), device=device))
    with pytest.warns(hierarchy.ClusterWarning, match="pass gpukern.squareform"):
        gpukern.linkage(Sliceable(distance.squareform(Y)), device=device)


def test_without_scipy(monkeypatch):
    expected = hierarchy.linkage(Y, "ward")
    monkeypatch.setitem(sys.modules, "scipy.cluster.hierarchy", None)
    assert_array_equal(gpukern.linkage(Y, "ward"), expected)
    with pytest.raises(ImportError, match=r"median linkage needs scipy.*gpukern\[scipy\]"):
        gpukern.linkage(Y, "median")
    with pytest.raises(ImportError, match="optimal_ordering needs scipy"):
        gpukern.linkage(Y, optimal_ordering=True)


def test_a_matrix_that_fits_nowhere(device):
    rows = np.broadcast_to(0.0, (10**7, 2))
    with pytest.raises(MemoryError, match=r"399,999,960,000,000 bytes.*a sample.*float32"):
        gpukern.linkage(rows, "average", device=device)


def test_means_that_outgrow_the_host():
    rows = np.broadcast_to(0.0, (10**6, 10**5))
    with pytest.raises(MemoryError, match=r"4,000,900,000,000 bytes.*fewer features"):
        gpukern.linkage(rows, "ward", device="cpu")


@pytest.mark.gpu
@pytest.mark.parametrize("y", [X, Y], ids=["observations", "distances"])
def test_a_matrix_that_the_gpu_refuses_goes_to_the_host(y):
    placed = gpukern.to_device(y)
    with _hooks.fail_allocation(1), _hooks.force() as trace:
        tree = gpukern.linkage(placed, "average")
    assert trace.devices == {"cpu", placed.device}
    assert_allclose(tree, hierarchy.linkage(y, "average"), rtol=1e-12)


@pytest.mark.gpu
def test_host_rows_go_to_the_gpu_if_they_are_many():
    gpukern.to_device(X)  # Starts CUDA.
    for rows, expected in [(X, "cpu"), (seeded().normal(size=(10_000, 4)), "cuda")]:
        with _hooks.force() as trace:
            gpukern.linkage(rows, "average")
        assert {name.partition(":")[0] for name in trace.devices} == {expected}


@pytest.mark.parametrize("y", [X, Y], ids=["observations", "distances"])
def test_each_allocation_may_fail(device, y):
    expected, before = hierarchy.linkage(y, "average"), held(device)
    for nth in itertools.count(1):
        tree = None
        with _hooks.fail_allocation(nth) as fault, suppress(MemoryError):
            tree = gpukern.linkage(y, "average", device=device)
        assert (_hooks.memory_use("cpu").current, _hooks.memory_use(device).current) == before
        if tree is not None:
            assert_allclose(tree, expected, rtol=1e-12)
        if not fault.fired:
            break
    assert nth > 4
    assert tree is not None


def test_all_but_the_matrix_keeps_to_the_memory_limit(device):
    rows, limit = seeded().normal(size=(2000, 8)), 2**20
    before = held(device)[1]
    with gpukern.config(memory_limit=limit):
        gpukern.linkage(rows, "average", device=device)
    matrix = 2000 * 1999 * 4 if device == "cuda" else 0  # On the host it is NumPy's.
    assert matrix < _hooks.memory_use(device).peak - before <= matrix + limit


@pytest.mark.parametrize("method", ["average", "median"])
@pytest.mark.parametrize("y", [X, Y], ids=["observations", "distances"])
def test_progress_rises_once_to_its_total(device, y, method, capsys):
    seen = []
    gpukern.linkage(y, method, device=device, progress=lambda *report: seen.append(report))
    done, totals = zip(*seen, strict=True)
    assert list(done) == sorted(done)
    assert set(totals) == {done[-1]}
    assert done.count(done[-1]) == 1
    gpukern.linkage(y, method, device=device, progress=True)
    assert capsys.readouterr().err.count("\n") == 1


def test_interrupt_among_the_merges(device):
    rows = seeded().normal(size=(40_000 if device == "cuda" else 9000, 2))
    seen, before = [], held(device)

    def interrupt(done, total):
        if done > total / 2:
            seen.append(done / total)
            os.kill(os.getpid(), signal.SIGINT)

    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            gpukern.linkage(rows, "average", dtype="f4", device=device, progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert max(seen) < 1
    assert held(device) == before
