"""The fastest peer known for a row, where that is one that was timed in a separate run.

benchmarks/times.md has their versions. Each figure is in ms on an H100, for the row's first case.
"""

TIMED_APART = {
    "l2-f32": ("cuVS", 12.1),
    "cosine": ("cuVS", 12.5),
    "chebyshev": ("cuVS", 24),
    "hamming": ("cuVS", 24),
    "canberra": ("cuVS", 217),
    "jensenshannon": ("cuVS", 536),
    "geno-l1": ("cuVS", 776),
    "geno-l2": ("cuVS", 423),
    "geno-correlation": ("cuVS", 558),
    "fasta": ("hammingdist", 6400),
    "knn": ("FlashLib, inexact", 27),
    "knn-100": ("FAISS", 146),
    "knn-1000": ("FAISS", 291),
    "knn-cells": ("FlashLib, inexact", 854),
    "knn-3d": ("jz-tree", 5.1),
    "query-1": ("cuVS", 2.2),
    "query-64": ("cuVS", 3.6),
    "query-10k": ("cuVS", 369),
    "index-1": ("torch on float16, inexact", 0.65),
    "index-64": ("torch on float16, inexact", 1.2),
    "average": ("cuhc", 453),
    "average-100k": ("cuhc", 7130),
    "single": ("cuhc", 402),
    "single-1m": ("cuhc", 15_900),
    "single-cells": ("cuhc", 6200),
    "single-3d": ("cuhc", 2130),
    "ward": ("cuhc", 902),
    "ward-1m": ("cuhc", 24_000),
}
