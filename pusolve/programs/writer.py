"""How each term is written, in the few operations that both kinds of program offer."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from pusolve.linalg.sparse import scale_rows
from pusolve.losses import Argument, Array, Loss, PerRow, Piece, Shape, clamp
from pusolve.penalties import Groups, norm_shape
from pusolve.problems import (
    Ball,
    Bounds,
    Cones,
    GroupNorm,
    MeanLoss,
    MeanScore,
    Norm,
    Problem,
    Term,
)
from pusolve.problems.lowering import slope_of, tilt_of
from pusolve.programs.units import Units, entries, shares
from pusolve.rows import Rows, pick

# Reads something off a program that has been solved.
Reader = Callable[[], Array]
# From the degree k of an expression in the program's variables, to its multiplier in the objective.
# That holds size^k, since the variables count in units of ``size``.
Factor = Callable[[float], Any]


@dataclass(frozen=True)
class Arguments:
    """The rows z = size·linear + offset that a shape is applied to, and their weights."""

    linear: Any
    offset: Array
    weight: Array
    factor: Factor


class Written(NamedTuple):
    """A part of the objective, and the slope of its shape at each row.

    At a kink only the multipliers can tell which slope it is, so it is read after a solve.
    """

    value: Any
    slope: Reader


class Writer(ABC):
    """Writes a problem's statement in the given units. Several outputs must be ``flat``.

    The variables start with v and c, which stand for w and b. Each term appends its own.
    """

    v: Any

    def __init__(self, problem: Problem, units: Units) -> None:
        self.problem, self.units, self.lam = problem, units, problem.lam
        self._terms = (*problem.statement.risks, problem.statement.penalty)
        self._slopes: dict[tuple[int, int], Reader] = {}  # By term, and position in it.
        self._constraints: list[Reader] = []
        self._risk_shares: Reader = lambda: np.ones(1)

    @abstractmethod
    def affine(self, matrix: Any, intercept: PerRow) -> Any:
        """Return matrix·v + intercept·c."""

    @abstractmethod
    def variable(self, n: int, name: str, best: Reader) -> Any:
        """Return new variables. ``best`` gives their best values, given those of earlier ones."""

    @abstractmethod
    def constrain(self, linear: Any, low: PerRow, high: PerRow) -> Reader:
        """Require low ≤ size·linear ≤ high. The multipliers are positive at the upper end."""

    @abstractmethod
    def value(self, linear: Any) -> Array:
        """Return the current value of an expression."""

    @abstractmethod
    def total(self, weight: Array, linear: Any) -> Any:
        """Return Σ weight·linear."""

    @abstractmethod
    def squares(self, weight: Array, variable: Any) -> Any:
        """Return Σ weight·variable²."""

    @abstractmethod
    def squared_rows(self, z: Arguments) -> Any:
        """Return Σ weight·(z/size)²."""

    @abstractmethod
    def largest(self, risks: list[Any]) -> tuple[Any, Reader]:
        """Return the largest of some parts of the objective, and the multiplier of each."""

    @abstractmethod
    def curved(self, shape: Shape, z: Arguments, loss: Loss | None) -> Written:
        """Write a shape that has no pieces."""

    def lengths(self, z: Arguments, groups: Groups) -> Written:
        """Write Σ weight·‖z‖₂ over some groups."""
        raise NotImplementedError

    def within(self, z: Arguments, radius: float) -> Reader:
        """Require ‖z‖₂ ≤ radius."""
        raise NotImplementedError

    def in_cones(self, z: Arguments, groups: Groups) -> Reader:
        """Require each group's first row to be at least the 2-norm of its others."""
        raise NotImplementedError

    def size_to(self, power: float, *, times_lam: bool = False) -> Any:
        """Return size^power, or λ times that."""
        return self.units.size**power * (self.lam if times_lam else 1.0)

    def multipliers_of(self, owner: int) -> list[Any]:
        """Return the multipliers of a term's atoms, and then its constant."""
        return [float(number) for number in numbers_of(self._terms[owner])]

    @property
    def writes_penalty(self) -> bool:
        """A slack that costs nothing could grow without bound, which breaks interior points."""
        return self.lam > 0

    def objective(self) -> Any:
        """Write every term and constraint, and return the objective."""
        statement, count = self.problem.statement, len(self.problem.statement.risks)
        # The order of the variables is a promise: the unbiased risk's come before its floor's.
        risks = [self._term(owner) for owner in reversed(range(count))][::-1]
        total = risks[0]
        if count > 1:
            unit = 1.0 if self.units.are_scaled else statement.dual_scale
            largest, self._risk_shares = self.largest([1 / unit * risk for risk in risks])
            total = unit * largest
        if self.writes_penalty:
            total = total + self._term(count)
        self._constraints = [self._constraint(each) for each in statement.constraints]
        # To a backend, a constant would only loosen its relative tolerance.
        return total + (0.0 if self.units.are_scaled else float(statement.added))

    def _term(self, owner: int) -> Any:
        def factor(multiplier: Any, degree: float) -> Any:
            scale = self.size_to(degree - 1, times_lam=owner == len(self._terms) - 1)
            return multiplier * self.units.gain * scale

        *multipliers, constant = self.multipliers_of(owner)
        total = factor(constant, 0)
        for position, (_, atom) in enumerate(self._terms[owner].multiples):
            times = partial(factor, multipliers[position])
            if isinstance(atom, MeanScore):
                value = self._mean_score(atom.rows, atom.labelled, times)
            else:
                write: Any = {Norm: self._norm, GroupNorm: self._group_norm}.get(type(atom))
                value, self._slopes[owner, position] = (write or self._mean_loss)(atom, times)
            total = value + total
        return total

    def _mean_score(self, rows: Rows, labelled: bool, factor: Factor) -> Any:
        """Write the mean of f + offset, or of y times that, which is f at a mean row."""
        share = shares(rows) * (rows.y if labelled else 1.0)
        mean = self.units.features(entries(rows)).T @ share
        score = self.total(np.ones(1), self.affine(mean[None], share.sum() if labelled else 1.0))
        return factor(1) * score + factor(0) * float(
            np.sum(share * (self.units.origin + rows.offset))
        )

    def _mean_loss(self, atom: MeanLoss, factor: Factor) -> Written:
        rows, loss, slope, tilt = atom.rows, atom.loss, slope_of(atom), tilt_of(atom)
        parts = [
            self._summand(atom, each.shape, each.side, each.weight(rows.y), factor)
            for each in loss.summands
        ]
        value = sum((part.value for part in parts), factor(0) * loss.constant)
        if slope:
            value = value + self._mean_score(rows, False, lambda degree: slope * factor(degree))
        if tilt:
            value = value + self._mean_score(rows, True, lambda degree: -tilt * factor(degree))
        return Written(value, lambda: sum(part.slope() for part in parts) + slope - tilt * rows.y)

    def _summand(
        self, atom: MeanLoss, shape: Shape, side: int, weight: PerRow, factor: Factor
    ) -> Written:
        rows, share, found = atom.rows, shares(atom.rows) * weight, np.zeros(atom.rows.n_rows)
        if not share.any():
            return Written(0.0, found.copy)
        sign, target = _argument(atom, side)
        # Only a square may keep the rows without weight, since it needs no slack for them.
        kept: Any = slice(None) if shape.curvature or share.all() else np.flatnonzero(share)
        offset = np.broadcast_to(sign * (self.units.origin + rows.offset - target), rows.n_rows)
        matrix = scale_rows(self.units.features(entries(rows)[kept]), pick(sign, kept))
        z = Arguments(self.affine(matrix, pick(sign, kept)), offset[kept], share[kept], factor)
        value, slope = self._shape(shape, z, atom.loss)

        def slopes() -> Array:
            found[kept] = slope()
            return sign * weight * found

        return Written(value, slopes)

    def _norm(self, norm: Norm, factor: Factor) -> Written:
        """Write a norm. Its ``slope`` is that of the whole sum, in each entry of Mw."""
        d = self.problem.n_features
        if norm.matrix is None and norm.q == 2:
            weight = np.broadcast_to(norm.weights / self.units.spread**2, d)
            return Written(factor(2) / 2 * self.squares(weight, self.v), partial(np.zeros, d))
        matrix, lengths = self.units.side_rows(norm.matrix, d)
        weight = norm.weights * lengths**norm.q
        found = np.zeros(len(weight))
        if not len(kept := np.flatnonzero(weight)):
            return Written(0.0, found.copy)
        z = Arguments(self.affine(matrix[kept], 0.0), np.zeros(len(kept)), weight[kept], factor)
        value, slope = self._shape(norm_shape(norm.q), z, None)

        def slopes() -> Array:
            found[kept] = slope()
            return weight * found / lengths

        return Written(value, slopes)

    def _on_rows(
        self, atom: Any, weight: PerRow, factor: Factor, write: Callable[..., Written]
    ) -> Written:
        """Apply ``write`` to Mw − center and its groups, each divided by a length of its own."""
        matrix, lengths = self.units.side_rows(atom.matrix, self.problem.n_features)
        found = np.zeros(len(lengths))
        if not len(kept := np.flatnonzero(weight + found)):
            return Written(0.0, found.copy)
        labels = kept if atom.labels is None else (atom.labels + found)[kept]
        groups, lengths = Groups.of(labels), lengths[kept]
        common = groups.norms(lengths) / np.sqrt(groups.counts)
        linear = self.affine(scale_rows(matrix[kept], lengths / common), 0.0)
        offset, weights = -pick(atom.center, kept) / common, pick(weight, kept) * common
        value, slope = write(Arguments(linear, offset, weights, factor), groups)

        def slopes() -> Array:
            found[kept] = slope() / common
            return found.copy()

        return Written(value, slopes)

    def _group_norm(self, norm: GroupNorm, factor: Factor) -> Written:
        def write(z: Arguments, groups: Groups) -> Written:
            alone = norm.labels is None
            value, slope = self._shape(norm_shape(1), z, None) if alone else self.lengths(z, groups)
            return Written(value, lambda: z.weight * slope())

        return self._on_rows(norm, norm.weights, factor, write)

    def _constraint(self, each: Bounds | Ball | Cones) -> Reader:
        if isinstance(each, Bounds):
            return self._bounds(each)

        def write(z: Arguments, groups: Groups) -> Written:
            if isinstance(each, Cones):
                read = self.in_cones(z, groups)
            else:
                within = self.within if each.norm == 2 else self._sum_within
                read = within(z, each.radius / z.weight[0])
            return Written(0.0, lambda: read() / self.units.gain)

        return self._on_rows(each, 1.0 * (each.labels >= 0), float, write).slope

    def _sum_within(self, z: Arguments, radius: float) -> Reader:
        """Require ‖z‖₁ ≤ radius."""
        n = len(z.weight)
        slack = self.variable(n, "slack", lambda: np.abs(self.z_of(z)) / self.units.size)
        up, down = (self.constrain(slack - a * z.linear, a * z.offset, math.inf) for a in (1, -1))
        self.constrain(np.ones((1, n)) @ slack, -math.inf, radius)
        return lambda: down() - up()

    def _bounds(self, bounds: Bounds) -> Reader:
        matrix, lengths = self.units.side_rows(bounds.matrix, self.problem.n_features)
        low, high, found = bounds.lower / lengths, bounds.upper / lengths, np.zeros(len(lengths))
        if not len(kept := np.flatnonzero(np.isfinite(low) | np.isfinite(high))):
            return found.copy
        read = self.constrain(self.affine(matrix[kept], 0.0), low[kept], high[kept])

        def multipliers() -> Array:
            found[kept] = read()
            return found / lengths / self.units.gain

        return multipliers

    def _shape(self, shape: Shape, z: Arguments, loss: Loss | None) -> Written:
        if not shape.pieces:
            return self.curved(shape, z, loss)
        if shape.is_polyhedral:
            return self._above_lines(lines_of(shape.pieces), z)
        parts = [self.soft_piece(piece, z) for piece in shape.pieces]
        return Written(sum(parts[1:], parts[0]), lambda: shape.slope(self.z_of(z)))

    def z_of(self, z: Arguments) -> Array:
        """Return the current values of some rows, in the problem's own units."""
        return self.units.size * self.value(z.linear) + z.offset

    def _above_lines(self, lines: list[tuple[float, float]], z: Arguments) -> Written:
        """Write the largest of some lines as a slack above each, which minimising presses down."""

        def best() -> Array:
            at = self.z_of(z)
            return np.max([slope * at + height for slope, height in lines], 0) / self.units.size

        slack = self.variable(len(z.weight), "slack", best)
        readers = [
            self.constrain(slack - a * z.linear if a else slack, height + a * z.offset, math.inf)
            for a, height in lines
        ]

        def slope() -> Array:
            # A row's multipliers add up to its weight in the objective, which may be zero.
            multipliers = np.array([read() for read in readers])
            total = multipliers.sum(axis=0)
            return np.array(lines)[:, 0] @ multipliers / np.where(total == 0, 1.0, total)

        return Written(z.factor(1) * self.total(z.weight, slack), slope)

    def soft_piece(self, piece: Piece, z: Arguments) -> Any:
        """Write a piece as the least r²/(2·softness) + max(low·t, high·t) over r + t = z − kink."""
        kink, low, high, softness = piece
        s = Arguments(z.linear, z.offset - kink, z.weight, z.factor)
        ends = [end for end in (low, high) if math.isfinite(end)]
        if not ends:
            return z.factor(2) / (2 * softness) * self.squared_rows(s)

        def best() -> Array:
            return clamp(self.z_of(s), softness * low, softness * high) / self.units.size

        r = self.variable(len(z.weight), "residual", best)
        value = z.factor(2) / (2 * softness) * self.squares(z.weight, r)
        t = Arguments(s.linear - r, s.offset, z.weight, z.factor)
        if len(ends) == 2:
            return value + self._above_lines([(low, 0.0), (high, 0.0)], t).value
        # An infinite slope forbids that side of zero.
        sides = (-math.inf, -t.offset) if high == math.inf else (-t.offset, math.inf)
        self.constrain(t.linear, *sides)
        if not ends[0]:
            return value
        rest = z.factor(1) * self.total(z.weight, t.linear) + z.factor(0) * (z.weight @ t.offset)
        return value + ends[0] * rest

    def hints(self) -> tuple[Array, list[Array]]:
        """Return a solved program's ``dual`` and ``multipliers``, as ``Solution`` has them."""
        statement, mixture = self.problem.statement, np.abs(self._risk_shares())
        mixture = mixture / mixture.sum()
        duals, multipliers = [np.zeros(0)], []
        for owner, term in enumerate(self._terms):
            in_risk = owner < len(mixture)
            for position, (multiplier, atom) in enumerate(term.multiples):
                read = self._slopes.get((owner, position))
                if isinstance(atom, MeanLoss):
                    slope = read() if read else np.zeros(atom.rows.n_rows)
                    duals.append(statement.dual_scale * (mixture[owner] if in_risk else 1) * slope)
                elif isinstance(atom, Norm | GroupNorm) and atom.matrix is not None:
                    slope = read() if read else np.zeros(atom.matrix.shape[0])
                    scale = float(multiplier) * (mixture[owner] if in_risk else self.lam)
                    multipliers.append(scale * slope)
        return np.concatenate(duals), multipliers + [read() for read in self._constraints]


def numbers_of(term: Term) -> list[Any]:
    """Return the multipliers of a term's atoms, and then its constant."""
    return [*(multiplier for multiplier, _ in term.multiples), term.constant]


def _argument(atom: MeanLoss, side: int) -> tuple[PerRow, PerRow]:
    """Return the sign and the target: a shape of the loss is applied to sign·(f − target)."""
    argument, y = atom.loss.argument, atom.rows.y
    if argument is not Argument.RESIDUAL:
        return -y if argument is Argument.MARGIN else float(side), 0.0
    # A loss that takes both margins and residuals is even, so on labels its variable can be m − 1.
    return (y if atom.is_margin else 1.0), y


def lines_of(pieces: tuple[Piece, ...]) -> list[tuple[float, float]]:
    """Return the slope and height of each line of a sum of sharp pieces, from left to right."""
    lines = []
    for passed in range(len(pieces) + 1):
        slopes = [piece.high if k < passed else piece.low for k, piece in enumerate(pieces)]
        heights = (-slope * piece.kink for slope, piece in zip(slopes, pieces, strict=True))
        lines.append((math.fsum(slopes), math.fsum(heights)))
    return lines
