"""pandas, polars, Arrow and cuDF, in every function."""

import sys
from datetime import date
from decimal import Decimal
from importlib import import_module
from types import SimpleNamespace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial import distance

import gpukern
from gpukern import kernels

pd = pytest.importorskip("pandas")

COLUMNS = {"a": [1, 2, 4], "b": [0.5, 0.0, 2.0], "c": [True, False, True]}
VALUES = np.array(list(COLUMNS.values()), float).T
MAKERS = {
    "pandas": pd.DataFrame,
    "nullable": lambda columns: pd.DataFrame(columns).convert_dtypes(),
    "pandas-arrow": lambda columns: MAKERS["arrow"](columns).to_pandas(types_mapper=pd.ArrowDtype),
    "polars": lambda columns: pytest.importorskip("polars").DataFrame(columns),
    "arrow": lambda columns: pytest.importorskip("pyarrow").table(columns),
}
each_library = pytest.mark.parametrize("make", MAKERS.values(), ids=MAKERS)
FUNCTIONS = [
    gpukern.pdist,
    lambda X: gpukern.cdist(X, X, columns=True),
    lambda X: gpukern.kneighbors(X, 2)[0],
    lambda X: gpukern.sum(X, axis=0),
    gpukern.sum_of_squares,
    lambda X: gpukern.window_sqdiff(X, 1, 2, axis=0),
    lambda X: gpukern.row_switch([1, 0, 1], X, 0),
    lambda X: gpukern.squareform(X, checks=False),
    gpukern.to_device,
    kernels.pdist_cityblock_rowm_nb,
]


def check_every_function(frame, values):
    for function in FUNCTIONS:
        assert_allclose(np.asarray(function(frame)), np.asarray(function(values)), 1e-12)


@each_library
def test_every_function_takes_the_values(device, make):
    with gpukern.config(device=device):
        check_every_function(make(COLUMNS), VALUES)
        assert gpukern.sum(make(COLUMNS)) == VALUES.sum()
        assert_allclose(gpukern.pdist(make(COLUMNS)), distance.pdist(VALUES), 1e-12)


@each_library
def test_nulls_are_nan(device, make):
    frame = make({"a": [1, None, 4], "b": [0.5, 0.0, None], "c": [None, False, True]})
    values = np.array([[1, 0.5, np.nan], [np.nan, 0, 0], [4, np.nan, 1]])
    assert_array_equal(gpukern.sum(frame, axis=(), device=device), values)
    assert_array_equal(gpukern.sum(frame["c"], axis=(), device=device), values[:, 2])
    result = gpukern.pdist(frame, "cityblock", missing=np.nan, rescale=False, device=device)
    assert result.tolist() == [0.5, 3, 1]


@each_library
def test_whole_numbers_stay_exact(device, make):
    frame = make({"a": [2**60, 1], "b": [1, 1]})
    assert gpukern.sum(frame, device=device).item() == 2**60 + 3


@pytest.mark.parametrize("library", ["nullable", "polars", "arrow"])
def test_nan_may_be_named_though_a_frame_has_no_nulls(library):
    assert gpukern.pdist(MAKERS[library]({"a": [0, 3], "b": [0, 4]}), missing=np.nan) == 5


@each_library
def test_dask_takes_the_values(make):
    pytest.importorskip("dask")
    lazy = import_module("gpukern.dask")
    assert_allclose(lazy.pdist(make(COLUMNS)), distance.pdist(VALUES), 1e-12)
    with pytest.raises(ValueError, match="column 'id' of X"):
        lazy.pdist(make(COLUMNS | {"id": ["1", "2", "3"]}))


@each_library
@pytest.mark.parametrize("column", [["1001", "2002", None], [b"1"] * 3, [date(2020, 1, 2)] * 3])
def test_a_column_of_text_or_dates_is_named(make, column):
    frame = make({"a": [1, 2, 4], "id": column})
    for function in (gpukern.pdist, gpukern.sum, lambda X: gpukern.cdist([[0, 0]], X)):
        with pytest.raises(ValueError, match="column 'id' of"):
            function(frame)


@each_library
def test_the_transformers_take_no_text_for_numbers(make):
    pytest.importorskip("sklearn")
    transformer = import_module("gpukern.sklearn").KNeighborsTransformer(n_neighbors=2)
    assert_allclose(
        transformer.fit_transform(make(COLUMNS)).toarray(), distance.cdist(VALUES, VALUES)
    )
    with pytest.raises(ValueError, match="column 'id' of X"):
        transformer.fit(make({"a": [1, 2, 4], "id": ["1001", "2002", "3003"]}))
    with pytest.raises(ValueError, match="X must hold real numbers"):
        transformer.fit(np.array([[1, "1001"]] * 3, object))


@pytest.mark.parametrize("text", ["1001", b"1001", np.str_("1"), np.timedelta64(1), np.cdouble(1)])
def test_objects_that_only_look_like_numbers(text):
    X = np.array([[1, 2.5], [3, None]], object)
    assert np.isnan(gpukern.pdist(X))
    X[1, 1] = text
    for call in (lambda: gpukern.pdist(X), lambda: gpukern.pdist(np.ma.array(X))):
        with pytest.raises(ValueError, match=r"X must hold real numbers.* at \[1, 1\]"):
            call()
    with pytest.raises(ValueError, match="w must hold real numbers"):
        gpukern.pdist(np.eye(2), w=X[1])


@each_library
def test_decimals_are_numbers(make):
    assert gpukern.pdist(make({"a": [Decimal("0.5"), Decimal("3.5")], "b": [0, 4]})) == 5


def test_nulls_in_an_arrow_dictionary():
    pa = pytest.importorskip("pyarrow")
    table = pa.table({"a": [1, 2], "b": pa.array([7, None]).dictionary_encode()})
    assert gpukern.pdist(table, "cityblock", missing=np.nan, return_counts=True) == (2, 1)


def test_frames_keep_their_own_types_where_any_will_do():
    times = pd.Series(np.array([1, 2], "M8[s]"))
    assert_array_equal(gpukern.row_switch([1, 0], times, times.to_numpy()[0]), times[[0, 0]])
    people = pd.DataFrame({"town": ["Ash", "Elm"], "votes": [True, False], "age": [30, 40]})
    assert gpukern.pdist(people, lambda u, v: (u[0] != v[0]) + (u[1] ^ v[1])) == 2


class CuDF:
    """What cuDF's frames and series do, by its source, with a DeviceArray in place of CuPy's."""

    iloc = None

    def __init__(self, host, device):
        self._host, self._device = host, device

    def __getattr__(self, name):
        if name not in ("shape", "columns", "index", "dtype", "dtypes"):
            raise AttributeError(name)
        return getattr(self._host, name)

    def __array__(self, dtype=None, copy=None):
        raise TypeError("cuDF allows no implicit copy to the host")

    def isna(self):
        return SimpleNamespace(values=self._host.isna().to_numpy())

    def astype(self, dtype):
        return CuDF(self._host.astype(dtype), self._device)

    def to_cupy(self, dtype=None, copy=False, na_value=None):
        if na_value is None and self.isna().values.any():
            raise ValueError("nulls need a na_value")
        filled = self._host if na_value is None else self._host.fillna(na_value)
        values = np.asfortranarray(filled.to_numpy(dtype))
        if self._device == "cuda" and "cupy" in sys.modules:
            return sys.modules["cupy"].asarray(values)
        return gpukern.to_device(values, device=self._device)


@pytest.fixture
def cudf(monkeypatch, device):
    if device == "cuda":
        pytest.importorskip("cupy")
    monkeypatch.setitem(sys.modules, "cudf", SimpleNamespace(DataFrame=CuDF, Series=CuDF))
    return lambda host: CuDF(host, device)


def test_cudf_stays_on_its_device(cudf, device):
    frame = pd.DataFrame(COLUMNS)
    check_every_function(cudf(frame), VALUES)
    for result in (gpukern.pdist(cudf(frame)), gpukern.window_sqdiff(cudf(frame["a"]), 0, 2)):
        assert isinstance(result, gpukern.DeviceArray)
        assert result.device.startswith(device)
    assert gpukern.sum(cudf(frame["a"])) == kernels.sumreduce(cudf(frame["a"])) == 7


def test_cudf_nulls_and_text(cudf):
    frame = pd.DataFrame({"a": [1, None], "b": [0, 2]}, dtype="Int8")
    assert np.asarray(gpukern.pdist(cudf(frame), "cityblock", missing=np.nan)) == 4
    assert np.isnan(gpukern.sum(cudf(frame["a"])))
    with pytest.raises(ValueError, match="column 'id' of X"):
        gpukern.pdist(cudf(frame.assign(id=["1001", "2002"])))
