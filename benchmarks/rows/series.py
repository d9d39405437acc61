"""Windows, sums and the row switch."""

from functools import partial

import numpy as np

import gpukern
from benchmarks import errors, inputs, peers, places
from benchmarks.inputs import Array
from benchmarks.places import Place, on_device, on_host
from benchmarks.rows.registry import Cases, Scope, row
from benchmarks.timing import Case, Peers

LENGTH = 100_000_000


def signals(scope: Scope, length: int = LENGTH) -> tuple[Array, Array]:
    a, b = inputs.shared("normal", scope.shape(2, length), "float64")
    return a, b


def windows(a: Array, b: Array, widths: list[int], place: Place = on_device) -> Cases:
    first, second, library = place(a), place(b), "NumPy" if place is on_host else "CuPy"
    for width in widths:
        peer = partial(peers.cumsum_windows, library.lower(), first, second, width)
        yield Case(
            f"against {b.dtype}, width {width:,}",
            partial(gpukern.window_sqdiff, first, second, width),
            partial(errors.of_windows, a=a, b=b, window=width),
            errors.TOLERANCE["float64"],
            peers={f"{library} cumsum": peer},
        )


def total(x: Array, place: Place = on_device, axis: int | None = None) -> Case:
    shape = " x ".join(f"{length:,}" for length in x.shape)
    return Case(
        f"sum {'of' if axis is None else 'down'} {shape} {x.dtype}",
        partial(gpukern.sum, place(x), axis),
        partial(errors.of_sum, x=x, axis=axis),
        errors.SUM_TOLERANCE[x.dtype.name],
    )


def in_each_library(scope: Scope, x: Array, rivals: Peers) -> Cases:
    yield total(x).beside(rivals)
    for name, place in places.other_libraries().items() if scope.variants else ():
        yield total(x, place).noting(name)


def switch(shape: tuple[int, ...], place: Place) -> tuple[Case, list[Array]]:
    mask = np.random.default_rng(0).random(shape[0]) < 0.5
    arrays = [mask, *(inputs.draw("uniform", shape, "float32", seed=seed) for seed in (0, 1))]
    run = partial(gpukern.row_switch, *map(place, arrays))
    return Case("float32", run, lambda result: errors.of_rows(result, *arrays), 0), arrays


@row
def window(scope: Scope) -> Cases:
    a, b = signals(scope)
    yield from windows(a, b, [100])
    if scope.variants:
        yield from windows(a, inputs.draw("0..3", (1, len(a)), "int64")[0], [100])


@row
def window_wide(scope: Scope) -> Cases:
    a, b = signals(scope)
    widths = [1, 7, 1000, 4097, 30_000, 1_000_003, 10_000_000] if scope.variants else [1_000_003]
    return windows(a, b, [min(width, len(a) // 10) for width in widths])


@row
def sum_(scope: Scope) -> Cases:
    x = signals(scope)[0]
    rivals: Peers = {"CuPy": partial(peers.cupy_sum, x), "torch": partial(peers.torch_sum, x)}
    return in_each_library(scope, x, rivals)


@row
def narrow_sum(scope: Scope) -> Cases:
    x = inputs.draw("normal", scope.shape(33_000_000, 3), "float32")
    peer = partial(peers.torch_sum, x, 0)
    yield total(x, axis=0).beside({"torch": peer}, speed_ups={"torch": 1 / 1.05})


@row
def row_switch(scope: Scope) -> Cases:
    case, arrays = switch(scope.shape(262_144, 1024), on_device)
    yield case.beside({"torch.where": partial(peers.torch_where, *arrays)})
