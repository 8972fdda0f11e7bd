"""Put the terms and the constraints together as a ``Problem``."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.problems import Constraint, MeanLoss, MeanScore, Term
from pusolve.problems.baseline import Baseline
from pusolve.problems.convexity import merged
from pusolve.problems.statement import Statement
from pusolve.programs.units import shares
from pusolve.public import Problem, PUProblem
from pusolve.reading.affine import ROUNDING, close
from pusolve.reading.curves import Curve
from pusolve.reading.layout import Layout
from pusolve.reading.terms import Slopes, Terms

_FEW = 10


class ReadProblem(Problem):
    """A problem whose baseline was worked out from a program."""

    BASELINE = Baseline.USUAL

    def _state(self) -> Statement:
        return replace(super()._state(), is_computed=True)


class CostlessProblem(ReadProblem):
    """One whose model zero costs nothing, or next to it, so that its baseline sets no units."""

    BASELINE = Baseline.AT_ZERO


def _split(penalty: Term) -> dict[str, Any]:
    """Return λ and a penalty whose first norm has the multiplier 1, and whose product is exact."""
    if not penalty.multiples:
        return {"lam": 0.0}
    lam = abs(float(penalty.multiples[0][0]))
    return {"lam": lam, "penalty": penalty * (1 / Fraction(lam))}


def one_risk(
    terms: Terms, change: Callable[[], float], constraints: list[Constraint], fit_intercept: bool
) -> Problem:
    """Return the problem with these parts. ``change`` gives a baseline if theirs is zero."""
    baseline, others = terms.baseline, (*constraints, *(a for _, a in terms.penalty.multiples))
    n_others = sum(each.matrix.shape[0] for each in others if each.matrix is not None)
    # A loss of a row or two only anchors the program, and says nothing of its units.
    is_slight = baseline is not None and terms.n_rows < min(_FEW, n_others / _FEW)
    kind = CostlessProblem if baseline == 0 or is_slight else ReadProblem
    baseline = change() if baseline == 0 else baseline
    rest: dict[str, Any] = {"constraints": constraints, **_split(terms.penalty)}
    return kind(terms.risk, fit_intercept=fit_intercept, baseline=baseline, **rest)


def non_negative_risk(
    curves: list[Curve],
    layout: Layout,
    slopes: Slopes,
    constraints: list[Constraint],
    fit_intercept: bool,
) -> tuple[PUProblem, int] | None:
    """Return the problem whose risk is the larger of two, and which is its floor, if it is PU's."""
    try:
        branches = [
            Terms([c for c in curves if c.branch in (None, k)], layout, slopes) for k in (0, 1)
        ]
        risks = [merged(terms.risk, "risk") for terms in branches]
        penalties = [merged(terms.penalty, "penalty") for terms in branches]
        if not penalties[0].multiples or merged(penalties[0] - penalties[1], "penalty").multiples:
            return None
    except InputError:
        return None
    for floor in (0, 1):
        losses = [list(risk.select(MeanLoss)) for risk in (risks[floor], risks[1 - floor])]
        if [len(each) for each in losses] != [1, 1]:
            return None
        ((on_p, positive),), ((on_u, unlabeled),) = losses
        labels = np.all(positive.rows.y == 1) and np.all(unlabeled.rows.y == -1)
        plain = not (np.any(positive.rows.offset) or np.any(unlabeled.rows.offset))
        loss = positive.loss
        if not (
            labels and plain and loss == unlabeled.loss and loss.linear_composite and on_p < on_u
        ):
            continue
        parts = _split(penalties[0])
        parts["penalty"] += risks[floor].constant / Fraction(parts["lam"])
        weights = [a.rows.weight if np.ndim(a.rows.weight) else None for a in (positive, unlabeled)]
        problem = PUProblem(
            positive.rows.X,
            unlabeled.rows.X,
            prior=float(on_p / on_u),
            loss=loss,
            loss_scale=float(on_u),
            fit_intercept=fit_intercept,
            pos_weight=weights[0],
            unl_weight=weights[1],
            nonnegative=True,
            constraints=constraints,
            **parts,
        )
        stated = zip(problem.statement.risks, (risks[floor], risks[1 - floor]), strict=True)
        constants = [float(risk.constant) for risk in risks]
        if close(constants[0], constants[1], float(on_u)) and all(
            is_level(a - b, fit_intercept) for a, b in stated
        ):
            return problem, floor
    return None


def is_level(risk: Term, fit_intercept: bool, ray: Array | None = None) -> bool:
    """Whether the linear part is constant up to the rounding of its means, or is so along a ray."""
    slope, size = np.zeros((2, 1))
    for multiplier, atom in risk.select(MeanScore):
        X, weight = atom.rows.X, float(multiplier) * shares(atom.rows)
        slope = slope + np.append(X.T @ weight, weight.sum() * fit_intercept)
        size = size + len(weight) * np.append(abs(X).T @ abs(weight), abs(weight).sum())
    if ray is not None:  # A term of one row may be a sum too.
        return bool(abs(np.sum(slope * ray)) <= 4 * ROUNDING * np.sum(size * np.abs(ray)))
    return bool(np.all(np.abs(slope) <= ROUNDING * size))
