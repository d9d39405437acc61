"""Single and ward linkage of observations, by searches instead of a matrix."""

import numpy as np
from numpy.typing import NDArray

from gpukern._trees.sources import Observations
from gpukern._trees.stored import METHODS, Stages

# Up to these, a matrix takes only milliseconds, and breaks ties as SciPy does.
FEW_ROWS = {"single": 1000, "ward": 2000}
# Wide rows are better measured only once. For ward, their means would also outweigh the matrix.
WIDE_ROWS = {"single": 2**14, "ward": 2**30}
ROWS_PER_FEATURE = 4


def suits(source: Observations, method: str) -> bool:
    """Ward needs means, which rows with gaps do not have."""
    if method not in FEW_ROWS or (method == "ward" and source.problem.skips):
        return False
    wide = min(ROWS_PER_FEATURE * source.problem.features, WIDE_ROWS[method])
    return max(FEW_ROWS[method], wide) < source.n < 2**30 and source.problem.features > 0


def linkage(source: Observations, method: str, stages: Stages) -> NDArray[np.float64]:
    stages.span *= 2
    tree = np.empty((source.n - 1, 4))
    source.problem.tree(tree, source.dtype, METHODS.index(method))
    return tree
