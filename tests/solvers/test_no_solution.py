"""Unbounded and infeasible problems come with a proof that NumPy can check, and with advice."""

import numpy as np
import pytest
from scipy import optimize, sparse

import pusolve as ps
from pusolve import Problem, bounds, l1, mean_loss, mean_score
from pusolve.certificate.rays import prove_escape
from pusolve.rows import Meter
from pusolve.solvers import no_solution
from pusolve.solvers.protocol import Run

rng = np.random.default_rng(0)
P, U = rng.normal(size=(20, 4)) + np.array([2, 0, 0, 0]), rng.normal(size=(60, 4))
LEAST_SQUARES = mean_loss("squared", U, U[:, 0])


def pu(lam, loss="double_hinge", store=np.asarray, **options):
    return ps.PUProblem(store(P), store(U), prior=0.5, lam=lam, loss=loss, penalty=l1(), **options)


@pytest.mark.thinned
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("loss", ["double_hinge", "logistic", "modified_huber"])
@pytest.mark.parametrize("constraints", [[], [bounds(0)], [bounds(1, 1, matrix=[[0, 1, 1, 0]])]])
def test_the_objective_falls_along_the_ray(loss, store, constraints):
    problem = pu(0.01, loss, store, constraints=constraints)
    with pytest.raises(ps.NoSolutionError, match=r"unbounded.*Raise lam, add an l2") as caught:
        ps.solve(problem)
    solution = caught.value.solution
    coef, intercept = solution.ray
    models = [(solution.coef + t * coef, solution.intercept + t * intercept) for t in (1e4, 1e6)]
    near, far = (problem.objective(*model) for model in models)
    assert far < 50 * near < 0
    assert problem.violation(models[1][0]) <= 1e-8


def test_the_status_changes_at_the_threshold_that_a_linear_program_gives():
    # The least λ with a feasible dual: 0 ≤ u ≤ 2, mean u = 2π and |mean u·x − 2π·mean_P x| ≤ λ.
    A, b = U.T / 60, P.mean(axis=0)
    found = optimize.linprog(
        np.r_[np.zeros(60), 1],
        *(np.c_[np.r_[A, -A], -np.ones(8)], np.r_[b, -b]),
        *([np.r_[np.ones(60), 0]], [60]),
        bounds=[(0, 2)] * 60 + [(0, None)],
    )
    assert ps.solve(pu(1.0001 * found.fun), strict=False).status == "optimal"
    assert ps.solve(pu(0.9999 * found.fun), strict=False).status == "unbounded"


def test_a_path_keeps_its_unbounded_entries_and_warns_once():
    with pytest.warns(ps.PusolveWarning, match="2 of the 4 values") as caught:
        path = ps.solve_path(pu(1), [0.01, 5, 0.1, 3])
    assert [each.status for each in path] == ["unbounded", "optimal"] * 2
    assert len(caught) == 1


def test_the_nonnegative_risk_is_bounded_where_the_unbiased_one_is_not():
    solution = ps.solve(pu(0.01, nonnegative=True))
    assert 0 <= solution.lower_bound <= solution.objective


def test_an_intercept_that_runs_off_is_named():
    with pytest.raises(ps.NoSolutionError, match="as the intercept grows"):
        ps.solve(Problem(mean_loss("hinge", U, -1) - 2 * mean_score(P), lam=1))


@pytest.mark.parametrize(
    "constraints",
    [
        [bounds(upper=0), bounds(lower=1, matrix=[[1, 0, 0, 0]])],
        [bounds(upper=0), bounds(lower=[None, 1, None, None])],
        [bounds(0, 0.2), bounds(1, 1, matrix=np.ones((1, 4)))],
        [bounds([1, 3], [1, 3], matrix=[[1, 2, 0, 1], [2, 4, 0, 2]])],
        [bounds(1, matrix=np.eye(4) - np.roll(np.eye(4), 1, axis=0))],
        [bounds(0), bounds(upper=-1e-6, matrix=[[1, 2, 3, 4]])],
    ],
)
def test_the_multipliers_show_a_contradiction(constraints):
    with pytest.raises(ps.NoSolutionError, match=r"infeasible.*constraint 0.*Widen") as caught:
        ps.solve(Problem(LEAST_SQUARES, lam=1, constraints=constraints))
    row, most, size = np.zeros(4), 0.0, 0.0
    for each, mu in zip(constraints, caught.value.solution.multipliers, strict=True):
        row += mu if each.matrix is None else mu @ each.matrix
        most += mu[mu != 0] @ np.where(mu > 0, each.upper, each.lower)[mu != 0]
        size += np.abs(mu).sum()
    # Any feasible w would have row·w ≤ most.
    assert np.abs(row).max() <= 1e-9 * size
    assert most < -1e-8 * size


@pytest.mark.parametrize("loss", ["logistic", "exponential"])
@pytest.mark.parametrize("solver", ["auto", "cvxpy:clarabel"])
def test_separable_rows_without_a_penalty_have_no_minimiser(loss, solver):
    y = np.sign(U[:, 0] + 0.3)
    with pytest.raises(ps.NoSolutionError, match=r"coefficients w\[0\].*separate.*l2") as caught:
        ps.solve(Problem(mean_loss(loss, U, y), lam=0), solver, tol=1e-6)
    proof = caught.value.solution
    assert (proof.status, proof.assumptions) == ("unattained", ())
    assert proof.lower_bound <= 0 < proof.objective < 1e-6
    assert (y * (U @ proof.ray[0] + proof.ray[1]) > 0).all()


def test_rows_that_overlap_by_a_hair_have_a_minimiser():
    x = np.array([-2, -1, 1e-7, 0, 1, 2.0])[:, None]
    found = ps.solve(Problem(mean_loss("logistic", x, [-1, -1, -1, 1, 1, 1]), lam=0))
    assert found.status == "optimal"


@pytest.mark.filterwarnings("error")
def test_overlapping_rows_without_a_penalty_do_not():
    risk = mean_loss("logistic", U, np.sign(U[:, 0] + U[::-1, 1]))
    assert ps.solve(Problem(risk, lam=0)).status == "optimal"


@pytest.mark.parametrize("level", [0, 2])
@pytest.mark.parametrize(("loss", "low"), [("poisson", 0), ("logistic", -1)])
def test_a_category_with_one_outcome_is_on_the_ray_and_left_out_of_the_fit(loss, low, level):
    levels = np.arange(60) % 3
    X, others = np.c_[U[:, :2], levels == 1, levels == 2], levels != level
    y = np.where(others & (U[:, 3] > 0), 1, low)
    solution = ps.solve(Problem(mean_loss(loss, X, y), lam=0), strict=False)
    moves = X @ solution.ray[0] + solution.ray[1]
    assert solution.status == "unattained"
    assert (moves[others] == 0).all() and (moves[~others] < 0).all()
    rest = ps.solve(Problem(mean_loss(loss, X[others], y[others]), lam=0))
    assert solution.assumptions == ()
    assert solution.objective == pytest.approx(rest.objective * others.mean(), abs=2e-8)


def test_counts_that_are_all_zero_have_no_minimiser():
    X = np.random.default_rng(0).normal(size=(50, 3))
    found = ps.solve(Problem(mean_loss("poisson", X, np.zeros(50)), lam=0.1), strict=False)
    assert found.status == "unattained"


@pytest.mark.parametrize("loss", ["logistic", "multinomial"])
def test_coefficients_that_move_no_score_start_no_search_for_a_ray(loss, monkeypatch):
    rng, level = np.random.default_rng(0), np.arange(400) % 4
    X = np.c_[rng.normal(size=400), np.eye(4)[level]]
    y = np.sign(8 * X[:, 0] + rng.logistic(size=400))
    apart = Problem(mean_loss(loss, X, np.where(level, y, 1)), lam=0)
    assert ps.solve(apart, strict=False).status == "unattained"
    monkeypatch.delattr("pusolve.solvers.no_solution.prove_escape")
    assert ps.solve(Problem(mean_loss(loss, X, y), lam=0)).status == "optimal"


def test_no_ray_is_looked_for_where_a_power_holds_every_column(monkeypatch):
    monkeypatch.setattr(no_solution, "_recession", None)
    power = ps.lq(1.5, matrix=np.eye(4)[::-1])
    problem = Problem(-1 * mean_score(P), penalty=power, lam=0.01, fit_intercept=False)
    assert no_solution.find_ray(problem.lowered().forms(0.01)[0], None, Run(1e-8, Meter())) is None
    assert ps.solve(problem).coef == pytest.approx(np.sign(m := 100 * P.mean(axis=0)) * m**2)


@pytest.mark.parametrize("seed", range(4))
def test_a_ray_is_zero_where_equalities_hold_it(seed):
    """A method's ray is only near one. What a correction leaves of the rest must not refute it."""
    rng = np.random.default_rng(seed)
    X, held = rng.normal(size=(40, 6)), np.c_[np.zeros(5), rng.normal(size=(5, 5))]
    risk = mean_loss("logistic", X * [1, 0, 0, 0, 0, 0], np.sign(X[:, 0]))
    problem = Problem(risk, lam=0.0, constraints=[bounds(0, 0, matrix=held)])
    ray = prove_escape(problem.lowered().form(0.0), np.r_[1.0, rng.normal(size=5) / 20, 0.0])
    assert np.sign(ray.theta).tolist() == [1, 0, 0, 0, 0, 0, 0]
