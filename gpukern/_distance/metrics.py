"""SciPy's metric names and keywords, checked and put in the native code's terms."""

import math
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern import _native
from gpukern._inputs.numbers import to_real
from gpukern._inputs.scalars import count, real
from gpukern._runtime.call import Call
from gpukern._runtime.device_array import Operand, as_operand, device_of, transfer, widened

Vector = NDArray[np.float64]


class Entry(NamedTuple):
    """What csrc/core/distance/metric/catalogue.c says of a metric."""

    name: str
    aliases: str
    keywords: str
    can_skip: bool
    compares: bool
    boolean: bool
    power: float
    root: bool  # Its result is the root of a sum,
    mean: bool  # or the sum over the number of features.


METRICS = {entry.name: entry for entry in map(Entry._make, _native.catalogue())}
SKIPPING = [name for name, entry in METRICS.items() if entry.can_skip]
_NAMES = {
    alias: name
    for name, entry in METRICS.items()
    for alias in (name, f"test_{name}", *entry.aliases.split())
}
_POWERS = {1.0: "cityblock", 2.0: "euclidean", math.inf: "chebyshev", -math.inf: "chebyshev"}


class Metric(NamedTuple):
    """In the order of fields that csrc/python/distance.c parses."""

    name: str
    weights: Operand | None = None
    weight_check: int = 0  # A gk_weight_check.
    projection: Vector | None = None
    p: float = 2.0
    gaps: tuple[float | None, bool, int] = (None, True, 0)  # The sentinel, rescale and min_shared.


def canonical_name(metric: object) -> str:
    if not isinstance(metric, str):
        raise TypeError(f"metric must be a string or a function, not {type(metric).__name__}")
    name = _NAMES.get(metric.lower())
    if metric.lower() in ("dot", "ip", "inner_product"):
        raise ValueError(
            f"Unknown Distance Metric: {metric}. Use 'negative_dot', which is minus the inner "
            "product, so that the largest product is nearest"
        )
    if name is None:
        raise ValueError(f"Unknown Distance Metric: {metric}. The metrics are {', '.join(METRICS)}")
    return name


def check_metric(metric: Any, keywords: dict[str, Any]) -> str | Callable[..., Any]:
    """A function as it is, or else the name of the metric, which must take these keywords."""
    if callable(metric):
        return metric  # type: ignore[no-any-return]
    name = canonical_name(metric)
    for keyword, value in keywords.items():
        unset = value is None and keyword in ("w", "V", "VI")
        if not unset and keyword not in ("min_shared", *METRICS[name].keywords.split()):
            raise TypeError(
                f"neither this function nor the {name} metric takes a keyword argument {keyword!r}"
            )
    return name


def to_estimate(metric: object, keywords: dict[str, Any]) -> str | None:
    """Which of V and VI the metric needs and was not given. It may be SciPy's own function."""
    entry = METRICS.get(metric if isinstance(metric, str) else getattr(metric, "__name__", ""))
    needed = entry.keywords if entry else None
    return needed if needed in ("V", "VI") and keywords.get(needed) is None else None


def min_shared(keywords: dict[str, Any]) -> int:
    """`min_shared` is among the metric's keywords, so that a callable metric receives it too."""
    given = "min_shared" in keywords
    return min(count(keywords["min_shared"], "min_shared"), 2**62) if given else 0


def define(
    call: Call,
    name: str,
    keywords: dict[str, Any],
    features: int,
    estimated: Vector | None,
    has_pairs: bool,
    searching: bool,
) -> Metric:
    """The metric for these keywords. `estimated` is the default V or VI, if one is needed."""
    if name == "seuclidean":
        variances = _parameter(keywords["V"], "V", (features,)) if estimated is None else estimated
        if searching and has_pairs:
            check_variances(variances)
        with np.errstate(all="ignore"):
            return Metric(name, np.reciprocal(variances, out=variances))
    if name == "mahalanobis":
        if isinstance(given := keywords.get("VI"), Metric):  # Dask factorises it beforehand.
            return given
        if estimated is None:
            estimated = _parameter(given, "VI", (features, features))
            if searching:
                _check_finite(estimated)
        return factorise(estimated) if has_pairs else Metric("euclidean")

    metric = Metric(name)
    if (weights := keywords.get("w")) is not None:
        weights = call.read(_parameter(weights, "w", (features,), call.gpu), "w")
        metric = Metric(name, weights, weight_check=1 + searching)
    if name != "minkowski":
        return metric
    p = real(keywords.get("p", 2.0), "p")
    return metric._replace(name=_POWERS.get(p, name), p=p)


def check_variances(variances: Vector, error: type[ValueError] = ValueError) -> None:
    """For a search, whose neighbours would be arbitrary if every distance were NaN."""
    if not variances.min(initial=1) > 0:
        feature = (variances > 0).argmin()
        raise error(
            f"feature {feature} has a variance of {variances[feature]}, so no distance is defined: "
            "drop the features that are constant, and fill in those with NaN or infinity"
        )


def _parameter(given: Any, name: str, shape: tuple[int, ...], gpu: int | None = None) -> Any:
    """As it is if it lies on `gpu`, and else dense float64 on the host: a copy, but for a `w`."""
    values = as_operand(given, name, bfloat16=True, real=True)
    if values.shape != shape:
        raise ValueError(
            f"{name} must have shape {shape} for {shape[0]} features, not {values.shape}"
        )
    values = to_real(widened(values), name)
    if device_of(values) == gpu:
        return values
    if isinstance(values, np.ndarray):
        return values.astype(np.float64, "C", copy=name != "w" or not values.flags.aligned)
    transfer(copy := np.empty(shape, np.float64), values, None)
    return copy


def _check_finite(values: Vector) -> None:
    if not np.isfinite(values).all():
        feature = np.argwhere(~np.isfinite(values))[0, 0]
        raise ValueError(f"VI is not finite for feature {feature}, so no distance is defined")


def factorise(inverse: Vector) -> Metric:
    """A weighted Euclidean distance between projections of the rows.

    Projected values are kept as two doubles each, so that close rows do not cancel; the first of
    the two has weight zero (GK_SPLIT_SQUARE in csrc/core/distance/metric/step.h).
    """
    values, vectors = _factors(inverse)
    weights = np.column_stack([np.zeros_like(values), values]).ravel()
    return Metric("mahalanobis", weights, projection=np.ascontiguousarray(vectors))


def _factors(inverse: Vector) -> tuple[Vector, Vector]:
    """`values` and `vectors`, where VI's symmetric part is `vectors * values @ vectors.T`."""
    if not np.isfinite(inverse).all():
        return np.ones(1), np.full((len(inverse), 1), np.nan)
    symmetric = inverse + inverse.T
    symmetric /= 2
    with suppress(np.linalg.LinAlgError):  # Cholesky is ten times as fast, if VI is definite.
        return np.ones(len(inverse)), np.asarray(np.linalg.cholesky(symmetric), np.float64)
    # Scaling by powers of two is exact, and evens out features in different units.
    scale = np.ldexp(1.0, np.frexp(inverse.diagonal())[1] // 2)
    values, vectors = np.linalg.eigh(symmetric / scale / scale[:, None])
    return values[values != 0], vectors[:, values != 0] * scale[:, None]
