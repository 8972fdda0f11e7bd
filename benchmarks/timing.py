"""Time things, and describe the machine that they ran on."""

import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import threadpool_info


@dataclass
class Targets:
    """Collects the targets that a run misses."""

    missed: list[str] = field(default_factory=list)

    def at_least(self, what: str, figure: float, target: float | None) -> None:
        if target and not figure >= target:
            self.missed.append(f"{what}: {figure:.3g}, not at least {target:g}")

    def at_most(self, what: str, figure: float, target: float | None) -> None:
        if target and not figure <= target:
            self.missed.append(f"{what}: {figure:.3g}, not at most {target:g}")


def best_times(*functions: Callable[[], Any], budget: float = 2.0) -> list[float]:
    """Return each function's least time over up to 9 rounds.

    The rounds interleave the functions, so that a slow spell of the machine hits them alike. A
    function drops out once it has used ``budget`` seconds.
    """
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(9):
        for function, spent in zip(functions, times, strict=True):
            if sum(spent) < budget:
                began = time.perf_counter()
                function()
                spent.append(time.perf_counter() - began)
    return [min(spent) for spent in times]


def describe_machine(packages: list[str]) -> str:
    """Return a sentence on the hardware and the versions."""
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    names = [line.split(":")[1].strip() for line in lines if line.startswith("model name")]
    blas = next(library for library in threadpool_info() if library["user_api"] == "blas")
    kernels = f" with {blas['architecture']} kernels" if "architecture" in blas else ""
    return (
        f"{names[0] if names else platform.processor()}, {os.cpu_count()} cores, "
        f"{platform.system()}; {blas['internal_api']}{kernels}; "
        f"Python {platform.python_version()}, "
        + ", ".join(f"{name} {version(name)}" for name in packages)
        + "."
    )


def duration(seconds: float) -> str:
    """Write a time with about three digits."""
    if seconds >= 0.9995:
        return f"{seconds:.3g} s"
    return f"{1000 * seconds:.3g} ms"
