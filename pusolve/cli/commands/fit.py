"""``pusolve fit``: choose what is open, solve, save the model and report."""

import warnings
from argparse import Namespace
from dataclasses import replace
from types import SimpleNamespace
from typing import Any

import numpy as np
from scipy import sparse

import pusolve
from pusolve.cli import drawing
from pusolve.cli.console import Console
from pusolve.cli.dataset import Dataset, load_dataset
from pusolve.cli.destination import check_output
from pusolve.cli.inputs import input_paths, opened, read_options, request
from pusolve.cli.penalty import ends, penalty_options, penalty_settings
from pusolve.cli.posing import check_flags, flagged_transform, pose, settings_of
from pusolve.cli.report import fit_report, fit_text
from pusolve.cli.targets import require_classes, residual_target, task_of
from pusolve.errors import InputError, NegativeRiskWarning, NotConvergedError
from pusolve.learn.columns import Ranges
from pusolve.learn.saved.estimators import transform_of
from pusolve.learn.saved.model import Model, certificate_of
from pusolve.learn.saved.schema import write_model
from pusolve.learn.saved.transform import Transform
from pusolve.losses import get_loss
from pusolve.solvers.table import look_up
from pusolve.statistics.folds import folds_for
from pusolve.statistics.selection import search_lams
from pusolve.tables.columns import Text

FOLDS, TARGET_FOLDS = 5, 10


def _biased(args: Namespace) -> bool:
    """Whether the problem is the weighted baseline, which no estimator poses."""
    return args.risk == "weighted" and args.loss is not None and not get_loss(args.loss).symmetric


def _open(args: Namespace) -> list[str]:
    """What the flags leave to be chosen."""
    left = {
        "prior": args.target is None and args.prior is None,
        "lam": args.lam is None and args.alpha is None,
        "basis": args.basis != "linear",
    }
    return [name for name, is_open in left.items() if is_open]


def _estimator(
    args: Namespace,
    console: Console,
    sample: Dataset,
    settings: dict[str, Any],
    transform: Transform,
) -> Any:
    """The library's estimator that chooses what is open."""
    options = {"fit_intercept": settings["fit_intercept"], "tol": args.tol}
    options |= penalty_options(settings, sample.encoder, transform, ridge=not sample.is_pu)
    if not sample.is_pu:
        return pusolve.RidgeRegressorCV(**options)
    fewest = min(sample.n_positive, sample.n_rows - sample.n_positive)
    if fewest < 2:
        raise InputError("Choosing takes 2 positives and 2 other rows. Give --prior and --lam.")
    options |= {"prior": args.prior or "auto", "sampling": settings["sampling"]}
    options |= {"nonnegative": args.risk == "nonnegative", "random_state": args.seed}
    options |= {} if _biased(args) else {"loss": settings["loss"]}
    # Scaling the loss and λ together changes nothing, and the estimators use a scale of 1.
    lam = args.lam and args.lam / settings["loss_scale"]
    if _open(args) == ["prior"]:
        return pusolve.PUClassifier(lam=lam, **options)
    options |= {"basis": args.basis, "cv": min(FOLDS, fewest), "progress": console.detail}
    return pusolve.PUClassifierCV(lams=lam and [lam], **options)


def _search(
    args: Namespace,
    console: Console,
    sample: Dataset,
    settings: dict[str, Any],
    transform: Transform,
) -> Any:
    """Cross-validate as the linear estimators do, and return their ``cv_`` and ``lam_``."""
    require_classes(sample, 2, "Give --lam, or drop or merge that class")
    weight = np.ones(sample.n_rows) if sample.weight is None else sample.weight
    classes = sample.y if sample.outcome.classes else None
    found = search_lams(
        pose(sample, settings | {"lam": 1.0}, transform),
        standardised=args.standardize,
        tol=args.tol,
        folds=folds_for(TARGET_FOLDS, weight, classes, args.seed),
        random_state=args.seed,
        progress=console.detail,
    )
    return SimpleNamespace(cv_=found, lam_=found.lam_1se if args.rule == "1se" else found.lam_min)


def _uncertified(args: Namespace, solution: Any) -> NotConvergedError:
    remedy = f"Give {'--standardize, or ' * (not args.standardize)}a larger --lam or --tol"
    if args.solver != "auto":
        remedy = "Leave --solver out"
    if args.time_limit is not None and solution.seconds >= args.time_limit:
        remedy = "Raise --time-limit"
    outcome = (
        "gave no answer" if solution.status == "failed" else f"left a gap of {solution.gap:.2g}"
    )
    return NotConvergedError(
        f"{solution.solver} {outcome}, so the answer is not certified at --tol {args.tol:g}, and "
        f"no model was saved. {' '.join([*solution.notes, remedy])}."
    )


def _fit(
    args: Namespace, console: Console, data: Dataset, sample: Dataset
) -> tuple[Model, Any, Any]:
    """The model, its solution, and the estimator that chose what was open, if anything was."""
    settings, transform = settings_of(args, data), flagged_transform(args, data)
    chosen, estimator = _open(args), None
    # An estimator ends by fitting all its rows, which is the answer unless the flags ask for more.
    plain = args.solver == "auto" and args.time_limit is None and args.loss_scale in (None, 1)
    final = chosen and sample is data and plain and not _biased(args)
    if chosen and not data.is_pu and sample.n_rows < 3:
        raise InputError("Cross-validation takes at least 3 rows. Give --lam.")
    if chosen and not data.is_pu and ("loss" in settings or args.rule == "1se"):
        with console.working("choosing lam"):
            estimator, final = _search(args, console, sample, settings, transform), False
        settings |= {"lam": estimator.lam_, "rule": args.rule or "min"}
    elif chosen:
        estimator = _estimator(args, console, sample, settings, transform)
        with console.working(f"choosing {', '.join(chosen)}"), warnings.catch_warnings():
            if not final:
                warnings.simplefilter("ignore", NegativeRiskWarning)
            estimator.fit(
                transform.apply(sample.X), residual_target(sample), sample_weight=sample.weight
            )
        transform = transform_of(estimator, transform)
        if "prior" in chosen:
            settings["prior"] = float(estimator.prior_)
        if "lam" in chosen:
            settings["lam"] = float(estimator.lam_) * settings.get("loss_scale", 1.0)
    if estimator is not None and final:
        solution = estimator.solution_
    else:
        with console.working("solving"), warnings.catch_warnings():
            if "lam" in chosen:
                # Held-out rows have judged overfitting, better than the training risk's sign can.
                warnings.simplefilter("ignore", NegativeRiskWarning)
            options = {"tol": args.tol, "time_limit": args.time_limit, "progress": console.detail}
            solution = pusolve.solve(pose(data, settings, transform), args.solver, **options)
    settings |= {"chosen": chosen, "seed": args.seed}
    coef, intercept = transform.saved(solution.coef, solution.intercept)
    if args.lower or args.upper:  # Undoing the scaling can round a coefficient past its bound.
        coef = coef.clip(*ends(settings, data.encoder))
    parts = certificate_of([solution]), data.encoder, transform, args.missing or "error"
    ranges = Ranges.of(sample.X, sample.weight)
    model = Model(task_of(settings), coef, intercept, settings, *parts, ranges=ranges)
    return model, solution, estimator


def _widened(model: Model) -> Model:
    """The same linear or Gaussian model on every column of its sparse matrix, empty ones too."""
    used, width = model.encoder.occupied, model.encoder.sparse_width
    transform = model.transformation
    if used is None or width is None:
        return model

    def spread(values: np.ndarray, elsewhere: float) -> np.ndarray:
        full = np.full((*values.shape[:-1], width), elsewhere)
        full[..., used] = values
        return full

    if transform.scale is not None:
        transform = replace(
            transform, mean=spread(transform.mean, 0.0), scale=spread(transform.scale, 1.0)
        )
    if (old := transform.centers) is not None:
        centers = sparse.csr_array((old.data, used[old.indices], old.indptr), (old.shape[0], width))
        transform = replace(transform, centers=centers)
    coef = spread(model.coef, 0.0) if transform.linear else model.coef
    encoder = replace(model.encoder, occupied=None)
    ranges = model.ranges and replace(model.ranges, positions=used[model.ranges.positions])
    return replace(model, coef=coef, encoder=encoder, transformation=transform, ranges=ranges)


def run(args: Namespace, console: Console) -> bool:
    check_flags(args, chooses=True)
    # A given λ means what it does in Python, on the columns as they are.
    as_given = args.target is not None or args.lam is not None or args.standardize
    as_given = as_given or penalty_settings(args)
    args.basis = args.basis or ("linear" if as_given else "auto")
    searches = bool({"lam", "basis"} & set(_open(args)))
    if searches and _biased(args):
        raise InputError(
            f"--risk weighted with the {args.loss} loss is a biased baseline, which is not tuned. "
            "Give --lam, and leave --basis out."
        )
    if penalty_settings(args) and args.basis != "linear":
        raise InputError("--l1, --lower and --upper are for a linear model. Leave --basis out.")
    paths = input_paths(args)
    check_output(args.output, paths)
    drawing.check_plot(args.plot, [*paths, args.output])
    # A misspelt solver is refused before the data is read.
    if args.solver != "auto":
        look_up(args.solver)
    # A bound can move the coefficient of an empty column from zero.
    wanted = replace(request(args), seed=args.seed, narrow=not (args.lower or args.upper))
    with opened(args, console, paths) as (sources, workers):
        with console.working("reading"):
            data, sample = load_dataset(sources, wanted, read_options(args, console), workers)
        if workers.threads and any(isinstance(x, Text) for x in data.encoder.columns):
            raise InputError(
                "Free text gives too many features for fit to stream. Save the rows as one file, "
                "or use rank, which fits a sample."
            )
        del sources  # They hold the files' bytes.
        panels = drawing.fit_panels(args, data, searches)
        try:
            model, solution, estimator = _fit(args, console, data, sample)
        except NotConvergedError as error:
            raise _uncertified(args, error.solution) from None
    saved = _widened(model)
    if args.output is not None:
        write_model(saved, args.output)
    if panels:
        with console.working("drawing"):
            drawing.draw_fit(args.plot, panels, sample, model, estimator, console.note)
    report = fit_report(data, sample, model, solution, estimator)
    report |= {"n_features": saved.encoder.width, "feature_names": saved.feature_names}
    report |= {"coef": saved.coef, "output": args.output, "plot": args.plot}
    console.result(fit_text(report), report)
    return True
