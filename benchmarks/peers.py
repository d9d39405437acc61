"""Other libraries' best ways to do the same work.

Each function imports its library and uploads its inputs, then returns the call to be timed.
"""

import os
from collections.abc import Callable
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks.inputs import Array

Timed = Callable[[], object]


def tensor(array: Array) -> Any:
    return import_module("torch").from_numpy(array).cuda()


def torch_pdist(X: Array, p: int) -> Timed:
    torch, x = import_module("torch"), tensor(X).contiguous()
    x = x if x.is_floating_point() else x.float()
    return lambda: torch.pdist(x, p)


def torch_pdist_from_host(X: Array, p: int) -> Timed:
    torch, rows = import_module("torch"), np.ascontiguousarray(X)
    return lambda: torch.pdist(tensor(rows), p).cpu()


def torch_cdist(X: Array) -> Timed:
    """Norms and a matrix product, with no guard against cancellation."""
    torch, x = import_module("torch"), tensor(X)
    return lambda: torch.cdist(x, x)


def torch_int8_product(X: Array) -> Timed:
    """Only the product from which squared distances could be made."""
    torch, x = import_module("torch"), tensor(X).contiguous()
    return lambda: torch._int_mm(x, x.T)


def torch_kneighbors(X: Array, k: int) -> Timed:
    torch, x = import_module("torch"), tensor(X)
    return lambda: [torch.cdist(part, x).topk(k + 1, largest=False) for part in x.split(10_000)]


def torch_where(mask: Array, if_true: Array, if_false: Array) -> Timed:
    torch, operands = (
        import_module("torch"),
        [tensor(x) for x in (mask[:, None], if_true, if_false)],
    )
    return lambda: torch.where(*operands)


def torch_sum(x: Array) -> Timed:
    uploaded = tensor(x)
    return lambda: uploaded.sum().item()


def torch_upload(x: Array) -> Timed:
    import_module("torch")
    return lambda: tensor(x)


def torch_download(shape: tuple[int, ...], dtype: str) -> Timed:
    torch = import_module("torch")
    uploaded = torch.zeros(shape, dtype=getattr(torch, dtype), device="cuda")
    return lambda: uploaded.cpu()


def jax_cityblock(X: Array) -> Timed:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = import_module("jax")
    x = jax.numpy.asarray(X, "float32")
    compiled = jax.jit(lambda a: abs(a[:, None] - a[None]).sum(-1))
    return lambda: compiled(x).block_until_ready()


def cupy_sum(x: Array) -> Timed:
    uploaded = import_module("cupy").asarray(x)
    return lambda: uploaded.sum().item()


def cumsum_windows(library: str, a: Array, b: Array, window: int) -> Timed:
    """Differences of prefix sums, which lose small windows after large values."""
    a, b = map(import_module(library).asarray, (a, b))

    def run() -> object:
        sums = ((a - b) ** 2).cumsum()
        return sums[window:] - sums[:-window]

    return run


def scipy_cdist(XA: Array, XB: Array, metric: str) -> Timed:
    cdist = import_module("scipy.spatial.distance").cdist
    return lambda: cdist(XA, XB, metric)


def scipy_pdist(X: Array, metric: str, **options: Any) -> Timed:
    """On a contiguous float64 copy, which is SciPy's fastest case."""
    pdist, rows = import_module("scipy.spatial.distance").pdist, np.ascontiguousarray(X, "float64")
    return lambda: pdist(rows, metric, **options)
