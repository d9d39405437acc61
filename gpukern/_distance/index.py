"""Rows that are prepared once, for many searches."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from itertools import product
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from gpukern import _config
from gpukern._config import ANY_DEVICE, HOST
from gpukern._distance import kneighbors
from gpukern._distance.matrix import Matrix
from gpukern._distance.problem import Kept, Problem
from gpukern._distance.radius import radius_neighbors
from gpukern._distance.result import host_memory, result_dtype
from gpukern._genotypes import Genotypes
from gpukern._inputs import bfloat16, labels
from gpukern._inputs.kinds import Kind, kind_of
from gpukern._inputs.numbers import is_bfloat16
from gpukern._runtime import streams
from gpukern._runtime.call import Progress
from gpukern._runtime.device_array import DeviceArray, allocate, as_operand, device_of, transfer

_PIECE = 1 << 23  # A store is read about so many values at a time.


class Index:
    """The rows of `X`, copied and prepared once for many exact searches. Threads may share it.

    It lies on a GPU if there is one with room, unless `device` names its place. The arguments are
    those of `pdist`. Results live where the queries do, or without queries where `X` did.

    Examples
    --------
    >>> import gpukern
    >>> index = gpukern.Index([[0, 0], [3, 4], [6, 8]])
    >>> index.kneighbors(2, queries=[[6, 8]])
    (array([[0., 5.]]), array([[2, 1]]))
    """

    __module__ = "gpukern"

    def __init__(
        self,
        X: Any,
        metric: str | Callable[..., Any] = "euclidean",
        *,
        columns: bool = False,
        dtype: DTypeLike | None = None,
        missing: float | None = None,
        rescale: bool = True,
        device: str | None = None,
        stream: Any = None,
        **keywords: Any,
    ) -> None:
        cohort = X if isinstance(X, Genotypes) else None
        if cohort is not None and missing is None and str(metric).lower() == "nan_euclidean":
            missing = np.nan  # The code must suit queries of every kind.
        problem = Problem(
            {"X": X}, metric, keywords, columns, missing, rescale, False, device, stream, True
        )
        call, (matrix,) = problem.call, problem.matrices
        result_dtype(call, problem.matrices, dtype)
        for name in {"w", "V", "VI"} & keywords.keys():
            if keywords[name] is not None:
                given = as_operand(keywords[name], name, bfloat16=True, real=True)
                keywords[name] = np.array(bfloat16.widened(given))
        if callable(metric):
            matrix = Matrix(np.array(matrix.values))
        else:
            matrix = _round(problem, _place(matrix, device, stream))
        # A default V is found again for each search if the rows needed new units for it.
        formula = None if problem.matrices[0].read else problem.formula
        like = call.deliver(call.empty((1,), np.float32)) if call.on_device else None
        self._kept = Kept(matrix, formula, like, labels.axes_of(X), cohort)
        self._device = device
        options = {"columns": columns, "dtype": dtype, "missing": missing, "rescale": rescale}
        self._arguments = {"metric": metric, **options, **keywords}

    def kneighbors(
        self,
        k: SupportsIndex,
        *,
        queries: Any = None,
        groups: Any = None,
        progress: Progress = None,
        stream: Any = None,
    ) -> tuple[Any, Any]:
        """What `gpukern.kneighbors` gives for the index's rows."""
        return kneighbors(self._kept, k, **self._with(queries, groups, progress, stream))

    def radius_neighbors(
        self,
        radius: Any,
        *,
        queries: Any = None,
        groups: Any = None,
        progress: Progress = None,
        stream: Any = None,
    ) -> tuple[Any, Any, Any]:
        """What `gpukern.radius_neighbors` gives for the index's rows."""
        return radius_neighbors(self._kept, radius, **self._with(queries, groups, progress, stream))

    def _with(self, queries: Any, groups: Any, progress: Progress, stream: Any) -> dict[str, Any]:
        """A search runs where the rows are, unless they are on the host and its results are not."""
        lead = self._kept.like if queries is None else queries
        stays = device_of(self._kept.matrix.values) == HOST
        device = "cpu" if stays and kind_of(lead) not in (Kind.DEVICE, Kind.GPU_FRAME) else None
        given = {"queries": queries, "groups": groups, "progress": progress, "stream": stream}
        return {**self._arguments, **given, "device": device}

    def __reduce__(self) -> tuple[Any, ...]:
        kept = self._kept
        values, mask = kept.matrix[:2]
        rows = np.asarray(values) if kept.like is None else values
        rows = rows if mask is None else np.ma.masked_array(rows, np.asarray(mask))
        device = "cpu" if self._device == "cpu" else None
        rebuild = partial(Index, **self._arguments, device=device)
        return rebuild, (rows.T if self._arguments["columns"] else rows,), (kept.axes, kept.cohort)

    def __setstate__(self, state: tuple[Any, Any]) -> None:
        self._kept = self._kept._replace(axes=state[0], cohort=state[1])

    def __repr__(self) -> str:
        matrix, metric = self._kept.matrix, self._arguments["metric"]
        held = sum(x.nbytes for x in (matrix.values, matrix.mask, matrix.rounded) if x is not None)
        return (
            f"<Index: {matrix.values.shape[0]:,} rows x {matrix.values.shape[1]:,} features by "
            f"{getattr(metric, '__name__', metric)}, {held:,} bytes on "
            f"{_config.device_name(device_of(matrix.values))}>"
        )


def _place(matrix: Matrix, device: str | None, stream: Any) -> Matrix:
    """A copy on the device that was named; or else on the GPU, if it fits there."""
    if given := streams.given_stream(stream):
        given.synchronize()
    target = device_of(matrix.values)
    if target == HOST and (device is not None or isinstance(matrix.values, np.ndarray)):
        target = streams.place(device, given)
    try:
        return _copy(matrix, target)
    except MemoryError:
        if target == HOST or device is not None or _config.default_device != ANY_DEVICE:
            raise
    return _copy(matrix, HOST)


def _copy(matrix: Matrix, device: int) -> Matrix:
    """Dense, and in the dtype that kernels read."""
    (rows, features), dtype = matrix.values.shape, matrix.values.dtype
    if not is_bfloat16(dtype):
        dtype = np.dtype(np.float64 if dtype.char == "g" else dtype.char)
    if device == HOST and (size := rows * features * dtype.itemsize) > host_memory():
        raise MemoryError(
            f"an Index of X needs {size:,} bytes, more than there is room for: use kneighbors or "
            "radius_neighbors, which read X in blocks"
        )
    values, mask = allocate((rows, features), dtype, device, None), None
    if matrix.mask is not None:
        transfer(mask := allocate(values.shape, np.dtype(bool), device, None), matrix.mask, None)
    if matrix.read is None:
        transfer(values, matrix.values, None)
    elif values.size:
        height, width = matrix.chunk  # Whole chunks, so that each is decoded once.
        width = min(features, width * max(_PIECE // (height * width), 1))
        height *= max(_PIECE // (height * width), 1)
        for i, k in product(range(0, rows, height), range(0, features, width)):
            part = values[i : i + height, k : k + width]
            transfer(part, matrix.read(i, part.shape[0], k, part.shape[1]), None)
    return Matrix(values, mask)


def _round(problem: Problem, matrix: Matrix) -> Matrix:
    """Adds the rows as the screen reads them, if they are worth keeping and there is room."""
    problem.matrices = (matrix,)
    problem.call.read(matrix.values, "the index")
    rounded: DeviceArray | None = None
    if size := problem.round_rows(None):
        with suppress(MemoryError):
            rounded = allocate((size,), np.dtype(np.uint8), device_of(matrix.values), None)
    if rounded is not None:
        problem.round_rows(rounded)
    return matrix._replace(rounded=rounded)
