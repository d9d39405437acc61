"""The king metric: one half minus the KING-robust kinship."""

from importlib import import_module

import numpy as np
import pytest
from distance_inputs import seeded
from genotype_files import cohort, king, write_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import gpukern

COUNTS = cohort(seeded(), 150, 1100)
COUNTS[3], COUNTS[4], COUNTS[5] = COUNTS[2], -1, COUNTS[5] & 2  # A twin, and two without a kinship.
EXPECTED = king(COUNTS, COUNTS)


def condensed(square):
    return distance.squareform(square, checks=False)


@pytest.mark.sanitize
@pytest.mark.parametrize("engine", ["direct", "bits"])
def test_every_engine_is_exact(route, engine):
    route = route.forcing(engine)
    result = route.pdist(COUNTS, "king", missing=-1)
    assert route.engines == {engine}
    assert_array_equal(result, condensed(EXPECTED))
    assert result[2 * 150 - 3] == 0
    assert np.isnan(EXPECTED[[4, 5]]).all()
    floats = np.asfortranarray(np.where(COUNTS < 0, np.nan, COUNTS), np.float32)
    result = route.cdist(floats[:9], floats, "king", missing=np.nan, dtype=np.float32)
    assert_allclose(result, EXPECTED[:9], 1e-6)


@pytest.mark.parametrize("engine", ["direct", "bits"])
def test_counts_and_blocks(route, engine):
    route, present = route.forcing(engine), (COUNTS >= 0).astype(int)
    shared = condensed(present @ present.T)
    with gpukern.config(memory_limit=1_500_000):
        result, counts = route.pdist(COUNTS, "king", missing=-1, return_counts=True)
        masked = route.pdist(np.ma.masked_less(COUNTS, 0), "king", rescale=False)
    assert_array_equal(counts, shared)
    assert_array_equal([result, masked], [condensed(EXPECTED)] * 2)


@pytest.mark.parametrize("values", [(0, 1, 2), (0, 1), (1, 2), (1,)])
def test_without_gaps(route, values):
    X = seeded().choice(values, (20, 300)).astype(np.uint8)
    assert_array_equal(route.forcing("bits").cdist(X[:7], X, "king"), king(X[:7], X))
    assert np.isnan(route.pdist(X[:, :0], "king")).all()


@pytest.mark.parametrize("engine", [None, "direct"])
@pytest.mark.parametrize(
    ("value", "named"), [(3, "3"), (-1, "-1"), (0.5, "a fraction"), (np.nan, ".*NaN")]
)
def test_other_values_are_refused(route, engine, value, named):
    X = np.ones((5, 40))
    X[-1, -1] = value
    with pytest.raises(ValueError, match=f"king takes only 0, 1 and 2, not {named}.*`missing`"):
        route.forcing(engine).cdist(X, X[:1], "king")


def test_weights_are_refused():
    with pytest.raises(TypeError, match="king metric takes a keyword argument 'w'"):
        gpukern.pdist(COUNTS, "king", w=np.ones(1100))


def test_nearest_relatives(route, tmp_path):
    G = gpukern.genotypes(write_bed(tmp_path / "a", COUNTS))
    distances, indices = route.kneighbors(G, 2, "king")
    assert indices[2:4, 0].tolist() == [3, 2]
    assert_array_equal(distances, np.sort(EXPECTED + np.diag([np.nan] * 150))[:, :2])


# The sums of IBS and of kinship; the first and the largest kinship; whose that is; and how many
# pairs are of the first, second and third degree or closer.
PLINKS_ANSWERS = {
    "hapmap3": (
        292_804.536603,
        -18_836.498642,
        -0.003150598614,
        0.280516249417,
        (2, 21),
        [47, 107, 202],
    ),
    "1000genomes": (
        381_648.810675,
        -28_305.012908,
        -0.013965573238,
        0.262174541948,
        (234, 236),
        [27, 41, 61],
    ),
}


@pytest.mark.parametrize("name", PLINKS_ANSWERS)
def test_plinks_answers_on_real_data(device, real_data, tmp_path, name):
    ibs, total, first, largest, pair, over = PLINKS_ANSWERS[name]
    G = gpukern.genotypes(write_bed(tmp_path / name, real_data(name)["genotypes"].T))
    alleles = gpukern.pdist(G, "cityblock", device=device)
    assert_allclose((1 - alleles / (2 * G.shape[1])).sum(), ibs, 0, 1e-6)
    kinship = 0.5 - gpukern.pdist(G, "king", device=device)
    assert_allclose(kinship.sum(), total, 0, 1e-6)
    assert_allclose([kinship[0], kinship.max()], [first, largest], 0, 1e-12)
    assert distance.squareform(kinship)[pair] == kinship.max()
    assert [(kinship > cut).sum() for cut in (0.177, 0.0884, 0.0442)] == over


@pytest.mark.parametrize("gaps", ["code", "nan", "mask"])
def test_dask_adds_up_chunks_of_variants(gaps):
    da, lazy = pytest.importorskip("dask.array"), import_module("gpukern.dask")
    X, options = {
        "code": (COUNTS, {"missing": -1}),
        "nan": (np.where(COUNTS < 0, np.nan, COUNTS), {"missing": np.nan}),
        "mask": (np.ma.masked_less(COUNTS, 0), {}),
    }[gaps]
    options |= {"square": True, "return_counts": True, "min_shared": 990}
    result = lazy.pdist(da.from_array(X, (80, 200), asarray=False), "king", **options)
    assert not any("rechunk" in name for name in result[0].dask.layers)
    for actual, expected in zip(
        da.compute(*result), gpukern.pdist(X, "king", **options), strict=True
    ):
        assert_array_equal(actual, expected)
    chunked = da.from_array(COUNTS, (80, 200))
    assert_array_equal(lazy.cdist(chunked[:9], chunked, "king", missing=-1), EXPECTED[:9])
    with pytest.raises(ValueError, match="king takes only 0, 1 and 2, not -1"):
        lazy.pdist(chunked, "king").compute()


def test_every_relative_within_a_radius(device, tmp_path):
    G, radius = gpukern.genotypes(write_bed(tmp_path / "a", COUNTS)), 0.47
    found, indices, starts = gpukern.radius_neighbors(G, radius, "king", device=device)
    queries = np.repeat(np.arange(150), np.diff(starts))
    assert_array_equal(found, EXPECTED[queries, indices])
    assert len(found) == 2 * np.sum(condensed(EXPECTED) <= radius) > 2
