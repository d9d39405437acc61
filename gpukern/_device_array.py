"""Arrays that stay on a device between calls."""

from typing import Any

import numpy as np


class DeviceArray:
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    dtype: np.dtype[Any]
    ndim: int
    size: int
    nbytes: int


def to_device(array: Any, *, device: str | None = None, stream: Any = None) -> DeviceArray:
    raise NotImplementedError
