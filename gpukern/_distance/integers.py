"""64-bit integers that float64, in which distances are computed, would round."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern import _config, _native
from gpukern._distance.matrix import Matrix
from gpukern._distance.metrics import METRICS
from gpukern._inputs.numbers import can_hold
from gpukern._runtime.device_array import Operand
from gpukern._runtime.streams import LEGACY
from gpukern._series.sums import sum_of_squares

_EXACT = 2**53  # float64 holds every integer up to this size.


def without_rounding(
    metric: str, a: Matrix, b: Matrix | None, missing: Any, stream: Any
) -> tuple[Matrix, Matrix | None]:
    """The matrices, if float64 holds their integers. Else hamming gets codes, and others raise."""
    if not METRICS[metric].compares or not (_is_long(a) or (b is not None and _is_long(b))):
        return a, b
    dtypes = {matrix.values.dtype for matrix in (a, b) if matrix is not None}
    coder = _Coder(metric, dtypes, missing)
    return coder.matrix(a, stream), None if b is None else coder.matrix(b, stream)


def _is_long(matrix: Matrix) -> bool:
    dtype = matrix.values.dtype
    return dtype.kind in "iu" and dtype.itemsize == 8


def _squares(block: Operand, stream: Any) -> float:
    """The sum of squares, which bounds every value and takes one pass where the block lies."""
    on_host = isinstance(block, np.ndarray)
    if stream is not None or not on_host:
        device = "cpu" if on_host else None
        return float(sum_of_squares(block, dtype=np.float64, device=device, stream=stream))
    total, untraced = np.empty(()), _config.options._replace(trace=None)
    settings = _config.HOST, LEGACY.handle, (), False, True, None, False, untraced
    _native.sum(settings, block, 0b11, True, total)  # Over both axes, of squares.
    return float(total)


class _Coder:
    """Gives each large integer a code: another, which float64 holds and no other value has."""

    def __init__(self, metric: str, dtypes: set[np.dtype[Any]], missing: Any) -> None:
        self._metric, self._dtypes, self._missing = metric, dtypes, missing
        self._seen: NDArray[Any] | None = None  # Sorted.
        self._codes = np.empty(0, np.int64)

    def matrix(self, matrix: Matrix, stream: Any) -> Matrix:
        values, read = matrix.values, matrix.read
        if not _is_long(matrix):
            return matrix
        if read is not None:
            return matrix._replace(read=lambda *span: self._block(read(*span), None, None))
        coded = self._block(values, matrix.mask, stream)
        return matrix if coded is values else matrix._replace(values=coded)

    def _block(self, block: Any, mask: NDArray[np.bool_] | None, stream: Any) -> Any:
        if _squares(block, stream) < _EXACT**2:
            return block
        values = np.asarray(block)
        large = (values > _EXACT) | (values < -_EXACT)
        if mask is not None:
            large &= ~np.asarray(mask)
        if self._missing is not None and can_hold(values.dtype, self._missing):
            large &= values != int(self._missing)
        if not large.any():
            return block
        if self._metric != "hamming" or any(dtype.kind == "f" for dtype in self._dtypes):
            raise ValueError(
                f"{self._metric} would round the integer {values.flat[large.argmax()]} to float64, "
                "which is exact only up to 2**53. Subtract one offset from all inputs, as in "
                "X - X.min(axis=0), or accept the rounding with X.astype(float)"
            )
        coded = values.copy()
        coded[large] = self._look_up(values[large])
        return coded

    def _look_up(self, values: NDArray[Any]) -> NDArray[np.int64]:
        distinct, places = np.unique(values, return_inverse=True)
        if len(self._dtypes) > 1:  # No integer type holds both int64 and uint64.
            distinct = distinct.astype(np.longdouble)
        seen = distinct[:0] if self._seen is None else self._seen
        new = np.setdiff1d(distinct, seen, assume_unique=True)
        # Codes keep clear of the missing value. From either start, multiples of 8 are exact.
        taken = self._missing is not None and 2 * _EXACT - 8 <= self._missing < 3 * _EXACT
        codes = (4 if taken else 2) * _EXACT + 8 * np.arange(len(seen), len(seen) + len(new))
        at = np.searchsorted(seen, new)
        self._seen, self._codes = np.insert(seen, at, new), np.insert(self._codes, at, codes)
        return self._codes[np.searchsorted(self._seen, distinct)][places]
