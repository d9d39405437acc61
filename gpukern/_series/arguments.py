"""The checks that windows, row switch and sums share."""

from typing import Any

import numpy as np

from gpukern import _native
from gpukern._inputs.numbers import check_real, is_real
from gpukern._inputs.scalars import integer
from gpukern._runtime.call import Call
from gpukern._runtime.device_array import Operand, widened

SCALARS = (bool, int, float, complex)  # These adapt to the other argument's dtype, as in NumPy.


def read_unmasked(call: Call, array: Any, name: str, real: bool = False) -> Operand:
    if type(array) is not np.ndarray and isinstance(array, np.ma.MaskedArray):
        raise TypeError(f"{name} is a masked array: pass {name}.filled(value)")
    return call.read(array, name, bfloat16=real, real=real)


def read_real(call: Call, array: Any, name: str) -> Operand:
    if type(array) is np.ndarray and is_real(array.dtype):  # For the sake of small calls.
        return array
    operand = read_unmasked(call, array, name, real=True)
    if not is_real(operand.dtype):
        check_real(operand.dtype, name)
        operand = call.read(widened(operand), name)
    return operand


def axis_number(axis: Any, ndim: int) -> int:
    number = integer(axis, "axis")
    if not -ndim <= number < ndim:
        raise np.exceptions.AxisError(number, ndim)
    return number % ndim


def check_out(out: Operand, shape: tuple[int, ...], **inputs: Operand) -> None:
    if out.shape != shape:
        raise ValueError(f"out must have shape {shape}, not {out.shape}")
    for name, operand in inputs.items():
        if _native.overlaps(out, operand):
            raise ValueError(f"out may overlap {name}: pass a separate array")


def broadcast_shapes(advice: str = "", /, **shapes: tuple[int, ...]) -> tuple[int, ...]:
    first, *others = shapes.values()
    if all(shape == first for shape in others):
        return first
    try:
        return np.broadcast_shapes(first, *others)
    except ValueError:
        listing = " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"cannot broadcast {listing}{advice}") from None
