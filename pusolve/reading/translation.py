"""A model as a ``Problem``, and that problem's solution in the model's terms."""

from fractions import Fraction

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.problems import MeanScore, Norm, Term
from pusolve.public import Problem
from pusolve.reading.affine import Values
from pusolve.reading.assemble import non_negative_risk, one_risk
from pusolve.reading.cones import straighten
from pusolve.reading.constraints import Constraints
from pusolve.reading.curves import Curves
from pusolve.reading.layout import Layout
from pusolve.reading.model import Model, UnreadableError
from pusolve.reading.sizes import least_change
from pusolve.reading.slopes import SolvedSlopes
from pusolve.reading.sums import shorten_sums
from pusolve.reading.terms import Terms
from pusolve.solvers.solution import Solution


class Translation:
    """The ``problem`` of a model that has no smooth limits. The model is rewritten on the way.

    It ``may_be_flat`` if it split a kink, and neither its rows nor a square hold every unknown,
    or if a linear term may cancel the mean of its data's scores, as in max(z) − mean(z).
    """

    problem: Problem
    may_be_flat = False

    def __init__(self, model: Model) -> None:
        straighten(model)
        self.model, self._curves = model, Curves(model)
        shorten_sums(model, self._curves.curves)
        curves = [curve for curve in self._curves.curves if not model.root or curve.branch == 0]
        self.layout = layout = Layout(model, curves)
        self._constraints = Constraints(model.conditions, layout)
        self._slopes, self._floor = SolvedSlopes(), 0
        rest = self._constraints.bounds, layout.intercept is not None
        if model.fork is None:
            try:
                terms = Terms(curves, layout, self._slopes)
                for multiplier, mean in [*terms.risk.select(MeanScore)] if model.ease else ():
                    terms.risk -= Fraction(model.ease) * multiplier * Term.of(mean)
                self.problem = one_risk(terms, lambda: least_change(model, curves), *rest)
            except InputError:  # By the convexity rule.
                for each in model.summands:
                    if not each.is_linear and each.weight.min() < 0:
                        why = "it is subtracted, which is convex only as in the PU risk"
                        raise UnreadableError(each.source, why) from None
                raise
            is_held = any(norm.q > 1 for _, norm in terms.penalty.select(Norm))
            self.may_be_flat = terms.is_split and terms.n_rows < layout.n_features and not is_held
            means = [mean.rows.X for _, mean in terms.risk.select(MeanScore)]
            counts = [len(X) for X in means if isinstance(X, np.ndarray)]
            self.may_be_flat |= 1 in counts and max(counts) >= max(terms.n_rows, 2)
            return
        if (found := non_negative_risk(curves, layout, self._slopes, *rest)) is None:
            why = "the larger of two sums is read only as the non-negative PU risk with a penalty"
            raise UnreadableError(model.fork, why)
        self.problem, self._floor = found

    def values(self, solution: Solution) -> dict[int, Array]:
        """Return the entries of each of the model's variables at a solution."""
        values = self.layout.unpack(solution.coef, solution.intercept)
        for undo in reversed(self.model.undo_values):
            undo(values)
        return values

    def set_duals(self, solution: Solution, values: Values, factor: float = 1.0) -> None:
        """Give the conditions their duals. ``factor`` is the typed objective's slope in ours."""
        if solution.dual is None:
            return
        self._slopes.load(self.problem, solution)
        mixture, floor = self._slopes.risk_shares, self._floor
        self._curves.shares = {None: 1.0, floor: factor * mixture[0], 1 - floor: mixture[-1]}
        skipped = len(solution.multipliers) - len(self.problem.constraints)
        self._constraints.set_duals([factor * each for each in solution.multipliers[skipped:]])
        for undo in reversed(self.model.undo_duals):
            undo(values)
