"""Split positives and unlabeled rows into folds, with the copies of a row in one of them."""

import warnings
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from pusolve.errors import InputError, PusolveWarning
from pusolve.losses import Array
from pusolve.rows import Indices
from pusolve.statistics.copies import Copies, dealt, find_copies

Mask = NDArray[np.bool_]


def fold_numbers(n_folds: int, copies: Copies, seed: int, *, aloud: bool = True) -> Indices:
    """Return the fold of each merged row. Positives and unlabeled rows are split separately."""
    has_label = np.bincount(copies.unit, copies.labelled) > 0
    n_folds = _fold_count(n_folds, copies, aloud)
    # Where nearly all of U is also in P, those rows have to stand for both.
    strata = has_label if np.sum(~has_label) >= n_folds else np.ones_like(has_label)
    return dealt(strata, n_folds, seed)[copies.unit]


def _fold_count(wanted: int, copies: Copies, aloud: bool) -> int:
    _require_two_folds(wanted)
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
        warnings.warn(message, PusolveWarning, stacklevel=5)
    return min(wanted, n_pos, n_unl)


def _require_two_folds(wanted: int) -> None:
    if wanted < 2:
        raise InputError(f"cv must be at least 2 folds, or a splitter, got {wanted}.")


def given_splits(cv: Any, X: Any, y: Any, groups: Any) -> list[tuple[Any, Any]]:
    """Return the splits of a user's splitter, or of a list."""
    from sklearn.model_selection import check_cv  # Slow to load, and seldom needed.

    try:
        splits = list(check_cv(cv).split(X, y, groups))
    except ValueError as error:
        raise InputError(str(error)) from None
    if not splits:
        raise InputError("cv gave no splits. A generator serves only once: pass a list.")
    return splits


def fold_rows(
    cv: Any, X: Any, labelled: Mask, weight: Array, groups: Any, seed: int
) -> list[tuple[Indices, Indices]]:
    """Return training and held-out rows. Each part has positives and unlabeled rows."""
    if isinstance(cv, Integral):
        if groups is not None:
            raise InputError("groups needs a cv that uses them, such as StratifiedGroupKFold(5).")
        copies = find_copies(X, labelled, weight)
        fold = fold_numbers(int(cv), copies, seed)[copies.position]
        splits = [(fold != number, fold == number) for number in range(fold.max() + 1)]
    else:
        splits = given_splits(cv, X, labelled, groups)
    rows, folds = np.arange(len(labelled)), []
    for number, split in enumerate(splits):
        train, held_out = (rows[part][weight[part] > 0] for part in split)
        if any(labelled[part].all() or not labelled[part].any() for part in (train, held_out)):
            raise InputError(
                f"Split {number} of cv has only one class in its training or held-out rows. Use "
                "a number of folds, or a stratified splitter."
            )
        folds.append((np.sort(train), held_out))
    return folds


def fold_masks(
    cv: Any, X: Any, labelled: Mask, copies: Copies, groups: Any, seed: int, *, aloud: bool
) -> tuple[Mask, Mask]:
    """Return which merged rows each fold trains on and holds out, with one column per fold.

    Where ``groups`` or a splitter would part the copies of a row, they follow the first of them.
    """
    leader = copies.rows[np.unique(copies.unit, return_index=True)[1]][copies.unit]
    if isinstance(cv, Integral):
        if groups is None:
            folds = fold_numbers(int(cv), copies, seed, aloud=aloud)
        else:
            folds = _deal_groups(int(cv), _group_numbers(groups, len(labelled))[leader], copies)
        test = folds[:, None] == np.unique(folds)
        train = ~test
    else:
        splits = given_splits(cv, X, labelled, groups)
        masks = np.zeros((2, len(labelled), len(splits)), dtype=bool)
        for number, (training, held_out) in enumerate(splits):
            masks[0, training, number] = masks[1, held_out, number] = True
        train, test = masks[:, leader]
    for kind, name in ((copies.labelled, "positive"), (~copies.labelled, "unlabeled")):
        if not (train[kind].any(axis=0).all() and test[kind].any()):
            raise InputError(
                f"The folds leave only one class: every fold needs {name} rows to train on, and "
                "some must be held out. Use smaller groups, or a stratified splitter."
            )
    return train, test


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
    _require_two_folds(n_folds)
    order = np.lexsort((-np.bincount(group), -np.bincount(group, copies.labelled)))
    turn = np.argsort(order) % (2 * n_folds)
    return np.minimum(turn, 2 * n_folds - 1 - turn)[group]
