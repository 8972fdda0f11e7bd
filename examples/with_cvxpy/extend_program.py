"""Add your own penalty and constraints to a problem's cvxpy program."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from pusolve import PUProblem, register_cvxpy

X, benign = load_breast_cancer(return_X_y=True)
X, malignant = scale(X[:, :10]), benign == 0
labelled = np.zeros(len(X), dtype=bool)
labelled[np.random.default_rng(0).choice(np.flatnonzero(malignant), 100, replace=False)] = True
hidden = malignant[~labelled]
program = PUProblem.from_labels(X, labelled, prior=hidden.mean(), lam=0.1).to_cvxpy()
objective, constraints = program.problem.objective.expr, program.problem.constraints


def report(name, coef, intercept):
    accuracy = np.mean((X[~labelled] @ coef + intercept > 0) == hidden)
    print(f"{name}: {np.sum(abs(coef) > 1e-6)} features, {accuracy:.1%} of hidden labels right")


# A group penalty keeps or drops the three measures of size together. pusolve has no such term, so
# a solver of cvxpy's takes the program. Always name it: cvxpy may pick one with a loose tolerance.
groups = [0, 2, 3], [5, 6, 7], [1, 4, 8, 9]
penalty = 0.4 * sum(cp.norm(program.coef[group], 2) for group in groups)
cp.Problem(cp.Minimize(objective + penalty), constraints).solve(solver="CLARABEL")
report("groups", program.coef.value, program.intercept.value)

# Ask for few features, none of which lowers the score. pusolve reads this program back, so the
# answer is certified and its zeros are exact.
register_cvxpy()
sparsity = cp.Parameter(nonneg=True)
extended = cp.Problem(
    cp.Minimize(objective + sparsity * cp.norm1(program.coef)), [*constraints, program.coef >= 0]
)
for value in (0.0, 0.1, 0.3):
    sparsity.value = value  # A parameter, like program.lam and program.prior.
    extended.solve(method="pusolve")
    report(f"l1 weight {value}", program.coef.value, program.intercept.value)
