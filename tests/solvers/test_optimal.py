"""What "optimal" means: its invariances, and the conditions that a finished answer meets."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

import pusolve as ps
from pusolve import Loss, Problem, bounds, l1, l2, mean_loss, solve
from pusolve.certificate import Iterate, Multipliers
from pusolve.solvers.native.finish import finish
from pusolve.solvers.native.plan import NATIVE
from pusolve.solvers.protocol import Run

quick = settings(max_examples=12, deadline=None, derandomize=True)
seeds = st.integers(0, 10_000)
ROBUST = [Loss.quantile(0.8), Loss.huber(0.3), "absolute"]
losses = st.sampled_from(["squared", *ROBUST])


def regression(seed, n=60, d=4):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    return X, X @ rng.normal(size=d) + 0.3 * rng.normal(size=n)


def model(solution):
    assert solution.status == "optimal"
    assert solution.excess <= solution.gap
    return np.append(solution.coef, solution.intercept)


@quick
@given(seeds, losses, st.sampled_from([1e3, -1e9, 1e18]))
def test_a_constant_changes_neither_the_answer_nor_its_scale(seed, loss, constant):
    risk = mean_loss(loss, *regression(seed))
    plain, lifted = (solve(Problem(each, lam=0.1)) for each in (risk, risk + constant))
    assert model(lifted) == pytest.approx(model(plain), abs=1e-12)
    assert lifted.scale == plain.scale >= plain.excess / plain.tol


@quick
@given(seeds, losses, st.sampled_from([1e3, 1e6]))
def test_targets_may_move_along_what_the_model_fits_for_free(seed, loss, size):
    X, y = regression(seed, n=61)
    penalty = l1([0, 1, 1, 1]) + l2([0, 1, 1, 1])
    plain, moved = (
        solve(Problem(mean_loss(loss, X, y + t * (1 + X[:, 0])), lam=0.05, penalty=penalty))
        for t in (0, size)
    )
    assert model(moved) - size * np.r_[1, 0, 0, 0, 1] == pytest.approx(model(plain), abs=1e-7)
    assert moved.scale == pytest.approx(plain.scale, rel=0.5)


@quick
@given(seeds, st.sampled_from(ROBUST), st.sampled_from([1e6, 1e12, 1e38]), st.integers(1, 9))
def test_an_outlier_may_move_further_out(seed, loss, wild, count):
    X, y = regression(seed, n=61)
    mild, far = (
        solve(Problem(mean_loss(loss, X, np.r_[[top] * count, y[count:]]), lam=1e-3))
        for top in (1e3, wild)
    )
    assert model(far) == pytest.approx(model(mild), abs=1e-10)
    assert far.scale == pytest.approx(mild.scale, rel=0.01)


@quick
@given(seeds, st.sampled_from([("squared", 2), ("absolute", 1)]), st.sampled_from([1e-20, 1e20]))
def test_everything_may_be_rescaled(seed, kind, unit):
    (X, y), (loss, power) = regression(seed, n=61), kind
    plain, scaled = (
        solve(Problem(mean_loss(loss, X, t * y), lam=0.05 * t ** (power - 1), penalty=l1()))
        for t in (1, unit)
    )
    assert model(scaled) / unit == pytest.approx(model(plain), abs=1e-10)
    assert scaled.scale / unit**power == pytest.approx(plain.scale)


class Fixed:
    """A solver that answers what it was told to."""

    name = "fixed"

    def __init__(self, coef, intercept):
        self.answer = ps.Answer(coef, intercept)

    def declines(self, problem):
        return None

    def solve(self, problem, **options):
        return self.answer


@pytest.mark.parametrize(("level", "wild"), [(0, 100), (1e6, 100), (0, 1e15)])
def test_the_status_of_a_given_answer_is_invariant_too(level, wild):
    X, y = regression(0)
    targets = np.r_[wild, y[1:]] + level * X[:, 0]
    problem = Problem(mean_loss(Loss.huber(0.3), X, targets), lam=0)
    best = solve(problem)
    for miss, status in [(1e-7, "optimal"), (1e-2, "inaccurate")]:
        found = solve(problem, Fixed(best.coef + miss, best.intercept), strict=False)
        assert found.status == status


@pytest.mark.parametrize("loss", ["squared", "absolute"])
@pytest.mark.parametrize("solver", ["auto", "cvxpy:clarabel"])
def test_an_exact_fit_is_certified(loss, solver):
    X, _ = regression(1)
    found = solve(Problem(mean_loss(loss, X, X @ [1, -2, 0.3, 0] + 5), lam=0), solver, tol=1e-7)
    assert model(found) == pytest.approx([1, -2, 0.3, 0, 5], abs=1e-6)


@quick
@given(seeds, st.sampled_from([0.0, 1e-7]))
def test_a_close_fit_on_a_high_level_is_forgiven_the_rounding_of_its_intercept(seed, noise):
    rng = np.random.default_rng(seed)
    X, coef = rng.normal(size=(15, 7)), np.r_[rng.normal(size=3) / 1000, np.zeros(4)]
    y = X @ coef + 100 + noise * rng.normal(size=15)
    risk = mean_loss(Loss.quantile(0.8), X, y, sample_weight=rng.random(15))
    assert solve(Problem(risk, lam=0)).coef == pytest.approx(coef, abs=1e-12 + 30 * noise)


def test_a_baseline_that_was_given_is_a_floor_under_the_scale():
    risk = mean_loss("squared", *regression(0))
    assert solve(Problem(risk, lam=0, baseline=50.0)).scale == 50
    assert (plain := solve(Problem(risk, lam=0))).scale == pytest.approx(plain.objective)


@pytest.mark.parametrize("order", [1, 2, 3])
@pytest.mark.parametrize("lam", [1e4, 1e9])
def test_a_heavy_difference_penalty_gives_the_polynomial(order, lam):
    days = np.linspace(0, 1, 80)
    series = np.sin(7 * days) + 0.1 * np.random.default_rng(2).normal(size=80)
    penalty = l1(matrix=np.diff(np.eye(80), order, axis=0))
    risk = mean_loss("squared", sparse.eye_array(80), series)
    found = solve(Problem(risk, lam=lam, penalty=penalty, fit_intercept=False))
    assert found.coef == pytest.approx(
        np.polyval(np.polyfit(days, series, order - 1), days), abs=1e-11
    )


def test_a_tiny_penalty_on_separable_rows_gives_the_widest_margin():
    X = np.array([[1.0, 1], [3, 2], [-1, -1], [-2, -4]])
    found = solve(ps.ClassificationProblem(X, [1, 1, -1, -1], lam=1e-14, loss="hinge"))
    assert model(found) == pytest.approx([0.5, 0.5, 0], abs=1e-12)


SLOPES = {  # The least and the largest slope in f, with rounding's room round each kink.
    "squared": lambda f, y: (2 * (f - y),) * 2,
    "logistic": lambda f, y: (-y * expit(-y * f),) * 2,
    "absolute": lambda f, y: (np.where(f > y + 1e-11, 1, -1), np.where(f < y - 1e-11, -1, 1)),
    "hinge": lambda f, y: np.sort([-y * (y * f < 1 - 1e-11), -y * (y * f < 1 + 1e-11)], axis=0),
}


@pytest.mark.thinned
@pytest.mark.parametrize("centre", [0, 30])
@pytest.mark.parametrize("kind", ["l2", "l1", "bounds", "fused"])
@pytest.mark.parametrize("loss", SLOPES)
def test_every_native_solver_meets_the_optimality_conditions(loss, kind, centre):
    X, y = regression(3, n=201, d=8)
    X, y = X + centre, np.sign(y + np.sin(X[:, 0] * 50)) if loss in ("logistic", "hinge") else y
    lam, D = 0.03, np.diff(np.eye(8), axis=0)
    penalty = {"l1": l1(), "fused": l1(matrix=D) + l2()}.get(kind, l2())
    limits = [bounds(-0.2, 0.3)] * (kind == "bounds")
    problem = Problem(mean_loss(loss, X, y), lam=lam, penalty=penalty, constraints=limits)
    for solver in (name for name in ps.solvers_for(problem) if name in NATIVE):
        found = solve(problem, solver)
        w, u = found.coef, found.dual
        low, high = SLOPES[loss](X @ w + found.intercept, y)
        assert (low - 1e-9 <= u).all() and (u <= high + 1e-9).all(), solver
        assert abs(u.mean()) < 1e-13, solver
        pull = X.T @ u / len(y) + lam * w * (kind != "l1")
        if kind == "l1":
            assert pull[w != 0] == pytest.approx(-lam * np.sign(w[w != 0]), abs=1e-10), solver
            assert np.abs(pull).max() <= lam + 1e-14, solver
        elif kind == "bounds":
            (mu,) = found.multipliers
            assert np.abs(pull + mu).max() < 1e-11, solver
            assert (w[mu > 1e-11] == 0.3).all() and (w[mu < -1e-11] == -0.2).all(), solver
        elif kind == "fused":
            (mu,), jumps = found.multipliers, np.abs(D @ w) > 1e-14
            assert np.abs(pull + D.T @ mu).max() < 1e-11, solver
            assert mu[jumps] == pytest.approx(lam * np.sign(D @ w)[jumps], abs=1e-14), solver
        else:
            assert np.abs(pull).max() < 1e-11, solver


@pytest.mark.parametrize(("seed", "n"), [(0, 4000), (1, 4000), (2, 4000), (3, 50_000)])
@pytest.mark.parametrize("kind", ["l2", "l1"])
@pytest.mark.parametrize("loss", ["absolute", "hinge"])
def test_an_answer_from_the_rows_near_the_kinks_meets_them_too(loss, kind, seed, n):
    X, y = regression(seed, n=n, d=30)
    y = np.sign(y + 3 * np.sin(X[:, 0] * 50)) if loss == "hinge" else y
    problem = Problem(mean_loss(loss, X, y), lam=1e-3, penalty=l1() if kind == "l1" else l2())
    found = solve(problem, "screening")
    w, u = found.coef, found.dual
    low, high = SLOPES[loss](X @ w + found.intercept, y)
    assert (low - 1e-9 <= u).all() and (u <= high + 1e-9).all()
    slope = 1e-3 * (np.sign(w) if kind == "l1" else w)
    assert np.abs(X.T @ u / len(y) + slope)[w != 0].max() < 1e-11


def test_a_finish_lets_go_of_one_row_too_many():
    """The median of these is 0, and the row beside it looks as if it were on its kink as well."""
    y = np.array([-2, -1, 0, 1e-7, 2.0])
    problem = Problem(mean_loss("absolute", np.zeros((5, 1)), y), lam=1.0)
    form = problem.lowered().form(1.0)
    slopes = {form.parts[0].slot: Multipliers(np.array([1, 1, -1e-3, -1 + 1e-3, -1]))}
    start = Iterate(form.coordinates.pack(np.zeros(1), 1e-9), slopes)
    with np.errstate(all="ignore"):
        found = finish(form, start, Run(1e-8, form.meter))
    assert abs(form.coordinates.unpack(found.theta)[1]) < 1e-15
