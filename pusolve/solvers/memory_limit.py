"""Refuse what cannot fit in memory before it is tried."""

import math
import os
import sys
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
_USAGE = Path("/proc/self/statm")  # In pages: the address space first, and the data sixth.
_ASSUMED = 16e9  # Where the system does not say, as on Windows.


@cache
def machine_bytes() -> float:
    """Return the memory of this machine, or of the container if that has less."""
    try:
        limits = [float(os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"))]
    except (AttributeError, ValueError, OSError):
        limits = [_ASSUMED]
    for path in _CONTAINER_LIMITS:
        try:
            limits.append(float(Path(path).read_text()))
        except (OSError, ValueError):  # No such control group, or its limit is "max".
            continue
    return min(limits)


def _unused_address_space() -> float:
    """Return what ``ulimit -v`` and ``ulimit -d`` leave this process. Both sides can change."""
    if sys.platform == "win32":
        return math.inf
    import resource

    unused = math.inf
    for kind, field in ((resource.RLIMIT_AS, 0), (resource.RLIMIT_DATA, 5)):
        limit = resource.getrlimit(kind)[0]
        if limit != resource.RLIM_INFINITY:
            pages = int(_USAGE.read_text().split()[field]) if _USAGE.exists() else 0
            unused = min(unused, max(limit - pages * resource.getpagesize(), 0))
    return unused


def too_large(needed_bytes: float) -> str | None:
    """Return the reason to decline work that needs this much memory, or None if it fits."""
    available, whose = min(
        (machine_bytes(), "this machine's"),
        (_unused_address_space(), "what this process's memory limit (ulimit -v or -d) leaves"),
    )
    if needed_bytes <= available / 2:
        return None
    return (
        f"it would need about {needed_bytes / 1e9:,.1f} GB of memory, and a solve may use "
        f"{available / 2e9:,.1f} GB, half of {whose}"
    )
