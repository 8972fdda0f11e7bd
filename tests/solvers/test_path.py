"""Paths: the batch agrees with single solves, and every member's proof is true."""

import pickle
import tracemalloc

import dask.array as da
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.ndimage import gaussian_filter1d
from sklearn.datasets import load_diabetes, load_digits
from sklearn.linear_model import lasso_path

import pusolve as ps
from pusolve import Loss, NotConvergedError, Problem, bounds, l1, l2, mean_loss, solve, solve_path
from pusolve.certificate.batch import prove
from pusolve.form import Moments
from pusolve.solvers import grid
from pusolve.solvers.batch import steps
from pusolve.solvers.native import compiled

BATCH = ("auto solved and proved the path as one batch.",)


def sample(n, d, loss, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(n, d))
    X[:, 1:] += 0.8 * X[:, :-1]
    f = X[:, :3] @ [1.0, -0.7, 0.4] + 0.3
    if loss in ("logistic", "squared_hinge"):
        return X, np.sign(f + rng.logistic(size=n))
    return X, rng.poisson(np.exp(f / 2)) if loss == "poisson" else f + rng.normal(size=n)


PENALTIES = {
    "l1": lambda d: {"penalty": l1()},
    "l2": lambda d: {},
    "net": lambda d: {"penalty": 0.7 * l1() + 0.3 * l2()},
    "free": lambda d: {"penalty": l1(np.arange(d) > 1)},
    "signs": lambda d: {"penalty": l1(), "constraints": [bounds(lower=0)]},
    "box": lambda d: {"constraints": [bounds(0.01, 0.3)], "fit_intercept": False},
}


@pytest.mark.thinned
@pytest.mark.parametrize("kind", PENALTIES)
@pytest.mark.parametrize("loss", ["squared", "logistic", "poisson", "squared_hinge", Loss.huber(1)])
def test_a_batch_agrees_with_single_solves(loss, kind):
    X, y = sample(150, 8, loss)
    weights, offset = 1 + np.arange(150) % 3, np.linspace(0, 0.3, 150)
    risk = mean_loss(
        loss, X + np.eye(8)[7] * 1e4 * (kind != "box"), y, sample_weight=weights, offset=offset
    )
    problem = Problem(risk + 2, lam=1, **PENALTIES[kind](8))
    path = solve_path(problem)
    assert len(path) == 100
    assert np.mean([each.notes == BATCH for each in path]) > 0.9
    for k in (0, 1, 40, 99):
        member, single = path[k], solve(problem.replace(lam=path.lams[k]))
        assert member.lower_bound <= single.objective <= member.objective + 1e-13
        assert member.excess <= min(member.gap, 1e-8 * member.scale)
        assert member.scale == pytest.approx(single.scale, rel=1e-4)
        assert member.coef == pytest.approx(single.coef, abs=1e-5)
        assert ((member.coef == 0) == (single.coef == 0)).all()
        assert member.dual == pytest.approx(single.dual, abs=1e-4)
        for ours, theirs in zip(member.multipliers, single.multipliers, strict=True):
            assert ours == pytest.approx(theirs, abs=1e-5)
        assert (path.coefs[k] == member.coef).all()
        assert (path.objectives[k], path.gaps[k]) == (member.objective, member.gap)


@pytest.mark.parametrize(
    "change",
    [
        lambda X: X,
        lambda X: X * 1e30,
        lambda X: X * np.logspace(-6, 6, 40),
        lambda X: np.c_[X[:, :20], X[:, :20] + 1e-4 * X[:, 20:]],
        lambda X: np.c_[X[:, :35], np.eye(5)[np.arange(len(X)) % 5]],
        lambda X: gaussian_filter1d(X, 3),
    ],
    ids=["plain", "huge", "uneven", "twins", "levels", "spectra"],
)
@pytest.mark.parametrize("loss", ["logistic", "poisson"])
def test_steps_in_single_precision_leave_no_trace_in_the_answers(loss, change):
    X, y = sample(3000, 40, loss)
    path = solve_path(Problem(mean_loss(loss, X := change(X), y), lam=1, penalty=l1()))
    assert all(each.notes == BATCH for each in path)
    f = path.coefs @ X.T + path.intercepts[:, None]
    slopes = (np.exp(f) - y if loss == "poisson" else -y / (1 + np.exp(y * f))) @ X / len(X)
    slopes /= path.lams[:, None]
    assert np.abs(slopes).max() <= 1
    gaps = path.lams * (np.abs(path.coefs) + slopes * path.coefs).sum(axis=1)
    assert np.all(gaps <= 1e-8 * np.abs(path.objectives))


@pytest.mark.parametrize("cached", [0, 350], ids=["out of cache", "in cache"])
def test_the_compiled_loops_take_a_wide_path_of_near_twins(cached, monkeypatch):
    calls, walk = [], steps.Tableau._one_by_one
    monkeypatch.setattr(compiled, "repays", lambda *_, **__: True)
    monkeypatch.setattr(steps, "_CACHED_ORDER", cached)
    monkeypatch.setattr(
        steps.Tableau, "_one_by_one", lambda *a: calls.append(len(a[0]._free)) or walk(*a)
    )
    X, y = sample(60, 800, "squared")
    X[:, 1::2] = X[:, ::2] + 1e-4 * X[:, 1::2]
    path = solve_path(Problem(mean_loss("squared", X, y), lam=1, penalty=l1()))
    assert max(calls) > len(X)
    assert np.mean([each.notes == BATCH for each in path]) > 0.9
    slopes = 2 * (path.coefs @ X.T + path.intercepts[:, None] - y) @ X / len(X)
    assert np.abs(slopes).max(axis=1) == pytest.approx(path.lams, rel=1e-6)


@pytest.mark.parametrize("loss", ["squared", "logistic"])
def test_sweeps_take_near_twins_without_another_method(loss, monkeypatch):
    monkeypatch.setattr(compiled, "repays", lambda *_, **__: True)
    X, y = sample(300, 2000, loss)
    X[:, 1::2] = X[:, ::2] + 1e-4 * X[:, 1::2]
    problem = Problem(mean_loss(loss, X, y), lam=1, penalty=l1())
    problem = problem.replace(lam=0.1 * problem.lam_max())
    found, expected = solve(problem), solve(problem, "interior_point")
    assert found.solver == "coordinate_descent"
    assert found.objective == pytest.approx(expected.objective, rel=1e-8)


def test_newtons_method_takes_a_start_outside_a_ball():
    X, y = sample(300, 6, "logistic")
    problem = Problem(mean_loss("logistic", X, y), lam=0.01, constraints=[ps.ball(0.3, 1)])
    found = solve(problem, "newton", start=solve(problem.replace(constraints=[])).coef)
    assert found.objective == pytest.approx(solve(problem, "cvxpy:clarabel").objective, rel=1e-8)


@pytest.mark.parametrize(
    ("loss", "n", "d", "filled"),
    [("huber", 1000, 50, 0.1), ("squared_hinge", 100, 300, 1), ("poisson", 100, 300, 0.02)],
)
def test_a_path_on_which_full_steps_overshoot_stays_one_batch(loss, n, d, filled):
    X, y = sample(n, d, loss)
    X *= np.random.default_rng(1).random((n, d)) < filled
    y = {"huber": y + 30 * X[:, 0], "poisson": 10_000 * y}.get(loss, y)
    loss = Loss.huber(1) if loss == "huber" else loss
    problem = Problem(mean_loss(loss, sparse.csr_array(X), y), lam=1, penalty=l1())
    path = solve_path(problem)
    slopes = problem.replace(lam=0).gradient(0 * path.coefs[0], path.intercepts[0])[0]
    assert path.lams[0] == pytest.approx(np.abs(slopes).max())
    assert np.mean([each.notes == BATCH for each in path]) > 0.9
    expected = solve(problem.replace(lam=path.lams[-1]), "interior_point")
    assert path.objectives[-1] == pytest.approx(expected.objective, rel=1e-8)


@pytest.mark.parametrize(
    ("n", "d", "targets", "change"),
    [
        (400, 60, 1, lambda X: X + 8 * X[:, -1:]),
        (700, 320, 1, lambda X: X * 30.0 ** np.sin(np.arange(320))),
        (40, 400, 2, lambda X: X),
    ],
    ids=["a common factor", "uneven units", "wide targets"],
)
def test_a_path_of_groups_stays_one_batch(n, d, targets, change):
    X, y = sample(n, d, "squared")
    X, Y, labels = change(X), np.c_[y, y**2][:, :targets], np.arange(d) // 5
    risk = mean_loss("squared", X, Y.squeeze())
    path = solve_path(Problem(risk, lam=1, penalty=ps.group_lasso(labels, 1)))
    assert all(each.notes == BATCH for each in path)
    for each, lam in zip(path[::11], path.lams[::11], strict=True):
        W = each.coef.reshape(targets, d)
        slopes = (2 * (X @ W.T + each.intercept - Y).T @ X / n).reshape(targets, -1, 5)
        assert np.linalg.norm(slopes, axis=(0, 2)).max() == pytest.approx(lam, rel=1e-5)
        size = lam * np.linalg.norm(W.reshape(slopes.shape), axis=(0, 2)).sum()
        assert size + W.ravel() @ slopes.ravel() <= 1e-8 * each.objective


@pytest.mark.thinned
@pytest.mark.parametrize("store", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize(("n", "d"), [(200, 30), (40, 600), (600, 260)])
def test_a_lasso_path_is_scikit_learns(n, d, store):
    X, y = sample(n, d, "squared")
    path = solve_path(ps.RidgeProblem(store(X), y, lam=1, penalty=l1(), fit_intercept=False))
    assert path.lams[0] == pytest.approx(np.abs(X.T @ y).max() / n)
    assert path.lams[-1] == pytest.approx(path.lams[0] * (1e-3 if n > d else 1e-2))
    theirs = lasso_path(X, y, alphas=path.lams, tol=1e-13, max_iter=10**6)[1]
    assert path.coefs == pytest.approx(theirs.T, abs=1e-7)
    assert not path.coefs[0].any()


@settings(max_examples=30, deadline=None, derandomize=True)
@given(
    st.integers(0, 10**6),
    st.sampled_from(["squared", "logistic", "poisson"]),
    st.sampled_from(list(PENALTIES)),
    st.booleans(),
)
def test_the_batched_bounds_hold_at_any_point(seed, loss, kind, by_gram):
    X, y = sample(30, 4, loss, seed)
    problem = Problem(mean_loss(loss, X, y), lam=0.05, **PENALTIES[kind](4))
    best, family = solve(problem, tol=1e-12), problem.lowered().family()
    rng, sizes = np.random.default_rng(seed), np.logspace(-14, -1, 40)[:, None]
    theta = np.append(best.coef, best.intercept)
    thetas = theta + sizes * rng.normal(size=(40, 5)) * (theta != 0)
    moments = Moments.of(family.form) if by_gram and loss == "squared" else None
    with np.errstate(all="ignore"):
        proofs = prove(family, np.full(40, 0.05), thetas, 1e-8, moments)
    exact = np.array([problem.objective(each[:-1], each[-1]) for each in proofs.theta])
    assert not (proofs.lower > best.objective).any()
    assert not (exact - best.objective > proofs.excess + 1e-15).any()
    assert not proofs.optimal[exact > best.objective + 1e-8 * best.scale].any()
    assert proofs.objective == pytest.approx(exact, abs=1e-13)


def test_a_fit_that_nearly_cancels_is_proven_from_the_rows():
    X, _ = sample(300, 5, "squared")
    y = X @ [1e3, 2e3, 0, 0, 1] + 1e-2 * np.sin(np.arange(300))
    problem = ps.RidgeProblem(X, y, lam=1, penalty=l1())
    path = solve_path(problem, np.geomspace(1e3, 1e-7, 20))
    for lam, member in zip(path.lams, path, strict=True):
        exact = problem.replace(lam=lam).objective(member.coef, member.intercept)
        assert member.objective == pytest.approx(exact, rel=1e-7)


@pytest.mark.parametrize(("loss", "penalty"), [("squared", l2), ("poisson", ps.group_lasso)])
def test_offsets_that_a_free_column_takes_out_change_no_objective(loss, penalty):
    rng, lams = np.random.default_rng(0), [0.2, 0.1, 0.05]
    X, y, weights = rng.normal(size=(120, 4)), rng.poisson(2, 120), [0, 1, 1, 1]
    plain, moved = (
        Problem(mean_loss(loss, X, y, offset=offset), lam=0.05, penalty=penalty(weights=weights))
        for offset in (None, 2**20 * X[:, 0])
    )
    expected = solve_path(plain, lams).objectives
    assert solve_path(moved, lams).objectives == pytest.approx(expected, abs=1e-8)


def test_members_without_a_minimiser_say_so():
    X, y = sample(40, 3, "logistic")
    problem = Problem(mean_loss("logistic", np.c_[X, y > 0], y), lam=1, penalty=l1())
    with pytest.warns(ps.PusolveWarning, match="1 of the 4 values"):
        path = solve_path(problem, [0.1, 0, 0.01, 1])
    assert list(path.statuses) == ["optimal", "unattained", "optimal", "optimal"]


def test_a_path_is_a_sequence_that_pickles():
    path = solve_path(ps.RidgeProblem(*sample(50, 3, "squared"), lam=1), [0.1, 3, 0.5, 3])
    assert list(path.lams) == [0.1, 3, 0.5, 3]
    assert path[-1].coef == pytest.approx(path[1].coef)
    assert [each.objective for each in path[1:3]] == list(path.objectives[1:3])
    again = pickle.loads(pickle.dumps(path))
    assert (again.coefs == path.coefs).all()
    assert (again[2].dual == path[2].dual).all()
    assert path.without_duals()[0].dual is None
    with pytest.raises(IndexError):
        path[4]


@pytest.mark.parametrize(("loss", "most"), [("squared", 2), ("logistic", 16)])
def test_dask_data_gets_a_path_in_a_few_passes(loss, most):
    X, y = sample(3000, 5, loss)
    lams = np.geomspace(0.3, 1e-3, 30)
    lazy, plain = (
        solve_path(Problem(mean_loss(loss, each, y), lam=1, penalty=l1()), lams)
        for each in (da.from_array(X, chunks=(1000, 5)), X)
    )
    assert lazy.coefs == pytest.approx(plain.coefs, abs=1e-6)
    assert sum(each.passes for each in lazy) <= most


@pytest.mark.parametrize("loss", ["logistic", "hinge"])
def test_a_path_keeps_no_dual_for_each_row_and_lam(loss):
    X, y = sample(40_000, 3, "logistic")
    problem = Problem(mean_loss(loss, X, y), lam=1)
    tracemalloc.start()
    path = solve_path(problem, np.geomspace(1, 0.1, 27))
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 8 * 40_000 * 6
    assert X.T @ path[5].dual / len(y) == pytest.approx(-path.lams[5] * path.coefs[5], abs=1e-4)


@pytest.mark.parametrize(("classes", "penalty"), [(2, l2()), (4, l1())], ids=["ridge", "classes"])
def test_a_path_that_all_but_separates_is_proven_as_one_batch(classes, penalty):
    X, y = load_digits(return_X_y=True)
    X, y = X[y < classes][:300], y[y < classes][:300]
    risk = mean_loss("multinomial", X, y) if classes > 2 else mean_loss("logistic", X, 2 * y - 1)
    problem = Problem(risk, lam=1, penalty=penalty)
    path = solve_path(problem, np.geomspace(1, 1e-5, 30))
    assert all("one batch" in each.notes[0] for each in path)
    last = path[-1]
    assert last.objective < 1e-3
    exact = problem.replace(lam=1e-5).objective(last.coef, last.intercept)
    assert last.lower_bound <= exact <= last.lower_bound + last.gap


def test_a_huber_path_starts_among_its_targets():
    X, y = load_diabetes(return_X_y=True)
    path = solve_path(Problem(mean_loss(Loss.huber(20), X, y + 1000), lam=1, penalty=l1()))
    assert {each.solver for each in path} == {"path_newton"}


def test_a_default_grid_needs_no_certified_lam_max(monkeypatch):
    def fail(problem):
        raise NotConvergedError("lam_max could not certify a solve that it needs.")

    monkeypatch.setattr(grid, "lam_max", fail)
    monkeypatch.setattr(grid, "_COUNT", 8)
    X, y = load_diabetes(return_X_y=True)
    path = solve_path(Problem(mean_loss("absolute", X[:60], y[:60]), lam=1, penalty=l1()))
    assert not path.coefs[0].any() and path.coefs[-1].all()


def test_a_close_fit_to_counts_on_few_of_many_columns_stays_in_the_batch():
    rng = np.random.default_rng(0)
    Z = rng.normal(size=(60, 400))
    risk = mean_loss("poisson", Z, rng.poisson(np.exp(Z[:, :3].sum(axis=1) / 3)))
    path = ps.solve_path(Problem(risk, lam=1, penalty=ps.group_lasso(np.arange(400) // 2)))
    assert {each.notes for each in path} == {("auto solved and proved the path as one batch.",)}
