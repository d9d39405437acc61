"""Calls whose time goes on something other than arithmetic: arguments, launches and transfers."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

import gpukern
from benchmarks import calls, inputs, peers, places, targets
from benchmarks.inputs import Array
from benchmarks.rows.registry import Cases, Scope, row
from benchmarks.rows.series import in_each_library, total
from benchmarks.timing import Case, Timed

NORMS = {"cityblock": 1, "sqeuclidean": 2}


def notebook_inputs(scope: Scope) -> Iterator[tuple[Array, str]]:
    shape = scope.shape(2000, 2000)
    by_feature = inputs.shared("0..3", shape, "float32", order="F")
    yield from ((by_feature, metric) for metric in NORMS)
    if scope.variants:
        yield from ((inputs.shared("0..3", shape, "float32"), metric) for metric in NORMS)


@row
def notebook(scope: Scope) -> Cases:
    for X, metric in notebook_inputs(scope):
        peer = partial(peers.torch_pdist, X, NORMS[metric])
        yield calls.pdist(X, metric).beside({"torch.pdist": peer})
    X, metric = next(notebook_inputs(scope))
    for name, place in places.other_libraries().items() if scope.variants else ():
        yield calls.pdist(X, metric, place).noting(name)


@row
def notebook_direct(scope: Scope) -> Cases:
    for X, metric in notebook_inputs(scope):
        yield replace(calls.pdist(X, metric), engine="direct")


@row
def notebook_host(scope: Scope) -> Cases:
    for X, metric in notebook_inputs(scope):
        peer = partial(peers.torch_pdist_from_host, X, NORMS[metric])
        yield calls.pdist(X, metric, places.on_host, "float32").beside({"torch.pdist": peer})


@row
def small_call(scope: Scope) -> Cases:
    x = inputs.draw("normal", (1, 100), "float64")[0]
    return in_each_library(scope, x, {"torch": partial(peers.torch_sum, x)})


@row
def torch_sum(scope: Scope) -> Cases:
    x = inputs.draw("normal", (1, 100), "float32")[0]
    yield total(x).beside({"torch": partial(peers.torch_sum, x)}, speed_ups={"torch": 1 / 1.25})


@row
def torch_cdist(scope: Scope) -> Cases:
    XA, XB = (inputs.draw("normal", scope.shape(n, 64), "float32", seed=n) for n in (512, 500))
    name, peer = "torch.cdist, unguarded", partial(peers.torch_cdist, XA, XB)
    yield calls.cdist(XA, XB, "euclidean").beside({name: peer}, speed_ups={name: 1 / 0.8})


@row
def big_out_host(scope: Scope) -> Cases:
    X = inputs.draw("normal", scope.shape(*targets.BIG_OUT), "float32")
    peer = partial(peers.torch_download, targets.pairs(len(X)), "float32")
    yield calls.pdist(X, "euclidean", places.on_host).beside({"torch download alone": peer})


def gibibyte(scope: Scope) -> Array:
    return inputs.shared("bytes", scope.shape(2**15, 2**15), "uint8")


def copying(name: str, run: Timed, x: Array) -> Case:
    return Case(f"{name}, 1 GiB", run, lambda result: float(not np.array_equal(result, x)), 0)


@row
def upload(scope: Scope) -> Cases:
    x = gibibyte(scope)
    case = copying("to_device", partial(gpukern.to_device, x), x)
    yield case.beside({"torch": partial(peers.torch_upload, x)})


@row
def download(scope: Scope) -> Cases:
    x = gibibyte(scope)
    case = copying("copy_to_host", gpukern.to_device(x).copy_to_host, x)
    yield case.beside({"torch": partial(peers.torch_download, x.size, "uint8")})
