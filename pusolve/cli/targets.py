"""``--target`` and ``--loss``: regression and classification, as problems and in words."""

from typing import Any

import numpy as np

import pusolve
from pusolve.cli.dataset import Dataset
from pusolve.errors import InputError, unknown_choice
from pusolve.learn.responses import class_targets, require_a_mean
from pusolve.losses import LOSSES, Argument, Loss
from pusolve.tables.table import quote

# The losses that take a number, as in quantile:0.9, and its default.
_FAMILIES = {"huber": 1.0, "quantile": 0.5, "tweedie": 1.5}
_NAMES = [*(name for name in LOSSES if name != "zero_one"), *_FAMILIES]


def flagged_loss(text: str) -> Loss:
    """Return the loss that ``--loss`` names beside ``--target``."""
    name, _, number = text.partition(":")
    if name not in _NAMES:
        raise unknown_choice("--loss", name, _NAMES)
    if name not in _FAMILIES and not number:
        return LOSSES[name]
    try:
        given = float(number or _FAMILIES[name])
        return {family: getattr(Loss, family) for family in _FAMILIES}[name](given)
    except InputError as error:
        raise InputError(f"--loss {text}: {error}") from None
    except (ValueError, KeyError):
        raise InputError(
            f"--loss {text} is unclear. Only {', '.join(_FAMILIES)} take a number, as in "
            "quantile:0.9."
        ) from None


def takes_classes(loss: Loss) -> bool:
    return loss.argument in (Argument.MARGIN, Argument.CLASS)


def loss_flag(settings: Any) -> str:
    """Return the ``--loss`` that gives a model's loss."""
    return ":".join([settings["loss"], *map(repr, settings.get("loss_parameters", ()))])


def target_settings(data: Dataset, flag: str | None) -> dict[str, Any]:
    """What a model remembers of its target. Least squares has no ``loss``."""
    outcome, levels = data.outcome, data.outcome.classes and data.outcome.classes.levels
    settings: dict[str, Any] = {"target": outcome.target}
    settings |= {"offset": outcome.offset} if outcome.offset else {}
    if levels:
        whole = all(x.lstrip("-").isdecimal() and len(x) < 16 and str(int(x)) == x for x in levels)
        settings["classes"] = [int(x) if whole else x for x in levels]
        settings["class_type"] = "int64" if whole else "str"
    loss = flagged_loss(flag or ("logistic" if levels else "squared"))
    if levels or loss.name != "squared":
        name = "logistic" if loss.name == "multinomial" else loss.name
        settings |= {"loss": name, "loss_parameters": list(loss.parameters)}
    return settings


def task_of(settings: dict[str, Any]) -> str:
    if "target" not in settings:
        return "pu"
    return (
        "classification"
        if "classes" in settings
        else "regression"
        if "loss" in settings
        else "ridge"
    )


def require_classes(data: Dataset, least: int, remedy: str) -> None:
    """Refuse a class that has fewer rows than this."""
    if (column := data.outcome.classes) is not None:
        counted = 1.0 if data.weight is None else np.asarray(data.weight) > 0
        y = np.asarray(data.y).astype(np.intp)
        counts = np.bincount(y, counted + np.zeros(len(y)), len(column.levels))
        if counts.min() < least:
            raise InputError(
                f"The class {quote(column.levels[counts.argmin()])} of {quote(column.name)} has "
                f"{counts.min():.0f} usable row(s), and needs {least}. {remedy}."
            )


def residual_target(data: Dataset) -> Any:
    """Under least squares an offset is taken from the target."""
    return data.y if data.offset is None else data.y - data.offset


def target_problem(X: Any, data: Dataset, settings: dict[str, Any], **options: Any) -> Any:
    """Pose least squares as ``RidgeProblem``, and any other loss as the linear estimators do."""
    if "loss" not in settings:
        return pusolve.RidgeProblem(X, residual_target(data), **options)
    loss, y = flagged_loss(loss_flag(settings)), data.y
    if classes := settings.get("classes"):
        require_classes(data, 1, "Correct its rows, or remove them")
        loss, y = class_targets(loss, np.asarray(y), len(classes))
    elif loss.likelihood:
        low, high = float(y.min()), float(y.max())
        if complaint := loss.likelihood.complaint(low, high):
            complaint = complaint.removeprefix("y").replace("Loss.tweedie(p)", "--loss tweedie")
            complaint = complaint.replace("sample_weight", "--weight")
            raise InputError(f"With --loss {loss.name}, {quote(settings['target'])}{complaint}")
        if options["fit_intercept"]:
            require_a_mean(loss, np.array([low, high]), quote(settings["target"]))
    risk = pusolve.mean_loss(
        loss, X, y, sample_weight=options.pop("sample_weight"), offset=data.offset
    )
    return pusolve.Problem(risk, **options)


def described(report: dict[str, Any]) -> str:
    """Name the model that was fitted."""
    share, loss, classes = report.get("l1", 0), report.get("loss"), report.get("classes")
    penalty = "lasso" if share == 1 else "elastic-net" if share else "l2" if loss else "ridge"
    if not loss:
        text = f"{penalty if report['lam'] else 'least-squares'} regression of {report['target']}"
    else:
        name = loss.capitalize() if loss in ("poisson", "huber", "tweedie") else loss
        name = name.replace("_", " ") + "".join(f" ({x:g})" for x in report["loss_parameters"])
        if classes and len(classes) > 2:
            name = "multinomial logistic" if loss == "logistic" else f"one-against-rest {name}"
        kind = "classification" if classes and loss != "logistic" else "regression"
        text = f"{name} {kind} of {report['target']}"
        if classes:
            text += f" ({classes[1]} against {classes[0]})" * (len(classes) == 2)
        text += f", {penalty} penalty" if report["lam"] else ", no penalty"
    return text + f", offset {report.get('offset')}" * ("offset" in report)
