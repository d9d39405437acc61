"""Nearest neighbours of float32 rows, among their own unless there are queries."""

import os
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import gpukern
from benchmarks import calls, errors, inputs, peers, targets
from benchmarks.inputs import Array
from benchmarks.places import on_device
from benchmarks.rows.registry import Cases, Scope, row
from benchmarks.timing import Case

PEERS = {
    "cuVS": peers.cuvs_kneighbors,
    "FAISS": peers.faiss_kneighbors,
    "torch topk": peers.torch_kneighbors,
}
# To keep a run short.
PEER_PAIRS = {"euclidean": 10**10, "cosine": 10**10, "negative_dot": 10**10, "cityblock": 10**9}
ECG_UNITS_PER_MV = 200


def with_peers(X: Array, k: int, metric: str = "euclidean", queries: Array | None = None) -> Case:
    asking = X if queries is None else queries
    some = asking[: PEER_PAIRS[metric] // len(X)]
    share, wanted = len(some) / len(asking), k + (queries is None)  # A row finds itself too.
    rivals = {
        name + ", scaled up" * (share < 1): partial(peer, X, some, wanted, metric)
        for name, peer in PEERS.items()
    }
    return calls.kneighbors(X, k, metric, queries=queries).beside({**rivals}, peer_share=share)


def among(scope: Scope, X: Array, k: int, metric: str = "euclidean") -> Cases:
    """With a float32 result, and then a float64 one, which has the same target."""
    yield with_peers(X, k, metric)
    if scope.variants:
        yield calls.kneighbors(X, k, metric, dtype="float64")


def normal(scope: Scope) -> Array:
    return inputs.shared("normal", scope.shape(*targets.KNN), "float32")


@row
def knn(scope: Scope) -> Cases:
    yield from among(scope, normal(scope), 10)
    if scope.variants:
        X = inputs.draw("normal", scope.shape(100_003, 125), "float32", order="F")
        yield calls.kneighbors(X, 7, "cosine").noting("odd shape, by feature")


@row
def knn_100(scope: Scope) -> Cases:
    return among(scope, normal(scope), 100)


@row
def knn_1000(scope: Scope) -> Cases:
    return among(scope, normal(scope), scope.shape(1000)[0])


@row
def knn_l1(scope: Scope) -> Cases:
    return among(scope, normal(scope), 10, "cityblock")


@row
def knn_groups(scope: Scope) -> Cases:
    half = len(normal(scope)) // 2
    groups = np.arange(len(normal(scope))) >= half
    X = normal(scope) + groups[:, None] * np.float32(2)

    def error(result: tuple[Any, Any]) -> float:
        distances, indices = (part[half:] for part in result)
        return errors.of_kneighbors((distances, indices), X[:half], X[half:], "euclidean", {})

    search = partial(gpukern.kneighbors, on_device(X), 10, groups=groups, dtype="float32")
    yield Case("euclidean, k = 10, float32", search, error, errors.TOLERANCE["float32"])


def ecg(scope: Scope, shape: tuple[int, int]) -> Cases:
    """Sliding windows of a real signal. It has no cases unless GPUKERN_TEST_DATA is set."""
    if folder := os.environ.get("GPUKERN_TEST_DATA"):
        with np.load(Path(folder, "ecg.npz")) as arrays:
            millivolts = arrays["leads"][:, 0] / ECG_UNITS_PER_MV
        count, width = scope.shape(*shape)
        windows = np.lib.stride_tricks.sliding_window_view(millivolts, width)[:count]
        yield from among(scope, np.ascontiguousarray(windows, np.float32), 10)


@row
def knn_ecg(scope: Scope) -> Cases:
    return ecg(scope, targets.KNN)


@row
def knn_ecg_long(scope: Scope) -> Cases:
    return ecg(scope, targets.WINDOWS)


@row
def knn_3d(scope: Scope) -> Cases:
    X = inputs.draw("uniform", scope.shape(*targets.POINTS), "float32")
    yield from among(scope, X, 10)
    if scope.variants:
        yield calls.kneighbors(X, 10, "chebyshev")


@row
def knn_sorted(scope: Scope) -> Cases:
    X = inputs.draw("sorted", scope.shape(*targets.SORTED), "float32")
    yield with_peers(X, 30).noting("ascending")
    if scope.variants:
        yield calls.kneighbors(X[::-1].copy(), 30, "euclidean", dtype="float64").noting(
            "descending"
        )


@row
def knn_cells(scope: Scope) -> Cases:
    X = inputs.draw("clustered", scope.shape(*targets.CELLS), "float32", clusters=30, spread=1 / 3)
    return among(scope, X, 15)


@row
def knn_bits(scope: Scope) -> Cases:
    yield calls.kneighbors(inputs.draw("binary", scope.shape(*targets.BITS), "bool"), 10, "jaccard")


@row
def knn_gaps(scope: Scope) -> Cases:
    X = inputs.draw("normal", scope.shape(100_000, 32), "float32", gaps=0.05)
    yield calls.kneighbors(X, 5, "euclidean", missing=np.nan)


@row
def knn_chebyshev(scope: Scope) -> Cases:
    yield calls.kneighbors(normal(scope), 10, "chebyshev")


@row
def knn_genotypes(scope: Scope) -> Cases:
    G = inputs.draw("genotypes", scope.shape(50_000, 50_000), "int8", gaps=0.02)
    yield calls.kneighbors(G, 10, "cityblock", missing=-1)


@row
def radius(scope: Scope) -> Cases:
    yield calls.radius_neighbors(normal(scope), 30, "euclidean")
    if scope.variants:
        yield calls.radius_neighbors(normal(scope), 30, "euclidean", dtype="float64")
        yield calls.radius_neighbors(normal(scope), 30, "cosine")


def corpus(scope: Scope, count: int) -> Cases:
    X = inputs.shared("normal", scope.shape(*targets.CORPUS), "float32")
    queries = inputs.draw("normal", (*scope.shape(count), X.shape[1]), "float32", seed=1)
    yield with_peers(X, 10, "cosine", queries)
    if scope.variants:
        yield with_peers(X, 10, "euclidean", queries)


def indexed(scope: Scope, count: int) -> Cases:
    X = inputs.shared("normal", scope.shape(*targets.CORPUS), "float32")
    queries = inputs.draw("normal", (*scope.shape(count), X.shape[1]), "float32", seed=1)
    peer = partial(peers.torch_half_index, X, queries, 10)
    yield calls.in_index(X, queries, "cosine").beside({"torch float16, inexact": peer})
    if scope.variants:
        yield calls.in_index(X[:, 3:], queries[:, 3:], "euclidean")


@row
def index_1(scope: Scope) -> Cases:
    return indexed(scope, 1)


@row
def index_64(scope: Scope) -> Cases:
    return indexed(scope, 64)


@row
def index_bits(scope: Scope) -> Cases:
    X = inputs.draw("binary", scope.shape(*targets.FINGERPRINTS), "bool")
    query = inputs.draw("binary", (1, X.shape[1]), "bool", seed=1)
    yield calls.in_index(X, query, "jaccard")
    if scope.variants:
        yield calls.in_index(X[:, 3:], query[:, 3:], "hamming")


@row
def query_1(scope: Scope) -> Cases:
    return corpus(scope, 1)


@row
def query_64(scope: Scope) -> Cases:
    return corpus(scope, 64)


@row
def query_10k(scope: Scope) -> Cases:
    return corpus(scope, 10_000)


@row
def dot_10k(scope: Scope) -> Cases:
    X = inputs.shared("normal", scope.shape(*targets.CORPUS), "float32")
    X = X * np.random.default_rng(0).lognormal(0, 0.5, (len(X), 1)).astype(np.float32)
    queries = inputs.draw("normal", (*scope.shape(10_000), X.shape[1]), "float32", seed=1)
    yield with_peers(X, 10, "negative_dot", queries)
