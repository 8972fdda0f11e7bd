"""Every kind of term, in problems whose optimum is known by construction.

A model is chosen first, with a subgradient of each term there, some of them on kinks. A linear
term then cancels their sum, which makes the model optimal.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from scipy.special import expit

import pusolve as ps
from pusolve import Loss, Problem, bounds, l1, l2, lq, mean_loss, mean_score, quadratic
from pusolve.solvers.native.plan import NATIVE
from tests.problems.grid import BENT, OWN

N, LAM = 40, 0.1
W, B = np.array([0.0, 0.5, 0.5, -0.75, 0.0, 1.0]), 0.25
STEPS = np.diff(np.eye(6), axis=0)
Q = np.eye(6) + 0.5 * np.ones((6, 6))

# For each loss, as a function of the margin or the residual: its value, its slope, and a kink with
# a slope that lies between those on its two sides.
MARGIN = {
    "logistic": (lambda m: np.logaddexp(0, -m), lambda m: -expit(-m), None),
    "exponential": (lambda m: np.exp(-m), lambda m: -np.exp(-m), None),
    "hinge": (lambda m: np.maximum(0, 1 - m), lambda m: -1.0 * (m < 1), (1, -0.4)),
    "double_hinge": (
        lambda m: np.maximum(np.maximum(0, 1 - m), -2 * m),
        lambda m: -1.0 * (m < 1) - (m < -1),
        (-1, -1.3),
    ),
    "squared_hinge": (lambda m: np.maximum(0, 1 - m) ** 2, lambda m: -2 * (1 - m).clip(0), None),
    "modified_huber": (
        lambda m: np.where(m < -1, -4 * m, np.maximum(0, 1 - m) ** 2),
        lambda m: -2 * (1 - m).clip(0, 2),
        None,
    ),
    BENT: (
        lambda m: np.maximum(np.maximum(0, 0.75 - m / 2), 0.5 - 2 * m),
        lambda m: -0.5 * (m < 1.5) - 1.5 * (m < -1 / 6),
        (1.5, -0.2),
    ),
    OWN: (lambda m: np.hypot(1, m) - m, lambda m: m / np.hypot(1, m) - 1, None),
}
RESIDUAL = {
    "squared": (np.square, lambda r: 2 * r, None),
    "absolute": (np.abs, np.sign, (0, 0.3)),
    Loss.huber(0.5): (
        lambda r: np.where(abs(r) < 0.5, r * r / 2, abs(r) / 2 - 0.125),
        lambda r: r.clip(-0.5, 0.5),
        None,
    ),
    Loss.quantile(0.25): (lambda r: np.maximum(r, -3 * r) / 4, lambda r: 0.25 - (r < 0), (0, -0.5)),
}
LOSSES = [*MARGIN, *RESIDUAL, "poisson"]


def inside(values):
    """Return a subgradient of |·| that is not at an end where the value is zero."""
    return np.where(values == 0, 0.4, np.sign(values))


WEIGHTS = np.array([1, 0, 2, 0.5, 3, 1])
PENALTIES = {  # The term, its value at W, and a subgradient there.
    "l2": (l2(WEIGHTS), WEIGHTS @ W**2 / 2, WEIGHTS * W),
    "l1": (l1(WEIGHTS), WEIGHTS @ abs(W), WEIGHTS * inside(W)),
    "lq 1.5": (lq(1.5), sum(abs(W) ** 1.5) / 1.5, np.sign(W) * abs(W) ** 0.5),
    "lq 4": (lq(4, WEIGHTS), WEIGHTS @ W**4 / 4, WEIGHTS * W**3),
    "l2 matrix": (l2(matrix=STEPS), sum((STEPS @ W) ** 2) / 2, STEPS.T @ STEPS @ W),
    "l1 matrix": (l1(matrix=STEPS), sum(abs(STEPS @ W)), inside(STEPS @ W) @ STEPS),
    "lq matrix": (
        lq(3, matrix=STEPS),
        sum(abs(STEPS @ W) ** 3) / 3,
        (STEPS @ W * abs(STEPS @ W)) @ STEPS,
    ),
    "quadratic": (quadratic(Q), W @ Q @ W / 2, Q @ W),
}
CONSTRAINTS = {  # The constraints, and their multipliers times their rows.
    "none": ([], 0 * W),
    "box": ([bounds(-0.75, 1)], 0.2 * (W == 1) - 0.1 * (W == -0.75)),
    "equality": ([bounds(W.sum(), W.sum(), matrix=np.ones((1, 6)))], np.full(6, -0.3)),
    "inequality": ([bounds(-2, 1, matrix=STEPS)], 0.2 * STEPS[-1]),
}


def plant(loss, penalty, constraint, seed, store=np.asarray):
    """Return a problem of which (W, B) is a solution, and its optimum."""
    rng = np.random.default_rng(seed)
    X, weight = rng.integers(-8, 9, (N, 6)) / 8, rng.integers(0, 4, N) + (np.arange(N) < 8)
    offset, f = rng.integers(-64, 65, N) / 128 + 2.0**-10, X @ W + B
    if loss == "poisson":
        y = rng.poisson(2, N)
        values, slopes = np.exp(f + offset) - y * (f + offset), np.exp(f + offset) - y
    else:
        value, slope, kink = MARGIN.get(loss) or RESIDUAL[loss]
        y = rng.choice([-1.0, 1.0], N) if loss in MARGIN else rng.integers(-20, 20, N) / 8
        direction, start = (y, 0 * y) if loss in MARGIN else (-np.ones(N), y)
        if kink:
            offset[:8] = ((kink[0] - start) * direction - f)[:8]
        argument = start + direction * (f + offset)
        values, slopes = value(argument), direction * slope(argument)
        if kink:
            slopes[:8] = direction[:8] * kink[1]
    term, size, pull = PENALTIES[penalty]
    constraints, push = CONSTRAINTS[constraint]
    shares = weight / weight.sum()
    c, c_b = -(shares * slopes) @ X - LAM * pull - push, -shares @ slopes
    risk = mean_loss(loss, store(X), y, sample_weight=weight, offset=offset)
    risk += mean_score([c]) + (c_b - 1) * mean_score(np.zeros((1, 6)))
    optimum = shares @ values + c @ W + c_b * B + LAM * size
    return Problem(risk, lam=LAM, penalty=term, constraints=constraints), optimum


def assert_brackets(solution, optimum):
    rounding = 1e-14 * (1 + abs(optimum))  # Of the planted optimum itself.
    assert solution.lower_bound <= optimum + rounding
    assert optimum - rounding <= solution.lower_bound + solution.gap


@pytest.mark.thinned
@pytest.mark.parametrize("penalty", PENALTIES)
@pytest.mark.parametrize("loss", LOSSES, ids=lambda loss: getattr(loss, "name", loss))
def test_auto_finds_the_planted_optimum(loss, penalty):
    seed = LOSSES.index(loss) + list(PENALTIES).index(penalty)
    constraint = list(CONSTRAINTS)[seed % len(CONSTRAINTS)]
    store = sparse.csr_array if seed % 3 == 0 else np.asarray
    problem, optimum = plant(loss, penalty, constraint, seed, store)
    solution = ps.solve(problem, tol=1e-10)
    assert_brackets(solution, optimum)
    assert problem.objective(W, B) == pytest.approx(optimum, abs=1e-13)
    np.testing.assert_allclose(solution.coef, W, atol=1e-4)
    if penalty == "l1":
        assert np.array_equal(solution.coef == 0, W == 0)
    if constraint == "box":
        assert (solution.coef[3], solution.coef[5]) == (-0.75, 1)


TERMS = [st.sampled_from(list(each)) for each in (LOSSES, PENALTIES, CONSTRAINTS)]


@given(*TERMS, st.integers(0, 10**6))
def test_every_native_solver_brackets_the_optimum(loss, penalty, constraint, seed):
    problem, optimum = plant(loss, penalty, constraint, seed)
    for solver in [name for name in ps.solvers_for(problem) if name in NATIVE][-2:]:
        assert_brackets(ps.solve(problem, solver, strict=False), optimum)


@pytest.mark.parametrize(("constraint", "seed"), [("none", 379027), ("box", 24)])
def test_a_hessian_that_barely_serves_is_replaced_in_time(constraint, seed):
    (huber,) = (loss for loss in LOSSES if getattr(loss, "name", loss) == "huber")
    problem, optimum = plant(huber, "l2", constraint, seed)
    assert ps.solve(problem, "path_newton").objective == pytest.approx(optimum, rel=1e-8)


@given(*TERMS, st.integers(0, 10**6), st.integers(-12, 1))
def test_any_answer_and_dual_give_a_true_bound(loss, penalty, constraint, seed, power):
    problem, optimum = plant(loss, penalty, constraint, seed)
    best, rng = ps.solve(problem), np.random.default_rng(seed)

    def shaken(values):
        return values + 10.0**power * rng.normal(size=np.shape(values))

    class Careless:
        def solve(self, problem, **_):
            multipliers = [shaken(each) for each in best.multipliers]
            return ps.Answer(shaken(W), B, dual=shaken(best.dual), multipliers=multipliers)

    solution = ps.solve(problem, Careless(), strict=False)
    assert solution.lower_bound <= optimum + 1e-13
    if solution.status == "optimal":
        assert problem.objective(solution.coef, solution.intercept) <= optimum + 1e-7
        assert solution.violation <= 1e-8
