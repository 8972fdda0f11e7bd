"""Inputs that are huge, labelled, edited later or in rows of weight zero."""

import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse

import pusolve as ps
from pusolve import InputError, Problem, RidgeProblem, bounds, l1, l2, lq, mean_loss, solve

rng = np.random.default_rng(0)
X = rng.normal(size=(40, 3))
y = X @ [1, 2, 3] + rng.normal(size=40)
LABELS = {"absolute": y, "logistic": np.sign(X[:, 0] + rng.normal(size=40)), "poisson": abs(y)}
STEPS = np.diff(np.eye(3), axis=0)
WEIGHT = np.r_[0, 0, np.ones(38)]


@pytest.mark.parametrize(
    "build",
    [
        lambda: RidgeProblem(X, y, lam=10**400),
        lambda: RidgeProblem(X, y, lam=1e308),
        lambda: RidgeProblem(X, y, lam=1).replace(lam=1e308),
        lambda: RidgeProblem(X, y, lam=1e200, penalty=lq(1.5)),
        lambda: RidgeProblem(X, y, lam=1e10, penalty=l1([1, 1e300, 1])),
        lambda: Problem(mean_loss("squared", X, y) + l2(1e200, matrix=STEPS), lam=0),
        lambda: solve(RidgeProblem(X, y, lam=1), time_limit=10**400),
        lambda: 10**400 * l1(),
        lambda: l1(10**400),
        lambda: bounds(upper=[1, 10**400]),
        lambda: bounds(lower=1e200),
    ],
)
def test_a_number_that_overflows_is_refused(build):
    with pytest.raises(InputError, match=r"overflow|too large for float64"):
        build()


@pytest.mark.thinned
@pytest.mark.parametrize("solver", ["auto", "cvxpy:clarabel", "osqp"])
@pytest.mark.parametrize("far", [1e14, 1e20, np.finfo(float).max])
@pytest.mark.parametrize("matrix", [None, STEPS], ids=["plain", "matrix"])
def test_a_far_bound_changes_nothing(far, matrix, solver):
    problem = RidgeProblem(
        X, y, lam=0.1, penalty=l1(), constraints=[bounds(None, 1, matrix=matrix)]
    )
    both = [bounds(-far, 1, matrix=matrix), bounds(-far, far)]
    found = solve(problem.replace(constraints=both), solver)
    assert found.coef == pytest.approx(solve(problem).coef, abs=1e-4)
    assert ps.verify(problem.replace(constraints=both), found).ok


@pytest.mark.parametrize("matrix", [None, [[1]]], ids=["plain", "matrix"])
def test_a_far_bound_holds_where_it_is_meant(matrix):
    box = [bounds(upper=1e21, matrix=matrix)]
    problem = RidgeProblem([[0], [1e-22]], [0, 1], lam=0, constraints=box)
    path = ps.solve_path(problem, [1e-40, 1e-50, 0])
    assert [each.coef[0] for each in path[1:]] == pytest.approx([1e21] * 2)
    linear = Problem(-ps.mean_score([[1]]), lam=0, constraints=box, fit_intercept=False)
    assert solve(linear).coef == pytest.approx([1e21])


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(LABELS)),
    st.sampled_from([np.nan, -np.inf, 1e30, -1e140, 1e308]),
    st.sampled_from([np.asarray, sparse.csr_array]),
    st.sets(st.integers(0, 2), min_size=1),
)
def test_a_row_of_weight_zero_may_hold_anything(loss, wild, storage, places):
    arrays = [X.copy(), LABELS[loss].copy(), 0.1 * X[:, 1]]
    A, labels, offset = (each[2:] for each in arrays)
    right = solve(Problem(mean_loss(loss, A, labels, offset=offset), lam=0.1))
    for place in places:
        arrays[place][1] = wild
    A, labels, offset = arrays
    risk = mean_loss(loss, storage(A), labels, offset=offset, sample_weight=WEIGHT)
    found = solve(Problem(risk, lam=0.1))
    assert (found.objective, len(found.dual)) == (pytest.approx(right.objective, rel=1e-7), 40)


def test_a_wild_row_is_itself_again_once_it_has_weight():
    wild = np.r_[[[0, np.nan, 0]], X[1:]]
    problem = pickle.loads(pickle.dumps(RidgeProblem(wild, y, lam=1, sample_weight=WEIGHT)))
    with pytest.raises(InputError, match="NaN at row 0, column 1"):
        problem.replace(sample_weight=None)
    wild[2, 2] = np.inf
    with pytest.raises(InputError, match="must be finite"):
        problem.replace(X=wild)


@pytest.mark.parametrize("chunks", [2, 10])
def test_dask_rows_of_weight_zero_may_hold_anything(chunks):
    da = pytest.importorskip("dask.array")
    wild = np.r_[[[np.nan] * 3, [1e30] * 3], X[2:]], np.r_[1e200, np.nan, y[2:]], WEIGHT
    A, targets, weight = (da.from_array(each, (chunks, 3)[: each.ndim]) for each in wild)
    found = solve(RidgeProblem(A, targets, lam=0.1, sample_weight=weight))
    assert found.coef == pytest.approx(solve(RidgeProblem(X[2:], y[2:], lam=0.1)).coef)


@pytest.mark.parametrize("names", [["a", "b", "c"], [2021, 2020, 2019], [0, 1, 2]])
def test_labelled_values_never_land_on_other_columns(names):
    problem = RidgeProblem(pd.DataFrame(X, columns=names), y, lam=0.1)
    right = pd.Series([1.0, 2, 2.5], names)
    wrong, eye = right[::-1], pd.DataFrame(np.eye(3), names, names)
    for use in (
        lambda v: problem.replace(constraints=[bounds(0 * right, v)]),
        lambda v: problem.replace(constraints=[bounds(-v, right)]),
        lambda v: problem.replace(constraints=[bounds(upper=v, matrix=eye)]),
        lambda v: problem.replace(penalty=l1(right) + l2(v)),
        lambda v: problem.replace(penalty=l1(v, matrix=eye)),
        lambda v: problem.replace(penalty=ps.quadratic(eye.loc[v.index] + 1)),
        lambda v: problem.objective(v),
        lambda v: solve(problem, start=v),
    ):
        use(right)
        with pytest.raises(InputError, match="the order differs"):
            use(wrong)


def test_row_numbers_from_another_table_are_no_names():
    frame = pd.DataFrame(X, columns=["a", "b", "c"])
    box = bounds(upper=pd.Series([9, 9, 0.5], [7, 8, 9]))
    assert solve(RidgeProblem(frame, y, lam=0.1, constraints=[box])).coef[2] == 0.5


@pytest.mark.parametrize("storage", ["C", "F", "strided", "float32", "frame", "sparse"])
def test_an_edit_of_large_data_is_noticed(storage, tmp_path):
    raw = np.random.default_rng(0).normal(size=(30_000, 10))
    raw = np.asarray(raw, "f" if storage == "float32" else "d", "F" if storage == "F" else "C")
    makers = {"frame": lambda: pd.DataFrame(raw, copy=False), "strided": lambda: raw[:, ::2]}
    A = sparse.csr_array(raw) if storage == "sparse" else makers.get(storage, lambda: raw)()
    problem = RidgeProblem(A, raw[:, 1], lam=0.1)
    general, fit = Problem(mean_loss("squared", A, 1), lam=1), solve(problem)
    path = ps.solve_path(problem, [1, 2, 3])
    entries = A.data if storage == "sparse" else raw[:, 2]
    entries[-1] *= -1
    for use in (
        lambda: solve(problem),
        lambda: solve(general),
        lambda: ps.solve_path(problem, [1, 2]),
        lambda: path[1].dual,
        lambda: problem.objective(fit.coef),
        lambda: problem.replace(y=raw[:, 0]),
        lambda: pickle.dumps(problem),
        lambda: ps.export(problem, tmp_path / "p.npz"),
        problem.to_qp,
    ):
        with pytest.raises(InputError, match="X was edited"):
            use()
    assert solve(problem.replace(X=A)).objective != fit.objective
    entries[-1] *= -1
    assert solve(problem).objective == fit.objective


def test_a_large_penalty_matrix_is_copied():
    M = np.ones((50_000, 3))
    problem = RidgeProblem(X, y, lam=1, penalty=l1(matrix=M), constraints=[bounds(0, matrix=M)])
    before = problem.objective([-1, 0, 0])
    M *= 2
    assert (problem.objective([-1, 0, 0]), problem.violation([-1, 0, 0])) == (before, 1)


@pytest.mark.parametrize(("kind", "level"), [("f", 5e3), ("f", 1e6), ("d", 1e12)])
def test_a_quadratic_keeps_every_eigenvalue_that_q_has(kind, level):
    Q, w = (np.eye(50) + level).astype(kind), np.r_[1.0, -1, np.zeros(48)]
    problem = Problem(ps.quadratic(Q), lam=0, fit_intercept=False)
    assert problem.objective(w) == pytest.approx(1, rel=1e-15 * level * 50)


@pytest.mark.parametrize("kind", ["f", "d"])
def test_a_quadratic_of_low_rank_loses_only_its_noise(kind):
    B = np.random.default_rng(0).normal(size=(3, 30)).astype(kind)
    ((_, norm),) = ps.quadratic(B.T @ B).multiples
    assert (norm.matrix.shape, norm.assumption) == ((3, 30), "psd")
