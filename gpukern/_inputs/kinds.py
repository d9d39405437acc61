"""The one place that tells what kind of thing an input is."""

from enum import Enum
from typing import Any

import numpy as np

from gpukern._runtime.libraries import GENERIC, is_instance, library_of

_PLAIN = (np.ndarray, np.generic, list, tuple, int, float, type(None))
_IN_MEMORY = ("__array_interface__", "__cuda_array_interface__", "__dlpack__")


class Kind(Enum):
    HOST = "a NumPy array, or anything else, which NumPy may be able to convert"
    DEVICE = "a DeviceArray, or another library's array on a GPU"
    FRAME = "a table or a column of pandas, polars or Arrow"
    GPU_FRAME = "a table or a column of cuDF"
    STORE = "an array that is read by slicing, such as Zarr's, HDF5's or Dask's"
    GENOTYPES = "what gpukern.genotypes returns"
    SPARSE = "a sparse matrix, of SciPy or of another library"


def is_scipy_sparse(array: Any) -> bool:
    return is_instance(array, "scipy.sparse", "spmatrix", "sparray")


def kind_of(array: Any) -> Kind:
    """The commonest kinds come first, for the sake of small calls."""
    if isinstance(array, _PLAIN):
        return Kind.HOST
    if is_instance(array, "gpukern", "DeviceArray"):
        return Kind.DEVICE
    if (library := library_of(array)) not in (None, GENERIC):
        return Kind.DEVICE
    if is_instance(array, "cudf", "DataFrame", "Series"):
        return Kind.GPU_FRAME
    if library is GENERIC:
        return Kind.DEVICE
    if is_instance(array, "gpukern._genotypes", "Genotypes"):
        return Kind.GENOTYPES
    if (
        hasattr(array, "iloc")  # Whatever has that is taken to follow pandas.
        or is_instance(array, "polars", "DataFrame", "Series")
        or is_instance(array, "pyarrow", "Table", "RecordBatch", "ChunkedArray", "Array")
    ):
        return Kind.FRAME
    if hasattr(type(array), "nnz"):
        return Kind.SPARSE
    stored = (
        hasattr(type(array), "__getitem__")
        and not any(hasattr(type(array), name) or hasattr(array, name) for name in _IN_MEMORY)
        and isinstance(getattr(array, "dtype", None), np.dtype)
        and hasattr(array, "shape")
    )
    return Kind.STORE if stored else Kind.HOST
