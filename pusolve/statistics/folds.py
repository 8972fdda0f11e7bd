"""Split each sample of a problem, and pose the problem on the rows that a fold trains on."""

import dataclasses
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from pusolve import public
from pusolve.errors import InputError
from pusolve.losses import Array
from pusolve.problems import MeanLoss, MeanScore, Problem, Term
from pusolve.problems.statement import Statement
from pusolve.rows import Block, Indices, MemoryRows, Rows, is_dask
from pusolve.rows.partition import Partition
from pusolve.statistics.sampling import make_rng

Mask = Any  # One truth value per row.


def dealt(strata: Any, count: int, seed: Any) -> Indices:
    """Return each row's fold. The rows of each stratum are shuffled, and dealt out in turn."""
    order = make_rng(seed).permutation(len(strata))
    folds = np.empty_like(order)
    folds[order[np.argsort(strata[order], kind="stable")]] = np.arange(len(order)) % count
    return folds


def folds_for(count: int, weight: Array | None, classes: Any, seed: Any) -> Any:
    """Return ``folds`` for at most so many, stratified by any ``classes`` whatever the loss is."""
    if weight is not None and (count := min(count, int(np.count_nonzero(weight)))) < 2:
        raise InputError("Choosing lam takes 2 rows, and there is 1 sample. Give lam.")
    if classes is None:
        return count
    return dealt(classes if weight is None else np.where(weight > 0, classes, np.inf), count, seed)


def split_masks(cv: Any, X: Any, y: Any, groups: Any, name: str) -> list[tuple[Mask, Mask]]:
    """Return the training and held-out rows of a user's splitter, or of a list of such pairs."""

    def mask(index: Any) -> Mask:
        found = np.zeros(X.shape[0], bool)
        found[np.asarray(index) if len(index) else []] = True
        return found

    if isinstance(cv, str) or not (hasattr(cv, "split") or np.iterable(cv)):
        raise InputError(f"{name} must be a whole number of folds or a splitter, got {cv!r:.60}.")
    try:
        pairs = cv.split(X, y, groups) if hasattr(cv, "split") else cv
        splits = [(mask(train), mask(test)) for train, test in pairs]
    except (ValueError, IndexError, TypeError) as error:
        raise InputError(f"{name} cannot split {X.shape[0]} rows: {error}") from error
    if not splits:
        raise InputError(f"{name} gave no splits. A generator serves only once: pass a list.")
    return splits


def _vectors(block: Block) -> list[Array]:
    return [np.array([np.broadcast_to(each, len(block)) for each in (block.y, block.weight)])]


def _same_rows(one: Rows, other: Rows) -> bool:
    """Whether two samples have the same features. Weights and offsets may differ."""
    if not isinstance(one, MemoryRows) or not isinstance(other, MemoryRows):
        return one.matches(other) or (is_dask(one.X) and one.X is other.X)
    return MemoryRows(one.X).matches(MemoryRows(other.X))


@dataclass
class Sample:
    """Some rows, and each fold's training and held-out ones. ``classified`` has their classes."""

    rows: Rows
    name: str
    classified: MeanLoss | None = None
    splits: list[tuple[Mask, Mask]] = dataclasses.field(default_factory=list)

    @cached_property
    def _labels(self) -> tuple[Array, Mask]:
        """Each row's label, and whether it counts."""
        y, weight = np.hstack((self.classified or self).rows.reduce(_vectors))
        return y, weight > 0

    def split_randomly(self, count: int, rng: np.random.Generator) -> None:
        """Deal the rows out in turn: class by class, and those of weight zero last."""
        y, counts = self._labels
        if (available := np.count_nonzero(counts)) < count:
            raise InputError(
                f"folds={count} is more than the {available} rows of {self.name}, so fold "
                f"{available} would hold out none of them. Use at most {available} folds."
            )
        labels = dealt(np.where(counts, y * bool(self.classified), np.inf), count, rng)
        self.splits = [(labels != fold, labels == fold) for fold in range(count)]

    def split_by(self, splitter: Any) -> None:
        try:
            places = np.zeros((self.rows.n_rows, 1))
            self.splits = split_masks(splitter, places, self._labels[0], None, "folds")
        except InputError as error:
            remedy = "To keep groups of rows together, pass one fold label per row."
            raise InputError(f"In {self.name}, {error} {remedy}") from None

    def check(self, names: list[Any]) -> None:
        """Require each fold to have something to learn from, and something to be judged on."""
        y, counts = self._labels
        classes = np.unique(y[counts]) if self.classified else ()
        for name, (train, test) in zip(names, self.splits, strict=True):
            lack = None
            if not (test & counts).any():
                lack = f"holds out no row of {self.name}"
            elif not (train & counts).any():
                lack = f"holds out every row of {self.name}"
            elif len(classes) > 1 and len(gone := np.setdiff1d(classes, y[train & counts])):
                assert self.classified
                lack = f"holds out every row of the class {self.classified.class_name(gone[0])}"
            if lack:
                raise InputError(
                    f"Fold {name!r} {lack}. Each fold needs rows of every sample on both sides, "
                    "and of every class to train on. Use fewer folds, or other fold labels."
                )

    @cached_property
    def cells(self) -> Any:
        """The fold of each row, if each is held out once and trained on otherwise."""
        tests = np.array([test for _, test in self.splits])
        if (tests.sum(axis=0) == 1).all() and all((a != b).all() for a, b in self.splits):
            return tests.argmax(axis=0)
        return None


def _is_pairs(folds: Any) -> bool:
    """Whether the folds are pairs of indices, as a splitter yields them."""
    is_pair = (isinstance(each, tuple | list) and len(each) == 2 for each in folds)
    return isinstance(folds, list) and bool(folds) and all(is_pair) and np.ndim(folds[0][0]) == 1


def _read_labels(folds: Any, samples: list[Sample]) -> list[Any]:
    """Split by one label per row, and return the names of the folds."""
    sizes = [sample.rows.n_rows for sample in samples]
    if len(samples) > 1 and len(folds) == len(samples) and all(map(np.iterable, folds)):
        folds = np.concatenate([np.asarray(each) for each in folds])
    labels = np.asarray(folds)
    if labels.shape != (sum(sizes),):
        rows = " and then ".join(f"the {each.rows.n_rows} rows of {each.name}" for each in samples)
        raise InputError(f"folds has the shape {labels.shape}, but needs one label for {rows}.")
    try:
        if (labels != labels).any():
            raise TypeError
        names, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise InputError("folds has missing or mixed labels. Give each row its fold.") from None
    for sample, own in zip(samples, np.split(codes, np.cumsum(sizes)[:-1]), strict=True):
        sample.splits = [(own != fold, own == fold) for fold in range(len(names))]
    return names.tolist()


class Folds:
    """The folds of a problem. ``names`` are what errors call them."""

    def __init__(self, problem: Problem, folds: Any, random_state: Any) -> None:
        self.problem, self._known = problem, dict[int, tuple[Rows, Sample]]()
        self._samples: list[Sample] = []
        for name, rows in problem.samples.items():
            if not any(_same_rows(rows, each.rows) for each in self._samples):
                self._samples.append(Sample(rows, name))
        atoms = list(problem.statement.atoms(MeanLoss | MeanScore))
        for atom in atoms:
            if isinstance(atom, MeanLoss) and atom.has_classes:
                self._sample(atom.rows).classified = atom
        if not self._samples:
            raise InputError("The problem has no rows to split. Put a mean_loss in the risk.")
        self.names = self._split(folds, random_state)
        if len(self.names) < 2:
            raise InputError(f"folds makes {len(self.names)} folds, and at least 2 are needed.")
        for sample in self._samples:
            sample.check(self.names)
        self._partitions: dict[int, Partition] = {}
        # Squared losses need only Gram matrices, and the folds can share theirs.
        shapes = (atom.loss.shape for atom in atoms if isinstance(atom, MeanLoss))
        if not problem.layout and all(shape and shape.curvature for shape in shapes):
            for rows in problem.statement.samples:
                cells = self._sample(rows).cells
                if cells is not None and (found := Partition(rows, cells)).is_affordable:
                    self._partitions[id(rows)] = found

    def _sample(self, rows: Rows) -> Sample:
        if id(rows) not in self._known:
            same = (each for each in self._samples if _same_rows(rows, each.rows))
            self._known[id(rows)] = rows, next(same)
        return self._known[id(rows)][1]

    def _split(self, folds: Any, random_state: Any) -> list[Any]:
        if isinstance(folds, Integral) and not isinstance(folds, bool):
            rng = make_rng(random_state)
            for sample in self._samples if int(folds) > 1 else ():
                sample.split_randomly(int(folds), rng)
            return list(range(int(folds)))
        is_splitter = hasattr(folds, "split")
        if isinstance(folds, str) or not (is_splitter or np.iterable(folds)):
            raise InputError(
                f"folds must be a whole number, one label per row or a splitter, got {folds!r:.60}."
            )
        folds = folds if is_splitter or hasattr(folds, "shape") else list(folds)
        if not is_splitter and not _is_pairs(folds):
            return _read_labels(folds, self._samples)
        for sample in self._samples:
            sample.split_by(folds)
        if len(counts := {len(sample.splits) for sample in self._samples}) > 1:
            raise InputError("folds splits the samples into different numbers of folds. Use KFold.")
        return list(range(counts.pop()))

    def training(self, fold: int) -> Problem:
        """Return the problem on a fold's training rows, or on all rows for the fold −1."""

        def choose(rows: Rows) -> Rows:
            if partition := self._partitions.get(id(rows)):
                return partition.without(fold)
            return rows if fold < 0 else rows.subset(self._sample(rows).splits[fold][0])

        return _OnRows.of(self.problem, choose)

    def held_out(self, fold: int, coefs: Array, intercepts: Array) -> Array:
        """Return the data terms of the risk on a fold's held-out rows, for each of some models."""
        risks = []
        for risk in self.problem.statement.risks:
            total = np.full(len(coefs), float(risk.constant))
            for multiplier, atom in risk.multiples:
                if isinstance(atom, MeanLoss | MeanScore):
                    total += float(multiplier) * self._means(atom, fold, coefs, intercepts)
            risks.append(total)
        return np.max(risks, axis=0)

    def _means(self, atom: MeanLoss | MeanScore, fold: int, *models: Array) -> Array:
        partition = self._partitions.get(id(atom.rows)) if isinstance(atom, MeanLoss) else None
        if partition and (found := partition.mean_squares(fold, *models)) is not None:
            return found
        rows = atom.rows.subset(self._sample(atom.rows).splits[fold][1])
        return replace(atom, rows=rows).values(*models)


class _OnRows(public.Problem):
    """A problem whose means are taken over other rows."""

    _parent: Problem
    _choose: Callable[[Rows], Rows]

    @classmethod
    def of(cls, problem: Problem, choose: Callable[[Rows], Rows]) -> "_OnRows":
        def moved(term: Term) -> Term:
            multiples = (
                (factor, replace(atom, rows=choose(atom.rows)) if hasattr(atom, "rows") else atom)
                for factor, atom in term.multiples
            )
            return Term(tuple(multiples), term.constant)

        found, whole = object.__new__(cls), problem.statement
        own = replace(whole, risks=tuple(map(moved, whole.risks)), penalty=moved(whole.penalty))
        found._set(**vars(problem) | {"risk": own.risks[-1], "statement": own})
        found._set(_parent=problem, _choose=choose, BASELINE=problem.BASELINE)
        return found

    def _state(self) -> Statement:
        return replace(self.statement, constraints=self.constraints)

    def convex_starts(self) -> list[Problem]:
        starts = self._parent.replace(lam=self.lam).convex_starts()
        return [self.of(each, self._choose) for each in starts]
