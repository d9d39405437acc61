"""Reading a stored matrix of real numbers in blocks, all of one dtype and without a mask."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern._inputs import chunks
from gpukern._inputs.convert import convert, read_slice
from gpukern._inputs.numbers import can_hold, cast, check_real, is_real, to_real


def dtype_of(store: Any, name: str) -> np.dtype[Any]:
    """netCDF and NIfTI declare the integers on disk, but give scaled floats.

    An empty slice shows that without decoding anything. Where it does not, `_read` will notice.
    """
    declared: np.dtype[Any] = store.dtype
    check_real(declared, name)
    try:
        given = convert(store[0:0, 0:0], name).dtype
    except (IndexError, NotImplementedError, ValueError):  # It allows no empty slice.
        return declared
    wider = is_real(given) and not np.can_cast(given, declared)
    return np.promote_types(given, declared) if wider else declared


def sliceable(sparse: Any) -> Any:
    """SciPy's sparse matrix as a store. Only two of its formats are sliced quickly."""
    return sparse if sparse.format in ("csr", "csc") else sparse.tocsr(copy=True)


def reader(store: Any, name: str, missing: Any) -> chunks.ChunkReader:
    dtype, edges = dtype_of(store, name), chunks.edges_of(store)
    read = partial(_read, store, name, dtype, missing)
    if edges is None:  # Any slice is as cheap as any other.
        return chunks.ChunkReader(read, dtype, [range(n + 1) for n in store.shape])
    return chunks.ChunkReader(read, dtype, edges, chunks.suits_threads(store))


def _read(store: Any, name: str, dtype: np.dtype[Any], missing: Any, *box: slice) -> NDArray[Any]:
    rows, columns = (span.stop - span.start for span in box)
    piece = to_real(
        np.asanyarray(convert(read_slice(store, box), name, masks=True, sparse=True)), name
    )
    if piece.shape != (rows, columns):
        raise ValueError(f"{name} gave shape {piece.shape} for a {rows} x {columns} slice")
    block = cast(piece, dtype, missing)
    if not np.can_cast(piece.dtype, dtype) and not np.array_equal(
        np.ma.filled(block, 0), np.ma.filled(piece, 0), equal_nan=True
    ):
        raise ValueError(
            f"{name} declares dtype {store.dtype}, but gave {piece.dtype} values that do not fit "
            "it: declare the dtype that its slices have"
        )
    if not np.ma.is_masked(block):
        return np.asarray(block)
    # A mask shows only as blocks are read, too late to plan for unless `missing` is given.
    if missing is None or not can_hold(dtype, missing):
        raise ValueError(
            f"{name} gave a masked block: to skip masked values, pass as `missing` any {dtype} "
            "value that the others never take"
        )
    return np.asarray(np.ma.filled(block, missing))
