"""A problem's objective as a sum of named terms, and terms that it could be mistaken to have."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from pusolve.form import POINTWISE
from pusolve.losses import LOSSES, Array
from pusolve.problems import ClassificationProblem, Problem, PUProblem, RidgeProblem
from pusolve.problems.base import MarginProblem
from pusolve.problems.samples import TwoSampleProblem
from pusolve.rows import Block, Rows


@dataclass(frozen=True)
class Term:
    """One term at some models: a row for each, holding the value and then the gradient in (w, b).

    ``size`` is what rounding errors in those numbers are proportional to, and ``expected`` is the
    term's factor in our objective: 1, or 0 for a term that does not belong there.
    """

    name: str
    values: Array
    size: Array
    expected: float = 1.0


def _slope(loss: str, margins: Array) -> Array:
    if loss == "ramp":
        return np.where(np.abs(margins) < 1, -0.5, 0.0)
    return POINTWISE[loss].slope(margins, 1.0)


def _sums(loss: str | None, sign: float, thetas: Array, rtol: float, block: Block) -> Array:
    """Sum ℓ(sign·y·f) and its gradient, or without a loss the squared error, and their sizes."""

    def at(f: Array) -> tuple[Array, Array]:
        if loss is None:
            return (f - block.y) ** 2, 2 * (f - block.y)
        side = sign * block.y
        return LOSSES[loss](side * f), side * _slope(loss, side * f)

    absolute, out = Block(abs(block.X), block.weight, block.y), []
    for theta in thetas:
        f = block.scores(theta)
        value, slope = at(f)
        # The scores have their own rounding error, which can even carry a row across a kink.
        blur = rtol / 10 * absolute.scores(np.abs(theta))
        (low, low_slope), (high, high_slope) = at(f - blur), at(f + blur)
        value_size = value + np.abs(high - low) / rtol
        slope_size = np.abs(slope) + np.abs(high_slope - low_slope) / rtol
        out.append(
            [
                np.append(block.total(value), block.moment(slope)),
                np.append(block.total(value_size), absolute.moment(slope_size)),
            ]
        )
    return np.array(out)


def terms_of(problem: Problem, thetas: Array, rtol: float, loss: str | None) -> list[Term]:
    """Return the terms at each row of ``thetas``, with ``loss`` in place of the problem's own."""

    def mean(name: str, factor: float, rows: Rows, sign: float = 1.0) -> Term:
        sums = rows.reduce(partial(_sums, loss, sign, thetas, rtol)) / rows.summary().total_weight
        return Term(name, factor * sums[:, 0], abs(factor) * sums[:, 1])

    def exact(name: str, value: Array, gradient: Array, expected: float) -> Term:
        values = np.column_stack([value, gradient])
        return Term(name, values, np.abs(values), expected)

    def risk() -> Iterator[Term]:
        if isinstance(problem, RidgeProblem):
            yield mean("the squared error (1/2n)‖y − f‖²", 0.5, problem._rows)
        elif isinstance(problem, ClassificationProblem):
            yield mean("the loss mean ℓ(y·f)", problem.loss_scale, problem._rows)
        elif isinstance(problem, TwoSampleProblem):
            scale, weight = problem.loss_scale, problem.loss_scale * problem.prior
            unlabeled = mean("the unlabeled term mean_U ℓ(−f)", scale, problem._rows)
            correction = mean("the correction −π·mean_P ℓ(−f)", -weight, problem._positives, -1)
            if isinstance(problem, PUProblem):
                yield mean("the positive term π·mean_P ℓ(f)", weight, problem._positives)
                yield from (correction, unlabeled)
                yield _floor(unlabeled, correction, problem.nonnegative, rtol)
            else:
                yield mean("the positive term 2π·mean_P ℓ(f)", 2 * weight, problem._positives)
                yield unlabeled
                yield Term(correction.name, correction.values, correction.size, 0.0)
                yield exact("the constant −π", np.full(len(thetas), -weight), 0 * thetas, 1.0)

    lam = problem._PENALTY * problem.lam
    w, b = thetas.copy(), 0 * thetas
    w[:, -1], b[:, -1] = 0, thetas[:, -1]
    half = "(λ/2)" if isinstance(problem, MarginProblem) else "λ"
    return [
        *risk(),
        exact(f"the penalty {half}‖w‖²", lam / 2 * (w**2).sum(axis=1), lam * w, float(lam > 0)),
        exact(f"the intercept's penalty {half}b²", lam / 2 * b[:, -1] ** 2, lam * b, 0.0),
        exact("the constant 1", np.ones(len(thetas)), 0 * thetas, 0.0),
    ]


def _floor(unlabeled: Term, correction: Term, expected: bool, rtol: float) -> Term:
    """Return what the non-negative risk adds to the unbiased one."""
    negative, size = unlabeled.values + correction.values, unlabeled.size + correction.size
    # Within rounding of the floor, either side's gradient is right.
    on_edge = np.abs(negative[:, :1]) <= rtol * size[:, :1]
    values = -negative * (negative[:, :1] < 0)
    blur = np.abs(negative) * on_edge / rtol
    name = "the non-negative floor max(0, π·mean_P ℓ(−f) − mean_U ℓ(−f))"
    return Term(name, values, np.abs(values) + blur, float(expected))
