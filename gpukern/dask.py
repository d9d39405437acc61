"""Pairwise distances as lazy Dask arrays, for jobs beyond one GPU or one machine.

A task computes one tile, a chunk of rows against a chunk of rows, with the ordinary functions on
whichever device its worker has. Where features are chunked too, it computes a tile's unfinished
sums over one chunk; these are combined in a tree and finished once.
"""

# mypy: allow-untyped-calls
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial, reduce
from operator import itemgetter
from typing import Any

import dask.array as da
import numpy as np
from dask import config
from dask.base import is_dask_collection, tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.utils import parse_bytes
from numpy.typing import DTypeLike, NDArray

import gpukern
from gpukern._config import parse_device
from gpukern._distance.matrix import frame_values, is_frame
from gpukern._distance.metrics import canonical_name, estimated_keyword

__all__ = ["cdist", "pdist"]

_Metric = str | Callable[..., Any]
_Tile = tuple[NDArray[Any], ...]  # Distances, and perhaps the counts of shared features.
_Graph = dict[Any, tuple[Any, ...]]

_MAX_TILE_ROWS = 4096
_FAN_IN = 4
_POWERS = {"cityblock": 1, "sqeuclidean": 2, "euclidean": 2, "seuclidean": 2}


def pdist(
    X: Any,
    metric: _Metric = "euclidean",
    *,
    square: bool = False,
    return_counts: bool = False,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    device: str | None = None,
    **keywords: Any,
) -> Any:
    """`gpukern.pdist` of a Dask array chunked along either or both axes, as a lazy Dask array.

    Only one triangle is computed. A condensed result has a chunk for each chunk of rows, and a
    square one a chunk for each tile. `device` names a device of the worker that runs each task.

    Examples
    --------
    >>> import dask.array as da
    >>> import gpukern.dask
    >>> X = da.arange(12).reshape(3, 4).rechunk(2)
    >>> gpukern.dask.pdist(X, "cityblock").compute()
    array([16., 32., 16.])
    """
    options = {"dtype": dtype, "missing": missing, "rescale": rescale, "device": device}
    tiles = _Tiles([_samples(X, "X", columns)], metric, return_counts, options, keywords)
    return tiles.gather(_matrix if square else _condensed)


def cdist(
    XA: Any,
    XB: Any,
    metric: _Metric = "euclidean",
    *,
    return_counts: bool = False,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    device: str | None = None,
    **keywords: Any,
) -> Any:
    """`gpukern.cdist` of Dask arrays chunked along either or both axes, as a lazy Dask array."""
    inputs = [_samples(XA, "XA", columns), _samples(XB, "XB", columns)]
    options = {"dtype": dtype, "missing": missing, "rescale": rescale, "device": device}
    return _Tiles(inputs, metric, return_counts, options, keywords).gather(_matrix)


def _samples(X: Any, name: str, columns: bool) -> Any:
    if is_frame(X) and not is_dask_collection(X):
        X = frame_values(X, name)
    X = X if isinstance(X, da.Array) or np.ma.isMaskedArray(X) else da.asarray(X)
    if X.ndim != 2:
        raise ValueError(f"{name} must be 2-D, not of shape {X.shape}")
    if np.isnan(X.shape).any():
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes()")
    return da.asanyarray(X.T if columns else X)


def _distances(
    metric: _Metric, options: dict[str, Any], names: list[str], *arrays: NDArray[Any]
) -> _Tile:
    """One tile. `arrays` holds the values of the keywords `names`, then one chunk or two."""
    options = {**options, **dict(zip(names, arrays, strict=False)), "progress": False}
    chunks = arrays[len(names) :]
    if len(chunks) == 1:
        result = gpukern.pdist(chunks[0], metric, square=True, **options)
    else:
        result = gpukern.cdist(chunks[0], chunks[1], metric, **options)
    results = result if isinstance(result, tuple) else (result,)
    # The square of a chunk without rows is not empty, but a single zero.
    return tuple(x[: len(chunks[0]), : len(chunks[-1])] for x in results)


@dataclass(frozen=True)
class _Parts:
    """How a metric is put together from chunks of features: as a sum of powers, or a maximum."""

    metric: str
    power: float
    features: int
    rescale: bool
    dtype: np.dtype[Any]

    def compute(self, options: dict[str, Any], names: list[str], *arrays: NDArray[Any]) -> _Tile:
        """The sums, and the counts: one number, if they are unwanted and nothing is missing."""
        metric = "sqeuclidean" if self.metric == "euclidean" else self.metric
        scaled = self.rescale and (
            options["missing"] is not None or any(map(np.ma.is_masked, arrays))
        )
        if scaled and "w" in names:
            raise ValueError("a chunk is masked, but not its Dask array: pass it a masked `meta`")
        counted = options["return_counts"] or scaled or metric == "hamming"
        options = {**options, "dtype": np.float64, "rescale": False, "return_counts": counted}
        sums, *counts = _distances(metric, options, names, *arrays)
        shared = counts[0] if counted else np.array(arrays[-1].shape[1])
        if metric == "hamming":
            sums = np.rint(np.nan_to_num(sums) * shared)
        elif metric in ("minkowski", "seuclidean") and self.power != np.inf:
            sums **= self.power
        return sums, shared

    def combine(self, *parts: _Tile) -> _Tile:
        sums, counts = zip(*parts, strict=True)
        operation = np.fmax if self.power == np.inf else np.add
        return operation.reduce(sums), reduce(np.add, counts)

    def finish(self, diagonal: bool, total: _Tile) -> _Tile:
        sums, counts = total
        with np.errstate(invalid="ignore", divide="ignore"):
            if self.metric == "hamming":
                sums = sums / counts
            elif self.rescale and counts.ndim:
                sums = sums * (self.features / counts)
        if self.metric != "sqeuclidean" and self.power != np.inf:
            sums = sums ** (1 / self.power)
        distances = sums.astype(self.dtype)
        if diagonal:
            np.fill_diagonal(distances, 0)
        return distances, counts


class _Tiles:
    """The graph whose key (name, i, j) is a finished tile; if symmetric, only for i <= j."""

    def __init__(
        self,
        inputs: list[Any],
        metric: _Metric,
        return_counts: bool,
        options: dict[str, Any],
        keywords: dict[str, Any],
    ) -> None:
        metric = metric if callable(metric) else canonical_name(metric)
        self.name = "distance-tile-" + tokenize(inputs, metric, return_counts, options, keywords)
        same = inputs[0].name == inputs[-1].name
        self.symmetric = len(inputs) == 1 or (same and not callable(metric))
        arrays = _array_keywords(inputs, metric, keywords)
        options = options | {name: value for name, value in keywords.items() if name not in arrays}
        self.dtypes = _check(inputs, metric, options | {"return_counts": return_counts}, arrays)

        gaps = options["missing"] is not None or any(np.ma.isMA(X._meta) for X in inputs)
        power = _power(metric, options.get("p", 2), weighted="w" in arrays, gaps=gaps)
        inputs = _aligned(inputs, split=power is not None)
        self.chunks = inputs[0].chunks[0], inputs[-1].chunks[0]
        features = inputs[0].chunks[1]
        arrays = {
            name: da.asarray(value).rechunk((features,) * np.ndim(value))
            for name, value in arrays.items()
        }
        self.dependencies = [*inputs, *arrays.values()]

        parts = None
        options["return_counts"] = return_counts
        compute: Callable[..., _Tile] = partial(_distances, metric)
        if power is not None and len(features) > 1:
            rescale = options["rescale"] and power != np.inf
            parts = _Parts(str(metric), power, sum(features), rescale, self.dtypes[0])
            compute = parts.compute
        compute = partial(compute, options, list(arrays))

        self.graph: _Graph = {}
        for i, j in self.places():
            diagonal = len(inputs) == 1 and i == j
            rows = [(inputs[0].name, i), (inputs[-1].name, j)][: 1 if diagonal else 2]
            tasks = [
                (
                    compute,
                    *[(a.name, *[k] * a.ndim) for a in arrays.values()],
                    *[(*r, k) for r in rows],
                )
                for k in range(len(features))
            ]
            if parts:
                tasks = [(partial(parts.finish, diagonal), self.tree(parts, tasks, i, j))]
            self.graph[self.name, i, j] = tasks[0]

    def places(self) -> list[tuple[int, int]]:
        every = itertools.product(*(range(len(sizes)) for sizes in self.chunks))
        return [(i, j) for i, j in every if i <= j or not self.symmetric]

    def tree(self, parts: _Parts, tasks: list[Any], *place: int) -> tuple[Any, ...]:
        """Adds the tasks and their combination to the graph, and gives the key of the total."""
        for level in itertools.count():
            keys = [(f"part-{self.name}", level, *place, k) for k in range(len(tasks))]
            self.graph.update(zip(keys, tasks, strict=True))
            if len(keys) == 1:
                break
            tasks = [(parts.combine, *keys[k : k + _FAN_IN]) for k in range(0, len(keys), _FAN_IN)]
        return keys[0]

    def gather(self, layout: Callable[["_Tiles", str, int], tuple[_Graph, Any]]) -> Any:
        """The distances as a Dask array, with the counts if they were asked for."""
        results = []
        for item, dtype in enumerate(self.dtypes):
            name = f"{('distances', 'counts')[item]}-{tokenize(self.name, layout)}"
            layer, chunks = layout(self, name, item)
            graph = HighLevelGraph.from_collections(name, self.graph | layer, self.dependencies)
            results.append(da.Array(graph, name, chunks, meta=np.empty((0,) * len(chunks), dtype)))
        return tuple(results) if len(results) > 1 else results[0]


def _array_keywords(inputs: list[Any], metric: _Metric, keywords: dict[str, Any]) -> dict[str, Any]:
    """w, V and VI, which are cut with the features. Estimates come from all rows, lazily."""
    needed = estimated_keyword(metric)
    if needed and keywords.get(needed) is None:
        rows = da.concatenate(inputs).astype(np.float64)
        if needed == "VI" and rows.shape[0] <= rows.shape[1]:
            raise ValueError(f"estimating VI needs more rows than columns, not {rows.shape}")
        rows = rows - rows[:1]  # Keeps an offset out of the chunks' means.
        if needed == "V":
            return {"V": rows.var(axis=0, ddof=1)}
        covariance = da.atleast_2d(da.cov(rows, rowvar=False)).rechunk(-1)
        return {"VI": covariance.map_blocks(np.linalg.inv, meta=np.empty((0, 0))).T}
    names = () if callable(metric) else ("w", "V", "VI")
    return {name: keywords[name] for name in names if keywords.get(name) is not None}


def _check(
    inputs: list[Any], metric: _Metric, options: dict[str, Any], arrays: dict[str, Any]
) -> list[np.dtype[Any]]:
    """Refuses wrong arguments now, by a call on no rows, and gives the results' dtypes."""
    parse_device(options["device"])
    for name in options.keys() & {"out", "stream", "progress"}:
        raise TypeError(f"a lazy result takes no {name}")
    known = [np.ones(a.shape) if isinstance(a, da.Array) else a for a in arrays.values()]
    empty = [np.empty_like(X._meta, shape=(0, X.shape[1])) for X in (inputs[0], inputs[-1])]
    tile = _distances(metric, options | {"device": "cpu"}, list(arrays), *known, *empty)
    return [result.dtype for result in tile]


def _power(metric: _Metric, p: float, weighted: bool, gaps: bool) -> float | None:
    """The power whose sums add up across chunks of features, if there is one."""
    if callable(metric) or (weighted and (gaps or metric == "hamming")):
        return None  # A pair's shared weight is not among the results.
    if metric == "minkowski":
        return float(p) if p >= 1 else None
    return {**_POWERS, "hamming": 1, "chebyshev": np.inf}.get(metric)


def _aligned(inputs: list[Any], split: bool) -> list[Any]:
    """Gives the inputs the same chunks of features, and few enough rows for a tile to fit."""
    features = max((X.chunks[1] for X in inputs), key=len) if split else (inputs[0].shape[1],)
    limit = parse_bytes(config.get("array.chunk-size"))
    result = []
    for X in inputs:
        rows = _MAX_TILE_ROWS
        if max(features) > X.chunksize[1]:
            rows = max(1, min(rows, limit // (max(features) * X.itemsize)))
        result.append(X.rechunk((rows if X.chunksize[0] > rows else X.chunks[0], features)))
    return result


def _matrix(tiles: _Tiles, name: str, item: int) -> tuple[_Graph, Any]:
    layer: _Graph = {}
    for i, j in tiles.places():
        layer[name, i, j] = (itemgetter(item), (tiles.name, i, j))
        if tiles.symmetric and i != j:
            layer[name, j, i] = (np.transpose, (name, i, j))
    return layer, tiles.chunks


def _condensed(tiles: _Tiles, name: str, item: int) -> tuple[_Graph, Any]:
    sizes = tiles.chunks[0]
    layer: _Graph = {
        (name, i): (partial(_band, item), *[(tiles.name, i, j) for j in range(i, len(sizes))])
        for i in range(len(sizes))
    }
    lengths = (n * (n - 1) // 2 + n * sum(sizes[i + 1 :]) for i, n in enumerate(sizes))
    return layer, (tuple(lengths),)


def _band(item: int, *tiles: _Tile) -> NDArray[Any]:
    """What lies above the diagonal in a row of tiles that starts on it."""
    band = np.hstack([tile[item] for tile in tiles])
    above: NDArray[Any] = band[~np.tri(*band.shape, dtype=np.bool_)]
    return above
