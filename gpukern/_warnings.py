"""Warnings that point at the user's own code."""

import sys
import warnings


def warn(message: str) -> None:
    """Gives a UserWarning at the line that called gpukern."""
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("gpukern."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, stacklevel=level)
