"""Distances by a Python function, pair by pair on the host.

SciPy knows its own functions by their names, and converts their input and estimates their
keywords, or its `cityblock` would wrap on uint8. The same is done here.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern import _libraries
from gpukern._call import Progress
from gpukern._distance.matrix import check_dense, check_rank, is_stored
from gpukern._distance.metrics import NAMES
from gpukern._distance.result import CONDENSED, RECTANGLE, SQUAREFORM
from gpukern._progress import Bar

Function = Callable[[Any, Any], float]

_TAKE_BOOLEANS = ("dice", "rogerstanimoto", "russellrao", "sokalsneath", "yule")


def rows(function: Function, array: Any, name: str) -> NDArray[Any]:
    """The whole array on the host, in any dtype: a function may compare text, for one."""
    check_dense(array, name)
    if is_stored(array) and len(array.shape) == 2:
        array = array[0 : array.shape[0], 0 : array.shape[1]]
    values = _libraries.host_array(array, name)
    check_rank(values.shape, name)
    known = getattr(function, "__name__", "")
    if NAMES.get(known) == known and values.dtype.kind in "biuf":
        return values.astype(bool if known in _TAKE_BOOLEANS else np.float64, copy=False)
    return values


@contextmanager
def _reporting(progress: Progress, total: int) -> Iterator[Callable[[int], object]]:
    """Gives the function that is to be told how much is done."""
    if callable(progress):
        yield lambda done: progress(done, total)
    elif progress is False:
        yield lambda done: None
    else:
        bar = Bar(forced=progress is True)
        try:
            yield lambda done: bar(done, total)
        finally:
            bar.close(finished=False)  # If it did finish, its last report has filled it.


def pairwise(
    function: Function,
    a: NDArray[Any],
    b: NDArray[Any],
    layout: int,
    out: NDArray[Any],
    progress: Progress,
) -> None:
    rectangle, done = layout == RECTANGLE, 0
    if layout == SQUAREFORM:
        np.fill_diagonal(out, 0)
    with _reporting(progress, out.size if rectangle else len(a) * (len(a) - 1) // 2) as report:
        for i, own in enumerate(a):
            others = b if rectangle else b[i + 1 :]
            row = np.fromiter((function(own, other) for other in others), np.float64, len(others))
            if rectangle:
                out[i] = row
            elif layout == CONDENSED:
                out[done : done + len(row)] = row
            else:
                out[i, i + 1 :] = out[i + 1 :, i] = row
            done += len(row)
            report(done)


def count(features: int, layout: int, counts: NDArray[Any]) -> None:
    counts[...] = features
    if layout == SQUAREFORM:
        np.fill_diagonal(counts, 0)


def neighbours(
    function: Function,
    a: NDArray[Any],
    b: NDArray[Any] | None,
    results: tuple[NDArray[Any], NDArray[Any]],
    progress: Progress,
) -> None:
    """For each row of `a`, the nearest rows of `b`, or without it the nearest others of `a`."""
    distances, indices = results
    candidates = a if b is None else b
    with _reporting(progress, len(a)) as report:
        for i, query in enumerate(a):
            others = np.delete(np.arange(len(candidates)), [i] if b is None else [])
            row = np.fromiter((function(query, candidates[j]) for j in others), distances.dtype)
            nearest = np.argsort(row, kind="stable")[: distances.shape[1]]
            distances[i], indices[i] = row[nearest], others[nearest]
            report(i + 1)
