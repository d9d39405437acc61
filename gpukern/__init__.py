"""Fast, exact pairwise distances, windows and sums on the GPU and the CPU."""

from contextlib import suppress

with suppress(ModuleNotFoundError):
    from gpukern._native import CudaError
with suppress(ModuleNotFoundError):
    from gpukern._config import FallbackWarning, config
with suppress(ModuleNotFoundError):
    from gpukern._device_array import DeviceArray, to_device
with suppress(ModuleNotFoundError):
    from gpukern._info import info
with suppress(ModuleNotFoundError):
    from gpukern._series import row_switch, sum, sum_of_squares, window_sqdiff
with suppress(ModuleNotFoundError):
    from gpukern._distance import cdist, kneighbors, pdist
with suppress(ModuleNotFoundError):
    from gpukern._squareform import squareform

__version__ = "0.1.0"
