"""The transformers give what scikit-learn's own do, alone and in its pipelines."""

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded, whole, with_gaps
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import cluster, manifold, neighbors
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

import gpukern
import gpukern.sklearn as ours

LABELS = np.arange(120) % 3
X = seeded().normal(size=(120, 5)) + 2.5 * np.eye(5)[LABELS]
NEW = seeded(1).normal(size=(30, 5))
TRANSFORMERS = [("KNeighborsTransformer", {}), ("RadiusNeighborsTransformer", {"radius": 0.9})]


def both(name, **parameters):
    return getattr(ours, name)(**parameters), getattr(neighbors, name)(**parameters)


def assert_same_graph(actual, expected):
    assert (type(actual), actual.shape) == (type(expected), expected.shape)
    assert_array_equal(actual.indptr, expected.indptr)
    assert_array_equal(actual.indices, expected.indices)
    assert_allclose(actual.data, expected.data, atol=1e-7)


@parametrize_with_checks([ours.KNeighborsTransformer(), ours.RadiusNeighborsTransformer()])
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
        ({"metric": "precomputed"}, "Unknown Distance Metric"),
        ({"mode": "both"}, "mode"),
        ({"metric_params": {"columns": True}}, "X.T"),
    ],
)
def test_refusals(parameters, cause):
    with pytest.raises(ValueError, match=cause):
        ours.KNeighborsTransformer(**parameters).fit_transform(X)


def test_dice_reads_counts_as_booleans():
    counts = whole(seeded(), (20, 30), 0, 3)
    mine, theirs = both("RadiusNeighborsTransformer", radius=1, metric="dice")
    assert_allclose(
        mine.fit_transform(counts).toarray(), theirs.fit_transform(counts != 0).toarray()
    )


def test_cosine_refuses_a_sample_of_zeros():
    with pytest.raises(ValueError, match="sample 7 is all zeros"):
        ours.KNeighborsTransformer(metric="cosine").fit(X * (np.arange(len(X)) != 7)[:, None])
