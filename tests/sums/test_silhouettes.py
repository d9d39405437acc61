"""The silhouettes against scikit-learn's."""

import numpy as np
import pytest
from distance_inputs import Sliceable, seeded, values, whole
from distance_reference import BOOLEAN, METRICS
from genotype_files import write_bed
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial import distance

import gpukern
from gpukern import _hooks

metrics = pytest.importorskip("sklearn.metrics")
ours = pytest.importorskip("gpukern.sklearn")

X = seeded().normal(size=(90, 6))
LABELS = np.minimum(seeded().permutation(90) % 13, 9)
LABELS[:2] = -1, 50  # Alone in their clusters.


def check(rows, labels=LABELS, device=None, **options):
    expected = metrics.silhouette_samples(rows, labels, **options)
    found = ours.silhouette_samples(rows, labels, **options, **{"device": device} if device else {})
    assert found.dtype == expected.dtype
    assert_allclose(found, expected, rtol=0, atol=1e-5 if found.dtype == np.float32 else 1e-7)


@pytest.mark.filterwarnings("ignore:Data was converted to boolean")
@pytest.mark.parametrize("metric", [*sorted({*METRICS} - {"jensenshannon"}), "l1", "nan_euclidean"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_each_metric(device, metric, dtype):
    rows = values(seeded(metric), (90, 25), metric, dtype)
    check(rows, device=device, metric=metric)
    if metric in ("cosine", "correlation", "braycurtis", *BOOLEAN):
        rows[4] = rows[9] = rows[10] = 0
        check(rows, device=device, metric=metric)


@pytest.mark.sanitize
@pytest.mark.parametrize("clusters", [2, 700])
def test_many_clusters_keep_to_the_memory_limit(device, clusters):
    rows, limit = seeded().normal(size=(1100, 3)), 2**20
    before = _hooks.memory_use(device).current
    with gpukern.config(memory_limit=limit):
        check(rows, np.arange(1100) % clusters, device)
    assert _hooks.memory_use(device).peak - before <= limit


def test_equal_rows_score_nothing(device):
    check(np.ones((90, 2)), device=device)


def test_scikit_learns_other_arguments():
    check(X.tolist(), LABELS.astype(str).tolist(), metric="minkowski", p=3, n_jobs=1)
    check(X, working_memory=1, squared=True)
    check(sparse.csr_array(X), metric="cosine")
    check(distance.cdist(X, X), metric="precomputed")
    check(X[:, :2], metric="haversine")
    check(X, metric=distance.cityblock)
    with pytest.warns(UserWarning, match="column-vector"):
        assert ours.silhouette_score(X, LABELS[:, None]) == ours.silhouette_score(X, LABELS)


@pytest.mark.parametrize("size", [None, 40, 1000])
def test_scores_of_any_input(device, size, tmp_path):
    calls, options = whole(seeded(), (90, 50), 0, 2), {"sample_size": size, "random_state": 3}
    write_bed(tmp_path / "calls", calls)
    expected = pytest.approx(metrics.silhouette_score(calls, LABELS, **options), abs=1e-7)
    for rows in (
        calls,
        sparse.coo_matrix(calls),
        Sliceable(calls),
        gpukern.to_device(calls, device=device),
        gpukern.genotypes(tmp_path / "calls.bed"),
    ):
        assert ours.silhouette_score(rows, LABELS, device=device, **options) == expected
    square = distance.cdist(calls, calls)
    assert ours.silhouette_score(square, LABELS, metric="precomputed", **options) == expected


def test_a_sample_of_a_store_with_masked_values():
    masked, options = np.ma.masked_greater(X, 2), {"sample_size": 40, "random_state": 3}
    found = ours.silhouette_score(Sliceable(masked), LABELS, missing=np.nan, **options)
    assert found == pytest.approx(ours.silhouette_score(masked, LABELS, **options), abs=1e-12)


def test_gaps(device):
    gappy = np.where(X > 2, np.nan, X)
    square = gpukern.pdist(gappy, "nan_euclidean", square=True)
    expected = metrics.silhouette_samples(square, LABELS, metric="precomputed")
    for rows, options in [(gappy, {"metric": "nan_euclidean"}), (np.ma.masked_invalid(gappy), {})]:
        found = ours.silhouette_samples(rows, LABELS, device=device, **options)
        assert_allclose(found, expected, rtol=0, atol=1e-12)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"labels": [0] * 90}, r"Number of labels is 1\. Valid values are 2 to n_samples - 1"),
        ({"labels": range(90)}, "Number of labels is 90"),
        ({"labels": LABELS[1:]}, "inconsistent numbers of samples"),
        ({"labels": np.where(LABELS, LABELS, np.nan)}, "no label at position"),
        ({"X": np.where(X > 2, np.nan, X)}, "contains NaN"),
        ({"X": Sliceable(np.where(X > 2, np.inf, X)), "metric": "cosine"}, "NaN or infinity"),
        ({"X": np.where(LABELS[:, None] > 9, 0, X), "missing": 0}, "sample 1 .* only missing"),
        ({"sample_size": 0}, "sample_size"),
        ({"metric": "nonsense"}, "metric"),
    ],
)
def test_refusals(changes, message):
    with pytest.raises(ValueError, match=message):
        ours.silhouette_score(**{"X": X, "labels": LABELS} | changes)
