"""What ``fit`` and ``rank`` report: one set of facts, as JSON or in words."""

from typing import Any

import numpy as np

import pusolve
from pusolve.cli.console import aligned
from pusolve.cli.dataset import Dataset
from pusolve.cli.posing import pose
from pusolve.cli.targets import described, flagged_loss, loss_flag
from pusolve.learn.saved.model import Model
from pusolve.tables.columns import Category

_SHOWN_COEFFICIENTS = 25
_SHOWN_COLUMNS = 6
_SHOWN_IN_A_GROUP = 5
# Below this held-out AUC a list is hardly better than a random one.
_WEAK_AUC = 0.55
_MEASURABLE = 10  # The known positives that a perfect list must hold for its recall to be told.


def _data_report(data: Dataset, sample: Dataset, task: str = "pu") -> dict[str, Any]:
    report: dict[str, Any] = {"task": task, "n_rows": data.n_rows}
    if data.is_pu:
        report |= {"n_positive": data.n_positive, "n_unlabeled": data.n_rows - data.n_positive}
    return report | {
        "n_dropped": data.n_dropped,
        "n_sampled": sample.n_rows if sample.n_rows < data.n_rows else None,
        "n_features": data.encoder.width,
        "categorical": [c.name for c in data.encoder.columns if isinstance(c, Category)],
    }


def _data_rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    size = f"{report['n_rows']:,}"
    if report["task"] == "pu":
        size += f": {report['n_positive']:,} positive, {report['n_unlabeled']:,} unlabeled"
    size += f" ({report['n_dropped']:,} more dropped)" * bool(report["n_dropped"])
    features = f"{report['n_features']:,}"
    features += f" (one-hot: {', '.join(report['categorical'][:8])})" * bool(report["categorical"])
    return [
        ("rows", size),
        ("features", features + ", standardised" * report.get("standardized", 0)),
    ]


def _mean_loss(sample: Dataset, model: Model, solution: Any, search: Any) -> tuple[float, str]:
    """The risk, on held-out rows if there was a search, and what to call it."""
    if search is not None:
        value = search.cv_.mean[search.cv_.lams == search.lam_][0]
    else:
        risk = pose(sample, {**model.settings, "lam": 0.0}, model.transformation)
        value = risk.objective(solution.coef, solution.intercept)
    if model.task == "ridge":
        return np.sqrt(2 * max(value, 0)), "root mean squared error"
    loss = flagged_loss(loss_flag(model.settings))
    if loss.likelihood:
        least = np.average(loss.likelihood.least(sample.y), weights=sample.weight)
        return 2 * (value - least), "mean deviance"
    return value, f"mean {loss.name.replace('_', ' ')} loss"


def _error(sample: Dataset, model: Model, solution: Any, estimator: Any) -> dict[str, Any]:
    """How well the model predicts, by which measure, and how that was found."""
    method, measure = "cross-validation", "error rate"
    if hasattr(estimator, "cv_risk_"):
        value = estimator.cv_risk_
        if not sample.is_pu:
            value, measure = np.sqrt(value), "root mean squared error"
            method = "leave-one-out" if np.isfinite(estimator.cv_results_["loo"]).any() else method
    elif sample.is_pu:
        scores, method = model.encoded_scores(sample.X), "training"
        pos, unl = sample.pu_rows(model.settings["sampling"])
        weight = np.ones(len(scores)) if sample.weight is None else sample.weight
        weights = {"pos_weight": weight[pos], "unl_weight": weight[unl]}
        value = pusolve.pu_risk(scores[pos], scores[unl], prior=model.settings["prior"], **weights)
    else:
        value, measure = _mean_loss(sample, model, solution, estimator)
        method = method if estimator else "training"
    return {"estimated_error": float(value), "error_measure": measure, "error_method": method}


def fit_report(
    data: Dataset, sample: Dataset, model: Model, solution: Any, estimator: Any
) -> dict[str, Any]:
    transform, report = model.transformation, _data_report(data, sample, model.task)
    if data.is_pu:
        found = getattr(estimator, "prior_estimate_", None)
        report["prior_interval"] = found and (found.low, found.high)
    return {
        **report,
        **model.settings,
        "standardized": transform.scale is not None,
        "basis": "linear" if transform.sigma is None else "gaussian",
        "sigma": transform.sigma,
        **model.certificate,
        "seconds": solution.seconds,
        "passes": solution.passes,
        "solver_notes": solution.notes,
        **_error(sample, model, solution, estimator),
        "intercept": model.intercept,
    }


def _error_text(report: dict[str, Any]) -> str:
    value, method = report["estimated_error"], report["error_method"]
    how = "on the training rows, so optimistic" if method == "training" else f"by {method}"
    if report["task"] != "pu":
        return f"{value:.4g} {report['error_measure'].removesuffix(' error')}, {how}"
    if value < 0:
        return f"{value:.1%} {how}; below 0 means few errors, overfitting or too high a prior"
    constant = min(report["prior"], 1 - report["prior"])
    return f"{value:.1%} {how} (the best constant answer has {constant:.1%})"


def _rows(report: dict[str, Any]) -> list[tuple[str, str]]:
    chosen, pu = report["chosen"], report["task"] == "pu"
    rows = _data_rows(report)
    if pu:
        risk = f"{report['loss'].replace('_', ' ')} loss, {report['risk']} risk"
        rows.append(("problem", f"PU learning, {risk}, {report['sampling']}"))
        prior = f"{report['prior']:.6g} (given)"
        if "prior" in chosen:
            low, high = report["prior_interval"]
            prior = f"{report['prior']:.3g} (estimated; 95% interval {low:.2g} to {high:.2g})"
        rows.append(("prior", prior))
    else:
        rows.append(("problem", described(report)))
    how = "cross-validated" if "lam" in chosen else "given"
    how += ", by the one-standard-error rule" * (report.get("rule") == "1se")
    rows.append(("lambda", f"{report['lam']:.6g} ({how})"))
    if "l1" in report:
        zeros = int(np.sum(np.equal(report["coef"], 0)))
        rows.append(("l1 share", f"{report['l1']:g}; {zeros:,} coefficients are exactly 0"))
    for end in (end for end in ("lower", "upper") if end in report):
        rows.append((f"{end} bounds", ", ".join(f"{k}={x:g}" for k, x in report[end].items())))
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


def _coefficients_text(report: dict[str, Any]) -> str:
    """A line for each feature, and a column for each of several classes. Of many, the non-zero."""
    coef, names = np.atleast_2d(report["coef"]), report["feature_names"]
    kept = np.arange(coef.shape[1])
    if len(kept) > _SHOWN_COEFFICIENTS:
        kept = np.flatnonzero(coef.any(axis=0))
    shown = kept[:_SHOWN_COEFFICIENTS]
    labels = ["(intercept)", *(names[j] if names else f"column {j + 1}" for j in shown)]
    cells = [[f"{x: .6g}" for x in row] for row in (np.ravel(report["intercept"]), *coef.T[shown])]
    if len(coef) > 1:
        labels, cells = ["", *labels], [[f" {x}" for x in report["classes"]], *cells]
    width = max(len(cell) for row in cells for cell in row)
    lines = ["  ".join(cell.ljust(width) for cell in row).rstrip() for row in cells]
    more = f"\n{len(kept) - len(shown):,} more are not 0; --json lists them all."
    return aligned(list(zip(labels, lines, strict=True))) + more * (len(kept) > len(shown))


def fit_text(report: dict[str, Any]) -> str:
    text, few = aligned(_rows(report)), report["n_features"] <= _SHOWN_COEFFICIENTS
    if report["basis"] == "linear" and (few or report["task"] != "pu"):
        text += "\n\n" + _coefficients_text(report)
    return text


def rank_report(
    data: Dataset, sample: Dataset, ranker: Any, top: int | None, n_known: int
) -> dict[str, Any]:
    """What decides whether to trust a ranking. ``n_known`` unlabeled rows are known positives."""
    report, found = _data_report(data, sample), ranker.prior_estimate_
    n_unlabeled = report["n_unlabeled"]
    n_left = n_unlabeled - n_known

    def hidden(share: float) -> int:
        return max(round(share * n_unlabeled) - n_known, 0)

    def recall(k: int) -> float:
        # k rows cannot hold more than k hidden positives, however well the known ones scored.
        most = k / max(hidden(ranker.prior_), k)
        # The ranker counts the known positives among its unlabeled rows, and may have had a sample.
        places = (k + most * n_known) * (sample.n_rows - sample.n_positive) / n_unlabeled
        return 1.0 if k >= n_left else min(ranker.recall_at(max(round(places), 1)), most)

    measurable = n_left // 100 * sample.n_positive >= _MEASURABLE * hidden(ranker.prior_)
    sizes = sorted(
        {min(k, n_left) for k in (top or n_left // 100 * measurable, n_left // 10)} - {0}
    )
    counted = found is None or not ranker.at_chance_
    return report | {
        "held_out_auc": ranker.held_out_auc_,
        "at_chance": ranker.at_chance_,
        "recall_at": {} if ranker.at_chance_ else {k: recall(k) for k in sizes},
        "prior": ranker.prior_,
        "prior_interval": found and (found.low, found.high),
        "n_hidden": hidden(ranker.prior_) if counted else None,
        # Negatives that look like the known positives are counted too, so there is no lower end.
        "n_hidden_interval": (0, hidden(found.high)) if found and counted else None,
        "prior_vague": bool(found and found.vague),
    }


def _hidden_text(report: dict[str, Any]) -> str:
    if report["n_hidden"] is None:
        return "cannot be counted, since the ranking is at chance"
    if report["n_hidden_interval"] is None:
        return f"about {report['n_hidden']:,}, by the given prior"
    most = f"at most {report['n_hidden_interval'][1]:,}, with 95% confidence"
    return most + "; the probabilities may be far too high" * report["prior_vague"]


def _columns_text(report: dict[str, Any]) -> str:
    falls = []
    for group in report["columns_that_matter"][:_SHOWN_COLUMNS]:
        names = group["columns"]
        more = f" + {len(names) - _SHOWN_IN_A_GROUP} more" * (len(names) > _SHOWN_IN_A_GROUP)
        falls.append(f"{' + '.join(names[:_SHOWN_IN_A_GROUP])}{more} {group['auc_lost']:.3f}")
    if falls:
        return f"{', '.join(falls)} (AUC lost when shuffled)"
    if report["at_chance"]:
        return "none beyond chance"
    return "the rows are too few, or the signal is spread too widely, to single any out"


def rank_text(report: dict[str, Any]) -> str:
    auc = report["held_out_auc"]
    how = "the list is hardly better than a random one" if auc < _WEAK_AUC else "chance is 0.5"
    if report["at_chance"]:
        how = "at chance, so the list may be hardly better than a random one"
    recalls = [f"{share:.0%} in the top {k:,}" for k, share in report["recall_at"].items()]
    rows = [
        *_data_rows(report),
        ("sample", report["n_sampled"] and f"{report['n_sampled']:,} random rows were fitted"),
        ("held-out AUC", f"{auc:.3f}, of known positives against unlabeled rows ({how})"),
        ("hidden positives", _hidden_text(report)),
        ("recall of them", ", ".join(recalls)),
        ("columns that matter", _columns_text(report)),
        ("ranking", f"{report['n_written']:,} rows to {report['output'] or 'standard output'}"),
        ("model", report["model"]),
        ("plot", report["plot"]),
    ]
    return aligned([(label, text) for label, text in rows if text])
