"""A form's sums in doubled precision, from the rows and weights as they were given."""

from collections.abc import Callable
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import Any

import numpy as np

from pusolve.form.form import Form
from pusolve.form.parts import Label, Mean, Source
from pusolve.linalg.doubled import Pair, sum_pairs, two_product
from pusolve.linalg.rounding import UNIT
from pusolve.losses import Array, PerRow
from pusolve.rows import Block, Reading
from pusolve.rows.precise import precise_combination, precise_scores

_VISIBLE = 1e-13  # Rounding in the scores that is below this share of their size is not undone.


def precise_z(block: Block, theta: Array) -> Pair:
    """Return each row's z."""
    scores = precise_scores(block, theta) + Pair(block.offset)
    return Pair(block.signed(scores.high), block.signed(scores.low))


def weighted(block: Block, values: PerRow) -> Pair:
    """Return weightᵢ·valueᵢ."""
    weight = np.broadcast_to(block.weight, len(block))
    return two_product(weight, np.where(weight, values, 0.0))


def precise_pass(
    source: Source, multiplier: Fraction, visit: Callable[[Block], Any]
) -> tuple[Pair, Any]:
    """Sum ``visit`` over rows with their given weights. Return first what turns those into ω."""
    rows = source.given.view(replace(source.reading, factor=1.0), source.meter)
    total, found = rows.reduce(partial(_with_total, visit), gram=True)
    if source.reading.summand:  # Its weights hold the labels, and the mean's total does not.
        total = source.given.view(Reading(), source.meter).reduce(partial(_with_total, len))[0]
    return Pair.of(multiplier / total.exact() if source.is_data else multiplier), found


def _with_total(visit: Callable[[Block], Any], block: Block) -> tuple[Pair, Any]:
    return sum_pairs(weighted(block, 1.0)), visit(block)


def _mean_sums(labelled: bool, block: Block) -> tuple[Pair, Pair]:
    shares = weighted(block, block.y if labelled else 1.0)
    return precise_combination(block, shares), sum_pairs(shares * Pair(block.offset))


def _precise_mean(multiplier: Fraction, mean: Mean) -> tuple[Pair, Pair]:
    factor, (moment, shift) = precise_pass(
        mean.source, multiplier, partial(_mean_sums, mean.labelled)
    )
    return factor * moment, factor * shift


def precise_linear(form: Form) -> tuple[Pair, Pair]:
    """Return the form's c and its constant."""
    linear, constant = Pair(np.zeros(form.n_features + 1) + form.tilt), Pair(form.lift)
    for term in form.means:
        moment, shift = _precise_mean(*term)
        linear, constant = linear + moment, constant + shift
    return linear, constant


def precise_rest(form: Form, theta: Array, linear: Pair, constant: Pair) -> Pair:
    """Return c·θ + constant + the penalty."""
    size = np.abs(theta)
    penalty = two_product(form.penalty.ridge * size / 2 + form.penalty.lasso, size)
    return sum_pairs(linear * Pair(theta)) + constant + sum_pairs(penalty)


def _risk(theta: Array, part: Label, block: Block) -> Pair:
    return sum_pairs(weighted(block, part.shape.value(precise_z(block, theta).high)))


def accurate_objective(form: Form, theta: Array) -> float:
    """Return the objective; from doubled precision if large terms cancel in the scores."""
    value = form.objective(theta)
    noise = UNIT * float(np.linalg.norm(form.spread * theta))
    if not noise * form.baseline > _VISIBLE * form.scale * max(abs(value), form.baseline):
        return value
    total = precise_rest(form, theta, *precise_linear(form))
    for part in form.parts:
        factor, risk = precise_pass(part.source, part.multiplier, partial(_risk, theta, part.label))
        total += factor * risk
    return float(total.rounded()) if np.isfinite(total.rounded()) else value


def _slopes(theta: Array, part: Label, block: Block) -> Pair:
    z = precise_z(block, theta)
    slope = Pair(part.shape.slope(z.high), (part.shape.curvature or 0.0) * z.low)
    return precise_combination(block, weighted(block, -block.y) * slope)


def precise_gradient(form: Form, theta: Array) -> Array:
    """Return the gradient of a form that is smooth."""
    total = precise_linear(form)[0] + two_product(form.penalty.ridge, theta)
    for part in form.parts:
        visit = partial(_slopes, theta, part.label)
        factor, moment = precise_pass(part.source, part.multiplier, visit)
        total += factor * moment
    return total.rounded()
