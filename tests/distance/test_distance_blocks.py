"""Jobs that do not fit: memory limits, memory maps and arrays on disk."""

import numpy as np
import pytest
from distance_inputs import Sliceable, keywords, seeded, values, whole, with_gaps
from distance_reference import (
    ALL_METRICS,
    WITH_MISSING,
    check_cdist,
    check_matrix,
    check_pdist,
    shared_counts,
)
from scipy.spatial import distance

import gpukern
from gpukern import _hooks

LIMIT = 2**20
SHAPES = {"many-rows": (700, 9), "many-features": (9, 150_000), "both": (270, 1100)}


@pytest.fixture
def tight():
    with gpukern.config(memory_limit=LIMIT):
        yield


@pytest.mark.usefixtures("tight")
@pytest.mark.parametrize("shape", SHAPES.values(), ids=SHAPES)
@pytest.mark.parametrize("engine", ["direct", "bytes", "bits"])
def test_integer_parts_add_exactly(route, engine, shape):
    X = whole(seeded(), shape, 0, 3, np.float32)
    route = route.forcing(engine)
    expected = distance.squareform(distance.pdist(X, "cityblock"))
    for actual, wanted in [
        (route.pdist(X, "cityblock"), distance.squareform(expected)),
        (route.pdist(X.T.copy(), "cityblock", columns=True, square=True), expected),
        (route.cdist(X[3:], X[:-2], "cityblock", dtype=np.float32), expected[3:, :-2]),
    ]:
        np.testing.assert_array_equal(actual, wanted)
    assert route.engines == {engine}


@pytest.mark.usefixtures("tight")
@pytest.mark.parametrize("metric", ALL_METRICS)
def test_every_metric_finishes_once(route, metric):
    rng = seeded(metric)
    X = values(rng, (420, 5), metric)
    check_pdist(route, X, metric, square=True, **keywords(rng, metric, 5))
    if metric != "mahalanobis":
        X = values(rng, (5, 30_000), metric)
        check_cdist(route, X[:2], X[2:], metric, **keywords(rng, metric, 30_000, weighted=True))


@pytest.mark.usefixtures("tight")
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("metric", ["euclidean", "correlation", "seuclidean"])
def test_guarded_floats_in_blocks(route, metric, dtype):
    X = seeded().normal(100, 1, (12, 25_000)).astype(dtype)
    X[-1] = X[0]
    route = route.forcing("gram")
    check_pdist(route, X, metric, dtype=dtype)
    assert "gram" in route.engines or (route.device, dtype) == ("cuda", np.float64)


@pytest.mark.usefixtures("tight")
@pytest.mark.parametrize("metric", WITH_MISSING)
@pytest.mark.parametrize("shape", [(400, 9), (7, 40_000)])
def test_missing_data_is_rescaled_once(route, metric, shape):
    X = with_gaps(seeded(), whole(seeded(1), shape, 0, 2, np.float64), -1, 0.2)
    X[1, : shape[1] // 2] = -1
    result, counts = route.pdist(X, metric, missing=-1, return_counts=True)
    check_matrix(distance.squareform(result, checks=False), X, None, metric, {"missing": -1})
    np.testing.assert_array_equal(counts, shared_counts(X, X, -1)[np.triu_indices(len(X), 1)])


@pytest.mark.usefixtures("tight")
def test_blocks_may_suit_different_engines(route, engine):
    rng = seeded()
    parts = [
        whole(rng, (6, 60_000), *limits, np.float32) for limits in [(0, 2), (-100, 100), (7, 9)]
    ]
    X = np.hstack([*parts, rng.normal(size=(6, 20_000)).astype(np.float32)])
    for metric in ("cityblock", "euclidean"):
        check_pdist(route.forcing(engine), X, metric)


@pytest.mark.parametrize("engine", ["direct", "bytes", "bits", "gram"])
def test_rows_are_inspected_and_packed_once_for_all_blocks(device, engine):
    X = whole(seeded(), (1500, 40), 0, 2, np.float32) + (engine == "gram") * np.float32(0.25)
    options = {"metric": "sqeuclidean", "dtype": np.float32, "device": device}
    with gpukern.config(memory_limit=12 * 2**20):
        for call, count, expected in [
            (lambda: gpukern.pdist(X, **options), X.size, distance.pdist(X, "sqeuclidean")),
            (
                lambda: gpukern.cdist(X[:900], X, **options),
                X.size + X[:900].size,
                distance.cdist(X[:900], X, "sqeuclidean"),
            ),
        ]:
            with _hooks.force(engine=engine) as trace:
                np.testing.assert_allclose(call(), expected, rtol=1e-5)
            assert trace.inspected <= count
            assert trace.packed == (count if device == "cuda" else 0)
            assert trace.engines == {engine}


def test_a_limit_too_small_for_any_block(route):
    X = seeded().normal(size=(200, 2000))
    with gpukern.config(memory_limit=100), pytest.raises(MemoryError, match="memory_limit"):
        route.pdist(X)
    check_pdist(route, X[:20])


@pytest.mark.parametrize("on_device", [False, True])
def test_a_result_that_cannot_fit(device, on_device):
    X = np.zeros((6_000_000, 1), np.int8)
    X = gpukern.to_device(X, device=device) if on_device else X
    with pytest.raises(MemoryError, match=r"(?s)143,?999,?976,?000,?000.*kneighbors"):
        gpukern.pdist(X, device=device)


@pytest.mark.usefixtures("tight")
def test_memory_maps_in_and_out(device, tmp_path):
    X = whole(seeded(), (600, 80), 0, 200, np.uint8)
    np.save(tmp_path / "in.npy", X.T)
    mapped = np.load(tmp_path / "in.npy", mmap_mode="r")
    out = np.lib.format.open_memmap(tmp_path / "out.npy", "w+", np.float64, (600 * 599 // 2,))
    assert gpukern.pdist(mapped, "cityblock", columns=True, out=out, device=device) is out
    out.flush()
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), distance.pdist(X, "cityblock"))


@pytest.fixture(params=["minimal", "zarr", "hdf5"])
def store(request, tmp_path, monkeypatch):
    """Puts an array on disk; returns it, and a list that collects the bytes of each read."""

    def put(data):
        if request.param == "zarr":
            stored = pytest.importorskip("zarr").array(data, chunks=(5000, 12), store=tmp_path)
        elif request.param == "hdf5":
            file = pytest.importorskip("h5py").File(tmp_path / "data.h5", "w")
            request.addfinalizer(file.close)
            stored = file.create_dataset("data", data=data, chunks=(5000, 12))
        else:
            stored = Sliceable(data)
        reads, read = [], type(stored).__getitem__

        def recorded(self, index):
            block = read(self, index)
            reads.append(block.nbytes)
            return block

        monkeypatch.setattr(type(stored), "__getitem__", recorded)
        monkeypatch.delattr(type(stored), "__array__", raising=False)
        return stored, reads

    return put


@pytest.mark.usefixtures("tight")
def test_stored_arrays_are_never_read_whole(device, store):
    G = with_gaps(seeded(), whole(seeded(1), (30_000, 24), 0, 2, np.float32), -1)
    stored, reads = store(G)
    options = {"columns": True, "device": device}
    for metric, extra in [("cityblock", {"missing": -1}), ("correlation", {})]:
        result = gpukern.cdist(G[:, :3], stored, metric, **options, **extra)
        check_matrix(result, G.T[:3], G.T, metric, extra)
    result = gpukern.pdist(stored, "cityblock", **options)
    np.testing.assert_array_equal(result, distance.pdist(G.T.copy(), "cityblock"))
    nearest, _ = gpukern.kneighbors(stored, 1, "cityblock", **options)
    assert nearest.min() == result.min()
    assert max(reads) <= LIMIT < G.nbytes / 2


@pytest.mark.usefixtures("tight")
def test_reading_grows_only_as_the_features_do(device):
    class Counted(Sliceable):
        total = largest = 0

        def __getitem__(self, index):
            block = super().__getitem__(index)
            self.total += block.nbytes
            self.largest = max(self.largest, block.nbytes)
            return block

    column = np.arange(16, dtype=np.int8)[:, None] % 3
    short, long = (Counted(np.broadcast_to(column, (16, n))) for n in (200_000, 2_000_000))
    results = [gpukern.pdist(source, "cityblock", device=device) for source in (short, long)]
    np.testing.assert_array_equal(results[1], distance.pdist(column, "cityblock") * 2_000_000)
    assert long.total <= 10 * short.total
    assert long.largest <= LIMIT


@pytest.mark.usefixtures("tight")
def test_a_failed_read_reaches_the_caller(device):
    class Failing(Sliceable):
        reads = 0

        def __getitem__(self, index):
            self.reads += 1
            if self.reads == 3:
                raise OSError("bad sector")
            return super().__getitem__(index)

    X = seeded().integers(0, 1000, (8, 100_000))
    with pytest.raises(OSError, match="bad sector"):
        gpukern.pdist(Failing(X), device=device)
    result = gpukern.pdist(Sliceable(X), "cityblock", device=device)
    np.testing.assert_array_equal(result, distance.pdist(X, "cityblock"))


def test_a_read_of_the_wrong_shape_is_refused(device):
    source = Sliceable(np.zeros((4, 10)))
    source.shape = (8, 10)
    with pytest.raises(ValueError, match="shape"):
        gpukern.pdist(source, device=device)
