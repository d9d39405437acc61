"""scikit-learn's metrics in gpukern's terms, wherever its names, keywords or values differ."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern._distance import cdist
from gpukern._distance.metrics import canonical_name
from gpukern._inputs.kinds import is_scipy_sparse
from gpukern._runtime.device_array import as_numpy

_NAMES = {"infinity": "chebyshev", "p": "minkowski", "sokalmichener": "rogerstanimoto"}

# A blank sample is all zeros, or for correlation constant, so that these metrics divide by zero.
# scikit-learn puts it at 0 from itself, and at these distances from another blank and from the
# rest. Where they are NaN, gpukern's result stands.
_FROM_BLANK = {
    "braycurtis": (0, np.nan),
    "correlation": (np.nan, np.nan),
    "cosine": (1, 1),
    "dice": (np.nan, np.nan),
    "sokalsneath": (np.nan, np.nan),
}


def translate(metric: Any, keywords: dict[str, Any]) -> tuple[Any, dict[str, Any]]:
    """The metric and keywords for gpukern's functions. gpukern's own pass through."""
    keywords = dict(keywords)
    if metric == "pyfunc":
        if not callable(metric := keywords.pop("func", None)):
            raise ValueError("the metric 'pyfunc' needs a function, as metric_params={'func': f}")
    elif metric == "nan_euclidean":
        keywords.pop("copy", None)
        if "missing_values" in keywords:
            keywords["missing"] = keywords.pop("missing_values")
        if keywords.pop("squared", False):
            metric, keywords = "sqeuclidean", {"missing": np.nan} | keywords
    elif metric in ("euclidean", "l2"):
        for shortcut in ("X_norm_squared", "Y_norm_squared"):
            keywords.pop(shortcut, None)
        metric = "sqeuclidean" if keywords.pop("squared", False) else metric
    elif metric == "mahalanobis" and keywords.get("V") is not None:
        covariance = keywords.pop("V")
        if keywords.get("VI") is None:
            keywords["VI"] = np.linalg.inv(covariance)
    return (metric if callable(metric) else _NAMES.get(metric, metric)), keywords


def recode(
    arrays: list[Any], metric: Any, keywords: dict[str, Any]
) -> tuple[list[Any], dict[str, Any]]:
    """Samples on which SciPy's formula gives scikit-learn's value. Any copy is on the host."""
    name = None if callable(metric) else canonical_name(metric)
    if name == "dice":  # SciPy multiplies values, where scikit-learn takes them as booleans.
        return list(map(_as_booleans, arrays)), keywords
    if name == "braycurtis" and any(_has_negatives(X, keywords) for X in arrays):
        # SciPy divides by the sum of |x + y|, and scikit-learn by that of |x| + |y|. They agree
        # once the positive and the negative part of each feature are features of their own.
        signed = (as_numpy(X, "X").astype(np.float64) for X in arrays)
        arrays = [np.hstack([X, -X]).clip(0) for X in signed]
        if keywords.get("w") is not None:
            keywords = keywords | {"w": np.tile(as_numpy(keywords["w"], "w"), 2)}
    return arrays, keywords


def find_blank_samples(X: Any, metric: Any, keywords: dict[str, Any]) -> Any:
    """A boolean for each sample, or None if the metric has no convention for them."""
    if callable(metric) or (name := canonical_name(metric)) not in _FROM_BLANK:
        return None
    if name == "correlation":  # Measuring against a fixed row works wherever `X` lives.
        return np.isnan(_measure(X, np.linspace(0, 1, X.shape[1]), name, keywords))
    return _measure(X, np.zeros(X.shape[1]), "chebyshev", keywords) == 0


def mend_neighbours(
    found: tuple[Any, Any],
    metric: str,
    blank_rows: NDArray[np.bool_],
    queries: NDArray[np.bool_] | None,
    k: int | None = None,
    radius: Any = np.inf,
) -> None:
    """Puts blank samples where scikit-learn has them, in each query's distances and indices.

    `queries` says which of those are blank. It is `blank_rows` itself if they are the same samples.
    """
    (distances, indices), (to_blank, to_rest) = found, _FROM_BLANK[canonical_name(metric)]
    blank_queries = blank_rows if queries is None else queries
    if not (blank_rows.any() or blank_queries.any()):
        return
    own, radii = blank_queries is blank_rows, np.broadcast_to(radius, len(indices))
    for blank, to_blanks, to_others in [(True, to_blank, to_rest), (False, to_rest, np.nan)]:
        values = np.where(blank_rows, to_blanks, to_others)
        added = np.flatnonzero(values <= radii.max(initial=0))[: k and k + 1]
        for i in np.flatnonzero(blank_queries == blank) if blank or added.size else ():
            if k and not blank and distances[i][-1] <= to_blanks:
                continue
            itself = np.arange(i, i + (blank and own))
            near = np.concatenate([np.zeros(len(itself)), values[added], distances[i]])
            rivals = np.concatenate([itself, added, indices[i]])
            firsts = np.sort(np.unique(rivals, return_index=True)[1])
            firsts = firsts[rivals[firsts] != i] if queries is None else firsts
            firsts = firsts[(firsts >= len(itself) + len(added)) | (near[firsts] <= radii[i])]
            order = firsts[np.argsort(near[firsts], kind="stable")[:k]]
            distances[i], indices[i] = near[order].astype(distances[i].dtype), rivals[order]


def mend_cosines(distances: NDArray[Any], arrays: list[Any], keywords: dict[str, Any]) -> None:
    """The same for a matrix of cosine distances, among one array or between two."""
    blanks = [find_blank_samples(X, "cosine", keywords) for X in arrays]
    distances[blanks[0]] = distances[:, blanks[-1]] = 1
    if len(arrays) == 1:
        np.fill_diagonal(distances, 0)


def _has_negatives(X: Any, keywords: dict[str, Any]) -> bool:
    if isinstance(X, np.ndarray):
        return bool((X < 0).any())
    # jensenshannon is infinite for a row with a negative value, and otherwise only for a blank.
    where = keywords | {"w": None}
    infinite = np.isinf(_measure(X, np.ones(X.shape[1]), "jensenshannon", where))
    return bool((infinite & ~find_blank_samples(X, "braycurtis", where)).any())


def _measure(X: Any, row: NDArray[Any], metric: str, keywords: dict[str, Any]) -> NDArray[Any]:
    options: dict[str, Any] = {"out": np.empty((X.shape[0], 1)), "dtype": None, "progress": False}
    return np.ravel(cdist(X, [row], metric, **keywords | options))


def _as_booleans(X: Any) -> Any:
    if "bool" in str(getattr(X, "dtype", "")):
        return X
    # SciPy's comparison sorts the indices of its operand.
    return (X.tocsr(copy=True) if is_scipy_sparse(X) else as_numpy(X, "X")) != 0
