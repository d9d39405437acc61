"""Windows, row switch and sums."""

from gpukern._series.sums import sum, sum_of_squares
from gpukern._series.switch import row_switch
from gpukern._series.windows import window_sqdiff

__all__ = ["row_switch", "sum", "sum_of_squares", "window_sqdiff"]
