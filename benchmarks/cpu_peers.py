"""Other libraries' best ways to do the same work on the CPU, on two threads if they can use them.

As in peers.py, each function returns the call to be timed, or raises ImportError.
"""

import shutil
import subprocess
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
from scipy.cluster import hierarchy
from scipy.spatial import KDTree, distance
from threadpoolctl import threadpool_limits

from benchmarks.inputs import Array
from benchmarks.timing import Timed

THREADS = 2


def limited(module: str) -> Any:
    """Imports a module, and holds every BLAS and OpenMP loaded so far to THREADS."""
    imported = import_module(module)
    threadpool_limits(THREADS)
    return imported


def scipy_cdist(XA: Array, XB: Array, metric: str) -> Timed:
    return partial(distance.cdist, XA, XB, metric)


def scipy_pdist(X: Array, metric: str, **options: Any) -> Timed:
    """On a contiguous float64 copy, which is SciPy's fastest case."""
    return partial(distance.pdist, np.ascontiguousarray(X, "float64"), metric, **options)


def numpy_product(XA: Array, XB: Array) -> Timed:
    """Only the product from which distances could be made, in float32 for whole numbers."""
    A, B = (X if X.dtype.kind == "f" else X.astype(np.float32) for X in (XA, XB))
    return partial(limited("numpy").matmul, A, B.T)


def sklearn_cdist(XA: Array, XB: Array, metric: str) -> Timed:
    """Norms and a matrix product, with no guard against cancellation."""
    pairwise = limited("sklearn.metrics.pairwise")
    if metric == "cosine":
        return partial(pairwise.cosine_distances, XA, XB)
    return partial(pairwise.euclidean_distances, XA, XB, squared=metric == "sqeuclidean")


def scipy_kneighbors(X: Array, k: int) -> Timed:
    """Builds a k-d tree, and asks it for one more than k, since each row finds itself."""
    return lambda: KDTree(X).query(X, k + 1, workers=THREADS)


def sklearn_kneighbors(X: Array, k: int) -> Timed:
    search = limited("sklearn.neighbors").NearestNeighbors(n_neighbors=k, algorithm="brute")
    return lambda: search.fit(X).kneighbors()


def sklearn_assign(X: Array, queries: Array) -> Timed:
    """`KMeans.predict` with the rows as its centres. It is unguarded, and gives no distances."""
    kmeans = limited("sklearn.cluster").KMeans(len(X), init=X, max_iter=1)
    return partial(kmeans.fit(X).predict, queries)


def sklearn_silhouettes(X: Array, groups: Array) -> Timed:
    return partial(limited("sklearn.metrics").silhouette_samples, X, groups)


def faiss_kneighbors(X: Array, k: int) -> Timed:
    """One more than k, since each row finds itself. Bits are packed beforehand."""
    faiss = limited("faiss")
    if X.dtype != np.bool_:
        return partial(faiss.knn, X, X, k + 1)
    packed, index = np.packbits(X, axis=1), faiss.IndexBinaryFlat(-(-X.shape[1] // 8) * 8)
    index.add(packed)
    return partial(index.search, packed, k + 1)


def faiss_index(X: Array, queries: Array, k: int) -> Timed:
    """A flat index that was filled beforehand: with packed bits, or with rows of unit length."""
    faiss = limited("faiss")
    if X.dtype == np.bool_:
        X, queries = np.packbits(X, axis=1), np.packbits(queries, axis=1)
        index = faiss.IndexBinaryFlat(8 * X.shape[1])
    else:
        X, index = X / np.linalg.norm(X, axis=1, keepdims=True), faiss.IndexFlatIP(X.shape[1])
    index.add(X)
    return partial(index.search, queries, k)


def scipy_linkage(X: Array, method: str) -> Timed:
    return partial(hierarchy.linkage, X.astype(np.float64), method)


def fastcluster_linkage(X: Array, method: str) -> Timed:
    return partial(import_module("fastcluster").linkage, X.astype(np.float64), method)


def fastcluster_vectors(X: Array, method: str) -> Timed:
    return partial(import_module("fastcluster").linkage_vector, X.astype(np.float64), method)


def hammingdist(fasta: Path, use_gpu: bool = False) -> Timed:
    """Reads the file, and gives 16-bit counts."""
    return partial(limited("hammingdist").from_fasta_large, str(fasta), use_gpu=use_gpu)


def plink(name: str, bed: Path, options: str) -> Timed:
    """The whole command, which reads a .bed in the page cache and writes a file beside it."""
    program = shutil.which(name)
    if program is None:
        raise ImportError(f"{name} is not on the PATH")
    command = [program, *f"--bfile {bed.stem} {options} --threads {THREADS} --memory 2048".split()]
    return partial(subprocess.run, command, cwd=bed.parent, check=True, capture_output=True)
