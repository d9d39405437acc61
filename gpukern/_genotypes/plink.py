"""A PLINK 1 fileset: calls of two bits in a .bed, whose shape only its .fam and .bim tell."""

import errno
import hashlib
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern._genotypes import companions
from gpukern._genotypes.counts import Genotypes
from gpukern._genotypes.selection import Selection, as_index, bounds, positions
from gpukern._genotypes.source import OF_OTHER_ALLELE, Source, changed, numbered

_MAGIC = b"\x6c\x1b"
_BY_SAMPLE, _BY_VARIANT = b"\x00", b"\x01"  # The byte after it.
_HEADER_BYTES = 3
_CHECKED_VARIANTS = 1024  # On opening, spread evenly over the file.
_CHECKED_BYTES = 1 << 22  # Those lines, or fewer of this size in all, tell one .bed from another.
_FOUR_GAPS = 0b01010101

# The four calls in each byte, lowest bits first, as copies of A1.
_CALLS = np.array([2, -1, 1, 0], np.int8)[np.arange(256)[:, None] >> np.arange(0, 8, 2) & 3]
_CALLS_AS_WORDS = _CALLS.view(np.uint32).ravel()


class Bed(NamedTuple):
    """Mapped files for the core to read, in the order that csrc/python/distance.c parses."""

    owners: list[NDArray[np.uint8]]
    addresses: NDArray[np.uintp]
    starts: NDArray[np.int64]  # Each file's first variant, and then the total.
    line_bytes: int
    samples: int | NDArray[np.int64]  # The first of a range, or every position.
    variants: int | NDArray[np.int64]
    exchanged: NDArray[np.bool_] | None
    transposed: bool = False


def find_bed(path: Path) -> Path | None:
    """From any of a fileset's three names, or from its prefix."""
    if path.suffix.lower() in (".bed", ".bim", ".fam") and path.is_file():
        return path if path.suffix.lower() == ".bed" else _beside(path.with_suffix(""), ".bed")
    bed = _beside(path, ".bed")
    return bed if bed.is_file() else None


def _beside(prefix: Path, suffix: str) -> Path:
    lower, upper = Path(f"{prefix}{suffix}"), Path(f"{prefix}{suffix.upper()}")
    return upper if upper.is_file() and not lower.is_file() else lower


def _companion(bed: Path, given: Path | None, suffix: str) -> Path:
    path = given.absolute() if given else _beside(bed.with_suffix(""), suffix)
    if not path.is_file():
        packed = Path(f"{path}.gz").is_file()
        cure = f"unpack {path.name}.gz" if packed else f"put it here, or name it as {suffix[1:]}="
        problem = f"{bed.name} cannot be read without its {suffix}; {cure}"
        raise FileNotFoundError(errno.ENOENT, problem, str(path))
    return path


class Fileset(Source):
    """The .bed has a line of whole bytes for each variant or, in an old form, for each sample."""

    def __init__(self, bed: Path, bim: Path | None, fam: Path | None) -> None:
        self.path, self.name = bed.absolute(), bed.name
        with self.path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        if header not in (_MAGIC + _BY_SAMPLE, _MAGIC + _BY_VARIANT):
            other = "If it holds genotypes, write it again with plink2 --make-bed"
            raise ValueError(
                f"{self.path} is not a PLINK 1 .bed, which starts with the bytes 6c 1b 01: it "
                f"{'starts with ' + header.hex(' ') if header else 'is empty'}. "
                + ("Unpack it with gzip" if header.startswith(companions.GZIP) else other)
            )
        self.by_variant = header.endswith(_BY_VARIANT)
        self._bim = _companion(self.path, bim, ".bim")
        self._fam = _companion(self.path, fam, ".fam")
        # Of each file as it was first seen. Unlike its times, they hold for a copy elsewhere.
        self._digests: dict[Path, bytes] = {}
        self._mapped: NDArray[np.uint8] | None = None
        self._stamp: tuple[int, ...] = ()  # What the file system said of the .bed as it was mapped.
        self.family_ids, self.sample_ids = companions.read_fam(self._fam, self._text(self._fam))
        self.shape = len(self._sites["variant_position"]), len(self.sample_ids)
        # Naming the .fam that would be found anyway vouches for its last sample.
        vouched = fam is not None and self._fam == _beside(self.path.with_suffix(""), ".fam")
        self._check_last_bytes(self.lines(), vouched)
        self.identity, self.variants_key = self._stamp[:2], self._digests[self._bim]

    def __getstate__(self) -> dict[str, Any]:
        return {key: x for key, x in vars(self).items() if key != "_sites"} | {"_mapped": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Completes the pickles of releases that knew neither families nor names of variants."""
        bim, fam = state["path"].with_suffix(".bim"), state["path"].with_suffix(".fam")
        vars(self).update({"_bim": bim, "_fam": fam, "_digests": {}} | state)

    @cached_property
    def family_ids(self) -> NDArray[np.str_]:  # type: ignore[override]
        """Read now only for such a pickle."""
        families, ids = companions.read_fam(self._fam, self._text(self._fam))
        if not np.array_equal(ids, np.asarray(self.sample_ids)):
            raise changed(self._fam)
        return families

    def _verify(self, path: Path, data: Any) -> None:
        digest = hashlib.sha1(data, usedforsecurity=False).digest()
        if self._digests.setdefault(path, digest) != digest:
            raise changed(path)

    def _text(self, path: Path) -> bytes:
        data = companions.contents(path)
        self._verify(path, data)
        return data

    @cached_property
    def _sites(self) -> dict[str, NDArray[Any]]:
        """The columns of chromosomes and positions, which one pass over the .bim gives."""
        names, places = companions.read_bim(self._bim, self._text(self._bim), 0)
        names, contigs = numbered(names)
        contig_ids = np.array(names, object)
        return {"contig_id": contig_ids, "variant_contig": contigs, "variant_position": places}

    def load(self, column: str) -> NDArray[Any]:
        if len(self._sites["variant_position"]) != self.shape[0]:
            raise changed(self._bim)
        if column in self._sites:
            return self._sites[column]
        text, fields = self._text(self._bim), [1] if column == "variant_id" else [4, 5]
        values = np.array([companions.read_bim(self._bim, text, x)[0] for x in fields], object)
        return values[0] if column == "variant_id" else values.T

    def check(self) -> None:
        self.lines()

    def lines(self) -> NDArray[np.uint8]:
        """The mapped file, a line in each row.

        It is checked every time, also because reading a map past its file's end kills the process.
        """
        count, calls = self.shape if self.by_variant else self.shape[::-1]
        shape = count, (calls + 3) // 4
        status, expected = self.path.stat(), _HEADER_BYTES + shape[0] * shape[1]
        stamp = status.st_dev, status.st_ino, status.st_size, status.st_mtime_ns
        if self._mapped is not None and stamp == self._stamp:
            return self._mapped
        if self._mapped is not None or (status.st_size != expected and self.path in self._digests):
            raise changed(self.path)
        if status.st_size != expected:
            raise ValueError(
                f"{self.path} has {status.st_size:,} bytes, but the {self.shape[1]:,} samples in "
                f"its .fam and the {self.shape[0]:,} variants in its .bim need {expected:,}. One "
                "of the three is cut short, or has lines added or removed; to drop samples or "
                "variants, use samples= or variants=, and leave the files as they are"
            )
        lines = np.asarray(np.memmap(self.path, mode="r"))[_HEADER_BYTES:].reshape(shape)
        if self.path in self._digests:  # It was unpickled.
            for path in self._digests.keys() - {self.path}:
                self._text(path)
        step = max(count // _CHECKED_VARIANTS, expected // _CHECKED_BYTES) + 1
        self._verify(self.path, lines[::step].tobytes())
        self._stamp, self._mapped = stamp, lines
        return lines

    def _check_last_bytes(self, lines: NDArray[np.uint8], vouched: bool) -> None:
        """A byte holds four samples, so a .fam can be three lines off and the size still agree."""
        samples = self.shape[1]
        if not self.by_variant or not lines.size:
            return
        some = lines[:: len(lines) // _CHECKED_VARIANTS + 1]
        in_last_byte = (samples - 1) % 4 + 1
        calls = _CALLS[some[:, -1]]
        if (calls[:, in_last_byte:] != calls[0, in_last_byte:]).any():
            raise ValueError(
                f"{self.path} has calls for more than the {samples:,} samples in its .fam. "
                "Restore the .fam, and drop samples with samples="
            )
        # Padding is zero bits, which read as two copies. A real sample may have those throughout,
        # and is taken to if another does.
        if vouched or in_last_byte == 1 or len(some) < 100:
            return
        like_padding = _CALLS[np.bitwise_or.reduce(some)].ravel()[:samples] == 2
        alone = like_padding[-1] and not like_padding[: samples - in_last_byte + 1].any()
        if alone and (_CALLS[lines[:, -1], in_last_byte - 1] == 2).all():
            raise ValueError(
                f"the sample on line {samples:,} of {self._fam} has two copies of A1 throughout, "
                "as the padding of a .bed has. If a line was added to the .fam, restore it. If the "
                "sample is real, such as a reference, give the .fam the prefix of the .bed, and "
                "also name it as fam="
            )

    def read(
        self, variants: Selection, samples: Selection, exchanged: NDArray[np.bool_], first: int
    ) -> NDArray[np.int8]:
        lines, calls = (variants, samples) if self.by_variant else (samples, variants)
        covered = bounds(calls)
        start, stop = covered.start // 4, (covered.stop + 3) // 4
        if len(calls) < stop - start:  # Most bytes hold no call that is wanted.
            places = positions(calls)
            counts = _CALLS[self.lines()[positions(lines)[:, None], places // 4], places % 4]
        else:
            words = _CALLS_AS_WORDS.take(self.lines()[as_index(lines), start:stop])
            counts = words.view(np.int8)[:, as_index(calls, 4 * start)]
        counts = counts if self.by_variant else counts.T
        if exchanged.any():
            counts[exchanged] = OF_OTHER_ALLELE[counts[exchanged]]
        return np.asarray(counts)


def as_bed(G: Genotypes) -> Bed | None:
    """None unless every source is a fileset with a line for each variant."""
    maps = [x.lines() for x in G._sources if isinstance(x, Fileset) and x.by_variant]
    if len(maps) < len(G._sources):
        return None
    maps.append(np.full((1, maps[0].shape[1]), _FOUR_GAPS, np.uint8))  # For the absent variants.
    addresses = np.array([lines.ctypes.data for lines in maps], np.uintp)
    rows, columns = (
        x.start if isinstance(x, range) else positions(x) for x in (G._samples, G._variants)
    )
    starts = np.array([*G._starts, G._starts[-1] + 1], np.int64)
    return Bed(maps, addresses, starts, maps[0].shape[1], rows, columns, G._exchanged)
