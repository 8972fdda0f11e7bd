"""Refuse what cannot fit in memory before it is tried."""

import os
from functools import cache
from pathlib import Path

_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")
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


def too_large(needed_bytes: float) -> str | None:
    """Return the reason to decline work that needs this much memory, or None if it fits."""
    limit = machine_bytes() / 2
    if needed_bytes <= limit:
        return None
    return (
        f"it would need about {needed_bytes / 1e9:,.1f} GB of memory, and a solve may use "
        f"{limit / 1e9:,.1f} GB, half of this machine's"
    )
