"""Checking before a step that it fits in memory, so that the process is not killed during it."""

lazy import psutil

from howdah.core.cgroups import read_memory_headrooms
from howdah.core.errors import HowdahError
from howdah.core.messages import MessageText, OptionRef

UNCHECKED_BYTES = 256 << 20


def get_available_bytes() -> int:
    """Return the least of what the machine, the control groups and the resource limits leave."""
    process = psutil.Process()
    usage = process.memory_info()
    available = [psutil.virtual_memory().available + psutil.swap_memory().free]
    available += read_memory_headrooms(usage.rss)
    if hasattr(psutil, "RLIMIT_DATA"):
        for resource, used in ((psutil.RLIMIT_DATA, usage.data), (psutil.RLIMIT_AS, usage.vms)):
            if (limit := process.rlimit(resource)[0]) != psutil.RLIM_INFINITY:
                available.append(limit - used)
    return int(min(available))


def require_memory(byte_count: float, step: str, remedy: MessageText) -> None:
    if byte_count > UNCHECKED_BYTES and byte_count > (available := get_available_bytes()):
        raise HowdahError(
            t"{step} needs about {byte_count / 1e9:,.1f} GB of memory, and "
            t"{max(available, 0) / 1e9:,.1f} GB is free. "
            t"Try {remedy}, or a cluster with {OptionRef('engine', 'spark')}."
        )
