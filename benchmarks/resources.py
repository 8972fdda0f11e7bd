"""The speed benchmark's tables without a peer: passes, paths, growth, memory and the first call."""

import multiprocessing
import os
import pickle
import resource
import subprocess
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import cases
from benchmarks.paths import draw
from benchmarks.peers import Task
from benchmarks.timing import Targets, best_times, duration, second_core
from pusolve import Problem, PUProblem, RidgeProblem, Solution, l1, mean_loss, solve, solve_path

LOSSES = ("double_hinge", "logistic", "squared")
LAMS = tuple(np.logspace(-1, -5, 30))
GRAMS = {"double_hinge": 3.5, "logistic": 2.5, "squared": 2}
COLD_SOLVES, LAM_MAX, GROWTH, EXTRA_MEMORY, INTERCEPT, HUGE_BYTES = 12, 10, 12, 0.35, 2, 2e9

Rows = Iterator[list[str]]


def run(task: Task) -> list[Solution]:
    """Go from arrays to certified answers."""
    problem = task.problem()
    return solve_path(problem, task.lams) if len(task.lams) > 1 else [solve(problem)]


def intercept(targets: Targets) -> Rows:
    yield ["Double hinge PU, SwissProt", *(f"λ = {lam:.0e}" for lam in cases.TEXT_LAMS)]
    cells = []
    for lam in cases.TEXT_LAMS:
        task = cases.pu(cases.TEXT_PU, "double_hinge", lam)
        both = partial(run, task), partial(run, replace(task, fit_intercept=False))
        seconds, without = best_times(*both, budget=0.5)
        targets.at_most(f"the cost of an intercept at λ = {lam:g}", seconds / without, INTERCEPT)
        cells.append(f"{duration(seconds)}: **{seconds / without:.1f}×**")
    yield ["With an intercept, and against the time without", *cells]


def _cold(task: Task) -> None:
    for lam in task.lams[1::3]:
        solve(task.problem(lam))


def paths(targets: Targets) -> Rows:
    yield ["PU data", *LOSSES]
    for data in (cases.SMALL_PU, cases.synthetic_pu(100_000, 100), cases.ADULT_PU, cases.TEXT_PU):
        cells = []
        for loss in LOSSES:
            task = cases.pu(data, loss, *LAMS)
            run(task), run(task)  # The second call may load the compiled loops.
            path, ten = best_times(partial(run, task), partial(_cold, task), budget=1)
            most = COLD_SOLVES if loss == "double_hinge" else None
            targets.at_most(f"cold solves in a {loss} path, {data.name}", 10 * path / ten, most)
            cells.append(f"{duration(path)}: **{10 * path / ten:.1f}** cold solves")
        yield [data.name, *cells]


def lam_max(targets: Targets) -> Rows:
    shapes, cells = [(100, 1000), (200, 2000), (500, 5000)], []
    yield ["Hinge with ℓ₁", *(f"{n} × {d:,}" for n, d in shapes)]
    for n, d in shapes:
        problem = Problem(mean_loss("hinge", *draw("logistic", n, d)), lam=1, penalty=l1())
        half = problem.replace(lam=problem.lam_max() / 2)
        seconds, cold = best_times(problem.lam_max, partial(solve, half), budget=1)
        targets.at_most(f"cold solves in lam_max, {n} × {d}", seconds / cold, LAM_MAX)
        cells.append(f"{duration(seconds)}: **{seconds / cold:.1f}** cold solves")
    yield ["`lam_max`, against a solve at half of it", *cells]


def _peak(task: Task) -> float:
    """Return the most memory that a solve takes, as a share of its input."""
    tracemalloc.start()
    run(task)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / (task.X.nbytes + task.y.nbytes)


def tall(targets: Targets) -> Rows:
    yield ["Loss", "Time", "Grams", "2 cores", "Against a tenth", "Extra memory", "On float32"]
    P, U, _ = cases.LARGE_PU.load()
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "U.npy"), U.astype(np.float32))
        mapped = {"X": np.load(Path(folder, "U.npy"), mmap_mode="r"), "y": P.astype(np.float32)}
        for loss, is_l1 in (*((loss, False) for loss in LOSSES), ("logistic", True)):
            name = loss.replace("_", " ") + " with ℓ₁" * is_l1
            task = cases.pu(cases.LARGE_PU, loss, 1e-4, is_l1=is_l1)
            tenth = replace(task, X=U[: len(U) // 10].copy(), y=P[: len(P) // 10].copy())
            seconds, gram, small = best_times(
                partial(run, task), lambda: U.T @ U, partial(run, tenth), budget=1.5
            )
            shares = _peak(task), _peak(replace(task, **mapped))
            targets.at_most(f"Grams, {name}", seconds / gram, None if is_l1 else GRAMS[loss])
            targets.at_most(f"growth, {name}", seconds / small, GROWTH)
            targets.at_most(f"extra memory, {name}", max(shares), EXTRA_MEMORY)
            ratios = second_core(partial(run, task), 1.5), f"{seconds / small:.1f}×"
            grams = f"**{seconds / gram:.1f}**"
            yield [name, duration(seconds), grams, *ratios, *(f"{each:.2f}" for each in shares)]


_FIRST_CALL = """
import pickle, sys, time
data = open(sys.argv[1], "rb").read()
began = time.perf_counter()
from benchmarks.peers import Task
from pusolve import solve
task = Task(**pickle.loads(data))
solve(task.problem())
print(time.perf_counter() - began)
"""


def first_call(targets: Targets) -> Rows:
    yield ["Case", "Solver", "First ever", "First in a process", "Later"]
    for name, task in (
        ("double hinge PU, 10,000 × 50", cases.pu(cases.SMALL_PU, "double_hinge", 1e-3)),
        ("double hinge PU, SwissProt", cases.pu(cases.TEXT_PU, "double_hinge", 1e-3)),
        ("ℓ₁ logistic, 1,000 × 10,000", cases.lasso(cases.WIDE, "logistic", 0.05)),
    ):
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "task").write_bytes(pickle.dumps(vars(task)))
            command = [sys.executable, "-W", "ignore", "-c", _FIRST_CALL, str(Path(folder, "task"))]
            settings = os.environ | {"NUMBA_CACHE_DIR": folder, "OPENBLAS_NUM_THREADS": "1"}
            firsts = [float(subprocess.check_output(command, env=settings)) for _ in range(2)]
        solver = f"`{run(task)[0].solver}`"
        yield [name, solver, *map(duration, [*firsts, *best_times(partial(run, task), budget=0.5)])]


def _huge_sparse(kind: str) -> tuple[float, int]:
    """Runs in a process of its own, whose peak memory includes the data and the interpreter."""
    rng, n, d = np.random.default_rng(0), 110_000, 10**6
    # Word frequencies fall as a power of the rank, as in text.
    columns = (d * rng.random(50 * n) ** 3).astype(np.int32)
    X = sparse.csr_array((rng.random(50 * n) / 4, columns, 50 * np.arange(n + 1)), (n, d))
    X.sum_duplicates()
    y = X @ rng.standard_normal(d)
    positive = y > np.quantile(y, 0.6)
    labelled = np.flatnonzero(positive)[:10_000]
    P, U = X[labelled], X[np.setdiff1d(np.arange(n), labelled)]
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        began = time.perf_counter()
        if kind == "ridge":
            solve(RidgeProblem(U, np.delete(y, labelled), lam=1e-4))
        else:
            solve(PUProblem(P, U, prior=0.34, lam=1e-4, loss=kind))
        seconds = time.perf_counter() - began
    return seconds, _peak_resident()


def _peak_resident() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, ru_maxrss would include the parent's peak.
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def huge_sparse(targets: Targets) -> Rows:
    kinds = ("ridge", *LOSSES)
    yield ["100,000 × 1,000,000, 50 entries a row, λ = 1e-4", *kinds]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        found = pool.map(_huge_sparse, kinds, chunksize=1)
    targets.at_most("bytes on huge sparse data", max(peak for _, peak in found), HUGE_BYTES)
    cells = (f"{duration(seconds)}, {peak / 1e9:.2f} GB" for seconds, peak in found)
    yield ["Time, and the process's peak memory", *cells]


_TABLES = intercept, paths, lam_max, tall, huge_sparse, first_call
TABLES = {table.__name__: table for table in _TABLES}
