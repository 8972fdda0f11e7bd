"""Every storage and chunking gives the answer that the same rows give in memory."""

import pickle

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from sklearn.linear_model import Ridge

from benchmarks.datasets import gaussian_pu, split_pu, table
from pusolve import PUProblem, RidgeProblem, solve, solve_path
from tests.rows.dask.data import LOSSES, OPTIONS, Source, assert_same_optimum, labelled_table, named

CUTS = [0, 1, 120, 120, 250]
STORAGES = {
    "array": lambda X: da.from_array(X, chunks=(700, -1)),
    "one chunk": lambda X: da.from_array(X, chunks=-1),
    "split columns": lambda X: da.from_array(X, chunks=(900, 3)),
    "uneven and empty": lambda X: Source(X, CUTS).array(),
    "unknown lengths": lambda X: Source(X, CUTS).array(known=False),
    "frame": lambda X: Source(named(X), CUTS).frame(),
    "nullable frame": lambda X: dd.from_pandas(named(X).astype("Float64"), 3),
    "persisted": lambda X: (da.from_array(X / 2, chunks=(700, -1)) * 2).persist(),
    "sparse chunks": lambda X: da.from_array(X, chunks=(900, 3)).map_blocks(sparse.csr_array),
}
VECTORS = {
    "memory": lambda v: v,
    "list": list,
    "array": lambda v: da.from_array(v, chunks=777),
    "column": lambda v: da.from_array(v[:, None], chunks=777),
    "same count, other lengths": lambda v: Source(v, [5, 6, 7, 8, 9]).array(known=False),
    "series": lambda v: dd.from_pandas(named(v[:, None]), 2)["x0"],
}


@pytest.mark.thinned
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("storage", STORAGES)
def test_pu_matches_memory(storage, loss):
    P, U = gaussian_pu(3000, 4)
    expected = solve(PUProblem(P, U, loss=loss, **OPTIONS))
    found = solve(PUProblem(STORAGES[storage](P), STORAGES[storage](U), loss=loss, **OPTIONS))
    assert_same_optimum(found, expected)


@pytest.mark.thinned
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("lazy", ["X_pos", "X_unl"])
def test_one_sample_in_memory_and_weights_far_from_zero(lazy, loss):
    P, U = (X + 1e7 for X in gaussian_pu(3000, 4))
    rng = np.random.default_rng(0)
    weights = {"pos_weight": rng.integers(3, size=len(P)), "unl_weight": rng.random(len(U))}
    weights["pos_weight"][:120] = 0
    problem = PUProblem(P, U, loss=loss, **weights, **OPTIONS)
    stored = STORAGES["frame"](getattr(problem, lazy))
    assert_same_optimum(solve(problem.replace(**{lazy: stored})), solve(problem))


@pytest.mark.thinned
@pytest.mark.parametrize("vector", VECTORS)
@pytest.mark.parametrize("storage", ["uneven and empty", "unknown lengths", "frame"])
def test_ridge_matches_scikit_learn(storage, vector):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 3)) + np.array([0, 1e6, 0])
    y, weight = X @ [1, 2, 3] + rng.normal(size=2000), rng.integers(3, size=2000)
    lazy_y, lazy_weight = VECTORS[vector](y), VECTORS[vector](weight)
    problem = RidgeProblem.from_alpha(
        STORAGES[storage](X), lazy_y, alpha=5, sample_weight=lazy_weight
    )
    found, expected = solve(problem), Ridge(alpha=5).fit(X, y, weight)
    np.testing.assert_allclose(found.coef, expected.coef_, rtol=1e-9)
    spread = np.average((y - np.average(y, weights=weight)) ** 2, weights=weight)
    assert problem.samples["X"].summary().y_variance == pytest.approx(spread, rel=1e-9)


def test_dask_vectors_beside_a_matrix_in_memory():
    X, s = labelled_table()
    y, weight = X[:, 0] ** 2, np.abs(X[:, 1])
    lazy = VECTORS["series"]
    assert_same_optimum(
        solve(RidgeProblem(X, lazy(y), lam=0.1, sample_weight=lazy(weight))),
        solve(RidgeProblem(X, y, lam=0.1, sample_weight=weight)),
    )
    assert_same_optimum(
        solve(PUProblem.from_labels(X, lazy(s), **OPTIONS)),
        solve(PUProblem.from_labels(X, s, **OPTIONS)),
    )


@pytest.mark.parametrize("dtype", [np.float32, np.int16, np.uint8, bool])
def test_narrow_types_are_computed_in_float64(dtype):
    rng = np.random.default_rng(0)
    X, y = (rng.integers(2, size=(900, 3)) * 200.1).astype(dtype), rng.normal(size=900)
    found = solve(RidgeProblem(da.from_array(X, chunks=400), y, lam=1e-3))
    np.testing.assert_allclose(
        found.coef, solve(RidgeProblem(1.0 * X.astype(float), y, lam=1e-3)).coef, rtol=1e-10
    )


def test_dependent_columns_give_the_shortest_answer():
    x = np.arange(4.0)
    X = da.from_array(np.column_stack([x, 2 * x]), chunks=1)
    np.testing.assert_allclose(solve(RidgeProblem(X, 2 * x + 1, lam=0)).coef, [0.4, 0.8])


@pytest.mark.thinned
@pytest.mark.parametrize("vector", VECTORS)
@pytest.mark.parametrize("sampling", ["two-sample", "one-sample"])
def test_from_labels_matches_memory(sampling, vector):
    X, s = labelled_table()
    weight, options = np.abs(X[:, 1]), {"sampling": sampling, "loss": "squared", **OPTIONS}
    expected = PUProblem.from_labels(X, s, sample_weight=weight, **options)
    lazy_s, lazy_weight = VECTORS[vector](np.where(s, "yes", "no")), VECTORS[vector](weight)
    problem = PUProblem.from_labels(
        STORAGES["frame"](X), lazy_s, pos_label="yes", sample_weight=lazy_weight, **options
    )
    found = solve(problem)
    assert_same_optimum(found, solve(expected))
    assert found.feature_names == ("x0", "x1", "x2", "x3")


@pytest.mark.parametrize("sampling", ["two-sample", "one-sample"])
def test_from_labels_holds_its_samples_as_lazy_collections(sampling):
    X, s = labelled_table()
    weight, options = np.abs(X[:, 1]), {"sampling": sampling, **OPTIONS}
    frame = Source(named(X, s=s, w=weight), CUTS).frame()
    features = frame.drop(columns=["s", "w"])
    problem = PUProblem.from_labels(features, frame["s"], sample_weight=frame["w"], **options)
    expected = PUProblem.from_labels(X, s, sample_weight=weight, **options)
    for name in ("X_pos", "X_unl", "pos_weight", "unl_weight"):
        np.testing.assert_array_equal(getattr(problem, name).compute(), getattr(expected, name))
    assert_same_optimum(*(solve(each.replace(pos_weight=None)) for each in (problem, expected)))


@given(
    cuts=st.lists(st.integers(0, 1100), max_size=5).map(sorted),
    label_cuts=st.lists(st.integers(0, 1100), max_size=5).map(sorted),
    known=st.tuples(st.booleans(), st.booleans()),
    loss=st.sampled_from(LOSSES),
    fit_intercept=st.booleans(),
)
def test_any_chunking(cuts, label_cuts, known, loss, fit_intercept):
    X, s = labelled_table(1000, 2)
    options = {"loss": loss, "fit_intercept": fit_intercept, **OPTIONS}
    lazy = Source(X, cuts).array(known=known[0]), Source(s, label_cuts).array(known=known[1])
    found = solve(PUProblem.from_labels(*lazy, **options))
    assert_same_optimum(found, solve(PUProblem.from_labels(X, s, **options)))


@pytest.mark.parametrize("as_array", [False, True])
def test_rows_whose_order_changes_on_every_read(as_array):
    X, s = labelled_table()
    frame = dd.from_pandas(named(X, s=s, key=np.arange(len(X)) % 7), 4).shuffle("key")
    rng = np.random.default_rng(0)
    # A shuffle may repeat its order by chance; this never does.
    frame = frame.map_partitions(
        lambda part: part.iloc[rng.permutation(len(part))], meta=frame._meta
    )
    table = frame.drop(columns="key")
    if as_array:
        table = table.astype(float).to_dask_array()
    lazy = (table[:, :-1], table[:, -1]) if as_array else (table.drop(columns="s"), table["s"])
    found = solve(PUProblem.from_labels(*lazy, **OPTIONS))
    assert_same_optimum(found, solve(PUProblem.from_labels(X, s, **OPTIONS)))


def test_dual_follows_the_order_that_set_index_gives():
    P, U = gaussian_pu(3000, 4)
    frame = dd.from_pandas(named(U, key=U[:, 0]), 4).set_index("key")
    found = solve(PUProblem(P, frame, loss="squared", **OPTIONS))
    expected = solve(PUProblem(P, U, loss="squared", **OPTIONS))
    np.testing.assert_allclose(found.dual.compute(), expected.dual[U[:, 0].argsort()], atol=1e-12)


def test_lazy_dual_proves_the_bound():
    P, U = gaussian_pu(3000, 4)
    prior, lam = OPTIONS.values()
    solution = solve(PUProblem(P, STORAGES["unknown lengths"](U), **OPTIONS))
    assert solution.dual.shape == (len(U),)
    u = solution.dual.compute()
    assert u.min() >= 0 and u.max() <= 2 and u.mean() == pytest.approx(2 * prior, abs=1e-14)
    pull = u @ U / len(U) - 2 * prior * P.mean(axis=0)
    bound = np.minimum(u, 2 - u).mean() - pull @ pull / (2 * lam)
    # The stated bound allows for the worst rounding of a few sums over the rows.
    assert 0 <= bound - solution.lower_bound <= 4 * len(U) * 2.0**-53


@pytest.mark.parametrize("storage", STORAGES)
def test_scores_are_lazy(storage):
    P, U = gaussian_pu(3000, 4)
    solution = solve(PUProblem(P, U, **OPTIONS))
    scores = solution.decision_function(STORAGES[storage](U))
    assert isinstance(scores, da.Array)
    np.testing.assert_allclose(scores.compute(), U @ solution.coef + solution.intercept, atol=1e-13)


def test_scores_become_a_column_of_their_frame(tmp_path):
    X, s = labelled_table()
    dd.from_pandas(named(X, s=s, note="text"), 6).to_parquet(tmp_path)
    frame = dd.read_parquet(tmp_path)
    features = frame[["x0", "x1"]]
    solution = solve(PUProblem.from_labels(features, frame["s"], **OPTIONS))
    assert_same_optimum(solution, solve(PUProblem.from_labels(X[:, :2], s, **OPTIONS)))
    scored = frame.assign(score=solution.decision_function(features)).compute()
    np.testing.assert_allclose(scored["score"], solution.decision_function(X[:, :2]), atol=1e-13)


def test_a_pickled_solution_leaves_the_data_behind():
    P, U = gaussian_pu(3000, 4)
    solution = solve(PUProblem(P, STORAGES["array"](U), **OPTIONS))
    saved = pickle.dumps(solution)
    assert len(saved) < 2000 and pickle.loads(saved).dual is None
    np.testing.assert_array_equal(pickle.loads(saved).coef, solution.coef)


@pytest.mark.parametrize("loss", LOSSES)
def test_path_and_objective(loss):
    P, U = gaussian_pu(3000, 4)
    lams, problem = [1e-3, 1.0, 0.03], PUProblem(P, U, loss=loss, **OPTIONS)
    lazy = problem.replace(X_unl=STORAGES["frame"](U))
    for found, expected in zip(solve_path(lazy, lams), solve_path(problem, lams), strict=True):
        assert_same_optimum(found, expected)
    assert lazy.objective(np.ones(4), 2) == pytest.approx(problem.objective(np.ones(4), 2))


@pytest.mark.thinned
@pytest.mark.parametrize("loss", LOSSES)
@pytest.mark.parametrize("case", ["unscaled", "every row on a kink"])
def test_hard_inputs_are_certified_without_the_interior_point(case, loss):
    if case == "unscaled":
        P, U, prior = split_pu(*table("breast_cancer"), 60)
        U = np.vstack([U, 1.01 * U])
    else:
        U, prior = np.random.default_rng(0).normal(size=(3000, 4)), 0.4
        P = U
    problem = PUProblem(P, U, prior=prior, lam=1e-4, loss=loss)
    found = solve(problem.replace(X_unl=da.from_array(U, chunks=(len(U) // 2, -1))))
    assert_same_optimum(found, solve(problem))


def test_answer_is_the_same_to_the_bit_however_tasks_are_run():
    P, U = gaussian_pu(3000, 4)
    answers = []
    for settings in (
        {"scheduler": "sync"},
        {"num_workers": 4},
        {"optimization.fuse.active": False},
    ):
        with dask.config.set(settings):
            answers.append(solve(PUProblem(P, da.from_array(U, chunks=150), **OPTIONS)).coef)
    assert np.array_equal(answers[0], answers[1]) and np.array_equal(answers[0], answers[2])
