"""What every kind of genotype file has to offer."""

import unicodedata
from collections.abc import Collection, Hashable, Iterable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from gpukern._genotypes.selection import Selection
from gpukern._inputs.chunks import Edges

GAP = -1
OF_OTHER_ALLELE = np.array([2, 1, 0, GAP], np.int8)  # For each count, and last for a gap.

# The columns that name variants, as VCF Zarr calls them, and what stands in for one that is absent.
UNKNOWN: dict[str, Any] = {
    "contig_id": "0",  # The chromosomes' names, and not one for each variant.
    "variant_contig": 0,  # An index into those.
    "variant_position": 0,
    "variant_id": ".",
    "variant_allele": ["0", "0"],  # The counted one first.
}


def decoded(data: Any) -> str:
    """Bytes that are not UTF-8 are kept, as in file names."""
    return str(data, "utf-8", "surrogateescape")


def comparable(ids: Iterable[str]) -> list[str]:
    """With one spelling for each accent. IDs are kept and written in their own."""
    return [unicodedata.normalize("NFC", name) for name in ids]


def numbered(names: list[Any]) -> tuple[list[Any], NDArray[Any]]:
    """The distinct names in the order in which they first occur, and each name's place in those."""
    places = {name: place for place, name in enumerate(dict.fromkeys(names))}
    return list(places), np.fromiter(map(places.get, names), np.min_scalar_type(len(places)))


def changed(file: object) -> ValueError:
    return ValueError(f"{file} has changed since it was opened: open it again with genotypes")


def tell_apart(ids: NDArray[np.str_] | None) -> bool:
    """Whether they say anything of the samples. plink2 gives all the family 0 if it knows none."""
    return ids is not None and bool((ids != "0").any())


class Source:
    """Calls as variants x samples. A subclass gives `read`, and `load` for its `columns`."""

    name: str
    shape: tuple[int, ...]
    edges: tuple[Edges, ...] | None = None  # Of the chunks that are decoded together.
    threaded = True  # Whether several threads may read it.
    ploidy = 2
    sample_ids: NDArray[np.str_] | None = None
    family_ids: NDArray[np.str_] | None = None
    columns: Collection[str] = tuple(UNKNOWN)  # Those that it has.
    identity: Hashable = None  # If given, it is equal for sources that are one file.
    variants_key: Hashable = None  # If given, it is equal for sources that list the same variants.

    def read(
        self, variants: Selection, samples: Selection, exchanged: NDArray[np.bool_], first: int
    ) -> NDArray[np.int8]:
        """Allele counts, of the other allele for those of the variants that are `exchanged`.

        `first` is the number by which the user knows this source's first variant.
        """
        raise NotImplementedError

    def load(self, column: str) -> NDArray[Any]:
        """One of the columns of `UNKNOWN`, with text as objects."""
        return np.repeat([UNKNOWN[column]], 1 if column == "contig_id" else self.shape[0], axis=0)

    def check(self) -> None:
        """Raises if the calls are no longer those that were opened."""
