"""Time things, and describe the machine that they ran on."""

import os
import platform
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from threadpoolctl import ThreadpoolController, threadpool_info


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


def best_times(
    *functions: Callable[[], Any],
    budget: float = 2.0,
    clock: Callable[[], float] = time.process_time,
) -> list[float]:
    """Return each function's least time over 2 to 15 rounds.

    The rounds interleave the functions, so that a slow spell of the machine hits them alike. A
    function drops out once it has used ``budget`` seconds. The default clock suits one thread: it
    leaves out the time that other processes take.
    """
    times: list[list[float]] = [[] for _ in functions]
    for _ in range(15):
        for function, spent in zip(functions, times, strict=True):
            if sum(spent) < budget or len(spent) < 2:
                began = clock()
                function()
                spent.append(clock() - began)
    return [min(spent) for spent in times]


def second_core(function: Callable[[], Any], budget: float) -> str:
    """Return the speed-up of two threads over one, by the wall clock."""
    controller = ThreadpoolController()

    def on(threads: int) -> None:
        with controller.limit(limits=threads):
            function()

    one, two = best_times(partial(on, 1), partial(on, 2), budget=budget, clock=time.perf_counter)
    return f"{one / two:.1f}×"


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
