"""A PLINK 2 fileset, whose .pgen and .pvar are read by pgenlib."""

import errno
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern._genotypes import companions
from gpukern._genotypes.selection import Selection, positions
from gpukern._genotypes.source import OF_OTHER_ALLELE, Source, changed, decoded, numbered
from gpukern._inputs.extras import from_extra

SUFFIXES = ".pgen", ".psam", ".pvar", ".pvar.zst"


def find_pgen(path: Path) -> Path | None:
    """From any of a fileset's names, or from its prefix."""
    suffix = next((x for x in SUFFIXES if path.name.endswith(x)), "")
    pgen = Path(f"{str(path).removesuffix(suffix)}.pgen")
    return pgen if pgen.is_file() or (suffix and path.is_file()) else None


class Pgen(Source):
    """Hard calls, as copies of ALT. That is A1 in the .bed that plink2 makes of them."""

    def __init__(self, pgen: Path) -> None:
        self.name = pgen.name
        self._pgen, self._psam, pvar, packed = (pgen.absolute().with_suffix(x) for x in SUFFIXES)
        self._pvar = packed if packed.is_file() and not pvar.is_file() else pvar
        for path in self._pgen, self._psam, self._pvar:
            if not path.is_file():
                problem = f"A PLINK 2 fileset cannot be read without its {path.suffix}"
                raise FileNotFoundError(errno.ENOENT, problem, str(path))
        self._stamps, self.identity = self._stat(), pgen.resolve()
        self.family_ids, self.sample_ids = _read_psam(self._psam)
        self._idle: dict[int, list[Any]] = {}  # Readers, by process: a fork shares file positions.
        with self._errors():
            self.shape = self._variants.get_variant_ct(), len(self.sample_ids)
            self._open().close()

    def __getstate__(self) -> dict[str, Any]:
        return {key: x for key, x in vars(self).items() if key != "_variants"} | {"_idle": {}}

    def _stat(self) -> list[tuple[int, int]]:
        statuses = map(os.stat, (self._pgen, self._psam, self._pvar))
        return [(status.st_size, status.st_mtime_ns) for status in statuses]

    def check(self) -> None:
        if self._stat() != self._stamps:
            raise changed(self._pgen)

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except RuntimeError as error:
            cause = decoded(x) if isinstance(x := error.args[0], bytes) else x
            raise ValueError(
                f"{self._pgen} is damaged, or does not fit its .pvar and .psam: {cause.strip()}"
            ) from None

    @property
    def _pgenlib(self) -> Any:
        return from_extra("pgenlib", "pgen", f"reading {self._pgen}")

    @cached_property
    def _variants(self) -> Any:
        self.check()
        return self._pgenlib.PvarReader(bytes(self._pvar))

    def _open(self) -> Any:
        return self._pgenlib.PgenReader(bytes(self._pgen), self.shape[1], pvar=self._variants)

    def load(self, column: str) -> NDArray[Any]:
        pvar, every = self._variants, range(self.shape[0])
        if column == "variant_position":
            return np.fromiter(map(pvar.get_variant_pos, every), np.int64)
        if column == "variant_id":
            return np.array([decoded(pvar.get_variant_id(k)) for k in every], object)
        if column == "variant_allele":
            alleles = [decoded(pvar.get_allele_code(k, x)) for k in every for x in (1, 0)]
            return np.array(alleles, object).reshape(-1, 2)
        names, contigs = numbered(list(map(pvar.get_variant_chrom, every)))
        return np.array(list(map(decoded, names)), object) if column == "contig_id" else contigs

    def read(
        self, variants: Selection, samples: Selection, exchanged: NDArray[np.bool_], first: int
    ) -> NDArray[np.int8]:
        pvar = self._variants
        for variant in variants if pvar.get_max_allele_ct() > 2 else ():
            if pvar.get_allele_ct(variant) > 2:
                raise ValueError(
                    f"variant {first + variant}, {decoded(pvar.get_variant_id(variant))}, has more "
                    f"than two alleles in {self.name}. Leave such variants out, with variants= or "
                    "with plink2 --pfile PREFIX --max-alleles 2 --make-pgen"
                )
        subset, places = np.unique(positions(samples), return_inverse=True)
        counts = np.empty((len(variants), len(subset)), np.int8)
        with self._errors():
            idle = self._idle.setdefault(os.getpid(), [])
            try:
                reader = idle.pop()  # Each serves one thread at a time.
            except IndexError:
                reader = self._open()
            reader.change_sample_subset(subset.astype(np.uint32))
            reader.read_list(positions(variants).astype(np.uint32), counts)
            idle.append(reader)
        counts |= counts >> 7  # Its gaps are -9.
        counts[exchanged] = OF_OTHER_ALLELE[counts[exchanged]]
        return counts if np.array_equal(subset, samples) else counts[:, places]


def _read_psam(path: Path) -> tuple[NDArray[np.str_] | None, NDArray[np.str_]]:
    """The family IDs, if it has any, and the sample IDs. Without a header it is a .fam."""
    data = companions.contents(path)
    lines = [(number, line.split()) for number, line in enumerate(data.splitlines(), 1)]
    header = next((x for _, x in lines if x[:1] in ([b"#FID"], [b"#IID"])), None)
    if header is None:
        return companions.read_fam(path, data)
    samples = [(number, x) for number, x in lines if x and not x[0].startswith(b"#")]
    for number, fields in samples:
        if len(fields) != len(header):
            raise ValueError(
                f"line {number} of {path} has {len(fields)} fields, and its header {len(header)}"
            )
    ids = np.array([[decoded(x) for x in fields[:2]] for _, fields in samples], np.str_, ndmin=2).T
    if not samples or (header[0] == b"#FID" and header[1:2] != [b"IID"]):
        raise ValueError(f"{path} must have samples, under a header that starts #FID IID or #IID")
    return (ids[0], ids[1]) if header[0] == b"#FID" else (None, ids[0])
