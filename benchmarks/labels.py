"""What the manual and the README's chart call each row, for a reader who does not know its name.

`{case}` stands for a case's own description, and `{metric}` for its metric. The text above each of
the manual's tables gives the shape that its labels leave out.
"""

import re

from benchmarks.timing import Measurement

IN_MANUAL = {
    "l1-f32": "cityblock",
    "l1-weighted": "cityblock with weights",
    "chebyshev": "chebyshev",
    "hamming": "hamming",
    "canberra": "canberra",
    "minkowski-3": "minkowski, p = 3",
    "minkowski-any": "minkowski, p = 1.7",
    "cosine": "cosine",
    "l2-f32": "sqeuclidean",
    "l1-f64": "cityblock, float64",
    "l2-f64": "sqeuclidean, float64",
    "braycurtis": "braycurtis",
    "jensenshannon": "jensenshannon",
    "l2-nan": "euclidean, skipping 5% NaN",
    "l2-counts": "sqeuclidean of whole numbers up to 5,000",
    "l2-clustered": "sqeuclidean of ten tight clusters",
    "l1-u8": "cityblock, uint8",
    "mahalanobis": "mahalanobis, 16,384 x 256",
    "low-dim": "euclidean, 32,768 x 3",
    "metrics-f64": "{metric}",
    "geno-l1": "cityblock",
    "geno-l2": "sqeuclidean",
    "geno-correlation": "correlation",
    "geno-braycurtis": "braycurtis",
    "geno-mask": "cityblock with weights of 0 and 1",
    "geno-weighted-l2": "sqeuclidean with other weights",
    "geno-weighted-l1": "cityblock with other weights",
    "geno-missing": "cityblock, 2% missing",
    "geno-weighted-missing": "sqeuclidean with other weights, 2% missing",
    "letters": "hamming, 20,000 x 30,000 letters ACGT, with N missing",
    "alleles": "hamming, 20,000 x 3,000 int32 of 3,000 alleles, 2% missing",
    "geno-tall": "cityblock, 1,000 x 4,000,000",
    "geno-tall-host": "cityblock, 1,000 x 4,000,000, NumPy in and out",
    "bed-tall": "cityblock, a .bed of 1,000 x 4,000,000",
    "bed-relatives": "relatives in a .bed of 100,000 x 100,000",
    "relatives": "`relatives` with their counts, in a .bed of 100,000 x 100,000",
    "biobank": "`relatives` with their counts, in a .bed of 488,376 x 93,511",
    "fasta": "SNP distances, a FASTA file of 30,000 x 30,000",
    "zarr": "cityblock, a VCF Zarr store of 1,000 x 4,000,000",
    "knn": "k = 10",
    "knn-100": "k = 100",
    "knn-1000": "k = 1,000",
    "knn-groups": "outside a row's own cluster, of two, k = 10",
    "knn-l1": "cityblock, k = 10",
    "knn-ecg": "windows of an electrocardiogram, k = 10",
    "knn-sorted": "100,000 x 16 in sorted order, k = 30",
    "knn-3d": "1,000,000 x 3, k = 10",
    "knn-ecg-long": "500,000 windows of an electrocardiogram, k = 10",
    "knn-cells": "500,000 x 50 in clusters, k = 15",
    "knn-bits": "jaccard, 200,000 x 2,048 bool, k = 10",
    "radius": "`radius_neighbors` with about 30 neighbours each",
    "index-1": "one NumPy query in an `Index` of 1,000,000 x 768",
    "index-64": "64 NumPy queries in that `Index`",
    "index-bits": "one query by jaccard in an `Index` of 2,000,000 x 2,048 `bits`",
    "query-1": "one query in 1,000,000 x 768",
    "query-64": "64 queries in 1,000,000 x 768",
    "query-10k": "10,000 queries in 1,000,000 x 768",
    "dot-10k": "10,000 queries in 1,000,000 x 768 of unequal norms",
    "few-rows": "`pdist` of 16 x 10,000,000 ({case})",
    "few-rows-100": "`pdist` of 100 x 2,000,000 ({case})",
    "tall-8": "{case}",
    "tall-64": "{case}",
    "assign-8": "the nearest of 8 rows for 4,000,000 x 64 queries ({case})",
    "assign-256": "the nearest of 256 rows for 4,000,000 x 64 queries ({case})",
    "long-weighted": "sqeuclidean of 231 x 584,310 genotypes, with weights and 3% missing",
    "thin-gaps": "2 nearest by cosine, 62 queries in 1,745,549 x 137 genotypes with gaps",
    "average": "{case} linkage of 20,000 x 128",
    "average-100k": "{case} linkage of 100,000 x 128",
    "sums": "{case} of 300,000 x 50",
    "notebook": "`pdist` of 2,000 x 2,000 values 0..3 ({case})",
    "notebook-host": "`pdist` of 2,000 x 2,000 values 0..3, NumPy in and out ({case})",
    "small-call": "{case}",
    "torch-sum": "{case}",
    "torch-cdist": "{case}",
    "big-out-host": "`pdist` of 32,768 x 16, giving 2.1 GB in NumPy",
    "upload": "`to_device` of 1 GiB",
    "download": "`copy_to_host` of 1 GiB",
    "window": "`window_sqdiff` of 100,000,000 float64 {case}",
    "window-wide": "`window_sqdiff` of 100,000,000 float64 {case}",
    "sum": "{case}",
    "narrow-sum": "{case}",
    "row-switch": "`row_switch` of 262,144 x 1,024 float32",
    "cpu-l1-f32": "`pdist`, cityblock, 2,000 x 2,000 float32",
    "cpu-l1-f64": "`pdist`, cityblock, 2,000 x 2,000 float64",
    "cpu-l2-f32": "`cdist`, euclidean, 4,000 by 4,000 x 1,024 float32",
    "cpu-l2-f64": "`cdist`, euclidean, 4,000 by 4,000 x 1,024 float64",
    "cpu-cosine": "{case}",
    "cpu-l2-u8": "`cdist`, euclidean, 4,000 by 4,000 x 1,024 uint8",
    "cpu-knn": "10 nearest in 20,000 x 128 float32",
    "cpu-knn-wide": "10 nearest in 8,000 x 768 float32",
    "cpu-knn-3d": "10 nearest in 200,000 x 3 float64",
    "cpu-knn-bits": "10 nearest by hamming in 10,000 x 2,048 bool",
    "cpu-index": "one cosine query in an `Index` of 120,000 x 384",
    "cpu-index-bits": "one hamming query in an `Index` of 200,000 x 2,048 `bits`",
    "cpu-assign": "the nearest of 20 rows for 200,000 x 50 float32 queries",
    "cpu-average": "average linkage of 10,000 x 50",
    "cpu-silhouette": "{case} of 20,000 x 50",
    "cpu-bed": "`pdist`, cityblock, a .bed of 2,504 x 100,000",
    "cpu-king": "`pdist`, king, a .bed of 2,504 x 100,000",
    "cpu-fasta": "SNP distances, a FASTA file of 2,000 x 30,000",
    "cpu-notebook": "`pdist` of 2,000 x 2,000 values 0..3 ({case})",
    "cpu-metrics": "{metric}",
    "cpu-window": "`window_sqdiff` of 10,000,000 float64, width 100",
    "cpu-sum": "sum of 10,000,000 float64",
    "cpu-row-switch": "`row_switch` of 10,000 x 1,000 float32",
    "cpu-tiny": "`pdist`, euclidean, 10 x 3 float64",
    "cpu-losses": "{case}",
}

# The README has no text above its table to give the shape.
IN_README = {"cpu-metrics": "`pdist`, {metric}, 1,000 x 256 float64"}

# The chart has these rows, and any other in which a peer is faster.
IN_CHART = {
    "geno-correlation": "correlation, 8,192 x 131,072 genotypes",
    "knn": "10 nearest in 100,000 x 128",
    "query-1": "one query in 1,000,000 x 768",
    "l1-f32": "cityblock, 16,384 x 1,024",
    "l2-f32": "sqeuclidean, 16,384 x 1,024",
    "l2-f64": "sqeuclidean, 16,384 x 1,024 float64",
    "notebook": "pdist of 2,000 x 2,000 values 0..3",
    "notebook-host": "that pdist, NumPy in and out",
    "torch-cdist": "a small cdist, 512 by 500 x 64",
}


def label(labels: dict[str, str], case: Measurement) -> str:
    """A row without a label of this kind takes the manual's, or else its name."""
    text = labels.get(case.row) or IN_MANUAL.get(case.row, f"{case.row}: {{case}}")
    described = case.variant.replace(", by sample", "").replace("by feature", "F order")
    if re.search(r"\d by \d", described):
        described = f"`cdist`, {described}"
    return text.format(case=described, metric=case.variant.partition(",")[0])
