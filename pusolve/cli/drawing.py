"""``--plot``: the library's pictures, side by side in one file."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

import pusolve
from pusolve.cli.dataset import Dataset
from pusolve.cli.destination import check_output
from pusolve.cli.parser import PANELS
from pusolve.cli.posing import pose
from pusolve.errors import InputError, PusolveWarning, unknown_choice
from pusolve.learn.saved.model import Model
from pusolve.reference.formats.atomic import replacing
from pusolve.tables.files.contents import require_extra
from pusolve.tables.table import Note

_ENDINGS = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps")


def check_plot(path: str | None, others: Sequence[str | None]) -> None:
    if path is not None:
        if Path(path).suffix.lower() not in _ENDINGS:
            raise InputError(f"--plot takes a file ending in .png, .svg or .pdf, not {path!r}.")
        check_output(path, others)
        require_extra("matplotlib", "plot", "--plot")


def save(
    path: str,
    panels: Sequence[Callable[..., Any]],
    *,
    across: int = 2,
    size: tuple[float, float] = (7.2, 4.2),
    sharey: bool = False,
) -> None:
    """Call each panel with its ``ax``. No window or display is involved."""
    from matplotlib.figure import Figure

    across = min(len(panels), across)
    down = -(-len(panels) // across)
    figure = Figure(figsize=(size[0] * across, size[1] * down), layout="constrained")
    for position, draw in enumerate(panels, 1):
        first = figure.axes[0] if sharey and figure.axes else None
        draw(ax=figure.add_subplot(down, across, position, sharey=first))
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def fit_panels(args: Namespace, data: Dataset, searched: bool) -> list[str]:
    """The panels asked for, or by default all that say something about this fit."""
    if args.plot is None:
        if args.panels is not None:
            raise InputError("--panels says what --plot shows. Give --plot FILE too.")
        return []
    pu = data.is_pu
    needs = {
        "scores": None if pu else "a PU model",
        "boundary": None if pu and data.encoder.width == 2 else "a PU model of two features",
        "cv": None if searched else "cross-validation, so leave --lam out",
        "path": None,
        "losses": None if pu else "a PU model",
    }
    if args.panels is None:
        return [name for name in PANELS if not needs[name] and name != "losses"]
    names = [name.strip() for name in args.panels.split(",")]
    for name in names:
        if name not in PANELS:
            raise unknown_choice("panel", name, PANELS)
        if needs[name]:
            raise InputError(f"The {name} panel needs {needs[name]}.")
    return names


def _draw_path(sample: Dataset, model: Model, note: Note, ax: Any) -> None:
    lam = model.settings["lam"]
    lams = lam * np.logspace(-1.5, 3, 28) if lam else np.r_[0, np.logspace(-5, 2, 29)]
    with warnings.catch_warnings(action="ignore", category=PusolveWarning):
        problem = pose(sample, dict(model.settings), model.transformation)
        solutions = pusolve.solve_path(problem, lams, tol=1e-6, strict=False)
    good = [i for i, found in enumerate(solutions) if found.status in ("optimal", "local")]
    if len(good) < len(lams):
        note(f"The path leaves out {len(lams) - len(good)} values of lambda, not being certified.")
    names: Sequence[str] | None = sample.encoder.feature_names
    if not model.transformation.linear:
        names = [f"direction {j + 1}" for j in range(problem.n_features)]
    elif names is None:
        names = [sample.encoder.name_of(j) for j in range(problem.n_features)]
    pusolve.plots.plot_path(
        [solutions[i] for i in good], lams[good], feature_names=names, chosen_lam=lam, ax=ax
    )


def draw_fit(
    path: str, panels: Sequence[str], sample: Dataset, model: Model, search: Any, note: Note
) -> None:
    plots = pusolve.plots

    def samples() -> list[Any]:
        return [sample.X[rows] for rows in sample.pu_rows(model.settings["sampling"])]

    encoded = SimpleNamespace(decision_function=model.encoded_scores)
    drawers: dict[str, Callable[..., Any]] = {
        "scores": lambda ax: plots.plot_scores(*map(model.encoded_scores, samples()), ax=ax),
        "boundary": lambda ax: plots.plot_boundary(
            encoded, *samples(), feature_names=model.feature_names, ax=ax
        ),
        "cv": lambda ax: plots.plot_cv(search, ax=ax),
        "path": lambda ax: _draw_path(sample, model, note, ax),
        "losses": lambda ax: plots.plot_losses(ax=ax),
    }
    save(path, [drawers[name] for name in panels])
