"""bfloat16 arrays give what their values do in float32."""

from importlib import import_module

import numpy as np
import pytest
from distance_inputs import LAYOUTS, Sliceable, seeded, values
from distance_reference import ALL_METRICS, check_cdist, check_pdist
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance
from search_reference import check_kneighbors

import gpukern
from gpukern import kernels

bfloat16 = pytest.importorskip("ml_dtypes").bfloat16
X = (seeded().normal(size=(60, 19)) * 1e6).astype(bfloat16)  # Beyond float16's range.
WIDE = X.astype(np.float32)


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_every_metric(route, metric):
    check_pdist(route, values(seeded(metric), (40, 9), metric).astype(bfloat16), metric)


@pytest.mark.sanitize
@pytest.mark.parametrize("layout", ["F", "reversed", "unaligned"])
def test_layouts_and_mixed_inputs(route, layout):
    check_cdist(route, LAYOUTS[layout](X), WIDE[:7], dtype=np.float32)
    check_pdist(route, LAYOUTS[layout](X), "cityblock", columns=True)


@pytest.mark.sanitize
@pytest.mark.parametrize("queries", [None, X[:2]])
def test_searches(route, queries):
    check_kneighbors(route.forcing("screen"), X, 3, "cosine", queries=queries)


def test_missing_values_and_masks():
    gappy = np.where(WIDE > 1e6, -1, WIDE).astype(bfloat16)
    expected = gpukern.pdist(gappy.astype(np.float32), missing=-1)
    assert_array_equal(gpukern.pdist(gappy, missing=-1), expected)
    assert_array_equal(gpukern.pdist(np.ma.MaskedArray(X, WIDE > 1e6)), expected)


def test_weights_callables_and_sums():
    assert_array_equal(gpukern.pdist(X, w=abs(X[0])), gpukern.pdist(WIDE, w=abs(WIDE[0])))
    assert_array_equal(gpukern.pdist(X[:5], np.dot), gpukern.pdist(WIDE[:5], np.dot))
    assert_array_equal(gpukern.sum(X, axis=0), gpukern.sum(WIDE, axis=0), strict=True)


def test_scalars():
    three, gappy = bfloat16(3), np.where(WIDE > 1e6, 3, WIDE)
    assert_array_equal(gpukern.pdist(X, "m", p=three), gpukern.pdist(X, "m", p=3))
    assert_array_equal(gpukern.pdist(gappy, missing=three), gpukern.pdist(gappy, missing=3))
    assert gpukern.radius_neighbors([[0], [3], [7]], three)[1].tolist() == [1, 0]


ROUNDED = np.array([[-999, 1], [5, 1]], bfloat16)  # Which holds -1000.
HOLDERS = {
    "store": Sliceable,
    "list": list,
    "dask": lambda X: pytest.importorskip("dask.array").from_array(X, 16),
}
each_holder = pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)


@each_holder
@pytest.mark.parametrize("limit", [None, 300_000])
def test_stores_and_lists(route, hold, limit):
    gappy = np.where(WIDE > 1e6, np.nan, WIDE)
    with gpukern.config(memory_limit=limit and limit * (4 if route.device == "cuda" else 1)):
        assert_allclose(route.pdist(hold(X), "seuclidean"), distance.pdist(WIDE, "se"), 1e-6)
        assert_allclose(
            route.cdist(hold(X), X, columns=True), distance.cdist(WIDE.T, WIDE.T), 1e-12
        )
        result = route.pdist(hold(gappy.astype(bfloat16)), "nan_euclidean")
    assert_allclose(result, gpukern.pdist(gappy, missing=np.nan), 1e-12)
    assert route.pdist(hold(ROUNDED), missing=-999) == 0


@each_holder
def test_stores_and_lists_as_weights_and_in_callables_and_sums(hold):
    assert_array_equal(gpukern.pdist(X, w=hold(abs(X[0]))), gpukern.pdist(WIDE, w=abs(WIDE[0])))
    assert_array_equal(gpukern.pdist(hold(X[:5]), np.dot), gpukern.pdist(WIDE[:5], np.dot))
    assert_array_equal(gpukern.sum(hold(X), axis=0), gpukern.sum(WIDE, axis=0), strict=True)


@each_holder
def test_dask_graphs(hold):
    pytest.importorskip("dask")
    lazy, gappy = import_module("gpukern.dask"), np.where(WIDE > 1e6, np.nan, WIDE)
    for metric, wide in [("cosine", WIDE), ("seuclidean", WIDE), ("nan_euclidean", gappy)]:
        result = lazy.pdist(hold(wide.astype(bfloat16)), metric)
        assert_allclose(result, gpukern.pdist(wide, metric), 1e-11)
    assert_array_equal(lazy.kneighbors(hold(X), 3)[1], gpukern.kneighbors(WIDE, 3)[1])
    assert lazy.pdist(hold(ROUNDED), missing=-999).compute() == 0


def test_the_transformers():
    pytest.importorskip("sklearn")
    kind = import_module("gpukern.sklearn").KNeighborsTransformer
    assert_array_equal(kind().fit_transform(X).data, kind().fit_transform(WIDE).data)
    assert (
        not kind(n_neighbors=1, metric_params={"missing": -999}).fit_transform(ROUNDED).data.any()
    )


def test_a_device_array_is_summed_but_never_written(device):
    placed = gpukern.to_device(X, device=device)
    assert_allclose(np.asarray(gpukern.sum(placed, axis=0)), WIDE.sum(axis=0, dtype=float), 1e-6)
    for array in (placed, X.copy()):
        with pytest.raises(TypeError, match=r"a must hold .* not bfloat16"):
            kernels.sumsqr[1, 1](array)


def test_float8_is_refused_though_its_kind_is_floating(device):
    float8 = pytest.importorskip("ml_dtypes").float8_e5m2
    wide = np.arange(9.0).reshape(3, 3)
    narrow = wide.astype(float8)
    with gpukern.config(device=device):
        for call in [
            lambda: gpukern.pdist(narrow),
            lambda: gpukern.pdist(Sliceable(narrow)),
            lambda: gpukern.pdist(wide, out=narrow[0]),
            lambda: gpukern.kneighbors(wide, 1, dtype=float8),
            lambda: gpukern.window_sqdiff(narrow, 0, 2),
            lambda: gpukern.window_sqdiff(wide, 0, 1, out=narrow),
            lambda: gpukern.window_sqdiff(wide, 0, 1, dtype=float8),
            lambda: gpukern.sum(narrow),
            lambda: gpukern.sum(wide, 0, dtype=float8),
            lambda: kernels.sumsqr[1, 1](narrow),
        ]:
            with pytest.raises((TypeError, ValueError), match="float8_e5m2"):
                call()
        assert_array_equal(gpukern.row_switch([1, 0, 1], narrow, wide), wide)
        assert_array_equal(gpukern.row_switch([1, 0, 1], wide, wide, out=narrow * 0), wide)


@pytest.mark.parametrize("library", ["torch", "jax.numpy"])
def test_tensors(library, device):
    module = pytest.importorskip(library)
    if library == "torch":
        tensor = module.tensor(WIDE, device=device).bfloat16()
    else:
        place = pytest.importorskip("jax").devices(device)[0]
        tensor = module.asarray(X, device=place)
    distances, indices = gpukern.kneighbors(tensor, 3)
    expected = gpukern.kneighbors(WIDE, 3, device="cpu")
    assert isinstance(distances, type(tensor) if device == "cuda" else np.ndarray)
    assert str(distances.dtype).endswith("float32" if device == "cuda" else "float64")
    assert_allclose(distances.tolist(), expected[0], rtol=1e-5)
    assert indices.tolist() == expected[1].tolist()
    found = gpukern.radius_neighbors(tensor, 5e6)
    assert found[1].tolist() == gpukern.radius_neighbors(WIDE, 5e6, device="cpu")[1].tolist()
    assert_allclose(gpukern.sum(tensor, axis=0).tolist(), WIDE.sum(axis=0, dtype=float), rtol=1e-6)
