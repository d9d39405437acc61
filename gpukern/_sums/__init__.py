"""Sums of distances by group."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukern._distance.problem import Problem, searched
from gpukern._distance.result import allocate, result_dtype
from gpukern._inputs.groups import to_codes
from gpukern._runtime.call import Progress


def distance_sums(
    X: Any,
    groups: Any,
    metric: str | Callable[..., Any] = "euclidean",
    *,
    queries: Any = None,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    progress: Progress = None,
    device: str | None = None,
    stream: Any = None,
    **keywords: Any,
) -> Any:
    """Each query's sum of distances to the rows of each group, without holding all distances.

    `groups` has a label of any sortable kind for each row of `X`. Without `queries`, each row of
    `X` is a query, and its distance to itself counts as 0. A NaN distance makes its sum NaN. The
    other arguments are those of `pdist`.

    Returns
    -------
    sums : array of shape (queries, groups)
        The groups are in the order of `numpy.unique(groups)`.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.distance_sums([[0], [1], [5]], ["a", "a", "b"])
    array([[1., 5.],
           [1., 4.],
           [9., 0.]])
    """
    arrays = searched(X, queries)
    problem = Problem(arrays, metric, keywords, columns, missing, rescale, progress, device, stream)
    labels, sizes = number_groups(groups, X, problem.rows[-1], columns)
    call, shape = problem.call, (problem.rows[0], len(sizes))
    wanted = result_dtype(call, problem.matrices, dtype)
    (sums,) = allocate(call, shape, [wanted], "pass the queries in batches")
    problem.sums(sums, labels)
    return call.deliver(sums)


def number_groups(
    groups: Any, X: Any, rows: int, columns: bool
) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Each row's place in `numpy.unique(groups)`, and the size of each group."""
    if (codes := to_codes(groups, {"X": X}, (rows, rows), columns)) is None:
        raise TypeError("groups must have a label for each row, not be None")
    sizes = np.bincount(codes[1])
    return (np.cumsum(sizes > 0, dtype=np.int32) - 1)[codes[1]], sizes[sizes > 0]
