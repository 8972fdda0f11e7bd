"""The speed benchmark's other tables: paths, growth with the rows, and memory."""

import multiprocessing
import resource
import sys
import tempfile
import time
import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse
from threadpoolctl import threadpool_limits

from benchmarks import cases, datasets
from benchmarks.timing import best_times, duration
from pusolve import PUProblem, RidgeProblem, solve, solve_path

LOSSES = ("double_hinge", "logistic", "squared")
LAMS = np.logspace(-1, -5, 30)


def _solve(build: Any, **options: Any) -> None:
    solve(build(**options))


def _cold(build: Any) -> None:
    for lam in LAMS[1::3]:
        solve(build(lam=lam))


def _path(build: Any) -> None:
    solve_path(build(lam=1.0), LAMS)


def paths() -> Iterator[list[str]]:
    yield ["30 values of λ, 1e-1 to 1e-5; target ≤ 10 cold solves", *LOSSES]
    shapes = [cases.tall(10_000, 50), cases.tall(100_000, 100), cases.tall(10**6, 50)]
    for name, data in [
        *shapes,
        *([cases.ADULT, cases.TEXT] if datasets.data_folder().is_dir() else []),
    ]:
        cells = []
        for loss in LOSSES:
            build = partial(data(), loss=loss)
            path, ten = best_times(partial(_path, build), partial(_cold, build), budget=4)
            cells.append(f"{duration(path)}: **{10 * path / ten:.1f}** cold solves")
        yield [name, *cells]


def _peak(build: Any, **options: Any) -> int:
    tracemalloc.start()
    _solve(build, **options)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak


def growth() -> Iterator[list[str]]:
    yield ["1,000,000 × 50, λ = 1e-4", *LOSSES]
    P, U = datasets.gaussian_pu(10**6, 50)
    small = partial(PUProblem, P[:10_000].copy(), U[:100_000].copy(), prior=0.4, lam=1e-4)
    large = partial(PUProblem, P, U, prior=0.4, lam=1e-4)
    times = [
        best_times(partial(_solve, small, loss=loss), partial(_solve, large, loss=loss))
        for loss in LOSSES
    ]
    yield ["Time against a tenth of the rows; target ≤ 12", *(f"{b / a:.1f}×" for a, b in times)]
    shares = [f"{_peak(large, loss=loss) / (P.nbytes + U.nbytes):.2f}" for loss in LOSSES]
    yield ["Extra memory as a share of the float64 input; target ≤ 0.35", *shares]
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "U.npy"), U.astype(np.float32))
        mapped = np.load(Path(folder, "U.npy"), mmap_mode="r")
        build = partial(PUProblem, P.astype(np.float32), mapped, prior=0.4, lam=1e-4)
        size = (P.nbytes + U.nbytes) / 2
        shares = [f"{_peak(build, loss=loss) / size:.2f}" for loss in LOSSES]
    yield ["The same for a memory-mapped float32 input", *shares]


def _huge_sparse(kind: str) -> str:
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
    return f"{duration(seconds)}, {_peak_resident() / 1e9:.2f} GB"


def _peak_resident() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, ru_maxrss would include the parent's peak.
        return 1024 * int(status.read_text().split("VmHWM:")[1].split()[0])
    unit = 1 if sys.platform == "darwin" else 1024
    return unit * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def huge_sparse() -> Iterator[list[str]]:
    kinds = ("ridge", *LOSSES)
    yield ["100,000 × 1,000,000, 50 entries a row, λ = 1e-4", *kinds]
    with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
        cells = pool.map(_huge_sparse, kinds, chunksize=1)
    yield ["Time, and the process's peak memory; target < 2 GB", *cells]
