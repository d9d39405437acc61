"""The graph of `gpukern.dask.pdist` and `cdist`."""

# mypy: allow-untyped-calls
import itertools
from collections.abc import Callable
from functools import partial
from operator import itemgetter
from typing import Any

import numpy as np
from dask import config
from dask.base import tokenize
from dask.utils import parse_bytes
from numpy.typing import NDArray

from gpukern._dask.graph import Graph, add_tree, as_array
from gpukern._dask.job import Job, Tile, compute_tile
from gpukern._dask.parts import parts_for

_MAX_TILE_ROWS = 4096


class Tiles:
    """The graph whose key (name, i, j) is a finished tile; if symmetric, only for i <= j."""

    def __init__(self, job: Job) -> None:
        self.name, self.dtypes = f"distance-tile-{job.token}", job.dtypes
        alone, same = len(job.inputs) == 1, job.inputs[0].name == job.inputs[-1].name
        self.symmetric = alone or (same and not callable(job.metric))
        parts = parts_for(job)
        inputs = _aligned(job.inputs, split=parts is not None)
        first, second = inputs[0], inputs[-1]
        self.chunks, features = (first.chunks[0], second.chunks[0]), first.chunks[1]
        if len(features) == 1:
            parts = None
        arrays = job.chunked_arrays(features)
        self.dependencies = [*inputs, *arrays]

        function = parts.compute if parts else partial(compute_tile, job.metric)
        compute = partial(function, job.options, list(job.arrays))
        self.graph: Graph = {}
        for i, j in self.places():
            diagonal = alone and i == j
            sides = [(first.name, i)] if diagonal else [(first.name, i), (second.name, j)]
            tasks = []
            for k in range(len(features)):
                keywords = [(array.name, *[k] * array.ndim) for array in arrays]
                tasks.append((compute, *keywords, *[(*side, k) for side in sides]))
            if parts:
                total = add_tree(self.graph, (f"part-{self.name}", i, j), tasks, parts.combine)
                self.graph[self.name, i, j] = (partial(parts.finish, diagonal), total)
            else:
                self.graph[self.name, i, j] = tasks[0]

    def places(self) -> list[tuple[int, int]]:
        every = itertools.product(*(range(len(sizes)) for sizes in self.chunks))
        return [(i, j) for i, j in every if i <= j or not self.symmetric]

    def gather(self, layout: Callable[["Tiles", str, int], tuple[Graph, Any]]) -> Any:
        """The distances as a Dask array, with the counts if they were asked for."""
        results = []
        for item, dtype in enumerate(self.dtypes):
            name = f"{('distances', 'counts')[item]}-{tokenize(self.name, layout)}"
            layer, chunks = layout(self, name, item)
            results.append(as_array(name, self.graph | layer, chunks, dtype, self.dependencies))
        return tuple(results) if len(results) > 1 else results[0]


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


def matrix(tiles: Tiles, name: str, item: int) -> tuple[Graph, Any]:
    """The layer and the chunks of a rectangle or a square, which has a chunk for each tile."""
    layer: Graph = {}
    for i, j in tiles.places():
        layer[name, i, j] = (itemgetter(item), (tiles.name, i, j))
        if tiles.symmetric and i != j:
            layer[name, j, i] = (np.transpose, (name, i, j))
    return layer, tiles.chunks


def condensed(tiles: Tiles, name: str, item: int) -> tuple[Graph, Any]:
    """The same for the condensed form, which has a chunk for each row of tiles."""
    sizes = tiles.chunks[0]
    layer: Graph = {
        (name, i): (partial(_band, item), *[(tiles.name, i, j) for j in range(i, len(sizes))])
        for i in range(len(sizes))
    }
    lengths = (n * (n - 1) // 2 + n * sum(sizes[i + 1 :]) for i, n in enumerate(sizes))
    return layer, (tuple(lengths),)


def _band(item: int, *tiles: Tile) -> NDArray[Any]:
    """What lies above the diagonal in a row of tiles that starts on it."""
    band = np.hstack([tile[item] for tile in tiles])
    above: NDArray[Any] = band[~np.tri(*band.shape, dtype=np.bool_)]
    return above
