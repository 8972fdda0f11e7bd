"""``auto`` on unscaled tables with a small P, where the risk is negative and w grows as 1/λ."""

import numpy as np
import pytest

from benchmarks.datasets import SHIPPED, TABLES, split_pu, table
from pusolve import PUProblem, solve
from tests.planted import PU_LOSSES, pu_dual_bound, pu_objective

LAMS = 10.0 ** -np.arange(7)
VARIANTS = {
    "duplicate rows": lambda P, U: (P, np.vstack([U, U, U[:1].repeat(50, axis=0)])),
    "constant columns": lambda *both: [np.c_[X, np.full(len(X), 7.3), 0 * X[:, 0]] for X in both],
    "collinear columns": lambda *both: [np.c_[X, 2 * X[:, 0], X.sum(axis=1)] for X in both],
    "one positive": lambda P, U: (P[:1], U),
    "more columns than rows": lambda P, U: (P, U[: U.shape[1] - 1]),
}


@pytest.fixture(params=SHIPPED + TABLES)
def labelled(request):
    if request.param in TABLES:
        request.getfixturevalue("data_dir")
    return table(request.param)


def assert_certified(P, U, prior, loss, lams):
    """Check the proof again, from the returned model and dual and the formulas alone."""
    for lam in lams:
        problem = PUProblem(P, U, prior=prior, lam=lam, loss=loss)
        solution = solve(problem)
        objective = pu_objective(problem, solution.coef, solution.intercept)
        gap = objective - pu_dual_bound(problem, solution.dual)
        assert abs(gap) <= 1e-8 * max(abs(objective), np.log(2) if loss == "logistic" else 1)


@pytest.mark.parametrize("loss", PU_LOSSES)
def test_unscaled_tables(labelled, loss):
    assert_certified(*split_pu(*labelled, 20), loss, LAMS)


@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
@pytest.mark.parametrize("loss", PU_LOSSES)
def test_degenerate_tables(labelled, loss, variant):
    P, U, prior = split_pu(*labelled, 10, 600, seed=1)
    assert_certified(*variant(P, U), prior, loss, LAMS[::3])
