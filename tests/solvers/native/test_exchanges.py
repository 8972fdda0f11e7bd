"""Paths of piecewise linear losses: by exchanges, and by screening where rows stay on a kink."""

import cvxpy as cp
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import pusolve as ps
from pusolve.solvers.native import compiled, exchanges, screening

N, D, LAMS = 700, 6, np.geomspace(0.3, 1e-4, 6)
STEPS = np.diff(np.eye(D), axis=0)
LOSSES = {
    "hinge": ("hinge", lambda f, y: cp.pos(1 - cp.multiply(y, f))),
    "double_hinge": (
        "double_hinge",
        lambda f, y: cp.pos(1 - cp.multiply(y, f)) + cp.pos(-1 - cp.multiply(y, f)),
    ),
    "quantile": (ps.Loss.quantile(0.3), lambda f, y: cp.maximum(0.3 * (y - f), 0.7 * (f - y))),
}
PENALTIES = {
    "ridge": (ps.l2(), lambda w: cp.sum_squares(w) / 2),
    "lasso": (ps.l1(), cp.norm1),
    "fused net": (ps.l2() + ps.l1(matrix=STEPS), lambda w: cp.sum_squares(w) / 2 + cp.tv(w)),
}
CONSTRAINTS = {
    "none": ([], lambda w: []),
    "box": ([ps.bounds(0, 0.6)], lambda w: [w >= 0, w <= 0.6]),
    "sum": ([ps.bounds(1, 1, matrix=np.ones((1, D)))], lambda w: [cp.sum(w) == 1]),
}


@pytest.fixture
def exchanged(monkeypatch):
    """Let small problems use the compiled loops."""
    pytest.importorskip("numba")
    monkeypatch.setattr(compiled, "repays", lambda *_, **__: True)
    return monkeypatch


def draw(seed, is_binary, n=N, d=D):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d)) + rng.normal(size=(n, 1))
    target = X @ rng.normal(size=d) + rng.normal(size=n)
    return sparse.csr_array(1.0 * (X > 1.2)) if is_binary else X, target, rng


@settings(max_examples=20)
@given(
    st.integers(0, 2**32 - 1),
    *(st.sampled_from(list(each)) for each in (LOSSES, PENALTIES, CONSTRAINTS)),
    st.booleans(),
    st.booleans(),
)
def test_exchanges_alone_follow_a_path(seed, loss, penalty, limit, is_binary, fit_intercept):
    pytest.importorskip("numba")
    X, target, rng = draw(seed, is_binary)
    y = target if loss == "quantile" else np.sign(target)
    weight, offset = rng.integers(0, 3, N), rng.normal(size=N) * (seed % 2)
    risk = ps.mean_loss(LOSSES[loss][0], X, y, sample_weight=weight, offset=offset)
    terms = {"penalty": PENALTIES[penalty][0], "constraints": CONSTRAINTS[limit][0]}
    problem = ps.Problem(risk, lam=1, fit_intercept=fit_intercept, **terms)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(compiled, "repays", lambda *_, **__: True)
        patch.setattr(screening, "_from_start", lambda *_: pytest.fail("the exchanges gave up"))
        path = ps.solve_path(problem, LAMS, "screening")
    w, k = cp.Variable(D), 1 + seed % 5
    losses = LOSSES[loss][1](X @ w + fit_intercept * cp.Variable() + offset, y)
    objective = weight @ losses / weight.sum() + LAMS[k] * PENALTIES[penalty][1](w)
    expected = cp.Problem(cp.Minimize(objective), CONSTRAINTS[limit][1](w)).solve(solver="CLARABEL")
    assert path.objectives[k] == pytest.approx(expected, rel=1e-7)
    assert not np.any((path.coefs[k] != 0) & (abs(path.coefs[k]) < 1e-12)) or penalty != "lasso"


def test_a_path_goes_on_when_exchanges_give_up(exchanged):
    X, target, _ = draw(0, False)
    problem = ps.Problem(ps.mean_loss("hinge", X, np.sign(target)), lam=1)
    expected = ps.solve_path(problem, LAMS, "screening").objectives
    exchanged.setattr(exchanges, "_WORK", (1e4, 0))
    assert ps.solve_path(problem, LAMS, "screening").objectives == pytest.approx(expected, rel=1e-8)


def test_exchanges_leave_the_last_answer_and_the_data_alone(exchanged):
    X, target, _ = draw(0, False)
    kept, problem = X.copy(), ps.Problem(ps.mean_loss("hinge", X, np.sign(target)), lam=0.1)
    first = ps.solve(problem, "screening")
    dual, other = first.dual.copy(), problem.replace(lam=0.01)
    warm = ps.solve(other, "screening", start=first)
    assert warm.coef == pytest.approx(ps.solve(other, "interior_point").coef, abs=1e-12)
    assert np.array_equal(first.dual, dual)
    assert np.array_equal(X, kept)


def test_a_path_of_twenty_rows_for_each_of_many_columns(monkeypatch):
    """Every row then counts as near, however far off the start is."""
    monkeypatch.setattr(compiled, "repays", lambda *_, **__: False)
    X, target, _ = draw(0, False, 3000, 151)
    problem = ps.Problem(ps.mean_loss("hinge", X, np.sign(target)), lam=0.1)
    found = ps.solve_path(problem, [0.2, 0.1], "screening")
    assert found.objectives[1] == pytest.approx(ps.solve(problem).objective, rel=1e-8)


@pytest.mark.parametrize(("penalty", "lam"), [(ps.l2(), 3e-4), (ps.l1(), 3e-3)])
def test_rows_that_stay_on_a_kink_are_solved_for_in_few_steps(penalty, lam):
    X, target, _ = draw(0, True, 10_000, 30)
    problem = ps.Problem(ps.mean_loss("hinge", X, np.sign(target)), lam=lam, penalty=penalty)
    assert ps.solve(problem, "screening").iterations < 80
