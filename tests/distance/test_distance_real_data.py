"""Known answers on real genotypes, which are stored as variants x samples."""

import numpy as np
import pytest
from scipy.spatial import distance


def test_1000_genomes(route, real_data):
    G = real_data("1000genomes")["genotypes"]
    cityblock = route.pdist(G.T, "cityblock")
    assert list(cityblock[:3]) == [9682, 9568, 9767]
    assert cityblock.sum() == 6_026_859_177
    assert route.pdist(G, "sqeuclidean", columns=True).sum() == 8_059_743_105

    samples = np.ascontiguousarray(G.T, np.float64)
    expected = distance.cdist(samples[::100], samples, "cityblock")
    np.testing.assert_array_equal(distance.squareform(cityblock)[::100], expected)


def test_nearest_neighbours_share_a_population(route, real_data):
    data = real_data("1000genomes")
    labelled = data["population"].astype(str) != ""
    G, population = data["genotypes"][:, labelled], data["population"][labelled]
    _, nearest = route.kneighbors(G, 1, "cityblock", columns=True)
    assert len(population) == 1047
    assert np.sum(population[nearest[:, 0]] == population) == 1010


def test_hapmap_with_missing_calls(route, real_data):
    G = real_data("hapmap3")["genotypes"]
    assert route.pdist(G.T, "cityblock", missing=-1, rescale=False).sum() == 4_621_861_180
    rescaled = route.pdist(G.T, "cityblock", missing=-1).sum()
    assert rescaled == pytest.approx(4_635_974_326.3322, rel=1e-12)


@pytest.mark.parametrize("columns", [True, False], ids=["samples", "variants"])
def test_hapmap_correlations_agree_with_pandas(route, real_data, columns):
    pd = pytest.importorskip("pandas")
    G = real_data("hapmap3")["genotypes"]
    G = G[:, ::8] if columns else G[::40]
    frame = pd.DataFrame(np.where(G < 0, np.nan, G) if columns else np.where(G < 0, np.nan, G).T)
    least = int(frame.count().quantile(0.2))
    expected = distance.squareform(1 - frame.corr(min_periods=least).to_numpy(), checks=False)
    assert 0 < np.isnan(expected).mean() < 0.9
    for dtype, tolerance in [(np.float64, 1e-12), (np.float32, 1e-5)]:
        options = {"columns": columns, "missing": -1, "min_shared": least, "dtype": dtype}
        actual = route.pdist(G, "correlation", **options)
        np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance)
