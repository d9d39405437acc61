"""Single and ward linkage without a matrix."""

import itertools
import os
import signal
from contextlib import suppress

import numpy as np
import pytest
from distance_inputs import LAYOUTS, Sliceable, pick, seeded, whole
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from scipy.spatial import distance

import gpukern
from gpukern import _hooks
from gpukern._trees import searched, stored

both_methods = pytest.mark.parametrize("method", ["single", "ward"])


@pytest.fixture(autouse=True)
def without_a_matrix(monkeypatch):
    monkeypatch.setattr(searched, "FEW_ROWS", {"single": 0, "ward": 0})
    monkeypatch.setattr(searched, "ROWS_PER_FEATURE", 0)
    monkeypatch.delattr(stored, "linkage")


def linkage(device, X, *args, **options):
    with _hooks.force() as trace:
        tree = gpukern.linkage(X, *args, device=device, **options)
    assert {name.partition(":")[0] for name in trace.devices} == {device}
    return tree


def replay(tree, distances, method, rtol=1e-12, atol=0):
    """Each merge must join two nearest clusters at their distance, whichever way ties went."""
    assert hierarchy.is_valid_linkage(np.c_[tree[:, :2], abs(tree[:, 2]), tree[:, 3]])
    apart = distance.squareform(distances)
    np.fill_diagonal(apart, np.inf)
    sizes, places, seen = np.ones(len(apart)), list(range(len(apart))), []
    for left, right in tree[:, :2].astype(int):
        i, j = places[left], places[right]
        a, b, height = sizes[i], sizes[j], apart[i, j]
        seen.append([height, apart.min(), a + b])
        if method == "ward":
            squares = (a + sizes) * apart[i] ** 2 + (b + sizes) * apart[j] ** 2 - sizes * height**2
            joined = np.sqrt(squares / (a + b + sizes))
        else:
            joined = np.minimum(apart[i], apart[j])
        apart[i] = apart[:, i] = joined
        apart[j] = apart[:, j] = apart[i, i] = np.inf
        sizes[i] += b
        places.append(i)
    assert_allclose(tree[:, [2, 2, 3]], seen, rtol=rtol, atol=atol)


def spiral(turns):
    return np.c_[turns * np.cos(turns), turns * np.sin(turns)]


def noise(rng, n):
    return rng.normal(size=(n, pick(rng, [1, 2, 3, 7, 40])))


SHAPES = {
    "normal": noise,
    "heavy-tailed": lambda rng, n: noise(rng, n) * np.exp(2 * rng.normal(size=(n, 1))),
    "clusters": lambda rng, n: noise(rng, n) + 30 * rng.integers(0, 12, (n, 1)),
    "duplicates": lambda rng, n: noise(rng, n)[rng.geometric(0.05, n) % n],
    "all-equal": lambda rng, n: np.full((n, 3), 0.1),
    "two-points": lambda rng, n: rng.integers(0, 2, (n, 1)) * [0.0, -3],
    "lattice": lambda rng, n: rng.permutation(np.indices((7, 8, 9)).reshape(3, -1).T[:n]) * 0.1,
    "corners": lambda rng, n: rng.integers(0, 2, (n, 24)),
    "equidistant": lambda rng, n: np.eye(n // 4 + 2, n + 3),
    "line": lambda rng, n: np.arange(n)[:, None] * [0.6, 0.8],
    "growing-gaps": lambda rng, n: np.geomspace(1, 50, n)[:: pick(rng, [1, -1]), None],
    "many-scales": lambda rng, n: rng.permutation(np.geomspace(1e-60, 1e60, n))[:, None],
    "spiral": lambda rng, n: spiral(np.geomspace(1, 40, n)),
    "outlier": lambda rng, n: noise(rng, n) + 1e30 * (np.arange(n)[:, None] == rng.integers(2)),
    "offset": lambda rng, n: noise(rng, n) + pick(rng, [1e6, 1e12, 1e15]),
    "two-offsets": lambda rng, n: noise(rng, n) + rng.choice([-1e11, 1e11], (n, 1)),
}


@both_methods
@pytest.mark.parametrize("shape", SHAPES)
def test_each_merge_joins_two_nearest_clusters(device, method, shape):
    rng = seeded(method, shape)
    for n in (2, rng.integers(3, 20), rng.integers(20, 200), rng.integers(300, 500)):
        X = SHAPES[shape](rng, n)
        replay(linkage(device, X, method), distance.pdist(X), method)


@pytest.mark.sanitize
@both_methods
def test_every_step(device, method):
    """Duplicates, clusters that must search again, and merges that wait for each other."""
    rng = seeded()
    line = np.geomspace(100, 200, 150)[:, None] * np.ones(5)
    X = np.r_[line, line[:9], rng.normal(size=(60, 5)) + 20 * rng.integers(0, 3, (60, 1))]
    placed = gpukern.to_device(X := X.astype(np.float32), device=device)
    replay(linkage(device, placed, method), distance.pdist(X), method, 1e-5)
    assert_array_equal(placed, X)


@both_methods
@pytest.mark.parametrize("shape", ["normal", "clusters", "growing-gaps"])
def test_thousands_of_rows_give_scipys_tree(device, method, shape):
    X = SHAPES[shape](seeded(shape), 3000)
    with gpukern.config(threads=3):
        assert_allclose(linkage(device, X, method), hierarchy.linkage(X, method), rtol=1e-12)


@both_methods
def test_ties_go_the_same_way_on_every_run(device, method):
    X = whole(seeded(), (5000, 7), 0, 3)
    with gpukern.config(threads=1):
        expected = linkage(device, X, method)
    with gpukern.config(threads=4):
        assert_array_equal(linkage(device, X, method), expected)


# Three clusters of unequal sizes, so that some rows search again, and some duplicates.
KINDS = np.repeat([0, 1, 2], [120, 20, 30])
CODES = np.kron(np.eye(3, dtype=np.int8), np.ones(16, np.int8))[KINDS]
CODES = (CODES * whole(seeded(), CODES.shape, 1, 2) + (seeded(1).random(CODES.shape) < 0.03)) % 3
CODES[::7] = CODES[1::7]
FLOATS = (seeded().random((170, 6)) + 3 * np.eye(3, 6)[KINDS])[np.r_[0:165, 3:8]]
GAPS = np.where(seeded(2).random(CODES.shape) < 0.05, -1, CODES)
WEIGHTS = [1, 0, 0.3, 4, 5, 1e-3]


@pytest.mark.parametrize(
    ("X", "metric", "options"),
    [
        *[(FLOATS, name, {}) for name in ("cityblock", "chebyshev", "cosine", "correlation")],
        *[(FLOATS, name, {}) for name in ("seuclidean", "mahalanobis", "canberra", "braycurtis")],
        (FLOATS, "negative_dot", {}),
        (gpukern.bits(np.packbits(CODES > 0, axis=1)), "hamming", {}),
        (sparse.csr_array(CODES), "cosine", {}),
        *[(CODES > 0, name, {}) for name in ("jaccard", "dice", "russellrao", "yule")],
        *[(CODES, name, {}) for name in ("hamming", "dice", "king", "sqeuclidean")],
        (np.where(CODES == 2, np.nan, CODES), "hamming", {}),
        (FLOATS, "minkowski", {"p": 3, "w": WEIGHTS}),
        (FLOATS.T, "jensenshannon", {"columns": True}),
        (Sliceable(FLOATS), "cosine", {}),
        (np.ma.masked_less(GAPS, 0), "hamming", {}),
        (GAPS, "cityblock", {"missing": -1, "min_shared": 5}),
    ],
)
def test_single_takes_what_pdist_takes(device, X, metric, options):
    tree = linkage(device, X, "single", metric, **options)
    replay(tree, gpukern.pdist(X, metric, **options), "single", atol=1e-12)


def test_single_streams_rows_that_outgrow_the_memory_limit(device):
    X, limit = np.tile(FLOATS, 1000), 2**21
    before = _hooks.memory_use(device).current
    with gpukern.config(memory_limit=limit):
        tree = linkage(device, Sliceable(X), "single")
    assert _hooks.memory_use(device).peak - before < limit + 500 * len(X) < X.nbytes / 3
    replay(tree, distance.pdist(X), "single")


@both_methods
@pytest.mark.parametrize("layout", [*LAYOUTS.values(), Sliceable], ids=[*LAYOUTS, "store"])
def test_any_layout_and_type(device, method, layout):
    for X in (FLOATS.astype(np.half), FLOATS.astype(np.longdouble), CODES, CODES > 0):
        with _hooks.force(staged=X.itemsize == 2):
            tree = linkage(device, layout(X), method)
        replay(tree, distance.pdist(X.astype(float)), method)


def test_ward_of_bits_and_with_weights(device):
    packed = gpukern.bits(np.packbits(CODES > 0, axis=1))
    replay(linkage(device, packed, "ward"), distance.pdist(CODES > 0), "ward")
    X = FLOATS + 1e9
    replay(linkage(device, X, "ward", w=WEIGHTS), distance.pdist(X, w=WEIGHTS), "ward")


@both_methods
@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_a_row_that_is_not_finite_is_named(device, method, value):
    X = FLOATS.copy()
    X[5], X[[150, 160]] = X[2], value
    with pytest.raises(ValueError, match="between rows 0 and 150 is NaN or infinite"):
        gpukern.linkage(X, method, device=device)
    with pytest.raises(ValueError, match="between rows 0 and 1 is NaN or infinite"):
        gpukern.linkage(np.full((50, 2), value), method, device=device)


@pytest.mark.parametrize(
    ("metric", "pair", "options"),
    [
        ("braycurtis", [[0, 0], [0, 0]], {}),
        ("dice", [[0, 0], [0, 0]], {"dtype": np.float32}),
        ("sokalsneath", [[0, 0], [0, 0]], {}),
        ("cityblock", [[1, -1], [-1, 1]], {"missing": -1}),
    ],
)
def test_one_undefined_pair_is_named_though_no_search_meets_it(device, metric, pair, options):
    X = FLOATS[:, :2].copy()
    X[[40, 150]] = pair
    with pytest.raises(ValueError, match="between rows 40 and 150 is NaN or infinite"):
        gpukern.linkage(X, "single", metric, device=device, **options)


@pytest.mark.parametrize("scale", [1e153, 1e200])
def test_overflow_in_a_merge_is_an_error(device, scale):
    with pytest.raises(ValueError, match="too large for float64"):
        gpukern.linkage(FLOATS * scale, "ward", device=device)


@pytest.mark.parametrize("searches", [True, False])
def test_ward_refuses_rows_whose_squared_distances_underflow(device, searches, monkeypatch):
    if not searches:
        monkeypatch.undo()
    with pytest.raises(ValueError, match="too small for float64"):
        gpukern.linkage(FLOATS * 1e-200, "ward", device=device)
    assert not gpukern.linkage(np.full((50, 3), 1e-200), "ward", device=device)[:, 2].any()
    tree = gpukern.linkage(FLOATS * 2.0**-400, "ward", device=device)
    np.testing.assert_allclose(tree[:, 2] * 2.0**400, hierarchy.linkage(FLOATS, "ward")[:, 2])


@both_methods
def test_each_allocation_may_fail(device, method):
    X = np.r_[FLOATS[-60:], np.geomspace(100, 200, 130)[:, None] * np.ones(6), FLOATS[-3:]]
    expected = linkage(device, X, method)
    before = _hooks.memory_use("cpu").current, _hooks.memory_use(device).current
    for nth in itertools.count(1):
        with _hooks.fail_allocation(nth) as fault, suppress(MemoryError):
            assert_allclose(gpukern.linkage(X, method, device=device), expected, rtol=1e-12)
        assert (_hooks.memory_use("cpu").current, _hooks.memory_use(device).current) == before
        if not fault.fired:
            break
    assert nth > 10


@both_methods
@pytest.mark.parametrize("nth", [1, 2, 9])
def test_without_room_the_cpu_takes_over_unless_a_device_was_named(device, method, nth):
    X = seeded().normal(size=(20_000 if device == "cuda" else 200, 16))
    expected = linkage(device, X, method)
    with _hooks.force() as trace:
        gpukern.linkage(X, method)
    assert {name.partition(":")[0] for name in trace.devices} == {device}  # Its own choice.
    with _hooks.fail_allocation(nth), _hooks.force() as trace:
        assert_allclose(gpukern.linkage(X, method), expected, rtol=1e-12)
    assert "cpu" in trace.devices
    with _hooks.fail_allocation(nth), pytest.raises(MemoryError):
        gpukern.linkage(X, method, device=device)


@both_methods
def test_memory_grows_with_the_rows(device, method):
    """Beside the limit, it takes what docs/trees.md says."""
    limit, features = 2**20, 8
    for n in (1000, 10_000):
        X = seeded().normal(size=(n, features))
        before = _hooks.memory_use(device).current
        with gpukern.config(memory_limit=limit):
            linkage(device, X, method)
        each = 500 if method == "single" else 900 + 40 * features
        assert 200 * n < _hooks.memory_use(device).peak - before < limit + each * n


@both_methods
def test_progress_and_interrupt(device, method):
    X = seeded().normal(size=(1000, 3))
    seen = []
    gpukern.linkage(X, method, device=device, progress=lambda *report: seen.append(report))
    done, totals = zip(*seen, strict=True)
    assert list(done) == sorted(done)
    assert set(totals) == {done[-1]}
    assert done.count(done[-1]) == 1

    def interrupt(done, total):
        seen.append(done / total)
        os.kill(os.getpid(), signal.SIGINT)

    X = seeded().random((600_000 if device == "cuda" else 50_000, 24), np.float32)
    seen, before = [], _hooks.memory_use(device).current
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            gpukern.linkage(X, method, device=device, progress=interrupt)
    finally:
        signal.signal(signal.SIGINT, previous)
    assert max(seen) < 1
    assert _hooks.memory_use(device).current == before
