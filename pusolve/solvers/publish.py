"""From what is proven about a form to the fields of a ``Solution``."""

import math
from dataclasses import replace
from fractions import Fraction
from typing import Any

import numpy as np

from pusolve.certificate import Certificate, floor
from pusolve.certificate.batch import Proofs
from pusolve.certificate.rays import Settled
from pusolve.form import Family
from pusolve.linalg.rounding import above, below, gamma
from pusolve.losses import Array
from pusolve.problems import Problem
from pusolve.problems.lowering import Lowering
from pusolve.solvers import layout
from pusolve.solvers.no_solution import NoMinimumError
from pusolve.solvers.solution import Status


def answer_fields(
    lowering: Lowering, problem: Problem, found: Certificate, tol: float, ray: Settled | None
) -> dict[str, Any]:
    """Describe an answer, optimal or not. A ``ray`` proves that the infimum is not attained."""
    forms = lowering.forms(problem.lam)
    form = forms[-1]
    status: Status = "optimal" if found.proves(tol) else "inaccurate"
    if ray:
        status, found = (
            "unattained",
            replace(found, assumptions=found.assumptions | ray.assumptions),
        )
    elif found.objective == math.inf:
        status = "failed"
    elif not form.is_convex:
        # The procedure proves nothing globally, beyond that these losses are never negative.
        status = "local" if status == "optimal" else status
        least = max(
            floor(each, Certificate(found.iterate, found.objective)).lower for each in forms
        )
        found = replace(
            found, lower=least, slack=math.inf, assumptions=frozenset(), duals=lambda: None
        )
    coef, intercept = form.coordinates.unpack(found.theta)
    duals = found.duals()
    multipliers: tuple[Array, ...] = ()
    if duals is not None and problem.statement.multiplied:
        r = 0 * found.theta if found.r is None else found.r
        held = layout.bound_multipliers(form, r, found.theta)
        multipliers = layout.user_multipliers(lowering, form, duals, held)
    constrained = problem.constraints and status != "failed"
    return _with_constant(found, problem.added) | {
        "coef": coef,
        "intercept": intercept,
        "dual": None if duals is None else layout.user_dual(lowering, duals),
        "status": status,
        "excess": found.excess,
        "scale": found.yardstick.scale,
        "ray": ray and form.coordinates.unpack(ray.theta, direction=True),
        "multipliers": multipliers,
        "violation": problem.violation(coef) if constrained else 0.0,
        "assumptions": tuple(sorted(found.assumptions | lowering.assumptions(form))),
    }


def batch_columns(lowering: Lowering, lams: Array, proofs: Proofs) -> dict[str, Array]:
    """Describe the members of a batch, in the user's terms. Their λ come first in ``lams``."""
    statement, coordinates = lowering.statement, lowering.coordinates
    fixed = float(statement.added)
    scaled = lams[: len(proofs.gap)] * float(statement.penalty.constant)
    added, blur = fixed + scaled, gamma(8) * (abs(fixed) + np.abs(scaled))
    blur = blur + gamma(4) * (np.abs(proofs.objective) + proofs.gap)
    coefs, intercepts = coordinates.unpack_all(proofs.theta)
    return {
        "coefs": coefs,
        "intercepts": intercepts,
        "objectives": proofs.objective + added,
        "lower_bounds": proofs.lower + added - blur,
        "gaps": proofs.gap + 2 * blur,
    }


def member_fields(
    lowering: Lowering,
    family: Family,
    lam: float,
    proofs: Proofs,
    columns: dict[str, Array],
    place: int,
) -> dict[str, Any]:
    """Describe a member that a batch has proven optimal."""
    form, multipliers = family.form, tuple[Array, ...]()
    is_quadratic = family.is_square and family.pattern.is_quadratic and not family.groups
    if lowering.statement.multiplied:
        form = lowering.form(lam)
        r = proofs.held[place] if proofs.held.size else 0 * form.spread
        held = layout.bound_multipliers(form, r, proofs.theta[place])
        multipliers = layout.user_multipliers(lowering, form, {}, held)
    fields = {name[:-1]: values[place] for name, values in columns.items()}
    fields |= {"excess": proofs.excess[place], "scale": proofs.scale[place]}
    return {name: value if np.ndim(value) else float(value) for name, value in fields.items()} | {
        "dual": None,
        "status": "optimal",
        "claimed": "optimal",
        "solver": "closed_form" if is_quadratic else "path_newton",
        "notes": ("auto solved and proved the path as one batch.",),
        "multipliers": multipliers,
        "assumptions": tuple(sorted({part.shape.assumption or "" for part in form.parts} - {""})),
    }


def proof_fields(lowering: Lowering, problem: Problem, proof: NoMinimumError) -> dict[str, Any]:
    """Describe the proof that a problem is unbounded or infeasible."""
    trusted = tuple(sorted(proof.assumptions | lowering.assumptions(proof.form)))
    fields = {
        "status": proof.status,
        "dual": None,
        "gap": 0.0,
        "excess": 0.0,
        "assumptions": trusted,
    }
    if proof.theta is None or proof.ray is None:
        return fields | {
            "coef": np.full(problem.n_features, np.nan),
            "intercept": math.nan,
            "objective": math.inf,
            "lower_bound": math.inf,
            "violation": math.inf,
            "multipliers": layout.farkas_multipliers(lowering, proof.form, proof.farkas),
        }
    coef, intercept = lowering.coordinates.unpack(proof.theta)
    return fields | {
        "coef": coef,
        "intercept": intercept,
        "objective": -math.inf,
        "lower_bound": -math.inf,
        "violation": problem.violation(coef),
        "ray": lowering.coordinates.unpack(proof.ray, direction=True),
    }


def _with_constant(found: Certificate, constant: Fraction) -> dict[str, float]:
    """Return the objective, the lower bound and the gap, rounded so that they still hold."""
    if not constant:
        return {"objective": found.objective, "lower_bound": found.lower, "gap": found.gap}
    nearest = float(constant)
    lower, upper = below(found.lower + below(nearest)), above(found.upper + above(nearest))
    gap = above(upper - lower) if upper > lower else 0.0
    return {"objective": found.objective + nearest, "lower_bound": lower, "gap": gap}
