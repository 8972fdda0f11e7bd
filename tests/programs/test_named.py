"""The hand-written programs against ``objective`` and the native solvers, which share no code."""

import subprocess
import sys

import cvxpy as cp
import numpy as np
import osqp
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

from pusolve import (
    InputError,
    PUProblem,
    RidgeProblem,
    solve,
)
from tests.programs.cases import KINDS, QPS, make

VARIANTS = {
    "plain": {"plain": True},
    "weights": {},
    "sparse, no intercept": {"fit_intercept": False, "store": sparse.csr_array},
}


@pytest.mark.thinned
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("kind", "loss"), KINDS)
def test_cvxpy_program_has_the_native_optimum(kind, loss, variant):
    problem = make(kind, loss, **VARIANTS[variant])
    program = problem.to_cvxpy()
    assert program.problem.is_dcp(dpp=True)
    assert program.problem.is_qp() == ((kind, loss) in QPS)
    value = program.problem.solve(solver="CLARABEL")
    assert value == pytest.approx(solve(problem).objective, abs=1e-6)
    model = program.coef.value, program.intercept.value
    assert value == pytest.approx(problem.objective(*model), abs=1e-6)


@pytest.mark.thinned
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize(("kind", "loss"), QPS)
def test_qp_has_the_native_optimum(kind, loss, variant):
    problem = make(kind, loss, **VARIANTS[variant])
    qp, solver = problem.to_qp(), osqp.OSQP()
    settings = {"eps_abs": 1e-9, "eps_rel": 1e-9, "max_iter": 10**5, "verbose": False}
    solver.setup(qp.P, qp.q, qp.A, qp.l, qp.u, **settings)
    result = solver.solve(raise_error=True)
    value = result.info.obj_val + qp.offset
    assert value == pytest.approx(solve(problem).objective, abs=1e-6)
    assert value == pytest.approx(problem.objective(*qp.unpack(result.x)), abs=1e-6)


@given(st.sampled_from(KINDS), st.integers(0, 1000))
def test_program_equals_the_objective_at_any_model(which, seed):
    problem = make(*which, seed=seed)
    coef, intercept = np.random.default_rng(seed).normal(size=4) / 2, seed / 500 - 1
    program = problem.to_cvxpy()
    pinned = [*program.problem.constraints, program.coef == coef, program.intercept == intercept]
    value = cp.Problem(program.problem.objective, pinned).solve(solver="CLARABEL")
    assert value == pytest.approx(problem.objective(coef, intercept), rel=1e-6, abs=1e-6)


@pytest.mark.parametrize("kind", ["pu", "nonnegative", "weighted"])
def test_parameters_move_the_program(kind):
    problem = make(kind, "double_hinge")
    program = problem.to_cvxpy()
    program.problem.solve(solver="CLARABEL")
    program.lam.value, program.prior.value = 0.7, 0.2
    expected = solve(problem.replace(lam=0.7, prior=0.2)).objective
    value = program.problem.solve(solver="CLARABEL", enforce_dpp=True)
    assert value == pytest.approx(expected, abs=1e-6)


def test_qp_of_wide_sparse_data_stays_sparse():
    X = sparse.random_array((50, 200_000), density=1e-5, random_state=0, format="csr")
    for problem in RidgeProblem(X, np.arange(50), lam=1), PUProblem(X[:5], X, prior=0.3, lam=1):
        qp = problem.to_qp()
        assert qp.P.nnz <= len(qp.q)
        assert qp.A.nnz <= 2 * X.nnz + 5 * 50


def test_small_integers_do_not_wrap_around():
    X = np.array([[200, 3], [255, 90], [7, 250], [0, 1]], dtype=np.uint8)
    small, exact = (PUProblem(data[:2], data, prior=0.5, lam=1) for data in (X, X.astype(float)))
    assert np.array_equal(small.to_qp().A.toarray(), exact.to_qp().A.toarray())
    value = small.to_cvxpy().problem.solve(solver="CLARABEL")
    assert value == pytest.approx(solve(exact).objective, abs=1e-6)


@pytest.mark.parametrize(
    ("kind", "loss", "method", "reason"),
    [
        ("weighted", "ramp", "to_cvxpy", "not convex"),
        ("classification", "ramp", "to_qp", "not convex"),
        ("pu", "logistic", "to_qp", "exponential cone"),
        ("nonnegative", "squared", "to_qp", "second-order cone"),
    ],
)
def test_what_has_no_program_says_why(kind, loss, method, reason):
    with pytest.raises(InputError, match=reason):
        getattr(make(kind, loss), method)()


def test_unpack_wants_the_whole_solution():
    with pytest.raises(InputError, match="35 variables"):
        make("ridge", None).to_qp().unpack(np.zeros(5))


def test_native_solves_and_qps_do_not_import_cvxpy():
    script = (
        "import sys, pusolve\n"
        "problem = pusolve.PUProblem([[2.0]], [[-1.0], [1.0]], prior=0.1, lam=1)\n"
        "pusolve.solve(problem), problem.to_qp()\n"
        "assert not {'cvxpy', 'osqp'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
