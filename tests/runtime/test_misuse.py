"""Every public function gives the right answer or a clear error, whatever it is handed."""

import re

import numpy as np
import pytest
from distance_inputs import pick, seeded
from numpy.testing import assert_array_equal
from scipy.spatial import distance

import gpukern

NOT_REAL = [None, "text", {}, object(), [[1, 2], [3]], np.ones((6, 4), complex)]
NOT_REAL += [np.zeros((6, 4), dtype) for dtype in ("U1", "M8[s]", "f4,f4")]
NOT_MATRICES = [*NOT_REAL, 1.0, np.ones(4), np.ones((6, 4, 1)), [[10**400] * 4] * 6]
NOT_INTEGERS = [None, 1.0, "1", True, [1], np.array([1, 2]), np.array(1.5), np.nan]
NOT_SELECTIONS = [1, "s1", {0}, [0.5], [[1]], [[1], 2], [None], slice("s1"), slice(0, 1, 0)]
PLACE = {
    "device": ["gpu", "", "cuda:", "cuda:-1", "cuda:" + "9" * 30, "cpu:0", 0, [], np.ones(2)],
    "stream": ["default", 1.5, -1, 2**64, [], object()],
}
NOT_DTYPES = ["nonsense", 3, complex, object, "U3", "f4,f4", bool]
DISTANCE = {
    **PLACE,
    "metric": ["nonsense", "", "scatter", b"euclidean", None, 3, ["euclidean"]],
    "dtype": [*NOT_DTYPES, np.int32],
    "missing": ["NA", [1], np.ones(2), 1j, 10**400],
    "progress": ["yes", 1.5, []],
    "w": [1.0, np.ones(3), np.ones((4, 1)), -np.ones(4), "abcd", [1j] * 4, [[1], 2, 3, 4], {}],
    "p": [None, "3", 3j, [1, 2], np.ones(2), 10**400],
    "V": [np.ones(4)],
    "min_shared": [*NOT_INTEGERS, -1],
    "unheard_of": [1],
}


def wrong_outs(shape):
    good = np.zeros(shape)
    others = [np.zeros((*shape, 2)), np.zeros((shape[0] + 1, *shape[1:])), good.astype("M8[s]")]
    return [*others, good.tolist(), "out", 0, np.broadcast_to(good, shape), np.ma.array(good)]


X = np.arange(24.0).reshape(6, 4)
SUM = {
    **PLACE,
    "x": [*NOT_REAL, np.ma.array(X)],
    "axis": [*NOT_INTEGERS[1:], 2, -3, 2**70, (0, 0), (0, None)],
    "dtype": [*NOT_DTYPES, np.int32],
    "out": wrong_outs((4,)),
}
# A function's good arguments, and wrong values for each.
CALLS = {
    "pdist": (
        {"X": X, "metric": "minkowski", "out": np.empty(15)},
        {**DISTANCE, "X": NOT_MATRICES, "out": [*wrong_outs((15,)), np.zeros(30)[::2]]},
    ),
    "cdist": (
        {"XA": X, "XB": X[:2], "metric": "minkowski", "out": np.empty((6, 2))},
        {**DISTANCE, "XA": NOT_MATRICES, "XB": [*NOT_MATRICES, X.T], "out": wrong_outs((6, 2))},
    ),
    "kneighbors": (
        {"X": X, "k": 2, "metric": "minkowski"},
        {
            **DISTANCE,
            "X": NOT_MATRICES,
            "k": [*NOT_INTEGERS, 0, -1, 7, 2**70],
            "queries": [*NOT_MATRICES[1:], X.T],
            "out": [np.empty((6, 2))],
        },
    ),
    "radius_neighbors": (
        {"X": X, "radius": 9, "metric": "minkowski"},
        {
            **DISTANCE,
            "X": NOT_MATRICES,
            "radius": [None, "1", 1j, [1], np.ones(2), -1, np.nan, 10**400],
            "queries": [*NOT_MATRICES[1:], X.T],
            "out": [np.empty(6)],
        },
    ),
    "distance_sums": (
        {"X": X, "groups": [0, 1] * 3, "metric": "minkowski"},
        {
            **DISTANCE,
            "X": NOT_MATRICES,
            "groups": [None, 2, [0, 1], X, [np.nan] * 6, [0, "1"] * 3],
            "queries": [*NOT_MATRICES[1:], X.T],
            "out": [np.empty((6, 2))],
        },
    ),
    "genotypes": (
        {"source": np.ones((6, 4, 2), np.int8)},
        {
            "source": [None, 3, [], [None], np.ones((6, 4, 2)).tolist()],
            "samples": NOT_SELECTIONS,
            "variants": NOT_SELECTIONS,
        },
    ),
    "squareform": (
        {"X": np.ones(6)},
        {"X": [np.ones(4), X, X[:4], X[None], [[1, 2], [3]]], "force": [None, 1, "tovector"]},
    ),
    "window_sqdiff": (
        {"a": X, "b": X[0], "window": 2, "out": np.empty((6, 3))},
        {
            **PLACE,
            "a": [*NOT_REAL, X.T],
            "b": [*NOT_REAL, np.ma.array(X)],
            "window": [*NOT_INTEGERS, 0, -1, 5, 2**70],
            "axis": [*NOT_INTEGERS, 2, -3, 2**70],
            "dtype": [*NOT_DTYPES, np.int32],
            "out": wrong_outs((6, 3)),
        },
    ),
    "row_switch": (
        {"mask": X[:, 0], "if_true": X, "if_false": 0, "out": np.empty((6, 4))},
        {
            **PLACE,
            "mask": [*NOT_REAL, 1, X, X[0]],
            "if_true": [None, [[1, 2], [3]], np.ma.array(X)],
            "if_false": [None, X.T, np.zeros(4, "f4,f4"), np.zeros(4, "M8[s]")],
            "out": wrong_outs((6, 4)),
        },
    ),
    "sum": ({"x": X, "axis": 0, "out": np.empty(4)}, SUM),
    "sum_of_squares": ({"x": X, "axis": 0, "out": np.empty(4)}, SUM),
    "to_device": ({"array": X}, {**PLACE, "array": [None, {}, [[1, 2], [3]], np.ma.array(X)]}),
}


def complaint(function, good, changes):
    """What is amiss with the way in which the call is refused, if anything."""
    out = good.get("out", np.empty(1))
    out[...] = -7
    try:
        function(**good | changes)
    except (ValueError, TypeError) as error:
        text = str(error).replace("data type", "dtype").replace("Forcing", "force")
        if not re.search(rf"\b({'|'.join(changes)})\b", text, re.IGNORECASE):
            return f"{changes}: no argument is named in {error!r}"
        return None if (out == -7).all() else f"{changes}: out was written"
    except Exception as error:
        return f"{changes}: {error!r}"
    return f"{changes}: accepted"


@pytest.mark.parametrize("name", CALLS)
def test_wrong_arguments_are_refused_by_name(device, name):
    function, (good, wrong), rng = getattr(gpukern, name), CALLS[name], seeded(name)
    singles = [{argument: value} for argument, values in wrong.items() for value in values]
    doubles = [pick(rng, singles) | pick(rng, singles) for _ in range(300)]
    with gpukern.config(device=device):
        function(**good)
        for trials in (singles, doubles):
            found = [complaint(function, good, changes) for changes in trials]
            assert not any(found), "\n".join(filter(None, found))
        function(**good)


def rectangle(a, b, **options):
    return gpukern.cdist(a, b[:-1], "cityblock", **options)


# Functions of two matrices, each with its slow twin.
TWINS = {
    "pdist": (
        lambda a, b, **k: gpukern.pdist(a, "cityblock", **k),
        lambda a, b: distance.pdist(a, "cityblock"),
    ),
    "square": (
        lambda a, b, **k: gpukern.pdist(a, "sqeuclidean", square=True, **k),
        lambda a, b: distance.cdist(a, a, "sqeuclidean"),
    ),
    "cdist": (rectangle, lambda a, b: distance.cdist(a, b[:-1], "cityblock")),
    "window": (
        lambda a, b, **k: gpukern.window_sqdiff(a, b, 2, **k),
        lambda a, b: ((a - b) ** 2)[:, 1:] + ((a - b) ** 2)[:, :-1],
    ),
    "row-switch": (
        lambda a, b, **k: gpukern.row_switch(b[:, 0], a, b, **k),
        lambda a, b: np.where(b[:, :1], a, b),
    ),
    "sum": (lambda a, b, **k: gpukern.sum(a, 0, **k), lambda a, b: a.sum(0)),
    "squares": (lambda a, b, **k: gpukern.sum_of_squares(a, 1, **k), lambda a, b: (a * a).sum(1)),
}


@pytest.mark.parametrize("resident", [False, True])
@pytest.mark.parametrize("name", TWINS)
def test_arguments_that_share_memory(device, name, resident):
    (function, twin), rng, answered = TWINS[name], seeded(name), 0
    for _ in range(60):
        rows, features = rng.integers(2, 90, 2)
        size = rows * max(rows, features)
        host = rng.integers(0, 4, 4 * size).astype(float)
        memory = gpukern.to_device(host, device=device) if resident else host
        starts = [pick(rng, [0, 0, 1, size // 2, size, 3 * size]) for _ in range(3)]
        a, b = (memory[at : at + rows * features] for at in starts[:2])
        a, b = a.reshape(rows, features), pick(rng, [b, b[::-1]]).reshape(features, rows).T
        expected = twin(np.array(a), np.array(b))
        out = memory[starts[2] : starts[2] + expected.size].reshape(expected.shape)
        before, refusal = np.array(memory), None
        try:
            function(a, b, out=out, device=device)
        except ValueError as error:
            refusal = str(error)
        else:
            before[starts[2] : starts[2] + expected.size] = expected.ravel()
            answered += 1
        assert refusal is None or "overlap" in refusal
        assert_array_equal(np.array(memory), before)
    assert answered > 10


def endless(*shape):
    return np.broadcast_to(np.int8(1), shape)


OVERFLOWING = {
    "pdist": lambda n: gpukern.pdist(endless(n, 1)),
    "square": lambda n: gpukern.pdist(endless(n, 1), square=True, return_counts=True),
    "cdist": lambda n: gpukern.cdist(endless(n, 1), endless(n, 1), "cosine"),
    "cdist-terms": lambda n: gpukern.cdist(endless(2, 2**61), endless(2, 2**61)),
    "kneighbors": lambda n: gpukern.kneighbors(endless(n, 1), n - 1),
    "row-maps": lambda n: gpukern.kneighbors(endless(n, 1), 1, "cosine", queries=[[1]]),
    "estimate": lambda n: gpukern.pdist(endless(1, n), "seuclidean"),
    "squareform": lambda n: gpukern.squareform(endless(2**30 * (2**31 - 1))),
    "window": lambda n: gpukern.window_sqdiff(endless(n), 0, 1),
    "broadcast": lambda n: gpukern.window_sqdiff(endless(n, 1), endless(1, n), 1),
    "row-switch": lambda n: gpukern.row_switch(endless(n), endless(1, n), 0),
    "sum": lambda n: gpukern.sum(endless(n, 1), axis=1),
    "to_device": lambda n: gpukern.to_device(endless(n)),
    "DeviceArray": lambda n: gpukern.DeviceArray((n, n)),
}


@pytest.mark.parametrize("call", OVERFLOWING.values(), ids=OVERFLOWING)
def test_sizes_that_overflow(device, call):
    with gpukern.config(device=device):
        for n in [2**50, 2**64 // 24 + 1, 2**60, 2**61, 2**61 + 1, 2**62, 2**63 - 1]:
            with pytest.raises((MemoryError, ValueError)):
                call(n)
        assert gpukern.pdist([[0], [3]]) == 3
