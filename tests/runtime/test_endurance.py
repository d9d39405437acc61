"""Failing allocations, Ctrl-C, long lives and many threads leave nothing behind or wrong."""

import gc
import itertools
import os
import signal
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded, whole
from genotype_files import write_bed, write_vcz
from numpy.lib.stride_tricks import sliding_window_view
from numpy.testing import assert_array_equal

import gpukern
from gpukern import _hooks

FLOATS = seeded().normal(size=(150, 40))
LONG = seeded().normal(size=(5, 30_000))
CODES = whole(seeded(), (150, 600), -1, 2)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("genotypes")


@pytest.fixture(autouse=True)
def in_folder(folder, monkeypatch):
    monkeypatch.chdir(folder)


def bed(copies=1, **selections):
    """CODES, from a file."""
    paths = [f"codes{n}" for n in range(copies)]
    for path in paths:
        if not os.path.exists(f"{path}.bed"):
            write_bed(path, CODES)
    return gpukern.genotypes(paths, **selections)


def vcz(**selections):
    pytest.importorskip("zarr")
    if not os.path.exists("codes.vcz"):
        write_vcz("codes.vcz", CODES, chunks=(200, 80, 2))
    return gpukern.genotypes("codes.vcz", **selections)


def bfloat16(X):
    return X.astype(pytest.importorskip("ml_dtypes").bfloat16)


def transformer(kind, **parameters):
    pytest.importorskip("sklearn")
    return getattr(import_module("gpukern.sklearn"), f"{kind}NeighborsTransformer")(**parameters)


def silhouettes(X, labels):
    return pytest.importorskip("gpukern.sklearn").silhouette_samples(X, labels)


def lazy_kneighbors(X, k, metric, rows):
    """Gives the function that computes them."""
    dask, da = pytest.importorskip("dask"), pytest.importorskip("dask.array")
    chunked = da.from_array(X, (rows, -1), name=False, meta=np.empty((0, 0)))
    found = import_module("gpukern.dask").kneighbors(chunked, k, metric)
    return partial(dask.compute, *found, scheduler="sync")


# Between them, these reach every allocation of the distance functions. `on` is a Route.
JOBS = {
    "condensed": lambda on: on.pdist(FLOATS, "cityblock"),
    "square": lambda on: on.pdist(FLOATS, square=True, dtype=np.float16),
    "equal-sides": lambda on: on.cdist(FLOATS, FLOATS.copy(), "correlation"),
    "long-rows": lambda on: on.cdist(LONG[:2], LONG[2:], "cosine", w=abs(LONG[0])),
    "gram": lambda on: on.forcing("gram").pdist(FLOATS.astype(np.float32), dtype=np.float32),
    "bytes": lambda on: on.forcing("bytes").cdist(CODES, CODES[1:], "sqeuclidean"),
    "bits": lambda on: on.forcing("bits").pdist(CODES, "cityblock", missing=-1, return_counts=True),
    "masked": lambda on: on.pdist(np.ma.masked_less(FLOATS, -1)),
    "stored": lambda on: on.pdist(Sliceable(LONG.astype(">f8")), "seuclidean"),
    "projected": lambda on: on.cdist(FLOATS[:50, :6], FLOATS[50:, :6], "mahalanobis"),
    "sampled": lambda on: on.forcing("direct").kneighbors(
        FLOATS.reshape(-1, 2)[:3000], 1, queries=FLOATS[:9, :2]
    ),
    "screened": lambda on: on.forcing("overflowing screen").kneighbors(
        FLOATS[:, :9].copy("F"), 3, queries=FLOATS[:9, :9]
    ),
    "scanned": lambda on: on.forcing("screen").radius_neighbors(
        FLOATS, 1, "cosine", queries=FLOATS[:2]
    )[:2],
    "radius": lambda on: on.radius_neighbors(FLOATS, 4, "chebyshev", queries=FLOATS[:70])[:2],
    "neighbours": lambda on: on.kneighbors(FLOATS, 3, "cosine", queries=FLOATS[:70]),
    "screen": lambda on: on.forcing("screen").kneighbors(FLOATS, 3, w=abs(FLOATS[0])),
    "k-d tree": lambda on: on.forcing("k-d tree").radius_neighbors(
        FLOATS[:, :3], 0.01, "cosine", queries=FLOATS[:40, :3]
    )[:2],
    "skipping screen": lambda on: on.forcing("skipping screen").kneighbors(
        FLOATS[:, :9], 3, "cosine", queries=FLOATS[:40, :9]
    ),
    "screen-cityblock": lambda on: on.forcing("screen").kneighbors(FLOATS, 3, "cityblock"),
    "screen-booleans": lambda on: on.forcing("screen").kneighbors(CODES > 0, 3, "jaccard"),
    "screen-radius": lambda on: on.forcing("overflowing screen").radius_neighbors(FLOATS, 8)[:2],
    "stored-neighbours": lambda on: on.kneighbors(Sliceable(FLOATS), 3, "cosine"),
    "radius-gaps": lambda on: on.radius_neighbors(CODES, 500, "cityblock", missing=-1)[:2],
    "sums": lambda on: on.distance_sums(FLOATS, [0, 1, 2] * 50, "cosine"),
    "king": lambda on: on.forcing("direct").cdist(CODES[:9], CODES, "king", missing=-1),
    "min-shared": lambda on: on.pdist(CODES[:70], "correlation", missing=-1, min_shared=340),
    "bfloat16": lambda on: on.kneighbors(bfloat16(FLOATS), 3, dtype=np.float32),
    "bed": lambda on: on.pdist(bed(2, samples=slice(1, None)), "king"),
    "bed-variants": lambda on: on.pdist(bed(variants=slice(0, 600, 7)), "cosine", columns=True),
    "bed-relatives": lambda on: on.radius_neighbors(bed(), 0.9, "king", min_shared=340)[:2],
    "zarr": lambda on: on.kneighbors(vcz(), 3, "cityblock"),
    "sklearn": lambda on: transformer("K", metric="seuclidean").fit_transform(FLOATS).toarray(),
    "sklearn-radius": lambda on: transformer("Radius", radius=8).fit_transform(FLOATS).toarray(),
    "index": lambda on: gpukern.Index(FLOATS[:, :9], "seuclidean").kneighbors(
        3, queries=LONG[:, :9]
    ),
    "silhouettes": lambda on: silhouettes(FLOATS, np.arange(150) % 70),
    "dask": lambda on: lazy_kneighbors(FLOATS, 3, "cosine", rows=80)(),
}
# No other test takes these through their kernels under a sanitizer.
SANITIZED = {"min-shared", "bfloat16", "zarr"}


def held(device):
    return _hooks.memory_use("cpu").current, _hooks.memory_use(device).current


@pytest.mark.parametrize("limit", [None, 2**20])
@pytest.mark.parametrize(
    "job",
    [
        pytest.param(job, id=name, marks=[pytest.mark.sanitize] * (name in SANITIZED))
        for name, job in JOBS.items()
    ],
)
def test_each_allocation_of_a_distance_may_fail(route, job, limit):
    with (
        gpukern.config(memory_limit=limit, device=route.device),
        _hooks.force(isa=route.isa, staged=route.staged),
    ):
        expected = job(route)
        gc.collect()
        before = held(route.device)
        # Every one of the first allocations, and a sample of those that later blocks repeat.
        for nth in itertools.chain(range(1, 40), (40 * 2**n for n in itertools.count())):
            result = None
            with _hooks.fail_allocation(nth) as fault, suppress(MemoryError):
                result = job(route)
            assert fault.fired == (result is None), nth
            assert held(route.device) == before, nth
            if not fault.fired:
                break
    assert nth > 1 or (route.device == "cpu" and not route.staged)
    assert_array_equal(result, expected)


def unwritten_vcz():
    shape, chunks = (10**9, 500, 2), (10_000, 500, 2)
    zarr = pytest.importorskip("zarr")
    zarr.create_array("unwritten", shape=shape, chunks=chunks, dtype="i1", overwrite=True)
    return gpukern.genotypes("unwritten")


def windows(convert=np.asarray):
    """Three million different rows, in the memory of one column."""
    return sliding_window_view(convert(seeded().standard_normal(3_000_000, np.float32)), 128)


def repeated_bed():
    return bed(variants=np.arange(3_000_000) % 600)


def screened(function, *args):
    with _hooks.force(engine="screen"):
        return function(*args)


class Slow(Sliceable):
    def __getitem__(self, index):
        time.sleep(0.1)
        return super().__getitem__(index)


# Each gives a function and its arguments: work for seconds at least, even on a GPU.
ENDLESS = {
    "sum": lambda: (gpukern.sum_of_squares, np.broadcast_to(LONG[0, :4096], (2**34, 4096))),
    "neighbours": lambda: (gpukern.kneighbors, windows(), 1, "chebyshev"),
    "radius": lambda: (gpukern.radius_neighbors, windows(), 1, "chebyshev"),
    "sums": lambda: (gpukern.distance_sums, windows(), np.zeros(2_999_873, bool), "chebyshev"),
    "screen": lambda: (screened, gpukern.kneighbors, windows(), 1),
    "screen-radius": lambda: (screened, gpukern.radius_neighbors, windows(), 1),
    "bfloat16": lambda: (gpukern.kneighbors, windows(bfloat16), 1, "cosine"),
    "bed": lambda: (
        partial(gpukern.kneighbors, columns=True, min_shared=9),
        repeated_bed(),
        1,
        "king",
    ),
    "zarr": lambda: (gpukern.pdist, unwritten_vcz(), "cityblock"),
    "sklearn": lambda: (transformer("K").fit(Sliceable(windows())).transform, windows()[: 10**6]),
    "index": lambda: (gpukern.Index(windows()[:, :8], "chebyshev").kneighbors, 1),
    "index-of-a-store": lambda: (gpukern.Index, Slow(windows()[: 10**6])),
    "dask": lambda: (lazy_kneighbors(Sliceable(windows()), 1, "chebyshev", rows=500_000),),
}


@pytest.mark.parametrize("prepare", ENDLESS.values(), ids=ENDLESS)
def test_interrupt(device, prepare):
    with gpukern.config(device=device):
        function, *args = prepare()
    timer = threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    gc.collect()
    before = held(device)
    try:
        timer.start()
        with gpukern.config(device=device, threads=2), pytest.raises(KeyboardInterrupt):
            function(*args)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, previous)
    assert held(device) == before
    assert not decoding_threads_left()
    assert gpukern.sum(np.arange(10**6), device=device) == np.arange(10**6).sum()


def decoding_threads_left():
    gc.collect()
    threads = [thread for thread in threading.enumerate() if "gpukern-decode" in thread.name]
    for thread in threads:
        thread.join(20)
    return [thread for thread in threads if thread.is_alive()]


def refused(function, *args, **options):
    with suppress(ValueError, ZeroDivisionError):
        function(*args, **options)
        pytest.fail("the call was accepted")


def resident_bytes():
    with open("/proc/self/statm") as file:
        return int(file.read().split()[1]) * os.sysconf("SC_PAGE_SIZE")


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_hundred_thousand_calls_grow_nothing(device):
    X, w, out = FLOATS[:6, :4].copy(), np.ones(4), np.empty(15)
    placed, stored = gpukern.to_device(X, device=device), Sliceable(X)
    masked, condensed = np.ma.masked_less(X, -1), np.ones(6)
    G, halves = bed(samples=[0, 2, 5], variants=slice(40)), bfloat16(X)

    index = screened(partial(gpukern.Index, X, w=w, device=device))

    def watch(done, total):
        return None

    calls = [
        lambda: gpukern.pdist(X, out=out, w=w, progress=watch),
        lambda: gpukern.pdist(placed, "cosine", square=True),
        lambda: gpukern.pdist(masked, return_counts=True),
        lambda: gpukern.cdist(stored, X, "cityblock"),
        lambda: gpukern.kneighbors(placed, 2),
        lambda: screened(gpukern.kneighbors, halves, 2),
        lambda: gpukern.radius_neighbors(placed, 3, progress=watch),
        lambda: gpukern.radius_neighbors(stored, 3, queries=X),
        lambda: screened(partial(index.kneighbors, 2, queries=placed)),
        lambda: screened(gpukern.Index, halves, "cosine"),
        lambda: gpukern.pdist(G, "king", min_shared=9),
        lambda: gpukern.squareform(condensed),
        lambda: gpukern.window_sqdiff(placed, w, 2),
        lambda: gpukern.row_switch(X[:, 0], X, 0),
        lambda: gpukern.sum(placed),
        lambda: gpukern.sum_of_squares(X, 0),
        lambda: gpukern.to_device(X).T.copy_to_host(),
        lambda: placed.__dlpack__(max_version=(1, 0)),
        lambda: refused(gpukern.squareform, placed[:4]),
        lambda: refused(gpukern.pdist, X, out=w),
        lambda: refused(gpukern.pdist, stored, progress=lambda *_: 1 / 0),
        lambda: refused(gpukern.radius_neighbors, stored, 3, progress=lambda *_: 1 / 0),
    ]
    watched = [
        X,
        w,
        out,
        placed,
        stored,
        masked,
        condensed,
        G,
        halves,
        index,
        watch,
        X.dtype,
        placed.shape,
    ]

    def state_after(count):
        for call in itertools.islice(itertools.cycle(calls), count):
            call()
        gc.collect()
        references = [sys.getrefcount(item) for item in watched]
        return references, held(device), sys.getallocatedblocks(), resident_bytes()

    with gpukern.config(device=device):
        before, after = state_after(3_000), state_after(100_000)
    assert after[:2] == before[:2]
    assert after[2] - before[2] < 1_000  # One object for each round would be 5,000.
    if "asan" not in os.environ.get("LD_PRELOAD", ""):  # It holds on to what is freed.
        assert after[3] - before[3] < 2**22


# These take milliseconds, and hold more than memory.
OPENING = {
    "bed": lambda: gpukern.pdist(bed(3, samples=slice(9)), "king"),
    "zarr": lambda: gpukern.pdist(vcz(samples=slice(9)), "king"),
    "sklearn": lambda: transformer("Radius", radius=9).fit_transform(FLOATS[:9]),
    "dask": lambda: lazy_kneighbors(FLOATS[:9], 2, "cosine", rows=5)(),
}


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("call", OPENING.values(), ids=OPENING)
def test_files_and_threads_are_given_back(device, call):
    def state_after(count):
        for _ in range(count):
            call()
        assert not decoding_threads_left()
        maps = Path("/proc/self/maps").read_text().count("codes.bed")
        return maps, len(os.listdir("/proc/self/fd")), held(device), sys.getrefcount(FLOATS)

    with gpukern.config(device=device, threads=3):
        assert state_after(3) == state_after(30)


def on_arrays(seed):
    X = FLOATS[seed:] if seed % 2 else CODES[seed:]
    placed = gpukern.to_device(X)
    return [
        gpukern.pdist(X, "cityblock"),
        gpukern.pdist(placed, "correlation", square=True),
        gpukern.cdist(Sliceable(X), X[:9], "seuclidean"),
        gpukern.pdist(X, missing=-1),
        *gpukern.kneighbors(placed, 3),
    ]


def searching(X, seed):
    return [*gpukern.kneighbors(X[seed:], 3), *gpukern.radius_neighbors(X, 7 + seed / 8)]


def on_genotypes(G, seed):
    some = gpukern.genotypes(G, samples=slice(seed, None))
    return [
        gpukern.pdist(some, "cityblock"),
        *gpukern.radius_neighbors(G, 0.9, "king", min_shared=330 + seed),
    ]


def in_index(index, seed):
    queries = gpukern.to_device(FLOATS[: seed + 1]) if seed % 2 else CODES[seed:, :40]
    return [*index.kneighbors(3, queries=queries), *index.radius_neighbors(7 + seed / 8)]


def transforming(fitted, seed):
    return [fitted.transform(FLOATS[seed:]).toarray()]


# The engine to force, and what gives the function of a seed. Threads share its other arguments.
AT_ONCE = {
    "arrays": (None, lambda: on_arrays),
    "searches": (None, lambda: partial(searching, bfloat16(FLOATS))),
    "screen": ("screen", lambda: partial(searching, FLOATS)),
    "index": ("screen", lambda: partial(in_index, gpukern.Index(FLOATS))),
    "bed": (None, lambda: partial(on_genotypes, bed())),
    "zarr": (None, lambda: partial(on_genotypes, vcz())),
    "sklearn": (None, lambda: partial(transforming, transformer("K").fit(FLOATS))),
    "dask": (None, lambda: lambda seed: lazy_kneighbors(FLOATS[seed:], 3, "cosine", rows=80)()),
}


@pytest.mark.parametrize(("engine", "prepare"), AT_ONCE.values(), ids=AT_ONCE)
def test_sixteen_threads_of_distances(device, engine, prepare):
    with gpukern.config(device=device, threads=3, memory_limit=2**22), _hooks.force(engine=engine):
        work = prepare()
        expected = [work(seed) for seed in range(16)]
        with ThreadPoolExecutor(16) as pool:
            for seed, results in enumerate(pool.map(work, [*range(16)] * 3)):
                for result, wanted in zip(results, expected[seed % 16], strict=True):
                    assert_array_equal(np.asarray(result), np.asarray(wanted))
