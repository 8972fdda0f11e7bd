"""What all problems share."""

import copy
import dataclasses
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError, unknown_choice
from pusolve.form import POINTWISE, NormalForm, Squared, prepare_rows
from pusolve.form.exact import exact_expansion
from pusolve.losses import LOSSES, Array
from pusolve.problems.explicit import Explicit
from pusolve.options import as_flag, as_number, as_positive
from pusolve.rows import Meter, Rows, as_vector, threads
from pusolve.rows.inputs import Names, as_numbers


class Problem(Explicit, ABC):
    """An immutable learning problem for the model f(x) = w·x + b.

    Attributes
    ----------
    n_features : int
    feature_names : tuple of str, or None
        The column names, where the data came as a frame.
    """

    lam: float
    fit_intercept: bool
    feature_names: Names
    _rows: Rows  # The rows that the loss is applied to.

    _MATRICES: ClassVar[tuple[str, ...]]
    _VECTORS: ClassVar[tuple[str, ...]]
    _PENALTY: ClassVar[float] = 1.0  # The normal form's λ, as a multiple of ``lam``.

    def __post_init__(self) -> None:
        self._check_options()
        self._load()

    @abstractmethod
    def _check_options(self) -> None:
        """Validate and normalise everything but the data."""

    @abstractmethod
    def _load(self) -> None:
        """Validate the data, and set ``_rows`` and ``feature_names``."""

    @abstractmethod
    def _normal_form(self, meter: Meter) -> NormalForm:
        """Build the form for one solve. Nothing in it outlives that, so nothing can go stale."""

    def _objective(self, form: NormalForm, theta: Array) -> float:
        value = form.objective(theta)
        risk = max(value - form.total(0.0, theta), 0)
        if isinstance(form.loss, Squared) and form.cancellation(theta, risk) > form.allowance(
            1e-13, value
        ):
            return form.total(exact_expansion(form, theta)[0], theta)
        return value

    def _set(self, **attributes: Any) -> None:
        self.__dict__.update(attributes)

    @property
    def n_features(self) -> int:
        return self._rows.n_features

    def objective(self, coef: ArrayLike, intercept: float = 0.0) -> float:
        """Evaluate the objective, penalty included.

        Parameters
        ----------
        coef : array of shape (n_features,)
        intercept : float
            Must be 0 if ``fit_intercept`` is false.
        """
        model = self._check_model(coef, intercept)
        with threads.claimed():
            form = self._normal_form(Meter())
            return self._objective(form, form.pack(*model))

    def _check_model(self, coef: Any, intercept: Any) -> tuple[Array, float]:
        """Validate a user's answer; scikit-learn's shapes (1, d) and (1,) are taken too."""
        coef, intercept = as_numbers(coef, "coef"), as_numbers(intercept, "intercept")
        if coef.ndim == 2 and len(coef) == 1:
            coef = coef[0]
        if intercept.shape == (1,):
            intercept = intercept[0]
        w = as_vector(coef, "coef", self.n_features, "feature")
        b = as_number(intercept, "intercept")
        if not np.isfinite(b):
            raise InputError(f"intercept must be finite, got {b}.")
        if b and not self.fit_intercept:
            raise InputError(
                f"intercept is {b:g}, but this problem fixes it at 0. Leave it out, or build the "
                "problem with fit_intercept=True."
            )
        return w, b

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some constructor arguments changed. The data is shared."""
        known = [field.name for field in dataclasses.fields(self)]  # type: ignore[arg-type]
        for name in changes.keys() - known:
            raise unknown_choice("argument", name, known)
        other = copy.copy(self)
        other._set(**changes)
        other._check_options()
        if changes.keys() & {*self._MATRICES, *self._VECTORS}:
            other._load()
            if not changes.keys() & set(self._MATRICES):
                other._set(feature_names=self.feature_names)
        return other

    def __repr__(self) -> str:
        parts = []
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            value = getattr(self, field.name)
            if field.name in self._MATRICES:
                parts.append(
                    f"{field.name}=<{type(value).__name__} with {self.n_features} columns>"
                )
            elif field.name not in self._VECTORS and value != field.default:
                parts.append(f"{field.name}={value!r}")
        return f"{type(self).__name__}({', '.join(parts)})"


class MarginProblem(Problem):
    """A classification problem, with a margin loss from the catalogue."""

    loss: str
    loss_scale: float

    def _check_options(self) -> None:
        why = "Without a penalty the problem can be unbounded; 1e-3 suits standardised features."
        self._set(
            lam=as_positive(self.lam, "lam", why),
            loss_scale=as_positive(self.loss_scale, "loss_scale"),
            fit_intercept=as_flag(self.fit_intercept, "fit_intercept"),
        )

    def _form_of(self, rows: Rows, meter: Meter, mass: float, constant: float = 0.0) -> NormalForm:
        """Apply the loss to ``rows``, weighing ``mass`` in all. The ramp becomes half a hinge."""
        unit = self.loss_scale / 2 if self.loss == "ramp" else self.loss_scale
        rows, centre, extent = prepare_rows(
            rows, meter, mass=mass * unit, fit_intercept=self.fit_intercept
        )
        return NormalForm(
            rows,
            POINTWISE["hinge" if self.loss == "ramp" else self.loss],
            np.zeros(self.n_features + 1),
            self.lam,
            self.fit_intercept,
            mass=mass * unit,
            baseline=self.loss_scale * float(LOSSES[self.loss](0.0)),
            constant=self.loss_scale * constant,
            dual_unit=unit,
            centre=centre,
            extent=extent,
        )

    def _objective(self, form: NormalForm, theta: Array) -> float:
        if self.loss != "ramp":
            return super()._objective(form, theta)
        ramp = LOSSES["ramp"]
        risk = form.rows.reduce(lambda block: block.total(2 * ramp(block.y * block.scores(theta))))
        return form.total(risk, theta)
