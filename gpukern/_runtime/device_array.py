"""Arrays that stay on a device between calls."""

import functools
import operator
from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukern import _config, _native
from gpukern._config import HOST
from gpukern._inputs import convert
from gpukern._inputs.numbers import is_bfloat16, is_real
from gpukern._runtime import export, libraries, streams, view
from gpukern._runtime.libraries import Library
from gpukern._runtime.streams import LEGACY, Stream
from gpukern._runtime.view import HELD, OURS, Layout, Shape, View


def _from_view(path: str) -> Any:
    return property(operator.attrgetter(f"_view.{path}"), doc="As a NumPy array's.")


class DeviceArray:
    """A strided array in a GPU's memory, or in the host's where there is no GPU.

    `to_device` makes one from data; the constructor leaves it uninitialised. Indexing, `T` and,
    where the strides allow, `reshape` give views. CuPy, PyTorch, JAX and numba take it without a
    copy, and `np.asarray` copies it to the host.

    Examples
    --------
    >>> import gpukern
    >>> a = gpukern.to_device([[1, 2, 3], [4, 5, 6]])
    >>> a[0] = 0
    >>> a.T[1:].copy_to_host()
    array([[0, 5],
           [0, 6]])
    """

    __module__ = "gpukern"
    __slots__ = ("__weakref__", "_probed", "_view")

    shape: Shape = _from_view("layout.shape")
    strides: Shape = _from_view("layout.strides")  # In bytes.
    ndim: int = _from_view("layout.ndim")
    size: int = _from_view("layout.size")
    dtype: np.dtype[Any] = _from_view("dtype")
    _pointer: int = _from_view("layout.ctypes.data")
    _view: View
    _probed: bool  # Set only once DLPack has refused it to a consumer that would write to it.

    def __init__(
        self,
        shape: Any,
        dtype: DTypeLike = np.float64,
        *,
        order: str = "C",
        device: str | None = None,
        stream: Any = None,
    ) -> None:
        shape, dtype = view.as_shape(shape), np.dtype(dtype)
        given = streams.given_stream(stream)
        self._view = allocate(shape, dtype, streams.place(device, given), given, order)._view

    def _with(self, layout: Layout) -> "DeviceArray":
        """Another view of the same memory."""
        return adopt(View(layout, *self._view[1:]))

    @property
    def nbytes(self) -> int:
        return self.size * self.dtype.itemsize

    @property
    def device(self) -> str:
        """Either "cpu" or "cuda:N"."""
        return _config.device_name(self._view.device)

    @property
    def T(self) -> "DeviceArray":
        return self._with(self._view.layout.T)

    def is_c_contiguous(self) -> bool:
        return _native.is_c_contiguous(self)

    def is_f_contiguous(self) -> bool:
        return _native.is_c_contiguous(self.T)

    def reshape(self, *shape: Any, order: str = "C") -> "DeviceArray":
        """As NumPy's: a view where the strides allow one, else a copy."""
        layout = self._view.layout
        target = np.empty(layout.size, layout.dtype).reshape(*shape or [()]).shape  # Without -1.
        if view.is_fortran(order):
            return self.T.reshape(target[::-1]).T
        if view.can_reshape(layout, target):
            return self._with(layout.reshape(target))
        return self._copy(self._view.device, "C").reshape(target)

    def ravel(self, order: str = "C") -> "DeviceArray":
        return self.reshape(-1, order=order)

    def copy_to_host(self, ary: NDArray[Any] | None = None, stream: Any = 0) -> NDArray[Any]:
        """Copy into a new NumPy array, or into `ary`, and return that.

        The data has arrived on return, unless `stream` is given and `ary` is pinned.
        """
        given = streams.given_stream(stream)
        if ary is None:
            strides = view.dense_strides(self.shape, self.dtype.itemsize, self.strides)
            ary = np.ndarray(self.shape, self.dtype, strides=strides)
        elif not isinstance(ary, np.ndarray):
            raise TypeError(f"ary must be a NumPy array, not {type(ary).__name__}")
        elif ary.dtype != self.dtype and not (
            is_real(ary.dtype) and ary.dtype.char == self.dtype.char
        ):
            raise TypeError(f"ary must have dtype {self.dtype}, not {ary.dtype}")
        elif not ary.flags.writeable:
            raise ValueError("ary is read-only")
        transfer(ary, _matching(self, ary.shape), given)
        return ary

    def copy_to_device(self, ary: Any, stream: Any = 0) -> None:
        """Fill from a host or device array of this shape, converting as `astype` does.

        With `stream`, a pinned `ary` is read later, and must not change until then.
        """
        given = streams.given_stream(stream)
        self._assign(_matching(_assigned(ary, "ary"), self.shape), given)

    def _assign(self, source: "Operand", stream: Stream | None) -> None:
        if self._view.readonly:
            raise ValueError("the array is read-only")
        if source.dtype != self.dtype and not (is_real(source.dtype) and is_real(self.dtype)):
            source = np.asarray(source).astype(self.dtype)
        repeated, device = broadcast_to(source, self.shape), self._view.device
        # What is to be repeated crosses the link once.
        arriving = source.size < self.size and device_of(source) != device
        if arriving or _native.overlaps(self, source):
            source = _copy_to(source, device, stream or self._view.home, stream)
            repeated = broadcast_to(source, self.shape)
        transfer(self, repeated, stream)

    def _copy(self, device: int, order: str | None = None) -> "DeviceArray":
        copy = allocate(self.shape, self.dtype, device, self._view.home, order or self.strides)
        transfer(copy, self, None)
        return copy

    def _select(self, key: Any) -> "DeviceArray":
        keys = [_basic_index(each) for each in (key if isinstance(key, tuple) else [key])]
        # With `...`, NumPy gives even a single element as a view.
        return self._with(self._view.layout[tuple(keys if ... in keys else [*keys, ...])])

    def __getitem__(self, key: Any) -> Any:
        part = self._select(key)
        if part.ndim or any(each is ... for each in (key if isinstance(key, tuple) else [key])):
            return part
        return part.copy_to_host()[()]

    def __setitem__(self, key: Any, value: Any) -> None:
        if isinstance(value, int | float | complex | tuple | list):
            value = np.array(value, self.dtype)
        target, source = self._select(key), _assigned(value, "the value")
        while source.ndim > target.ndim and source.shape[0] == 1:
            source = source[0, ...]
        target._assign(source, None)

    def __len__(self) -> int:
        return len(self._view.layout)

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a DeviceArray cannot become a NumPy array without a copy")
        return np.asarray(self.copy_to_host(), dtype)

    def __reduce__(self) -> tuple[Callable[..., "DeviceArray"], tuple[Any, ...]]:
        device = "cpu" if self._view.device == HOST else None
        return functools.partial(to_device, device=device), (self.copy_to_host(),)

    def __repr__(self) -> str:
        return f"DeviceArray(shape={self.shape}, dtype={self.dtype}, device={self.device!r})"

    __cuda_array_interface__ = property(export.cuda_array_interface)
    __dlpack_device__ = export.dlpack_device
    __dlpack__ = export.dlpack


Operand: TypeAlias = NDArray[Any] | DeviceArray


def to_device(array: Any, *, device: str | None = None, stream: Any = None) -> DeviceArray:
    """Copy an array to a GPU, where it stays between calls.

    Parameters
    ----------
    array : array_like
        Of any fixed-size dtype. The order of its axes in memory is kept. An array that is on the
        device already, whoever made it, is viewed and not copied.
    device : {"cpu", "cuda", "cuda:N"}, optional
        By default the thread's current GPU, or "cpu" if there is none.
    stream : optional
        The stream for the copy, and from then on the array's own. A pinned `array` is then read
        later, and must not change until the stream has passed the copy.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.to_device([1.5, 2.5]).copy_to_host()
    array([1.5, 2.5])
    """
    given = streams.given_stream(stream)
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError("a DeviceArray has no mask; pass array.filled(value) and use missing=value")
    source = as_operand(array, "array")
    if device is None and device_of(source) != HOST:
        target = device_of(source)
    else:
        target = streams.place(device, given)
    if isinstance(source, DeviceArray) and device_of(source) == target:
        return source
    return _copy_to(source, target, given, given)


to_device.__module__ = "gpukern"  # Pickles name it.


def _basic_index(key: Any) -> Any:
    if key is None or key is ... or isinstance(key, slice):
        return key
    if isinstance(key, bool) or not hasattr(key, "__index__") or getattr(key, "ndim", 0) > 0:
        raise IndexError("a DeviceArray is indexed by integers, slices, None and ... only")
    return operator.index(key)


def device_of(array: Operand) -> int:
    return array._view.device if isinstance(array, DeviceArray) else HOST


def _matching(array: Operand, shape: Shape) -> Operand:
    """The array as `shape`, from which its own may differ by axes of length 1."""
    if array.shape == shape:
        return array
    if [n for n in array.shape if n != 1] != [n for n in shape if n != 1]:
        raise ValueError(f"cannot copy shape {array.shape} into shape {shape}")
    return array.reshape(shape)


def _copy_to(source: Operand, device: int, home: Stream | None, on: Stream | None) -> DeviceArray:
    dtype = source.dtype.newbyteorder("=") if is_real(source.dtype) else source.dtype
    copy = allocate(source.shape, dtype, device, home, source.strides)
    transfer(copy, source, on)
    return copy


def allocate(
    shape: Shape, dtype: np.dtype[Any], device: int, stream: Stream | None, order: str | Shape = "C"
) -> DeviceArray:
    """An uninitialised array. `view.dense_strides` explains `order`."""
    nbytes = view.count_bytes(shape, dtype)
    strides = None if order == "C" else view.dense_strides(shape, dtype.itemsize, order)
    # The home must last as long as the array does.
    home = LEGACY if device == HOST or stream is None or stream._owner is None else stream
    streams.check_stream(home, device)
    try:
        owner, pointer = _native.allocate(device, nbytes, home.handle, home)
    except MemoryError as error:
        if device != HOST:
            raise
        raise view.no_room(shape, dtype) from error
    layout = _native.layout(pointer, shape, strides, dtype.itemsize)
    return adopt(View(layout, dtype, device, owner, home, False, OURS))


def adopt(viewed: View) -> DeviceArray:
    array = object.__new__(DeviceArray)
    array._view = viewed
    return array


def as_operand(
    array: Any, name: str, library: Library | None = None, bfloat16: bool = False, **accepted: Any
) -> Operand:
    """Anyone's array as one that the core can read. `convert.convert` explains `accepted`.

    library : whose array it is, if that is known. It is then viewed, and never converted
    bfloat16 : accept `_native.BFLOAT16`, which must not reach a user
    """
    if type(array) is np.ndarray or isinstance(array, DeviceArray):
        return array
    if library is None:
        if type(array) in (bool, int, float):
            return np.asarray(array)
        array = convert.convert(array, name, **accepted)
        library = None if isinstance(array, DeviceArray) else libraries.library_of(array)
    operand: Operand = adopt(libraries.naming(name, library.view, array)) if library else array
    if not bfloat16 and operand.dtype is _native.BFLOAT16:
        raise TypeError(f"{name} cannot be used: NumPy has no bfloat16; convert it to float32")
    return operand


def as_numpy(array: Any, name: str, **accepted: Any) -> NDArray[Any]:
    """Anyone's array on the host, in a dtype that NumPy can compute with."""
    return np.asarray(widened(as_operand(array, name, bfloat16=True, **accepted)))


def widened(array: Operand) -> Operand:
    """bfloat16, which only the distances read where it lies, as float32 on the same device."""
    if not is_bfloat16(array.dtype):
        return array
    float32 = np.dtype(np.float32)
    if isinstance(array, np.ndarray):
        wide: Operand = np.empty_like(array, float32, subok=False)
    else:
        wide = allocate(array.shape, float32, array._view.device, array._view.home, array.strides)
    transfer(wide, array, None)
    return wide


def _assigned(source: Any, name: str) -> Operand:
    """As in NumPy, assigning a masked array copies its data."""
    return np.asarray(source) if isinstance(source, np.ndarray) else as_operand(source, name)


def view_through(function: Callable[[NDArray[Any]], NDArray[Any]], array: Operand) -> Operand:
    """The view that a function of NumPy's gives. It must never copy."""
    if isinstance(array, np.ndarray):
        return function(array)
    return array._with(function(array._view.layout))


def broadcast_to(array: Operand, shape: Shape) -> Operand:
    if array.shape == shape:
        return array
    try:
        return view_through(lambda layout: np.broadcast_to(layout, shape), array)
    except ValueError:
        raise ValueError(f"cannot broadcast shape {array.shape} to {shape}") from None


def transfer(to: Operand, source: Operand, stream: Stream | None) -> None:
    """Copies between arrays of one shape. Given a stream, it need not wait for pinned memory."""
    views = [a._view for a in (to, source) if isinstance(a, DeviceArray) and a._view.device != HOST]
    device, running = (views[0].device, stream or views[0].home) if views else (HOST, LEGACY)
    if not views:
        if stream is not None:
            stream.synchronize()
        if _native.overlaps(to, source):
            source = np.array(source)
    elif views[-1].device != device:
        source, views = np.asarray(source), views[:1]
    elif stream is not None and len(views) == 1:
        host = to if device_of(to) == HOST else source
        if _native.locate(host) != HOST:  # It is pinned.
            views.append(views[0]._replace(owner=host, loan=HELD))
    streams.check_stream(running, device)
    detached = stream is not None
    settings = device, running.handle, tuple(views), detached, False, None, False, _config.options
    _native.copy(settings, to, source)
