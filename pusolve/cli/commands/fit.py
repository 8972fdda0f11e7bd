"""``pusolve fit``: choose what is open, solve, save the model and report."""

import math
import warnings
from argparse import Namespace
from pathlib import Path
from typing import Any

from pusolve.cli import drawing
from pusolve.cli.choose import Choice, check_choosable, choose
from pusolve.cli.console import Console
from pusolve.cli.dataset import Dataset, input_paths, load_dataset
from pusolve.cli.files.destination import check_output
from pusolve.cli.model import Model
from pusolve.cli.model_file import write_model
from pusolve.cli.narrowing import narrowed, occupied_columns, widened
from pusolve.cli.posing import check_flags, flagged_transform, pose, settings_of
from pusolve.cli.report import fit_report, fit_text
from pusolve.cli.sampling import sample_in_memory
from pusolve.errors import NegativeRiskWarning, NotConvergedError
from pusolve.solvers import Solution, solve
from pusolve.solvers.table import look_up


def _certificate(solution: Solution) -> dict[str, Any]:
    numbers = {
        name: float(getattr(solution, name)) for name in ("objective", "lower_bound", "gap", "tol")
    }
    # A local optimum has no bound, and JSON has no infinity.
    finite = {name: x if math.isfinite(x) else None for name, x in numbers.items()}
    return {"status": solution.status, **finite, "solver": solution.solver}


def _solve(args: Namespace, console: Console, problem: Any) -> Solution:
    with console.working("solving") as detail:
        options = {"tol": args.tol, "time_limit": args.time_limit, "progress": detail}
        solution = solve(problem, args.solver, strict=False, **options)
    if solution.status in ("optimal", "local"):
        return solution
    remedy = "Give --standardize, or a larger --lam or --tol"
    if args.solver != "auto":
        remedy = "Leave --solver out"
    if args.time_limit is not None and solution.seconds >= args.time_limit:
        remedy = "Raise --time-limit"
    outcome = (
        "gave no answer" if solution.status == "failed" else f"left a gap of {solution.gap:.2g}"
    )
    raise NotConvergedError(
        f"{solution.solver} {outcome}, so the answer is not certified at --tol {args.tol:g}, and "
        f"no model was saved. {' '.join([*solution.notes, remedy])}."
    )


def _model(args: Namespace, data: Dataset, choice: Choice, solution: Solution) -> Model:
    return Model(
        data.task,
        *choice.transform.saved(solution.coef, float(solution.intercept)),
        {**choice.settings, "chosen": choice.chosen, "seed": args.seed},
        _certificate(solution),
        data.encoder,
        choice.transform,
        args.missing or "error",
    )


def _fit(args: Namespace, console: Console, data: Dataset, sample: Dataset) -> None:
    panels = drawing.fit_panels(args, data)
    encoder, used = data.encoder, occupied_columns(data)
    if used is not None:
        data, sample = narrowed(data, used), narrowed(sample, used)
    settings, transform = settings_of(args, data), flagged_transform(args, data)
    choice = choose(args, console, data, sample, settings, transform)
    problem = pose(data, choice.settings, choice.transform)
    with warnings.catch_warnings():
        if "lam" in choice.chosen:
            # Held-out rows have judged overfitting, and better than the training risk's sign can.
            warnings.simplefilter("ignore", NegativeRiskWarning)
        solution = _solve(args, console, problem)
    model = _model(args, data, choice, solution)
    report = fit_report(data, sample, choice, model, solution)
    saved = model if used is None else widened(model, used, encoder)
    report |= {
        "n_features": encoder.width,
        "feature_names": saved.feature_names,
        "coef": saved.coef,
    }
    if args.output is not None:
        write_model(args.output, saved)
    if panels:
        with console.working("drawing"):
            drawing.draw_fit(args.plot, panels, sample, choice, model, console.note)
    report |= {"output": args.output, "plot": args.plot}
    console.result(fit_text(report), report)


def run(args: Namespace, console: Console) -> bool:
    check_flags(args, chooses=True)
    check_choosable(args)
    paths = input_paths(args)
    check_output(args.output, paths)
    drawing.check_plot(args.plot, [*paths, args.output])
    if args.solver != "auto":
        look_up(args.solver)
    if args.scheduler is not None or any(Path(path).is_dir() for path in paths):
        from pusolve.cli.stream.cluster import connected
        from pusolve.cli.stream.training import stream_dataset

        with connected(args, paths, console.note) as threads:
            _fit(args, console, *stream_dataset(args, console, threads))
        return True
    with console.working("reading"):
        data = load_dataset(args, console.note)
    _fit(args, console, data, sample_in_memory(data, args.seed))
    return True
