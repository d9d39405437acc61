"""Hierarchical clustering."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukern._distance.metrics import canonical_name
from gpukern._distance.problem import Problem
from gpukern._inputs.extras import from_extra
from gpukern._runtime.call import Progress
from gpukern._trees import searched, stored
from gpukern._trees.sources import Condensed, Observations, Source, is_condensed

_SCIPY_METHODS = ("centroid", "median")
_EUCLIDEAN_METHODS = ("ward", *_SCIPY_METHODS)
_LEAST_WARD_HEIGHT = 1e-140


def linkage(
    y: Any,
    method: str = "single",
    metric: str | Callable[..., Any] = "euclidean",
    optimal_ordering: bool = False,
    *,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    progress: Progress = None,
    device: str | None = None,
    stream: Any = None,
    **keywords: Any,
) -> NDArray[np.float64]:
    """The tree of a hierarchical clustering, as `scipy.cluster.hierarchy.linkage` gives it.

    Parameters
    ----------
    y : array of shape (n * (n - 1) / 2,) or (n, features)
        Condensed distances, on any device, or any observations that `pdist` takes. Not changed.
    method : {"single", "complete", "average", "weighted", "ward", "centroid", "median"}
        The last three need Euclidean distances. The last two are left to SciPy. Of observations,
        single and ward take memory that grows with the rows; the others store all distances.
    metric : str or callable
        As for `pdist`. Condensed distances ignore it.
    optimal_ordering : bool
        Have SciPy turn the branches so that neighbouring leaves are close, which is slow.
    dtype : floating dtype, optional
        The type of the distances, and so their accuracy. The default is that of `pdist`.
    columns, missing, rescale, progress, device, stream, **keywords
        As for `pdist`.

    Returns
    -------
    tree : float64 NumPy array of shape (n - 1, 4)
        Row i makes cluster n + i: its two parts, their distance, and its number of rows.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.linkage([[0], [1], [5]], "average")
    array([[0. , 1. , 1. , 2. ],
           [2. , 3. , 4.5, 3. ]])
    """
    if method not in (methods := (*stored.METHODS, *_SCIPY_METHODS)):
        raise ValueError(f"Invalid method: {method}. The methods are {', '.join(methods)}")
    if method in _SCIPY_METHODS or optimal_ordering:
        user = "optimal_ordering" if optimal_ordering else f"{method} linkage"
        hierarchy = from_extra("scipy.cluster.hierarchy", "scipy", user)

    with stored.Stages(progress) as stages:
        source: Source
        if is_condensed(y):
            if columns or missing is not None or not rescale or keywords:
                raise TypeError(
                    "y holds distances already, so it takes no "
                    + ", ".join(keywords or ["columns, missing or rescale"])
                )
            source = Condensed(y, dtype, device, stream)
        else:
            _check_metric(method, metric)
            options = columns, missing, rescale, stages.distances, device, stream
            source = Observations(Problem({"y": y}, metric, keywords, *options), dtype)

        if method in _SCIPY_METHODS:
            distances = stored.on_host(source)
            tree = hierarchy.linkage(distances, method)
        else:
            # A Python metric writes only to the host, and SciPy reads only there.
            if optimal_ordering or (callable(metric) and isinstance(source, Observations)):
                distances = stored.on_host(source)
                source = Condensed(distances, source.dtype, device, stream)
            tree = _merge(source, method, stages, device, stream)
            # Unless all rows are equal, such heights come from squares that have underflowed.
            tiny = method == "ward" and not is_condensed(y) and tree[-1, 2] < _LEAST_WARD_HEIGHT
            if tiny and _merge(source, "single", stored.Stages(False), device, stream)[-1, 2] > 0:
                raise ValueError(
                    "ward linkage squares distances, and these are too small for float64 to hold "
                    "their squares: multiply the rows by a large number"
                )
        if optimal_ordering:
            tree = hierarchy.optimal_leaf_ordering(tree, distances)
    return np.asarray(tree)


def _merge(
    source: Source, method: str, stages: stored.Stages, device: str | None, stream: Any
) -> NDArray[np.float64]:
    if isinstance(source, Observations) and searched.suits(source, method):
        return searched.linkage(source, method, stages, device)
    return stored.linkage(source, method, stages, device, stream)


def _check_metric(method: str, metric: Any) -> None:
    if method in _EUCLIDEAN_METHODS and (callable(metric) or canonical_name(metric) != "euclidean"):
        raise ValueError(
            f"method={method!r} requires the distance metric to be Euclidean, not {metric!r}. To "
            "treat other distances as if they were, pass the result of pdist"
        )
