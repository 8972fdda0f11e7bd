"""How a model's answer responds to one column."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from pusolve.errors import InputError
from pusolve.plots.canvas import BLUE, GREY, plain_text, styled_axes
from pusolve.rows import matrices
from pusolve.rows.columns import dense
from pusolve.rows.matrices import as_cells

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Every point of a curve costs a scoring of the rows.
_MOST_ROWS, _POINTS, _MOST_LEVELS = 300, 25, 12
_ANSWERS = {
    "predict_proba": "probability",
    "decision_function": "score",
    "predict": "prediction",
}


def positive_first(model: Any) -> bool:
    """Whether the positive label is ``classes_[0]``, for which ``decision_function`` is low."""
    from pusolve.learn.saved.saving import steps_of

    return any(getattr(step, "_positive_first", False) for step in steps_of(model))


def _column_of(X: Any, column: Any) -> np.ndarray:
    """The values of a frame's column by name, or of a matrix's by position."""
    return X[column].to_numpy() if hasattr(X, "iloc") else dense(X[:, [column]])[:, 0]


def _with_column(X: Any, column: Any, values: np.ndarray) -> Any:
    """A copy of a frame or a matrix, with other values in one column."""
    if not hasattr(X, "iloc"):
        return matrices.with_column(X, column, values)
    X = X.copy()
    X[column] = values
    return X


def plot_response(
    model: Any, X: Any, column: str | int, *, name: str | None = None, ax: Axes | None = None
) -> Axes:
    """Plot the model's mean answer over the rows of ``X``, as one column is set to each value.

    A column of numbers gives a curve over the middle 98% of its values, with its deciles marked.
    Any other gives a bar for each of its twelve commonest values.

    Parameters
    ----------
    model : fitted estimator, pipeline or loaded model
        The answer is its probability of a positive if it has one, and otherwise its score.
    X : pandas frame, array or sparse matrix
        Rows like those that the model will see. At most 300, drawn at random, are scored.
    column : str or int
        A frame's column by name, or a matrix's by position.
    name : str, optional
        What to call the column.
    ax : matplotlib Axes, optional
    """
    import pandas as pd

    method = next((method for method in _ANSWERS if hasattr(model, method)), None)
    if method is None:
        raise InputError(f"model must be a fitted estimator, got {type(model).__name__}.")
    framed = isinstance(X, pd.DataFrame)
    if not framed:
        X = as_cells(X)
    if X.ndim != 2 or not X.shape[0] or column not in (X.columns if framed else range(X.shape[1])):
        raise InputError(
            f"X, of shape {X.shape}, has no values in a column {column!r}. Give the name of a "
            "frame's column, or the position of a matrix's."
        )
    values = pd.Series(_column_of(X, column))
    chosen = np.random.default_rng(0).permutation(X.shape[0])[:_MOST_ROWS]
    rows = X.iloc[chosen] if framed else X[chosen]

    kind = object if values.dtype.kind == "O" else None

    def response(value: Any) -> float:
        changed = _with_column(rows, column, np.full(len(chosen), value, dtype=kind))
        answer = getattr(model, method)(changed)
        if positive_first(model):
            answer = answer[:, ::-1] if method == "predict_proba" else -answer
        return float(np.mean(answer[:, 1] if method == "predict_proba" else answer))

    ax = styled_axes(ax, ylabel=f"mean {_ANSWERS[method]}")
    label = plain_text(name or (column if framed else f"x{column}"))
    ax.set_xlabel(label, parse_math=False, usetex=False)
    known = values.dropna()
    if values.dtype.kind in "fiu" and known.nunique() > 2:
        low, high = known.quantile([0.01, 0.99])
        grid = np.linspace(*((low, high) if low < high else (known.min(), known.max())), _POINTS)
        # A column of few values may be a category, which has no values in between.
        grid = np.sort(known.unique()) if known.nunique() <= _POINTS else grid
        ax.plot(grid, list(map(response, grid)), color=BLUE)
        deciles = known.quantile(np.arange(1, 10) / 10)
        ax.vlines(deciles, 0, 0.03, color=GREY, transform=ax.get_xaxis_transform())
        if len(known) < len(values):
            ax.axhline(response(np.nan), color=GREY, linestyle="--", label="missing")
            ax.legend(frameon=False, fontsize="small")
        return ax
    levels = values.value_counts(dropna=False).index[:_MOST_LEVELS]
    ax.bar(range(len(levels)), list(map(response, levels)), color=BLUE)
    ticks = ["(missing)" if pd.isna(level) else plain_text(level) for level in levels]
    style: dict[str, Any] = {"rotation": 30, "ha": "right", "parse_math": False, "usetex": False}
    ax.set_xticks(range(len(levels)), ticks, **style)
    return ax
