"""Forms that go to Clarabel, and the finish of groups and balls."""

import os
import signal
import threading

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import pusolve as ps
from pusolve.solvers.convex import solve_form
from pusolve.solvers.native.conic import CLARABEL
from pusolve.solvers.native.conic.program import Program
from pusolve.solvers.protocol import Run

rng = np.random.default_rng(0)
X, M = rng.normal(size=(60, 6)) * [1, 10, 0.1, 1, 1, 1] + 1, rng.normal(size=(3, 6))
y = X[:, 0] - X[:, 3] + rng.normal(size=60)
LABELS = {"hinge": np.sign(y), "double_hinge": np.sign(y), "logistic": np.sign(y)}
LABELS |= {
    "squared_hinge": np.sign(y),
    "poisson": np.round(np.abs(y)),
    "squared": y,
    ps.Loss.huber(0.5): y,
}
TERMS = {
    "l1 in a box": (ps.l1(), [ps.bounds(-0.2, 0.5)]),
    "matrix terms": (
        ps.l1(matrix=M),
        [ps.bounds(0.1, 0.1, matrix=M[:1]), ps.bounds(0, matrix=M[1:])],
    ),
    "groups": (ps.group_lasso([0, 1, 0, 2, 2, 1]), []),
    "power": (ps.lq(1.5), [ps.ball(0.5, 1)]),
    "ball": (ps.l2(), [ps.ball(0.3, matrix=M, center=0.1)]),
}


@pytest.mark.filterwarnings("ignore:Solution may be inaccurate")
@pytest.mark.parametrize("terms", TERMS)
@pytest.mark.parametrize("loss", LABELS)
def test_every_shape_is_written_with_its_dual(loss, terms):
    penalty, constraints = TERMS[terms]
    risk = ps.mean_loss(loss, X, LABELS[loss], sample_weight=np.arange(60) % 4)
    problem = ps.Problem(risk, lam=0.05, penalty=penalty, constraints=constraints)
    form = problem.lowered().form(problem.lam)
    with np.errstate(all="ignore"):
        found = solve_form(form, None, Run(1e-7, form.meter, finishes=False), [CLARABEL])
    assert found.proves(1e-7)
    expected = problem.to_cvxpy().problem.solve(solver=cp.CLARABEL)
    assert found.objective == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize("kind", ["groups", "ball 1", "ball 2"])
def test_the_finish_reaches_a_planted_optimum(kind):
    """The residuals are chosen so that their gradient is minus a subgradient at the answer."""
    best, labels = np.array([0.6, 0.0, -0.8, 0.0, 0.0, 0.0]), [0, 1, 0, 2, 2, 1]
    slope = {"ball 1": [1, 0.3, -1, -0.9, 0, 0.5], "ball 2": best}.get(
        kind, best + 0.4 * (best == 0)
    )
    residuals = np.linalg.lstsq(X.T, -30 * 0.1 * np.array(slope))[0]
    terms = {"lam": 0.1, "penalty": ps.group_lasso(labels, np.ones(3))}
    if kind != "groups":
        norm = int(kind[-1])
        terms = {"lam": 0, "constraints": [ps.ball(np.linalg.norm(best, norm), norm)]}
    risk = ps.mean_loss("squared", X, X @ best - residuals)
    found = ps.solve(ps.Problem(risk, fit_intercept=False, **terms))
    assert found.coef == pytest.approx(best, abs=1e-10)
    assert kind == "ball 2" or not found.coef[best == 0].any()


def trend_filter(n):
    D = sparse.diags_array([1.0, -2.0, 1.0], offsets=[0, 1, 2], shape=(n - 2, n))
    risk = ps.mean_loss("squared", sparse.eye_array(n), np.cos(np.arange(n) ** 1.1))
    return ps.Problem(risk, lam=1e-3, penalty=ps.l1(matrix=D), fit_intercept=False)


@pytest.mark.skipif(not hasattr(signal, "pthread_kill"), reason="It sends a POSIX signal.")
def test_ctrl_c_between_clarabels_steps_is_not_swallowed(monkeypatch, capfd, ctrl_c):
    import clarabel

    class Interrupted:
        def __init__(self, *data):
            self.solver = real(*data)
            self.set_termination_callback = self.solver.set_termination_callback

        def solve(self):
            threading.Timer(0.005, os.kill, (os.getpid(), signal.SIGINT)).start()
            found = self.solver.solve()
            statuses.append(str(found.status))
            return found

    real, statuses = clarabel.DefaultSolver, []
    monkeypatch.setattr(clarabel, "DefaultSolver", Interrupted)
    with pytest.raises(KeyboardInterrupt):
        ps.solve(trend_filter(30_000))
    assert statuses == ["CallbackTerminated"] and not capfd.readouterr().err


def test_the_time_limit_stops_clarabel():
    found = ps.solve(trend_filter(5000), time_limit=1e-3, strict=False)
    assert (found.status, found.claimed) == ("inaccurate", "time_limit")
    assert found.lower_bound <= ps.solve(trend_filter(5000)).objective <= found.objective


def test_a_band_with_many_dense_rows_is_left_to_our_own_factors():
    rng = np.random.default_rng(0)
    X, steps = rng.normal(size=(30, 1000)), np.diff(np.eye(1000), axis=0)
    risk = ps.mean_loss("squared", X, rng.normal(size=30))
    penalty = ps.l1() + ps.l1(matrix=sparse.csr_array(steps))
    solution = ps.solve(ps.Problem(risk, lam=0.02, penalty=penalty))
    assert (solution.status, solution.solver) == ("optimal", "interior_point")


def wide_and_sparse(n, d):
    rng = np.random.default_rng(0)
    A = 10 * rng.normal(size=(n, d)) * (rng.random((n, d)) < 0.01)
    return sparse.csr_array(A), A[:, :10] @ rng.normal(size=10) / 2 + rng.normal(size=n)


def test_the_squares_of_a_wide_fit_stay_out_of_the_hessian():
    A, t = wide_and_sparse(200, 2000)
    form = ps.Problem(ps.mean_loss("squared", A, t), lam=0.02, penalty=ps.l1()).lowered().form(0.02)
    assert Program(form, form.scale / form.spread).data[0].nnz <= 201


def test_groups_that_are_all_but_zero_are_left_so_if_rows_on_a_kink_need_them():
    A, t = wide_and_sparse(600, 5000)
    groups = ps.group_lasso(np.arange(5000) // 5)
    found = ps.solve(ps.Problem(ps.mean_loss("absolute", A, t), lam=0.02, penalty=groups))
    assert found.solver == "cvxpy:clarabel"
    assert np.count_nonzero(found.coef) < 2500
