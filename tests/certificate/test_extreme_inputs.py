"""Inputs on which rounding can make a bound false, held against rational arithmetic."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

import pusolve as ps
from benchmarks.datasets import table
from pusolve.certificate import Iterate, Multipliers
from pusolve.certificate.gap import Trial

rng = np.random.default_rng(3)
A, B, Y = rng.normal(size=(3, 15))


def exact(values):
    return np.vectorize(Fraction, otypes=[object])(np.asarray(values, dtype=np.float64))


def exact_ridge_optimum(X, y, lam, fit_intercept):
    """Solve the normal equations by elimination, and return the objective there."""
    X, y, (n, d) = exact(X), exact(y), X.shape
    if fit_intercept:
        X, y = X - X.sum(axis=0) / n, y - y.sum() / n
    system = np.c_[X.T @ X + 2 * n * Fraction(lam) * exact(np.eye(d)), X.T @ y]
    for k in range(d):
        system[k] /= system[k, k]
        others = np.arange(d) != k
        system[others] -= np.outer(system[others, k], system[k])
    return (y @ y - (X.T @ y) @ system[:, -1]) / (2 * n)


@pytest.mark.thinned
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("solver", ["auto", "qr", "newton_cg"])
@pytest.mark.parametrize(
    ("columns", "lam"),
    [
        (np.c_[1e12 * A, 1e12 * B, 1e12 * A + 1e12 * B], 1e-7),
        (1e9 * np.c_[A, B, A], 1e-11),
        (np.c_[1e9 + 1e-6 * B, 1e9 + 1e-6 * Y], 0),
        (np.c_[1e-12 * A, 1e12 * B], 1e-20),
    ],
)
def test_the_interval_holds_the_optimum_of_ridge(columns, lam, solver, fit_intercept):
    problem = ps.RidgeProblem(columns, Y, lam=lam, fit_intercept=fit_intercept)
    solution = ps.solve(problem, solver, strict=False)
    optimum = exact_ridge_optimum(columns, Y, lam, fit_intercept)
    assert solution.assumptions == ()
    assert solution.lower_bound <= optimum <= solution.lower_bound + solution.gap


def test_a_wasteful_answer_cannot_lift_the_bound():
    X = 1e9 * np.c_[A, B, A]
    problem = ps.RidgeProblem(X, Y, lam=1e-11)
    best = ps.solve(problem, strict=False)

    class Wasteful:
        def solve(self, problem, **_):
            return ps.Answer(best.coef + 1e6 * np.array([1, 0, -1]), best.intercept)

    solution = ps.solve(problem, Wasteful(), strict=False)
    assert solution.status == "inaccurate"
    assert solution.lower_bound <= exact_ridge_optimum(X, Y, 1e-11, True)


@pytest.mark.parametrize("distance", [1e3, 1e6, 1e9])
def test_the_nonnegative_risk_far_from_zero_without_an_intercept(distance):
    U = distance + np.c_[A, B, Y]
    options = {"loss": "squared", "nonnegative": True, "fit_intercept": False}
    problem = ps.PUProblem(U[A > 0], U, prior=0.7, lam=1e-6, **options)
    assert ps.verify(problem, ps.solve(problem, strict=False)).ok


def test_only_a_dependence_up_to_rounding_is_an_assumption():
    for third, assumptions in ((2 * A, ()), (A / 3 + B / 7, ("rank",))):
        assert ps.solve(ps.RidgeProblem(np.c_[A, B, third], Y, lam=0)).assumptions == assumptions


def test_standardised_one_hot_columns_at_a_small_lam(data_dir):
    X, y = (each[::3] for each in table("mushroom"))
    X = (X - X.mean(axis=0)) / np.where(X.std(axis=0) > 0, X.std(axis=0), 1)
    s = y & (np.arange(len(y)) % 4 == 0)
    problem = ps.WeightedPUProblem(X[s], X[~s], prior=y[~s].mean(), lam=1e-7, loss="hinge")
    assert ps.solve(problem).status == "optimal"


@pytest.mark.parametrize("penalty", [None, ps.l1()])
def test_empty_columns_change_nothing(penalty):
    X, places = np.c_[A, B], np.array([5, 10**7 - 1])
    wide = sparse.csr_array((X.ravel(), np.tile(places, 15), np.arange(0, 31, 2)), (15, 10**7))
    found, expected = (
        ps.solve(ps.RidgeProblem(M, Y, lam=0.01, penalty=penalty)) for M in (wide, X)
    )
    assert np.array_equal(found.coef.nonzero()[0], places)
    assert found.coef[places] == pytest.approx(expected.coef, rel=1e-12)


def test_an_intercept_too_large_for_the_tolerance_is_named_and_the_remedy_works():
    X = np.c_[A + 1e13, B]
    problem = ps.ClassificationProblem(X, np.sign(A + Y), lam=0.01, loss="hinge")
    with pytest.raises(ps.NotConvergedError, match=r"The intercept is .* Subtract their means"):
        ps.solve(problem)
    assert ps.solve(problem.replace(X=X - X.mean(axis=0))).status == "optimal"


@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("penalty", [ps.l1(), ps.l2()], ids=repr)
def test_a_penalty_that_is_negligible_on_some_columns_only(penalty, fit_intercept):
    X = np.c_[1e12 * A, 1e-6 * B, 1e9 + 1e5 * A * B]
    problem = ps.RidgeProblem(X, Y, lam=1e-12, penalty=penalty, fit_intercept=fit_intercept)
    assert ps.verify(problem, ps.solve(problem)).ok


@pytest.mark.parametrize("loss", ["hinge", "logistic", "squared_hinge", "absolute"])
def test_one_hot_columns_with_rare_levels_and_no_penalty(loss):
    rng = np.random.default_rng(1)
    levels = [np.minimum(rng.geometric(share, 4000), 25) for share in (0.3, 0.4, 0.5)]
    X = np.hstack([each[:, None] == np.unique(each) for each in levels])
    y = X @ rng.normal(size=X.shape[1]) + rng.normal(size=4000)
    risk = ps.mean_loss(loss, sparse.csr_array(X), y if loss == "absolute" else np.sign(y))
    solution = ps.solve(ps.Problem(risk, lam=0), strict=False)
    assert solution.status == ("unattained" if loss == "logistic" else "optimal")
    assert solution.assumptions == ()
    assert np.abs(solution.coef).max() < 1e4


def test_an_intercept_that_repeats_a_long_signals_level():
    steps = sparse.eye_array(699, 700, k=1) - sparse.eye_array(699, 700)
    risk = ps.mean_loss("squared", sparse.eye_array(700), rng.normal(size=700))
    problem = ps.Problem(risk, lam=1e-3, penalty=ps.l1(matrix=steps))
    without = ps.solve(problem.replace(fit_intercept=False))
    assert ps.solve(problem).objective == pytest.approx(without.objective, abs=2e-8)


@pytest.mark.parametrize(("n", "noise"), [(12, 0), (40, 0), (2000, 1)])
def test_a_direction_that_explains_the_targets_is_not_taken_for_rounding(n, noise):
    rng = np.random.default_rng(n)
    start, step = rng.integers(-(2**52), 2**52, n).astype(float), np.arange(n) % 2
    problem = ps.RidgeProblem(np.c_[start, start + step], step + noise * rng.normal(size=n), lam=0)
    found = ps.solve(problem, strict=False)
    assert found.lower_bound <= problem.objective([-1, 1])


@pytest.mark.parametrize("n", [6, 40, 5000])
@pytest.mark.parametrize("loss", ["squared", "absolute"])
def test_columns_that_agree_but_for_rounding_still_solve(n, loss):
    rng = np.random.default_rng(n)
    a, b = rng.normal(size=(2, n))
    X, y = np.c_[a, b, a + b, 1.8 * a + 32], a**2 + rng.normal(size=n)
    found, plain = (ps.solve(ps.Problem(ps.mean_loss(loss, A, y), lam=0)) for A in (X, X[:, :2]))
    assert found.objective == pytest.approx(plain.objective, rel=1e-9)


def test_a_dependence_among_free_columns_does_not_hinder_the_penalised_ones():
    """A shift for each row under an ℓ₁ penalty is Huber's loss."""
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, 3)), rng.standard_t(2, 300)
    shifted = sparse.hstack([X, X[:, :1] + 0.1 * X[:, 1:2], sparse.eye_array(300)], "csr")
    penalty = ps.l1(np.arange(304) >= 4)
    found = ps.solve(ps.Problem(150 * ps.mean_loss("squared", shifted, y), lam=2, penalty=penalty))
    huber = ps.solve(ps.Problem(300 * ps.mean_loss(ps.Loss.huber(2), X, y), lam=0))
    assert found.objective == pytest.approx(huber.objective, rel=1e-9)
    assert found.assumptions == ("rank",)


@pytest.mark.parametrize("size", [20, 400])
@pytest.mark.parametrize("loss", ["poisson", "gamma"])
def test_offsets_that_the_columns_take_out_change_no_likelihood(loss, size):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(50, 3)), rng.poisson(3, 50) + 1.0
    plain, moved = (
        ps.solve(ps.Problem(ps.mean_loss(loss, X, y, offset=offset), lam=0, fit_intercept=False))
        for offset in (None, size * X.sum(axis=1))
    )
    assert moved.coef + size == pytest.approx(plain.coef, abs=1e-7)
    assert moved.scale == pytest.approx(plain.scale, rel=1e-6)


@pytest.mark.parametrize("wild", [1e3, 1e6, 1e12])
def test_the_rounding_of_a_wild_dual_excuses_no_poor_answer(wild):
    ones, limit = np.ones((2, 1)), ps.bounds(None, 2e6, matrix=np.ones((1, 1)))
    risk = ps.mean_loss("squared", ones, [1e6 - 1, 1e6 + 1])
    form = ps.Problem(risk, lam=0, constraints=[limit], fit_intercept=False).lowered().form(0.0)
    poor = Iterate(np.array([1e6 + 3, 0]), {form.parts[-1].slot: Multipliers(np.array([wild]))})
    trial = Trial(form, poor, 1e-8, quick=False)
    trial.precise = True
    assert not trial.attempt().proves(1e-8)
