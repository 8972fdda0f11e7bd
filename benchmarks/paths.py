"""Paths and cross-validation beside glmnet and adelie. Run ``python -m benchmarks.paths [word]``.

A peer that is absent is skipped. glmnet needs R: ``conda install -c conda-forge r-glmnet``, with
``Rscript`` on the path or named in PUSOLVE_RSCRIPT. adelie pins NumPy 1, so install it in an
environment of its own, and name that one's Python in PUSOLVE_ADELIE.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy.signal import lfilter
from sklearn.linear_model import Ridge
from threadpoolctl import threadpool_limits

from benchmarks.timing import Targets, best_times, duration, second_core
from pusolve import Problem, cross_validate, group_lasso, l1, mean_loss, solve, solve_path

FAMILIES = {"squared": "gaussian", "logistic": "binomial"}
ACCURACY = 2e-8  # Of the objective at the first λ.
SCRIPTS = Path(__file__).parent / "outside"


class Case(NamedTuple):
    loss: str
    n: int
    d: int
    target: float
    group: int = 1
    folds: int = 0

    def __str__(self) -> str:
        kind = {"squared": "lasso"}.get(self.loss, self.loss) + ", in groups" * (self.group > 1)
        return f"{'ten folds: ' * bool(self.folds)}{kind}, {self.n:,} × {self.d:,}"


CASES = [
    Case("squared", 442, 10, 0.25),
    Case("squared", 5000, 200, 2.5),
    Case("squared", 100_000, 100, 3),
    Case("squared", 500, 10_000, 1.5),
    Case("logistic", 569, 30, 1),
    Case("logistic", 5000, 200, 2),
    Case("logistic", 50_000, 100, 3),
    Case("logistic", 500, 10_000, 1.5),
    Case("poisson", 5000, 200, 2),
    Case("squared", 5000, 200, 1.5, group=5),
    Case("logistic", 500, 5000, 1, group=5),
    Case("multinomial", 3000, 100, 1.5),
    Case("squared", 20_000, 100, 10, folds=10),
    Case("logistic", 5000, 200, 2, folds=10),
]


def draw(loss: str, n: int, d: int, outputs: int = 1) -> tuple[np.ndarray, np.ndarray]:
    """Return columns with the correlation 0.8^|i − j|, and labels from 20 of them at most."""
    rng, rho, used = np.random.default_rng(0), 0.8 if d > 10 else 0.5, min(20, d // 2)
    X = lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.standard_normal((n, d + 30)))[:, 30:].copy()
    f = X[:, rng.choice(d, used, replace=False)] @ rng.standard_normal((used, outputs))
    f /= f.std()
    if loss == "multinomial":
        return X, (2 * f + rng.gumbel(size=f.shape)).argmax(axis=1).astype(float)
    f = f if outputs > 1 else f[:, 0]
    if loss == "logistic":
        return X, np.sign(2 * f + rng.logistic(size=n))
    return X, 1.0 * rng.poisson(np.exp(f / 2)) if loss == "poisson" else f + rng.normal(
        size=f.shape
    )


def pose(case: Case) -> tuple[Callable[[], Problem], np.ndarray, dict[str, np.ndarray]]:
    """Return what builds the problem, its values of λ, and the arrays that a peer reads."""
    X, y = draw(case.loss, case.n, case.d, 5 if case.loss == "multinomial" else 1)
    penalty = l1() if case.group == 1 else group_lasso(np.arange(case.d) // case.group)

    def build() -> Problem:
        return Problem(mean_loss(case.loss, X, y), lam=1, penalty=penalty)

    count = 50 if case.loss == "multinomial" else 100
    lams = build().lam_max() * np.geomspace(1, 0.01 if case.d > case.n else 0.001, count)
    files = {"X": X.T, "y": (y + 1) / 2 if case.loss == "logistic" else y}
    files |= {"lams": lams / (2 if case.loss == "squared" else 1)}
    files |= {"groups": np.arange(0, case.d, case.group)}
    return build, lams, files | {"folds": np.arange(case.n if case.folds else 0) % 10}


def peers(case: Case) -> dict[str, list[str]]:
    found, rscript = {}, os.environ.get("PUSOLVE_RSCRIPT") or shutil.which("Rscript")
    if rscript and case.group == 1:
        found["glmnet"] = [rscript, str(SCRIPTS / "glmnet.R")]
    if "PUSOLVE_ADELIE" in os.environ and not case.folds and case.loss != "multinomial":
        found["adelie"] = [os.environ["PUSOLVE_ADELIE"], str(SCRIPTS / "adelie_path.py")]
    return found


def time_peer(command: list[str], case: Case, folder: Path, excess: Callable) -> float:
    """Return a peer's time at the loosest tolerance that is accurate enough, or at the last."""
    for tol in ("1e-7", "1e-9", "1e-11"):
        arguments = [*command, str(folder), FAMILIES.get(case.loss, case.loss), tol]
        one = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
        run = subprocess.run(arguments, capture_output=True, text=True, env=os.environ | one)
        if run.returncode:
            return np.inf
        if excess(np.fromfile(folder / "found")) <= ACCURACY:
            break
    return float(run.stdout.split()[-1])


def measure(case: Case) -> tuple[float, dict[str, float]]:
    build, lams, files = pose(case)
    path, problem = solve_path(build(), lams), build()

    def excess(found: np.ndarray) -> float:
        if found.size != path.coefs.size + path.intercepts.size:
            return np.inf
        models = found.reshape(*path.intercepts.shape, -1)
        values = [
            problem.replace(lam=lam).objective(model[..., 1:], model[..., 0])
            for lam, model in zip(lams[::-3], models[::-3], strict=True)
        ]
        return float(np.max(values - path.objectives[::-3]) / abs(path.objectives[0]))

    with tempfile.TemporaryDirectory() as folder:
        for name, values in files.items():
            np.ascontiguousarray(values, np.float64).tofile(Path(folder, name))
        theirs = {k: time_peer(v, case, Path(folder), excess) for k, v in peers(case).items()}
    run = partial(cross_validate, folds=files["folds"]) if case.folds else solve_path
    return best_times(lambda: run(build(), lams))[0], theirs


def families(targets: Targets, word: str = "") -> Iterator[list[str]]:
    yield ["Work", "Time", "glmnet", "adelie", "Speed-up over the faster"]
    for case in (case for case in CASES if word in str(case)):
        ours, theirs = measure(case)
        times = ours, *(theirs.get(name, np.inf) for name in ("glmnet", "adelie"))
        if (ratio := min(times[1:]) / ours) < np.inf:
            targets.at_least(str(case), ratio, case.target)
        cells = (duration(each) if each < np.inf else "" for each in times)
        yield [str(case), *cells, f"**{ratio:.2g}×**" * (ratio < np.inf)]


def shared_work(targets: Targets) -> Iterator[list[str]]:
    X, Y = draw("squared", 5000, 200, 100)
    ours, peer = best_times(
        lambda: solve(Problem(mean_loss("squared", X, Y), lam=0.01)), lambda: Ridge(25).fit(X, Y)
    )
    targets.at_least("ridge with 100 targets", peer / ours, 1)
    build, lams, _ = pose(CASES[-1])
    cores = second_core(lambda: cross_validate(build(), lams), 5)
    targets.at_least("ten folds on two cores", float(cores[:-1]), 1.6)
    yield ["Work", "Against", "Speed-up"]
    yield ["ridge with 100 targets, 5,000 × 200", "scikit-learn", f"{peer / ours:.1f}×"]
    yield [f"{CASES[-1]}, on two cores", "one core", cores]


if __name__ == "__main__":
    misses = Targets()
    with threadpool_limits(1):
        for row in families(misses, *sys.argv[1:]):
            print(*row, sep=" | ", flush=True)
    print(*misses.missed, sep="\n")
    sys.exit(bool(misses.missed))
