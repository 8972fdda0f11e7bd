"""What every plot shares: the axes, the colours, the legend and the checks on its input."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from pusolve.errors import InputError, PusolveError
from pusolve.losses import Array
from pusolve.rows.inputs import as_array, densified

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours, which readers with colour blindness can tell apart.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
BLUE, RED, GREEN, GREY = *COLOURS[:3], "#8A8A8A"


class _MatplotlibMissingError(PusolveError, ImportError):
    pass


def styled_axes(ax: Axes | None, **labels: str) -> Axes:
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
    ax.grid(color=GREY, alpha=0.15)
    ax.set_axisbelow(True)
    return ax


def add_legend(
    ax: Axes, entries: Sequence[tuple[Any, str]], *, beside: bool = False, **options: Any
) -> None:
    if beside:
        options |= {"loc": "upper left", "bbox_to_anchor": (1.01, 1)}
    # Labels go in afterwards: matplotlib drops one that starts with "_" and typesets "$...$".
    handles = [handle for handle, _ in entries]
    legend = ax.legend(handles, [" "] * len(handles), frameon=False, fontsize="small", **options)
    for text, (_, label) in zip(legend.get_texts(), entries, strict=True):
        text.set(text=label, parse_math=False, usetex=False)


def display_names(names: Iterable[object] | None, n: int) -> list[str]:
    if names is None:
        return [f"x{j}" for j in range(n)]
    listed = [names] if isinstance(names, str) else list(names)
    if len(listed) != n:
        raise InputError(f"feature_names has {len(listed)} names for {n} features.")
    return [plain_text(name) for name in listed]


def plain_text(name: object) -> str:
    """Put a name on one line, short enough to leave room for the picture."""
    text = "".join(c if c.isprintable() else " " for c in str(name))
    return text if len(text) <= 36 else f"{text[:22]}…{text[-13:]}"


def finite_numbers(name: str, values: Any, ndim: int) -> Array:
    values = as_array(densified(values), name)
    try:
        array = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise InputError(f"{name} must hold numbers: {error}") from None
    if array.ndim != ndim or array.size == 0:
        raise InputError(f"{name} must be a non-empty {ndim}-D array, got shape {array.shape}.")
    if not np.isfinite(array).all():
        row = np.argwhere(~np.isfinite(array))[0, 0]
        raise InputError(f"{name} must be finite, got {array[row]} at position {row}.")
    return array
