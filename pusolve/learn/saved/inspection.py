"""What a model does with one column: how much it matters, and how the score responds to it."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np
import pandas as pd
from scipy.cluster.hierarchy import fcluster, linkage
from sklearn.base import clone

from pusolve.errors import InputError
from pusolve.learn.risk import places_among_unlabeled
from pusolve.learn.sampling import draw_each_kind
from pusolve.learn.saved.estimators import model_of, steps_of
from pusolve.learn.saved.transform import Transform
from pusolve.rows import matrices
from pusolve.rows.columns import column_moments, dense
from pusolve.tables.encoding import Encoder

# Each column that is tried costs a scoring of the rows, so both are limited.
_ROWS_OF_A_KIND = 1000
_MOST_COLUMNS = 40
# A fall in the AUC is beyond chance if it is this many standard errors, and shows in 3 decimals.
_SIGNIFICANT, _VISIBLE = 2.0, 0.001
# Columns are tried together where their effects on the scores have this mean correlation. Those
# that do not matter so are tried again in looser groups.
_ALIKE = (0.6, 0.3, 0.1)

Fall = tuple[float, float]  # How far the AUC falls, and the standard error of that.


def positive_first(model: Any) -> bool:
    """Whether the positive label is ``classes_[0]``, for which ``decision_function`` is low."""
    return any(getattr(step, "_positive_first", False) for step in steps_of(model))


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


def _groups(effects: np.ndarray, alike: float) -> list[np.ndarray]:
    """Cluster the rows of ``effects`` by their correlation, where that is beyond chance."""
    if len(effects) < 2:
        return list(np.arange(len(effects))[:, None])
    unit = effects / (np.linalg.norm(effects, axis=1, keepdims=True) + 1e-150)
    apart = 1 - np.abs(unit @ unit.T).clip(max=1)[np.triu_indices(len(unit), 1)]
    least = max(alike, 3 / np.sqrt(unit.shape[1]))
    group = fcluster(linkage(apart, "average"), 1 - least, "distance")
    return [np.flatnonzero(group == each) for each in np.unique(group)]


def importances(
    ranker: Any, encoder: Encoder, X: Any, labelled: np.ndarray, weight: Any, seed: int
) -> tuple[dict[Any, Fall], dict[tuple[Any, ...], Fall]]:
    """How far the held-out AUC falls when each column is shuffled, and the groups that matter.

    ``X`` is encoded. Columns go by name, or in a sparse matrix by position, from the largest fall
    down. On its own training rows a ranker leans on noise too, so each half of the rows is scored
    by a copy that was fitted to the other half. With too few rows for that, the falls are zero.

    Columns that carry the same information stand in for each other, so they are also shuffled as
    one group. A column that matters and resembles no other is a group of one.
    """
    rng, weight = np.random.default_rng(seed), np.ones(len(labelled)) if weight is None else weight
    drawn, weight = draw_each_kind(labelled, weight, _ROWS_OF_A_KIND, _ROWS_OF_A_KIND, rng)
    X, labelled = X[drawn], labelled[drawn]
    pos, unl = (rng.permutation(np.flatnonzero(kind)) for kind in (labelled, ~labelled))
    halves = [np.r_[pos[k::2], unl[k::2]] for k in (0, 1)]
    keys, tests = _candidates(encoder, X[pos], X[unl]), []
    for train, test in (halves[::-1], halves):
        try:
            half = clone(ranker).fit(X[train], labelled[train], sample_weight=weight[train])
        except InputError:
            return dict.fromkeys(keys, (0.0, 0.0)), {}
        model = replace(model_of(half, encoder, Transform(), "indicate"), ranges=None)
        table = encoder.decode(X[test]) if encoder.columns else X[test]
        tests.append((model, table, test, rng.permutation(len(test))))
    share = weight[np.r_[pos[::2], pos[1::2]]] / weight[pos].sum()
    noise = np.sqrt(share @ share + np.sum(weight[unl] ** 2) / weight[unl].sum() ** 2)

    @cache
    def shuffled(*group: Any) -> tuple[np.ndarray, np.ndarray]:
        """All the scores, and the places of the positives."""
        scores, places = [], []
        for model, table, rows, order in tests:
            for key in group:
                table = with_column(table, key, column_of(table, key)[order])
            found, known = model.decision_function(table), labelled[rows]
            ends = places_among_unlabeled(found[known], found[~known], weight[rows][~known])
            scores.append(found)
            places.append(np.mean(ends, 0))
        return np.concatenate(scores), np.concatenate(places)

    def fall(group: Sequence[Any]) -> Fall:
        change = shuffled(*group)[1] - shuffled()[1]
        return float(share @ change), float(noise * change.std())

    each = dict(sorted(((key, fall([key])) for key in keys), key=lambda item: -item[1][0]))
    left, matter = list(each), {}
    for alike in _ALIKE:
        effects = np.array([shuffled(key)[0] - shuffled()[0] for key in left])
        for group in [tuple(left[j] for j in part) for part in _groups(effects, alike)]:
            lost, error = fall(group)
            if lost > max(_SIGNIFICANT * error, _VISIBLE):
                matter[group], left = (lost, error), [key for key in left if key not in group]
    return each, dict(sorted(matter.items(), key=lambda item: -item[1][0]))
