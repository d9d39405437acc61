"""The checks that windows, row switch and sums share."""

from typing import Any

import numpy as np

from gpukern import _native
from gpukern._call import Call, integer
from gpukern._device_array import Operand

SCALARS = (bool, int, float, complex)  # These adapt to the other argument's dtype, as in NumPy.


def read_unmasked(call: Call, array: Any, name: str) -> Operand:
    if isinstance(array, np.ndarray) and hasattr(array, "filled"):
        raise TypeError(f"{name} is a masked array: pass {name}.filled(value)")
    return call.read(array, name)


def read_real(call: Call, array: Any, name: str) -> Operand:
    operand = read_unmasked(call, array, name)
    if operand.dtype.kind not in "biuf":
        raise TypeError(f"{name} must hold real numbers, not {operand.dtype}")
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


def broadcast_shapes(**shapes: tuple[int, ...]) -> tuple[int, ...]:
    first, *others = shapes.values()
    if all(shape == first for shape in others):
        return first
    try:
        return np.broadcast_shapes(first, *others)
    except ValueError:
        listing = " and ".join(f"{name} of shape {shape}" for name, shape in shapes.items())
        raise ValueError(f"cannot broadcast {listing}") from None
