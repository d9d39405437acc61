"""Aligned DNA from a FASTA file, held in memory at four bits a site."""

import os
import re
from collections.abc import Generator
from contextlib import closing
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern import _config, _native
from gpukern._genotypes.counts import Genotypes
from gpukern._genotypes.selection import Selection, as_index, positions
from gpukern._genotypes.source import Source
from gpukern._inputs.chunks import ChunkReader
from gpukern._inputs.extras import from_extra
from gpukern._runtime.libraries import naming

_NOT_DNA = re.compile("[^-.?ACGTUNRYSWKMBDHVX]", re.ASCII | re.IGNORECASE)
_BATCH_SITES = 1 << 23


def alignment(path: str | bytes | os.PathLike[Any]) -> "Alignment":
    """Aligned DNA in a FASTA file, plain or compressed, as a samples x sites matrix.

    A, C, G and T or U, in either case, are 0 to 3. Ambiguity codes, "-", "." and "?" are -1, which
    distances skip as they do the missing calls of `genotypes`. So the number of SNPs between
    sequences is `pdist(A, "hamming", rescale=False)`. `sample_ids` has each header's first word.
    """
    return Alignment((Sequences(Path(naming("path", os.fsdecode, path)).expanduser()),))


class Alignment(Genotypes):
    """What `alignment` returns. `genotypes` selects among its samples and sites."""

    _HIGHEST = 3

    def __repr__(self) -> str:
        samples, sites = self.shape
        return f"<Alignment: {samples:,} samples x {sites:,} sites, from {self._sources[0].name}>"

    def _reader(self) -> ChunkReader:
        """Any block is unpacked at once, by the core's threads."""
        return ChunkReader(self._decode, self.dtype, [range(n + 1) for n in self.shape[::-1]])

    def _varying(self) -> NDArray[np.bool_]:
        """A mask that has every site at which two sequences have different bases."""
        (source,) = self._sources
        assert isinstance(source, Sequences)
        seen = np.zeros_like(source.batches[0][0])
        for batch in source.batches:
            seen |= np.bitwise_or.reduce(batch)
        bases = np.column_stack([seen & 15, seen >> 4]).ravel()[as_index(self._variants)]
        return np.asarray(bases & (bases - 1) != 0)


class Sequences(Source):
    """The records in `batches` of rows, as csrc/cpu/genotypes/ packs them."""

    ploidy, columns = 1, ()

    def __init__(self, path: Path) -> None:
        self.name, self.batches, ids = path.name, [], list[str]()
        with closing(_records(path)) as records:
            first = next(records, ("", ""))
            if not (sites := len(first[1])):
                raise ValueError(f"{path} has no sequence" + f" for {first[0]!r}" * bool(first[0]))
            rest = chain([first], records)
            while batch := list(islice(rest, _BATCH_SITES // sites + 1)):
                names, letters = zip(*batch, strict=True)
                packed = np.empty((len(batch), (sites + 1) // 2), np.uint8)
                aligned = set(map(len, letters)) == {sites}
                if not (aligned and _native.pack_bases(_threads(), letters, sites, packed)):
                    _refuse(path, batch, len(ids), first)
                self.batches.append(packed)
                ids += names
        self.sample_ids, self.shape = np.array(ids, np.str_), (sites, len(ids))

    def read(self, variants: Selection, samples: Selection, *_: Any, **__: Any) -> NDArray[np.int8]:
        batch, row = np.divmod(positions(samples), len(self.batches[0]))
        addresses = np.array([packed.ctypes.data for packed in self.batches])
        rows = addresses[batch] + row * self.batches[0].shape[1]
        first, listed = (variants[0], range(0)) if isinstance(variants, range) else (0, variants)
        values = np.empty((len(samples), len(variants)), np.int8)
        _native.unpack_bases(_threads(), rows, first, positions(listed), values)
        return values.T


def _threads() -> int:
    return _config.options.threads


def _record(header: str, letters: str, _: None) -> tuple[str, str]:
    return "".join(header.split(maxsplit=1)[:1]), letters


def _records(path: Path) -> Generator[tuple[str, str], None, None]:
    dnaio = from_extra("dnaio", "fasta", f"reading {path}")
    path.stat()
    try:
        with dnaio.FastaReader(str(path), sequence_class=_record) as reader:
            # It has no argument for the encoding, and would take the locale's.
            reader._file.reconfigure(encoding="utf-8-sig", errors="surrogateescape")
            reader._file._CHUNK_SIZE = 1 << 16  # Long lines are then read twice as fast.
            yield from reader
    except (MemoryError, PermissionError):
        raise
    except Exception as error:  # Each kind of compression has errors of its own.
        raise ValueError(f"{path} is not a whole FASTA file in UTF-8: {error}") from error


def _refuse(path: Path, batch: list[tuple[str, str]], before: int, first: tuple[str, str]) -> None:
    for number, (name, letters) in enumerate(batch, before + 1):
        record = f"record {number:,} of {path}, {name!r},"
        if wrong := _NOT_DNA.search(letters):
            raise ValueError(
                f"{record} has {wrong[0]!r} at site {wrong.end():,}. Aligned DNA has only A, C, G, "
                "T, U, ambiguity codes, '-', '.' and '?'"
            )
        if len(letters) != len(first[1]):
            raise ValueError(
                f"{record} has {len(letters):,} sites, but {first[0]!r} has {len(first[1]):,}: the "
                "sequences are not aligned, or the file is cut short"
            )
