"""Between the duals of a form's parts and the user's ``dual`` and ``multipliers``."""

from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from pusolve.certificate import Certificate, Duals, Hint, Iterate, Multipliers
from pusolve.errors import InputError
from pusolve.form import Form
from pusolve.losses import Array, clamp
from pusolve.problems import Bounds, MeanLoss, Problem
from pusolve.problems.lowering import Lowering, Slot, slope_of, tilt_of
from pusolve.rows import Block, as_vector


def _on_labels(function: Callable[[Any], Any], block: Block) -> Array:
    return np.zeros(len(block)) + function(block.y)


def _linear(slope: float, tilt: float, y: Any) -> Any:
    return slope - tilt * y


def _linear_slope(slot: Slot) -> Any:
    """Return the part of each row's slope that the form holds in its linear term."""
    linear = partial(_linear, slope_of(slot.atom), tilt_of(slot.atom))
    return slot.source.given.per_row(partial(_on_labels, linear)) if any(linear.args) else 0.0


def _loss_slots(lowering: Lowering) -> list[tuple[int, Slot]]:
    return [(k, slot) for k, slot in enumerate(lowering.slots) if isinstance(slot.atom, MeanLoss)]


def user_dual(lowering: Lowering, duals: Duals) -> Any:
    """Return ``Solution.dual``."""
    by_atom: dict[tuple[int, int], Any] = {}
    for number, slot in _loss_slots(lowering):
        per_row, key = slot.source.given.per_row, (slot.owner, id(slot.atom))
        u = duals[number] if number in duals else per_row(partial(_on_labels, np.zeros_like))
        if summand := slot.source.reading.summand:
            u = u * per_row(partial(_on_labels, summand.weight))
        by_atom[key] = u + (by_atom[key] if key in by_atom else _linear_slope(slot))
    found = [lowering.statement.dual_scale * u for u in by_atom.values()]
    return found[0] if len(found) == 1 else np.concatenate(found or [np.zeros(0)])


def bound_multipliers(form: Form, r: Array, theta: Array) -> Array:
    """Return the multipliers of the plain bounds: what of r the penalty's own slopes leave."""
    penalty = form.penalty
    lasso, pull = penalty.lasso, -r - penalty.ridge * theta
    own = clamp(pull, np.where(theta > 0, lasso, -lasso), np.where(theta < 0, -lasso, lasso))
    # Only a bound that the answer is at can hold it.
    lowest = np.where(theta <= penalty.lower, -np.inf, 0.0)
    return clamp(pull - own, lowest, np.where(theta >= penalty.upper, np.inf, 0.0))


def user_multipliers(
    lowering: Lowering, form: Form, duals: Duals, held: Array
) -> tuple[Array, ...]:
    """Return ``Solution.multipliers``, given those of all plain bounds together."""
    parts, found = {part.slot: part for part in form.parts}, []
    held, widen = held[:-1].copy(), lowering.coordinates.widen
    for atom in lowering.statement.multiplied:
        if isinstance(atom, Bounds) and atom.matrix is None:
            # Of several bounds on one coefficient, the first of the tightest takes it.
            ends = (lowering.per_column(end) for end in (atom.upper, atom.lower))
            tight = np.where(
                held > 0,
                next(ends) == form.penalty.upper[:-1],
                next(ends) == form.penalty.lower[:-1],
            )
            found.append(widen(held * tight))
            held[tight] = 0
            continue
        found.append(np.zeros(len(held) if atom.matrix is None else atom.matrix.shape[0]))
        for number, slot in enumerate(lowering.slots):
            if slot.atom is atom and number in duals:
                found[-1][slot.ids] += parts[number].rows.weight * duals[number]
        found[-1] = widen(found[-1]) if atom.matrix is None else found[-1]
    return tuple(found)


def read_iterate(
    lowering: Lowering, problem: Problem, coef: Any, intercept: Any, source: Any
) -> Iterate:
    """Validate a user's model, and take as hints any duals that its ``source`` has."""
    theta = lowering.coordinates.pack(*problem.read_model(coef, intercept))
    duals = (getattr(source, name, None) for name in ("dual", "multipliers"))
    hints = _hints(lowering, lowering.form(problem.lam), *duals)
    return Iterate(theta, hints, state=source, is_given=bool(hints))


def _hints(lowering: Lowering, form: Form, dual: Any, multipliers: Any) -> Mapping[int, Hint]:
    """Keep what is usable of a user's duals. They only speed things up, so the rest is dropped."""
    hints: dict[int, Hint] = {}
    if len(lowering.statement.risks) > 1:
        return hints  # Their certificate needs the weight that mixes the risks as well.
    slots = _loss_slots(lowering)
    is_whole = not any(slot.source.reading.summand for _, slot in slots)
    sizes = [slot.source.given.n_rows for _, slot in slots]
    if (values := _usable(dual, sum(sizes))) is not None and form.in_memory and is_whole:
        pieces = np.split(values / lowering.statement.dual_scale, np.cumsum(sizes)[:-1])
        for (number, slot), u in zip(slots, pieces, strict=False):
            hints[number] = Multipliers(u - _linear_slope(slot))
    atoms = lowering.statement.multiplied
    if isinstance(multipliers, list | tuple) and len(multipliers) == len(atoms):
        given = {id(atom): each for atom, each in zip(atoms, multipliers, strict=True)}
        for part in form.parts:
            slot = lowering.slots[part.slot]
            if id(slot.atom) not in given or slot.atom.matrix is None:
                continue
            if (mu := _usable(given[id(slot.atom)], slot.atom.matrix.shape[0])) is not None:
                hints[part.slot] = Multipliers(mu[slot.ids] / part.rows.weight)
    return hints


def _usable(values: Any, length: int) -> Array | None:
    try:
        return None if values is None else as_vector(values, "dual", length, "row")
    except InputError:
        return None


def farkas_multipliers(
    lowering: Lowering, form: Form, proof: Certificate | None
) -> tuple[Array, ...]:
    """Return multipliers with Σ Mᵀμ = 0, whose products with the bounds sum to below zero."""
    penalty = form.penalty
    if proof is not None and proof.r is not None:
        ends = np.where(proof.r < 0, penalty.upper, penalty.lower)
        return user_multipliers(lowering, form, proof.duals() or {}, -proof.r * np.isfinite(ends))
    crossed = 1.0 * (penalty.lower > penalty.upper)
    sides = (user_multipliers(lowering, form, {}, side * crossed) for side in (1, -1))
    return tuple(map(np.add, *sides))
