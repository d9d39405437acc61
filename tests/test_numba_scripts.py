"""Whole numba scripts, in which only the kernels' definitions have become imports."""

import ctypes
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.spatial.distance import pdist, squareform

import gpukern
from gpukern import kernels


@pytest.fixture(
    params=["cpu", *(pytest.param(n, marks=pytest.mark.gpu) for n in ("cuda", "numba"))]
)
def cuda(request):
    if request.param == "numba":
        yield pytest.importorskip("numba.cuda")
    else:
        with gpukern.config(device=request.param):
            yield pytest.importorskip("gpukern.cuda")


def test_the_distances_script(cuda, capsys):
    gpu = cuda.get_current_device()
    assert (gpu.MAX_THREADS_PER_BLOCK, gpu.WARP_SIZE) == (1024, 32)
    if cuda.__name__ == "gpukern.cuda":  # numba itself has dropped this spelling.
        assert gpu.compute_capability == gpu.COMPUTE_CAPABILITY
    assert gpu.MULTIPROCESSOR_COUNT >= 1

    x = np.random.default_rng(0).integers(0, 4, (50, 50)).astype("f4")
    threads = (int(gpu.MAX_THREADS_PER_BLOCK**0.5),) * 2
    blocks = tuple(-(-n // t) for n, t in zip(x.shape, threads, strict=True))
    for name, metric in [("cityblock", "cityblock"), ("sqeuclid", "sqeuclidean")]:
        expected = np.triu(squareform(pdist(x.T, metric)))
        for layout, order in [("rowm", "C"), ("colm", "F")]:
            function = getattr(kernels, f"pdist_{name}_{layout}_nb")
            assert_array_equal(function(np.asarray(x, order=order)), expected)
            function.inspect_types()
            assert "x : real array" in capsys.readouterr().out

        out = cuda.to_device(np.zeros_like(x))
        getattr(kernels, f"pdist_{name}_cuda")[blocks, threads](cuda.to_device(x), out)
        cuda.synchronize()
        assert_array_equal(out.copy_to_host(), expected)


def test_the_kernels_script(cuda):
    assert [gpu.id for gpu in cuda.list_devices()] == list(range(len(cuda.gpus)))
    a, b = cuda.to_device(np.zeros(100)), cuda.device_array(100, np.int32)
    kernels.exp[32, 3](a, b)
    assert a.copy_to_host().tolist() == [*range(96), 0, 1, 2, 3]
    assert b.copy_to_host().tolist() == [96] * 100

    twos = cuda.to_device(np.full(100, 2.0))
    result = cuda.device_array(96)
    kernels.window_sigdiffsqr[32, 3](twos, cuda.to_device(np.zeros(100)), result, 5)
    assert_array_equal(result.copy_to_host(), 20)
    kernels.sumsqr[32, 3](twos)
    assert kernels.sumreduce(twos) == 400


def test_the_script_with_a_thread_for_each_device(cuda):
    arrays = {gpu.id: np.full(1000, gpu.id + 2.0) for gpu in cuda.list_devices()}

    def work(number):
        gpu = cuda.select_device(number)
        placed = cuda.to_device(arrays[number])
        kernels.sumsqr[gpu.MULTIPROCESSOR_COUNT, gpu.WARP_SIZE](placed)
        placed.copy_to_host(arrays[number])

    threads = [threading.Thread(target=work, args=(number,)) for number in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    for number, values in arrays.items():
        assert_array_equal(values, (number + 2) ** 2)


def test_exp_shows_any_geometry():
    a, b = np.zeros(9), np.zeros(9)
    kernels.exp[(2, 1), (1, 2)](a, b)
    assert (a.tolist(), set(b)) == ([0, 1, 2, 3] * 2 + [0], {4})
    kernels.exp.forall(9, 4)(a, b)
    assert (a.tolist(), set(b)) == (list(range(9)), {12})


class IntegerStream:
    """All that a stream of numba's own CUDA target offers."""

    def __init__(self, stream):
        self._keep, self.handle = stream, ctypes.c_void_p(int(stream))

    def __int__(self):
        return self.handle.value or 0


def test_a_stream_that_has_only_int(device):
    with gpukern.config(device=device):
        cuda = pytest.importorskip("gpukern.cuda")
        stream = IntegerStream(cuda.stream())
        a = cuda.to_device(np.full(100, 2.0), stream)
        kernels.sumsqr[4, 32, stream](a)
        assert kernels.sumreduce(a, stream=stream) == 400


def test_a_stream_of_numba_itself():
    driver = pytest.importorskip("numba.cuda.cudadrv.driver")
    if hasattr(driver.Stream, "__cuda_stream__"):
        pytest.skip("numba-cuda has replaced numba's own CUDA target")
    assert gpukern.sum([1, 2], stream=driver.Stream(None, ctypes.c_void_p(0), None)) == 3


@pytest.mark.gpu
def test_an_array_on_a_stream_that_has_only_int():
    cuda = pytest.importorskip("numba.cuda")
    a = cuda.to_device(np.full(100, 2.0), stream := cuda.stream())
    a.stream = IntegerStream(stream)
    assert gpukern.sum(a) == 200


@pytest.mark.gpu
def test_a_numba_kernel_never_writes_to_a_copy():
    cuda = pytest.importorskip("numba.cuda")

    @cuda.jit
    def mark(a):
        a[0] = 1

    a = gpukern.to_device(np.zeros(4))
    try:
        mark[1, 1](a[::-1])
    except BufferError:
        a[-1] = 1
    assert a.copy_to_host().tolist() == [0, 0, 0, 1]
