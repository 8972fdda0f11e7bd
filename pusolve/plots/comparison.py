"""Pictures of ``compare`` and ``benchmark``."""

from __future__ import annotations

import textwrap
from typing import TYPE_CHECKING, Any

import numpy as np

from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.plots.canvas import (
    BLUE,
    COLOURS,
    GREEN,
    GREY,
    RED,
    add_legend,
    plain_text,
    styled_axes,
)

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.text import Annotation

_STATUS_STYLE = {"optimal": (BLUE, "o"), "local": (GREEN, "s"), "inaccurate": (RED, "^")}
_TICK = 1e-6  # No time counts as less than this many seconds, so that every ratio is finite.


def plot_comparison(comparison: Any, *, ax: Axes | None = None) -> Axes:
    """Plot each solver's own time against its accuracy. The best are at the lower left.

    Accuracy is each row's ``excess``. One below the rounding of the objective is drawn at that
    level. Candidates, which have no time, and solvers without an answer are listed under the axes.

    Parameters
    ----------
    comparison : Comparison
        The result of ``compare``.
    ax : matplotlib Axes, optional
    """
    if not hasattr(comparison, "rows"):
        raise InputError(f"Pass the result of compare(), not a {type(comparison).__name__}.")
    rows = comparison.rows
    table = np.array([(r.solver_seconds, r.excess, r.objective) for r in rows], float).reshape(
        -1, 3
    )
    drawn = np.isfinite(table).all(axis=1) & (table[:, 0] > 0)
    points = table[drawn, :2]
    floor = np.finfo(float).eps * (min(np.abs(table[drawn, 2]), default=0) or 1)
    points[:, 1] = points[:, 1].clip(floor)
    shown = [row for row, ok in zip(rows, drawn, strict=True) if ok]

    ax = styled_axes(ax, xlabel="seconds in the solver", ylabel="excess objective")
    ax.set(xscale="log", yscale="log")
    ax.xaxis.set_major_formatter("{x:g}")
    ax.tick_params(which="minor", labelbottom=False)
    entries = []
    for status in dict.fromkeys(row.status for row in shown):
        colour, marker = _STATUS_STYLE.get(status, ("k", "X"))
        these = points[[row.status == status for row in shown]]
        dots = ax.scatter(
            these[:, 0], these[:, 1], s=60, color=colour, marker=marker, edgecolor="w", zorder=3
        )
        entries.append((dots, status))
    if shown:
        ax.set_xlim(points[:, 0].min() / 2, points[:, 0].max() * 6)
        ax.set_ylim(points[:, 1].min() / 10, points[:, 1].max() * 10)
        add_legend(ax, entries, beside=True)
    absent = [
        f"{plain_text(row.solver)} ({row.status}"
        + (f", excess {excess:.1e})" if np.isfinite(excess) else ")")
        for row, ok, excess in zip(rows, drawn, table[:, 1], strict=True)
        if not ok
    ]
    if absent:
        note = textwrap.fill("Not shown: " + ", ".join(absent), 90)
        _text(ax, note, (0, 0), (0, -38), xycoords="axes fraction", va="top", color="#555555")
    _label_points(ax, points, [plain_text(row.solver) for row in shown])
    return ax


def plot_profile(benchmark: Any, *, ax: Axes | None = None) -> Axes:
    """Plot the performance profile of each solver. The best curve is the highest.

    At τ, a curve gives the share of the problems on which that solver is certified and takes at
    most τ times as long as the fastest one that is.

    Parameters
    ----------
    benchmark : Benchmark
        The result of ``benchmark``.
    ax : matplotlib Axes, optional
    """
    if not hasattr(benchmark, "times"):
        raise InputError(f"Pass the result of benchmark(), not a {type(benchmark).__name__}.")
    names = [standing.solver for standing in benchmark.summary]
    times = np.array([benchmark.times(name) for name in names]).clip(_TICK)
    solved = np.isfinite(times)
    ratios = np.divide(times, times.min(axis=0), out=np.full(times.shape, np.inf), where=solved)
    end = 2 * ratios[solved].max(initial=1.0)
    ax = styled_axes(ax, xlabel="time, as a multiple of the fastest", ylabel="problems certified")
    entries = []
    for number, (name, own) in enumerate(zip(names, np.sort(ratios), strict=True)):
        steps = np.unique([1.0, *own[np.isfinite(own)], end])
        shares = own.searchsorted(steps, side="right") / len(own)
        lap, colour = divmod(number, len(COLOURS))
        dashes = ("-", "--", ":")[lap % 3]
        (line,) = ax.step(steps, shares, where="post", color=COLOURS[colour], linestyle=dashes)
        entries.append((line, plain_text(name)))
    ax.set(xscale="log", xlim=(1, end), ylim=(-0.02, 1.02))
    ax.xaxis.set_major_formatter("{x:g}")
    ax.yaxis.set_major_formatter("{x:.0%}")
    ax.tick_params(which="minor", labelbottom=False)
    add_legend(ax, entries, beside=True)
    return ax


def _text(ax: Axes, text: str, at: Any, offset: Any, **options: Any) -> Annotation:
    options |= {"parse_math": False, "usetex": False, "fontsize": "small"}
    return ax.annotate(text, at, offset, textcoords="offset points", **options)


def _label_points(ax: Axes, points: Array, labels: list[str]) -> None:
    """Put each label at the nearest place where it covers no point and no other label."""
    from matplotlib.transforms import Bbox

    ax.figure.figure.draw_without_rendering()  # The layout settles the size of the axes.
    dot = 9 * ax.figure.dpi / 72
    taken = [Bbox([at - dot / 2, at + dot / 2]) for at in ax.transData.transform(points)]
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
            leader = {"arrowstyle": "-", "color": GREY, "linewidth": 0.6, "shrinkB": 4}
            _text(ax, "", at, place, arrowprops=leader)
