"""squareform."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern import _native
from gpukern._call import Call
from gpukern._device_array import Operand
from gpukern._distance.matrix import check_dense
from gpukern._distance.result import allocate


def squareform(X: Any, force: str = "no", checks: bool = True) -> Any:
    """Turns a condensed distance vector into a square matrix, or the other way, as SciPy does.

    The dtype is kept, and a GPU array stays on its GPU.

    Parameters
    ----------
    X : array of shape (n * (n - 1) / 2,) or (n, n)
    force : {"no", "tomatrix", "tovector"}
        Refuse input that would convert the other way.
    checks : bool
        Require a matrix to be symmetric with a zero diagonal. Otherwise only its upper triangle
        is read.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.squareform([1, 2, 3])
    array([[0, 1, 2],
           [1, 0, 3],
           [2, 3, 0]])
    """
    if not isinstance(force, str):
        raise TypeError(f"force must be 'no', 'tomatrix' or 'tovector', not {force!r}")
    check_dense(X, "X")
    call = Call((X,), None, None, progress=False)
    source = call.read(X, "X")
    if source.ndim == 0:
        source = source.reshape(1)
    shape = _converted_shape(source.shape, force.lower())
    dtype = source.dtype
    if checks and source.ndim == 2 and not _is_checked_natively(source):
        _check_matrix(np.asarray(source))
        checks = False
    if dtype.hasobject:  # References cannot be moved as bytes, but their positions can.
        positions = np.arange(1, source.size + 1).reshape(source.shape)
        return np.append(np.zeros(1, dtype), source)[squareform(positions, checks=False)]
    result = allocate(call, shape, dtype, "a narrower dtype needs less")
    call.run(_native.squareform, result, source, checks)
    return call.deliver(result)


def _converted_shape(shape: tuple[int, ...], force: str) -> tuple[int, ...]:
    if len(shape) > 2:
        raise ValueError(f"X must have one or two dimensions, but its shape is {shape}")
    if force == ("tovector" if len(shape) == 1 else "tomatrix"):
        kind = "matrix" if len(shape) == 1 else "vector"
        raise ValueError(f"Forcing {force!r}, but X is not a distance {kind}: its shape is {shape}")
    if len(shape) == 2:
        if shape[0] != shape[1]:
            raise ValueError(f"The matrix X must be square, but its shape is {shape}")
        return (shape[0] * (shape[0] - 1) // 2,)
    n = math.isqrt(2 * shape[0]) + 1
    if n * (n - 1) != 2 * shape[0]:
        raise ValueError(
            f"Incompatible vector size: X has {shape[0]} elements, which is not n * (n - 1) / 2"
        )
    return (n, n)


def _is_checked_natively(array: Operand) -> bool:
    dtype, aligned = array.dtype, not isinstance(array, np.ndarray) or array.flags.aligned
    return dtype.kind in "biuf" and dtype.itemsize <= 8 and dtype.isnative and aligned


def _check_matrix(matrix: NDArray[Any]) -> None:
    if not (matrix == matrix.T).all() or not (matrix.diagonal() == 0).all():
        raise ValueError("Distance matrix 'X' must be symmetric, with a zero diagonal.")
