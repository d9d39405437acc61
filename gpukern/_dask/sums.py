"""The graph of sums by group. A task sums one chunk of rows for one chunk of queries."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpukern
from gpukern._dask.graphs import Key, Task
from gpukern._dask.job import AnyMetric, Job
from gpukern._dask.searches import Search
from gpukern._distance.result import working_dtype


def by_group(job: Job, labels: NDArray[Any], count: int) -> Any:
    graph, dtype = Search(job, ("sums", labels), None), job.dtypes[0]
    name, pieces = f"sums-{graph.token}", graph.cut("labels", labels, 1)
    tile = partial(_sum_tile, job.metric, working_dtype(dtype), count)
    layer: dict[Key, Task] = {}
    for i in range(len(graph.sizes)):
        tasks = [graph.task(tile, i, j, 0, piece) for j, piece in enumerate(pieces)]
        root = graph.add_tree((f"partial-{name}", i), tasks, _add)
        layer[name, i, 0] = partial(np.asarray, dtype=dtype), root
    return graph.as_array(name, layer, (graph.sizes, (count,)), dtype)


def _sum_tile(
    metric: AnyMetric, dtype: Any, count: int, labels: Any, options: Any, a: Any, b: Any
) -> NDArray[np.float64]:
    sides = {"X": a} if b is None else {"X": b, "queries": a}
    sums = np.zeros((len(a), count))
    sums[:, np.unique(labels)] = gpukern.distance_sums(
        groups=labels, metric=metric, **options | sides | {"dtype": dtype}
    )
    return sums


def _add(*parts: Any) -> Any:
    return sum(parts)
