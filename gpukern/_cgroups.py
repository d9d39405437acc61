"""The limits that Linux control groups put on this process, under Docker, Slurm or systemd.

The tightest may lie in the process's own group or in any ancestor. Both versions are read.
"""

import math
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_PROCESS = Path("/proc/self")


def _groups(controller: str) -> Iterator[Path]:
    """The folders of the process's group and its ancestors, wherever they are mounted."""
    try:
        memberships = (_PROCESS / "cgroup").read_text(errors="replace").splitlines()
        mounts = (_PROCESS / "mountinfo").read_text(errors="replace").splitlines()
    except OSError:
        return
    # Version 2 has one hierarchy, whose list of controllers is empty.
    own = {
        "cgroup" if controllers else "cgroup2": Path(path)
        for _, controllers, path in (line.split(":", 2) for line in memberships)
        if not controllers or controller in controllers.split(",")
    }
    for mount in mounts:
        fields, _, filesystem = mount.partition(" - ")
        kind, *_, options = filesystem.split(" ")
        if kind in own and (kind == "cgroup2" or controller in options.split(",")):
            root, point = fields.split(" ")[3:5]
            # A container may have only its own part of the hierarchy mounted.
            inner = own[kind].relative_to(root) if own[kind].is_relative_to(root) else Path()
            yield from (Path(point, folder) for folder in (inner, *inner.parents))


def _numbers(group: Path, *names: str) -> list[int]:
    """What the files hold, or nothing if one is absent or says "max" or -1 for no limit."""
    with suppress(OSError, ValueError):
        numbers = [int(word) for name in names for word in (group / name).read_text().split()]
        if min(numbers) > 0:
            return numbers
    return []


def cores() -> int | None:
    """The CPU quota, rounded up to whole cores."""
    quotas = (
        _numbers(group, "cpu.max") or _numbers(group, "cpu.cfs_quota_us", "cpu.cfs_period_us")
        for group in _groups("cpu")
    )
    return min((math.ceil(time / period) for time, period in filter(None, quotas)), default=None)


def memory() -> int | None:
    """The memory limit in bytes."""
    files = "memory.max", "memory.limit_in_bytes"
    limits = (n for group in _groups("memory") for name in files for n in _numbers(group, name))
    return min(limits, default=None)
