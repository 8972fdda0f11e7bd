"""What reading keeps of the data, and what it refuses."""

import tracemalloc

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

from pusolve import InputError, PUProblem, from_cvxpy, solve
from pusolve.problems import MeanLoss, MeanScore
from tests.programs.reading.spellings import (
    OTHERS,
    SPELLINGS,
    P,
    U,
    X,
    n,
    prior,
    program_of,
    signs,
    weights,
    y,
)


def test_the_data_is_kept_to_the_bit():
    def spelling(w, b):
        return cp.sum_squares(cp.multiply(weights + 0.1, X @ w + b - y) / 3) / 7

    (atom,) = from_cvxpy(program_of(spelling)).statement.atoms(MeanLoss)
    assert np.array_equal(atom.rows.X, X) and np.array_equal(atom.rows.y, y)
    statement = from_cvxpy(
        program_of(SPELLINGS["double_hinge"]["double hinge, textbook"])
    ).statement
    (on_u,), (on_p,) = statement.atoms(MeanLoss), statement.atoms(MeanScore)
    assert np.array_equal(on_u.rows.X, U) and np.array_equal(on_p.rows.X, P)


def test_the_pu_risk_may_be_typed_as_printed_though_cvxpy_sees_no_convexity():
    def parts(w, b):
        def risk(rows, sign):
            return cp.mean(cp.logistic(-sign * (rows @ w + b)))

        return prior * risk(P, 1), risk(U, -1) - prior * risk(P, -1), 0.05 * cp.sum_squares(w)

    def non_negative(w, b):
        positive, negative, penalty = parts(w, b)
        return positive + cp.pos(negative) + penalty

    for spelling, nonnegative in ((lambda w, b: sum(parts(w, b)), False), (non_negative, True)):
        program = program_of(spelling)
        named = PUProblem(P, U, prior=prior, lam=0.1, loss="logistic", nonnegative=nonnegative)
        assert not program.is_dcp()
        assert solve(from_cvxpy(program)).objective == pytest.approx(
            solve(named).objective, abs=1e-8
        )


@pytest.mark.parametrize("size", [1e-6, 1e6])
def test_the_tolerance_follows_the_units_of_a_one_sided_loss(size):
    def expectile(targets):
        return lambda w, b: cp.sum(
            cp.square(cp.pos(r := targets - X @ w - b)) + 3 * cp.square(cp.neg(r))
        )

    expected = solve(from_cvxpy(program_of(expectile(y)))).objective
    found = solve(from_cvxpy(program_of(expectile(size * y))))
    assert found.objective / size**2 == pytest.approx(expected, rel=1e-7)
    assert found.gap <= 1e-6 * found.objective


def test_sparse_data_stays_sparse_and_no_square_matrix_is_built():
    size = 20_000
    data = sparse.random_array(
        (size, size), density=1e-4, random_state=np.random.default_rng(0), format="csr"
    )
    chain = sparse.diags_array([1.0, -1.0], offsets=[0, 1], shape=(size - 1, size))
    theta, xi, r = cp.Variable(size + 1), cp.Variable(size), cp.Variable(size + 1)
    w, labels = theta[1:], np.resize([1.0, -1.0], size)
    f = data @ w + theta[0]
    objective = cp.sum(xi) + cp.sum_squares(r) + cp.tv(w) + cp.quad_form(w, chain.T @ chain)
    stacked = cp.hstack([f, np.ones(size) @ w + theta[0]])
    program = cp.Problem(
        cp.Minimize(objective), [xi >= 0, xi >= 1 - cp.multiply(labels, f), r == stacked - 1]
    )
    tracemalloc.start()
    try:
        problem = from_cvxpy(program)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < 40e6  # A dense square would take 3,200 MB.
    assert (problem.n_features, problem.fit_intercept) == (size, True)
    assert all(sparse.issparse(rows.X) for rows in problem.statement.samples)


@pytest.mark.parametrize(
    ("name", "unknowns"),
    [
        ("ragged slacks", 4),
        ("a slack below", 4),
        ("a smooth slack", 4),
        ("a copied slack", 4),
        ("a variable per row", 4),
        ("the largest coefficient", 4),
        ("minimax, norm", 6),
        ("CVaR of slacks", 6),
        ("robust margin", 9),
        ("an l1 ball", 4),
        ("a residual ball", 4),
        ("Wasserstein", 4),
    ],
)
def test_no_unknown_is_left_for_each_row(name, unknowns):
    assert from_cvxpy(program_of(OTHERS[name])).n_features == unknowns


def test_the_coefficients_follow_the_variables_of_a_loop_in_the_programs_order():
    pairs = [(cp.Variable(2), cp.Variable(3)) for _ in range(9)]
    misses = (cp.sum_squares(u - k) + cp.sum_squares(v + k) for k, (u, v) in enumerate(pairs))
    expected = np.outer(np.arange(9), [1, 1, -1, -1, -1]).ravel()
    assert solve(from_cvxpy(cp.Problem(cp.Minimize(sum(misses))))).coef == pytest.approx(expected)


def whole_numbers(w, b):
    k = cp.Variable(name="k", integer=True)
    return cp.norm1(X @ w + k - y)


@pytest.mark.parametrize(
    ("spelling", "shown", "solver"),
    [
        (lambda w, b: cp.norm(X @ w - y, 3), r"holds norm\(<40 × 4> @ w - <40>, 3\)", "CLARABEL"),
        (lambda w, b: cp.sum_squares(w) - cp.sum(cp.sqrt(w)), r"holds sqrt\(w\),", "CLARABEL"),
        (
            lambda w, b: cp.norm1(cp.pos(w - 1) - cp.minimum(cp.log(w), 0)),
            r"holds log\(w\),",
            "CLARABEL",
        ),
        (lambda w, b: cp.quad_over_lin(w - 1, b) + b, r"quad_over_lin\(w - 1.0, b\)", "CLARABEL"),
        (lambda w, b: (b, [cp.ExpCone(1 - b, 1, b)]), "ExpCone", "CLARABEL"),
        (lambda w, b: cp.trace(cp.Variable((2, 2), name="S", PSD=True)), "S.*'PSD'", "CLARABEL"),
        (whole_numbers, "k.*'integer'", "HIGHS"),
    ],
)
def test_anything_else_is_shown_with_a_solver_that_takes_it(spelling, shown, solver):
    program = program_of(spelling)
    with pytest.raises(InputError, match=f"{shown}.*solver='{solver}'"):
        from_cvxpy(program)
    program.solve(solver=solver)
    assert program.status == "optimal"


@pytest.mark.parametrize(
    "spelling",
    [
        lambda w, b: -cp.sum_squares(w),
        lambda w, b: cp.sum_squares(w) - cp.sum(cp.pos(1 - cp.multiply(signs, X @ w + b))),
        lambda w, b: signs @ cp.square(X @ w + b - y),
        lambda w, b: [1, -1, 1, 1] @ cp.abs(w),
        lambda w, b: cp.quad_form(w, np.diag([1.0, -1, 1, 1]) + 0.1),
        lambda w, b: cp.sum_squares(b * w),
        lambda w, b: cp.sum_squares(w) - cp.norm_inf(w),
        lambda w, b: cp.sum_squares(w) - cp.sum_largest(w, 2),
        lambda w, b: cp.sum_squares(w) - cp.norm(w),
        lambda w, b: cp.square(cp.norm1(w) - 1),
        lambda w, b: cp.sum_squares(w) - cp.pos(cp.norm1(w) - 1),
        lambda w, b: (cp.sum_squares(w), [cp.norm1(w) >= 1]),
        lambda w, b: (cp.sum_squares(w), [cp.min(w) <= -1]),
        lambda w, b: (cp.sum(w), [[1, -1, 1, 1] @ cp.abs(w) <= 1]),
        lambda w, b: (cp.sum_squares(w), [cp.abs(w) >= 1]),
        lambda w, b: (cp.sum_squares(w), [cp.abs(w) == 1]),
    ],
)
def test_what_is_not_convex_is_refused(spelling):
    with pytest.raises(InputError, match="DCP"):
        from_cvxpy(program_of(spelling))


@pytest.mark.parametrize(
    ("spelling", "message"),
    [
        (lambda w, b: cp.Parameter(name="lam", nonneg=True) * cp.norm1(w), "lam has no value"),
        (
            lambda w, b: cp.sum_squares(np.where(X > 2, np.nan, X) @ w - y),
            "data <40 × 4> holds NaN",
        ),
        (lambda w, b: cp.sum_squares(X @ w - np.full(n, np.inf)), "infinit"),
        (lambda w, b: (cp.sum_squares(w), [w <= np.nan]), "NaN"),
        (lambda w, b: cp.sum_squares(w) / 0, "divides by zero"),
        (lambda w, b: cp.sum_squares(1e200 * X @ w - y), "data <40 × 4> holds .* beyond"),
        (lambda w, b: cp.Constant(1.0), "no variables"),
    ],
)
def test_bad_input_is_named(spelling, message):
    with pytest.raises(InputError, match=message):
        from_cvxpy(program_of(spelling))


def test_a_solver_that_is_missing_comes_with_the_way_to_install_it(monkeypatch):
    program = cp.Problem(cp.Minimize(cp.sum_squares(cp.Variable(2, integer=True) - 0.3)))
    for installed, advice in ([["CLARABEL"], "pip install pyscipopt"], [["MOSEK"], "Use .*MOSEK"]):
        monkeypatch.setattr(cp, "installed_solvers", installed.copy)
        with pytest.raises(InputError, match=advice):
            from_cvxpy(program)


def test_only_a_program_is_read():
    with pytest.raises(InputError, match=r"cvxpy\.Problem.*got Minimize"):
        from_cvxpy(cp.Minimize(cp.Variable()))
