"""gpukern.kernels, with host arrays, our `cuda` and numba's."""

import threading
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist, squareform

import gpukern
from gpukern import cuda as our_cuda
from gpukern import kernels
from gpukern.kernels import sumreduce, sumsqr, window_sigdiffsqr

METRICS = {"cityblock": "cityblock", "sqeuclid": "sqeuclidean"}


@pytest.fixture(
    params=["host", "cpu", *(pytest.param(n, marks=pytest.mark.gpu) for n in ("gpu", "numba"))]
)
def cuda(request):
    """What a script knows as `cuda`; for "host", a script that never uploads."""
    if request.param == "numba":
        yield pytest.importorskip("numba.cuda")
    elif request.param == "host":
        yield SimpleNamespace(to_device=lambda a, stream=0: a.copy("K"), stream=our_cuda.stream)
    else:
        with gpukern.config(device="cuda" if request.param == "gpu" else "cpu"):
            yield our_cuda


def fetch(array):
    return array if isinstance(array, np.ndarray) else array.copy_to_host()


def distances(x, name):
    return squareform(pdist(x.T.astype(float), METRICS[name]))


@pytest.mark.sanitize
@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("orders", ["CC", "CF", "FC", "FF"])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i4"])
def test_distances_fill_only_the_upper_triangle(cuda, name, orders, dtype):
    x = np.random.default_rng(0).integers(0, 4, (90, 70)).astype("f4", orders[0])
    expected = np.full(x.shape, -1, dtype, orders[1])
    out = cuda.to_device(expected)
    assert getattr(kernels, f"pdist_{name}_cuda")[(5, 5), (16, 16)](cuda.to_device(x), out) is None
    upper = np.triu_indices(70, 1)
    expected[upper] = distances(x, name)[upper]
    assert_array_equal(fetch(out), expected)


@pytest.mark.parametrize("n", [0, 1, 2, 9])
def test_distances_between_host_and_device(cuda, n):
    x = np.random.default_rng(1).normal(size=(5, n))
    for send_x, send_out in [(cuda.to_device, np.array), (np.array, cuda.to_device)]:
        out = send_out(np.zeros((9, 9)))
        kernels.pdist_cityblock_cuda[1, 1](send_x(x), out)
        expected = np.zeros((9, 9))
        expected[:n, :n] = np.triu(distances(x, "cityblock"))[:n, :n]
        assert_allclose(fetch(out), expected, rtol=1e-12)


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize("layout", ["rowm", "colm"])
def test_distances_on_the_cpu(cuda, name, layout):
    x = np.random.default_rng(2).integers(0, 4, (20, 33))
    result = getattr(kernels, f"pdist_{name}_{layout}_nb")(cuda.to_device(x))
    assert (type(result), result.dtype) == (np.ndarray, np.float32)
    assert_array_equal(result, np.triu(distances(x, name)))


@pytest.mark.sanitize
@pytest.mark.parametrize("window", [1, 5, 100, 250])
@pytest.mark.parametrize("length", [1, 50, 96, 97, 100, 110])
def test_windows_fill_a_result_of_any_length(cuda, window, length):
    a, b = np.arange(100) % 7, np.arange(100.0) % 3
    result = cuda.to_device(np.full(length, -1, "i8" if length == 97 else "f8"))
    window_sigdiffsqr[32, 128](cuda.to_device(a), cuda.to_device(b), result, window)
    assert_array_equal(fetch(result), [((a - b)[i : i + window] ** 2).sum() for i in range(length)])


def test_the_notebook_s_windows(cuda):
    a = cuda.to_device(np.resize([1, 2, 3, 4, 5, 4, 3, 2, 1, 0], 100_000))
    b, result = cuda.to_device(np.zeros(100_000)), cuda.to_device(np.zeros(99_901))
    window_sigdiffsqr.forall(len(result))(a, b, result, np.int64(100))
    assert_array_equal(fetch(result), 850)


@pytest.mark.sanitize
@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "i8", "f2", "f4", "f8"])
def test_squares_in_place(cuda, dtype):
    values = np.random.default_rng(3).uniform(0, 127, (70, 33)).astype(dtype, "F")
    a = cuda.to_device(values)
    sumsqr[1, 1](a)
    assert_array_equal(fetch(a), values * values)


def test_sumreduce(cuda):
    a = cuda.to_device(np.full(6, 2**30, np.int32))
    assert sumreduce(a) == 6_442_450_944
    assert type(sumreduce(a)) is np.int64
    assert sumreduce(a, size=2, init=5) == 2**31 + 5
    res = cuda.to_device(np.full(2, -1.0))
    assert sumreduce(a, size=0, res=res, init=7) == 7
    assert_array_equal(fetch(res), [-1, -1])
    for init in (0, 3):
        assert sumreduce(a, res=res, init=init) is None
        assert_array_equal(fetch(res), [6 * 2**30 + init, -1])


def test_work_on_several_streams_from_several_threads(cuda):
    totals = {}

    def work(value):
        stream = cuda.stream()
        a = cuda.to_device(np.full(100_000, float(value)), stream=stream)
        result = cuda.to_device(np.zeros(100_000), stream=stream)
        sumsqr[32, 128, stream](a)
        window_sigdiffsqr.forall(100_000, stream=stream)(a, np.zeros(100_000), result, 2)
        totals[value] = sumreduce(result, stream=stream)

    threads = [threading.Thread(target=work, args=(value,)) for value in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert totals == {value: value**4 * 199_999 for value in range(4)}


def test_no_tasks_do_nothing():
    a = np.full(3, 2)
    sumsqr.forall(0)(a)
    assert list(a) == [2, 2, 2]


def test_inspect_types(capsys):
    window_sigdiffsqr.inspect_types()
    printed = capsys.readouterr().out
    assert "window_sigdiffsqr(a, b, result, window_size)" in printed
    assert "window_size : positive integer" in printed


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda a: sumsqr(a), ValueError, "launch configuration"),
        (lambda a: sumsqr[1](a), ValueError, r"sumsqr\[blocks, threads\]"),
        (lambda a: sumsqr[1.0, 1](a), TypeError, "blocks must be an integer"),
        (lambda a: sumsqr[1, (1, 1, 1, 1)](a), ValueError, "threads must be one to three"),
        (lambda a: sumsqr[0, 1](a), ValueError, "blocks must be one to three positive"),
        (lambda a: sumsqr[1, (64, 64)](a), ValueError, "at most 1024"),
        (lambda a: sumsqr[1, 1, "stream"](a), TypeError, "stream"),
        (lambda a: sumsqr.forall(-1)(a), ValueError, "ntasks must not be negative"),
        (lambda a: sumsqr[1, 1](list(a)), TypeError, "a must be a NumPy array or a device array"),
        (lambda a: sumsqr[1, 1](np.broadcast_to(a, 4)), ValueError, "a is read-only"),
        (lambda a: sumreduce(a.reshape(2, 2)), TypeError, "1-D"),
        (lambda a: sumreduce(a, size=-1), ValueError, "size must not be negative"),
        (lambda a: window_sigdiffsqr[1, 1](a, a, a, 2), ValueError, "overlap"),
        (lambda a: window_sigdiffsqr[1, 1](+a, a[1:] + 0, a, 2), ValueError, "of one length"),
        (lambda a: window_sigdiffsqr[1, 1](+a, +a, a, 0), ValueError, "must be positive"),
        (lambda a: kernels.pdist_cityblock_cuda[1, 1](+a, a), ValueError, "x must be 2-D"),
        (lambda a: kernels.pdist_cityblock_cuda[1, 1](np.eye(3), a), ValueError, "at least 3 x 3"),
    ],
)
def test_misuse(misuse, error, message):
    a = np.full(4, 2.0)
    with pytest.raises(error, match=message):
        misuse(a)
    assert list(a) == [2, 2, 2, 2]


def test_masked_values_are_refused():
    x = np.ma.masked_equal([[0, 1, 2], [1, -1, 0]], -1)
    with pytest.raises(TypeError, match="a has masked values"):
        kernels.sumreduce(x[1])
    with pytest.raises(TypeError, match="x has masked values"):
        kernels.pdist_cityblock_cuda[1, 1](x, np.zeros((3, 3)))
    with pytest.raises(TypeError, match="x has masked values"):
        kernels.pdist_cityblock_rowm_nb(x)
    assert kernels.sumreduce(x[0]) == 3
