"""The estimators give what scikit-learn's own do, alone and in its pipelines."""

import os
import pickle
from pathlib import Path

import numpy as np
import pytest
import sklearn
from distance_inputs import Sliceable, seeded, whole, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import cluster, manifold, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpukern
import gpukern.sklearn as ours
from gpukern.sklearn import _neighbors

LABELS = np.arange(120) % 3
X = seeded().normal(size=(120, 5)) + 2.5 * np.eye(5)[LABELS]
NEW = seeded(1).normal(size=(30, 5))
TRANSFORMERS = [("KNeighborsTransformer", {}), ("RadiusNeighborsTransformer", {"radius": 0.9})]


@pytest.fixture(autouse=True)
def indexed(monkeypatch):
    """Even a few samples get an Index. Stores take the way of those that would not."""
    monkeypatch.setattr(_neighbors, "_LEAST_INDEXED", 0)


def both(name, **parameters):
    return getattr(ours, name)(**parameters), getattr(neighbors, name)(**parameters)


def assert_same_graph(actual, expected):
    assert (type(actual), actual.shape) == (type(expected), expected.shape)
    assert_array_equal(actual.indptr, expected.indptr)
    assert_array_equal(actual.indices, expected.indices)
    assert_allclose(actual.data, expected.data, atol=1e-7)


@parametrize_with_checks(
    [ours.NearestNeighbors(), ours.KNeighborsTransformer(), ours.RadiusNeighborsTransformer()]
)
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize(("name", "parameters"), TRANSFORMERS)
@pytest.mark.parametrize("metric", [{}, {"p": 3}, {"metric": "manhattan"}, {"metric": "cosine"}])
def test_the_same_graphs(name, parameters, metric):
    pair = both(name, **parameters, **metric)
    assert_same_graph(*(each.fit_transform(X) for each in pair))
    assert_same_graph(*(each.transform(NEW) for each in pair))
    assert_array_equal(*(each.get_feature_names_out() for each in pair))
    pair = both(name, mode="connectivity", **parameters, **metric)
    assert_same_graph(*(each.fit_transform(X).sorted_indices() for each in pair))


@pytest.mark.parametrize("hold", [np.asarray, sparse.csr_matrix, sparse.coo_array])
@pytest.mark.parametrize("metric", [{}, {"p": 1}, {"metric": "cosine"}])
def test_nearest_neighbors(hold, metric):
    pair = [each.fit(hold(X)) for each in both("NearestNeighbors", radius=0.9, **metric)]
    assert len({each.effective_metric_ for each in pair}) == 1
    for queries in (None, NEW, hold(NEW)):
        assert_allclose(*(each.kneighbors(queries) for each in pair), atol=1e-7)
        assert_same_graph(*(each.kneighbors_graph(queries, 3, "distance") for each in pair))
        options = {"mode": "distance", "sort_results": True}
        assert_same_graph(*(each.radius_neighbors_graph(queries, **options) for each in pair))


def test_a_radius_for_each_query_among_blank_samples():
    rows, radii = X * (np.arange(len(X)) % 9 > 0)[:, None], np.linspace(0.5, 1.5, len(X))
    found = ours.NearestNeighbors(metric="cosine").fit(rows).radius_neighbors(rows, radii)
    matrix = sklearn.metrics.pairwise_distances(rows, metric="cosine")
    expected = np.where(matrix <= radii[:, None], matrix, -1)
    assert_allclose(as_matrix(*found, len(X)), expected, atol=1e-7)


def test_only_many_samples_get_an_index_which_no_pickle_holds(monkeypatch):
    monkeypatch.undo()
    fitted = ours.NearestNeighbors().fit(X)
    assert fitted._prepared[0] is None
    many = seeded().normal(size=(2**14, 64))
    assert isinstance(fitted.fit(many)._prepared[0], gpukern.Index)
    pickled = pickle.dumps(fitted)
    assert len(pickled) < many.nbytes + 1000
    for each in (fitted, pickle.loads(pickled)):
        assert_allclose(each.kneighbors(many[:2]), gpukern.kneighbors(many, 5, queries=many[:2]))


def test_nan_euclidean():
    pair = both("KNeighborsTransformer", metric="nan_euclidean")
    gappy = with_gaps(seeded(), X, np.nan, 0.02)
    assert_same_graph(*(each.fit(gappy).transform(NEW) for each in pair))


def test_without_queries_a_sample_is_not_its_own_neighbour():
    pair = [each.fit(X) for each in both("KNeighborsTransformer")]
    assert_same_graph(*(each.kneighbors_graph(mode="distance") for each in pair))
    pair = [each.fit(X) for each in both("RadiusNeighborsTransformer", radius=1.5)]
    options = {"mode": "distance", "sort_results": True}
    assert_same_graph(*(each.radius_neighbors_graph(**options) for each in pair))


def test_dbscan():
    direct = cluster.DBSCAN(1.3).fit_predict(X)
    pipeline = make_pipeline(
        ours.RadiusNeighborsTransformer(radius=1.3), cluster.DBSCAN(1.3, metric="precomputed")
    )
    assert len(set(direct)) > 2
    assert_array_equal(pipeline.fit_predict(X), direct)


def test_local_outlier_factor():
    direct = neighbors.LocalOutlierFactor(9, novelty=True).fit(X)
    factor = neighbors.LocalOutlierFactor(9, novelty=True, metric="precomputed")
    pipeline = make_pipeline(ours.KNeighborsTransformer(n_neighbors=9), factor).fit(X)
    assert_allclose(factor.negative_outlier_factor_, direct.negative_outlier_factor_)
    assert_allclose(pipeline.score_samples(NEW), direct.score_samples(NEW))


def test_tsne():
    tsne = manifold.TSNE(
        perplexity=3, metric="precomputed", init="random", max_iter=250, random_state=0
    )
    pair = both("KNeighborsTransformer", n_neighbors=11)
    assert_allclose(*(make_pipeline(each, tsne).fit_transform(X[:30]) for each in pair))


def test_classifier():
    direct = neighbors.KNeighborsClassifier(7, weights="distance").fit(X, LABELS)
    classifier = neighbors.KNeighborsClassifier(7, weights="distance", metric="precomputed")
    pipeline = make_pipeline(ours.KNeighborsTransformer(n_neighbors=7), classifier).fit(X, LABELS)
    assert_allclose(pipeline.predict_proba(NEW), direct.predict_proba(NEW))


@pytest.mark.parametrize(
    ("metric", "fixed"),
    [("seuclidean", {"V": X.var(0, ddof=1)}), ("mahalanobis", {"VI": np.linalg.inv(np.cov(X.T))})],
)
def test_fit_fixes_what_is_estimated(metric, fixed):
    theirs = neighbors.KNeighborsTransformer(metric=metric, metric_params=fixed).fit(X)
    graph = ours.KNeighborsTransformer(metric=metric).fit(X).transform(100 * NEW)
    assert_same_graph(graph, theirs.transform(100 * NEW))


def test_gaps_stores_and_device_arrays(device):
    G = with_gaps(seeded(), whole(seeded(), (50, 30), 0, 2), -1)
    distances, indices = gpukern.kneighbors(G, 6, "cityblock", queries=G, missing=-1)
    for given, keywords in [
        (np.where(G < 0, np.nan, G), {"missing": np.nan}),
        (np.ma.masked_less(G, 0), {}),
        (Sliceable(G), {"missing": -1}),
        (gpukern.to_device(G, device=device), {"missing": -1}),
    ]:
        graph = ours.KNeighborsTransformer(
            metric="cityblock", metric_params=keywords
        ).fit_transform(given)
        assert_array_equal(graph.indices, indices.ravel())
        assert_array_equal(graph.data, distances.ravel())


@pytest.mark.parametrize(
    ("parameters", "cause"),
    [
        ({"n_neighbors": 120}, "n_neighbors"),
        ({"metric": "nearest"}, "Unknown Distance Metric"),
        ({"metric": "pyfunc"}, "func"),
        ({"mode": "both"}, "mode"),
        ({"metric_params": {"columns": True}}, "X.T"),
    ],
)
def test_refusals(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        ours.KNeighborsTransformer(**parameters).fit_transform(X)


NAMES = sorted(set().union(*neighbors.VALID_METRICS.values()) - {"haversine", "precomputed"})
PARAMETERS = {
    "mahalanobis": {"V": np.eye(6) + 1},
    "seuclidean": {"V": np.arange(1.0, 7)},
    "p": {"p": 3},
    "pyfunc": {"func": lambda a, b: abs(a - b).sum()},
}
# Signed, with repeated samples, samples of zeros, and a constant one.
AWKWARD = seeded(2).integers(-2, 4, (24, 6)) * (seeded(3).random((24, 6)) < 0.6) * 1.0
AWKWARD[[3, 11, 20]], AWKWARD[5], AWKWARD[7] = 0, 2, -AWKWARD[8]
HOLDERS = {
    "array": lambda X, device: X,
    "store": lambda X, device: Sliceable(X),
    "device": lambda X, device: gpukern.to_device(X, device=device),
}


def as_matrix(distances, indices, columns):
    """-1 for a pair that is not listed."""
    matrix = np.full((len(indices), columns), -1.0)
    for row, near, others in zip(matrix, distances, indices, strict=True):
        assert len(set(others)) == len(others)
        row[others] = near
    return matrix


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.DataConversionWarning")
@pytest.mark.filterwarnings("ignore::SyntaxWarning")
@pytest.mark.parametrize("hold", HOLDERS.values(), ids=HOLDERS)
@pytest.mark.parametrize("metric", NAMES)
def test_every_metric_has_scikit_learns_values(device, metric, hold):
    if metric == "pyfunc" and hold is HOLDERS["device"]:
        pytest.skip("a function takes no device arrays")
    rows, new, parameters = AWKWARD[:16], AWKWARD[16:], PARAMETERS.get(metric, {})
    # Its trees list nonsense beside NaN, and its brute force lacks some names and keywords.
    algorithm = "brute" if metric in ("dice", "sokalsneath") else "auto"
    theirs = neighbors.NearestNeighbors(
        metric=metric, metric_params=parameters, algorithm=algorithm
    ).fit(rows)
    parameters = parameters if metric == "pyfunc" else parameters | {"device": device}
    fitted = hold(rows, device)
    nearest = ours.KNeighborsTransformer(metric=metric, metric_params=parameters).fit(fitted)
    within = ours.RadiusNeighborsTransformer(metric=metric, metric_params=parameters).fit(fitted)
    for given, queries in [(hold(new, device), new), (fitted, rows), (None, rows)]:
        matrix = as_matrix(*theirs.kneighbors(queries, 16), 16)
        if given is None:
            np.fill_diagonal(matrix, np.nan)
        for k in (1, 5, 15):
            distances, indices = nearest.kneighbors(given, k)
            assert_allclose(distances, np.sort(matrix)[:, :k], atol=1e-7)
            assert_allclose(distances, np.take_along_axis(matrix, indices, 1), atol=1e-7)
            assert given is not None or (indices != np.arange(16)[:, None]).all()
            as_matrix(distances, indices, 16)
        for radius in (0.01, 0.61, 1.01, 3.1):
            listed = as_matrix(*within.radius_neighbors(given, radius), 16)
            assert_allclose(listed, np.where(matrix <= radius, matrix, -1), atol=1e-7)


def test_braycurtis_of_integers_is_that_of_floats():
    """scikit-learn's trees agree. Its brute search takes SciPy's formula, for integers alone."""
    signed = whole(seeded(), (30, 6), -3, 3)
    found = ours.NearestNeighbors(metric="braycurtis").fit(signed).kneighbors()[0]
    for rows, algorithm in [(signed, "ball_tree"), (signed.astype(float), "brute")]:
        theirs = neighbors.NearestNeighbors(metric="braycurtis", algorithm=algorithm).fit(rows)
        assert_allclose(found, theirs.kneighbors()[0], rtol=1e-12)


def test_a_sample_of_zeros_is_within_a_cosine_radius_of_exactly_one():
    pair = both("RadiusNeighborsTransformer", metric="cosine")
    graphs = [each.fit_transform(X * (np.arange(len(X)) != 7)[:, None]) for each in pair]
    assert_same_graph(*(graph.sorted_indices() for graph in graphs))


@pytest.mark.parametrize("parameters", [{"missing_values": -1}, {"squared": True}])
def test_the_keywords_of_nan_euclidean(parameters):
    pair = both("KNeighborsTransformer", metric="nan_euclidean", metric_params=parameters)
    gappy = with_gaps(seeded(), X, parameters.get("missing_values", np.nan), 0.02)
    assert_same_graph(*(each.fit(gappy).transform(NEW) for each in pair))


@pytest.mark.parametrize(("name", "parameters"), TRANSFORMERS)
def test_precomputed(name, parameters):
    pair = both(name, metric="precomputed", **parameters)
    assert_same_graph(*(each.fit_transform(gpukern.cdist(X, X)) for each in pair))
    assert_same_graph(*(each.transform(gpukern.cdist(NEW, X)) for each in pair))


@pytest.mark.parametrize(
    ("metric", "hold"),
    [
        ("haversine", np.asarray),
        (sklearn.metrics.DistanceMetric.get_metric("chebyshev"), np.asarray),
        (lambda a, b: abs(a - b).sum(), sparse.csr_array),
    ],
)
def test_metrics_that_are_left_to_scikit_learn(metric, hold):
    pair = [each.fit(hold(X[:9, :2] / 9)) for each in both("NearestNeighbors", metric=metric)]
    assert_array_equal(*(each.kneighbors() for each in pair))


def test_fit_names_a_feature_without_variance():
    with pytest.raises(ValueError, match="feature 3 has a variance of 0"):
        ours.KNeighborsTransformer(metric="seuclidean").fit(X * [1, 1, 1, 0, 1])


# What release 0.2 pickled, apart from the class's name.
RELEASED = {
    **{"algorithm": "auto", "leaf_size": 30, "p": 2, "n_jobs": None, "mode": "distance"},
    **{"metric_params": None, "n_features_in_": 2, "n_samples_fit_": 4, "_n_features_out": 4},
    "_fit_X": np.array([[0.0, 0.0], [3.0, 4.0], [6.0, 8.0], [1.0, 0.0]]),
    "_sklearn_version": sklearn.__version__,
}
STATES = {
    "kneighbors": {
        **{"n_neighbors": 1, "radius": None, "metric": "seuclidean"},
        "effective_metric_": "seuclidean",
        "effective_metric_params_": {"V": RELEASED["_fit_X"].var(axis=0, ddof=1)},
    },
    "radius": {
        **{"n_neighbors": None, "radius": 5, "metric": "minkowski"},
        **{"effective_metric_": "minkowski", "effective_metric_params_": {"p": 2}},
    },
}


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")
@pytest.mark.parametrize("sample", [False, True])
@pytest.mark.parametrize(
    ("name", "kind", "found"),
    [
        ("kneighbors", b"KNeighborsTransformer", [3, 0]),
        ("radius", b"RadiusNeighborsTransformer", [3, 0, 1]),
    ],
)
def test_pickles_of_release_0_2(sample, name, kind, found):
    if not sample:  # Protocol 2: a new instance of the class, then its state.
        state = pickle.dumps(RELEASED | STATES[name], 2)[2:-1]
        pickled = b"\x80\x02cgpukern.sklearn\n" + kind + b"\n)\x81" + state + b"b."
    elif folder := os.environ.get("GPUKERN_TEST_DATA"):
        pickled = Path(folder, "pickles", f"{name}.pickle").read_bytes()
    else:
        pytest.skip("set GPUKERN_TEST_DATA to run")
    loaded = pickle.loads(pickled)
    graph = loaded.transform([[2, 1]])
    assert graph.indices.tolist() == found
    assert_same_graph(graph, sklearn.clone(loaded).fit(RELEASED["_fit_X"]).transform([[2, 1]]))
    assert len(loaded.get_feature_names_out()) == 4
