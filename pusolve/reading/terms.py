"""Turn curves into a problem's terms."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from fractions import Fraction
from functools import partial
from typing import Any, Protocol

import numpy as np
from scipy import sparse

from pusolve.errors import InputError
from pusolve.linalg.doubled import Pair
from pusolve.losses import LOSSES, Array, PerRow
from pusolve.problems import (
    GroupNorm,
    MeanLoss,
    Norm,
    Term,
    group_lasso,
    lq,
    mean_loss,
    mean_score,
)
from pusolve.problems.baseline import MOST_RAISED, usual_loss
from pusolve.problems.regularisers import load_matrix
from pusolve.problems.several import log_sum_exp
from pusolve.programs.units import shares
from pusolve.reading.affine import ROUNDING, Affine, close, ratio, row_multiples, shared
from pusolve.reading.curves import Curve
from pusolve.reading.functions import ABSENT, Fit, Length, Lines, LogSumExp, Sample, fit_kink
from pusolve.reading.layout import Layout
from pusolve.rows import Block, Indices
from pusolve.rows.columns import dense
from pusolve.rows.matrices import are_equal, lone_entries, product
from pusolve.rows.precise import precise_combination

_MOST_DENSE = 10**7  # Entries among which labels are looked for.
_FLAT = 0.999  # A tilt that takes this share of a kink's slope leaves that side as good as flat.


class Slopes(Protocol):
    """What a solution says of the slopes at kinks, from 0 for the least to 1 for the largest."""

    def of_loss(self, atom: MeanLoss) -> Array: ...

    def of_norm(self, norm: Norm) -> Array: ...

    def of_groups(self, norm: GroupNorm) -> Array: ...


@dataclass
class _Kink:
    """Σ rise·max(z, 0) + Σ left·z at z = f + shift: the curves of two lines that meet alike."""

    shift: Array
    rise: PerRow = 0.0
    left: PerRow = 0.0
    curves: list[tuple[Curve, Array]] = field(default_factory=list)


@dataclass
class _Scores:
    """The curves on one matrix. Their scores hold the intercept, unless they are ``bare``."""

    X: Any
    tilt: Array
    smooth: list[tuple[Curve, Sample]] = field(default_factory=list)
    kinks: list[tuple[bool, _Kink]] = field(default_factory=list)


class Terms:
    """The sum of some curves, as a risk and a penalty.

    Attributes
    ----------
    baseline : float or None
        J₀, where the default would mean nothing: a margin with an offset has lost its unit.
    is_split : bool
        Whether a kink with a flat side was written as an ℓ₁ norm and a linear term.
    """

    def __init__(self, curves: list[Curve], layout: Layout, slopes: Slopes) -> None:
        self.risk, self.penalty, self.is_split = Term(), Term(), False
        self._losses: list[tuple[float, MeanLoss]] = []
        self._layout, self._slopes = layout, slopes
        self._groups: list[_Scores] = []
        self._constants: list[PerRow] = []
        self._on_intercept: list[float] = []  # The linear part's slopes in it, that no term holds.
        self._on_coef = np.zeros(layout.n_features)
        self._lengths: list[Curve] = []
        self._runs: dict[int, list[Curve]] = {}  # Of log_sum_exp, by about their width.
        sizes = {len(curve.z) for curve in curves if curve.function}  # Such a loss may take a tilt.
        late = [c.function is None and (len(c.z) in sizes or layout.ease > 0) for c in curves]
        for _, curve in sorted(zip(late, curves, strict=True), key=lambda pair: pair[0]):
            self._place(curve)
        for alike in self._runs.values():
            self._add_runs(alike)
        picks = [c for c in self._lengths if all(b.entries() for b in c.z.blocks.values())]
        for alike in filter(None, [picks, *([c] for c in self._lengths if c not in picks)]):
            self._add_groups(alike)
        self._drop_level_columns(curves)
        for group in self._groups:
            self._write(group)
        self._write_linear()
        self.risk += math.fsum(float(np.sum(each)) for each in self._constants)

    @property
    def n_rows(self) -> int:
        """The rows of all losses."""
        return sum(atom.rows.n_rows for _, atom in self.risk.select(MeanLoss))

    @property
    def baseline(self) -> float | None:
        def is_plain(atom: MeanLoss) -> Any:
            if atom.is_margin:
                return atom.loss(0.0) and not np.any(atom.rows.offset)
            return atom.loss.likelihood or np.ptp(atom.rows.y - atom.rows.offset)

        if (self._losses or self._runs) and all(is_plain(atom) for _, atom in self._losses):
            return None

        def usual(atom: MeanLoss) -> float:
            """The loss of the model zero, or of one that takes out the offsets' mean if less."""
            rows, share = atom.rows, shares(atom.rows)
            offset = np.broadcast_to(rows.offset, rows.n_rows)
            if not atom.is_margin:
                return usual_loss(atom, self._layout.intercept is not None)
            found = [share @ atom.loss.at(f, rows.y) for f in (offset, offset - share @ offset)]
            most = [MOST_RAISED] * (atom.loss == LOSSES["exponential"])
            return min((float(each) for each in (*np.abs(found), *most) if each > 0), default=0.0)

        runs = (curve for alike in self._runs.values() for curve in alike)
        even = sum(c.weight.sum() * math.log(len(c.z) / len(c.weight)) for c in runs)
        return float(even + sum(abs(total) * usual(atom) for total, atom in self._losses))

    def _group(self, X: Any) -> _Scores:
        alike = (each for each in self._groups if type(each.X) is type(X))
        group = next((each for each in alike if are_equal(each.X, X)), None)
        if group is None:
            self._groups.append(group := _Scores(X, np.zeros(X.shape[0])))
        return group

    def _add_tilt(self, X: Any, weight: Array) -> None:
        """Add Σ weight·Xw, on the rows of a loss if each is a multiple of one of those."""
        for group in self._groups:
            if group.smooth and (factors := row_multiples(X, group.X)) is not None:
                group.tilt += weight * factors
                return
            if self._layout.ease and (tilt := _labelled(group, X.T @ weight)) is not None:
                group.tilt += tilt
                return
        tilt = self._group(X).tilt
        tilt[:] = (tilt + weight) * ~close(tilt, -weight)

    def _place(self, curve: Curve) -> None:
        """File a curve under its matrix, as a function of scale·(f + shift)."""
        z, function, weight, layout = curve.z, curve.function, curve.weight, self._layout
        if not z.blocks:
            self._constants.append(weight * (function.value(z.offset) if function else z.offset))
            return
        if isinstance(function, Length):
            self._lengths.append(curve)
            return
        if isinstance(function, LogSumExp):
            self._runs.setdefault(function.width.bit_length(), []).append(curve)
            return
        scale, column = layout.scale(z), layout.intercept_column(z)
        if function is None:
            if not all(np.array_equal(abs(scale), abs(block.scale)) for block in z.blocks.values()):
                scale = np.ones(len(z))
            self._add_tilt(layout.matrix(z, scale), weight * scale)
            self._constants.append(weight * z.offset)
            self._on_intercept.append(float(np.sum(weight * column)))
            return
        idle, sign = scale == 0, np.where(scale < 0, -1.0, 1.0)
        curve.idle = idle
        self._constants.append(weight[idle] * function.value(z.offset[idle]))
        stretch = 1.0
        if function.degree is None:
            stretch = function.stretch or (not idle.all() and shared(abs(scale[~idle]))) or 1.0
            scale = np.where(idle, 0.0, stretch * sign)
        weight = weight * np.abs(scale) ** function.degree if function.degree else weight * ~idle
        if not weight.any():
            return
        shift = ratio(z.scale, scale) * z.vector
        bare = not function.is_loss or (function.is_norm and not (column.any() or shift.any()))
        if bare and function.degree not in (None, 1):
            self._add_norm(
                layout.matrix(z, scale, shift), function.degree, weight, function.assumption
            )
            return
        group = self._group(layout.matrix(z, scale))
        if isinstance(function, Lines) and function.is_norm:
            same = (k for b, k in group.kinks if b == bare and np.array_equal(k.shift, shift))
            if (kink := next(same, None)) is None:
                group.kinks.append((bare, kink := _Kink(shift)))
            low, high = function.slopes
            kink.rise += weight * (high - low)
            kink.left += weight * np.where(sign > 0, low, -high)
            kink.curves.append((curve, sign))
        else:
            group.smooth.append((curve, Sample(weight, stretch, sign, shift, group.tilt)))

    def _level(self) -> Any:
        """Tell the columns in which the linear terms cancel, since rounding would make a ray there.

        An intercept is one, in the gap between two mean scores.
        """
        tilted = [group for group in self._groups if group.tilt.any()]
        size: Any = sum(len(g.tilt) ** 0.5 * (np.abs(g.tilt) @ abs(g.X)) for g in tilted)
        return close(sum(g.tilt @ g.X for g in tilted), 0.0, size) & (size > 0)

    def _drop_level_columns(self, curves: list[Curve]) -> None:
        """Make those zero that no other term holds. In the others, a fold may not cancel."""
        is_level = self._level()
        for z in (curve.z for curve in curves if curve.function and is_level.any()):
            is_level &= abs(self._layout.matrix(z, np.ones(len(z)))).sum(axis=0) == 0
        for group in self._groups if is_level.any() else ():
            group.X = product(group.X, sparse.diags_array(1.0 - is_level, format="csr"))

    def _write(self, group: _Scores) -> None:
        for curve, sample in group.smooth:
            assert curve.function is not None
            atom = self._add_loss(group, sample, curve.function.fit(sample))
            curve.rise = partial(_turned, partial(self._slopes.of_loss, atom), sample.sign)
        for bare, kink in group.kinks:
            rise, left = np.asarray(kink.rise), np.asarray(kink.left)
            if rise.min() < 0 < rise.max():
                raise InputError("The objective is not convex: it subtracts some rows' kinks.")
            is_flat = np.any((np.abs(left + rise / 2 + group.tilt) > _FLAT * rise / 2) & (rise > 0))
            if (bare and not (is_flat and self._layout.is_literal)) or not rise.any():
                group.tilt += np.where(close(left, -rise / 2), 0.0, left + rise / 2)
                self.is_split |= bool(is_flat)
                self._constants.append(left * kink.shift)
                self._on_intercept.append(0.0 if bare else float(left.sum()))
                read = self._add_norm(group.X, 1.0, rise / 2)
            else:
                sample = Sample(rise, 1.0, np.ones(len(rise)), kink.shift, group.tilt)
                atom = self._add_loss(group, sample, fit_kink(rise, left, sample))
                read = partial(self._slopes.of_loss, atom)
            for curve, sign in kink.curves:
                curve.rise = partial(_turned, read, sign)
        if self._layout.is_literal or lone_entries(group.X) is not None or group.X.shape[0] == 1:
            # Sums that are rounded once keep a dependence of the columns.
            sums = precise_combination(Block(group.X, 1.0, -1.0), Pair(group.tilt))
            self._on_coef += sums.rounded()[:-1]
            return
        for side in (1, -1):
            if (weight := np.maximum(side * group.tilt, 0)).any():
                total, weights = _total(weight)
                self.risk += side * total * mean_score(group.X, sample_weight=weights)
                self._on_intercept.append(-side * total)

    def _add_loss(self, group: _Scores, sample: Sample, fit: Fit) -> MeanLoss:
        self._constants += [fit.constant, fit.tilt * sample.shift]
        self._on_intercept.append(float(np.sum(fit.tilt)))
        group.tilt += fit.tilt
        total, weights = _total(fit.weight)
        counted = fit.weight != 0  # The other rows' labels and offsets mean nothing.
        offset = fit.offset if np.any(fit.offset * counted) else None
        y = fit.y if np.ptp(fit.y[counted]) else fit.y[counted][0] + 0.0
        term = mean_loss(fit.loss, group.X, y, sample_weight=weights, offset=offset)
        self.risk += total * term
        atom = term.multiples[0][1]
        self._losses.append((total, atom))
        return atom

    def _add_norm(
        self, matrix: Any, q: float, weight: Array, assumption: str | None = None
    ) -> Callable[[], Array]:
        """Add Σ weight·|matrix·w|^q, and return what reads its rows' slopes if q is 1."""
        entries = None if assumption else lone_entries(matrix)
        if entries is not None:
            each = weight * np.abs(entries[1]) ** q
            weight = np.bincount(entries[0], each, matrix.shape[1]).astype(np.float64)
        if not weight.any():
            return partial(np.full, matrix.shape[0], 0.5)
        level = float(weight[np.argmax(np.abs(weight))])
        is_flat = close(weight, level).all()
        factor = level if is_flat or np.all((weight == 0) | (weight == level)) else np.sign(level)
        term = lq(q, 1 if is_flat else weight / factor, matrix=None if entries else matrix)
        norm = term.multiples[0][1]
        norm = Norm(q, norm.weights, norm.matrix, assumption=assumption)
        self.penalty += Fraction(q) * Fraction(factor) * Term.of(norm)
        read = partial(self._slopes.of_norm, norm)
        if entries is None:
            return read
        return partial(_turned, lambda: read()[entries[0]], entries[1])

    def _add_runs(self, curves: list[Curve]) -> None:
        """Add sums of log_sum_exp as one term, as a Cox model has for each of its risk sets."""
        widths = np.concatenate([[len(c.z) // len(c.weight)] * len(c.weight) for c in curves])
        z, width = Affine.stack([c.z for c in curves]), int(widths.max())
        is_own = (np.arange(width) < widths[:, None]).ravel()
        z = z.take(np.cumsum(is_own) - 1).times(is_own.astype(np.float64))
        X = load_matrix(self._layout.matrix(z, np.ones(len(z))), "log_sum_exp")[0]
        total, weights = _total(np.concatenate([c.weight for c in curves]))
        each = 1.0 if weights is None else np.repeat(weights, width)
        self.risk += total * log_sum_exp(X, np.where(is_own, z.offset, ABSENT), each, width)

    def _add_groups(self, curves: list[Curve]) -> None:
        """Add sums of 2-norms as one term. It has no matrix if they share out some coefficients."""
        z, weight = Affine.stack([c.z for c in curves]), np.concatenate([c.weight for c in curves])
        if weight.min() < 0:
            raise InputError("The objective is not convex: it subtracts a norm.")
        widths = np.concatenate([[len(c.z) // len(c.weight)] * len(c.weight) for c in curves])
        labels, matrix = (
            np.repeat(np.arange(len(weight)), widths),
            self._layout.matrix(z, np.ones(len(z))),
        )
        ids, signs = lone_entries(matrix) or (labels[:0], np.zeros(1))
        if np.all(np.abs(signs) == 1) and np.bincount(ids).max() == 1 and not z.vector.any():
            own = np.full(matrix.shape[1], len(weight))  # The last group holds all the others.
            own[ids], labels, matrix = labels, own, None
            weight = np.append(weight, 0.0)[: own.max() + 1]
        else:
            ids, signs = np.arange(len(z)), np.ones(len(z))
        ((_, norm),) = group_lasso(labels, weight / weight.max(), matrix=matrix).multiples
        norm = replace(norm, center=-z.offset) if z.vector.any() else norm
        self.penalty += float(weight.max()) * Term.of(norm)

        def read(rows: Indices) -> Array:
            return (signs * self._slopes.of_groups(norm)[ids])[rows]

        ends = np.cumsum([len(c.z) for c in curves])
        for curve, rows in zip(curves, np.split(np.arange(len(z)), ends), strict=False):
            curve.rise = partial(read, rows)

    def _write_linear(self) -> None:
        """Write what is left of the linear part, as the score of one row.

        If it is level in the intercept, a row of zeros takes that out again.
        """
        slope, size = math.fsum(self._on_intercept), sum(map(abs, self._on_intercept))
        has_intercept = self._layout.intercept is not None
        slope *= has_intercept and abs(slope) > ROUNDING * size
        if self._layout.is_literal:
            self._on_coef *= ~self._level()
        if self._on_coef.any():  # Only in one row does a column's dependence on the intercept show.
            unit = slope or 2.0 ** (math.frexp(np.abs(self._on_coef).max())[1] - 1)
            self.risk += unit * mean_score(self._on_coef[None] / unit)
            slope = (slope - unit) * has_intercept
        if slope or not self.risk.multiples:  # Some term must say how many coefficients there are.
            self.risk += slope * mean_score(np.zeros((1, self._layout.n_features)))


def _labelled(group: _Scores, slope: Array) -> Array | None:
    """Return the tilt that ``y @ X`` has multiplied out, if few enough rows leave only one y."""
    X = group.X
    if not group.smooth or X.shape[0] > X.shape[1] or X.shape[0] * X.shape[1] > _MOST_DENSE:
        return None
    sample = group.smooth[0][1]
    unit = -sample.weight * sample.sign
    tilt: Any = np.linalg.lstsq(dense(X).T, slope)[0]
    tilt = unit * np.rint(ratio(tilt, unit))
    return tilt if close(X.T @ tilt, slope, len(tilt) * abs(X).T @ abs(tilt)).all() else None


def _total(weight: Array) -> tuple[float, Array | None]:
    """Return the multiplier and the ``sample_weight`` of the mean that is a weighted sum."""
    if (level := shared(weight)) is not None:
        total = level * len(weight)  # For a mean it is 1, although 1/n was rounded.
        return float(round(total)) if close(total, round(total)) else total, None
    total = float(weight.sum())
    return total, np.sign(total) * weight


def _turned(read: Callable[[], Array], sign: Array) -> Array:
    rise = read()
    return np.where(sign < 0, 1 - rise, rise)
