"""A risk, a penalty and constraints, without the methods that need a solver or a program."""

import dataclasses
import inspect
from collections.abc import Iterable
from fractions import Fraction
from functools import cache
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError, unknown_choice
from pusolve.form.precise import accurate_objective
from pusolve.linalg import threads
from pusolve.losses import LOSSES, Array, Loss
from pusolve.moved import Stored
from pusolve.options import as_flag, as_positive
from pusolve.problems.answers import read_model, untracked
from pusolve.problems.baseline import Baseline
from pusolve.problems.formula import write_formula
from pusolve.problems.lowering import Lowering
from pusolve.problems.norms import Constraint
from pusolve.problems.outputs import Layout
from pusolve.problems.regularisers import l2
from pusolve.problems.risks import MeanLoss
from pusolve.problems.statement import HOLD_AT_ZERO, Statement
from pusolve.problems.terms import Term
from pusolve.rows import Meter, Rows
from pusolve.rows.inputs import Names, entry_names
from pusolve.rows.load import check_entries

_L2 = l2()


class Problem(Stored):
    """What the programs, the certificate and the solvers take.

    Users get its subclass ``pusolve.Problem``, which documents the arguments.
    """

    risk: Term
    lam: float
    penalty: Any
    constraints: Any
    fit_intercept: bool
    baseline: float | None
    feature_names: Names
    statement: Statement

    DATA: ClassVar[tuple[str, ...]] = ()  # The arguments that hold data. Matrices start with X.
    BASELINE: ClassVar[Baseline] = Baseline.FLOOR

    def __init__(
        self,
        risk: Term,
        *,
        lam: float,
        penalty: Term | None = None,
        constraints: Iterable[Constraint] = (),
        fit_intercept: bool = True,
        baseline: float | None = None,
    ) -> None:
        self._set(risk=risk, lam=lam, penalty=penalty, constraints=constraints)
        self._set(fit_intercept=fit_intercept, baseline=baseline)
        self.__post_init__()

    def __post_init__(self) -> None:
        self._set(feature_names=None)
        self._check_options()
        self._load()
        self._restate()

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    def __setattr__(self, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(f"A problem is immutable. Use replace({name}=...).")

    def _check_options(self) -> None:
        """Validate and normalise everything but the data."""
        if self.penalty is not None:
            _require_term(self.penalty, "penalty", "l1() or 0.5 * l1() + 0.5 * l2()")
        self._set(
            lam=self.read_lam(self.lam),
            constraints=_read_constraints(self.constraints),
            fit_intercept=as_flag(self.fit_intercept, "fit_intercept"),
        )

    def read_lam(self, lam: object) -> float:
        return as_positive(lam, "lam", "Use 0 for no penalty.", or_zero=True)

    def _load(self) -> None:
        """Validate the arguments in ``DATA``."""

    def _state(self) -> Statement:
        """Write the problem in terms."""
        _require_term(self.risk, "risk", 'mean_loss("squared", X, y)')
        if self.baseline is not None:
            self._set(baseline=as_positive(self.baseline, "baseline", or_zero=True))
        return self._statement_of(Term(self.risk.multiples), added=self.risk.constant)

    def _statement_of(self, *risks: Term, default: Term = _L2, **rest: Any) -> Statement:
        penalty = default if self.penalty is None else self.penalty
        return Statement.of(risks, penalty, self.constraints, **rest)

    def _restate(self) -> None:
        statement = self._state()
        statement.n_outputs  # noqa: B018  It raises if the terms disagree.
        self._set(statement=statement, feature_names=self.feature_names or statement.names)
        self._check_lam()

    def _check_lam(self) -> None:
        if self.lam > (most := self.statement.largest_lam):
            raise InputError(
                f"lam = {self.lam:g} times the penalty's weights overflows: with these weights, "
                f"lam can be at most {most:.3g}. {HOLD_AT_ZERO}"
            )

    @classmethod
    @cache
    def arguments(cls) -> dict[str, Any]:
        """Return the constructor's arguments, with their defaults."""
        return {name: each.default for name, each in inspect.signature(cls).parameters.items()}

    def __getstate__(self) -> dict[str, Any]:
        self.statement.check_seals()
        return {name: getattr(self, name) for name in (*self.arguments(), "feature_names")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        # All else is derived again, so a pickle outlives changes to it.
        self._set(**{name: state.get(name, default) for name, default in self.arguments().items()})
        self._check_options()
        self._load()
        self._set(feature_names=state["feature_names"])
        self._restate()

    def __copy__(self) -> Self:
        other = object.__new__(type(self))
        other._set(**vars(self))
        return other

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some constructor arguments changed. The data is shared."""
        for name in changes.keys() - self.arguments().keys():
            raise unknown_choice("argument", name, self.arguments())
        other = self.__copy__()
        other._set(**changes)
        other._check_options()
        if changes.keys() & {"risk", *self.DATA}:
            if not changes.keys() >= ({n for n in self.DATA if n.startswith("X")} or {"risk"}):
                self.statement.check_seals()  # Loading again would accept an edit.
            other._set(feature_names=None)
            other._load()
            if not any(name == "risk" or name.startswith("X") for name in changes):
                other._set(feature_names=self.feature_names)
        if changes.keys() - {"lam", "fit_intercept"}:
            other._restate()
        other._check_lam()
        return other

    def named(self, feature_names: Names) -> Self:
        """Return a copy whose columns have these names."""
        other = self.__copy__()
        other._set(feature_names=feature_names)
        other._restate()
        return other

    @property
    def n_features(self) -> int:
        return self.statement.n_features

    @property
    def added(self) -> Fraction:
        """The objective's constant term. It has no bearing on a tolerance."""
        return self.statement.added + Fraction(self.lam) * self.statement.penalty.constant

    @property
    def samples(self) -> dict[str, Rows]:
        """The distinct sets of rows, under the names that the formula gives them."""
        distinct: list[Rows] = []
        for _, atom in (*self.risk.multiples, *self.statement.penalty.multiples):
            rows = getattr(atom, "rows", None)
            if rows is not None and not any(map(rows.matches, distinct)):
                distinct.append(rows)
        numbers = range(1, len(distinct) + 1) if len(distinct) > 1 else [""]
        return {f"X{number}": rows for number, rows in zip(numbers, distinct, strict=False)}

    @property
    def layout(self) -> Layout | None:
        """How several outputs lie in one long vector, or None if there is one plain output."""
        return Layout(self.statement, self.fit_intercept) if self.statement.n_outputs else None

    def flat(self) -> "Problem":
        """Return the problem in one vector of coefficients, which is itself for one output."""
        if not self.layout:
            return self
        return self._stated(self.layout.flat(), fit_intercept=False, made=(Problem.flat, self))

    def single(self, k: int) -> "Problem":
        """Return the problem of one output, where nothing ties it to the others."""
        assert self.layout
        share = self.baseline and self.baseline / self.layout.shape[0]
        return self._stated(self.layout.single(k), baseline=share, made=(Problem.single, self, k))

    def _stated(self, statement: Statement, **changes: Any) -> "Problem":
        return Stated.of(self, statement, **changes)

    def lowered(self, meter: Meter | None = None, *, compact: bool = False) -> Lowering:
        """Return what builds this problem's forms. Nothing in it outlives a solve."""
        if self.layout:
            return self.flat().lowered(meter)
        given = self.statement, self.fit_intercept, self.baseline
        return Lowering(*given, meter or Meter(), compact=compact, role=self.BASELINE, lam=self.lam)

    def read_model(self, coef: Any, intercept: Any) -> tuple[Array, Any]:
        """Validate a user's answer to this problem."""
        if layout := self.layout:
            flat = layout.pack(*map(untracked, (coef, intercept)))
            return layout.unpack(read_model(flat, 0.0, len(flat), False)[0])
        check_entries("coef", entry_names(coef), "the problem's columns", self.feature_names)
        return read_model(coef, intercept, self.n_features, self.fit_intercept)

    def objective(self, coef: ArrayLike, intercept: float = 0.0) -> float:
        """Evaluate the objective, with the penalty and without the constraints.

        Parameters
        ----------
        coef : array of shape (n_features,)
        intercept : float
            Must be 0 if ``fit_intercept`` is false.
        """
        self.statement.check_seals()
        if self.layout:
            return self.flat().objective(self.layout.pack(coef, intercept))
        model = self.read_model(coef, intercept)
        with threads.claimed(), np.errstate(all="ignore"):
            lowering = self.lowered()
            theta = lowering.coordinates.pack(*model)
            values = [accurate_objective(form, theta) for form in lowering.forms(self.lam)]
        return max(values) + float(self.added)

    def gradient(self, coef: ArrayLike, intercept: float = 0.0) -> tuple[Array, float]:
        """Return the gradient of ``objective`` in the coefficients, and in the intercept.

        At a kink it is one of the subgradients. Its second entry is 0 without an intercept.
        """
        self.statement.check_seals()
        if layout := self.layout:
            return layout.slopes(self.flat().gradient(layout.pack(coef, intercept))[0])  # type: ignore[return-value]
        model = self.read_model(coef, intercept)
        with threads.claimed(), np.errstate(all="ignore"):
            lowering = self.lowered()
            theta, forms = lowering.coordinates.pack(*model), lowering.forms(self.lam)
            form = max(forms[::-1], key=lambda f: f.objective(theta)) if forms[1:] else forms[0]
            slope = form.penalty.ridge * theta + form.penalty.lasso * np.sign(theta)
            return lowering.coordinates.slopes(form.gradient(theta) + slope)

    def violation(self, coef: ArrayLike) -> float:
        """Return the most by which the coefficients break a constraint: 0 if they meet them all."""
        layout, worst = self.layout, 0.0
        w = layout.unpack(layout.pack(coef, 0.0))[0] if layout else self.read_model(coef, 0.0)[0]
        for each in self.constraints:
            worst = max(worst, each.violation(w))
        return float(worst)

    def convex_starts(self) -> list["Problem"]:
        """Return convex problems whose answers are good starts, if this one is not convex."""
        # At the first scale the double hinge has the ramp's slope, and its value at zero.
        try:
            return [self._with_loss(LOSSES["double_hinge"], scale) for scale in (0.5, 1.0)]
        except InputError:
            return []

    def _with_loss(self, loss: Loss, scale: float) -> "Problem":
        """Return this problem with a multiple of a convex loss in place of each that is not."""
        multiples = (
            (factor * Fraction(scale), dataclasses.replace(atom, loss=loss))
            if isinstance(atom, MeanLoss) and not atom.loss.convex
            else (factor, atom)
            for factor, atom in self._meant_risk().multiples
        )
        shared = {
            name: getattr(self, name) for name in ("lam", "penalty", "constraints", "fit_intercept")
        }
        return Problem(Term(tuple(multiples)), **shared)

    def _meant_risk(self) -> Term:
        """Return the risk in a form that keeps its meaning under another loss."""
        return self.risk

    def _written_risks(self) -> tuple[Term, ...]:
        """Return the risks, of which the largest counts, as they were typed."""
        return (self.risk,)

    def _formula(self, *, latex: bool) -> str:
        written = self._written_risks(), self.statement, self.samples
        return write_formula(*written, self.lam, self.fit_intercept, latex)

    def __str__(self) -> str:
        return self._formula(latex=False)

    def _repr_latex_(self) -> str:
        return self._formula(latex=True)

    def __repr__(self) -> str:
        parts = []
        for name, default in self.arguments().items():
            value = getattr(self, name)
            if name not in self.DATA and value != default:
                parts.append(f"{name}={value!r}")
            elif name.startswith("X"):
                parts.append(f"{name}=<{type(value).__name__} with {self.n_features} columns>")
        return f"{type(self).__name__}({', '.join(parts)})"


class Stated(Problem):
    """A problem with the options of another, and a statement of its own."""

    made: tuple[Any, ...]  # The call that gave it. A backend's own process makes it again.

    def __reduce_ex__(self, protocol: Any) -> Any:
        return self.made[0], self.made[1:], {"lam": self.lam, "constraints": self.constraints}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)
        self._restate()

    @classmethod
    def of(cls, problem: Problem, statement: Statement, **changes: Any) -> Self:
        found = object.__new__(cls)
        options = {name: getattr(problem, name) for name in (*Problem.arguments(), "BASELINE")}
        terms = {"risk": statement.risks[-1], "penalty": statement.penalty, "statement": statement}
        rest = {"constraints": statement.constraints, "feature_names": statement.names}
        found._set(**options | terms | rest | changes)
        return found

    def _state(self) -> Statement:
        return dataclasses.replace(self.statement, constraints=self.constraints)


def require_problem(problem: object) -> None:
    """Raise the error for an argument that should have been a problem, or whose data changed."""
    if not isinstance(problem, Problem):
        raise InputError(
            "problem must be a pusolve problem, such as Problem(risk, lam=...) or "
            f"PUProblem(X_pos, X_unl, prior=..., lam=...), got {type(problem).__name__}."
        )
    problem.statement.check_seals()


def _require_term(value: object, name: str, example: str) -> None:
    if not isinstance(value, Term):
        raise InputError(f"{name} must be a term, such as {example}, got {value!r:.80}.")


def _read_constraints(given: Any) -> tuple[Constraint, ...]:
    found = () if given is None else tuple(given) if np.iterable(given) else (given,)
    for each in found:
        if not isinstance(each, Constraint):
            raise InputError(
                f"constraints must be a list such as [bounds(lower=0)], but holds {each!r:.80}."
            )
    return found
