"""A PLINK 1 fileset: calls of two bits in a .bed, whose shape only its .fam and .bim tell."""

import errno
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gpukern._genotypes.selection import Selection, as_index, bounds, positions
from gpukern._warnings import warn

SUFFIXES = ".bed", ".bim", ".fam"

_MAGIC = b"\x6c\x1b"
_BY_SAMPLE, _BY_VARIANT = b"\x00", b"\x01"  # The byte after it.
_HEADER_BYTES = 3
_CHECKED_VARIANTS = 1024  # On opening, spread evenly over the file.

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
    transposed: bool = False


class Fileset:
    """The .bed has a line of whole bytes for each variant or, in an old form, for each sample."""

    edges = None
    threaded = True

    def __init__(self, prefix: Path) -> None:
        bed, bim, fam = (Path(f"{prefix.absolute()}{suffix}") for suffix in SUFFIXES)
        with bed.open("rb") as file:
            header = file.read(_HEADER_BYTES)
        if header not in (_MAGIC + _BY_SAMPLE, _MAGIC + _BY_VARIANT):
            raise ValueError(
                f"{bed} is not a PLINK 1 .bed, which starts with the bytes 6c 1b 01: it "
                f"{'starts with ' + header.hex(' ') if header else 'is empty'}. If it holds "
                "genotypes, write it again with plink2 --make-bed"
            )
        for companion in (bim, fam):
            if not companion.is_file():
                cure = f"{bed.name} cannot be read without its {companion.suffix}; put it here"
                raise FileNotFoundError(errno.ENOENT, cure, str(companion))
        self.path, self.name, self.by_variant = bed, bed.name, header.endswith(_BY_VARIANT)
        self.sample_ids = _sample_ids(fam)
        with bim.open(encoding="latin-1") as lines:  # Only line ends matter.
            self.shape = sum(not line.isspace() for line in lines), len(self.sample_ids)
        self._mapped: NDArray[np.uint8] | None = None
        self._check_last_bytes(self.lines())

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_mapped": None}

    def lines(self) -> NDArray[np.uint8]:
        """The mapped file, a line in each row.

        Its size is checked every time, since reading a map past its file's end kills the process.
        """
        count, calls = self.shape if self.by_variant else self.shape[::-1]
        shape = count, (calls + 3) // 4
        size, expected = self.path.stat().st_size, _HEADER_BYTES + shape[0] * shape[1]
        if size != expected:
            raise ValueError(
                f"{self.path} has {size:,} bytes, but the {self.shape[1]:,} samples in its .fam "
                f"and the {self.shape[0]:,} variants in its .bim need {expected:,}. Copy all three "
                "files again; to drop samples or variants, use samples= or variants=, and leave "
                "the files as they are"
            )
        if self._mapped is None:
            self._mapped = np.asarray(np.memmap(self.path, mode="r"))[_HEADER_BYTES:].reshape(shape)
        return self._mapped

    def _check_last_bytes(self, lines: NDArray[np.uint8]) -> None:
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
        # above all where others do, so this can only be a warning.
        if in_last_byte > 1 and len(some) >= 100 and (calls[:, in_last_byte - 1] == 2).all():
            ever_set = np.bitwise_or.reduce(some)
            if not (_CALLS[ever_set].ravel()[: samples - in_last_byte + 1] == 2).any():
                warn(
                    f"the last sample in {self.path} has two copies of A1 wherever it was checked, "
                    "as padding has. If a line was added to the .fam, its IDs are wrong: restore it"
                )

    def read(self, variants: Selection, samples: Selection, first: int) -> NDArray[np.int8]:
        lines, calls = (variants, samples) if self.by_variant else (samples, variants)
        covered = bounds(calls)
        start, stop = covered.start // 4, (covered.stop + 3) // 4
        if len(calls) < stop - start:  # Most bytes hold no call that is wanted.
            places = positions(calls)
            counts = _CALLS[self.lines()[positions(lines)[:, None], places // 4], places % 4]
        else:
            words = _CALLS_AS_WORDS.take(self.lines()[as_index(lines), start:stop])
            counts = words.view(np.int8)[:, as_index(calls, 4 * start)]
        return np.asarray(counts if self.by_variant else counts.T)


def as_bed(
    sources: Sequence[object], starts: list[int], samples: Selection, variants: Selection
) -> Bed | None:
    """None unless every source is a fileset with a line for each variant."""
    maps = [x.lines() for x in sources if isinstance(x, Fileset) and x.by_variant]
    if len(maps) < len(sources):
        return None
    addresses = np.array([lines.ctypes.data for lines in maps], np.uintp)
    rows, columns = (x.start if isinstance(x, range) else positions(x) for x in (samples, variants))
    return Bed(maps, addresses, np.array(starts, np.int64), maps[0].shape[1], rows, columns)


def _sample_ids(fam: Path) -> NDArray[np.str_]:
    try:
        text = fam.read_text("utf-8-sig")
    except UnicodeDecodeError as error:
        raise ValueError(f"{fam} must be saved as UTF-8 text: {error}") from None
    ids: list[str] = []
    width = 0
    for number, line in enumerate(text.split("\n"), 1):
        fields = [field for field in line.replace("\t", " ").split(" ") if field]
        if not fields:
            continue
        # A line too many may go unnoticed by the size of the .bed, and would shift every ID.
        if len(fields) < 5 or (not ids and (fields[0][0] == "#" or fields[1].upper() == "IID")):
            raise ValueError(
                f"line {number} of {fam} is not a sample: {line!r:.80}. A .fam has no header, and "
                "six fields on each line with spaces or tabs between them"
            )
        width = width or len(fields)
        if len(fields) != width:
            raise ValueError(
                f"line {number} of {fam} has {len(fields)} fields, and the first has {width}: "
                f"{line!r:.80}. No field may be empty or hold a space"
            )
        ids.append(fields[1])
    return np.array(ids, np.str_)
