"""Pairs of relatives, and the samples that remain when each pair loses one."""

from collections.abc import Sized
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern import _config, _native
from gpukern._distance.matrix import to_matrix
from gpukern._distance.radius import radius_neighbors
from gpukern._genotypes import GAP, Genotypes, align
from gpukern._inputs.scalars import real
from gpukern._runtime.call import Call, Progress
from gpukern._runtime.device_array import as_numpy

Numbers = NDArray[np.int64]

_COUNTS = "shared", "hethet", "ibs0"
_PAIR = np.dtype(
    [*((name, np.int64) for name in ("first", "second", *_COUNTS)), ("kinship", float)]
)
_ROUNDING = 2.0**-44  # Keeps a pair that is exactly at the threshold within the radius.
_WORD_CALLS = 32  # GK_WORD_CALLS
_BLOCK_CALLS = 1 << 26


def relatives(
    G: Any,
    kinship: float = 0.0442,
    *,
    others: Any = None,
    columns: bool = False,
    missing: float | None = None,
    min_shared: int = 0,
    progress: Progress = None,
    device: str | None = None,
    stream: Any = None,
) -> NDArray[np.void]:
    """Each pair of samples whose KING kinship is at least `kinship`, without holding the others.

    `G` is what `genotypes` returns, or any matrix of allele counts. With `others`, a second cohort,
    a pair is one sample of each. The other arguments are those of `pdist`.

    Returns
    -------
    pairs : structured NumPy array, sorted by `first` and `second`
        Those are indices: `second` is the later sample, or that of `others`. `shared` counts the
        variants called in both, `hethet` those at which both are heterozygous, and `ibs0` those at
        which they are opposite homozygotes. The last field is `kinship`.

    Examples
    --------
    >>> import gpukern
    >>> gpukern.relatives([[0, 1, 1, 2], [2, 1, 0, 0], [0, 1, 1, 1]]).tolist()
    [(0, 2, 4, 2, 0, 0.375)]
    """
    if not (kinship := real(kinship, "kinship")) <= 0.5:
        raise ValueError(f"kinship is at most 0.5, which duplicates have, and cannot be {kinship}")
    cohorts = align({"G": G} if others is None else {"G": G, "others": others}, "king", columns)
    A, B = cohorts["G"], cohorts.get("others", cohorts["G"])
    found = radius_neighbors(
        B,
        0.5 - kinship + _ROUNDING,
        "king",
        queries=None if others is None else A,
        columns=columns,
        dtype=np.float64,
        missing=missing,
        min_shared=min_shared,
        progress=progress,
        device=device,
        stream=stream,
    )
    king, second, starts = (as_numpy(x, "a result") for x in found)
    first = np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    once = np.flatnonzero((first < second) | (others is not None))
    once = once[np.lexsort((second[once], first[once]))]
    pairs = np.empty(len(once), _PAIR)
    pairs["first"], pairs["second"], pairs["kinship"] = first[once], second[once], 0.5 - king[once]
    if len(pairs):
        places = np.column_stack([pairs["first"], pairs["second"]])
        sides = [(A, places)] if others is None else [(A, places[:, :1]), (B, places[:, 1:])]
        calls = [_Calls(X, some, columns, missing, stream) for X, some in sides]
        pairs["shared"], pairs["hethet"], pairs["ibs0"] = _count(calls).T
    return pairs


class _Calls:
    """The calls of the samples at some `places` in a cohort. Each sample gets one of the `rows`."""

    def __init__(self, X: Any, places: Numbers, columns: bool, missing: Any, stream: Any) -> None:
        self._samples = np.unique(places)
        self.rows = np.searchsorted(self._samples, places)
        if isinstance(X, Genotypes):
            missing = GAP
            if not columns:
                X, self._samples = X._take(self._samples, None), np.arange(len(self._samples))
        self._matrix = to_matrix(Call((X,), None, stream), X, "G", columns, missing)
        self._missing, self._stream, self.shape = missing, stream, self._matrix.values.shape

    def words(self, start: int, stop: int) -> NDArray[np.uint64]:
        """Rows x words of calls, at those variants."""
        bed = self._matrix.bed
        exchanged = np.zeros(stop - start, bool)
        if bed and not bed.transposed:
            variants = _selected(bed.variants, np.arange(start, stop))
            files = np.searchsorted(bed.starts, variants, "right") - 1
            lines = (
                bed.addresses[files].view("i8") + (variants - bed.starts[files]) * bed.line_bytes
            )
            exchanged = exchanged if bed.exchanged is None else bed.exchanged[start:stop]
            calls = lines, exchanged, _selected(bed.samples, self._samples), True
        else:
            counts = np.ascontiguousarray(self._read(start, stop).T, np.int8)
            lines = counts.ctypes.data + counts.shape[1] * np.arange(len(counts))
            calls = lines, exchanged, np.arange(counts.shape[1]), False
        words = np.empty((len(self._samples), -(-len(lines) // _WORD_CALLS)), np.uint64)
        _native.gather_calls(_config.options.threads, *calls, words)
        return words

    def _read(self, start: int, stop: int) -> NDArray[Any]:
        block = self._matrix.block(slice(None), slice(start, stop), self._stream)
        rows = slice(None) if len(self._samples) == len(block) else self._samples
        values, mask = block[rows], self._matrix.mask
        if values.dtype == np.int8 and self._missing == GAP and mask is None:
            return values
        # The search has refused any value that is neither a count nor missing.
        called = np.isin(values, [count for count in range(3) if count != self._missing])
        called &= True if mask is None else ~mask[rows, start:stop]
        return np.where(called, values, np.int8(GAP))


def _selected(selector: int | Numbers, places: Numbers) -> Numbers:
    return places + selector if isinstance(selector, int) else selector[places]


def _count(sides: list[_Calls]) -> Numbers:
    """The three counts of each pair, from one pass over the variants."""
    rows, variants = np.hstack([side.rows for side in sides]), sides[0].shape[1]
    calls = min(_config.options.memory_limit // 32 or _BLOCK_CALLS, _BLOCK_CALLS)
    step = calls // max(_WORD_CALLS, *(side.shape[0] for side in sides)) + 1
    counts = np.zeros((len(rows), len(_COUNTS)), np.int64)
    for start in range(0, variants, step):
        words = [side.words(start, min(start + step, variants)) for side in sides]
        _native.count_calls(_config.options.threads, words[0], words[-1], rows, counts)
    return counts


def unrelated(G: Sized, pairs: Any) -> NDArray[np.bool_]:
    """A mask of samples of `G` with none of the `pairs` among them, to which none could be added.

    `pairs` is what `relatives` returned for `G` alone, or some of it. This keeps at least as many
    samples as PLINK 2's `--king-cutoff`, though not always the most that could be kept.

    Examples
    --------
    >>> import gpukern
    >>> G = [[0, 1, 1, 2], [2, 1, 0, 0], [0, 1, 1, 1]]
    >>> gpukern.unrelated(G, gpukern.relatives(G))
    array([ True,  True, False])
    """
    count = G.shape[0] if hasattr(G, "shape") else len(G)
    try:
        first, second = (np.asarray(pairs[name], np.int64) for name in ("first", "second"))
    except (IndexError, KeyError, TypeError, ValueError):
        raise TypeError("pairs must have the fields first and second, as from relatives") from None
    if not ((first >= 0) & (first < second) & (second < count)).all():
        raise ValueError(
            f"pairs must be among the {count:,} samples of G, with first before second, as "
            "relatives gives them without `others`"
        )
    links = np.unique([first * count + second, second * count + first])
    starts, kin = np.searchsorted(links, count * np.arange(count + 1)), links % max(count, 1)
    kept, degree = np.ones(count, bool), np.diff(starts)  # How many kept relatives each has.

    def kept_kin(sample: int) -> Numbers:
        near: Numbers = kin[starts[sample] : starts[sample + 1]]
        return near[kept[near]]

    def drop(sample: int) -> list[int]:
        """Returns the samples that are left with one relative."""
        kept[sample], degree[sample] = False, 0
        degree[near := kept_kin(sample)] -= 1
        return list(near[degree[near] == 1])

    def prune(leaves: list[int]) -> None:
        """Keeping a sample with one relative, and dropping that, is never a loss."""
        for leaf in leaves:
            if degree[leaf] == 1:
                leaves.extend(drop(kept_kin(leaf)[0]))

    prune(np.flatnonzero(degree == 1).tolist())
    while most := degree.max(initial=0):
        for sample in np.flatnonzero(degree == most).tolist():
            if degree[sample] == most:
                prune(drop(sample))
    for sample in np.flatnonzero(~kept).tolist():  # All its relatives may have gone after it.
        kept[sample] = len(kept_kin(sample)) == 0
    return kept
