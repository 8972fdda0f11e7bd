"""Losses that are not convex, against SciPy's SLSQP on the risk as the papers write it."""

import numpy as np
import pytest
from scipy.optimize import minimize
from scipy.special import expit
from sklearn.datasets import load_breast_cancer
from sklearn.preprocessing import scale

from pusolve import PUProblem, bounds, l1, solve

X, y = load_breast_cancer(return_X_y=True)
X = scale(X)[:, :12]
P, U, PRIOR, LAM = X[:60][y[:60] == 0], X[200:400], 0.5, 1e-4


def risks(theta):
    """The positives' risk, and the estimate of the negatives' that the floor is under."""
    on_p, on_u = (expit(rows @ theta[:-1] + theta[-1]).mean() for rows in (P, U))
    return PRIOR * (1 - on_p), on_u - PRIOR * on_p


@pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")
@pytest.mark.parametrize(
    ("parts", "penalty", "lower"),
    [
        ({}, lambda w: w @ w / 2, None),
        ({"constraints": [bounds(lower=0)]}, lambda w: w @ w / 2, 0),
        ({"penalty": l1(), "constraints": [bounds(lower=0)]}, np.sum, 0),
    ],
)
def test_the_sigmoid_risk_settles_on_its_floor_in_few_steps(parts, penalty, lower):
    problem = PUProblem(P, U, prior=PRIOR, lam=LAM, loss="sigmoid", nonnegative=True, **parts)
    lines = []
    found = solve(problem, progress=lines.append)
    theta = np.append(found.coef, found.intercept)
    assert found.status == "local"
    assert abs(risks(theta)[1]) < 1e-7
    assert not any(line.startswith("concave-convex step 3") for line in lines)
    polished = minimize(
        lambda x: risks(x)[0] + LAM * penalty(x[:-1]),
        theta,
        method="SLSQP",
        bounds=[(lower, None)] * 12 + [(None, None)],
        constraints={"type": "ineq", "fun": lambda x: -risks(x)[1]},
        options={"ftol": 1e-14},
    )
    assert found.objective == pytest.approx(polished.fun, abs=1e-8)


@pytest.mark.thinned
@pytest.mark.parametrize("nonnegative", [False, True])
@pytest.mark.parametrize(("prior", "tol"), [(0.05, 1e-8), (0.05, 1e-10), (0.95, 1e-8)])
def test_a_constant_model_whose_intercept_runs_off_is_local(prior, tol, nonnegative):
    problem = PUProblem(P, U, prior=prior, lam=10, loss="sigmoid", nonnegative=nonnegative)
    found = solve(problem, tol=tol)
    assert found.status == "local"
    assert found.objective == pytest.approx(0.05, abs=tol)  # The share of the rarer class.
    assert "every row in one class" in found.notes[-1]
