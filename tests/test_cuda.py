"""gpukern.cuda, used as numba scripts use numba's."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gpukern
from gpukern import cuda


@pytest.fixture(autouse=True)
def _on_each_device(device):
    with gpukern.config(device=device):
        yield


def test_allocation():
    like = np.zeros((2, 3, 4), np.int16).transpose(1, 2, 0)
    for array in cuda.device_array_like(like), cuda.pinned_array_like(like[...]):
        assert (array.shape, array.dtype, array.strides) == (like.shape, like.dtype, like.strides)
    for make in cuda.device_array, cuda.pinned_array:
        assert (make(3).shape, make(3).dtype, make((0, 2)).size) == ((3,), np.float64, 0)
        assert make((2, 3), np.uintc, order="F").strides == (4, 8)
        with pytest.raises(ValueError, match="strides"):
            make((2, 3), strides=(100, 8))
    assert type(cuda.pinned_array(3)) is np.ndarray


def test_to_device_options():
    values = np.arange(6).reshape(2, 3)
    array = cuda.to_device(values, copy=False)
    assert cuda.to_device(values, to=array) is cuda.as_cuda_array(array) is array
    assert_array_equal(array.copy_to_host(np.empty((2, 1, 3), int)), values[:, None])
    with pytest.raises(TypeError, match="device array"):
        cuda.as_cuda_array(values)


def test_devices(device, capsys):
    with cuda.gpus[0] as first:
        assert first == cuda.get_current_device() == cuda.select_device(0) == cuda.gpus.current
    assert (first.compute_capability >= (7, 5)) == (device == "cuda")
    free, total = cuda.current_context().get_memory_info()
    assert 0 < free <= total
    assert cuda.detect() == cuda.is_available()
    assert device == "cpu" or first.name in capsys.readouterr().out
    with pytest.raises(ValueError, match="device_id"):
        cuda.select_device(len(cuda.gpus))


@pytest.mark.parametrize("decorator", [cuda.jit, cuda.reduce])
def test_compiling_is_left_to_numba(decorator):
    with pytest.raises(NotImplementedError, match="keep numba"):
        decorator(lambda a, b: a + b)


def test_threads_select_devices_and_compute_in_place():
    jobs = [(gpu.id, np.full((500, 300), i + 1.0)) for gpu in cuda.gpus for i in range(4)]
    mask = np.arange(500) % 2
    expected = [np.where(mask[:, None], values, 0) for _, values in jobs]

    def work(device_id, values):
        assert cuda.select_device(device_id).id == cuda.get_current_device().id == device_id
        array = cuda.to_device(values)
        gpukern.row_switch(mask, array, 0.0, out=array)
        array.copy_to_host(values)

    with ThreadPoolExecutor(len(jobs)) as pool:
        list(pool.map(work, *zip(*jobs, strict=True)))
    assert_array_equal([values for _, values in jobs], expected)


def test_streams_events_and_pinned_arrays_overlap():
    chunks, n = 6, 200_000
    signal, result = cuda.pinned_array((chunks, n)), cuda.pinned_array((chunks, n - 1))
    signal[:] = np.random.default_rng(0).integers(0, 100, signal.shape)
    zero, download = cuda.to_device(np.zeros(1)), cuda.stream()
    streams, start, end = [cuda.stream() for _ in range(3)], cuda.event(), cuda.event()
    start.record(download)
    for chunk in range(chunks):
        stream, computed = streams[chunk % 3], cuda.event(timing=False)
        windows = gpukern.window_sqdiff(cuda.to_device(signal[chunk], stream), zero, 2)
        computed.record(stream)
        computed.wait(download)
        windows.copy_to_host(result[chunk], stream=download)
    end.record(download)
    end.synchronize()
    assert end.query()
    assert start.elapsed_time(end) == cuda.event_elapsed_time(start, end) > 0
    assert_array_equal(result, signal[:, 1:] ** 2 + signal[:, :-1] ** 2)


def test_a_pinned_source_may_be_dropped_or_reused():
    stream, pinned = cuda.stream(), cuda.pinned_array(1 << 21)
    pinned[:] = 1
    without_stream = cuda.to_device(pinned)
    pinned[:] = 2
    with stream.auto_synchronize():
        with_stream = cuda.to_device(pinned, stream)
        del pinned
    assert (gpukern.sum(without_stream), gpukern.sum(with_stream)) == (1 << 21, 2 << 21)


def test_a_host_operand_waits_for_the_copy_that_fills_it():
    stream, pinned = cuda.stream(), cuda.pinned_array(1 << 22)
    for value, where in enumerate([None, "cpu"], start=1):
        cuda.to_device(np.full(1 << 22, float(value))).copy_to_host(pinned, stream)
        assert gpukern.sum(pinned[::-2], stream=stream, device=where) == value << 21


def test_an_array_outlives_a_stream_given_by_handle():
    stream = cuda.stream()
    array = cuda.to_device(np.ones((3, 4)), cuda.external_stream(int(stream)))
    result = gpukern.sum(array, axis=0, stream=int(stream))
    del stream
    cuda.synchronize()
    assert_array_equal(result, [3, 3, 3, 3])


def test_events_must_be_timed_and_recorded():
    timed, untimed = cuda.event(), cuda.event(timing=False)
    with pytest.raises(ValueError, match="recorded"):
        timed.elapsed_time(untimed)
    timed.record()
    untimed.record(cuda.default_stream())
    with pytest.raises(ValueError, match="timing"):
        timed.elapsed_time(untimed)
