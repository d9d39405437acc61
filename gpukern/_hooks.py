"""How tests and benchmarks steer and watch calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gpukern import _config, _native
from gpukern._config import ANY_DEVICE, device_name, isas, parse_device, resolve

_ENGINES = (None, "direct", "bytes", "bits", "gram")  # gk_engine in csrc/core/call.h


class Trace:
    """The names of the engines and devices that calls have used."""

    def __init__(self, outer: Callable[[int, int], None] | None) -> None:
        self.engines: set[str] = set()
        self.devices: set[str] = set()
        self._outer = outer

    def __call__(self, device: int, engines: int) -> None:
        self.engines |= {name for bit, name in enumerate(_ENGINES) if name and engines >> bit & 1}
        if device != ANY_DEVICE:
            self.devices.add(device_name(device))
        if self._outer:
            self._outer(device, engines)


@contextmanager
def force(
    *, engine: str | None = None, isa: str | None = None, staged: bool | None = None
) -> Iterator[Trace]:
    """Forces an engine, an instruction set, or block-by-block copying on the CPU. Nests."""
    if engine not in _ENGINES:
        raise ValueError(f"engine must be one of {_ENGINES}, not {engine!r}")
    if isa is not None and isa not in isas():
        raise ValueError(f"isa must be one of {isas()} on this processor, not {isa!r}")
    before = _config.options
    trace = Trace(before.trace)
    _config.options = before._replace(
        engine=before.engine if engine is None else _ENGINES.index(engine),
        isa=before.isa if isa is None else isas().index(isa),
        staged=before.staged if staged is None else staged,
        trace=trace,
    )
    try:
        yield trace
    finally:
        now = _config.options
        _config.options = before._replace(threads=now.threads, memory_limit=now.memory_limit)


class Fault:
    """Whether the allocation that was to fail was reached."""

    fired = False


@contextmanager
def fail_allocation(nth: int) -> Iterator[Fault]:
    """Makes the nth native allocation in the block fail, counting from 1, on host or device."""
    fault = Fault()
    _native.fail_allocation(nth)
    try:
        yield fault
    finally:
        fault.fired = _native.fail_allocation(0) == 0


class MemoryUse(NamedTuple):
    current: int
    peak: int


def memory_use(device: str = "cpu") -> MemoryUse:
    """The bytes that gpukern holds now, and the most since last asked, DeviceArrays included."""
    return MemoryUse(*_native.memory_use(resolve(parse_device(device))))
