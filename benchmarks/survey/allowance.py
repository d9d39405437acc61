"""The time that a job would take at the rate of the nearest row's target.

A job's work is its terms, the bytes of its inputs and the bytes of its result. Each is priced by
the row that it bounds, and the dearest sets the allowance.
"""

import math
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from benchmarks import inputs, targets
from benchmarks.cpu_peers import THREADS
from benchmarks.reference import ANGULAR, BOOLEAN
from benchmarks.survey.jobs import Job
from benchmarks.targets import TARGET_MS, pairs
from benchmarks.timing import Timed, median_ms

EUCLIDEAN = ("euclidean", "sqeuclidean", "seuclidean")
# A GPU has no float64 division, logarithm or power in hardware. These are the times of metrics-f64.
SOFTWARE_MS = {"canberra": 11.4, "jensenshannon": 56.8, "minkowski-any": 38.5}
SEARCHED = {
    "knn-sorted": targets.SORTED,
    "knn-cells": targets.CELLS,
    "knn-bits": targets.BITS,
}


class Allowance(NamedTuple):
    ms: float
    row: str


def scaled(row: str, work: float) -> Allowance:
    return Allowance(TARGET_MS[row] * work, row)


def genotype_row(job: Job) -> str | None:
    """The row on genotypes that is nearest to a job on values of 0..2, if any is near."""
    squares = job.metric in EUCLIDEAN
    if not (squares or job.metric in (*BOOLEAN, *ANGULAR, "cityblock", "hamming", "braycurtis")):
        return None
    if job.weights == "fractions" or job.metric == "seuclidean":
        if job.gaps:
            return "geno-weighted-missing"
        return "geno-weighted-l2" if squares else "geno-weighted-l1"
    if job.gaps:
        return "geno-missing"
    if job.metric in ANGULAR:
        return "geno-correlation"
    if job.weights:
        return "geno-mask"
    return "geno-braycurtis" if job.metric == "braycurtis" else "geno-l2" if squares else "geno-l1"


def dense_row(job: Job) -> str:
    """The nearest row with a float32 result."""
    if job.metric == "minkowski":
        return "minkowski-3" if job.p in (3, 4) else "minkowski-any"
    if job.gaps:
        return "l2-nan"
    if job.metric in (*EUCLIDEAN, *ANGULAR) and job.kind in ("clustered", "sorted"):
        return "l2-clustered"
    if job.metric in EUCLIDEAN:
        return "l2-counts" if job.kind in inputs.WHOLE and not job.weights else "l2-f32"
    if job.metric == "cityblock":
        return "l1-weighted" if job.weights else "l1-u8" if job.kind == "bytes" else "l1-f32"
    return "cosine" if job.metric in ANGULAR else job.metric


def for_pairs(job: Job) -> Allowance:
    """For computing the distance of each pair."""
    if job.kind in inputs.ALPHABETS and job.weights != "fractions":
        samples, features = targets.LETTERS if job.kind == "letters" else targets.ALLELES
        return scaled(job.kind, job.terms / (pairs(samples) * features))
    if job.kind in ("genotypes", "binary") and (row := genotype_row(job)):
        samples, features = targets.GENOTYPES
        return scaled(row, job.terms / (pairs(samples) * features))
    row = dense_row(job)
    samples, features = targets.MAHALANOBIS if row == "mahalanobis" else targets.DENSE
    work = job.terms / (pairs(samples) * features)
    # float64 values are not rounded first, so their powers and divisions are in float64 too.
    software = job.dtype == "float64" and row in ("canberra", "minkowski-any")
    if (job.result == "float32" and not software) or row in ("l1-u8", "l2-counts"):
        return scaled(row, work)
    if row in ("l2-f32", "cosine"):
        return scaled("l2-f64", work)
    if row in SOFTWARE_MS:
        samples, features = targets.EVERY_METRIC
        return Allowance(SOFTWARE_MS[row] * job.terms / (pairs(samples) * features), "metrics-f64")
    # Any other row is slower in float64 by as much as cityblock is.
    return scaled("l1-f64", work * TARGET_MS[row] / TARGET_MS["l1-f32"])


def for_search(job: Job) -> Allowance:
    """A search for which there is no row is allowed the time to compute every distance."""
    row = "knn" if job.k <= 30 else "knn-100" if job.k <= 100 else "knn-1000"
    choosing = scaled(row, job.pairs / targets.KNN[0] ** 2)
    if job.weights or job.gaps:
        return max(choosing, for_pairs(job))
    if job.metric in BOOLEAN:
        row = "knn-bits"
    elif job.metric == "cityblock":
        row = "knn-l1"
    elif job.metric in (*EUCLIDEAN, *ANGULAR):
        row = {"sorted": "knn-sorted", "clustered": "knn-cells"}.get(job.kind, "knn")
    else:
        return max(choosing, for_pairs(job))
    samples, features = SEARCHED.get(row, targets.KNN)
    work = job.pairs / samples**2 * (1 if row == "knn-sorted" else job.features / features)
    return max(choosing, scaled(row, work))


def on_gpu(job: Job) -> Allowance:
    tall_bytes = math.prod(targets.TALL)
    allowances = [
        for_search(job) if job.operation == "kneighbors" else for_pairs(job),
        scaled("geno-tall-host" if job.host else "geno-tall", job.input_bytes / tall_bytes),
        scaled("low-dim", job.result_bytes / (4 * pairs(targets.LOW_DIM[0]))),
        scaled("notebook-host" if job.host else "notebook", 1),
    ]
    if job.host:
        work = job.result_bytes / (4 * pairs(targets.BIG_OUT[0]))
        allowances.append(scaled("big-out-host", work))
    return max(allowances)


@cache
def peer_ms(task: str, dtype: str = "float64") -> float:
    """A peer's time on this machine for each term of a metric or product, or each byte copied."""
    A, B = np.split(inputs.draw("uniform", (2000, 256), dtype), 2)
    run: Timed
    if task == "copy":
        source = np.ones(2**23)
        run, count = source.copy, source.nbytes
    elif task == "product":
        run, count = partial(np.matmul, A, B.T), len(A) * B.size
    else:
        A, B = (np.rint(X[:100]) if task in BOOLEAN else X[:100] for X in (A, B))
        run, count = partial(cdist, A, B, task), len(A) * B.size
        if task == "minkowski":
            run = partial(run, p=1.7)
    with threadpool_limits(THREADS):
        return median_ms(run, on_gpu=False, seconds=0.03) / count


def on_cpu(job: Job) -> Allowance:
    """The CPU's targets are speed-ups, so the peers are timed first, once and on small inputs."""
    if job.metric == "cityblock" and not (job.weights or job.gaps):
        rate = peer_ms("cityblock") / targets.CITYBLOCK_OVER_SCIPY[job.result]
        row = f"cpu-l1-f{job.result[-2:]}"
    elif job.metric in (*EUCLIDEAN, *ANGULAR) and not job.gaps:
        rate = peer_ms("product", job.result) / targets.OVER_PRODUCT
        row = "cpu-cosine" if job.metric in ANGULAR else f"cpu-l2-f{job.result[-2:]}"
    else:
        # SciPy's mahalanobis takes a matrix product for each pair, which is no yardstick.
        metric = "euclidean" if job.metric == "mahalanobis" else job.metric
        rate, row = peer_ms(metric) / targets.over_scipy(metric), "cpu-metrics"
    moving = peer_ms("copy") * (job.input_bytes + job.result_bytes)
    return max(Allowance(rate * job.terms, row), Allowance(moving, "cpu-row-switch"))
