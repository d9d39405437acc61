"""Inputs are matched by position, so those whose labels disagree are refused."""

from collections.abc import Callable
from itertools import combinations
from typing import Any, NamedTuple

from gpukern._inputs import frames
from gpukern._inputs.kinds import Kind, kind_of
from gpukern._runtime.libraries import is_instance


class Axis(NamedTuple):
    name: Any = None  # xarray's name for the dimension.
    labels: Any = None


def axes_of(array: Any) -> list[Axis]:
    """Empty for an array without labels."""
    if is_instance(array, "xarray", "DataArray"):
        unnamed = [f"dim_{axis}" for axis in range(array.ndim)]
        return [Axis(None if dim in unnamed else dim, array.indexes.get(dim)) for dim in array.dims]
    if is_instance(array, "gpukern._distance.problem", "Kept"):
        return list(array.axes)
    if kind_of(array) not in (Kind.FRAME, Kind.GPU_FRAME):
        return []
    indexed = hasattr(array, "iloc") and not hasattr(type(array), "__dask_graph__")
    rows, columns = Axis(None, array.index if indexed else None), frames.column_labels(array)
    return [rows] if columns is None else [rows, Axis(None, columns)]


def check_features(arrays: dict[str, Any], keywords: dict[str, Any], columns: bool) -> None:
    """For the matrices of a distance call, and the keywords that have a value for each feature."""
    if not keywords and (len(arrays) == 1 or not all(map(axes_of, arrays.values()))):
        return
    order = sorted(arrays, key=lambda name: name == "queries")  # The later one is to be reindexed.
    matrices = {name: axes_of(arrays[name])[:: -1 if columns else 1] for name in order}
    features = [(name, axes[-1]) for name, axes in matrices.items() if axes]
    features += [(name, axis) for name in ("w", "V", "VI") for axis in axes_of(keywords.get(name))]
    samples = {axes[0].name for axes in matrices.values() if axes}
    for (a, first), (b, second) in combinations(features, 2):
        names = {first.name, second.name} - {None}
        if len(names) == 2 and names & samples:
            raise _transposed(a, b)
        check_order(a, b, first.labels, second.labels)


def check_broadcast(axes: dict[str, list[Axis]]) -> None:
    """For arrays whose last axes are matched, as in broadcasting."""
    for (a, these), (b, those) in combinations([item for item in axes.items() if item[1]], 2):
        shared = {axis.name for axis in these} & {axis.name for axis in those} - {None}
        for first, second in zip(reversed(these), reversed(those), strict=False):
            if first.name != second.name and {first.name, second.name} & shared:
                raise _transposed(a, b)
            # Two sorted axes differ by a lag, which is what signals are often compared for.
            pair = first.labels, second.labels
            if not all(getattr(labels, "is_monotonic_increasing", False) for labels in pair):
                check_order(a, b, *pair)


def check_mask(mask: Any, read_ids: Callable[[], Any], name: str) -> None:
    """For a mask that may be a Series, and picks among things whose IDs are text or None."""
    labels = next(iter(axes_of(mask)), Axis()).labels
    if labels is None or is_instance(labels, "pandas", "RangeIndex"):
        return
    if (ids := read_ids()) is not None:
        check_order("the source", name, ids.tolist(), list(map(str, labels)))


def _transposed(a: str, b: str) -> ValueError:
    return ValueError(
        f"{a} and {b} have their dimensions in different orders. To match them by name, transpose "
        "one first; to match them by position, pass numpy.asarray of one"
    )


def check_order(a: str, b: str, first: Any, second: Any) -> None:
    """Refuses a label that both have, in different places."""
    if first is None or second is None or len(first) != len(second):
        return
    first, second = (x.to_pandas() if hasattr(x, "to_pandas") else x for x in (first, second))
    if is_instance(first, "pandas", "Index") and first.equals(second):
        return
    known = set(second)
    for place, (label, other) in enumerate(zip(first, second, strict=True)):
        if label in known and label not in {other}:  # `!=` cannot compare pandas' NA.
            raise ValueError(
                f"{a} has {label!r} at position {place}, where {b} has {other!r}. To match them by "
                f"label, reindex {b} in {a}'s order; to match them by position, pass "
                f"numpy.asarray({b})"
            )
