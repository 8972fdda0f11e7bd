"""From the problem flags and a data set to one of the library's problems."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

import pusolve
from pusolve.cli.coefficients import Coefficients, in_order, read_coefficients
from pusolve.cli.console import Console
from pusolve.cli.dataset import Dataset, load_dataset
from pusolve.cli.flags import add_problem
from pusolve.cli.inputs import flagged_encoder, input_paths, opened, read_options, request
from pusolve.cli.penalty import penalty_options, penalty_settings
from pusolve.cli.targets import flagged_loss, loss_flag, target_problem, target_settings, task_of
from pusolve.errors import InputError, unknown_choice
from pusolve.learn.features import standard_scaling
from pusolve.learn.saved.model import Model
from pusolve.learn.saved.schema import parse_model
from pusolve.learn.saved.transform import Transform
from pusolve.losses import LOSSES
from pusolve.rows.matrices import is_filled_in
from pusolve.tables import cells
from pusolve.tables.files.read import open_file

_PU_FLAGS = ("prior", "positive", "loss_scale", "risk", "sampling")


def check_flags(args: Namespace, *, chooses: bool = False) -> None:
    """Refuse flags that contradict each other, before any time goes into reading."""
    input_paths(args)
    if args.l1 and args.alpha is not None:
        raise InputError("--alpha is the scale of a plain ridge penalty. With --l1, give --lam.")
    if args.target is not None:
        for name in (*_PU_FLAGS, "basis"):
            if getattr(args, name, None) not in (None, "linear"):
                flag = "--" + name.replace("_", "-")
                raise InputError(f"{flag} is for PU learning (--label), and not for --target.")
        if flagged_loss(args.loss or "squared").name != "squared" and args.alpha is not None:
            raise InputError(f"--alpha is for least squares. With --loss {args.loss}, give --lam.")
        if getattr(args, "rule", None) and (args.lam is not None or args.alpha is not None):
            raise InputError("--rule says how to choose lam. Leave it out, or leave lam open.")
        if not chooses and args.lam is None and args.alpha is None:
            raise InputError("Give --lam or --alpha: it is part of the problem. fit can choose it.")
        return
    for name in ("offset", "rule"):
        if getattr(args, name, None) is not None:
            raise InputError(f"--{name} goes with --target, and not with PU learning.")
    if args.alpha is not None:
        raise InputError("--alpha is for ridge regression (--target). Give --lam.")
    if args.lam == 0:
        raise InputError("--lam must be above 0 for PU learning, or the risk can fall without end.")
    if args.loss is not None and args.loss not in LOSSES:
        raise unknown_choice("--loss", args.loss, LOSSES)
    kind = pusolve.WeightedPUProblem if args.risk == "weighted" else pusolve.PUProblem
    if args.loss is not None and kind.why_not(LOSSES[args.loss]):
        usable = ", ".join(name for name, loss in LOSSES.items() if not kind.why_not(loss))
        weighted = not pusolve.WeightedPUProblem.why_not(LOSSES[args.loss])
        raise InputError(
            f"The {args.risk or 'unbiased'} PU risk of the {args.loss} loss cannot be minimised. "
            f"Use one of {usable}{', or give --risk weighted' * weighted}."
        )
    absent = [f"--{name}" for name in ("prior", "lam") if getattr(args, name) is None]
    if absent and not chooses:
        ridge = "" if args.label or args.positives else " To predict a column, give --target COL."
        raise InputError(
            f"Give {' and '.join(absent)}: a PU problem is defined by its prior and its lam. fit "
            f"can choose them.{ridge}"
        )


def label_settings(args: Namespace, data: Dataset) -> dict[str, Any]:
    """What a model remembers of the label column, so that a ranking can leave its positives out."""
    given = args.positive is not None
    return {
        "label": data.outcome.label,
        "positive": list(data.outcome.positive),
        "positive_given": given,
    } | ({"cased": True} if data.outcome.cased else {})


def settings_of(args: Namespace, data: Dataset) -> dict[str, Any]:
    """The flags with their defaults filled in. A prior or λ that is yet to be chosen is None."""
    settings = {
        "lam": args.lam,
        "fit_intercept": not args.no_intercept,
        "weight": data.outcome.weight,
    }
    settings |= penalty_settings(args)
    if not data.is_pu:
        if args.alpha is not None:
            if data.outcome.classes:
                raise InputError("--alpha is for least squares. For classes, give --lam.")
            total = data.n_rows if data.weight is None else data.weight.sum()
            settings["lam"] = args.alpha / (2 * float(total))
        return target_settings(data, args.loss) | settings
    return {
        **label_settings(args, data),
        "prior": args.prior,
        "loss": args.loss or ("ramp" if args.risk == "weighted" else "double_hinge"),
        "loss_scale": args.loss_scale or 1.0,
        "risk": args.risk or "unbiased",
        "sampling": args.sampling or "two-sample",
        **settings,
    }


def flagged_transform(args: Namespace, data: Dataset) -> Transform:
    if not args.standardize:
        return Transform()
    return Transform(*standard_scaling(data.X, data.weight, centre=not args.no_intercept))


def named(X: Any, data: Dataset) -> Any:
    """A frame around the same memory, so that exports and messages carry the columns' names."""
    names = data.encoder.feature_names
    if names is None or not is_filled_in(X) or len(set(names)) < len(names):
        return X
    return pd.DataFrame(X, columns=pd.Index(names), copy=False)


def pose(data: Dataset, settings: dict[str, Any], transform: Transform) -> Any:
    X = transform.apply(data.X)
    X = named(X, data) if transform.linear else X
    options = {name: settings[name] for name in ("lam", "fit_intercept")}
    options["sample_weight"] = data.weight
    options |= penalty_options(
        settings, data.encoder, transform, ridge=task_of(settings) == "ridge"
    )
    if not data.is_pu:
        return target_problem(X, data, settings, **options)
    options |= {name: settings[name] for name in ("prior", "loss", "loss_scale", "sampling")}
    if settings["risk"] == "weighted":
        return pusolve.WeightedPUProblem.from_labels(X, data.y, **options)
    nonnegative = settings["risk"] == "nonnegative"
    return pusolve.PUProblem.from_labels(X, data.y, nonnegative=nonnegative, **options)


def read_answer(path: str) -> Coefficients | Model:
    """Someone's coefficients, or a saved model."""
    found = read_coefficients(path)
    if isinstance(found, Coefficients):
        return found
    model = parse_model(path, found)
    if "solutions" in model.certificate or model.transformation.members:
        raise InputError(
            f"{path} is a ranker or has several targets, so it answers several problems, and this "
            "command takes one. The file's `certificate` has the proof of each."
        )
    return model


@dataclass(frozen=True)
class Posed:
    """A problem, and how its columns came from the data's."""

    problem: Any
    feature_names: tuple[str, ...] | None
    width: int
    transform: Transform

    def answer(
        self, given: Coefficients | Model, source: str, flag: float | str | None, console: Console
    ) -> tuple[np.ndarray, float]:
        """Coefficients and an intercept on the problem's own columns. ``flag`` is --intercept."""
        names, width = self.feature_names, self.width
        if isinstance(given, Coefficients):
            coef, intercept = in_order(given, names, width, flag, console.note)
            if intercept is None and self.problem.fit_intercept:
                console.note(
                    f"{source} has no intercept, so it is taken as 0. Name one in the file, or "
                    "give check --intercept B; for a model without one, give --no-intercept."
                )
            return coef, intercept or 0.0
        if flag is not None:
            raise InputError(f"{source} has its own intercept. Leave --intercept out.")
        coef = given.coef
        if given.transformation is not self.transform:
            if not given.transformation.linear:
                raise InputError(f"{source} has a Gaussian basis, so it solves another problem.")
            own = Coefficients(source, coef, given.feature_names)
            coef, _ = in_order(own, names, width, None, console.note)
        return self.transform.solved(coef, given.intercept)


def describes_problem(args: Namespace) -> bool:
    """Whether any problem flag but DATA was given."""
    parser = ArgumentParser()
    add_problem(parser)
    defaults = vars(parser.parse_args([]))
    return any(getattr(args, name) != value for name, value in defaults.items() if name != "data")


def _fill_from_model(args: Namespace, model: Model) -> None:
    """Let a saved model's settings stand in for the flags that were left out."""
    for flag in ("features", "ignore", "categorical", "standardize"):
        if getattr(args, flag):
            raise InputError(
                f"A saved model brings its own columns and scaling. Leave --{flag} out."
            )
    stated = [model.settings[x] for x in ("penalty", "constraints") if x in model.settings]
    if model.settings.get("loss") in ("piecewise_linear", "shortfall", "smooth"):
        stated.append("a loss of its own")
    if stated:
        raise InputError(
            f"The model was fitted in Python with {' and '.join(map(str, stated))}, which no flag "
            "states. Check it there, with pusolve.check."
        )
    for end in ("lower", "upper"):
        setattr(args, end, getattr(args, end) or list(model.settings.get(end, {}).items()))
    saved = {**model.settings, "missing": model.missing}
    if args.label or args.target or args.positives:
        saved |= {"label": None, "target": None}
    if model.task in ("regression", "classification"):
        saved["loss"] = loss_flag(saved)
    if model.task == "regression" and saved["loss"] == "squared":
        saved["lam"] /= 4  # Ridge has half that risk, and twice that penalty.
    if saved.get("offset") is True and args.offset is None:
        raise InputError("The model was fitted with an offset. Name its column with --offset.")
    saved["offset"] = saved.get("offset") or None
    if args.alpha is not None:
        saved["lam"] = None
    by_flag = saved.get("label") and saved.get("positive_given")
    saved["positive"] = saved["positive"][0] if by_flag else None
    for name in ("label", "target", "weight", "offset", "loss", "lam", "l1", "missing", *_PU_FLAGS):
        if getattr(args, name) is None:
            setattr(args, name, saved.get(name))
    args.no_intercept |= not saved.get("fit_intercept", True)


def pose_flags(args: Namespace, console: Console, model: Model | None = None) -> Posed:
    """Read the data and pose the problem that the flags, or else a saved model, spell out."""
    bare = (args.data or "").lower().endswith((".npz", ".mat")) and not describes_problem(args)
    if bare and "formula" in open_file(args.data).variables():  # An export holds its settings.
        problem = pusolve.read_export(args.data)
        return Posed(problem, problem.feature_names, problem.n_features, Transform())
    if model is not None:
        _fill_from_model(args, model)
    check_flags(args)
    with opened(args, console, input_paths(args)) as (sources, workers), console.working("reading"):
        encoder = flagged_encoder(args, model.encoder) if model else None
        wanted = request(args)
        if model and model.task == "classification":
            wanted = replace(wanted, classes=tuple(map(cells.text, model.classes_.tolist())))
        data, _ = load_dataset(sources, wanted, read_options(args, console), workers, encoder)
    transform = model.transformation if model else flagged_transform(args, data)
    if penalty_settings(args) and not transform.linear:
        raise InputError("--l1, --lower and --upper are for a linear model, not a Gaussian one.")
    problem = pose(data, settings_of(args, data), transform)
    return Posed(problem, data.encoder.feature_names, data.encoder.width, transform)
