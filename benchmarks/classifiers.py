"""Compare the test errors of the PU classifiers with those of the strongest baselines.

Run ``python -m benchmarks.classifiers``. It fails if, with the prior known, the mean error of
``PURanker`` is above 1.07 times the best baseline's.
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
from pulearn import BaggingPuClassifier, ElkanotoPuClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.datasets import TABLES, table
from benchmarks.trials import draw, extra_trees, print_table
from pusolve import PUClassifierCV, PURanker, PusolveWarning

TARGET = 1.07
PRIORS = (0.2, 0.4, 0.6)


def baseline_scores(X: Any, s: Any, test: Any, prior: float) -> dict[str, Any]:
    """Score ``test`` by each baseline; above 0 means positive."""
    scale = StandardScaler().fit(X).transform
    X, test = scale(X), scale(test)
    trees = extra_trees(bootstrap=True, oob_score=True).fit(X, s)
    cut = np.quantile(trees.oob_decision_function_[s == 0, 1], 1 - prior)
    # Mordelet and Vert's setting: as many unlabeled rows in each bag as there are positives.
    size = min(int(s.sum()), int((s == 0).sum()))
    svms = BaggingPuClassifier(SVC(), 15, max_samples=size, random_state=0, oob_score=False)
    svm = SVC(probability=True, random_state=0, class_weight="balanced")
    fitted = ElkanotoPuClassifier(svm, hold_out_ratio=0.2, random_state=0).fit(X, s)
    g, c = fitted.estimator.predict_proba(test)[:, 1], fitted.c
    return {
        "extra trees": trees.predict_proba(test)[:, 1] - cut,
        "bagged SVMs": svms.fit(X, s).predict_proba(test)[:, 1] - 0.5,
        # Their posterior for a row that is known to carry no label.
        "Elkan–Noto": (1 - c) / c * g / (1 - g) - 0.5,
    }


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=1, help="draws for each set and prior")
    repeats = parser.parse_args().repeats
    warnings.simplefilter("ignore", FutureWarning)
    warnings.simplefilter("ignore", PusolveWarning)

    errors: dict[str, dict[str, list[float]]] = {}
    seconds: dict[str, list[float]] = {}
    for name in TABLES:
        for prior, seed in ((prior, seed) for prior in PRIORS for seed in range(repeats)):
            trial = draw(*table(name), prior, 200, 1000, seed, test_share=0.3)
            (X, s), test = trial.table, np.vstack([trial.test_pos, trial.test_neg])
            scores = {}
            ours = {
                "PURanker": PURanker(prior),
                "PURanker, prior estimated": PURanker(),
                "PUClassifierCV": PUClassifierCV(prior),
            }
            for method, model in ours.items():
                began = time.process_time()
                model.fit(X, s)
                seconds.setdefault(method, []).append(time.process_time() - began)
                scores[method] = model.decision_function(test)
            for method, values in (scores | baseline_scores(X, s, test, prior)).items():
                error = trial.error(*np.split(values, [len(trial.test_pos)]))
                errors.setdefault(method, {}).setdefault(name, []).append(100 * error)

    means = {method: [np.mean(e) for e in each.values()] for method, each in errors.items()}
    print_table(
        ["Test error, %", *TABLES, "Mean"],
        ([method, *(f"{e:.1f}" for e in [*row, np.mean(row)])] for method, row in means.items()),
    )
    best = min(np.mean(row) for method, row in means.items() if method not in seconds)
    for method, spent in seconds.items():
        ratio = np.mean(means[method]) / best
        print(f"{method}: {ratio:.2f} of the best baseline's, median {np.median(spent):.1f} s.")
    return int(np.mean(means["PURanker"]) > TARGET * best)


if __name__ == "__main__":
    raise SystemExit(main())
