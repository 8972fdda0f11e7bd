"""Read the share of positives in U off held-out scores.

Above any cut, U's share over P's is the prior, plus what the negatives there add. The best bin
keeps that impurity small beside the noise. Extrapolation takes it away, at the price of a model.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from pusolve.losses import Array

# The margin, in standard errors of a whole sample, by which a small bin's ratio is distrusted.
_MARGIN = 1.2
_SURE_SHARE = 0.2  # Of the many bins with less of P than this, one is empty of U by chance.
# At this prior the best bin and the extrapolation count equally. Below it the impurity of even the
# best bin is large beside the prior; above it the extrapolation is only noisier.
_RARE_PRIOR = 0.06
# The extrapolation is fitted to these quantiles of P, from the top. The rest say little of the top.
_FITTED_SHARES = np.linspace(0, 0.8, 13)[1:]
# The separations, in standard deviations, that it allows between the classes' scores.
_SEPARATIONS = np.geomspace(1, 6, 8)
# With more rows of each kind than this, its error is the model's, and no longer shrinks.
_CREDITED_ROWS = 1000
# Where the extrapolation falls below this share of the best bin's value, the ratio has not
# levelled off. The estimate follows it no further, and the data give only an upper bound.
_LEVELLED = 0.5
# Where a larger share of the negatives scores as the bulk of P does, the data give no lower end.
_MOST_OVERLAP = 0.2
# An interval is vague if its ends differ by this factor, in the share of either class.
_VAGUE = 3.0


@dataclass(frozen=True)
class _Tails:
    """The shares of P and of U at or above each positive's score, from the highest score down."""

    pos: Array
    unl: Array
    n_pos: float
    n_unl: float

    @property
    def ratio(self) -> Array:
        return self.unl / self.pos

    @property
    def error(self) -> Array:
        """The standard error of the ratio."""
        of_pos, of_unl = _variance(self.pos, self.n_pos), _variance(self.unl, self.n_unl)
        return np.sqrt(of_unl + self.ratio**2 * of_pos) / self.pos

    @property
    def ceiling(self) -> float:
        """A value that the prior can hardly exceed."""
        return float(np.min(self.ratio + 3 * self.error, initial=1, where=self.pos >= _SURE_SHARE))


def share_of_positives(
    pos_scores: Array, unl_scores: Array, pos_weight: Array, unl_weight: Array
) -> tuple[float, float, float]:
    """Return the estimate, and the ends of an interval that holds those of both methods."""
    cuts = np.unique(pos_scores)[::-1]
    pos, n_pos = _tail_shares(pos_scores, pos_weight, cuts)
    unl, n_unl = _tail_shares(unl_scores, unl_weight, cuts)
    tails = _Tails(pos, unl, n_pos, n_unl)
    binned, low, high = _best_bin(tails)
    extrapolated, lowest, highest = _extrapolated(tails)
    extrapolated = max(extrapolated, _LEVELLED * binned)
    trust = _RARE_PRIOR / (_RARE_PRIOR + binned)
    # The problems need a prior inside (0, 1), and half a row is all that the sample resolves.
    floor = 0.5 / max(n_unl, 2)
    prior = float(np.clip(binned ** (1 - trust) * extrapolated**trust, floor, 1 - floor))
    # Where many negatives score as the bulk of P does, as many may hide at the very top, and the
    # ratio then levels off above the prior.
    overlap = max(float(np.interp(_FITTED_SHARES[-1], pos, unl - prior * pos)), 0.0)
    if lowest < _LEVELLED * low or overlap > _MOST_OVERLAP * (1 - prior):
        lowest = 0.0
    low, high = min(low, lowest, prior) - overlap, max(high, highest, prior)
    return prior, low if low > floor else 0.0, high if high < 1 - floor else 1.0


def vague_prior(prior: float, low: float, high: float) -> str | None:
    """Return a warning if the interval is too wide to set a threshold by."""
    if high <= _VAGUE * low and 1 - low <= _VAGUE * (1 - high):
        return None
    cause = "The data leave the share of positives open"
    if high == 1 or low == 0:
        cause = f"The data allow that {'all' if high == 1 else 'none'} of the unlabeled rows are"
        cause += " positive"
    return (
        f"{cause} (estimate {prior:.3g}, interval {low:.3g} to {high:.3g}). That is too wide to "
        "set a threshold, so labels and probabilities may be far off. Give the prior or more "
        "labelled rows, or rank the rows with PURanker's decision_function."
    )


def _tail_shares(scores: Array, weight: Array, cuts: Array) -> tuple[Array, float]:
    """Return the share of the weight at or above each cut, and the effective sample size."""
    order = np.argsort(scores, kind="stable")
    share = weight[order] / weight.sum()
    tails = np.append(np.cumsum(share[::-1])[::-1], 0.0)
    return np.minimum(tails[np.searchsorted(scores[order], cuts)], 1), 1 / float(share @ share)


def _variance(share: Array, n: float) -> Array:
    # The second term keeps a share of exactly 0 or 1 from looking certain.
    return share * (1 - share) / n + 1 / n**2


def _best_bin(tails: _Tails) -> tuple[float, float, float]:
    """Choose among the bins as Garg et al. (2021) do, by an upper confidence bound.

    A small bin is pure but noisy, a large one precise but holds negatives. Their margin is the same
    at any prior, and so swamps a small one; this one shrinks with it, as the noise does.
    """
    ratio, error, ceiling = tails.ratio, tails.error, tails.ceiling
    noise = np.sqrt(ceiling / tails.n_unl) + ceiling / np.sqrt(tails.n_pos)
    bound = ratio + _MARGIN * noise / tails.pos
    # Bins whose bounds differ by less than the noise are equally good, so they are averaged.
    best = np.argmin(bound)
    trust = np.exp((bound[best] - bound) / error[best])
    trust /= trust.sum()
    prior, spread = float(trust @ ratio), 1.96 * float(trust @ error)
    return prior, prior - spread, prior + spread


def _extrapolated(tails: _Tails) -> tuple[float, float, float]:
    """Return the median and the central 95% of the posterior of the prior π.

    At P's normal quantile z, U is π + (1 − π)·a·exp(b·z) times as dense as P, which is exact where
    some transform makes both classes' scores normal, b apart. a and b are summed out on a grid.
    """
    edges = np.unique(np.searchsorted(tails.pos, _FITTED_SHARES).clip(max=len(tails.pos) - 1))
    pos, unl = (np.diff(shares[edges], prepend=0) for shares in (tails.pos, tails.unl))
    z = ndtri(np.clip(tails.pos[edges] - pos / 2, 1e-9, 1 - 1e-9))
    grid = np.linspace(0, min(1.5 * tails.ceiling, 1), 101)
    priors = (grid[1:] + grid[:-1])[:, None, None] / 2
    sizes = np.geomspace(1e-3 * grid[-1], 5, 40)
    negatives = np.kron(sizes[:, None], np.exp(np.outer(_SEPARATIONS, z - z[-1])))
    # The odds that a row in each bin is an unlabeled one.
    odds = (priors + (1 - priors) * negatives) * tails.n_unl / tails.n_pos
    credit = min(_CREDITED_ROWS / min(tails.n_pos, tails.n_unl), 1)
    pos, unl = pos * tails.n_pos * credit, unl * tails.n_unl * credit
    likelihood = np.log(odds) @ unl - np.log1p(odds) @ (pos + unl)
    posterior = np.append(0, np.cumsum(np.exp(likelihood - likelihood.max()).sum(axis=1)))
    median, low, high = np.interp([0.5, 0.025, 0.975], posterior / posterior[-1], grid)
    return float(median), float(low), float(high)
