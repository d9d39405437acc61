"""How a graph is built, and the graph of distances."""

# mypy: allow-untyped-calls
import itertools
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask import config
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes
from numpy.typing import DTypeLike, NDArray

from gpukern._dask.job import Job, Tile, compute_tile
from gpukern._dask.parts import parts_for

Key = tuple[Any, ...]
Task = tuple[Any, ...]  # A function, and its arguments or their keys.

_FAN_IN = 4
_MAX_TILE_ROWS = 4096


class Graph:
    """Tasks on the chunks of a job's inputs, which have been cut alike along the features."""

    def __init__(self, job: Job, inputs: list[Any]) -> None:
        self.job, self._inputs, self._arrays = job, inputs, job.chunked_arrays(inputs[0].chunks[1])
        self.tasks: dict[Any, Any] = {}

    def task(self, function: Callable[..., Any], i: int, j: int, k: int, *first: Any) -> Task:
        """`function(*first, options, a, b)` on chunks i and j of the rows and k of the features.

        On the diagonal of a job with one input, `b` is None.
        """
        a, b = (self._inputs[0].name, i, k), (self._inputs[-1].name, j, k)
        arrays = [(array.name, *[k] * array.ndim) for array in self._arrays]
        call = partial(_call, function, self.job.options, list(self.job.arrays))
        return call, list(first), a, None if len(self._inputs) == 1 and i == j else b, *arrays

    def add_tree(self, prefix: Key, tasks: list[Task], combine: Callable[..., Any]) -> Key:
        """Adds the tasks and a tree that combines their results in order. Gives its root."""
        for depth in itertools.count():
            keys = [(*prefix, depth, number) for number in range(len(tasks))]
            self.tasks.update(zip(keys, tasks, strict=True))
            if len(keys) == 1:
                break
            tasks = [(combine, *keys[at : at + _FAN_IN]) for at in range(0, len(keys), _FAN_IN)]
        return keys[0]

    def as_array(self, name: str, layer: dict[Any, Task], chunks: Any, dtype: DTypeLike) -> Any:
        """The Dask array whose chunks the layer's tasks give."""
        sources = [*self._inputs, *self._arrays]
        whole = HighLevelGraph.from_collections(name, self.tasks | layer, sources)
        return da.Array(whole, name, chunks, meta=np.empty((0,) * len(chunks), dtype))


def _call(
    function: Any, options: Any, names: list[str], first: Any, a: Any, b: Any, *arrays: Any
) -> Any:
    return function(*first, options | dict(zip(names, arrays, strict=True)), a, b)


def distances(job: Job, condensed: bool = False) -> Any:
    """A Dask array with a chunk for each tile, or row of tiles; and one of counts, if asked for."""
    parts = parts_for(job)
    inputs = _aligned(job.inputs, split=parts is not None)
    graph, (sizes, features), widths = Graph(job, inputs), inputs[0].chunks, inputs[-1].chunks[0]
    alone, same = len(inputs) == 1, job.inputs[0].name == job.inputs[-1].name
    symmetric = alone or (same and not callable(job.metric))
    every = itertools.product(range(len(sizes)), range(len(widths)))
    places, tile = [(i, j) for i, j in every if i <= j or not symmetric], f"tile-{job.token}"
    for i, j in places:
        if parts and len(features) > 1:
            tasks = [graph.task(parts.compute, i, j, k) for k in range(len(features))]
            total = graph.add_tree((f"part-{job.token}", i, j), tasks, parts.combine)
            graph.tasks[tile, i, j] = partial(parts.finish, alone and i == j), total
        else:
            graph.tasks[tile, i, j] = graph.task(partial(compute_tile, job.metric), i, j, 0)

    def result(item: int) -> Any:
        name = f"{('distances', 'counts')[item]}-{tokenize(job.token, condensed)}"
        layer: dict[Key, Task] = {}
        if condensed:
            for i in range(len(sizes)):
                layer[name, i] = _above_diagonal, item, [(tile, i, j) for j in range(i, len(sizes))]
            lengths = (n * (n - 1) // 2 + n * sum(sizes[i + 1 :]) for i, n in enumerate(sizes))
            return graph.as_array(name, layer, (tuple(lengths),), job.dtypes[item])
        for i, j in places:
            layer[name, i, j] = itemgetter(item), (tile, i, j)
            if symmetric and i != j:
                layer[name, j, i] = np.transpose, (name, i, j)
        return graph.as_array(name, layer, (sizes, widths), job.dtypes[item])

    return (result(0), result(1)) if len(job.dtypes) > 1 else result(0)


def _aligned(inputs: list[Any], split: bool) -> list[Any]:
    """Gives the inputs the same chunks of features, and few enough rows for a tile to fit."""
    features = max((X.chunks[1] for X in inputs), key=len) if split else (inputs[0].shape[1],)
    limit = parse_bytes(config.get("array.chunk-size"))
    result = []
    for X in inputs:
        rows = _MAX_TILE_ROWS
        if max(features) > X.chunksize[1]:  # Wider chunks get fewer rows.
            rows = max(1, min(rows, limit // (max(features) * X.itemsize)))
        result.append(X.rechunk((rows if X.chunksize[0] > rows else X.chunks[0], features)))
    return result


def _above_diagonal(item: int, tiles: list[Tile]) -> NDArray[Any]:
    """For a row of tiles that starts on the diagonal."""
    joined = np.hstack([tile[item] for tile in tiles])
    above: NDArray[Any] = joined[~np.tri(*joined.shape, dtype=np.bool_)]
    return above
