from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import sparse

from pusolve import ClassificationProblem, InputError, PUProblem, RidgeProblem, plots, solve, theory
from pusolve.rows.inputs import as_matrix, column_names

X = np.array([[0.0, 1], [1, 0], [2, 4], [3, 1]])
LABELS = [1, 0, 0, 1]
FRAMES = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


def masked(values):
    return np.ma.masked_array(values, mask=[0, 0, 1, 0])


def coded(values):
    """Arrow's categories, whose nulls NumPy reads as another category."""
    return pa.chunked_array([pa.array(values).dictionary_encode()])


GAPS = {
    "masked integers": masked(LABELS),
    "masked booleans": masked(np.array(LABELS, bool)),
    "masked column": masked(LABELS)[:, None],
    "list of masked entries": list(masked(LABELS)),
    "list of masked rows": list(masked(LABELS)[:, None]),
    "pandas": pd.Series([True, False, None, True], dtype="boolean", name=7),
    "polars": pl.Series([True, False, None, True]),
    "arrow": pa.array([1, 0, None, 1]),
    "arrow categories": coded([1, 0, None, 1]),
    "arrow table": pa.table({"s": coded([1, 0, None, 1])}),
}
TAKERS = {
    "s": lambda v: PUProblem.from_labels(X, v, prior=0.4, lam=1),
    "classes": lambda v: ClassificationProblem(X, v, lam=1, loss="hinge"),
    "targets": lambda v: RidgeProblem(X, v, lam=1),
    "weights": lambda v: PUProblem(X, X, prior=0.4, lam=1, unl_weight=v),
    "coef": lambda v: RidgeProblem(X.T, [1, 2], lam=1).objective(v),
}


@pytest.mark.parametrize("gap", GAPS.values(), ids=GAPS)
@pytest.mark.parametrize("take", TAKERS.values(), ids=TAKERS)
def test_a_missing_entry_of_a_vector_is_refused(take, gap):
    with pytest.raises(InputError, match=r"NaN\)? at position 2"):
        take(gap)


@pytest.mark.parametrize("s", [masked(list("pupu")), coded(["p", "u", None, "u"])])
def test_a_missing_label_among_text_is_refused(s):
    with pytest.raises(InputError, match=r"missing .* at position 2"):
        PUProblem.from_labels(X, s, prior=0.4, lam=1, pos_label="p")


@pytest.mark.parametrize(
    "call",
    [
        lambda: RidgeProblem(list(np.ma.masked_equal(X, 4)), LABELS, lam=1),
        lambda: theory.empirical_risk(masked(LABELS), LABELS, loss="zero_one"),
        lambda: theory.empirical_risk(masked(LABELS), LABELS, loss="squared"),
        lambda: plots.plot_boundary(solve(TAKERS["s"](LABELS)), X, np.ma.masked_equal(X, 4)),
    ],
)
def test_a_mask_is_seen_in_matrices_theory_and_plots(call):
    with pytest.raises(InputError, match="finite"):
        call()


def test_a_mask_that_hides_nothing_changes_nothing():
    s = np.ma.masked_array(list("puup"), mask=False)
    problem = PUProblem.from_labels(np.ma.masked_array(X), s, prior=0.4, lam=1, pos_label="p")
    np.testing.assert_array_equal(problem.X_pos, X[[0, 3]])


@FRAMES
def test_a_frame_of_mixed_numbers_gives_its_values_and_names(frame):
    columns = {
        "real": [0.5, -1.0],
        "large": [2**60 + 1, 3],
        "flag": [True, False],
        "price": [Decimal("1.25"), Decimal("2.50")],
    }
    problem = RidgeProblem(frame(columns), frame({"y": [1, 2]}), lam=1)
    assert problem.feature_names == tuple(columns)
    np.testing.assert_array_equal(problem.X, [[0.5, 2.0**60, 1, 1.25], [-1, 3, 0, 2.5]])
    np.testing.assert_array_equal(problem.y, [1, 2])


@FRAMES
def test_a_frame_is_matched_by_its_names(frame):
    a, b = X.T
    solution = solve(RidgeProblem(frame({"a": a, "b": b}), LABELS, lam=1))
    scores = solution.decision_function(frame({"a": a, "b": b}))
    np.testing.assert_allclose(scores, X @ solution.coef + solution.intercept)
    with pytest.raises(InputError, match="order differs"):
        solution.decision_function(frame({"b": b, "a": a}))


@FRAMES
@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([1, None], r"NaN at row 1, column 1 \('b'\)"),
        ([True, None], r"NaN at row 1, column 1 \('b'\)"),
        (["x", "y"], "Column 'b' of X"),
        (np.array([1, 2], "datetime64[ms]"), "Column 'b' of X has type"),
    ],
)
def test_an_unusable_column_is_named(frame, column, message):
    with pytest.raises(InputError, match=message):
        RidgeProblem(frame({"a": [1, 2], "b": column}), [1, 2], lam=1)


@FRAMES
def test_a_frame_of_one_type_keeps_it(frame):
    assert as_matrix(frame(dict(zip("ab", X.T.astype("f4"), strict=True))), "X").dtype == "f4"


@pytest.mark.parametrize(
    ("frame", "message"),
    [
        (pl.LazyFrame({"a": [1]}), "lazy frame"),
        (pa.table([[1], [2]], names=["a", "a"]), "different names"),
        (pa.table({"a": pa.array([], "double")}), "empty"),
        (pd.DataFrame(index=[0]), "no columns"),
    ],
)
def test_an_unusable_frame_is_refused(frame, message):
    with pytest.raises(InputError, match=message):
        as_matrix(frame, "X")


@pytest.mark.parametrize("dtype", [object, "Int64", "float16", pd.SparseDtype(float, 1.0)])
def test_pandas_may_repeat_a_name_and_use_its_own_types(dtype):
    frame = pd.DataFrame(X, columns=["a", "a"]).astype(dtype)
    np.testing.assert_array_equal(as_matrix(frame, "X"), X)
    assert column_names(frame) == tuple(frame.columns) == ("a", "a")
    assert all(found == dtype for found in frame.dtypes)


def test_pandas_is_neither_copied_nor_made_dense():
    large = np.ones((2**17, 2))
    assert np.shares_memory(as_matrix(pd.DataFrame(large, copy=False), "X"), large)
    found = as_matrix(pd.DataFrame(X).astype(pd.SparseDtype(float, 0.0)), "X")
    assert sparse.issparse(found)
    np.testing.assert_array_equal(found.toarray(), X)
