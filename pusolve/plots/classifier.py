"""A classifier's scores, its boundary and its loss."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import cycle
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError
from pusolve.losses import LOSSES, Loss, get_loss
from pusolve.plots.canvas import (
    BLUE,
    COLOURS,
    GREY,
    add_legend,
    display_names,
    finite_numbers,
    styled_axes,
)
from pusolve.plots.response import positive_first
from pusolve.rows.inputs import column_names

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_POINTS = 5000


def plot_scores(pos_scores: ArrayLike, unl_scores: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot histograms of the scores of P and of U, each with area 1.

    Parameters
    ----------
    pos_scores, unl_scores : arrays of shape (n_pos,) and (n_unl,)
        From ``decision_function``.
    ax : matplotlib Axes, optional
    """
    pos, unl = (
        finite_numbers("pos_scores", pos_scores, 1),
        finite_numbers("unl_scores", unl_scores, 1),
    )
    # A few wild scores would squeeze all others into one bar, so they join the outermost bars.
    quantiles = np.array([np.quantile(scores, [0.02, 0.98]) for scores in (pos, unl)])
    low, high = min(quantiles.min(), 0), max(quantiles.max(), 0)
    reach, both = (high - low) or np.inf, np.r_[pos, unl, 0]
    low, high = max(low - reach, both.min()), min(high + reach, both.max())
    if high - low < 1e-250:  # Bars of no width have no density.
        low, high = -0.5, 0.5
    edges = np.linspace(low, high, int(np.clip(np.sqrt(len(both)), 10, 50)) + 1)
    beyond = np.count_nonzero((both < low) | (both > high))

    note = f" (the outermost bars include {beyond:,} beyond them)" if beyond else ""
    ax = styled_axes(ax, xlabel=f"score{note}", ylabel="density")
    entries: list[tuple[Any, str]] = []
    for scores, name, colour in ((unl, "unlabeled", GREY), (pos, "positive", BLUE)):
        heights, _ = np.histogram(scores.clip(low, high), edges, density=True)
        bars = ax.stairs(heights, edges, fill=True, fc=(colour, 0.3), ec=colour, linewidth=1.5)
        entries.append((bars, f"{name} ({len(scores):,})"))
    entries.append((ax.axvline(0, color="k", linestyle="--", linewidth=1), "threshold"))
    add_legend(ax, entries, beside=True)
    return ax


def plot_boundary(
    model: Any,
    X_pos: ArrayLike,
    X_unl: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot the rows of P and U in two dimensions, and the curve on which the score is 0.

    Parameters
    ----------
    model : anything with ``decision_function``
        A ``Solution``, a fitted classifier or a pipeline.
    X_pos, X_unl : arrays, frames or sparse matrices with two columns
        At most 5,000 rows of each are drawn, and the legend says so.
    feature_names : sequence of two str, optional
        The default is the frames' or the model's names, or x0 and x1.
    ax : matplotlib Axes, optional
    """
    if not hasattr(model, "decision_function"):
        raise InputError(
            f"model needs a decision_function, which this {type(model).__name__} lacks. Pass a "
            "Solution or a fitted classifier."
        )
    for name, X in (("X_pos", X_pos), ("X_unl", X_unl)):
        # The shape comes first, so that a wide sparse matrix is never made dense.
        shape = X.shape if hasattr(X, "shape") else finite_numbers(name, X, 2).shape
        if shape[1:] != (2,):
            raise InputError(
                f"A boundary can be drawn for two features, but {name} has shape {shape}. "
                "plot_scores() works for any number."
            )
    fitted_on = getattr(model, "feature_names_in_", getattr(model, "feature_names", None))
    sources = (column_names(X_pos), column_names(X_unl), fitted_on)
    known = [list(map(str, source)) for source in sources if source is not None]
    if any(other != known[0] for other in known):
        raise InputError(f"X_pos, X_unl and the model must have the same columns, got {known}.")
    names = display_names(known[0] if feature_names is None and known else feature_names, 2)
    pos, unl = finite_numbers("X_pos", X_pos, 2), finite_numbers("X_unl", X_unl, 2)

    rows = np.vstack([pos, unl])
    margin = np.where(np.ptp(rows, axis=0) > 0, 0.05 * np.ptp(rows, axis=0), 1)
    x, y = np.linspace(rows.min(axis=0) - margin, rows.max(axis=0) + margin, 200).T
    grid: Any = np.dstack(np.meshgrid(x, y)).reshape(-1, 2)
    if fitted_on is not None:
        import pandas as pd

        grid = pd.DataFrame(grid, columns=list(fitted_on))
    scores = finite_numbers("The model's scores", model.decision_function(grid), 1).reshape(
        len(y), -1
    )
    if hasattr(model, "classes_"):
        scores = -scores if positive_first(model) else scores

    ax = styled_axes(ax)
    ax.set_xlabel(names[0], parse_math=False, usetex=False)
    ax.set_ylabel(names[1], parse_math=False, usetex=False)
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    entries: list[tuple[Any, str]] = []
    for points, name, colour in ((unl, "unlabeled", GREY), (pos, "positive", BLUE)):
        shown = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
        style: dict[str, Any] = {"s": 11, "alpha": 0.6, "linewidth": 0}
        if name == "positive":
            style = {"s": 24, "edgecolor": "w", "linewidth": 0.4}
        dots = ax.scatter(points[shown, 0], points[shown, 1], color=colour, zorder=2, **style)
        cut = f"{len(shown):,} of " if len(shown) < len(points) else ""
        entries.append((dots, f"{name} ({cut}{len(points):,})"))
    if scores.max() > 0:
        region = ax.contourf(x, y, scores, [0, 2 * scores.max()], colors=[BLUE], alpha=0.12)
        entries.append((region.legend_elements()[0][0], "predicted positive"))
    if scores.min() < 0 < scores.max():
        ax.contour(x, y, scores, [0], colors="k", linewidths=1.3, zorder=3)
    else:
        ax.set_title("The score has one sign over this whole region", fontsize="medium")
    add_legend(ax, entries, beside=True)
    return ax


def plot_losses(
    losses: str | Loss | Iterable[str | Loss] = ("squared", "logistic", "double_hinge", "hinge"),
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot each loss ℓ(m), and dashed its composite ℓ(m) − ℓ(−m).

    ``PUProblem`` is convex exactly when the loss is convex and its dashed line is straight.

    Parameters
    ----------
    losses : str or Loss, or a sequence of them
        A regression loss is drawn against its residual, and has no composite.
    ax : matplotlib Axes, optional
    """
    chosen = list(map(get_loss, [losses] if isinstance(losses, str | Loss) else losses))
    if not chosen:
        raise InputError("losses is empty; name at least one of pusolve.LOSSES.")
    for loss in (each for each in chosen if each.likelihood):
        raise InputError(
            f"The {loss.name} loss depends on the label y too, so it is not one curve."
        )
    arguments = dict.fromkeys("margin m" if each.is_margin else "residual r" for each in chosen)
    ax = styled_axes(ax, xlabel=", or ".join(arguments), ylabel="loss")
    margins = np.linspace(-2.5, 2.5, 1000)
    entries = []
    # The first named losses keep their colours from picture to picture.
    palette = [*COLOURS[:3], *reversed(COLOURS[3:])]
    colours = {loss: c for loss, c in zip(LOSSES.values(), palette, strict=False) if loss in chosen}
    spare = cycle([each for each in palette if each not in colours.values()] or palette)
    for loss in chosen:
        colour = colours.get(loss) or next(spare)
        # Losses coincide over whole stretches, so those that PUProblem takes are pale bands on
        # which the thin lines of the others stay visible.
        width, alpha = (3.5, 0.6) if loss.linear_composite else (1.2, 1.0)
        style: dict[str, Any] = {"color": colour, "linewidth": width, "alpha": alpha}
        (line,) = ax.plot(margins, loss(margins), **style)
        if not loss.is_margin:
            entries.append((line, loss.name))
            continue
        ax.plot(margins, loss.composite(margins), dashes=(7 / width, 4 / width), **style)
        shape = "linear" if loss.linear_composite else "not linear"
        entries.append((line, f"{loss.name} (composite {shape})"))
    entries.append((ax.plot([], [], "--", color=GREY)[0], "composite ℓ(m) − ℓ(−m)"))
    ax.set(xlim=(-2.5, 2.5), ylim=(-4, 5))
    add_legend(ax, entries, loc="lower left")
    return ax
