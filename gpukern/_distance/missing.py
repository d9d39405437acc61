"""The code that marks a call's missing values."""

import numbers
from collections.abc import Collection
from typing import Any

import numpy as np

from gpukern._distance.matrix import Matrix
from gpukern._distance.metrics import SKIPPING, canonical_name
from gpukern._genotypes import GAP, Genotypes
from gpukern._inputs.numbers import can_hold, is_bfloat16


def choose_code(missing: Any, metric: Any, inputs: Collection[Any]) -> Any:
    """`missing` if it is given, else what "nan_euclidean" or a Genotypes implies, else None."""
    if missing is not None:
        narrow = isinstance(missing, np.generic) and is_bfloat16(missing.dtype)
        return float(missing) if narrow else missing
    if callable(metric):
        return None
    cohorts = [isinstance(x, Genotypes) for x in inputs]
    # Among Genotypes alone, their own code means the same as NaN and is faster.
    if metric.lower() == "nan_euclidean" and set(cohorts) != {True}:
        return np.nan
    return GAP if any(cohorts) and canonical_name(metric) in SKIPPING else None


def is_needless(missing: Any, dtypes: list[np.dtype[Any]]) -> bool:
    """Whether a code of NaN can be dropped: it was only implied, and the inputs are integers."""
    return missing is None and all(dtype.kind in "biu" for dtype in dtypes)


def check_sentinel(
    name: str, missing: object, matrices: tuple[Matrix, ...], awaits_queries: bool = False
) -> float | None:
    """The value that marks missing data, once it is known to suit the metric and the dtypes."""
    if missing is None and all(matrix.mask is None for matrix in matrices):
        return None
    if name not in SKIPPING:
        raise ValueError(
            f"the {name} metric cannot skip missing or masked values; these can: "
            + ", ".join(SKIPPING)
        )
    if missing is None:
        return None
    if not isinstance(missing, numbers.Real | np.bool_):
        raise TypeError(f"missing must be a number or NaN, not {type(missing).__name__}")
    # bfloat16 has float32's range.
    dtypes = [np.dtype("f4") if is_bfloat16(x.values.dtype) else x.values.dtype for x in matrices]
    # One input may be unable to hold the code, as integer queries beside rows with NaN are.
    if not awaits_queries and not any(can_hold(dtype, missing) for dtype in dtypes):
        raise ValueError(
            f"missing={missing} can never occur: dtype {dtypes[0]} cannot hold that value. Pass "
            "the code as it is stored"
        )
    code = float(missing)
    if 0 < abs(code) < 1 and any(x.kind == "f" and x.type(code) == 0 for x in dtypes):
        raise ValueError(f"missing={missing} rounds to 0 in an input: mark gaps with NaN instead")
    return code
