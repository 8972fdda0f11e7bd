"""The terms and constraints that take a norm of several coefficients together."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import PerRow, Shape
from pusolve.moved import Stored
from pusolve.options import as_number
from pusolve.penalties import Groups, blocks
from pusolve.problems.regularisers import (
    Bounds,
    bounds,
    l1,
    load_matrix,
    names_of_columns,
    per_entry,
    show_matrix,
)
from pusolve.problems.terms import Notation, Term
from pusolve.rows.inputs import LARGEST, Names, as_numbers


class _OnRows(Stored):
    """A function of Mw − center, with M the identity if ``matrix`` is None.

    ``labels`` has each row's group: one number if they are all one, and None if each is its own.
    A ball leaves out the rows whose label is negative.
    """

    matrix: Any
    center: PerRow
    labels: Any

    def __getstate__(self) -> dict[str, Any]:
        return dict(vars(self))

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)

    def z(self, coef: Any) -> Any:
        return (coef if self.matrix is None else coef @ self.matrix.T) - self.center

    def target(self, notation: Notation) -> str:
        shifted = notation.pick(" − c", " - c") * bool(np.any(self.center))
        return ("w" if self.matrix is None else "Mw") + shifted


@dataclass(frozen=True, eq=False, repr=False)
class GroupNorm(_OnRows):
    """Σ weight·‖(Mw − center)_g‖₂ over the groups. ``weights`` repeats a group's in each row."""

    labels: Any
    weights: PerRow
    matrix: Any = None
    names: Names = None
    center: PerRow = 0.0

    def shape(self, groups: Groups) -> Shape:
        return blocks.Length(groups)

    def value(self, coef: Any) -> float:
        """Return the penalty. With a row of coefficients for each output, groups take them all."""
        squares = (np.atleast_2d(self.z(coef)) ** 2).sum(axis=0)
        groups = Groups.of(np.arange(len(squares)) if self.labels is None else self.labels)
        return float(np.sum(self.weights * np.sqrt(groups.sums(squares)) / groups.counts))

    def formula(self, notation: Notation) -> str:
        entry = f"({target})" if len(target := self.target(notation)) > 1 else target
        return notation.pick(f"Σ c_g·‖{entry}_g‖₂", rf"\sum_g c_g \|{entry}_g\|_2")

    def __repr__(self) -> str:
        shown = [] if self.labels is None else [f"<{self.labels.max() + 1:,} groups>"]
        return f"group_lasso({', '.join(shown + show_matrix(self.matrix))})"


@dataclass(frozen=True, eq=False, repr=False)
class Ball(_OnRows):
    """The constraint ‖Mw − center‖ ≤ radius, for the norm 1 or 2."""

    radius: float
    norm: int
    matrix: Any = None
    center: PerRow = 0.0
    names: Names = None
    labels: Any = 0

    def shape(self, groups: Groups) -> Shape:
        return blocks.Ball(groups, self.radius, self.norm)

    def violation(self, coef: Any) -> float:
        z = self.z(coef) * (self.labels >= 0)
        return float(np.linalg.norm(z, self.norm, axis=-1).max()) - self.radius

    def formula(self, notation: Notation) -> str:
        target, radius = self.target(notation), f"{self.radius:g}"
        text = f"‖{target}‖{'₁₂'[self.norm - 1]} ≤ {radius}"
        return notation.pick(text, rf"\|{target}\|_{self.norm} \le {radius}")

    def __repr__(self) -> str:
        shown = [f"{self.radius:g}", f"norm={self.norm}", *show_matrix(self.matrix)]
        return f"ball({', '.join(shown + ['center=...'] * bool(np.any(self.center)))})"


@dataclass(frozen=True, eq=False, repr=False)
class Cones(_OnRows):
    """For each group of the rows Mw − center, the first is at least the 2-norm of the others.

    Only programs that are read from cvxpy have it.
    """

    labels: Any
    matrix: Any
    center: PerRow = 0.0
    names: Names = None

    def shape(self, groups: Groups) -> Shape:
        return blocks.Cone(groups)

    def violation(self, coef: Any) -> float:
        groups, z = Groups.of(self.labels), self.z(coef)
        return float((groups.norms(z * ~groups.leads) - z)[groups.leads].max())

    def formula(self, notation: Notation) -> str:
        return self.target(notation) + notation.pick(" in cones", r" \in \mathcal{K}")

    def __repr__(self) -> str:
        return f"cones({', '.join(show_matrix(self.matrix))})"


Constraint = Bounds | Ball | Cones


def _read_groups(groups: Any, matrix: Any) -> tuple[list[Any], Any]:
    """Return the labels in sorted order, and each row's place among them."""
    is_whole = isinstance(groups, np.ndarray) and groups.dtype.kind in "iu"
    given = groups if is_whole else np.asarray(groups, dtype=object)
    doubtful = () if is_whole or given.ndim != 1 else given  # These are looked at one by one.
    each = "column" if matrix is None else f"of the matrix's {matrix.shape[0]:,} rows"
    fits = given.ndim == 1 and len(given) and (matrix is None or len(given) == matrix.shape[0])
    if not fits or any(np.ndim(label) or isinstance(label, set) for label in doubtful):
        raise InputError(
            f"groups of group_lasso() has shape {given.shape}, but needs one label for each "
            f"{each}, such as [0, 0, 1, 1, 1]. For overlap, give a matrix that repeats columns."
        )
    try:
        if any(label is None or label != label for label in doubtful):
            raise TypeError
        labels, places = np.unique(given, return_inverse=True)
    except TypeError:
        raise InputError(
            "groups of group_lasso() holds a missing label, or both numbers and text. Give every "
            "column a label of one kind; a weight of 0 leaves a group free."
        ) from None
    return labels.tolist(), places


def group_lasso(groups: Any = None, weights: Any = None, *, matrix: Any = None) -> Term:
    """Return the penalty Σ weights_g·‖(Mw)_g‖₂, which sets whole groups to zero.

    With several outputs, a group holds its columns' coefficients in all of them.

    Parameters
    ----------
    groups : array of labels, optional
        One for each coefficient, or for each row of ``matrix``. By default each is its own group.
    weights : number, array or mapping, optional
        One for each group, in the sorted order of the labels or by label. The default is the root
        of the group's size, and a weight of 0 leaves a group free.
    matrix : matrix of shape (m, d), optional
        M, dense or sparse. Rows that pick the same column make groups overlap.
    """
    M, names = load_matrix(matrix, "group_lasso()")
    if groups is None:
        ((_, norm),) = l1(1 if weights is None else weights, matrix=matrix).multiples
        return Term.of(GroupNorm(None, norm.weights, M, norm.names))
    labels, places = _read_groups(groups, M)
    if hasattr(weights, "keys"):
        if missing := [label for label in labels if label not in weights]:
            raise InputError(f"weights of group_lasso() has none for the group {missing[0]!r}.")
        weights = [weights[label] for label in labels]
    if weights is None:
        weights = np.sqrt(np.bincount(places))
    values = as_numbers(weights, "weights of group_lasso()").astype(np.float64)
    if values.shape not in ((), (len(labels),)) or not np.all((values >= 0) & (values < math.inf)):
        raise InputError(
            f"weights of group_lasso() must be one number, or one for each of the {len(labels):,} "
            f"groups, finite and not negative, got {weights!r:.60}. 0 leaves a group free."
        )
    names = names_of_columns(matrix, names, {"groups of group_lasso()": groups})
    return Term.of(GroupNorm(places, values[places] if values.ndim else float(values), M, names))


def ball(radius: float, norm: float = 2, *, matrix: Any = None, center: Any = 0) -> Bounds | Ball:
    """Return the constraint ‖Mw − center‖ ≤ radius.

    Parameters
    ----------
    radius : float
    norm : 1, 2 or inf
    matrix : matrix of shape (m, d), optional
        M, dense or sparse. The default is the identity.
    center : number or array
        One for each coefficient, or for each row of ``matrix``.
    """
    radius = as_number(radius, "radius")
    if not radius >= 0:
        raise InputError(f"The radius of ball() must be zero or more, got {radius:g}.")
    if norm not in (1, 2, math.inf, "inf"):
        raise InputError(f"The norm of ball() must be 1, 2 or inf, got {norm!r}.")
    M, names = load_matrix(matrix, "ball()")
    middle = per_entry(center, "center of ball()", M)
    if not np.all(np.abs(middle) <= LARGEST):
        raise InputError(f"The center of ball() must be finite, and below {LARGEST:g} in size.")
    names = names_of_columns(matrix, names, {"center of ball()": center})
    if norm not in (1, 2) or not 0 < radius <= LARGEST:  # Then it is a box.
        return replace(bounds(middle - radius, middle + radius, matrix=M), names=names)
    return Ball(radius, int(norm), M, middle, names)
