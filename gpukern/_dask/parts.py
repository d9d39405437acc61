"""Distances that are put together from chunks of features.

Each kind of parts can `compute` a tile's sums over one chunk, `combine` the sums of several chunks,
and `finish` the total as distances and counts.
"""

from dataclasses import dataclass
from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import NDArray

import gpukern
from gpukern._dask.job import Job, Tile, compute_tile
from gpukern._distance import metrics

# A sum of powers beyond this size or its inverse is kept as minus its root
# (docs/internals/guard.md).
_WIDEST_SUM = 2.0**900
_WIDEST_VALUE = 2.0**200  # Values and weights within this range give no such sum of squares.


def parts_for(job: Job) -> "PowerParts | KingParts | None":
    """None if the job's tasks need whole rows."""
    metric, options = job.metric, job.options
    if callable(metric):
        return None
    least, dtype = metrics.min_shared(options), job.dtypes[0]
    if metric == "king":
        return KingParts(least, dtype)
    gaps = options["missing"] is not None or any(np.ma.isMA(X._meta) for X in job.inputs)
    entry = metrics.METRICS[metric]
    if "w" in job.arrays and (gaps or entry.mean):
        return None  # These divide by a pair's shared weight, which no task can find out.
    power = float(options.get("p", entry.power))
    if not power >= 1:
        return None
    rescale = options["rescale"] and power != np.inf
    return PowerParts(entry, power, job.inputs[0].shape[1], rescale, least, dtype)


@dataclass(frozen=True)
class PowerParts:
    """For a metric that is a sum of powers, or with an infinite power a maximum."""

    metric: metrics.Entry
    power: float
    features: int
    rescale: bool
    min_shared: int
    dtype: np.dtype[Any]

    def compute(self, options: dict[str, Any], a: Any, b: Any) -> Tile:
        """The sums and the counts. Counts that are unwanted and all the same are one number."""
        arrays = [x for x in (a, b, options.get("w")) if x is not None]
        squares = self.metric.name == "euclidean" and all(map(_is_moderate, arrays))
        metric = "sqeuclidean" if squares else self.metric.name
        gaps = options["missing"] is not None or any(map(np.ma.is_masked, arrays))
        scaled, maximum = self.rescale and gaps, self.power == np.inf
        if scaled and options.get("w") is not None:
            raise ValueError("a chunk is masked, but not its Dask array: pass it a masked `meta`")
        counted = options["return_counts"] or scaled or self.min_shared > 0 or (maximum and gaps)
        unfinished = {"dtype": np.float64, "rescale": False, "min_shared": 0}
        options = {**options, **unfinished, "return_counts": counted}
        sums, *counts = compute_tile(metric, options, a, b)
        shared = counts[0] if counted else np.array(a.shape[1])
        if maximum:
            sums[shared == 0] = 0
        elif self.metric.root and not squares:
            with np.errstate(over="ignore", under="ignore"):
                powers = sums**self.power
            rooted = (sums > 0) & ((powers < 1 / _WIDEST_SUM) | (powers > _WIDEST_SUM))
            sums = np.where(rooted, -sums, powers)
        return sums, shared

    def combine(self, *parts: Tile) -> Tile:
        sums, counts = zip(*parts, strict=True)
        stack = np.array(sums)
        with np.errstate(all="ignore"):
            total = stack.max(axis=0) if self.power == np.inf else stack.sum(axis=0)
            if (rooted := (stack < 0).any(axis=0)).any():
                some = stack[:, rooted]
                roots = np.where(some < 0, -some, some ** (1 / self.power))
                unit = roots.max(axis=0)
                shares = np.where(roots == unit, 1, roots / unit)  # Also if they are infinite.
                total[rooted] = -unit * np.sum(shares**self.power, axis=0) ** (1 / self.power)
        return total, reduce(np.add, counts)

    def finish(self, diagonal: bool, total: Tile) -> Tile:
        sums, counts = total
        units, sums = np.where(sums < 0, -sums, 1), np.where(sums < 0, 1, sums)
        with np.errstate(all="ignore"):
            if self.rescale and self.metric.mean:
                sums = sums / counts
            elif self.rescale and counts.ndim:
                sums = sums * (self.features / counts)
            if self.metric.root and self.power != np.inf:
                sums = units * sums ** (1 / self.power)
            distances = sums.astype(self.dtype)
        if least := max(self.min_shared, self.power == np.inf):  # Nothing has no maximum.
            distances[counts < least] = np.nan
        if diagonal:
            np.fill_diagonal(distances, 0)
        return distances, counts


@dataclass(frozen=True)
class KingParts:
    """Sums the squares, each sample's heterozygous calls at shared variants, and those variants."""

    min_shared: int
    dtype: np.dtype[Any]

    def compute(self, options: dict[str, Any], a: Any, b: Any) -> Tile:
        missing, where = options["missing"], {"device": options["device"], "progress": False}
        for chunk in [a] if b is None else [a, b]:  # Refuses what is no allele count.
            gpukern.cdist(chunk[:1], chunk, "king", missing=missing, **where)
        b = a if b is None else b
        unscaled = {"missing": missing, "rescale": False, "return_counts": True}
        squares, counts = gpukern.cdist(a, b, "sqeuclidean", **unscaled, **where)

        def heterozygous(these: NDArray[Any], others: NDArray[Any]) -> NDArray[Any]:
            # cityblock counts what is in only one of two sets, which gives the size of the overlap.
            ones = _called(these, missing) & (np.asarray(these) == 1)
            called = _called(others, missing)
            apart = gpukern.cdist(ones, called, "cityblock", **where)
            return np.asarray((ones.sum(axis=1)[:, None] + called.sum(axis=1) - apart) / 2)

        of_a = heterozygous(a, b)
        return squares, of_a, (of_a if a is b else heterozygous(b, a)).T, counts

    def combine(self, *parts: Tile) -> Tile:
        return tuple(reduce(np.add, sums) for sums in zip(*parts, strict=True))

    def finish(self, diagonal: bool, total: Tile) -> Tile:
        squares, of_a, of_b, counts = total
        fewer = np.minimum(of_a, of_b)
        defined = (fewer > 0) & (counts >= self.min_shared)
        distances = (squares / (4 * np.where(defined, fewer, np.nan))).astype(self.dtype)
        if diagonal:
            np.fill_diagonal(distances, 0)
            counts = counts - np.diag(counts.diagonal())
        return distances, counts


def _is_moderate(array: NDArray[Any]) -> bool:
    if array.dtype.kind != "f" or array.itemsize < 8:
        return True
    sizes = abs(np.asarray(array))
    return not np.any((sizes > _WIDEST_VALUE) | ((sizes > 0) & (sizes < 1 / _WIDEST_VALUE)))


def _called(chunk: NDArray[Any], missing: Any) -> NDArray[np.bool_]:
    values = np.asarray(chunk)
    called: NDArray[np.bool_] = ~np.ma.getmaskarray(chunk) & ~np.isnan(values)
    return called if missing is None else called & (values != float(missing))
