"""Judge native solvers, backends and outside answers by one bound."""

import numpy as np
from sklearn.datasets import load_diabetes, load_wine
from sklearn.linear_model import Ridge

from pusolve import CvxpySolver, PUProblem, RidgeProblem, compare

# scikit-learn's alpha is 2n times our lam. Passing lam as alpha solves another problem.
X, y = load_diabetes(return_X_y=True)
lam = 1e-3
candidates = {
    "Ridge(alpha=2n*lam)": Ridge(alpha=2 * len(y) * lam).fit(X, y),
    "Ridge(alpha=lam)": Ridge(alpha=lam).fit(X, y),
}
print(compare(RidgeProblem(X, y, lam=lam), ["auto", "osqp"], candidates=candidates))

# A solver's "optimal" is only a claim: with loose options, SCS says it and is not.
X, cultivar = load_wine(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)
labelled = (cultivar == 1) & (np.arange(len(X)) % 2 == 0)
prior = np.mean(cultivar[~labelled] == 1)
problem = PUProblem.from_labels(X, labelled, prior=prior, lam=0.5)
loose = CvxpySolver("scs", eps_abs=1e-2, eps_rel=1e-2)
comparison = compare(problem, ["auto", "cvxpy:clarabel", "cvxpy:scs", loose])
print(f"\n{comparison}")
print(f"Best: {comparison.best.solver}. Do all agree? {comparison.agree}.")
