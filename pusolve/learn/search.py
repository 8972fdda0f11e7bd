"""Cross-validation of the PU risk along paths of λ."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.model_selection import StratifiedKFold, check_cv

from pusolve.errors import InputError, PusolveWarning
from pusolve.learn.inputs import as_input_error
from pusolve.losses import Array
from pusolve.rows.columns import column_moments
from pusolve.solvers import Solution, solve

Indices = NDArray[np.intp]

# More rows would slow the search and hardly change its outcome. The final fit uses them all.
_MAX_TRAINING_ROWS = 20_000
_MAX_LAMS = 16


@dataclass(frozen=True)
class Table:
    """Rows, which of them are labelled positives, and their weights."""

    X: Any
    labelled: NDArray[np.bool_]
    weight: Array

    @property
    def problem_weight(self) -> Array | None:
        """The weights, or None where they are all equal, which solves faster."""
        return self.weight if np.ptp(self.weight) else None

    def take(self, rows: Indices) -> "Table":
        """Return the given rows."""
        return Table(self.X[rows], self.labelled[rows], self.weight[rows])


def make_folds(cv: Any, table: Table, groups: Any, seed: int) -> list[tuple[Indices, Indices]]:
    """Return training and held-out rows. Each part has positives and unlabeled rows."""
    used, labelled = np.flatnonzero(table.weight), table.labelled
    if isinstance(cv, Integral):
        if groups is not None:
            raise InputError("groups needs a cv that uses them, such as StratifiedGroupKFold(5).")
        splitter = StratifiedKFold(_fold_count(int(cv), labelled[used]), shuffle=True)
        splitter.random_state = seed
        splits = [(used[a], used[b]) for a, b in splitter.split(used, labelled[used])]
    else:
        with as_input_error():
            splits = list(check_cv(cv, labelled, classifier=True).split(table.X, labelled, groups))
    if not splits:
        raise InputError("cv gave no splits. A generator serves only once: pass a list.")
    rng, rows, folds = np.random.default_rng(seed), np.arange(len(labelled)), []
    for number, split in enumerate(splits):
        train, held_out = (rows[part][table.weight[part] > 0] for part in split)
        if any(labelled[part].all() or not labelled[part].any() for part in (train, held_out)):
            raise InputError(
                f"Split {number} of cv has only one class in its training or held-out rows. Use "
                "a number of folds, or a stratified splitter."
            )
        folds.append((_thinned(train, labelled, rng), held_out))
    return folds


def _fold_count(wanted: int, labelled: NDArray[np.bool_]) -> int:
    if wanted < 2:
        raise InputError(f"cv must be at least 2 folds, or a splitter, got {wanted}.")
    n_pos, n_unl = int(labelled.sum()), int((~labelled).sum())
    found = f"there are {n_pos} positive and {n_unl} unlabeled samples"
    if min(n_pos, n_unl) < 2:
        raise InputError(
            f"Cross-validation needs at least 2 of each kind, but {found}. Use PUClassifier, "
            "with a lam of your choice."
        )
    if min(n_pos, n_unl) < wanted:
        message = f"Using {min(n_pos, n_unl)} folds, not {wanted}, because {found}."
        warnings.warn(message, PusolveWarning, stacklevel=4)
    return min(wanted, n_pos, n_unl)


def _thinned(rows: Indices, labelled: NDArray[np.bool_], rng: np.random.Generator) -> Indices:
    """Keep a random part of the rows, never thinning the positives below the limit."""
    samples = rows[labelled[rows]], rows[~labelled[rows]]
    return np.sort(np.concatenate([rng.permutation(s)[:_MAX_TRAINING_ROWS] for s in samples]))


def default_lams(table: Table, *, own_units: bool) -> Array:
    """Return a descending grid, from a nearly constant model to a nearly unpenalised one."""
    variances = column_moments(table.X, table.weight)[1]
    total = variances.sum() or 1.0
    smallest = total / (10 * max(len(table.weight), 1000))
    if own_units:
        # A column in small units takes part only once λ is below its variance.
        smallest = min(
            smallest, 1e-2 * variances.min(initial=total, where=variances > 1e-20 * total)
        )
    # In half decades.
    top, bottom = round(2 * np.log10(total)), round(2 * np.log10(smallest))
    step = -(-(top - bottom + 1) // _MAX_LAMS)
    return 10.0 ** (np.arange(top, bottom - step, -step) / 2)


def explore_path(
    problem: Any, lams: Array, held_out_risk: Callable[[Solution], float], **options: Any
) -> list[Solution]:
    """Solve down ``lams``, and stop where the model has plainly begun to overfit.

    No true risk is negative. Once the training risk has been so twice and the held-out risk no
    longer falls, the rest of the path is useless, and it is also the slowest part.
    """
    solutions: list[Solution] = []
    risks, overfitted = [np.inf], 0
    for lam in lams:
        start = solutions[-1] if solutions and solutions[-1].status != "failed" else None
        solution = solve(problem.replace(lam=lam), start=start, **options)
        solutions.append(solution)
        risks.append(held_out_risk(solution))
        overfitted += solution.objective < lam / 2 * (solution.coef @ solution.coef)
        if overfitted >= 2 and risks[-1] >= risks[-2]:
            break
    return solutions
