"""Time pusolve beside its peers, and rewrite the tables and the plot of docs/performance.md.

The exit status is 1 if a target is missed.
"""

import argparse
import math
import re
import sys
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import cases, resources
from benchmarks.grid import grid
from benchmarks.paths import families, shared_work
from benchmarks.peers import Peer, Task
from benchmarks.timing import Targets, best_times, describe_machine, duration, second_core
from pusolve import Solution

PAGE = Path(__file__).resolve().parents[1] / "docs" / "performance.md"
PACKAGES = "numpy scipy numba scikit-learn skglm glum celer rehline cvxpy clarabel piqp"
TOL = 1e-8
DEFAULT_TOL = 1e-5  # A peer that is left at its defaults need only agree this closely.
SLOW = 3.0  # Seconds. A peer that takes longer is run only once.

Rows = Iterator[list[str]]


def _excess(task: Task, ours: list[Solution], models: list) -> float:
    """Return the largest relative excess of a peer's objectives over our lower bounds."""
    problem = task.problem()
    return max(
        (problem.replace(lam=lam).objective(*model) - best.lower_bound) / best.scale
        for lam, best, model in zip(task.lams, ours, models, strict=True)
    )


def _qualify(peer: Peer, task: Task, ours: list[Solution], limit: float) -> tuple[float, float]:
    """Return a peer's time at its loosest accurate tolerance, and that tolerance.

    The time is infinite if it is never accurate, or once a run has taken longer than ``limit``.
    """
    peer.warm_up(task)
    for tol in peer.tolerances or (0.0,):
        began, models = time.process_time(), []
        for model in peer.fit(task, tol):
            models.append(model)
            if time.process_time() - began > limit:
                return math.inf, tol
        seconds = time.process_time() - began
        if _excess(task, ours, models) <= (TOL if peer.tolerances else DEFAULT_TOL):
            return seconds, tol
    return math.inf, 0.0


def _compare(case: cases.Case, targets: Targets) -> tuple[float, list[str]]:
    task = case.task()
    run = partial(resources.run, task)
    ours, times, repeated = run(), {}, {}
    for peer in case.peers:
        limit = 1.3 * min(times.values(), default=math.inf)
        times[peer.name], tol = _qualify(peer, task, ours, limit)
        if times[peer.name] < SLOW:
            repeated[peer.name] = lambda peer=peer, tol=tol: list(peer.fit(task, tol))
    seconds, *again = best_times(run, *repeated.values(), budget=1.5)
    times |= {name: min(times[name], each) for name, each in zip(repeated, again, strict=True)}
    name = min(times, key=times.__getitem__)
    if times[name] == math.inf:
        raise RuntimeError(f"no peer reaches the accuracy on {case.name}")
    ratio = times[name] / seconds
    targets.at_least(f"{case.name}, against {name}", ratio, case.target)
    return ratio, [
        case.name,
        f"`{run()[-1].solver}`",
        duration(seconds),
        name,
        duration(times[name]) + ("" if name in repeated else " (one run)"),
        f"**{ratio:,.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f}×**",
        second_core(run, 0.3),
        ", ".join(other for other in times if other != name),
    ]


def comparisons(section: str, only: str, targets: Targets) -> Rows:
    yield ["Case", "Solver", "Time", "Fastest peer", "Its time", "Speed-up", "2 cores", "Also run"]
    ratios = []
    for case in cases.SECTIONS[section]:
        if re.search(only, case.name):
            ratio, cells = _compare(case, targets)
            ratios.append(ratio)
            yield cells
    if section == "text" and not only:
        targets.at_least("the median on text", float(np.median(ratios)), cases.TEXT_MEDIAN)


def markdown(rows: Iterable[list[str]]) -> str:
    """Print each row as it is measured, and return the table."""
    lines: list[str] = []
    for cells in rows:
        rule = "" if lines else "\n|" + "---|" * len(cells)
        lines.append(f"| {' | '.join(cells)} |{rule}")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def rewrite(section: str, body: str) -> None:
    """Replace what stands between a section's two markers."""
    marker = f"<!-- {section} -->"
    before, _, after = PAGE.read_text(encoding="utf-8").split(marker)
    PAGE.write_text(marker.join([before, f"\n\n{body}\n\n", after]), encoding="utf-8")


def plot() -> None:
    """Draw every comparison that the page holds, whichever run measured it."""
    from matplotlib.figure import Figure

    pattern = r"^\| ([^|]+) \| `\w+` \|[^|]+\| ([^|]+) \|[^|]+\| \*\*([\d,.]+)×"
    found = re.findall(pattern, PAGE.read_text(encoding="utf-8"), re.MULTILINE)
    shown = sorted((float(ratio.replace(",", "")), name, peer) for name, peer, ratio in found)
    ratios = np.array([each[0] for each in shown])
    figure = Figure(figsize=(10, 0.25 * len(shown) + 1), layout="constrained")
    ax = figure.subplots()
    colours = np.where(ratios >= 1, "tab:blue", "tab:red")
    ax.barh(range(len(shown)), ratios - 1, left=1, color=colours)
    for row, (ratio, _, peer) in enumerate(shown):
        ax.text(max(ratio, 1), row, f" {ratio:,g}× {peer}", va="center", fontsize=8)
    ax.set_yticks(range(len(shown)), [each[1] for each in shown], fontsize=8)
    ax.set(xscale="log", xlim=(0.1, 60 * ratios.max()), ylim=(-0.7, len(shown) - 0.3))
    ax.set_xlabel("Speed-up over the fastest peer, one thread")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(PAGE.parent / "images" / "performance.png", dpi=100)


def main() -> int:
    others = {"families": families, "shared_work": shared_work, "grid": grid} | resources.TABLES
    names = [*cases.SECTIONS, *others]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sections", nargs="+", choices=names, default=names)
    parser.add_argument(
        "--only", default="", metavar="REGEX", help="print the matching comparisons; write nothing"
    )
    args, targets = parser.parse_args(), Targets()
    tables: dict[str, Callable[[Targets], Rows]] = {
        name: partial(comparisons, name, args.only) for name in cases.SECTIONS
    } | ({} if args.only else others)
    for section in filter(tables.__contains__, args.sections):
        try:
            with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
                table = markdown(tables[section](targets))
        except (FileNotFoundError, ModuleNotFoundError) as reason:
            targets.missed.append(f"{section} was not measured: {reason}")
            continue
        if not args.only:
            rewrite(section, table)
            rewrite("machine", describe_machine(PACKAGES.split()))
            plot()
    print("\nMissed:", *targets.missed, sep="\n- ") if targets.missed else print("\nNo miss.")
    return bool(targets.missed)


if __name__ == "__main__":
    sys.exit(main())
