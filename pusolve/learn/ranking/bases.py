"""Choose a ranker's bases from its training rows."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import chdtri

from pusolve.errors import InputError
from pusolve.learn.centres import GROUP, POOL, mean_centres
from pusolve.learn.columns import extremes
from pusolve.learn.features import column_scale
from pusolve.learn.ranking.members import Basis, Kind, median_distance
from pusolve.learn.sample import Sample
from pusolve.losses import Array
from pusolve.rows import Indices
from pusolve.rows.columns import centring_fills, column_moments, dense
from pusolve.statistics.sampling import priorities

KINDS: dict[str, tuple[Kind, ...]] = {
    "auto": ("linear", "additive", "gaussian", "laplace"),
    "linear": ("linear",),
    "additive": ("additive",),
    "gaussian": ("gaussian",),
    "laplace": ("laplace",),
}
# Past this many columns, what works a column at a time is slow, and adds little.
_WIDE = 300
# Wide rows with a smaller share of non-zeros are like text, where nothing beats a linear model.
_TEXT_FILLED = 0.1
# Words have sizes within this factor of the usual one. A column beyond it is in other units.
_SAME_UNITS = 4.0
# The first and last knots clip a column, so that a few wild values cannot set its scale.
_KNOTS = np.linspace(0.005, 0.995, 34)
# Six bumps show a rise, a peak and a fall in a column. With many columns there is time for three.
_FEWEST_BUMPS, _MOST_BUMPS, _ALL_BUMPS = 3, 6, 500
_MAX_FILLED_CELLS = (
    30_000_000  # Text that a non-linear basis may make dense; it needs several copies.
)
_POSITIVE_CENTERS = 0.4  # The ratio has its detail where the positives are.
_SQUARABLE = 1e-150  # The squares of smaller values are lost.
_RELEVANCE_BINS = 6
_RELEVANCE_LEVEL = 0.05  # The chance that any column of pure noise is taken for relevant.
_RELEVANCE_FLOOR = 0.1  # A column that tells nothing alone may still do so with others.


def occupied_columns(X: Any) -> Indices | None:
    """Return the columns that have an entry, if ``X`` is sparse and wide and most have none."""
    if not centring_fills(X) or X.shape[1] <= _WIDE:
        return None
    used = np.unique(X.indices if X.nnz else [0]).astype(np.intp)
    return used if 2 * len(used) < X.shape[1] else None


def check_sizes(X: Any) -> None:
    """Refuse a column that cannot be standardised."""
    low, high = extremes(X)
    size = np.maximum(-low, high)
    if (least := np.min(size, where=low < high, initial=1)) < _SQUARABLE:
        raise InputError(
            f"A column's values are at most {least:.3g} in size, and the squares of such numbers "
            f"are lost. Rescale it to above {_SQUARABLE:g}."
        )


def choose_bases(
    sample: Sample, name: str, n_centers: int, rng: np.random.Generator
) -> list[Basis]:
    """Return the bases that ``name`` stands for. They differ, so that their errors do too."""
    kinds, wide = KINDS[name], sample.X.shape[1] > _WIDE
    mean, variance, filled = column_moments(sample.X, sample.weight)
    if wide and filled.mean() < _TEXT_FILLED:
        if "linear" in kinds:
            return [_common_units(mean**2 + variance, filled)]
        if np.prod(sample.X.shape) > _MAX_FILLED_CELLS:
            raise InputError(
                f"basis={name!r} would make {sample.X.shape[0]:,} rows of {len(mean):,} sparse "
                'columns dense. Use basis="auto", or reduce them first, as TruncatedSVD does.'
            )
    if wide and name == "auto":
        kinds = ("linear", "gaussian")

    X = dense(sample.X)
    plain = Basis("linear", mean, column_scale(mean, variance, filled))
    if kinds == ("linear",):
        return [plain]
    knots = _knots(X, sample.share)
    clipped, evened = (plain, plain) if wide else _warps(X, sample.weight, knots, filled)
    pool = X[_centre_order(sample, plain, rng)[: POOL * n_centers]]

    def kernels(warp: Basis, *shapes: tuple[Kind, float]) -> list[Basis]:
        """A width is a multiple of the median distance between rows."""
        Z = warp.standardised(pool)
        centers = mean_centres(Z, n_centers, rng)
        return [
            replace(
                warp, kind=kind, centers=centers, width=width * median_distance(Z[:n_centers], kind)
            )
            for kind, width in shapes
        ]

    bases = [plain, _additive(evened, X, knots)] if "additive" in kinds else [plain]
    if {"gaussian", "laplace"} & set(kinds):
        bases += kernels(clipped, ("gaussian", 0.5), ("laplace", 1.0))
        bases += kernels(evened, ("gaussian", 1.0 if wide else 0.25), ("laplace", 0.3))
    if "gaussian" in kinds:
        relevance = _relevance(X, sample, knots)
        focused = replace(evened, scale=evened.scale / np.sqrt(relevance))
        bases += kernels(focused, ("gaussian", 0.5 if np.ptp(relevance) else 1.0))
    return [basis for basis in bases if basis.kind in kinds]


def _common_units(mean_square: Array, filled: Array) -> Basis:
    """Keep the columns' relative sizes, such as idf weights, unless one is far from the rest."""
    used = mean_square > 0
    size = np.sqrt(mean_square[used] / filled[used])
    usual = float(np.median(size)) if used.any() else 1.0
    scale = np.full(len(filled), usual)
    scale[used] *= size / np.clip(size, usual / _SAME_UNITS, usual * _SAME_UNITS)
    return Basis("linear", np.zeros(len(filled)), scale)


def _centre_order(sample: Sample, plain: Basis, rng: np.random.Generator) -> Indices:
    """Draw the rows by weight, in an order of which every start has its share of positives."""
    turn = np.empty(len(sample.weight))
    # Sorting first makes the draw depend neither on the order of the rows nor on the units.
    listed = np.argsort(plain.combine(sample.X, rng.normal(size=len(plain.mean))))
    for kind, share in ((True, _POSITIVE_CENTERS), (False, 1 - _POSITIVE_CENTERS)):
        rows = listed[sample.labelled[listed] == kind]
        order = np.argsort(-priorities(sample.weight[rows], rng))
        turn[rows[order]] = np.arange(len(rows)) / share
    return np.lexsort((sample.labelled, turn))


def _knots(X: Array, share: Array) -> Array:
    """Return quantiles of each column, in which P counts as much as U.

    Each is the mean of a few neighbouring values, since one alone is a part of a training row.
    """
    # Equal values go by their shares. A quick sort would order them as the processor happens to.
    size, lightest = min(GROUP, len(X)), np.argsort(share)
    knots = np.empty((len(_KNOTS), X.shape[1]))
    for j, column in enumerate(X.T):
        order = lightest[np.argsort(column[lightest], kind="stable")]
        values, place = column[order], np.searchsorted(np.cumsum(share[order]), _KNOTS)
        # The neighbours lie inwards, so that the wild values beyond the ends stay out.
        first = np.clip(place - np.rint(_KNOTS * (size - 1)).astype(int), 0, len(X) - size)
        near = values[np.sort(first)[:, None] + np.arange(size)]
        knots[:, j] = near[:, 0] + (near - near[:, :1]).mean(axis=1)
        # Clipping would leave nothing of a column that is rarely set.
        if (usual := knots[0, j]) == knots[-1, j]:
            sides = values[values < usual], values[values > usual]
            knots[[0, -1], j] = [side.mean() if len(side) else usual for side in sides]
    return np.maximum.accumulate(knots)


def _warps(X: Array, weight: Array, knots: Array, filled: Array) -> tuple[Basis, Basis]:
    """Return the columns clipped, and evened: half way to their ranks, which tames long tails."""

    def through(knots: Array, levels: Array) -> Basis:
        basis = Basis("linear", np.zeros(X.shape[1]), np.ones(X.shape[1]), knots, levels)
        mean, variance, _ = column_moments(basis.warped(X), weight)
        return replace(basis, mean=mean, scale=column_scale(mean, variance, filled))

    ends = knots[[0, -1]]
    # Equal knots share the mean of their ranks.
    ranks = np.sum(np.sign(knots[:, None] - knots), axis=1)
    clipped, ranked = through(ends, ends), through(knots, ranks)
    return clipped, through(knots, clipped.standardised(knots) + ranked.standardised(knots))


def _additive(warp: Basis, X: Array, knots: Array) -> Basis:
    """Spread bumps evenly over each column. One tells the values of a two-valued column apart."""
    low, high = warp.warped(knots[[0, -1]])
    two_valued = np.all((X.min(axis=0) == X) | (X.max(axis=0) == X), axis=0)
    bumps = np.clip(_ALL_BUMPS // max(np.sum(~two_valued), 1), _FEWEST_BUMPS, _MOST_BUMPS)
    columns, centers = np.nonzero(~two_valued[:, None] | (np.arange(bumps) == 0))
    scale = np.where(high > low, (high - low) / (bumps - 1), 1.0)
    return replace(
        warp, kind="additive", mean=low, scale=scale, centers=centers.astype(float), columns=columns
    )


def _relevance(X: Array, sample: Sample, knots: Array) -> Array:
    """Weigh each column by how far P and U differ in it, beyond what chance would give.

    The allowance for chance keeps the labels from leaking into the held-out scores.
    """
    d, step = X.shape[1], len(knots) / _RELEVANCE_BINS
    bins = np.zeros(X.shape, dtype=np.int8)
    for edge in knots[np.arange(step, len(knots) - 1, step).astype(int)]:
        # The second line gives a value that fills many rows a bin to itself.
        bins += edge < X
        bins += (edge <= X) & (np.sum(knots == edge, axis=0) > 1)
    distance, used = np.zeros(d), np.zeros(d)
    for number in range(bins.max() + 1):
        pos, unl = (2 * sample.share * [sample.labelled, ~sample.labelled]) @ (bins == number)
        distance += 2 * (pos - unl) ** 2 / np.where(pos + unl > 0, pos + unl, 1)
        used += pos + unl > 0
    chance = sample.noise * chdtri(np.maximum(used - 1, 1), _RELEVANCE_LEVEL / d)
    excess = np.maximum(distance - chance, 0)
    return excess / excess.mean() + _RELEVANCE_FLOOR if excess.any() else np.ones(d)
