"""Solve a cvxpy program with pusolve, by changing one argument."""

import cvxpy as cp
import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import pusolve

X, benign = load_breast_cancer(return_X_y=True)
X, y = scale(X), 2 * benign - 1

# The support vector machine of the textbooks, with a slack for each row and an l1 penalty.
w, b, slack = cp.Variable(X.shape[1]), cp.Variable(), cp.Variable(len(X))
margins = cp.multiply(y, X @ w + b) >= 1 - slack
program = cp.Problem(cp.Minimize(cp.mean(slack) + 0.02 * cp.norm1(w)), [margins, slack >= 0])

print(f"Clarabel: {program.solve(solver='CLARABEL'):.9f}, {np.sum(w.value == 0)} zeros")

pusolve.register_cvxpy()
print(f"pusolve:  {program.solve(method='pusolve'):.9f}, {np.sum(w.value == 0)} zeros")
print(f"The optimum is at least {program.solver_stats.extra_stats.lower_bound:.9f}.")
print(f"{np.sum(margins.dual_value > 1e-9)} of {len(X)} rows are support vectors.")

# The problem that it read has no slacks. compare() shows how near each solver comes to its optimum.
problem = pusolve.from_cvxpy(program)
print(problem)
print(pusolve.compare(problem, ["auto", "cvxpy:clarabel", "cvxpy:highs"]))
