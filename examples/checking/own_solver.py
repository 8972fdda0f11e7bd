"""Hand pusolve a solver of your own, and let the certificate judge its claim."""

import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_diabetes

import pusolve


class Simplex:
    """Nelder and Mead's method, which needs nothing but the objective."""

    name = "nelder-mead"

    def __init__(self, accuracy):
        self.options = {"xatol": accuracy, "fatol": accuracy, "maxfev": 5000}

    def solve(self, problem, *, tol, time_limit, start):
        found = minimize(
            lambda theta: problem.objective(theta[:-1], theta[-1]),
            np.ones(problem.n_features + 1),
            method="Nelder-Mead",
            options=self.options,
        )
        claimed = "success" if found.success else "failure"
        return pusolve.Answer(found.x[:-1], found.x[-1], claimed=claimed)


X, y = load_diabetes(return_X_y=True, scaled=False)
problem = pusolve.RidgeProblem(X[:, :3], y, lam=0.1)
for accuracy in (1.0, 1e-7):
    solution = pusolve.solve(problem, Simplex(accuracy), strict=False)
    print(f"It says {solution.claimed}; the gap of {solution.gap:.1e} says {solution.status}.")
