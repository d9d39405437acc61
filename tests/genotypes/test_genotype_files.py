"""Files as other programs write them and as users damage them, against those programs' answers."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from distance_inputs import seeded
from genotype_files import calls_of, cohort, write_bed
from numpy.testing import assert_allclose, assert_array_equal

import gpukern

COUNTS = cohort(seeded(), 6, 11)
IDS = ["007", "a#1", "1e5", "NA", "Zoë\u00a0B", "'q"]


@pytest.fixture
def bed(tmp_path):
    return write_bed(tmp_path / "my cohort.v2", COUNTS, IDS)


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


SPELLINGS = {
    "tabs": lambda text: text.replace(b" ", b"\t"),
    "padded": lambda text: b"  " + text.replace(b" ", b" \t ").replace(b"\n", b" \n "),
    "crlf": lambda text: text.replace(b"\n", b"\r\n"),
    "cr": lambda text: text.replace(b"\n", b"\r"),
    "blank-lines": lambda text: text + b"\n\r\n \n",
    "no-last-end": lambda text: text.rstrip(),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
}


@pytest.mark.parametrize("change", SPELLINGS.values(), ids=SPELLINGS)
def test_text_as_it_is_really_saved(bed, change):
    for suffix in (".fam", ".bim"):
        edit(bed.with_suffix(suffix), change)
    G = gpukern.genotypes(bed)
    assert G.sample_ids.tolist() == IDS
    assert_array_equal(G, COUNTS)


DAMAGE = {
    "magic": (".bed", lambda data: b"\x1f\x8b" + data[2:], "starts with 1f 8b 01"),
    "mode": (".bed", lambda data: b"\x6c\x1b\x10" + data[3:], "not a PLINK 1 .bed"),
    "empty": (".bed", lambda data: b"", "is empty"),
    "cut": (".bed", lambda data: data[:-1], "has 24 bytes, but the 6 samples .* need 25"),
    "variant-dropped": (".bim", lambda text: text.partition(b"\n")[2], "10 variants in its .bim"),
    "sample-dropped": (".fam", lambda text: text.partition(b"\n")[2], "more than the 5 samples"),
    "header": (".fam", lambda text: b"FID IID PAT MAT SEX PHENO\n" + text, "line 1 .* no header"),
    "commas": (".fam", lambda text: text.replace(b" ", b","), "line 1 .* spaces or tabs"),
    "space-in-id": (".fam", lambda text: text.replace(b"NA", b"N A"), "line 4 .* 7 fields"),
    "empty-field": (".fam", lambda text: text.replace(b"f NA", b"\tNA"), "line 4 .* 5 fields"),
    "utf-16": (".fam", lambda text: text.decode().encode("utf-16"), "saved as UTF-8"),
}


@pytest.mark.parametrize(("suffix", "change", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_fileset_is_refused_on_opening(bed, suffix, change, message):
    edit(bed.with_suffix(suffix), change)
    with pytest.raises(ValueError, match=message) as refusal:
        gpukern.genotypes(bed)
    assert "my cohort.v2" in str(refusal.value)


@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize(("samples", "added"), [(5, 1), (5, 3), (6, 1), (7, 1)])
def test_samples_that_are_only_padding_are_warned_of(tmp_path, samples, added):
    counts = cohort(seeded(), samples, 200)
    fam = write_bed(tmp_path / "a", counts).with_suffix(".fam")
    edit(fam, lambda text: b"f new 0 0 0 -9\n" * added + text)
    with pytest.warns(UserWarning, match=r"a\.bed .* added to the \.fam"):
        gpukern.genotypes(fam)
    counts[[0, -1]] = 2  # As with rare variants, where A1 is the common allele.
    assert_array_equal(gpukern.genotypes(write_bed(tmp_path / "b", counts)), counts)


@pytest.mark.parametrize("suffix", [".bed", ".bim", ".fam"])
def test_an_absent_file_is_named(bed, suffix):
    bed.with_suffix(suffix).unlink()
    with pytest.raises(FileNotFoundError, match=f"my cohort.v2{suffix}"):
        gpukern.genotypes(bed)


@pytest.mark.parametrize(
    ("name", "given", "cure"),
    [
        ("a.pgen", "a.pgen", "plink2 --pfile"),
        ("a.pgen", "a", "plink2 --pfile"),
        ("a.vcf.gz", "a.vcf.gz", "bio2zarr .* PLINK"),
        ("a.txt", "a.txt", "neither a PLINK 1 .bed nor"),
    ],
)
def test_other_formats_are_refused_with_their_cure(tmp_path, name, given, cure):
    (tmp_path / name).write_bytes(b"\x6c\x1b\x10")
    with pytest.raises(ValueError, match=f"{name} .*{cure}"):
        gpukern.genotypes(tmp_path / given)


def test_a_bed_that_shrinks_after_opening_is_refused(bed):
    G = gpukern.genotypes(bed)
    os.truncate(bed, 3)
    for read in (gpukern.pdist, np.asarray):
        with pytest.raises(ValueError, match="has 3 bytes"):
            read(G)


def test_a_bed_outlives_a_change_of_folder(bed, monkeypatch):
    monkeypatch.chdir(bed.parent)
    G = gpukern.genotypes(bed.name)
    monkeypatch.chdir(bed.parent.parent)
    assert_array_equal(G, COUNTS)


def assert_reads_as_bed_reader_does(path):
    with pytest.importorskip("bed_reader").open_bed(path) as theirs:
        counts, ids = np.maximum(theirs.read(dtype="int8"), -1), theirs.iid.tolist()
    G = gpukern.genotypes(path)
    assert_array_equal(G, counts)
    assert G.sample_ids.tolist() == ids
    assert_array_equal(
        gpukern.pdist(G, "cityblock"), gpukern.pdist(counts, "cityblock", missing=-1)
    )


def test_a_fileset_from_bed_reader(tmp_path):
    values = np.where(COUNTS < 0, np.nan, COUNTS)
    pytest.importorskip("bed_reader").to_bed(tmp_path / "a.bed", values)
    assert_reads_as_bed_reader_does(tmp_path / "a.bed")


def test_the_public_filesets_of_other_readers():
    if not os.environ.get("GPUKERN_TEST_DATA"):
        pytest.skip("set GPUKERN_TEST_DATA to run")
    paths = list(Path(os.environ["GPUKERN_TEST_DATA"], "plink").rglob("*.bed"))
    assert paths
    for path in paths:
        if path.stem == "small_too_short":
            with pytest.raises(ValueError, match=r"small_too_short.bed has 6 bytes"):
                gpukern.genotypes(path)
        else:
            assert_reads_as_bed_reader_does(path)


def test_a_store_from_bio2zarr(tmp_path, device):
    allel, zarr = pytest.importorskip("allel"), pytest.importorskip("zarr")
    bed = write_bed(tmp_path / "a", cohort(seeded(), 21, 130))
    convert = pytest.importorskip("bio2zarr.plink").convert
    convert(tmp_path / "a", tmp_path / "a.vcz", variants_chunk_size=50, samples_chunk_size=8)
    G = gpukern.genotypes(tmp_path / "a.vcz")
    calls = allel.GenotypeArray(zarr.open(tmp_path / "a.vcz", mode="r")["call_genotype"][:])
    assert_array_equal(G, calls.to_n_alt(fill=-1).T)
    assert_array_equal(G.sample_ids, gpukern.genotypes(bed).sample_ids)
    assert_array_equal(*(gpukern.pdist(X, device=device) for X in (G, gpukern.genotypes(bed))))


def plink(program, bed, *options):
    """Runs it, and gives the prefix of its output."""
    if shutil.which(program) is None:
        pytest.skip(f"needs {program}")
    prefix = bed.with_suffix("")
    command = [program, "--bfile", prefix, "--out", prefix, "--memory", "1000", *options]
    subprocess.run(command, check=True, capture_output=True)
    return prefix


def test_distances_agree_with_plink(tmp_path, device):
    bed = write_bed(tmp_path / "a", cohort(seeded(), 70, 2100))
    prefix = plink("plink1.9", bed, "--distance", "bin", "square", "flat-missing")
    result = gpukern.pdist(gpukern.genotypes(bed), "cityblock", square=True, device=device)
    assert_allclose(result.ravel(), np.fromfile(f"{prefix}.dist.bin"), 1e-12)


def test_kinship_agrees_with_plink(tmp_path, device):
    bed = write_bed(tmp_path / "a", cohort(seeded(), 70, 2100))
    theirs = np.fromfile(f"{plink('plink2', bed, '--make-king', 'bin', 'square')}.king.bin")
    result = gpukern.pdist(gpukern.genotypes(bed), "king", square=True, device=device)
    assert_allclose(0.5 - result.ravel(), theirs, 0, 1e-15)


LAYOUTS = {
    "format-2": {"zarr_format": 2},
    "fortran": {"zarr_format": 2, "order": "F"},
    "nested-keys": {"zarr_format": 2, "chunk_key_encoding": {"name": "v2", "separator": "/"}},
    "uncompressed": {"compressors": None},
    "two-codecs": {
        "compressors": [
            {"name": "gzip", "configuration": {}},
            {"name": "zstd", "configuration": {}},
        ]
    },
    "checksum": {"compressors": [{"name": "crc32c"}]},
    "transposed": {"filters": [{"name": "transpose", "configuration": {"order": (1, 0, 2)}}]},
    "sharded": {"shards": (8, 8, 2)},
    "split-ploidy": {"chunks": (4, 6, 1)},
}


@pytest.mark.parametrize("layout", LAYOUTS.values(), ids=LAYOUTS)
def test_any_layout_of_zarr_chunks(tmp_path, layout):
    counts = COUNTS.copy()
    counts[:, 4:8] = -1  # These chunks are not written at all.
    options = {"chunks": (4, 4, 2), "fill_value": -1} | layout
    pytest.importorskip("zarr").create_array(tmp_path, data=calls_of(counts), **options)
    assert_array_equal(gpukern.genotypes(tmp_path), counts)
    assert_array_equal(gpukern.genotypes(tmp_path)[1:5, 3:], counts[1:5, 3:])


def test_a_comment_is_not_a_sample(bed):
    fam = Path(bed).with_suffix(".fam")
    fam.write_text("#comment line a b c d\n" + fam.read_text())
    with pytest.raises(ValueError, match=r"line 1 of .* is not a sample"):
        gpukern.genotypes(bed)


def test_alleles_that_xarray_has_masked():
    calls = calls_of(COUNTS).astype(np.float32)
    array = pytest.importorskip("xarray").DataArray(np.where(calls == 0, np.nan, calls))
    array.encoding["_FillValue"] = 0
    with pytest.raises(ValueError, match="mask_and_scale=False"):
        gpukern.genotypes(array)
