"""Time pusolve beside its peers, and write the tables and the plot of docs/performance.md."""

import argparse
import re
import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks import resources
from benchmarks.cases import CASES, Case, regression
from benchmarks.peers import InaccurateError
from benchmarks.timing import best_times, describe_machine, duration
from pusolve import NegativeRiskWarning, RidgeRegressorCV, solve, solvers_for

DOCS = Path(__file__).resolve().parents[1] / "docs"
PACKAGES = ["numpy", "scipy", "cvxpy", "clarabel", "scikit-learn", "rehline"]
ITERATIVE = ("newton_cg", "augmented_lagrangian")


@dataclass(frozen=True)
class Result:
    name: str
    solver: str
    ours: float
    peer_name: str
    peer: float
    target: float | None
    two_threads: float
    best_native: float | None = None

    def cells(self) -> list[str]:
        if self.peer_name == "Gram":
            ratio, unit, sign = self.ours / self.peer, " Grams", "≤"
            met = self.target is None or ratio <= self.target
        else:
            ratio, unit, sign = self.peer / self.ours, "×", "≥"
            met = ratio >= (self.target or 1)
        verdict = "" if met else " (missed)" if self.target else " (we lose)"
        return [
            self.name,
            f"`{self.solver}`",
            duration(self.ours),
            f"{self.peer_name}, {duration(self.peer)}",
            f"**{ratio:,.{0 if ratio >= 20 else 1 if ratio >= 2 else 2}f}{unit}**{verdict}",
            f"{sign} {self.target:g}" if self.target else "",
            f"{self.ours / self.two_threads:.1f}×",
            f"{self.ours / self.best_native:.1f}" if self.best_native else "",
        ]


def _best_native(build: Any, chosen: str, seconds: float) -> float:
    """Return the time of the fastest native solver; each is stopped once it has clearly lost."""
    problem, best = build(), seconds
    natives = [n for n in solvers_for(problem) if n not in (chosen, "osqp") and ":" not in n]
    for name in natives:
        rows = problem.X if hasattr(problem, "X") else problem.X_unl
        order = rows.shape[1] if name in ("newton", "screening") else min(rows.shape)
        if name not in ITERATIVE and order > 4000:
            continue  # A time limit cannot interrupt its first factorisation.

        def run(name: str = name) -> Any:
            return solve(build(), name, time_limit=2 * seconds, strict=False)

        if run().status == "optimal":
            other, auto = best_times(run, lambda: solve(build()), budget=1)
            best = min(best, seconds * other / auto)
    return best


def measure(case: Case) -> Result:
    build = case.builder()
    solution = solve(build())
    ours, peer = best_times(lambda: solve(build()), case.peer(build(), solution))
    with threadpool_limits(2):
        (two,) = best_times(lambda: solve(build()))
    best = _best_native(build, solution.solver, ours)
    return Result(case.name, solution.solver, ours, case.peer_name, peer, case.target, two, best)


def measure_leave_one_out(name: str) -> Result:
    from sklearn.linear_model import RidgeCV

    X, y = regression(100_000, 100).args  # type: ignore[attr-defined]
    lams = np.logspace(-7, 0, 50)
    ours = partial(RidgeRegressorCV(lams=lams).fit, X, y)
    peer = partial(RidgeCV(alphas=2 * len(y) * lams).fit, X, y)
    np.testing.assert_allclose(ours().coef_, peer().coef_, atol=1e-5)
    seconds, peer_seconds = best_times(ours, peer)
    with threadpool_limits(2):
        (two,) = best_times(ours)
    return Result(name, "RidgeRegressorCV", seconds, "scikit-learn RidgeCV", peer_seconds, 10, two)


def comparisons(only: str, results: list[Result]) -> Iterator[list[str]]:
    yield ["Case", "Solver", "Time", "Peer", "Result", "Target", "2 threads", "auto / best"]
    jobs = [(f"{case.name} {case.peer_name}", partial(measure, case)) for case in CASES]
    name = "ridge, 100,000 × 100, 50 values of λ with leave-one-out error"
    for label, job in [*jobs, (name, partial(measure_leave_one_out, name))]:
        if re.search(only, label):
            try:
                results.append(job())
                yield results[-1].cells()
            except (FileNotFoundError, ModuleNotFoundError, InaccurateError) as reason:
                yield [label, "", "", f"not measured: {reason}", "", "", "", ""]


def markdown(rows: Iterable[list[str]]) -> str:
    """Print each row as it is measured, and return the table."""
    lines: list[str] = []
    for cells in rows:
        rule = "" if lines else "\n|" + "---|" * len(cells)
        lines.append(f"| {' | '.join(cells)} |{rule}")
        print(lines[-1], flush=True)
    return "\n".join(lines)


def plot(results: list[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    shown = sorted((r for r in results if r.peer_name != "Gram"), key=lambda r: r.peer / r.ours)
    ratios = np.array([result.peer / result.ours for result in shown])
    figure = Figure(figsize=(10, 0.3 * len(shown) + 1), layout="constrained")
    ax = figure.subplots()
    colours = np.where(ratios >= 1, "tab:blue", "tab:red")
    ax.barh(range(len(shown)), ratios - 1, left=1, color=colours)
    for row, (result, ratio) in enumerate(zip(shown, ratios, strict=True)):
        label = f" {ratio:,.{0 if ratio >= 20 else 1}f}× {result.peer_name}"
        ax.text(max(ratio, 1), row, label, va="center", fontsize=8)
    ax.set_yticks(range(len(shown)), [result.name for result in shown], fontsize=8)
    ax.set(xscale="log", xlim=(0.3, 60 * ratios.max()), ylim=(-0.7, len(shown) - 0.3))
    ax.set_xlabel("Speed-up over the peer, one thread")
    ax.axvline(1, color="black", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)
    figure.savefig(path, dpi=100)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--only",
        default="",
        metavar="REGEX",
        help="print the matching rows, or the tables paths, growth or huge_sparse; write nothing",
    )
    only, results = parser.parse_args().only, []
    warnings.simplefilter("ignore", NegativeRiskWarning)
    with threadpool_limits(1):
        tables = [markdown(comparisons(only, results))]
        for table in (resources.paths, resources.growth, resources.huge_sparse):
            if re.search(only, table.__name__):
                tables.append(markdown(table()))
    if not only:
        page = DOCS / "performance.md"
        before, _, after = page.read_text(encoding="utf-8").split("<!-- measured -->")
        body = "\n\n".join(["", describe_machine(PACKAGES), *tables, ""])
        page.write_text("<!-- measured -->".join([before, body, after]), encoding="utf-8")
        plot(results, DOCS / "images" / "performance.png")


if __name__ == "__main__":
    main()
