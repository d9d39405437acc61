"""Giving the missing calls of a distance call's inputs one code."""

import numbers
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern._genotypes import GAP, Genotypes
from gpukern._inputs.numbers import can_hold
from gpukern._runtime.device_array import widened

Check = Callable[[NDArray[Any]], NDArray[Any]]


def dtype_for(missing: Any) -> np.dtype[Any]:
    """The dtype of the counts once their gaps have that code."""
    wide = isinstance(missing, numbers.Real) and not can_hold(Genotypes.dtype, missing)
    return np.dtype(np.float64) if wide else Genotypes.dtype


def guard(arrays: dict[str, Any], name: str, missing: Any, code: Any) -> Check | None:
    """What each block of that input must pass, if it may hold another reader's code for a gap.

    That is so beside a Genotypes, unless `missing` was given. `code` is what the call skips.
    """
    cohorts = [G for G in arrays.values() if isinstance(G, Genotypes)]
    if missing is not None or not cohorts or isinstance(arrays[name], Genotypes):
        return None
    most = max(cohorts[0]._ploidy, cohorts[0]._HIGHEST)
    return partial(_check_counts, name=name, code=code, most=most)


def _check_counts(block: NDArray[Any], name: str, code: Any, most: int) -> NDArray[Any]:
    values = np.asarray(widened(np.ma.filled(block, 0)))
    least, greatest = (np.fmin, np.fmax) if code != code else (np.minimum, np.maximum)
    for value in (extreme.reduce(values, None, initial=0) for extreme in (least, greatest)):
        if not (GAP < float(value) < most + 1 or value == code):
            cure = (
                f"missing={value}" if code is not None else "`missing`, to a metric that can skip"
            )
            raise ValueError(
                f"{name} has {value}, which is no count of alleles. If it marks a missing call, "
                f"pass it as {cure}. If it is a value, pass the genotypes as G[:]"
            )
    return block


def recode(counts: NDArray[np.int8], missing: Any, name: str) -> NDArray[Any]:
    """Gives gaps the call's code. Without one, the metric cannot skip them."""
    if missing is None and counts.min(initial=0) == GAP:
        raise ValueError(
            f"{name} has missing calls, which this metric cannot skip. Use one that can, such as "
            "cityblock, or keep only the complete variants with genotypes(G, variants=...)"
        )
    if missing is None or missing == GAP:
        return counts
    return np.where(counts == GAP, dtype_for(missing).type(missing), counts)
