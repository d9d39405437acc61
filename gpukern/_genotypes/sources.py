"""Finding out what kind of genotypes a path or an object holds."""

import errno
import os
from pathlib import Path
from typing import Any, TypeAlias

from gpukern._genotypes import plink
from gpukern._genotypes.calls import Calls

# Either has a `shape` of variants x samples, and reads allele counts in that order.
Source: TypeAlias = plink.Fileset | Calls

_FROM_VCF = (
    "is a VCF, which gpukern does not parse. Convert it with bio2zarr (vcf2zarr convert FILE "
    "out.vcz) or with PLINK (plink2 --vcf FILE --make-bed; --bcf for a BCF)"
)
_FROM_PGEN = "belongs to a PLINK 2 fileset. Convert it with plink2 --pfile PREFIX --make-bed"
_FOREIGN = {
    **dict.fromkeys([".vcf", ".vcf.gz", ".vcf.bgz", ".bcf"], _FROM_VCF),
    **dict.fromkeys([".pgen", ".pvar", ".psam"], _FROM_PGEN),
    ".bgen": "is a BGEN file. Convert it with plink2 --bgen FILE ref-first --make-bed",
    ".ped": "is PLINK's text format. Convert it with plink --file PREFIX --make-bed",
}


def open_source(source: Any) -> Source:
    if isinstance(source, str | bytes | os.PathLike):
        return _open_path(Path(os.fsdecode(source)).expanduser())
    if hasattr(source, "keys"):
        return _open_group(source, f"the {type(source).__name__}")
    if not hasattr(source, "shape"):
        raise TypeError(
            "source must be the path of a PLINK fileset or a VCF Zarr store, a mapping with "
            f"call_genotype, an array of calls or a list of those, not {type(source).__name__}"
        )
    return Calls(source, "the array of calls")


def _open_path(path: Path) -> Source:
    if path.suffix in plink.SUFFIXES and path.is_file():
        return plink.Fileset(path.with_suffix(""))
    if any((path / name).is_file() for name in ("zarr.json", ".zgroup", ".zarray")):
        return _open_zarr(path)
    if Path(f"{path}.bed").is_file():
        return plink.Fileset(path)
    for suffix, cure in _FOREIGN.items():
        foreign = path if path.name.lower().endswith(suffix) else Path(f"{path}{suffix}")
        if foreign.is_file():
            raise ValueError(f"{foreign} {cure}")
    if not path.exists():
        problem = "No PLINK .bed has this name or prefix, and no VCF Zarr store this name"
        raise FileNotFoundError(errno.ENOENT, problem, str(path))
    raise ValueError(
        f"{path} is neither a PLINK 1 .bed nor the folder of a VCF Zarr store. Open an archive or "
        "an HDF5 file with its own library, and pass the group or the array of calls"
    )


def _open_zarr(path: Path) -> Source:
    try:
        import zarr
    except ModuleNotFoundError as error:
        error.add_note(f"{path} is a Zarr store, which gpukern reads with zarr: pip install zarr")
        raise
    opened = zarr.open(store=str(path.absolute()), mode="r")
    return _open_group(opened, path.name) if hasattr(opened, "keys") else Calls(opened, path.name)


def _open_group(group: Any, name: str) -> Source:
    if "call_genotype" not in group:
        raise ValueError(
            f"{name} has no call_genotype, where VCF Zarr keeps its calls. If they lie under "
            "another name, pass that array"
        )
    return Calls(group["call_genotype"], name, group.get("sample_id"))
