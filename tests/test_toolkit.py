"""The build's choice of CUDA toolkit and architectures, with scripts standing in for nvcc."""

import os
import platform
import subprocess
import sys
from pathlib import Path

import pytest
from processes import run_python

from buildtools import toolkit
from gpukern import _native, cuda

ROOT = Path(__file__).parents[1]
KNOWN_ARCHS = {
    "11.8": "70 75 80 86 87 89 90",
    "12.4": "70 75 80 86 87 89 90",
    "12.9": "70 75 80 86 87 89 90 100 101 103 120 121",
    "13.0": "75 80 86 87 88 89 90 100 110 103 120 121",
}


@pytest.fixture
def install(tmp_path, monkeypatch):
    """`install("12.4", "PATH")` puts a toolkit on a machine that had neither one nor a driver."""
    for name in ["CUDA_HOME", "GPUKERN_CUDA", "GPUKERN_CUDA_ARCHS"]:
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("PATH", str(tmp_path / "PATH/nvidia/cu13/bin"))
    monkeypatch.setattr(toolkit, "_driver_version", lambda: 0)
    others = [entry for entry in sys.path if not Path(entry, toolkit.NVCC_IN_WHEELS).exists()]
    monkeypatch.setattr(sys, "path", [*others, str(tmp_path / "wheels")])

    def install(version, place):
        nvcc = tmp_path / place / toolkit.NVCC_IN_WHEELS
        nvcc.parent.mkdir(parents=True)
        nvcc.write_text(f"""#!/bin/sh
            case $1 in
            --version) echo "Cuda compilation tools, release {version}, V{version}.1" ;;
            --list-gpu-arch) printf "compute_%s\\n" {KNOWN_ARCHS[version]} ;;
            --dryrun) echo '#$ TOP={tmp_path}/targets' >&2 ;;
            esac
        """)
        nvcc.chmod(0o755)
        if place == "CUDA_HOME":
            monkeypatch.setenv("CUDA_HOME", str(nvcc.parents[1]))
        return nvcc

    return install


@pytest.fixture
def driver(tmp_path):
    """`driver(12040)` gives a folder whose libcuda tells that version, and has `functions`."""

    def driver(version, functions=""):
        source = f"int cuDriverGetVersion(int *version) {{ *version = {version}; return 0; }}"
        command = ["cc", "-shared", "-fPIC", "-x", "c", "-", "-o", tmp_path / "libcuda.so.1"]
        subprocess.run(command, input=source + functions, text=True, check=True, env={"PATH": path})
        return str(tmp_path)

    path = os.environ["PATH"]
    return driver


def test_the_users_toolkit_comes_before_a_newer_one(install, capsys):
    for version, place in [("13.0", "wheels"), ("12.9", "PATH"), ("12.4", "CUDA_HOME")]:
        nvcc = install(version, place)
        chosen = toolkit.choose()
        assert (chosen.version, chosen.nvcc) == (version, nvcc)
    assert capsys.readouterr().err == ""


def test_the_libraries_are_where_nvcc_says(install, tmp_path):
    install("12.9", "PATH")
    assert toolkit.choose().root() == tmp_path / "targets"


def test_without_nvcc_the_build_is_for_the_cpu_and_says_so(install, capsys):
    assert toolkit.choose() is None
    assert "no GPU can be used" in capsys.readouterr().err


def test_cuda_can_be_turned_off(install, monkeypatch, capsys):
    monkeypatch.setenv("GPUKERN_CUDA", "0")
    assert toolkit.requirements() == []
    install("11.8", "CUDA_HOME")
    assert toolkit.choose() is None
    assert capsys.readouterr().err == ""


def test_an_old_nvcc_on_the_path_is_passed_over_aloud(install, capsys):
    install("11.8", "PATH")
    install("13.0", "wheels")
    assert toolkit.choose().version == "13.0"
    assert "passing over CUDA 11.8" in capsys.readouterr().err


def test_an_unusable_cuda_home_ends_the_build(install):
    install("13.0", "PATH")
    nvcc = install("11.8", "CUDA_HOME")
    with pytest.raises(SystemExit, match=r"CUDA 11\.8 .* needs 12\.0 or later"):
        toolkit.choose()
    nvcc.write_text("#!/bin/sh\necho no licence >&2; exit 1")
    with pytest.raises(SystemExit, match="nvcc does not work: no licence"):
        toolkit.choose()
    nvcc.unlink()
    with pytest.raises(SystemExit, match="has no bin/nvcc"):
        toolkit.choose()


@pytest.mark.parametrize(
    ("version", "machine", "archs", "warning"),
    [
        (
            "12.4",
            "x86_64",
            "75 80 86 90a 80-ptx",
            "leaving out the architectures 100 120 100-ptx, which CUDA",
        ),
        ("12.9", "x86_64", "75 80 86 90a 100 120 100-ptx", ""),
        ("13.0", "x86_64", "75 80 86 90a 100 120 100-ptx", ""),
        ("13.0", "aarch64", "75 80 86 90a 100 120 80-ptx 100-ptx", ""),
    ],
)
def test_the_default_architectures_suit_the_toolkit_and_the_processor(
    install, monkeypatch, capsys, version, machine, archs, warning
):
    install(version, "CUDA_HOME")
    monkeypatch.setattr(toolkit.platform, "machine", lambda: machine)
    assert toolkit.choose_archs(toolkit.choose()) == archs.split()
    said = capsys.readouterr().err
    assert warning in said if warning else said == ""


def test_named_architectures_are_built(install, monkeypatch):
    install("13.0", "CUDA_HOME")
    monkeypatch.setenv("GPUKERN_CUDA_ARCHS", "87, 90a 100f,110-ptx")
    assert toolkit.choose_archs(toolkit.choose()) == ["87", "90a", "100f", "110-ptx"]


@pytest.mark.parametrize(
    ("version", "cards", "archs"),
    [
        ("13.0", {90}, "90a"),
        ("13.0", {89, 75, 61}, "75 89"),
        ("12.4", {100, 120}, "80-ptx"),
        ("13.0", {130}, "100-ptx"),
        ("13.0", {61}, "75-ptx"),
        ("13.0", set(), "75-ptx"),
    ],
)
def test_native_means_the_cards_that_are_present(install, monkeypatch, version, cards, archs):
    install(version, "CUDA_HOME")
    monkeypatch.setenv("GPUKERN_CUDA_ARCHS", "native")
    monkeypatch.setattr(toolkit, "_cards", lambda: cards)
    assert toolkit.choose_archs(toolkit.choose()) == archs.split()


def test_native_adds_to_the_other_named_architectures(install, monkeypatch):
    install("13.0", "CUDA_HOME")
    monkeypatch.setenv("GPUKERN_CUDA_ARCHS", "75,90a,native")
    monkeypatch.setattr(toolkit, "_cards", lambda: {86, 90})
    assert toolkit.choose_archs(toolkit.choose()) == ["75", "90a", "86"]


@pytest.mark.skipif(sys.platform != "linux", reason="the driver is Linux's")
@pytest.mark.parametrize(("status", "cards"), [(0, [86, 120]), (100, [])])
def test_the_driver_says_which_cards_are_present(driver, status, cards):
    functions = f"""
        int cuInit(unsigned flags) {{ return {status}; }}
        int cuDeviceGetCount(int *count) {{ *count = 3; return 0; }}
        int cuDeviceGet(int *card, int number) {{ *card = 7 + number; return 0; }}
        int cuDeviceComputeCapability(int *major, int *minor, int card) {{
            *major = card == 9 ? 12 : 8, *minor = card == 9 ? 0 : 6;
            return 0;
        }}
    """
    source = "from buildtools import toolkit; print(sorted(toolkit._cards()))"
    said = run_python(source, LD_LIBRARY_PATH=driver(13000, functions), PYTHONPATH=str(ROOT))
    assert said == str(cards)


@pytest.mark.gpu
def test_the_build_finds_this_card():
    major, minor = cuda.get_current_device().compute_capability
    assert 10 * major + minor in toolkit._cards()


@pytest.mark.parametrize("arch", ["120", "70", "8.6", "sm_86", "80-real"])
def test_a_named_architecture_is_never_dropped(install, monkeypatch, arch):
    install("12.4", "CUDA_HOME")
    monkeypatch.setenv("GPUKERN_CUDA_ARCHS", f"80,{arch}")
    with pytest.raises(SystemExit, match=f"names {arch}, .* only for 75 80 86 87 89 90$"):
        toolkit.choose_archs(toolkit.choose())


@pytest.mark.parametrize(
    ("libc", "machine", "on_path", "fetches"),
    [
        ("glibc", "x86_64", None, True),
        ("glibc", "aarch64", None, True),
        ("glibc", "x86_64", "11.8", True),
        ("glibc", "x86_64", "12.4", False),
        ("glibc", "ppc64le", None, False),
        ("musl", "x86_64", None, False),
        ("", "arm64", None, False),
    ],
)
def test_pip_fetches_nvcc_only_if_it_is_needed_and_exists(
    install, monkeypatch, libc, machine, on_path, fetches
):
    monkeypatch.setattr(platform, "libc_ver", lambda: (libc, ""))
    monkeypatch.setattr(platform, "machine", lambda: machine)
    if on_path:
        install(on_path, "PATH")
    assert toolkit.requirements() == (toolkit.NVIDIA_WHEELS if fetches else [])


@pytest.mark.skipif(sys.platform != "linux", reason="the driver is Linux's")
@pytest.mark.parametrize(
    ("supported", "version", "warns"),
    [(12040, "13.0", True), (12000, "12.9", False), (13000, "13.0", False), (13000, "12.4", False)],
)
def test_a_compiler_newer_than_the_driver_is_warned_of(driver, install, supported, version, warns):
    source = f"""
        import sys
        sys.path[:0] = [{str(install(version, "wheels").parents[3])!r}, {str(ROOT)!r}]
        sys.stderr = sys.stdout
        from buildtools import toolkit
        toolkit.choose()
    """
    said = run_python(source, LD_LIBRARY_PATH=driver(supported))
    if warns:
        assert "driver supports CUDA 12.4" in said
        assert "set CUDA_HOME to a toolkit for CUDA 12" in said
    else:
        assert said == ""


@pytest.mark.skipif(not _native.CUDA_ARCHS, reason="built without CUDA")
def test_info_names_an_old_driver_and_the_cure(driver):
    source = "import gpukern; print(gpukern.info())"
    said = run_python(source, LD_LIBRARY_PATH=driver(11080))
    assert "supports CUDA 11.8" in said
    assert "update the NVIDIA driver" in said
