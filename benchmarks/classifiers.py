"""Compare the test error of ``PUClassifierCV`` with that of pulearn's classifiers.

Run ``python -m benchmarks.classifiers``. It fails if, with the prior known, the mean error is above
0.8 of the best peer's.
"""

import argparse
import time
import warnings
from typing import Any

import numpy as np
import scipy.sparse as sp
from joblib import Memory
from pulearn import BaggingPuClassifier, ElkanotoPuClassifier, NNPUClassifier
from sklearn.decomposition import TruncatedSVD
from sklearn.metrics import f1_score, roc_auc_score
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from benchmarks.datasets import TABLES, swissprot, table
from benchmarks.trials import draw, print_table
from pusolve import PUClassifierCV, PusolveWarning, estimate_prior

TARGET = 0.8
PRIORS = (0.2, 0.4, 0.6)
KNOWN, ESTIMATED = "PUClassifierCV", "PUClassifierCV, prior estimated"


def peer_scores(X: Any, s: Any, test: Any, prior: float, estimate: float) -> dict[str, Any]:
    """Score ``test`` by each peer; above 0 means positive.

    Each runs as it comes, and again adapted to this task, since the defaults do it little justice.
    """
    trees = BaggingPuClassifier(random_state=0, oob_score=False).fit(X, s)
    # Mordelet and Vert's setting: as many unlabeled rows in each bag as there are positives.
    size = min(int(s.sum()), int((s == 0).sum()))
    svms = BaggingPuClassifier(SVC(), 15, max_samples=size, random_state=0, oob_score=False)

    def elkanoto(**options: Any) -> tuple[Any, float]:
        svm = SVC(probability=True, random_state=0, **options)
        fitted = ElkanotoPuClassifier(svm, hold_out_ratio=0.2, random_state=0).fit(X, s)
        return fitted.estimator.predict_proba(test)[:, 1], fitted.c

    def nnpu(prior: float, **options: Any) -> Any:
        return NNPUClassifier(prior, random_state=0, **options).fit(X, s).decision_function(test)

    g, c = elkanoto(class_weight="balanced")
    return {
        "bagging": trees.predict_proba(test)[:, 1] - 0.5,
        "bagging, balanced SVMs": svms.fit(X, s).predict_proba(test)[:, 1] - 0.5,
        "Elkan–Noto": np.divide(*elkanoto(C=10)) - 0.5,
        # Their posterior for a row that is known to carry no label.
        "Elkan–Noto, balanced SVM": (1 - c) / c * g / (1 - g) - 0.5,
        "nnPU": nnpu(prior),
        "nnPU, step 1": nnpu(prior, learning_rate=1.0),
        "nnPU, step 1, prior estimated": nnpu(estimate, learning_rate=1.0),
    }


def on_tables(repeats: int, peers: Any) -> float:
    """Print the errors on the labelled tables, and return the ratio to the best peer."""
    errors: dict[str, dict[str, list[float]]] = {}
    seconds = []
    for name in TABLES:
        for prior in PRIORS:
            for seed in range(repeats):
                trial = draw(*table(name), prior, 200, 1000, seed, test_share=0.3)
                (X, s), test = trial.table, np.vstack([trial.test_pos, trial.test_neg])
                began = time.process_time()
                known = PUClassifierCV(prior).fit(X, s)
                seconds += [time.process_time() - began] * (len(s) == 1200)
                estimated = PUClassifierCV().fit(X, s)
                scale = StandardScaler().fit(X).transform
                scores = {
                    KNOWN: known.decision_function(test),
                    ESTIMATED: estimated.decision_function(test),
                    **peers(scale(X), s, scale(test), prior, estimated.prior_),
                }
                for method, values in scores.items():
                    error = trial.error(*np.split(values, [len(trial.test_pos)]))
                    errors.setdefault(method, {}).setdefault(name, []).append(100 * error)

    means = {method: [np.mean(e) for e in each.values()] for method, each in errors.items()}
    print_table(
        ["Test error, %", *TABLES, "Mean"],
        ([method, *(f"{e:.1f}" for e in [*row, np.mean(row)])] for method, row in means.items()),
    )
    mean = {method: float(np.mean(row)) for method, row in means.items()}
    ours = {method: mean.pop(method) for method in (KNOWN, ESTIMATED)}
    stock = min(mean[method] for method in ("bagging", "Elkan–Noto", "nnPU"))
    for method, error in ours.items():
        print(
            f"{method}: {error / stock:.2f} of the best peer as it comes, "
            f"{error / min(mean.values()):.2f} of the best adapted one."
        )
    print(f"Median time to fit 200 + 1,000 rows: {np.median(seconds):.1f} s.\n")
    return ours[KNOWN] / stock


def on_swissprot(peers: Any) -> None:
    """Fit to half the records, and find the hidden positives among the other unlabeled half."""
    X_pos, X_unl, truth = swissprot()
    prior, estimate = float(truth.mean()), estimate_prior(X_pos, X_unl)
    pos_half, unl_half = (
        np.random.default_rng(0).permutation(X.shape[0]) % 2 for X in (X_pos, X_unl)
    )
    results: dict[str, list[list[float]]] = {}
    for half in (0, 1):
        X = sp.vstack([X_pos[pos_half == half], X_unl[unl_half == half]], format="csr")
        s = (np.arange(X.shape[0]) < np.sum(pos_half == half)).astype(int)
        test, y = X_unl[unl_half != half], truth[unl_half != half]
        estimated = PUClassifierCV().fit(X, s)
        # pulearn takes no sparse input.
        svd = TruncatedSVD(300, random_state=0).fit(X)
        scores = {
            KNOWN: PUClassifierCV(prior).fit(X, s).decision_function(test),
            ESTIMATED: estimated.decision_function(test),
            **peers(svd.transform(X), s, svd.transform(test), prior, estimated.prior_),
        }
        for method, f in scores.items():
            row = [100 * np.mean((f > 0) != y), f1_score(y, f > 0), roc_auc_score(y, f)]
            results.setdefault(method, []).append(row)
    print_table(
        ["SwissProt", "Test error, %", "F1", "AUC"],
        (
            [method, *map(format, np.mean(rows, axis=0), (".1f", ".2f", ".3f"))]
            for method, rows in results.items()
        ),
    )
    print(
        f"True prior {prior:.3f}; estimated {estimate.prior:.3f} "
        f"({estimate.low:.3f} to {estimate.high:.3f})."
    )


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--repeats", type=int, default=3, help="draws for each set and prior")
    parser.add_argument("--cache", help="a folder that keeps the peers' results between runs")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    warnings.simplefilter("ignore", PusolveWarning)
    peers = Memory(arguments.cache, verbose=0).cache(peer_scores)
    ratio = on_tables(arguments.repeats, peers)
    on_swissprot(peers)
    return int(ratio > TARGET)


if __name__ == "__main__":
    raise SystemExit(main())
