"""Awkward inputs for the distance tests."""

import zlib

import numpy as np
from distance_reference import BOOLEAN, WEIGHTED

DTYPES = [
    *[np.bool_, np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uintc, np.longlong, np.uint64],
    *[np.half, np.float32, np.float64, np.longdouble],
]


def unaligned(X):
    result = np.empty(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    result[...] = X
    return result


def read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


# Each holds the same values in different memory.
LAYOUTS = {
    "C": np.ascontiguousarray,
    "F": np.asfortranarray,
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "every-other-column": lambda X: np.repeat(X, 2, axis=1)[:, ::2],
    "inside-C": lambda X: np.pad(X, 1, constant_values=1)[1:-1, 1:-1],
    "inside-F": lambda X: np.asfortranarray(np.pad(X, 1, constant_values=1))[1:-1, 1:-1],
    "byte-swapped": lambda X: X.astype(X.dtype.newbyteorder()),
    "unaligned": unaligned,
    "read-only": read_only,
}


class Sliceable:
    """The least that an array on disk must offer."""

    def __init__(self, data):
        self.data, self.shape, self.dtype = data, data.shape, data.dtype

    def __getitem__(self, index):
        return self.data[index].copy()


def seeded(*names):
    return np.random.default_rng(zlib.crc32(repr(names).encode()))


def pick(rng, choices):
    choices = list(choices)
    return choices[rng.integers(len(choices))]


def whole(rng, shape, low, high, dtype=np.int8):
    """Whole numbers from low to high inclusive, with both ends present."""
    X = rng.integers(0, high - low + 1, shape).astype(np.uint64 if low >= 2**62 else np.int64) + low
    X.flat[0], X.flat[-1] = low, high
    return X.astype(dtype)


def values(rng, shape, metric, dtype=np.float64):
    """Values on which the metric is well conditioned, with some zeros and a repeated row."""
    kind = np.dtype(dtype).kind
    if kind == "b":
        X = rng.random(shape) < 0.5
    elif metric == "hamming" or (metric in BOOLEAN and rng.random() < 0.5):
        X = rng.integers(0, 3, shape)
    elif kind == "f":
        X = rng.normal(size=shape) * (rng.random(shape) < 0.8)
    else:
        limits = np.iinfo(dtype)
        X = rng.integers(max(limits.min, -30_000), min(limits.max, 30_000) + 1, shape)
        X *= rng.random(shape) < 0.8
    if metric in ("dice", "jensenshannon") and kind != "b":
        X = np.minimum(abs(X), 127)
    if len(X) > 2:
        X[-1] = X[0]
    return X.astype(dtype)


def keywords(rng, metric, features, weighted=False):
    """The metric's own keywords; `weighted` adds w, V or VI, whichever it takes."""
    result = {"p": pick(rng, [0.5, 1, 1.5, 2, 3, np.inf])} if metric == "minkowski" else {}
    if weighted and metric in (*WEIGHTED, "negative_dot"):
        result["w"] = rng.uniform(0.1, 3, features) * (rng.random(features) < 0.9)
        result["w"][0] = 2.5
    elif weighted and metric == "seuclidean":
        result["V"] = rng.uniform(0.1, 3, features)
    elif weighted and metric == "mahalanobis":
        root = rng.normal(size=(features, features))
        result["VI"] = root @ root.T / features + np.eye(features)
    return result


def with_gaps(rng, X, code, share=0.05):
    return np.where(rng.random(X.shape) < share, np.array(code, X.dtype), X)
