"""Turn held-out scores and a prior into the chance that a row is positive."""

import numpy as np
from scipy.optimize import brentq, minimize_scalar
from scipy.special import expit, log_expit, logit

from pusolve.learn.sample import Mask, balanced
from pusolve.losses import Array

# The scores are log ratios already, so the slope is 1 where positives are rare, and steeper where
# the chance nears 1. The ends allow for scores that are too bold, and for separable classes.
_SLOPES = (0.1, 100.0)


def calibrate(scores: Array, labelled: Mask, weight: Array, prior: float) -> tuple[float, float]:
    """Return the threshold t and the slope a of the chance p = 1 / (1 + exp(−a·(score − t))).

    Its mean over U is the prior. Subject to that, p / prior is the likeliest ratio of P to U.
    """
    share = balanced(labelled, weight)
    unlabeled, unlabeled_share = scores[~labelled], 2 * share[~labelled]

    def threshold(slope: float) -> float:
        def surplus(threshold: float) -> float:
            return float(unlabeled_share @ expit(slope * (unlabeled - threshold))) - prior

        shift = logit(prior) / slope
        return brentq(surplus, unlabeled.min() - shift - 1, unlabeled.max() - shift + 1)

    def loss(log_slope: float) -> float:
        slope = np.exp(log_slope)
        ratio = log_expit(slope * (scores - threshold(slope))) - np.log(prior)
        return -float(share @ log_expit(np.where(labelled, ratio, -ratio)))

    best = minimize_scalar(loss, bounds=np.log(_SLOPES), method="bounded", options={"xatol": 1e-3})
    slope = float(np.exp(best.x))
    return threshold(slope), slope
