"""SciPy's metric names and keywords, checked and put in the native code's terms."""

import math
import numbers
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern._device_array import as_operand
from gpukern._distance.matrix import Matrix, to_float64

Vector = NDArray[np.float64]

# Each metric's keywords, and its aliases.
_METRICS = {
    "braycurtis": ("w", ""),
    "canberra": ("w", ""),
    "chebyshev": ("w", "chebychev cheby cheb ch"),
    "cityblock": ("w", "cblock cb c manhattan l1"),
    "correlation": ("w", "co"),
    "cosine": ("w", "cos"),
    "dice": ("w", ""),
    "euclidean": ("w", "euclid eu e l2"),
    "hamming": ("w", "matching hamm ha h"),
    "jaccard": ("w", "jacc ja j"),
    "jensenshannon": ("", "js"),
    "mahalanobis": ("VI", "mahal mah"),
    "minkowski": ("p w", "mi m pnorm"),
    "rogerstanimoto": ("w", ""),
    "russellrao": ("w", ""),
    "seuclidean": ("V", "se s"),
    "sokalsneath": ("w", ""),
    "sqeuclidean": ("w", "sqeuclid sqe"),
    "yule": ("w", ""),
}
NAMES = {
    alias: name
    for name, (_, aliases) in _METRICS.items()
    for alias in (name, f"test_{name}", *aliases.split())
}
SKIPPING = ("cityblock", "sqeuclidean", "euclidean", "minkowski", "chebyshev", "hamming")
_POWERS = {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev", -math.inf: "chebyshev"}


class Metric(NamedTuple):
    """In the order of fields that csrc/python/distance.c parses."""

    name: str
    weights: Vector | None = None
    projection: Vector | None = None
    p: float = 2.0
    sentinel: float | None = None
    rescale: bool = True


def canonical_name(metric: object) -> str:
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a string or a function, not {type(metric).__name__}")
    name = NAMES.get(metric.lower())
    if name is None:
        raise ValueError(
            f"Unknown Distance Metric: {metric}. The metrics are {', '.join(_METRICS)}"
        )
    return name


def estimated_keyword(metric: object) -> str | None:
    """The keyword that by default is estimated from the rows, for a name or SciPy's function."""
    name = metric if isinstance(metric, str) else getattr(metric, "__name__", "")
    return {"seuclidean": "V", "mahalanobis": "VI"}.get(name)


def check_keywords(name: str, keywords: dict[str, Any]) -> None:
    for keyword, value in keywords.items():
        unset = value is None and keyword in ("w", "V", "VI")
        if not unset and keyword not in _METRICS[name][0].split():
            raise TypeError(
                f"neither this function nor the {name} metric takes a keyword argument {keyword!r}"
            )


def check_sentinel(name: str, missing: object, matrices: tuple[Matrix, ...]) -> float | None:
    """The value that marks missing data, once it is known to suit the metric and the dtypes."""
    if missing is None and all(matrix.mask is None for matrix in matrices):
        return None
    if name not in SKIPPING:
        raise ValueError(
            f"the {name} metric cannot skip missing or masked values; these can: "
            + ", ".join(SKIPPING)
        )
    if missing is None:
        return None
    if not isinstance(missing, numbers.Real | np.bool_):
        raise TypeError(f"missing must be a number or NaN, not {type(missing).__name__}")
    value: Any = missing.item() if isinstance(missing, np.generic) else missing
    for matrix in matrices:
        if not _can_hold(matrix.values.dtype, value):
            raise ValueError(
                f"missing={missing} can never occur: dtype {matrix.values.dtype} cannot hold "
                "exactly that value. Pass the code as it is stored"
            )
    return float(value)


def _can_hold(dtype: np.dtype[Any], value: float) -> bool:
    try:
        with np.errstate(all="ignore"):
            stored = dtype.type(value).item()
    except (OverflowError, ValueError):
        return False
    return bool(stored == value or (math.isnan(stored) and math.isnan(value)))


def define(
    name: str,
    keywords: dict[str, Any],
    features: int,
    estimate: Callable[[str], Vector],
) -> Metric:
    """The metric for these keywords. `estimate` gives the default "V" or "VI"."""
    if name == "seuclidean":
        variances = _parameter(keywords, "V", (features,))
        with np.errstate(all="ignore"):
            return Metric(name, 1 / (estimate("V") if variances is None else variances))
    if name == "mahalanobis":
        inverse = _parameter(keywords, "VI", (features, features))
        return _mahalanobis(estimate("VI") if inverse is None else inverse)

    weights = _parameter(keywords, "w", (features,))
    if weights is not None and (weights < 0).any():
        raise ValueError("the weights w must all be non-negative")
    if name != "minkowski":
        return Metric(name, weights)
    p = keywords.get("p", 2.0)
    if not hasattr(p, "__float__") or getattr(p, "ndim", 0) > 0:
        raise TypeError(f"p must be a number, not {type(p).__name__}")
    p = to_float64(np.asarray(as_operand(p, "p")), "p").item()
    return Metric(_POWERS.get(p, name), weights, p=p)


def _parameter(keywords: dict[str, Any], name: str, shape: tuple[int, ...]) -> Vector | None:
    """A float64 copy on the host."""
    given = keywords.get(name)
    if given is None:
        return None
    values = np.asarray(as_operand(given, name))
    if values.shape != shape:
        raise ValueError(
            f"{name} must have shape {shape} for {shape[0]} features, not {values.shape}"
        )
    return to_float64(values, name)


def _mahalanobis(inverse: Vector) -> Metric:
    """A weighted Euclidean distance along the eigenvectors of VI.

    Projected values are kept as two doubles each, so that close rows do not cancel; the first of
    the two has weight zero (GK_SPLIT_SQUARE in csrc/core/distance/metric.h).
    """
    if np.isfinite(inverse).all():
        # Scaling by powers of two is exact, and evens out features in different units.
        scale = np.ldexp(1.0, np.frexp(inverse.diagonal())[1] // 2)
        values, vectors = np.linalg.eigh((inverse + inverse.T) / 2 / scale / scale[:, None])
        values, vectors = values[values != 0], vectors[:, values != 0] * scale[:, None]
    else:
        values, vectors = np.ones(1), np.full((len(inverse), 1), np.nan)
    weights = np.column_stack([np.zeros_like(values), values]).ravel()
    return Metric("mahalanobis", weights, np.ascontiguousarray(vectors))
