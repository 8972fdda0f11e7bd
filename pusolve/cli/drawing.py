"""``--plot``: the library's pictures, side by side in one file."""

import warnings
from argparse import Namespace
from collections.abc import Callable, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from pusolve.cli.choose import Choice, basis_of
from pusolve.cli.dataset import Dataset
from pusolve.cli.files.destination import check_output
from pusolve.cli.files.frames import require_extra
from pusolve.cli.files.table import Note
from pusolve.cli.model import Model
from pusolve.cli.parser import PANELS
from pusolve.cli.posing import pose
from pusolve.errors import InputError, NegativeRiskWarning, unknown_choice
from pusolve.reference.formats.atomic import replacing

_ENDINGS = (".png", ".svg", ".pdf", ".jpg", ".jpeg", ".eps")


def check_plot(path: str | None, others: Sequence[str | None]) -> None:
    if path is not None:
        if Path(path).suffix.lower() not in _ENDINGS:
            raise InputError(f"--plot takes a file ending in .png, .svg or .pdf, not {path!r}.")
        check_output(path, others)
        require_extra("matplotlib", "plot", "--plot")


def save(path: str, panels: Sequence[Callable[..., Any]]) -> None:
    """Call each panel with its ``ax``. No window or display is involved."""
    from matplotlib.figure import Figure

    across = min(len(panels), 2)
    down = -(-len(panels) // across)
    figure = Figure(figsize=(7.2 * across, 4.2 * down), layout="constrained")
    for position, draw in enumerate(panels, 1):
        draw(ax=figure.add_subplot(down, across, position))
    with replacing(path) as scratch:
        figure.savefig(scratch, dpi=130)


def fit_panels(args: Namespace, data: Dataset) -> list[str]:
    """The panels asked for, or by default all that say something about this fit."""
    if args.plot is None:
        if args.panels is not None:
            raise InputError("--panels says what --plot shows. Give --plot FILE too.")
        return []
    pu = data.task == "pu"
    searched = (args.lam is None and args.alpha is None) or basis_of(args) != "linear"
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


def _draw_path(sample: Dataset, choice: Choice, note: Note, ax: Any) -> None:
    from pusolve.plots import plot_path
    from pusolve.solvers import solve_path

    lam = choice.settings["lam"]
    lams = lam * np.logspace(-1.5, 3, 28) if lam else np.r_[0, np.logspace(-5, 2, 29)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NegativeRiskWarning)
        problem = pose(sample, choice.settings, choice.transform)
        solutions = solve_path(problem, lams, tol=1e-6, strict=False)
    good = [i for i, found in enumerate(solutions) if found.status in ("optimal", "local")]
    if len(good) < len(lams):
        note(f"The path leaves out {len(lams) - len(good)} values of lambda, not being certified.")
    names: Sequence[str] | None = sample.encoder.feature_names
    if choice.transform.sigma is not None:
        names = [f"direction {j + 1}" for j in range(problem.n_features)]
    elif names is None:
        names = [f"x{j + sample.encoder.first_index}" for j in range(problem.n_features)]
    plot_path([solutions[i] for i in good], lams[good], feature_names=names, chosen_lam=lam, ax=ax)


def draw_fit(
    path: str, panels: Sequence[str], sample: Dataset, choice: Choice, model: Model, note: Note
) -> None:
    import pusolve.plots as plots

    def samples() -> list[Any]:
        return [sample.X[rows] for rows in sample.pu_rows(model.settings["sampling"])]

    encoded = SimpleNamespace(decision_function=model._scores)
    drawers: dict[str, Callable[..., Any]] = {
        "scores": lambda ax: plots.plot_scores(*map(model._scores, samples()), ax=ax),
        "boundary": lambda ax: plots.plot_boundary(
            encoded, *samples(), feature_names=model.feature_names, ax=ax
        ),
        "cv": lambda ax: plots.plot_cv(choice.search, ax=ax),
        "path": lambda ax: _draw_path(sample, choice, note, ax),
        "losses": lambda ax: plots.plot_losses(ax=ax),
    }
    save(path, [drawers[name] for name in panels])
