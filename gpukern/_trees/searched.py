"""Single and ward linkage of observations, by searches instead of a matrix."""

import numpy as np
from numpy.typing import NDArray

from gpukern._config import HOST
from gpukern._distance.result import host_memory
from gpukern._runtime import streams
from gpukern._trees.sources import Observations
from gpukern._trees.stored import METHODS, Stages

# Up to these, a matrix takes only milliseconds, and breaks ties as SciPy does.
FEW_ROWS = {"single": 1000, "ward": 2000}
# Wide rows are better measured only once. For ward, their means would also outweigh the matrix.
WIDE_ROWS = {"single": 2**14, "ward": 2**30}
ROWS_PER_FEATURE = 4
_WARD_ROW_BYTES, _WARD_VALUE_BYTES = 900, 40  # At most, beside the working memory.


def suits(source: Observations, method: str) -> bool:
    """Ward needs means, which rows with gaps do not have."""
    if method not in FEW_ROWS or (method == "ward" and source.problem.skips):
        return False
    wide = min(ROWS_PER_FEATURE * source.problem.features, WIDE_ROWS[method])
    return max(FEW_ROWS[method], wide) < source.n < 2**30 and source.problem.features > 0


def linkage(
    source: Observations, method: str, stages: Stages, device: str | None
) -> NDArray[np.float64]:
    stages.span *= 2
    try:
        return _grow(source, method, device)
    except MemoryError:  # The host may have the room that a GPU lacks.
        if not source.call.fall_back():
            raise
    return _grow(source, method, "cpu")


def _grow(source: Observations, method: str, device: str | None) -> NDArray[np.float64]:
    size = source.n * (_WARD_ROW_BYTES + _WARD_VALUE_BYTES * source.problem.features)
    # The system may promise more than it has, and kill the process when it is written.
    if (
        method == "ward"
        and size > host_memory()
        and not source.call.on_gpu
        and streams.place(device, None) == HOST
    ):
        raise MemoryError(
            f"ward linkage needs up to {size:,} bytes ({size / 1e9:,.1f} GB) for the means of its "
            "clusters, more than there is room for: keep fewer features, as by PCA, or cluster a "
            "sample and place the rest with kneighbors"
        )
    tree = np.empty((source.n - 1, 4))
    source.problem.tree(tree, source.dtype, METHODS.index(method))
    return tree
