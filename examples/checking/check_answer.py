"""Check answers from other code, and learn what that code did differently."""

import numpy as np
from scipy.optimize import minimize
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.linear_model import Lasso, LogisticRegression, Ridge

import pusolve


def show(title, problem, *answer):
    print(f"{title}\n{pusolve.check(problem, *answer)}\n")


X, y = load_diabetes(return_X_y=True, scaled=False)
ridge = pusolve.RidgeProblem(X, y, lam=0.5)
for title, alpha in (("alpha = lam", 0.5), ("alpha = 2n·lam", 2 * len(X) * 0.5)):
    model = Ridge(alpha=alpha).fit(X, y)
    show(f"scikit-learn's Ridge with {title}", ridge, model)

positive = ridge.replace(penalty=pusolve.l1(), constraints=[pusolve.bounds(lower=0)])
show("Lasso without positive=True", positive, Lasso(0.5, tol=1e-10, max_iter=10**5).fit(X, y))

X, benign = load_breast_cancer(return_X_y=True)
X = (X - X.mean(axis=0)) / X.std(axis=0)
labelled = (benign == 0) & (np.arange(len(X)) % 3 == 0)
pu = pusolve.PUProblem.from_labels(X, labelled, prior=0.28, lam=0.1)

model = LogisticRegression(solver="newton-cholesky", tol=1e-8).fit(X, labelled)
show("Logistic regression on the labels as they stand", pu, model)

supervised = pusolve.ClassificationProblem(X, benign, lam=0.01, loss="logistic")
show("LogisticRegression with its defaults", supervised, LogisticRegression().fit(X, benign))

# The loss at the scale of the ICML 2015 paper, the share of negatives for a prior, six digits.
theirs = pu.replace(loss_scale=0.5, prior=0.72).to_cvxpy()
theirs.problem.solve("CLARABEL")
printed = [float(f"{value:.6g}") for value in (*theirs.coef.value, theirs.intercept.value)]
show("A double hinge with two slips, copied from a printout", pu, printed[:-1], printed[-1])

early = minimize(lambda t: pu.objective(t[:-1], t[-1]), np.zeros(31), options={"maxiter": 5}).x
show("The right objective, stopped after five steps", pu, early[:-1], early[-1])
