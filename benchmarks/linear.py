"""The cross-validated estimators beside their peers. Run ``python -m benchmarks.linear``.

Everyone gets one thread and the same five folds. glum is skipped where it is not installed.
"""

import os
import subprocess
import sys
import tempfile
import warnings
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.datasets import load_diabetes
from sklearn.linear_model import LassoCV, LogisticRegressionCV
from sklearn.metrics import log_loss, mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from threadpoolctl import threadpool_limits

from benchmarks.datasets import table
from benchmarks.timing import Targets, best_times, duration
from benchmarks.trials import print_table
from pusolve import LinearClassifier, LinearRegressor, l1

FOLDS = KFold(5, shuffle=True, random_state=0)
REAL = ("breast_cancer", "digits", "ionosphere", "pageblocks", "spambase", "waveform")


def logistic_cv(**options: Any) -> Any:
    return LogisticRegressionCV(scoring="neg_log_loss", use_legacy_attributes=False, **options)


def races(n: int = 5000, d: int = 200) -> Iterator[tuple[str, Any, Any, Any, dict[str, Any]]]:
    """Yield a task, its data, our estimator, and the peers on the grid that ours has used."""
    rng = np.random.default_rng(0)
    X = rng.standard_normal((n, d)) @ np.linalg.cholesky(0.8 ** abs(np.arange(d) - np.c_[:d])).T
    X = (X - X.mean(axis=0)) / X.std(axis=0)
    f = X[:, :: d // 20] @ rng.normal(size=20)
    f /= f.std()
    classes, counts = 1 * (2 * f + rng.logistic(size=n) > 0), rng.poisson(np.exp(f / 2))
    for task, y, family, ours in [
        ("lasso", f + rng.normal(size=n), "normal", LinearRegressor(penalty=l1())),
        ("logistic, ℓ₂", classes, "binomial", LinearClassifier()),
        ("logistic, ℓ₁", classes, "binomial", LinearClassifier(penalty=l1())),
        ("Poisson, ℓ₁", counts, "poisson", LinearRegressor("poisson", penalty=l1())),
    ]:
        lams = ours.set_params(cv=FOLDS).fit(X, y).cv_.lams / (2 if family == "normal" else 1)
        share, peers = int(ours.penalty is not None), {}
        if family == "normal":
            peers["LassoCV"] = LassoCV(alphas=lams, cv=FOLDS)
        if family == "binomial":
            options = {"l1_ratios": [share], "solver": "saga" if share else "lbfgs"}
            peers["LogisticRegressionCV"] = logistic_cv(Cs=1.25 / n / lams, cv=FOLDS, **options)
        if find_spec("glum"):
            from glum import GeneralizedLinearRegressorCV as Glum

            peers["glum"] = Glum(family=family, alphas=lams, l1_ratio=share, cv=FOLDS)
        yield task, X, y, ours, peers


def speed(targets: Targets) -> None:
    rows = []
    for task, X, y, ours, peers in races():
        own, *others = best_times(*(partial(each.fit, X, y) for each in (ours, *peers.values())))
        for name, seconds in zip(peers, others, strict=True):
            rows.append([task, duration(own), name, duration(seconds), f"{seconds / own:.1f}×"])
            targets.at_least(f"{task}, {name}", seconds / own, 2)
    print_table(["5,000 × 200", "pusolve", "Peer", "Its time", "Speed-up"], rows)


def held_out_loss(model: Any, X: Any, y: Any) -> float:
    losses, has_classes = [], y.dtype == bool
    outer = (StratifiedKFold if has_classes else KFold)(5, shuffle=True, random_state=1)
    for train, test in outer.split(X, y):
        fitted = clone(model).fit(X[train], y[train])
        found = fitted.predict_proba(X[test]) if has_classes else fitted.predict(X[test])
        losses.append((log_loss if has_classes else mean_squared_error)(y[test], found))
    return float(np.mean(losses))


def accuracy(targets: Targets) -> None:
    cases = [("diabetes", load_diabetes(return_X_y=True), LinearRegressor(penalty=l1()), LassoCV())]
    for name in REAL:
        try:
            peer = logistic_cv(l1_ratios=[0], max_iter=1000)
            cases.append((name, table(name), LinearClassifier(), peer))
        except FileNotFoundError as error:
            print(error)
    rows, ratios = [], []
    for name, data, ours, peer in cases:
        own, other = (
            held_out_loss(x, *data) for x in (ours, make_pipeline(StandardScaler(), peer))
        )
        rows.append([name, f"{own:.4g}", type(peer).__name__, f"{other:.4g}"])
        ratios.append(own / other)
    # One small table's ratio moves by several hundredths with the folds.
    targets.at_most("the mean ratio of the held-out losses", float(np.mean(ratios)), 1.01)
    print_table(["Table", "pusolve", "Peer", "Its loss"], rows)


def command(*words: str) -> tuple[float, float]:
    """Return the processor time and the peak megabytes of a command."""
    one_thread = os.environ | {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    line = [sys.executable, "-m", "pusolve", *words]
    with subprocess.Popen(line, stdout=subprocess.DEVNULL, env=one_thread) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        raise RuntimeError(f"{' '.join(line)} failed")
    return usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024


def many_levels(targets: Targets) -> None:
    """Choose λ on 20,000 rows with ten columns of 900 levels."""
    rng = np.random.default_rng(0)
    codes = rng.integers(900, size=(20_000, 10))
    y = rng.normal(0, 0.4, (10, 900))[np.arange(10), codes].sum(axis=1) + rng.normal(size=20_000)
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/levels.csv"
        ("v" + pd.DataFrame(codes).astype(str)).add_prefix("c").assign(y=y).to_csv(
            path, index=False
        )
        one, _ = command("fit", path, "--target", "y", "--lam", "1e-4")
        seconds, peak = command("fit", path, "--target", "y")
    targets.at_most("choosing λ, in fits", seconds / one, 20)
    targets.at_most("its megabytes", peak, 500)
    row = ["20,000 × 9,000", duration(one), duration(seconds), f"{peak:.0f}"]
    print_table(["`fit --target`", "Given λ", "Chosen λ", "MB"], [row])


def main() -> int:
    targets = Targets()
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        many_levels(targets)  # First, since a child counts the memory that it was forked with.
        speed(targets)
        accuracy(targets)
    print(*targets.missed, sep="\n")
    return bool(targets.missed)


if __name__ == "__main__":
    sys.exit(main())
