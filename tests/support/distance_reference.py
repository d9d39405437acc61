"""What a distance should be, and the numerical contract that says how near a result must come."""

import hashlib
import pickle

import numpy as np
from scipy.spatial import distance

BOOLEAN = ["dice", "jaccard", "rogerstanimoto", "russellrao", "sokalsneath", "yule"]
ANGLES = ["cosine", "correlation"]
SUMS = ["cityblock", "sqeuclidean", "euclidean", "minkowski"]  # Those that `rescale` scales.
ROOTS = ["euclidean", "minkowski"]
WITH_MISSING = [*SUMS, "chebyshev", "hamming", *ANGLES]
WEIGHTED = [*WITH_MISSING, *BOOLEAN, "braycurtis", "canberra"]
METRICS = [*WEIGHTED, "jensenshannon", "mahalanobis", "seuclidean"]  # SciPy's.
ALL_METRICS = [*METRICS, "negative_dot"]

EXACT_ON_INTEGERS = {"cityblock", "sqeuclidean", "chebyshev", "negative_dot"}
ABSOLUTE_ERROR = {"cosine", "correlation", "dice", "jensenshannon"}
TOLERANCE = {np.float32: 1e-5, np.float64: 1e-12}
SCIPY_DRIFTS_BEYOND = 4096  # Features; it adds them one by one in float64.
MOST_REMEMBERED_PAIRS = 1 << 15
_remembered = {}


def check_pdist(route, X, metric="euclidean", *, columns=False, square=False, **options):
    """Holds `route.pdist` to the contract, and returns its result."""
    result = route.pdist(X, metric, columns=columns, square=square, **options)
    rows = X.T if columns else X
    actual = result if square else distance.squareform(result, checks=False)[: len(rows)]
    note = f"pdist of {describe(X)}, {columns=}, {square=}"
    if square:
        assert not np.diagonal(actual).any(), f"{note}: the diagonal is not zero"
        np.testing.assert_array_equal(actual, actual.T, err_msg=f"{note}: not symmetric")
    else:
        assert result.shape == (len(rows) * (len(rows) - 1) // 2,), note
    if len(rows) > 1:
        check_matrix(actual, rows, None, metric, options, f"{note} by {route.engines}")
    return result


def check_cdist(route, XA, XB, metric="euclidean", *, columns=False, **options):
    """Holds `route.cdist` to the contract, and returns its result."""
    result = route.cdist(XA, XB, metric, columns=columns, **options)
    note = f"cdist of {describe(XA)} and {describe(XB)}, {columns=} by {route.engines}"
    check_matrix(result, *((XA.T, XB.T) if columns else (XA, XB)), metric, options, note)
    return result


def check_matrix(actual, A, B, metric, options, note=""):
    """Compares a matrix with the distances from A to B, or without B among the rows of A."""
    note = f"{metric} {note}, with { ({name: describe(v) for name, v in options.items()}) }"
    keywords = {name: value for name, value in options.items() if name not in ("dtype", "out")}
    if "dtype" in options:
        assert actual.dtype == options["dtype"], note
    among = B is None
    A = np.asarray(A, np.float64)
    B = A if among else np.asarray(B, np.float64)
    keywords = with_estimates(A if among else np.vstack([A, B]), metric, keywords)
    expected, slack = expectation(A, B, metric, keywords)
    if among:
        np.fill_diagonal(expected, 0)

    exact = equal_rows(A, B) & (expected == 0)
    scaled = "w" in keywords or ("missing" in keywords and keywords.get("rescale", True))
    if metric in EXACT_ON_INTEGERS and not scaled and is_narrow(A) and is_narrow(B):
        exact |= abs(expected) < 2.0 ** (np.finfo(actual.dtype).nmant + 1)
    assert_within_contract(actual, expected, metric, exact=exact, slack=slack, note=note)


def expectation(A, B, metric, keywords):
    """The reference and its condition, remembered because each route and engine asks for them."""
    A, B = np.ascontiguousarray(A), np.ascontiguousarray(B)
    key = hashlib.sha256(pickle.dumps((A, B, metric, keywords))).digest()
    found = _remembered.get(key) or (
        reference(A, B, metric, **keywords),
        condition(A, B, metric, keywords),
    )
    if len(A) * len(B) <= MOST_REMEMBERED_PAIRS:
        _remembered[key] = found
    return found[0].copy(), found[1]


@np.errstate(all="ignore")
def condition(A, B, metric, keywords):
    """The factor by which the contract widens the usual bound: one number, or one for each pair."""
    if metric == "mahalanobis":
        return np.linalg.cond(keywords["VI"])
    if metric == "negative_dot":
        squares = ((keywords.get("w", 1) * X.astype(np.longdouble) ** 2).sum(1) for X in (A, B))
        return np.nan_to_num(np.sqrt(np.outer(*squares)).astype(np.float64), posinf=0)
    if metric != "correlation" or "missing" not in keywords:
        return 1
    w = keywords.get("w", np.ones(A.shape[1]))

    def ratios(X, Y):
        """Squares on the shared features about a row's overall mean, over those about their own."""
        in_y = is_present(Y, keywords["missing"])
        for x in X:
            weights = w * is_present(x, keywords["missing"])
            overall, own = deviations(x, weights[None]), deviations(x, weights * in_y)
            yield np.sum(weights * in_y * overall**2, 1) / np.sum(weights * in_y * own**2, 1)

    larger = np.maximum(list(ratios(A, B)), np.transpose(list(ratios(B, A))))
    return np.where(np.isfinite(larger), larger, 1).astype(np.float64)  # Else it must be NaN.


def assert_within_contract(actual, expected, metric, *, exact=False, slack=1, note=""):
    assert actual.shape == expected.shape, f"{note}: shape {actual.shape}, not {expected.shape}"
    got, wanted = actual.astype(np.float64), expected
    if metric == "jensenshannon":
        got, wanted = got**2, wanted**2
    scale = np.maximum(abs(wanted), 1 if metric in ABSOLUTE_ERROR else 0)
    scale = 1 if metric == "negative_dot" else scale  # Its slack is the product of the norms.
    tolerance = np.where(exact, 0, TOLERANCE[actual.dtype.type] * slack)
    with np.errstate(all="ignore"):
        error = np.nan_to_num(abs(got - wanted) / scale, nan=np.inf, posinf=np.inf)
    error[(got == wanted) | (np.isnan(got) & np.isnan(wanted))] = 0
    if metric == "correlation":  # A bound as wide as its whole range promises nothing.
        error[np.broadcast_to(tolerance >= 2, error.shape)] = 0
    signed = metric in ("dice", "negative_dot")
    wrong = (error > tolerance) | ((actual < 0) & (expected >= 0) & (not signed))
    if wrong.any():
        places = np.argwhere(wrong)
        worst = places[error[wrong].argmax()]
        lines = [
            f"  {at}: {actual[at]!r} for {float(expected[at])!r}, error {error[at]:.2g}, "
            f"allowed {np.broadcast_to(tolerance, error.shape)[at]:.2g}"
            for at in (tuple(place.tolist()) for place in [worst, *places[:3], places[-1]])
        ]
        raise AssertionError(
            f"{note}: {len(places)} of {wrong.size} wrong, from {places.min(0)} to "
            f"{places.max(0)}. The worst, first and last:\n" + "\n".join(lines)
        )


def with_estimates(rows, metric, keywords):
    """Adds the V or VI that SciPy estimates when none is given."""
    if metric == "seuclidean" and "V" not in keywords:
        with np.errstate(all="ignore"):
            return {**keywords, "V": np.var(rows.astype(np.longdouble), axis=0, ddof=1)}
    if metric == "mahalanobis" and "VI" not in keywords:
        return {**keywords, "VI": np.linalg.inv(np.atleast_2d(np.cov(rows.T))).T}
    return keywords


@np.errstate(all="ignore")
def reference(A, B, metric, min_shared=0, **keywords):
    """SciPy's `cdist` of float64 arrays, with wider sums wherever its own rounding would show."""
    if min_shared:
        counts = shared_counts(A, B, keywords["missing"]) if "missing" in keywords else A.shape[1]
        return np.where(counts < min_shared, np.nan, reference(A, B, metric, **keywords))
    if "missing" in keywords:
        return reference_with_missing(A, B, metric, **keywords)
    if not keywords.pop("rescale", True) and metric in ("hamming", "russellrao"):
        return reference(A, B, metric, **keywords) * np.sum(keywords.get("w", np.ones(A.shape[1])))
    if metric == "chebyshev" or keywords.get("p") == np.inf:  # SciPy's skips NaN.
        gaps = (abs(a - B)[:, np.greater(keywords.get("w", np.ones(A.shape[1])), 0)] for a in A)
        return np.reshape([row.max(axis=1, initial=0) for row in gaps], (len(A), len(B)))
    if metric == "negative_dot":
        return 0 - (A * keywords.get("w", 1)) @ B.T
    if metric in ANGLES:
        A, B = (unit_rows(X, metric == "correlation", **keywords) for X in (A, B))
        return distance.cdist(A, B, "sqeuclidean").astype(np.float64) / 2
    if metric == "seuclidean":
        metric, keywords = "euclidean", {"w": 1 / np.asarray(keywords["V"], np.longdouble)}
    if A.shape[1] > SCIPY_DRIFTS_BEYOND or (metric in ROOTS and leaves_range(A, B, **keywords)):
        A, B = A.astype(np.longdouble), B.astype(np.longdouble)
    result = distance.cdist(A, B, metric, **keywords).astype(np.float64)
    if metric == "jensenshannon":  # SciPy takes the root of sums that rounding left below zero.
        result[np.isnan(result) & np.outer(np.isfinite(A).all(1), np.isfinite(B).all(1))] = 0
    return result


def leaves_range(A, B, p=2, w=()):
    """Whether a power may leave float64's range, and so needs longdouble's."""
    sizes = abs(np.concatenate([A.ravel(), B.ravel(), w]))
    return p > 8 or np.any((sizes > 1e20) | ((sizes > 0) & (sizes < 1e-20)))


def unit_rows(X, centre, w=None):
    """Rows for which 1 - cos(a, b) is half the squared distance."""
    X = X.astype(np.longdouble)
    w = np.ones(X.shape[1]) if w is None else w
    if centre:
        X -= X[:, [np.argmax(w)]]  # Leaves a constant row at exactly zero.
        X -= np.average(X, axis=1, weights=w)[:, None]
    X *= np.sqrt(w.astype(np.longdouble))
    return X / np.sqrt(np.sum(X * X, axis=1, keepdims=True))


def reference_with_missing(A, B, metric, missing, rescale=True, w=None, p=2):
    w = np.ones(A.shape[1]) if w is None else w
    metric = "chebyshev" if p == np.inf else metric
    power = {"cityblock": 1, "minkowski": p}.get(metric, 2)
    result = np.empty((len(A), len(B)))
    present_in_b = is_present(B, missing)
    if metric in ROOTS and leaves_range(A, B, p, w):
        B = B.astype(np.longdouble)
    for a, row in zip(A, result, strict=True):
        shared = is_present(a, missing) & present_in_b
        weight = np.sum(shared * w, axis=1)
        gaps = np.where(shared, abs(a - B), 0)
        if metric in ANGLES:
            row[:] = shared_angles(a, B, shared * w, metric == "correlation")
        elif metric == "chebyshev":
            greatest = np.max(gaps[:, w > 0], axis=1, initial=0)
            row[:] = np.where(shared.any(axis=1), greatest, np.nan)
        elif metric == "hamming":
            row[:] = np.sum((shared & (a != B)) * w, axis=1) / (weight if rescale else 1)
        else:
            sums = np.sum(gaps**power * w, axis=1) * (w.sum() / weight if rescale else 1)
            row[:] = sums if metric == "sqeuclidean" else sums ** (1 / power)
    return result


def shared_angles(a, B, weights, centre):
    """1 - cos between `a` and each row of B, under that row's own weights."""
    units = []
    for X in (a, B):
        X = deviations(X, weights) if centre else np.where(weights > 0, X, np.longdouble(0))
        units.append(X / np.sqrt(np.sum(weights * X * X, axis=1, keepdims=True)))
    return np.sum(weights * (units[0] - units[1]) ** 2, axis=1) / 2


def deviations(X, weights):
    """From each row's weighted mean: exactly 0 where the weight is, or if the row is constant."""
    X = np.where(weights > 0, X, np.longdouble(0))
    X -= np.take_along_axis(X, weights.argmax(axis=1)[:, None], axis=1)
    X -= np.sum(weights * X, axis=1, keepdims=True) / weights.sum(axis=1, keepdims=True)
    return np.where(weights > 0, X, 0)


def shared_counts(A, B, missing):
    return (is_present(A, missing) @ is_present(B, missing).T.astype(float)).astype(np.int64)


def is_present(X, missing):
    return ~np.isnan(X) if np.isnan(missing) else np.not_equal(X, missing)


def is_narrow(X):
    """Whether the finite values are integers of up to 16 bits."""
    X = X[np.isfinite(X)]
    return bool(np.all((np.rint(X) == X) & (X >= -(2**15)) & (X < 2**16)))


def equal_rows(A, B):
    labels = {}
    a, b = ([labels.setdefault(row.tobytes(), len(labels)) for row in X] for X in (A, B))
    return np.equal.outer(a, b)


def describe(value):
    if isinstance(value, np.ndarray):
        return f"{value.dtype.str}{list(value.shape)} strides {value.strides}"
    return value
