"""Reproduce Table 3 of du Plessis, Niu and Sugiyama (ICML 2015): MNIST 0 against each digit.

Run ``python -m benchmarks.table3``. It fails if a mean error of the double hinge is more than 0.4
points from the published one.
"""

import argparse
import csv
import warnings
from typing import Any

import numpy as np
from sklearn.decomposition import PCA
from sklearn.model_selection import StratifiedKFold

from benchmarks.datasets import data_file, mnist
from benchmarks.trials import Trial, draw, print_table
from pusolve import NegativeRiskWarning, PUProblem, WeightedPUProblem, pu_risk, solve, solve_path

TOLERANCE = 0.4
PRIORS = (0.1, 0.4, 0.7)
DIGITS = range(1, 10)
LAMS = np.logspace(0, -3, 7)
# The paper's name, the problem, the loss, and the scale at which the paper prints that loss.
METHODS = {
    "LogReg": (WeightedPUProblem, "logistic", 1.0),
    "C-LL": (PUProblem, "logistic", 1.0),
    "Hinge": (WeightedPUProblem, "hinge", 0.5),
    "C-DH": (PUProblem, "double_hinge", 0.5),
    "Ramp": (WeightedPUProblem, "ramp", 1.0),
}


def test_error(method: str, trial: Trial, lam: float | None) -> float:
    """Return the test error in percent. Without ``lam``, the zero-one PU risk chooses it."""
    kind, loss, scale = METHODS[method]
    X, s = trial.table

    def problem(rows: Any, lam: float) -> Any:
        return kind.from_labels(
            X[rows], s[rows], prior=trial.prior, lam=lam, loss=loss, loss_scale=scale
        )

    if lam is None:
        risks = np.zeros(len(LAMS))
        for train, held_out in StratifiedKFold(5, shuffle=True, random_state=0).split(X, s):
            labelled = s[held_out] == 1
            for index, solution in enumerate(solve_path(problem(train, 1.0), LAMS, tol=1e-4)):
                f = solution.decision_function(X[held_out])
                risks[index] += pu_risk(f[labelled], f[~labelled], prior=trial.prior)
        lam = LAMS[np.argmin(risks.round(12))]
    score = solve(problem(slice(None), lam)).decision_function
    return 100 * trial.error(score(trial.test_pos), score(trial.test_neg))


def published() -> dict[tuple[int, float], dict[str, float]]:
    """Return the paper's errors, by digit and prior."""
    with data_file("published/duplessis2015_table3.csv").open() as file:
        return {
            (int(row["negative_digit"]), float(row["prior"])): {m: float(row[m]) for m in METHODS}
            for row in csv.DictReader(file)
        }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=5, help="draws for each digit and prior")
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    parser.add_argument("--lam", type=float, help="fix λ instead of cross-validating it")
    arguments = parser.parse_args()
    methods, paper = arguments.methods, published()
    warnings.simplefilter("ignore", NegativeRiskWarning)

    images, digits = mnist()
    errors: dict[tuple[int, float, str], list[float]] = {}
    for digit in DIGITS:
        pair = (digits == 0) | (digits == digit)
        X = PCA(2, svd_solver="covariance_eigh").fit_transform(images[pair] / 255)
        X /= X.std(axis=0)
        for prior in PRIORS:
            for repeat in range(arguments.repeats):
                trial = draw(X, digits[pair] == 0, prior, 200, 400, 10 * repeat + digit, 0.3)
                for method in methods:
                    error = test_error(method, trial, arguments.lam)
                    errors.setdefault((digit, prior, method), []).append(error)

    def means(chosen: Any, prior: float, method: str) -> tuple[float, float]:
        ours = np.mean([errors[digit, prior, method] for digit in chosen])
        return float(ours), float(np.mean([paper[digit, prior][method] for digit in chosen]))

    print("Test error in percent, with the published value in brackets.\n")
    rows = [
        [
            f"0 vs {digit}",
            prior,
            *("{:.1f} ({:.1f})".format(*means([digit], prior, m)) for m in methods),
        ]
        for digit in DIGITS
        for prior in PRIORS
    ]
    rows += [
        ["**mean**", prior, *("{:.2f} ({:.2f})".format(*means(DIGITS, prior, m)) for m in methods)]
        for prior in PRIORS
    ]
    print_table(["Digits", "π", *methods], rows)
    if "C-DH" not in methods:
        return 0
    worst = max(abs(np.subtract(*means(DIGITS, prior, "C-DH"))) for prior in PRIORS)
    print(f"The double hinge is at most {worst:.2f} points from the paper; target {TOLERANCE}.")
    return int(worst > TOLERANCE)


if __name__ == "__main__":
    raise SystemExit(main())
