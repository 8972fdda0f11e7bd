"""``pusolve demo``: a cross-validated path, a comparison of solvers and a caught bug.

The output is ASCII, and fits a terminal of 80 by 24.
"""

import textwrap
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import Lasso
from sklearn.preprocessing import scale

from pusolve import Problem, PUProblem, check, compare, cross_validate, l1, mean_loss
from pusolve.cli.console import Console
from pusolve.solvers.table import external_names

_WIDTH = 79
_KNOWN = 100  # Of the 212 malignant tumours.


def run(args: Namespace, console: Console) -> bool:
    """Print the demo. Return whether pusolve's answers are proven and the bug is caught."""
    X, y = load_diabetes(return_X_y=True)
    X = scale(X)
    lasso = _choose_lam(Problem(mean_loss("squared", X, y), lam=1, penalty=l1()))
    proven, caught = _compare_solvers(), _catch_bug(lasso, X, y)
    print("For your own data, see `pusolve fit --help` and `pusolve rank --help`.")
    return proven and caught


def _choose_lam(lasso: Problem) -> Problem:
    found = cross_validate(lasso)
    n_folds, n_lams = found.losses.shape
    print("1. A cross-validated lasso path for the progress of diabetes in 442 patients")
    print(f"{'lam':>8}  features  held-out error")
    marks = dict.fromkeys(found.lams[[0, -1]], "")
    marks |= {found.lam_1se: "within one standard error of the best", found.lam_min: "the best"}
    for lam, coef, error in zip(found.lams, found.path.coefs, found.mean, strict=True):
        if lam in marks:
            print(f"{lam:8.3g}{np.count_nonzero(coef):10}{error:16.0f}  {marks[lam]}".rstrip())
    print(f"   All {(n_folds + 1) * n_lams:,} fits are proven optimal.\n", flush=True)
    return lasso.replace(lam=found.lam_min)


def _compare_solvers() -> bool:
    X, benign = load_breast_cancer(return_X_y=True)
    X, malignant = scale(X[:, :10]), benign == 0  # The means of the ten measurements.
    known = np.random.default_rng(0).choice(np.flatnonzero(malignant), _KNOWN, replace=False)
    U, prior = np.delete(X, known, axis=0), float(np.delete(malignant, known).mean())
    # "osqp" and "cvxpy:osqp" are one solver, and get one column.
    backends = {name.removeprefix("cvxpy:"): name for name in external_names()}
    solvers = {"pusolve": "auto"} | backends
    print(
        f"2. Learning from {_KNOWN} malignant tumours and {len(U)} unlabeled ones, by each solver"
    )
    print(f"   {'loss':12}" + "".join(f" {name:>8}" for name in solvers))
    proven = True
    for loss in "squared", "logistic", "double_hinge":
        problem = PUProblem(X[known], U, prior=prior, lam=0.1, loss=loss)
        rows = compare(problem, solvers, time_limit=5).rows
        print(f"   {loss:12}" + "".join(f" {_cell(row):>8}" for row in rows), flush=True)
        proven &= rows[0].status == "optimal"
    print("   Milliseconds for an answer that is then proven optimal. A dash: declined.\n")
    return proven


def _cell(row: Any) -> str:
    if row.status == "optimal":
        return f"{1000 * row.solver_seconds:.1f}"
    return "-" if row.status == "declined" else "unproven"


def _catch_bug(lasso: Problem, X: Any, y: Any) -> bool:
    print("3. A caught bug: the best lam above is passed to scikit-learn's Lasso as alpha")
    verdict = check(lasso, Lasso(alpha=lasso.lam, tol=1e-10, max_iter=100_000).fit(X, y))
    found = [f"check() finds its objective {verdict.excess:.3g} above the optimum."]
    # After its colon, a message lists the conventions that could cause the slip.
    found += [each.message.partition(":")[0].rstrip(".") + "." for each in verdict.diagnoses[:1]]
    text = textwrap.fill(" ".join(found).replace("·", "*"), _WIDTH - 3)
    print(textwrap.indent(text, "   "), end="\n\n")
    return not verdict.ok and bool(verdict.diagnoses)
