"""Searches in which rows of one group are never neighbours, or each query has its own radius."""

import numpy as np
import pytest
from distance_inputs import keywords, pick, seeded, values, whole
from distance_reference import METRICS
from search_inputs import some_groups
from search_reference import (
    assert_exact,
    check_kneighbors,
    check_radius,
    finishing,
    radius_for,
    rows_for,
)

import gpukern

LINE = np.arange(6.0)[:, None]


@pytest.mark.parametrize("engine", [None, "direct", "screen", "overflowing screen"])
@pytest.mark.parametrize("seed", range(6))
def test_against_sorting_all_distances(route, engine, seed):
    rng, route = seeded(seed, engine), route.forcing(engine)
    screened = engine in ("screen", "overflowing screen")
    for metric in [
        "euclidean",
        "cityblock",
        "jaccard",
        "cosine" if screened else pick(rng, METRICS),
    ]:
        shape = rng.integers(60, 900 if route.device == "cuda" else 300), pick(rng, [5, 17, 40])
        X, k = values(rng, shape, metric), pick(rng, [1, 4, 20])
        groups = some_groups(rng, X, k)
        queries = pick(rng, [None, None, X[:2], X[:50]])
        options = keywords(rng, metric, shape[1]) | {
            "dtype": pick(rng, [np.float32, np.float64]),
            "groups": groups if queries is None else (groups[::-1][: len(queries)], groups),
        }
        check_kneighbors(route, X, k, metric, queries=queries, **options)
        assert not screened or route.engines == {"screen"}
        options["groups"] = pick(rng, [None, options["groups"]])
        radius = radius_for(X, queries, metric, options, k)
        radii = radius * rng.uniform(0.7, 1.3, len(X if queries is None else queries))
        for reach in (radius, radii):
            check_radius(route, X, reach, metric, queries=queries, **options)
            assert not screened or route.engines == {"screen"}


def test_each_engine(route, engine):
    X, route = rows_for(engine, "euclidean"), route.forcing(engine)
    check_kneighbors(route, X, 12, groups=np.arange(len(X)) // 35)
    assert route.engines == finishing(route, "euclidean", np.float64)


@pytest.mark.sanitize
@pytest.mark.parametrize("engine", ["direct", "screen"])
@pytest.mark.parametrize("limit", [None, 2**20])
def test_ties_and_nan_in_bands(route, engine, limit):
    rng = seeded()
    X = whole(rng, (900, 6), 0, 3, np.float64)
    X[rng.random(len(X)) < 0.2] = np.nan
    groups, radii = np.arange(len(X)) // 400, rng.integers(4, size=len(X))
    with gpukern.config(memory_limit=limit):
        assert_exact(route.forcing(engine), X, 7, radii, groups=groups)
        assert_exact(route.forcing(engine), X, None, 3, groups=groups)


@pytest.mark.parametrize("engine", ["direct", "screen"])
@pytest.mark.parametrize("count", [2, 30])
def test_first_bounds_ignore_the_own_group(route, engine, count):
    X = whole(seeded(), (30_000, 2), 0, 999, np.float64)
    groups = X[:, 0] // 500
    route = route.forcing(engine)
    assert_exact(route, X, 3, None, queries=X[:count], groups=(groups[:count], groups))
    assert route.engines == {engine}


def test_few_rows(route):
    rng = seeded()
    X, queries = (whole(rng, (count, 3), 0, 4, np.float64) for count in (40, 500))
    X[:9], X[9:12], queries[7] = np.nan, np.inf, np.nan
    groups = rng.integers(5, size=500), np.arange(40) % 4
    assert_exact(route, X, 30, None, queries=queries, groups=groups)


def test_callable():
    X = whole(seeded(), (30, 4), 0, 3, np.float64)
    groups = np.arange(30) % 3
    for function, reach in [(gpukern.kneighbors, 4), (gpukern.radius_neighbors, groups + 2)]:
        found = function(X, reach, lambda u, v: abs(u - v).sum(), groups=groups)
        np.testing.assert_equal(found, function(X, reach, "cityblock", groups=groups))


@pytest.mark.parametrize(
    "kinds",
    [
        ["b", "a", ""],
        [-1, 2**40, 7],
        [2**70, 2**70 + 1, 0],
        [0.5, np.inf, -0.0],
        np.array([2**64 - 1, 2**64 - 2, 0], np.uint64),
        np.array(["2020-01-02", "2020-01-01", "1999-01-01"], "datetime64[D]"),
    ],
)
def test_labels_of_any_sortable_kind(kinds):
    groups = [kinds[i // 2] for i in range(6)]
    assert gpukern.kneighbors(LINE, 1, groups=groups)[1].ravel().tolist() == [2, 2, 1, 4, 3, 3]


def test_labels_and_radii_on_a_device(device):
    X, groups, radii = (
        gpukern.to_device(x, device=device) for x in (LINE, np.arange(6) // 2, LINE[:, 0] % 2)
    )
    assert np.asarray(gpukern.radius_neighbors(X, radii, groups=groups)[1]).tolist() == [2, 4]


def test_integers_are_not_rounded_to_match_floats():
    groups = np.array([2.0**53]), 2**53 + np.arange(6) % 2
    assert gpukern.kneighbors(LINE, 2, queries=LINE[:1], groups=groups)[1].tolist() == [[1, 3]]


def test_a_list_of_hashes_is_not_rounded():
    groups = [2**63, 2**63, 2**63 + 1, 2**63 + 1, 5, 5]
    assert gpukern.kneighbors(LINE, 1, groups=groups)[1].ravel().tolist() == [2, 2, 1, 4, 3, 3]


def test_a_null_in_an_encoded_arrow_column_is_no_label():
    pa = pytest.importorskip("pyarrow")
    column = pa.chunked_array([pa.array([*"aab", None, *"cc"]).dictionary_encode()])
    with pytest.raises(ValueError, match="no label at position 3"):
        gpukern.kneighbors(LINE, 1, groups=column)


@pytest.mark.skipif(not hasattr(np.dtypes, "StringDType"), reason="needs NumPy 2")
@pytest.mark.parametrize("null", [np.nan, None])
def test_a_null_among_numpys_strings_is_no_label(null):
    groups = np.array([*"aab", null, *"cc"], np.dtypes.StringDType(na_object=null))
    with pytest.raises(ValueError, match="no label at position 3"):
        gpukern.kneighbors(LINE, 1, groups=groups)


@pytest.mark.parametrize("dtype", ["category", "string", object])
def test_a_series(dtype):
    pd = pytest.importorskip("pandas")
    X = pd.DataFrame(LINE, index=list("uvwxyz"))
    groups = pd.Series(list("aabbcc"), X.index, dtype)
    assert gpukern.kneighbors(X, 1, groups=groups)[1].ravel().tolist() == [2, 2, 1, 4, 3, 3]
    with pytest.raises(ValueError, match="reindex groups"):
        gpukern.kneighbors(X, 1, groups=groups[::-1])
    with pytest.raises(ValueError, match="no label at position 2"):
        gpukern.kneighbors(X, 1, groups=groups.mask(groups == "b"))


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"groups": [0, 1, 1, 1, 1, 1]}, ValueError, "query 1 has only 1 rows outside"),
        ({"groups": [0, 1, 2, np.nan, 4, 5]}, ValueError, "no label at position 3"),
        ({"groups": [*"abcde", np.nan]}, ValueError, "no label at position 5"),
        ({"groups": [*"abcde", None]}, ValueError, "no label at position 5"),
        ({"groups": [*"12345", 1]}, TypeError, "one sortable kind"),
        ({"groups": [0, 1]}, ValueError, "each of the 6 rows of X"),
        ({"groups": np.arange(6), "queries": LINE}, ValueError, "a pair"),
        ({"groups": ([0], range(6)), "queries": LINE}, ValueError, "6 rows of queries"),
        ({"groups": (["0"], range(6)), "queries": LINE[:1]}, TypeError, "one sortable kind"),
    ],
)
def test_refusals(options, error, cause):
    with pytest.raises(error, match=cause):
        gpukern.kneighbors(LINE, 2, **options)


@pytest.mark.parametrize("last", [[], [-1], [np.nan], ["1"]])
def test_refused_radii(last):
    with pytest.raises(ValueError, match="radius must"):
        gpukern.radius_neighbors(LINE, [1] * 5 + last)
