"""Unscaled tables: a small P, where w grows as 1/λ, and columns that dwarf the penalty."""

import numpy as np
import pytest
from scipy.optimize import linprog

from benchmarks.datasets import SHIPPED, TABLES, split_pu, table
from pusolve import ClassificationProblem, Problem, PUProblem, l1, mean_loss, solve
from pusolve.solvers.native.interior_point import follow_path
from pusolve.solvers.native.interior_point.barrier import Group
from pusolve.solvers.protocol import Run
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


@pytest.mark.thinned
@pytest.mark.parametrize("loss", PU_LOSSES)
def test_unscaled_tables(labelled, loss):
    assert_certified(*split_pu(*labelled, 20), loss, LAMS)


@pytest.mark.thinned
@pytest.mark.parametrize("variant", VARIANTS.values(), ids=VARIANTS)
@pytest.mark.parametrize("loss", PU_LOSSES)
def test_degenerate_tables(labelled, loss, variant):
    P, U, prior = split_pu(*labelled, 10, 600, seed=1)
    assert_certified(*variant(P, U), prior, loss, LAMS[::3])


@pytest.mark.thinned
@pytest.mark.parametrize("size", [1e6, 1e9, 1e12])
@pytest.mark.parametrize("seed", [1, 3, 5, 7])
def test_a_repeated_column_under_a_negligible_ridge(seed, size):
    a, c, noise = np.random.default_rng(seed).normal(size=(3, 20))
    labels = np.sign(noise + c)
    problem = ClassificationProblem(np.c_[a, c, a] * size, labels, lam=1e-10, loss="hinge")
    margins = np.c_[labels[:, None] * np.c_[a, c, np.ones(20)], np.eye(20)]
    ends = [(None, None)] * 3 + [(0, None)] * 20
    unpenalised = linprog(np.r_[0, 0, 0, np.ones(20) / 20], -margins, -np.ones(20), bounds=ends)
    assert solve(problem, "interior_point").objective == pytest.approx(unpenalised.fun, abs=1e-8)


@np.errstate(all="ignore")
def test_an_interior_point_that_misjudges_its_kinks_keeps_the_answer_that_it_had(monkeypatch):
    """Rows that repeat in a kernel can make its last predictor step mere noise."""
    X = np.random.default_rng(0).normal(size=(40, 3))
    problem = Problem(mean_loss("squared", X, X.sum(axis=1)), lam=0.1, penalty=l1())
    expected, form = solve(problem).objective, problem.lowered().form(0.1)
    monkeypatch.setattr(Group, "on_kink", lambda self: np.ones(len(self.weight), bool))
    found = next(follow_path(form, Run(1e-8, form.meter)))
    assert form.objective(found.theta) + form.constant == pytest.approx(expected, rel=1e-7)
