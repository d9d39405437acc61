"""One call of a public function: its arrays, where it runs, and its progress."""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpukern import _config, _layout, _libraries, _native, _queue, _streams
from gpukern._config import ANY_DEVICE, CURRENT_GPU, HOST
from gpukern._device_array import DeviceArray, Operand, adopt, allocate, as_operand
from gpukern._layout import Shape
from gpukern._progress import Bar
from gpukern._streams import LEGACY, Stream

Progress: TypeAlias = bool | Callable[[int, int], object] | None


def integer(value: Any, name: str) -> int:
    try:
        if not isinstance(value, bool | np.bool_):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an integer, not {value!r}")


def _repeats(array: Operand) -> bool:
    axes = zip(array.shape, array.strides, strict=True)
    return array.size > 0 and any(length > 1 and stride == 0 for length, stride in axes)


class Call:
    """Takes in a call's arrays, makes its results, and runs it.

    All inputs are read, and `out` is written, before the first result is made.
    """

    # What a call on host arrays never changes is kept in the class, where it costs nothing.
    on_device = False  # Whether an input is a device array, so that results are too.
    _lead: Any = None  # The first such input.
    _library = _libraries.GENERIC  # Whose it is.
    _place = HOST  # Where it is.
    _gpu: int | None = None  # Where the operands on a GPU are.
    _asked = ANY_DEVICE
    _stream: Stream | None = None
    _progress: Progress = None
    _homes: tuple[Stream, ...] = ()  # Of the operands on a GPU, the lead's first.
    _borrowed: tuple[object, ...] = ()
    _bar: Bar | None = None

    def __init__(
        self, inputs: tuple[Any, ...], device: str | None, stream: Any, progress: Progress = None
    ) -> None:
        if progress is not None:
            if not isinstance(progress, bool) and not callable(progress):
                raise TypeError(f"progress must be None, a bool or a callable, not {progress!r}")
            self._progress = progress
        if stream is not None:
            self._stream = _streams.given_stream(stream)
        for array in inputs:
            if type(array) is not np.ndarray and self._follow(array):
                break
        if device is not None:
            self._asked = _config.parse_device(device)
            if self._asked != HOST and not self.on_device:
                _native.describe_gpu(max(self._asked, 0))  # Raises if there is no such GPU.

    def _follow(self, array: Any) -> bool:
        """Makes the array the lead if it is a device array."""
        if not isinstance(array, DeviceArray):
            library = _libraries.library_of(array)
            if library is None:
                return False
            self._library = library
        self._lead, self.on_device = array, True
        return True

    @property
    def on_gpu(self) -> bool:
        """Whether results are made on a GPU."""
        return self._place != HOST

    def read(self, array: Any, name: str) -> Operand:
        if type(array) is np.ndarray:
            return array
        operand = as_operand(array, name)
        if isinstance(operand, DeviceArray) and operand._device != HOST:
            self._admit(operand, name, leads=array is self._lead)
        return operand

    def write(self, out: Any, name: str = "out") -> Operand:
        if isinstance(out, np.ndarray):
            if hasattr(out, "filled"):
                raise TypeError(
                    f"{name} is a masked array, which would hide results: pass its data"
                )
            operand: Operand = np.asarray(out)
        elif isinstance(out, DeviceArray) or _libraries.library_of(out) is not None:
            operand = self.read(out, name)
        else:
            operand = _libraries.writable_host_array(out, name)
        if not operand.flags.writeable if isinstance(operand, np.ndarray) else operand._readonly:
            raise ValueError(f"{name} is read-only")
        if 0 in operand.strides and _repeats(operand):
            raise ValueError(f"{name} is broadcast, so that its elements share memory")
        return operand

    def _admit(self, operand: DeviceArray, name: str, leads: bool = False) -> None:
        device = operand._device
        if self._gpu is not None and self._gpu != device:
            raise ValueError(
                f"{name} is on cuda:{device} and another array on cuda:{self._gpu}; "
                "move one with gpukern.to_device"
            )
        if self._asked >= HOST and self._asked != device:
            raise ValueError(
                f"{name} is on cuda:{device}, but device={_config.device_name(self._asked)!r}; "
                "device arrays are processed where they are"
            )
        self._gpu = device
        if leads:
            self._place, self._homes = device, (operand._home, *self._homes)
        elif operand._home not in self._homes:
            self._homes += (operand._home,)
        if operand._borrowed:
            self._borrowed += (operand._owner,)

    def empty(self, shape: Shape, dtype: DTypeLike) -> Operand:
        if not self.on_device:
            try:
                return np.empty(shape, dtype)
            except (MemoryError, ValueError):
                raise _layout.no_room(shape, np.dtype(dtype)) from None
        dtype = np.dtype(dtype)
        if self._place == HOST:
            return allocate(shape, dtype, HOST, None)
        theirs = None if self._library is _libraries.GENERIC else self._their_empty(shape, dtype)
        if theirs is None:
            result = allocate(shape, dtype, self._place, self._stream or self._homes[0])
        else:
            result = adopt(self._library.view(theirs)._replace(device=self._place))
        self._admit(result, "the result")
        return result

    def _their_empty(self, shape: Shape, dtype: np.dtype[Any]) -> Any:
        _layout.check_shape(shape, dtype.itemsize)
        for _ in range(2):
            try:
                return self._library.empty(self._lead, shape, dtype, self._place)
            except Exception as error:
                text = str(error).lower().replace("_", " ")
                if not isinstance(error, MemoryError) and "out of memory" not in text:
                    raise
            _native.trim(self._place)
            _queue.keeper.reap(thoroughly=True)
        raise _layout.no_room(shape, dtype)

    def deliver(self, result: Operand) -> Any:
        """A result from `empty`, or its transpose, as the caller's own type of array."""
        if self._library is _libraries.GENERIC or not isinstance(result, DeviceArray):
            return result
        theirs: Any = result._owner if result._borrowed else result
        if result.is_c_contiguous() and result.shape == tuple(theirs.shape):
            return self._library.convert(theirs)
        return self._library.transpose(self.deliver(result.T))

    def run(self, function: Callable[..., object], *args: object) -> None:
        report: object = self._draw
        report_end = self._progress is not None and self._progress is not False
        if self._progress is not None and self._progress is not True:
            report = self._progress if report_end else None
        device = self._choose_device()
        finished = False
        try:
            if device < 0:
                function((device, 1, False, report, report_end, _config.options), *args)
            else:
                stream = self._stream or (self._homes[0] if self._homes else LEGACY)
                _streams.check_stream(stream, device)
                where = device, stream, self._homes, self._borrowed
                _queue.launch(function, args, *where, progress=report, report_end=report_end)
            finished = True
        finally:
            if self._bar is not None:
                self._bar.close(finished)
                self._bar = None

    def _choose_device(self) -> int:
        """HOST, a GPU's number, or ANY_DEVICE to leave it to the core."""
        if self._gpu is not None:
            return self._gpu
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
