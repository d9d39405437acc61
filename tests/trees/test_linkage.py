"""linkage gives SciPy's tree, on every back end."""

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded, whole
from genotype_files import write_bed
from numpy.testing import assert_allclose, assert_array_equal
from scipy.cluster import hierarchy
from scipy.spatial import distance

import gpukern
from gpukern import _hooks

METHODS = ["single", "complete", "average", "weighted", "ward"]
every_method = pytest.mark.parametrize("method", METHODS)

ROWS = {
    "two": np.array([[0.0], [3]]),
    "three": np.array([[0.0], [3], [1]]),
    "normal": seeded().normal(size=(700, 20)),
    "ties": whole(seeded(), (600, 6), 0, 2),
    "duplicates": seeded().normal(size=(30, 3))[seeded().integers(0, 30, 300)],
    "all-equal": np.ones((40, 2)),
    "lattice": np.indices((7, 8, 9)).reshape(3, -1).T * 0.1,
    "equidistant": np.eye(150, 151),  # Only rounding tells the clusters apart.
    "one-long-chain": np.sqrt(np.arange(600.0))[:, None],
}


def linkage(device, y, *args, **options):
    """Checks that the work was done where it was asked for."""
    with _hooks.force() as trace:
        tree = gpukern.linkage(y, *args, device=device, **options)
    assert {name.partition(":")[0] for name in trace.devices} == {device}
    assert (type(tree), tree.dtype) == (np.ndarray, np.float64)
    return tree


def replay(tree, distances, method, tolerance):
    """Each merge must join two nearest clusters at their distance, as the method defines it."""
    square = distance.squareform(distances)
    n = len(square)
    shares = dict(enumerate(np.eye(n)))  # Each row's weight in a cluster.

    def between(a, b):
        if method in ("single", "complete"):
            pairs = square[np.ix_(a > 0, b > 0)]
            return pairs.min() if method == "single" else pairs.max()
        if method == "ward":
            cost = -(a - b) @ square**2 @ (a - b) / (1 / (a > 0).sum() + 1 / (b > 0).sum())
            return np.sqrt(max(cost, 0))
        return a @ square @ b

    apart = {(i, j): square[i, j] for j in range(n) for i in range(j)}
    for new, (i, j, height, size) in enumerate(tree, n):
        assert_allclose(height, [apart[i, j], min(apart.values())], rtol=tolerance)
        a, b = shares.pop(i), shares.pop(j)
        assert size == np.count_nonzero(a + b)
        joined = (a + b) / 2 if method == "weighted" else (a + b > 0) / size
        apart = {pair: value for pair, value in apart.items() if not {i, j} & set(pair)}
        apart |= {(other, new): between(share, joined) for other, share in shares.items()}
        shares[new] = joined


@every_method
@pytest.mark.parametrize("name", ROWS)
def test_distances_give_scipys_tree_to_the_bit(device, method, name):
    y = distance.pdist(ROWS[name])
    y.flags.writeable = False
    assert_array_equal(linkage(device, y, method), hierarchy.linkage(y, method))


@pytest.mark.sanitize
@every_method
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_resident_distances_are_left_as_they_were(device, method, dtype):
    y = distance.pdist(seeded().normal(size=(270 if method == "ward" else 40, 4))).astype(dtype)
    placed = gpukern.to_device(y, device=device)
    tolerance = 1e-6 if dtype == np.float32 else 0
    assert_allclose(linkage(device, placed, method), hierarchy.linkage(y, method), rtol=tolerance)
    assert_array_equal(placed, y)


@every_method
def test_copies_of_rows_are_written_back_under_a_memory_limit(method):
    y = distance.pdist(ROWS["ties"])
    with gpukern.config(memory_limit=1):
        assert_array_equal(linkage("cpu", y, method), hierarchy.linkage(y, method))


@pytest.mark.parametrize("method", ["single", "average"])
def test_many_threads_and_several_launches(device, method, monkeypatch):
    """On the CPU a scan is shared only from about 8,000 clusters."""
    monkeypatch.setattr("gpukern._trees.searched.FEW_ROWS", {})
    X = whole(seeded(), (8300 if method == "single" else 3000, 12), 0, 3)
    y = gpukern.pdist(X, "cityblock")
    with gpukern.config(threads=3):
        assert_array_equal(linkage(device, X, method, "cityblock"), hierarchy.linkage(y, method))


@every_method
def test_float32_is_the_same_everywhere(device, method):
    y = distance.pdist(ROWS["ties"])
    with gpukern.config(memory_limit=1):
        expected = linkage("cpu", y, method, dtype=np.float32)
    assert_array_equal(linkage(device, y, method, dtype=np.float32), expected)
    assert_array_equal(expected, expected.astype(np.float32))


@every_method
@pytest.mark.parametrize("seed", range(8))
def test_each_merge_joins_two_nearest_clusters(device, method, seed):
    rng = np.random.default_rng([seed, METHODS.index(method)])
    shape = rng.integers(2, 40), rng.integers(1, 6)
    X = rng.normal(size=shape) if seed % 2 else rng.integers(0, 4, shape)
    X = X * 2.0 ** rng.integers(-20, 20) + rng.choice([0, 1000])
    metric = "euclidean" if method == "ward" else rng.choice(["cityblock", "chebyshev", "euclid"])
    dtype, tolerance = [(np.float64, 1e-12), (np.float32, 1e-5)][seed // 4]
    tree = linkage(device, X, method, metric, dtype=dtype)
    assert hierarchy.is_valid_linkage(tree)
    replay(tree, distance.pdist(X, metric), method, tolerance)


@every_method
def test_distances_that_differ_only_by_rounding(device, method):
    """A merged cluster can then be nearer than its parts, against the chain's premise."""
    for seed in range(40):
        y = 0.7 + np.spacing(0.7) * np.random.default_rng(seed).geometric(0.3, 435).clip(0, 4)
        assert_array_equal(linkage(device, y, method), hierarchy.linkage(y, method))


@every_method
def test_1000_genomes(device, method, real_data):
    G = real_data("1000genomes")["genotypes"]
    metric = "euclidean" if method == "ward" else "cityblock"
    values = G.astype(np.float32)  # Its products are exact.
    if method == "ward":
        products = (values.T @ values).astype(np.float64)
        norms = products.diagonal()
        y = distance.squareform(np.sqrt(norms + norms[:, None] - 2 * products))
    else:
        y = gpukern.pdist(G, metric, columns=True)
        assert y.sum() == 6_026_859_177
    tree = linkage(device, G, method, metric, columns=True)
    assert_array_equal(tree, hierarchy.linkage(y, method))


CODES = whole(seeded(), (60, 200), -1, 2)
FLOATS = seeded().normal(size=(60, 5))


@pytest.mark.parametrize(
    ("X", "metric", "options"),
    [
        (FLOATS.tolist(), "minkowski", {"p": 3, "w": [1, 2, 3, 4, 5]}),
        (FLOATS.T, "mahalanobis", {"columns": True}),
        (Sliceable(FLOATS), "cosine", {}),
        (np.ma.masked_less(CODES, 0), "hamming", {}),
        (CODES, "cityblock", {"missing": -1, "rescale": False, "min_shared": 5}),
    ],
)
def test_observations_take_what_pdist_takes(device, X, metric, options):
    expected = hierarchy.linkage(gpukern.pdist(X, metric, device=device, **options), "average")
    assert_array_equal(linkage(device, X, "average", metric, **options), expected)


def test_a_genotype_file(device, tmp_path):
    write_bed(tmp_path / "codes", CODES)
    expected = hierarchy.linkage(gpukern.pdist(CODES, "cityblock", missing=-1), "average")
    G = gpukern.genotypes(tmp_path / "codes.bed")
    assert_array_equal(linkage(device, G, "average", "cityblock"), expected)


def test_a_python_metric():
    def metric(a, b, power):
        return abs(a - b).sum() ** power

    expected = hierarchy.linkage(distance.pdist(FLOATS, metric, power=2), "complete")
    assert_array_equal(gpukern.linkage(FLOATS, "complete", metric, power=2), expected)


@pytest.mark.parametrize(
    "convert",
    [list, lambda y: y.astype(">f4"), lambda y: y.astype(object), lambda y: y.repeat(2)[::2]],
)
def test_distances_of_any_type_and_layout(device, convert):
    y = gpukern.pdist(CODES, "cityblock").astype(np.int16) - 250  # Some are negative.
    assert_array_equal(linkage(device, convert(y), "average"), hierarchy.linkage(y, "average"))


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["torch", "cupy"])
def test_other_libraries_arrays(library):
    module = pytest.importorskip(library)
    put = module.asarray if library == "cupy" else lambda x: module.as_tensor(x, device="cuda")
    y, stream = distance.pdist(FLOATS), module.cuda.Stream()
    expected = hierarchy.linkage(y, "ward")
    assert_array_equal(gpukern.linkage(put(y), "ward", stream=stream), expected)
    assert_allclose(gpukern.linkage(put(FLOATS.astype("f4")), "ward"), expected, rtol=1e-5)
    assert_allclose(gpukern.linkage(FLOATS, "ward", stream=stream), expected, rtol=1e-12)


@pytest.mark.parametrize("method", ["average", "centroid", "median"])
@pytest.mark.parametrize("optimal_ordering", [False, True])
def test_what_is_left_to_scipy(device, method, optimal_ordering):
    expected = hierarchy.linkage(FLOATS, method, optimal_ordering=optimal_ordering)
    for y in (FLOATS, distance.pdist(FLOATS)):
        placed = gpukern.to_device(y, device=device)
        tree = gpukern.linkage(placed, method, "euclidean", optimal_ordering)
        assert_allclose(tree, expected, rtol=1e-11)


@pytest.mark.parametrize(
    ("method", "shape", "options", "stores"),
    [
        ("single", (1000, 3), {}, True),
        ("single", (1001, 3), {}, False),
        ("single", (1001, 300), {}, True),
        ("single", (1001, 3), {"missing": np.nan}, False),
        ("ward", (2001, 3), {}, False),
        ("ward", (2001, 3), {"missing": np.nan}, True),
    ],
)
def test_which_observations_get_a_matrix(method, shape, options, stores, monkeypatch):
    monkeypatch.delattr(f"gpukern._trees.{'searched' if stores else 'stored'}.linkage")
    X = seeded().normal(size=shape)
    assert_allclose(gpukern.linkage(X, method, **options), hierarchy.linkage(X, method), rtol=1e-12)


def test_scipy_cuts_and_draws_the_tree(device):
    groups = np.arange(60) % 3
    X = FLOATS + 20 * groups[:, None]
    tree = linkage(device, X, "ward")
    assert hierarchy.is_isomorphic(hierarchy.fcluster(tree, 3, "maxclust"), groups)
    drawn, expected = (hierarchy.dendrogram(Z, no_plot=True) for Z in (tree, hierarchy.ward(X)))
    assert drawn["leaves"] == expected["leaves"]
