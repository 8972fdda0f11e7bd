"""The terms that are means over a sample: ``mean_loss`` and ``mean_score``."""

import copy
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Argument, Array, Loss
from pusolve.moved import Stored, sample_arguments
from pusolve.problems.terms import Notation, Term
from pusolve.rows import Block, Rows, as_vector, is_dask, load_sample
from pusolve.rows.inputs import Names


def show_sample(rows: Rows) -> str:
    return f"<{rows.n_rows:,} × {rows.n_features:,}>" if rows.in_memory else "<Dask data>"


def show_mean(rows: Rows, notation: Notation) -> str:
    name = notation.name(rows)
    return notation.pick(f"mean_{name}", rf"\operatorname{{mean}}_{{{name}}}")


def _first(scores: Array, y: Any) -> Array:
    return scores


def _totals(function: Any, thetas: Array, block: Block) -> tuple[Array, float]:
    scores, weight = block.scores(thetas), block.weight + np.zeros(len(block))
    if np.any(block.offset):
        scores += block.offset
    labels = np.broadcast_to(block.y, scores.shape).ravel() if np.ndim(block.y) else block.y
    values = function(scores.ravel(), labels).reshape(scores.shape)
    return (values if weight.all() else np.where(weight > 0, values, 0.0)) @ weight, weight.sum()


def _means(rows: Rows, function: Any, coefs: Array, intercepts: Array) -> Array:
    """Return the weighted mean of function(f + offset, y) under each of some models."""
    totals, mass = rows.reduce(partial(_totals, function, np.column_stack([coefs, intercepts])))
    return totals / mass


def _score(rows: Rows) -> str:
    return "f" if isinstance(rows.offset, float) and not rows.offset else "(f + o)"


@dataclass(frozen=True, eq=False, repr=False)
class MeanLoss(Stored):
    """The weighted mean of a loss. ``rows`` holds ``X``, ``y``, ``weight`` and ``offset``.

    ``regression`` says that the labels of a squared loss are targets, even if all are ±1.
    """

    loss: Loss
    rows: Rows
    names: Names = None
    regression: bool = False

    def __getstate__(self) -> dict[str, Any]:
        own = {"loss": self.loss, "names": self.names, "regression": self.regression}
        return sample_state(self.rows) | own

    def __setstate__(self, state: dict[str, Any]) -> None:
        rows = reloaded(sample_arguments(state))
        vars(self).update(vars(MeanLoss(state["loss"], rows, state["names"], state["regression"])))

    @property
    def is_margin(self) -> bool:
        """Whether the loss is applied to margins y·f, with y = ±1."""
        if not self.loss.is_margin or self.loss.argument is Argument.MARGIN:
            return self.loss.is_margin
        y = self.rows.y
        return not (self.regression or is_dask(y)) and bool(np.all(np.abs(y) == 1))

    @property
    def has_classes(self) -> bool:
        """Whether the rows have labels that are classes."""
        return self.is_margin and not isinstance(self.rows.y, float)

    def class_name(self, label: float) -> str:
        return f"{label:+g}"

    def values(self, coefs: Array, intercepts: Array) -> Array:
        """Return this mean under each of some models."""
        return _means(self.rows, self.loss.at, coefs, intercepts)

    def check_labels(self) -> None:
        """Require the labels to lie in the loss's domain. Dask labels must have been read."""
        y = self.rows.y
        if self.loss.argument is Argument.RESIDUAL:
            return
        if is_dask(y):
            summary = self.rows.summary()
            low, high, is_sign = summary.y_low, summary.y_high, summary.y_is_sign
        else:
            low, high, is_sign = np.min(y), np.max(y), bool(np.all(np.abs(y) == 1))
        if self.loss.argument is Argument.MARGIN and not is_sign:
            raise InputError(
                f"{self!r}: a margin loss needs every label to be −1 or 1, but y holds others, "
                f"between {low:g} and {high:g}. For labels 0 and 1, pass 2 * y - 1."
            )
        if self.loss.likelihood and (complaint := self.loss.likelihood.complaint(low, high)):
            raise InputError(f"{self!r}: {complaint}")

    def formula(self, notation: Notation) -> str:
        y, f = self.rows.y, _score(self.rows)
        minus, name = notation.pick("−", "-"), self.loss.name
        name = notation.pick(name, rf"\operatorname{{{name}}}".replace("_", r"\_"))
        if self.loss.parameters and isinstance(self.loss.parameters[0], float):
            name += f"[{self.loss.parameters[0]:g}]"
        label = f"{y:g}" if isinstance(y, float) else "y"
        if self.is_margin:
            body = f"{name}({ {'1': '', '-1': minus, 'y': 'y '}[label] }{f})"
        elif self.loss.name == "poisson":
            body = f"[exp {f} {minus} {label} {f}]"
        elif self.loss.likelihood:
            body = f"{name}({f.strip('()')}, {label})"
        elif self.loss.is_margin:
            body = f"({label} {minus} {f}){notation.pick('²', '^2')}"
        else:
            body = f"{name}({label} {minus} {f})"
        return f"{show_mean(self.rows, notation)} {body}"

    def __repr__(self) -> str:
        y = f"{self.rows.y:+g}" if isinstance(self.rows.y, float) else "y"
        return f"mean_loss({self.loss.name!r}, {show_sample(self.rows)}, {y})"


@dataclass(frozen=True, eq=False, repr=False)
class MeanScore(Stored):
    """The weighted mean of f + offset, or of y·(f + offset) if it is ``labelled``."""

    rows: Rows
    names: Names = None
    labelled: bool = False

    def __getstate__(self) -> dict[str, Any]:
        return sample_state(self.rows) | {"names": self.names, "labelled": self.labelled}

    def __setstate__(self, state: dict[str, Any]) -> None:
        rows = reloaded(sample_arguments(state))
        vars(self).update(vars(MeanScore(rows, state["names"], state["labelled"])))

    def values(self, coefs: Array, intercepts: Array) -> Array:
        """Return this mean under each of some models."""
        return _means(self.rows, np.multiply if self.labelled else _first, coefs, intercepts)

    def formula(self, notation: Notation) -> str:
        return f"{show_mean(self.rows, notation)} {'y ' * self.labelled}{_score(self.rows)}"

    def __repr__(self) -> str:
        return f"mean_score({show_sample(self.rows)})"


def relabelled(rows: Rows, y: float) -> Rows:
    """Return rows that share one label, under another. What is known of them is kept."""
    other = copy.copy(rows)
    other.y = y
    return other


def _shared(values: Any, name: str) -> float | None:
    """Return a value that is one number for all rows, or None if it is one per row."""
    if values is None or is_dask(values) or (np.iterable(values) and not isinstance(values, str)):
        return None
    return float(as_vector([values], name, 1, "term")[0])


def load_labelled(X: Any, y: Any, sample_weight: Any, offset: Any) -> tuple[Rows, Names]:
    """Load rows whose label and offset may each be one number."""
    label, shift = _shared(y, "y"), _shared(offset, "offset")
    y, offset = (None if label is not None else y), (None if shift is not None else offset)
    rows, names = load_sample(X, "X", y=y, weight=sample_weight, offset=offset)
    rows.y = rows.y if label is None else label
    rows.offset = rows.offset if shift is None else shift
    return rows, names


def sample_state(rows: Rows) -> dict[str, Any]:
    if rows.seal:
        rows.seal.check()
    return {"X": rows.X, "y": rows.y, "sample_weight": rows.weight, "offset": rows.offset}


def reloaded(state: dict[str, Any]) -> Rows:
    weight = None if isinstance(state["sample_weight"], float) else state["sample_weight"]
    return load_labelled(state["X"], state["y"], weight, state["offset"])[0]


def mean_score(X: Any, *, sample_weight: Any = None) -> Term:
    """Return the weighted mean of the scores f(X). It is linear, so it may be subtracted.

    Parameters
    ----------
    X : matrix of shape (n, d)
    sample_weight : array of shape (n,), optional
    """
    try:
        return Term.of(MeanScore(*load_sample(X, "X", weight=sample_weight)))
    except InputError as error:
        raise InputError(f"mean_score(...): {error}") from None
