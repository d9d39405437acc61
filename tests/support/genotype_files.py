"""Genotypes for tests, and the files that hold them."""

from pathlib import Path

import numpy as np


def cohort(rng, samples, variants, gaps=0.05):
    """Samples x variants, with -1 for a gap."""
    counts = rng.binomial(2, rng.uniform(0.1, 0.9, variants), (samples, variants)).astype(np.int8)
    counts[rng.random(counts.shape) < gaps] = -1
    return counts


def write_bed(prefix, counts, ids=None, by_variant=True):
    """Returns the path of the .bed."""
    samples, variants = counts.shape
    codes = np.array([3, 2, 0, 1], np.uint8)[counts.T if by_variant else counts]
    bits = np.stack([codes & 1, codes >> 1], axis=-1).reshape(len(codes), 2 * codes.shape[1])
    lines = np.packbits(bits, axis=1, bitorder="little")
    Path(f"{prefix}.bed").write_bytes(bytes([0x6C, 0x1B, by_variant]) + lines.tobytes())
    ids = [f"s{i}" for i in range(samples)] if ids is None else ids
    Path(f"{prefix}.fam").write_text("".join(f"f {name} 0 0 0 -9\n" for name in ids), "utf-8")
    Path(f"{prefix}.bim").write_text(
        "".join(f"1\tv{k}\t0\t{k + 1}\tA\tC\n" for k in range(variants))
    )
    return Path(f"{prefix}.bed")


def calls_of(counts):
    """Variants x samples x 2."""
    return np.array([[0, 0], [0, 1], [1, 1], [-1, -1]], np.int8)[counts.T]


def write_vcz(path, counts, chunks=(100, 7, 2)):
    import zarr

    group = zarr.open_group(path, mode="w")
    group.create_array("call_genotype", data=calls_of(counts), chunks=chunks)
    ids = group.create_array("sample_id", shape=counts.shape[:1], dtype=str)
    ids[:] = [f"s{i}" for i in range(len(counts))]
    return path


def king(A, B):
    """From the definition, where negative values are missing."""
    A, B = A.astype(float), B.astype(float)
    has_a, has_b = (A >= 0).astype(float), (B >= 0).astype(float)
    A, B = A * has_a, B * has_b
    squares = A**2 @ has_b.T + has_a @ (B**2).T - 2 * A @ B.T
    fewer = np.minimum((A == 1) @ has_b.T, has_a @ (B == 1).T)
    return squares / (4 * np.where(fewer > 0, fewer, np.nan))
