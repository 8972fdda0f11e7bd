"""The compiled loops, and what happens without Numba."""

import _thread
import os
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Lasso

from benchmarks.datasets import correlated_pu, sparse_model
from pusolve import Loss, Problem, PUProblem, bounds, l1, l2, mean_loss, solve, solve_path
from pusolve.solvers.batch.steps import Sharp, Tableau
from pusolve.solvers.native import compiled, coordinate_steps
from tests.child import run_child

pytest.importorskip("numba")


def text(n, d, seed=0):
    rng = np.random.default_rng(seed)
    X = sparse.random_array((n, d), density=30 / d, rng=rng, format="csr")
    return X, np.where(X @ rng.standard_normal(d) + rng.standard_normal(n) > 0.5, 1.0, -1.0)


def assert_agree(problem, solver, other):
    ours, theirs = solve(problem, solver), solve(problem, other)
    assert ours.solver == solver
    assert ours.lower_bound <= theirs.objective + 1e-13
    assert theirs.lower_bound <= ours.objective + 1e-13
    return ours


@settings(max_examples=40)
@given(st.integers(0, 2**32 - 1), st.booleans())
def test_exchanges_find_planted_minimisers(seed, is_compiled):
    rng, (count, p) = np.random.default_rng(seed), (5, 12)
    A = rng.standard_normal((30, p)) + 2 * rng.standard_normal((30, 1))
    lower, upper = rng.choice([-np.inf, -0.5, 0.0], p), rng.choice([np.inf, 0.5], p)
    lasso = np.outer(rng.random(count), rng.random(p) < 0.7)
    best = np.clip(rng.standard_normal((count, p)) * (rng.random((count, p)) < 0.6), lower, upper)
    pull = lasso * np.where(best == 0, rng.uniform(-0.9, 0.9, best.shape), np.sign(best))
    pull += 2.0 * (best == upper) - 2.0 * (best == lower)
    start = np.clip(rng.standard_normal((count, p)), lower, upper)
    table = Tableau(A.T @ A, rng.random(p) < 0.5, p, is_compiled and compiled.kernels())
    sharp = Sharp(lasso, -lasso, 0 * lasso, 0 * lasso + 1e-12, lower, upper, None)
    with np.errstate(all="ignore"):
        found, solved = table.step(sharp, 0 * lasso, start, (start - best) @ A.T @ A - pull)
    assert solved.all()
    np.testing.assert_allclose(found, best, atol=1e-9)
    assert not found[(best == 0) & (lasso > 0)].any()


@pytest.mark.parametrize("is_compiled", [False, True])
def test_exchanges_do_not_cycle_on_the_levels_of_categories(is_compiled, monkeypatch):
    rng, step, outcomes = np.random.default_rng(0), Tableau.step, []
    X = np.hstack([np.eye(k)[rng.integers(k, size=600)] for k in (3, 10, 20, 40)])
    y = rng.poisson(np.exp(X @ rng.standard_normal(73) / 2))
    monkeypatch.setattr(compiled, "repays", lambda *_, **__: is_compiled)
    monkeypatch.setattr(Tableau, "step", lambda *a: outcomes.append(step(*a)) or outcomes[-1])
    path = solve_path(Problem(mean_loss("poisson", X, y), lam=1, penalty=l1()))
    assert {each.solver for each in path} == {"path_newton"}
    assert all(solved.all() for _, solved in outcomes)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_compiled_exchanges_follow_a_path_of_dependent_columns(loss, monkeypatch):
    X, _, labels = sparse_model(300, 30)
    X, y = np.hstack([X, X[:, :3], X[:, 3:4] - X[:, 4:5]]), 2.0 * labels - 1
    problem = Problem(mean_loss(loss, X, y), lam=1, penalty=l1(), constraints=[bounds(-0.2, 1)])
    lams = np.geomspace(1, 1e-4, 30)
    monkeypatch.setattr(compiled, "repays", lambda *_, **__: True)
    path = solve_path(problem, lams)
    assert {each.solver for each in path} == {"path_newton"}
    others = solve_path(problem, lams[::7], "cvxpy:clarabel", tol=1e-7)
    np.testing.assert_allclose(path.objectives[::7], others.objectives, rtol=1e-7)


@pytest.mark.thinned
@pytest.mark.parametrize("fit_intercept", [True, False])
@pytest.mark.parametrize("loss", ["hinge", "double_hinge", "absolute", Loss.quantile(0.2)], ids=str)
def test_sweeps_alone_solve_sparse_rows(loss, fit_intercept):
    X, y = text(200, 900)
    rng, lines = np.random.default_rng(1), []
    risk = mean_loss(loss, X, y, sample_weight=rng.integers(0, 3, 200), offset=rng.random(200))
    penalty = l2(rng.uniform(0.5, 2, 900))
    problem = Problem(risk, lam=0.02, penalty=penalty, fit_intercept=fit_intercept)
    assert_agree(problem, "dual_coordinate_descent", "interior_point")
    solve(problem, "dual_coordinate_descent", progress=lines.append)
    assert not any("Lagrangian" in line for line in lines)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, sparse.csr_array])
def test_a_lasso_path_has_the_zeros_of_scikit_learn(storage):
    X, y, _ = sparse_model(80, 400)
    problem = Problem(0.5 * mean_loss("squared", storage(X), y), lam=1, penalty=l1())
    lams = np.geomspace(1, 0.05, 6)
    for lam, found in zip(lams, solve_path(problem, lams, "coordinate_descent"), strict=True):
        theirs = Lasso(alpha=lam, tol=1e-13, max_iter=10**5).fit(X, y)
        np.testing.assert_allclose(found.coef, theirs.coef_, atol=1e-6)
        np.testing.assert_array_equal(found.coef == 0, theirs.coef_ == 0)


@pytest.mark.parametrize("storage", [np.asarray, np.asfortranarray, np.float32])
def test_dense_columns_are_swept_along_a_path(storage):
    X, _, labels = sparse_model(80, 400)
    X[:, 3] += 1e4  # It is centred as it is read.
    problem = Problem(mean_loss("logistic", storage(X), 2.0 * labels - 1), lam=1, penalty=l1())
    lams = np.geomspace(0.1, 0.01, 4)
    for lam, found in zip(lams, solve_path(problem, lams, "coordinate_descent"), strict=True):
        theirs = solve(problem.replace(lam=lam), "interior_point")
        assert found.objective == pytest.approx(theirs.objective, abs=1e-8)
        np.testing.assert_array_equal(found.coef == 0, theirs.coef == 0)


def test_a_model_with_more_columns_than_curved_rows_is_held_back():
    X, y, _ = sparse_model(60, 400)
    risk = mean_loss(Loss.huber(0.5), X * np.logspace(-3, 3, 400), y)
    problem = Problem(risk, lam=0.3, penalty=l1())
    assert assert_agree(problem, "coordinate_descent", "interior_point").iterations < 40


@pytest.mark.thinned
@pytest.mark.parametrize("small_gram", [0, 1000])
@pytest.mark.parametrize("loss", ["logistic", "squared_hinge", "squared"])
def test_sparse_columns_are_solved_with_and_without_a_gram_matrix(loss, small_gram, monkeypatch):
    monkeypatch.setattr(coordinate_steps, "_SMALL_GRAM", small_gram)
    X, y = text(150, 350)
    problem = Problem(mean_loss(loss, X, y), lam=5e-3, penalty=l1(), constraints=[bounds(-0.3, 1)])
    assert assert_agree(problem, "coordinate_descent", "interior_point").coef.min() == -0.3


@pytest.mark.parametrize("solver", ["newton", "coordinate_descent"])
def test_the_dual_is_the_slopes_at_the_answer_and_strictly_feasible(solver):
    X, _, labels = sparse_model(4000, 60)
    y, lam = 2.0 * labels - 1, 0.01
    found = solve(Problem(mean_loss("logistic", X, y), lam=lam, penalty=l1()), solver)
    slopes = -y / (1 + np.exp(y * found.decision_function(X)))
    assert found.dual == pytest.approx(slopes, abs=1e-9)
    assert np.abs(X.T @ found.dual / len(y)).max() < lam


@pytest.mark.parametrize("solver", ["active_set", "coordinate_descent"])
def test_no_coefficient_leaves_zero_just_above_the_largest_useful_lam(solver):
    X, y, _ = sparse_model(4000, 60)
    lam = 2 * np.abs(X.T @ (y - y.mean())).max() / len(y) * (1 + 1e-12)
    assert not solve(Problem(mean_loss("squared", X, y), lam=lam, penalty=l1()), solver).coef.any()


def test_the_time_limit_stops_the_sweeps():
    P, U = correlated_pu(20_000, 30)
    problem = PUProblem(P, U, prior=0.4, lam=1e-7)
    solve(PUProblem(P[:9], U[:30], prior=0.4, lam=1), "dual_coordinate_descent")  # Compiles.
    began = time.perf_counter()
    found = solve(problem, "dual_coordinate_descent", time_limit=0.02, strict=False)
    assert (found.status, found.claimed) == ("inaccurate", "time_limit")
    assert time.perf_counter() - began < 5


def test_ctrl_c_stops_the_sweeps(ctrl_c):
    P, U = correlated_pu(20_000, 30)
    problem, lines = PUProblem(P, U, prior=0.4, lam=1e-7), []

    def interrupt_soon(line):
        if not lines:
            threading.Timer(0.005, _thread.interrupt_main).start()
        lines.append(line)

    with pytest.raises(KeyboardInterrupt):
        solve(problem, "dual_coordinate_descent", progress=interrupt_soon)
    assert not any("Lagrangian" in line for line in lines)


SCRIPT = """
import sys
{before}
from benchmarks.datasets import sparse_model
from pusolve import Problem, l1, mean_loss, solve
X, y, _ = sparse_model({rows}, 1000)
problem = Problem(mean_loss("squared", X, y), lam=1.0, penalty=l1())
solve(problem)
assert sys.modules.get("numba") is None, "A first call of this size must not wait for it."
print(solve(problem).solver, sys.modules.get("numba") is not None)
"""


def run(rows, before="", **settings):
    command = [sys.executable, "-c", SCRIPT.format(rows=rows, before=before)]
    return subprocess.check_output(command, text=True, env=os.environ | settings).split()


def test_auto_does_not_import_numba_for_a_small_problem():
    assert run(50) == ["interior_point", "False"]


@pytest.mark.slow
def test_the_folds_of_a_first_call_do_not_count_as_later_calls():
    script = SCRIPT.replace("\nsolve(problem)", "\ncross_validate(problem, [3, 2, 1], folds=3)")
    script = script.replace("import Problem", "import cross_validate, Problem")
    before = "from pusolve.solvers.native import compiled; compiled._LOADING = 1e9"
    command = [sys.executable, "-c", script.format(rows=400, before=before)]
    assert subprocess.check_output(command, text=True).split()[-1] == "True"


def test_auto_certifies_without_numba():
    assert run(300, "sys.modules['numba'] = None") == ["working_set", "False"]


@pytest.mark.slow
def test_auto_certifies_with_a_numba_that_fails_to_import(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs an older NumPy')")
    assert run(300, f"sys.path.insert(0, {str(tmp_path)!r})") == ["interior_point", "False"]


@pytest.mark.slow
def test_auto_compiles_where_no_cache_can_be_written(tmp_path):
    (tmp_path / "file").touch()
    nowhere = {
        "NUMBA_CACHE_LOCATOR_CLASSES": "UserProvidedCacheLocator",
        "NUMBA_CACHE_DIR": str(tmp_path / "file" / "cache"),
    }
    assert run(300, **nowhere) == ["coordinate_descent", "True"]


@pytest.mark.parametrize(
    ("loss", "penalty", "solver", "small_gram"),
    [
        ("logistic", l1(), "coordinate_descent", 0),
        ("logistic", l1(), "coordinate_descent", 1000),
        ("hinge", None, "dual_coordinate_descent", 0),
    ],
)
def test_64_bit_indices_give_the_same_answer(loss, penalty, solver, small_gram, monkeypatch):
    monkeypatch.setattr(coordinate_steps, "_SMALL_GRAM", small_gram)
    X, y = text(150, 350)
    wide = X.copy()
    wide.indices, wide.indptr = X.indices.astype(np.int64), X.indptr.astype(np.int64)
    narrow, found = (
        solve(Problem(mean_loss(loss, each, y), lam=5e-3, penalty=penalty), solver)
        for each in (X, wide)
    )
    assert found.objective == pytest.approx(narrow.objective, rel=1e-8)


@pytest.mark.skipif(sys.platform == "win32", reason="it has no limit on a file's size")
@pytest.mark.slow
def test_a_damaged_or_full_cache_costs_only_a_compilation(tmp_path):
    run_child(
        """
    import os, pathlib, resource
    from pusolve.solvers.native.kernels import _compiled, _proximal

    def is_loaded():
        loop = _compiled(_proximal.py_func)
        assert loop(0.0, -3.0, 1.0, 1.0, -9.0, 9.0) == 2
        return bool(loop.stats.cache_hits)

    def damage(pattern, content):
        (file,) = pathlib.Path(os.environ["NUMBA_CACHE_DIR"]).rglob(pattern)
        file.write_bytes(content(file.read_bytes()))

    assert [is_loaded(), is_loaded()] == [False, True]
    for pattern in "*.nbi", "*.nbc":
        for content in lambda old: b"", lambda old: old[:-20], lambda old: old[::-1]:
            damage(pattern, content)
            assert [is_loaded(), is_loaded()] == [False, True]
    damage("*.nbi", lambda old: b"")
    resource.setrlimit(resource.RLIMIT_FSIZE, (999, 999))
    assert [is_loaded(), is_loaded()] == [False, False]
    """,
        NUMBA_CACHE_DIR=str(tmp_path),
        PYTHONDONTWRITEBYTECODE="1",
    )
