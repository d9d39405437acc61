"""scikit-learn's unsupervised neighbour estimators, searching with gpukern.

Each replaces the class of the same name in `sklearn.neighbors`, and keeps its conventions: a sample
is its own neighbour, at an explicit zero, and a metric has scikit-learn's value where that differs
from SciPy's. `metric` is any of gpukern's or of scikit-learn's. `metric_params` takes its keywords,
or any other of `gpukern.kneighbors`, such as `missing` or `device`. `algorithm`, `leaf_size` and
`n_jobs` have no effect.
"""

# mypy: allow-subclassing-any
import math
from functools import cached_property
from numbers import Real
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from sklearn import neighbors
from sklearn.metrics import DistanceMetric
from sklearn.utils.validation import check_is_fitted, validate_data

import gpukern
from gpukern._distance.estimate import estimate
from gpukern._distance.matrix import to_matrix
from gpukern._distance.metrics import canonical_name, to_estimate
from gpukern._genotypes import align
from gpukern._inputs import labels
from gpukern._inputs.bits import Bits
from gpukern._inputs.convert import convert
from gpukern._inputs.kinds import Kind, kind_of
from gpukern._inputs.numbers import is_bfloat16, to_real
from gpukern._inputs.scalars import integer
from gpukern._runtime.call import Call
from gpukern._runtime.device_array import as_numpy, widened
from gpukern.sklearn import _conventions as conventions

_POWERS = {1: "manhattan", 2: "euclidean", math.inf: "chebyshev"}
_OF_A_SEARCH = ("progress", "stream")  # The other keywords are an Index's.
_LEAST_INDEXED = 2**20  # Values. Fewer are prepared in no time, and should not start a GPU.


class _Search:
    """Replaces the fitting and the searching of one of scikit-learn's estimators."""

    metric: Any
    metric_params: dict[str, Any] | None
    p: float

    @property
    def _parameter_constraints(self) -> Any:
        wider = {"metric": [str, callable, DistanceMetric], "radius": [Real, None]}
        return super()._parameter_constraints | wider  # type: ignore[misc]

    def fit(self, X: Any, y: Any = None) -> Self:
        """Keeps `X`, and fixes a default `V` or `VI` from it, so that no query affects another."""
        vars(self).pop("_prepared", None)
        if self._is_theirs(X):
            return super().fit(X)  # type: ignore[misc, no-any-return]
        self._validate_params()  # type: ignore[attr-defined]
        if isinstance(X, neighbors.KDTree | neighbors.BallTree):
            X = np.asarray(X.data)
        X = getattr(X, "_fit_X", X)  # Another estimator stands for its samples.
        metric, keywords = conventions.translate(self.metric, self.metric_params or {})
        name = metric if callable(metric) else canonical_name(metric)
        if name == "minkowski" and self.metric != "p":  # Under that name, scikit-learn ignores `p`.
            keywords.setdefault("p", self.p)
            if keywords["p"] in _POWERS and keywords.get("w") is None:
                metric = _POWERS[keywords.pop("p")]
        if "columns" in keywords:
            raise ValueError("scikit-learn's samples are rows: pass X.T instead of `columns`")
        labels.check_features({"X": X}, keywords, columns=False)
        X = self._validated(X, reset=True)
        if needed := to_estimate(name, keywords):
            call = Call((X,), keywords.get("device"), keywords.get("stream"), False)
            keywords[needed] = estimate(call, (to_matrix(call, X, "X", False, None),), needed, True)
        self.effective_metric_, self.effective_metric_params_ = metric, keywords
        self._fit_X, self._fit_method, self._tree = X, "brute", None
        self.n_samples_fit_ = self._n_features_out = X.shape[0]
        _ = self._prepared
        return self

    def _is_theirs(self, X: Any) -> bool:
        """Whether the metric is left to scikit-learn, for those samples."""
        if isinstance(self.metric, str):
            return self.metric in ("precomputed", "haversine")
        return isinstance(self.metric, DistanceMetric) or kind_of(X) is Kind.SPARSE

    @cached_property
    def _prepared(self) -> tuple[gpukern.Index | None, NDArray[np.bool_] | None]:
        """The samples' Index, and which of them are blank. A pickle has neither.

        Stores and sparse matrices may outgrow memory, so each search reads them in blocks. It also
        recodes the samples anew for two of the metrics.
        """
        X, metric, keywords = self._fit_X, self.effective_metric_, self.effective_metric_params_
        index = None
        if (
            kind_of(X.packed if isinstance(X, Bits) else X)
            in (Kind.HOST, Kind.DEVICE, Kind.GPU_FRAME)
            and math.prod(X.shape) >= _LEAST_INDEXED
            and (callable(metric) or canonical_name(metric) not in ("dice", "braycurtis"))
        ):
            options = {name: value for name, value in keywords.items() if name != "progress"}
            index = gpukern.Index(X, metric, **options)
        return index, conventions.find_blank_samples(X, metric, keywords)

    def __getstate__(self) -> dict[str, Any]:
        state: Any = super().__getstate__()
        return {name: value for name, value in state.items() if name != "_prepared"}

    def _validated(self, X: Any, reset: bool) -> Any:
        # scikit-learn's conversion would read a store whole, refuse a GPU array, or drop a mask.
        if kind_of(X) in (Kind.STORE, Kind.GENOTYPES, Kind.DEVICE, Kind.GPU_FRAME):
            return validate_data(self, X, reset=reset, skip_check_array=True)
        finite = "allow-nan" if self._allows_nan() else True
        if kind_of(X) is Kind.SPARSE:
            return validate_data(
                self, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite
            )
        values = convert(X, "X", masks=True)
        if np.ma.isMaskedArray(values):
            masked = X if np.ma.isMaskedArray(X) else values
            return validate_data(self, masked, reset=reset, skip_check_array=True)
        wide = widened(values) if is_bfloat16(values.dtype) else X
        checked = validate_data(self, wide, reset=reset, ensure_all_finite=finite)
        to_real(values, "X")  # Refuses text such as "1001", which scikit-learn has just parsed.
        return checked if wide is X else values  # bfloat16 is kept, to round `missing` to it.

    def _allows_nan(self) -> bool:
        missing = (self.metric_params or {}).get("missing")
        return self.metric == "nan_euclidean" or (missing is not None and missing != missing)

    def _search(self, X: Any, **reach: Any) -> tuple[NDArray[Any], NDArray[Any]]:
        """Each query's distances and indices, for a `k` or a `radius`.

        Without `X`, it searches among the fitted samples, none of which then finds itself.
        """
        metric, keywords = self.effective_metric_, self.effective_metric_params_
        X = align({"X": self._fit_X, "queries": X}, None, False)["queries"]
        own = X is None or X is self._fit_X
        given = [self._fit_X] if own else [self._fit_X, self._validated(X, reset=False)]
        arrays, keywords = conventions.recode(given, metric, {"progress": False} | keywords)
        rows, queries = arrays[0], None if X is None else arrays[-1]
        (index, blanks), name = self._prepared, "kneighbors" if "k" in reach else "radius_neighbors"
        if index is None:
            parts = getattr(gpukern, name)(
                rows, metric=metric, queries=queries, **reach, **keywords
            )
        else:
            options = {option: keywords.get(option) for option in _OF_A_SEARCH}
            parts = getattr(index, name)(queries=queries, **reach, **options)
        distances, indices, *indptr = (as_numpy(x, "the result") for x in parts)
        if indptr:
            distances, indices = _rows(distances, *indptr), _rows(indices, *indptr)
        if blanks is not None:
            asked = blanks if own else conventions.find_blank_samples(queries, metric, keywords)
            conventions.mend_neighbours(
                (distances, indices), metric, blanks, None if X is None else asked, **reach
            )
        return distances, indices

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()  # type: ignore[misc]
        tags.input_tags.allow_nan = self._allows_nan()
        return tags


class _Nearest(_Search):
    n_neighbors: int

    def kneighbors(
        self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True
    ) -> Any:
        """The distances and indices of each query's nearest fitted samples."""
        check_is_fitted(self)
        if self._is_theirs(self._fit_X):
            return super().kneighbors(X, n_neighbors, return_distance)  # type: ignore[misc]
        k = self.n_neighbors if n_neighbors is None else integer(n_neighbors, "n_neighbors")
        if not 1 <= k <= self.n_samples_fit_ - (X is None):
            raise ValueError(
                f"cannot find {k} neighbours among n_samples = {self.n_samples_fit_} fitted: "
                "change n_neighbors"
            )
        distances, indices = self._search(X, k=k)
        return (distances, indices) if return_distance else indices


class _Within(_Search):
    radius: float

    def radius_neighbors(
        self,
        X: Any = None,
        radius: Any = None,
        return_distance: bool = True,
        sort_results: bool = False,
    ) -> Any:
        """An array of distances and one of indices for each query, always nearest first."""
        check_is_fitted(self)
        if self._is_theirs(self._fit_X):
            return super().radius_neighbors(X, radius, return_distance, sort_results)  # type: ignore[misc]
        distances, indices = self._search(X, radius=self.radius if radius is None else radius)
        return (distances, indices) if return_distance else indices


class _Transformer(_Search):
    def fit_transform(self, X: Any, y: Any = None) -> Any:
        """The graph of `X` among itself."""
        return self.fit(X).transform(self._fit_X)  # type: ignore[attr-defined]


class NearestNeighbors(_Nearest, _Within, neighbors.NearestNeighbors):
    """Finds each query's nearest fitted samples, or those within a radius.

    Examples
    --------
    >>> from gpukern.sklearn import NearestNeighbors
    >>> NearestNeighbors(n_neighbors=2).fit([[0], [1], [5]]).kneighbors([[4]])
    (array([[1., 3.]]), array([[2, 1]]))
    """

    __module__ = "gpukern.sklearn"


class KNeighborsTransformer(_Nearest, _Transformer, neighbors.KNeighborsTransformer):
    """Transforms samples into the sparse graph of their nearest fitted samples.

    With `mode="distance"` a row has `n_neighbors + 1` entries, as in scikit-learn.

    Examples
    --------
    >>> from gpukern.sklearn import KNeighborsTransformer
    >>> KNeighborsTransformer(n_neighbors=1).fit_transform([[0], [1], [5]]).data
    array([0., 1., 0., 1., 0., 4.])
    """

    __module__ = "gpukern.sklearn"


class RadiusNeighborsTransformer(_Within, _Transformer, neighbors.RadiusNeighborsTransformer):
    """Transforms samples into the sparse graph of the fitted samples within `radius` of them."""

    __module__ = "gpukern.sklearn"


def _rows(values: NDArray[Any], indptr: NDArray[Any]) -> NDArray[np.object_]:
    return np.fromiter(np.split(values, indptr[1:-1]), object, len(indptr) - 1)
