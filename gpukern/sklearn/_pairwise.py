"""scikit-learn's `pairwise_distances`, which is SciPy's for most metrics."""

import warnings
from typing import Any

import numpy as np
from sklearn import metrics
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import check_array

import gpukern
from gpukern._distance.metrics import METRICS, canonical_name, to_estimate
from gpukern._inputs import labels
from gpukern._inputs.convert import convert
from gpukern._inputs.kinds import Kind, kind_of
from gpukern._inputs.numbers import to_real
from gpukern._runtime.device_array import as_numpy, widened
from gpukern.sklearn import _conventions as conventions

_KEEP_FLOAT32 = ("cosine", "euclidean", "l2", "nan_euclidean")  # The others give float64.


def pairwise_distances(
    X: Any,
    Y: Any = None,
    metric: Any = "euclidean",
    *,
    n_jobs: int | None = None,
    ensure_all_finite: bool | str = True,
    **kwds: Any,
) -> Any:
    """The distances from each row of `X` to each row of `Y`, or of `X`, as a NumPy array.

    Replaces `sklearn.metrics.pairwise_distances`, which still serves "precomputed", "haversine"
    and functions. `n_jobs` matters only to those. The inputs, the metric and `kwds` may also be any
    of `gpukern.cdist`'s, such as `device`.

    Examples
    --------
    >>> from gpukern.sklearn import pairwise_distances
    >>> pairwise_distances([[0, 0], [3, 4]], [[6, 8]], "cosine")
    array([[1.],
           [0.]])
    """
    if is_left_to_sklearn(metric):
        options = {"n_jobs": n_jobs, "ensure_all_finite": ensure_all_finite}
        return metrics.pairwise_distances(X, Y, metric, **options, **kwds)
    for keyword in kwds.keys() & {"columns", "return_counts", "square"}:
        raise TypeError(f"pairwise_distances takes no {keyword}: use gpukern.cdist or pdist")
    given = {"X": X} if Y is None or Y is X else {"X": X, "Y": Y}
    arrays, ours, keywords = translate(given, metric, kwds, ensure_all_finite)
    name = canonical_name(ours)
    # By these two, a row's distance from itself need not be 0.
    if len(arrays) == 2 or metric == "nan_euclidean" or name == "negative_dot":
        result = gpukern.cdist(arrays[0], arrays[-1], ours, **keywords)
    else:
        result = gpukern.pdist(arrays[0], ours, square=True, **keywords)
    distances = as_numpy(result, "the result")
    if name == "cosine":
        conventions.mend_cosines(distances, arrays, keywords)
    return distances


def is_left_to_sklearn(metric: Any) -> bool:
    return callable(metric) or metric in ("precomputed", "haversine")


def translate(
    given: dict[str, Any], metric: str, kwds: dict[str, Any], ensure_all_finite: bool | str = True
) -> tuple[list[Any], str, dict[str, Any]]:
    """The checked inputs, the metric and the keywords that give scikit-learn's distances."""
    ours, keywords = conventions.translate(metric, {"progress": False} | kwds)
    name = canonical_name(ours)
    if len(given) == 2 and (needed := to_estimate(name, keywords)):
        raise ValueError(
            f"The '{needed}' parameter is required for the {name} metric when Y is passed."
        )
    labels.check_features(given, keywords, columns=False)
    missing = keywords.get("missing", np.nan if metric == "nan_euclidean" else None)
    finite = "allow-nan" if ensure_all_finite and missing != missing else ensure_all_finite
    arrays = [_checked(given[side], side, finite, metric == "nan_euclidean") for side in given]

    dtypes = {str(getattr(array, "dtype", "")).removeprefix("torch.") for array in arrays}
    if "out" not in keywords:
        keywords.setdefault(
            "dtype", "f4" if metric in _KEEP_FLOAT32 and dtypes == {"float32"} else "f8"
        )
    if METRICS[name].boolean or name == "jaccard":
        if dtypes != {"bool"}:
            message = f"Data was converted to boolean for metric {metric}"
            warnings.warn(message, DataConversionWarning, stacklevel=3)
        arrays, _ = conventions.recode(arrays, name, keywords)
    return arrays, ours, keywords


def _checked(X: Any, name: str, finite: bool | str, as_floats: bool) -> Any:
    """scikit-learn's checks, unless they would read a store, refuse a GPU array or drop a mask."""
    if (kind := kind_of(X)) in (Kind.HOST, Kind.FRAME):
        X = to_real(convert(X, name, real=True, masks=True), name)
    if kind not in (Kind.HOST, Kind.FRAME, Kind.SPARSE) or np.ma.isMaskedArray(X):
        return X
    return check_array(
        X if kind is Kind.SPARSE else widened(X),
        accept_sparse=("csr", "csc"),
        dtype=(np.float64, np.float32) if as_floats else None,
        ensure_all_finite=finite,
    )
