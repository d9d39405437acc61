"""Rows and groups that are hard for a search."""

import numpy as np
from distance_inputs import pick


def with_rows(X, rows, value):
    X[rows] = value
    return X


def one_huge_row(rng, X):
    return with_rows(X, 0, 1e12 * X[0])


def tight_clusters(rng, X):
    return 1e-4 * X + rng.normal(size=(4, X.shape[1]))[rng.integers(4, size=len(X))]


KINDS = {
    "normal": lambda rng, X: X,
    "offset": lambda rng, X: X + 1e4,
    "sorted": lambda rng, X: X + np.arange(len(X))[:, None],
    "tight clusters": tight_clusters,
    "one huge row": one_huge_row,
    "one huge feature": lambda rng, X: with_rows(X.T, 0, 1e6 * X.T[0]).T,
    "rows of every size": lambda rng, X: X * 10 ** rng.uniform(-6, 6, (len(X), 1)),
    "duplicates": lambda rng, X: with_rows(X, rng.random(len(X)) < 0.7, X[0]),
    "tiny": lambda rng, X: X * 1e-17,
    "huge": lambda rng, X: X * 1e17,
    "nan rows": lambda rng, X: with_rows(X, rng.random(len(X)) < 0.3, np.nan),
    "infinities": lambda rng, X: np.where(rng.random(X.shape) < 0.3 / X.shape[1], np.inf, X),
    "zero rows": lambda rng, X: with_rows(X, rng.random(len(X)) < 0.6, 0),
}


def some_groups(rng, X, k):
    """Scattered groups, or slices of space, or one group of all but k rows."""
    count = pick(rng, [2, 7, len(X) // 2])
    ranks = pick(rng, [rng.permutation(len(X)), np.argsort(np.argsort(X[:, 0]))])
    return pick(rng, [ranks % count, ranks * count // len(X), np.minimum(ranks, k)])
