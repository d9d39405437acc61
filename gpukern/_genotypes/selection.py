"""Selections of samples or variants: a range of step 1, or else an int64 array of positions.

A range may be too long to expand, so that a store of any size costs no memory until it is read.
"""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from gpukern._inputs import labels
from gpukern._inputs.chunks import Edges
from gpukern._runtime.device_array import as_numpy
from gpukern._runtime.libraries import naming

Selection: TypeAlias = range | NDArray[np.int64]


def pick(given: Any, count: int, name: str, ids: Callable[[], Any]) -> Selection | None:
    """Which of so many samples or variants a slice, indices or a mask picks. None is all."""
    if given is None:
        return None
    if isinstance(given, slice):
        return simplest(naming(name, lambda: range(count)[given]))
    picks = as_numpy(given, name)
    if picks.ndim != 1 or (picks.dtype.kind not in "biu" and picks.size):
        by_id = f"; to pick by ID, pass numpy.isin(G.{name[:-1]}_ids, ids)"
        raise TypeError(
            f"{name} must be a slice, or one dimension of integers or booleans, not "
            f"{picks.dtype} of shape {picks.shape}{by_id * (picks.dtype.kind in 'OUT')}"
        )
    if picks.dtype.kind == "b":
        if len(picks) != count:
            raise IndexError(f"a mask of {len(picks):,} values cannot pick among {count:,} {name}")
        labels.check_mask(given, ids, name)
        return np.flatnonzero(picks)
    if not picks.size:
        return range(0)
    least, most = int(picks.min()), int(picks.max())
    if len(picks) == count and least >= 0 and most <= 1 and most - least + 1 < count:
        raise ValueError(
            f"{name} has a 0 or a 1 for each of the {count:,} {name}, which as indices would "
            f"repeat the first two. For a mask, pass numpy.asarray({name}).astype(bool)"
        )
    for extreme in least, most:
        if not -count <= extreme < count:
            raise IndexError(f"index {extreme:,} is out of range for {count:,} {name}")
    return picks.astype(np.int64) % count


def take(among: Selection, places: Selection) -> Selection:
    """The part of a selection that lies in those places."""
    if isinstance(among, range):
        return simplest(shifted(places, among.start))
    return simplest(among[as_index(places)])


def simplest(selection: Selection) -> Selection:
    if len(selection) == 0:
        return range(0)
    if isinstance(selection, range) and selection.step == 1:
        return selection
    places = positions(selection)
    consecutive = (np.diff(places) == 1).all()
    return range(int(places[0]), int(places[-1]) + 1) if consecutive else places


def positions(selection: Selection) -> NDArray[np.int64]:
    if isinstance(selection, range):
        return np.arange(selection.start, selection.stop, selection.step, dtype=np.int64)
    return np.ascontiguousarray(selection)


def as_index(selection: Selection, origin: int = 0) -> Any:
    """The NumPy index of the selection, in an array that starts at position `origin`."""
    moved = shifted(selection, -origin)
    return slice(moved.start, moved.stop) if isinstance(moved, range) else moved


def bounds(selection: Selection) -> slice:
    """The shortest slice that covers a selection, which must not be empty."""
    if isinstance(selection, range):
        return slice(selection.start, selection.stop)
    return slice(int(selection.min()), int(selection.max()) + 1)


def split(selection: Selection, edges: Edges) -> Iterator[tuple[int, Any, Selection]]:
    """Cuts a selection at the edges of files or chunks.

    Gives for each interval that it reaches: the interval's number, the index of the part within the
    selection, and the part. What lies beyond the last edge is one more interval.
    """
    if isinstance(selection, range):
        for number, (start, stop) in enumerate(pairwise([*edges, selection.stop])):
            if part := range(max(start, selection.start), min(stop, selection.stop)):
                yield number, as_index(part, selection.start), part
        return
    numbers = np.searchsorted(edges, selection, "right") - 1
    order = np.argsort(numbers, kind="stable")
    for places in np.split(order, np.flatnonzero(np.diff(numbers[order])) + 1):
        yield int(numbers[places[0]]), places, selection[places]


def read_in_parts(
    variants: Selection,
    edges: Edges,
    samples: int,
    read: Callable[[int, Any, Selection], NDArray[np.int8]],
) -> NDArray[np.int8]:
    """Variants x samples, from `read(number, places, part)` for each part that `split` gives."""
    counts = np.empty((len(variants), samples), np.int8)
    for number, places, part in split(variants, edges):
        if len(part) == len(variants):
            return read(number, places, part)
        counts[places] = read(number, places, part)
    return counts


def selected_edges(selection: Selection, edges: Edges) -> Edges:
    """The edges of the chunks, as positions within a selection.

    A selection that returns to a chunk after leaving it counts as a single chunk.
    """
    if isinstance(selection, range):
        places = np.clip(np.subtract(edges, selection.start), 0, len(selection))
        return sorted({0, *places.tolist(), len(selection)})
    chunks = np.searchsorted(edges, selection, "right")
    starts = np.flatnonzero(np.diff(chunks, prepend=-1))
    returns = len(np.unique(chunks[starts])) < len(starts)
    return [*starts[: 1 if returns else None].tolist(), len(selection)]


def shifted(selection: Selection, by: int) -> Selection:
    if isinstance(selection, range):
        return range(selection.start + by, selection.stop + by)
    return selection + by
