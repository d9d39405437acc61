"""One call of a public function: its arrays, where it runs, and its progress."""

import atexit
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpukern import _config, _native
from gpukern._config import ANY_DEVICE, CURRENT_GPU, HOST
from gpukern._inputs import mapped
from gpukern._inputs.bits import Bits
from gpukern._inputs.kinds import Kind, kind_of
from gpukern._runtime import libraries, streams
from gpukern._runtime.device_array import DeviceArray, Operand, adopt, allocate, as_operand
from gpukern._runtime.progress import Bar
from gpukern._runtime.streams import LEGACY, Stream
from gpukern._runtime.view import OURS, Shape, View, count_bytes, no_room

Progress: TypeAlias = bool | Callable[[int, int], object] | None

atexit.register(_native.stop_watching)


def _repeats(array: Operand) -> bool:
    """Whether several elements are the same memory."""
    axes = zip(array.shape, array.strides, strict=True)
    return array.size > 0 and any(length > 1 and stride == 0 for length, stride in axes)


class Call:
    """Takes in a call's arrays, makes its results, and runs it.

    All inputs are read, and `out` is written, before the first result is made.
    """

    # Defaults are class attributes, so that a small call on host arrays need not set them.
    on_device = False  # Whether an input is a device array, so that results are too.
    _lead: Any = None  # The first such input, whose type and device the results take.
    _library = libraries.GENERIC  # The lead's.
    on_gpu = False  # Whether the lead is on a GPU, and so the results.
    _asked = ANY_DEVICE  # The `device` argument.
    _stream: Stream | None = None
    _progress: Progress = None
    _views: tuple[View, ...] = ()  # Of the arrays on a GPU, inputs or not, the lead's first.
    _bar: Bar | None = None

    def __init__(
        self, inputs: tuple[Any, ...], device: str | None, stream: Any, progress: Progress = None
    ) -> None:
        if progress is not None:
            if not isinstance(progress, bool) and not callable(progress):
                raise TypeError(f"progress must be None, a bool or a callable, not {progress!r}")
            self._progress = progress
        if stream is not None:
            self._stream = streams.given_stream(stream)
        for array in inputs:
            if type(array) is not np.ndarray and self._follow(array):
                break
        if device is not None:
            self._asked = _config.parse_device(device)
            if self._asked != HOST and not self.on_device:
                _native.describe_gpu(max(self._asked, 0))  # Raises if there is no such GPU.

    @property
    def gpu(self) -> int | None:
        """The GPU of the arrays so far, if any is on one."""
        return self._views[0].device if self._views else None

    def _follow(self, array: Any) -> bool:
        """Makes the array the lead if it is a device array."""
        array = array.packed if isinstance(array, Bits) else array
        if not isinstance(array, DeviceArray):
            if kind_of(array) not in (Kind.DEVICE, Kind.GPU_FRAME):
                return False
            self._library = libraries.library_of(array) or libraries.GENERIC
        self._lead, self.on_device = array, True
        return True

    def read(self, array: Any, name: str, **accepted: Any) -> Operand:
        if type(array) is np.ndarray:
            return array
        leads = array is self._lead
        known = self._library if leads and self._library is not libraries.GENERIC else None
        operand = as_operand(array, name, known, **accepted)
        if isinstance(operand, DeviceArray) and operand._view.device != HOST:
            self._admit(operand._view, name, leads)
        return operand

    def write(self, out: Any, name: str = "out") -> Operand:
        if isinstance(out, np.ndarray):
            if hasattr(out, "filled"):
                raise TypeError(
                    f"{name} is a masked array, which would hide results: pass its data"
                )
            operand: Operand = np.asarray(out)
        elif isinstance(out, DeviceArray) or libraries.is_instance(out, "torch", "Tensor"):
            operand = self.read(out, name)
        elif library := libraries.library_of(out):  # Viewed as it is: a conversion might copy.
            operand = self.read(as_operand(out, name, library), name)
        elif libraries.is_instance(out, "jax", "Array"):
            raise ValueError(f"{name} is read-only, as every JAX array is")
        else:
            raise TypeError(
                f"{name} must be a NumPy array or a device array, not {type(out).__name__}"
            )
        if operand._view.readonly if isinstance(operand, DeviceArray) else not operand.flags["W"]:
            raise ValueError(f"{name} is read-only")
        if 0 in operand.strides and _repeats(operand):
            raise ValueError(f"{name} is broadcast, so that its elements share memory")
        if isinstance(operand, np.ndarray) and operand.base is not None:
            mapped.reserve(operand, name)
        return operand

    def _admit(self, view: View, name: str, leads: bool) -> None:
        """Notes an array on a GPU, which must be the GPU of the others."""
        device, others = view.device, self._views
        if others and others[0].device != device:
            raise ValueError(
                f"{name} is on cuda:{device} and another array on cuda:{others[0].device}; "
                "move one with gpukern.to_device"
            )
        if self._asked >= HOST and self._asked != device:
            raise ValueError(
                f"{name} is on cuda:{device}, but device={_config.device_name(self._asked)!r}; "
                "device arrays are processed where they are"
            )
        self._views = (view, *others) if leads else (*others, view)
        self.on_gpu |= leads

    def empty(self, shape: Shape, dtype: DTypeLike) -> Operand:
        if not self.on_device:
            try:
                return np.empty(shape, dtype)
            except (MemoryError, ValueError):
                raise no_room(shape, np.dtype(dtype)) from None
        dtype = np.dtype(dtype)
        if not self.on_gpu:
            return allocate(shape, dtype, HOST, None)
        result, lead = self._their_empty(shape, dtype), self._views[0]
        if result is None:
            result = allocate(shape, dtype, lead.device, self._stream or lead.home)
        self._views += (result._view,)
        return result

    def scratch(self, shape: Shape, dtype: np.dtype[Any]) -> Operand:
        """Like `empty`, but never delivered, and so safe to make while the call runs."""
        if not self.on_gpu:
            return np.empty(shape, dtype)
        # A bare handle cannot be a home. The lead's home is ordered with it by every run.
        lead, stream = self._views[0], self._stream
        return allocate(
            shape, dtype, lead.device, stream if stream and stream._owner else lead.home
        )

    def _their_empty(self, shape: Shape, dtype: np.dtype[Any]) -> DeviceArray | None:
        """From the lead's library. If it has no room, tries again with all that we keep let go."""
        count_bytes(shape, dtype)
        lead = self._views[0]
        for _ in range(2):
            try:
                made = self._library.empty(self._lead, shape, dtype, lead.device)
            except Exception as error:
                if not libraries.is_out_of_memory(error):
                    raise
                _native.synchronize(lead.device)
                _native.trim(lead.device)
                continue
            if made is None:
                return None
            layout = _native.layout(made[1], shape, None, dtype.itemsize)
            return adopt(View(layout, dtype, lead.device, made[0], lead.home))
        raise no_room(shape, dtype)

    def deliver(self, result: Operand) -> Any:
        """A result from `empty`, or its transpose, as the caller's own type of array."""
        if self._library is libraries.GENERIC or not isinstance(result, DeviceArray):
            return result
        theirs: Any = result if result._view.loan == OURS else result._view.owner
        if result.is_c_contiguous() and result.shape == theirs.shape:
            return self._library.convert(theirs)
        return self._library.transpose(self.deliver(result.T))

    def run(self, function: Callable[..., object], *args: object, waits: bool = False) -> None:
        """`waits` says that the result is on the host, so that the function waits for its work."""
        progress = self._progress
        report: Any = None if progress is False else progress
        report_end = report is not None  # Progress that was asked for is shown, however brief.
        if progress is None or progress is True:
            report = self._draw
        views, finished = self._views, False
        device = views[0].device if views else self._choose_device()
        stream = self._stream or (views[0].home if views else LEGACY)
        streams.check_stream(stream, device)
        settings = device, stream.handle, views, False, waits, report, report_end, _config.options
        try:
            function(settings, *args)
            finished = True
        finally:
            if self._bar is not None:
                self._bar.close(finished)
                self._bar = None

    def run_quietly(self, function: Callable[..., object], *args: object) -> None:
        """For a step before or after the one whose progress is shown."""
        progress, self._progress = self._progress, False
        self.run(function, *args)
        self._progress = progress

    def fall_back(self) -> bool:
        """Sends later runs to the CPU, and says so, if the core was free to choose the device."""
        if free := not self._views and self._choose_device() == ANY_DEVICE:
            self._asked = HOST
        return free

    def _choose_device(self) -> int:
        """For host arrays: HOST, a GPU's number, or ANY_DEVICE to leave it to the core."""
        device = self._asked
        if device == ANY_DEVICE:
            device = HOST if self.on_device else _config.default_device
        if self._stream is not None:
            if device == HOST:
                self._stream.synchronize()
            elif device == ANY_DEVICE or (device == CURRENT_GPU and self._stream._device >= 0):
                return self._stream._located()
        return _config.resolve(device) if device == CURRENT_GPU else device

    def _draw(self, done: int, total: int) -> None:
        if self._bar is None:
            self._bar = Bar(forced=self._progress is True)
        self._bar(done, total)
