"""Fast, exact pairwise distances, nearest neighbours and trees on the GPU and the CPU."""

from gpukern._config import config
from gpukern._distance import cdist, kneighbors, pdist
from gpukern._distance.index import Index
from gpukern._distance.radius import radius_neighbors
from gpukern._distance.squareform import squareform
from gpukern._genotypes import genotypes
from gpukern._genotypes.fasta import alignment
from gpukern._info import info
from gpukern._inputs.bits import bits
from gpukern._native import CudaError, FallbackWarning
from gpukern._relatives import relatives, unrelated
from gpukern._runtime.device_array import DeviceArray, to_device
from gpukern._series import row_switch, sum, sum_of_squares, window_sqdiff
from gpukern._sums import distance_sums
from gpukern._trees import linkage

__version__ = "0.3.0"

__all__ = [
    "CudaError",
    "DeviceArray",
    "FallbackWarning",
    "Index",
    "alignment",
    "bits",
    "cdist",
    "config",
    "distance_sums",
    "genotypes",
    "info",
    "kneighbors",
    "linkage",
    "pdist",
    "radius_neighbors",
    "relatives",
    "row_switch",
    "squareform",
    "sum",
    "sum_of_squares",
    "to_device",
    "unrelated",
    "window_sqdiff",
]
