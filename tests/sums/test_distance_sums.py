"""distance_sums against SciPy's distances, added in longdouble."""

import numpy as np
import pytest
from distance_inputs import DTYPES, LAYOUTS, Sliceable, keywords, pick, seeded, values, whole
from distance_reference import ABSOLUTE_ERROR, ALL_METRICS, TOLERANCE, expectation, with_estimates
from genotype_files import write_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance
from search_reference import finishing, rows_for

import gpukern
from gpukern import _hooks


def by_group(distances, groups):
    order = np.argsort(groups, kind="stable")
    starts = np.unique(groups[order], return_index=True)[1]
    return np.add.reduceat(distances[:, order], starts, axis=1, dtype=np.longdouble).astype(float)


def check(route, X, groups, metric="euclidean", *, queries=None, dtype=np.float64, **options):
    """Holds each sum to its terms' bounds, plus the usual figure."""
    found = route.distance_sums(X, groups, metric, queries=queries, dtype=dtype, **options)
    B = np.asarray(X, np.float64)
    A = B if queries is None else np.asarray(queries, np.float64)
    terms, slack = expectation(A, B, metric, with_estimates(B, metric, options))
    if queries is None:
        np.fill_diagonal(terms, 0)
    tolerance = TOLERANCE[dtype]
    scale = 1 if metric == "negative_dot" else np.maximum(abs(terms), metric in ABSOLUTE_ERROR)
    bounds = tolerance * slack * scale
    if metric == "jensenshannon":  # Its bound is on the square.
        bounds /= np.maximum(terms, tolerance**0.5)
    expected = by_group(terms, groups)
    assert (found.shape, found.dtype) == (expected.shape, dtype)
    finite = np.isfinite(expected)
    assert_array_equal(found[~finite], expected[~finite])
    allowed = by_group(bounds + tolerance * abs(terms), groups)
    assert (abs(found[finite] - expected[finite]) <= allowed[finite]).all()
    return found


def some_groups(rng, rows):
    """Few or many, scattered or in order, even or with one that holds half of the rows."""
    groups = rng.integers(pick(rng, [1, 2, 30, 10 * rows]), size=rows)
    groups[rng.random(rows) < pick(rng, [0, 0.5])] = 3
    return pick(rng, [groups, np.sort(groups)])


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_random_calls(route, metric):
    rng = seeded(metric)
    for trial in range(6):
        rows, features = pick(rng, [20, 63, 129, 170]), pick(rng, [3, 16, 37])
        X, queries = (
            pick(rng, LAYOUTS.values())(values(rng, (n, features), metric, pick(rng, DTYPES)))
            for n in (rows, pick(rng, [1, 5, 140]))
        )
        options = keywords(rng, metric, features, trial > 2 or metric == "mahalanobis")
        options |= {"dtype": pick(rng, TOLERANCE), "queries": queries if trial % 2 else None}
        with gpukern.config(
            memory_limit=pick(rng, [None, 2**20 if metric == "mahalanobis" else 2**19])
        ):
            check(route, X, some_groups(rng, rows), metric, **options)


@pytest.mark.parametrize("limit", [None, 2**20])
def test_each_engine(route, engine, limit):
    X, route = np.tile(rows_for(engine, "euclidean"), (3, 1)), route.forcing(engine)
    with gpukern.config(memory_limit=limit):
        for count in (7, 400):
            check(route, X, np.arange(len(X)) % count)
            assert route.engines == finishing(route, "euclidean", np.float64)


@pytest.mark.parametrize(
    ("device", "rows"),
    [
        ("cpu", 1501),
        pytest.param("cuda", 701, marks=[pytest.mark.gpu, pytest.mark.sanitize]),
        pytest.param("cuda", 20_001, marks=pytest.mark.gpu),
    ],
)
@pytest.mark.parametrize("dtype", TOLERANCE)
def test_whole_numbers_are_exact_in_any_groups(device, rows, dtype):
    rng = seeded()
    line = whole(rng, (rows, 1), 0, 19)
    gaps = abs(np.arange(20) - np.arange(20)[:, None])
    scattered = rng.permutation(rows)
    for groups in (scattered % 2, scattered % 30, np.minimum(scattered, 300), scattered % 999):
        counts = np.zeros((20, groups.max() + 1), int)
        np.add.at(counts, (line[:, 0], groups), 1)
        expected = (gaps @ counts)[line[:, 0]]
        for limit, queries in [(None, None), (None, line[:4100]), (rows * 2000, None)]:
            with gpukern.config(memory_limit=limit, device=device):
                found = gpukern.distance_sums(line, groups, queries=queries, dtype=dtype)
            assert_array_equal(found, expected[: len(found)])


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_a_million_equal_terms_do_not_drift(device, dtype):
    X = np.broadcast_to(0.1, (10**6, 1))
    found = gpukern.distance_sums(X, [0] * len(X), queries=[[0]], dtype=dtype, device=device)
    assert_allclose(found, [[10**5]], rtol=TOLERANCE[dtype])


@pytest.mark.parametrize("dtype", TOLERANCE)
def test_the_same_bits_on_every_run_and_number_of_threads(device, dtype):
    rng = seeded()
    X = rng.normal(size=(20_000 if device == "cuda" else 1500, 5))
    groups = rng.integers(30, size=len(X))
    runs = set()
    for threads in (1, 2, 2, 5):
        with gpukern.config(threads=threads, device=device):
            runs.add(gpukern.distance_sums(X, groups, dtype=dtype).tobytes())
    assert len(runs) == 1


def test_close_rows_make_the_product_give_up(route):
    rng = seeded()
    X = rng.normal(size=(3, 60))[rng.integers(3, size=500)] + 1e-7 * rng.normal(size=(500, 60))
    for dtype in TOLERANCE:
        check(route, X, np.unique(X[:, 0].round(3), return_inverse=True)[1], dtype=dtype)


def test_nan_reaches_only_its_own_sums(route):
    X, groups = seeded().normal(size=(150, 4)), np.minimum(np.arange(150), 3)
    X[1], X[2, 0] = np.nan, np.inf
    found = check(route, X, groups)
    assert found[1, 1] == found[2, 2] == 0
    assert np.isfinite(found[3:, [0, 3]]).all()
    assert np.isnan(check(route, X, groups, queries=X)[1, 1])


def test_stores_masks_and_genotypes(device, tmp_path):
    calls, groups = whole(seeded(), (300, 900), -1, 2), np.arange(300) % 11
    expected = by_group(gpukern.pdist(calls, "cityblock", missing=-1, square=True), groups)
    write_bed(tmp_path / "calls", calls)
    for X, options in [
        (Sliceable(calls), {"missing": -1}),
        (calls.T, {"missing": -1, "columns": True}),
        (np.ma.masked_less(calls, 0), {}),
        (gpukern.genotypes(tmp_path / "calls.bed"), {}),
    ]:
        for queries in (None, X):
            with gpukern.config(memory_limit=2**19, device=device):
                found = gpukern.distance_sums(X, groups, "cityblock", queries=queries, **options)
            assert_allclose(found, expected, rtol=1e-12)


class Chunked:
    def distance_sums(self, X, groups, metric, queries, **options):
        da, lazy = pytest.importorskip("dask.array"), pytest.importorskip("gpukern.dask")
        queries = None if queries is None else da.from_array(queries, (4, 3))
        X, groups = da.from_array(X, ((1, 9, 0, 9, 9, 12), 2)), da.from_array(groups, 7)
        found = lazy.distance_sums(X, groups, metric, queries=queries, **options)
        result = found.compute(scheduler="sync")
        assert (result.shape, result.dtype) == (found.shape, found.dtype)
        return result


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_on_dask(metric):
    rng = seeded(metric)
    X = values(rng, (40, 5), metric)
    check(Chunked(), X, rng.integers(15, size=40) * 2, metric, **keywords(rng, metric, 5))
    options = keywords(rng, metric, 5, weighted=True) | {"queries": X[:6], "dtype": np.float32}
    check(Chunked(), X, some_groups(rng, 40), metric, **options)


@pytest.mark.parametrize("queries", [None, [[1, 5], [2, 2]]])
def test_a_callable(queries):
    X, groups = seeded().normal(size=(20, 2)), np.arange(20) % 3
    found = gpukern.distance_sums(X, groups, distance.minkowski, queries=queries, p=3, dtype="f4")
    assert found.dtype == np.float32
    assert_allclose(
        found, by_group(distance.cdist(queries or X, X, "minkowski", p=3), groups), 1e-6
    )


@pytest.mark.parametrize("groups", [[2, 0, 2], [7, -1, 7], ["b", "a", "b"], [True, False, True]])
def test_groups_come_in_sorted_order(groups):
    assert gpukern.distance_sums([[0], [1], [5]], groups).tolist() == [[1, 5], [0, 5], [4, 5]]


@pytest.mark.parametrize(("given", "result"), [(None, "f4"), ("f2", "f2"), ("f8", "f8")])
def test_results_lie_where_the_input_does(device, given, result):
    X = gpukern.to_device(np.float32([[0], [1], [5]]), device=device)
    found = gpukern.distance_sums(X, [0, 0, 1], dtype=given)
    assert (found.device, found.dtype) == (X.device, result)
    assert np.asarray(found).tolist() == [[1, 5], [1, 4], [9, 0]]


def test_empty_and_lone_inputs(route):
    none, two = np.empty((0, 3)), np.ones((2, 3))
    assert route.distance_sums(none, []).shape == (0, 0)
    assert route.distance_sums(none, [], queries=two).shape == (2, 0)
    assert route.distance_sums(two, [0, 1], queries=none).shape == (0, 2)
    assert route.distance_sums(two[:1], [5]).tolist() == [[0]]
    assert route.distance_sums(two[:, :0], [0, 1]).tolist() == [[0, 0], [0, 0]]


@pytest.mark.parametrize("count", [2, 1500])
@pytest.mark.parametrize("limit", [2**19, 2**22])
def test_memory_limit_and_progress(device, count, limit):
    X, groups = seeded().normal(size=(2000, 8)), np.arange(2000) % count
    before, seen = _hooks.memory_use(device).current, []
    with gpukern.config(memory_limit=limit, device=device), _hooks.force(staged=True):
        found = gpukern.distance_sums(X, groups, progress=lambda *report: seen.append(report))
    assert _hooks.memory_use(device).peak - before <= limit
    assert_allclose(found, by_group(distance.cdist(X, X), groups), rtol=1e-12)
    assert seen == sorted(seen)
    assert seen[-1][0] == seen[-1][1]


def test_a_limit_that_is_too_small_names_one_that_serves(device):
    X, groups = np.arange(20_000.0)[:, None], np.arange(20_000)
    with gpukern.config(memory_limit=2**17), pytest.raises(MemoryError) as caught:
        gpukern.distance_sums(X, groups, queries=X[:3], device=device)
    with gpukern.config(memory_limit=int(str(caught.value).split("needs ")[1].split()[0])):
        found = gpukern.distance_sums(X, groups, queries=X[:3], device=device)
    assert_array_equal(found, abs(X[:3] - X.T))
