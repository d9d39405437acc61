"""The one conversion, from whatever a user passes to an array that the core can read.

Each function says only what it accepts. Stores are read whole here, and in blocks by `stores.py`.
"""

import os
import sys
from collections.abc import Mapping
from itertools import chain
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern._inputs import frames
from gpukern._inputs.kinds import Kind, is_scipy_sparse, kind_of
from gpukern._inputs.numbers import NotNumbersError
from gpukern._native import BFLOAT16
from gpukern._runtime.libraries import check_tensor, is_instance, naming

_ALLOCATING = ("dask", "h5py", "netCDF4", "xarray", "zarr")  # Libraries of stores.


def convert(
    given: Any,
    name: str,
    *,
    real: bool = False,
    masks: bool = False,
    missing: Any = None,
    sparse: bool = False,
) -> Any:
    """A NumPy array, if possible a view, or else the GPU array that holds the values.

    real : refuse a frame unless its columns hold numbers, and anything that is no array at all
    masks : give a masked array if values are masked, instead of refusing them
    missing : the code for a missing value, which a nullable frame's dtype is widened to hold
    sparse : make SciPy's sparse matrix dense, instead of refusing it
    """
    array = _computed(given)
    match kind_of(array):
        case Kind.DEVICE:
            return array
        case Kind.GENOTYPES:
            return array._complete(name)
        case Kind.GPU_FRAME:
            return naming(name, frames.gpu_values, array, name, missing)
        case Kind.FRAME:
            array = naming(name, frames.values, array, name, real, missing)
        case Kind.SPARSE if sparse and is_scipy_sparse(array):
            array = array.toarray()
        case Kind.SPARSE:
            raise NotNumbersError(
                f"{name} is a sparse {type(array).__name__}. gpukern takes only SciPy's, and "
                "only for distances by a named metric. As a dense array it would need "
                f"{np.prod(array.shape, dtype=float) * array.dtype.itemsize:,.0f} bytes"
            )
    array = naming(name, _on_host, array)
    if real:
        check_is_array(array, given, name)
    if not np.ma.is_masked(array):
        return given if masks and np.ma.isMaskedArray(given) else np.asarray(array)
    if not masks:
        raise TypeError(f"{name} has masked values: replace them first, as numpy.ma.filled does")
    return array


def check_is_array(array: Any, given: Any, name: str) -> None:
    """NumPy makes a 0-d array of a path or a reader, and of an open file an array of its keys."""
    if array.dtype.kind not in "OSU" or hasattr(given, "__float__"):
        return
    if array.ndim == 0 or isinstance(given, Mapping):
        is_path = isinstance(given, str | os.PathLike)
        cure = "; gpukern.genotypes opens a genotype file" if is_path else ""
        raise NotNumbersError(f"{name} must be an array, not {type(given).__name__}{cure}")


def _computed(array: Any) -> Any:
    """A Dask collection's values with their mask, which NumPy's conversion would drop."""
    return array.compute() if hasattr(type(array), "__dask_graph__") else array


def _on_host(array: Any) -> NDArray[Any]:
    """A NumPy array, masked if the values are, even in the items of a list."""
    if is_instance(array, "torch", "Tensor"):
        check_tensor(array)
        if array.dtype is (torch := sys.modules["torch"]).bfloat16:
            array = np.asarray(array.view(torch.int16)).view(BFLOAT16)
    if isinstance(array, list | tuple) and _may_hide_masks(array):
        rows = [_on_host(_computed(row)) for row in array]
        array = np.ma.stack(rows) if any(map(np.ma.is_masked, rows)) else rows
    if not hasattr(array, "__array__"):
        if hasattr(array, "__dlpack__"):
            return np.from_dlpack(array)
        if kind_of(array) is Kind.STORE:
            array = read_slice(array, tuple(slice(0, length) for length in array.shape))
    values: NDArray[Any] = np.asanyarray(array)
    return values


def _may_hide_masks(items: list[Any] | tuple[Any, ...]) -> bool:
    """Looks at one depth of nesting at a time, which costs about what converting the list does."""
    kinds = set(map(type, items)) - {np.ndarray}
    if any(hasattr(kind, "__array__") and not issubclass(kind, np.generic) for kind in kinds):
        return True
    return bool(kinds & {list, tuple}) and _may_hide_masks(
        list(chain.from_iterable(item for item in items if type(item) in (list, tuple)))
    )


def may_reuse_buffer(store: Any) -> bool:
    """Whether its next slice might overwrite this one, for all that we know of its library."""
    return type(store).__module__.partition(".")[0] not in _ALLOCATING


def read_slice(store: Any, index: tuple[slice, ...]) -> Any:
    piece = store[index]
    return piece.copy("K") if isinstance(piece, np.ndarray) and may_reuse_buffer(store) else piece
