"""pdist, cdist and kneighbors."""

from collections.abc import Callable
from typing import Any, SupportsIndex

from numpy.typing import DTypeLike

from gpukern import _native
from gpukern._config import HOST
from gpukern._distance.problem import Problem, check_k, searched
from gpukern._distance.result import (
    CONDENSED,
    INT64,
    RECTANGLE,
    SQUAREFORM,
    allocate,
    check_out,
    is_writable_in_place,
    result_dtype,
    working_dtype,
)
from gpukern._inputs.groups import to_codes
from gpukern._inputs.scalars import integer
from gpukern._runtime.call import Progress
from gpukern._runtime.device_array import device_of


def pdist(
    X: Any,
    metric: str | Callable[..., Any] = "euclidean",
    *,
    out: Any = None,
    square: bool = False,
    return_counts: bool = False,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    progress: Progress = None,
    device: str | None = None,
    stream: Any = None,
    **keywords: Any,
) -> Any:
    """The distance between each pair of rows of `X`, as `scipy.spatial.distance.pdist` gives it.

    Parameters
    ----------
    X : array of shape (n, features)
        Anything NumPy converts, a GPU array, or what `bits` returns. Genotypes, alignments, SciPy's
        sparse matrices, and Zarr or HDF5 arrays are read in blocks.
    metric : str or callable
        One of SciPy's 19 names or their aliases, "negative_dot", "king", or a function of two rows.
        "nan_euclidean" is euclidean with `missing=nan`.
    out : array, optional
        Filled and returned. Floating, C-contiguous and of the result's shape; on any device.
    square : bool
        Return the n x n matrix instead of its condensed upper triangle.
    return_counts : bool
        Also return how many features each pair shares, as int64.
    columns : bool
        Compare the columns of `X` instead. No copy is made.
    dtype : floating dtype, optional
        The result's type, and so its accuracy. By default that of `out`; else float32 for
        float32, float16 or bfloat16 data on a device; else float64.
    missing : number or NaN, optional
        The code for a missing value. With it, or with a masked array, each pair uses only the
        features that both rows have. For cityblock, sqeuclidean, euclidean, minkowski,
        chebyshev, hamming, cosine, correlation and king.
    rescale : bool
        With missing values, scale each sum up to all the features before any root. If False,
        hamming and russellrao are counts instead of shares, with or without missing values.
    min_shared : int, default 0
        A pair that shares fewer features is NaN. A callable metric receives this keyword instead.
    progress : bool or callable, optional
        Force the progress bar on or off, or receive (done, total).
    device : {"cpu", "cuda", "cuda:N"}, optional
        Where to run. By default device arrays run where they are, and host arrays wherever is
        faster.
    stream : optional
        A CUDA stream from gpukern, numba, CuPy or PyTorch, or its handle.
    **keywords
        The metric's own: `p`, `w`, `V` or `VI`, or anything for a callable.

    Returns
    -------
    distances : array of shape (n * (n - 1) / 2,) or (n, n)
        A NumPy array for host input, and the input's own kind for device input.
    counts : array, if `return_counts`

    Examples
    --------
    >>> import gpukern
    >>> gpukern.pdist([[0, 0], [3, 4], [6, 8]])
    array([ 5., 10.,  5.])
    >>> gpukern.pdist([[1, -1, 0, 2], [0, 2, 2, 2]], "cityblock", missing=-1)
    array([4.])
    """
    arrays = {"X": X}
    problem = Problem(arrays, metric, keywords, columns, missing, rescale, progress, device, stream)
    n = problem.rows[0]
    if square:
        return _pairwise(problem, SQUAREFORM, (max(n, 1),) * 2, out, dtype, return_counts)
    return _pairwise(problem, CONDENSED, (n * (n - 1) // 2,), out, dtype, return_counts)


def cdist(
    XA: Any,
    XB: Any,
    metric: str | Callable[..., Any] = "euclidean",
    *,
    out: Any = None,
    return_counts: bool = False,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    progress: Progress = None,
    device: str | None = None,
    stream: Any = None,
    **keywords: Any,
) -> Any:
    """The distance from each row of `XA` to each row of `XB`, as SciPy's `cdist` gives it.

    The other arguments are those of `pdist`. If the two inputs hold equal values, the result is
    symmetric to the bit, and takes half the time.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.cdist([[0, 0]], [[3, 4], [1, 1]], "cityblock")
    array([[7., 2.]])
    """
    arrays = {"XA": XA, "XB": XB}
    problem = Problem(arrays, metric, keywords, columns, missing, rescale, progress, device, stream)
    return _pairwise(problem, RECTANGLE, problem.rows, out, dtype, return_counts)


def kneighbors(
    X: Any,
    k: SupportsIndex,
    metric: str | Callable[..., Any] = "euclidean",
    *,
    queries: Any = None,
    groups: Any = None,
    columns: bool = False,
    dtype: DTypeLike | None = None,
    missing: float | None = None,
    rescale: bool = True,
    progress: Progress = None,
    device: str | None = None,
    stream: Any = None,
    **keywords: Any,
) -> tuple[Any, Any]:
    """The `k` rows of `X` nearest to each query, found exactly, without holding all distances.

    Without `queries`, each row of `X` is a query, and is not its own neighbour. `groups` has
    a label for each row, and rows with the same label are never neighbours; with `queries` it is a
    pair, their labels and then those of `X`. The other arguments are those of `pdist`.

    Returns
    -------
    distances, indices : arrays of shape (queries, k)
        Nearest first, ties to the lower index, NaN last. The indices are int64.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.kneighbors([[0], [1], [5]], 1)[1].ravel()
    array([1, 0, 1])
    """
    k = integer(k, "k")
    arrays = searched(X, queries)
    problem = Problem(arrays, metric, keywords, columns, missing, rescale, progress, device, stream)
    codes = to_codes(groups, arrays, problem.rows, columns)
    check_k(k, problem.rows[-1] - (queries is None), codes)
    shape = (problem.rows[0], k)
    call = problem.call
    wanted = result_dtype(call, problem.matrices, dtype)
    advice = "ask for fewer neighbours, or pass the queries in batches"
    working = working_dtype(wanted)
    dtypes = [wanted, INT64, None if wanted == working else working]
    distances, indices, scratch = allocate(call, shape, dtypes, advice)
    problem.neighbours(distances if scratch is None else scratch, indices, codes)
    if scratch is not None:
        call.run_quietly(_native.copy, distances, scratch)
    return call.deliver(distances), call.deliver(indices)


def _pairwise(
    problem: Problem,
    layout: int,
    shape: tuple[int, ...],
    out: Any,
    dtype: DTypeLike | None,
    return_counts: bool,
) -> Any:
    call, advice = problem.call, problem.advice()
    result = None if out is None else call.write(out)
    wanted = result_dtype(call, problem.matrices, dtype, result)
    working = working_dtype(wanted)
    direct = wanted == working
    if result is not None:
        check_out(result, shape)
        direct = result.dtype == working and is_writable_in_place(result, problem.matrices)
        if return_counts and call.on_gpu != (device_of(result) != HOST):
            direct = False  # Kernels write the distances and the counts to one device.
    dtypes = [wanted if out is None else None, INT64 if return_counts else None]
    made, counts, scratch = allocate(call, shape, [*dtypes, None if direct else working], advice)
    result = made if result is None else result
    problem.pairwise(layout, result if direct else scratch, counts)
    if not direct:
        call.run_quietly(_native.copy, result, scratch)
    distances = call.deliver(result) if out is None else out
    return distances if counts is None else (distances, call.deliver(counts))
