"""Draw PU training sets from labelled data, and score and tabulate what is learnt from them."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier


@dataclass(frozen=True)
class Trial:
    """Disjoint rows: labelled positives, unlabeled rows, and each class's rows for testing."""

    X_pos: Any
    X_unl: Any
    test_pos: Any
    test_neg: Any
    prior: float

    @property
    def table(self) -> tuple[Any, Any]:
        """The training rows, and 1 for those that are labelled."""
        labels = np.repeat([1, 0], [len(self.X_pos), len(self.X_unl)])
        return np.vstack([self.X_pos, self.X_unl]), labels

    def error(self, pos_scores: Any, neg_scores: Any) -> float:
        """Return the test error under the prior, where a score above 0 means positive."""
        missed, false = np.mean(pos_scores <= 0), np.mean(neg_scores > 0)
        return float(self.prior * missed + (1 - self.prior) * false)


def draw(
    X: Any, y: Any, prior: float, n_pos: int, n_unl: int, seed: int, test_share: float = 0.0
) -> Trial:
    """Set test rows aside, then draw P and U. Both shrink where a class has too few rows."""
    rng = np.random.default_rng([seed, round(100 * prior)])
    (test_pos, pos), (test_neg, neg) = (
        np.split(rng.permutation(np.flatnonzero(rows)), [round(test_share * rows.sum())])
        for rows in (y, ~y)
    )
    n_pos = min(n_pos, len(pos) // 2)
    n_unl = int(min(n_unl, (len(pos) - n_pos) / prior, len(neg) / (1 - prior)))
    hidden = round(prior * n_unl)
    unlabeled = np.concatenate([pos[n_pos : n_pos + hidden], neg[: n_unl - hidden]])
    return Trial(X[pos[:n_pos]], X[unlabeled], X[test_pos[:2000]], X[test_neg[:2000]], prior)


def extra_trees(**options: Any) -> ExtraTreesClassifier:
    """Return the strongest general baseline: class-balanced extra trees of P against U."""
    return ExtraTreesClassifier(
        200, min_samples_leaf=3, class_weight="balanced", random_state=0, **options
    )


def print_table(header: Iterable[Any], rows: Iterable[Iterable[Any]]) -> None:
    """Print a Markdown table."""
    header = list(header)
    for cells in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, cells)) + " |")
    print(flush=True)
