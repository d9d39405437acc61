"""Finding out what kind of genotypes paths or objects hold, and whether they can be joined."""

import errno
import os
from itertools import pairwise
from pathlib import Path
from typing import Any, NoReturn

import numpy as np

from gpukern._genotypes import pgen, plink
from gpukern._genotypes.calls import Calls
from gpukern._genotypes.counts import Genotypes
from gpukern._genotypes.source import Source, comparable, tell_apart
from gpukern._inputs.extras import from_extra
from gpukern._runtime.libraries import naming

_FROM_VCF = (
    "is a VCF, which gpukern does not parse. Convert it with bio2zarr[vcf] (vcf2zarr convert FILE "
    "out.vcz) or with PLINK (plink2 --vcf FILE --max-alleles 2 --make-bed; --bcf for a BCF)"
)
_FOREIGN = {
    **dict.fromkeys([".vcf", ".vcf.gz", ".vcf.bgz", ".bcf"], _FROM_VCF),
    ".bgen": "is a BGEN file. Convert it with plink2 --bgen FILE ref-first --make-bed",
    **dict.fromkeys([".bed.gz", ".bim.gz", ".fam.gz"], "is compressed with gzip: unpack it first"),
    ".ped": "is PLINK's text format. Convert it with plink1.9 --file PREFIX --make-bed",
}


def open_sources(source: Any, bim: Any, fam: Any) -> tuple[Source, ...]:
    """One source, or a list of them that can be joined along the variants."""
    given = source if isinstance(source, list | tuple) else [source]
    if not given:
        raise ValueError("source is an empty list: it needs a file for each chromosome")
    companions = _for_each(bim, len(given), "bim"), _for_each(fam, len(given), "fam")
    sources = tuple(map(_open, given, *companions))
    seen: dict[Any, int] = {}
    for number, each in enumerate(sources):
        if (first := seen.setdefault(each.identity or id(given[number]), number)) != number:
            raise ValueError(
                f"sources {first} and {number} are both {each.name}, whose variants would count "
                "twice: list each once, and a fileset by its .bed alone"
            )
    _check_samples(sources)
    return sources


def _for_each(paths: Any, count: int, name: str) -> list[Path | None]:
    listed = paths if isinstance(paths, list | tuple) else [paths] * count
    if len(listed) != count:
        raise ValueError(f"{name} must be one path, or one for each of the {count} sources")
    return [None if path is None else naming(name, _path, path) for path in listed]


def _path(given: Any) -> Path:
    return Path(os.fsdecode(given)).expanduser()


def _check_samples(sources: tuple[Source, ...]) -> None:
    def refuse(other: Source, has: str, leader: Source, expected: str) -> NoReturn:
        raise ValueError(
            f"source {sources.index(other)}, {other.name}, has {has}, where {leader.name} has "
            f"{expected}: all must have the same samples in the same order"
        )

    for other in sources:
        if other.shape[1] != sources[0].shape[1]:
            refuse(other, f"{other.shape[1]:,} samples", sources[0], f"{sources[0].shape[1]:,}")
    for column, role in ("sample_ids", "sample"), ("family_ids", "the family of sample"):
        named = [(x, ids) for x in sources if tell_apart(ids := getattr(x, column))]
        for (leader, ids), (other, others) in pairwise(named):
            for at in np.flatnonzero(ids != others):
                ours, theirs = comparable([ids.item(at), others.item(at)])
                if ours != theirs:
                    refuse(other, f"{theirs!r} as {role} {at}", leader, repr(ours))


def _open(source: Any, bim: Path | None, fam: Path | None) -> Source:
    name = f"the {type(source).__name__}" if hasattr(source, "keys") else "the array of calls"
    if isinstance(source, str | bytes | os.PathLike):
        path = _path(source)
        if any((path / file).is_file() for file in ("zarr.json", ".zgroup", ".zarray")):
            source, name = _open_zarr(path), path.name
        elif bed := plink.find_bed(path):
            return plink.Fileset(bed, bim, fam)
        else:
            source, name = pgen.Pgen(pgen.find_pgen(path) or _refuse(path)), path.name
    if isinstance(source, Genotypes):
        raise TypeError(
            "source cannot list Genotypes, or give them a bim or fam: list their files, and join "
            "their masks as variants="
        )
    if bim or fam:
        raise ValueError(f"bim and fam are for a PLINK .bed, which {name} is not")
    if isinstance(source, Source):
        return source
    if hasattr(source, "keys"):
        if "call_genotype" in source:
            return Calls(source["call_genotype"], name, source)
        raise ValueError(
            f"{name} has no call_genotype, where VCF Zarr keeps its calls. If they lie under "
            "another name, pass that array"
        )
    if hasattr(source, "shape"):
        return Calls(source, name)
    raise TypeError(
        "source must be the path of a PLINK fileset or a VCF Zarr store, a mapping with "
        f"call_genotype, an array of calls or a list of those, not {type(source).__name__}"
    )


def _open_zarr(path: Path) -> Any:
    zarr = from_extra("zarr", "zarr", f"reading {path}")
    return zarr.open(store=str(path.absolute()), mode="r")


def _refuse(path: Path) -> NoReturn:
    for suffix, cure in _FOREIGN.items():
        foreign = path if path.name.lower().endswith(suffix) else Path(f"{path}{suffix}")
        if foreign.is_file():
            raise ValueError(f"{foreign} {cure}")
    if not path.exists():
        problem = "No .bed or .pgen has this name or prefix, and no VCF Zarr store this name"
        raise FileNotFoundError(errno.ENOENT, problem, str(path))
    raise ValueError(
        f"{path} is neither a PLINK fileset nor the folder of a VCF Zarr store. Open an archive or "
        "an HDF5 file with its own library, and pass the group or the array of calls"
    )
