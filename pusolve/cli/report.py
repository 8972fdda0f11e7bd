"""What ``fit`` reports: one set of facts, as JSON or in words."""

from typing import Any

import numpy as np

from pusolve.cli.choose import Choice
from pusolve.cli.console import aligned
from pusolve.cli.dataset import Dataset
from pusolve.cli.model import Model
from pusolve.learn.risk import pu_risk
from pusolve.solvers import Solution

_SHOWN_COEFFICIENTS = 25


def _error(sample: Dataset, choice: Choice, model: Model) -> dict[str, Any]:
    """The error rate, or for ridge the root mean squared error, and how it was found."""
    ridge, search = model.task == "ridge", choice.search
    if search is not None:
        value = search.cv_risk_
        method = "leave-one-out" if ridge else "cross-validation"
    else:
        scores, method = model._scores(sample.X), "training"
        if ridge:
            value = np.average((scores - sample.y) ** 2, weights=sample.weight)
        else:
            pos, unl = sample.pu_rows(model.settings["sampling"])
            weight = np.ones(len(scores)) if sample.weight is None else sample.weight
            weights = {"pos_weight": weight[pos], "unl_weight": weight[unl]}
            value = pu_risk(scores[pos], scores[unl], prior=model.settings["prior"], **weights)
    return {
        "estimated_error": float(np.sqrt(value) if ridge else value),
        "error_measure": "root mean squared error" if ridge else "error rate",
        "error_method": method,
    }


def fit_report(
    data: Dataset, sample: Dataset, choice: Choice, model: Model, solution: Solution
) -> dict[str, Any]:
    transform = choice.transform
    report: dict[str, Any] = {"task": data.task, "n_rows": data.n_rows}
    if data.task == "pu":
        report |= {"n_positive": data.n_positive, "n_unlabeled": data.n_rows - data.n_positive}
        report["prior_interval"] = choice.prior_interval
    return {
        **report,
        "n_dropped": data.n_dropped,
        "n_sampled": sample.n_rows if sample.n_rows < data.n_rows else None,
        "categorical": [c.name for c in data.encoder.columns if c.levels is not None],
        **model.settings,
        "standardized": transform.scale is not None,
        "basis": "linear" if transform.sigma is None else "gaussian",
        "sigma": transform.sigma,
        **model.certificate,
        "seconds": solution.seconds,
        "passes": solution.passes,
        "solver_notes": solution.notes,
        **_error(sample, choice, model),
        "intercept": model.intercept,
    }


def _error_text(report: dict[str, Any]) -> str:
    value, method = report["estimated_error"], report["error_method"]
    how = "on the training rows, so optimistic" if method == "training" else f"by {method}"
    if report["task"] == "ridge":
        return f"{value:.4g} root mean squared, {how}"
    if value < 0:
        return f"{value:.1%} {how}; below 0 means few errors, overfitting or too high a prior"
    constant = min(report["prior"], 1 - report["prior"])
    return f"{value:.1%} {how} (the best constant answer has {constant:.1%})"


def _rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    chosen, pu = report["chosen"], report["task"] == "pu"
    size = f"{report['n_rows']:,}"
    if pu:
        size += f": {report['n_positive']:,} positive, {report['n_unlabeled']:,} unlabeled"
    size += f" ({report['n_dropped']:,} more dropped)" * bool(report["n_dropped"])
    features = f"{report['n_features']:,}"
    features += f" (one-hot: {', '.join(report['categorical'][:8])})" * bool(report["categorical"])
    rows = [("rows", size), ("features", features + ", standardised" * report["standardized"])]
    if pu:
        risk = f"{report['loss'].replace('_', ' ')} loss, {report['risk']} risk"
        rows.append(("problem", f"PU learning, {risk}, {report['sampling']}"))
        prior = f"{report['prior']:.6g} (given)"
        if "prior" in chosen:
            low, high = report["prior_interval"]
            prior = f"{report['prior']:.3g} (estimated; 95% interval {low:.2g} to {high:.2g})"
        rows.append(("prior", prior))
    else:
        rows.append(("problem", f"ridge regression of {report['target']}"))
    how = "cross-validated" if "lam" in chosen else "given"
    rows.append(("lambda", f"{report['lam']:.6g} ({how})"))
    if "basis" in chosen:
        basis = "linear"
        if report["sigma"] is not None:
            basis = f"Gaussian, {len(report['coef'])} centres of width {report['sigma']:.3g}"
        rows.append(("basis", f"{basis} (cross-validated)"))
    proof = "a local optimum, which has no certificate"
    if report["status"] == "optimal":
        proof = f"optimal, certified gap {report['gap']:.1e}"
    rows.append(("solution", f"{proof} (objective {report['objective']:.8g}, {report['solver']})"))
    rows.append(("estimated error", _error_text(report)))
    if report["n_sampled"]:
        what = "the choices and the error" if chosen else "the error"
        rows.append(("sample", f"{report['n_sampled']:,} random rows gave {what}; all were fitted"))
    rows.append(("model", report["output"] or "not saved; give -o model.json"))
    return rows + [("plot", report["plot"])] * bool(report["plot"])


def fit_text(report: dict[str, Any]) -> str:
    text = aligned(_rows(report))
    if report["basis"] == "linear" and report["n_features"] <= _SHOWN_COEFFICIENTS:
        names = report["feature_names"] or [f"column {j + 1}" for j in range(report["n_features"])]
        pairs = [("(intercept)", report["intercept"]), *zip(names, report["coef"], strict=True)]
        text += "\n\n" + aligned([(name, f"{value: .6g}") for name, value in pairs])
    return text
