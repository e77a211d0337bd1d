"""The limits that Linux control groups, v1 or v2, put on this process."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

FILESYSTEM_ROOT = Path("/")
_MEMORY_FILES = (  # the limit, the usage, and the reclaimable parts of the usage in memory.stat
    ("memory.max", "memory.current", ("active_file", "inactive_file", "slab_reclaimable")),
    (
        "memory.limit_in_bytes",
        "memory.usage_in_bytes",
        ("total_active_file", "total_inactive_file"),
    ),
)
_CPU_FILES = (("cpu.max",), ("cpu.cfs_quota_us", "cpu.cfs_period_us"))


def get_cpu_count() -> int:
    """Return the number of CPUs that the affinity mask and every quota allow, rounded up."""
    return min([os.process_cpu_count() or 1, *_read_cpu_quotas(FILESYSTEM_ROOT)])


@cache
def _read_cpu_quotas(root: Path) -> list[int]:
    quotas = []
    for directory in _find_directories(root, "cpu"):
        for names in _CPU_FILES:
            with suppress(OSError, ValueError):  # the other version's files, or a quota of "max"
                text = " ".join((directory / name).read_text() for name in names)
                quota, period = map(int, text.split())
                if quota > 0:
                    quotas.append(math.ceil(quota / period))
    return quotas


def read_memory_headrooms(resident_bytes: int) -> Iterator[int]:
    """Yield the bytes that each memory limit leaves, after every process that it covers.

    `resident_bytes`, this process's own usage, stands in where a group does not report its usage.
    """
    for directory in _find_directories(FILESYSTEM_ROOT, "memory"):
        statistics: dict[str, int] = {}
        with suppress(OSError, ValueError):
            lines = (directory / "memory.stat").read_text().splitlines()
            statistics = {name: int(value) for name, value in map(str.split, lines)}
        for limit_name, usage_name, reclaimable_names in _MEMORY_FILES:
            if (limit := _read_integer(directory / limit_name)) is None:
                continue
            # v1 also reports the limits of ancestors that a container does not mount.
            limit = min(limit, statistics.get("hierarchical_memory_limit", limit))
            usage = _read_integer(directory / usage_name)
            reclaimable = sum(statistics.get(name, 0) for name in reclaimable_names)
            yield limit - (resident_bytes if usage is None else max(usage - reclaimable, 0))


def _read_integer(path: Path) -> int | None:
    try:
        return int(path.read_text())
    except OSError, ValueError:
        return None


def _find_directories(root: Path, controller: str) -> Iterator[Path]:
    """Yield the directories of this process's group and of its mounted ancestors."""
    try:
        groups, mounts = (
            os.fsdecode((root / "proc/self" / name).read_bytes()).splitlines()
            for name in ("cgroup", "mountinfo")
        )
    except OSError:
        return
    paths = {  # v2 has the empty controller name
        name: PurePosixPath(path)
        for _, names, path in (line.split(":", 2) for line in groups)
        for name in names.split(",")
    }
    for line in mounts:
        mount, _, filesystem = (part.split(" ") for part in line.partition(" - "))
        is_v1 = filesystem[0] == "cgroup" and controller in filesystem[-1].split(",")
        path = paths.get(controller if is_v1 else "")
        if path and (is_v1 or filesystem[0] == "cgroup2"):
            mounted_group, mount_point = map(_unescape_path, mount[3:5])
            # A container may see the host's path, with only its own group mounted.
            relative = path.relative_to(
                mounted_group if path.is_relative_to(mounted_group) else path
            )
            for group in (relative, *relative.parents):
                yield root / mount_point.lstrip("/") / group


def _unescape_path(text: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), text)
