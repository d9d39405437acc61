"""The matrices that the distance functions give to the native code."""

import numbers
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern._genotypes import Genotypes, gaps
from gpukern._genotypes.plink import Bed, as_bed
from gpukern._inputs import stores
from gpukern._inputs.bits import Bits
from gpukern._inputs.kinds import Kind, is_scipy_sparse, kind_of
from gpukern._inputs.numbers import to_real
from gpukern._runtime.call import Call
from gpukern._runtime.device_array import Operand, device_of, widened

BlockReader = Callable[[int, int, int, int], NDArray[Any]]

_COMMON = "dfbBlei?"  # The codes of dtypes that need no further look, for the sake of small calls.
_CHECKED_VALUES = 1 << 24  # At a time.


class Packed(NamedTuple):
    """The bytes of a `Bits`, in the order of fields that csrc/python/distance.c parses."""

    lines: Operand  # The bytes of each are adjacent.
    big: bool
    transposed: bool = False  # A line is one feature of every row.


class Matrix(NamedTuple):
    """Rows x features, in the order of fields that csrc/python/distance.c parses."""

    values: Operand  # With `read`, a stand-in of the right shape and dtype.
    mask: Any = None  # Of booleans: on the host, or for an index where its values are.
    read: BlockReader | None = None  # (row, rows, feature, features) -> block
    chunk: tuple[int, int] = (1, 1)  # The rows and features that a store decodes together.
    bed: Bed | None = None  # A faster way to what `read` gives.
    bits: Packed | None = None  # Another.
    prepared: Operand | None = None  # An index's k-d tree, or its rows as the screen reads them.

    @property
    def stored(self) -> Operand:
        """The array that kernels read, unless they go through `read`."""
        return self.values if self.bits is None else self.bits.lines

    def transposed(self) -> "Matrix":
        read = self.read
        return Matrix(
            self.values.T,
            None if self.mask is None else self.mask.T,
            None if read is None else lambda i, rows, k, features: read(k, features, i, rows).T,
            self.chunk[::-1],
            self.bed and self.bed._replace(transposed=not self.bed.transposed),
            self.bits and self.bits._replace(transposed=not self.bits.transposed),
        )

    def block(self, rows: slice, features: slice, stream: Any = None) -> NDArray[Any]:
        """Consecutive rows and features, on the host and without their mask."""
        values = self.values[rows, features]
        if self.read is not None:
            values = self.read(rows.start or 0, len(values), features.start or 0, values.shape[1])
        elif not isinstance(values, np.ndarray):
            values = values.copy_to_host(None, stream)
        return np.asarray(widened(values))

    def checked(self, check: gaps.Check, stream: Any) -> "Matrix":
        """Has `check` see the unmasked values on the host: now, or those of a store when read."""
        if (read := self.read) is not None:
            return self._replace(read=lambda *span: check(read(*span)))
        rows, features = self.values.shape
        for start in range(0, rows, step := _CHECKED_VALUES // max(features, 1) + 1):
            values = self.block(some := slice(start, start + step), slice(None), stream)
            check(values if self.mask is None else np.where(self.mask[some], 0, values))
        return self

    def some_rows(self, rows: slice) -> "Matrix":
        """Some consecutive rows."""
        read, bits = self.read, None if self.bits is None or self.bits.transposed else self.bits
        return Matrix(
            self.values[rows],
            None if self.mask is None else self.mask[rows],
            None if read is None else lambda i, *rest: read(rows.start + i, *rest),
            self.chunk,
            bits=bits and bits._replace(lines=bits.lines[rows]),
        )


def to_matrix(call: Call, array: Any, name: str, columns: bool, missing: Any) -> Matrix:
    """The matrix whose rows are to be compared. Large inputs are neither read nor copied."""
    if type(array) is np.ndarray and array.ndim == 2 and array.dtype.char in _COMMON:
        return Matrix(array.T if columns else array)
    match kind_of(array):
        case Kind.GENOTYPES:
            matrix = _genotype_matrix(array, name, missing)
        case Kind.STORE if isinstance(array, Bits) and kind_of(array.packed) is not Kind.STORE:
            matrix = _bit_matrix(call, array, name)
        case Kind.STORE:
            matrix = _stored_matrix(array, name, missing)
        case Kind.SPARSE if is_scipy_sparse(array):
            check_rank(array.shape, name)
            matrix = _stored_matrix(stores.sliceable(array), name, missing)
        case _:
            values = call.read(array, name, bfloat16=True, real=True, masks=True, missing=missing)
            check_rank(values.shape, name)
            matrix = Matrix(values := to_real(values, name))
            if isinstance(values, np.ma.MaskedArray):
                matrix = Matrix(np.asarray(values), np.broadcast_to(values.mask, values.shape))
    return matrix.transposed() if columns else matrix


def check_rank(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2:
        raise ValueError(f"{name} must be a 2-dimensional array, but its shape is {shape}")


def check_widths(names: Iterable[str], first: int, second: int, columns: bool) -> None:
    if first != second:
        raise ValueError(
            f"{' and '.join(names)} must have the same number of "
            f"{'rows' if columns else 'columns'} (features), not {first} and {second}"
        )


def _stored_matrix(store: Any, name: str, missing: Any) -> Matrix:
    try:
        shape = np.broadcast_to(np.zeros((), store.dtype), tuple(store.shape)).shape
    except (TypeError, ValueError):
        raise ValueError(f"{name} has an unknown or impossible shape, {store.shape}") from None
    check_rank(shape, name)
    reader = stores.reader(store, name, missing)
    stand_in = np.broadcast_to(np.zeros((), reader.dtype), shape)
    return Matrix(stand_in, read=reader.read, chunk=reader.chunk)


def _bit_matrix(call: Call, bits: Bits, name: str) -> Matrix:
    lines = call.read(bits.packed, name)
    if lines.strides[1] != 1:
        copy = lines.copy() if isinstance(lines, np.ndarray) else lines._copy(device_of(lines), "C")
        lines = call.read(copy, name)
    return Matrix(
        np.broadcast_to(False, bits.shape),
        read=lambda i, rows, k, features: bits[i : i + rows, k : k + features],
        bits=Packed(lines, bits.bitorder == "big"),
    )


def _genotype_matrix(G: Genotypes, name: str, missing: Any) -> Matrix:
    reader = G._reader()

    def read(*span: int) -> NDArray[Any]:
        return gaps.recode(reader.read(*span), missing, name)

    stand_in = np.broadcast_to(np.zeros((), gaps.dtype_for(missing)), G.shape[::-1])
    matrix = Matrix(stand_in, read=read, chunk=reader.chunk).transposed()
    # The core reads a .bed itself only if gaps have a code, and one that no allele count has.
    if not isinstance(missing, numbers.Real) or float(missing) in (0, 1, 2):
        return matrix
    return matrix._replace(bed=as_bed(G))
