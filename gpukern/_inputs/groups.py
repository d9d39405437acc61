"""Arguments that have a value for each row, and above all the labels of groups."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern._inputs import labels
from gpukern._inputs.kinds import Kind, kind_of
from gpukern._runtime.device_array import as_numpy

# The labels of the queries and those of the rows, as dense int32 from 0; or None without groups.
Codes = tuple[NDArray[Any], NDArray[Any]] | None


def for_each_row(
    given: Any, name: str, owner: tuple[str, Any], count: int, columns: bool
) -> NDArray[Any]:
    """A host vector of any dtype, for the `count` rows of `owner`: a matrix after its name."""
    values = as_numpy(given.to_pandas() if kind_of(given) is Kind.GPU_FRAME else given, name)
    # NumPy would make text of a number or a NaN beside text, and round large integers.
    if isinstance(given, list | tuple) and values.dtype.kind in "SUf":
        values = np.array(given, object)
    if values.shape != (count,):
        raise ValueError(
            f"{name} must have one value for each of the {count} "
            f"{'columns' if columns else 'rows'} of {owner[0]}, but its shape is {values.shape}"
        )
    if (own := labels.axes_of(given)) and (theirs := labels.axes_of(owner[1])):
        labels.check_order(owner[0], name, theirs[-1 if columns else 0].labels, own[0].labels)
    return values


def to_codes(groups: Any, arrays: dict[str, Any], rows: tuple[int, int], columns: bool) -> Codes:
    """For a search among one of `arrays`, or for the first among the second."""
    if groups is None:
        return None
    if len(arrays) == 2 and not (isinstance(groups, list | tuple) and len(groups) == 2):
        raise ValueError("with queries, groups must be a pair: their labels, and then those of X")
    given = {"groups": groups} if len(arrays) == 1 else {f"groups[{i}]": groups[i] for i in (0, 1)}
    sides = [
        _complete(for_each_row(side, name, owner, count, columns), name)
        for (name, side), owner, count in zip(given.items(), arrays.items(), rows, strict=False)
    ]
    mixed = sides[0].dtype.kind != sides[-1].dtype.kind  # A common dtype might merge some labels.
    codes = np.concatenate(sides, dtype=object if mixed else None) if sides[1:] else sides[0]
    # Small whole numbers are codes already, and sorting them could take longer than the search.
    if not (
        codes.dtype.kind in "biu" and len(codes) and 0 <= codes.min() <= codes.max() < sum(rows)
    ):
        try:
            codes = np.unique(codes, return_inverse=True)[1]
        except TypeError as error:
            raise TypeError(f"the labels of groups must be of one sortable kind: {error}") from None
    codes = codes.astype(np.int32)
    return codes[: rows[0]], codes[len(codes) - rows[1] :]


def _complete(values: NDArray[Any], name: str) -> NDArray[Any]:
    if values.dtype.kind in "OT":  # Comparing pandas' NA gives NA.
        gaps = np.array(
            [x is None or not isinstance(x == x, bool | np.bool_) or x != x for x in values]
        )
    else:
        gaps = values != values
    if gaps.any():
        raise ValueError(
            f"{name} has no label at position {gaps.argmax()}, but {values[gaps.argmax()]}: give "
            "each such row a label of its own"
        )
    return values
