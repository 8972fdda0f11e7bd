"""Find the columns whose rⱼ is zero as soon as that of the others is.

A column that is a combination of the others, on every row that enters r, needs no proof of its own.
One-hot columns are, with the intercept. Where that holds only up to rounding, the proof assumes it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from pusolve.certificate.duals import Recipe
from pusolve.certificate.measure import select
from pusolve.form import Form, Label
from pusolve.linalg.low_rank import SparsePivoted
from pusolve.linalg.orthogonal import Pivoted, Triangle, pattern_noise, rank_noise, simplest
from pusolve.linalg.rounding import UNIT, gamma
from pusolve.linalg.sparse import scale_rows
from pusolve.losses import Array
from pusolve.rows import Block, Indices, add_all
from pusolve.rows.precise import precise_scores, scores_vanish

# Rounding each entry once or twice leaves a dependence off by this share of its terms' sizes.
_ROUNDING = 3 * UNIT
_SUMMED = 32 * UNIT  # The same for a linear term of one row, whose entries are sums themselves.
_SHORT = 8  # A longer dependence is measured with more rounding, by the root of its length.
_CHANCE = 20  # The square of a z-score that noise passes once in 100,000 times.
_SLIGHT = 0.05  # Rounding errors repeat with a column's values, and so may explain this share.
_EXPLAINED = 1e-10  # Where the kept columns leave this share of such scores, that is our rounding.
_SPANNED = 1e-4  # Columns that fit all but this share of a constant include an intercept.
_MOST_TESTED = 30
_DUST = 1e-13  # A column with so small a share in a dependence only fits its rounding errors.
_EXACT_ENTRIES = 50  # The exact test may read this many times the entries of the columns.

Factors = Literal["dense", "sparse"] | None


class _Noise(NamedTuple):
    """A direction whose scores are taken for rounding, and the kept columns' fit of them.

    ``flat`` is their fit of a constant, unless they span that. Centring leaves one in every row.
    """

    direction: Array
    rest: Array
    flat: Array | None


@dataclass(frozen=True)
class Dependence:
    """The columns that need a proof, and whether leaving the others out is an assumption."""

    kept: Indices
    assumed: bool = False
    trusted: tuple[_Noise, ...] = ()
    apart: Indices | tuple[()] = ()  # The kept columns that are known to be in no dependence.

    def is_refuted(self, form: Form, theta: Array, recipe: Recipe) -> bool:
        """Whether a feasible dual shows that a direction taken for noise explains something."""
        return any(_explains(form, theta, recipe, each) for each in self.trusted)


def _dense(columns: Indices, block: Block) -> Iterator[Array]:
    """Yield the rows on some coordinates, times the roots of their weights."""
    for _, piece in select(block, columns).pieces():
        yield np.reshape(np.sqrt(piece.weight), (-1, 1)) * piece.design()[:, : len(columns)]


def _thin(columns: Indices, block: Block) -> list[Any]:
    """Return the same rows as one sparse matrix."""
    roots = np.sqrt(np.broadcast_to(block.weight, len(block)))
    return [scale_rows(select(block, columns).sparse_design()[:, : len(columns)], roots)]


def triangle(columns: Indices, block: Block) -> tuple[Triangle, int]:
    """Return the R of a block's weighted rows, and their number."""
    pieces = map(Triangle, _dense(columns, block))
    return add_all([Triangle(np.zeros((0, len(columns)))), *pieces]), len(block)


def _residuals(pieces: Callable[[Block], Any], null: Array, block: Block) -> tuple[Any, Any, Any]:
    """Return AᵀA·null, and the squared lengths of A·null and of |A|·|null|."""
    found = [(0 * null, 0 * null[0], 0 * null[0])]
    for A in pieces(block):
        residual, size = A @ null, abs(A) @ np.abs(null)
        found.append((A.T @ residual, (residual**2).sum(axis=0), (size**2).sum(axis=0)))
    return add_all(found)


def _misses(thetas: list[Array], block: Block) -> int:
    return int(len(block) and not all(scores_vanish(block, theta).all() for theta in thetas))


def _tilts(thetas: Array, block: Block) -> int:
    """Whether some direction moves a sum by more than the sum's own rounding."""
    size = block.magnitudes().scores(np.abs(thetas))
    return int(not np.all(np.abs(block.scores(thetas)) <= _SUMMED * size))


def _on_support(enters: Callable[[Block], Any], visit: Callable[[Block], Any], block: Block) -> Any:
    used = np.broadcast_to((block.weight > 0) & enters(block), len(block))
    return visit(block if used.all() else block.take(used.nonzero()[0]))


def _enters_mean(labelled: bool, block: Block) -> Any:
    return block.y != 0 if labelled else True


def _may_have_dual(theta: Array, recipe: Recipe | None, part: Label, block: Block) -> Any:
    """Return which rows have a dual or room under any rounding of z, as another pass may give."""
    if part.shape.curvature or not recipe:
        return True
    size = block.magnitudes().scores(np.abs(theta)) + np.abs(block.offset)
    middle, error = block.z(theta), 3 * gamma(len(theta) + 4) * size
    found = np.zeros(len(block), bool)
    for z in (middle - error, middle, middle + error):
        dual = recipe.dual(part, block, z, part.shape.slope(z))
        later = part.shape.dual(z, dual.v)
        found |= (dual.v != 0) | (dual.room != 0) | (later.room != 0)
    return found


def _precise_pull(direction: Array, block: Block) -> Array:
    return block.moment(precise_scores(block, direction).rounded()) if len(block) else 0 * direction


def _constant_pull(block: Block) -> tuple[Array, float]:
    return block.moment(1.0), block.total(1.0)


def _agreement(slopes: Callable[[Block], Any], fit: _Noise, level: float, block: Block) -> Any:
    if not len(block):
        return np.zeros(7)
    scores, u = precise_scores(block, fit.direction).rounded(), slopes(block)
    constant = 0.0 if fit.flat is None else 1 - block.scores(fit.flat)
    noise = scores - block.scores(fit.rest) - level * constant
    products = u * noise, noise**2, u * u, scores**2, noise * constant, constant**2
    return np.array([block.squares(u * noise), *map(block.total, products)])


def _slopes(theta: Array, recipe: Recipe, part: Label, block: Block) -> Array:
    return block.signed(recipe.at(theta, part, block).v)


def _mean_slopes(side: int, labelled: bool, block: Block) -> Any:
    return side * (block.y if labelled else 1.0)


def _explains(form: Form, theta: Array, recipe: Recipe, fit: _Noise, level: float = 0.0) -> bool:
    """Whether the scores of a direction, less their fit, follow the dual beyond chance.

    Then they are no rounding noise, however small, and large coefficients would fit them.
    """
    terms = [(part.rows, partial(_slopes, theta, recipe, part.label)) for part in form.parts]
    for factor, mean in form.means:
        slopes = partial(_mean_slopes, 1 if factor > 0 else -1, mean.labelled)
        terms.append((mean.source.view(abs(factor)), slopes))
    sums = add_all(rows.reduce(partial(_agreement, slopes, fit, level)) for rows, slopes in terms)
    spread, along, noise, size, whole, mean, mass = sums
    if noise <= _EXPLAINED**2 * whole:
        return False
    by_chance = along**2 <= _CHANCE * spread and (along**2 < 0.9 * noise * size or form.n_rows < 10)
    is_fitted = size <= (_ROUNDING * form.usual_slope) ** 2 * 1e8 * form.mass
    if by_chance or is_fitted or along**2 <= _SLIGHT * noise * size:
        return False
    # A constant can only excuse them. One that is fitted to noise follows residuals with a mean.
    return bool(level or not mean) or _explains(form, theta, recipe, fit, mean / mass)


def _touched(block: Block) -> Array:
    return block.magnitudes().combine(np.ones(len(block)))


def dependence(
    form: Form, theta: Array, recipe: Recipe | None, columns: Indices, factors: Factors
) -> Dependence:
    """Decide which of these coordinates need a proof. Without ``factors``, all that rows hold.

    Without a ``recipe`` the answer holds for every dual.
    """
    # Each term has the same weight here, so that a small λ does not hide a penalty's rows.
    terms = [
        (part.source, partial(_may_have_dual, theta, recipe, part.label)) for part in form.parts
    ]
    terms += [(rows, partial(_enters_mean, labelled)) for rows, labelled in form.linear_rows()]
    sums = [each for each in terms[len(form.parts) :] if each[0].given.n_rows == 1]

    def over_rows(visit: Callable[[Block], Any], chosen: Any = None) -> Any:
        found = []
        for source, enters in terms if chosen is None else chosen:
            share = 1 / Fraction(source.factor(Fraction(1)) * source.given.summary().total_weight)
            function = partial(_on_support, enters, visit)
            found.append(source.view(share).reduce(function, gram=True))
        return add_all(found or [0])

    if factors != "dense":
        columns = columns[(over_rows(_touched) + np.abs(form.tilt))[columns] != 0]
    if not (factors and len(columns)):
        return Dependence(columns, apart=columns)
    # A tilt has no rows to test. It is a tangent, made of rows whose dependence it shares.
    assumed = bool(np.any(form.tilt))
    pieces = partial(_dense if factors == "dense" else _thin, columns)
    pivots: Pivoted | SparsePivoted  # These are only candidates.
    if factors == "dense":
        rows, count = over_rows(partial(triangle, columns))
        pivots = Pivoted.of(rows.rows, pattern_noise(count, len(columns)))
    else:
        rows = sparse.vstack(over_rows(pieces), "csr")
        pivots, count = SparsePivoted(rows), rows.shape[0]
    if not len(pivots.dropped):
        return Dependence(columns, apart=columns)
    if count == len(pivots.kept):  # Then the kept ones span everything.
        return Dependence(columns[pivots.kept], assumed)
    null, covered = pivots.null, (form.penalty.ridge + form.penalty.lasso)[columns] > 0
    for dust in (1e-6, 1e-9):  # The first pass corrects the combinations, the second measures them.
        simple = [simplest(vector, form.spread[columns], dust) for vector in null.T]
        if sum(map(np.count_nonzero, simple)) <= _EXACT_ENTRIES * len(columns):
            thetas = np.zeros((len(simple), len(theta)))
            thetas[:, columns] = simple
            sound = all(thetas[np.arange(len(simple)), columns[pivots.dropped]])
            misses, is_apart = partial(_misses, list(thetas)), ~np.any(thetas, axis=0)[columns]
            if sound and not over_rows(misses, [each for each in terms if each not in sums]):
                if not over_rows(misses, sums):
                    return Dependence(columns[pivots.kept], assumed, apart=columns[is_apart])
                # Supplies add up to zero only up to rounding, and one row has nothing to fit.
                if is_apart[covered].all() and not over_rows(partial(_tilts, thetas), sums):
                    return Dependence(columns[pivots.kept], True, apart=columns[is_apart])
        pull, residuals, sizes = over_rows(partial(_residuals, pieces, null))
        null = null.copy()
        null[pivots.kept] -= pivots.solve(pull[pivots.kept])
        if factors == "sparse":  # Normal equations leave more of it than a QR does.
            shares = np.abs(null) * form.spread[columns, None]
            null[pivots.kept] *= (shares > _DUST * shares.max(axis=0))[pivots.kept]
    # Where a penalty covers a direction, the penalty must bound it. So it is tried without those.
    if covered.any() and not covered[pivots.dropped].all():
        null = null * ~covered[:, None]
        _, residuals, sizes = over_rows(partial(_residuals, pieces, null))
    shares = np.abs(null) * form.spread[columns, None]
    lengths = np.fmax(shares.sum(axis=0) ** 2 / (shares**2).sum(axis=0) / _SHORT, 1.0)
    is_computed = any(source.is_computed for source, _ in terms)
    rounding = rank_noise(count, len(columns)) if is_computed else _ROUNDING * np.sqrt(lengths)
    flat = (residuals <= rounding**2 * sizes) & ~covered[pivots.dropped]

    def fitted(pull: Array) -> Array:
        fit = np.zeros(len(theta))
        fit[columns[pivots.kept]] = pivots.solve(pull[columns[pivots.kept]])
        return fit

    (pull, mass), trusted = over_rows(_constant_pull), []
    level = None if mass - pull @ fitted(pull) <= _SPANNED * mass else fitted(pull)
    # What a linear term of one row misses of a long sum would always seem to follow the dual.
    for k in np.flatnonzero(flat & ~((lengths > 1) & bool(sums)))[:_MOST_TESTED]:
        direction = np.zeros(len(theta))
        direction[columns] = null[:, k]
        rest = fitted(over_rows(partial(_precise_pull, direction)))
        trusted.append(_Noise(direction, rest, level))
    kept = np.setdiff1d(columns, columns[pivots.dropped[flat]])
    return Dependence(kept, bool(flat.any()), tuple(trusted), columns[covered])
