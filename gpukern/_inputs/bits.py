"""Boolean matrices that are packed eight features to a byte."""

from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukern._inputs.kinds import Kind, kind_of
from gpukern._inputs.scalars import integer
from gpukern._runtime.device_array import as_numpy, as_operand
from gpukern._runtime.libraries import GENERIC, library_of


@dataclass(frozen=True, eq=False)
class Bits:
    """What `gpukern.bits` returns. To whatever does not know it, it is a store of booleans."""

    packed: Any
    count: int
    bitorder: Literal["big", "little"]

    dtype = np.dtype(bool)
    ndim = 2

    @property
    def shape(self) -> tuple[int, int]:
        return len(self), self.count

    def __len__(self) -> int:
        return int(self.packed.shape[0])

    def __getitem__(self, key: Any) -> Any:
        """Several whole rows stay packed. Anything else is a NumPy array."""
        if not isinstance(key, tuple):
            several = isinstance(key, slice) or np.ndim(key) == 1
            return replace(self, packed=self.packed[key]) if several else self[key, :]
        rows, columns = key
        if rows is None:
            return np.asarray(self)[key]
        if not isinstance(columns, slice) or columns.step is not None:
            return np.asarray(self)[key] if np.ndim(rows) else self[rows, :][..., columns][()]
        start, stop, _ = columns.indices(self.count)
        values = as_numpy(self.packed[rows, start // 8 : -(-stop // 8)], "packed")
        unpacked = np.unpackbits(values, -1, bitorder=self.bitorder).view(bool)
        return unpacked[..., start % 8 : start % 8 + max(stop - start, 0)]

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("packed bits cannot become a NumPy array without a copy")
        return np.asarray(self[:, :], dtype)

    def __repr__(self) -> str:
        return f"Bits(shape={self.shape}, bitorder={self.bitorder!r})"


def bits(packed: Any, count: int | None = None, bitorder: Literal["big", "little"] = "big") -> Bits:
    """The boolean matrix `np.unpackbits(packed, 1, count, bitorder)`, without unpacking it.

    Every distance function takes it. `B[rows]` selects rows, and `np.asarray(B)` unpacks.

    Parameters
    ----------
    packed : uint8 array of shape (n, bytes)
        On the host, on a device, or in a store. It is not copied.
    count : int, optional
        The number of features, by default eight a byte. If negative, how many to drop at the end.
    bitorder : {"big", "little"}
        Whether the first feature of a byte is its highest bit, or its lowest.

    Examples
    --------
    >>> import numpy as np
    >>> import gpukern
    >>> gpukern.pdist(gpukern.bits(np.uint8([[0b1100], [0b0111]])), "jaccard")
    array([0.75])
    """
    if kind_of(packed) is not Kind.STORE and library_of(packed) in (None, GENERIC):
        packed = as_operand(packed, "packed", real=True)
    if str(packed.dtype).removeprefix("torch.") != "uint8":
        raise TypeError(
            f"packed must have dtype uint8, not {packed.dtype}: pack booleans with "
            "np.packbits(X, axis=1), or view wider words as bytes"
        )
    if len(packed.shape) != 2:
        raise ValueError(f"packed must be 2-dimensional, but its shape is {tuple(packed.shape)}")
    if bitorder not in ("big", "little"):
        raise ValueError(f"bitorder must be 'big' or 'little', not {bitorder!r}")
    room = 8 * int(packed.shape[1])
    count = room if count is None else integer(count, "count")
    if abs(count) > room:
        raise ValueError(f"count is {count}, but a row of packed has only {room} bits")
    return Bits(packed, count + room * (count < 0), bitorder)
