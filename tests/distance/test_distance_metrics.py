"""Every metric against its reference, over dtypes, layouts, weights and shapes."""

import numpy as np
import pytest
from distance_inputs import DTYPES, LAYOUTS, keywords, pick, seeded, values
from distance_reference import ALL_METRICS, check_cdist, check_pdist

ROWS_AROUND_TILES = [1, 2, 3, 15, 16, 17, 63, 64, 65, 127, 128, 129]
FEATURES_AROUND_STEPS = [1, 2, 3, 4, 5, 15, 16, 17, 127, 128, 129, 1023, 1024, 1025]
FEATURES_AROUND_RUNS = [32_767, 32_768, 32_769]
RESULTS = [np.float32, np.float64]
TERMS_PER_TRIAL = 400_000


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_random_calls(route, metric):
    rng = seeded(metric)
    for trial in range(16):
        features = pick(rng, FEATURES_AROUND_STEPS[: 11 if metric == "mahalanobis" else None])
        sizes = [n for n in ROWS_AROUND_TILES if n * n * features <= TERMS_PER_TRIAL]
        columns = pick(rng, [False, True])
        A, B = (
            values(rng, (pick(rng, sizes), features), metric, pick(rng, DTYPES)) for _ in range(2)
        )
        A, B = (pick(rng, LAYOUTS.values())(X.T if columns else X) for X in (A, B))
        weighted = trial % 4 >= 2 or metric == "mahalanobis"
        options = keywords(rng, metric, features, weighted)
        options.update(columns=columns, dtype=pick(rng, RESULTS))
        if trial % 2:
            check_cdist(route, A, B, metric, **options)
        else:
            check_pdist(route, A, metric, square=pick(rng, [False, True]), **options)


@pytest.mark.parametrize("metric", [name for name in ALL_METRICS if name != "mahalanobis"])
def test_many_features(route, metric):
    rng = seeded(metric)
    for features, dtype in zip(FEATURES_AROUND_RUNS, [*RESULTS, np.float32], strict=True):
        X = values(rng, (3, features), metric, dtype)
        options = keywords(rng, metric, features, weighted=features % 2 == 0)
        check_cdist(route, X[:1], X[1:], metric, dtype=dtype, **options)


@pytest.mark.parametrize("dtype", RESULTS)
@pytest.mark.parametrize("metric", ["cityblock", "sqeuclidean"])
def test_every_tile_edge(route, metric, dtype):
    rng = seeded(metric)
    for rows, features in zip(
        [*ROWS_AROUND_TILES, 255, 257], FEATURES_AROUND_STEPS[::-1], strict=True
    ):
        X = values(rng, (rows, features), metric, dtype)
        check_pdist(route, X, metric, dtype=dtype)
        check_cdist(
            route, X, values(rng, (259 - rows, features), metric, dtype), metric, dtype=dtype
        )


@pytest.mark.parametrize("dtype", DTYPES)
def test_every_dtype_in_every_layout(route, dtype):
    X = values(seeded(), (19, 37), "cityblock", dtype)
    for arrange in LAYOUTS.values():
        check_pdist(route, arrange(X), "cityblock")
        check_cdist(route, arrange(X), X[:5], "sqeuclidean", dtype=np.float32)


@pytest.mark.parametrize("p", [0.5, 1, 1.5, 2, 3, 7.25, np.inf])
@pytest.mark.parametrize("weighted", [False, True])
def test_minkowski_powers(route, p, weighted):
    rng = seeded(p)
    options = {**keywords(rng, "minkowski", 21, weighted), "p": p}
    check_pdist(route, values(rng, (20, 21), "minkowski"), "minkowski", **options)


@pytest.mark.parametrize("metric", ["seuclidean", "mahalanobis"])
@pytest.mark.parametrize("offset", [0, 1e6])
@pytest.mark.parametrize("dtype", [np.int32, np.float64])
def test_estimated_variances(route, metric, offset, dtype):
    X = (seeded().normal(size=(150, 17)) * np.linspace(10, 40, 17) + offset).astype(dtype)
    check_pdist(route, X, metric)
    check_cdist(route, X[:20].T, X[20:].T, metric, columns=True)


@pytest.mark.parametrize("metric", ALL_METRICS)
def test_repeats_to_the_bit_and_leaves_inputs_alone(route, metric):
    shape = (70, 9) if metric == "mahalanobis" else (20, 5000)
    X = values(seeded(metric), shape, metric, np.float32)
    original = X.copy()
    first, second = (route.pdist(X, metric, dtype=np.float32) for _ in range(2))
    assert first.tobytes() == second.tobytes()
    np.testing.assert_array_equal(X, original)
