"""What a model does with one column: how much it matters, and how the score responds to it."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from pusolve.errors import InputError
from pusolve.learn.risk import places_among_unlabeled
from pusolve.learn.saved.estimators import model_of
from pusolve.learn.saved.transform import Transform
from pusolve.rows import matrices
from pusolve.rows.columns import column_moments, dense
from pusolve.tables.encoding import Encoder

# Each column that is tried costs a scoring of the rows, so both are limited.
_ROWS_OF_A_KIND = 1000
_MOST_COLUMNS = 40


def column_of(X: Any, column: Any) -> np.ndarray:
    """The values of a frame's column by name, or of a matrix's by position."""
    return X[column].to_numpy() if isinstance(X, pd.DataFrame) else dense(X[:, [column]])[:, 0]


def with_column(X: Any, column: Any, values: np.ndarray) -> Any:
    """A copy of a frame or a matrix, with other values in one column."""
    if not isinstance(X, pd.DataFrame):
        return matrices.with_column(X, column, values)
    X = X.copy()
    X[column] = values
    return X


def _candidates(encoder: Encoder, X_pos: Any, X_unl: Any) -> list[Any]:
    """The columns to try: of many, those whose means in P and U differ most."""
    (mean, variance, _), (other, other_variance, _) = column_moments(X_pos), column_moments(X_unl)
    apart = np.abs(mean - other) / (np.sqrt(variance + other_variance) + 1e-150)
    if encoder.columns:
        starts = np.cumsum([0, *(len(column.feature_names) for column in encoder.columns[:-1])])
        apart = np.maximum.reduceat(apart, starts)
    best = np.argsort(-apart, kind="stable")[:_MOST_COLUMNS].tolist()
    return [encoder.columns[j].name for j in best] if encoder.columns else best


def importances(
    ranker: Any, encoder: Encoder, X: Any, labelled: np.ndarray, weight: Any, seed: int
) -> dict[Any, tuple[float, float]]:
    """How far the held-out AUC falls when a column is shuffled, with its standard error.

    ``X`` is encoded. Columns go by name, or in a sparse matrix by position, from the largest fall
    down. On its own training rows a ranker leans on noise too, so each half of the rows is scored
    by a copy that was fitted to the other half. With too few rows for that, the falls are zero.
    """
    rng, weight = np.random.default_rng(seed), np.ones(len(labelled)) if weight is None else weight
    kinds = (np.flatnonzero(kind & (weight > 0)) for kind in (labelled, ~labelled))
    pos, unl = (rng.permutation(rows)[:_ROWS_OF_A_KIND] for rows in kinds)
    halves = [np.r_[pos[k::2], unl[k::2]] for k in (0, 1)]
    falls: dict[Any, list[np.ndarray]] = {key: [] for key in _candidates(encoder, X[pos], X[unl])}

    def places(model: Any, table: Any, rows: np.ndarray) -> np.ndarray:
        scores, known = model.decision_function(table), labelled[rows]
        return np.mean(
            places_among_unlabeled(scores[known], scores[~known], weight[rows][~known]), 0
        )

    for train, test in (halves, halves[::-1]):
        try:
            half = clone(ranker).fit(X[train], labelled[train], sample_weight=weight[train])
        except InputError:
            return dict.fromkeys(falls, (0.0, 0.0))
        model = model_of(half, encoder, Transform(), "indicate")
        table = encoder.decode(X[test]) if encoder.columns else X[test]
        before = places(model, table, test)
        for key, found in falls.items():
            shuffled = with_column(table, key, rng.permutation(column_of(table, key)))
            found.append(places(model, shuffled, test) - before)
    share = np.r_[weight[pos[1::2]], weight[pos[::2]]] / weight[pos].sum()
    noise = np.sqrt(share @ share + 1 / len(unl))
    result = {
        key: (float(share @ np.concatenate(x)), float(noise * np.concatenate(x).std()))
        for key, x in falls.items()
    }
    return dict(sorted(result.items(), key=lambda item: -item[1][0]))
