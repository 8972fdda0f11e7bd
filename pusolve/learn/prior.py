"""Estimation of the class prior from positives and unlabeled rows."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from pusolve.errors import InputError
from pusolve.learn.inputs import in_memory, weights_or_ones
from pusolve.losses import Array
from pusolve.moved import Stored
from pusolve.rows import Indices
from pusolve.rows.columns import column_ranks, dense_if_small, for_trees, scaled, stack
from pusolve.rows.inputs import column_names
from pusolve.rows.load import check_columns
from pusolve.statistics.copies import find_copies
from pusolve.statistics.mixture import share_of_positives, vague_prior
from pusolve.statistics.sampling import draw, make_rng

_MIN_ROWS = 2
# Beyond this many rows of a sample the error is mostly bias, which more rows hardly reduce.
MAX_ROWS = 20_000
# Up to this size, trees grow faster on a dense copy of sparse data.
_DENSE_CELLS = 5_000_000


@dataclass(frozen=True)
class PriorEstimate(Stored):
    """An estimate of the share of positives among the unlabeled rows.

    Attributes
    ----------
    prior : float
        The estimate, strictly between 0 and 1.
    low, high : float
        An approximate 95% interval. ``low`` assumes that the negatives die out towards the most
        typical positives. Where the data show no sign of that, or the classes overlap widely, it
        is 0, and the estimate is only an upper bound.
    """

    prior: float
    low: float
    high: float

    @property
    def vague(self) -> bool:
        """Whether the interval is too wide to set a threshold by."""
        return vague_prior(self.prior, self.low, self.high) is not None


def for_sampling(hidden: PriorEstimate, labelled_share: float, sampling: str) -> PriorEstimate:
    """With one sample, the prior is a share of the whole table, labelled rows included."""
    known = labelled_share if sampling == "one-sample" else 0.0
    return PriorEstimate(*(known + (1 - known) * share for share in astuple(hidden)))


def estimate_prior(
    X_pos: Any,
    X_unl: Any,
    *,
    pos_weight: ArrayLike | None = None,
    unl_weight: ArrayLike | None = None,
    random_state: Any = 0,
) -> PriorEstimate:
    """Estimate the share of positives among the unlabeled rows.

    Extremely randomised trees learn to tell the two samples apart. Where their out-of-bag score is
    highest there should be positives alone, so the share of unlabeled rows there, over the share
    of the labelled ones, is the prior (best-bin estimation, Garg et al. 2021). Where negatives
    occur everywhere that positives do, the prior cannot be identified and the estimate is too high.

    The result depends neither on the order of the rows nor on the units of the columns. Copies of
    a row count as one row of their total weight.

    Parameters
    ----------
    X_pos, X_unl : array, data frame or sparse matrix
        The labelled positives and the unlabeled rows. ``X_unl`` may contain
        all the rows of ``X_pos``. At most 20,000 rows of each, drawn by weight, are used.
    pos_weight, unl_weight : array, optional
        Non-negative weights of the rows.
    random_state : int, Generator, RandomState or None, default 0

    Returns
    -------
    PriorEstimate
    """
    rng = make_rng(random_state)
    pos, unl = in_memory(X_pos, "X_pos"), in_memory(X_unl, "X_unl")
    names = column_names(X_pos), column_names(X_unl)
    check_columns("X_unl", unl.shape[1], names[1], "X_pos", pos.shape[1], names[0])
    weight = np.concatenate(
        [
            weights_or_ones(pos_weight, "pos_weight", pos.shape[0], "X_pos"),
            weights_or_ones(unl_weight, "unl_weight", unl.shape[0], "X_unl"),
        ]
    )
    X = dense_if_small(stack(pos, unl), _DENSE_CELLS)
    copies = find_copies(X, np.arange(len(weight)) < pos.shape[0], weight)
    labelled, weight = copies.labelled, copies.weight
    if min(labelled.sum(), (~labelled).sum()) < _MIN_ROWS:
        raise InputError(
            f"Estimating the prior needs at least {_MIN_ROWS} positive and {_MIN_ROWS} unlabeled "
            f"samples, got {labelled.sum()} and {(~labelled).sum()}, copies aside. Give the prior "
            "yourself."
        )
    ranks = _ranks(X[copies.rows], labelled)
    # Integer sums are exact, so a row gets the same key wherever it stands.
    keys = ranks.astype(np.int64) @ rng.integers(2**62, size=ranks.shape[1])

    samples, weights = [], []
    for rows in (np.flatnonzero(labelled), np.flatnonzero(~labelled)):
        rows = rows[np.lexsort((weight[rows], keys[rows]))]
        drawn, kept = draw(weight[rows], MAX_ROWS, rng)
        samples.append(rows[drawn])
        weights.append(kept)
    rows = np.concatenate(samples)
    # A tree that has seen a positive is not out of bag for its unlabeled copy, nor the reverse.
    _, first, bags = np.unique(copies.unit[rows], return_index=True, return_inverse=True)
    scores = _out_of_bag_scores(ranks[rows], labelled[rows], first[bags], rng)
    pos_scores, unl_scores = np.split(scores, [len(samples[0])])
    return PriorEstimate(*share_of_positives(pos_scores, unl_scores, *weights))


def _ranks(X: Any, labelled: NDArray[np.bool_]) -> Any:
    """Replace each value by its rank in its column, which forgets units, offsets and signs."""
    ranks = column_ranks(X)
    lean = (len(labelled) * labelled - labelled.sum()) @ ranks.astype(np.int64)
    return scaled(ranks, np.zeros(len(lean)), np.where(lean < 0, -1.0, 1.0))


def _out_of_bag_scores(
    X: Any, labelled: NDArray[np.bool_], bags: Indices, rng: np.random.Generator
) -> Array:
    """Estimate each row's chance of being labelled, from the trees that did not see it."""
    from sklearn.tree import ExtraTreeRegressor  # The ranker needs none, and it is slow to load.

    n, d = X.shape
    columns, X = for_trees(X)
    tree = ExtraTreeRegressor(
        # The score must be smooth: single-row leaves would rank the top bin by noise.
        min_samples_split=max(2, round(3 * n ** (1 / 3))),
        max_features=max(1, round(min(d / 2, 3 * np.sqrt(d)))),
        random_state=np.random.RandomState(rng.integers(2**32)),
    )
    target = labelled.astype(np.float64)
    # One vote for the base rate gives a score even to a row that was in every bag.
    total, votes = np.full(n, target.mean()), np.ones(n)
    # Many rows average the noise out as many trees do, and at the same cost.
    for _ in range(np.clip(700_000 // n, 100, 300)):
        in_bag = (rng.random(n) < 2 / 3)[bags]
        if in_bag.any() and not in_bag.all():
            tree.fit(columns, target, sample_weight=in_bag * 1.0, check_input=False)
            out = np.flatnonzero(~in_bag)
            total[out] += tree.predict(X[out], check_input=False)
            votes[out] += 1
    return total / votes
