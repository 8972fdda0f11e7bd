"""Groups, balls and cones, against cvxpy programs written by hand and against planted optima."""

import pickle

import cvxpy as cp
import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

from pusolve import (
    InputError,
    Loss,
    Problem,
    PUProblem,
    ball,
    bounds,
    cross_validate,
    group_lasso,
    l1,
    l2,
    mean_loss,
    mean_score,
    solve,
    solve_path,
)
from pusolve.certificate import search
from pusolve.penalties import Ball, Cone, Groups, Length
from pusolve.problems import Cones

LOSSES = {
    "squared": lambda f, y: cp.square(y - f),
    "logistic": lambda f, y: cp.logistic(-cp.multiply(y, f)),
    "hinge": lambda f, y: cp.pos(1 - cp.multiply(y, f)),
    "absolute": lambda f, y: cp.abs(y - f),
    "poisson": lambda f, y: cp.exp(f) - cp.multiply(y, f),
}


def sample(loss, n=80, d=12, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((n, d)) + 0.5 * rng.standard_normal((n, 1))
    f = X[:, :4] @ [1, -1, 0.5, 0.5] / 2
    if loss == "poisson":
        return X, rng.poisson(np.exp(f)).astype(float)
    noisy = f + rng.standard_normal(n) / 2
    return X, noisy if loss in ("squared", "absolute") else np.sign(noisy)


def by_hand(loss, X, y, penalty, limits=lambda w: []):
    w, b = cp.Variable(X.shape[1]), cp.Variable()
    program = cp.Problem(cp.Minimize(cp.mean(LOSSES[loss](X @ w + b, y)) + penalty(w)), limits(w))
    return program.solve("CLARABEL"), w.value, program.constraints


def in_threes(w):
    return 3**0.5 * sum(cp.norm(w[k : k + 3]) for k in range(0, w.size, 3))


def agrees(found, value):
    assert found.status == "optimal"
    assert found.objective == pytest.approx(value, rel=2e-6, abs=1e-8)


@pytest.mark.thinned
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("shape", [(80, 12), (30, 60)])
@pytest.mark.parametrize("mix", [(0, 0), (0.5, 0), (0.3, 0.7)])
def test_a_group_lasso_agrees_with_cvxpy(loss, shape, mix):
    X, y = sample(loss, *shape)
    penalty = group_lasso(np.arange(shape[1]) // 3) + mix[0] * l1() + mix[1] * l2()
    found = solve(Problem(mean_loss(loss, X, y), lam=0.06, penalty=penalty))
    value, w, _ = by_hand(
        loss,
        X,
        y,
        lambda w: 0.06 * (in_threes(w) + mix[0] * cp.norm1(w) + mix[1] * cp.sum_squares(w) / 2),
    )
    agrees(found, value)
    idle = np.linalg.norm(w.reshape(-1, 3), axis=1) < 1e-8
    assert not found.coef.reshape(-1, 3)[idle].any()


@pytest.mark.parametrize("solver", ["auto", "augmented_lagrangian", "multipliers", "active_set"])
def test_a_planted_group_optimum_is_found(solver):
    X, _ = sample("squared", 200, 9)
    w = np.array([3.0, 0, -4, 0, 0, 0, 1, 2, 2])
    slopes = np.array([0.6, 0, -0.8, 0.2, -0.5, 0.1, 1 / 3, 2 / 3, 2 / 3, 0])
    A = np.column_stack([X, np.ones(200)])
    y = X @ w + 7 + A @ np.linalg.solve(A.T @ A, 100 * 0.3 * slopes)
    penalty = group_lasso(list("aaabbbccc"), 1)
    found = solve(Problem(mean_loss("squared", X, y), lam=0.3, penalty=penalty), solver)
    assert [*found.coef, found.intercept] == pytest.approx([*w, 7], abs=1e-7)
    assert not found.coef[3:6].any()


@pytest.mark.thinned
@pytest.mark.parametrize("loss", ["squared", "hinge", "poisson"])
@pytest.mark.parametrize("shape", [(80, 12), (20, 30)])
def test_groups_overlap_through_a_matrix(loss, shape):
    X, y = sample(loss, *shape)
    picks = np.concatenate([np.arange(k, k + 3) for k in range(shape[1] - 2)])
    M = sparse.eye_array(shape[1], format="csr")[picks]
    penalty = group_lasso(np.arange(len(picks)) // 3, matrix=M)
    found = solve(Problem(mean_loss(loss, X, y), lam=0.03, penalty=penalty))
    value, w, _ = by_hand(loss, X, y, lambda w: 0.03 * in_threes(M @ w))
    agrees(found, value)
    assert not found.coef[np.abs(w) < 1e-9].any()


@pytest.mark.thinned
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("norm", [1, 2, np.inf])
@pytest.mark.parametrize("kind", ["plain", "wide", "matrix"])
def test_a_ball_agrees_with_cvxpy(loss, norm, kind):
    X, y = sample(loss, *((30, 60) if kind == "wide" else (80, 12)))
    d, radius = X.shape[1], 0.3 if norm == 1 else 0.15 if norm == 2 else 0.02
    M = np.diff(np.eye(d), axis=0) if kind == "matrix" else None
    center = 0.0 if kind == "wide" else np.linspace(0, 0.1, d if M is None else d - 1)
    limit = ball(radius, norm, matrix=M, center=center)
    found = solve(Problem(mean_loss(loss, X, y), lam=0, constraints=[limit]))
    value, _, (held,) = by_hand(
        loss,
        X,
        y,
        lambda w: 0,
        lambda w: [cp.norm((w if M is None else M @ w) - center, norm) <= radius],
    )
    agrees(found, value)
    assert found.violation < 1e-9
    dual_norm = np.linalg.norm(found.multipliers[0], {1: np.inf, 2: 2, np.inf: 1}[norm])
    assert dual_norm == pytest.approx(held.dual_value, rel=1e-3)


def test_a_cone_agrees_with_cvxpy():
    X, y = sample("logistic")
    limit = Cones(np.arange(12) // 4, np.eye(12), np.tile([-0.1, 0, 0, 0], 3))
    found = solve(Problem(mean_loss("logistic", X, y), lam=0, constraints=[limit]))
    cones = lambda w: [cp.norm(w[k + 1 : k + 4]) <= w[k] + 0.1 for k in (0, 4, 8)]  # noqa: E731
    agrees(found, by_hand("logistic", X, y, lambda w: 0, cones)[0])


@pytest.mark.thinned
@pytest.mark.parametrize("loss", ["squared", "logistic", "hinge", Loss.quantile(0.3)])
@pytest.mark.parametrize("lasso", [0, 0.5])
def test_lam_max_is_where_the_last_group_leaves(loss, lasso):
    X, y = sample(loss if isinstance(loss, str) else "squared")
    penalty = group_lasso(np.arange(12) // 3) + lasso * l1()
    problem = Problem(mean_loss(loss, X, y), lam=1, penalty=penalty)
    top = problem.lam_max()
    assert not solve(problem.replace(lam=top * 1.001)).coef.any()
    assert solve(problem.replace(lam=top * 0.99)).coef.any()


@pytest.mark.thinned
@pytest.mark.parametrize("loss", ["logistic", "hinge", "poisson"])
@pytest.mark.parametrize("store", [sparse.csr_array, lambda X: da.from_array(X, (150, -1))])
def test_storage_weights_and_offsets_do_not_matter(loss, store):
    X, y = sample(loss, 300)
    counts, offset = np.arange(300) % 3, np.linspace(-0.3, 0.3, 300)
    rows = np.repeat(np.arange(300), counts)
    rest = {"lam": 0.03, "penalty": group_lasso(np.arange(12) % 4)}
    for limits in ([], [ball(0.5)]):
        plain = mean_loss(loss, X[rows], y[rows], offset=offset[rows])
        risk = mean_loss(loss, store(X), y, sample_weight=counts, offset=offset)
        expected = solve(Problem(plain, constraints=limits, **rest)).objective
        agrees(solve(Problem(risk, constraints=limits, **rest)), expected)


@pytest.mark.parametrize("loss", ["logistic", "double_hinge"])
def test_a_pu_path_and_its_folds_are_proven(loss):
    X, y = sample("logistic", 200)
    problem = PUProblem(X[y > 0][:50], X, prior=0.5, lam=1, loss=loss)
    problem = problem.replace(penalty=group_lasso(np.arange(12) // 3))
    path = solve_path(problem, np.geomspace(1, 0.4, 4) * problem.lam_max())
    for found, lam in zip(path, path.lams, strict=True):
        agrees(found, solve(problem.replace(lam=lam), "augmented_lagrangian").objective)
    assert np.isfinite(cross_validate(problem, path.lams[:2], folds=2).losses).all()


def test_no_solution_is_proven():
    X, y = sample("squared")
    for norm in (1, 2):
        limits = [ball(1, norm), bounds(lower=0.3)]
        found = solve(Problem(mean_loss("squared", X, y), lam=0, constraints=limits), strict=False)
        assert found.status == "infeasible"
    falling = Problem(
        -mean_score([[3.0, 4.0]]), lam=4.9, penalty=group_lasso([0, 0], 1), fit_intercept=False
    )
    assert solve(falling, strict=False).status == "unbounded"
    assert solve(falling.replace(lam=5.1)).objective == 0
    limited = falling.replace(lam=0, constraints=[ball(2)])
    assert solve(limited).coef == pytest.approx([1.2, 1.6])


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.integers(0, 2**31), st.sampled_from(range(4)))
def test_each_envelope_has_its_jacobian_and_no_slack(seed, kind):
    rng, groups, one = (
        np.random.default_rng(seed),
        Groups.of(np.arange(6) // 3),
        Groups.of(np.zeros(6, int)),
    )
    shape = [Length(groups), Ball(one, 0.7, 2), Ball(one, 0.7, 1), Cone(groups)][kind]
    position, change, rate = rng.standard_normal(6), rng.standard_normal(6), np.full(6, 2.0)
    v, bend = shape.envelope(position, rate)
    moved = (shape.envelope(position + 1e-7 * change, rate)[0] - v) / 1e-7
    assert moved @ change == pytest.approx(bend.along(change), abs=1e-5)
    assert shape.dual((position - v) / rate, v).slack.sum() < 1e-10


@settings(max_examples=100, derandomize=True, deadline=None)
@given(st.integers(0, 2**31), st.sampled_from([1e-3, 0.7, 1e3]), st.sampled_from([1e-6, 1e-2, 1]))
def test_a_move_of_a_balls_dual_costs_no_more_than_its_room_says(seed, radius, miss):
    rng, shape = np.random.default_rng(seed), Ball(Groups.of(np.zeros(6, int)), radius, 2)
    v, t = rng.standard_normal(6), miss * rng.uniform(-1, 1, 6)
    z = v + miss * rng.standard_normal(6)
    z *= radius * (1 - miss * rng.random()) / np.linalg.norm(z)
    _, slack, room = shape.dual(z, v)
    moved = v + t * room
    allowed = np.sqrt(slack.sum()) + np.sqrt(shape.bend * room @ t**2)
    assert radius * np.linalg.norm(moved) - moved @ z <= allowed**2


def test_groups_and_balls_are_pickled():
    X, y = sample("squared")
    penalty = group_lasso(list("aabbccddeeff"), dict.fromkeys("abcdef", 2))
    problem = Problem(mean_loss("squared", X, y), lam=0.1, penalty=penalty, constraints=[ball(0.2)])
    assert solve(pickle.loads(pickle.dumps(problem))).objective == solve(problem).objective


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda: ball(-1), "radius"),
        (lambda: ball(1, 3), "norm"),
        (lambda: group_lasso([[0, 1], [1, 2]]), "one label for each column"),
        (lambda: group_lasso([0, None]), "missing label"),
        (lambda: group_lasso([0, 0, 1], [1, 2, 3]), "each of the 2 groups"),
        (lambda: group_lasso([0, 0, 1], matrix=np.eye(2)), "2 rows"),
        (lambda: Problem(mean_score(np.eye(3)), lam=1, penalty=group_lasso([0, 1])), "3 columns"),
    ],
)
def test_bad_groups_and_balls_are_named(build, words):
    with pytest.raises(InputError, match=words):
        build()


@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("seed", [0, 11, 20])
def test_a_bound_that_holds_inside_a_ball_is_met_exactly_and_has_its_multiplier(seed, norm):
    rng = np.random.default_rng(seed)
    Z = rng.normal(size=(50, 4))
    risk = mean_loss("squared", Z, Z @ [-3, 2, 2, 0] + rng.normal(size=50))
    limits = [ball(1, norm), bounds(lower=-0.1)]
    found = solve(Problem(risk, lam=0, constraints=limits), "augmented_lagrangian")
    assert found.coef[0] == -0.1
    assert found.multipliers[1][0] < 0


@pytest.mark.parametrize("loss", ["poisson", "absolute"])
def test_the_levels_of_factors_are_proven_without_a_qr(loss, monkeypatch):
    """Each factor's levels add up to the intercept, and the rounding of sums exceeds the room."""
    rng, n, sizes = np.random.default_rng(0), 5000, (10, 50, 100)
    codes = [(size * rng.random(n) ** 2).astype(int) for size in sizes]
    X = sparse.hstack([sparse.csr_array((np.ones(n), (np.arange(n), k))) for k in codes], "csr")
    y, w, b = rng.poisson(np.exp(X @ rng.normal(size=160) / 2)), cp.Variable(160), cp.Variable()
    f = X @ w + b
    risk = cp.sum(cp.exp(f)) - y @ f if loss == "poisson" else cp.norm1(f - y)
    groups = cp.sum(cp.norm(cp.reshape(w, (5, -1), order="F"), axis=0))
    expected = cp.Problem(cp.Minimize(risk + groups)).solve(solver="CLARABEL")
    monkeypatch.setattr(search._Search, "_is_factorable", lambda _: pytest.fail("it needs a QR"))
    penalty = group_lasso(np.arange(160) // 5, np.ones(32))
    found = solve(Problem(n * mean_loss(loss, X, y), lam=1, penalty=penalty))
    assert found.objective == pytest.approx(expected, rel=1e-7)
