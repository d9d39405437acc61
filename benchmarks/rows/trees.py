"""From float32 rows to SciPy's linkage matrix in NumPy, with float64 euclidean heights."""

from functools import partial

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial import distance

import gpukern
from benchmarks import cpu_peers, errors, inputs, targets
from benchmarks.inputs import Array
from benchmarks.places import Place, on_device
from benchmarks.rows.registry import Cases, Scope, row
from benchmarks.timing import Case, Peers

PEER_ROWS = 10_000  # To keep a run short.
CHECKED_ROWS = 2000  # The largest cluster whose height is checked.


def height(a: Array, b: Array, method: str) -> float:
    if method == "ward":
        gap = a.mean(axis=0, dtype=float) - b.mean(axis=0, dtype=float)
        return float(np.sqrt(2 * gap @ gap / (1 / len(a) + 1 / len(b))))
    pairs = distance.cdist(a, b)
    return float({"single": pairs.min, "average": pairs.mean, "complete": pairs.max}[method]())


def error(tree: Array, X: Array, method: str) -> float:
    """Of a sample of the heights, each found again from the rows of its two clusters."""
    if not (hierarchy.is_valid_linkage(tree) and hierarchy.is_monotonic(tree)):
        return np.inf

    def rows(cluster: float) -> Array:
        members = np.array([cluster], int)
        while (merged := members >= len(X)).any():
            members = np.append(members[~merged], tree[members[merged] - len(X), :2].astype(int))
        return X.take(members, axis=0)

    small = tree[tree[:, 3] <= CHECKED_ROWS]
    merges = small[errors.sample(len(small), 30)]
    heights = [height(rows(a), rows(b), method) for a, b in merges[:, :2]]
    if method == "single":  # A row first merges at the distance to its nearest.
        firsts = tree[tree[:, 0] < len(X)]
        firsts = firsts[errors.sample(len(firsts), 8)]
        heights += list(np.partition(distance.cdist(X[firsts[:, 0].astype(int)], X), 1)[:, 1])
        merges = np.r_[merges, firsts]
    return errors.worst(merges[:, 2], np.array(heights))


def linkage(X: Array, method: str, place: Place = on_device) -> Case:
    run = partial(gpukern.linkage, place(X), method, dtype="float64")
    return Case(method, run, partial(error, X=X, method=method), errors.TOLERANCE["float64"])


def normal(scope: Scope, rows: int) -> Cases:
    X = inputs.draw("normal", scope.shape(rows, 128), "float32")
    some = X[:PEER_ROWS]
    peers: Peers = {
        "fastcluster, scaled up": partial(cpu_peers.fastcluster_linkage, some, "average"),
        "SciPy, scaled up": partial(cpu_peers.scipy_linkage, some, "average"),
    }
    yield linkage(X, "average").beside(peers, peer_share=(len(some) / len(X)) ** 2)
    if scope.variants:
        yield linkage(X, "complete")


@row
def average(scope: Scope) -> Cases:
    return normal(scope, 20_000)


@row
def average_100k(scope: Scope) -> Cases:
    return normal(scope, 100_000)


def searched(scope: Scope, method: str, kind: str, *shape: int) -> Cases:
    """Without a matrix."""
    X = inputs.draw(kind, scope.shape(*shape), "float32", clusters=30, spread=1 / 3)
    yield linkage(X, method)


@row
def single(scope: Scope) -> Cases:
    return searched(scope, "single", "normal", 100_000, 128)


@row
def single_1m(scope: Scope) -> Cases:
    return searched(scope, "single", "normal", 1_000_000, 32)


@row
def single_cells(scope: Scope) -> Cases:
    return searched(scope, "single", "clustered", *targets.CELLS)


@row
def single_3d(scope: Scope) -> Cases:
    return searched(scope, "single", "uniform", 1_000_000, 3)


@row
def ward(scope: Scope) -> Cases:
    return searched(scope, "ward", "normal", 100_000, 128)


@row
def ward_1m(scope: Scope) -> Cases:
    return searched(scope, "ward", "normal", 1_000_000, 32)
