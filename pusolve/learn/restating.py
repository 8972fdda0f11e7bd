"""Restate a user's terms for encoded and scaled columns, and an answer for the columns as given."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.losses import Array
from pusolve.problems import Bounds, Term, bounds
from pusolve.problems.norms import GroupNorm
from pusolve.rows.columns import scaled
from pusolve.rows.load import check_entries
from pusolve.solvers import Path, Solution
from pusolve.tables.columns import Category
from pusolve.tables.frames import FrameEncoder


def _per_feature(atom: Any, encoder: FrameEncoder) -> Any:
    """Give each feature the value that a vector has for the column that it came from."""
    columns, features = tuple(encoder.feature_names_in_), tuple(encoder.get_feature_names_out())
    if getattr(atom, "matrix", 0) is not None or features in (atom.names, columns):
        return atom
    vectors = {name: x for name, x in vars(atom).items() if isinstance(x, np.ndarray)}
    by_position = atom.names is None and len(columns) == len(features)
    if (by_position and vectors) or any(len(x) != len(columns) for x in vectors.values()):
        return atom
    check_entries(repr(atom), atom.names, "X", columns)
    source = np.array([columns.index(name) for name in encoder.groups_])
    changes = {name: x[source] for name, x in vectors.items()}
    if isinstance(atom, GroupNorm):  # A column's features stay together, and count in its size.
        own = np.arange(len(columns)) if atom.labels is None else atom.labels
        changes["labels"] = labels = own[source]
        if np.all(atom.weights == np.sqrt(np.bincount(own))[own]):
            changes["weights"] = np.sqrt(np.bincount(labels))[labels]
    return replace(atom, names=None, **changes)


def for_features(terms: dict[str, Any], encoder: FrameEncoder | None) -> dict[str, Any]:
    """Return a ``penalty`` and ``constraints`` that may go by a raw frame's columns."""
    if encoder is None or not terms:
        return terms
    penalty, constraints = terms["penalty"], terms["constraints"]
    if isinstance(penalty, Term):
        multiples = tuple((m, _per_feature(atom, encoder)) for m, atom in penalty.multiples)
        penalty = Term(multiples, penalty.constant)
    if constraints is not None:
        listed = constraints if np.iterable(constraints) else [constraints]
        constraints = [_per_feature(each, encoder) for each in listed]
    return {"penalty": penalty, "constraints": constraints}


def reference_levels(encoder: FrameEncoder | None, has_intercept: bool) -> list[Bounds]:
    """Hold each category's first level at zero, since the levels add up to the intercept."""
    columns = encoder.encoder_.columns if encoder else ()
    starts = np.cumsum([0, *(len(column.feature_names) for column in columns)])
    held = [j for j, column in zip(starts, columns, strict=False) if isinstance(column, Category)]
    reach = np.full(starts[-1], np.inf)
    reach[held if has_intercept else held[1:]] = 0
    return [] if reach.all() else [bounds(-reach, reach)]


def in_scaled_units(constraint: Any, scale: Array) -> Any:
    """Return the same constraint, on the coefficients of the columns over ``scale``."""
    if np.all(scale == 1):
        return constraint
    if constraint.matrix is not None:
        return replace(constraint, matrix=scaled(constraint.matrix, 0 * scale, scale))
    if isinstance(constraint, Bounds):
        return replace(constraint, lower=constraint.lower * scale, upper=constraint.upper * scale)
    return replace(constraint, matrix=sparse.diags_array(1 / scale, format="csr"))


def _unscaled(coef: Array, scale: Array, constraints: tuple[Any, ...]) -> Array:
    found = coef / scale
    for each in constraints:
        if isinstance(each, Bounds) and each.matrix is None:
            for end in (each.lower, each.upper):  # The division may round a bound off.
                found = np.where(coef == end * scale, end, found)
            found = found.clip(each.lower, each.upper)
    return found


def in_own_units(solution: Solution, scale: Array, constraints: tuple[Any, ...]) -> Solution:
    """Undo the scaling of the columns. ``constraints`` are those that the user gave."""
    multipliers = list(solution.multipliers)
    for place, each in enumerate(constraints, len(multipliers) - len(constraints)):
        if place >= 0 and isinstance(each, Bounds) and each.matrix is None:
            multipliers[place] = multipliers[place] * scale
    coef = _unscaled(solution.coef, scale, constraints)
    ray = solution.ray and (solution.ray[0] / scale, solution.ray[1])
    return replace(solution, coef=coef, multipliers=tuple(multipliers), ray=ray)


def path_in_own_units(path: Path, scale: Array, constraints: tuple[Any, ...]) -> Path:
    """Do so for a path, which then keeps none of the data alive."""
    kept = path.without_duals()
    columns = {name: getattr(kept, name) for name in Path.COLUMNS}
    columns["coefs"] = _unscaled(kept.coefs, scale, constraints)
    return Path(kept.lams, lambda k: in_own_units(kept[k], scale, constraints), **columns)
