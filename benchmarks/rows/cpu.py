"""NumPy arrays on two threads. Each target is a speed-up over a peer in the same run."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from benchmarks import calls, cpu_peers, files, inputs, targets
from benchmarks.inputs import Array
from benchmarks.places import on_host
from benchmarks.rows.cohorts import snp_distances
from benchmarks.rows.genotypes import from_file
from benchmarks.rows.metrics import every_metric
from benchmarks.rows.overheads import notebook_inputs
from benchmarks.rows.registry import Cases, Scope, row
from benchmarks.rows.series import signals, switch, total, windows
from benchmarks.rows.sums import scattered, silhouette
from benchmarks.rows.trees import linkage
from benchmarks.timing import Case, Timed
from gpukern import _config

Rival = tuple[str, Callable[[], Timed], float | None]  # Its name, its call, and the target over it.


def against(case: Case, *rivals: Rival, **fields: Any) -> Case:
    return case.beside(
        {name: prepare for name, prepare, _ in rivals},
        speed_ups={name: speed_up for name, _, speed_up in rivals if speed_up},
        settings={"device": "cpu", "threads": cpu_peers.THREADS},
        on_gpu=False,
        seconds=0.3,
        **fields,
    )


def instruction_sets() -> list[str]:
    """Those that the kernels may use: all that the processor has, unless `--isa` allows fewer."""
    return [name for name, bits in _config.isas().items() if bits & ~_config.options.isa == 0]


def by_instruction_set(avx512: float, otherwise: float) -> float:
    return avx512 if "avx512" in instruction_sets() else otherwise


def against_scipy(X: Array, metric: str, speed_up: float, **options: Any) -> Case:
    peer = partial(cpu_peers.scipy_pdist, X, metric, **options)
    return against(calls.pdist(X, metric, on_host, **options), ("SciPy", peer, speed_up))


def cityblock(scope: Scope, dtype: str) -> Cases:
    X = inputs.draw("normal", scope.shape(2000, 2000), dtype)
    yield against_scipy(X, "cityblock", targets.CITYBLOCK_OVER_SCIPY[dtype])


@row
def cpu_l1_f32(scope: Scope) -> Cases:
    return cityblock(scope, "float32")


@row
def cpu_l1_f64(scope: Scope) -> Cases:
    return cityblock(scope, "float64")


def product(scope: Scope, metric: str, kind: str, dtype: str, speed_up: float) -> Cases:
    XA, XB = (inputs.draw(kind, scope.shape(4000, 1024), dtype, seed=seed) for seed in (0, 1))
    yield against(
        calls.cdist(XA, XB, metric, on_host),
        ("NumPy product alone", partial(cpu_peers.numpy_product, XA, XB), speed_up),
        ("scikit-learn", partial(cpu_peers.sklearn_cdist, XA, XB, metric), 1.1),
    )


@row
def cpu_l2_f32(scope: Scope) -> Cases:
    return product(scope, "euclidean", "normal", "float32", targets.OVER_PRODUCT)


@row
def cpu_l2_f64(scope: Scope) -> Cases:
    return product(scope, "euclidean", "normal", "float64", targets.OVER_PRODUCT)


@row
def cpu_cosine(scope: Scope) -> Cases:
    yield from product(scope, "cosine", "normal", "float32", targets.OVER_PRODUCT)
    if scope.variants:
        yield from product(scope, "cosine", "normal", "float64", targets.OVER_PRODUCT)


@row
def cpu_l2_u8(scope: Scope) -> Cases:
    return product(scope, "euclidean", "bytes", "uint8", by_instruction_set(2, 1))


def neighbours(shape: tuple[int, ...]) -> Cases:
    X, speed_up = inputs.draw("normal", shape, "float32"), by_instruction_set(3, 1.8)
    yield against(
        calls.kneighbors(X, 10, "euclidean", on_host, "float64"),
        ("FAISS", partial(cpu_peers.faiss_kneighbors, X, 10), speed_up),
        ("scikit-learn", partial(cpu_peers.sklearn_kneighbors, X, 10), None),
    )


@row
def cpu_knn(scope: Scope) -> Cases:
    return neighbours(scope.shape(20_000, 128))


@row
def cpu_knn_wide(scope: Scope) -> Cases:
    return neighbours(scope.shape(8000, 768))


@row
def cpu_knn_3d(scope: Scope) -> Cases:
    X = inputs.draw("uniform", scope.shape(200_000, 3), "float64")
    peer = "SciPy's KDTree", partial(cpu_peers.scipy_kneighbors, X, 10), 1
    yield against(calls.kneighbors(X, 10, "euclidean", on_host), peer)


@row
def cpu_knn_bits(scope: Scope) -> Cases:
    X = inputs.draw("binary", scope.shape(10_000, 2048), "bool")
    peer = "FAISS", partial(cpu_peers.faiss_kneighbors, X, 10), by_instruction_set(1.5, 1)
    yield against(calls.kneighbors(X, 10, "hamming", on_host), peer)


def indexed(kind: str, shape: tuple[int, ...], dtype: str, metric: str, speed_up: float) -> Cases:
    X, query = inputs.draw(kind, shape, dtype), inputs.draw(kind, (1, shape[1]), dtype, seed=1)
    peer = "FAISS", partial(cpu_peers.faiss_index, X, query, 10), speed_up
    yield against(calls.in_index(X, query, metric, "cpu"), peer)


@row
def cpu_index(scope: Scope) -> Cases:
    return indexed("normal", scope.shape(120_000, 384), "float32", "cosine", 1.5)


@row
def cpu_index_bits(scope: Scope) -> Cases:
    return indexed("binary", scope.shape(200_000, 2048), "bool", "hamming", 0.9)


@row
def cpu_assign(scope: Scope) -> Cases:
    queries, X = (
        inputs.draw("normal", scope.shape(n, 50), "float32", seed=n) for n in (200_000, 20)
    )
    peer = "KMeans.predict", partial(cpu_peers.sklearn_assign, X, queries), 0.7
    yield against(calls.kneighbors(X, 1, "euclidean", on_host, queries=queries), peer)


@row
def cpu_average(scope: Scope) -> Cases:
    X = inputs.draw("normal", scope.shape(10_000, 50), "float32")
    yield against(
        linkage(X, "average", on_host),
        ("fastcluster", partial(cpu_peers.fastcluster_linkage, X, "average"), 2.5),
        ("SciPy", partial(cpu_peers.scipy_linkage, X, "average"), None),
    )


@row
def cpu_silhouette(scope: Scope) -> Cases:
    X = inputs.draw("normal", scope.shape(20_000, 50), "float32")
    for count in [30, len(X) // 6][: 1 + scope.variants]:
        groups = scattered(len(X), count)
        peer = "scikit-learn", partial(cpu_peers.sklearn_silhouettes, X, groups), 3.5
        yield against(silhouette(X, groups, on_host), peer)


def against_vectors(scope: Scope, method: str, speed_up: float) -> Cases:
    X = inputs.draw("normal", scope.shape(20_000, 50), "float32")
    peer = "fastcluster", partial(cpu_peers.fastcluster_vectors, X, method), speed_up
    yield against(linkage(X, method, on_host), peer)


@row
def cpu_single(scope: Scope) -> Cases:
    return against_vectors(scope, "single", 20)


@row
def cpu_ward(scope: Scope) -> Cases:
    return against_vectors(scope, "ward", 10)


def against_plink(scope: Scope, metric: str, program: str, options: str, speed_up: float) -> Cases:
    stored = files.fileset(*scope.shape(2504, 100_000))
    peer = program, partial(cpu_peers.plink, program, stored.path, options), speed_up
    yield against(from_file(stored, metric), peer)


@row
def cpu_bed(scope: Scope) -> Cases:
    options = "--distance bin triangle flat-missing"
    return against_plink(scope, "cityblock", "plink1.9", options, by_instruction_set(10, 4))


@row
def cpu_king(scope: Scope) -> Cases:
    options = "--make-king bin triangle"
    return against_plink(scope, "king", "plink2", options, by_instruction_set(6, 1.7))


@row
def cpu_fasta(scope: Scope) -> Cases:
    stored = files.Fasta(*scope.shape(2000, 30_000))
    peer = "hammingdist", partial(cpu_peers.hammingdist, stored.path), 2
    yield against(snp_distances(stored), peer)


@row
def cpu_notebook(scope: Scope) -> Cases:
    for X, metric in notebook_inputs(scope):
        yield against_scipy(X, metric, 70 if metric == "cityblock" else 30)


@row
def cpu_metrics(scope: Scope) -> Cases:
    for X, metric, options in every_metric(scope.shape(1000, 256)):
        if metric != "mahalanobis":
            yield against_scipy(X, metric, targets.over_scipy(metric), **options)
            continue
        few = X[: len(X) // 5]  # SciPy takes a matrix product for each pair.
        peer = partial(cpu_peers.scipy_pdist, few, metric, VI=np.linalg.inv(np.cov(X.T)))
        yield against(
            calls.pdist(X, metric, on_host),
            ("SciPy, scaled up", peer, targets.over_scipy(metric)),
            peer_share=targets.pairs(len(few)) / targets.pairs(len(X)),
        )


@row
def cpu_window(scope: Scope) -> Cases:
    for case in windows(*signals(scope, 10_000_000), [100], on_host):
        yield against(case, *((name, peer, 3) for name, peer in case.peers.items()))


def against_numpy_sum(x: Array, speed_up: float, axis: int | None = None) -> Case:
    return against(total(x, on_host, axis), ("NumPy", lambda: partial(np.sum, x, axis), speed_up))


@row
def cpu_sum(scope: Scope) -> Cases:
    yield against_numpy_sum(signals(scope, 10_000_000)[0], 1)


@row
def cpu_row_switch(scope: Scope) -> Cases:
    case, (mask, *branches) = switch(scope.shape(10_000, 1000), on_host)
    yield against(case, ("NumPy", lambda: partial(np.where, mask[:, None], *branches), 1))


@row
def cpu_tiny(scope: Scope) -> Cases:
    yield against_scipy(inputs.draw("normal", (10, 3), "float64"), "euclidean", 0.5)


@row
def cpu_losses(scope: Scope) -> Cases:
    """Shapes with so little arithmetic for each value that a plain loop is hard to beat."""
    level = 0.9
    for metric, kind, shape, dtype in [
        ("euclidean", "normal", (2_000_000, 3), "float64"),
        ("cosine", "normal", (2_000_000, 3), "float64"),
        ("cosine", "normal", (20_000, 768), "float64"),
        ("jaccard", "binary", (20_000, 2048), "bool"),
    ]:
        X = inputs.shared(kind, scope.shape(*shape), dtype)
        query = inputs.draw(kind, (1, X.shape[1]), dtype, seed=1)
        peer = "SciPy", partial(cpu_peers.scipy_cdist, query, X, metric), level
        yield against(calls.cdist(query, X, metric, on_host), peer)
    yield against_numpy_sum(inputs.draw("normal", scope.shape(4, 2_500_000), "float32"), level, 0)
    yield against_numpy_sum(inputs.draw("normal", (1, 100), "float64")[0], level)
