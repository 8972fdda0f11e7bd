"""From the problem flags and a data set to one of the library's problems."""

from argparse import ArgumentParser, Namespace
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pusolve.cli.console import Console
from pusolve.cli.dataset import Dataset, input_paths, load_dataset
from pusolve.cli.features.transform import Transform, standardizer
from pusolve.cli.files.read import load_variables, open_file
from pusolve.cli.flags import add_problem
from pusolve.cli.model import Model
from pusolve.errors import InputError, unknown_choice
from pusolve.losses import LOSSES
from pusolve.problems import PUProblem, RidgeProblem, WeightedPUProblem

_PU_FLAGS = ("prior", "positive", "loss", "loss_scale", "risk", "sampling", "basis")
_TRAINABLE = [name for name in LOSSES if name not in ("zero_one", "exponential")]


def check_flags(args: Namespace, *, chooses: bool = False) -> None:
    """Refuse flags that contradict each other, before any time goes into reading."""
    input_paths(args)
    if args.target is not None:
        for name in _PU_FLAGS:
            if getattr(args, name, None) not in (None, "linear"):
                flag = "--" + name.replace("_", "-")
                raise InputError(f"{flag} is for PU learning (--label), but --target means ridge.")
        if not chooses and args.lam is None and args.alpha is None:
            raise InputError("Give --lam or --alpha: it is part of the problem. fit can choose it.")
        return
    if args.alpha is not None:
        raise InputError("--alpha is for ridge regression (--target). Give --lam.")
    if args.lam == 0:
        raise InputError("--lam must be above 0 for PU learning, or the risk can fall without end.")
    if args.loss is not None and args.loss not in LOSSES:
        raise unknown_choice("--loss", args.loss, _TRAINABLE)
    if args.loss is not None and args.risk != "weighted" and not LOSSES[args.loss].linear_composite:
        other = ", or give --risk weighted" if args.loss in _TRAINABLE else ""
        raise InputError(
            f"With the {args.loss} loss the PU risk is not convex. Use double_hinge, logistic or "
            f"squared{other}."
        )
    absent = [f"--{name}" for name in ("prior", "lam") if getattr(args, name) is None]
    if absent and not chooses:
        ridge = "" if args.label or args.positives else " For ridge, give --target COL."
        raise InputError(
            f"Give {' and '.join(absent)}: a PU problem is defined by its prior and its lam. fit "
            f"can choose them.{ridge}"
        )


def settings_of(args: Namespace, data: Dataset) -> dict[str, Any]:
    """The flags with their defaults filled in. A prior or λ that is yet to be chosen is None."""
    outcome = data.outcome
    settings = {"lam": args.lam, "fit_intercept": not args.no_intercept, "weight": outcome.weight}
    if data.task == "ridge":
        if args.alpha is not None:
            settings["lam"] = args.alpha / (2 * data.total_weight)
        return {"target": outcome.target, **settings}
    return {
        "label": outcome.label,
        "positive": list(outcome.positive),
        "positive_given": args.positive is not None,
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
    return standardizer(data.X, data.weight, center=not args.no_intercept)


def _named(X: Any, names: tuple[str, ...] | None) -> Any:
    """A frame around the same memory, so that exports and messages carry the columns' names."""
    if names is None or not isinstance(X, np.ndarray) or X.shape[1] != len(names):
        return X
    return pd.DataFrame(X, columns=pd.Index(names), copy=False)


def pose(data: Dataset, settings: dict[str, Any], transform: Transform) -> Any:
    X = transform.apply(data.X)
    if transform.sigma is None:
        X = _named(X, data.encoder.feature_names)
    shared = {name: settings[name] for name in ("lam", "fit_intercept")}
    if data.task == "ridge":
        return RidgeProblem(X, data.y, sample_weight=data.weight, **shared)
    shared |= {name: settings[name] for name in ("prior", "loss", "loss_scale", "sampling")}
    if settings["risk"] == "weighted":
        return WeightedPUProblem.from_labels(X, data.y, sample_weight=data.weight, **shared)
    nonnegative = settings["risk"] == "nonnegative"
    return PUProblem.from_labels(
        X, data.y, sample_weight=data.weight, nonnegative=nonnegative, **shared
    )


@dataclass(frozen=True)
class Posed:
    """A problem, and how its columns came from the data's."""

    problem: Any
    feature_names: tuple[str, ...] | None
    width: int
    transform: Transform


def describes_problem(args: Namespace) -> bool:
    """Whether any problem flag but DATA was given."""
    parser = ArgumentParser()
    add_problem(parser)
    defaults = vars(parser.parse_args([]))
    return any(getattr(args, name) != value for name, value in defaults.items() if name != "data")


def _exported(args: Namespace) -> Posed | None:
    """A file from ``pusolve export`` holds its settings too, so it needs no flags."""
    if not (args.data or "").lower().endswith((".npz", ".mat")) or describes_problem(args):
        return None
    from pusolve.reference.formats.export import read_export

    if "formula" not in load_variables(args.data, *open_file(args.data)):
        return None
    problem = read_export(args.data)
    return Posed(problem, problem.feature_names, problem.n_features, Transform())


def _fill_from_model(args: Namespace, model: Model) -> None:
    """Let a saved model's settings stand in for the flags that were left out."""
    for flag in ("features", "ignore", "categorical", "numeric", "standardize"):
        if getattr(args, flag):
            raise InputError(
                f"A saved model brings its own columns and scaling. Leave --{flag} out."
            )
    saved = dict(model.settings)
    if args.label or args.target or args.positives:
        saved |= {"label": None, "target": None}
    if args.alpha is not None:
        saved["lam"] = None
    named = saved.get("label") and saved.get("positive_given")
    saved["positive"] = saved["positive"][0] if named else None
    saved["missing"] = model._missing
    for name in ("label", "target", "weight", "lam", "missing", *_PU_FLAGS[:-1]):
        if getattr(args, name) is None:
            setattr(args, name, saved.get(name))
    args.no_intercept |= not saved["fit_intercept"]


def pose_flags(args: Namespace, console: Console, model: Model | None = None) -> Posed:
    """Read the data and pose the problem that the flags, or else a saved model, spell out."""
    if exported := _exported(args):
        return exported
    if model is not None:
        _fill_from_model(args, model)
    check_flags(args)
    with console.working("reading"):
        data = load_dataset(args, console.note, None if model is None else model._encoder)
    transform = flagged_transform(args, data) if model is None else model._transform
    problem = pose(data, settings_of(args, data), transform)
    return Posed(problem, data.encoder.feature_names, data.encoder.width, transform)
