"""A problem's objective as a sum of named terms, and terms that it could be mistaken to have."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np

from pusolve.losses import Array, Loss
from pusolve.problems import Norm, Problem, Term
from pusolve.problems.risks import relabelled
from pusolve.problems.terms import Notation
from pusolve.public import ClassificationProblem, PUProblem, RidgeProblem, WeightedPUProblem
from pusolve.public.margins import MarginProblem
from pusolve.reference.diagnose.changes import swapped_loss
from pusolve.reference.diagnose.terms import expansions

_UNLABELED, _CORRECTION = "the unlabeled term mean_U ℓ(−f)", "the correction −π·mean_P ℓ(−f)"
_NAMES: dict[type, tuple[str, ...]] = {  # Of the terms of each risk, in the order it is written.
    RidgeProblem: ("the squared error (1/2n)‖y − f‖²",),
    ClassificationProblem: ("the loss mean ℓ(y·f)",),
    PUProblem: ("the positive term π·mean_P ℓ(f)", _CORRECTION, _UNLABELED),
    WeightedPUProblem: ("the positive term 2π·mean_P ℓ(f)", _UNLABELED),
}


@dataclass(frozen=True)
class Summand:
    """One term at some models: a row for each, holding the value and then the gradient in (w, b).

    ``size`` is what rounding errors in those numbers are proportional to, and ``expected`` is the
    term's factor in our objective: 1, or 0 for a term that does not belong there.
    """

    name: str
    values: Array
    size: Array
    expected: float = 1.0


def summands(problem: Problem, thetas: Array, rtol: float, loss: Loss | None) -> list[Summand]:
    """Return the terms at each row of ``thetas``, with ``loss`` in place of the problem's own."""

    def at(name: str, term: Term, expected: float = 1.0) -> Summand:
        flat = problem.layout.flat_term(term) if problem.layout else term
        return Summand(name, *expansions(flat, thetas, rtol), expected)

    def each(term: Term, lead: str) -> Iterator[tuple[str, Term]]:
        notation = Notation(name=lambda rows: next(k for k, v in samples if rows.matches(v)))
        for multiple in term.multiples:
            yield lead + Term((multiple,)).formula(notation), Term((multiple,))

    samples, lam, penalty = problem.samples.items(), problem.lam, problem.statement.penalty
    risk = swapped_loss(problem.risk, loss) if loss else problem.risk
    names = iter(_NAMES.get(type(problem), ()))
    found = [at(next(names, name), term) for name, term in each(risk, "the term ")]
    if isinstance(problem, PUProblem):
        found.append(_floor(found[2], found[1], problem.nonnegative, rtol))
    elif isinstance(problem, WeightedPUProblem):
        twice, atom = risk.multiples[0]
        opposite = Term.of(replace(atom, rows=relabelled(atom.rows, -1.0)))
        found.append(at(_CORRECTION, -twice / 2 * opposite, 0.0))
    if constant := risk.constant + Fraction(lam) * penalty.constant:
        name = "−π" if isinstance(problem, WeightedPUProblem) else f"{float(constant):.6g}"
        found.append(at(f"the constant {name}", Term(constant=constant)))
    factor = "(λ/2)" if isinstance(problem, MarginProblem) else "λ"
    usual = problem.penalty is None and type(problem) in _NAMES
    for name, term in each(penalty, "the penalty λ·"):
        found.append(at(f"the penalty {factor}‖w‖²" if usual else name, lam * term, float(lam > 0)))
    # The plain norms, applied to the intercept as if it were a coefficient.
    plain = [(m, Norm(a.q, 1.0)) for m, a in penalty.select(Norm) if a.matrix is None]
    on_b = expansions(lam * Term(tuple(plain)), thetas[:, [-1, -1]], rtol)
    value, size = (np.column_stack([v[:, 0], 0 * thetas[:, 1:], v[:, 1]]) for v in on_b)
    found.append(Summand("the intercept's penalty" + f" {factor}b²" * usual, value, size, 0.0))
    return [*found, at("the constant 1", Term(constant=Fraction(1)), 0.0)]


def _floor(unlabeled: Summand, correction: Summand, expected: bool, rtol: float) -> Summand:
    """Return what the non-negative risk adds to the unbiased one."""
    negative, size = unlabeled.values + correction.values, unlabeled.size + correction.size
    # Within rounding of the floor, either side's gradient is right.
    on_edge = np.abs(negative[:, :1]) <= rtol * size[:, :1]
    values = -negative * (negative[:, :1] < 0)
    blur = np.abs(negative) * on_edge / rtol
    name = "the non-negative floor max(0, π·mean_P ℓ(−f) − mean_U ℓ(−f))"
    return Summand(name, values, np.abs(values) + blur, float(expected))
