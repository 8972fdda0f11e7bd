"""A problem with several outputs: as one problem for each, or as one in a long vector.

That vector holds each output's coefficients in turn, and then the intercepts. A multinomial loss
does not change when all its intercepts do, so its last is left out as zero.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.errors import InputError
from pusolve.linalg.doubled import sum_pairs, two_product
from pusolve.losses import Array
from pusolve.problems.baseline import usual_loss
from pusolve.problems.norms import Ball, Cones, GroupNorm
from pusolve.problems.regularisers import Bounds, Norm
from pusolve.problems.risks import MeanLoss, MeanScore
from pusolve.problems.several import OutputLoss
from pusolve.problems.statement import Statement
from pusolve.problems.terms import Term
from pusolve.rows import MemoryRows
from pusolve.rows.base import is_far
from pusolve.rows.inputs import as_numbers
from pusolve.rows.matrices import standardised


def _mapped(term: Term, change: Any) -> Term:
    found = (
        (factor * times, new) for factor, atom in term.multiples for times, new in change(atom)
    )
    return Term(tuple(found), term.constant)


@dataclass(frozen=True, eq=False)
class Layout:
    """Where the K × d coefficients and the intercepts of a statement lie in the long vector.

    With a ``centre``, its intercepts are the scores of that point, which is taken from every row.
    """

    statement: Statement
    fit_intercept: bool
    centre: Array | None = None

    def centred(self) -> "Layout":
        """Return the layout that centres a softmax's far columns, which subtract exactly."""
        atoms = list(self.statement.atoms(MeanLoss | MeanScore))
        is_softmax = all(isinstance(each, OutputLoss) and each.classes for each in atoms)
        if not (self.fit_intercept and is_softmax and all(a.rows.in_memory for a in atoms)):
            return self
        low = np.min([each.rows.summary().low for each in atoms], axis=0)
        far = is_far(low, np.max([each.rows.summary().high for each in atoms], axis=0))
        return replace(self, centre=low * far) if far.any() else self

    def _scored(self, W: Array, b: Array, side: float) -> Array:
        """Return b plus or minus the centre's scores, less the last of the results."""
        if self.centre is None:
            return b
        terms = two_product(np.append(side * self.centre, 1.0), np.append(W, b[..., None], -1))
        sums = sum_pairs(terms, partial(np.sum, axis=-1), lambda each: each[..., None])
        return (sums.high - sums.high[..., -1:]) + (sums.low - sums.low[..., -1:])

    @property
    def shape(self) -> tuple[int, int]:
        return self.statement.n_outputs or 1, self.statement.n_features

    @property
    def n_intercepts(self) -> int:
        floating = all(atom.classes for atom in self.statement.atoms(OutputLoss))
        return (self.shape[0] - floating) * self.fit_intercept

    @property
    def is_separable(self) -> bool:
        """Whether nothing ties the outputs together."""
        tied = (atom.classes for atom in self.statement.atoms(OutputLoss))
        return not (any(tied) or any(self.statement.atoms(GroupNorm)))

    def pack(self, coef: Any, intercept: Any) -> Array:
        """Validate a user's model, and return it as the long vector."""
        W, b = as_numbers(coef, "coef"), as_numbers(intercept, "intercept")
        if W.shape != self.shape or b.shape not in ((), self.shape[:1]):
            raise InputError(
                f"coef has the shape {W.shape} and intercept {b.shape}, but this problem needs "
                f"{self.shape} and {self.shape[:1]}: a row and an intercept for each output."
            )
        if b.any() and not self.fit_intercept:
            raise InputError("intercept is not zero, but this problem has fit_intercept=False.")
        b = self._scored(W, b + np.zeros(len(W)), 1.0)
        return np.append(W, (b - b[-1] * (self.n_intercepts < len(W)))[: self.n_intercepts])

    def unpack(self, flat: Array) -> tuple[Array, Array]:
        """Return the coefficients and the intercepts of a long vector, or of each of many."""
        (K, d), lead = self.shape, flat.shape[:-1]
        b = np.zeros((*lead, K))
        b[..., : self.n_intercepts] = flat[..., K * d :]
        b = self._scored(W := flat[..., : K * d].reshape(*lead, K, d), b, -1.0)
        return W, b - b.mean(axis=-1, keepdims=True) * (self.n_intercepts < K)

    def slopes(self, gradient: Array) -> tuple[Array, Array]:
        """Return the gradient in the user's model, given that in the long vector."""
        (K, d), b = self.shape, np.zeros(self.shape[0])
        b[: self.n_intercepts] = gradient[K * d :]
        b[self.n_intercepts :] = -b.sum()
        return gradient[: K * d].reshape(K, d), b

    def _long(self, atom: Any, values: Any, rest: float) -> Any:
        """Repeat for each output a value per row of an atom. The intercepts' rows get ``rest``."""
        K, d = self.shape
        if atom.matrix is not None:
            return np.tile(values + np.zeros(atom.matrix.shape[0], np.intp), K)
        return np.append(np.tile(values + np.zeros(d, np.intp), K), [rest] * self.n_intercepts)

    def _flat_atom(self, atom: Any) -> Iterator[tuple[int, Any]]:
        K, d = self.shape
        if isinstance(atom, OutputLoss):
            grid = np.arange(K * (d + 1)).reshape(K, -1)
            kept = np.append(grid[:, :-1], grid[: self.n_intercepts, -1])
            size = atom.outputs.per_observation
            if self.centre is not None:
                block = atom.rows.whole()
                block = replace(block, X=standardised(block.X, self.centre, 1.0))
                atom = replace(atom, rows=MemoryRows.of(block))
            yield size, atom.flat(kept, self._usual(atom) / size)
            return
        changes: dict[str, Any] = {"names": None}
        if (M := atom.matrix) is not None:
            blocks = sparse.kron(sparse.eye_array(K), sparse.csr_array(M), "csr")
            changes["matrix"] = sparse.csr_array(blocks)
            changes["matrix"].resize(K * M.shape[0], K * d + self.n_intercepts)
        for name, rest in ("weights", 0.0), ("lower", -np.inf), ("upper", np.inf), ("center", 0.0):
            if hasattr(atom, name):
                changes[name] = self._long(atom, getattr(atom, name), rest)
        if isinstance(atom, Norm | Bounds):
            yield 1, replace(atom, **changes)
            return
        rows = np.arange(d if M is None else M.shape[0])
        labels = self._long(atom, rows if atom.labels is None else atom.labels, -1).astype(np.intp)
        owners = np.arange(len(labels)) // len(rows)
        if isinstance(atom, Ball):
            each = (np.where(owners == k, 0, -1) for k in range(K))
            yield from ((1, replace(atom, labels=own, **changes)) for own in each)
        else:
            labels += owners * len(rows) * isinstance(atom, Cones)
            yield 1, replace(atom, labels=labels, **changes)

    def _usual(self, atom: OutputLoss) -> float:
        """Return the loss of a model that has learned nothing."""
        if atom.classes:
            shares = (
                atom.shares() if self.fit_intercept else np.full(self.shape[0], 1 / self.shape[0])
            )
            return float(-shares @ np.log(np.where(shares > 0, shares, 1.0))) or 1.0
        if atom.loss.is_margin and not atom.loss.shape.curvature:  # type: ignore[union-attr]
            return self.shape[0] * float(atom.loss(0.0))
        return sum(usual_loss(atom.single(k), self.fit_intercept) for k in range(self.shape[0]))

    def flat_term(self, term: Term) -> Term:
        return _mapped(term, self._flat_atom)

    def flat(self) -> Statement:
        """Return the statement in the long vector."""
        whole = self.statement
        risks = tuple(map(self.flat_term, whole.risks))
        limits = tuple(new for each in whole.constraints for _, new in self._flat_atom(each))
        size = int(np.prod(self.shape)) + self.n_intercepts
        penalty = self.flat_term(whole.penalty)
        return Statement(risks, penalty, limits, size, None, 0.0, whole.added)

    def single(self, k: int) -> Statement:
        """Return the statement of one separable output. The first has the constants."""

        def own(term: Term) -> Term:
            found = _mapped(term, lambda a: [(1, a.single(k) if isinstance(a, OutputLoss) else a)])
            return Term(found.multiples, found.constant * (not k))

        whole = self.statement
        risks, added = tuple(map(own, whole.risks)), whole.added * Fraction(not k)
        return Statement.of(risks, own(whole.penalty), whole.constraints, added=added)
