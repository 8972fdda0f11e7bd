"""``pusolve demo``: ridge and the three convex PU problems on real data, by every solver."""

import textwrap
from argparse import Namespace
from typing import Any

import numpy as np
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.preprocessing import scale

from pusolve import PUProblem, RidgeProblem, compare
from pusolve.cli.console import Console

_LABELLED = 100
_LAM = 0.1

# Plain ASCII throughout, so that it prints on any terminal.
_INTRODUCTION = """\
pusolve solves each problem below with its own solvers, and then with each installed backend (osqp
and cvxpy:*). It takes no solver's word: every answer is checked against the data.

  claimed     what the solver says
  status      what the check proves
  excess      how far, at most, the objective lies above the true minimum
  coef_error  the relative distance from the best coefficients"""

_NEXT = """\
To try your own data: `pusolve rank --help`, or in Python

  problem = pusolve.PUProblem(X_pos, X_unl, prior=0.3, lam=0.01)
  solution = pusolve.solve(problem)
  print(pusolve.compare(problem))"""


def run(args: Namespace, console: Console) -> bool:
    """Print the demo. Return whether the automatic choice is proved optimal on every problem."""
    print(_INTRODUCTION)
    X, y = load_diabetes(return_X_y=True, scaled=False)
    _paragraph(f"Regression: the progress of diabetes in {len(y)} patients, from 10 measurements.")
    chosen = [_show("Ridge regression", RidgeProblem(scale(X), y, lam=_LAM))]

    X, benign = load_breast_cancer(return_X_y=True)
    X, malignant = scale(X[:, :10]), benign == 0  # The means of the ten measurements.
    labelled = np.random.default_rng(0).choice(np.flatnonzero(malignant), _LABELLED, replace=False)
    X_unl, hidden = np.delete(X, labelled, axis=0), np.delete(malignant, labelled)
    prior = float(hidden.mean())
    _paragraph(
        f"Positive-unlabeled (PU) learning: of {len(X)} breast tumours, {_LABELLED} are known to "
        f"be malignant. The labels of the other {len(X_unl)} are hidden; the model is told only "
        f"that {prior:.0%} of them are malignant (the prior). It never sees a tumour marked benign."
    )
    for loss in ("squared", "logistic", "double_hinge"):
        problem = PUProblem(X[labelled], X_unl, prior=prior, lam=_LAM, loss=loss)
        chosen.append(_show(f"PU learning, {loss.replace('_', ' ')} loss", problem))
        if solution := chosen[-1].solution:
            right = np.mean((solution.decision_function(X_unl) > 0) == hidden)
            print(f"The model gets {right:.1%} of the hidden labels right.")
    print(f"\n{_NEXT}")
    return all(row.status == "optimal" for row in chosen)


def _paragraph(text: str) -> None:
    print(f"\n{textwrap.fill(text, 100)}")


def _show(title: str, problem: Any) -> Any:
    """Print a comparison, and return the row of the automatic choice, which comes first."""
    print(f"\n== {title} (lam = {problem.lam:g}) ==", flush=True)
    comparison = compare(problem, time_limit=5)
    print(comparison)
    first = comparison.rows[0]
    backends = [
        row
        for row in comparison.rows
        if row.solver.startswith(("osqp", "cvxpy:")) and row.status == "optimal"
    ]
    sentence = f"solve() picks {first.solver}, which took {1000 * first.solver_seconds:.1f} ms"
    if backends:
        rival = min(backends, key=lambda row: row.solver_seconds)
        sentence += (
            f"; the fastest backend, {rival.solver}, took {1000 * rival.solver_seconds:.1f} ms"
        )
    print(f"{sentence}.")
    return first
