"""Coefficients and cross-validated risk against λ."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.plots.canvas import (
    COLOURS,
    GREY,
    add_legend,
    display_names,
    finite_numbers,
    styled_axes,
)
from pusolve.statistics import CrossValidation

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_GREY_LINES = 200


def _validation(source: Any) -> CrossValidation | None:
    return source if isinstance(source, CrossValidation) else getattr(source, "cv_", None)


def _choice(source: Any) -> float | None:
    return getattr(source, "lam_", getattr(source, "lam_min", None))


def plot_path(
    solutions: Any,
    lams: ArrayLike | None = None,
    *,
    feature_names: Sequence[str] | None = None,
    chosen_lam: float | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Plot each coefficient against λ.

    The seven largest coefficients are named, and the next 200 are grey. A λ without a solution is
    left blank.

    Parameters
    ----------
    solutions : Path, CrossValidation, or fitted linear estimator that chose its λ
        The latter two mark their choice. A list of solutions needs ``lams``.
    lams : array, optional
    feature_names : sequence of str, optional
        The default is the solutions' own names, or x0, x1, ...
    chosen_lam : float, optional
        Marked with a vertical line.
    ax : matplotlib Axes, optional
    """
    chosen_lam = _choice(solutions) if chosen_lam is None else chosen_lam
    classes = getattr(solutions, "classes_", None)
    solutions = getattr(_validation(solutions), "path", solutions)
    if not hasattr(solutions, "__iter__") or not all(hasattr(one, "coef") for one in solutions):
        raise InputError(
            "solutions must be what solve_path() or cross_validate() returns, or a LinearRegressor "
            "or LinearClassifier that has chosen its lam."
        )
    if lams is None and not hasattr(solutions, "lams"):
        raise InputError("A list of solutions needs lams. Pass what solve_path() returns.")
    grid = finite_numbers("lams", solutions.lams if lams is None else lams, 1)
    if len(solutions) != len(grid):
        raise InputError(f"There are {len(solutions)} solutions for {len(grid)} values in lams.")
    if grid.min() < 0:
        raise InputError(f"lams must be at least 0, got {grid.min():g}.")
    order = np.argsort(grid)
    grid, coefs = grid[order], np.array([solutions[i].coef for i in order])
    # Where a problem is unbounded, its coefficients are only a feasible point.
    coefs[[getattr(solutions[i], "ray", None) is not None for i in order]] = np.nan
    own_names = getattr(solutions[0], "feature_names", None)
    names = display_names(own_names if feature_names is None else feature_names, coefs.shape[-1])
    if coefs.ndim > 2:
        outputs = range(coefs.shape[1]) if classes is None else classes
        names = [f"{name} [{output}]" for output in outputs for name in names]
        coefs = coefs.reshape(len(grid), -1)
    sizes = np.nan_to_num(np.abs(coefs)).max(axis=0)
    count = min(len(COLOURS), int(np.count_nonzero(sizes)))
    named, rest = np.split(np.argsort(-sizes, kind="stable"), [count])

    ax = styled_axes(ax, ylabel="coefficient")
    marker = "o" if len(grid) == 1 else ""
    entries = [
        (ax.plot(grid, coefs[:, j], color=colour, marker=marker)[0], names[j])
        for j, colour in zip(named, COLOURS, strict=False)
    ]
    if len(rest):
        shown = coefs[:, rest[:_MOST_GREY_LINES]]
        lines = ax.plot(grid, shown, color="#C4C4C4", marker=marker, linewidth=0.7, zorder=1)
        cut = f"next {len(lines)} of " if len(lines) < len(rest) else ""
        entries.append((lines[0], f"{cut}{len(rest):,} more"))
    if chosen_lam is not None:
        line = ax.axvline(chosen_lam, color=GREY, linestyle="--", linewidth=1)
        entries.append((line, f"λ = {chosen_lam:.3g}"))
    _lam_axis(ax, grid)
    add_legend(ax, entries, beside=True)
    return ax


def _plot_losses(found: CrossValidation, chosen: float | None, ax: Axes | None) -> Axes:
    shown = np.argsort(found.lams)
    shown = shown[np.isfinite(found.mean[shown])]
    lams, mean, error = found.lams[shown], found.mean[shown], found.standard_error[shown]
    ax, colour = styled_axes(ax, ylabel="cross-validated loss"), COLOURS[0]
    ax.plot(lams, mean, ".-", color=colour, markersize=4)
    band = ax.fill_between(lams, mean - error, mean + error, color=colour, alpha=0.15, linewidth=0)
    entries: list[tuple[Any, str]] = [(band, "± 1 standard error")]
    for rule, lam, style in (("min", found.lam_min, "--"), ("1se", found.lam_1se, ":")):
        line = ax.axvline(lam, color=GREY, linestyle=style, linewidth=1)
        entries.append((line, f"{rule}: λ = {lam:.3g}"))
    at = lams == chosen
    (ring,) = ax.plot(lams[at], mean[at], "ko", markersize=11, markerfacecolor="none")
    _lam_axis(ax, lams)
    add_legend(ax, [*entries, (ring, "chosen")], beside=False)
    return ax


def plot_cv(estimator: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the cross-validated risk against λ, with one curve per basis, and mark the choice.

    Parameters
    ----------
    estimator : CrossValidation, or fitted estimator that chose its λ
    ax : matplotlib Axes, optional
    """
    if (found := _validation(estimator)) is not None:
        return _plot_losses(found, _choice(estimator), ax)
    results = getattr(estimator, "cv_results_", {})
    if "mean_risk" not in results:
        raise InputError(
            "plot_cv needs what cross_validate() returns, or an estimator that chose its lam, "
            "after fit(), such as LinearRegressor or PUClassifierCV; this "
            f"{type(estimator).__name__} has no cross-validation results."
        )
    lams, risk, best = results["lam"], results["mean_risk"], estimator.best_index_
    is_pu = "basis" in results
    curves = np.full(len(lams), "ridge")
    if is_pu:
        pairs = zip(results["basis"], results["width"], strict=True)
        curves = np.array([b if np.isnan(w) else f"Gaussian, width {w:g}" for b, w in pairs])

    what = "error rate (zero-one PU risk)" if is_pu else "mean squared error"
    ax = styled_axes(ax, ylabel=f"cross-validated {what}")
    entries: list[tuple[Any, str]] = []
    for k, name in enumerate(dict.fromkeys(curves)):
        rows = np.flatnonzero(curves == name)
        rows, colour = rows[np.argsort(lams[rows])], COLOURS[k % len(COLOURS)]
        (line,) = ax.plot(lams[rows], risk[rows], ".-", color=colour, markersize=4)
        entries.append((line, name))
        if best in rows and "std_risk" in results:
            low, high = (risk[rows] + sign * results["std_risk"][rows] for sign in (-1, 1))
            band = ax.fill_between(lams[rows], low, high, color=colour, alpha=0.15, linewidth=0)
            entries.append((band, "± 1 s.d. over folds"))
    (ring,) = ax.plot(lams[best], risk[best], "ko", markersize=11, markerfacecolor="none")
    _lam_axis(ax, lams)
    add_legend(
        ax, [*(entries if is_pu else []), (ring, f"chosen: λ = {lams[best]:.3g}")], beside=is_pu
    )
    return ax


def _lam_axis(ax: Axes, lams: Array) -> None:
    ax.set_xlabel("λ")
    if lams.min() > 0:
        ax.set_xscale("log")
        if lams.max() < 10 * lams.min():  # Minor ticks then get labels, which would overlap.
            ax.set_xticks(np.unique(np.geomspace(lams.min(), lams.max(), 4)))
            ax.xaxis.set_major_formatter("{x:.2g}")
            ax.minorticks_off()
    elif lams.max() > 0:  # Ridge allows λ = 0, which a log axis would drop without a word.
        ax.set_xscale("symlog", linthresh=10 ** np.floor(np.log10(lams[lams > 0].min())))
        ax.set_xlim(left=0)
