"""Each row's sum of euclidean distances to each group, whose rows are scattered."""

from functools import partial
from importlib import import_module
from typing import Any

import numpy as np
from scipy.spatial import distance

import gpukern
from benchmarks import errors, inputs, peers
from benchmarks.inputs import Array
from benchmarks.places import Place, download, on_device
from benchmarks.rows.registry import Cases, Scope, row
from benchmarks.timing import Case


def scattered(rows: int, count: int) -> Array:
    return np.random.default_rng(0).permutation(rows) % count


def sampled_sums(X: Array, groups: Array) -> tuple[Array, Array]:
    chosen = errors.sample(len(X), 8)
    return chosen, np.array([np.bincount(groups, each) for each in distance.cdist(X[chosen], X)])


def sums_error(result: Any, X: Array, groups: Array) -> float:
    chosen, expected = sampled_sums(X, groups)
    return errors.worst(download(result)[chosen], expected)


def silhouette_error(result: Array, X: Array, groups: Array) -> float:
    (chosen, sums), sizes = sampled_sums(X, groups), np.bincount(groups)
    is_own = groups[chosen, None] == np.arange(len(sizes))
    means = sums / (sizes - is_own)
    own, other = means[is_own], np.where(is_own, np.inf, means).min(axis=1)
    return errors.worst(result[chosen], (other - own) / np.maximum(own, other), absolute=True)


def silhouette(X: Array, groups: Array, place: Place = on_device) -> Case:
    run = partial(import_module("gpukern.sklearn").silhouette_samples, place(X), groups)
    error = partial(silhouette_error, X=X, groups=groups)
    return Case(
        f"silhouettes in {groups.max() + 1:,} groups", run, error, errors.TOLERANCE["float32"]
    )


@row
def sums(scope: Scope) -> Cases:
    X = inputs.draw("normal", scope.shape(300_000, 50), "float32")
    for count in [30, 2][: 1 + scope.variants]:
        groups = scattered(len(X), count)
        run = partial(gpukern.distance_sums, on_device(X), groups)
        error = partial(sums_error, X=X, groups=groups)
        case = Case(f"sums in {count} groups", run, error, errors.TOLERANCE["float32"])
        yield case.beside({"PyTorch, in blocks": partial(peers.torch_distance_sums, X, groups)})
    if scope.variants:  # These sums do not all fit, so each pair is computed from both sides.
        yield silhouette(X, scattered(len(X), len(X) // 6)).beside({}, work=2)
