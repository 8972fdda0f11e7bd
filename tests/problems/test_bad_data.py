"""Bad input is an ``InputError`` that names the cause, before any solver runs."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import sparse

from pusolve import (
    ClassificationProblem,
    InputError,
    PUProblem,
    RidgeProblem,
    WeightedPUProblem,
    solve,
    solve_path,
)

X = np.arange(12.0).reshape(4, 3)
FRAME = pd.DataFrame(X, columns=["a", "b", "c"])
GOOD = {"X_pos": X, "X_unl": X, "prior": 0.5, "lam": 1.0}


def spoilt(value):
    copy = X.copy()
    copy[2, 1] = value
    return copy


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"X_pos": spoilt(np.nan)}, "X_pos holds NaN at row 2, column 1"),
        ({"X_unl": spoilt(-np.inf).astype("f4")}, "X_unl holds -inf at row 2, column 1"),
        ({"X_unl": np.asfortranarray(spoilt(np.inf))}, "inf at row 2, column 1"),
        ({"X_unl": sparse.csc_array(spoilt(np.nan))}, "NaN at row 2, column 1"),
        ({"X_unl": np.ma.masked_equal(X, 7)}, "NaN at row 2, column 1"),
        ({"X_unl": FRAME.astype("Int64").mask(FRAME == 7)}, r"NaN at row 2, column 1 \('b'\)"),
        ({"X_unl": pl.DataFrame({"a": [1], "b": [None], "c": [2]}).cast(pl.Int64)}, "NaN at row 0"),
        ({"X_unl": spoilt(1e200)}, "overflows. Rescale"),
        ({"X_unl": FRAME.assign(b="text")}, "Column 'b' of X_unl"),
        ({"X_unl": FRAME.assign(b=pd.Timestamp("2020-01-01"))}, "Column 'b' of X_unl"),
        ({"X_unl": pl.DataFrame({"a": ["text"]})}, "Column 'a' of X_unl"),
        ({"X_unl": X + 1j}, "real numbers"),
        ({"X_unl": None}, "real numbers"),
        ({"X_unl": [[1, 2, 3], [4]]}, "not rectangular"),
        ({"X_unl": X[0]}, r"two-dimensional.*reshape"),
        ({"X_pos": X[:0]}, "X_pos is empty"),
        ({"X_unl": []}, "X_unl is empty"),
        ({"X_pos": X[:, :2]}, "X_pos has 2 columns, but X_unl has 3"),
        ({"X_pos": FRAME, "X_unl": FRAME[["b", "a", "c"]]}, "order differs"),
        ({"X_pos": FRAME, "X_unl": FRAME.rename(columns={"c": "d"})}, r"lacks \['d'\]"),
        ({"pos_weight": [1, -1, 1, 1]}, "pos_weight is negative at position 1"),
        ({"unl_weight": [0, 0, 0, 0]}, "unl_weight is all zero"),
        ({"unl_weight": [1, 1]}, "needs 4 values"),
        ({"unl_weight": [1, 1, np.nan, 1]}, "NaN at position 2"),
        *(({"prior": bad}, "strictly between 0 and 1") for bad in (0, 1, -1, np.nan)),
        *(({"lam": bad}, "lam must be") for bad in (0, -1, np.inf, np.nan, "1", None, True)),
        ({"loss_scale": 0}, "loss_scale must be"),
        ({"fit_intercept": "False"}, "True or False"),
        ({"loss": "logistc"}, "Did you mean 'logistic'.*squared, logistic, double_hinge"),
        ({"loss": "hinge"}, "not convex.*WeightedPUProblem.*double_hinge"),
        ({"loss": "ramp"}, "not convex.*WeightedPUProblem"),
        ({"loss": "exponential"}, "not convex.*logistic"),
        ({"loss": "zero_one"}, "evaluation"),
    ],
)
def test_pu_problem(change, message):
    with pytest.raises(InputError, match=message):
        PUProblem(**(GOOD | change))


def test_the_place_of_a_nan_is_right_past_the_first_block():
    big = np.zeros((300_000, 8))
    big[[123_456, 250_000], 5] = np.nan
    with pytest.raises(InputError, match="row 123456, column 5"):
        RidgeProblem(big, np.zeros(len(big)), lam=1)


@pytest.mark.parametrize(
    ("s", "options", "message"),
    [
        ([0, 0, 0, 0], {}, "no positives"),
        ([1, 1, 1, 1], {}, "U is empty"),
        ([0, 1, 2, 1], {}, "3 different labels"),
        ([0, 1, np.nan, 1], {}, "position 2"),
        (list("abab"), {}, "pos_label"),
        (list("abab"), {"pos_label": "c"}, "no positives"),
        ([0, 1], {}, "4 rows"),
        ([0, 1, 0, 1], {"sampling": "both"}, "two-sample, one-sample"),
    ],
)
def test_labels(s, options, message):
    with pytest.raises(InputError, match=message):
        PUProblem.from_labels(X, s, prior=0.5, lam=1, **options)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda p: RidgeProblem(X, [1, 2], lam=1), "needs 4 values"),
        (lambda p: RidgeProblem(X, X, lam=1), r"shape \(4, 3\)"),
        (lambda p: RidgeProblem(X, [1, 2, np.inf, 4], lam=1), "y holds inf at position 2"),
        (lambda p: RidgeProblem.from_alpha(X, X[:, 0], alpha=-1), "alpha must be"),
        (lambda p: WeightedPUProblem(**GOOD, loss="absolute"), "Use one of"),
        (lambda p: ClassificationProblem(X, [1] * 4, lam=1, loss="hinge"), "one class"),
        (lambda p: p.objective([[1], [2, 3]]), "not rectangular"),
        (lambda p: p.objective([1, 2]), "needs 3 values"),
        (lambda p: p.replace(fit_intercept=False).objective([1, 2, 3], 1), "fixes it at 0"),
        (lambda p: p.replace(lamda=1), "Did you mean 'lam'"),
        (lambda p: solve(X), "must be a pusolve problem"),
        (lambda p: solve(p, "simplex"), "auto, closed_form.*cvxpy:clarabel"),
        (lambda p: solve(p, "closed_form"), "squared loss.*auto"),
        (lambda p: solve(p, object()), r"solve\(\) method"),
        (lambda p: solve(p, tol=0), "tol must be"),
        (lambda p: solve(p, time_limit=-1), "time_limit must be"),
        (lambda p: solve(p, start=[1, 2]), "start does not fit"),
        (lambda p: solve_path(p, []), "lams is empty"),
        (lambda p: solve_path(p, 1.0), "sequence"),
        (lambda p: solve_path(p, [1, 0]), "lam must be"),
        (lambda p: solve(p).decision_function(FRAME[["c", "b", "a"]]), "order differs"),
        (lambda p: solve(p).decision_function(X[:, :2]), "2 columns"),
    ],
)
def test_calls(call, message):
    with pytest.raises(InputError, match=message):
        call(PUProblem(FRAME, FRAME, prior=0.5, lam=1))
