"""Failing allocations, long lives and many threads leave nothing behind and nothing wrong."""

import gc
import itertools
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import numpy as np
import pytest
from distance_inputs import seeded, whole
from numpy.testing import assert_array_equal
from test_distance_blocks import Sliceable

import gpukern
from gpukern import _hooks

FLOATS = seeded().normal(size=(150, 40))
LONG = seeded().normal(size=(5, 30_000))
CODES = whole(seeded(), (150, 600), -1, 2)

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
    "neighbours": lambda on: on.kneighbors(FLOATS, 3, "cosine", queries=FLOATS[:70]),
}


def held(device):
    return _hooks.memory_use("cpu").current, _hooks.memory_use(device).current


@pytest.mark.parametrize("limit", [None, 2**20])
@pytest.mark.parametrize("job", JOBS.values(), ids=JOBS)
def test_each_allocation_of_a_distance_may_fail(route, job, limit):
    with gpukern.config(memory_limit=limit):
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

    def watch(done, total):
        return None

    calls = [
        lambda: gpukern.pdist(X, out=out, w=w, progress=watch),
        lambda: gpukern.pdist(placed, "cosine", square=True),
        lambda: gpukern.pdist(masked, return_counts=True),
        lambda: gpukern.cdist(stored, X, "cityblock"),
        lambda: gpukern.kneighbors(placed, 2),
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
    ]
    watched = [X, w, out, placed, stored, masked, condensed, watch, X.dtype, placed.shape]

    def state_after(count):
        for call in itertools.islice(itertools.cycle(calls), count):
            call()
        gc.collect()
        references = [sys.getrefcount(item) for item in watched]
        return references, held(device), sys.getallocatedblocks(), resident_bytes()

    with gpukern.config(device=device):
        before, after = state_after(3_000), state_after(100_005)
    assert after[:2] == before[:2]
    assert after[2] - before[2] < 1_000  # One object for each round would be over 6,000.
    if "asan" not in os.environ.get("LD_PRELOAD", ""):  # It holds on to what is freed.
        assert after[3] - before[3] < 2**22


def test_sixteen_threads_of_distances(device):
    def work(seed):
        X = FLOATS[seed:] if seed % 2 else CODES[seed:]
        placed = gpukern.to_device(X)
        return [
            gpukern.pdist(X, "cityblock"),
            np.asarray(gpukern.pdist(placed, "correlation", square=True)),
            gpukern.cdist(Sliceable(X), X[:9], "seuclidean"),
            gpukern.pdist(X, missing=-1),
            *map(np.asarray, gpukern.kneighbors(placed, 3)),
        ]

    with gpukern.config(device=device, threads=3, memory_limit=2**22):
        expected = [work(seed) for seed in range(16)]
        with ThreadPoolExecutor(16) as pool:
            for seed, results in enumerate(pool.map(work, [*range(16)] * 3)):
                for result, wanted in zip(results, expected[seed % 16], strict=True):
                    assert_array_equal(result, wanted)
