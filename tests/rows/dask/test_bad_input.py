"""Faults in Dask data are named, with their place in the whole table."""

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest

from pusolve import InputError, PUProblem, RidgeProblem, solve, solvers_for
from tests.rows.dask.data import OPTIONS, Source, labelled_table, named

X, S = labelled_table(1000, 3)
Y, CUTS = X[:, 0], [200, 200, 700]


def lazy(values, cuts=CUTS):
    return Source(values, cuts).array(known=False)


def changed(values, *entries):
    values = values.astype(float)
    for index, value in entries:
        values[index] = value
    return values


@pytest.mark.parametrize(
    ("value", "shown"), [(np.nan, "NaN"), (-np.inf, "-inf"), (1e200, "1e.200")]
)
def test_the_first_bad_value_is_located(value, shown):
    frame = Source(named(changed(X, ((650, 2), value), ((900, 0), value))), CUTS).frame()
    where = rf"holds {shown} at row 650 \(in chunk 2\), column 2 \('x2'\)"
    for name, problem in [
        ("X", RidgeProblem(frame, Y, lam=1)),
        ("X", PUProblem.from_labels(frame, lazy(S), **OPTIONS)),
        ("X_pos", PUProblem(frame, lazy(X), **OPTIONS)),
        ("X_unl", PUProblem(X, frame, **OPTIONS)),
    ]:
        for _ in range(2):
            with pytest.raises(InputError, match=f"^{name} {where}"):
                solve(problem)


def test_scores_locate_a_bad_value_when_they_are_computed():
    solution, source = (
        solve(RidgeProblem(X, Y, lam=1)),
        Source(changed(X, ((650, 1), np.nan)), CUTS),
    )
    for known, where in [(True, r"row 650 \(in chunk 2\)"), (False, "row 450 of chunk 2")]:
        scores = solution.decision_function(source.array(known=known))
        with pytest.raises(InputError, match=f"NaN at {where}, column 1"):
            scores.compute()
    with pytest.raises(InputError, match="X has 2 columns, but the model has 3"):
        solution.decision_function(lazy(X[:, :2]))


def test_masked_and_nullable_entries_count_as_missing():
    bad = changed(X, ((650, 1), np.nan))
    masked = da.ma.masked_equal(da.from_array(np.nan_to_num(bad, nan=9), chunks=(500, 2)), 9)
    for matrix in (masked, dd.from_pandas(pd.DataFrame(bad).convert_dtypes(), 2)):
        with pytest.raises(InputError, match="NaN at row 650"):
            solve(RidgeProblem(matrix, Y, lam=1))


@pytest.mark.parametrize("cuts", [CUTS, [1, 2, 3], [500]])
@pytest.mark.parametrize(
    ("y", "weight", "message"),
    [
        (changed(Y, (800, np.nan)), None, "y holds NaN at position 800"),
        (Y[:-1], None, "y has 1099 values, but X has 1100 rows"),
        (Y, changed(Y**2, (800, -2)), r"sample_weight is negative at position 800 \(-2\)"),
        (Y, changed(Y**2, (800, np.inf)), "sample_weight holds inf at position 800"),
        (Y, 0 * Y, "sample_weight is all zero"),
    ],
)
def test_bad_vectors(y, weight, message, cuts):
    weight = None if weight is None else lazy(weight, cuts)
    with pytest.raises(InputError, match=message):
        solve(RidgeProblem(lazy(X), lazy(y, cuts), lam=1, sample_weight=weight))


@pytest.mark.parametrize("store", [lazy, np.asarray])
@pytest.mark.parametrize(
    ("s", "options", "message"),
    [
        (changed(S, (800, np.nan)), {}, "s is missing .* at position 800"),
        (changed(S, (800, 2)), {}, "s has 3 different labels"),
        (Y, {}, "s has (over 100|1100) different labels"),
        (S + 1, {}, "which label is positive is unclear"),
        (0 * S, {}, "s has no positives"),
        (S | True, {}, "Every row is labelled"),
        (S[:-1], {}, "s has 1099 values, but X has 1100 rows"),
        (S, {"sample_weight": 1.0 * ~S}, "sample_weight is all zero.* X_pos"),
    ],
)
def test_bad_labels(s, options, message, store):
    with pytest.raises(InputError, match=message):
        solve(PUProblem.from_labels(lazy(X), store(s), **options, **OPTIONS))


@pytest.mark.parametrize("dtype", ["string", "category", "boolean", "Int64"])
def test_missing_label_in_a_frame(dtype):
    s = pd.Series(S.astype(int)).astype(dtype)
    s[800] = None
    with pytest.raises(InputError, match=r"s is missing .* at position 800"):
        solve(PUProblem.from_labels(lazy(X), Source(s, CUTS).frame(), pos_label=s[0], **OPTIONS))


@pytest.mark.parametrize(
    ("matrix", "y", "message"),
    [
        (da.ones(5), np.ones(5), "X must be two-dimensional"),
        (da.ones((0, 2)), [], "X is empty"),
        (da.ones((5, 0)), np.ones(5), "X has no columns"),
        (da.ones((5, 2))[:, da.ones(2) > 0], np.ones(5), "unknown number of columns"),
        (da.ones((5, 2), dtype=complex), np.ones(5), "must hold real numbers"),
        (dd.from_pandas(named(X, town="Leeds")), Y, "Column 'town' of X has type"),
        (dask.delayed(np.ones)((5, 2)), np.ones(5), "must be an array, a DataFrame"),
        (da.ones((5, 2)), da.ones((5, 2)), "y must hold one value a row"),
        (da.ones((5, 2)), da.ones(4), "y has 4 values, but X has 5 rows"),
        (da.ones((5, 2)), np.ones(4), "y has 4 values, but X has 5 rows"),
        (np.ones((5, 2)), da.ones(10**10), "y has 10000000000 values, but X has 5 rows"),
    ],
)
def test_what_metadata_shows_is_rejected_at_once(matrix, y, message):
    with pytest.raises(InputError, match=message):
        RidgeProblem(matrix, y, lam=1)


def test_a_filter_that_leaves_no_rows():
    frame = dd.from_pandas(named(X), 3)
    with pytest.raises(InputError, match="X_pos is empty"):
        solve(PUProblem(frame[frame["x0"] > 99], frame, **OPTIONS))


def test_a_partition_with_its_columns_in_another_order():
    parts = [named(X), named(X).iloc[:, ::-1]]
    frame = dd.from_map(lambda i: parts[i], [0, 1], meta=parts[0][:0], enforce_metadata=False)
    with pytest.raises(InputError, match="The columns of chunk 1 of X_unl"):
        solve(PUProblem(X, frame, **OPTIONS))


def test_data_that_changes_between_passes():
    source = Source(X, CUTS)
    problem = PUProblem(X, source.array(known=False), **OPTIONS)
    solve(problem)
    source.values = X[:-1]
    with pytest.raises(InputError, match=r"chunk 3 of X_unl .* the same on every read"):
        solve(problem)


@pytest.mark.parametrize("solver", ["interior_point", "augmented_lagrangian", "osqp", "cvxpy:scs"])
def test_solvers_that_need_the_whole_matrix_decline(solver):
    problem = PUProblem(X, lazy(X), **OPTIONS)
    assert solver not in solvers_for(problem)
    with pytest.raises(InputError, match=r"declines this problem: .*Dask"):
        solve(problem, solver)


def test_nothing_collects_the_rows():
    problem = PUProblem(X, lazy(X), **OPTIONS)
    for attempt in (problem.samples["U"].whole, problem.to_cvxpy, problem.to_qp):
        with pytest.raises(InputError, match="Dask"):
            attempt()
