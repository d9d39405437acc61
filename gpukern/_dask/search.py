"""The graph of `gpukern.dask.kneighbors`."""

import itertools
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from dask.base import tokenize
from numpy.typing import DTypeLike, NDArray

import gpukern
from gpukern._dask.graph import Graph, add_tree, as_array
from gpukern._dask.job import AnyMetric, Job

_Found = tuple[NDArray[Any], NDArray[Any]]  # Distances and indices.


def nearest(job: Job, k: int) -> tuple[Any, Any]:
    """The job's inputs are the queries and the rows, or one array for both."""
    inputs = [X if X.numblocks[1] == 1 else X.rechunk(("auto", -1)) for X in job.inputs]
    queries, rows = inputs[0], inputs[-1]
    arrays = job.chunked_arrays(rows.chunks[1])
    keywords = [(array.name, *[0] * array.ndim) for array in arrays]
    dtype, token = job.dtypes[0], tokenize(job.token, k)
    search = partial(_search, k, job.metric, job.options | {"dtype": dtype}, list(job.arrays))
    starts = list(itertools.accumulate(rows.chunks[0][:-1], initial=0))

    graph: Graph = {}
    roots = []
    for i in range(queries.numblocks[0]):
        tasks = []
        for j, start in enumerate(starts):
            asking = None if len(inputs) == 1 and i == j else (queries.name, i, 0)
            tasks.append((search, start, (rows.name, j, 0), asking, *keywords))
        roots.append(add_tree(graph, (f"neighbours-{token}", i), tasks, partial(_merge, k)))

    def result(item: int, name: str, kind: DTypeLike) -> Any:
        layer: Graph = {(name, i, 0): (itemgetter(item), root) for i, root in enumerate(roots)}
        return as_array(name, graph | layer, (queries.chunks[0], (k,)), kind, [*inputs, *arrays])

    return result(0, f"distances-{token}", dtype), result(1, f"indices-{token}", np.int64)


def _search(
    k: int,
    metric: AnyMetric,
    options: dict[str, Any],
    names: list[str],
    start: int,
    rows: NDArray[Any],
    queries: NDArray[Any] | None,
    *arrays: Any,
) -> _Found:
    """In one chunk, whose first row is number `start`. It may have fewer than k to offer."""
    k = min(k, len(rows) - (queries is None))
    if k == 0:
        return np.empty((1, 0), options["dtype"]), np.empty((1, 0), np.int64)
    options = {**options, **dict(zip(names, arrays, strict=True)), "progress": False}
    distances, indices = gpukern.kneighbors(rows, k, metric, queries=queries, **options)
    return distances, indices + start


def _merge(k: int, *parts: _Found) -> _Found:
    """The parts come in the order of their rows, so a stable sort gives ties to the lower index."""
    distances, indices = (np.hstack(side) for side in zip(*parts, strict=True))
    order = np.argsort(distances, axis=1, kind="stable")[:, :k]
    return np.take_along_axis(distances, order, 1), np.take_along_axis(indices, order, 1)
