"""A distance call with its check, as a case to be timed.

`options` are the metric's keywords, with `missing`, `rescale` and `min_shared`. Unless `dtype` says
otherwise, float32 and float16 input asks for a float32 result, and any other for float64.
"""

from functools import partial
from typing import Any

import numpy as np

import gpukern
from benchmarks import errors
from benchmarks.inputs import Array
from benchmarks.places import Place, on_device
from benchmarks.timing import Case


def result_dtype(X: Array, dtype: str | None) -> str:
    return dtype or ("float32" if X.dtype.char in "ef" else "float64")


def pdist(
    X: Array,
    metric: str,
    place: Place = on_device,
    dtype: str | None = None,
    square: bool = False,
    **options: Any,
) -> Case:
    dtype = result_dtype(X, dtype)
    return Case(
        f"{metric}, by {'feature' if X.strides[0] < X.strides[1] else 'sample'}",
        partial(gpukern.pdist, place(X), metric, dtype=dtype, square=square, **options),
        lambda result: errors.of_pdist(result, X, metric, options),
        errors.TOLERANCE[dtype],
    )


def cdist(
    XA: Array,
    XB: Array,
    metric: str,
    place: Place = on_device,
    dtype: str | None = None,
    **options: Any,
) -> Case:
    dtype = result_dtype(XA, dtype)
    return Case(
        f"{metric}, {len(XA):,} by {len(XB):,} x {XA.shape[1]:,} {XA.dtype}",
        partial(gpukern.cdist, place(XA), place(XB), metric, dtype=dtype, **options),
        lambda result: errors.of_cdist(result, XA, XB, metric, options),
        errors.TOLERANCE[dtype],
    )


def kneighbors(
    X: Array,
    k: int,
    metric: str,
    place: Place = on_device,
    dtype: str | None = None,
    queries: Array | None = None,
    **options: Any,
) -> Case:
    dtype, placed = result_dtype(X, dtype), None if queries is None else place(queries)
    return Case(
        f"{metric}, k = {k:,}, {dtype}",
        partial(gpukern.kneighbors, place(X), k, metric, queries=placed, dtype=dtype, **options),
        lambda result: errors.of_kneighbors(result, X, queries, metric, options),
        errors.TOLERANCE[dtype],
    )


def in_index(X: Array, queries: Array, metric: str, device: str | None = None) -> Case:
    """The 10 nearest, for NumPy queries. Booleans are packed beforehand, as `bits`."""
    rows, asked = (
        gpukern.bits(np.packbits(x, axis=1), x.shape[1]) if x.dtype == bool else x
        for x in (X, queries)
    )
    return Case(
        f"{metric}, {len(queries):,} in {len(X):,} x {X.shape[1]:,} {X.dtype}",
        partial(gpukern.Index(rows, metric, device=device).kneighbors, 10, queries=asked),
        lambda result: errors.of_kneighbors(result, X, queries, metric, {}),
        errors.TOLERANCE["float64"],
    )


def radius_neighbors(
    X: Array,
    neighbours: int,
    metric: str,
    place: Place = on_device,
    dtype: str | None = None,
    queries: Array | None = None,
    **options: Any,
) -> Case:
    """With a radius that gives the queries about so many neighbours each, on average."""
    dtype, placed = result_dtype(X, dtype), None if queries is None else place(queries)
    _, (exact, _) = errors.sampled_distances(X, queries, metric, options, 30)
    ranked = np.sort(np.append(exact[np.isfinite(exact)], 0))
    radius = max(float(ranked[min(neighbours * len(exact), len(ranked) - 1)]), 0)
    search = partial(gpukern.radius_neighbors, place(X), radius, metric, queries=placed)
    return Case(
        f"{metric}, about {neighbours:,} each, {dtype}",
        partial(search, dtype=dtype, **options),
        lambda result: errors.of_radius(result, X, radius, queries, metric, options),
        errors.TOLERANCE[dtype],
    )
