"""Where a benchmark keeps its arrays, and how it reads them back."""

import weakref
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from typing import Any

import numpy as np

import gpukern
from benchmarks.inputs import Array
from gpukern import cuda

Place = Callable[[Array], Any]

_uploads: dict[int, Any] = {}  # By the id of the host array, for as long as that lives.


def on_host(array: Array) -> Array:
    return array


def tensor(array: Array) -> Any:
    """A PyTorch tensor on the GPU, in the array's layout."""
    return import_module("torch").from_numpy(array).cuda()


@cache
def torch_has_gpu() -> bool:
    return bool(find_spec("torch") and import_module("torch").cuda.is_available())


def on_device(array: Array) -> Any:
    """A tensor if PyTorch is present, else a DeviceArray. An array is uploaded only once."""
    if id(array) not in _uploads:
        _uploads[id(array)] = tensor(array) if torch_has_gpu() else gpukern.to_device(array)
        weakref.finalize(array, _uploads.pop, id(array))
    return _uploads[id(array)]


def other_libraries() -> dict[str, Place]:
    """The other kinds of device array, whose cost for each call differs from `on_device`'s."""
    places: dict[str, Place] = {"DeviceArray": gpukern.to_device} if torch_has_gpu() else {}
    if cuda.is_available() and find_spec("cupy"):
        places["CuPy"] = import_module("cupy").asarray
    return places


def download(array: Any) -> Array:
    if hasattr(array, "cpu"):  # PyTorch
        return np.asarray(array.cpu())
    return np.asarray(array.get() if hasattr(array, "get") else array)  # CuPy, or anything else


def gather(array: Any, *indices: Array) -> Array:
    """`array[indices]` on the host, without downloading a large array."""
    if not isinstance(array, gpukern.DeviceArray):
        return download(array[indices])
    if array.nbytes < 2**26:
        return np.asarray(np.asarray(array)[indices])
    # A DeviceArray takes no index arrays.
    keys = zip(*(index.tolist() for index in indices), strict=True)
    return np.array([np.asarray(array[key]) for key in keys])
