"""radius_neighbors, whose result grows piece by piece."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukern import _native
from gpukern._distance.metrics import canonical_name
from gpukern._distance.problem import Problem, searched
from gpukern._distance.result import INT64, SURELY_FITS, host_memory, result_dtype, working_dtype
from gpukern._inputs.groups import for_each_row, to_codes
from gpukern._inputs.numbers import to_real
from gpukern._inputs.scalars import real
from gpukern._runtime.call import Call, Progress
from gpukern._runtime.device_array import Operand


def radius_neighbors(
    X: Any,
    radius: Any,
    metric: str | Callable[..., Any] = "euclidean",
    *,
    queries: Any = None,
    groups: Any = None,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    progress: Progress = None,
    device: str | None = None,
    stream: Any = None,
    **keywords: Any,
) -> tuple[Any, Any, Any]:
    """The rows of `X` within `radius` of each query, found exactly, without holding all distances.

    A pair is listed if its distance is at most `radius`, both rounded to the result's dtype.
    `radius` is one number, or one for each query. The other arguments are those of `kneighbors`.

    Returns
    -------
    distances, indices, indptr : arrays
        A CSR matrix, as `scipy.sparse.csr_matrix` takes it: the neighbours of query i are at
        `indptr[i]:indptr[i + 1]`, nearest first and ties to the lower index. Zero distances are
        listed, and NaN never is. The last two arrays are int64.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.radius_neighbors([[0], [1], [5]], 4)
    (array([1., 1., 4., 4.]), array([1, 0, 2, 1]), array([0, 1, 3, 4]))
    """
    arrays = searched(X, queries)
    problem = Problem(arrays, metric, keywords, columns, missing, rescale, progress, device, stream)
    radius = to_radii(radius, arrays, problem.rows[0], columns, metric)
    codes = to_codes(groups, arrays, problem.rows, columns)
    call = problem.call
    wanted = result_dtype(call, problem.matrices, dtype)
    pieces = _Pieces(call, working_dtype(wanted))
    indptr = np.zeros(problem.rows[0] + 1, INT64)
    try:
        problem.within(_widest(radius, wanted), indptr, pieces.extend, codes)
        results = pieces.join(0, wanted), pieces.join(1, INT64), _placed(call, indptr)
    except MemoryError:
        if pieces.size < SURELY_FITS:
            raise
        raise pieces.too_many(indptr) from None
    return call.deliver(results[0]), call.deliver(results[1]), call.deliver(results[2])


def to_radii(
    radius: Any, arrays: dict[str, Any], queries: int, columns: bool, metric: Any
) -> NDArray[Any]:
    """As float64: one number, or one for each row of the first of `arrays`."""
    if isinstance(radius, list | tuple) or len(getattr(radius, "shape", ())):
        owner = next(iter(arrays.items()))
        radius = to_real(for_each_row(radius, "radius", owner, queries, columns), "radius")
    else:
        radius = real(radius, "radius")
    radii = np.asarray(radius, np.float64, order="C")
    signed = not callable(metric) and canonical_name(metric) == "negative_dot"
    if not (least := radii.min(initial=0)) >= (-np.inf if signed else 0):
        raise ValueError(
            f"radius must not be {'' if signed else 'negative or '}NaN, but is {least}"
        )
    return radii


def _widest(radius: NDArray[Any], dtype: np.dtype[Any]) -> NDArray[Any]:
    """The radius for the kernels, such that they list what is within it after rounding to `dtype`.

    For a float16 result they write float32. The largest of those that rounds to the radius lies
    halfway to the next float16, or just below that if the tie would round up.
    """
    with np.errstate(over="ignore"):
        widest: Any = radius.astype(dtype)
        if dtype.itemsize == 2:
            ends = np.array([widest, np.nextafter(widest, dtype.type(np.inf))], np.float32)
            middle = np.where(widest == np.inf, widest, ends.clip(-(2**16), 2**16).mean(axis=0))
            below = np.nextafter(middle, np.float32(-np.inf))
            widest = np.where(middle.astype(dtype) == widest, middle, below)
        return np.asarray(widest, np.float64)


def _placed(call: Call, values: NDArray[Any]) -> Operand:
    """A host array, moved to where the call's results live."""
    if not call.on_device:
        return values
    placed = call.empty(values.shape, values.dtype)
    call.run_quietly(_native.copy, placed, values)
    return placed


class _Pieces:
    """The distances and the indices, as they arrive."""

    def __init__(self, call: Call, dtype: np.dtype[Any]) -> None:
        self._call, self._dtype = call, dtype
        self._arrays: tuple[list[Operand], list[Operand]] = [], []
        self._count = 0

    @property
    def size(self) -> int:
        return self._count * (self._dtype.itemsize + INT64.itemsize)

    def extend(self, count: int) -> tuple[Operand, Operand]:
        self._count += count
        # The system may promise more than it has, and kill the process when it is written.
        if self.size >= SURELY_FITS and not self._call.on_gpu and self.size > host_memory() // 2:
            raise MemoryError
        piece = self._call.scratch((count,), self._dtype), self._call.scratch((count,), INT64)
        if count:
            self._arrays[0].append(piece[0])
            self._arrays[1].append(piece[1])
        return piece

    def join(self, which: int, dtype: np.dtype[Any]) -> Operand:
        """All distances (0) or all indices (1). Lets go of each piece once it is copied."""
        pieces, end = self._arrays[which], self._count
        if len(pieces) == 1 and pieces[0].dtype == dtype and not self._call.on_device:
            return pieces.pop()
        joined = self._call.empty((end,), dtype)
        while pieces:
            piece = pieces.pop()
            self._call.run_quietly(_native.copy, joined[end - piece.size : end], piece)
            end -= piece.size
        return joined

    def too_many(self, indptr: NDArray[Any]) -> MemoryError:
        for pieces in self._arrays:  # The traceback would keep them.
            pieces.clear()
        return MemoryError(
            f"there is no room for the {self._count:,} pairs ({self.size / 1e9:,.1f} GB) found "
            f"within the radius so far, for the first {indptr.argmax():,} of {len(indptr) - 1:,} "
            "queries: lower the radius, pass the queries in batches, or use kneighbors"
        )
