"""Supervised binary classification: the baseline that PU learning is measured against."""

from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Loss
from pusolve.problems.labels import positive_mask
from pusolve.problems.terms import Term
from pusolve.public.margins import MarginProblem
from pusolve.rows import Rows, is_dask, load_sample


@dataclass(frozen=True, eq=False, repr=False)
class ClassificationProblem(MarginProblem):
    """Minimise mean ℓ(y·f) + (λ/2)‖w‖².

    Parameters
    ----------
    X : matrix of shape (n, d)
    y : array of shape (n,)
        Two values, of which 1 (or True) is the positive class. The attribute ``y`` holds −1/1.
        Dask labels are read into memory.
    lam : float
        λ > 0.
    loss : str or Loss
        Any margin loss but "zero_one".
    loss_scale : float
        Multiplies ℓ.
    fit_intercept : bool
    sample_weight : array of shape (n,), optional
    penalty, constraints
        As for ``Problem``. A penalty takes the place of ½‖w‖².
    """

    X: Any
    y: Any
    _: KW_ONLY
    lam: float
    loss: str | Loss
    loss_scale: float = 1.0
    fit_intercept: bool = True
    sample_weight: Any = None
    penalty: Term | None = None
    constraints: Any = ()

    DATA = ("X", "y", "sample_weight")

    def _load(self) -> None:
        labels = self.y.compute() if is_dask(self.y) else self.y
        signs = np.where(positive_mask(labels, 1, name="y")[0], 1.0, -1.0)
        rows, names = load_sample(self.X, "X", y=signs, weight=self.sample_weight)
        counted = signs[rows.weight > 0] if isinstance(rows.weight, np.ndarray) else signs
        if np.ptp(counted) == 0:
            raise InputError("y has only one class with any weight. Give rows of both classes.")
        weight = None if self.sample_weight is None else rows.weight
        given = rows.as_given
        self._set(_rows=rows, feature_names=names, X=given.X, y=given.y, sample_weight=weight)

    @property
    def samples(self) -> dict[str, Rows]:
        return {"X": vars(self)["_rows"]}

    def _written_risks(self) -> tuple[Term, ...]:
        return (self._mean_loss(self.samples["X"]),)
