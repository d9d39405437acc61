"""Linkage on a stored matrix of distances: where it lies, filling it, and merging."""

import math
from contextlib import suppress
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from gpukern import _native
from gpukern._config import HOST
from gpukern._distance.result import allocate
from gpukern._runtime import device_array
from gpukern._runtime.call import Call, Progress
from gpukern._runtime.device_array import Operand
from gpukern._runtime.progress import Bar
from gpukern._trees.sources import Source

METHODS = ("single", "complete", "average", "weighted", "ward")  # gk_method in core/trees/trees.h

_STAGE = 1000  # The units of progress in each.


class Stages:
    """Shows the distances and then the merges as the two halves of one call's progress."""

    def __init__(self, progress: Progress) -> None:
        self._bar = Bar(forced=progress is True)
        self._report = self._bar if progress is None or progress is True else progress
        self._done, self.span = 0, _STAGE  # A call with only one stage doubles its span.
        self.distances, self.merges = (
            partial(self._show, stage) if callable(self._report) else progress for stage in (0, 1)
        )

    def _show(self, stage: int, done: int, total: int) -> None:
        self._done = max(self._done, stage * _STAGE + self.span * done // max(total, 1))
        assert callable(self._report)
        self._report(self._done, 2 * _STAGE)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, error: object, *_: object) -> None:
        if error is None and callable(self._report) and self._done < 2 * _STAGE:
            self._show(1, 1, 1)  # SciPy found the merges, and reported nothing.
        self._bar.close(finished=error is None)


def linkage(
    source: Source, method: str, stages: Stages, device: str | None, stream: Any
) -> NDArray[np.float64]:
    def cluster(matrix: Operand, place: str | None) -> NDArray[np.float64]:
        source.fill(matrix)
        tree = np.empty((source.n - 1, 4))
        call = Call((matrix,), place, stream, stages.merges)
        call.run(_native.linkage, call.read(matrix, "y"), source.n, METHODS.index(method), tree)
        return tree

    with suppress(MemoryError):  # The host may have the room that the GPU lacks.
        if (matrix := _gpu_matrix(source, device, stream)) is not None:
            return cluster(matrix, None)
    matrix = None
    return cluster(_host_matrix(source), "cpu")


def on_host(source: Source) -> Operand:
    """The distances, known to be finite."""
    matrix = _host_matrix(source)
    source.fill(matrix)
    Call((), "cpu", None, progress=False).run(_native.linkage, matrix, source.n)
    return matrix


def _gpu_matrix(source: Source, device: str | None, stream: Any) -> Operand | None:
    """On the input's GPU, or for host input on one that is asked for or would be faster."""
    shape = (math.comb(source.n, 2),)
    if source.call.on_gpu:
        return source.call.scratch(shape, source.dtype)
    places: list[int] = []
    asked = device or ("cpu" if source.call.on_device else None)
    call = Call((), asked, stream, progress=False)
    call.run(_native.place_linkage, source.n, source.upload_bytes, places.append)
    if places == [HOST]:
        return None
    return device_array.allocate(shape, source.dtype, places[0], None)


def _host_matrix(source: Source) -> Operand:
    advice = (
        f"linkage stores all distances between the {source.n:,} rows, which single and ward of "
        "observations rarely need. Or cluster a sample and place the rest with kneighbors"
    )
    if source.dtype == np.float64:
        advice += ', or halve the memory with dtype="float32"'
    shape = (math.comb(source.n, 2),)
    matrix: Operand = allocate(Call((), None, None), shape, [source.dtype], advice)[0]
    return matrix
