"""The dtype of a distance result, and the array that it goes into."""

import math
import os
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from gpukern._call import Call, Operand
from gpukern._matrix import Matrix

CONDENSED, SQUAREFORM, RECTANGLE = range(3)  # gk_layout in csrc/core/distance.h

_FLOAT32, _FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
_HOST_MEMORY = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def result_dtype(
    call: Call, matrices: tuple[Matrix, ...], dtype: DTypeLike | None, out: Operand | None = None
) -> np.dtype[Any]:
    if out is not None and out.dtype.kind != "f":
        raise ValueError(f"out must have a floating dtype, not {out.dtype}")
    if dtype is not None:
        asked = np.dtype(dtype)
        if asked.kind != "f":
            raise ValueError(f"dtype must be a floating type, not {asked}")
        if out is not None and out.dtype.type != asked.type:
            raise ValueError(f"out has dtype {out.dtype}, but dtype={asked} was asked for")
        return asked
    if out is not None:
        return out.dtype
    narrow = call.on_device and all(matrix.values.dtype.char in "ef" for matrix in matrices)
    return _FLOAT32 if narrow else _FLOAT64


def working_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    """The one of the two that kernels write."""
    return _FLOAT32 if dtype.itemsize <= 4 else _FLOAT64


def check_out(out: Operand, shape: tuple[int, ...]) -> None:
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    step = out.dtype.itemsize
    for length, stride in zip(reversed(shape), reversed(out.strides), strict=True):
        if length > 1 and stride != step and out.size:
            raise ValueError("out must be C-contiguous")
        step *= length


def allocate(call: Call, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Operand:
    size = math.prod(shape) * dtype.itemsize
    try:
        # The system may promise more than it has, and kill the process when it is written.
        if call.on_device or size <= _HOST_MEMORY:
            return call.empty(shape, dtype)
    except MemoryError:
        pass
    raise MemoryError(
        f"the result needs {size} bytes ({size / 1e9:,.1f} GB), more than there is room for: pass "
        "a memory map (numpy.memmap) as `out`, or use kneighbors for the nearest rows alone"
    )
