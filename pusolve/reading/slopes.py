"""Read the slopes at kinks off a solution, whose dual follows the merged terms."""

from functools import cached_property
from typing import Any

import numpy as np

from pusolve.losses import Argument, Array
from pusolve.problems import GroupNorm, MeanLoss, Norm, Problem
from pusolve.programs.units import shares

_OFF_KINK = 1e-4  # A margin that is this far from a kink has the slope of its own side.
_ZERO = 1e-7  # A group this far below the largest coefficient is at its kink.


class SolvedSlopes:
    """How far each slope is along the way from its least value to its largest, once ``load``ed."""

    def load(self, problem: Problem, solution: Any) -> None:
        self._problem, self._solution, statement = problem, solution, problem.statement
        self._atoms = list(statement.atoms(MeanLoss))
        ends = np.cumsum([atom.rows.n_rows for atom in self._atoms], dtype=int)
        self._duals = np.split(solution.dual / statement.dual_scale, ends)[:-1]

    @cached_property
    def risk_shares(self) -> list[float]:
        """The share of each risk in the mixture that the solution minimises."""
        if len(self._problem.statement.risks) == 1:
            return [1.0]
        # The floor's dual is 1 − t times its slopes, and the other's t times. Solve that for t.
        slopes, duals = [], []
        for atom, dual in zip(self._atoms, self._duals, strict=True):
            shape, y = atom.loss.shape, atom.rows.y
            f = self._solution.decision_function(atom.rows.X)
            z, sign = (-y * f, -y) if atom.loss.argument is Argument.MARGIN else (f - y, 1.0)
            clear = shape.distance(z) > _OFF_KINK if shape.is_polyhedral else True
            slopes.append(
                sign * (shape.slope(z) + atom.loss.tilt) * clear * (shares(atom.rows) > 0)
            )
            duals.append(dual)
        evidence = (slopes[0] - duals[0]) @ slopes[0] + duals[1] @ slopes[1]
        t = float(np.clip(evidence / (sum(s @ s for s in slopes) or 1.0), 0, 1))
        return [1 - t, t]

    def of_loss(self, atom: MeanLoss) -> Array:
        """Return the answer for a loss that was typed, perhaps with the opposite labels."""
        loss, rows = atom.loss, atom.rows
        assert loss.shape is not None
        for sign in (1, -1):
            for number, kept in enumerate(self._atoms):
                alike = kept.loss == loss and np.shape(kept.rows.y) == np.shape(rows.y)
                if alike and np.all(kept.rows.y == sign * rows.y) and kept.rows.matches(rows):
                    share = self.risk_shares[min(number, len(self.risk_shares) - 1)] or 1.0
                    slope = self._duals[number] / share
                    # With a linear composite, the two labels' slopes differ by a constant.
                    ends = np.array([loss.shape.low, loss.shape.high]) + loss.tilt
                    if loss.argument is Argument.MARGIN:
                        ends = np.multiply.outer(ends, -kept.rows.y * np.ones(rows.n_rows))
                    return (slope - ends.min(axis=0)) / np.ptp(ends, axis=0)
        return np.full(rows.n_rows, 0.5)  # It cancelled.

    def of_norm(self, norm: Norm) -> Array:
        """Return the answer for each row of an ℓ₁ norm."""
        return (1 + (self._of_plain[0] if norm.matrix is None else self._of_rows(norm))) / 2

    def of_groups(self, norm: GroupNorm) -> Array:
        """Return the slope of each group's 2-norm in each of its rows."""
        return self._of_plain[1] if norm.matrix is None else self._of_rows(norm)

    def _of_rows(self, norm: Norm | GroupNorm) -> Array:
        problem, solution = self._problem, self._solution
        for multiplier, kept in problem.statement.penalty.multiples:
            if kept.matrix is norm.matrix:
                mu = solution.multipliers[problem.statement.multiplied.index(kept)]
                return _share(mu, problem.lam * float(multiplier) * kept.weights)
        return np.zeros(norm.matrix.shape[0])

    @cached_property
    def _of_plain(self) -> tuple[Array, Array]:
        """At zeros, the ℓ₁ term and then the groups balance the rest of the gradient."""
        problem, solution, statement = self._problem, self._solution, self._problem.statement
        coef, duals = solution.coef, iter(self._duals)
        gradient, lasso, groups, pull = np.zeros((4, problem.n_features))
        for term, share in zip(statement.risks, self.risk_shares, strict=True):
            for multiplier, atom in term.multiples:
                is_loss = isinstance(atom, MeanLoss)
                slope = next(duals) if is_loss else share * (atom.rows.y if atom.labelled else 1.0)
                gradient += float(multiplier) * (atom.rows.X.T @ (shares(atom.rows) * slope))
        for each, mu in zip(statement.multiplied, solution.multipliers, strict=True):
            gradient += mu if each.matrix is None else each.matrix.T @ mu
        for multiplier, norm in statement.penalty.multiples:
            weights = problem.lam * float(multiplier) * norm.weights
            if norm.matrix is not None:
                continue
            if isinstance(norm, GroupNorm):
                lengths = np.sqrt(np.bincount(norm.labels, coef**2))[norm.labels]
                groups, pull = (
                    weights,
                    weights * _share(coef, lengths * (lengths > _ZERO * abs(coef).max())),
                )
            elif norm.q == 1:
                lasso += weights
            else:
                gradient += weights * np.sign(coef) * np.abs(coef) ** (norm.q - 1)
        taken = np.clip(-gradient - pull, -lasso, lasso)
        return _share(taken, lasso), _share(-gradient - taken, groups)


def _share(slope: Array, limit: Any) -> Array:
    return np.divide(slope, limit, out=np.zeros(len(slope)), where=limit != 0)
