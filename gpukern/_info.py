"""What this installation can do, and what it will run on."""

import html
import platform

import numpy as np

from gpukern import _config, _native

__all__ = ["info"]


class Info(dict[str, str]):
    """Facts by name, shown as a table."""

    def __repr__(self) -> str:
        width = max(map(len, self), default=0)
        return "\n".join(f"{name:<{width}}  {fact}" for name, fact in self.items())

    def _repr_html_(self) -> str:
        cell = '<{0} style="text-align: left">{1}</{0}>'.format
        rows = (cell("th", html.escape(k)) + cell("td", html.escape(v)) for k, v in self.items())
        return "<table>" + "".join(f"<tr>{row}</tr>" for row in rows) + "</table>"


def _version(number: int) -> str:
    return f"{number // 1000}.{number % 1000 // 10}"


def gpu_facts() -> Info:
    """A line for each GPU, or one that says why there is none."""
    try:
        count, current = _native.find_gpus()
    except _native.CudaError as error:
        return Info({"GPU": f"none usable: {error}"})
    facts = Info()
    for device in range(count):
        name, (major, minor), multiprocessors, total = _native.describe_gpu(device)
        fact = f"{name}, sm_{major}{minor}, {multiprocessors} SMs, {total / 2**30:.1f} GiB"
        if device == current:  # Asking another would take some of its memory.
            try:
                fact += f" ({_native.free_bytes(device) / 2**30:.1f} free)"
            except (_native.CudaError, MemoryError) as error:
                fact += f"; unusable: {error}"
        facts[_config.device_name(device)] = fact
    return facts


def info() -> Info:
    """Describe the build, the settings and the devices, and say why a GPU is unusable.

    The result is a dict of strings that prints as a table, in Jupyter too. This starts CUDA.

    Examples
    --------
    >>> import gpukern
    >>> "threads" in gpukern.info()["CPU"]
    True
    """
    from gpukern import __version__

    driver, runtime = _native.cuda_versions()
    cuda = f"CUDA {_version(runtime)} for {_native.CUDA_ARCHS}" if runtime else "CPU only"
    settings = _config.config()
    limit = f"{settings.memory_limit:,} bytes" if settings.memory_limit else "automatic"
    facts = Info(gpukern=f"{__version__}, {cuda}")
    facts["Python"] = f"{platform.python_version()}, NumPy {np.__version__}"
    isas = " ".join(list(_config.isas())[1:]) or "portable"
    facts["CPU"] = f"{platform.machine()}, {isas}, {settings.threads} threads"
    if driver:
        facts["driver"] = f"supports CUDA {_version(driver)}"
    facts.update(gpu_facts())
    facts["settings"] = f"device {settings.device or 'automatic'}, memory limit {limit}"
    return facts
