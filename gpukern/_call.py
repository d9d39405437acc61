"""One call of a public function: its arrays, where it runs, and its progress."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import DTypeLike, NDArray

from gpukern import _config, _native
from gpukern._device_array import DeviceArray
from gpukern._progress import Bar

Operand: TypeAlias = NDArray[Any] | DeviceArray
Progress: TypeAlias = bool | Callable[[int, int], object] | None

overlaps: Callable[[Operand, Operand], bool] = _native.overlaps


def broadcast_to(operand: Operand, shape: tuple[int, ...]) -> Operand:
    return operand if operand.shape == shape else np.broadcast_to(operand, shape)


class Call:
    on_device = False
    _bar: Bar | None = None

    def __init__(
        self,
        inputs: tuple[Any, ...],
        out: Any,
        device: str | None,
        stream: Any,
        progress: Progress = None,
    ) -> None:
        self._device = _config.default_device if device is None else _config.parse_device(device)
        if self._device == _config.CURRENT_GPU:
            self._device = 0
        self._progress = progress

    def read(self, array: Any, name: str) -> Operand:
        return np.asarray(array)

    def write(self, out: Any, name: str = "out") -> Operand:
        if not isinstance(out, np.ndarray):
            raise TypeError(f"{name} must be an array, not {type(out).__name__}")
        if not out.flags.writeable:
            raise ValueError(f"{name} is read-only")
        return np.asarray(out)

    def empty(self, shape: tuple[int, ...], dtype: DTypeLike) -> Operand:
        return np.empty(shape, dtype)

    def deliver(self, operand: Operand) -> Any:
        return operand

    def _draw(self, done: int, total: int) -> None:
        if self._bar is None:
            self._bar = Bar(forced=self._progress is True)
        self._bar(done, total)

    def run(self, function: Callable[..., object], *args: object) -> None:
        progress = self._progress
        report = self._draw if progress is None or progress is True else progress or None
        finished = False
        try:
            function((self._device, 1, False, report, bool(progress), _config.options), *args)
            finished = True
        finally:
            if self._bar is not None:
                self._bar.close(finished)
