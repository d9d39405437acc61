"""An Index gives what the functions give, from rows that it owns and has prepared once."""

import copy
import gc
import itertools
import pickle
import re
from contextlib import suppress

import numpy as np
import pytest
from distance_inputs import DTYPES, LAYOUTS, Sliceable, keywords, pick, seeded, values, whole
from distance_reference import METRICS
from genotype_files import named, write_bed
from numpy.testing import assert_allclose, assert_array_equal
from routes import Route
from scipy import sparse
from search_reference import assert_exact, check_kneighbors, check_radius, radius_for

import gpukern
from gpukern import _hooks

X = seeded().normal(size=(5000, 256)).astype(np.float32)
GAPPY = whole(seeded(), (60, 50), -1, 2)


def held(device):
    gc.collect()
    return _hooks.memory_use(device).current


def stated_bytes(index):
    return int(re.search(r"([\d,]+) bytes", repr(index))[1].replace(",", ""))


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert_allclose(np.asarray(ours), theirs, rtol=1e-11, atol=1e-12, strict=True)


@pytest.mark.parametrize("metric", METRICS)
def test_against_sorting_all_distances(device, metric):
    rng = seeded(metric)
    for _ in range(3):
        route = Route(device, resident=rng.random() < 0.3, indexed=True)
        shape = pick(rng, [130, 1500]), pick(rng, [9, 64])
        rows = LAYOUTS[pick(rng, LAYOUTS)](values(rng, shape, metric, pick(rng, DTYPES)))
        count = pick(rng, [1, 3, 40] + [None] * (len(rows) < 200))
        queries = count and values(rng, (count, shape[1]), metric, pick(rng, DTYPES))
        options = keywords(
            rng, metric, shape[1], metric in ("seuclidean", "mahalanobis") or count == 3
        )
        groups = np.arange(len(rows)) % 5
        options["groups"] = pick(rng, [None, None, (groups[:count], groups) if count else groups])
        check_kneighbors(route, rows, pick(rng, [1, 10]), metric, queries=queries, **options)
        radii = radius_for(rows, queries, metric, options, 5) * np.ones(count or len(rows))
        check_radius(route, rows, pick(rng, [radii, radii[0]]), metric, queries=queries, **options)


@pytest.mark.sanitize
@pytest.mark.parametrize("count", [1, 7, 33])
@pytest.mark.parametrize("metric", ["cosine", "cityblock", "hamming"])
def test_a_search_reads_the_rounded_rows_and_uploads_only_its_queries(device, metric, count):
    rows = seeded().random((5000, 2048)) < 0.5 if metric == "hamming" else X
    queries = rows[:count] ^ rows[-1] if metric == "hamming" else rows[:count] + rows[-1]
    index = gpukern.Index(rows, metric, device=device)
    rounded = stated_bytes(index) - rows.nbytes
    assert 0 < rounded <= 0.6 * rows.nbytes
    expected = gpukern.kneighbors(rows, 10, metric, queries=queries, device="cpu")
    before = held(device)
    with _hooks.force() as trace:
        assert_same(index.kneighbors(10, queries=queries), expected)
    assert trace.engines == {"screen"}
    assert _hooks.memory_use(device).peak - before < rounded
    assert trace.uploaded <= queries.nbytes + 8
    assert trace.launches <= 9
    assert trace.waits <= 5


@pytest.mark.parametrize("k", [1, 10, 200, 5000])
def test_few_queries_among_ties_and_nan(isa, k):
    rows = whole(seeded(), (5000, 64), 0, 1, np.float32)[np.arange(5000) % 700]
    rows[seeded(1).random(5000) < 0.5] = np.nan
    assert_exact(Route("cpu", isa, indexed=True), rows, k, 25, "sqeuclidean", rows[:5])


@pytest.mark.parametrize("metric", ["cosine", "euclidean", "dice"])
@pytest.mark.parametrize("dtype", [bool, np.int8])
def test_one_search_does_not_change_the_next(device, dtype, metric):
    rows = (X[:2000] > 0).astype(dtype)
    index = gpukern.Index(rows, metric, device=device)
    fractions = abs(X[:40]).astype(float)
    for queries in [rows[:40], fractions, rows[:2], fractions * 1e9, rows[:40] * np.int32(7), None]:
        expected = gpukern.kneighbors(rows, 3, metric, queries=queries, device=device)
        assert_same(index.kneighbors(3, queries=queries), expected)


@pytest.mark.parametrize(
    ("metric", "keyword"),
    [
        ("cosine", "w"),
        ("seuclidean", "V"),
        ("mahalanobis", "VI"),
        (lambda a, b, w: w @ abs(a - b), "w"),
    ],
)
def test_it_owns_its_rows_and_keywords(device, metric, keyword):
    rows, given = X[:50, :8].astype(float), np.eye(8) + 1 if keyword == "VI" else np.arange(1.0, 9)
    options = {keyword: given, "device": "cpu" if callable(metric) else device}
    expected = gpukern.kneighbors(rows, 3, metric, **options)
    index = gpukern.Index(rows, metric, **options)
    rows[:], given[:] = 0, -1
    for each in (index, copy.deepcopy(index)):
        assert_same(each.kneighbors(3), expected)


@pytest.mark.parametrize(
    ("metric", "unit"), [("seuclidean", 1), ("seuclidean", 1e200), ("mahalanobis", 1)]
)
def test_a_default_variance_comes_from_the_rows(device, metric, unit):
    rows, queries = unit * X[:500, :8].astype(float), unit * 100 * X[500:509, :8].astype(float)
    expected = gpukern.kneighbors(rows, 3, metric, queries=queries, device=device)
    assert_same(gpukern.Index(rows, metric, device=device).kneighbors(3, queries=queries), expected)


def test_a_functions_keyword_need_not_be_an_array():
    index = gpukern.Index([[0], [3]], lambda a, b, w: w["scale"] * abs(a - b)[0], w={"scale": 2})
    assert index.kneighbors(1)[0].tolist() == [[6], [6]]


def in_bed(counts, path, **options):
    write_bed(str(path), counts, **options)
    return gpukern.genotypes(path)


INPUTS = {
    "list": lambda path: (X[:60, :50].tolist(), {}),
    "columns": lambda path: (X[:50, :60], {"columns": True}),
    "missing": lambda path: (GAPPY, {"missing": -1, "rescale": False, "min_shared": 27}),
    "masked": lambda path: (np.ma.masked_less(GAPPY, 0), {}),
    "store": lambda path: (Sliceable(GAPPY.astype(">f8")), {"missing": -1}),
    "genotypes": lambda path: (in_bed(GAPPY, path), {}),
    "nan_euclidean": lambda path: (in_bed(GAPPY, path), {"metric": "nan_euclidean"}),
    "bfloat16": lambda path: (X[:60, :50].astype(pytest.importorskip("ml_dtypes").bfloat16), {}),
    "long integers": lambda path: (GAPPY + np.int64(2**62), {"metric": "hamming"}),
    "bits": lambda path: (gpukern.bits(np.packbits(GAPPY > 0, 1), 50), {"metric": "jaccard"}),
    "stored bits": lambda path: (gpukern.bits(Sliceable(np.packbits(GAPPY > 0, 1)), 50), {}),
    "bits by column": lambda path: (
        gpukern.bits(np.packbits(GAPPY.T > 0, 1), 60),
        {"columns": True},
    ),
    "sparse": lambda path: (sparse.coo_array(GAPPY), {"metric": "seuclidean"}),
    "frame": lambda path: (pytest.importorskip("pandas").DataFrame(X[:60, :50]), {"dtype": "f2"}),
}


@pytest.mark.parametrize("make", INPUTS.values(), ids=INPUTS)
def test_every_kind_of_input_and_its_pickle(device, make, tmp_path):
    rows, options = make(tmp_path / "rows")
    index = gpukern.Index(rows, device=device, **options)
    plain = abs(GAPPY[:3]).T if options.get("columns") else abs(GAPPY[:3])
    for each, queries in itertools.product(
        [index, pickle.loads(pickle.dumps(index))], [None, rows, plain]
    ):
        given = {"queries": queries, "device": device, **options}
        assert_same(each.kneighbors(4, queries=queries), gpukern.kneighbors(rows, 4, **given))
        assert_same(
            each.radius_neighbors(9, queries=queries), gpukern.radius_neighbors(rows, 9, **given)
        )


def test_a_large_sparse_matrix_stays_sparse(device):
    rows = sparse.csr_array((np.arange(1.0, 10), (np.arange(9), np.arange(9))), (2**26, 9)).T[
        :, : 2**24
    ]
    index = gpukern.Index(rows, "sqeuclidean", device=device)
    rows.data[:] = 0
    assert stated_bytes(index) < 1000
    distances, indices = pickle.loads(pickle.dumps(index)).kneighbors(1, queries=rows[:1])
    assert (distances, indices) == (1, 0)


@pytest.mark.sanitize
@pytest.mark.parametrize(
    ("features", "order"),
    [(37, "big"), (166, "little"), (881, "big"), (2048, "little"), (2051, "big"), (8192, "little")],
)
def test_a_few_queries_scan_packed_bits(device, features, order):
    rng, route = seeded(features, order), Route(device, indexed=True, engine="screen")
    size = 300 if features < 2000 else 70
    rows = rng.random((size, features + 7)) < rng.random((size, 1)) ** 2
    rows[3] = rows[4] = False
    packed, rows = gpukern.bits(np.packbits(rows, 1, order), features, order), rows[:, :features]
    assert stated_bytes(gpukern.Index(packed, "jaccard", device=device)) <= 0.2 * rows.size + 300
    for metric in ["jaccard", "dice", "sokalsneath", "rogerstanimoto", "hamming", "euclidean"]:
        count, options = pick(rng, [1, 4, 32, 33]), {"dtype": pick(rng, [np.float32, np.float64])}
        queries = pick(
            rng,
            [packed[:count], rows[:count], gpukern.bits(np.packbits(rows[:count], 1), features)],
        )
        check_kneighbors(route, packed, pick(rng, [1, 7]), metric, queries=queries, **options)
        assert route.engines == {"screen"}
        radius = radius_for(rows, queries, metric, {}, 9)
        check_radius(route, packed, radius, metric, queries=queries, **options)
    assert_exact(route, packed, 40, 9, queries=rows[:5], groups=(np.arange(5), np.arange(size) % 5))


def test_a_search_of_packed_bits_copies_none(device):
    packed = seeded().integers(256, size=(20_000, 256), dtype=np.uint8)
    index = gpukern.Index(gpukern.bits(packed), "hamming", device=device)
    before = held(device)
    assert index.kneighbors(1, queries=gpukern.bits(packed[77:78]))[1] == 77
    assert _hooks.memory_use(device).peak - before < packed.nbytes / 20


def test_a_pickle_has_the_rows_and_nothing_made_of_them(device):
    assert X.nbytes < len(pickle.dumps(gpukern.Index(X, device=device))) < X.nbytes + 1000


def test_only_the_queries_may_have_gaps(device):
    queries = np.where(GAPPY[:3] < 0, np.nan, GAPPY[:3])
    index = gpukern.Index(abs(GAPPY), missing=np.nan, device=device)
    expected = gpukern.kneighbors(abs(GAPPY), 3, queries=queries, missing=np.nan)
    assert_same(index.kneighbors(3, queries=queries), expected)


def test_queries_are_matched_by_their_variants_and_labels(tmp_path):
    index = gpukern.Index(in_bed(GAPPY, tmp_path / "rows", variants=named(50)), "cityblock")
    backwards = in_bed(GAPPY[:3, ::-1], tmp_path / "queries", variants=named(50)[::-1])
    assert_array_equal(index.kneighbors(1, queries=backwards), [[[0]] * 3, [[0], [1], [2]]])
    frame = pytest.importorskip("pandas").DataFrame(X[:9, :2], columns=["a", "b"])
    index = pickle.loads(pickle.dumps(gpukern.Index(frame)))
    with pytest.raises(ValueError, match=r"X has 'a'.*reindex queries"):
        index.kneighbors(1, queries=frame[["b", "a"]])
    with pytest.raises(ValueError, match="reindex groups"):
        index.kneighbors(1, groups=frame["a"][::-1])


def test_haploids_count_twice_beside_diploid_queries():
    rows, queries = (gpukern.genotypes(whole(seeded(), (30, 9, ploidy), 0, 1)) for ploidy in (1, 2))
    expected = gpukern.kneighbors(rows, 3, "cityblock", queries=queries)
    assert_same(gpukern.Index(rows, "cityblock").kneighbors(3, queries=queries), expected)


def test_results_live_where_the_queries_do(device):
    placed = gpukern.to_device(X[:50], device=device)
    for rows, queries in itertools.product([X[:50], placed], [None, X[:50], placed]):
        index = gpukern.Index(rows, device=device)
        lead = rows if queries is None else queries
        for result in [
            *index.kneighbors(2, queries=queries),
            *index.radius_neighbors(9, queries=queries),
        ]:
            assert (type(result), result.device) == (type(lead), lead.device)


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_results_are_of_the_library_of_the_rows(library):
    module = pytest.importorskip(library)
    rows = module.asarray(X).cuda() if library == "torch" else module.asarray(X)
    index, expected = gpukern.Index(rows), gpukern.kneighbors(rows, 2)
    rows *= 0
    for ours, theirs in zip(index.kneighbors(2), expected, strict=True):
        assert (type(ours), ours.dtype, ours.tolist()) == (
            type(theirs),
            theirs.dtype,
            theirs.tolist(),
        )
    assert type(index.kneighbors(2, queries=X[:1])[0]) is np.ndarray


@pytest.mark.parametrize("features", [3, 50, 128, 300])
def test_it_says_what_it_holds_and_gives_it_back(device, features):
    rows, before = np.resize(X, (5000, features)), held(device)
    index = gpukern.Index(rows, "cosine", device=device)
    index.kneighbors(2, queries=rows[:1])
    assert repr(index).startswith(f"<Index: 5,000 rows x {features} features by cosine, ")
    assert f" bytes on {device}" in repr(index)
    assert rows.nbytes <= stated_bytes(index) <= 1.6 * rows.nbytes
    assert held(device) - before == pytest.approx(stated_bytes(index), abs=1024)
    del index
    assert held(device) == before


def test_each_allocation_may_fail(device):
    """Without room for the rounded rows, an index does without them."""
    expected, before = gpukern.kneighbors(X, 3, "seuclidean", queries=X[:2]), held(device)
    for nth in itertools.count(1):
        with _hooks.fail_allocation(nth) as fault, suppress(MemoryError):
            found = gpukern.Index(X, "seuclidean", device=device).kneighbors(3, queries=X[:2])
            assert_same(found, expected)
        assert _hooks.memory_use(device).current == before
        if not fault.fired:
            break
    assert nth > 5


@pytest.mark.gpu
def test_rows_that_do_not_fit_stay_on_the_host_unless_a_gpu_was_named():
    assert "cuda" in repr(gpukern.Index(X))
    with _hooks.fail_allocation(1), pytest.raises(MemoryError):
        gpukern.Index(X, device="cuda")
    for rows in (X, gpukern.to_device(X)):
        with _hooks.fail_allocation(1):
            index = gpukern.Index(rows)
        assert repr(index).endswith("on cpu>")
        assert type(index.kneighbors(1)[1]) is type(rows)
        for queries in (X[7:8], gpukern.to_device(X[7:8])):
            assert np.asarray(index.kneighbors(1, queries=queries)[1]) == 7


def test_no_rows_and_no_queries(device):
    empty = gpukern.Index(Sliceable(X[:0]), device=device)
    assert empty.radius_neighbors(9, queries=X[:2])[2].tolist() == [0, 0, 0]
    assert gpukern.Index(X, device=device).kneighbors(2, queries=X[:0])[1].shape == (0, 2)


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda: gpukern.Index(X[0]), ValueError, "2-dimensional"),
        (lambda: gpukern.Index(X, "nearest"), ValueError, "Unknown Distance Metric"),
        (lambda: gpukern.Index(X, w=[1, 2]), ValueError, "w must have shape"),
        (lambda: gpukern.Index(X, dtype=int), ValueError, "floating"),
        (lambda: gpukern.Index(X, k=3), TypeError, "'k'"),
        (lambda: gpukern.Index(X * 0, "seuclidean"), ValueError, "variance of 0"),
        (lambda: gpukern.Index(X[:3]).kneighbors(3), ValueError, "from 1 to the 2 rows"),
        (lambda: gpukern.Index(X).kneighbors(3, queries=X[:, :9]), ValueError, "same number"),
        (
            lambda: gpukern.Index(Sliceable(np.broadcast_to(0.0, (2**30, 2**20))), device="cpu"),
            MemoryError,
            "use kneighbors",
        ),
    ],
)
def test_refusals(call, error, cause):
    with pytest.raises(error, match=cause):
        call()
