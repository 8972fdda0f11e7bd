"""An augmented Lagrangian with semismooth Newton steps. It takes any terms at once.

Each subproblem smooths every kink and every wall round its current multiplier, so the band need not
shrink to nothing. Only the rows inside it have curvature, and a Newton step touches only those.
Under an ℓ₂ penalty, rows far outside it are set aside and looked at again from time to time.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from pusolve.certificate import Iterate, Multipliers
from pusolve.form import Form
from pusolve.losses import Array, Shape
from pusolve.penalties import Cone, Length
from pusolve.rows import Block, Indices
from pusolve.solvers.native.design import penalty_rows, residual_cost
from pusolve.solvers.native.envelopes import Envelope
from pusolve.solvers.native.iterative import leaning
from pusolve.solvers.native.line_search import search
from pusolve.solvers.native.systems import Stack, newton_step
from pusolve.solvers.protocol import NEEDS_MEMORY, Method, Run

_MOST_STALLED = 100  # Steps that do not halve the gap.
_MOST_IDLE = 10  # The same, once the gap is within the tolerance.
_PROMISING = 1e-11  # A gap of this share of J₀ may be all that float64 can show.
_LAST_RESORT = 1e-7  # With this share left when progress ends, a proof may still mend the dual.
_WARM, _STIFFEST = 8.0, 1e8
_POLISHING = 30  # Stiffer yet from an answer that comes with its multipliers.
_BAND = 4.0  # The first band of a loss, in usual scores.
_SOLVED = 0.1  # A subproblem's squared gradient may be this share of the multipliers' move.
_DAMPING = 1e-3  # Over the stiffness, the share of a usual curvature that every coordinate gets.
_SET_ASIDE_FROM = 500  # With fewer rows, setting some aside costs more than it saves.
_CONSTANT = 1e-8  # A column whose variance is a smaller share of its square counts as constant.
_DUST = 1e-11  # A coefficient with this share of the usual scores is taken for zero.
_AMPLE = 1e-5  # With a slack this far below the gradient's part of the gap, kinks are too stiff.
# Stiffer kinks speed up the dual and slow down Newton's method. By the steps that the last
# subproblem took, the factor by which the next is stiffer.
_STIFFENINGS = ((2, 3.0), (5, 1.7), (12, 1.2), (29, 1.0), (30, 0.3))
_GENTLE_STIFFENINGS = ((2, 2.3), (5, 1.5), (np.inf, 1.0))


def is_one_kinked_loss(form: Form) -> bool:
    """Whether a form is one piecewise linear loss, under ℓ₂ on every coefficient and no more."""
    shapes = {part.shape for part in form.parts}
    plain = form.data and form.has_smooth_penalties and form.penalty.is_strong
    return bool(plain and len(shapes) == 1 and shapes.pop().is_polyhedral)


def declines(form: Form) -> str | None:
    if form.is_quadratic and not form.is_structured:
        return "a squared loss with an ℓ₂ penalty needs no multipliers"
    return None if form.in_memory else NEEDS_MEMORY


class _Subproblem:
    """θ, and the smooth problem that the multipliers and the ``stiffness`` make."""

    def __init__(self, form: Form, start: Iterate | None, run: Run, stiffness: float) -> None:
        self.form, self.run, self.stiffness, self.is_plain = form, run, stiffness, False
        self.theta = form.penalty.project(start.theta if start else np.zeros(form.n_features + 1))
        # The intercept takes up the columns' means, so only their variances resist a step.
        blocks = (part.rows.whole() for part in form.data)
        self.free, cross, self.lean = leaning(form, [(each, each.weight) for each in blocks])
        self.error, self.residual = np.inf, np.inf
        taken = np.vecdot(cross.T, self.lean.T) / form.mass / form.spread**2
        varying = np.where(taken < 1 - _CONSTANT, 1 - taken, 1e-4)
        self.usual = varying * form.usual_curvature + form.penalty.ridge
        self.damped = self.usual.copy()  # To hold an intercept back is to hold those means back.
        self.damped[self.free] *= varying.min()
        self.stack, parts = Stack.of(form, start), form.parts
        self.terms: list[Envelope] = []
        if is_one_kinked_loss(form):  # Several samples are then quicker as one.
            self.is_plain, parts = True, parts[:1]
        for part in parts:
            block, shape = self.stack.block if self.is_plain else part.rows.whole(), part.shape
            self._add(shape, block, part.source.columns, part.is_data)
            own = form.parts if self.is_plain else (part,)
            slopes = start and [start.slopes(each.label, each.rows.whole()) for each in own]
            self.terms[-1].begin(np.concatenate(slopes) if slopes else None)
        rest = -self.differentiate() if start else 0 * self.theta
        for shape, index, weight, kink in penalty_rows(form):
            term = self._add(shape, Block.identity(index, len(rest), weight, -kink), index)
            term.begin(rest[index] / weight * (term.z == 0) + shape.slope(term.z) * (term.z != 0))
            rest[index] -= weight * term.centre[0]

    def _add(
        self, shape: Shape, block: Block, index: Indices | None, is_data: bool = False
    ) -> Envelope:
        rate: Array | float = 1.0
        if is_data and not shape.width:
            rate = (shape.high - shape.low) / len(shape.pieces) / (_BAND * self.form.scale)
        elif not shape.width:  # A kink starts as stiff as the losses are along its own row.
            if index is None:
                lengths = block.scaled(self.usual[:-1] ** -0.5).row_squares() * block.weight
            else:
                lengths = block.weight / self.usual[index]
            lengths = shape.together(lengths) / shape.together(np.ones(len(block)))
            rate = 1 / np.where(lengths > 0, lengths, 1.0)
        self.terms.append(term := Envelope(shape, block, rate, index))
        term.locate(self.theta)
        return term

    def differentiate(self) -> Array:
        self.gradient = self.form.linear + self.form.penalty.ridge * self.theta
        for term in self.terms:
            self.gradient += term.differentiate(self.stiffness, len(self.theta))
        if self.is_plain:
            self.run.spend(len(self.terms[0].block) / self.form.n_rows)
        else:  # No other method may take the form, so only its conjugate gradients are timed.
            self.run.meter.passes += self.run.certifies
        return self.gradient

    def measure(self) -> tuple[float, float, float]:
        """Return the objective, and estimates of the gap from the multipliers and the gradient."""
        form, theta, gradient = self.form, self.theta, self.differentiate()
        values, slacks = zip(*(term.measure() for term in self.terms), strict=True)
        risk = (
            sum(values[: len(form.parts)]) + self.terms[0].lift + np.sum(self.terms[0].tilt * theta)
        )
        if self.is_plain:
            ridge = np.append(form.penalty.ridge[:-1], form.penalty.ridge[0])
            return form.total(risk, theta), slacks[0], float(gradient @ (gradient / ridge)) / 2
        self.residual = residual_cost(form, theta, gradient)
        return form.total(risk, theta), sum(slacks), self.residual

    def step(self, iterative: bool) -> float:
        """Take a Newton step, and return how far the first term's rows moved."""
        form, terms, size = self.form, self.terms, len(self.theta)
        rows = [each for term in terms for each in term.curved()]
        ridge = np.asarray(sum((term.diagonal(size) for term in terms), form.penalty.ridge))
        self.n_active = sum(len(D) for _, D in rows)
        left = min(10 * (self.residual / form.unit) ** 0.5, 1.0)
        damping = 0.0 if self.is_plain else _DAMPING / self.stiffness * max(left, 1e-4)
        given = rows, ridge, self.gradient, damping, self.damped
        direction = newton_step(form, *given, self.run, iterative)
        if not (slope := float(self.gradient @ direction)) < 0:
            return 0.0
        changes = [term.change(direction) for term in terms]
        fixed = float(np.sum(terms[0].tilt * direction))

        def along(t: float) -> tuple[float, float]:
            first, second = fixed, 0.0
            for term, change in zip(terms, changes, strict=True):
                _, v, bend = term.expand(term.z + t * change, self.stiffness)
                first += term.block.total(v * change)
                second += bend.times(term.block.weight).along(change)
            return first, second

        length = search(form, self.theta, direction, along, slope, 0.2 if self.is_plain else 0.02)
        self.theta, self.error = self.theta + length * direction, -slope * (1.1 - min(length, 1))
        for term, change in zip(terms, changes, strict=True):
            if self.is_plain:
                term.z = term.z + length * change
            else:
                term.locate(self.theta)
        return length * float(np.abs(changes[0]).max(initial=0)) or 1e-300

    def is_solved(self, slack: float, residual: float) -> bool:
        """Whether the subproblem's error is small beside the move of the multipliers."""
        move = sum(term.movement() for term in self.terms)
        if self.is_plain:
            near = self.error <= 0.7 * move / self.stiffness and residual <= 100 * slack
            return residual <= 0.1 * slack or near
        centred = self.gradient - self.gradient[self.free] @ self.lean
        return bool(centred @ (centred / self.usual) <= _SOLVED * move / self.stiffness)

    def is_outgrown(self, moved: float) -> bool:
        """Whether the scores are far larger than the first band was made for."""
        few = self.n_active < self.form.n_rows / 10
        return few and moved * self.stiffness * self.terms[0].rate > 1

    def recentre(self, steps: int, slack: float, residual: float) -> None:
        """Take the next multipliers, and stiffen by how the last subproblem went."""
        for term in self.terms:
            term.centre = term.shares
        table = _GENTLE_STIFFENINGS if self.is_plain else _STIFFENINGS
        factor = next(factor for most, factor in table if steps <= most)
        if residual > (10 if self.is_plain else 1 / _AMPLE) * slack:
            factor = 1.0 if self.is_plain or steps <= table[1][0] else table[-1][1]
        self.stiffness = min(self.stiffness * factor, np.inf if self.is_plain else _STIFFEST)

    def aim_inside(self, allowed: float) -> None:
        """Weaken each sharp penalty by a sliver, so that no rounding makes its dual infeasible."""
        sharp = [term for term in self.terms[len(self.form.data) :] if term.edge is not None]
        value = sum(term.block.total(np.abs(term.v * term.z) * term.edge) for term in sharp)
        sliver = min(0.2 * allowed / (value or 1e-300), self.run.tol**0.5 / 100)
        for term in sharp:
            term.share = 1 - sliver * term.edge

    def iterate(self, *, exact: bool = False) -> Iterate:
        """Return θ and the multipliers. With ``exact``, θ has exact zeros and bounds."""
        form, theta = self.form, self.theta.copy()
        for term in self.terms[len(form.data) :][::-1] if exact else ():
            bounded = (theta == form.penalty.lower) | (theta == form.penalty.upper)
            term.settle(theta, _DUST * form.scale / form.spread, bounded)
        if self.is_plain:
            hints = self.stack.hints(self.terms[0].slopes())
        else:
            pairs = zip(form.parts, self.terms, strict=False)
            hints = {part.slot: Multipliers(term.slopes()) for part, term in pairs}
        return Iterate(form.penalty.project(theta), hints, state=self.stack)


def iterates(
    form: Form,
    start: Iterate | None,
    run: Run,
    *,
    iterative: bool = False,
    error: float | None = None,
    limit: int = 2000,
) -> Iterator[Iterate]:
    """Take up to ``limit`` steps from a start whose scores are off by about ``error``."""
    stiffness = _BAND * form.scale / error if error else _WARM if start else 1.0
    stiffness *= _POLISHING if start and start.is_given else 1.0
    state, steps, rounds, offered = _Subproblem(form, start, run, stiffness), 0, 0, np.inf
    first, stalled, mark, moved, margin, reviewed = state.terms[0], 0, np.inf, np.inf, np.inf, False
    on_edge, answer = any(isinstance(part.shape, Length | Cone) for part in form.parts), None
    for _ in range(limit):
        objective, slack, residual = state.measure()
        gap, allowed = slack + residual, run.allowance(form, objective)
        stalled, mark = (stalled + 1, mark) if gap > mark / 2 else (0, gap)
        enough = run.aim(form, objective)
        if stalled >= _MOST_IDLE:  # Near the answer, that is rounding, and a proof must decide.
            enough = max(allowed, _PROMISING * form.unit * (stalled >= 2 * _MOST_IDLE))
        if gap <= min(enough, offered / 4) and (steps or not answer):
            if not reviewed and first.block is not first.whole:
                first.centre, reviewed = first.shares, True
                first.review(state.theta, margin)
                continue
            found = state.iterate(exact=True)
            # Without a linear term, a proof can pull a dual inside by itself.
            if not (on_edge and form.linear.any()):
                yield replace(found, theta=answer.theta) if answer else found
            offered, answer = np.inf if on_edge else gap, found if on_edge else None
            if on_edge:
                state.aim_inside(allowed)
                on_edge, steps, stalled, mark = False, 0, 0, np.inf
                continue
        if not state.is_plain and not stalled <= (
            _MOST_STALLED if gap > enough else 3 * _MOST_IDLE
        ):
            break
        run.offer(state.iterate(), "augmented Lagrangian: gap", gap, objective)
        overdue = steps >= _STIFFENINGS[-1][0] and not state.is_plain
        if steps and (overdue or not moved or state.is_solved(slack, residual)):
            state.recentre(steps, slack, residual)
            steps, rounds = 0, rounds + 1
            if (
                state.is_plain
                and form.n_rows > _SET_ASIDE_FROM
                and not margin / 6 <= moved <= margin
            ):
                margin = moved
                first.review(state.theta, margin / 2)
            state.differentiate()
        elif state.is_plain and not rounds and steps > 2 and state.is_outgrown(moved):
            state.stiffness /= 10
            state.differentiate()
        moved, steps, reviewed = state.step(iterative), steps + 1, False
    if not state.is_plain and gap < _LAST_RESORT * form.unit:
        final = state.iterate(exact=True)
        yield replace(final, theta=answer.theta) if answer else final


AUGMENTED_LAGRANGIAN = Method("augmented_lagrangian", iterates, declines)
MULTIPLIERS = Method("multipliers", partial(iterates, iterative=True), declines)
