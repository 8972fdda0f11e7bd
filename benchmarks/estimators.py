"""Time whole fits of the estimators, in CPU seconds. Run ``python -m benchmarks.estimators``."""

import time
from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.linear_model import Ridge, RidgeCV

from benchmarks.datasets import gaussian_pu
from benchmarks.trials import print_table
from pusolve import PUClassifierCV, PURanker, RidgeRegressor, RidgeRegressorCV


def least_seconds(*functions: Callable[[], Any], rounds: int = 3) -> list[float]:
    """Return each function's least CPU time over interleaved rounds."""

    def seconds(function: Callable[[], Any]) -> float:
        began = time.process_time()
        function()
        return time.process_time() - began

    return np.min([list(map(seconds, functions)) for _ in range(rounds)], axis=0).tolist()


def one_call(kind: Any, n: int, rounds: int) -> list[str]:
    """Fit with the defaults to n unlabeled rows and a tenth as many positives."""
    pos, unl = gaussian_pu(n, 20)
    X, s = np.vstack([pos, unl]), np.arange(len(pos) + n) < len(pos)
    [ours] = least_seconds(lambda: kind().fit(X, s), rounds=rounds)
    return [f"`{kind.__name__}()`, {len(X):,} × 20", f"{ours:.2g}", ""]


def ten_targets(n: int, d: int) -> list[list[str]]:
    """Fit ridge to correlated columns, at one λ and at the best of twenty."""
    rng, lams = np.random.default_rng(0), np.geomspace(1, 1e-5, 20)
    X = rng.standard_normal((n, d)) @ np.linalg.cholesky(0.8 ** abs(np.arange(d) - np.c_[:d])).T
    Y = X @ rng.standard_normal((d, 10)) + rng.standard_normal((n, 10))
    pairs = (RidgeRegressor(1e-3), Ridge(2e-3 * n)), (RidgeRegressorCV(lams), RidgeCV(2 * n * lams))
    rows = []
    for pair in pairs:
        times = least_seconds(*(lambda model=model: model.fit(X, Y) for model in pair))
        name = f"`{type(pair[0]).__name__}`, ten targets, {n:,} × {d}"
        rows.append([name, *(f"{each:.2g}" for each in times)])
    return rows


def main() -> None:
    rows = ten_targets(20_000, 100)
    rows += [one_call(PUClassifierCV, 5000, 3), one_call(PURanker, 5000, 3)]
    rows += [one_call(PURanker, 1_000_000, 1)]
    print_table(["Fit", "Seconds", "scikit-learn"], rows)


if __name__ == "__main__":
    main()
