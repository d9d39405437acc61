"""SciPy's sparse matrices give the result of their dense form, a block at a time."""

import pickle
import tracemalloc

import numpy as np
import pytest
from distance_inputs import seeded
from distance_reference import ALL_METRICS, check_matrix
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy

import gpukern

FORMATS = ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"]


def counts(rows=40, features=30, dtype=np.float64):
    rng = seeded(rows, features)
    return (rng.integers(1, 9, (rows, features)) * (rng.random((rows, features)) < 0.3)).astype(
        dtype
    )


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int64, np.float32])
@pytest.mark.parametrize("kind", ["matrix", "array"])
@pytest.mark.parametrize("name", FORMATS)
def test_every_format(device, name, kind, dtype):
    X = counts(dtype=dtype)
    S = getattr(sparse, f"{name}_{kind}")(X)
    check_matrix(gpukern.pdist(S, square=True, device=device), X, None, "euclidean", {})
    result = gpukern.cdist(X[:, :3], S, "cosine", columns=True, device=device)
    check_matrix(result, X.T[:3], X.T, "cosine", {})


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_every_metric_in_blocks(route, metric):
    X = counts(150, 20 if metric == "mahalanobis" else 300)
    with gpukern.config(memory_limit=400_000):
        result = route.pdist(sparse.csr_array(X), metric, square=True)
    check_matrix(result, X, None, metric, {})


@pytest.mark.parametrize("dtype", [bool, np.int8, np.float64])
@pytest.mark.parametrize("name", ["csr", "csc", "coo"])
def test_duplicates_add_up_and_the_matrix_is_left_as_it_was(name, dtype):
    """The indices are unsorted, one is repeated, and one holds a zero."""
    data, indices = np.array([3, 1, 2, 0, 5, 4], dtype), [2, 0, 2, 1, 1, 0]
    places = (
        ((np.array([0, 0, 0, 1, 2, 2]), indices),) if name == "coo" else (indices, [0, 3, 4, 6])
    )
    S = getattr(sparse, f"{name}_array")((data, *places))
    X = np.array([[1, 0, 5], [0, 0, 0], [4, 5, 0]], dtype)
    X = X.T if name == "csc" else X
    before = pickle.dumps(S)
    for metric in ("cityblock", "jaccard"):
        check_matrix(gpukern.pdist(S, metric, square=True), X, None, metric, {})
    assert pickle.dumps(S) == before


def test_searches_and_trees(route):
    X = counts(300, 50)
    S = sparse.csr_matrix(X)
    for search, reach in [(route.kneighbors, 4), (route.radius_neighbors, 70)]:
        for queries in (None, S[:9]):
            dense = None if queries is None else X[:9]
            found = search(S, reach, "cityblock", queries=queries)
            for actual, expected in zip(found, search(X, reach, "l1", queries=dense), strict=True):
                assert_array_equal(actual, expected)
    X = X * seeded().random(X.shape)
    tree = gpukern.linkage(sparse.coo_array(X), "average", device=route.device)
    assert_allclose(tree, hierarchy.linkage(X, "average"))


def test_stored_gaps_and_empty_shapes():
    X = counts()
    X[::7, 3] = np.nan
    result = gpukern.pdist(sparse.csr_array(X), square=True, missing=np.nan)
    check_matrix(result, X, None, "euclidean", {"missing": np.nan})
    assert gpukern.cdist(sparse.csr_array((0, 3)), sparse.coo_array((2, 3))).shape == (0, 2)
    assert gpukern.pdist(sparse.csc_array((2, 0))).tolist() == [0]


def test_it_is_never_dense_as_a_whole():
    S = sparse.eye_array(20, 500_000, format="csr")  # 80 MB, if it were.
    tracemalloc.start()
    try:
        with gpukern.config(memory_limit=4_000_000):
            assert_array_equal(gpukern.pdist(S, "cityblock", device="cpu"), 2)
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("metric", ["cityblock", "cosine", "seuclidean"])
def test_dask_takes_it_and_sparse_chunks(metric):
    da = pytest.importorskip("dask.array")
    from gpukern.dask import pdist

    X = counts()
    chunked = da.from_array(X, chunks=17).map_blocks(sparse.csr_matrix)
    for S in (sparse.coo_matrix(X), chunked):
        check_matrix(pdist(S, metric, square=True).compute(), X, None, metric, {})
    rows = da.from_array(X, chunks=(17, -1)).map_blocks(sparse.csr_matrix)
    check_matrix(gpukern.pdist(rows, metric, square=True), X, None, metric, {})


@pytest.mark.parametrize("fill", [0, np.nan])
def test_a_sparse_frame_is_its_values(fill):
    pd = pytest.importorskip("pandas")
    X = np.where(counts() > 0, counts(), fill)
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, fill))
    result = gpukern.pdist(frame, square=True, missing=np.nan)
    check_matrix(result, X, None, "euclidean", {"missing": np.nan})


def test_refusals():
    class GCXS:
        nnz, shape, dtype = 0, (1000, 1000), np.dtype(float)

    with pytest.raises(TypeError, match=r"sparse GCXS.*only SciPy's.* 8,000,000 bytes"):
        gpukern.pdist(GCXS())
    with pytest.raises(TypeError, match="complex"):
        gpukern.pdist(sparse.csr_array(np.eye(2) * 1j))
    with pytest.raises(ValueError, match="2-dimensional"):
        gpukern.pdist(sparse.coo_array(np.ones(3)))
