"""The steps of a proximal Newton method, found by compiled coordinate descent."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np

from pusolve.certificate import Iterate
from pusolve.form import Expansion, Form
from pusolve.linalg.rounding import EPS
from pusolve.losses import Array, clamp
from pusolve.solvers.batch.steps import Sharp, Tableau
from pusolve.solvers.native import compiled
from pusolve.solvers.native.box import step_on_face
from pusolve.solvers.native.descent import ProximalDescent
from pusolve.solvers.native.model import model_diagonal
from pusolve.solvers.native.subset import CACHED
from pusolve.solvers.native.systems import Stack
from pusolve.solvers.protocol import Run, TooSlowError

_SWEEPS = 40  # So many sweeps of a Gram matrix cost about as much as factoring it.
_STRETCH = 1.3  # Over-relaxation, which saves sweeps on correlated columns.
_SHORT = 0.3  # After a step that is cut to this share, the model is damped,
_LEAST_DAMPING, _RELEASE = 1e-4, 0.3  # by at least so much, and by less after each longer step.
_FACTORISATIONS, _FACES = 50, 3  # After so many steps on a face, the face itself is the trouble.
_SLOWNESS = 2  # An entry of a sweep costs so many of a pass.
_SMALL_GRAM = 1000  # Sparse columns are swept as they are, once there are more than this.
# So are dense ones, while they are few enough to be cached.
_COLUMN_SWEEPS = 100  # If so many sweeps do not do, a Gram matrix is formed after all,
_LARGEST_GRAM = 4000  # up to this order.
# The share of the largest slope that a step may leave: on a set that will change, and on one that
# has settled. A model that is the loss itself is solved to the end.
_ROUGH, _FINE = 0.03, 0.01


def is_swept_by_entries(form: Form) -> bool:
    """Whether the columns are too many, and too sparse, for a Gram matrix to be worth keeping."""
    return form.n_features > _SMALL_GRAM and all(part.rows.is_mostly_zero for part in form.parts)


def _exchanged(form: Form, hessian: Array, slope: Array, x: Array, tolerance: Array) -> Any:
    """Minimise a model by a path's active set, which columns that are nearly alike do not slow."""
    penalty, lasso = form.penalty, form.penalty.lasso[None]
    sharp = Sharp(lasso, -lasso, 0 * lasso, tolerance[None], penalty.lower, penalty.upper, None)
    free, rank = np.equal(*penalty.subgradients(x)), len(x) if penalty.is_strong else form.n_rows
    table = Tableau(hessian * (1 + 1e-10 * np.eye(len(x))), free, rank, compiled.kernels())
    return table.step(sharp, x, x[None], slope[None])


class CoordinateDescent(ProximalDescent):
    """Sweeps a Gram matrix, or the columns as they are for as long as that converges quickly."""

    is_rough = False
    _damping = 0.0  # The share of a usual curvature that is added to each coordinate's.

    def __init__(self, form: Form, run: Run) -> None:
        super().__init__(form, run)
        self._by_entries = all(part.rows.is_mostly_zero for part in form.parts)

    def begin(self, theta: Array, width: float, gram: Array | None = None) -> None:
        if self._by_entries:
            self._by_columns = self.form.n_features > _SMALL_GRAM
        else:
            # A constant Hessian is worth forming once the set has settled, since it is kept.
            is_kept = self.is_exact and not (self.is_rough and gram is None)
            self._by_columns = self.form.n_entries <= CACHED and not is_kept
        super().begin(theta, width, gram)

    @property
    def _held(self) -> Array:
        return self._damping * self.form.usual_curvature

    @cached_property
    def _stack(self) -> Stack:
        return Stack.of(self.form)

    def _learn(self, length: float) -> None:
        # With more columns than curved rows the model is flat in places, and needs holding back.
        if length < _SHORT:
            self._damping = min(max(self._damping / max(length, 0.01), _LEAST_DAMPING), 1.0)
        else:
            self._damping *= _RELEASE * (self._damping > _LEAST_DAMPING * _RELEASE**3)

    def _expand(self, theta: Array, *, refresh: bool) -> Expansion:
        refresh = refresh and not self._by_columns
        at = super()._expand(theta, refresh=refresh and not self._by_entries)
        return replace(at, hessian=self._exact_gram(theta)) if refresh and self._by_entries else at

    def _exact_gram(self, theta: Array) -> Array:
        block, D = self._stack.block, self._stack.curvatures(self.smooth, theta)
        if not self._by_entries:
            return block.gram(D)
        half = np.zeros((len(theta), len(theta)))
        compiled.kernels().add_half_gram(block.compressed_rows(), D, half)
        half[-1] = block.combine(D * block.one)
        half[-1, -1] /= 2
        return half + half.T

    def _tolerance(self, form: Form, diagonal: Array) -> Array:
        """Return the slope that each coordinate may be left with."""
        at, penalty, roots = self.at, form.penalty, np.sqrt(diagonal)
        low, high = penalty.subgradients(at.theta)
        slope = at.gradient - penalty.ridge * at.theta
        largest = float(np.max(np.abs(slope + clamp(-slope, low, high)) / roots))
        share = _ROUGH if self.is_rough else 0.0 if self.is_exact else _FINE
        noise = 64 * EPS * (np.abs(slope) + penalty.lasso + largest * roots)
        sliver = self.form.penalty.lasso - penalty.lasso
        return np.maximum(share * largest * roots, np.maximum(noise, sliver / 20))

    def _minimise(self, form: Form) -> tuple[Iterate, float]:
        at, penalty = self.at, form.penalty
        x, terms = at.theta.copy(), np.array([penalty.lasso, penalty.lower, penalty.upper])
        if self._by_columns:
            done, energy = self._sweep_columns(form, x, terms)
            if done or len(x) > _LARGEST_GRAM:
                return Iterate(x), energy
            self._by_columns = False
            self._adopt(self._exact_gram(at.theta))
        gram = self._corrected_gram()
        own = gram.diagonal().copy()
        np.fill_diagonal(
            gram, model_diagonal(form, own + self._held)
        )  # For a while, to spare a copy.
        try:
            x = self._sweep_gram(form, gram, x, terms)
        finally:
            np.fill_diagonal(gram, own)
        step = x - at.theta
        return Iterate(x), float(step @ gram @ step)

    def _spend(self, entries: int) -> None:
        """Give up once sweeps have cost what the next method will, as on columns nearly alike."""
        self.run.spend(_SLOWNESS * entries / self.run.entries)
        if self.run.patience < 0:
            raise TooSlowError

    def _sweep_gram(self, form: Form, hessian: Array, x: Array, terms: Array) -> Array:
        at, tolerance = self.at, self._tolerance(form, hessian.diagonal())
        for count in range(_FACTORISATIONS):
            slope = at.gradient + hessian @ (x - at.theta)
            if compiled.kernels().sweep_gram(
                hessian, slope, x, terms, tolerance, _SWEEPS, _STRETCH
            ):
                break
            self._spend(2 * _SWEEPS * len(x) ** 2)
            if count < _FACES:
                x = step_on_face(hessian, slope, x, form.penalty)
                continue
            (x,), (is_solved,) = _exchanged(form, hessian, slope, x, tolerance)
            if is_solved:
                break
        return x

    def _sweep_columns(self, form: Form, x: Array, terms: Array) -> tuple[bool, float]:
        """Move x in place. Return whether it converged, and its step's square in the Hessian."""
        at, block, ridge = self.at, self._stack.block, form.penalty.ridge + self._held
        D = self._stack.curvatures(self.smooth, at.theta)
        model = np.array([at.theta, at.gradient, ridge, ridge, ridge])
        compiled.kernels().weigh_columns(*block.compressed_columns, D, model[3:])
        model[3:, -1] = np.sum(D * block.one)
        model[4] *= block.one
        model[3] = diagonal = model_diagonal(form, model[3] + self._held)
        x[-1] -= at.gradient[-1] / diagonal[-1]
        change, tolerance = np.zeros(len(D)), self._tolerance(form, diagonal)
        for _ in range(_COLUMN_SWEEPS):
            self._spend(block.n_entries)
            if done := compiled.kernels().sweep_columns(
                *block.compressed_columns, D, change, model, x, terms, tolerance, _STRETCH
            ):
                break
        return done, float(D @ block.scores(x - at.theta) ** 2)
