"""Distances by a Python function, pair by pair on the host. The operations are those of `_native`.

SciPy knows its own functions by their names, and converts their input and estimates their
keywords, or its `cityblock` would wrap on uint8. The same is done here.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern._distance.matrix import Matrix, check_rank
from gpukern._distance.metrics import METRICS
from gpukern._distance.result import CONDENSED, RECTANGLE, SQUAREFORM
from gpukern._inputs.groups import Codes
from gpukern._inputs.kinds import Kind, kind_of
from gpukern._inputs.numbers import is_real
from gpukern._runtime.call import Progress
from gpukern._runtime.device_array import Operand, as_numpy
from gpukern._runtime.progress import Bar

Extend = Callable[[int], tuple[Operand, Operand]]  # Makes room for more distances and indices.


def read(function: Any, array: Any, name: str, columns: bool) -> Matrix:
    """The whole array on the host, in any dtype: a function may compare text, for one."""
    # A frame's mixed columns give objects, each of its column's own type.
    values = np.asarray(array) if kind_of(array) is Kind.FRAME else as_numpy(array, name, real=True)
    check_rank(values.shape, name)
    if (known := METRICS.get(getattr(function, "__name__", ""))) and is_real(values.dtype):
        values = values.astype(bool if known.boolean else np.float64, copy=False)
    return Matrix(values.T if columns else values)


class Job(NamedTuple):
    function: Callable[[Any, Any], float]
    a: Any
    b: Any  # None for `a` again.
    progress: Progress

    def pairwise(self, out: Any, counts: Any, layout: int) -> None:
        if not isinstance(out, np.ndarray):
            raise ValueError("a callable metric runs on the host, so out must be a NumPy array")
        done = 0
        for i, others, row in self._measure(lambda i, j: j > (-1 if layout == RECTANGLE else i)):
            if layout == CONDENSED:
                out[done : (done := done + len(row))] = row
            else:
                out[i, others] = row
            if layout == SQUAREFORM:
                out[others, i] = row
        if counts is not None:
            counts[...] = self.a.shape[1]
        if layout == SQUAREFORM:
            for square in [out] if counts is None else [out, counts]:
                np.fill_diagonal(square, 0)

    def neighbours(self, distances: Any, indices: Any, codes: Codes) -> None:
        k = distances.shape[1]
        for i, others, row in self._search(distances.dtype, codes):
            distances[i], indices[i] = row[:k], others[:k]

    def radius_neighbours(
        self, radius: Any, like: Any, indptr: Any, extend: Extend, codes: Codes
    ) -> None:
        for i, others, row in self._search(like.dtype, codes):
            count = int(np.count_nonzero(row <= (radius[i] if radius.ndim else radius)))
            indptr[i + 1] = indptr[i] + count
            distances, indices = extend(count)
            distances[:], indices[:] = row[:count], others[:count]

    def distance_sums(self, out: Any, labels: NDArray[Any]) -> None:
        sums = np.zeros(out.shape)
        for i, others, row in self._measure(lambda i, j: j > (i if self.b is None else -1)):
            sums[i] += np.bincount(labels[others], row, out.shape[1])
            if self.b is None:
                sums[others, labels[i]] += row
        out[...] = sums

    def _search(
        self, dtype: np.dtype[Any], codes: Codes
    ) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        """As `_measure`, nearest first. Without `b`, a row does not meet itself."""

        def meets(i: int, j: NDArray[Any]) -> Any:
            return codes[1] != codes[0][i] if codes else j != (i if self.b is None else -1)

        for i, others, row in self._measure(meets):
            order = np.argsort(row := row.astype(dtype), kind="stable")
            yield i, others[order], row[order]

    def _measure(
        self, meets: Callable[[int, NDArray[Any]], Any]
    ) -> Iterator[tuple[int, NDArray[Any], NDArray[Any]]]:
        """Each row of `a` by its number, with the rows of `b` that it meets and their distances."""
        function, a, b, progress = self
        b, bar = a if b is None else b, Bar(forced=progress is True)
        report = progress if callable(progress) else bar
        numbers, done = np.arange(len(b)), 0
        total = sum(np.count_nonzero(meets(i, numbers)) for i in range(len(a)))
        try:
            for i, own in enumerate(a):
                others = numbers[meets(i, numbers)]
                row = (function(own, b[j]) for j in others.tolist())
                yield i, others, np.fromiter(row, np.float64, len(others))
                if progress is not False:
                    report(done := done + len(others), int(total))
        finally:
            bar.close(finished=False)  # If it did finish, its last report has filled it.
