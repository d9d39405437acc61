"""Turns what users pass to the distance functions into matrices for the native code."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern._call import Call
from gpukern._device_array import Operand
from gpukern._libraries import computed

BlockReader = Callable[[int, int, int, int], NDArray[Any]]

_IN_MEMORY = ("__array_interface__", "__cuda_array_interface__", "__dlpack__")


class Matrix(NamedTuple):
    """Rows x features, in the order of fields that csrc/python/distance.c parses."""

    values: Operand  # With `read`, a stand-in of the right shape and dtype.
    mask: NDArray[np.bool_] | None = None
    read: BlockReader | None = None  # (row, rows, feature, features) -> block
    grain: int = 0  # The features in one stored chunk.

    def transposed(self, grain: int = 0) -> "Matrix":
        read = self.read
        return Matrix(
            self.values.T,
            None if self.mask is None else self.mask.T,
            None if read is None else lambda i, rows, k, features: read(k, features, i, rows).T,
            grain,
        )


def to_matrix(call: Call, array: Any, name: str, columns: bool, missing: Any) -> Matrix:
    """The matrix whose rows are to be compared. Large inputs are neither read nor copied."""
    if type(array) is np.ndarray:
        matrix = Matrix(array)
    elif is_frame(array):
        matrix = Matrix(frame_values(array, name))
    elif isinstance(array, np.ndarray) and hasattr(array, "mask"):
        masked: Any = array
        matrix = Matrix(np.asarray(array), np.broadcast_to(masked.mask, array.shape))
    else:
        check_dense(array, name)
        stored = is_stored(array)
        matrix = _stored_matrix(array, name, missing) if stored else Matrix(call.read(array, name))

    check_rank(matrix.values.shape, name)
    if matrix.values.dtype.kind not in "biuf":
        matrix = matrix._replace(values=to_float64(matrix.values, name))
    return matrix.transposed(_chunk(array, 0) if matrix.read else 0) if columns else matrix


def check_dense(array: Any, name: str) -> None:
    if hasattr(type(array), "nnz"):
        raise ValueError(f"{name} is a sparse matrix, which is not supported: use {name}.toarray()")


def check_rank(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(f"{name} must be a 2-dimensional array, but its shape is {shape}")


def to_float64(values: Operand, name: str) -> NDArray[np.float64]:
    """A C-ordered copy on the host, of real numbers or of objects that are such."""
    if values.dtype.kind not in "biufO":
        raise ValueError(f"{name} must hold real numbers, but its dtype is {values.dtype}")
    try:
        return np.array(values, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold real numbers: {error}") from None


def is_frame(array: Any) -> bool:
    return hasattr(array, "iloc") and hasattr(array, "columns")


def frame_values(frame: Any, name: str) -> NDArray[Any]:
    """A DataFrame's values, with NaN for pandas' NA."""
    for label, dtype in frame.dtypes.items():
        if dtype.kind not in "biuf" and not _holds_numbers(frame[label]):
            raise ValueError(
                f"column {label!r} of {name} has dtype {dtype}, not numbers: drop it, as with "
                f"{name}.select_dtypes('number'), or encode it as numbers"
            )
    if all(isinstance(dtype, np.dtype) for dtype in frame.dtypes):
        values = np.asarray(frame)
        if values.dtype.kind != "O":
            return values
    return np.asarray(frame.to_numpy(np.float64, na_value=np.nan))


def _holds_numbers(column: Any) -> bool:
    if column.ndim != 1:
        return False
    values = getattr(column.dtype, "categories", column)
    return values.infer_objects().dtype.kind in "biuf"


def is_stored(array: Any) -> bool:
    """Whether the array lies in a store, such as Zarr or HDF5, and is read by slicing."""
    kind = type(array)
    return (
        hasattr(kind, "__getitem__")
        and not any(hasattr(kind, protocol) for protocol in _IN_MEMORY)
        and isinstance(getattr(array, "dtype", None), np.dtype)
        and hasattr(array, "shape")
        and not any(hasattr(array, protocol) for protocol in _IN_MEMORY)
    )


def _chunk(array: Any, axis: int) -> int:
    chunks = getattr(array, "chunks", None)
    length = chunks[axis] if isinstance(chunks, tuple) and len(chunks) == 2 else 0
    return min(length, array.shape[axis]) if isinstance(length, int) else 0


def _stored_matrix(store: Any, name: str, missing: Any) -> Matrix:
    """A mask shows only as blocks are read, too late to plan for unless `missing` is given."""

    def read(row: int, rows: int, feature: int, features: int) -> NDArray[Any]:
        piece = computed(store[row : row + rows, feature : feature + features])
        if hasattr(piece, "mask") and np.ma.is_masked(piece):
            if missing is None:
                raise ValueError(
                    f"{name} gave a masked block: to skip masked values, pass as `missing` any "
                    "value that the others never take"
                )
            piece = piece.filled(missing)
        block = np.asarray(piece, dtype=store.dtype)
        if block.shape != (rows, features):
            raise ValueError(f"{name} gave shape {block.shape} for a {rows} x {features} slice")
        return block

    if store.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, but its dtype is {store.dtype}")
    try:
        stand_in = np.broadcast_to(np.zeros((), store.dtype), tuple(store.shape))
    except (TypeError, ValueError):
        raise ValueError(f"{name} has an unknown or impossible shape, {store.shape}") from None
    check_rank(stand_in.shape, name)
    return Matrix(stand_in, read=read, grain=_chunk(store, 1))
