"""The extension module, csrc/python/. Devices, pointers, streams and events are integers."""

from collections.abc import Callable
from typing import Any, Final, TypeAlias

import numpy as np

from gpukern._config import Options
from gpukern._distance.matrix import Matrix
from gpukern._distance.metrics import Metric
from gpukern._runtime.device_array import Operand
from gpukern._runtime.view import Layout, View

_Settings: TypeAlias = tuple[
    int,  # device
    int,  # stream
    tuple[View, ...],  # the arrays on a GPU
    bool,  # detached: copies of pinned memory need only be queued
    bool,  # whether the function waits for its work, so that nothing is left to order or to hold
    Callable[[int, int], object] | None,  # progress
    bool,  # whether to report the end
    Options,
]
# The capsule that owns a resource, and the resource's address or handle.
_Owned: TypeAlias = tuple[object, int]

SUPPORTED_ISA: Final[int]
CUDA_ARCHS: Final[str]
BFLOAT16: Final[np.dtype[Any]]  # A record that stands for PyTorch's and DLPack's bfloat16.

class CudaError(RuntimeError): ...
class FallbackWarning(RuntimeWarning): ...

# view.c. Strides count `unit` bytes, and default to C order.
def layout(
    pointer: int, shape: tuple[int, ...], strides: object, itemsize: int, unit: int = 1, /
) -> Layout: ...
def overlaps(a: Operand, b: Operand, /) -> bool: ...  # Whether they may share memory.
def same_elements(a: Operand, b: Operand, /) -> bool: ...  # Whether they are one view.
def is_c_contiguous(array: Operand, /) -> bool: ...

# runtime.c
def copy(settings: _Settings, to: Operand, source: Operand, /) -> None: ...
def memory_use(device: int, /) -> tuple[int, int]: ...  # Current and peak.
def fail_allocation(nth: int, /) -> int: ...  # The previous count.
def dry_run(
    card: tuple[str, tuple[int, int], int, bool], function: Callable[[], object], /
) -> tuple[float, int, int, int, int, int]: ...  # As gk_dry_run in csrc/core/choice.h.
def is_worth_starting(forgone_seconds: float, /) -> bool: ...

# order.c
def stop_watching() -> None: ...  # Held arrays are no longer released in the background.

# gpu.c
def find_gpus() -> tuple[int, int]: ...  # The count, and the thread's. Raises if there is none.
def usable_gpu(warn: bool, /) -> int: ...  # The thread's, or HOST.
def describe_gpu(device: int, /) -> tuple[str, tuple[int, int], int, int]: ...  # SMs, then bytes.
def select_gpu(device: int, /) -> None: ...
def locate(array: Operand | View, /) -> int: ...  # The GPU that can reach all of it, or HOST.
def cuda_versions() -> tuple[int, int]: ...  # Of the driver and the runtime.
def free_bytes(device: int, /) -> int: ...
def synchronize(device: int, /) -> None: ...  # Also releases the arrays held for its work.
def trim(device: int, /) -> None: ...  # Returns pooled memory to the driver.
def await_stream(device: int, stream: int, /) -> None: ...
def order_streams(device: int, earlier: int, later: int, /) -> None: ...
def record_event(device: int, event: int, stream: int, /) -> None: ...
def follow_event(device: int, event: int, stream: int, /) -> None: ...
def await_event(device: int, event: int, /) -> None: ...
def query_event(device: int, event: int, /) -> bool: ...
def time_events(device: int, start: int, end: int, /) -> float: ...  # In milliseconds.

# resource.c
def allocate(device: int, nbytes: int, stream: int, keep: object, /) -> _Owned: ...
def allocate_pinned(device: int, nbytes: int, /) -> _Owned: ...
def share(owner: object, /) -> None: ...  # Makes freeing it wait for the whole device.
def create_stream(device: int, /) -> _Owned: ...
def create_event(device: int, timing: bool, /) -> _Owned: ...

# dlpack.c
def export_dlpack(view: View, type_code: int, versioned: bool, flags: int, /) -> object: ...
def import_dlpack(
    capsule: object, /
) -> tuple[
    object,  # owner
    int,  # pointer
    tuple[int, ...],  # shape
    tuple[int, ...] | None,  # strides, in elements
    tuple[int, int, int],  # type code, bits, lanes
    tuple[int, int],  # device type and number
    bool,  # read-only
]: ...

# series.c
def sum(settings: _Settings, x: Operand, axis_bits: int, square: bool, out: Operand, /) -> None: ...
def window(
    settings: _Settings, a: Operand, b: Operand, width: int, axis: int, out: Operand, /
) -> None: ...
def row_switch(
    settings: _Settings, mask: Operand, if_true: Operand, if_false: Operand, out: Operand, /
) -> None: ...

# distance.c
def catalogue() -> list[tuple[str, str, str, bool, bool, bool, float, bool, bool]]: ...
def pairwise(
    settings: _Settings,
    metric: Metric,
    a: Matrix,
    b: Matrix | None,
    out: Operand,
    counts: Operand | None,
    layout: int,
    /,
) -> None: ...
def radius_neighbours(
    settings: _Settings,
    metric: Metric,
    a: Matrix,
    b: Matrix | None,
    radius: Operand,
    like: Operand,
    indptr: Operand,
    extend: Callable[[int], tuple[Operand, Operand]],
    labels: tuple[Operand, Operand] | None,
    /,
) -> None: ...
def neighbours(
    settings: _Settings,
    metric: Metric,
    a: Matrix,
    b: Matrix | None,
    distances: Operand,
    indices: Operand,
    labels: tuple[Operand, Operand] | None,
    /,
) -> None: ...
def distance_sums(
    settings: _Settings,
    metric: Metric,
    a: Matrix,
    b: Matrix | None,
    out: Operand,
    labels: Operand,
    undefined: float = ...,
    shares: Operand = ...,
    /,
) -> None: ...
def grow_tree(
    settings: _Settings,
    metric: Metric,
    a: Matrix,
    b: None,
    tree: Operand,
    like: Operand,
    method: int,
    /,
) -> None: ...
def spread(settings: _Settings, metric: Metric, a: Matrix, b: None, out: Operand, /) -> None: ...
def prepare_rows(
    settings: _Settings, metric: Metric, a: Matrix, b: None, size: Operand, out: Operand | None, /
) -> None: ...  # Writes the bytes of `out` to `size`.
def squareform(settings: _Settings, to: Operand, source: Operand, checks: bool, /) -> None: ...

# trees.c
def place_linkage(
    settings: _Settings, n: int, upload_bytes: float, receive: Callable[[int], object], /
) -> None: ...  # Gives `receive` the device on which to merge.
def linkage(
    settings: _Settings, distances: Operand, n: int, method: int = ..., tree: Operand = ..., /
) -> None: ...  # Overwrites the distances. Without a tree, only checks that they are finite.

# genotypes.c
def count_alleles(calls: Operand, counts: Operand, /) -> int: ...
def scan_bim(
    text: Operand, width: int, wanted: int, column: Operand, positions: Operand, /
) -> tuple[int, int, int]: ...
def pack_bases(threads: int, records: tuple[str, ...], sites: int, packed: Operand, /) -> bool: ...
def unpack_bases(
    threads: int, rows: Operand, first: int, listed: Operand, to: Operand, /
) -> None: ...
def gather_calls(
    threads: int, lines: Operand, exchanged: Operand, samples: Operand, is_bed: bool, to: Operand, /
) -> None: ...
def count_calls(threads: int, a: Operand, b: Operand, pairs: Operand, to: Operand, /) -> None: ...
def write_table(
    ids: Operand, starts: Operand, named: Operand, numbers: Operand, digits: int, to: Operand, /
) -> int: ...
