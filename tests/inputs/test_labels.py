"""Inputs are matched by position, and refused where their labels say otherwise."""

from importlib import import_module

import numpy as np
import pytest
from genotype_files import cohort, write_bed
from numpy.testing import assert_allclose
from scipy.spatial import distance

import gpukern

pd = pytest.importorskip("pandas")

X = np.array([[1.0, 2.0], [4.0, 8.0]])
MAKERS = {
    "pandas": lambda names: pd.DataFrame(X, columns=list(names)),
    "polars": lambda names: pytest.importorskip("polars").DataFrame(X, list(names), orient="row"),
    "arrow": lambda names: pytest.importorskip("pyarrow").table(list(X.T), list(names)),
    "xarray": lambda names: pytest.importorskip("xarray").DataArray(
        X, {"feature": list(names)}, ("sample", "feature")
    ),
}
each_library = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)


@each_library
def test_columns_in_another_order(device, make):
    with pytest.raises(ValueError, match=r"XA has 'h' at position 0.*reindex XB.*asarray\(XB\)"):
        gpukern.cdist(make("hw"), make("wh"), device=device)
    by_position = gpukern.cdist(make("hw"), np.asarray(make("wh")), device=device)
    assert_allclose(by_position, distance.cdist(X, X), 1e-12)
    with pytest.raises(ValueError, match=r"X has 'w' at position 1.*reindex queries"):
        gpukern.kneighbors(make("hw"), 1, queries=make("wx"), device=device)


@each_library
@pytest.mark.parametrize(("metric", "keyword"), [("euclidean", "w"), ("seuclidean", "V")])
def test_a_series_in_another_order(device, make, metric, keyword):
    series = pd.Series({"w": 1.0, "h": 3.0})
    with pytest.raises(ValueError, match=f"reindex {keyword}"):
        gpukern.pdist(make("hw"), metric, device=device, **{keyword: series})
    result = gpukern.pdist(make("wh"), metric, device=device, **{keyword: series})
    assert_allclose(result, distance.pdist(X, metric, **{keyword: [1, 3]}), 1e-12)


def test_rows_are_the_features_of_columns():
    frame = pd.DataFrame(X, ["h", "w"], ["p", "q"])
    gpukern.cdist(frame, frame[["q", "p"]], columns=True)
    with pytest.raises(ValueError, match="XA has 'h'"):
        gpukern.cdist(frame, frame[::-1], columns=True)
    with pytest.raises(ValueError, match="reindex VI"):
        gpukern.pdist(frame.T, "mahalanobis", VI=pd.DataFrame(np.eye(2), ["w", "h"], ["w", "h"]))


def test_transposed_dimensions(device):
    array = pytest.importorskip("xarray").DataArray(X, dims=("sample", "feature"))
    with pytest.raises(ValueError, match="transpose"):
        gpukern.cdist(array, array.T, device=device)
    with pytest.raises(ValueError, match="transpose"):
        gpukern.window_sqdiff(array, array.T, 1, device=device)
    gpukern.cdist(array, array.rename(sample="query"), w=array[0], device=device)


def test_series_functions():
    frame = MAKERS["pandas"]("hw")
    for call in (
        lambda: gpukern.window_sqdiff(frame, frame[["w", "h"]], 1),
        lambda: gpukern.row_switch([1, 0], frame, frame[["w", "h"]]),
        lambda: gpukern.row_switch(frame["h"][::-1], frame, 0),
    ):
        with pytest.raises(ValueError, match="reindex"):
            call()


def test_dask_refuses_too():
    pytest.importorskip("dask")
    with pytest.raises(ValueError, match="reindex XB"):
        import_module("gpukern.dask").cdist(MAKERS["pandas"]("hw"), MAKERS["pandas"]("wh"))


@each_library
def test_labels_that_agree_or_are_unrelated_pass(make):
    for other in (make("hw"), make("xy"), make("hy"), pd.DataFrame(X), X):
        assert_allclose(gpukern.cdist(make("hw"), other), distance.cdist(X, X), 1e-12)


def test_a_lag_passes():
    signal = pd.Series([1.0, 2.0, 4.0])
    assert gpukern.window_sqdiff(signal[1:], signal[:-1], 2) == 5


def test_a_mask_of_samples(tmp_path):
    write_bed(tmp_path / "a", cohort(np.random.default_rng(0), 3, 5))
    G = gpukern.genotypes(tmp_path / "a.bed")
    mask = pd.Series([True, False, False], G.sample_ids)
    for agreeing in (mask, mask.reset_index(drop=True)):
        assert gpukern.genotypes(G, samples=agreeing).sample_ids.tolist() == [G.sample_ids[0]]
    for source in (G, tmp_path / "a.bed"):
        with pytest.raises(ValueError, match="reindex samples"):
            gpukern.genotypes(source, samples=mask[::-1])


def test_the_transformers_check_their_keywords_labels():
    pytest.importorskip("sklearn")
    kind = import_module("gpukern.sklearn").KNeighborsTransformer
    with pytest.raises(ValueError, match="reindex w"):
        kind(metric_params={"w": pd.Series({"w": 1.0, "h": 3.0})}).fit(MAKERS["pandas"]("hw"))
