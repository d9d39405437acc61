"""How tests and benchmarks steer and watch calls."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from gpukern import _config, _native
from gpukern._config import ANY_DEVICE, device_name, isas, parse_device, resolve

# gk_engine in csrc/core/call.h
_ENGINES = [None, "direct", "bytes", "bits", "gram", "screen", "overflowing screen", "thin"]
_ENGINES += ["k-d tree", "skipping screen"]
# gk_loop in csrc/core/distance/plan/rates.h
_LOOPS = ["double", "float", "byte-abs", "byte-square", "bits", "short-square", "table"]
_LOOPS += ["gram-float", "gram-double"]
# As csrc/python/bridge.c reports them.
_COUNTS = ("inspected", "packed", "waits", "launches", "uploaded", "terms")


class Trace:
    """The names of the engines, tile loops and devices that have finished work, and what it took.

    An engine that was forced but could not run, or whose guard gave up, is not among the names.
    """

    def __init__(self, outer: Callable[..., None] | None) -> None:
        self.engines: set[str] = set()
        self.loops: set[str] = set()
        self.devices: set[str] = set()
        self.inspected = self.packed = 0  # Input values. The CPU's packing is not counted.
        self.waits = 0  # Of the host for the GPU. Each transfer has one, for the work before it.
        self.launches = 0  # Kernels, and copies within a GPU.
        self.uploaded = 0  # Bytes. With `staged`, the CPU counts those of the inputs.
        self.terms = 0  # Pairs times features that the engines computed, repeats included.
        self._outer = outer

    def __call__(self, device: int, engines: int, loops: int, *counts: int) -> None:
        self.loops |= {name for bit, name in enumerate(_LOOPS) if loops >> bit & 1}
        for name, count in zip(_COUNTS, counts, strict=True):
            setattr(self, name, getattr(self, name) + count)
        self.engines |= {name for bit, name in enumerate(_ENGINES) if name and engines >> bit & 1}
        if device != ANY_DEVICE:
            self.devices.add(device_name(device))
        if self._outer:
            self._outer(device, engines, loops, *counts)


@contextmanager
def force(
    *, engine: str | None = None, isa: str | None = None, staged: bool | None = None
) -> Iterator[Trace]:
    """Forces an engine, an instruction set, or block-by-block copying on the CPU. Nests."""
    if engine not in _ENGINES:
        raise ValueError(f"engine must be one of {_ENGINES}, not {engine!r}")
    if isa is not None and isa not in isas():
        raise ValueError(f"isa must be one of {tuple(isas())} on this processor, not {isa!r}")
    before = _config.options
    trace = Trace(before.trace)
    _config.options = before._replace(
        engine=before.engine if engine is None else _ENGINES.index(engine),
        isa=before.isa if isa is None else isas()[isa],
        staged=before.staged if staged is None else staged,
        trace=trace,
    )
    try:
        yield trace
    finally:
        now = _config.options
        _config.options = before._replace(threads=now.threads, memory_limit=now.memory_limit)


class Card(NamedTuple):
    name: str
    compute_capability: tuple[int, int]
    multiprocessors: int
    fast_float64: bool


class Plan(NamedTuple):
    saving: float  # The seconds that the card would save; negative if the job stays on the CPU.
    # How the card would make a first pass over distances, taking bytes for genotypes.
    loop: str | None
    breadth: int  # The panels along a side of a tile; 0 for a thin one.
    splits: int
    pass_features: int
    split_features: int


def plan(card: Card, function: Callable[[], object]) -> Plan:
    """Plans the function's first operation for a card that need not be there, and runs nothing."""
    saving, loop, *tiles = _native.dry_run(card, function)
    return Plan(saving, _LOOPS[loop] if loop >= 0 else None, *tiles)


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
