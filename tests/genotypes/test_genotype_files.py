"""Files as other programs write them and as users damage them, against those programs' answers."""

import gzip
import locale
import os
import pickle
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from distance_inputs import seeded
from genotype_files import calls_of, cohort, named, plink, write_bed, write_vcz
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
    "quotes": lambda text: re.sub(rb"[^ \t\n]+", rb'"\g<0>"', text),
    "extra-column": lambda text: text.replace(b"\n", b" 1.5\n"),
    "bom": lambda text: b"\xef\xbb\xbf" + text,
}


@pytest.mark.parametrize("change", SPELLINGS.values(), ids=SPELLINGS)
def test_text_as_it_is_really_saved(bed, change):
    for suffix in (".fam", ".bim"):
        edit(bed.with_suffix(suffix), change)
    G = gpukern.genotypes(bed)
    assert G.sample_ids.tolist() == IDS
    assert_names_are_read(G)


@pytest.mark.parametrize("end", [b"\n", b"\r\n"])
def test_a_fam_as_plink_writes_it(bed, end):
    ids = [name.replace("\u00a0", "") for name in IDS]
    edit(bed.with_suffix(".fam"), lambda text: text.replace(b"\xc2\xa0", b"").replace(b"\n", end))
    assert gpukern.genotypes(bed).sample_ids.tolist() == ids
    edit(bed.with_suffix(".fam"), lambda text: b"FID IID PAT MAT SEX PHENO" + end + text)
    with pytest.raises(ValueError, match=r"line 1 of .* is not a sample"):
        gpukern.genotypes(bed)


def assert_names_are_read(G):
    assert_array_equal(G, COUNTS)
    columns = G.chromosomes, G.variant_ids, G.positions, *G.alleles.T
    assert [" ".join(map(str, row)) for row in zip(*columns, strict=True)] == named(11)
    assert G.family_ids.tolist() == ["f"] * 6


BIM_SPELLINGS = {
    "comments": lambda text: b"# made by hand\n" + text.replace(b"\n", b"\n #a b c d e f\n", 1),
    "no-centimorgans": lambda text: text.replace(b"\t0\t", b"\t"),
    "floats": lambda text: text.replace(b"\t10\t", b"\t1e+01\t").replace(b"\t3\t", b"\t3.0\t"),
}


@pytest.mark.parametrize("change", BIM_SPELLINGS.values(), ids=BIM_SPELLINGS)
def test_a_bim_as_other_programs_write_it(bed, change):
    edit(bed.with_suffix(".bim"), change)
    assert_names_are_read(gpukern.genotypes(bed))


@pytest.fixture
def decimal_comma(tmp_path, monkeypatch):
    """Sets a locale that writes 1,5. It is compiled here, since few machines have one."""
    numbers = b'LC_NUMERIC\ndecimal_point ","\nthousands_sep ""\ngrouping -1\nEND LC_NUMERIC\n'
    subprocess.run(["localedef", "--quiet", "-c", tmp_path / "comma"], input=numbers, check=False)
    monkeypatch.setenv("LOCPATH", str(tmp_path))
    before = locale.setlocale(locale.LC_NUMERIC)
    locale.setlocale(locale.LC_NUMERIC, "comma")
    yield
    locale.setlocale(locale.LC_NUMERIC, before)


@pytest.mark.skipif(not Path("/usr/share/i18n/charmaps").exists(), reason="cannot compile a locale")
def test_a_bim_reads_alike_in_any_locale(bed, decimal_comma):
    assert locale.str(1.5) == "1,5"
    edit(bed.with_suffix(".bim"), BIM_SPELLINGS["floats"])
    assert_names_are_read(gpukern.genotypes(bed))


def test_accents_keep_their_spelling_and_match_the_other(bed, tmp_path):
    apart = [name.replace("ë", "e\u0308") for name in IDS]
    A, B = map(gpukern.genotypes, (bed, write_bed(tmp_path / "b", COUNTS[::-1], apart[::-1])))
    assert B.sample_ids.tolist() == apart[::-1]
    assert_array_equal(gpukern.cdist(A, B, columns=True), gpukern.cdist(A, A, columns=True))
    more = write_bed(tmp_path / "c", COUNTS, apart, variants=named(22)[11:])
    assert_array_equal(gpukern.genotypes([bed, more]), np.hstack([COUNTS, COUNTS]))


def test_latin_1_ids_keep_their_bytes(bed):
    edit(bed.with_suffix(".fam"), lambda text: text.decode().encode("latin-1"))
    ids = gpukern.genotypes(bed).sample_ids.tolist()
    assert [x.encode("utf-8", "surrogateescape").decode("latin-1") for x in ids] == IDS


@pytest.mark.parametrize("rest", [b"sire dam 0 -9 ", b"sire dam 0 1.5 2.5", b"0 0 NONE NONE"])
def test_a_pedigree_without_sexes(bed, rest):
    edit(bed.with_suffix(".fam"), lambda text: text.replace(b"0 0 0 -9", rest))
    assert gpukern.genotypes(bed).sample_ids.tolist() == IDS


def test_names_in_upper_case(bed):
    for suffix in (".bed", ".bim", ".fam"):
        bed.with_suffix(suffix).rename(bed.with_name(f"U{suffix.upper()}"))
    for name in ("U.BED", "U.FAM", "U"):
        assert_names_are_read(gpukern.genotypes(bed.with_name(name)))


def test_companions_with_other_names(tmp_path):
    beds, bims, fam = [], [], tmp_path / "everyone.txt"
    for n, part in enumerate((slice(4), slice(4, None))):
        beds.append(write_bed(tmp_path / f"cal{n}", COUNTS[:, part], variants=named(11)[part]))
        bims.append(beds[n].with_suffix(".bim").rename(tmp_path / f"snp{n}.bim"))
        beds[n].with_suffix(".fam").replace(fam)
    assert_names_are_read(pickle.loads(pickle.dumps(gpukern.genotypes(beds, bim=bims, fam=fam))))
    with pytest.raises(FileNotFoundError, match="name it as fam="):
        gpukern.genotypes(beds, bim=bims)
    with pytest.raises(ValueError, match="one for each of the 2 sources"):
        gpukern.genotypes(beds, bim=bims[:1], fam=fam)
    with pytest.raises(ValueError, match=r"are for a PLINK \.bed"):
        gpukern.genotypes(calls_of(COUNTS), fam=fam)


def row_names(text):
    return b"".join(b"%d %b" % pair for pair in enumerate(text.splitlines(True), 1))


def tabs(text):
    return text.replace(b" ", b"\t")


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
    "r-header": (".fam", lambda text: b"V1 V2 V3 V4 V5 V6\n" + text, "line 1 .* no header"),
    "pandas-header": (".fam", lambda text: b"0 1 2 3 4 5\n" + text, "line 1 .* no header"),
    "row-names": (".fam", row_names, "line 1 .* row name"),
    "row-names-and-numbered-parents": (
        ".fam",
        lambda text: row_names(text.replace(b"0 0 0", b"1 2 0")),
        "line 1 .* row name",
    ),
    "spaces-in-all": (".fam", lambda text: text.replace(b"f ", b"f Patient "), "line 1 .* space"),
    "tabs-and-spaces": (
        ".fam",
        lambda text: tabs(text).replace(b"f\t", b"f\tP "),
        "line 1 .* space",
    ),
    "no-families": (
        ".fam",
        lambda text: text.replace(b"f ", b" ").replace(b"-9", b"1"),
        "line 1 .* empty",
    ),
    "no-family-column": (
        ".fam",
        lambda text: text.replace(b"f ", b"").replace(b"-9", b"1"),
        "line 1 .* empty",
    ),
    "no-families-tabs": (".fam", lambda text: tabs(text).replace(b"f\t", b"\t"), "line 1 .* empty"),
    "bim-header": (".bim", lambda text: b"CHR SNP CM BP A1 A2\n" + text, "line 1 .* no header"),
    "bim-pandas-header": (".bim", lambda text: b"0 1 2 3 4 5\n" + text, "line 1 .* no header"),
    "bim-row-names": (".bim", row_names, "line 1 .* row names"),
    "bim-empty-field": (".bim", lambda text: text.replace(b"v2", b""), "line 3 .* six fields"),
    "bim-position": (".bim", lambda text: text.replace(b"\t4\t", b"\t4,000\t"), "line 4 .* whole"),
    **{
        f"{name}{suffix}": (suffix, change, name)
        for suffix in (".fam", ".bim")
        for name, change in [
            ("gzip", gzip.compress),
            ("UTF-16", lambda x: x.decode().encode("utf-16")),
        ]
    },
}


@pytest.mark.parametrize(("suffix", "change", "message"), DAMAGE.values(), ids=DAMAGE)
def test_a_damaged_fileset_is_refused_on_opening(bed, suffix, change, message):
    edit(bed.with_suffix(suffix), change)
    with pytest.raises(ValueError, match=message) as refusal:
        gpukern.genotypes(bed)
    assert "my cohort.v2" in str(refusal.value)


@pytest.mark.parametrize(("samples", "added"), [(5, 1), (5, 3), (6, 1), (7, 1)])
def test_samples_that_are_only_padding_are_refused(tmp_path, samples, added):
    counts = cohort(seeded(), samples, 200)
    fam = write_bed(tmp_path / "a", counts).with_suffix(".fam")
    edit(fam, lambda text: b"f new 0 0 0 -9\n" * added + text)
    with pytest.raises(ValueError, match=r"a\.fam .* added to the \.fam"):
        gpukern.genotypes(fam)
    assert (gpukern.genotypes(fam, fam=fam)[-1] == 2).all()
    with pytest.raises(ValueError, match=r"added to the \.fam"):
        gpukern.genotypes(fam, fam=shutil.copyfile(fam, tmp_path / "everyone.fam"))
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
        ("a.bgen", "a", "plink2 --bgen"),
        ("a.vcf.gz", "a.vcf.gz", "bio2zarr.* PLINK"),
        ("a.bed.gz", "a", "gzip"),
        ("a.txt", "a.txt", "neither a PLINK fileset nor"),
    ],
)
def test_other_formats_are_refused_with_their_cure(tmp_path, name, given, cure):
    (tmp_path / name).write_bytes(b"\x6c\x1b\x10")
    with pytest.raises(ValueError, match=f"{name} .*{cure}"):
        gpukern.genotypes(tmp_path / given)


CHANGES = {
    "cut": lambda bed: os.truncate(bed, 3),
    "reordered": lambda bed: write_bed(bed.with_suffix(""), COUNTS[::-1], IDS[::-1]),
    "calls-alone": lambda bed: write_bed(bed.with_suffix(""), COUNTS[::-1], IDS),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_bed_that_changes_after_opening_is_refused(bed, device, change):
    os.utime(bed, (0, 0))  # The clock of a file system is coarse.
    G = gpukern.genotypes(bed)
    pickled = pickle.dumps(G)
    change(bed)
    for stale in (G, pickle.loads(pickled)):
        for read in (lambda G: gpukern.pdist(G, device=device), np.asarray):
            with pytest.raises(ValueError, match="has changed since it was opened"):
                read(stale)


def test_names_that_change_after_opening_are_refused(bed):
    G = gpukern.genotypes(bed)
    edit(bed.with_suffix(".bim"), lambda text: text.replace(b"A\tC", b"C\tA"))
    for read in (lambda: G.alleles, lambda: pickle.loads(pickle.dumps(G))[:]):
        with pytest.raises(ValueError, match=r"\.bim has changed"):
            read()


def test_a_store_whose_samples_change_is_refused(tmp_path):
    zarr = pytest.importorskip("zarr")
    G = gpukern.genotypes(write_vcz(tmp_path / "a", COUNTS))
    zarr.open(tmp_path / "a", mode="r+")["sample_id"][:] = G.sample_ids[::-1]
    for stale in (G, pickle.loads(pickle.dumps(G))):
        with pytest.raises(ValueError, match="has changed since it was opened"):
            gpukern.pdist(stale)


def test_a_pickle_reads_a_copy_of_its_files(bed):
    pickled = pickle.dumps(gpukern.genotypes(bed))
    os.replace(shutil.copyfile(bed, bed.with_name("copy")), bed)
    assert_names_are_read(pickle.loads(pickled))


def test_a_bed_outlives_a_change_of_folder(bed, monkeypatch):
    monkeypatch.chdir(bed.parent)
    G = gpukern.genotypes(bed.name)
    monkeypatch.chdir(bed.parent.parent)
    assert_array_equal(G, COUNTS)


def assert_reads_as_bed_reader_does(path):
    with pytest.importorskip("bed_reader").open_bed(path) as theirs:
        counts, ids = np.maximum(theirs.read(dtype="int8"), -1), theirs.iid.tolist()
        names = theirs.fid, theirs.sid, theirs.chromosome, theirs.bp_position
        alleles = np.column_stack([theirs.allele_1, theirs.allele_2])
    G = gpukern.genotypes(path, chromosomes="all")
    ours = G.family_ids, G.variant_ids, G.chromosomes, G.positions, G.alleles
    assert [x.tolist() for x in ours] == [x.tolist() for x in (*names, alleles)]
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
    assert not gpukern.cdist(G, gpukern.genotypes(bed), device=device).diagonal().any()


SEXED = named(2100, ["1", "2", "23", "24", "25", "26"])
SEXED[7] = "1 v7 -8 A C"


def test_distances_agree_with_plink(tmp_path, device):
    bed = write_bed(tmp_path / "a", cohort(seeded(), 70, 2100), variants=SEXED)
    prefix = plink("plink1.9", bed, "--distance", "bin", "square", "flat-missing")
    result = gpukern.pdist(gpukern.genotypes(bed), "cityblock", square=True, device=device)
    assert_allclose(result.ravel(), np.fromfile(f"{prefix}.dist.bin"), 1e-12)


def test_kinship_agrees_with_plink(tmp_path, device):
    bed = write_bed(tmp_path / "a", cohort(seeded(), 70, 2100), variants=SEXED)
    theirs = np.fromfile(f"{plink('plink2', bed, '--make-king', 'bin', 'square')}.king.bin")
    result = gpukern.pdist(gpukern.genotypes(bed), "king", square=True, device=device)
    assert_allclose(0.5 - result.ravel(), theirs, 0, 1e-15)


@pytest.mark.parametrize("metric", ["cityblock", "king"])
def test_halves_that_plink_wrote_give_the_whole_cohorts_distances(tmp_path, device, metric):
    counts = cohort(seeded(), 30, 2100)
    counts[:15, 20:30], counts[15:, 25:35] = 0, 2
    bed, halves = write_bed(tmp_path / "a", counts, variants=SEXED), []
    for first in (0, 15):
        (keep := tmp_path / "keep").write_text("".join(f"f s{first + i}\n" for i in range(15)))
        half = plink("plink1.9", bed, "--keep", keep, "--make-bed", out=tmp_path / f"from{first}")
        halves.append(gpukern.genotypes(half))
    expected = gpukern.pdist(gpukern.genotypes(bed), metric, square=True)[:15, 15:]
    assert_array_equal(gpukern.cdist(*halves, metric, device=device), expected)
    assert (halves[0].alleles != halves[1].alleles).any()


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


def test_zarr_decides_what_a_lost_chunk_is(tmp_path):
    zarr = pytest.importorskip("zarr", "3.2")
    zarr.create_array(tmp_path, data=calls_of(COUNTS), chunks=(4, 6, 2))
    (tmp_path / "c/1/0/0").unlink()
    strict = zarr.config.set({"array.read_missing_chunks": False})
    with strict, pytest.raises(zarr.errors.ChunkNotFoundError):
        gpukern.pdist(gpukern.genotypes(tmp_path))


def test_chunks_of_several_sizes(tmp_path, device):
    zarr = pytest.importorskip("zarr", "3.2")
    with zarr.config.set({"array.rectilinear_chunks": True}):
        zarr.create_array(tmp_path, shape=(11, 6, 2), dtype="i1", chunks=[[3, 8], [1, 5], [2]])[
            :
        ] = calls_of(COUNTS)
        result = gpukern.pdist(gpukern.genotypes(tmp_path), device=device)
    assert_array_equal(result, gpukern.pdist(COUNTS, missing=-1))


def test_a_store_is_read_by_zarr_itself(tmp_path, monkeypatch):
    zarr = pytest.importorskip("zarr")
    G = gpukern.genotypes(zarr.create_array(tmp_path, data=calls_of(COUNTS)))
    monkeypatch.setattr(zarr.Array, "__getitem__", lambda _, index: calls_of(COUNTS[::-1])[index])
    assert_array_equal(G, COUNTS[::-1])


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
