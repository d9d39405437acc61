"""Distances by a Python function, pair by pair on the host."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern import _result
from gpukern._call import Progress
from gpukern._progress import Bar

Function = Callable[[Any, Any], float]


def _each_row(rows: int, progress: Progress) -> Iterator[int]:
    bar = Bar(forced=progress is True) if progress is None or progress is True else None
    report = bar or progress
    done = 0
    try:
        for done in range(1, rows + 1):
            yield done - 1
            if callable(report):
                report(done, rows)
    finally:
        if bar:
            bar.close(done == rows)


def pairwise(
    function: Function,
    a: NDArray[Any],
    b: NDArray[Any],
    layout: int,
    out: NDArray[Any],
    progress: Progress,
) -> None:
    filled = 0
    for i in _each_row(len(a), progress):
        others = b if layout == _result.RECTANGLE else b[i + 1 :]
        row = np.fromiter((function(a[i], other) for other in others), np.float64, len(others))
        if layout == _result.CONDENSED:
            out[filled : filled + len(row)] = row
            filled += len(row)
        elif layout == _result.SQUAREFORM:
            out[i, i] = 0
            out[i, i + 1 :] = out[i + 1 :, i] = row
        else:
            out[i] = row


def neighbours(
    function: Function,
    queries: NDArray[Any] | None,
    rows: NDArray[Any],
    results: tuple[NDArray[Any], NDArray[Any]],
    progress: Progress,
) -> None:
    distances, indices = results
    for i in _each_row(len(distances), progress):
        query = rows[i] if queries is None else queries[i]
        others = np.delete(np.arange(len(rows)), [i] if queries is None else [])
        row = np.fromiter((function(query, rows[j]) for j in others), distances.dtype, len(others))
        nearest = np.argsort(row, kind="stable")[: distances.shape[1]]
        distances[i], indices[i] = row[nearest], others[nearest]
