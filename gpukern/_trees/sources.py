"""The two things that a tree is made from: observations, or their condensed distances."""

import math
import sys
import warnings
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike

from gpukern import _native
from gpukern._distance.matrix import Matrix
from gpukern._distance.problem import Problem
from gpukern._distance.result import CONDENSED, result_dtype, working_dtype
from gpukern._inputs.numbers import is_real, to_real
from gpukern._runtime.call import Call
from gpukern._runtime.device_array import Operand, as_operand

_CORNER = 100  # The rows and columns that are looked at, to tell a square matrix of distances.


def is_condensed(y: Any) -> bool:
    if isinstance(y, list | tuple):
        return not y or np.ndim(y[0]) == 0
    return len(y.shape if hasattr(y, "shape") else as_operand(y, "y", real=True).shape) == 1


class Condensed:
    def __init__(self, y: Any, dtype: DTypeLike | None, device: str | None, stream: Any) -> None:
        self.call = Call((y,), device, stream, progress=False)
        values = self.call.read(y, "y", real=True)
        self._values = values if is_real(values.dtype) else to_real(np.asarray(values), "y")
        self.n = math.isqrt(2 * values.size) + 1
        if self.n < 2 or self.n * (self.n - 1) != 2 * values.size:
            raise ValueError(
                f"y has {values.size} distances, which is not n * (n - 1) / 2 for two rows or "
                "more. Observations of one feature need the shape (n, 1)"
            )
        self.dtype = working_dtype(result_dtype(self.call, (Matrix(values),), dtype))
        self.upload_bytes = values.nbytes

    def fill(self, matrix: Operand) -> None:
        self.call.run(_native.copy, self.call.write(matrix), self._values)


class Observations:
    upload_bytes = 0

    def __init__(self, problem: Problem, dtype: DTypeLike | None) -> None:
        self.problem, self.call, self.n = problem, problem.call, problem.rows[0]
        if self.n < 2:
            raise ValueError(f"y must have at least two observations, not {self.n}")
        self.dtype = working_dtype(result_dtype(self.call, problem.matrices, dtype))
        if self.n == problem.features and _looks_like_distances(problem.matrices[0]):
            # Whoever filters SciPy's own warning has imported it.
            scipys = getattr(sys.modules.get("scipy.cluster.hierarchy"), "ClusterWarning", None)
            warnings.warn(
                "y looks like an uncondensed distance matrix, but its rows are taken as "
                "observations: if it holds distances, pass gpukern.squareform(y)",
                scipys or UserWarning,
                stacklevel=3,
            )

    def fill(self, matrix: Operand) -> None:
        self.problem.pairwise(CONDENSED, self.call.write(matrix), None)


Source: TypeAlias = Condensed | Observations


def _looks_like_distances(square: Matrix) -> bool:
    corner = square.block(slice(_CORNER), slice(_CORNER))
    if not is_real(corner.dtype) or not corner.any() or (corner < 0).any():
        return False
    return np.allclose(corner.diagonal(), 0) and np.allclose(corner, corner.T)
