"""Compare someone's objective and gradient functions with ours, term by term."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from itertools import combinations
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import LOSSES, Argument, Array, Loss
from pusolve.moved import Stored
from pusolve.options import as_positive
from pusolve.problems import MeanLoss, Problem, require_problem
from pusolve.reference.diagnose.changes import own_loss
from pusolve.reference.diagnose.summands import Summand, summands
from pusolve.reference.diagnose.tables import columns_of
from pusolve.reference.tight import solve_tightly

Function = Callable[[Array, Any], Any]

_SCORES = (0.1, 0.3, 1.0, 2.0, 4.0)  # Typical sizes: across every kink, yet exp(f) fits a float32.


@dataclass(frozen=True)
class FunctionResult(Stored):
    """How one of the user's functions compares with ours.

    Attributes
    ----------
    ok : bool
    error : float
        The largest difference, relative to the size of the terms that are summed there.
    factors : mapping from str to float
        Where it is wrong, and is a sum of known terms: each term whose factor differs from ours.
        Our factor is 1, or 0 for a term that does not belong. Empty if nothing explains it.
    loss : str or None
        The loss in those terms, where it is not the problem's.
    message : str
    """

    ok: bool
    error: float
    factors: Mapping[str, float]
    loss: str | None
    message: str


@dataclass(frozen=True, repr=False)
class ObjectiveReport(Stored):
    """The result of ``check_objective``. It prints as text, and is true in a condition if ``ok``.

    Attributes
    ----------
    objective, gradient : FunctionResult or None
        None for a function that was not given.
    notes : tuple of str
        Terms that are too small in this problem to be tested.
    """

    objective: FunctionResult | None
    gradient: FunctionResult | None
    notes: tuple[str, ...]

    @property
    def ok(self) -> bool:
        """Whether every function that was given agrees with ours."""
        return all(each.ok for each in (self.objective, self.gradient) if each)

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        results = [each.message for each in (self.objective, self.gradient) if each]
        return "\n".join([*results, *self.notes])


def check_objective(
    problem: Problem,
    objective: Function | None = None,
    gradient: Function | None = None,
    *,
    rtol: float = 1e-5,
) -> ObjectiveReport:
    """Compare an objective and its gradient with ours at 36 models, and name the terms that differ.

    Parameters
    ----------
    problem : Problem
        Its constraints play no part.
    objective : callable, optional
        ``objective(coef, intercept)`` returns the value, penalty included. ``coef`` is a NumPy
        array and ``intercept`` a float, or with K outputs an array. The result may be a tensor.
    gradient : callable, optional
        ``gradient(coef, intercept)`` returns (d/d coef, d/d intercept), or one vector with the
        intercept's entry last. That entry may be left out if the problem has no intercept.
    rtol : float
        Relative to the size of the terms. The default lets float32 arithmetic pass.
    """
    require_problem(problem)
    rtol = as_positive(rtol, "rtol", "The default is 1e-5.")
    given = [function for function in (objective, gradient) if function is not None]
    if not given or not all(map(callable, given)):
        raise InputError(
            "Give an objective, a gradient or both, each a function of (coef, intercept)."
        )
    flat, layout = problem.flat(), problem.layout
    thetas, own = _models(flat), own_loss(problem)
    terms_for = cache(partial(summands, problem, thetas, rtol))

    def judge(what: str, theirs: list[Array], columns: slice) -> FunctionResult:
        return _judge(what, np.array(theirs), columns, terms_for, own, rtol)

    models = [layout.unpack(at[:-1]) if layout else (at[:-1], float(at[-1])) for at in thetas]
    slopes = slice(1, 1 + flat.n_features + flat.fit_intercept)
    value_result = gradient_result = None
    if objective is not None:
        values = [_as_value(objective(w.copy(), b)) for w, b in models]
        value_result = judge("objective", values, slice(1))
    if gradient is not None:
        gradients = [_as_gradient(gradient(w.copy(), b), problem) for w, b in models]
        gradient_result = judge("gradient", gradients, slopes)
    seen = slice(int(objective is None), 1 if gradient is None else slopes.stop)
    notes = _untested(terms_for(own), seen, rtol)
    return ObjectiveReport(value_result, gradient_result, notes)


def _models(problem: Problem) -> Array:
    """Return models whose scores vary in size, all exact in float32."""
    columns, rng = columns_of(problem), np.random.default_rng(0)
    level, unit = 0.0, 1.0
    for atom in problem.statement.atoms(MeanLoss):
        if atom.loss.argument is Argument.RESIDUAL and not atom.is_margin:
            summary = atom.rows.summary()
            level, unit = summary.y_mean, np.sqrt(summary.y_variance) or 1.0
    # Not centred: a model whose intercept cancels large columns would be noise in float32.
    reach = np.hypot(columns.mean, columns.spread)
    reach = np.append(np.where(reach > 0, reach, 1.0) * np.sqrt(len(reach)), 1.0)
    sizes = unit * np.repeat(_SCORES, 6)[:, None]
    thetas = sizes * rng.standard_normal((len(sizes), len(reach))) / reach
    thetas[:, -1] += level
    # Random models seldom fit, and only one that overfits meets the non-negative risk's floor.
    unfloored = {"nonnegative": False} if hasattr(problem, "nonnegative") else {}
    best = solve_tightly(problem.replace(**unfloored), 1e-6)
    fitted = np.nan_to_num(np.append(best.coef, best.intercept))
    typical = np.linalg.norm(columns.spread * fitted[:-1]) / unit
    near = np.outer([0.3, 0.6, 0.9, 1.2, 2.0, 3.0], fitted / max(typical / 2, 1))
    # A little noise takes them off the kinks, where gradients may rightly differ.
    thetas = np.vstack([thetas, near + thetas[:6] / 1000])
    thetas[:, -1] *= problem.fit_intercept
    return np.ldexp(np.frexp(thetas)[0].astype(np.float32).astype(float), np.frexp(thetas)[1])


def _numbers(result: Any, what: str) -> Array:
    # tolist() reads a tensor that tracks gradients or lives on a GPU, which asarray() cannot.
    try:
        if result is not None:
            plain = result.tolist() if hasattr(result, "tolist") else result
            return np.asarray(plain, dtype=np.float64).ravel()
    except (TypeError, ValueError):
        pass
    raise InputError(f"{what} must return numbers, but returned {result!r:.80}.")


def _as_value(result: Any) -> Array:
    value = _numbers(result, "objective")
    if value.size != 1:
        raise InputError(f"objective must return one number, not {value.size}. Take their mean.")
    return value


def _as_gradient(result: Any, problem: Problem) -> Array:
    parts = result if isinstance(result, tuple | list) and len(result) == 2 else [result]
    values = np.concatenate([_numbers(part, "gradient") for part in parts])
    count, flat = problem.statement.n_outputs or 1, problem.flat()
    if values.size not in (count * (problem.n_features + b) for b in (problem.fit_intercept, 1)):
        raise InputError(
            f"gradient returned {values.size} numbers, but the problem has {problem.n_features} "
            f"features{' and an intercept' * problem.fit_intercept}"
            f"{f' in each of {count} outputs' * (count > 1)}. Return (d/d coef, d/d intercept)."
        )
    if problem.layout and 0 < problem.layout.n_intercepts < count:  # The intercepts are centred.
        values[-count:] -= values[-count:].mean()
    return values[: flat.n_features + flat.fit_intercept]


def _design(terms: list[Summand], columns: slice) -> tuple[Array, Array, Array]:
    """Return the terms' values and sizes, with one column a term, and our factors."""
    values = np.column_stack([term.values[:, columns].ravel() for term in terms])
    sizes = np.column_stack([term.size[:, columns].ravel() for term in terms])
    return values, sizes, np.array([term.expected for term in terms])


def _error(theirs: Array, values: Array, sizes: Array, factors: Array) -> Array:
    return np.abs(theirs - values @ factors) / (sizes @ np.abs(factors) + 1e-300)


def _judge(
    what: str,
    theirs: Array,
    columns: slice,
    terms_for: Callable[[Loss | None], list[Summand]],
    own: Loss | None,
    rtol: float,
) -> FunctionResult:
    def result(ok: bool, error: float, text: str, factors: Any = (), loss: Any = None) -> Any:
        return FunctionResult(ok, error, dict(factors), loss, f"The {what} {text}")

    if count := np.count_nonzero(~np.isfinite(theirs).all(axis=1)):
        return result(False, np.inf, f"is NaN or infinite at {count} of {len(theirs)} models.")
    errors = _error(theirs.ravel(), *_design(terms_for(own), columns)).reshape(theirs.shape)
    worst = float(errors.max())
    if worst <= rtol:
        return result(True, worst, f"agrees with ours, to {worst:.1e}.")
    losses = dict.fromkeys(
        [own, *(each for each in LOSSES.values() if own and each.is_margin and each.shape)]
    )
    # The fewest changes first. Another loss counts as one.
    for changes in range(1, 6):
        for loss in losses:
            terms = terms_for(loss)
            if not all(np.isfinite(term.size).all() for term in terms):
                continue
            factors = _refit(theirs.ravel(), terms, columns, changes - (loss != own), rtol)
            if factors is not None:
                other = loss.name if loss and loss != own else None
                found = [f"it has the {other} loss, not the {own.name}"] if own and other else []
                found += [_phrase(terms[index], factor) for index, factor in factors.items()]
                named = {terms[index].name: factor for index, factor in factors.items()}
                text = f"differs from ours: {'; '.join(found)}."
                return result(False, worst, text, named, other)
    text = f"differs from ours by up to {worst:.2g} of its terms' size, and no sum of them fits."
    wrong = np.flatnonzero((errors > rtol).any(axis=0))
    if len(wrong) < theirs.shape[1]:
        text += f" Only entries {wrong[:10].tolist()} differ; the intercept's is the last of all."
    return result(False, worst, text)


def _refit(
    theirs: Array, terms: list[Summand], columns: slice, count: int, rtol: float
) -> dict[int, float] | None:
    """Return new factors for ``count`` terms under which the functions agree, if there are any."""
    values, sizes, expected = _design(terms, columns)
    scale = sizes @ expected + np.abs(theirs)
    weight = 1 / np.where(scale > 1e-150, scale, np.inf)
    best, least = None, rtol
    for chosen in map(list, combinations(range(len(terms)), count)):
        factors, design = expected.copy(), weight[:, None] * values[:, chosen]
        norms = np.linalg.norm(design, axis=0) + 1e-300
        misfit = weight * (theirs - values @ expected)
        factors[chosen] += np.linalg.lstsq(design / norms, misfit, rcond=None)[0] / norms
        # A term that was left out still counts towards the size: the fit's own error is that large.
        floor = np.where(np.abs(factors) < 1e-3, expected, factors)
        error = (np.abs(theirs - values @ factors) / (sizes @ np.abs(floor) + 1e-300)).max()
        if error <= least:
            best, least = {index: float(factors[index]) for index in chosen}, error / 10
    return best


def _phrase(term: Summand, factor: float) -> str:
    if not term.expected:
        return f"it adds {factor:.4g} times {term.name}"
    return (
        f"it lacks {term.name}" if abs(factor) < 1e-3 else f"it has {factor:.4g} times {term.name}"
    )


def _untested(terms: list[Summand], columns: slice, rtol: float) -> tuple[str, ...]:
    """Name the terms that could be halved unnoticed."""
    values, sizes, expected = _design(terms, columns)
    faint = np.ravel((np.abs(values) <= 2 * rtol * (sizes @ expected)[:, None]).all(axis=0))
    return tuple(
        f"Not tested: {term.name} is too small here beside the other terms. Use a problem in "
        "which it matters, or a smaller rtol."
        for term, is_faint in zip(terms, faint, strict=True)
        if term.expected and is_faint and not term.name.startswith("the constant")
    )
