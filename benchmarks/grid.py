"""``auto`` beside every other native solver. Run ``python -m benchmarks.grid [word]``."""

import sys
import time
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks.paths import draw
from benchmarks.timing import Targets
from pusolve import Problem, group_lasso, l1, l2, mean_loss, solve, solvers_for
from pusolve.solvers.native.plan import NATIVE

SHAPES = {"small": (300, 20), "tall": (20_000, 40), "square": (600, 300), "wide": (150, 2000)}
SHAPES["sparse"] = 2000, 4000
SLACK = 0.01  # Seconds. A shorter delay is not held against ``auto``.


def problems() -> Iterator[tuple[str, Problem]]:
    for (shape, (n, d)), loss in product(SHAPES.items(), ("squared", "logistic", "hinge")):
        X, y = draw("squared" if loss == "squared" else "logistic", n, d)
        if shape == "sparse":
            X = sparse.csr_array(X * (np.abs(X) > 2.5))
        steps = sparse.eye_array(d - 1, d, k=1) - sparse.eye_array(d - 1, d)
        penalties = {"l2": l2(), "l1": l1(), "fused": l1() + l1(matrix=steps)}
        for name, penalty in (penalties | {"groups": group_lasso(np.arange(d) // 5)}).items():
            lam = 0.02 if shape == "wide" else 0.004
            yield f"{shape} {loss} {name}", Problem(mean_loss(loss, X, y), lam=lam, penalty=penalty)


def seconds(problem: Problem, solver: str, limit: float | None) -> tuple[float, str]:
    """Return the better of two times to a proof, and the solver that gave it."""
    times = []
    for _ in range(2):
        began = time.process_time()
        found = solve(problem, solver, time_limit=limit, strict=False)
        if found.status != "optimal":
            return np.inf, found.solver
        times.append(time.process_time() - began)
    return min(times), found.solver


def grid(targets: Targets, word: str = "") -> Iterator[list[str]]:
    ratios = {}
    for name, problem in (each for each in problems() if word in each[0]):
        ours, chosen = best = seconds(problem, "auto", None)
        for solver in (each for each in solvers_for(problem) if each in NATIVE and each != chosen):
            best = min(best, seconds(problem, solver, 1.5 * best[0] + SLACK))
        ratios[name] = ours / best[0]
        print(f"{name}: {chosen} {1e3 * ours:.0f} ms, {best[1]} {1e3 * best[0]:.0f} ms", flush=True)
        targets.at_most(name, (ours - SLACK) / best[0], 2)
    worst, values = max(ratios, key=ratios.__getitem__), np.array(list(ratios.values()))
    yield ["Problems", "`auto` within twice the best", "Median ratio", "Worst"]
    cells = str(len(values)), str(np.sum(values <= 2)), f"{np.median(values):.1f}"
    yield [*cells, f"{ratios[worst]:.1f}: {worst}"]


if __name__ == "__main__":
    misses = Targets()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        print(*grid(misses, *sys.argv[1:]), *misses.missed, sep="\n")
    sys.exit(bool(misses.missed))
