"""Add your own penalty and constraints to a problem's cvxpy program."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from pusolve import PUProblem, solve

X, benign = load_breast_cancer(return_X_y=True)
X, malignant = scale(X[:, :10]), benign == 0
labelled = np.zeros(len(X), dtype=bool)
labelled[np.random.default_rng(0).choice(np.flatnonzero(malignant), 100, replace=False)] = True
hidden = malignant[~labelled]
problem = PUProblem.from_labels(X, labelled, prior=hidden.mean(), lam=0.1)

# As it stands, the program has the optimum that the native solver certifies.
program = problem.to_cvxpy()
print(
    f"cvxpy {program.problem.solve(solver='CLARABEL'):.7f}, native {solve(problem).objective:.7f}"
)

# Ask for few features, none of which lowers the score. Always name the solver: cvxpy would pick
# OSQP, at a loose tolerance.
sparsity = cp.Parameter(nonneg=True)
extended = cp.Problem(
    cp.Minimize(program.problem.objective.expr + sparsity * cp.norm1(program.coef)),
    [*program.problem.constraints, program.coef >= 0],
)
for value in (0.0, 0.1, 0.3):
    sparsity.value = value  # A parameter, like program.lam and program.prior: no recompiling.
    extended.solve(solver="CLARABEL")
    coef, intercept = program.coef.value, program.intercept.value
    accuracy = np.mean((X[~labelled] @ coef + intercept > 0) == hidden)
    print(
        f"l1 weight {value}: {np.sum(coef > 1e-6)} features, {accuracy:.1%} of hidden labels right"
    )
