"""Other libraries' best ways to do the same work on a GPU.

Each function imports its library and uploads its inputs, then returns the call to be timed. It
raises ImportError if the library is not installed.
"""

import os
from importlib import import_module
from typing import Any

import numpy as np

from benchmarks import places
from benchmarks.inputs import Array
from benchmarks.timing import Timed

CUVS_METRICS = ["canberra", "chebyshev", "cityblock", "correlation", "cosine", "euclidean"]
CUVS_METRICS += ["hamming", "jensenshannon", "minkowski", "sqeuclidean"]


def torch() -> Any:
    if not places.torch_has_gpu():
        raise ImportError("there is no PyTorch with a GPU")
    return import_module("torch")


def tensor(array: Array) -> Any:
    torch()
    return places.on_device(array)


def float_rows(X: Array) -> Any:
    """By sample, and in float32 unless floating already."""
    x = tensor(X).contiguous()
    return x if x.is_floating_point() else x.float()


def torch_pdist(X: Array, p: float) -> Timed:
    pdist, x = torch().pdist, float_rows(X)
    return lambda: pdist(x, p)


def torch_pdist_from_host(X: Array, p: float) -> Timed:
    pdist, rows = torch().pdist, np.ascontiguousarray(X)
    return lambda: pdist(places.tensor(rows), p).cpu()


def torch_cdist(XA: Array, XB: Array) -> Timed:
    """Norms and a matrix product, with no guard against cancellation."""
    cdist, a, b = torch().cdist, tensor(XA), tensor(XB)
    return lambda: cdist(a, b)


def torch_cosine(X: Array, centre: bool) -> Timed:
    normalize, x = torch().nn.functional.normalize, float_rows(X)

    def run() -> object:
        unit = normalize(x - x.mean(1, keepdim=True) if centre else x)
        return 1 - unit @ unit.T

    return run


def torch_product(X: Array) -> Timed:
    """Only the product from which distances could be made."""
    x = float_rows(X)
    return lambda: x @ x.T


def torch_int8_product(X: Array) -> Timed:
    """Only the product from which squared distances could be made."""
    product, x = torch()._int_mm, tensor(X).contiguous()
    return lambda: product(x, x.T)


def torch_kneighbors(X: Array, queries: Array, k: int, metric: str) -> Timed:
    library, x = torch(), float_rows(X)
    parts, normalize = float_rows(queries).split(10**9 // len(X)), library.nn.functional.normalize
    if metric == "cosine":
        return lambda: [(normalize(part) @ x.T / x.norm(dim=1)).topk(k) for part in parts]
    if metric == "negative_dot":
        return lambda: [(part @ x.T).topk(k) for part in parts]
    p = 1 if metric == "cityblock" else 2
    return lambda: [library.cdist(part, x, p).topk(k, largest=False) for part in parts]


def torch_half_index(X: Array, queries: Array, k: int) -> Timed:
    """Cosines in float16, of rows that were normalised beforehand, from NumPy to the host."""
    normalize = torch().nn.functional.normalize
    unit = normalize(float_rows(X)).half()
    return lambda: [x.cpu() for x in (normalize(places.tensor(queries)).half() @ unit.T).topk(k)]


def torch_assign(X: Array, queries: Array) -> Timed:
    """Each query's nearest row, from the rows' norms and a product. It gives no distances."""
    addmm, x, asking = torch().addmm, float_rows(X), float_rows(queries)
    return lambda: addmm(x.square().sum(1), asking, x.T, alpha=-2).argmin(1)


def torch_distance_sums(X: Array, groups: Array) -> Timed:
    library, x = torch(), float_rows(X)
    members = library.nn.functional.one_hot(tensor(groups)).float()
    parts = x.split(10**9 // len(X))
    return lambda: library.cat([library.cdist(part, x) @ members for part in parts])


def torch_where(mask: Array, if_true: Array, if_false: Array) -> Timed:
    where, operands = torch().where, [tensor(mask)[:, None], tensor(if_true), tensor(if_false)]
    return lambda: where(*operands)


def torch_sum(x: Array, axis: int | None = None) -> Timed:
    uploaded = tensor(x)
    return (lambda: uploaded.sum().item()) if axis is None else lambda: uploaded.sum(axis)


def torch_upload(x: Array) -> Timed:
    torch()
    return lambda: places.tensor(x)


def torch_download(size: int, dtype: str) -> Timed:
    uploaded = torch().zeros(size, dtype=getattr(torch(), dtype), device="cuda")
    return lambda: uploaded.cpu()


def cuvs_pairwise(XA: Array, XB: Array, metric: str, p: float = 2.0) -> Timed:
    """cuVS has no `pdist`, so among one set of rows it computes both triangles."""
    pairwise = import_module("cuvs.distance").pairwise_distance
    a = float_rows(XA)
    b = a if XB is XA else float_rows(XB)
    dtype = torch().promote_types(a.dtype, torch().float32)
    return lambda: pairwise(a, b, a.new_empty((len(a), len(b)), dtype=dtype), metric, p)


def cuvs_kneighbors(X: Array, queries: Array, k: int, metric: str) -> Timed:
    """Its index, which holds the norms, is built beforehand."""
    brute_force = import_module("cuvs.neighbors.brute_force")
    x, asking = float_rows(X), float_rows(queries)
    index = brute_force.build(x, metric=metric.replace("negative_dot", "inner_product"))
    return lambda: (brute_force.search(index, asking, k), x)  # The index only borrows x.


def faiss_kneighbors(X: Array, queries: Array, k: int, metric: str) -> Timed:
    faiss = import_module("faiss")
    if not hasattr(faiss, "StandardGpuResources"):
        raise ImportError("this FAISS has no GPU code")
    import_module("faiss.contrib.torch_utils")  # Lets its functions take tensors.
    resources, x, asking = faiss.StandardGpuResources(), float_rows(X), float_rows(queries)
    kinds = {"cityblock": faiss.METRIC_L1, "negative_dot": faiss.METRIC_INNER_PRODUCT}
    kind = kinds.get(metric, faiss.METRIC_L2)
    if metric == "cosine":  # Which orders unit rows as euclidean does.
        x, asking = map(torch().nn.functional.normalize, (x, asking))
    return lambda: faiss.knn_gpu(resources, asking, x, k, metric=kind)


def jax_cityblock(X: Array) -> Timed:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = import_module("jax")
    x = jax.numpy.asarray(X, "float32")
    compiled = jax.jit(lambda a: abs(a[:, None] - a[None]).sum(-1))
    return lambda: compiled(x).block_until_ready()


def cupy_sum(x: Array) -> Timed:
    uploaded = import_module("cupy").asarray(x)
    return lambda: uploaded.sum().item()


def cumsum_windows(library: str, a: Any, b: Any, window: int) -> Timed:
    """Differences of prefix sums, which lose small windows after large values."""
    a, b = map(import_module(library).asarray, (a, b))

    def run() -> object:
        sums = ((a - b) ** 2).cumsum()
        return sums[window:] - sums[:-window]

    return run
