"""What a model does with one column: how much it matters, and how the score responds to it."""

from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.metrics import roc_auc_score

from pusolve.learn.saved.model import Model
from pusolve.rows.columns import centring_fills, column_moments, dense

# Each column that is tried costs a scoring of the rows, so both are limited.
_ROWS_OF_A_KIND = 1000
_MOST_COLUMNS = 40


def column_of(X: Any, column: Any) -> np.ndarray:
    """The values of a frame's column by name, or of a matrix's by position."""
    return X[column].to_numpy() if isinstance(X, pd.DataFrame) else dense(X[:, [column]])[:, 0]


def with_column(X: Any, column: Any, values: np.ndarray) -> Any:
    """A copy of a frame or a matrix, with other values in one column."""
    if centring_fills(X):
        return sparse.hstack(
            [X[:, :column], sparse.csr_array(values[:, None]), X[:, column + 1 :]]
        ).tocsr()
    X = X.copy() if isinstance(X, pd.DataFrame) else X.astype(np.float64)
    X[column if isinstance(X, pd.DataFrame) else np.s_[:, column]] = values
    return X


def importances(model: Model, X: Any, labelled: np.ndarray, seed: int) -> dict[Any, float]:
    """How far the AUC of P against U falls when a column is shuffled, from the most down.

    ``X`` is encoded. Columns go by name, or in a sparse matrix by position. Of many columns, those
    are tried whose means in P and U differ most.
    """
    rng, columns = np.random.default_rng(seed), model.encoder.columns
    pos, unl = (rng.permutation(np.flatnonzero(x))[:_ROWS_OF_A_KIND] for x in (labelled, ~labelled))
    (mean, variance, _), (other, other_variance, _) = column_moments(X[pos]), column_moments(X[unl])
    apart = (mean - other) ** 2 / (variance + other_variance + np.finfo(np.float64).tiny ** 0.25)
    rows, keys = X[np.r_[pos, unl]], range(X.shape[1])
    if columns:
        starts = np.cumsum([0, *(len(column.feature_names) for column in columns[:-1])])
        rows, apart = model.encoder.decode(rows), np.maximum.reduceat(apart, starts)
        keys = rows.columns

    def auc(rows: Any) -> float:
        return float(roc_auc_score(labelled[np.r_[pos, unl]], model.decision_function(rows)))

    whole, found = auc(rows), {}
    for key in (keys[j] for j in np.argsort(-apart, kind="stable")[:_MOST_COLUMNS]):
        found[key] = whole - auc(with_column(rows, key, rng.permutation(column_of(rows, key))))
    return dict(sorted(found.items(), key=lambda item: -item[1]))
