"""Other libraries' device arrays: recognising them, viewing them, and making results of their type.

A library is only ever taken from `sys.modules`, where it is if the caller has one of its arrays.
"""

import sys
from typing import Any

import numpy as np

from gpukern import _exchange
from gpukern._exchange import View
from gpukern._layout import Shape
from gpukern._streams import LEGACY, as_stream, wrap_stream


class Library:
    """A producer known only by the exchange protocols. Its results are DeviceArrays."""

    def view(self, array: Any) -> View:
        if hasattr(array, "__dlpack__"):
            try:
                return _exchange.from_dlpack(array)
            except BufferError:
                if not hasattr(array, "__cuda_array_interface__"):
                    raise
        return _exchange.from_cuda_array_interface(array)

    def empty(self, like: Any, shape: Shape, dtype: np.dtype[Any], device: int) -> Any:
        """An array from the library's own allocator, or None to have a DeviceArray converted."""
        return None

    def convert(self, result: Any) -> Any:
        return result

    def transpose(self, array: Any) -> Any:
        return array.T


class _Torch(Library):
    def view(self, array: Any) -> View:
        torch = sys.modules["torch"]
        if array.requires_grad:
            raise ValueError("it requires gradients, which gpukern lacks; pass tensor.detach()")
        if array.layout != torch.strided or array.is_nested:
            raise TypeError("it is sparse or nested; pass a dense tensor")
        if array.is_conj() or array.is_neg():
            raise ValueError("it is lazily negated; pass tensor.resolve_conj().resolve_neg()")
        dtype = _TORCH_DTYPES.get(str(array.dtype))
        if dtype is None:
            raise TypeError(f"NumPy has no dtype for {array.dtype}; pass tensor.float()")
        strides = tuple(step * dtype.itemsize for step in array.stride())
        device = array.device.index
        stream = torch.cuda.current_stream(device)
        home = wrap_stream(stream.cuda_stream, device, stream)
        return View(array.data_ptr(), tuple(array.shape), strides, dtype, device, array, home)

    def empty(self, like: Any, shape: Shape, dtype: np.dtype[Any], device: int) -> Any:
        torch = sys.modules["torch"]
        if dtype not in _exchange.DL_TYPES:
            raise TypeError(f"a PyTorch tensor cannot hold a result of dtype {dtype}")
        return torch.empty(shape, dtype=getattr(torch, dtype.name), device=like.device)

    def transpose(self, array: Any) -> Any:
        return array.permute(*reversed(range(array.ndim)))


class _CuPy(Library):
    def view(self, array: Any) -> View:
        device = array.device.id
        home = as_stream(sys.modules["cupy"].cuda.get_current_stream(device))
        return View(array.data.ptr, array.shape, array.strides, array.dtype, device, array, home)

    def empty(self, like: Any, shape: Shape, dtype: np.dtype[Any], device: int) -> Any:
        with like.device:
            return sys.modules["cupy"].empty(shape, dtype)


class _Numba(Library):
    def view(self, array: Any) -> View:
        return _exchange.from_cuda_array_interface(array, array.dtype, as_stream(array.stream))

    def empty(self, like: Any, shape: Shape, dtype: np.dtype[Any], device: int) -> Any:
        cuda = sys.modules["numba.cuda"]
        if cuda.get_current_device().id == device:
            return cuda.device_array(shape, dtype, stream=like.stream)
        with cuda.gpus[device]:
            return cuda.device_array(shape, dtype, stream=like.stream)

    def transpose(self, array: Any) -> Any:
        """numba's own `T` copies, and only in two dimensions."""
        layout = array.shape[::-1], array.strides[::-1], array.dtype
        return type(array)(*layout, stream=array.stream, gpu_data=array.gpu_data)


class _Jax(Library):
    def view(self, array: Any) -> View:
        if len(array.devices()) > 1:
            raise ValueError("it is spread over several GPUs; jax.device_put it on one")
        # JAX never writes to an array, so it has nothing to wait for.
        return _exchange.from_dlpack(array)._replace(home=LEGACY, readonly=True)

    def empty(self, like: Any, shape: Shape, dtype: np.dtype[Any], device: int) -> Any:
        if dtype.kind not in "iu" and self._narrowed(dtype) != dtype:
            raise TypeError(
                f"the result is {dtype}, which JAX would narrow; ask for a 32-bit dtype, or call "
                "jax.config.update('jax_enable_x64', True)"
            )

    def convert(self, result: Any) -> Any:
        narrowed = self._narrowed(result.dtype)
        if narrowed != result.dtype:
            values = result.copy_to_host()
            if (values.astype(narrowed) != values).any():
                raise OverflowError(
                    f"the result does not fit {narrowed}, to which JAX would narrow it; call "
                    "jax.config.update('jax_enable_x64', True)"
                )
        jnp = sys.modules["jax.numpy"]
        return jnp.from_dlpack(result) if result.size else jnp.empty(result.shape, narrowed)

    @staticmethod
    def _narrowed(dtype: np.dtype[Any]) -> Any:
        return sys.modules["jax"].dtypes.canonicalize_dtype(dtype)


_TORCH_DTYPES = {f"torch.{dtype.name}": dtype for dtype in _exchange.DL_TYPES}
GENERIC: Library = Library()
_TORCH, _CUPY, _NUMBA, _JAX = _Torch(), _CuPy(), _Numba(), _Jax()


def _is(array: object, module: str, name: str) -> bool:
    return isinstance(array, getattr(sys.modules.get(module), name, ()))


def library_of(array: Any) -> Library | None:
    """Whose GPU array this is, or None for anything else."""
    if isinstance(array, np.ndarray | np.generic | list | tuple | float | int):
        return None
    if _is(array, "torch", "Tensor"):
        return _TORCH if array.is_cuda else None
    if _is(array, "cupy", "ndarray"):
        return _CUPY
    if _is(array, "jax", "Array"):
        return (
            _JAX if any(device.platform in ("gpu", "cuda") for device in array.devices()) else None
        )
    if hasattr(type(array), "__cuda_ndarray__") and "numba.cuda" in sys.modules:
        return _NUMBA
    if hasattr(array, "__dlpack__"):
        return GENERIC if _exchange.dlpack_device_type(array) in _exchange.DL_ON_GPU else None
    return GENERIC if hasattr(array, "__cuda_array_interface__") else None


def view_of(library: Library, array: Any, name: str) -> View:
    try:
        return library.view(array)
    except (TypeError, ValueError, BufferError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be used: {error}") from error


def computed(array: Any) -> Any:
    """A Dask array's values with their mask, which `np.asarray` would drop; anything else as is."""
    return array.compute() if _is(array, "dask.array", "Array") else array


def host_array(array: Any, name: str) -> np.ndarray[Any, np.dtype[Any]]:
    """Anything that NumPy converts or that offers host memory by DLPack, if possible in place."""
    if _is(array, "torch", "Tensor") and array.requires_grad:
        raise ValueError(f"{name} requires gradients, which gpukern lacks; pass tensor.detach()")
    lazy, array = array, computed(array)
    if array is not lazy and np.ma.is_masked(array):
        raise TypeError(f"{name} has masked values: pass dask.array.ma.filled({name}, value)")
    try:
        if hasattr(array, "__dlpack__") and not hasattr(array, "__array__"):
            return np.from_dlpack(array)
        return np.asarray(array)
    except (TypeError, ValueError, BufferError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        raise kind(f"{name} cannot be made an array: {error}") from error


def writable_host_array(array: Any, name: str) -> np.ndarray[Any, np.dtype[Any]]:
    """A view of another library's array in host memory, such as a PyTorch CPU tensor."""
    if _is(array, "jax", "Array"):
        raise ValueError(f"{name} is read-only, as every JAX array is")
    if not _is(array, "torch", "Tensor"):
        raise TypeError(
            f"{name} must be a NumPy array or a device array, not {type(array).__name__}"
        )
    return host_array(array, name)
