"""scikit-learn's silhouettes, from sums of distances that are reduced where they lie."""

from numbers import Integral
from typing import Any

import numpy as np
from sklearn import metrics, utils

import gpukern
from gpukern._distance.matrix import to_matrix
from gpukern._distance.metrics import canonical_name
from gpukern._distance.missing import choose_code
from gpukern._distance.problem import Problem
from gpukern._distance.result import result_dtype, working_dtype
from gpukern._inputs.kinds import Kind, kind_of
from gpukern._runtime.call import Call
from gpukern._sums import number_groups
from gpukern.sklearn._pairwise import is_left_to_sklearn, translate

_DEFAULTS = {"missing": None, "rescale": True, "progress": False, "device": None, "stream": None}
_BLOCK_VALUES = 1 << 24  # Of a store that is sampled.


def silhouette_samples(X: Any, labels: Any, *, metric: Any = "euclidean", **kwds: Any) -> Any:
    """Each sample's silhouette coefficient, as a NumPy array.

    Replaces `sklearn.metrics.silhouette_samples`, which still serves "precomputed", "haversine" and
    functions. `X`, the metric and `kwds` may also be any of `gpukern.distance_sums`'s.

    Examples
    --------
    >>> from gpukern.sklearn import silhouette_samples
    >>> silhouette_samples([[0], [1], [5]], [0, 0, 1])
    array([0.8 , 0.75, 0.  ])
    """
    if is_left_to_sklearn(metric):
        return metrics.silhouette_samples(X, labels, metric=metric, **kwds)
    return _silhouettes(*_prepare(X, labels, metric, kwds))


def silhouette_score(
    X: Any,
    labels: Any,
    *,
    metric: Any = "euclidean",
    sample_size: int | None = None,
    random_state: Any = None,
    **kwds: Any,
) -> float:
    """The mean of `silhouette_samples`: of all samples, or among `sample_size` drawn at random."""
    if is_left_to_sklearn(metric):
        kwds |= {"sample_size": sample_size, "random_state": random_state}
        return float(metrics.silhouette_score(X, labels, metric=metric, **kwds))
    X, codes, metric, keywords = _prepare(X, labels, metric, kwds)
    if sample_size is not None:
        utils.check_scalar(sample_size, "sample_size", Integral, min_val=1)
        rows = np.sort(utils.check_random_state(random_state).permutation(len(codes))[:sample_size])
        X, codes = _take(X, rows, keywords), codes[rows]
    return float(_silhouettes(X, codes, metric, keywords).mean())


def _prepare(X: Any, labels: Any, metric: str, kwds: dict[str, Any]) -> tuple[Any, Any, str, Any]:
    kwds = {name: kwds[name] for name in kwds.keys() - {"n_jobs", "working_memory"}}
    (X,), metric, keywords = translate({"X": X}, metric, kwds)
    labels = utils.column_or_1d(labels, warn=True) if np.ndim(labels) == 2 else labels
    utils.check_consistent_length(X, labels)
    return X, number_groups(labels, X, X.shape[0], False)[0], metric, keywords


def _take(X: Any, rows: Any, keywords: dict[str, Any]) -> Any:
    """Some rows, in ascending order."""
    if kind_of(X) is Kind.GENOTYPES:
        return gpukern.genotypes(X, samples=rows)
    if kind_of(X) in (Kind.HOST, Kind.SPARSE):
        return X[rows]
    matrix = to_matrix(Call((X,), None, None), X, "X", False, keywords.get("missing"))
    step = _BLOCK_VALUES // max(X.shape[1], 1) + 1
    parts = []
    for start in np.unique(rows - rows % step).tolist():
        block = matrix.block(slice(start, start + step), slice(None), keywords.get("stream"))
        parts.append(block[rows[rows - rows % step == start] - start])
    return np.concatenate(parts)


def _silhouettes(X: Any, codes: Any, metric: str, keywords: dict[str, Any]) -> Any:
    codes, sizes = number_groups(codes, X, len(codes), False)
    if not 1 < len(sizes) < len(codes):
        raise ValueError(
            f"Number of labels is {len(sizes)}. Valid values are 2 to n_samples - 1 (inclusive)"
        )
    options = {name: keywords.pop(name, default) for name, default in _DEFAULTS.items()}
    dtype = keywords.pop("dtype", None)
    problem = Problem({"X": X}, metric, keywords, False, **options)
    dtype = result_dtype(problem.call, problem.matrices, dtype)
    missing = choose_code(options["missing"], metric, [X])
    if type(X) is not np.ndarray or missing is not None:
        _check_samples(X, options | {"missing": missing, "progress": False})
    found = np.empty((len(codes), 2), working_dtype(dtype))
    # By cosine, scikit-learn has a sample of zeros at 1 from all others.
    problem.sums(found, codes, 1 if canonical_name(metric) == "cosine" else np.nan, 1 / sizes)
    with np.errstate(all="ignore"):
        own, other = found[:, 0] / (sizes[codes] - 1), found[:, 1]
        return np.nan_to_num((other - own) / np.maximum(own, other)).astype(dtype)


def _check_samples(X: Any, options: dict[str, Any]) -> None:
    """Where scikit-learn's checks do not reach. One sample without distances would void all."""
    row = np.full((1, X.shape[1]), options["missing"] == 0, np.int8)
    lengths = np.empty((X.shape[0], 1))
    gpukern.cdist(X, row, "chebyshev", out=lengths, **options)
    if (void := np.flatnonzero(~np.isfinite(lengths))).size:
        raise ValueError(f"sample {void[0]} of X contains NaN or infinity, or only missing values")
