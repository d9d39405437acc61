"""The workloads. Shapes are samples x features; data is on the device unless a row says host."""

from benchmarks.rows import (  # noqa: F401
    cohorts,
    cpu,
    genotypes,
    metrics,
    overheads,
    search,
    series,
    sums,
    thin,
    trees,
)
from benchmarks.rows.registry import ROWS, Scope

__all__ = ["GROUPS", "ROWS", "SUBJECTS", "Scope"]

SUBJECTS = {
    "metrics": "Distances",
    "genotypes": "Genotypes",
    "cohorts": "Relatives and sequences",
    "search": "Search",
    "thin": "Few rows",
    "trees": "Trees",
    "sums": "Sums by group",
    "overheads": "Small calls and transfers",
    "series": "Windows, sums and row switch",
    "cpu": "CPU",
}
NAMED_ONLY = ["beyond-memory", "biobank"]  # They need 20 GB of host memory, and 12 GB of disk.

GROUPS = {
    subject: [name for name in ROWS if ROWS[name].subject == subject and name not in NAMED_ONLY]
    for subject in SUBJECTS
}
GROUPS["gpu"] = [name for subject in SUBJECTS if subject != "cpu" for name in GROUPS[subject]]
# A quick look at every engine and operation on a GPU, to see that a change has slowed none.
GROUPS["standing"] = [
    *["l1-f32", "l2-f32", "l1-f64", "l2-f64", "l2-clustered", "low-dim", "l1-u8", "metrics-f64"],
    *["geno-l1", "geno-l2", "geno-missing", "geno-tall", "geno-tall-host", "knn"],
    *["notebook", "notebook-direct", "notebook-host", "small-call", "big-out-host"],
    *["upload", "download", "window", "window-wide", "sum", "row-switch"],
]
