"""Solve from Parquet on workers that cannot hold the data, beside the solve in memory.

Run with ``python -m benchmarks.out_of_core``. At the default size it writes 4 GB to a temporary
folder, and the in-memory solves need about 9 GB; ``--rows`` makes it smaller. Each problem has a
most number of passes, and the client and each worker must stay under 1 GB.

Every line of the table is measured in a process of its own, with a cluster of its own. The time is
that of building the problem and solving it, so for Dask it includes every read of the files.
"Sent" is all that left a worker during the solve, for the client or another worker.
"""

import argparse
import logging
import math
import multiprocessing
import os
import resource
import shutil
import sys
import tempfile
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import pusolve
from benchmarks.datasets import correlated
from benchmarks.timing import describe_machine

# By name, the most passes, and how the PU problem differs from the usual one. Too high a prior
# makes the unbiased risk negative.
PROBLEMS: dict[str, tuple[int, dict[str, Any]]] = {
    "ridge": (3, {}),
    "squared": (3, {"loss": "squared"}),
    "logistic": (10, {"loss": "logistic"}),
    "double_hinge": (25, {}),
    "l1_logistic": (12, {"loss": "logistic", "penalty": pusolve.l1()}),
    "negative_logistic": (30, {"loss": "logistic", "prior": 0.6, "lam": 1e-7}),
    "negative_double_hinge": (30, {"prior": 0.6, "lam": 1e-7}),
    "floored_logistic": (30, {"loss": "logistic", "prior": 0.6, "nonnegative": True}),
    "floored_double_hinge": (30, {"prior": 0.6, "nonnegative": True}),
}
MEMORY_LIMIT = 10**9
PRIOR, LAM = 0.4, 1e-3
ROWS_PER_FILE = 100_000

warnings.simplefilter("ignore", pusolve.NegativeRiskWarning)


@dataclass(frozen=True)
class Result:
    solution: pusolve.Solution
    seconds: float
    client_bytes: int
    loading_seconds: float = 0.0
    worker_bytes: int = 0
    sent_bytes: int = 0
    workers_lost: int = 0


def write_table(folder: Path, n_rows: int, n_features: int) -> None:
    """Write two correlated Gaussians, a label on 1 row in 20, and a target."""
    rng = np.random.default_rng(0)
    coef = rng.standard_normal(n_features)
    for number, first in enumerate(range(0, n_rows, ROWS_PER_FILE)):
        size = min(ROWS_PER_FILE, n_rows - first)
        labelled = rng.random(size) < 0.05
        sign = np.where(labelled | (rng.random(size) < PRIOR), 1.0, -1.0)
        X = correlated(size, n_features, rng) + 3 * sign[:, None] / math.sqrt(n_features)
        frame = pd.DataFrame(X).add_prefix("x")
        frame = frame.assign(label=labelled, target=X @ coef + rng.standard_normal(size))
        # Random floats neither repeat nor compress.
        frame.to_parquet(folder / f"{number:05}.parquet", compression=None, use_dictionary=False)


def build(kind: str, X: Any, label: Any, target: Any) -> Any:
    if kind == "ridge":
        return pusolve.RidgeProblem(X, target, lam=LAM)
    options = {"prior": PRIOR, "lam": LAM, "loss": "double_hinge"} | PROBLEMS[kind][1]
    return pusolve.PUProblem.from_labels(X, label, **options)


def peak_bytes() -> int:
    """Return the most resident memory that this process has had."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def worker_figures(dask_worker: Any) -> tuple[int, int]:
    return peak_bytes(), dask_worker.transfer_outgoing_bytes_total


def on_cluster(kind: str, folder: Path, n_workers: int) -> Result:
    import dask.dataframe as dd
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=n_workers,
        threads_per_worker=1,
        memory_limit=MEMORY_LIMIT,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard": False, "dashboard_address": "127.0.0.1:0"},
        silence_logs=logging.ERROR,
    )
    with cluster, Client(cluster) as client:
        before = set(client.run(os.getpid).values())
        began = time.perf_counter()
        table = dd.read_parquet(folder)
        X = table.drop(columns=["label", "target"])
        solution = pusolve.solve(build(kind, X, table["label"], table["target"]))
        seconds = time.perf_counter() - began
        peaks, sent = zip(*client.run(worker_figures).values(), strict=True)
        lost = len(before - set(client.run(os.getpid).values()))
    return Result(solution, seconds, peak_bytes(), 0.0, max(peaks), sum(sent), lost)


def in_memory(kind: str, folder: Path, n_rows: int, n_features: int) -> Result:
    began = time.perf_counter()
    X, label, target = np.empty((n_rows, n_features)), np.empty(n_rows, bool), np.empty(n_rows)
    for number, file in enumerate(sorted(folder.iterdir())):
        frame, rows = pd.read_parquet(file), slice(number * ROWS_PER_FILE, None)
        for whole, part in ((label, frame.pop("label")), (target, frame.pop("target")), (X, frame)):
            whole[rows][: len(part)] = part
    loaded = time.perf_counter()
    solution = pusolve.solve(build(kind, X, label, target))
    return Result(solution, time.perf_counter() - loaded, peak_bytes(), loaded - began)


def apart(function: Any, *arguments: Any) -> Any:
    """Call a function in a new process, whose peak memory is then that call's."""
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def misses(kind: str, result: Result, reference: Result) -> list[str]:
    """Return the targets that a solve on the cluster did not meet."""
    found, best = result.solution, reference.solution
    checks = {
        "passes": found.passes <= PROBLEMS[kind][0],
        "memory": max(result.client_bytes, result.worker_bytes) < MEMORY_LIMIT,
        "a worker was restarted": not result.workers_lost,
        "objective": abs(found.objective - best.objective) <= found.gap + best.gap,
    }
    return [f"{kind}: {name}" for name, met in checks.items() if not met]


def table_line(kind: str, where: str, result: Result) -> str:
    solution, time_taken = result.solution, f"{result.seconds:.1f} s"
    if result.loading_seconds:
        time_taken += f", after {result.loading_seconds:.1f} s to load"
    cells = [
        kind.replace("_", " "),
        where,
        time_taken,
        solution.passes,
        f"{result.client_bytes / 1e6:,.0f} MB",
        f"{result.worker_bytes / 1e6:,.0f} MB" if result.worker_bytes else "",
        f"{result.sent_bytes / 1e6:,.1f} MB" if result.worker_bytes else "",
        f"{solution.gap:.0e}",
    ]
    return "| " + " | ".join(map(str, cells)) + " |"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rows", type=int, default=10_000_000)
    parser.add_argument("--features", type=int, default=50)
    parser.add_argument("--problems", nargs="+", choices=PROBLEMS, default=list(PROBLEMS))
    parser.add_argument("--workers", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--folder", default=tempfile.gettempdir(), help="where to write the data")
    args = parser.parse_args()
    size = 8 * args.rows * args.features
    if shutil.disk_usage(args.folder).free < 1.2 * size:
        parser.error(f"{args.folder} has no room for {size / 1e9:.1f} GB; choose another --folder")

    print(f"{args.rows:,} × {args.features} ({size / 1e9:.1f} GB).")
    print(describe_machine(["numpy", "dask", "pyarrow"]), end="\n\n")
    print("| Problem | Where | Time | Passes | Client's peak | Worker's peak | Sent | Gap |")
    print("|---|---|--:|--:|--:|--:|--:|--:|")
    missed = []
    with tempfile.TemporaryDirectory(dir=args.folder) as name:
        folder = Path(name)
        apart(write_table, folder, args.rows, args.features)
        for kind in args.problems:
            reference = apart(in_memory, kind, folder, args.rows, args.features)
            print(table_line(kind, "in memory", reference), flush=True)
            for n_workers in args.workers:
                where = f"{n_workers} worker{'s' * (n_workers > 1)}"
                result = apart(on_cluster, kind, folder, n_workers)
                print(table_line(kind, where, result), flush=True)
                missed += misses(kind, result, reference)
    print("\nMissed: " + "; ".join(missed) if missed else "\nEvery target is met.")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
