"""Checks that the tile loops fit in each architecture's shared memory, from what ptxas reports.

A tile loop asks at launch for its stages, which cuda/distance/pipeline.cuh holds to a size. What it
declares as `__shared__` comes on top of those, and only a launch on that very card would fail.
"""

import re

# The KiB that a thread block may have, less those of the stages. Ampere's and Blackwell's code must
# fit the consumer cards that run it too.
SPARE_KIB = {"75": 64 - 64, "90a": 227 - 192}
USUAL_SPARE_KIB = 99 - 96

# By the type of the first parameter.
TILE_LOOP = re.compile("gk_tiling|gk_stream_job")
KERNEL = re.compile(r"Compiling entry function '(\w+)' for 'sm_(\w+)'.*?(Used [^\n]*)", re.DOTALL)
REPORT_LINE = re.compile(r"^(ptxas info\s*:|\s+\d+ bytes stack frame).*\n", re.MULTILINE)


def excesses(messages: str) -> list[str]:
    """A complaint about each tile loop that does not fit, from `nvcc --resource-usage`."""
    return [
        f"{kernel} declares {used} bytes of shared memory, but sm_{arch} has {spare} to spare"
        for kernel, arch, usage in KERNEL.findall(messages)
        for used in re.findall(r"(\d+) bytes smem", usage)
        if TILE_LOOP.search(kernel)
        and int(used) > (spare := 1024 * SPARE_KIB.get(arch, USUAL_SPARE_KIB))
    ]


def without_report(messages: str) -> str:
    return REPORT_LINE.sub("", messages)
