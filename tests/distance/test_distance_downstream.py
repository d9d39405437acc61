"""Taking pandas' input, and feeding SciPy's and scikit-learn's algorithms."""

import numpy as np
import pytest
from distance_inputs import seeded
from scipy.cluster import hierarchy
from scipy.spatial import distance

import gpukern

X = seeded().normal(size=(60, 5))


@pytest.fixture
def pd():
    return pytest.importorskip("pandas")


def test_data_frame_of_numeric_categories(pd):
    calls = np.array([[0, 2, 1], [1, np.nan, 1], [2, 0, 0]])
    frame = pd.DataFrame(calls).astype(pd.CategoricalDtype([0, 1, 2]))
    np.testing.assert_array_equal(gpukern.pdist(frame), gpukern.pdist(calls))
    with pytest.raises(ValueError, match="column 'breed' of X"):
        gpukern.pdist(frame.assign(breed=pd.Categorical(["1", "2", "1"])))


def test_data_frame_of_mixed_columns(pd):
    frame = pd.DataFrame(
        {"a": [1, 2, 4], "b": [0.5, 0, 2], "c": [True, False, True]}, index=[7, 3, 5]
    )
    expected = distance.pdist(frame.to_numpy(float), "cityblock")
    np.testing.assert_array_equal(gpukern.pdist(frame, "cityblock"), expected, strict=True)
    np.testing.assert_array_equal(
        gpukern.cdist(frame, frame, "cityblock"), distance.squareform(expected)
    )


@pytest.mark.parametrize("dtype", ["Int8", "Int64", "Float32", "Float64"])
def test_nullable_columns(pd, dtype):
    frame = pd.DataFrame([[1, None, 0, 2], [0, 2, 2, 2]], dtype=dtype)
    assert gpukern.pdist(frame, "cityblock", missing=np.nan) == 4
    assert gpukern.pdist(frame.fillna(2), "cityblock") == 3


def test_a_text_column_is_named(pd):
    frame = pd.DataFrame({"height": [1.0, 2.0], "village": ["Ash", "Elm"]})
    with pytest.raises((TypeError, ValueError), match="village"):
        gpukern.pdist(frame)


@pytest.mark.parametrize("method", ["single", "average", "ward"])
def test_linkage(device, method):
    tree = hierarchy.linkage(gpukern.pdist(X, device=device), method)
    np.testing.assert_allclose(tree, hierarchy.linkage(distance.pdist(X), method), rtol=1e-11)


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_precomputed(device, metric):
    pytest.importorskip("sklearn")
    from sklearn.metrics import silhouette_score
    from sklearn.neighbors import KNeighborsClassifier

    labels, queries = X[:, 0] > 0, seeded(1).normal(size=(20, 5))
    square = gpukern.pdist(X, metric, square=True, device=device)
    score = silhouette_score(square, labels, metric="precomputed")
    assert score == pytest.approx(silhouette_score(X, labels, metric=metric))

    model = KNeighborsClassifier(metric="precomputed").fit(square, labels)
    predicted = model.predict(gpukern.cdist(queries, X, metric, device=device))
    expected = KNeighborsClassifier(metric=metric).fit(X, labels).predict(queries)
    np.testing.assert_array_equal(predicted, expected)
