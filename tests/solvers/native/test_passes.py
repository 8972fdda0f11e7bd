"""Hard problems on many rows take few passes, and their answers are right."""

import cvxpy as cp
import numpy as np
import pytest
from scipy import optimize, sparse

from benchmarks.datasets import correlated_pu
from pusolve import Problem, PUProblem, bounds, l1, l2, mean_loss, solve
from pusolve.solvers.native.near_rows import NearRows

pytestmark = pytest.mark.filterwarnings("ignore::pusolve.PusolveWarning")


def test_a_logistic_risk_far_below_zero_is_finished_on_the_rows_near_its_bend():
    P, U = (1000 * X for X in correlated_pu(60_000, 20))
    found = solve(PUProblem(P, U, prior=0.55, lam=1e-3, loss="logistic"))
    # Scores this large leave at most log 2 between the logistic loss and half the double hinge.
    kinked = solve(PUProblem(P, U, prior=0.55, lam=2e-3, loss="double_hinge"))
    assert found.objective < -1e5
    assert abs(found.objective - kinked.objective / 2) < 1 + found.gap + kinked.gap
    assert found.passes <= 20


@pytest.mark.parametrize("lower", [-np.inf, 0.01])
def test_the_floor_under_an_l1_penalty_is_found_near_the_origin(lower):
    rng = np.random.default_rng(0)
    P = rng.normal(size=(20, 30)) + 0.5
    U = rng.normal(size=(60, 30)) + np.repeat([0.5, -0.5], [24, 36])[:, None]
    options = {"prior": 0.4, "lam": 0.1, "loss": "logistic", "penalty": l1(), "nonnegative": True}
    found = solve(PUProblem(P, U, constraints=[bounds(lower=lower)], **options))
    assert found.passes <= 600

    w, b = cp.Variable(30), cp.Variable()
    first, second = cp.Variable(), cp.Variable()
    above_unbiased = second >= cp.mean(cp.logistic(U @ w + b)) - 0.4 * cp.mean(P @ w + b)
    rules = [first >= 0.4 * cp.mean(cp.logistic(-P @ w - b)), above_unbiased, w >= max(lower, -9)]
    theirs = cp.Problem(cp.Minimize(cp.maximum(first, second) + 0.1 * cp.norm1(w)), rules)
    assert found.objective == pytest.approx(theirs.solve("CLARABEL"), abs=1e-7)
    weight = float(found.notes[-1].split()[-1].rstrip("."))
    assert weight == pytest.approx(above_unbiased.dual_value, abs=1e-4)


@pytest.mark.parametrize("penalty", [l2(), l1()], ids=["l2", "l1"])
def test_the_floor_of_a_risk_on_many_rows_is_found_from_a_sample(penalty):
    P, U = correlated_pu(40_000, 3)
    options = {"prior": 0.7, "lam": 1e-2, "loss": "logistic", "penalty": penalty}
    problem = PUProblem(P, U, nonnegative=True, **options)
    found = solve(problem)
    assert "floor is active" in found.notes[-1]
    assert found.passes <= 30

    def negative(x):
        scores = (X @ x[:3] + x[3] for X in (U, P))
        unlabeled, labelled = (np.logaddexp(0, f).mean() for f in scores)
        return unlabeled - 0.7 * labelled

    def joined(x):  # As a difference of parts that are not negative, an ℓ₁ term is smooth.
        return np.append(x[:3] - x[3:6], x[6])

    def objective(x):
        w, b = np.split(joined(x), [3])
        unused = 1e-2 * (x[:6].sum() - np.abs(w).sum())
        return problem.objective(w, b) - max(negative(joined(x)), 0) + unused

    start = np.concatenate([found.coef.clip(0), (-found.coef).clip(0), [found.intercept]]) + 0.1
    floor, limits = {"type": "eq", "fun": lambda x: negative(joined(x))}, [(0, None)] * 6
    theirs = optimize.minimize(
        objective,
        start,
        method="SLSQP",
        bounds=[*limits, (None, None)],
        constraints=floor,
        tol=1e-12,
    )
    assert found.objective == pytest.approx(theirs.fun, abs=1e-7)


@pytest.mark.parametrize("storage", [np.asarray, sparse.csr_array])
def test_the_rows_of_a_rare_column_are_gathered_from_further_away(storage):
    scores = np.linspace(-3, 3, 601)
    X = np.column_stack([scores, np.arange(601) == 430])  # Its one row is 0.3 from the kink.
    problem = Problem(mean_loss("hinge", storage(X), 1), lam=1e-6, penalty=l2())
    near = NearRows.gather(problem.lowered().form(problem.lam), np.array([1.0, 0, 0]), 0.055)
    assert near.ids[0].tolist() == [*range(395, 406), 430]
