"""The workloads. Shapes are samples x features; data is on the device unless a row says host."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

import gpukern
from benchmarks import errors, inputs, peers
from benchmarks.inputs import Array
from benchmarks.peers import Timed
from benchmarks.timing import Case

Size = Callable[..., tuple[int, ...]]  # Gives the shape to use in place of a full-sized one.
Cases = Iterator[Case]
ROWS: dict[str, Callable[[Size], Cases]] = {}
EXTRAS = ["sweep", "beyond-memory"]  # Run only when named.

BOOLEAN = ["dice", "hamming", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
NUMERIC = ["braycurtis", "canberra", "chebyshev", "cityblock", "correlation", "cosine", "euclidean"]
NUMERIC += ["jensenshannon", "mahalanobis", "minkowski", "seuclidean", "sqeuclidean"]
POWER = {"cityblock": 1, "sqeuclidean": 2}
SUM_TOLERANCE = 40 * 2.0**-52


def row(cases: Callable[[Size], Cases]) -> Callable[[Size], Cases]:
    ROWS[cases.__name__.rstrip("_").replace("_", "-")] = cases
    return cases


def pdist(
    X: Array,
    metric: str,
    *,
    host: bool = False,
    columns: bool = False,
    options: dict[str, Any] | None = None,
    **fields: Any,
) -> Case:
    """float32 input asks for a float32 result, and whole numbers must come out exact."""
    options = options or {}
    dtype = "float32" if X.dtype == np.float32 else "float64"
    operand = X if host else gpukern.to_device(X)
    samples = X.T if columns else X
    exact = metric in POWER and not options and not np.any(X[:1, :1000] % 1)
    return Case(
        f"{metric}, by {'sample' if samples.flags.c_contiguous else 'feature'}",
        partial(gpukern.pdist, operand, metric, columns=columns, dtype=dtype, **options),
        lambda result: errors.of_pdist(result, samples, metric, **options),
        0 if exact else errors.TOLERANCE[dtype],
        **fields,
    )


def on_cpu(case: Case, target_ratio: float | None) -> Case:
    settings = {"device": "cpu", "threads": 2}
    return replace(case, target_ratio=target_ratio, settings=settings, on_gpu=False)


def notebook_inputs(size: Size) -> Iterator[tuple[Array, str]]:
    X = inputs.whole(size(2000, 2000), 3, "float32")
    return ((stored, metric) for metric in POWER for stored in (X, np.asfortranarray(X)))


@row
def notebook(size: Size) -> Cases:
    for X, metric in notebook_inputs(size):
        peer = {"torch.pdist": partial(peers.torch_pdist, X.T, POWER[metric])}
        case = pdist(X, metric, columns=True, target_ms=0.15, peers=peer)
        yield case
        yield replace(case, variant=f"{case.variant}, forced", engine="direct", target_ms=0.6)


@row
def notebook_host(size: Size) -> Cases:
    for X, metric in notebook_inputs(size):
        peer = {"torch.pdist": partial(peers.torch_pdist_from_host, X.T, POWER[metric])}
        yield pdist(X, metric, host=True, columns=True, target_ms=2, peers=peer)


def cityblock(X: Array, target_ms: float) -> Case:
    rivals = {"torch.pdist": partial(peers.torch_pdist, X, 1)}
    if X.dtype != np.float64:
        rivals["jax.jit"] = partial(peers.jax_cityblock, X)
    return pdist(X, "cityblock", target_ms=target_ms, peers=rivals)


def euclidean(X: Array, metric: str, target_ms: float) -> Case:
    peer = {"torch.cdist, unguarded": partial(peers.torch_cdist, X)}
    return pdist(X, metric, target_ms=target_ms, peers=peer)


@row
def l1_f32(size: Size) -> Cases:
    yield cityblock(inputs.normal(size(16_384, 1024), "float32"), 11.5)


@row
def l1_f64(size: Size) -> Cases:
    yield cityblock(inputs.normal(size(16_384, 1024), "float64"), 23)


@row
def l2_f32(size: Size) -> Cases:
    yield euclidean(inputs.normal(size(16_384, 1024), "float32"), "sqeuclidean", 3)


@row
def l2_f64(size: Size) -> Cases:
    yield euclidean(inputs.normal(size(16_384, 1024), "float64"), "sqeuclidean", 7)


@row
def l2_clustered(size: Size) -> Cases:
    yield pdist(inputs.clustered(size(16_384, 1024), "float32"), "sqeuclidean", target_ms=14)


@row
def low_dim(size: Size) -> Cases:
    yield euclidean(inputs.normal(size(32_768, 3), "float32"), "euclidean", 1.2)


@row
def l1_u8(size: Size) -> Cases:
    yield cityblock(inputs.whole(size(16_384, 1024), 255, "uint8"), 3.2)


def genotypes(size: Size, metric: str, missing: float = 0, **fields: Any) -> Cases:
    X = inputs.whole(size(8192, 131_072), 2, "int8", missing)
    options = {"missing": -1} if missing else {}
    if metric == "sqeuclidean":
        fields["peers"] = {"int8 product alone": partial(peers.torch_int8_product, X)}
    yield pdist(X, metric, options=options, **fields)
    yield pdist(X.reshape(X.shape[::-1]), metric, columns=True, options=options, **fields)


@row
def geno_l1(size: Size) -> Cases:
    return genotypes(size, "cityblock", target_ms=5)


@row
def geno_l2(size: Size) -> Cases:
    return genotypes(size, "sqeuclidean", target_ms=7.5)


@row
def geno_missing(size: Size) -> Cases:
    return genotypes(size, "cityblock", missing=0.02, target_ms=15)


@row
def geno_tall(size: Size) -> Cases:
    yield pdist(
        inputs.whole(size(4_000_000, 1000), 2, "int8"), "cityblock", columns=True, target_ms=6
    )


@row
def geno_tall_host(size: Size) -> Cases:
    G = inputs.whole(size(4_000_000, 1000), 2, "int8")
    peer = {"torch upload alone": partial(peers.torch_upload, G)}
    yield pdist(G, "cityblock", host=True, columns=True, target_ms=200, peers=peer)


@row
def big_out_host(size: Size) -> Cases:
    X = inputs.normal(size(32_768, 16), "float32")
    pairs = len(X) * (len(X) - 1) // 2
    peer = {"torch download alone": partial(peers.torch_download, (pairs,), "float32")}
    yield pdist(X, "euclidean", host=True, target_ms=170, peers=peer)


@row
def knn(size: Size) -> Cases:
    X = inputs.normal(size(100_000, 128), "float32")
    yield Case(
        "euclidean, k = 10",
        partial(gpukern.kneighbors, gpukern.to_device(X), 10),
        partial(errors.of_kneighbors, X=X),
        errors.TOLERANCE["float32"],
        target_ms=60,
        peers={"torch.cdist + topk": partial(peers.torch_kneighbors, X, 10)},
    )


def metric_inputs(shape: tuple[int, ...]) -> Iterator[tuple[Array, str, dict[str, Any]]]:
    X = np.random.default_rng(0).random(shape)
    for metric in NUMERIC + BOOLEAN:
        options = {"p": 1.7} if metric == "minkowski" else {}
        yield np.rint(X) if metric in BOOLEAN else X, metric, options


@row
def metrics(size: Size) -> Cases:
    for X, metric, options in metric_inputs(size(8192, 256)):
        yield pdist(X, metric, options=options, seconds=0.03)


def windows(a: Array, b: Array, widths: list[int], host: bool = False, **fields: Any) -> Cases:
    first, second = (x if host else gpukern.to_device(x) for x in (a, b))
    for width in widths:
        library = "numpy" if host else "cupy"
        yield Case(
            f"against {b.dtype}, width {width:,}",
            partial(gpukern.window_sqdiff, first, second, width),
            partial(errors.of_windows, a=a, b=b, window=width),
            errors.TOLERANCE["float64"],
            peers={f"{library} cumsum": partial(peers.cumsum_windows, library, a, b, width)},
            **fields,
        )


@row
def window(size: Size) -> Cases:
    a, b = inputs.normal(size(2, 100_000_000), "float64")
    yield from windows(a, b, [100], target_ms=1.15)
    yield from windows(a, inputs.whole(a.shape, 5, "int64"), [100], target_ms=1.15)


@row
def window_wide(size: Size) -> Cases:
    a, b = inputs.normal(size(2, 100_000_000), "float64")
    widths = [1, 7, 1000, 4097, 30_000, 1_000_003, 10_000_000]
    return windows(a, b, [width for width in widths if width < len(a)], target_ms=2.5, seconds=0.05)


def total(x: Array, operand: Any, **fields: Any) -> Case:
    error = partial(errors.of_sum, x=x)
    return Case(
        f"{x.size:,} float64", partial(gpukern.sum, operand), error, SUM_TOLERANCE, **fields
    )


@row
def sum_(size: Size) -> Cases:
    x = inputs.normal(size(2, 100_000_000), "float64")[0]
    yield total(x, gpukern.to_device(x), target_ms=0.31, peers={"cupy": partial(peers.cupy_sum, x)})


@row
def small_call(size: Size) -> Cases:
    x = inputs.normal(size(100), "float64")
    peer = {"torch": partial(peers.torch_sum, x)}
    yield total(x, gpukern.to_device(x), target_ms=0.025, peers=peer)


def switch(shape: tuple[int, ...], place: Callable[[Array], Any]) -> tuple[Case, list[Array]]:
    mask = np.random.default_rng(0).random(shape[0]) < 0.5
    arrays = [mask, *inputs.normal((2, *shape), "float32")]
    run = partial(gpukern.row_switch, *map(place, arrays))
    return Case("float32", run, lambda result: errors.of_rows(result, *arrays), 0), arrays


@row
def row_switch(size: Size) -> Cases:
    case, arrays = switch(size(262_144, 1024), gpukern.to_device)
    yield replace(case, target_ms=0.85, peers={"torch.where": partial(peers.torch_where, *arrays)})


@row
def transfer(size: Size) -> Cases:
    x = inputs.whole(size(2**30), 255, "uint8")

    def case(name: str, run: Timed, bytes_per_second: float, peer: Callable[[], Timed]) -> Case:
        return Case(
            f"{name}, 1 GiB",
            run,
            lambda result: float(not np.array_equal(result, x)),
            0,
            target_ms=1e3 * x.nbytes / bytes_per_second,
            peers={"torch": peer},
        )

    yield case("to_device", partial(gpukern.to_device, x), 25e9, partial(peers.torch_upload, x))
    download = partial(peers.torch_download, x.shape, "uint8")
    yield case("copy_to_host", gpukern.to_device(x).copy_to_host, 15e9, download)


def against_scipy(
    X: Array, metric: str, ratio: float, columns: bool = False, **options: Any
) -> Case:
    peer = partial(peers.scipy_pdist, X.T if columns else X, metric, **options)
    case = pdist(X, metric, host=True, columns=columns, options=options, peers={"scipy": peer})
    return on_cpu(case, ratio)


@row
def cpu_l1_f32(size: Size) -> Cases:
    yield against_scipy(inputs.normal(size(2000, 2000), "float32"), "cityblock", 18)


@row
def cpu_l1_f64(size: Size) -> Cases:
    yield against_scipy(inputs.normal(size(2000, 2000), "float64"), "cityblock", 9)


@row
def cpu_notebook(size: Size) -> Cases:
    for X, metric in notebook_inputs(size):
        yield against_scipy(X, metric, 70 if metric == "cityblock" else 30, columns=True)


@row
def cpu_metrics(size: Size) -> Cases:
    for X, metric, options in metric_inputs(size(1000, 256)):
        ratio = 1.5 if metric in ("jensenshannon", "minkowski") else 3
        case = against_scipy(X, metric, ratio, **options)
        if metric == "mahalanobis":  # SciPy takes a matrix product for each pair.
            few = X[: len(X) // 5]
            peer = partial(peers.scipy_pdist, few, metric, VI=np.linalg.inv(np.cov(X.T)))
            share = len(few) * (len(few) - 1) / (len(X) * (len(X) - 1))
            case = replace(case, peers={"scipy, scaled up": peer}, peer_share=share)
        yield case


@row
def cpu_window(size: Size) -> Cases:
    a, b = inputs.normal(size(2, 10_000_000), "float64")
    return (on_cpu(case, 3) for case in windows(a, b, [100], host=True))


@row
def cpu_sum(size: Size) -> Cases:
    x = inputs.normal(size(2, 10_000_000), "float64")[0]
    yield on_cpu(total(x, x, peers={"numpy": lambda: x.sum}), 1)


@row
def cpu_row_switch(size: Size) -> Cases:
    case, (mask, *branches) = switch(size(10_000, 1000), np.asarray)
    case.peers = {"numpy": lambda: partial(np.where, mask[:, None], *branches)}
    yield on_cpu(case, 1)


@row
def cpu_tiny(size: Size) -> Cases:
    yield against_scipy(inputs.normal(size(10, 3), "float64"), "euclidean", 0.5)


@row
def cpu_losses(size: Size) -> Cases:
    """Shapes on which the CPU does badly. They have no targets."""
    X = inputs.normal(size(2_000_000, 3), "float64")
    query = X[:1] + 1
    for metric in ("euclidean", "cosine"):
        run = partial(gpukern.cdist, query, X, metric)
        error = partial(errors.of_cdist, XA=query, XB=X, metric=metric)
        variant = f"{metric}, 1 by {len(X):,} x 3"
        case = Case(variant, run, error, errors.TOLERANCE["float64"])
        case.peers = {"scipy": partial(peers.scipy_cdist, query, X, metric)}
        yield on_cpu(case, None)
    wide, few = inputs.normal(size(4, 2_500_000), "float32"), X[:100, 0].copy()
    case = Case(
        f"sum down 4 x {wide.shape[1]:,} float32",
        partial(gpukern.sum, wide, 0),
        partial(errors.of_sum, x=wide, axis=0),
        2.0**-23,
        peers={"numpy": lambda: partial(wide.sum, 0)},
    )
    yield on_cpu(case, None)
    case = total(few, few, peers={"numpy": lambda: partial(np.sum, few)})
    yield on_cpu(replace(case, variant=f"sum of {case.variant}"), None)


# Rows, rows of a second input (0 for pdist), and features.
SWEEP = [(2, 0, 1), (2, 0, 1_000_000), (16, 0, 1000), (100, 0, 100), (100, 0, 1_000_000)]
SWEEP += [(500, 0, 500), (1000, 0, 16), (1000, 0, 2000), (1000, 0, 100_000), (4000, 0, 64)]
SWEEP += [(4000, 0, 4000), (16_000, 0, 8), (16_000, 0, 128), (50_000, 0, 1), (50_000, 0, 32)]
SWEEP += [(1, 50_000, 128), (8, 50_000, 1024), (50_000, 8, 1024), (64, 1000, 100_000)]


@row
def sweep(size: Size) -> Cases:
    """The automatic choice of engine should come within 20% of the best."""
    for kind, metric, engines in [
        ("0..2", "cityblock", ("bytes", "bits")),
        ("0..255", "sqeuclidean", ("bytes",)),
        ("normal", "sqeuclidean", ("gram",)),
    ]:
        for n, m, features in (size(*shape) for shape in SWEEP):
            shape = (n + m, features)
            if kind == "normal":
                X = inputs.normal(shape, "float32")
            else:
                X = inputs.whole(shape, int(kind[3:]), "uint8")
            case = pdist(X, metric) if m == 0 else cdist(X[:n], X[n:], metric)
            variant = f"{kind}, {n}{f' by {m}' * (m > 0)} x {features}"
            rivals = ("direct", *engines)
            yield replace(case, variant=variant, target_ratio=1 / 1.2, rivals=rivals, seconds=0.015)


def cdist(XA: Array, XB: Array, metric: str) -> Case:
    return Case(
        metric,
        partial(gpukern.cdist, gpukern.to_device(XA), gpukern.to_device(XB), metric),
        partial(errors.of_cdist, XA=XA, XB=XB, metric=metric),
        errors.TOLERANCE["float32"] if XA.dtype == np.float32 else 0,
    )


@row
def beyond_memory(size: Size) -> Cases:
    """Host genotypes under a 2 GB limit: ten times the features should need no more memory."""
    G = inputs.whole(size(20_000_000, 1000), 2, "int8")
    for part in (G[: len(G) // 10], G):
        case = pdist(
            part, "cityblock", host=True, columns=True, settings={"memory_limit": 2 * 10**9}
        )
        yield replace(case, variant=f"{part.shape[1]:,} x {len(part):,}")
