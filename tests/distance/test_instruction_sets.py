"""The CPU's kernels for bytes and bits, under each instruction set that has its own."""

import re
from pathlib import Path

import numpy as np
import pytest
from distance_inputs import LAYOUTS, seeded, whole, with_gaps
from distance_reference import check_cdist, check_pdist
from routes import Route

from gpukern import _config

pytestmark = pytest.mark.sanitize


@pytest.fixture(params=list(_config._ISAS))
def cpu(request):
    if request.param not in _config.isas():
        pytest.skip(f"the processor lacks {request.param}")
    return Route("cpu", isa=request.param)


def test_the_sets_found_are_those_that_linux_lists():
    cpuinfo = Path("/proc/cpuinfo")
    if not cpuinfo.exists() or "avx2" not in _config.isas():
        pytest.skip("needs Linux on a processor with AVX2")
    flags = set(re.search(r"flags\s*:(.*)", cpuinfo.read_text())[1].split())
    names = {"avx_vnni": "avx-vnni", "avx512bw": "avx512", "avx512_vnni": "avx512-vnni"}
    names["avx512_vpopcntdq"] = "avx512-vpopcntdq"
    assert set(_config.isas()) == {"portable", "avx2"} | {names[f] for f in flags & names.keys()}


@pytest.mark.parametrize(("dtype", "low"), [("u1", 0), ("i1", -128), ("f4", 1000)])
def test_the_product_of_bytes(cpu, dtype, low):
    """Sizes lie on either side of a word, a run, a panel and a tile."""
    rng, route = seeded(dtype), cpu.forcing("bytes")
    for rows, features in [(16, 1), (33, 7), (97, 258), (131, 513), (25, 1027), (17, 2053)]:
        A, B = (whole(rng, (n, features), low, low + 255, dtype) for n in (rows, rows + 3))
        for layout in LAYOUTS.values():
            check_cdist(route, layout(A), B, "sqeuclidean")
        check_pdist(route, np.asfortranarray(B), "euclidean", dtype=np.float32)
        for X in (B, np.asfortranarray(B)):
            check_pdist(route, X, "sqeuclidean", w=(np.arange(features) % 3 != 1) * 1.0)
        assert route.loops == {"byte-square"}


def test_the_largest_products_do_not_wrap(cpu):
    X = np.repeat(np.uint8([[0], [255], [255], [128]] * 5), 40_001, axis=1)
    check_pdist(cpu.forcing("bytes"), X, "sqeuclidean")


@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean", "hamming", "jaccard"])
def test_counting_bits(cpu, metric):
    rng, route = seeded(metric), cpu.forcing("bits")
    for shape in [(17, 63), (67, 259), (20, 9001)]:
        G = whole(rng, shape, 0, 1 if metric == "jaccard" else 2, np.int8)
        check_pdist(route, G, metric)
        if metric != "jaccard":
            check_pdist(route, with_gaps(rng, G, -1), metric, missing=-1)
        assert route.loops == {"bits"}


@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean", "hamming"])
@pytest.mark.parametrize("gaps", [{}, {"missing": -1}])
def test_the_greatest_counts_of_bits_do_not_wrap(cpu, metric, gaps):
    """Constant rows fill every counter, in each place of a panel and of its neighbour."""
    rng, route = seeded(metric), cpu.forcing("bits")
    A, B = (np.repeat(whole(rng, (n, 1), -1 if gaps else 0, 2), 4200, axis=1) for n in (37, 97))
    for first, second in [(A, B), (np.asfortranarray(B), A[:3])]:
        check_cdist(route, first, second, metric, **gaps)
        assert route.loops == {"bits"}
