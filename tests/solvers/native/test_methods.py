"""Every native solver, on one bank of planted problems and under every storage."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_info, threadpool_limits

from benchmarks.datasets import gaussian_pu
from pusolve import Problem, PUProblem, RidgeProblem, mean_loss, solve
from pusolve.certificate import Iterate
from pusolve.solvers.convex import solve_form
from pusolve.solvers.driver import working
from pusolve.solvers.native import compiled
from pusolve.solvers.native.newton import NEWTON
from pusolve.solvers.protocol import Method, Run, TooSlowError
from tests.planted import PU_LOSSES, plant, pu_dual_bound, pu_objective

ROUNDING = 1e-13
QUADRATIC = ("closed_form", "qr", "newton_cg")
GENERAL = ("augmented_lagrangian", "interior_point", "interior_point_cg", "multipliers")
NATIVES = {
    "ridge": QUADRATIC,
    "squared": QUADRATIC,
    "logistic": ("newton", "newton_cg", "path_newton", *GENERAL),
    "double_hinge": ("screening", *GENERAL),
}
if not compiled.missing():
    NATIVES["double_hinge"] += ("dual_coordinate_descent",)
PAIRS = [(kind, solver) for kind, solvers in NATIVES.items() for solver in solvers]


@pytest.mark.thinned(2)
@pytest.mark.parametrize("options", [{}, {"fit_intercept": False}, {"weighted": True}], ids=str)
@pytest.mark.parametrize("shape", [(40, 3), (6000, 8), (25, 70)], ids=str)
@pytest.mark.parametrize(("kind", "solver"), PAIRS)
def test_bounds_bracket_the_planted_optimum(kind, solver, shape, options):
    planted = plant(kind, *shape, **options)
    solution = solve(planted.problem, solver)
    assert solution.solver == solver
    assert solution.lower_bound - ROUNDING <= planted.optimum <= solution.objective + ROUNDING
    # Strong convexity turns the gap into a bound on the coefficients.
    distance = np.linalg.norm(solution.coef - planted.coef)
    assert planted.problem.lam / 2 * distance**2 <= solution.gap + ROUNDING


@given(
    kind=st.sampled_from(list(NATIVES)),
    n=st.integers(8, 900),
    d=st.integers(1, 30),
    power=st.integers(-6, 0),
    weighted=st.booleans(),
    seed=st.integers(0, 10**6),
)
def test_auto_finds_any_planted_optimum(kind, n, d, power, weighted, seed):
    planted = plant(kind, n, d, lam=10.0**power, weighted=weighted, seed=seed)
    solution = solve(planted.problem)
    assert solution.lower_bound - ROUNDING <= planted.optimum <= solution.objective + ROUNDING


@pytest.mark.thinned
@pytest.mark.parametrize("loss", PU_LOSSES)
@pytest.mark.parametrize(("n", "d"), [(300, 5), (30_000, 20), (60, 200), (900, 250)])
def test_a_tolerance_of_1e_12_is_reached(loss, n, d):
    problem = PUProblem(*gaussian_pu(n, d), prior=0.4, lam=1e-2, loss=loss, loss_scale=0.5)
    solution = solve(problem, tol=1e-12)
    objective = pu_objective(problem, solution.coef, solution.intercept)
    assert objective == pytest.approx(solution.objective, rel=1e-13)
    assert objective - pu_dual_bound(problem, solution.dual) <= 1.1e-12 * max(abs(objective), 0.5)


def strided(X):
    return np.repeat(X, 2, axis=1)[:, ::2]


STORAGES = {
    "list": np.ndarray.tolist,
    "int8": lambda X: X.astype(np.int8),
    "float16": lambda X: X.astype(np.float16),
    "float32": lambda X: X.astype(np.float32),
    "longdouble": lambda X: X.astype(np.longdouble),
    "big-endian": lambda X: X.astype(">f8"),
    "object": lambda X: X.astype(object),
    "fortran": np.asfortranarray,
    "strided": strided,
    "matrix": lambda X: sparse.csr_matrix(X).todense(),
    "pandas": pd.DataFrame,
    "nullable": lambda X: pd.DataFrame(X).astype("Int64"),
    "pandas-sparse": lambda X: pd.DataFrame(X).astype(pd.SparseDtype(float, 0)),
    "polars": lambda X: pl.DataFrame(X, orient="row"),
    "csr": sparse.csr_array,
    "csc-int": lambda X: sparse.csc_matrix(X.astype(int)),
    "coo": sparse.coo_array,
    "lil": sparse.lil_matrix,
}


@pytest.mark.thinned
@pytest.mark.parametrize("store", STORAGES.values(), ids=STORAGES)
@pytest.mark.parametrize("loss", PU_LOSSES)
def test_no_storage_changes_the_answer(loss, store):
    # Whole numbers, which every dtype holds exactly; the last column lies far from zero.
    P, U = (np.round(2 * X) + np.array([0, 0, 0, 115]) for X in gaussian_pu(700, 4))
    expected = solve(PUProblem(P, U, prior=0.4, lam=1e-2, loss=loss))
    found = solve(PUProblem(store(P), store(U), prior=0.4, lam=1e-2, loss=loss))
    assert abs(found.objective - expected.objective) <= found.gap + expected.gap
    scores = found.decision_function(store(U))
    np.testing.assert_allclose(scores, U @ found.coef + found.intercept, atol=1e-12)


@pytest.mark.parametrize("loss", PU_LOSSES)
def test_whole_weights_repeat_rows(loss):
    P, U = gaussian_pu(200, 3)
    rng = np.random.default_rng(0)
    a, b = rng.integers(0, 4, len(P)), rng.integers(0, 4, len(U))
    options = {"prior": 0.4, "lam": 1e-2, "loss": loss}
    weighted = solve(PUProblem(P, U, pos_weight=a, unl_weight=b, **options))
    repeated = solve(PUProblem(P.repeat(a, axis=0), U.repeat(b, axis=0), **options))
    np.testing.assert_allclose(weighted.coef, repeated.coef, atol=1e-7)


@pytest.mark.parametrize("loss", PU_LOSSES)
def test_a_distant_origin_moves_only_the_intercept(loss):
    P, U = (np.round(64 * X) / 64 for X in gaussian_pu(3000, 4))
    near = solve(PUProblem(P, U, prior=0.4, lam=1e-3, loss=loss))
    far = solve(PUProblem(P + 2.0**24, U + 2.0**24, prior=0.4, lam=1e-3, loss=loss))
    assert abs(far.objective - near.objective) <= far.gap + near.gap


@pytest.mark.parametrize("loss", PU_LOSSES)
def test_threads_change_neither_the_answer_nor_the_callers_limits(loss):
    problem = PUProblem(*gaussian_pu(430_000, 40), prior=0.4, lam=1e-3, loss=loss)
    alone = solve(problem)
    with threadpool_limits(2):
        before = threadpool_info()
        together = solve(problem)
        assert threadpool_info() == before
    np.testing.assert_array_equal(together.coef, alone.coef)


def test_screening_copes_with_every_row_on_a_kink():
    # With P drawn like U there is nothing to learn: w = 0, f = −1, and the risk is 2π.
    U = np.random.default_rng(0).normal(size=(8000, 4))
    solution = solve(PUProblem(U[:3000], U, prior=0.3, lam=1e-3), "screening")
    assert solution.lower_bound <= 0.6 <= solution.objective + ROUNDING


@pytest.mark.parametrize("kind", NATIVES)
def test_wide_sparse_data_is_solved_without_a_factorisation(kind):
    rng = np.random.default_rng(0)
    n, d = 8000, 300_000
    columns = rng.integers(0, d, 10 * n)
    X = sparse.csr_array((rng.random(10 * n), (np.arange(n).repeat(10), columns)), (n, d))
    if kind == "ridge":
        problem = RidgeProblem(X, rng.normal(size=n), lam=1e-4)
    else:
        problem = PUProblem(X[:900], X, prior=0.3, lam=1e-4, loss=kind)
    assert solve(problem).solver in ("newton_cg", "augmented_lagrangian", "dual_coordinate_descent")


def test_a_method_that_was_left_for_being_slow_goes_on_when_the_others_fail():
    def slow(form, start, run):
        if run.patience < np.inf:
            raise TooSlowError
        yield from NEWTON.iterates(form, start, run)

    risk = mean_loss("logistic", np.eye(4), np.array([1, -1, 1, 1]))
    (form,) = Problem(risk, lam=0.1).lowered().forms(0.1)
    methods = [Method("slow", slow, str), Method("idle", lambda *_: iter(()), str)]
    with working():
        found = solve_form(form, None, Run(1e-8, form.meter), methods)
    assert found.solver == "slow"
    assert found.proves(1e-8)


def test_a_method_that_stops_where_the_losses_have_all_but_faded_is_taken_further():
    def faint(form, start, run):
        run.latest = Iterate(np.array([25.0, -25.0, 0.0]))
        return iter(())

    risk = mean_loss("logistic", np.eye(2), np.array([1, -1]))
    (form,) = Problem(risk, lam=0.0).lowered().forms(0.0)
    with working():
        found = solve_form(form, None, Run(1e-8, form.meter), [Method("faint", faint, str)])
    assert found.proves(1e-8)
    assert found.objective < 1e-20
