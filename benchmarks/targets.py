"""The rows' targets, and the shapes that the survey scales them from."""

# Samples x features.
DENSE = 16_384, 1024
MAHALANOBIS = 16_384, 256
EVERY_METRIC = 8192, 256
LOW_DIM = 32_768, 3
BIG_OUT = 32_768, 16
GENOTYPES = 8192, 131_072
TALL = 1000, 4_000_000
LETTERS = 20_000, 30_000
ALLELES = 20_000, 3000
BIOBANK = 100_000, 100_000
KNN = 100_000, 128
SORTED = 100_000, 16
CELLS = 500_000, 50
POINTS = 1_000_000, 3
WINDOWS = 500_000, 128
BITS = 200_000, 2048
FINGERPRINTS = 2_000_000, 2048
CORPUS = 1_000_000, 768

# Milliseconds on an H100.
TARGET_MS = {
    "l1-f32": 11.5,
    "l1-f64": 23,
    "l1-u8": 3.2,
    "l1-weighted": 11.5,
    "l2-f32": 1.6,
    "l2-f64": 7,
    "l2-counts": 2.5,
    "l2-clustered": 7,
    "l2-nan": 20,
    "low-dim": 1.2,
    "cosine": 2.2,
    "chebyshev": 11.5,
    "hamming": 11.5,
    "braycurtis": 11.5,
    "canberra": 55,
    "minkowski-3": 20,
    "minkowski-any": 110,
    "jensenshannon": 110,
    "mahalanobis": 8,
    "geno-l1": 2.3,
    "geno-l2": 3.2,
    "geno-missing": 5.5,
    "geno-tall": 3,
    "geno-tall-host": 80,
    "bed-tall": 45,
    "bed-relatives": 1200,
    "relatives": 1300,
    "biobank": 16_000,
    "fasta": 1200,
    "geno-correlation": 6,
    "geno-braycurtis": 4,
    "geno-mask": 4,
    "geno-weighted-l2": 60,
    "geno-weighted-l1": 120,
    "geno-weighted-missing": 250,
    "letters": 14,
    "alleles": 70,
    "knn": 6,
    "knn-groups": 8,
    "knn-100": 20,
    "knn-1000": 80,
    "knn-ecg": 15,
    "knn-sorted": 40,
    "knn-3d": 15,
    "knn-cells": 35,
    "knn-ecg-long": 60,
    "knn-l1": 60,
    "knn-bits": 60,
    "knn-gaps": 45,
    "knn-chebyshev": 65,
    "knn-genotypes": 90,
    "radius": 10,
    "index-1": 0.7,
    "index-64": 1,
    "index-bits": 0.4,
    "query-1": 1.4,
    "query-64": 3,
    "query-10k": 40,
    "dot-10k": 40,
    "few-rows": 0.8,
    "few-rows-100": 1.6,
    "tall-8": 0.8,
    "tall-64": 2,
    "assign-8": 1.2,
    "assign-256": 4,
    "long-weighted": 3,
    "thin-gaps": 1.5,
    "sums": 300,
    "average": 300,
    "average-100k": 2300,
    "single": 50,
    "single-1m": 1000,
    "single-cells": 500,
    "single-3d": 400,
    "ward": 200,
    "ward-1m": 3000,
    "notebook": 0.15,
    "notebook-direct": 0.6,
    "notebook-host": 2,
    "big-out-host": 170,
    "small-call": 0.025,
    "upload": 42.9,
    "download": 71.6,
    "window": 1.15,
    "window-wide": 2.5,
    "sum": 0.31,
    "row-switch": 0.85,
}


def pairs(samples: int) -> int:
    return samples * (samples - 1) // 2


def over_scipy(metric: str) -> float:
    """The speed-up that the CPU should reach on any metric. Powers and logarithms gain less."""
    return 1.5 if metric in ("jensenshannon", "minkowski") else 3


# The CPU's speed-ups on two threads: cityblock's over SciPy, and that of the metrics that are
# products over NumPy's `A @ B.T`.
CITYBLOCK_OVER_SCIPY = {"float32": 18, "float64": 9}
OVER_PRODUCT = 0.85
