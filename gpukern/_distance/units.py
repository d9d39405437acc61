"""New units for features whose variance float64 cannot hold. seuclidean is the same in any."""

import numpy as np
from numpy.typing import NDArray

from gpukern import _native
from gpukern._distance.matrix import Matrix
from gpukern._distance.metrics import Metric, Vector
from gpukern._distance.result import RECTANGLE
from gpukern._runtime.call import Call
from gpukern._runtime.device_array import as_numpy

# A feature whose largest value is within 2 to this power, either way, has a variance in range or 0.
_WIDEST_EXPONENT = 300

Exponents = NDArray[np.intc]


def exponents_for(sizes: Vector) -> Exponents:
    """By which power of two to multiply each feature, given the largest size of its values."""
    exponents = np.frexp(sizes)[1]
    return np.where(abs(exponents) > _WIDEST_EXPONENT, -exponents, 0)


def find_exponents(call: Call, matrices: tuple[Matrix, ...], variances: Vector) -> Exponents | None:
    """None if the units will do. The matrices are read only if a variance is extreme or 0."""
    widest = 4.0**_WIDEST_EXPONENT
    wide = [x for x in matrices if x.values.dtype.kind == "f" and x.values.dtype.itemsize >= 8]
    if not wide or 1 / widest < variances.min(initial=1) <= variances.max(initial=1) < widest:
        return None
    sizes, largest = np.zeros(len(variances)), np.empty((1, len(variances)))
    for matrix in wide:
        zeros = Matrix(np.broadcast_to(0.0, (1, matrix.values.shape[0])))
        job = Metric("chebyshev"), zeros, matrix.transposed()
        call.run_quietly(_native.pairwise, *job, largest, None, RECTANGLE)
        np.maximum(sizes, largest[0], out=sizes)
    exponents = exponents_for(sizes)
    return exponents if exponents.any() else None


def scaled(matrix: Matrix, exponents: Exponents) -> Matrix:
    """The matrix in its new units, as a store. A device array is brought to the host."""
    if matrix.read is None:
        matrix = Matrix(as_numpy(matrix.values, "X"))

    def read(i: int, rows: int, k: int, features: int) -> Vector:
        block = matrix.block(slice(i, i + rows), some := slice(k, k + features))
        with np.errstate(all="ignore"):
            return np.asarray(np.ldexp(np.asarray(block, np.float64), exponents[some]))

    return Matrix(np.broadcast_to(0.0, matrix.values.shape), read=read, chunk=matrix.chunk)
