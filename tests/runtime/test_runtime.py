"""What every call relies on: settings, the choice of device, threads, progress, forks and exits."""

import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from processes import run_python

import gpukern
from gpukern import _hooks, cuda
from gpukern._native import overlaps
from gpukern._runtime import progress
from gpukern._runtime.call import Call


def test_config_applies_at_once_and_restores():
    before = repr(gpukern.config())
    with gpukern.config(device="cpu", threads=3, memory_limit=1000):
        gpukern.config(threads=5)
        assert repr(gpukern.config()) == "config(device='cpu', threads=5, memory_limit=1000)"
        assert gpukern.to_device([1]).device == "cpu"
    assert repr(gpukern.config()) == before


@pytest.mark.parametrize(
    ("error", "setting"),
    [
        (ValueError, {"device": "gpu"}),
        (ValueError, {"device": "cuda:-1"}),
        (TypeError, {"device": 0}),
        (ValueError, {"threads": 0}),
        (TypeError, {"threads": 2.0}),
        (ValueError, {"memory_limit": -1}),
    ],
)
def test_a_bad_setting_changes_nothing(error, setting):
    before = repr(gpukern.config())
    with pytest.raises(error, match=next(iter(setting))):
        gpukern.config(**{"threads": 7} | setting)
    assert repr(gpukern.config()) == before


def test_defaults_come_from_the_environment():
    show = "import gpukern; print(gpukern.config())"
    given = {"GPUKERN_DEVICE": "cuda:1", "GPUKERN_THREADS": "5", "GPUKERN_MEMORY_LIMIT": "99"}
    assert run_python(show, **given) == "config(device='cuda:1', threads=5, memory_limit=99)"
    assert (
        run_python(show, OMP_NUM_THREADS="1") == "config(device=None, threads=1, memory_limit=None)"
    )


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_import_and_a_tiny_call_start_nothing():
    source = """
        import os, sys
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        import gpukern
        gpukern.sum([1, 2])
        print(gpukern.config().threads, "libcuda" in open("/proc/self/maps").read())
        print({"tqdm", "torch", "cupy", "jax", "numba", "scipy", "dask"} & set(sys.modules))
    """
    assert run_python(source).split() == ["1", "False", "set()"]


def test_an_explicit_gpu_never_falls_back():
    with pytest.raises(gpukern.CudaError):
        gpukern.sum(np.ones(3), device="cuda:999")
    with pytest.raises(gpukern.CudaError):
        gpukern.to_device(np.ones(3), device="cuda:999")


def test_info_reads_as_text_and_as_html():
    info = gpukern.info()
    assert gpukern.__version__ in str(info)
    assert info._repr_html_().count("<tr>") == len(str(info).splitlines())
    assert ("cuda:0" in info) if cuda.is_available() else ("usable: " in str(info))


def test_overlaps():
    a = np.zeros(10)
    assert overlaps(a[:6], a[::-1][:5])
    assert not overlaps(a[:5], a[::-1][:5])
    assert not overlaps(a, a[3:3])


@pytest.mark.parametrize(
    ("error", "out"),
    [
        (TypeError, [0.0]),
        (ValueError, np.broadcast_to(0.0, 1)),
        (ValueError, np.lib.stride_tricks.as_strided(np.zeros(1), (2,), (0,))),
    ],
)
def test_an_unwritable_out_is_refused(error, out):
    with pytest.raises(error, match="out"):
        Call((), None, None).write(out)


def test_a_result_too_large_gives_its_bytes():
    with pytest.raises(MemoryError, match=f"{2**83:,} bytes"):
        Call((), None, None).empty((2**40, 2**40), np.float64)


def test_progress_ends_with_the_total(device, capsys):
    X, seen = np.ones((50, 3)), []
    gpukern.pdist(X, device=device, progress=lambda *step: seen.append(step))
    assert seen[-1][0] == seen[-1][1] > 0
    gpukern.pdist(X, device=device)
    assert capsys.readouterr().err == ""
    gpukern.pdist(X, device=device, progress=True)
    assert "100%" in capsys.readouterr().err


@pytest.mark.parametrize("watched", [False, True])
def test_the_automatic_bar_needs_a_watcher_and_a_wait(monkeypatch, capsys, watched):
    now = [0.0]
    monkeypatch.setattr(progress, "_is_watched", lambda: watched)
    monkeypatch.setattr(progress, "monotonic", lambda: now[0])
    bar = progress.Bar(forced=False)
    bar(1, 4)
    assert capsys.readouterr().err == ""
    now[0] = 2.5
    bar(2, 4)
    bar.close(finished=True)
    assert ("100%" in capsys.readouterr().err) == watched


def test_converting_a_result_reports_no_progress(device):
    for function in (gpukern.pdist, partial(gpukern.kneighbors, k=2)):
        reports = []
        function(
            np.eye(9), dtype=np.float16, device=device, progress=lambda *x, to=reports: to.append(x)
        )
        assert reports[-1][0] == reports[-1][1] > 0


def test_each_allocation_may_fail(device):
    a = np.arange(60000, dtype=">f8")
    expected, before = np.convolve(a**2, np.ones(3), "valid"), _hooks.memory_use(device).current
    with gpukern.config(memory_limit=200_000):
        for nth in range(1, 100):
            result = None
            with _hooks.fail_allocation(nth) as fault:
                try:
                    result = gpukern.window_sqdiff(a, a[:1], 3, device=device)
                except MemoryError:
                    assert _hooks.memory_use(device).current <= before
            assert fault.fired == (result is None)
            if not fault.fired:
                break
    assert nth > 1
    assert_array_equal(result, expected)


def test_sixteen_threads_at_once(device):
    def work(seed):
        values = np.random.default_rng(seed).integers(0, 100, (300, 1000))
        for _ in range(5):
            array = gpukern.to_device(values.T, device=device)
            assert_array_equal(gpukern.sum(array, axis=0).copy_to_host(), values.sum(axis=1))
            assert_array_equal(array.copy_to_host(), values.T)

    with gpukern.config(threads=4), ThreadPoolExecutor(16) as pool:
        list(pool.map(work, range(16)))


def test_a_forked_child_uses_the_cpu(device):
    source = f"""
        import os, numpy as np, gpukern
        gpukern.config(threads=4)
        values = np.arange(3_000_000)
        kept = gpukern.to_device(values, device={device!r})
        rows = np.random.default_rng(0).random((20_000, 64))
        dropped, index = (gpukern.Index(rows, device=place) for place in ({device!r}, "cpu"))
        gpukern.sum(values, device="cpu")
        if os.fork() == 0:
            del kept, dropped
            assert index.kneighbors(1, queries=rows[7:8])[1] == 7
            print(gpukern.sum(values) == values.sum(), flush=True)
            try:
                gpukern.sum(values, device={device!r})
            except gpukern.CudaError as error:
                print("spawn" in str(error), flush=True)
            os._exit(0)
        print(os.wait()[1] == 0 and gpukern.sum(kept) == values.sum())
    """
    assert run_python(source).split() == ["True"] * (2 if device == "cpu" else 3)


@pytest.mark.gpu
def test_an_unusable_gpu_warns_once():
    source = """
        import os, warnings, gpukern
        gpukern.to_device([1], device="cuda")
        if os.fork() == 0:
            with warnings.catch_warnings(record=True) as caught:
                warnings.simplefilter("always")
                print(gpukern.to_device([1]).device, gpukern.to_device([1]).device)
            print(*[(w.category.__name__, "spawn" in str(w.message)) for w in caught], flush=True)
            os._exit(0)
        os.wait()
    """
    assert run_python(source).splitlines() == ["cpu cpu", "('FallbackWarning', True)"]


def test_exit_with_live_arrays_and_queued_work(device):
    source = f"""
        import numpy as np, gpukern
        from gpukern import cuda
        gpukern.config(device={device!r})
        stream, event, pinned = cuda.stream(), cuda.event(), cuda.pinned_array(1 << 22)
        pinned[:] = 1
        array = cuda.to_device(pinned, stream)
        results = [gpukern.window_sqdiff(array, array[::-1], 9) for _ in range(5)]
        cycle = [array.__dlpack__(), results]
        cycle.append(cycle)
        array.copy_to_host(pinned, stream)
        print("done")
    """
    assert run_python(source) == "done"


def test_the_trace_counts_uploads_waits_and_launches(device):
    values = np.ones((300, 5))
    with _hooks.force(staged=True) as outer, _hooks.force() as trace:
        assert gpukern.sum(values, device=device) == 1500
    assert outer.uploaded == trace.uploaded == values.nbytes
    assert (trace.waits > 0) == (trace.launches > 0) == (device == "cuda")
