"""The graphs of searches. A task searches one chunk of rows for one chunk of queries."""

# mypy: allow-untyped-calls
import itertools
from functools import partial
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from numpy.typing import DTypeLike, NDArray

import gpukern
from gpukern._dask.graphs import Graph, Key, Task
from gpukern._dask.job import AnyMetric, Job, Tile
from gpukern._inputs.groups import Codes

_VACANT = -1  # The index in a place that a chunk could not fill.


class Search(Graph):
    """The job's inputs are the queries and the rows, or one array for both."""

    def __init__(self, job: Job, reach: Any, codes: Codes) -> None:
        inputs = [X if X.numblocks[1] == 1 else X.rechunk(("auto", -1)) for X in job.inputs]
        super().__init__(job, inputs)
        self.sizes, self.token = inputs[0].chunks[0], tokenize(job.token, reach, codes)
        self.starts = [[0, *itertools.accumulate(inputs[side].chunks[0][:-1])] for side in (0, -1)]
        self._codes = codes and [self.cut(f"groups-{side}", codes[side], side) for side in (0, 1)]

    def cut(self, name: str, values: NDArray[Any], side: int) -> list[Key]:
        """Adds a vector to the graph, chunked as the queries (0) or the rows (1) are."""
        pieces = np.split(values, self.starts[side][1:])
        keys = [(f"{name}-{self.token}", i) for i in range(len(pieces))]
        self.tasks.update(zip(keys, pieces, strict=True))
        return keys

    def tile(self, function: Any, reach: Any, i: int, j: int) -> Task:
        """`function(metric, dtype, reach, groups, options, a, b)` on chunks i and j."""
        groups = [self._codes[0][i], self._codes[1][j]] if self._codes else None
        return self.task(
            partial(function, self.job.metric, self.job.dtypes[0]), i, j, 0, reach, groups
        )

    def result(self, name: str, item: int, roots: list[Key], chunks: Any, dtype: DTypeLike) -> Any:
        """One item of each chunk of queries' results."""
        name, rest = f"{name}-{self.token}", [0] * (len(chunks) - 1)
        layer = {(name, i, *rest): (itemgetter(item), root) for i, root in enumerate(roots)}
        return self.as_array(name, layer, chunks, dtype)


def nearest(job: Job, k: int, codes: Codes) -> tuple[Any, Any]:
    graph, roots = Search(job, k, codes), []
    for i in range(len(graph.sizes)):
        searches = [partial(_search_nearest, start) for start in graph.starts[1]]
        tasks = [graph.tile(search, k, i, j) for j, search in enumerate(searches)]
        roots.append(graph.add_tree((f"neighbours-{graph.token}", i), tasks, partial(_merge, k)))
    chunks = graph.sizes, (k,)
    distances = graph.result("distances", 0, roots, chunks, job.dtypes[0])
    return distances, graph.result("indices", 1, roots, chunks, np.int64)


def _search_nearest(
    start: int, metric: AnyMetric, dtype: Any, k: int, groups: Any, options: Any, a: Any, b: Any
) -> Tile:
    """In a chunk whose first row is number `start`. It may have fewer than k to offer a query."""
    rows = a if b is None else b
    offered = np.full(len(a), len(rows) - (b is None))
    if groups:
        labels = np.sort(groups[1])
        offered = (
            len(rows) - labels.searchsorted(groups[0], "right") + labels.searchsorted(groups[0])
        )
    offered = offered.clip(max=k)
    shape = len(a), min(k, len(rows))
    found, indices = np.full(shape, np.nan, dtype), np.full(shape, _VACANT, np.int64)
    for count in np.unique(offered[offered > 0]):
        some = offered == count
        sides = (
            _sides(a, b, groups)
            if some.all()
            else _sides(a[some], rows, (groups[0][some], groups[1]))
        )
        found[some, :count], near = gpukern.kneighbors(
            k=count, metric=metric, **options | sides | {"dtype": dtype}
        )
        indices[some, :count] = near + start
    return found, indices


def _sides(a: Any, b: Any, groups: Any) -> dict[str, Any]:
    if b is None:
        return {"X": a, "groups": groups and groups[0]}
    return {"X": b, "queries": a, "groups": groups}


def _merge(k: int, *parts: Tile) -> Tile:
    """The parts come in the order of their rows, so a stable sort gives ties to the lower index."""
    found, indices = (np.hstack(side) for side in zip(*parts, strict=True))
    order = np.lexsort((indices == _VACANT, found))[:, :k]
    return np.take_along_axis(found, order, 1), np.take_along_axis(indices, order, 1)


def within(job: Job, radius: NDArray[Any], codes: Codes) -> tuple[Any, Any, Any]:
    graph, roots = Search(job, radius, codes), []
    radii = graph.cut("radii", radius, 0) if radius.ndim else [float(radius)] * len(graph.sizes)
    symmetric = len(job.inputs) == 1 and not radius.ndim and not callable(job.metric)
    tile, chunk = f"tile-{graph.token}", f"neighbours-{graph.token}"
    for i, size in enumerate(graph.sizes):
        tiles = [(tile, i, j) for j in range(len(graph.starts[1]))]
        for j, key in enumerate(tiles):
            if symmetric and j < i:
                graph.tasks[key] = itemgetter(1, 0, 2), (tile, j, i)
            else:
                graph.tasks[key] = graph.tile(_search_within, radii[i], i, j)
        graph.tasks[chunk, i] = partial(_join, size, graph.starts[1]), *tiles
        roots.append((chunk, i))
    unknown = ((np.nan,) * len(roots),)
    lengths = graph.result("lengths", 2, roots, (graph.sizes,), np.int64)
    return (
        graph.result("distances", 0, roots, unknown, job.dtypes[0]),
        graph.result("indices", 1, roots, unknown, np.int64),
        da.concatenate([np.zeros(1, np.int64), lengths.cumsum(0)]),
    )


def _search_within(
    metric: AnyMetric, dtype: Any, radius: Any, groups: Any, options: Any, a: Any, b: Any
) -> Tile:
    """The query, the row and the distance of each pair."""
    options = options | _sides(a, b, groups) | {"dtype": dtype}
    found, rows, indptr = gpukern.radius_neighbors(radius=radius, metric=metric, **options)
    return np.arange(len(a)).repeat(np.diff(indptr)), rows, found


def _join(count: int, starts: list[int], *tiles: Tile) -> Tile:
    """The distances, the indices and the lengths of the lists of `count` queries."""
    queries, rows, found = (np.concatenate(side) for side in zip(*tiles, strict=True))
    rows += np.repeat(starts, [len(tile[0]) for tile in tiles])
    order = np.lexsort((rows, found, queries))
    return found[order], rows[order], np.bincount(queries, minlength=count)
