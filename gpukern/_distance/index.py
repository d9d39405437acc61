"""Rows that are prepared once, for many searches."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, SupportsIndex

import numpy as np
from numpy.typing import DTypeLike

from gpukern import _config
from gpukern._config import ANY_DEVICE, HOST
from gpukern._distance import kneighbors
from gpukern._distance.matrix import Matrix, to_matrix
from gpukern._distance.metrics import Metric
from gpukern._distance.problem import Kept, Problem
from gpukern._distance.radius import radius_neighbors
from gpukern._distance.result import host_memory, result_dtype
from gpukern._genotypes import Genotypes
from gpukern._inputs import labels
from gpukern._inputs.bits import Bits
from gpukern._inputs.kinds import is_scipy_sparse
from gpukern._inputs.numbers import is_bfloat16
from gpukern._runtime import streams
from gpukern._runtime.call import Call, Progress
from gpukern._runtime.device_array import DeviceArray, allocate, as_numpy, device_of, transfer

_PIECE = 1 << 23  # A store is read about so many values at a time.
_MOST_DENSIFIED_BYTES = 1 << 30  # A larger sparse matrix is kept sparse, and read as a store is.
_BYTE = np.dtype(np.uint8)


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
            if (given := keywords[name]) is not None:
                keywords[name] = deepcopy(given if callable(metric) else as_numpy(given, name))
        if callable(metric):
            rows: Any = np.array(matrix.values)
            matrix, formula = Matrix(rows), None
        else:
            if is_scipy_sparse(X) and matrix.values.nbytes > _MOST_DENSIFIED_BYTES:
                rows, mask = (X.T if columns else X).tocsr(copy=True), None
            else:
                rows, mask = _place(X, matrix, device, stream)
            matrix = to_matrix(call, rows, "X", False, missing)._replace(mask=mask)
            matrix, formula = _prepare(problem, matrix)
        like = call.deliver(call.empty((1,), np.float32)) if call.on_device else None
        self._kept = Kept(matrix, formula, like, labels.axes_of(X), cohort)
        self._rows, self._device = rows, device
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
        device = None
        if is_scipy_sparse(self._rows):  # They are read in blocks, by whichever device is faster.
            device = self._device
        elif device_of(self._kept.matrix.stored) == HOST:
            lead = self._kept.like if queries is None else queries
            device = None if Call((lead,), None, None).on_device else "cpu"
        given = {"queries": queries, "groups": groups, "progress": progress, "stream": stream}
        return {**self._arguments, **given, "device": device}

    def __reduce__(self) -> tuple[Any, ...]:
        kept, rows = self._kept, self._rows
        if kept.like is None and not is_scipy_sparse(rows):
            stored = np.asarray(kept.matrix.stored)
            rows = replace(rows, packed=stored) if isinstance(rows, Bits) else stored
        if kept.matrix.mask is not None:
            rows = np.ma.masked_array(rows, np.asarray(kept.matrix.mask))
        place: Any = {"columns": False, "device": "cpu" if self._device == "cpu" else None}
        state = kept.axes, kept.cohort, self._arguments["columns"]
        return partial(Index, **self._arguments | place), (rows,), state

    def __setstate__(self, state: tuple[Any, Any, bool]) -> None:
        axes, cohort, self._arguments["columns"] = state
        self._kept = self._kept._replace(axes=axes, cohort=cohort)

    def __repr__(self) -> str:
        matrix, metric, rows = self._kept.matrix, self._arguments["metric"], self._rows
        held = [matrix.stored, matrix.mask, matrix.prepared]
        held = [rows.data, rows.indices, rows.indptr] if is_scipy_sparse(rows) else held
        return (
            f"<Index: {rows.shape[0]:,} rows x {rows.shape[1]:,} features by "
            f"{getattr(metric, '__name__', metric)}, "
            f"{sum(x.nbytes for x in held if x is not None):,} bytes on "
            f"{_config.device_name(device_of(matrix.stored))}>"
        )


def _place(X: Any, matrix: Matrix, device: str | None, stream: Any) -> tuple[Any, Any]:
    """The rows and their mask, copied to the device that was named, or else to a GPU with room."""
    if given := streams.given_stream(stream):
        given.synchronize()
    target = device_of(matrix.stored)
    if target == HOST and (device is not None or isinstance(matrix.stored, np.ndarray)):
        target = streams.place(device, given)
    copy = partial(_copy_bits, X.bitorder) if isinstance(X, Bits) else _copy_values
    try:
        return copy(matrix, target)
    except MemoryError:
        if target == HOST or device is not None or _config.default_device != ANY_DEVICE:
            raise
    return copy(matrix, HOST)


def _allocate(shape: tuple[int, ...], dtype: np.dtype[Any], device: int) -> DeviceArray:
    if device == HOST and (size := math.prod(shape) * dtype.itemsize) > host_memory():
        raise MemoryError(
            f"an Index of X needs {size:,} bytes, more than there is room for: use kneighbors or "
            "radius_neighbors, which read X in blocks"
        )
    return allocate(shape, dtype, device, None)


def _copy_values(matrix: Matrix, device: int) -> tuple[Any, Any]:
    """Dense, and in the dtype that kernels read."""
    shape, dtype, mask = matrix.values.shape, matrix.values.dtype, None
    if not is_bfloat16(dtype):
        dtype = np.dtype(np.float64 if dtype.char == "g" else dtype.char)
    values = _allocate(shape, dtype, device)
    if matrix.mask is not None:
        transfer(mask := _allocate(shape, np.dtype(bool), device), matrix.mask, None)
    for i, k, block in _blocks(matrix):
        transfer(values[i : i + block.shape[0], k : k + block.shape[1]], block, None)
    return values, mask


def _copy_bits(order: Any, matrix: Matrix, device: int) -> tuple[Any, Any]:
    """Each row starts a word of eight bytes, as a scan needs, unless it is very short."""
    rows, features = matrix.values.shape
    width = -(-features // 8)
    lines = _allocate((rows, width if width < 5 else -(-width // 8) * 8), _BYTE, device)
    lines[:, width:] = 0
    if matrix.bits and not matrix.bits.transposed:
        transfer(lines[:, :width], matrix.stored[:, :width], None)
    else:
        for i, k, block in _blocks(matrix._replace(chunk=(matrix.chunk[0], 8 * matrix.chunk[1]))):
            packed = np.packbits(block, 1, order)
            lines[i : i + len(packed), k // 8 : k // 8 + packed.shape[1]] = packed
    return Bits(lines, features, order), None


def _blocks(matrix: Matrix) -> Iterator[tuple[int, int, Any]]:
    """Each after its first row and feature. A store's are whole chunks, to decode each once."""
    (rows, features), (height, width) = matrix.values.shape, matrix.chunk
    if matrix.read is None:
        yield 0, 0, matrix.values
    elif rows * features:
        width = min(features, width * max(_PIECE // (height * width), 1))
        height *= max(_PIECE // (height * width), 1)
        for i, k in product(range(0, rows, height), range(0, features, width)):
            yield i, k, matrix.read(i, min(height, rows - i), k, min(width, features - k))


def _prepare(problem: Problem, matrix: Matrix) -> tuple[Matrix, Metric | None]:
    """Adds what searches would make of the rows, if it is worth keeping and there is room."""
    problem.matrices, prepared = (matrix,), None
    if size := problem.prepare_rows(None):
        with suppress(MemoryError):
            prepared = allocate((size,), _BYTE, device_of(matrix.values), None)
    if prepared is not None:
        problem.prepare_rows(prepared)
    # If the rows needed new units for their default V, each search gives it them again.
    formula = problem.formula if problem.matrices[0] is matrix else None
    return matrix._replace(prepared=prepared), formula
