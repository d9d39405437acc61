"""The arguments that the distance functions share, checked and ready to run."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern import _callable, _metrics, _native
from gpukern._call import Call, Operand, Progress
from gpukern._estimate import estimate
from gpukern._matrix import Matrix, to_matrix


class Problem:
    """One or two matrices and a metric. Nothing is computed until a method is called."""

    def __init__(
        self,
        arrays: dict[str, Any],
        metric: Any,
        keywords: dict[str, Any],
        *,
        out: Any = None,
        columns: bool,
        missing: object,
        rescale: bool,
        progress: Progress,
        device: str | None,
        stream: Any,
    ) -> None:
        self._name = None if callable(metric) else _metrics.canonical_name(metric)
        self._arrays, self._metric, self._keywords = arrays, metric, keywords
        self._columns, self._rescale, self._progress = columns, rescale, progress
        self._device, self._stream = device, stream
        self.call = Call(tuple(arrays.values()), out, device, stream, progress)

        if self._name is None:
            self.matrices = self._rows_for_function(missing)
        else:
            self.matrices = self._read(self.call)
            self._sentinel = _metrics.check_sentinel(self._name, missing, self.matrices)
        self.rows = [matrix.values.shape[0] for matrix in self.matrices]
        self.features, *other = (matrix.values.shape[1] for matrix in self.matrices)
        if other and other[0] != self.features:
            raise ValueError(
                f"{' and '.join(arrays)} must have the same number of "
                f"{'rows' if columns else 'columns'} (features), not {self.features} and {other[0]}"
            )

    def pairwise(self, layout: int, out: Operand, counts: Operand | None) -> None:
        if self._name is None:
            a, b = self._host(self.matrices[0].values), self._host(self.matrices[-1].values)
            _callable.pairwise(self._function(), a, b, layout, self._host(out), self._progress)
            if counts is not None:
                _callable.pairwise(
                    lambda *_: self.features, a, b, layout, self._host(counts), progress=False
                )
        else:
            self.call.run(_native.pairwise, *self._native(self._name), out, counts, layout)

    def neighbours(self, distances: Operand, indices: Operand) -> None:
        if self._name is None:
            *queries, rows = (self._host(matrix.values) for matrix in self.matrices)
            results = self._host(distances), self._host(indices)
            _callable.neighbours(
                self._function(), queries[0] if queries else None, rows, results, self._progress
            )
        else:
            self.call.run(_native.neighbours, *self._native(self._name), distances, indices)

    def _read(self, call: Call) -> tuple[Matrix, ...]:
        return tuple(to_matrix(call, x, name, self._columns) for name, x in self._arrays.items())

    def _estimate(self, keyword: str) -> _metrics.Vector:
        quiet = Call(tuple(self._arrays.values()), None, self._device, self._stream, False)
        return estimate(quiet, self._read(quiet), keyword)

    def _native(self, name: str) -> tuple[_metrics.Metric, Matrix, Matrix | None]:
        metric = _metrics.define(name, self._keywords, self.features, self._estimate)
        if self._sentinel is not None or not self._rescale:
            metric = metric._replace(sentinel=self._sentinel, rescale=self._rescale)
        return metric, self.matrices[0], self.matrices[1] if len(self.matrices) == 2 else None

    def _rows_for_function(self, missing: object) -> tuple[Matrix, ...]:
        """Whole host arrays of any dtype: a function may compare text, for one."""
        if missing is not None or any(np.ma.isMaskedArray(x) for x in self._arrays.values()):
            raise ValueError("a callable metric cannot skip missing or masked values")
        if self.call.on_device or self._device not in (None, "cpu"):
            raise ValueError("a callable metric runs on the host: pass host arrays, and no device")
        matrices = []
        for name, array in self._arrays.items():
            values = np.asarray(array)
            if values.ndim != 2:
                raise ValueError(
                    f"{name} must be a 2-dimensional array, but its shape is {values.shape}"
                )
            matrices.append(Matrix(values.T if self._columns else values))
        return tuple(matrices)

    def _function(self) -> _callable.Function:
        keywords = dict(self._keywords)
        # SciPy knows its own functions by name, and gives them their default V or VI.
        needed = {"seuclidean": "V", "mahalanobis": "VI"}.get(getattr(self._metric, "__name__", ""))
        if needed and keywords.get(needed) is None:
            keywords[needed] = self._estimate(needed)
        return functools.partial(self._metric, **keywords)

    @staticmethod
    def _host(operand: Operand) -> NDArray[Any]:
        if not isinstance(operand, np.ndarray):
            raise ValueError("a callable metric runs on the host, so out must be a NumPy array")
        return operand
