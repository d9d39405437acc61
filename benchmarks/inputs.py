"""Seeded inputs, made on every core because some run to tens of gigabytes."""

import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
CHUNK = 2**22


def filled(
    shape: tuple[int, ...], dtype: str, fill: Callable[[np.random.Generator, Array], object]
) -> Array:
    flat = np.empty(math.prod(shape), dtype)
    with ThreadPoolExecutor() as pool:
        starts = range(0, flat.size, CHUNK)
        list(pool.map(lambda at: fill(np.random.default_rng(at), flat[at : at + CHUNK]), starts))
    return flat.reshape(shape)


@lru_cache(maxsize=2)
def normal(shape: tuple[int, ...], dtype: str) -> Array:
    return filled(shape, dtype, lambda rng, part: rng.standard_normal(dtype=part.dtype, out=part))


@lru_cache(maxsize=2)
def whole(shape: tuple[int, ...], top: int, dtype: str, missing: float = 0) -> Array:
    """Values of 0..top, with a share coded -1. Chunks are random stretches of one random pool."""
    rng = np.random.default_rng(top)
    pool = rng.integers(0, top + 1, 2 * min(CHUNK, math.prod(shape)), np.uint8).astype(dtype)
    if missing:
        pool[rng.random(pool.size) < missing] = -1
    return filled(
        shape,
        dtype,
        lambda rng, part: np.copyto(part, pool[rng.integers(part.size) :][: part.size]),
    )


def clustered(shape: tuple[int, ...], dtype: str) -> Array:
    """Ten shuffled clusters whose spread is a thousandth of the distance between them."""
    rng = np.random.default_rng(10)
    centres = rng.standard_normal((10, shape[1])).astype(dtype)
    points: Array = centres[rng.integers(0, 10, shape[0])] + 1e-3 * normal(shape, dtype)
    return points
