"""Chooses the CUDA toolkit, and the GPU architectures to compile for."""

import ctypes
import os
import platform
import re
import shutil
import subprocess
import sys
from pathlib import Path

# Machine code serves the later cards of its major version, except 90a's and the Jetsons' (sm_87 and
# sm_110). For those, and for cards newer than the toolkit, the driver compiles the newest PTX that
# is no newer than the card.
DEFAULT_ARCHS = ["75", "80", "86", "90a", "100", "120", "80-ptx", "100-ptx"]
# What "native" means without a card. PTX is the quickest to compile, and this runs on any card.
CARDLESS_ARCH = "75-ptx"
OLDEST_ARCH = 75
OLDEST_CUDA = 12

# These name each other without version bounds, and only a matching set works.
NVIDIA_WHEELS = [
    "nvidia-cuda-nvcc==13.0.88",
    "nvidia-nvvm==13.0.88",
    "nvidia-cuda-crt==13.0.88",
    "nvidia-cuda-runtime==13.0.96",
    "nvidia-cuda-cccl==13.0.85",
]
NVCC_IN_WHEELS = "nvidia/cu13/bin/nvcc"


class Toolkit:
    """A CUDA toolkit, as its nvcc describes it."""

    def __init__(self, nvcc: str | Path) -> None:
        self.nvcc = Path(nvcc).resolve()
        self.version: str = re.findall(r"release (\d+\.\d+)", self._ask("--version"))[0]
        self.major = int(self.version.partition(".")[0])

    def __str__(self) -> str:
        return f"CUDA {self.version} ({self.nvcc})"

    def _ask(self, *options: str) -> str:
        answer = subprocess.run([self.nvcc, *options], capture_output=True, text=True)
        if answer.returncode:
            sys.exit(f"error: {self.nvcc} does not work: {answer.stderr.strip()}")
        return answer.stdout + answer.stderr

    def root(self) -> Path:
        """The folder with the libraries. It is not nvcc's parent if that is a wrapper script."""
        report = self._ask("--dryrun", "-c", "none.cu")
        return Path(re.findall(r"^#\$ TOP=(.*)", report, re.MULTILINE)[0]).resolve()

    def known_archs(self) -> list[int]:
        numbers = map(int, re.findall(r"compute_(\d+)", self._ask("--list-gpu-arch")))
        return sorted(number for number in numbers if number >= OLDEST_ARCH)


def _warn(message: str) -> None:
    print(f"warning: {message}", file=sys.stderr, flush=True)


def _wants_cuda() -> bool:
    return os.environ.get("GPUKERN_CUDA") != "0"


def _installed() -> Toolkit | None:
    """The toolkit that the user chose, by CUDA_HOME or else by PATH."""
    if home := os.environ.get("CUDA_HOME"):
        nvcc = Path(home, "bin/nvcc")
        if not nvcc.is_file():
            sys.exit(f"error: CUDA_HOME is {home}, which has no bin/nvcc; correct it or unset it")
        toolkit = Toolkit(nvcc)
        if toolkit.major < OLDEST_CUDA:
            sys.exit(f"error: CUDA_HOME holds {toolkit}; gpukern needs {OLDEST_CUDA}.0 or later")
        return toolkit
    if found := shutil.which("nvcc"):
        toolkit = Toolkit(found)
        if toolkit.major >= OLDEST_CUDA:
            return toolkit
        _warn(f"passing over {toolkit} on PATH; gpukern needs {OLDEST_CUDA}.0 or later")
    return None


def _fetched() -> Toolkit | None:
    """The toolkit in NVIDIA's wheels."""
    paths = (Path(entry, NVCC_IN_WHEELS) for entry in sys.path)
    return next((Toolkit(nvcc) for nvcc in paths if nvcc.is_file()), None)


def _driver_version() -> int:
    """The newest CUDA that the driver supports, such as 12040 for 12.4, or 0 with no driver."""
    version = ctypes.c_int()
    try:
        ctypes.CDLL("libcuda.so.1").cuDriverGetVersion(ctypes.byref(version))
    except OSError:
        return 0
    return version.value


def _cards() -> set[int]:
    """The compute capabilities of the cards that are present, such as 86."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return set()
    count, card, major, minor = (ctypes.c_int() for _ in range(4))
    if driver.cuInit(0) or driver.cuDeviceGetCount(ctypes.byref(count)):
        return set()
    found = set()
    for number in range(count.value):
        driver.cuDeviceGet(ctypes.byref(card), number)
        driver.cuDeviceComputeCapability(ctypes.byref(major), ctypes.byref(minor), card)
        found.add(10 * major.value + minor.value)
    return found


def _native_archs(known: list[int]) -> list[str]:
    """Machine code for each card that is present, or PTX for one that the toolkit does not know."""

    def arch_for(card: int) -> str:
        if card in known:
            return "90a" if card == 90 else str(card)
        return "100-ptx" if card > 100 and 100 in known else "80-ptx"

    return [arch_for(card) for card in sorted(_cards()) if card >= OLDEST_ARCH] or [CARDLESS_ARCH]


def _default_archs(known: list[int]) -> list[str]:
    """Beside 100-ptx, only ARM's Jetson Orin would run 80-ptx, which adds 4 MB to a wheel."""
    unused = ["80-ptx"] if 100 in known and platform.machine() == "x86_64" else []
    return [arch for arch in DEFAULT_ARCHS if arch not in unused]


def requirements() -> list[str]:
    """NVIDIA's wheels, if the build needs a compiler and they exist for this platform."""
    exist = platform.libc_ver()[0] == "glibc" and platform.machine() in ("x86_64", "aarch64")
    return NVIDIA_WHEELS if _wants_cuda() and exist and not _installed() else []


def choose() -> Toolkit | None:
    """The toolkit to build with, or None for a CPU-only build."""
    if not _wants_cuda():
        return None
    toolkit = _installed() or _fetched()
    if not toolkit:
        _warn("found no nvcc in CUDA_HOME, on PATH or in NVIDIA's wheels, so no GPU can be used")
        return None
    major, minor = divmod(_driver_version() // 10, 100)
    if 0 < major < toolkit.major:
        _warn(
            f"this machine's driver supports CUDA {major}.{minor}, so a build by {toolkit} cannot "
            f"use its GPUs; update the driver, or set CUDA_HOME to a toolkit for CUDA "
            f"{max(major, OLDEST_CUDA)} and build again"
        )
    return toolkit


def choose_archs(toolkit: Toolkit) -> list[str]:
    """Those in GPUKERN_CUDA_ARCHS, or else the default ones that the toolkit knows."""
    named = os.environ.get("GPUKERN_CUDA_ARCHS", "").replace(",", " ").split()
    if "native" in named:
        named = [arch for arch in named if arch != "native"] + _native_archs(toolkit.known_archs())
    known = list(map(str, toolkit.known_archs()))
    wanted = list(dict.fromkeys(named)) or _default_archs(toolkit.known_archs())
    unknown = [arch for arch in wanted if re.sub(r"[af]?(-ptx)?$", "", arch) not in known]
    if unknown and named:
        sys.exit(
            f"error: GPUKERN_CUDA_ARCHS names {' '.join(unknown)}, but {toolkit} can build gpukern "
            f"only for {' '.join(known)}"
        )
    if unknown:
        _warn(f"leaving out the architectures {' '.join(unknown)}, which {toolkit} does not know")
    return [arch for arch in wanted if arch not in unknown]
