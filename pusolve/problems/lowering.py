"""From a problem's terms to the form that solvers see."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial, reduce
from typing import Any

import numpy as np
from scipy import sparse

from pusolve.errors import InputError
from pusolve.form import Coordinates, Family, Form, Mean, Part, Source
from pusolve.losses import Argument, Array, Shape, Wall
from pusolve.penalties import Groups, Penalty, norm_shape
from pusolve.problems.baseline import Baseline, usual_loss
from pusolve.problems.norms import GroupNorm
from pusolve.problems.regularisers import Bounds, Norm
from pusolve.problems.risks import MeanLoss, MeanScore
from pusolve.problems.statement import Statement
from pusolve.problems.terms import Term
from pusolve.problems.units import coarse, inferred, is_uneven, squeezed, stated_length
from pusolve.rows import Block, Indices, MemoryRows, Meter, Reading, Rows, add_all, is_far
from pusolve.rows.inputs import LARGEST

_UNDERFLOWING = 1e-300  # A number this small may have lost digits.
_SMALL = 2**12  # Up to so many cells, a dense matrix is quicker than any sparse one.
_CONSTRAINTS = -1  # The owner of the constraints' rows. A term's are owned by its position.


@dataclass(frozen=True, eq=False)
class Slot:
    """The rows of an atom, or some of them: ``ids``, or all if that is None.

    ``owner`` is the position of the atom's term among the risks and then the penalty.
    """

    atom: Any
    owner: int
    multiplier: Fraction
    source: Source
    shape: Shape
    ids: Indices | None = None


class Lowering:
    """Builds the forms of one problem. What does not depend on λ is worked out once.

    ``compact`` leaves out the columns in which no row has an entry, whose coefficients are 0.
    ``columns`` keeps only these sorted ones, of data that is in memory. ``role`` is the baseline's.
    ``lam`` is a usual λ.
    """

    scale: float

    def __init__(
        self,
        statement: Statement,
        fit_intercept: bool,
        baseline: float | None,
        meter: Meter,
        *,
        compact: bool = False,
        columns: Indices | None = None,
        role: Baseline = Baseline.USUAL,
        lam: float = 1.0,
    ) -> None:
        self._terms = (*statement.risks, statement.penalty)
        self._idle = fit_intercept and not any(map(_has_intercept, self._terms))
        self.statement, self.meter = statement, meter
        self.fit_intercept = fit_intercept and not self._idle
        self._columns = _occupied(statement) if compact else columns
        self._narrow = {id(rows): self._narrowed(rows) for rows in statement.samples}
        for rows in self._narrow.values():
            rows.validate(meter)
            if rows.summary().total_weight < 1 / LARGEST:
                raise InputError(
                    f"The weights of a sample sum to below {1 / LARGEST:g}. Rescale them."
                )
        self.coordinates = self._choose_coordinates()
        self.slots = list(self._loss_slots())
        self._least_size = (baseline or 0.0) * (role is Baseline.FLOOR)
        self._means = [list(self._linear_terms(term)) for term in self._terms]
        self._leasts = [self._least_value(term) for term in self._terms]
        self._measure(baseline, role)
        self._usual = 0.0 if role is Baseline.AT_ZERO else self.baseline
        self._squeeze()
        self._slope = 1.0 if self.slots else self._stated_slope(lam)
        mass = sum(float(slot.multiplier) for slot in self.slots) or 1.0
        self._pull = self._usual / self.scale or mass * self._slope  # Of all rows, on a score.
        self.slots += [*self._norm_slots(), *self._constraint_slots(), *self._block_slots()]
        self._lower, self._upper = self._plain_bounds()
        if role is Baseline.AT_ZERO or all(map(_has_no_unit, self.slots)):
            self.scale = self._stated_scale(lam)
            self._pull = self._usual / self.scale or self._pull
        self._parts: dict[int, Part] = {}
        self._latest: tuple[float, list[Form]] | None = None

    def _narrowed(self, rows: Any) -> Any:
        return rows if self._columns is None else rows.narrowed(self._columns)

    def per_column(self, values: Any) -> Any:
        """Return a number as it is, and of one value per column those that θ has."""
        return self.coordinates.narrow(values) if isinstance(values, np.ndarray) else values

    def _choose_coordinates(self) -> Coordinates:
        """Centre what lies far from zero. It costs a copy of each block, so the rest is left."""
        plain = Coordinates(self.statement.n_features, self._columns, idle_intercept=self._idle)
        summaries = [rows.summary() for rows in self._narrow.values()]
        if not self.fit_intercept or not summaries:
            return plain
        low = reduce(np.minimum, (each.low for each in summaries))
        far = is_far(low, reduce(np.maximum, (each.high for each in summaries)))
        atom, *others = self.statement.atoms(MeanLoss | MeanScore)
        alone = not others and isinstance(atom, MeanLoss) and isinstance(atom.rows.offset, float)
        targets = alone and atom.loss.argument is Argument.RESIDUAL and not atom.rows.offset
        y_low, y_high = summaries[0].y_low, summaries[0].y_high
        return replace(
            plain,
            centre=np.where(far, low, 0.0) if far.any() else None,
            y_centre=y_low if targets and is_far(y_low, y_high) else 0.0,
        )

    def _data_source(self, rows: Rows, argument: Argument | None) -> Source:
        centres = self.coordinates.centre, self.coordinates.y_centre
        reading = Reading(1.0, *centres, argument, one=float(self.fit_intercept))
        given, is_computed = self._narrow[id(rows)], self.statement.is_computed
        return Source(given, reading, self.meter, is_data=True, is_computed=is_computed)

    def _side_source(self, block: Block, undivided: bool = False) -> Source:
        if block.is_sparse and not block.is_implicit and len(block) * block.n_features <= _SMALL:
            block = replace(block, X=block.dense())
        rows, is_computed = MemoryRows.of(block, undivided=undivided), self.statement.is_computed
        return Source(rows, Reading(one=0.0), Meter(), is_data=False, is_computed=is_computed)

    def _loss_slots(self) -> Iterator[Slot]:
        for owner, term in enumerate(self._terms):
            for multiplier, atom in term.select(MeanLoss):
                atom.check_labels()
                source = self._data_source(atom.rows, atom.loss.argument)
                summary = source.given.summary()
                for each in atom.loss.summands:
                    if atom.loss.argument is Argument.SCORE:
                        source = replace(source, reading=replace(source.reading, summand=each))
                    if each.weight(summary.y_low) or each.weight(summary.y_high):
                        yield Slot(atom, owner, multiplier, source, each.shape)

    def _linear_terms(self, term: Term) -> Iterator[tuple[Fraction, Mean]]:
        """Yield a term's mean scores, and the linear parts of its losses."""
        found: list[tuple[Fraction, Any, bool]]
        found = [(factor, atom, atom.labelled) for factor, atom in term.select(MeanScore)]
        found += [(-m * Fraction(tilt_of(atom)), atom, True) for m, atom in term.select(MeanLoss)]
        found += [(m * Fraction(slope_of(atom)), atom, False) for m, atom in term.select(MeanLoss)]
        for multiplier, atom, labelled in found:
            label, summary = 1.0, self._narrow[id(atom.rows)].summary()
            if labelled and summary.y_low == summary.y_high:
                label, labelled = summary.y_low, False
            if multiplier and label:
                mean = Mean.of(self._data_source(atom.rows, None), labelled)
                is_own = isinstance(atom, MeanLoss) and bool(atom.loss.likelihood)
                yield multiplier * Fraction(label), replace(mean, is_own=is_own)

    def _least_value(self, term: Term) -> float:
        """Return the sum of the least values of a term's likelihoods."""
        total = 0.0
        for multiplier, atom in term.select(MeanLoss):
            if family := atom.loss.likelihood:
                rows = self._data_source(atom.rows, None).view(multiplier)
                total += rows.reduce(partial(_least, family))
        return total

    def _measure(self, baseline: float | None, role: Baseline) -> None:
        """Set J₀, and the usual sizes of a score and of each column."""
        losses = [slot for slot in self.slots if slot.owner < len(self.statement.risks)]
        usual = {
            id(slot.atom): usual_loss(
                replace(slot.atom, rows=slot.source.given), self.fit_intercept
            )
            for slot in losses
            if not slot.atom.is_margin
        }
        if baseline is None:
            baseline = self.statement.loss_at_zero
            factors = {id(slot.atom): float(slot.multiplier) for slot in losses}
            baseline += sum(factors[key] * value for key, value in usual.items())
        self.baseline, sizes = baseline, []
        for slot in losses:
            if slot.atom.loss.argument is Argument.RESIDUAL and not slot.atom.is_margin:
                sizes.append(slot.shape.length(usual[id(slot.atom)]))
            else:
                sizes.append(1.0)
        self.scale = max(sizes, default=0.0) * (role is not Baseline.AT_ZERO) or 1.0
        sources = [slot.source for slot in self.slots] or [
            m.source for ms in self._means for _, m in ms
        ]
        d = self.statement.n_features if self._columns is None else len(self._columns)
        squares = sum((s.norms**2 / s.given.n_rows for s in sources), np.zeros(d + 1))
        self.spread = np.where(squares > 1e-290, np.sqrt(squares / (len(sources) or 1)), 1.0)
        matrices = [each.matrix for each in self.statement.multiplied if each.matrix is not None]
        is_known = squares[:-1] > 1e-290
        if not matrices or (self.slots and is_known.all()):
            return
        blocks = [self._narrowed(MemoryRows(each)).whole() for each in matrices]
        if self.slots:
            self.spread[:-1] = inferred(self.spread[:-1], is_known, Block.stack(blocks).sparse())
            return
        # The data are then in the norms and the constraints, whose rows have units of their own.
        squares = add_all(each.column_squares(np.ones(len(each))) for each in blocks)
        counts = add_all(each.column_counts(len(each)) for each in blocks)
        np.sqrt(squares / counts.clip(1), out=self.spread[:-1], where=squares > 1e-290)
        self.spread[:-1] /= coarse(float(np.median(self.spread[:-1])))

    def _squeeze(self) -> None:
        """Raise the spread of the columns whose coefficients the bounds on a matrix keep small."""
        rows, limits = [], []
        for each in self.statement.bounds if is_uneven(self.spread[:-1]) else ():
            for side, end in ((1, each.upper), (-1, each.lower)) if each.matrix is not None else ():
                matrix = self._narrowed(MemoryRows(each.matrix)).whole()
                if len(ids := np.flatnonzero(np.isfinite(end + np.zeros(len(matrix))))):
                    rows.append(side * matrix.take(ids).sparse())
                    limits.append(np.broadcast_to(end, len(matrix))[ids])
        if rows:
            given = sparse.vstack(rows, "csr"), np.concatenate(limits)
            self.spread[:-1] = self.scale / squeezed(self.scale / self.spread[:-1], *given)

    def _stated_slope(self, lam: float) -> float:
        """Return the usual slope without a loss. Only too large a guess does harm."""
        slopes: list[Any] = [float(m) * mean.moment / self.spread for m, mean in self._means[0]]
        for multiplier, atom in self.statement.penalty.multiples:
            is_steep = not isinstance(atom, Norm | GroupNorm) or getattr(atom, "q", 1) > 2
            slopes.append(1.0 if is_steep else lam * float(multiplier) * atom.weights)
        return min(coarse(max((np.abs(each).max() for each in slopes), default=1.0)), 1.0)

    def _stated_scale(self, lam: float) -> float:
        """Return the usual size of a score, where no loss gives one."""
        parts = [Part.of(-1, slot.source, slot.shape, slot.multiplier) for slot in self.slots]
        shapes = [part.shape for part in parts if part.is_data]
        is_bent = lam and any(each.q > 1 for each in self.statement.atoms(Norm))
        is_bent = is_bent or any(shape.width for shape in shapes)
        # An exponential has a length of its own, and so has a square beside a linear term.
        is_open = (is_bent and any(self._means)) or not all(shape.pieces for shape in shapes)
        ends = np.array([self._lower, -self._upper]) * self.spread
        return coarse(stated_length(parts, ends, self.spread, self._pull, is_open))

    def _norm_slots(self) -> Iterator[Slot]:
        d = len(self.spread) - 1
        for owner, term in enumerate(self._terms):
            for multiplier, norm in term.select(Norm):
                if norm.matrix is not None:
                    block = self._narrowed(MemoryRows(norm.matrix, norm.weights)).whole()
                elif norm.q in (1, 2):
                    continue
                else:
                    block = Block.identity(np.arange(d), d, self.per_column(norm.weights), 0.0)
                ids = np.flatnonzero(np.broadcast_to(block.weight, len(block)))
                if len(ids):
                    source = self._side_source(block.take(ids) if len(ids) < len(block) else block)
                    columns = ids if norm.matrix is None else None
                    is_computed = source.is_computed or norm.assumption == "psd"
                    source = replace(source, columns=columns, is_computed=is_computed)
                    yield Slot(norm, owner, multiplier, source, norm_shape(norm.q), ids)

    def _constraint_slots(self) -> Iterator[Slot]:
        for each in self.statement.bounds:
            if each.matrix is None:
                continue
            block = self._narrowed(MemoryRows(each.matrix)).whole()
            lower, upper = (np.broadcast_to(end, len(block)) for end in (each.lower, each.upper))
            weight = self._wall_weights(block)
            for wall, end, chosen in (
                (Wall(-math.inf, math.inf), upper, lower == upper),
                (Wall(0.0, math.inf), upper, lower < upper),
                (Wall(-math.inf, 0.0), lower, lower < upper),
            ):
                if len(ids := np.flatnonzero(chosen & np.isfinite(end))):
                    source = self._side_source(replace(block, weight=weight, offset=-end).take(ids))
                    yield Slot(each, _CONSTRAINTS, Fraction(1), source, wall, ids)

    def _wall_weights(self, block: Block, groups: Groups | None = None) -> Array:
        """Return the weights that make 1 a usual size for a multiplier, whatever the units."""
        reach = block.magnitudes().scores(np.append(1 / self.spread[:-1], 0.0))
        reach = groups.sums(reach) / groups.counts if groups else reach
        return self._pull / np.where(reach > 0, reach, 1.0)

    def _block_slots(self) -> Iterator[Slot]:
        atoms = [
            (k, *each) for k, term in enumerate(self._terms) for each in term.select(GroupNorm)
        ]
        limits = (each for each in self.statement.constraints if not isinstance(each, Bounds))
        d = len(self.spread) - 1
        owned: list[tuple[int, Fraction, Any]] = [*atoms]
        owned += [(_CONSTRAINTS, Fraction(1), each) for each in limits]
        for owner, multiplier, atom in owned:
            pick = self.per_column if atom.matrix is None else lambda values: values
            if atom.matrix is None:
                block = Block.identity(np.arange(d), d, 1.0, 0.0)
            else:
                block = self._narrowed(MemoryRows(atom.matrix)).whole()
            labels = np.arange(len(block)) if atom.labels is None else pick(atom.labels)
            labels = labels + np.zeros(len(block), np.intp)
            if isinstance(atom, GroupNorm):
                weight = pick(atom.weights) + np.zeros(len(block))
            else:
                weight = self._wall_weights(block, Groups.of(labels)) * (labels >= 0)
            if len(ids := np.flatnonzero(weight)):
                block = replace(block, weight=weight, offset=-pick(atom.center))
                source = self._side_source(
                    block.take(ids) if len(ids) < len(block) else block, True
                )
                source = replace(source, columns=ids if atom.matrix is None else None)
                shape = atom.shape(Groups.of(labels[ids]))
                yield Slot(atom, owner, multiplier, source, shape, ids)

    def _plain_bounds(self) -> tuple[Array, Array]:
        plain = [each for each in self.statement.bounds if each.matrix is None]
        lower, upper = (np.full(len(self.spread), end) for end in (-np.inf, np.inf))
        for each in plain:
            np.maximum(lower[:-1], self.per_column(each.lower), out=lower[:-1])
            np.minimum(upper[:-1], self.per_column(each.upper), out=upper[:-1])
        return lower, upper

    def _penalty(self, factors: Sequence[Fraction]) -> Penalty:
        ridge, lasso = np.zeros((2, len(self.spread)))
        for factor, term in zip(factors, self._terms, strict=True):
            for multiplier, norm in term.select(Norm):
                if norm.matrix is None and norm.q in (1, 2):
                    weights = float(factor * multiplier) * self.per_column(norm.weights)
                    (lasso if norm.q == 1 else ridge)[:-1] += weights
        if not self.fit_intercept:
            ridge[-1] = self._pull / self.scale
        ridge[ridge < _UNDERFLOWING] = 0
        return Penalty(ridge, lasso, self._lower, self._upper)

    def form(self, lam: float, risk: int = -1) -> Form:
        """Return the form at λ of one of the risks."""
        return self.forms(lam)[risk]

    def _form(self, lam: float, risk: int) -> Form:
        factors = [*(Fraction(0) for _ in self.statement.risks), Fraction(lam)]
        factors[risk] = Fraction(1)
        parts, means, lift = [], [], Fraction(0)
        for number, slot in enumerate(self.slots):
            factor = 1 if slot.owner == _CONSTRAINTS else factors[slot.owner]
            if multiplier := factor * slot.multiplier:
                # The same object from one λ to the next, so that solvers know their own state.
                if number not in self._parts or self._parts[number].multiplier != multiplier:
                    self._parts[number] = Part.of(number, slot.source, slot.shape, multiplier)
                parts.append(self._parts[number])
        for factor, term, linear in zip(factors, self._terms, self._means, strict=True):
            means += [(factor * multiplier, mean) for multiplier, mean in linear if factor]
            floors = (m * Fraction(atom.loss.constant) for m, atom in term.select(MeanLoss))
            lift += factor * sum(floors)
        lift += self.statement.risks[risk].constant  # The penalty's is among what is ``added``.
        sizes = self._usual, self.scale, self.spread, self.coordinates, self.meter, tuple(means)
        least = float(np.dot(np.array(factors), self._leasts))
        rest = 0.0, float(lift), self._least_size, least, self.baseline - self._usual, self._slope
        return Form(tuple(parts), self._penalty(factors), *sizes, *rest)

    def forms(self, lam: float) -> list[Form]:
        """Return the form of each risk. The objective is the largest of theirs."""
        latest = self._latest
        if latest is None or latest[0] != lam:
            forms = [self._form(lam, risk) for risk in range(len(self.statement.risks))]
            self._latest = latest = lam, forms
        return list(latest[1])

    def family(self) -> Family | None:
        """Return the problem at every λ > 0 as one family, if it is smooth but for its penalty."""
        last = len(self.statement.risks)
        varying = [slot for slot in self.slots if slot.owner == last]
        if last > 1 or self._means[-1] or any(slot.source.columns is None for slot in varying):
            return None
        unit = self._penalty([Fraction(0), Fraction(1)])
        unit.ridge[-1] = 0
        parts = [Part.of(-1, slot.source, slot.shape, slot.multiplier) for slot in varying]
        return Family.of(self._form(0.0, 0), unit, parts)

    def assumptions(self, form: Form) -> set[str]:
        """Return what the terms of a form ask a proof to take on trust."""
        atoms = (self.slots[part.slot].atom for part in form.parts)
        return {atom.assumption for atom in atoms if isinstance(atom, Norm) and atom.assumption}


def _has_no_unit(slot: Slot) -> bool:
    """Whether a term is no loss, or one on margins that need not have the size 1."""
    if not slot.source.is_data:
        return True
    rows, shape = slot.source.given, slot.shape
    on_margins = slot.source.reading.argument is Argument.MARGIN
    if not (on_margins and shape.pieces and isinstance(rows, MemoryRows)):
        return False
    return bool(np.any(rows.offset) or shape.distance(np.zeros(1))[0] != 1)


def _least(family: Any, block: Block) -> float:
    return block.total(family.least(block.y))


def _has_intercept(term: Term) -> bool:
    """Whether b makes any difference to a term."""
    scores = list(term.select(MeanScore))
    unsure = any(term.select(MeanLoss)) or any(atom.labelled for _, atom in scores)
    return unsure or sum(multiplier for multiplier, _ in scores) != 0


def tilt_of(atom: MeanLoss) -> float:
    """Return the t for which a loss is its shape less t·y·(f + offset), up to a constant."""
    return atom.loss.likelihood.tilt if atom.loss.likelihood else atom.loss.tilt


def slope_of(atom: MeanLoss) -> float:
    """Return the multiple of f + offset that a loss adds to its shape, whatever the label."""
    return atom.loss.likelihood.slope if atom.loss.likelihood else 0.0


def _occupied(statement: Statement) -> Indices | None:
    """Return the columns that can have a coefficient, if they are few."""
    matrices = [MemoryRows(each.matrix) for each in statement.multiplied if each.matrix is not None]
    shaped = (*statement.atoms(GroupNorm), *statement.constraints)
    if any(each.matrix is None and np.any(getattr(each, "center", 0)) for each in shaped):
        return None
    found = []
    for rows in (*statement.samples, *matrices):
        columns = rows.occupied() if isinstance(rows, MemoryRows) else None
        if columns is None:
            return None
        found.append(columns)
    for each in statement.bounds:
        excludes_zero = (each.lower > 0) | (each.upper < 0)
        if each.matrix is None and np.any(excludes_zero):
            if not np.ndim(excludes_zero):
                return None
            found.append(np.flatnonzero(excludes_zero))
    columns = np.unique(np.concatenate([*found, [0]])).astype(np.intp)
    return columns if 2 * len(columns) <= statement.n_features else None
