"""The arguments of a lazy call: checked while the graph is built, and as Dask arrays."""

# mypy: allow-untyped-calls
from collections.abc import Callable
from functools import partial
from operator import methodcaller
from typing import Any

import dask.array as da
import numpy as np
from dask.base import is_dask_collection, tokenize
from dask.utils import SerializableLock
from numpy.typing import DTypeLike, NDArray

import gpukern
from gpukern._config import parse_device
from gpukern._distance import metrics, units
from gpukern._distance.estimate import check_enough_rows, invert
from gpukern._distance.matrix import check_rank, check_widths
from gpukern._distance.missing import choose_code, is_needless
from gpukern._genotypes import align, gaps
from gpukern._genotypes.as_dask import to_dask
from gpukern._inputs import convert, labels, stores
from gpukern._inputs.kinds import Kind, is_scipy_sparse, kind_of
from gpukern._inputs.numbers import to_real
from gpukern._runtime.device_array import as_numpy, as_operand
from gpukern._runtime.libraries import is_instance

AnyMetric = str | Callable[..., Any]
Tile = tuple[NDArray[Any], ...]  # Distances, and perhaps the counts of shared features.


class Job:
    """One or two inputs and a metric. Nothing is read."""

    inputs: list[Any]  # Rows x features, without empty chunks.
    metric: AnyMetric  # Not an alias.
    arrays: dict[str, Any]  # w, V or VI, which tasks receive through the graph.
    options: dict[str, Any]  # The other keywords, which every task passes on.
    dtypes: list[np.dtype[Any]]  # Of the distances, and of the counts if they are asked for.
    searching = False

    def __init__(
        self,
        given: dict[str, Any],
        metric: AnyMetric,
        keywords: dict[str, Any],
        columns: bool,
        dtype: DTypeLike | None,
        missing: float | None,
        rescale: bool,
        device: str | None,
        return_counts: bool = False,
    ) -> None:
        parse_device(device)
        for name in keywords.keys() & {"out", "stream", "progress"}:
            raise TypeError(f"a lazy result takes no {name}")
        self.metric = metrics.check_metric(metric, keywords)
        given = align(given, self.metric, columns)
        code = choose_code(missing, metric, given.values())
        self.inputs = [_samples(X, name, columns, self.metric, code) for name, X in given.items()]
        for at, name in enumerate(given):
            if check := gaps.guard(given, name, missing, code):
                self.inputs[at] = self.inputs[at].map_blocks(check, meta=self.inputs[at]._meta)
        if code is np.nan and is_needless(missing, [X.dtype for X in self.inputs]):
            code = None
        self.rows = len(self.inputs[0]), len(self.inputs[-1])
        check_widths(given, self.inputs[0].shape[1], self.inputs[-1].shape[1], columns)
        labels.check_features(given, keywords, columns)
        if self.metric == "seuclidean" and keywords.get("V") is None:
            self.inputs = _in_safe_units(self.inputs, self.searching)
        self.arrays = _array_keywords(self.inputs, self.metric, keywords, self.searching)
        others = {name: value for name, value in keywords.items() if name not in self.arrays}
        options = {"dtype": dtype, "missing": code, "rescale": rescale, "device": device}
        counts = {} if self.searching else {"return_counts": return_counts}
        self.options = options | counts | others | {"progress": False}
        self.dtypes = [result.dtype for result in self._tile_of_no_rows()]
        self.token = tokenize(self.inputs, self.metric, self.options, self.arrays)

    def _tile_of_no_rows(self) -> Tile:
        """Has the ordinary functions refuse wrong arguments now, and not on a worker."""
        known = {name: np.ones(a.shape) for name, a in self.arrays.items() if is_dask_collection(a)}
        sides = self.inputs[0], self.inputs[-1]
        a, b = (np.empty_like(X._meta, shape=(0, X.shape[1])) for X in sides)
        options = self.options | self.arrays | known | {"device": "cpu"}
        return compute_tile(self.metric, options, a, b)

    def chunked_arrays(self, features: tuple[int, ...]) -> list[Any]:
        """`arrays` as Dask arrays, cut as the features are."""
        chunked = [da.asarray(a).rechunk((features,) * np.ndim(a)) for a in self.arrays.values()]
        if self.metric == "mahalanobis":  # VI's one chunk becomes its factors, which tasks share.
            return [VI.map_blocks(_factorise, meta=np.empty((0, 0))) for VI in chunked]
        return chunked


class SearchJob(Job):
    """For a search or sums, whose default V or VI comes from the searched rows alone."""

    searching = True


def compute_tile(metric: AnyMetric, options: dict[str, Any], a: Any, b: Any) -> Tile:
    """For two chunks, or without `b` for one against itself."""
    if b is None:
        result = gpukern.pdist(a, metric, square=True, **options)
    else:
        result = gpukern.cdist(a, b, metric, **options)
    # The square of a matrix without rows is not empty, but a single zero.
    results = result if isinstance(result, tuple) else (result,)
    return tuple(x[: len(a), : len(a if b is None else b)] for x in results)


def _samples(X: Any, name: str, columns: bool, metric: AnyMetric, missing: Any) -> Any:
    """A Dask array of rows x features, without empty chunks."""
    kind = kind_of(X)
    if kind is Kind.GENOTYPES:
        X = to_dask(X, missing, name)
    elif kind is Kind.DEVICE or is_dask_collection(X):
        X = X if isinstance(X, da.Array) else da.asarray(X)
    elif is_scipy_sparse(X):
        check_rank(X.shape, name)
        X = da.from_array(stores.sliceable(X), asarray=False)
    elif kind is Kind.STORE:
        dtype = X.dtype if callable(metric) else stores.dtype_of(X, name)
        # Dask learns from an empty slice whether chunks are masked, for which it needs `ndim`.
        meta = None if hasattr(X, "ndim") else np.empty((0,) * len(X.shape), dtype)
        if convert.may_reuse_buffer(X):
            X = da.from_array(X, getitem=partial(_read_in_turn, SerializableLock()), meta=meta)
        else:
            X = da.asarray(X, lock=is_instance(X, "netCDF4", "Variable"), meta=meta)
        X = X.astype(dtype)
        if metric not in metrics.SKIPPING:  # netCDF gives masked arrays even where it has no gaps.
            X = X.map_blocks(partial(as_operand, name=name), meta=np.empty((0,) * X.ndim, dtype))
    else:
        real = kind is not Kind.HOST or not callable(metric)
        X = np.asanyarray(as_operand(X, name, real=real, masks=True, missing=missing))
        X = da.asanyarray(to_real(X, name) if real else X)
    if kind_of(X._meta) is Kind.SPARSE:
        dense = partial(as_operand, name=name, sparse=True)
        X = X.map_blocks(dense, meta=dense(X._meta))
    check_rank(X.shape, name)
    if np.isnan(X.shape).any():
        raise ValueError(f"{name} has chunks of unknown size; call its compute_chunk_sizes()")
    for axis, sizes in enumerate(X.chunks):
        if 0 in sizes:
            X = X.blocks[(*[slice(None)] * axis, np.flatnonzero(sizes).tolist() or [0])]
    return X.T if columns else X


def _read_in_turn(turn: SerializableLock, store: Any, index: tuple[slice, ...]) -> Any:
    with turn:
        return convert.read_slice(store, index)


def _in_safe_units(inputs: list[Any], searching: bool) -> list[Any]:
    """Scales the features of float64 inputs whose variance would leave its range."""
    rows = da.concatenate(inputs[-1:] if searching else inputs)
    if rows.size == 0 or any(X.dtype != np.float64 for X in inputs):
        return inputs
    exponents = abs(rows).max(axis=0).map_blocks(units.exponents_for, dtype=np.intc)
    return [da.ldexp(X, exponents) for X in inputs]


def _array_keywords(
    inputs: list[Any], metric: AnyMetric, keywords: dict[str, Any], searching: bool
) -> dict[str, Any]:
    """w, V and VI, which are cut with the features. Estimates are lazy."""
    if needed := metrics.to_estimate(metric, keywords):
        # Dask's own `astype` would trust a dtype that the chunks may not have.
        widen = methodcaller("astype", np.float64)
        inputs = inputs[-1:] if searching else inputs
        rows = da.concatenate([X.map_blocks(widen, meta=np.empty((0, 0))) for X in inputs])
        if needed == "VI":
            check_enough_rows(*rows.shape)
        rows = rows - rows[:1]  # A large common offset would cost the chunks' means their digits.
        if needed == "V":
            return {"V": rows.var(axis=0, ddof=1)}
        covariance = da.atleast_2d(da.cov(rows, rowvar=False)).rechunk(-1)
        return {"VI": covariance.map_blocks(invert, searching, meta=np.empty((0, 0)))}
    names = () if callable(metric) else ("w", "V", "VI")
    return {
        name: value if isinstance(value, da.Array) else as_numpy(value, name, real=True)
        for name in names
        if (value := keywords.get(name)) is not None
    }


def _factorise(inverse: NDArray[Any]) -> metrics.Metric:
    return metrics.factorise(np.asarray(inverse, np.float64))
