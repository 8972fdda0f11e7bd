"""Learn which tumours are benign from 60 known ones and a pile of unlabeled ones."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

import pusolve

X, y = load_breast_cancer(return_X_y=True)
X = scale(X)
labelled = np.zeros(len(y), dtype=bool)
labelled[np.random.default_rng(0).choice(np.flatnonzero(y), 60, replace=False)] = True

problem = pusolve.PUProblem(X[labelled], X[~labelled], prior=y[~labelled].mean(), lam=1.0)
solution = pusolve.solve(problem)
print(solution)
print(*solution.notes)
print(f"The optimum lies in [{solution.lower_bound:.14f}, {solution.objective:.14f}].")

lams = [30.0, 10.0, 3.0, 1.0]
for lam, step in zip(lams, pusolve.solve_path(problem, lams), strict=True):
    accuracy = np.mean((step.decision_function(X[~labelled]) > 0) == y[~labelled])
    print(f"lam = {lam:4}: {accuracy:.1%} of the unlabeled rows are right, gap {step.gap:.0e}")
