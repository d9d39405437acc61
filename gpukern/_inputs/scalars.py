"""Arguments that are one number."""

import operator
from typing import Any

import numpy as np

from gpukern._inputs.numbers import to_real
from gpukern._runtime.device_array import as_numpy


def integer(value: Any, name: str) -> int:
    try:
        if not isinstance(value, (bool, np.bool_)):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an integer, not {value!r}")


def count(value: Any, name: str) -> int:
    number = integer(value, name)
    if number < 0:
        raise ValueError(f"{name} must not be negative, but is {number}")
    return number


def real(value: Any, name: str) -> float:
    """From a number, or from any library's array of no dimensions."""
    if not hasattr(value, "__float__") or getattr(value, "ndim", 0) > 0:
        raise TypeError(f"{name} must be a number, not {type(value).__name__}")
    return float(to_real(as_numpy(value, name), name))
