"""Lazy distances: the graphs on their own, then on a cluster of worker processes."""

import os
import signal
from importlib import import_module

import numpy as np
import pytest
from distance_inputs import keywords, seeded, values, whole, with_gaps
from distance_reference import ALL_METRICS, WITH_MISSING, check_cdist, check_pdist
from genotype_files import cohort, king, write_bed, write_vcz
from scipy.spatial import distance

import gpukern

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")
distributed = pytest.importorskip("distributed")
zarr = pytest.importorskip("zarr")
lazy = import_module("gpukern.dask")


class Chunked:
    """A route through Dask, on which the two inputs of `cdist` are chunked differently."""

    engines = "Dask"

    def __init__(self, chunks):
        self.chunks = chunks

    def pdist(self, X, metric, **options):
        return self.compute(lazy.pdist(da.from_array(X, self.chunks), metric, **options))

    def cdist(self, XA, XB, metric, **options):
        XA, XB = da.from_array(XA, self.chunks), da.from_array(XB, (9, 5))
        return self.compute(lazy.cdist(XA, XB, metric, **options))

    def compute(self, array):
        (result,) = dask.compute(array, scheduler="sync")
        if not isinstance(array, tuple):
            assert (result.shape, result.dtype) == (array.shape, array.dtype)
        return result


@pytest.fixture(params=[(7, -1), (-1, 2), (7, 2)], ids=["rows", "features", "both"])
def chunked(request):
    return Chunked(request.param)


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_every_metric(chunked, metric):
    rng = seeded(metric)
    X = values(rng, (22, 11), metric)
    check_pdist(chunked, X, metric, **keywords(rng, metric, 11))
    check_cdist(chunked, X[:8], X, metric, dtype=np.float32, **keywords(rng, metric, 11))
    check_pdist(chunked, X.T, metric, columns=True, square=True, **keywords(rng, metric, 11, True))


@pytest.mark.parametrize("p", [0.5, 1, 2, 3.5, np.inf])
def test_minkowski_powers(chunked, p):
    check_pdist(chunked, values(seeded(), (10, 11), "minkowski"), "minkowski", p=p)


@pytest.mark.parametrize("metric", WITH_MISSING)
@pytest.mark.parametrize("options", [{}, {"rescale": False}, {"w": np.linspace(1, 2, 11)}])
def test_missing_data(chunked, metric, options):
    X = with_gaps(seeded(), whole(seeded(1), (16, 11), 0, 2), -1, 0.5)
    X[3] = -1
    check_pdist(chunked, X, metric, missing=-1, square=True, **options)
    expected = gpukern.pdist(X, metric, missing=-1, return_counts=True, **options)
    actual = chunked.pdist(np.ma.masked_equal(X, -1), metric, return_counts=True, **options)
    np.testing.assert_allclose(actual[0], expected[0], rtol=1e-12, atol=1e-14)
    np.testing.assert_array_equal(actual[1], expected[1], strict=True)


@pytest.mark.parametrize("metric", WITH_MISSING)
def test_min_shared_counts_over_all_chunks(chunked, metric):
    X = with_gaps(seeded(), whole(seeded(1), (16, 11), 0, 2), -1, 0.3)
    check_pdist(chunked, X, metric, missing=-1, min_shared=6, square=True)
    check_cdist(chunked, X[:5], X, metric, missing=-1, min_shared=6, rescale=False)
    for least in (11, 12):
        check_pdist(chunked, X, metric, min_shared=least)


def test_min_shared_reaches_a_callable(chunked):
    result = chunked.pdist(np.eye(3), lambda u, v, min_shared: min_shared, min_shared=7)
    np.testing.assert_array_equal(result, [7, 7, 7])


def test_nan_euclidean(chunked):
    whole_numbers = whole(seeded(), (16, 11), 0, 9)
    for X in (whole_numbers, with_gaps(seeded(1), whole_numbers / 3, np.nan, 0.3)):
        expected = gpukern.pdist(X.astype(float), missing=np.nan)
        np.testing.assert_allclose(chunked.pdist(X, "nan_euclidean"), expected, rtol=1e-12)


def loaded_one_by_one(parts):
    """As `from_delayed` joins chromosomes: the Dask array does not know that any are masked."""
    return da.hstack([da.from_delayed(dask.delayed(x), x.shape, x.dtype) for x in parts])


@pytest.mark.parametrize("metric", WITH_MISSING)
@pytest.mark.parametrize("rescale", [True, False])
def test_masks_that_show_only_in_the_chunks(metric, rescale):
    X = whole(seeded(), (7, 12), 0, 2)
    X[:, 4:] = with_gaps(seeded(1), X[:, 4:], -1, 0.4)
    parts = [X[:, :4], *np.hsplit(np.ma.masked_equal(X[:, 4:], -1), 2)]
    expected = gpukern.pdist(X, metric, missing=-1, rescale=rescale)
    actual = lazy.pdist(loaded_one_by_one(parts), metric, rescale=rescale).compute()
    np.testing.assert_allclose(actual, expected, rtol=1e-12, atol=1e-14)


def test_masks_are_never_dropped():
    X = np.ma.array(whole(seeded(), (7, 12), 0, 2), mask=seeded(1).random((7, 12)) < 0.2)
    chunks = loaded_one_by_one(np.hsplit(X, 2))
    np.testing.assert_allclose(gpukern.pdist(chunks, missing=-1), gpukern.pdist(X), rtol=1e-12)
    with pytest.raises(ValueError, match=r"masked block.*`missing`"):
        gpukern.pdist(chunks)
    with pytest.raises(ValueError, match="masked `meta`"):
        lazy.pdist(chunks, w=np.arange(12)).compute()
    for refuses in (gpukern.sum, gpukern.to_device, lambda X: gpukern.pdist(X, np.dot)):
        with pytest.raises(TypeError, match="has masked values"):
            refuses(chunks)


@pytest.mark.parametrize("function", [distance.seuclidean, distance.mahalanobis])
def test_scipys_functions_get_estimates_from_all_rows(chunked, function):
    X = seeded().normal(size=(22, 3))
    np.testing.assert_allclose(chunked.pdist(X, function), distance.pdist(X, function), rtol=1e-11)


@pytest.mark.parametrize("chunks", [(37, 300), (37, 100)])
def test_cdist_of_an_array_with_itself_is_symmetric(chunks):
    X = seeded().normal(size=(41, 300))
    X[5, 0] = np.nan
    A = da.from_array(X, chunks)
    result = lazy.cdist(A, A).compute()
    np.testing.assert_array_equal(result, result.T)
    np.testing.assert_allclose(result, distance.cdist(X, X), rtol=1e-12)
    lopsided = lazy.cdist(A, A, lambda u, v: u[1] - v[2])
    np.testing.assert_array_equal(lopsided, X[:, 1:2] - X[:, 2])


def test_data_frame():
    X = whole(seeded(), (9, 6), 0, 9)
    frame = pytest.importorskip("pandas").DataFrame(X)
    np.testing.assert_array_equal(lazy.pdist(frame, "cityblock"), distance.pdist(X, "cityblock"))


@pytest.mark.parametrize("metric", ["cityblock", "chebyshev", "hamming", "euclidean"])
def test_non_finite_values(chunked, metric):
    X = whole(seeded(), (10, 11), 0, 5, np.float64)
    X[2, 3], X[5, :2], X[8, 10] = np.inf, np.nan, -np.inf
    check_pdist(chunked, X, metric)


@pytest.mark.parametrize("shape", [(0, 5), (1, 5), (8, 0)])
def test_empty(chunked, shape):
    check_pdist(chunked, np.ones(shape), "cityblock")


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_empty_chunks_as_filtering_leaves_them(metric):
    rng = seeded(metric)
    X = values(rng, (35, 4), metric)
    for features in [(4,), (0, 3, 0, 1, 0)]:
        route = Chunked(((5, 0, 5, 5, 5, 5, 5, 5), features))
        check_pdist(route, X, metric, square=True)
        check_pdist(Chunked(((0, 35, 0), features)), X, metric, **keywords(rng, metric, 4, True))
    check_cdist(route, X, X[:3], metric)


@pytest.mark.parametrize("given", [False, True])
def test_vi_is_factorised_once(monkeypatch, given):
    X, calls, cholesky = seeded().normal(size=(20, 3)), [], np.linalg.cholesky
    options = {"VI": np.diag([1, 2, 3])} if given else {}
    monkeypatch.setattr(np.linalg, "cholesky", lambda VI: calls.append(VI) or cholesky(VI))
    result = lazy.pdist(da.from_array(X, 5), "mahalanobis", **options).compute(scheduler="sync")
    assert len(calls) == 1
    np.testing.assert_allclose(result, distance.pdist(X, "mahalanobis", **options), rtol=1e-11)


def test_a_singular_covariance_is_refused():
    for seed in range(10):
        counts = da.from_array(seeded(seed).multinomial(12, [0.25] * 4, 40), 15)
        with pytest.raises(np.linalg.LinAlgError, match="pseudo-inverse"):
            lazy.pdist(counts, "mahalanobis").compute(scheduler="sync")


def test_alias_callable_and_numpy_input():
    X = whole(seeded(), (9, 6), 0, 9)
    expected = distance.cdist(X, X, "cityblock")
    for metric in ["Manhattan", lambda u, v: abs(u - v).sum()]:
        np.testing.assert_array_equal(lazy.cdist(X, da.from_array(X, 4), metric), expected)


def test_nothing_runs_early_and_one_triangle_runs_late(monkeypatch):
    calls = []

    def unreadable(block):
        raise AssertionError("read before compute()")

    X = da.ones((12, 10), chunks=(3, 2))
    lazy.pdist(X.map_blocks(unreadable, meta=X._meta), "seuclidean")

    result = lazy.pdist(X, "cityblock", square=True)
    for name in ("pdist", "cdist"):

        def counted(*args, name=name, function=getattr(gpukern, name), **options):  # noqa: B008
            calls.append(name)
            return function(*args, **options)

        monkeypatch.setattr(gpukern, name, counted)
    result.compute(scheduler="sync")
    assert (calls.count("pdist"), calls.count("cdist")) == (4 * 5, 6 * 5)


def test_tiles_stay_small_however_rows_are_chunked():
    result = lazy.pdist(da.ones((100_000, 2), chunks=-1), square=True)
    assert max(result.chunksize) <= 4096


@pytest.mark.parametrize(
    ("call", "error", "cause"),
    [
        (lambda X: lazy.pdist(X[0]), ValueError, "2-dimensional"),
        (lambda X: lazy.pdist(X[X[:, 0] > 0]), ValueError, "compute_chunk_sizes"),
        (lambda X: lazy.pdist(X, "nearness"), ValueError, "nearness"),
        (lambda X: lazy.pdist(X, w=[1, 2]), ValueError, r"\bw\b"),
        (lambda X: lazy.pdist(X, "canberra", missing=-1), ValueError, "canberra"),
        (lambda X: lazy.pdist(X, min_shared=-1), ValueError, "min_shared"),
        (lambda X: lazy.pdist(X, "mahalanobis"), ValueError, "rows"),
        (lambda X: lazy.pdist(X, device="abacus"), ValueError, "device"),
        (lambda X: lazy.pdist(X, colour=1), TypeError, "colour"),
        (lambda X: lazy.pdist(X, out=np.empty(15)), TypeError, "out"),
        (lambda X: lazy.cdist(X, X[:, 1:]), ValueError, "columns|features"),
    ],
)
def test_refuses_while_building_the_graph(call, error, cause):
    with pytest.raises(error, match=cause):
        call(da.ones((6, 8), chunks=3))


@pytest.fixture(scope="module")
def client():
    options = {"n_workers": 2, "threads_per_worker": 1, "processes": True, "host": "127.0.0.1"}
    options |= {"dashboard_address": None, "scheduler_kwargs": {"dashboard_address": "127.0.0.1:0"}}
    with (
        distributed.LocalCluster(**options) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield client


@pytest.fixture
def genotypes(tmp_path):
    G = with_gaps(seeded(), whole(seeded(1), (6000, 90), 0, 2), -1)
    zarr.array(G, chunks=(500, 32), store=tmp_path / "genotypes.zarr")
    return G, da.from_zarr(tmp_path / "genotypes.zarr")


def test_cluster_reads_and_writes_zarr(client, genotypes, tmp_path):
    G, stored = genotypes
    options = {"columns": True, "square": True, "missing": -1}
    with client.as_current():
        lazy.pdist(stored, "cityblock", **options).to_zarr(tmp_path / "out.zarr")
    expected = gpukern.pdist(G, "cityblock", **options)
    np.testing.assert_allclose(zarr.load(tmp_path / "out.zarr"), expected, rtol=1e-12)

    correlation = client.compute(lazy.cdist(stored, stored[:, :5], "co", columns=True)).result()
    np.testing.assert_allclose(correlation, distance.cdist(G.T, G.T[:5], "co"), atol=1e-12)


def test_cluster_searches_within_a_radius(client, genotypes):
    G, stored = genotypes
    options = {"columns": True, "missing": -1, "rescale": False, "groups": np.arange(90) // 4}
    radius = np.median(gpukern.pdist(G, "cityblock", columns=True, missing=-1, rescale=False))
    found = client.compute(lazy.radius_neighbors(stored, radius, "cityblock", **options), sync=True)
    expected = gpukern.radius_neighbors(G, radius, "cityblock", **options)
    assert len(expected[0]) > 1000
    np.testing.assert_equal(tuple(found), expected)


def test_workers_each_read_their_part_of_a_genotype_file(client, device, tmp_path):
    """On a GPU, the two processes share it."""
    counts = cohort(seeded(), 90, 6000)
    bed = write_bed(tmp_path / "chr1", counts[:, :4000])
    G = gpukern.genotypes([bed, write_vcz(tmp_path / "chr2", counts[:, 4000:], (500, 32, 2))])
    with dask.config.set({"array.chunk-size": 50_000}):
        result = lazy.pdist(G, "king", device=device)
    expected = distance.squareform(king(counts, counts), checks=False)
    np.testing.assert_array_equal(client.compute(result).result(), expected)


def test_cluster_shares_the_factors_of_vi(client):
    X = seeded().normal(size=(40, 3))
    result = client.compute(lazy.pdist(da.from_array(X, 5), "mahalanobis")).result()
    np.testing.assert_allclose(result, distance.pdist(X, "mahalanobis"), rtol=1e-11)


def test_cluster_survives_a_worker_killed_mid_job(client, genotypes, tmp_path):
    G, stored = genotypes
    victim = tmp_path / "victim"

    def die_once(block, block_id):
        """The first worker to reach the middle chunk is killed, with whatever parts it holds."""
        if block_id == (6, 1) and not victim.exists():
            victim.write_text(str(os.getpid()))
            os.kill(os.getpid(), signal.SIGKILL)
        return block

    workers = set(client.run(os.getpid).values())
    result = lazy.pdist(stored.map_blocks(die_once, meta=stored._meta), "cityblock", columns=True)
    result = client.compute(result).result(timeout=120)
    assert int(victim.read_text()) in workers
    np.testing.assert_array_equal(result, distance.pdist(G.T, "cityblock"))
