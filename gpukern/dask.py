"""Distances and neighbours as lazy Dask arrays, for jobs beyond one GPU or one machine.

A task computes one tile, a chunk of rows against a chunk of rows, with the ordinary functions on
whichever device its worker has. Where features are chunked too, it computes a tile's unfinished
sums over one chunk; these are combined in a tree and finished once.
"""

from typing import Any, SupportsIndex

from numpy.typing import DTypeLike

from gpukern._dask import graphs, searches, sums
from gpukern._dask.job import AnyMetric, Job, SearchJob
from gpukern._distance.problem import check_k, searched
from gpukern._distance.radius import to_radii
from gpukern._inputs.groups import to_codes
from gpukern._inputs.scalars import integer
from gpukern._sums import number_groups

__all__ = ["cdist", "distance_sums", "kneighbors", "pdist", "radius_neighbors"]


def pdist(
    X: Any,
    metric: AnyMetric = "euclidean",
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
    job = Job({"X": X}, metric, keywords, columns, dtype, missing, rescale, device, return_counts)
    return graphs.distances(job, condensed=not square)


def cdist(
    XA: Any,
    XB: Any,
    metric: AnyMetric = "euclidean",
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
    given = {"XA": XA, "XB": XB}
    job = Job(given, metric, keywords, columns, dtype, missing, rescale, device, return_counts)
    return graphs.distances(job)


def kneighbors(
    X: Any,
    k: SupportsIndex,
    metric: AnyMetric = "euclidean",
    *,
    queries: Any = None,
    groups: Any = None,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    device: str | None = None,
    **keywords: Any,
) -> tuple[Any, Any]:
    """`gpukern.kneighbors` of Dask arrays, as two lazy ones with a chunk for each of the queries'.

    A task searches one chunk of `X` for one chunk of queries, and the results are merged in a tree.
    Compute the two together, with `dask.compute`, or each will repeat the search.

    Examples
    --------
    >>> import dask.array as da
    >>> import gpukern.dask
    >>> X = da.from_array([[0], [1], [5]], chunks=2)
    >>> gpukern.dask.kneighbors(X, 1)[1].compute().ravel()
    array([1, 0, 1])
    """
    k = integer(k, "k")
    given = searched(X, queries)
    job = SearchJob(given, metric, keywords, columns, dtype, missing, rescale, device)
    codes = to_codes(groups, given, job.rows, columns)
    check_k(k, job.rows[1] - (queries is None), codes)
    return searches.nearest(job, k, codes)


def radius_neighbors(
    X: Any,
    radius: Any,
    metric: AnyMetric = "euclidean",
    *,
    queries: Any = None,
    groups: Any = None,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    device: str | None = None,
    **keywords: Any,
) -> tuple[Any, Any, Any]:
    """`gpukern.radius_neighbors` of Dask arrays, as three lazy ones. Compute them together.

    The distances and the indices have a chunk, of unknown size, for each of the queries'.

    Examples
    --------
    >>> import dask, dask.array as da
    >>> import gpukern.dask
    >>> X = da.from_array([[0], [1], [5]], chunks=2)
    >>> dask.compute(*gpukern.dask.radius_neighbors(X, 4))
    (array([1., 1., 4., 4.]), array([1, 0, 2, 1]), array([0, 1, 3, 4]))
    """
    given = searched(X, queries)
    job = SearchJob(given, metric, keywords, columns, dtype, missing, rescale, device)
    radius = to_radii(radius, given, job.rows[0], columns, metric)
    return searches.within(job, radius, to_codes(groups, given, job.rows, columns))


def distance_sums(
    X: Any,
    groups: Any,
    metric: AnyMetric = "euclidean",
    *,
    queries: Any = None,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    device: str | None = None,
    **keywords: Any,
) -> Any:
    """`gpukern.distance_sums` of Dask arrays, as a lazy one with a chunk for each of the queries'.

    `groups` is read at once, since it decides the result's shape.
    """
    given = searched(X, queries)
    job = SearchJob(given, metric, keywords, columns, dtype, missing, rescale, device)
    labels, sizes = number_groups(groups, X, job.rows[1], columns)
    return sums.by_group(job, labels, len(sizes))
