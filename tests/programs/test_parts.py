"""The programs of problems that are built from parts, against ``objective``."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from pusolve import InputError, Loss, Problem, PUProblem, l1, l2, lq, mean_loss, mean_score
from pusolve.programs import why_no_program, why_no_qp
from tests.programs.cases import CONSTRAINTS, EVERY_LOSS, OWN, PARTS, PENALTIES, from_parts, make


def as_cvxpy(qp):
    x = cp.Variable(len(qp.q))
    low, high = np.isfinite(qp.l), np.isfinite(qp.u)
    rows = [qp.A[low] @ x >= qp.l[low], qp.A[high] @ x <= qp.u[high]]
    objective = qp.P.diagonal() / 2 @ cp.square(x) + qp.q @ x + qp.offset
    return x, cp.Problem(cp.Minimize(objective), [row for row in rows if row.size])


def assert_programs_equal_objective(problem, coef, intercept):
    expected, program = problem.objective(coef, intercept), problem.to_cvxpy()
    assert program.problem.is_dcp(dpp=True)
    pinned = [(program.problem, cp.hstack([program.coef, program.intercept]))]
    if why_no_qp(problem) is None:
        x, written = as_cvxpy(problem.to_qp())
        pinned.append((written, x[:5]))
    for written, model in pinned:
        rows = [*written.constraints, model == np.append(coef, intercept)]
        value = cp.Problem(written.objective, rows).solve(solver="CLARABEL", tol_feas=1e-10)
        assert value == pytest.approx(expected, rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("loss", EVERY_LOSS)
def test_every_loss_is_written(loss):
    assert_programs_equal_objective(from_parts(loss), np.array([0.8, -0.5, 1, 0.3]), 0.4)


@given(st.sampled_from(list(EVERY_LOSS)), st.sampled_from(list(PENALTIES)), st.integers(0, 1000))
def test_programs_equal_the_objective_at_any_model(loss, penalty, seed):
    store = (np.asarray, sparse.csr_array)[seed % 2]
    coef = np.random.default_rng(seed).normal(size=4) / 3
    problem = from_parts(loss, penalty, seed=seed, store=store)
    assert_programs_equal_objective(problem, coef, seed / 500 - 1)


@pytest.mark.parametrize("constraints", CONSTRAINTS)
def test_the_feasible_points_are_the_problems(constraints):
    problem = from_parts("hinge", "fused", constraints)
    program, (x, qp) = problem.to_cvxpy(), as_cvxpy(problem.to_qp())
    points = [[0.1, 0.3, 0.4, 0.2], [0.4, 0.3, 0.3, 0.2], [0, 0.1, 0.15, 0], [0, -5, -0.2, 0.2]]
    for point in np.array(points):
        for written, coef in ((program.problem, program.coef), (qp, x[:4])):
            pinned = cp.Problem(written.objective, [*written.constraints, coef == point])
            pinned.solve(solver="CLARABEL")
            assert pinned.status == ("optimal" if problem.violation(point) < 1e-9 else "infeasible")


@pytest.mark.parametrize("case", PARTS[::5])
def test_lam_is_a_parameter_even_at_zero(case):
    problem = from_parts(*case)
    program = problem.replace(lam=0).to_cvxpy()
    program.lam.value = problem.lam
    value = program.problem.solve(solver="CLARABEL", enforce_dpp=True)
    model = program.coef.value, program.intercept.value
    assert value == pytest.approx(problem.objective(*model), abs=1e-6)


@pytest.mark.parametrize(
    "loss", ["modified_huber", Loss.piecewise_linear([0, -1, -2], [1, 2, 1]), OWN]
)
def test_the_non_negative_risk_takes_every_loss_with_a_linear_composite(loss):
    problem = make("nonnegative", loss).replace(penalty=l1())
    for sign in (1, -1):  # The floor counts at one of these, and the unbiased risk at the other.
        assert_programs_equal_objective(problem, sign * np.array([2.0, 0, 0, 0]), -sign * 2.0)


def test_a_problem_without_a_loss_is_written():
    problem = Problem(l2() - mean_score([[1.0, 2.0]]), lam=0, fit_intercept=False)
    assert problem.to_cvxpy().problem.solve(solver="CLARABEL") == pytest.approx(-2.5)
    qp = problem.to_qp()
    assert qp.A.shape == (0, 2) and qp.q.tolist() == [-1, -2]


def test_an_irrational_power_is_not_approximated():
    problem = from_parts("squared").replace(penalty=lq(np.pi), lam=1)
    assert "power cone" in why_no_qp(problem)
    assert_programs_equal_objective(problem, np.array([5.0, -4, 1, 0]), 0.0)


def own(function):
    loss = Loss.smooth(*OWN.parameters, cvxpy=function)
    return Problem(mean_loss(loss, [[1.0], [2.0]], [1, -1]), lam=1)


@pytest.mark.parametrize(
    ("function", "reason"),
    [
        (None, "has no cvxpy function"),
        (lambda m: cp.sqrt(1 + m**2) - m, "convex"),
        (cp.logistic, "does not give the loss"),
        (lambda m: m.nothing, "raised AttributeError"),
    ],
)
def test_a_users_loss_needs_a_true_cvxpy_function(function, reason):
    assert reason in why_no_program(own(function))
    with pytest.raises(InputError, match=f"{reason}.*cvxpy="):
        own(function).to_cvxpy()


@pytest.mark.parametrize(
    ("problem", "reason"),
    [
        (from_parts("poisson"), "the poisson loss needs the exponential cone"),
        (from_parts("huber", "power"), "matrix=<3 × 4>) needs the second-order cone"),
        (from_parts("own"), "no quadratic pieces"),
        (make("nonnegative", "modified_huber"), "the larger of two quadratics"),
        (PUProblem([[1]], [[0]], prior=0.5, lam=1, loss="sigmoid"), "sigmoid loss is not convex"),
    ],
)
def test_what_is_not_a_qp_says_why(problem, reason):
    assert reason in why_no_qp(problem)
    with pytest.raises(InputError):
        problem.to_qp()
