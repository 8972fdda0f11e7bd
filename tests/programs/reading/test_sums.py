"""Long sums of kinks in constraints and in maxima, as a fit to the worst group has them."""

import cvxpy as cp
import numpy as np
import pytest

from pusolve import from_cvxpy
from pusolve.rows.matrices import row_counts
from tests.programs.reading.oracle import assert_duals_are_optimal, assert_same_value

pytestmark = pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
rng, n, K = np.random.default_rng(0), 900, 3
X, groups = rng.normal(size=(n, 4)), rng.integers(K, size=n)
y = X @ [1, -1, 0, 2] + (1 + groups) * rng.normal(size=n)
MEANS = (np.eye(K)[groups] / np.bincount(groups)).T


def with_slacks(e):
    over, worst = cp.Variable(n), cp.Variable()
    return worst, over >= e, over >= -e, *(cp.mean(over[groups == k]) <= worst for k in range(K))


def with_equalities(e):
    over, each = cp.Variable(n), cp.Variable(K)
    return cp.sum_squares(each), over >= e, over >= -e, MEANS @ over == each


SPELLINGS = {
    "worst group": lambda e: (cp.maximum(*(cp.mean(cp.abs(e[groups == k])) for k in range(K))),),
    "slacks": with_slacks,
    "equalities": with_equalities,
    "caps": lambda e: (cp.norm1(e) / n, MEANS @ cp.pos(e) <= [9, 0.71, 9]),
    "worst tail": lambda e: (
        cp.maximum(*(cp.sum_largest(e[groups == k], 60) / 60 for k in range(K))) - e[0],
    ),
    "two worst": lambda e: (cp.sum_largest(MEANS @ cp.abs(e), 2),),
    "in a cone": lambda e: (cp.sum(e), cp.norm(MEANS @ cp.pos(-e)) <= 3),
}


BOUNDED = "caps", "worst tail", "in a cone"


@pytest.mark.parametrize("name", SPELLINGS)
def test_only_slacks_with_a_bound_keep_a_long_row_and_the_program_stays_the_same(name):
    w = cp.Variable(4, bounds=[-9, 9])
    objective, *constraints = SPELLINGS[name](X @ w - y)
    program = cp.Problem(cp.Minimize(objective), constraints)
    matrices = (each.matrix for each in from_cvxpy(program).statement.multiplied)
    longest = max(row_counts(each).max() for each in matrices if each is not None)
    assert longest > 200 if name in BOUNDED else longest < 20
    assert_same_value(program)
    assert_duals_are_optimal(program)


def test_more_idle_slacks_than_a_proof_can_factor_need_no_proof():
    rng = np.random.default_rng(1)
    A, t, w = rng.normal(size=(6000, 6)), rng.normal(size=6000), cp.Variable(6)
    program = cp.Problem(cp.Minimize(cp.sum_squares(A @ w - t)), [cp.mean(cp.pos(A @ w)) <= 50])
    assert program.solve(method="pusolve") == pytest.approx(np.linalg.lstsq(A, t)[1][0])
    assert program.solver_stats.extra_stats.solver == "interior_point"


def test_the_sum_of_a_model_s_own_coefficients_stays_one_row():
    w = cp.Variable(n, nonneg=True)
    program = cp.Problem(cp.Minimize(cp.sum_squares(X.T @ w - 1)), [cp.sum(w) == 1])
    assert from_cvxpy(program).n_features == n
