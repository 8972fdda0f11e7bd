"""Select features from positives and unlabeled rows, along the path of an ℓ₁ penalty."""

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from pusolve import PUProblem, l1, solve_path

data = load_breast_cancer()
X, malignant = scale(data.data), data.target == 0
labelled = malignant & (np.arange(len(X)) % 3 == 0)
hidden = malignant[~labelled]

problem = PUProblem.from_labels(X, labelled, prior=hidden.mean(), lam=1, penalty=l1())
top = problem.lam_max()
print(f"Every coefficient is zero from lam = {top:.4f} up.")

# The PU risk subtracts a loss, so it can fall faster than a small l1 penalty grows. The path keeps
# those values of lam, each with a proof, and warns once.
lams = top * np.array([1.01, 0.8, 0.6, 0.4, 0.3, 0.1, 0.05])
for lam, solution in zip(lams, solve_path(problem, lams), strict=True):
    if solution.status == "unbounded":
        (w, b), (dw, db) = (solution.coef, solution.intercept), solution.ray
        ray = [problem.replace(lam=lam).objective(w + t * dw, b + t * db) for t in (1e2, 1e3, 1e4)]
        print(f"lam = {lam:.4f}: unbounded; along its ray the objective is {np.round(ray, 1)}")
    else:
        accuracy = np.mean((solution.decision_function(X[~labelled]) > 0) == hidden)
        kept = ", ".join(data.feature_names[solution.coef != 0]) or "no feature"
        print(f"lam = {lam:.4f}: {accuracy:.1%} of the hidden labels right, with {kept}")
