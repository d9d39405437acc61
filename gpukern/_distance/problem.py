"""The arguments that the distance functions share, checked and ready to run."""

import functools
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern import _native
from gpukern._distance import function, integers, metrics, units
from gpukern._distance.estimate import estimate
from gpukern._distance.matrix import Matrix, check_widths, to_matrix
from gpukern._distance.missing import check_sentinel, choose_code, is_needless
from gpukern._genotypes import Genotypes, align, gaps
from gpukern._inputs import labels
from gpukern._inputs.groups import Codes
from gpukern._runtime.call import Call, Progress
from gpukern._runtime.device_array import Operand

# The core counts in 64 bits, both the terms of all sums and the bytes that it keeps for the rows.
_MAX_TERMS, _MAX_ROWS = 2**62, 2**56

_PLAIN = {np.ndarray}

_WAYS_OUT = "pass a memory map (numpy.memmap) as `out`, or use kneighbors for the nearest rows"
_COLUMNS_OR_WAYS_OUT = f"if the samples are the columns, pass columns=True; otherwise {_WAYS_OUT}"


class Kept(NamedTuple):
    """What an Index has made of `X`, and passes to the searches in its place."""

    matrix: Matrix
    formula: metrics.Metric | None
    like: Any  # If `X` was on a device, a small array of its kind.
    axes: list[labels.Axis]
    cohort: Genotypes | None  # `X`, if it has variants that those of the queries must match.


class Problem:
    """One or two matrices and a metric. Nothing is computed until a method is called."""

    _kept: Kept | None = None
    formula: metrics.Metric | None = None  # Known after the first run.

    def __init__(
        self,
        arrays: dict[str, Any],
        metric: Any,
        keywords: dict[str, Any],
        columns: bool,
        missing: object,
        rescale: bool,
        progress: Progress,
        device: str | None,
        stream: Any,
        awaits_queries: bool = False,
    ) -> None:
        self._metric = metrics.check_metric(metric, keywords)
        given = arrays
        if type(kept := arrays.get("X")) is Kept:
            self._kept, self.formula = kept, kept.formula
            # Results go where the queries are, or without queries where `X` was.
            like = kept.like if len(arrays) == 1 else None
            arrays = arrays | {"X": like if kept.cohort is None else kept.cohort}
        # Plain arrays have no variants, labels or masks, and a small call should not look for any.
        plain = set(map(type, arrays.values())) == _PLAIN
        arrays = arrays if plain else align(arrays, self._metric, columns)
        cohort = self._kept.cohort if self._kept else None
        if cohort is not None and cohort._ploidy != arrays["X"]._ploidy:
            self._kept = self.formula = None  # Its haploids count twice here, so it is read again.
        self._names, self._keywords, self._columns = arrays.keys(), keywords, columns
        self._code = choose_code(missing, metric, () if plain else arrays.values())
        self._progress, self._stream = progress, stream
        self.call = Call(tuple(arrays.values()), device, stream, progress)
        if isinstance(self._metric, str):
            self.matrices = self._read(arrays, missing, plain)
            code = self._code
            if code is np.nan and is_needless(missing, [x.values.dtype for x in self.matrices]):
                code = None
            if code is not None or not plain:
                code = check_sentinel(self._metric, code, self.matrices, awaits_queries)
            self._gaps = code, rescale, metrics.min_shared(keywords) if keywords else 0
        else:
            self.matrices = self._read_for_function(arrays, device)

        self.rows = self.matrices[0].values.shape[0], self.matrices[-1].values.shape[0]
        self.features = self.matrices[0].values.shape[1]
        check_widths(arrays, self.features, self.matrices[-1].values.shape[1], columns)
        if keywords or not plain:
            labels.check_features(given, keywords, columns)

    def _read(self, arrays: dict[str, Any], missing: object, plain: bool) -> tuple[Matrix, ...]:
        """An array that is passed twice gives the same matrix twice."""
        read: dict[int, Matrix] = {}
        matrices = []
        for name, array in arrays.items():
            if self._kept and name == "X":
                matrix = self._kept.matrix
                # The call must know of every array that it uses on a GPU, or gives results like.
                self.call.read(matrix.stored, "the index")
                if self.call.on_device and len(arrays) == 1:
                    self.call.read(array, name)
            elif id(array) in read:
                matrices.append(read[id(array)])
                continue
            else:
                matrix = to_matrix(self.call, array, name, self._columns, self._code)
            if not plain and (check := gaps.guard(arrays, name, missing, self._code)):
                matrix = matrix.checked(check, self._stream)
            matrices.append(matrix)
            read[id(array)] = matrix
        return tuple(matrices)

    def _read_for_function(self, arrays: dict[str, Any], device: str | None) -> tuple[Matrix, ...]:
        if self._code is not None or any(map(np.ma.isMA, arrays.values())):
            raise ValueError("a callable metric cannot skip missing or masked values")
        if self.call.on_device or device not in (None, "cpu"):
            raise ValueError("a callable metric runs on the host: pass host arrays, and no device")
        return tuple(
            self._kept.matrix
            if self._kept and name == "X"
            else function.read(self._metric, x, name, self._columns)
            for name, x in arrays.items()
        )

    @property
    def skips(self) -> bool:
        """Whether a pair may lack some features, or have too few."""
        masked = any(matrix.mask is not None for matrix in self.matrices)
        return masked or self._gaps[0] is not None or self._gaps[2] > self.features

    def advice(self) -> str:
        """What to do about a result that is too large."""
        transposed = not self._columns and self.rows[0] > 100 * self.features
        return _COLUMNS_OR_WAYS_OUT if transposed else _WAYS_OUT

    def pairwise(self, layout: int, out: Operand, counts: Operand | None) -> None:
        self._run("pairwise", out, counts, layout)

    def neighbours(self, distances: Operand, indices: Operand, codes: Codes = None) -> None:
        """`codes` must leave each query enough rows: see `check_k`."""
        self._run("neighbours", distances, indices, codes)

    def within(
        self, radius: NDArray[Any], indptr: NDArray[Any], extend: function.Extend, codes: Codes
    ) -> None:
        """Fills `indptr`. Calls `extend` for room for each piece of the result, and fills that."""
        self._run("radius_neighbours", radius, extend(0)[0], indptr, extend, codes)

    def prepare_rows(self, out: Operand | None) -> int:
        """Gives the bytes of `Matrix.prepared`, and makes it in `out` if there is one."""
        self.rows = 1, self.rows[1]  # However many they are, that makes no pairs.
        self._run("prepare_rows", size := np.zeros(1, np.int64), out)
        return int(size[0])

    def sums(self, out: Operand, labels: NDArray[np.int32], *silhouette: Any) -> None:
        """`silhouette` is the last two fields of gk_groups in csrc/core/sums/sums.h."""
        self._run("distance_sums", out, labels, *silhouette)

    def tree(self, out: NDArray[np.float64], dtype: np.dtype[Any], method: int) -> None:
        self._run("grow_tree", out, np.empty(0, dtype), method)

    def _run(self, operation: str, *arguments: Any) -> None:
        """Runs the function of that name in `_native`, or for a Python metric in `function.Job`."""
        metric, keywords, searching = self._metric, self._keywords, operation != "pairwise"
        rows, columns = self.rows
        if rows * columns * self.features > _MAX_TERMS or rows > _MAX_ROWS or columns > _MAX_ROWS:
            raise ValueError(
                f"{rows:,} x {columns:,} pairs of {self.features:,} features are too many for one "
                f"call: split {' or '.join(self._names)}"
            )
        # Rows that are given as the queries too find themselves in a search.
        alone = len(self.matrices) == 1 or (self.matrices[0] is self.matrices[1] and not searching)
        needed = None if self.formula else metrics.to_estimate(metric, keywords)
        estimated = self._estimate(needed, searching) if needed else None
        a, b = self.matrices[0], None if alone else self.matrices[-1]
        if callable(metric):
            bound = functools.partial(metric, **keywords | ({needed: estimated} if needed else {}))
            job = function.Job(bound, a.values, b and b.values, self._progress)
            getattr(job, operation)(*arguments)
            return
        has_pairs = rows * columns > 0
        formula = self.formula = self.formula or metrics.define(
            self.call, metric, keywords, self.features, estimated, has_pairs, searching
        )
        if formula.gaps != self._gaps:
            formula = formula._replace(gaps=self._gaps)
        weights = formula.weights
        if weights is not None and not searching and _native.overlaps(arguments[0], weights):
            formula = formula._replace(weights=np.array(weights))
        a, b = integers.without_rounding(metric, a, b, self._code, self._stream)
        self.call.run(getattr(_native, operation), formula, a, b, *arguments)

    def _estimate(self, keyword: str, searching: bool) -> metrics.Vector:
        """The default V or VI. It may give the matrices new units."""
        if self._metric == "seuclidean":
            sample = self.matrices[-1:] if searching else self.matrices
            variances = estimate(self.call, sample, keyword, False)
            if (exponents := units.find_exponents(self.call, sample, variances)) is None:
                return variances
            self.matrices = tuple(units.scaled(x, exponents) for x in self.matrices)
        return estimate(self.call, self.matrices, keyword, searching)


def searched(X: Any, queries: Any) -> dict[str, Any]:
    """The inputs of a search or of sums, by name."""
    return {"X": X} if queries is None else {"queries": queries, "X": X}


def check_k(k: int, candidates: int, codes: Codes = None) -> None:
    if not 1 <= k <= candidates:
        raise ValueError(
            f"k must be from 1 to the {max(candidates, 0)} rows to choose from, not {k}"
        )
    if codes is not None:
        left = len(codes[1]) - np.bincount(codes[1], minlength=int(codes[0].max(initial=0)) + 1)
        if left.min() < k and len(short := np.flatnonzero(left[codes[0]] < k)):
            raise ValueError(
                f"k is {k}, but query {short[0]} has only {left[codes[0][short[0]]]} rows outside "
                "its group"
            )
