"""The dtype of a distance result, and the array that it goes into."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukern import _cgroups, _native
from gpukern._distance.matrix import Matrix
from gpukern._inputs.numbers import is_bfloat16, is_floating
from gpukern._runtime.call import Call
from gpukern._runtime.device_array import Operand

CONDENSED, SQUAREFORM, RECTANGLE = range(3)  # gk_layout in csrc/core/distance/distance.h

SURELY_FITS = 2**28  # Bytes.

_FLOAT32, _FLOAT64, INT64 = np.dtype(np.float32), np.dtype(np.float64), np.dtype(np.int64)


def result_dtype(
    call: Call, matrices: tuple[Matrix, ...], dtype: DTypeLike | None, out: Operand | None = None
) -> np.dtype[Any]:
    if out is not None and not is_floating(out.dtype):
        raise ValueError(f"out must have a floating dtype, not {out.dtype}")
    if dtype is not None:
        asked = np.dtype(dtype)
        if not is_floating(asked):
            raise ValueError(f"dtype must be a floating type, not {asked}")
        if out is not None and out.dtype.type != asked.type:
            raise ValueError(f"out has dtype {out.dtype}, but dtype={asked} was asked for")
        return asked
    if out is not None:
        return out.dtype
    dtypes = (matrix.values.dtype for matrix in matrices)
    narrow = call.on_device and all(each.char in "ef" or is_bfloat16(each) for each in dtypes)
    return _FLOAT32 if narrow else _FLOAT64


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The one of the two that kernels write."""
    return _FLOAT32 if dtype.itemsize <= 4 else _FLOAT64


def check_out(out: Operand, shape: tuple[int, ...]) -> None:
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    if not (out.flags.c_contiguous if isinstance(out, np.ndarray) else out.is_c_contiguous()):
        raise ValueError("out must be C-contiguous")


def is_writable_in_place(out: Operand, inputs: tuple[Matrix, ...]) -> bool:
    """Kernels need `out` aligned, and apart from the inputs."""
    aligned = (
        out.flags.aligned if isinstance(out, np.ndarray) else out._pointer % out.dtype.itemsize == 0
    )
    arrays = ((each.values, each.mask, each.bits and each.bits.lines) for each in inputs)
    read = (x for own in arrays for x in own if x is not None)
    return aligned and not any(not x.dtype.hasobject and _native.overlaps(out, x) for x in read)


def allocate(call: Call, shape: tuple[int, ...], dtypes: list[Any], advice: str) -> list[Any]:
    """An array for each dtype that is not None, if all of them fit together."""
    size = math.prod(shape) * sum([dtype.itemsize for dtype in dtypes if dtype is not None])
    try:
        # The system may promise more than it has, and kill the process when it is written.
        if size < SURELY_FITS or call.on_gpu or size <= host_memory():
            return [None if dtype is None else call.empty(shape, dtype) for dtype in dtypes]
    except MemoryError:
        pass
    raise MemoryError(
        f"the result needs {size:,} bytes ({size / 1e9:,.1f} GB), more than there is room for: "
        + advice
    )


def host_memory() -> int:
    """The machine's, or less in a container or a cluster's job."""
    machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
    return min(machine, _cgroups.memory() or machine)
