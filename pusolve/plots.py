"""Pictures of solvers, paths, scores and losses. They need matplotlib, the extra ``plot``.

Each function draws on ``ax``, or on a new figure, and returns the axes. None shows or saves it.
"""

from __future__ import annotations

import textwrap
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from pusolve.errors import InputError, PusolveError
from pusolve.losses import Array, get_loss

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

__all__ = ["plot_boundary", "plot_comparison", "plot_cv", "plot_losses", "plot_path", "plot_scores"]

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_BLUE, _RED, _GREEN, _GREY = *_COLOURS[:3], "#8A8A8A"
_STATUS_STYLE = {"optimal": (_BLUE, "o"), "local": (_GREEN, "s"), "inaccurate": (_RED, "^")}
_MOST_GREY_LINES = 200
_MOST_POINTS = 5000


class _MatplotlibMissingError(PusolveError, ImportError):
    pass


def plot_comparison(comparison: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each solver's time against its accuracy. The best are at the lower left.

    Accuracy is the excess over the best lower bound. An excess below the rounding of the objective
    is drawn at that level. Rows without a time or an answer are listed under the axes.

    Parameters
    ----------
    comparison : Comparison
        The result of ``compare``.
    ax : matplotlib Axes, optional
    """
    if not hasattr(comparison, "rows"):
        raise InputError(f"Pass the result of compare(), not a {type(comparison).__name__}.")
    rows = comparison.rows
    table = np.array([(r.seconds, r.excess, r.objective) for r in rows], float).reshape(-1, 3)
    drawn = np.isfinite(table).all(axis=1) & (table[:, 0] > 0)
    points = table[drawn, :2]
    floor = np.finfo(float).eps * (min(np.abs(table[drawn, 2]), default=0) or 1)
    points[:, 1] = points[:, 1].clip(floor)
    shown = [row for row, ok in zip(rows, drawn, strict=True) if ok]

    ax = _axes(ax, xlabel="seconds", ylabel="objective − best lower bound")
    ax.set(xscale="log", yscale="log")
    entries = []
    for status in dict.fromkeys(row.status for row in shown):
        colour, marker = _STATUS_STYLE.get(status, ("k", "X"))
        these = points[[row.status == status for row in shown]]
        dots = ax.scatter(*these.T, s=60, color=colour, marker=marker, edgecolor="w", zorder=3)
        entries.append((dots, status))
    if shown:
        ax.set_xlim(points[:, 0].min() / 2, points[:, 0].max() * 4)
        ax.set_ylim(points[:, 1].min() / 10, points[:, 1].max() * 10)
        _legend(ax, entries, loc="lower left", bbox_to_anchor=(0, 1), ncols=len(entries))
    absent = [
        f"{_plain(row.solver)} ({'no time' if np.isfinite(excess) else row.status})"
        for row, ok, excess in zip(rows, drawn, table[:, 1], strict=True)
        if not ok
    ]
    if absent:
        note = textwrap.fill("Not shown: " + ", ".join(absent), 100)
        _text(ax, note, (0, 0), (0, -38), xycoords="axes fraction", va="top", color="#555555")
    _label_points(ax, points, [_plain(row.solver) for row in shown])
    return ax


def plot_path(
    solutions: Sequence[Any],
    lams: ArrayLike,
    *,
    feature_names: Sequence[str] | None = None,
    chosen_lam: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each coefficient against λ.

    The seven largest coefficients are named, and the next 200 are grey.

    Parameters
    ----------
    solutions, lams : list of Solution, and array
        What ``solve_path`` returned, and the values of λ that it was given.
    feature_names : sequence of str, optional
        The default is the solutions' own names, or x0, x1, ...
    chosen_lam : float, optional
        Marked with a vertical line.
    ax : matplotlib Axes, optional
    """
    grid = _numbers("lams", lams, 1)
    if not np.iterable(solutions) or not all(hasattr(one, "coef") for one in solutions):
        raise InputError("solutions must be the list that solve_path() returns.")
    if len(solutions) != len(grid):
        raise InputError(f"There are {len(solutions)} solutions for {len(grid)} values in lams.")
    if grid.min() < 0:
        raise InputError(f"lams must be at least 0, got {grid.min():g}.")
    order = np.argsort(grid)
    grid, coefs = grid[order], np.array([solutions[i].coef for i in order])
    own_names = getattr(solutions[0], "feature_names", None)
    names = _names(own_names if feature_names is None else feature_names, coefs.shape[1])
    largest = np.argsort(-np.nan_to_num(np.abs(coefs)).max(axis=0), kind="stable")
    named, rest = largest[: len(_COLOURS)], largest[len(_COLOURS) :]

    ax = _axes(ax, ylabel="coefficient")
    marker = "o" if len(grid) == 1 else ""
    entries = [
        (ax.plot(grid, coefs[:, j], color=colour, marker=marker)[0], names[j])
        for j, colour in zip(named, _COLOURS, strict=False)
    ]
    if len(rest):
        shown = coefs[:, rest[:_MOST_GREY_LINES]]
        lines = ax.plot(grid, shown, color="#C4C4C4", marker=marker, linewidth=0.7, zorder=1)
        cut = f"next {len(lines)} of " if len(lines) < len(rest) else ""
        entries.append((lines[0], f"{cut}{len(rest):,} more"))
    if chosen_lam is not None:
        line = ax.axvline(chosen_lam, color=_GREY, linestyle="--", linewidth=1)
        entries.append((line, f"λ = {chosen_lam:.3g}"))
    _lam_axis(ax, grid)
    _legend(ax, entries, beside=True)
    return ax


def plot_cv(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated risk against λ, with one curve per basis, and mark the choice.

    Parameters
    ----------
    estimator : fitted PUClassifierCV or RidgeRegressorCV
    ax : matplotlib Axes, optional
    """
    results = getattr(estimator, "cv_results_", {})
    if "mean_risk" not in results:
        raise InputError(
            "plot_cv needs a PUClassifierCV or a RidgeRegressorCV after fit(); this "
            f"{type(estimator).__name__} has no cross-validation results."
        )
    lams, risk, best = results["lam"], results["mean_risk"], estimator.best_index_
    is_pu = "basis" in results
    curves = np.full(len(lams), "ridge")
    if is_pu:
        pairs = zip(results["basis"], results["width"], strict=True)
        curves = np.array([b if np.isnan(w) else f"Gaussian, width {w:g}" for b, w in pairs])

    what = "error rate (zero-one PU risk)" if is_pu else "mean squared error"
    ax = _axes(ax, ylabel=f"cross-validated {what}")
    entries = []
    for k, name in enumerate(dict.fromkeys(curves)):
        rows = np.flatnonzero(curves == name)
        rows, colour = rows[np.argsort(lams[rows])], _COLOURS[k % len(_COLOURS)]
        (line,) = ax.plot(lams[rows], risk[rows], ".-", color=colour, markersize=4)
        entries.append((line, name))
        if best in rows and "std_risk" in results:
            low, high = (risk[rows] + sign * results["std_risk"][rows] for sign in (-1, 1))
            band = ax.fill_between(lams[rows], low, high, color=colour, alpha=0.15, linewidth=0)
            entries.append((band, "± 1 s.d. over folds"))
    (ring,) = ax.plot(lams[best], risk[best], "ko", markersize=11, markerfacecolor="none")
    _lam_axis(ax, lams)
    _legend(
        ax, [*(entries if is_pu else []), (ring, f"chosen: λ = {lams[best]:.3g}")], beside=is_pu
    )
    return ax


def plot_scores(pos_scores: ArrayLike, unl_scores: ArrayLike, *, ax: Axes | None = None) -> Axes:
    """Plot histograms of the scores of P and of U, each with area 1.

    Parameters
    ----------
    pos_scores, unl_scores : arrays of shape (n_pos,) and (n_unl,)
        From ``decision_function``.
    ax : matplotlib Axes, optional
    """
    pos, unl = _numbers("pos_scores", pos_scores, 1), _numbers("unl_scores", unl_scores, 1)
    # A few wild scores would squeeze all others into one bar, so they join the outermost bars.
    quantiles = np.array([np.quantile(scores, [0.02, 0.98]) for scores in (pos, unl)])
    low, high = min(quantiles.min(), 0), max(quantiles.max(), 0)
    reach, both = (high - low) or np.inf, np.r_[pos, unl, 0]
    low, high = max(low - reach, both.min()), min(high + reach, both.max())
    edges = np.histogram_bin_edges([low, high], int(np.clip(np.sqrt(len(both)), 10, 50)))
    beyond = np.count_nonzero((both < low) | (both > high))

    note = f" (the outermost bars include {beyond:,} beyond them)" if beyond else ""
    ax = _axes(ax, xlabel=f"score{note}", ylabel="density")
    entries: list[tuple[Any, str]] = []
    for scores, name, colour in ((unl, "unlabeled", _GREY), (pos, "positive", _BLUE)):
        heights, _ = np.histogram(scores.clip(low, high), edges, density=True)
        bars = ax.stairs(heights, edges, fill=True, color=colour, alpha=0.55)
        entries.append((bars, f"{name} ({len(scores):,})"))
    entries.append((ax.axvline(0, color="k", linestyle="--", linewidth=1), "threshold"))
    _legend(ax, entries, beside=True)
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
        if np.shape(X)[1:] != (2,):
            raise InputError(
                f"A boundary can be drawn for two features, but {name} has shape {np.shape(X)}. "
                "plot_scores() works for any number."
            )
    fitted_on = getattr(model, "feature_names_in_", getattr(model, "feature_names", None))
    sources = (getattr(X_pos, "columns", None), getattr(X_unl, "columns", None), fitted_on)
    known = [list(map(str, source)) for source in sources if source is not None]
    if any(other != known[0] for other in known):
        raise InputError(f"X_pos, X_unl and the model must have the same columns, got {known}.")
    names = _names(known[0] if feature_names is None and known else feature_names, 2)
    pos, unl = _numbers("X_pos", X_pos, 2), _numbers("X_unl", X_unl, 2)

    rows = np.vstack([pos, unl])
    margin = np.where(np.ptp(rows, axis=0) > 0, 0.05 * np.ptp(rows, axis=0), 1)
    x, y = np.linspace(rows.min(axis=0) - margin, rows.max(axis=0) + margin, 200).T
    grid: Any = np.dstack(np.meshgrid(x, y)).reshape(-1, 2)
    if fitted_on is not None:
        import pandas as pd

        grid = pd.DataFrame(grid, columns=list(fitted_on))
    scores = _numbers("The model's scores", model.decision_function(grid), 1).reshape(len(y), -1)

    ax = _axes(ax)
    ax.set_xlabel(names[0], parse_math=False, usetex=False)
    ax.set_ylabel(names[1], parse_math=False, usetex=False)
    ax.set(xlim=(x[0], x[-1]), ylim=(y[0], y[-1]))
    entries: list[tuple[Any, str]] = []
    for points, name, colour in ((unl, "unlabeled", _GREY), (pos, "positive", _BLUE)):
        shown = np.random.default_rng(0).permutation(len(points))[:_MOST_POINTS]
        dots = ax.scatter(*points[shown].T, s=12, color=colour, alpha=0.7, linewidth=0, zorder=2)
        cut = f"{len(shown):,} of " if len(shown) < len(points) else ""
        entries.append((dots, f"{name} ({cut}{len(points):,})"))
    if scores.max() > 0:
        region = ax.contourf(x, y, scores, [0, 2 * scores.max()], colors=[_BLUE], alpha=0.12)
        entries.append((region.legend_elements()[0][0], "predicted positive"))
    if scores.min() < 0 < scores.max():
        ax.contour(x, y, scores, [0], colors="k", linewidths=1.3, zorder=3)
    else:
        ax.set_title("The score has one sign over this whole region", fontsize="medium")
    _legend(ax, entries, beside=True)
    return ax


def plot_losses(
    losses: str | Iterable[str] = ("squared", "logistic", "double_hinge", "hinge"),
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot each loss ℓ(m), and dashed its composite ℓ(m) − ℓ(−m).

    ``PUProblem`` is convex exactly when the loss is convex and its dashed line is straight.

    Parameters
    ----------
    losses : str, or sequence of str
        Names in ``pusolve.LOSSES``.
    ax : matplotlib Axes, optional
    """
    chosen = [get_loss(name) for name in ([losses] if isinstance(losses, str) else losses)]
    if not chosen:
        raise InputError("losses is empty; name at least one of pusolve.LOSSES.")
    ax = _axes(ax, xlabel="margin m", ylabel="loss")
    margins = np.linspace(-2.5, 2.5, 1000)
    entries = []
    for k, loss in enumerate(chosen):
        # Losses coincide over whole stretches, so each is drawn thinner than the one beneath it.
        colour, width = _COLOURS[k % len(_COLOURS)], 2.6 - 1.3 * k / max(len(chosen) - 1, 1)
        (line,) = ax.plot(margins, loss(margins), color=colour, linewidth=width)
        ax.plot(margins, loss.composite(margins), color=colour, linewidth=1.2, linestyle="--")
        shape = "linear" if loss.linear_composite else "not linear"
        entries.append((line, f"{loss.name.replace('_', ' ')} (composite {shape})"))
    entries.append((ax.plot([], [], "--", color=_GREY)[0], "composite ℓ(m) − ℓ(−m)"))
    ax.set(xlim=(-2.5, 2.5), ylim=(-4, 5))
    _legend(ax, entries, loc="lower left")
    return ax


def _axes(ax: Axes | None, **labels: str) -> Axes:
    if ax is None:
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise _MatplotlibMissingError(
                f"Plots need matplotlib, which could not be imported ({error}). Install it with "
                "`pip install matplotlib`, or install pusolve with its extra `plot`."
            ) from error
        _, ax = pyplot.subplots(figsize=(7.2, 4.2), layout="constrained")
    ax.set(**labels)
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(color=_GREY, alpha=0.15)
    ax.set_axisbelow(True)
    return ax


def _lam_axis(ax: Axes, lams: Array) -> None:
    ax.set_xlabel("λ")
    if lams.min() > 0:
        ax.set_xscale("log")
    elif lams.max() > 0:  # Ridge allows λ = 0, which a log axis would drop without a word.
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(lams[lams > 0].min())))
        ax.set_xlim(left=0)


def _legend(
    ax: Axes, entries: Sequence[tuple[Any, str]], *, beside: bool = False, **options: Any
) -> None:
    if beside:
        options |= {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
    # Labels go in afterwards: matplotlib drops one that starts with "_" and typesets "$...$".
    handles = [handle for handle, _ in entries]
    legend = ax.legend(handles, [" "] * len(handles), frameon=False, fontsize="small", **options)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False, usetex=False)


def _text(ax: Axes, text: str, at: Any, offset: Any, **options: Any) -> Annotation:
    options |= {"parse_math": False, "usetex": False, "fontsize": "small"}
    return ax.annotate(text, at, offset, textcoords="offset points", **options)


def _label_points(ax: Axes, points: Array, labels: list[str]) -> None:
    """Put each label at the nearest place where it covers no point and no other label."""
    from matplotlib.transforms import Bbox

    dot = 9 * ax.figure.dpi / 72
    taken = [Bbox.from_bounds(*(at - dot / 2), dot, dot) for at in ax.transData.transform(points)]
    rises = [0, *(sign * 12 * step for step in range(1, 12) for sign in (1, -1))]
    places = [(side * (18 if rise else 8), rise) for rise in rises for side in (1, -1)]
    for at, label in zip(points, labels, strict=True):
        text = _text(ax, label, at, places[0], va="center")
        for place in [*places, places[0]]:
            text.set(position=place, ha="left" if place[0] > 0 else "right")
            box = text.get_window_extent()
            if all(ax.bbox.contains(*c) for c in box.corners()) and not box.count_overlaps(taken):
                break
        taken.append(box)
        if place[1]:
            leader = {"arrowstyle": "-", "color": _GREY, "linewidth": 0.6, "shrinkB": 4}
            _text(ax, "", at, place, arrowprops=leader)


def _names(names: Iterable[object] | None, n: int) -> list[str]:
    if names is None:
        return [f"x{j}" for j in range(n)]
    listed = [names] if isinstance(names, str) else list(names)
    if len(listed) != n:
        raise InputError(f"feature_names has {len(listed)} names for {n} features.")
    return [_plain(name) for name in listed]


def _plain(name: object) -> str:
    """Put a name on one line, short enough to leave room for the picture."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= 36 else f"{text[:22]}…{text[-13:]}"


def _numbers(name: str, values: Any, ndim: int) -> Array:
    try:
        array = np.asarray(values.toarray() if sparse.issparse(values) else values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if array.ndim != ndim or array.size == 0:
        raise InputError(f"{name} must be a non-empty {ndim}-D array, got shape {array.shape}.")
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(f"{name} must be finite, got {array[row]} at position {row}.")
    return array
