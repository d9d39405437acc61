"""Builds the one extension module: C with the host compiler, CUDA with nvcc.

GPUKERN_CUDA=0          build for the CPU alone
GPUKERN_CUDA_ARCHS=...  architectures, such as "80,90a"; "75-ptx" embeds PTX without machine code
GPUKERN_WERROR=1        treat warnings as errors
CC, CFLAGS, NVCCFLAGS and LDFLAGS work as usual.
"""

import os
import platform
import shlex
import shutil
import subprocess
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

# Hopper's machine code (90a) runs nowhere else, so later cards need PTX of their own.
DEFAULT_ARCHS = "75,80,90a,100,120,120-ptx"
ISA_FLAGS = {
    "avx2": ["-mavx2", "-mfma", "-mf16c", "-mpopcnt"],
    "avx512": ["-mavx512f", "-mavx512bw", "-mavx512dq", "-mavx512vl", "-mfma", "-mf16c"],
}
WERROR = os.environ.get("GPUKERN_WERROR") == "1"
ARCHS = os.environ.get("GPUKERN_CUDA_ARCHS", DEFAULT_ARCHS).replace(",", " ").split()


def knows_archs(nvcc: Path) -> bool:
    known = subprocess.run([nvcc, "--list-gpu-arch"], capture_output=True, text=True).stdout.split()
    return all(f"compute_{arch.partition('-')[0].rstrip('af')}" in known for arch in ARCHS)


def find_nvcc() -> Path | None:
    """From CUDA_HOME, else PATH, else NVIDIA's wheels, preferring one new enough for ARCHS."""
    if os.environ.get("GPUKERN_CUDA") == "0":
        return None
    candidates = [Path(home, "bin/nvcc") for home in [os.environ.get("CUDA_HOME")] if home]
    candidates += [Path(found) for found in [shutil.which("nvcc")] if found]
    candidates += [Path(entry, "nvidia/cu13/bin/nvcc") for entry in sys.path]
    present = [path.resolve() for path in candidates if path.is_file()]
    return max(present, key=knows_archs, default=None)


def cuda_root(nvcc: Path) -> Path:
    """The toolkit's folder, as nvcc reports it: what PATH holds may be a wrapper script."""
    report = subprocess.run(
        [nvcc, "--dryrun", "-c", "none.cu"], capture_output=True, text=True, check=True
    )
    lines = report.stderr.splitlines()
    return Path(next(line[7:] for line in lines if line.startswith("#$ TOP="))).resolve()


def host_compiler() -> list[str]:
    return shlex.split(os.environ.get("CC", "cc"))


def c_command(source: Path, with_cuda: bool) -> list[str]:
    # Contraction is off so that compensated sums survive; kernels ask for FMA by name.
    command = [*host_compiler(), "-std=c11", "-O3", "-ffp-contract=off", "-fno-math-errno"]
    command += ["-fno-trapping-math", "-fPIC", "-fvisibility=hidden", "-pthread", "-D_GNU_SOURCE"]
    command += ["-Wall", "-Wextra", "-Wshadow", *["-Werror"] * WERROR, "-Icsrc"]
    command += [f'-DGK_CUDA_ARCHS="{" ".join(ARCHS)}"'] * with_cuda
    command += ISA_FLAGS.get(source.stem, [])
    if source.parent.name == "python":
        command += ["-isystem", sysconfig.get_path("include"), "-isystem", numpy.get_include()]
    return command + shlex.split(os.environ.get("CFLAGS", ""))


def cuda_command(nvcc: Path) -> list[str]:
    # Without exceptions and guarded statics the objects need no C++ run-time library.
    host = "-fPIC,-fvisibility=hidden,-fno-exceptions,-fno-threadsafe-statics,-Wall,-Wextra"
    command = [str(nvcc), "-std=c++17", "-O3", "-fmad=false", "-Icsrc", "-Icuda"]
    command += ["-Xcompiler", host]
    command += ["-Werror", "all-warnings", "-Xcompiler", "-Werror"] * WERROR
    for arch in ARCHS:
        number, _, ptx = arch.partition("-")
        command += [f"-gencode=arch=compute_{number},code={'compute' if ptx else 'sm'}_{number}"]
    return command + shlex.split(os.environ.get("NVCCFLAGS", ""))


def compile_if_stale(command: list[str], source: Path, target: Path) -> None:
    """Compiles unless the object is newer than all it includes and came from the same command."""
    depends, record = target.with_suffix(".d"), target.with_suffix(".command")
    command = [*command, "-MMD", "-MF", str(depends), "-c", str(source), "-o", str(target)]
    if target.exists() and record.exists() and record.read_text() == shlex.join(command):
        inputs = map(Path, shlex.split(depends.read_text().replace("\\\n", " ").partition(":")[2]))
        if all(path.exists() and path.stat().st_mtime < target.stat().st_mtime for path in inputs):
            return
    print(f"compiling {source}", flush=True)
    target.parent.mkdir(parents=True, exist_ok=True)
    record.unlink(missing_ok=True)
    subprocess.run(command, check=True)
    record.write_text(shlex.join(command))


class BuildExtension(build_ext):
    def build_extension(self, ext: Extension) -> None:
        nvcc = find_nvcc()
        x86 = platform.machine() == "x86_64"
        commands = {cu: cuda_command(nvcc) for cu in Path("cuda").rglob("*.cu")} if nvcc else {}
        for path in sorted(Path("csrc").rglob("*.c")):
            if x86 or path.stem not in ISA_FLAGS:
                commands[path] = c_command(path, with_cuda=nvcc is not None)
        objects = [Path(self.build_temp, path).with_suffix(".o") for path in commands]
        with ThreadPoolExecutor(os.cpu_count()) as pool:
            list(pool.map(compile_if_stale, commands.values(), commands, objects))

        target = Path(self.get_ext_fullpath(ext.name))
        target.parent.mkdir(parents=True, exist_ok=True)
        link = [*host_compiler(), "-shared", "-pthread", *sorted(map(str, objects)), "-lm"]
        if nvcc:
            root = cuda_root(nvcc)
            link += [f"-L{root / 'lib64'}", f"-L{root / 'lib'}", "-lcudart_static", "-ldl", "-lrt"]
            link += ["-Wl,--exclude-libs,ALL"]  # Keeps our CUDA runtime apart from any other.
        if sys.platform == "darwin":
            link += ["-undefined", "dynamic_lookup"]
        link += shlex.split(os.environ.get("LDFLAGS", ""))
        subprocess.run([*link, "-o", str(target)], check=True)


setup(
    ext_modules=[Extension("gpukern._native", ["csrc/python/module.c"], py_limited_api=True)],
    cmdclass={"build_ext": BuildExtension},
    options={"bdist_wheel": {"py_limited_api": "cp311"}},
)
