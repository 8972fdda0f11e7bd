"""``infer``: standard errors and intervals, from the curvature at a solution."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy import linalg, special

from pusolve.errors import InputError, unknown_choice
from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.options import as_number
from pusolve.problems import Bounds, MeanLoss, Norm, Problem, Term, require_problem
from pusolve.problems.norms import Ball
from pusolve.problems.several import OutputLoss
from pusolve.rows.base import is_far
from pusolve.rows.columns import dense
from pusolve.rows.inputs import Names
from pusolve.solvers import Solution
from pusolve.statistics.influence import samples_of, scored

if TYPE_CHECKING:
    import pandas as pd

KINDS = ("robust", "model")
INTERCEPT = "(intercept)"
_LARGEST_ORDER = 5000  # Each matrix of this order takes 200 MB.
_UNASKED_ORDER = 1000  # Beyond it, errors that nobody may look at would cost more than the fit.
_SINGULAR = 1e-12  # Below this ratio of eigenvalues, an inverse keeps too few digits.
_AT_AN_END = 1e-3  # A constraint is active within this many standard errors of an end.
_NOT_STATIONARY = 1e-6  # A Newton step from a solution gains less than this share of its scale.


@dataclass(frozen=True, eq=False, repr=False)
class Inference(Stored):
    """The sampling error of a solution. The intercept comes last, if the problem has one.

    Attributes
    ----------
    estimates, standard_errors : arrays
    covariance : square array
    names : tuple
        With several outputs, each is a pair of a class or a target's number, and a name. The order
        is then that of ``coef.ravel()``, followed by the intercepts.
    kind : {"robust", "model"}
    dof : float
        The degrees of freedom of Student's t where a dispersion was estimated, else infinity.
    """

    estimates: Array
    covariance: Array
    names: tuple[Any, ...]
    kind: str
    dof: float

    @property
    def standard_errors(self) -> Array:
        return np.sqrt(self.covariance.diagonal().clip(0))

    def to_frame(self, level: float = 0.95) -> "pd.DataFrame":
        """Return ``coef``, ``std_error``, ``lower``, ``upper`` and ``p_value``, by name.

        The interval has the confidence ``level``, and the p-value is two-sided, against zero.
        """
        return error_table(self.names, self.estimates, self.standard_errors, self.dof, level)

    def __repr__(self) -> str:
        return f"Inference(kind={self.kind!r})\n{self.to_frame()}"


def error_table(names: Any, coef: Array, error: Array, dof: float, level: float) -> "pd.DataFrame":
    """Return the frame of ``Inference.to_frame``."""
    import pandas as pd

    if not 0 < as_number(level, "level") < 1:
        raise InputError(f"level must lie strictly between 0 and 1, such as 0.95, got {level}.")
    reach = error * -special.stdtrit(dof, (1 - level) / 2)
    p_value = 2 * special.stdtr(dof, -np.abs(coef) / np.where(error > 0, error, np.nan))
    ends = {"lower": coef - reach, "upper": coef + reach, "p_value": p_value}
    return pd.DataFrame({"coef": coef, "std_error": error, **ends}, index=pd.Index(names))


def coefficient_names(names: Names, d: int, has_intercept: bool, outputs: Any) -> tuple[Any, ...]:
    """Name the coefficients. Those of an array are x0, x1, ..., as in scikit-learn."""
    groups = names or [f"x{j}" for j in range(d)], [INTERCEPT] * has_intercept
    if not len(outputs):
        return (*groups[0], *groups[1])
    return tuple((output, name) for group in groups for output in outputs for name in group)


def _refusal(cause: str, remedy: str) -> InputError:
    return InputError(f"There are no standard errors here, because {cause}. {remedy}.")


def _require_smooth(terms: Term) -> None:
    for _, atom in terms.multiples:
        if isinstance(atom, MeanLoss):
            if atom.loss.has_kinks:
                raise _refusal(
                    f"the {atom.loss.name} loss has a kink, and so no curvature to go by",
                    "Use a smooth loss, such as Loss.huber or logistic, or bootstrap the fit",
                )
        elif not hasattr(atom, "rows") and not (isinstance(atom, Norm) and atom.q > 1):
            raise _refusal(
                f"{atom!r} selects coefficients, and an interval would ignore that choice",
                "Choose the columns on some rows, and fit them without it on others",
            )


class Linearised:
    """A problem's quadratic model at its solution, in coordinates whose columns are centred."""

    def __init__(self, problem: Problem, solution: Solution, most: int = _LARGEST_ORDER) -> None:
        self.problem, self.solution, statement = problem, solution, problem.statement
        self.terms = statement.risks[-1] + (problem.lam * statement.penalty if problem.lam else 0)
        _require_smooth(self.terms)
        K, d = statement.n_outputs or 1, problem.n_features
        if K * d > most:
            remedy = f"infer takes up to {_LARGEST_ORDER:,}"
            raise _refusal(f"{K * d:,} coefficients are more than {most:,}", remedy)
        if solution.status != "optimal":
            raise _refusal(f"the solution is {solution.status}", "It must be an optimal one")
        problem.violation(solution.coef)  # It checks the shape.
        self.theta = np.column_stack([np.atleast_2d(solution.coef), np.ravel(solution.intercept)])
        several = list(statement.atoms(OutputLoss))
        self._floats = bool(several) and all(atom.classes for atom in several)
        outputs = several and (several[0].classes or range(K))
        self.names = coefficient_names(problem.feature_names, d, problem.fit_intercept, outputs)
        places = np.arange(self.theta.size).reshape(K, -1)
        self._order = np.append(places[:, :-1], places[:, -1])[: len(self.names)]
        self._centre = self._column_centres() * problem.fit_intercept
        self.samples = samples_of(self.terms, self.theta, self._centre)
        if not self.samples:
            raise _refusal("the risk has no rows", "Put a mean_loss in it")

    def _column_centres(self) -> Array:
        for rows in self.problem.statement.samples[-1:]:
            seen = rows.summary()
            far = rows.storage == "dense" or is_far(seen.low, seen.high)
            return np.where(seen.low == seen.high, seen.low, rows.mean(None)) * far
        return np.zeros(self.problem.n_features)

    @cached_property
    def _penalty(self) -> tuple[Array, Array]:
        """The gradient and the Hessian of the norms."""
        gradients, hessians = np.zeros_like(self.theta), []
        for w, gradient in zip(self.theta[:, :-1], gradients[:, :-1], strict=True):
            hessian = np.zeros((len(w), len(w)))
            for factor, norm in self.terms.select(Norm):
                M, q = norm.matrix, norm.q
                z = w if M is None else M @ w
                bend = float(factor) * norm.weights * np.maximum(np.abs(z), 1e-100) ** (q - 2)
                gradient += bend * z if M is None else (bend * z) @ M
                hessian += (q - 1) * (np.diag(bend) if M is None else dense(M.T * bend @ M))
            hessians.append(np.pad(hessian, (0, 1)))
        return gradients.ravel(), linalg.block_diag(*hessians)

    def _rows_of(self, constraint: Bounds) -> tuple[Any, Array, Array]:
        K, M = len(self.theta), constraint.matrix
        M = np.eye(len(self._centre)) if M is None else dense(M)
        lower, upper = (
            np.tile(x + np.zeros(len(M)), K) for x in (constraint.lower, constraint.upper)
        )
        return np.kron(np.eye(K), np.pad(M, ((0, 0), (0, 1)))), lower, upper

    @cached_property
    def _fixed(self) -> tuple[Array, Any]:
        """The rows of the equalities, and which columns can move in all classes at no cost."""
        rows = [
            M[low == high] for M, low, high in map(self._rows_of, self.problem.statement.bounds)
        ]
        fixed = np.vstack([np.delete(np.eye(self.theta.size), self._order, axis=0), *rows])
        held = fixed.any(axis=0) | (self._penalty[1].diagonal() > 0)
        return fixed, ~held.reshape(self.theta.shape).any(axis=0) & self._floats

    def _name(self, place: Any) -> str:
        return str(self.names[self._order.tolist().index(place)])

    def _inverse(self, hessian: Array) -> Array:
        """Invert a Hessian along the directions that the equalities leave open."""
        fixed, floating = self._fixed
        fixed = np.vstack([fixed, np.tile(np.eye(len(floating))[floating], len(self.theta))])
        alone = np.count_nonzero(fixed, axis=1) == 1
        free = np.flatnonzero(~fixed[alone].any(axis=0))
        size = np.sqrt(np.where(hessian.diagonal() > 0, hessian.diagonal(), 1.0))
        basis = np.eye(len(hessian))[:, free] / size[free]
        if not alone.all():
            joint = fixed[~alone] @ basis
            lengths = np.linalg.norm(joint, axis=1, keepdims=True)
            basis = basis @ linalg.null_space(joint / np.where(lengths > 0, lengths, 1))
        values, vectors = np.linalg.eigh(basis.T @ hessian @ basis)
        if (flat := values <= _SINGULAR * values.max(initial=0)).any():
            share = np.abs(size[:, None] * basis @ vectors[:, flat]).max(axis=1)
            named = [self._name(j) for j in np.flatnonzero(share > 1e-3 * share.max())]
            raise _refusal(
                f"the data do not determine {', '.join(named[:8])}{', ...' * (len(named) > 8)}",
                "Drop a column that the others imply, or add an l2() penalty",
            )
        root = basis @ vectors / np.sqrt(values)
        self._n_free = len(values)
        return root @ root.T

    @cached_property
    def _inverse_hessian(self) -> Array:
        return self._inverse(self._penalty[1] + sum(each.hessian for each in self.samples))

    def _check_answer(self, inverse: Array) -> None:
        """Require a stationary point of the last risk, at which no inequality is active."""
        counted = sum(np.any([x.share for x in each.means], axis=0).sum() for each in self.samples)
        if counted * (len(self.theta) - self._floats) <= self._n_free:
            raise _refusal(
                f"{counted} rows are too few for {self._n_free} coefficients", "Use fewer columns"
            )
        gradient = self._penalty[0] + sum(each.gradients.sum(axis=0) for each in self.samples)
        gain, solution = gradient @ inverse @ gradient / 2, self.solution
        if not gain <= 10 * solution.gap + _NOT_STATIONARY * solution.scale:
            if len(self.problem.statement.risks) > 1:
                raise _refusal("the non-negative risk is at its kink", "Use the unbiased risk")
            raise InputError(
                "solution is not a minimum of this problem. Pass the problem that it solves, at "
                "the same lam."
            )

    def _check_constraints(self, covariance: Array) -> None:
        for constraint in self.problem.constraints:
            if not isinstance(constraint, Bounds):
                room = _AT_AN_END**2 * constraint.radius if isinstance(constraint, Ball) else 0.0
                if constraint.violation(self.solution.coef) >= -room:
                    cause = f"{constraint!r} is active, so the error is not normal"
                    raise _refusal(cause, "Use a penalty in its place")
                continue
            M, lower, upper = self._rows_of(constraint)
            values, errors = M @ self.theta.ravel(), np.sqrt(np.vecdot(M @ covariance, M).clip(0))
            room = np.minimum(values - lower, upper - values)
            for j in np.flatnonzero((room <= _AT_AN_END * errors) & (lower < upper) & (errors > 0)):
                where = self._name(M[j].argmax()) if constraint.matrix is None else f"row {j}"
                raise _refusal(
                    f"{constraint!r} is active at {where}, so the error is not normal",
                    "Make it an equality, or drop it",
                )

    def _by_model(self) -> tuple[Array, float]:
        """Return the covariance that the likelihood implies, and its degrees of freedom."""
        (factor, atom), *others = (x for x in self.terms.multiples if hasattr(x[1], "rows"))
        family = atom.loss.likelihood if isinstance(atom, MeanLoss) else None
        name = atom.loss.name if isinstance(atom, MeanLoss) else None
        known = family or name in ("squared", "logistic")
        if others or not (self._floats or (known and len(self.theta) == 1)):
            raise InputError(
                'kind="model" needs a likelihood: one mean_loss with one target, and the squared, '
                'logistic or multinomial loss or that of a family such as poisson. Use "robust".'
            )
        sample, (scores, y, weight) = self.samples[0], scored(atom, self.theta)
        information, inverse, dof, dispersion = sample.hessian, self._inverse_hessian, np.inf, 1.0
        # The variance of y is the dispersion times this power of its mean.
        power = family.power if family else 0.0 if name == "squared" else None
        if power is not None and power != 1:
            dof, scores = float(np.count_nonzero(weight) - self._n_free), scores[0] * (weight > 0)
            mean = np.exp(scores) if power else scores
            # The squared loss is twice the negative log-likelihood at a dispersion of 1.
            dispersion = weight @ ((y - mean) ** 2 / mean**power) / dof * (1 if power else 2)
        if power is not None and power > 1:  # The information is the expected Hessian.
            curvature = float(factor) * sample.means[0].share * mean ** (2 - power)
            information = sample.outer(np.sqrt(curvature)[None])
            inverse = self._inverse(information + self._penalty[1])
        return float(factor) * dispersion / weight.sum() * inverse @ information @ inverse, dof

    @cached_property
    def _sandwich(self) -> Array:
        inverse = self._inverse_hessian
        covariance = inverse @ sum(each.variance() for each in self.samples) @ inverse
        self._check_constraints(covariance)
        self._check_answer(inverse)
        return covariance

    def inference(self, kind: str) -> Inference:
        covariance, dof = self._sandwich.copy(), np.inf
        if kind == "model":
            covariance, dof = self._by_model()
        for _ in range(2):
            rows = covariance.reshape(*self.theta.shape, -1)
            # An intercept is that of the centred columns, less centre·w.
            rows[:, -1] -= self._centre @ rows[:, :-1]
            rows -= rows.mean(axis=0) * self._fixed[1][:, None]
            covariance = rows.reshape(covariance.shape).T.copy()
        theta = self.theta - self.theta.mean(axis=0) * self._fixed[1]
        covariance = (covariance + covariance.T)[np.ix_(self._order, self._order)] / 2
        return Inference(theta.ravel()[self._order], covariance, self.names, kind, dof)


@np.errstate(all="ignore")
def standard_errors(problem: Problem, solution: Solution) -> dict[str, tuple[Array, float] | str]:
    """Return each kind's errors with their degrees of freedom, or the reason why it has none."""
    found: dict[str, Any] = {}
    try:
        linearised = Linearised(problem, solution, _UNASKED_ORDER)
        for each in map(linearised.inference, KINDS):
            found[each.kind] = each.standard_errors, each.dof
    except InputError as error:
        return dict.fromkeys(KINDS, str(error)) | found
    return found


def infer(problem: Problem, solution: Solution, *, kind: str = "robust") -> Inference:
    """Return the covariance of a solution's coefficients and intercept, with intervals.

    With an ℓ₂ term they are for the penalised target. A coefficient that an equality fixes has an
    error of zero. Multinomial coefficients that no term pins down are made to sum to zero.

    Parameters
    ----------
    problem : Problem
    solution : Solution
        Its optimal solution.
    kind : {"robust", "model"}
        "robust" is the sandwich H⁻¹·V·H⁻¹ (HC0), where V adds the variance of each sample's mean
        slope, so it serves the PU risks too. "model" is the inverse information of a likelihood,
        with Pearson's estimate of the dispersion where there is one.

    Raises
    ------
    InputError
        Where these formulas are false: under an ℓ₁ or group term, an active inequality, a loss with
        a kink, or columns that the data cannot tell apart.
    """
    require_problem(problem)
    if kind not in KINDS:
        raise unknown_choice("kind", kind, KINDS)
    if not isinstance(solution, Solution):
        raise InputError(f"solution must be what solve(problem) returns, got {solution!r:.60}.")
    with np.errstate(all="ignore"):
        return Linearised(problem, solution).inference(kind)
