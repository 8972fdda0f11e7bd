"""Compare ``PURanker`` with the strongest baselines on real positives and unlabeled rows.

Run ``python -m benchmarks.ranking``, or name some of its parts. It fails if an AUC, the number
of hidden positives found, or the coverage of the bound on them is below its target.
"""

import argparse
import time
from itertools import product
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from benchmarks.datasets import REGIONS, TABLES, bradypus, species, swissprot, table
from benchmarks.trials import extra_trees, print_table
from pusolve import PURanker


def on_tables() -> dict[str, Any]:
    """Return the methods for dense columns."""
    logistic = LogisticRegression(class_weight="balanced", max_iter=1000)
    return {
        "PURanker": PURanker(),
        "logistic regression": make_pipeline(StandardScaler(), logistic),
        "extra trees": extra_trees(),
    }


def timed_scores(model: Any, X: Any, s: Any, test: Any) -> tuple[Any, float]:
    """Return the scores of ``test``, and the CPU seconds of the fit."""
    began = time.process_time()
    model.fit(X, s)
    seconds = time.process_time() - began
    if hasattr(model, "decision_function"):
        return model.decision_function(test), seconds
    return model.predict_proba(test)[:, 1], seconds


def text() -> bool:
    """Fit to all SwissProt records, and look for the positives hidden among the unlabeled ones."""
    X_pos, X_unl, truth = swissprot()
    X = sp.vstack([X_pos, X_unl], format="csr")
    s, hidden = np.arange(X.shape[0]) < X_pos.shape[0], int(truth.sum())
    methods = {"PURanker": PURanker()} | {
        f"logistic regression, C = {C}": LogisticRegression(C=C, class_weight="balanced")
        for C in (1, 10)
    }
    results = {}
    for name, model in methods.items():
        scores, seconds = timed_scores(model, X, s, X_unl)
        found = truth[np.argsort(-scores)[:hidden]].sum()
        results[name] = roc_auc_score(truth, scores), found, seconds
    print_table(
        ["SwissProt", "AUC on U", f"Hidden positives in the top {hidden}", "Seconds"],
        ([name, *map(format, row, (".3f", "d", ".1f"))] for name, row in results.items()),
    )
    print(f"True prior {truth.mean():.3f}; {methods['PURanker'].prior_estimate_}.\n")
    return results["PURanker"][0] >= 0.98 and results["PURanker"][1] >= 260


def sloths() -> bool:
    """Rank held-out sightings above held-out background points."""
    X, s = bradypus()
    forest = RandomForestClassifier(
        200, min_samples_leaf=3, class_weight="balanced", random_state=0
    )
    folds = list(RepeatedStratifiedKFold(n_splits=5, n_repeats=3, random_state=0).split(X, s))
    aucs = {
        name: np.mean(
            [roc_auc_score(s[b], timed_scores(model, X[a], s[a], X[b])[0]) for a, b in folds]
        )
        for name, model in (on_tables() | {"random forest": forest}).items()
    }
    print_table(["bradypus", "Held-out AUC"], ([name, f"{auc:.3f}"] for name, auc in aucs.items()))
    return aucs["PURanker"] >= 0.88


def surveys() -> bool:
    """Fit each species to its presences and the background, and test it on independent surveys."""
    results: dict[str, list[tuple[float, float]]] = {}
    regions = []
    for region in REGIONS:
        for X, s, test, truth in species(region):
            regions.append(region)
            for name, model in on_tables().items():
                scores, seconds = timed_scores(model, X, s, test)
                results.setdefault(name, []).append((roc_auc_score(truth, scores), seconds))
    parts = [np.array(regions) == region for region in REGIONS] + [slice(None)]
    columns = {name: np.transpose(rows) for name, rows in results.items()}
    print_table(
        ["Mean AUC", *REGIONS, f"All {len(regions)} species", "Mean seconds"],
        (
            [name, *(f"{aucs[part].mean():.3f}" for part in parts), f"{seconds.mean():.1f}"]
            for name, (aucs, seconds) in columns.items()
        ),
    )
    return columns["PURanker"][0].mean() >= 0.727


def counts() -> bool:
    """Hide some of either class of each labelled table, and see whether their bound holds."""
    draws = []
    for name in TABLES:
        X, y = table(name)
        for label, size, share, seed in product((0, 1), (300, 1000), (0.2, 0.5), range(3)):
            rng = np.random.default_rng([seed, size, label])
            rows = rng.permutation(len(y))[:size]
            truth = y[rows] == label
            known = truth & (rng.random(len(rows)) < share)
            if known.sum() >= 2 and not (ranker := PURanker().fit(X[rows], known)).at_chance_:
                draws.append(ranker.prior_estimate_.high / truth[~known].mean())
    held = np.mean(np.array(draws) >= 1)
    print(
        f"The bound holds in {held:.1%} of the {len(draws)} draws that give one, and is a median "
        f"{np.median(draws):.2f} times the truth.\n"
    )
    return held >= 0.95


def main() -> int:
    parts = {part.__name__: part for part in (text, sloths, surveys, counts)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(parts), default=list(parts))
    met = [parts[name]() for name in parser.parse_args().only]
    return int(not all(met))


if __name__ == "__main__":
    raise SystemExit(main())
