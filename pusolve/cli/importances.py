"""How much each column matters to a ranker, alone and with those that resemble it."""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from scipy.cluster.hierarchy import fcluster, linkage

from pusolve.learn.ranking.fit import ratio_problem
from pusolve.learn.ranking.members import Basis
from pusolve.learn.risk import places_among_unlabeled
from pusolve.rows.columns import column_moments, dense
from pusolve.solvers import solve
from pusolve.statistics.sampling import draw_each_kind
from pusolve.tables.encoding import Encoder

# Each column that is tried costs a scoring of the rows, so both are limited.
_ROWS_OF_A_KIND = 1000
_MOST_COLUMNS = 40
_FEWEST_ROWS = 4  # Of each kind, so that each half has two.
_TOL = 1e-4
# A fall in the AUC is beyond chance if it is this many standard errors, and shows in 3 decimals.
_SIGNIFICANT, _VISIBLE = 2.0, 0.001
# Columns are tried together where their effects on the scores have this mean correlation. Those
# that do not matter so are tried again in looser groups.
_ALIKE = (0.6, 0.3, 0.1)

Fall = tuple[float, float]  # How far the AUC falls, and the standard error of that.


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


def _halves(ranker: Any, X: Any, labelled: np.ndarray, weight: np.ndarray, cut: int) -> Any:
    """Yield a shuffler for each member and half of the rows, fitted again to the other half."""
    halves = slice(cut), slice(cut, None)
    for member, lam in zip(ranker.members_, ranker.lams_, strict=True):
        basis, whitening = member.basis, member.basis.whitening()
        Z, features = basis.standardised(X), basis.features(X, whitening)
        for side, (test, train) in enumerate((halves, halves[::-1])):
            problem = ratio_problem(features[train], labelled[train], weight[train])
            noise = 4 * problem.sample_weight @ problem.sample_weight
            fit = solve(problem.replace(lam=lam * noise / ranker._noise), tol=_TOL, strict=False)
            coef = member.weight * (fit.coef if whitening is None else whitening @ fit.coef)
            yield side, _shuffler(basis, Z[test], coef)


def _shuffler(basis: Basis, Z: Any, coef: np.ndarray) -> Callable[[Any, np.ndarray], np.ndarray]:
    """Return the function that scores standardised rows, with some columns in another order."""
    if basis.kind in ("linear", "additive"):
        values = basis.at(Z)
        scores, column = values @ coef, basis.columns

        def summed(columns: Any, order: np.ndarray) -> np.ndarray:
            columns = columns if column is None else np.flatnonzero(np.isin(column, columns))
            part = values[:, columns] @ coef[columns]
            return scores - part + part[order]

        return summed
    # An exponent is a sum over the columns. Single precision is enough to rank by.
    Z, size = dense(Z), np.abs if basis.kind == "laplace" else np.square
    parts = basis.exponents(Z), coef, Z.T, np.transpose(basis.centers)  # type: ignore[arg-type]
    whole, weights, Z, centers = (np.ascontiguousarray(each, np.float32) for each in parts)

    def multiplied(columns: Any, order: np.ndarray) -> np.ndarray:
        part = np.zeros_like(whole)
        for j in columns:
            part += size(Z[j, :, None] - centers[j])
        part *= basis.rate
        moved = part[order]
        moved -= part
        moved += whole
        return np.exp(moved.clip(-80, 0, out=moved), out=moved) @ weights

    return multiplied


def importances(
    ranker: Any, encoder: Encoder, X: Any, labelled: np.ndarray, weight: Any, seed: int
) -> tuple[dict[Any, Fall], dict[tuple[Any, ...], Fall]]:
    """How far the held-out AUC falls when each column is shuffled, and the groups that matter.

    ``X`` is encoded. Columns go by name, or in a sparse matrix by position, from the largest fall
    down. On its own training rows a ranker leans on noise too, so each half of the rows is scored
    by the members, fitted again to the other half. With too few rows for that, the falls are zero.

    Columns that carry the same information stand in for each other, so they are also shuffled as
    one group. A column that matters and resembles no other is a group of one.
    """
    rng, weight = np.random.default_rng(seed), np.ones(len(labelled)) if weight is None else weight
    drawn, weight = draw_each_kind(labelled, weight, _ROWS_OF_A_KIND, _ROWS_OF_A_KIND, rng)
    X, labelled = X[drawn], labelled[drawn]
    pos, unl = (rng.permutation(np.flatnonzero(kind)) for kind in (labelled, ~labelled))
    halves = [np.r_[pos[k::2], unl[k::2]] for k in (0, 1)]
    keys = _candidates(encoder, X[pos], X[unl])
    if min(len(pos), len(unl)) < _FEWEST_ROWS:
        return dict.fromkeys(keys, (0.0, 0.0)), {}
    rows, orders = np.concatenate(halves), [rng.permutation(len(half)) for half in halves]
    shufflers = list(_halves(ranker, X[rows], labelled[rows], weight[rows], len(halves[0])))
    named = bool(encoder.columns)
    share = weight[np.r_[pos[::2], pos[1::2]]] / weight[pos].sum()
    noise = np.sqrt(share @ share + np.sum(weight[unl] ** 2) / weight[unl].sum() ** 2)

    @cache
    def shuffled(*group: Any) -> tuple[np.ndarray, np.ndarray]:
        """All the scores, and the places of the positives."""
        columns = [j for key in group for j in (encoder.positions_of(key) if named else [key])]
        if (inputs := ranker.members_[0].basis.inputs) is not None:
            columns = np.flatnonzero(np.isin(inputs, columns)).tolist()
        scores, places = [], []
        for side, (rows, order) in enumerate(zip(halves, orders, strict=True)):
            found = np.sum([score(columns, order) for k, score in shufflers if k == side], axis=0)
            known = labelled[rows]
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
