"""Dask data gets a verdict and diagnoses, and is never collected."""

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import Ridge

from pusolve import InputError, PUProblem, RidgeProblem, check, export, write_vectors
from tests.reference.slips import kinds, pu_data, ridge_data, solve_pu

dask = pytest.importorskip("dask")
da, dd = pytest.importorskip("dask.array"), pytest.importorskip("dask.dataframe")


@pytest.fixture(autouse=True)
def never_collected():
    """Fail if any task makes a matrix with more rows than a chunk, or the caller receives one."""

    def rows_in(value):
        if isinstance(value, list | tuple):
            return sum(map(rows_in, value))
        value = getattr(value, "X", value)
        is_data = getattr(value, "ndim", 0) == 2 and value.shape[1] >= 6
        return len(value) if is_data and value.shape[0] != value.shape[1] else 0

    def get(graph, keys, **options):
        result = dask.get(graph, keys, **options)
        assert rows_in(result) < 600
        return result

    with dask.config.set(scheduler=get):
        yield


def test_the_guard_notices_collecting():
    with pytest.raises(AssertionError):
        da.ones((600, 6), chunks=300).compute()


@pytest.mark.parametrize(
    ("slip", "expected"),
    [
        ({}, []),
        ({"lam": 0.33}, ["lam"]),
        ({"prior": 0.6, "lam": 0.2}, ["prior", "lam"]),
        ({"intercept": "penalized"}, ["intercept_penalized"]),
    ],
)
def test_pu_from_one_lazy_table(slip, expected):
    P, U = pu_data(0, n_unl=600)
    order = np.random.default_rng(0).permutation(800)
    X, s = da.from_array(np.vstack([P, U])[order], (400, 3)), da.from_array(order < 200, 400)
    settings = {"prior": 0.4, "lam": 0.1, "loss": "squared"}
    verdict = check(PUProblem.from_labels(X, s, **settings), *solve_pu(P, U, **settings | slip))
    assert (verdict.ok, kinds(verdict)) == (not slip, expected)
    if slip:
        assert verdict.skipped == ("risk", "unlabeled_as_negative", "sampling")
        assert "were not tried: risk, unlabeled_as_negative, sampling" in str(verdict)


def test_ridge_on_a_weighted_frame(tmp_path):
    X, y = (np.concatenate([values] * 7) for values in ridge_data(0))
    weight = 1.0 + np.arange(len(X)) % 3
    frame = dd.from_pandas(pd.DataFrame(X, columns=list("abcdef")).assign(y=y, w=weight), 2)
    problem = RidgeProblem(frame[list("abcdef")], frame.y, lam=0.1, sample_weight=frame.w)
    model = Ridge(0.2 * weight.sum()).fit((X - X.mean(axis=0)) / X.std(axis=0), y, weight)
    verdict = check(problem, model.coef_, model.intercept_)
    assert (kinds(verdict), verdict.skipped) == (["standardized"], ())
    with pytest.raises(InputError, match="never collected"):
        export(problem, tmp_path / "problem.npz")
    with pytest.raises(InputError, match="never collected"):
        write_vectors(tmp_path / "vectors.json", problem)
