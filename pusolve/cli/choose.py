"""Choose what the user left open: the prior, λ and the basis."""

import warnings
from argparse import Namespace
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pusolve.cli.console import Console
from pusolve.cli.dataset import Dataset
from pusolve.cli.features.transform import Transform
from pusolve.errors import InputError, NegativeRiskWarning

FOLDS = 5


@dataclass(frozen=True)
class Choice:
    """Complete settings, and the evidence for those that were chosen."""

    settings: dict[str, Any]
    transform: Transform
    prior_interval: tuple[float, float] | None = None
    search: Any = None  # The fitted cross-validating estimator.
    chosen: list[str] = field(default_factory=list)


def basis_of(args: Namespace) -> str:
    """A given λ means what it does in Python, on the columns as they are."""
    plain = args.target is not None or args.lam is not None or args.standardize
    return args.basis or ("linear" if plain else "auto")


def check_choosable(args: Namespace) -> None:
    searches = args.lam is None or basis_of(args) != "linear"
    if searches and args.risk == "weighted" and args.loss not in (None, "ramp"):
        raise InputError(
            f"--risk weighted with the {args.loss} loss is a biased baseline, which is not tuned. "
            "Give --lam, and leave --basis out."
        )


def _estimate_prior(sample: Dataset, data: Dataset, sampling: str, seed: int) -> list[float]:
    """The estimate, and the ends of its interval."""
    from pusolve.learn.prior import estimate_prior

    if min(sample.n_positive, sample.n_rows - sample.n_positive) < 2:
        raise InputError("Estimating the prior takes 2 positives and 2 other rows. Give --prior.")
    X, s = sample.X, sample.y
    weight = np.ones(len(s)) if sample.weight is None else sample.weight
    found = estimate_prior(
        X[s], X[~s], pos_weight=weight[s], unl_weight=weight[~s], random_state=seed
    )
    known = 0.0
    if sampling == "one-sample":
        # The prior is then a share of the whole table, labelled rows included.
        exact = data.weight is None
        known = data.n_positive / data.n_rows if exact else weight[s].sum() / weight.sum()
    return [float(known + (1 - known) * x) for x in (found.prior, found.low, found.high)]


def _search_ridge(sample: Dataset, settings: dict[str, Any], transform: Transform) -> Any:
    from pusolve.learn.regressor import RidgeRegressorCV

    if sample.n_rows < 3:
        raise InputError("Cross-validation takes at least 3 rows. Give --lam.")
    search = RidgeRegressorCV(fit_intercept=settings["fit_intercept"])
    return search.fit(transform.apply(sample.X), sample.y, sample_weight=sample.weight)


def _search_pu(
    sample: Dataset, settings: dict[str, Any], transform: Transform, **options: Any
) -> Any:
    from pusolve.learn.classifier_cv import PUClassifierCV

    fewest = min(sample.n_positive, sample.n_rows - sample.n_positive)
    if fewest < 2:
        raise InputError("Cross-validation takes 2 positives and 2 other rows. Give --lam.")
    lam = settings["lam"]
    search = PUClassifierCV(
        prior=settings["prior"],
        loss=settings["loss"],
        # Scaling the loss and λ together changes nothing, and the search uses a scale of 1.
        lams=None if lam is None else [lam / settings["loss_scale"]],
        cv=min(FOLDS, fewest),
        sampling=settings["sampling"],
        nonnegative=settings["risk"] == "nonnegative",
        fit_intercept=settings["fit_intercept"],
        **options,
    )
    with warnings.catch_warnings():
        # The final solve says so, if it applies.
        warnings.simplefilter("ignore", NegativeRiskWarning)
        return search.fit(transform.apply(sample.X), sample.y, sample_weight=sample.weight)


def choose(
    args: Namespace,
    console: Console,
    data: Dataset,
    sample: Dataset,
    settings: dict[str, Any],
    transform: Transform,
) -> Choice:
    settings, chosen = dict(settings), []
    interval = search = None
    basis = basis_of(args)
    if data.task == "pu" and settings["prior"] is None:
        with console.working("estimating the prior"):
            prior, low, high = _estimate_prior(sample, data, settings["sampling"], args.seed)
        settings["prior"], interval = prior, (low, high)
        chosen.append("prior")
    if settings["lam"] is None or basis != "linear":
        with console.working("cross-validating") as detail:
            if data.task == "ridge":
                search = _search_ridge(sample, settings, transform)
            else:
                # The other bases standardise for themselves, inside each fold.
                before = transform if basis == "linear" else Transform()
                options = {"basis": basis, "random_state": args.seed, "progress": detail}
                search = _search_pu(sample, settings, before, **options)
        if settings["lam"] is None:
            settings["lam"] = float(search.lam_) * settings.get("loss_scale", 1.0)
            chosen.append("lam")
        if basis != "linear":
            found = search.basis_
            centres: Any = (
                () if found is None else (found.centers_, float(found.sigma_), search.whitening_)
            )
            transform = Transform(search.mean_, search.scale_, *centres)
            chosen.append("basis")
    return Choice(settings, transform, interval, search, chosen)
