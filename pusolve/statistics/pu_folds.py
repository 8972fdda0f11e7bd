"""Split positives and unlabeled rows into folds, with the copies of a row in one of them."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from pusolve.errors import InputError, PusolveWarning
from pusolve.rows import Indices
from pusolve.statistics.copies import Copies
from pusolve.statistics.folds import Mask, dealt, split_masks

_DEFAULT_FOLDS = 5


def pu_folds(
    cv: Any, X: Any, labelled: Mask, copies: Copies, groups: Any, seed: int
) -> tuple[Mask, Mask]:
    """Return which rows each fold trains on and holds out, with one column per fold.

    Where ``groups`` would part the copies of a row, they follow the first of them.
    """
    cv, aloud = _DEFAULT_FOLDS if cv is None else cv, cv is not None
    if not isinstance(cv, Integral):
        train, test = np.transpose(split_masks(cv, X, labelled, groups, "cv"), (1, 2, 0))
        return train, test
    if (count := int(cv)) < 2:
        raise InputError(f"cv must be at least 2 folds, or a splitter, got {count}.")
    if groups is None:
        count = _fold_count(count, copies, aloud)
        has_label = np.bincount(copies.unit, copies.labelled) > 0
        # Where nearly all of U is also in P, those rows have to stand for both.
        fold = dealt(has_label | (np.sum(~has_label) < count), count, seed)[copies.unit]
    else:
        fold = _deal_groups(count, _group_numbers(groups, len(labelled))[copies.leaders], copies)
    test = fold[copies.position, None] == np.unique(fold)
    return ~test, test


def _fold_count(wanted: int, copies: Copies, aloud: bool) -> int:
    n_pos, n_unl = (
        int(np.count_nonzero(np.bincount(copies.unit, kind)))
        for kind in (copies.labelled, ~copies.labelled)
    )
    found = f"there are {n_pos} positive and {n_unl} unlabeled samples, copies aside"
    if min(n_pos, n_unl) < 2:
        raise InputError(
            f"Holding rows out needs at least 2 of each kind, but {found}. Use PUClassifier, "
            "with a prior and a lam of your choice."
        )
    if min(n_pos, n_unl) < wanted and aloud:
        message = f"Using {min(n_pos, n_unl)} folds, not {wanted}, because {found}."
        warnings.warn(message, PusolveWarning, stacklevel=4)
    return min(wanted, n_pos, n_unl)


def _group_numbers(groups: Any, n_rows: int) -> Indices:
    values = np.asarray(groups)
    if values.shape != (n_rows,):
        raise InputError(
            f"groups has shape {values.shape}, but needs {n_rows} values: one for each row of X."
        )
    numbers = pd.factorize(values)[0]
    if numbers.min() < 0:
        raise InputError(
            f"groups is missing at position {numbers.argmin()} (counting from 0). Give every row "
            "a group, if need be one of its own."
        )
    return numbers


def _deal_groups(n_folds: int, group: Indices, copies: Copies) -> Indices:
    """Deal the groups out back and forth, those with the most positives first."""
    order = np.lexsort((-np.bincount(group), -np.bincount(group, copies.labelled)))
    turn = np.argsort(order) % (2 * n_folds)
    return np.minimum(turn, 2 * n_folds - 1 - turn)[group]
